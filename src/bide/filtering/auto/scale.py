"""The log scale, continued below a floor by its tangent, so that it can take a zero or a loss.

A floor of NaN means the plain scale. Either way the origin maps to 0, which keeps the digits of a series
that lies far from zero.
"""

import math

from bide._jit import step


@step
def to_scale(y: float, origin: float, floor: float) -> float:
    if floor != floor:
        return y - origin
    return math.log(max(y, floor) / origin) + min(y / floor - 1, 0.0)


@step
def from_scale(z: float, origin: float, floor: float) -> tuple[float, float]:
    """The value, and its slope in z."""
    if floor != floor:
        return z + origin, 1.0
    y = origin * math.exp(min(z, 100.0))
    return (y, y) if y >= floor else (floor * (1 + z - math.log(floor / origin)), floor)
