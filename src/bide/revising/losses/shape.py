"""The shape of a stream of errors, as far as a lopsided cost needs it.

That is S(x) = E (z - x)+, the mean shortfall of holding x against an error z. It is kept as a running mean at
each of a few knots, which lie close together near 0.
"""

import math

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, inlined, record, step
from bide._normal import normal_gain

KNOTS = readonly(np.sinh(np.linspace(-4.4, 4.4, 45)))  # out to 40 mean errors
SD = math.sqrt(math.pi / 2)  # of a normal error whose mean size is 1
NORMAL = readonly(normal_gain(-KNOTS, SD))
_PER_GAP = readonly(1 / np.diff(KNOTS))
_MIDDLES = readonly((KNOTS[1:] + KNOTS[:-1]) / 2)
# The last knot below each of many even cells. No cell holds two knots, so none has to be searched for.
_CELL = 0.125
_KNOT_BELOW = readonly(np.searchsorted(KNOTS[1:], np.arange(KNOTS[0], KNOTS[-1], _CELL)), np.uint64)

# S between the knots: a parabola from each of them on.
CURVE = record(value=len(KNOTS), slope=len(KNOTS), bend=len(KNOTS))


@inlined
def take(S: Floats, z: float, weight: float) -> None:
    for j in range(len(KNOTS)):
        S[j] += weight * (max(z - KNOTS[j], 0.0) - S[j])


@step
def quantile(S: Floats, share_above: float) -> float:
    """What this share of errors exceeds. The slope of S is minus that share."""
    before = -_slope(S, 0)
    for j in range(1, len(_PER_GAP)):
        above = -_slope(S, j)
        if above <= share_above * (1 + 1e-9):  # one error in ten is a tenth, however that is rounded
            back = min((share_above - above) / (before - above), 1.0) if before > above else 1.0
            return _MIDDLES[j] - back * (_MIDDLES[j] - _MIDDLES[j - 1])
        before = above
    return KNOTS[-1]


@step
def fit_curve(S: Floats, curve: Record) -> None:
    """Straight lines would make every target a knot. Bending by the lesser kink keeps S convex."""
    for j in range(len(_PER_GAP)):
        slope = _slope(S, j)
        half = min(slope - _slope(S, j - 1), _slope(S, j + 1) - slope) / 2
        curve["value"][j], curve["slope"][j], curve["bend"][j] = S[j], slope - half, half * _PER_GAP[j]
    curve["value"][-1], curve["slope"][-1], curve["bend"][-1] = S[-1], 0.0, 0.0


@inlined
def shortfall(curve: Record, x: float, size: float) -> float:
    """E (error - x)+ for errors of this mean size. Below the knots, every error falls short."""
    return size * _curve_at(curve, _among_knots(x, size)) + max(size * KNOTS[0] - x, 0.0)


@inlined
def add_shortfalls(curve: Record, x: Floats, size: float, weight: float, total: Floats) -> None:
    """Add `weight` times the `shortfall` at each x, which is overwritten.

    The look-ups have a loop to themselves, so that the other two run in vector lanes.
    """
    for i in range(len(x)):
        total[i] += weight * max(size * KNOTS[0] - x[i], 0.0)
        x[i] = _among_knots(x[i], size)
    for i in range(len(x)):
        x[i] = _curve_at(curve, x[i])
    for i in range(len(x)):
        total[i] += weight * size * x[i]


@inlined
def _among_knots(x: float, size: float) -> float:
    z = x * (1 / size)  # a loop over x then divides only once
    return min(z, KNOTS[-1]) if z > KNOTS[0] else KNOTS[0]


@inlined
def _curve_at(curve: Record, z: float) -> float:
    j = _KNOT_BELOW[np.uint64((z - KNOTS[0]) / _CELL)]
    j += np.uint64(z >= KNOTS[j + np.uint64(1)])
    along = z - KNOTS[j]
    return curve["value"][j] + along * (curve["slope"][j] + along * curve["bend"][j])


@inlined
def _slope(S: Floats, knot: int) -> float:
    """From this knot to the next. The outermost gaps stand for any beyond them."""
    j = np.uint64(min(max(knot, 0), len(_PER_GAP) - 1))  # unsigned, to spare the check for a negative index
    return (S[j + np.uint64(1)] - S[j]) * _PER_GAP[j]
