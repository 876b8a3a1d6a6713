"""The steps that the local level's stream, batch filter and fit all share."""

import math

from bide._jit import step


@step
def observe(m: float, P: float, y: float, R: float) -> tuple[float, float]:
    """Mean and variance after seeing y with noise variance R. A missing y teaches nothing."""
    if y != y:
        return m, P
    F = P + R
    if 0.0 < F < math.inf:
        K = P / F
        return m + K * (y - m), K * R
    return y, R  # nothing was known, or the reading is exact


@step
def far_from_one(product: float) -> bool:
    return (product > 1e100) | (product < 1e-100)
