"""From all that the rows show to one figure for their noise.

Three things speak of the variance of a sum over periods. The measure's law gives a textbook figure, which
real data seldom undercuts. The units of a period show more if they differ among themselves. The periods
show more again if whole days swing, and more still if each day follows the last. `weigh` averages over all
that these leave open, and gives one variance with the degrees of freedom of a Student's t.

Real counts swing far more than binomial or Poisson laws allow, so the scatter between periods takes over
from the textbook's figure as it proves larger.
"""

import math
from typing import NamedTuple

from bide._jit import Record, step
from bide.stopping.experiment.scatter import CORRELATIONS, between_periods, between_units

_LEVELS = 10  # of the variance, in each sum over it
_WILD_ODDS = 2.0  # that periods swing more than their units explain; more slows clean tests
_WILDNESS = 5.0  # the mean logarithm of the factor, if so
# Of each correlation beforehand. More on the high ones slows clean tests; less lets drifting ones mislead.
_CORRELATION_CHANCES = (0.83, 0.003, 0.112, 0.04, 0.015)
# The share of a correlation's widening that reaches small errors; large ones get it through the tails.
# In full, it would take an effect that changes size for noise.
_CENTRAL_SHARE = 0.6
_SEGMENT_ROWS = 6.0  # so many rows a period are as likely to be segments as units
_SEGMENT_REACH = 1e-4  # with no textbook, how far below the scatter of segments their noise may lie
_SWINGS_IGNORED = 0.7  # clean periods seldom make swings likelier than this
_SWINGS_BELIEVED = 0.95


class Floor(NamedTuple):
    """What is known of the variance of the sum before periods are compared. NaN where nothing is.

    Attributes:
        textbook: By the measure's law.
        units: By the scatter of the rows within periods, with `df` degrees of freedom.
        rows: How many an arm usually has in a period.
    """

    textbook: float
    units: float
    df: float
    rows: float


class Noise(NamedTuple):
    """`swings` is the chance that the periods differ by more than their units explain."""

    variance: float
    df: float
    swings: float


class _NoiseAccounts(NamedTuple):
    """Accounts of the noise taken together: their log weight, and the moments of their log variance.

    `peak` is the mean of one over the standard deviation, which sets the density of a small error.
    """

    weight: float
    mean: float
    spread: float
    peak: float


class _Scatter(NamedTuple):
    """What the periods show, given a correlation: a variance, and the log weight of that correlation."""

    variance: float
    df: float
    weight: float


@step
def least_of(floor: Floor) -> tuple[float, float]:
    """The larger of the textbook's variance and the units', and its degrees of freedom."""
    if not floor.textbook > 0:
        return floor.units, floor.df if floor.units > 0 else 0.0
    if not floor.units > floor.textbook:
        return floor.textbook, math.inf
    return floor.units, floor.df / (1 - floor.textbook / floor.units) ** 2  # only the excess is in doubt


@step
def weigh(periods: Record, slope: float, floor: Floor, changing: bool) -> Noise:
    """The variance of the periods' sum: NaN if nothing shows it yet. See `between_periods` for the rest."""
    least, least_df = least_of(floor)
    seen, df = between_periods(periods, slope, changing)
    if not least > 0 and (df < 0.9 or seen == 0):
        return Noise(seen if df >= 0.9 else math.nan, df, 1.0)
    if df == 0:
        return Noise(least, least_df, 0.0)

    # Rows that are segments differ for reasons that both arms share. Calm periods give them away.
    segments = 2 * math.log(_SEGMENT_ROWS / floor.rows) if least == floor.units else -math.inf
    below = floor.textbook if floor.textbook > 0 else least * _SEGMENT_REACH
    calm = wild = _NoiseAccounts(-math.inf, 0.0, 0.0, 0.0)
    if least > 0:
        calm = _at(least, least_df, _Scatter(seen, df, 0.0))
        if floor.textbook > 0:
            calm = _mixed(calm, _at(below, math.inf, _Scatter(seen, df, segments)))
    for k in range(1 if changing else len(CORRELATIONS)):
        scatter = _Scatter(seen, df, 0.0) if changing else _given_correlation(periods, k, seen, df)
        above = _above(least if least > 0 else 0.0, scatter)
        if least > 0 and segments > -10:
            above = _mixed(above, _above(below, _Scatter(scatter.variance, df, scatter.weight + segments)))
        widening = math.log1p(periods["covariance"][k] / periods["variance"])
        peak = above.peak * math.exp(-widening * _CENTRAL_SHARE / 2)
        wild = _mixed(wild, _NoiseAccounts(above.weight, above.mean + widening, above.spread, peak))

    # Student's t has an inverse chi-squared variance. Match the spread of its logarithm, and the peak.
    every = _mixed(calm, wild)
    matched = max((1 + math.sqrt(1 + 2 * every.spread)) / max(every.spread, 1e-12), 1.0)
    variance = (_peak(matched) / every.peak) ** 2
    if least > 0:
        variance = max(variance, min(least, math.exp(every.mean)))
    return Noise(variance, matched, math.exp(wild.weight - every.weight))


@step
def _given_correlation(periods: Record, k: int, seen: float, df: float) -> _Scatter:
    """The restricted likelihood of a first-order autoregression, in which the effect is unknown."""
    lines, steps = periods["whitened"], periods["count"] - 1
    fit = -steps * math.log1p(-(CORRELATIONS[k] ** 2)) / 2
    if lines["weight"][0] > 0:
        fit -= math.log(lines["weight"][k] / lines["weight"][0]) / 2
    if lines["squares"][0] > 0:
        seen *= max(lines["squares"][k] / lines["squares"][0], 1e-3)
    return _Scatter(seen, df, math.log(_CORRELATION_CHANCES[k]) + fit * df / steps)


@step
def _fit(level: float, scatter: _Scatter) -> float:
    """The log weight of the variance exp(level), by the chi-squared law."""
    return scatter.weight - scatter.df * (level + scatter.variance * math.exp(-level)) / 2


@step
def _at(variance: float, df: float, scatter: _Scatter) -> _NoiseAccounts:
    """The account in which the periods add nothing to a variance that has these degrees of freedom."""
    level, df = math.log(variance), max(df, 1.0)
    # The logarithm of an inverse chi-squared variance has a mean above that of its scale.
    mean, spread = level + 1 / df + 1 / (3 * df * df), 2 / df + 2 / df**2
    return _NoiseAccounts(_fit(level, scatter), mean, spread, _peak(df) / math.sqrt(variance))


@step
def _above(least: float, scatter: _Scatter) -> _NoiseAccounts:
    """The accounts in which the variance is more than `least`, by a factor whose logarithm is exponential."""
    likeliest, sd = math.log(max(scatter.variance, least)), math.sqrt(2 / scatter.df)
    bottom = math.log(least) if least > 0 else -math.inf
    low = max(likeliest - min(4 * sd, 3.0), bottom)
    width = (likeliest + min(4 * sd + 6 / scatter.df, 14.0) - low) / _LEVELS
    best = _fit(likeliest, scatter)
    total = first = second = peak = 0.0
    for k in range(_LEVELS):
        offset = low + (k + 0.5) * width - likeliest
        weight = math.exp(_fit(likeliest + offset, scatter) - best - (least > 0) * offset / _WILDNESS)
        total += weight
        first += weight * offset
        peak += weight * math.exp(-(likeliest + offset) / 2)
        second += weight * offset * offset
    if least > 0:  # a fraction of a degree of freedom is no ground to leave the floor
        odds = _WILD_ODDS * min(scatter.df / 2, 1.0)
        best += math.log(odds / _WILDNESS) - (likeliest - bottom) / _WILDNESS
    if total == 0:
        return _NoiseAccounts(-math.inf, 0.0, 0.0, 0.0)
    mean = first / total
    spread = max(second / total - mean * mean, 0.0)
    return _NoiseAccounts(best + math.log(total * width), likeliest + mean, spread, peak / total)


@step
def _mixed(a: _NoiseAccounts, b: _NoiseAccounts) -> _NoiseAccounts:
    if b.weight > a.weight:
        a, b = b, a
    if b.weight == -math.inf:
        return a
    odds = math.exp(b.weight - a.weight)
    share, gap = odds / (1 + odds), b.mean - a.mean
    spread = (1 - share) * (a.spread + share * gap * gap) + share * b.spread
    peak = a.peak + share * (b.peak - a.peak)
    return _NoiseAccounts(a.weight + math.log1p(odds), a.mean + share * gap, spread, peak)


@step
def _peak(df: float) -> float:
    """Student's t density at zero, over the normal's."""
    return 1 - 2 / (8 * df + 3)


@step
def t_factor(t: float, df: float) -> float:
    """The factor on a variance at which t is as surprising to a normal as it was to Student's t."""
    if df == math.inf:
        return 1.0
    df, t2 = max(df, 1.0), max(t * t, 1e-8)
    return t2 / math.log1p(t2 / df) * ((8 * df + 3) / (8 * df + 1)) ** 2 / df  # Wallace (1959)


@step
def unit_noise(noise: Record, textbook: float, changing: bool) -> tuple[float, float]:
    """The variance for a size of 1 over the closed periods, and its degrees of freedom; or NaN and 0.

    It is exactly the `textbook` one, which may be NaN, while the rows show no more than that.
    """
    units, size = noise["units"], noise["size"]
    if not size > 0:
        return textbook, math.inf if textbook > 0 else 0.0
    shown = between_units(units)
    if textbook > 0 and not (shown / textbook - 1) * math.sqrt(units["df"] / 2) > 2:
        shown = math.nan  # within two standard errors of the textbook
    rows = max(units["rows"], 1.0) / max(units["periods"], 1.0)
    floor = Floor(textbook * size, shown * size, units["df"], rows)
    least, least_df = least_of(floor)
    found = weigh(noise["periods"], noise["total"] / size, floor, changing)
    if not least > 0 or found.variance < least:
        return found.variance / size, found.df if found.variance == found.variance else 0.0
    belief = min((found.swings - _SWINGS_IGNORED) / (_SWINGS_BELIEVED - _SWINGS_IGNORED), 1.0)
    if belief <= 0:
        return textbook if least == floor.textbook else shown, least_df
    df = 1 / (belief / found.df + (1 - belief) / least_df)
    return (least + belief * (found.variance - least)) / size, df
