"""The spread and the shape of a model's errors, learnt as the readings come.

A lopsided cost needs only S(x) = E (z - x)+, the mean shortfall of holding x against an error z. So that is
what is kept: a running mean at each of a few knots, for errors in units of their recent mean size.
"""

import math

import numpy as np

from bide._checks import readonly
from bide._jit import Record, inlined, record, step
from bide._normal import normal_gain

_KNOTS = readonly(np.sinh(np.linspace(-3.2, 3.2, 33)))  # close in the middle, and out to 12 mean errors
_SD = math.sqrt(math.pi / 2)  # of a normal error whose mean size is 1
_NORMAL = readonly(normal_gain(-_KNOTS, _SD))
_NORMAL_ROWS = 10.0  # the shape starts out normal, with the weight of this many errors
_SIZE_ROWS = 40.0  # calm and busy spells are followed quickly, yet the size is known to about a tenth
_SHAPE_ROWS = 1000.0  # a tail takes many more errors to learn, and changes slowly

# "forecast" is of the next reading. All start as NaN.
ERRORS = record(forecast=(), count=(), size=(), shortfall=len(_KNOTS))


@step
def learn_error(errors: Record, reading: float, expected_sd: float) -> None:
    """Take in a reading, which may be NaN. Until there is an error to go by, the model's own SD serves."""
    if not errors["count"] > 0:
        errors["count"] = 0.0
        errors["size"] = expected_sd / _SD if math.isfinite(expected_sd) else 0.0
        for j in range(len(_KNOTS)):
            errors["shortfall"][j] = _NORMAL[j]
    error = reading - errors["forecast"]
    if not math.isfinite(error):
        return
    errors["count"] += 1
    gain = 1 / min(errors["count"] + 1, _SIZE_ROWS)
    # An error after a dead calm would otherwise be infinitely many times the usual size.
    z = error / max(errors["size"], gain * abs(error)) if error != 0 else 0.0
    errors["size"] += gain * (abs(error) - errors["size"])
    weight = 1 / min(errors["count"] + _NORMAL_ROWS, _SHAPE_ROWS)
    for j in range(len(_KNOTS)):
        errors["shortfall"][j] += weight * (max(z - _KNOTS[j], 0.0) - errors["shortfall"][j])


@inlined
def widened(size: float, variance: float) -> float:
    """The mean size of errors that have this much more variance."""
    return math.sqrt(size * size + variance / _SD**2)


@step
def quantile(errors: Record, share_above: float) -> float:
    """The knot that this share of errors exceeds, in mean errors. The slope of S is minus that share."""
    S = errors["shortfall"]
    for j in range(len(_KNOTS) - 1):
        if S[j] - S[j + 1] <= share_above * (_KNOTS[j + 1] - _KNOTS[j]):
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
    slope = (S[knot + 1] - S[knot]) / (_KNOTS[knot + 1] - _KNOTS[knot])
    return size * S[knot] + slope * (x - size * _KNOTS[knot]), knot
