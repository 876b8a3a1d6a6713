"""How much a total says about the type, when the noise is not known for sure.

Signed payoffs get Student's t. Payoffs of one sign, such as spend, are compound Poisson: a sample that missed
the large purchases has a low mean and also looks quiet. They get a Tweedie quasi-likelihood, whose variance
follows a power of each type's own mean, so a quiet sample cannot rule out the higher type.

Skewed payoffs are measured from what a row pays when nothing is bought. That is zero for revenue, minus the
cost for revenue net of a cost, and a ceiling where rare losses eat into a steady income.

Events that come in bursts are known by how much more often they are close than chance would make them. The
scatter between periods needs many bursts to show this, while closeness shows it from the first.
"""

import math
from typing import NamedTuple

from bide._jit import Record, record, step
from bide.stopping.experiment.measures import VALUES

_EDGE = record("level", "ties")  # the most extreme value so far, and the rows that had it
# `empty` counts the rows that paid nothing, and `refunds` sums those of the opposite sign to the types.
PAYOFFS = record("rows", "empty", "refunds", least=_EDGE, most=_EDGE)

_SIGNED = 0.25  # payoffs are signed once refunds come to this share of the types' mean
_NEAR_BASE = 0.05  # a type below this share of the other is too near the base for variance to follow the mean
_SPARSE = 0.1  # this share of empty rows shows that the noise comes from how many purchases there are
_ROOMY = 0.57  # three or fewer values never have their mean within so many standard deviations of an edge
_CROWDED = 0.45  # and only very skewed ones have it within so many
_BALANCED = 1.5  # normal values often reach so many times as far from their mean on one side as on the other
_LOPSIDED = 2.0  # and seldom this many
_ROUNDING = 1e-9  # values tie within this share of the gap between the types

# Doubt about a variance with `df` degrees of freedom. `tied` is 1 if it follows from the mean, as a count's
# does. `hidden` is the chance of a tail that the rows have not shown, making the variance `wider` times.
_DOUBT = ("df", "tied", "hidden", "wider")
# `dispersion` is the variance over the squared mean, at the mean `paid`. `weight` is its share of evidence.
# Payoffs are measured from `level`, toward `side`.
SKEW = record("weight", "level", "side", "paid", "dispersion", "power", *_DOUBT)
# `scatter` is the variance of a value, or else its ratio to the textbook's.
SPREAD = record("scatter", *_DOUBT, skew=SKEW)

_WORST_FIT = 25.0  # the most of the better type's misfit that is put down to noise
# The rest were set on simulated purchases, as in benchmarks/skewed.py.
_DF_EACH = 10.0  # the dispersion's degrees of freedom for each purchase, when there are many
_FEW = 3.0  # a few purchases have mostly missed the large ones, so they give only their square over this
_SHORT = 8.0  # missing the large purchases seldom leaves a total this many times too small
_LONE = 1.5  # unless it comes from about one purchase, which may be of any size
_EVEN = 1.5  # amounts up to this uneven get Poisson's power, and from 2 gamma's
_UNSEEN = 30.0  # with so many paying rows, the amounts may vary twice as much as they have shown
_HIDDEN = 0.015  # the chance of a long tail that has not yet shown
_HIDDEN_AMONG_SALES = 0.07  # the same where rows show single sales, whose amounts say how long it could be
_WIDEST = 8.0  # about what lognormal amounts with an SD of 1.5 hide from a few dozen sales
_SLOWER = 6.0  # a cut-off is met in the tail of the evidence, where a hidden noise counts so many times more
_REVEALING = 500.0  # so many paying rows would show it; a tenth of them may hide ten times the noise
_REVEALING_BURSTS = 100.0  # the same for bursts of events
_FITTING = 9.0  # a type within three standard errors explains a log without hidden bursts
misfit = VALUES.misfit  # each measure puts its own step in its place

# `recent` is a fading total of the latest events, and `pairs` sums each event times that total.
BURSTS = record("recent", "pairs")
_CLOSE = 0.5  # events are close within this share of the busier type's usual gap
_CHANCE_CLUMP = 2.0  # chance alone often makes bursts seem this large, and seldom one larger


class Base(NamedTuple):
    """Payoffs lie above `level` if `side` is 1, and below it if -1. `weight` is how clearly, up to 1."""

    level: float
    side: float
    weight: float
    empty: float
    refunds: float


@step
def add_payoff(payoffs: Record, given: Record, size: float, total: float) -> None:
    payoffs["rows"] += 1
    paid = total * math.copysign(1, given["good"])
    payoffs["empty"] += paid <= 0
    payoffs["refunds"] += max(-paid, 0.0)
    if size > 0:
        rounding = _ROUNDING * abs(given["good"] - given["bad"])
        _push(payoffs["least"], total / size, 1.0, rounding)
        _push(payoffs["most"], total / size, -1.0, rounding)


@step
def _push(edge: Record, value: float, side: float, rounding: float) -> None:
    inside = side * (value - edge["level"])
    if edge["ties"] == 0 or inside < -rounding:
        edge["level"] = value
        edge["ties"] = 1.0
    elif inside <= rounding:
        edge["ties"] += 1


@step
def reading_size(payoffs: Record, given: Record, arm: Record) -> float:
    """The size of one reading. A total that hides its parts is one reading, however many it adds up."""
    return float(arm["size"] / payoffs["rows"]) if given["opaque"] and arm["size"] > 0 else 1.0


@step
def sparseness(empty: float, rows: float) -> float:
    return min(empty / max(rows, 1.0) / _SPARSE, 1.0)


@step
def base_of(payoffs: Record, given: Record, arm: Record, deviation: float) -> Base:
    """The edge at which the rows crowd, or else zero. `deviation` is the standard deviation of a reading."""
    zero, rows = _zero(payoffs, given, arm), payoffs["rows"]
    if not given["opaque"] and rows != arm["size"]:
        return zero  # summaries do not show the edges of their values
    least, most = payoffs["least"], payoffs["most"]
    mean, middle = arm["total"] / arm["size"], (given["good"] + given["bad"]) / 2
    # The long tail is on the far side of the mean. If all rows are alike, it is where the types are.
    side = 1.0 if least["level"] < middle else -1.0
    if least["ties"] < rows:
        side = 1.0 if mean - least["level"] <= most["level"] - mean else -1.0
    edge = least if side > 0 else most
    clear = sparseness(edge["ties"] - 1, rows - 1)
    if deviation > 0:
        # More rows would have reached further, as they did on the far side, so less crowding shows a skew.
        near = abs(mean - edge["level"])
        far = most["level"] - least["level"] - near
        lopsided = min(max(far / near - _BALANCED, 0.0) / (_LOPSIDED - _BALANCED), 1.0) if near > 0 else 1.0
        reach = 1 + math.log(max(rows / 3, 1.0)) * lopsided * (1 - zero.weight)  # zero needs no such showing
        crowded = min((_ROOMY - near / deviation / reach) / (_ROOMY - _CROWDED), 1.0)
        # Where many rows are zero, an edge just past it is only a refund.
        clear = max(clear, crowded * (1 - (zero.weight > 0) * sparseness(zero.empty, rows) * zero.weight))
    weight = clear * _clear_of(given, edge["level"], side)
    if weight > 0 and weight >= zero.weight:
        return Base(edge["level"], side, weight, edge["ties"], 0.0)
    return zero


@step
def _zero(payoffs: Record, given: Record, arm: Record) -> Base:
    side = math.copysign(1, given["good"])
    refunds = max(payoffs["refunds"], -side * arm["total"])  # saved state may not have kept them
    weight = _clear_of(given, 0.0, side)
    if weight > 0:
        weight *= max(1 - refunds / (_SIGNED * arm["size"] * abs(given["good"] + given["bad"]) / 2), 0.0)
    return Base(0.0, side, weight, payoffs["empty"], refunds)


@step
def _clear_of(given: Record, level: float, side: float) -> float:
    """1 if both types are well to this side of the level, and 0 if either is not on it."""
    good, bad = side * (given["good"] - level), side * (given["bad"] - level)
    return float(min(min(good, bad) / max(good, bad) / _NEAR_BASE, 1.0)) if min(good, bad) > 0 else 0.0


@step
def estimate(spread: Record, given: Record, arm: Record, payoffs: Record) -> None:
    """Complete the spread of values, given their plain `scatter` and its `df`."""
    good, bad, df = given["good"], given["bad"], spread["df"]
    squares = df * spread["scatter"] if df > 0 else 0.0
    each = reading_size(payoffs, given, arm)
    # Noise is taken to be no less than about the gap between the types, until many rows say otherwise.
    least = each * (good - bad) ** 2
    spread["scatter"] = (squares + least) / max(df, 1.0)
    base = base_of(payoffs, given, arm, math.sqrt(squares / max(df, 1.0) / each))
    if base.weight == 0:
        return
    skew, size = spread["skew"], arm["size"]
    skew["weight"] = base.weight
    skew["level"] = base.level
    skew["side"] = base.side
    good, bad = _from_base(skew, good), _from_base(skew, bad)
    paid = _from_base(skew, arm["total"] / size) + base.refunds / size
    if base.empty == payoffs["rows"] > 0 and base.refunds == 0 and base.level != 0:
        paid = 0.0  # whatever rounding has left
    if paid > 0 and df > 0:
        skew["paid"] = paid
        sparse = sparseness(base.empty, payoffs["rows"])
        df += sparse  # a count's variance is tied to its mean, which then costs no degree of freedom
        skew["dispersion"] = (squares / paid / paid + least / (good * bad)) / max(df, 1.0)
        purchases = size / skew["dispersion"]  # as many, if all were of one amount, would be as noisy
        paying = payoffs["rows"] - base.empty
        unevenness = 1 - base.empty / max(payoffs["rows"], 1.0) + paying / purchases
        shortfall = min(good, bad) / paid
        skew["power"] = _power(unevenness, paying, shortfall)
        skew["df"] = _dispersion_df(df, purchases, shortfall if sparse == 1 else 1.0)
        skew["tied"] = sparse
        skew["hidden"] = _HIDDEN + sparse * (_HIDDEN_AMONG_SALES - _HIDDEN)
        wider = max(_REVEALING / max(size / each - base.empty, 1.0), 1.0)
        skew["wider"] = wider + sparse * (_wider(unevenness, paying) - wider)
    else:
        # There is no evidence yet. The cut-off is set as if the next row were the first to pay.
        skew["paid"] = math.sqrt(good * bad)
        skew["dispersion"] = size
        skew["power"] = 1.5
        skew["df"] = skew["hidden"] = 0.0


@step
def estimate_orders(spread: Record, given: Record, arm: Record, payoffs: Record) -> None:
    """Complete the spread of a log. Amounts that differ leave their own mean and spread in doubt."""
    orders, total = payoffs["rows"] - payoffs["empty"], arm["total"]
    if not total > 0 or arm["squares"] == total or min(given["good"], given["bad"]) <= 0:
        return
    unevenness = orders * arm["squares"] / total**2
    if orders > 1 and abs(unevenness - 1) < 1e-9:
        return  # orders at one price are a count
    skew = spread["skew"]
    skew["weight"] = skew["side"] = skew["tied"] = 1.0
    skew["level"] = 0.0
    skew["paid"] = total / arm["size"]
    skew["dispersion"] = spread["scatter"] / skew["paid"]
    shortfall = min(given["good"], given["bad"]) / skew["paid"]
    skew["power"] = _power(unevenness, orders, shortfall)
    skew["df"] = _dispersion_df(min(spread["df"], max(orders, 1.0)), total**2 / arm["squares"], shortfall)
    skew["hidden"], skew["wider"] = _HIDDEN_AMONG_SALES, _wider(unevenness, orders)
    if spread["hidden"] > 0:  # doubt about bursts
        skew["wider"] = max(skew["wider"], spread["wider"])


@step
def _wider(unevenness: float, sales: float) -> float:
    """How much more noise the amounts may have than they have shown. Even ones hide none."""
    return max(min(unevenness**4, _WIDEST, _REVEALING / max(sales, 1.0)), 1.0)


@step
def _from_base(skew: Record, mean: float) -> float:
    return float(skew["side"] * (mean - skew["level"]))


@step
def _power(unevenness: float, paying: float, shortfall: float) -> float:
    """`unevenness` is one plus the squared coefficient of variation of the amounts paid.

    Even amounts give Poisson's power of 1. Uneven ones leave their own mean in doubt, and give gamma's 2.
    A few `paying` rows that have missed the large amounts look both low and even, so their variation counts
    for more, unless their `shortfall` is too large for that. The formula for the misfit excludes the ends.
    """
    unevenness += (unevenness - 1) * _UNSEEN / max(paying, 1.0) / max(shortfall / _SHORT, 1.0) ** 2
    return min(max(1 + (unevenness - _EVEN) / (2 - _EVEN), 1.001), 1.999)


@step
def _dispersion_df(df: float, purchases: float, shortfall: float) -> float:
    """`shortfall` is the lower type over the mean seen. A very large one is not put down to luck."""
    purchases += max(purchases - _LONE, 0.0) * max(shortfall / _SHORT - 1, 0.0)
    return 1 / (1 / df + (1 / _DF_EACH + _FEW / purchases) / purchases)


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
    noise, skew = spread["scatter"], spread["skew"]
    if skew["weight"] > 0:
        between = math.sqrt(_from_base(skew, given["good"]) * _from_base(skew, given["bad"]))
        skewed = skew["dispersion"] * skew["paid"] ** 2 * (between / skew["paid"]) ** skew["power"]
        skewed *= 1 + _SLOWER * skew["hidden"] * skew["tied"] * (min(skew["wider"], _WIDEST) - 1)
        if given["timed"]:
            skewed /= between  # as a ratio to Poisson's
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
        mean = max(_from_base(skew, total / size), 0.0)
        good = size * _tweedie_misfit(skew, mean, _from_base(skew, given["good"]))
        bad = size * _tweedie_misfit(skew, mean, _from_base(skew, given["bad"]))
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
    hidden, usual = doubt["hidden"], _student(misfit, doubt)
    if hidden == 0:
        return usual
    tailed = _student(misfit / doubt["wider"], doubt)
    return tailed - math.log(hidden + (1 - hidden) * math.exp(tailed - usual))


@step
def _student(misfit: float, doubt: Record) -> float:
    df = doubt["df"]
    if df == math.inf:
        return misfit / 2
    return float((df + doubt["tied"]) / 2 * math.log1p(misfit / df)) if df > 0 else 0.0


@step
def add_gap(bursts: Record, arm: Record, busier: float, gap: float, total: float) -> float:
    """Take in a gap and the `total` that ends it. Returns the events in a burst: 1 if there are no bursts."""
    if not arm["total"] > 0:
        return 1.0
    amount = arm["squares"] / arm["total"]
    close = _CLOSE * amount / busier
    bursts["recent"] *= math.exp(-gap / close)
    bursts["pairs"] += 2 * total * bursts["recent"]
    bursts["recent"] += total
    # A log that is all one burst must not pass for a high and steady rate.
    rate = max(busier, arm["total"] / (arm["size"] + 4 * close))
    by_chance = 2 * rate * close / amount
    clump = 1 + bursts["pairs"] / arm["squares"] - by_chance
    belief = min(max(clump - _CHANCE_CLUMP, 0.0), 1.0)
    return float(1 + belief * (clump - 1))
