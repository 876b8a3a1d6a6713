"""The spread and the shape of a model's errors, learnt as the readings come.

A lopsided cost needs only S(x) = E (z - x)+, the mean shortfall of holding x against an error z. So that is
what is kept: a running mean at each of a few knots, for errors in units of their expected mean size.
"""

import math

import numpy as np

from bide._checks import readonly
from bide._jit import Record, inlined, record, step
from bide._normal import normal_gain

_KNOTS = readonly(np.sinh(np.linspace(-4.4, 4.4, 45)))  # close in the middle, and out to 40 mean errors
_PER_GAP = readonly(1 / np.diff(_KNOTS))
_SD = math.sqrt(math.pi / 2)  # of a normal error whose mean size is 1
_NORMAL = readonly(normal_gain(-_KNOTS, _SD))
_NORMAL_ROWS = 10.0  # the shape starts out normal, with the weight of this many errors
_SPELL_ROWS = 30.0  # calm and busy spells are followed quickly, and are expected to pass as quickly
_USUAL_ROWS = 500.0  # the usual size spans many spells
_SHAPE_ROWS = 1000.0  # a tail takes many more errors to learn, and changes slowly
_SPIKE = 3.0  # times the size expected and the error before. The rest of a lone spike is shape, not size
_LEAST_SHARE, _MOST_SHARE = 0.2, 10.0  # of the mean size: as far as a straight line is trusted

# The usual size is a straight line in the forecast, fitted from running moments.
_USUAL = record(size=(), forecast=(), variance=(), covariance=())
# "forecast" is of the next reading. "size" is the mean of recent
# errors, and "expected" is what the usual size was for those. All start as NaN.
ERRORS = np.dtype(
    [
        *((name, float) for name in ("forecast", "count", "latest", "size", "expected")),
        ("usual", _USUAL),
        ("shortfall", float, len(_KNOTS)),
    ]
)


@step
def learn_error(errors: Record, reading: float, expected_sd: float) -> None:
    """Take in a reading, which may be NaN. Until there is an error to go by, the model's own SD serves."""
    if not errors["count"] > 0:
        _start(errors, expected_sd / _SD if math.isfinite(expected_sd) else 0.0)
    error = reading - errors["forecast"]
    if not math.isfinite(error):
        return
    errors["count"] += 1
    size = size_at(errors, errors["forecast"], 0.0)
    # An error after a dead calm would otherwise be infinitely many times the usual size.
    z = error / max(size, abs(error) / min(errors["count"] + 1, _KNOTS[-1])) if error != 0 else 0.0
    weight = 1 / min(errors["count"] + _NORMAL_ROWS, _SHAPE_ROWS)
    for j in range(len(_KNOTS)):
        errors["shortfall"][j] += weight * (max(z - _KNOTS[j], 0.0) - errors["shortfall"][j])
    most = _SPIKE * max(size, errors["usual"]["size"], errors["latest"])
    _learn_size(errors, min(abs(error), most) if most > 0 else abs(error))
    errors["latest"] = abs(error)


@step
def _start(errors: Record, size: float) -> None:
    usual = errors["usual"]
    errors["count"] = errors["latest"] = usual["variance"] = usual["covariance"] = 0.0
    errors["size"] = errors["expected"] = usual["size"] = size
    usual["forecast"] = errors["forecast"]
    for j in range(len(_KNOTS)):
        errors["shortfall"][j] = _NORMAL[j]


@step
def _learn_size(errors: Record, size: float) -> None:
    usual = errors["usual"]
    gain = 1 / min(errors["count"] + 1, _USUAL_ROWS)
    dx, dy = errors["forecast"] - usual["forecast"], size - usual["size"]
    usual["forecast"] += gain * dx
    usual["size"] += gain * dy
    usual["variance"] = (1 - gain) * (usual["variance"] + gain * dx * dx)
    usual["covariance"] = (1 - gain) * (usual["covariance"] + gain * dx * dy)
    if errors["count"] < _SPELL_ROWS:  # too few errors to tell a spell from the usual
        errors["size"] = errors["expected"] = usual["size"]
    else:
        errors["size"] += (size - errors["size"]) / _SPELL_ROWS
        errors["expected"] += (_usual_at(errors, errors["forecast"]) - errors["expected"]) / _SPELL_ROWS


@step
def _usual_at(errors: Record, forecast: float) -> float:
    """Errors are often larger where the forecast is, as at the peak of a day's load."""
    usual, size = errors["usual"], float(errors["usual"]["size"])
    if not usual["variance"] > 0:
        return size
    trust = errors["count"] / (errors["count"] + _SPELL_ROWS)
    rise = float(trust * usual["covariance"] / usual["variance"] * (forecast - usual["forecast"]))
    return min(max(size + rise, _LEAST_SHARE * size), _MOST_SHARE * size)


@step
def size_at(errors: Record, forecast: float, ahead: float) -> float:
    """The mean size of one step's error about this forecast, so many steps from now."""
    spell = float(errors["size"] / errors["expected"]) if errors["expected"] > 0 else 1.0
    return _usual_at(errors, forecast) * (1 + (spell - 1) / (1 + ahead / _SPELL_ROWS))


@inlined
def widened(size: float, variance: float) -> float:
    """The mean size of errors that have this much more variance."""
    return math.sqrt(size * size + variance / _SD**2)


@step
def quantile(errors: Record, share_above: float) -> float:
    """The knot that this share of errors exceeds, in mean errors. The slope of S is minus that share."""
    for j in range(len(_PER_GAP)):
        if -_slope(errors, j) <= share_above:
            return float(_KNOTS[j])
    return float(_KNOTS[-1])


@inlined
def shortfall(errors: Record, x: float, size: float, knot: int) -> tuple[float, int]:
    """E (error - x)+ for errors of this mean size, and the knot to start from for any greater x."""
    S = errors["shortfall"]
    if x <= size * _KNOTS[0]:
        return size * (S[0] + _KNOTS[0]) - x, 0
    if x >= size * _KNOTS[-1]:
        return size * S[-1], knot
    while x > size * _KNOTS[knot + 1]:
        knot += 1
    slope = _slope(errors, knot)
    # Straight lines would make every target a knot. Bending by the lesser kink keeps S convex.
    bend = min(slope - _slope(errors, knot - 1), _slope(errors, knot + 1) - slope)
    along = x / size - _KNOTS[knot]
    return size * (S[knot] + along * (slope - bend * (1 - along * _PER_GAP[knot]) / 2)), knot


@inlined
def _slope(errors: Record, knot: int) -> float:
    """Of S, from this knot to the next. The outermost gaps stand for any beyond them."""
    knot = min(max(knot, 0), len(_PER_GAP) - 1)
    return float((errors["shortfall"][knot + 1] - errors["shortfall"][knot]) * _PER_GAP[knot])
