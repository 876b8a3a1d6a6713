"""How far the readings fall from the forecasts, learnt as they come.

There are three accounts of that, and a simpler one is used while its quantile has cost no more.

- Errors are scaled: they have one shape, times a size that follows the forecast and calm or busy spells.
- They are plain: the same errors again, at their own sizes. So a spike is never multiplied by a busy spell.
- The series is steady: the same readings again, whatever small moves the forecasts make.
"""

import math

from bide._checks import Floats
from bide._jit import Record, inlined, record, step
from bide.filtering.learner import Context
from bide.revising.losses.shape import KNOTS, NORMAL, SD, fit_curve, quantile, shortfall, take

_NORMAL_ROWS = 10.0  # the scaled shape starts out normal, with the weight of this many errors
_SPELL_ROWS = 30.0  # calm and busy spells are followed quickly, and are expected to pass as quickly
_USUAL_ROWS = 500.0  # the usual size spans many spells
_SHAPE_ROWS = 1000.0  # a tail takes many more errors to learn, and changes slowly
_SPIKE = 3.0  # times the size expected and the error before. The rest of a lone spike is shape, not size
# A quantile of n errors is passed more often than it says. Student's t would widen it by 1 + k / n, where k
# is about a third of 1 - ln(the tail's share). A shape that is learnt too needs a little more.
_UNSURE = 0.52
_LEAST_SHARE, _MOST_SHARE = 0.2, 10.0  # of the mean size: as far as a straight line is trusted

_FAVOUR = 0.03  # of the usual loss, each row: what a simpler account saves in revisions
_MOST_LEAD = 1.5  # usual losses, for each row between two misses on the dear side
_CLEAR = 0.4  # times the root of that: a change of account costs a revision, so a near tie changes nothing
_DEPARTURE = 4.0  # SDs of the earlier forecasts: a steady series' do not stray so far
_OFF_CENTRE = 1.5  # units. Further out, the knots are too far apart for the quantile

# A season is seldom shaped like the errors: five busy days in seven have no tail. A stretch of many steps
# therefore takes the shape of the past readings themselves, which the steady account keeps.
SWINGS = 1.0

# The usual size is a straight line in the forecast, fitted from running moments.
_USUAL = record("size", "forecast", "variance", "covariance")
# A simpler account. Its knots lie about an "origin", in a "unit", and nothing was seen beyond its "top".
# Its "lead" is how much less its quantile has cost, in usual losses.
_ACCOUNT = record("count", "origin", "unit", "top", "lead", "used", shortfall=len(KNOTS))
# "forecast" is of the next reading. "size" is the mean of recent errors, "expected" is what the usual size
# was for those, and "loss" is the usual loss of a quantile. All start as NaN.
ERRORS = record(
    *("forecast", "count", "latest", "size", "expected", "loss", "unsure"),
    usual=_USUAL,
    shortfall=len(KNOTS),
    plain=_ACCOUNT,
    steady=_ACCOUNT,
)


@step
def learn_error(errors: Record, context: Context, expected_sd: float, above: float, spare: Record) -> None:
    """Take in an outcome, which may be NaN. Until there is an error to go by, the model's own SD serves.

    `above` is the share of outcomes that are meant to exceed the value, or NaN under squared costs.
    `spare` is a `CURVE` to work in.
    """
    if not errors["count"] > 0:
        _start(errors, expected_sd / SD if math.isfinite(expected_sd) else 0.0)
    forecast = context.foretold if context.foretold == context.foretold else errors["forecast"]
    error, weight = context.outcome - forecast, 1 / context.overlap
    if not math.isfinite(error):
        return
    if errors["count"] == 0:
        errors["usual"]["forecast"] = forecast
    errors["count"] += weight
    size = _size_at(errors, forecast, 0.0)
    if above == above:
        errors["unsure"] = _UNSURE * (1 - math.log(min(above, 1 - above)))
        beyond = context.outcome - departure(errors, forecast)
        _compare(errors, error, beyond, size, above, weight)
        unit = errors["usual"]["size"] or abs(error)
        _learn_account(errors["plain"], error, unit, above, weight, spare)
        _learn_account(errors["steady"], beyond, unit, above, weight, spare)
    # An error after a dead calm would otherwise be infinitely many times the usual size.
    z = error / max(size, abs(error) / min(errors["count"] + 1, KNOTS[-1])) if error != 0 else 0.0
    take(errors["shortfall"], z, weight / min(errors["count"] + _NORMAL_ROWS, _SHAPE_ROWS))
    most = _SPIKE * max(size, errors["usual"]["size"], errors["latest"])
    _learn_size(errors, min(abs(error), most) if most > 0 else abs(error), forecast, weight)
    # Totals that share a reading do not confirm each other.
    shared = weight < 1 and most > 0
    errors["latest"] += weight * ((min(abs(error), most) if shared else abs(error)) - errors["latest"])


@step
def _start(errors: Record, size: float) -> None:
    usual = errors["usual"]
    errors["count"] = errors["latest"] = usual["variance"] = usual["covariance"] = 0.0
    errors["size"] = errors["expected"] = usual["size"] = size
    for j in range(len(KNOTS)):
        errors["shortfall"][j] = NORMAL[j]


@step
def _learn_size(errors: Record, size: float, forecast: float, weight: float) -> None:
    usual = errors["usual"]
    gain = weight / min(errors["count"] + weight, _USUAL_ROWS)
    dx, dy = forecast - usual["forecast"], size - usual["size"]
    usual["forecast"] += gain * dx
    usual["size"] += gain * dy
    usual["variance"] = (1 - gain) * (usual["variance"] + gain * dx * dx)
    usual["covariance"] = (1 - gain) * (usual["covariance"] + gain * dx * dy)
    if errors["count"] < _SPELL_ROWS:  # too few errors to tell a spell from the usual
        errors["size"] = errors["expected"] = usual["size"]
    else:
        errors["size"] += weight * (size - errors["size"]) / _SPELL_ROWS
        errors["expected"] += weight * (_usual_at(errors, forecast) - errors["expected"]) / _SPELL_ROWS


@step
def _compare(errors: Record, error: float, beyond: float, size: float, above: float, weight: float) -> None:
    """Score each account's quantile against that of the one which it would replace."""
    plain, steady = errors["plain"], errors["steady"]
    if not plain["count"] >= _NORMAL_ROWS:
        return
    scaled = _pinball(error - size * quantile(errors["shortfall"], above), above)
    usual = errors["loss"] if errors["loss"] > 0 else size * min(above, 1 - above)
    errors["loss"] = usual = usual + weight * (scaled - usual) / min(errors["count"], _USUAL_ROWS)
    if not usual > 0:
        return
    own = _pinball(error - _aim(plain, above), above)
    rival, most = own if plain["used"] else scaled, _MOST_LEAD / min(above, 1 - above)
    _lead(plain, weight * (scaled - own) / usual, most)
    _lead(steady, weight * ((rival - _pinball(beyond - _aim(steady, above), above)) / usual + _FAVOUR), most)


@inlined
def _pinball(short: float, above: float) -> float:
    return short * ((short > 0) - above)


@inlined
def _aim(account: Record, above: float) -> float:
    return account["origin"] + account["unit"] * quantile(account["shortfall"], above)


@inlined
def _lead(account: Record, gain: float, most: float) -> None:
    account["lead"] = min(max(account["lead"] + gain, -most), most)
    account["used"] = account["lead"] > _CLEAR * math.sqrt(most) * (1 - 2 * account["used"])


@step
def _learn_account(
    account: Record, x: float, unit: float, above: float, weight: float, spare: Record
) -> None:
    """Whenever its knots no longer lie close about the quantile, they are laid again."""
    S = account["shortfall"]
    if not account["count"] > 0:
        if not unit > 0:
            return
        account["count"] = account["lead"] = account["used"] = 0.0
        account["origin"] = account["top"] = x
        account["unit"] = unit
        S.fill(0.0)
    account["count"] += weight
    account["top"] = max(account["top"], x)
    take(S, (x - account["origin"]) / account["unit"], weight / min(account["count"], _SHAPE_ROWS))
    aim = min(_aim(account, above), account["top"])
    off_centre = abs(aim - account["origin"]) > _OFF_CENTRE * unit
    if unit > 0 and (off_centre or not 0.5 < unit / account["unit"] < 2):
        fit_curve(S, spare)
        for j in range(len(KNOTS)):
            at = aim + unit * KNOTS[j]
            short = shortfall(spare, at - account["origin"], account["unit"])
            S[j] = short / unit if at < account["top"] else 0.0
        account["origin"], account["unit"] = aim, unit


@inlined
def is_steady(errors: Record) -> bool:
    return errors["steady"]["used"] > 0


@step
def fit_shapes(errors: Record, above: float, curves: Record, z: Floats) -> None:
    """Fill in a `CURVE` for the account in use and for `SWINGS`, and what a share `above` of each exceeds."""
    account = errors["steady"] if is_steady(errors) else errors["plain"]
    S = account["shortfall"] if account["used"] > 0 else errors["shortfall"]
    for k, shape in enumerate((S, errors["steady"]["shortfall"])):
        if k != SWINGS or has_swings(errors, math.inf):  # otherwise no stage can have that shape
            fit_curve(shape, curves[k])
            z[k] = quantile(shape, above)


@inlined
def has_swings(errors: Record, variance: float) -> bool:
    """Whether forecasts with this variance swing by more than the errors, as past ones have too."""
    swing = min(variance, errors["usual"]["variance"])
    return errors["steady"]["count"] >= _SPELL_ROWS and swing > (SD * errors["usual"]["size"]) ** 2


@step
def departure(errors: Record, forecast: float) -> float:
    """How far a forecast is from the usual one, if too far to be chance, as before a holiday; or else 0."""
    usual = errors["usual"]
    gap = forecast - usual["forecast"]
    return gap if abs(gap) > max(_DEPARTURE * math.sqrt(usual["variance"]), 2 * usual["size"]) else 0.0


@inlined
def steady_move(errors: Record) -> float:
    """The variance by which a reading moves a quantile of them all: about three times that of their mean."""
    return 3 * (SD * errors["usual"]["size"] / errors["steady"]["count"]) ** 2


@step
def spread_at(
    errors: Record, forecast: float, ahead: float, variance: float, shape: float
) -> tuple[float, float]:
    """The centre and the unit of a shape so many steps ahead, if forecasts have this variance."""
    steady, plain, usual = errors["steady"], errors["plain"], errors["usual"]
    wider = 1 + errors["unsure"] / (errors["count"] + _NORMAL_ROWS / 2) if errors["unsure"] > 0 else 1.0
    if shape == SWINGS:
        # It is as wide as it was, unless the forecasts rule that out, with their errors or without.
        past = widened(usual["size"], usual["variance"])
        wider = min(max(widened(0.0, variance) / past, 1.0), widened(usual["size"], variance) / past)
    if shape == SWINGS or is_steady(errors):
        return forecast + wider * (steady["origin"] - usual["forecast"]), wider * steady["unit"]
    if plain["used"] > 0:
        wider *= widened(usual["size"], variance) / usual["size"]
        return forecast + wider * plain["origin"], wider * plain["unit"]
    return forecast, wider * widened(_size_at(errors, forecast, ahead), variance)


@step
def _usual_at(errors: Record, forecast: float) -> float:
    """Errors are often larger where the forecast is, as at the peak of a day's load."""
    usual, size = errors["usual"], errors["usual"]["size"]
    if not usual["variance"] > 0:
        return size
    trust = errors["count"] / (errors["count"] + _SPELL_ROWS)
    rise = trust * usual["covariance"] / usual["variance"] * (forecast - usual["forecast"])
    return min(max(size + rise, _LEAST_SHARE * size), _MOST_SHARE * size)


@step
def _size_at(errors: Record, forecast: float, ahead: float) -> float:
    """The mean size of one step's error about this forecast, so many steps from now."""
    spell = errors["size"] / errors["expected"] if errors["expected"] > 0 else 1.0
    return _usual_at(errors, forecast) * (1 + (spell - 1) / (1 + ahead / _SPELL_ROWS))


@inlined
def widened(size: float, variance: float) -> float:
    """The mean size of errors that have this much more variance."""
    return math.sqrt(size * size + variance / SD**2)
