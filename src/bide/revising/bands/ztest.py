"""A band of inaction as a two-sided z-test, and back (Switching Cost Models, section 4)."""

import math
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, common_shape, non_negative, positive, probability
from bide._errors import ModelError
from bide._normal import normal_cdf

_OFF_CENTRE = 0.75  # of the half-width. A band whose middle is further from the level tests the next one


class ZTest(NamedTuple):
    """The test of "the value in force is still right" that a decision amounts to.

    Attributes:
        statistic: The estimate's distance from the value that was in force, in standard errors.
        critical_value: The rule revises when the statistic's size passes this.
        size: The chance of a revision, were the value in force the true level now. NaN where the band is no
            test of that: with a lead, reviews or lopsided costs, or where the level is about to move.
        low: With `high`, the confidence interval at that size. A value in force inside it is held.
    """

    statistic: Any
    critical_value: Any
    size: Any
    low: Any
    high: Any


def equivalent_test(decided: Any, previous: Any, applies: bool = True) -> ZTest:
    """From one or more rows of `Decisions`. NaN where the level is known exactly."""
    estimate, half_width = decided.estimate, decided.half_width
    unit = np.where(decided.standard_error > 0, decided.standard_error, np.nan)
    above = decided.keep_high - estimate
    # An edge that was cut off at 0 is no part of the test.
    below = np.where(decided.keep_low == 0, np.maximum(estimate, above), estimate - decided.keep_low)
    below, above = below + decided.level - estimate, above + estimate - decided.level
    size = (size_of(below / unit) + size_of(above / unit)) / 2
    about_level = applies & (abs(above - below) <= _OFF_CENTRE * (above + below))
    size = np.where(about_level, size, np.nan)[()]
    return ZTest(
        (estimate - previous) / unit, half_width / unit, size, estimate - half_width, estimate + half_width
    )


def size_of(critical: ArrayLike) -> Any:
    """The size of the two-sided z-test with this critical value."""
    return 2 * normal_cdf(-np.asarray(critical))


def critical_value(switch_cost: ArrayLike, error_cost: ArrayLike = 1, exact: bool = True) -> Any:
    """The best critical value for tracking an unknown constant, read with unit noise a unit of time.

    Exact over a long horizon at any cost. `exact=False` gives the small-cost limit, (6 lambda/Gamma)^(1/4).
    For readings with noise variance R a unit of time, pass `error_cost=Gamma * R`.
    """
    common_shape(np.asarray(switch_cost), np.asarray(error_cost))
    ratio = np.asarray(non_negative("switch_cost", switch_cost) / positive("error_cost", error_cost))
    high = (6 * ratio) ** 0.25
    if not exact:
        return high[()]
    low, high = np.minimum(high, 1.0) / 2, np.maximum(high, np.sqrt(ratio))
    for _ in range(60):
        middle = np.sqrt(low * high)
        dear = _cost_ratio(middle) > ratio
        low, high = np.where(dear, low, middle), np.where(dear, middle, high)
    return high[()]


def implied_switch_cost(size: ArrayLike, error_cost: ArrayLike = 1, exact: bool = True) -> Any:
    """The switch cost at which a test of this size is the best rule: the reverse of `critical_value`."""
    size = probability("size", size)
    if np.any(size == 0):
        raise ModelError("A test of size 0 never rejects, which no finite cost implies.")
    c = -np.vectorize(NormalDist().inv_cdf)(np.asarray(size) / 2)
    return (positive("error_cost", error_cost) * (_cost_ratio(np.abs(c)) if exact else c**4 / 6))[()]


def _cost_ratio(c: Floats) -> Floats:
    """lambda/Gamma = 2 [(c/D(c)) Int_0^c D - c^2/2], with D(z) = sqrt(2) dawsn(z/sqrt(2))."""
    from scipy.special import dawsn

    small, wide = np.minimum(c, 0.01), np.maximum(c, 0.01)
    nodes, weights = _quadrature()
    u = np.arcsinh(wide)[..., None] * (nodes + 1) / 2
    integral = np.arcsinh(wide) / 2 * ((dawsn(np.sinh(u) / math.sqrt(2)) * np.cosh(u)) @ weights)
    closed = 2 * wide * integral / dawsn(wide / math.sqrt(2)) - wide**2
    return np.where(c < 0.01, small**4 / 6 * (1 + small**2 / 15), closed)  # a series, where terms cancel


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(96)
