"""The prior under which past tests' estimates are most likely, allowing for each one's noise.

Each prior is a mixture of centred normals, so an estimate's law is that mixture with its own variance added.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bide._checks import Floats
from bide._normal import Z_95
from bide.stopping.experiment.priors.prior import Mixture, student

# Even a thousand tests can barely tell neighbours in this list apart.
_TAILS = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, math.inf)
_DROP = Z_95**2 / 2  # in log-likelihood, from the peak to the ends of a 95% interval
_SMALLEST = 1e-4  # of the least standard error: no number of tests could tell such a lift from zero


class FittedPrior(NamedTuple):
    """The likeliest prior, with 95% profile intervals. `lift_low` is 0 if the effects may all be zero."""

    lift: float
    tails: float
    lift_low: float
    lift_high: float
    tails_low: float
    tails_high: float


def log_likelihood(observed: Floats, variance: Floats, lift: float, tails: float) -> float:
    if math.isinf(tails) or lift == 0:
        mixture = Mixture(np.array([lift**2]), np.zeros(1))
    else:
        mixture = student(tails, lift, float(np.max(np.abs(observed) + np.sqrt(variance))))
    spread = variance[:, None] + mixture.variances
    logs = mixture.log_weights - 0.5 * (np.log(2 * math.pi * spread) + observed[:, None] ** 2 / spread)
    top = logs.max(axis=1, keepdims=True)
    return float(top.sum() + np.log(np.exp(logs - top).sum(axis=1)).sum())


def _peak(curve: Callable[[float], float], grid: Floats) -> float:
    """The curve is flat toward zero, so a coarse grid finds the hill first."""
    from scipy.optimize import minimize_scalar

    best = int(np.argmax([curve(x) for x in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(lambda x: -curve(x), bounds=bounds, options={"xatol": 1e-3}).x)


def fit_prior(observed: Floats, variance: Floats) -> FittedPrior:
    from scipy.optimize import brentq

    def fit(tails: float, log_lift: float) -> float:
        return log_likelihood(observed, variance, math.exp(log_lift), tails)

    def falls(tails: float, end: float) -> float:
        """The lift, between the peak and this end of the grid, at which the fit falls to the level."""
        if fit(tails, end) < level:
            end = brentq(lambda x: fit(tails, x) - level, peaks[tails], end, xtol=1e-3)
        return math.exp(end)

    error = np.sqrt(variance)
    grid = np.linspace(np.log(_SMALLEST * error.min()), np.log(100 * np.max(np.abs(observed) + error)), 16)
    peaks = {tails: _peak(partial(fit, tails), grid) for tails in _TAILS}
    heights = {tails: fit(tails, peak) for tails, peak in peaks.items()}
    best = max(heights, key=heights.__getitem__)
    level = heights[best] - _DROP
    likely = [tails for tails in _TAILS if heights[tails] > level]
    may_be_zero = log_likelihood(observed, variance, 0.0, math.inf) >= level
    low = 0.0 if may_be_zero else min(falls(tails, grid[0]) for tails in likely)
    high = max(falls(tails, grid[-1]) for tails in likely)
    return FittedPrior(math.exp(peaks[best]), best, low, high, likely[0], likely[-1])
