"""The shape of a stream of errors, as far as a lopsided cost needs it.

That is S(x) = E (z - x)+, the mean shortfall of holding x against an error z. It is kept as a running mean at
each of a few knots, which lie close together near 0.
"""

import math

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import inlined, step
from bide._normal import normal_gain

KNOTS = readonly(np.sinh(np.linspace(-4.4, 4.4, 45)))  # out to 40 mean errors
SD = math.sqrt(math.pi / 2)  # of a normal error whose mean size is 1
NORMAL = readonly(normal_gain(-KNOTS, SD))
_PER_GAP = readonly(1 / np.diff(KNOTS))
_MIDDLES = readonly((KNOTS[1:] + KNOTS[:-1]) / 2)


@inlined
def take(S: Floats, z: float, weight: float) -> None:
    for j in range(len(KNOTS)):
        S[j] += weight * (max(z - KNOTS[j], 0.0) - S[j])


@step
def quantile(S: Floats, share_above: float) -> float:
    """What this share of errors exceeds. The slope of S is minus that share."""
    for j in range(1, len(_PER_GAP)):
        above, before = -_slope(S, j), -_slope(S, j - 1)
        if above <= share_above:
            back = (share_above - above) / (before - above) if before > share_above else 1.0
            return float(_MIDDLES[j] - back * (_MIDDLES[j] - _MIDDLES[j - 1]))
    return float(KNOTS[-1])


@inlined
def shortfall(S: Floats, x: float, size: float, knot: int) -> tuple[float, int]:
    """E (error - x)+ for errors of this mean size, and the knot to start from for any greater x."""
    if x <= size * KNOTS[0]:
        return size * (S[0] + KNOTS[0]) - x, 0
    if x >= size * KNOTS[-1]:
        return size * S[-1], knot
    while x > size * KNOTS[knot + 1]:
        knot += 1
    slope = _slope(S, knot)
    # Straight lines would make every target a knot. Bending by the lesser kink keeps S convex.
    bend = min(slope - _slope(S, knot - 1), _slope(S, knot + 1) - slope)
    along = x * (1 / size) - KNOTS[knot]  # a loop over x then divides only once
    return size * (S[knot] + along * (slope - bend * (1 - along * _PER_GAP[knot]) / 2)), knot


@inlined
def _slope(S: Floats, knot: int) -> float:
    """From this knot to the next. The outermost gaps stand for any beyond them."""
    j = np.uint64(min(max(knot, 0), len(_PER_GAP) - 1))  # unsigned, to spare the check for a negative index
    return float((S[j + np.uint64(1)] - S[j]) * _PER_GAP[j])
