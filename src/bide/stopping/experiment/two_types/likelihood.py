"""How much a total says about the type, when the noise is not known for sure.

Signed payoffs get Student's t. Payoffs of one sign, such as spend, are compound Poisson: a sample that missed
the large purchases has a low mean and also looks quiet. They get a Tweedie quasi-likelihood, whose variance
follows a power of each type's own mean, so a quiet sample cannot rule out the higher type.
"""

import math

from bide._jit import Record, step
from bide.stopping.experiment.measures import VALUES
from bide.stopping.experiment.rows import floats

# `empty` counts the rows that paid nothing, and `refunds` sums those of the opposite sign to the types.
PAYOFFS = floats("rows", "empty", "refunds")
# Doubt about a variance with `df` degrees of freedom. `tied` is 1 if it follows from the mean, as a count's
# does. `hidden` is the chance of a tail that the rows have not shown, making the variance `wider` times.
_DOUBT = ("df", "tied", "hidden", "wider")
# `dispersion` is the variance over the squared mean, at the mean `paid`. `weight` is its share of evidence.
SKEW = floats("weight", "paid", "dispersion", "power", *_DOUBT)
# `scatter` is the variance of a value, or else its ratio to the textbook's.
SPREAD = floats("scatter", *_DOUBT, skew=SKEW)

_WORST_FIT = 25.0  # the most of the better type's misfit that is put down to noise
_SIGNED = 0.25  # payoffs are signed once refunds come to this share of the types' mean
_NEAR_ZERO = 0.05  # a type below this share of the other is too near zero for variance to follow the mean
_SPARSE = 0.1  # this share of empty rows shows that the noise comes from how many purchases there are
# The rest were set on simulated purchases, as in benchmarks/skewed.py.
_DF_EACH = 10.0  # the dispersion's degrees of freedom for each purchase, when there are many
_FEW = 3.0  # a few purchases have mostly missed the large ones, so they give only their square over this
_EVEN = 1.5  # amounts up to this uneven get Poisson's power, and from 2 gamma's
_HIDDEN = 0.015  # the chance of a long tail that has not yet shown
_REVEALING = 500.0  # so many paying rows would show it; a tenth of them may hide ten times the noise
_REVEALING_BURSTS = 100.0  # the same for bursts of events
_FITTING = 9.0  # a type within three standard errors explains a log without hidden bursts
misfit = VALUES.misfit  # each measure puts its own step in its place


@step
def add_payoff(payoffs: Record, given: Record, total: float) -> None:
    payoffs["rows"] += 1
    paid = total * math.copysign(1, given["good"])
    payoffs["empty"] += paid <= 0
    payoffs["refunds"] += max(-paid, 0.0)


@step
def estimate(spread: Record, given: Record, arm: Record, payoffs: Record) -> None:
    """Complete the spread of values, given their plain `scatter` and its `df`."""
    good, bad, df = given["good"], given["bad"], spread["df"]
    squares = df * spread["scatter"] if df > 0 else 0.0
    # Noise is taken to be no less than about the gap between the types, until many rows say otherwise.
    spread["scatter"] = (squares + (good - bad) ** 2) / max(df, 1.0)
    if good * bad <= 0:
        return
    skew, size, total = spread["skew"], arm["size"], arm["total"] * math.copysign(1, good)
    refunds = max(payoffs["refunds"], -total)  # saved state may not have kept them
    one_signed = max(1 - refunds / (_SIGNED * size * abs(good + bad) / 2), 0.0)
    skew["weight"] = one_signed * min(min(good / bad, bad / good) / _NEAR_ZERO, 1.0)
    paid = (total + refunds) / size
    if paid > 0 and df > 0:
        skew["paid"] = paid
        _fit_skew(skew, payoffs, size, squares / paid / paid + (good - bad) ** 2 / (good * bad), df)
    else:
        # There is no evidence yet. The cut-off is set as if the next row were the first to pay.
        skew["paid"] = math.sqrt(good * bad)
        skew["dispersion"] = size
        skew["power"] = 1.5
        skew["df"] = skew["hidden"] = 0.0


@step
def _fit_skew(skew: Record, payoffs: Record, size: float, squares: float, df: float) -> None:
    """`squares` are in units of the mean."""
    empty = payoffs["empty"] / max(payoffs["rows"], 1.0)
    sparse = min(empty / _SPARSE, 1.0)
    df += sparse  # a count's variance is tied to its mean, which then costs no degree of freedom
    skew["dispersion"] = squares / max(df, 1.0)
    purchases = size / skew["dispersion"]  # as many, if all were of one amount, would be as noisy
    # One plus the squared coefficient of variation of the rows that paid. Even amounts give Poisson's power
    # of 1. Uneven ones leave their own mean in doubt, and give gamma's 2. The formula excludes the ends.
    unevenness = 1 - empty + (payoffs["rows"] - payoffs["empty"]) / purchases
    skew["power"] = min(max(1 + (unevenness - _EVEN) / (2 - _EVEN), 1.001), 1.999)
    skew["df"] = 1 / (1 / df + (1 / _DF_EACH + _FEW / purchases) / purchases)
    skew["tied"] = sparse
    skew["hidden"] = _HIDDEN * (1 - sparse)
    skew["wider"] = max(_REVEALING / max(size - payoffs["empty"], 1.0), 1.0)


@step
def doubt_bursts(spread: Record, given: Record, arm: Record, amounts: float, bursts: float) -> None:
    """A short log that fits neither type may come in larger bursts than it has shown."""
    good = misfit(arm["total"], arm["size"], given["good"])
    bad = misfit(arm["total"], arm["size"], given["bad"])
    spread["wider"] = max(_REVEALING_BURSTS / max(bursts, 1.0), 1.0)
    if spread["wider"] > 1:
        spread["hidden"] = _HIDDEN * min(max(min(good, bad) / amounts / _FITTING - 1, 0.0), 1.0)


@step
def noise_between(spread: Record, given: Record) -> float:
    """The variance between the types, by the law that weighs the evidence. The cut-off is solved for it."""
    noise: float = spread["scatter"]
    skew = spread["skew"]
    if skew["weight"] > 0:
        between = math.sqrt(given["good"] * given["bad"])
        skewed = skew["dispersion"] * skew["paid"] ** 2 * (between / skew["paid"]) ** skew["power"]
        noise = 1 / ((1 - skew["weight"]) / noise + skew["weight"] / skewed)
    return noise


@step
def weigh(spread: Record, given: Record, size: float, total: float) -> tuple[float, float]:
    """The log-likelihood ratio of the good type, and what the nearer type loses to the best mean."""
    good = misfit(total, size, given["good"]) / spread["scatter"]
    bad = misfit(total, size, given["bad"]) / spread["scatter"]
    ratio, lost = _compared(good, bad, spread)
    skew = spread["skew"]
    if skew["weight"] > 0:
        mean = max(total / size * math.copysign(1, given["good"]), 0.0)
        good = size * _tweedie_misfit(skew, mean, abs(given["good"]))
        bad = size * _tweedie_misfit(skew, mean, abs(given["bad"]))
        skewed_ratio, skewed_lost = _compared(good, bad, skew)
        ratio += skew["weight"] * (skewed_ratio - ratio)
        lost += skew["weight"] * (skewed_lost - lost)
    return ratio, lost


@step
def _tweedie_misfit(skew: Record, seen: float, mean: float) -> float:
    """The scaled deviance of one unit (Jørgensen, The Theory of Dispersion Models, chapter 4)."""
    y, mu, p = seen / skew["paid"], mean / skew["paid"], skew["power"]
    half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)
    return float(2 * max(half, 0.0) / skew["dispersion"])


@step
def _compared(good: float, bad: float, doubt: Record) -> tuple[float, float]:
    """From the types' misfits, their log-likelihood ratio and what the nearer loses."""
    if (doubt["df"] == math.inf and doubt["hidden"] == 0) or math.inf in (good, bad):
        return (bad - good) / 2, min(good, bad) / 2
    nearer = min(good, bad, _WORST_FIT * (doubt["wider"] if doubt["df"] == math.inf else 1.0))
    ratio = _lost(nearer + abs(bad - good), doubt) - _lost(nearer, doubt)
    return math.copysign(ratio, bad - good), _lost(min(good, bad), doubt)


@step
def _lost(misfit: float, doubt: Record) -> float:
    """The log-likelihood that a misfit costs, averaged over the noise with a flat prior on its size."""
    hidden: float = doubt["hidden"]
    usual = _student(misfit, doubt)
    if hidden == 0:
        return usual
    tailed = _student(misfit / doubt["wider"], doubt)
    return tailed - math.log(hidden + (1 - hidden) * math.exp(tailed - usual))


@step
def _student(misfit: float, doubt: Record) -> float:
    df: float = doubt["df"]
    if df == math.inf:
        return misfit / 2
    return float((df + doubt["tied"]) / 2 * math.log1p(misfit / df)) if df > 0 else 0.0
