"""What a posterior foresees: the gain beyond a cost, and the median wait for a verdict."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import kernel
from bide._normal import normal_gain
from bide.stopping.experiment.priors.costly import Costs, Policy
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.normal_walk import overshoot

_PATHS = 1000  # the median is then good to about a tenth
_LOOKS = 40  # at each simulated test, ever further apart
_LONGEST = 5.0  # horizons; far more than half of tests end sooner


class Normals(NamedTuple):
    """Posteriors as mixtures of normals, with a row for each test."""

    chances: Floats
    means: Floats
    sds: Floats

    def gain_over(self, cost: Floats) -> Floats:
        """E[max(effect - cost, 0)]."""
        return (self.chances * normal_gain(self.means - cost[:, None], self.sds)).sum(axis=1)


def normals_of(prior: Prior, estimate: Estimate) -> Normals:
    """For estimates that rest on some data."""
    x, noise = estimate.observed[:, None], estimate.variance[:, None]
    variances, log_weights = prior.mixture(np.max(np.abs(x) + 10 * np.sqrt(noise), initial=0))
    spread = variances + noise
    fit = log_weights - 0.5 * (np.log(spread) + x**2 / spread)
    chances = np.exp(fit - fit.max(axis=1, keepdims=True))
    shrink = variances / spread
    return Normals(chances / chances.sum(axis=1, keepdims=True), x * shrink, np.sqrt(noise * shrink))


def median_wait(policy: Policy, estimate: Estimate, costs: Costs) -> Floats:
    """The reviews within which half of such tests end, if data keep their pace. By a seeded simulation."""
    last = np.minimum(costs.left, math.ceil(_LONGEST / policy.rate))[:, None]
    looks = np.arange(1, _LOOKS + 1)
    waits = np.minimum(np.maximum(np.rint(last ** (looks / _LOOKS)), looks), last)
    now = estimate.reviews[:, None]
    n, noise = now + waits, estimate.variance[:, None] * now
    later = costs.at(np.repeat(np.arange(len(n)), _LOOKS))
    edges = policy.observed_edges(
        Estimate(np.zeros(n.size), (noise / n).ravel(), n.ravel()),
        later._replace(left=later.left - waits.ravel()),
    )
    stride = np.diff(waits, prepend=0)
    inward = np.sqrt(noise) * overshoot(n - stride, stride)
    lower, upper = edges[0].reshape(n.shape) + inward, edges[1].reshape(n.shape) - inward
    medians = np.empty(len(n))
    posterior = Normals._make(map(readonly, normals_of(policy.prior, estimate)))
    ahead = readonly(np.stack([waits, lower, upper], axis=-1))
    _simulate(Estimate._make(map(readonly, estimate)), posterior, ahead, _shocks(), medians)
    return medians


@cache
def _shocks() -> Floats:
    """All tests share their luck, so that a test's figure does not depend on the others."""
    half = np.random.default_rng(0).standard_normal((_LOOKS + 1, _PATHS // 2))
    return readonly(np.stack([half, -half], axis=-1).reshape(_LOOKS + 1, _PATHS))


@kernel
def _simulate(estimate: Estimate, posterior: Normals, ahead: Floats, shocks: Floats, medians: Floats) -> None:
    """`ahead` has, for each test and look, the reviews from now and the two edges."""
    effects, totals = np.empty(_PATHS), np.empty(_PATHS)
    for i in range(len(medians)):
        n = estimate.reviews[i]
        picks = np.searchsorted(np.cumsum(posterior.chances[i]), (np.arange(_PATHS) + 0.5) / _PATHS)
        for p in range(_PATHS):
            effects[p] = posterior.means[i, picks[p]] + posterior.sds[i, picks[p]] * shocks[_LOOKS, p]
        totals[:] = estimate.observed[i] * n
        waited, going = 0.0, _PATHS
        medians[i] = ahead[i, -1, 0]
        for t in range(_LOOKS):
            wait, lower, upper = ahead[i, t]
            stride, before = wait - waited, going
            sd = math.sqrt(estimate.variance[i] * n * stride)
            going = 0
            for p in range(_PATHS):
                total = totals[p] + effects[p] * stride + sd * shocks[t, p]
                inside = lower * (n + wait) < total < upper * (n + wait)
                totals[p] = total if inside else math.nan
                going += inside
            if going <= _PATHS / 2:
                medians[i] = waited + math.ceil(stride * (before - _PATHS / 2) / (before - going))
                break
            waited = wait
