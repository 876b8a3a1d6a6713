"""When to go on testing, under any prior, where shipping and testing cost something or a verdict is due.

Each test has its own noise and its own costs. So the recursion is solved at the nodes of a grid over the
two, and a test blends the four around it. Edges are blended as distances from break-even.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel
from bide.stopping.experiment.priors.prior import Estimate, Normals, Prior
from bide.stopping.experiment.priors.walk import WalkTerms, solve_mixture
from bide.stopping.grids import nodes_around
from bide.stopping.normal_walk import SAMPLES, Table, between, overshoot

_STEP = 0.25  # between nodes, in the logs of the lift and of the costs; edges are then good to about 2%
_FLAT = 10.0  # ln(lift / one review's noise) beyond which either the prior or the data count for nothing
_FAR = 3.0  # horizons, beyond which a deadline is not felt

_PATHS = 1000  # the median is then good to about a tenth
_LOOKS = 40  # at each simulated test, ever further apart
_LONGEST = 5.0  # horizons; far more than half of tests end sooner


class Charges(NamedTuple):
    """For each test, as effects: the costs of adopting and of testing. `left` are the reviews it may take.

    `ship` is over one horizon's stake and `run` over one period's, so their ratio is the same for all tests
    whose periods are alike.
    """

    ship: Floats
    run: Floats
    left: Floats

    def at(self, rows: Ints) -> "Charges":
        return Charges._make(column[rows] for column in self)

    @property
    def free(self) -> bool:
        return not (self.ship.any() or self.run.any() or np.isfinite(self.left).any())


class BestRule(NamedTuple):
    """The best rule for some tests. `rate` is the discount rate a review, and `share` the treatment's."""

    prior: Prior
    rate: float
    share: float

    def observed_edges(self, estimate: Estimate, costs: Charges) -> Floats:
        """The plain estimates between which to go on testing: a row of lower ones, and a row of upper."""
        if costs.free:
            return self.prior.observed_edges(estimate, self.rate, self.share)
        edges = np.zeros((2, len(costs.left)))
        for rows, weight, table, n in self._tables(estimate, costs):
            edges[:, rows] += weight * table.edges(n)
        return self.prior.observed_for(estimate, costs.ship) + edges * _move(estimate)

    def edges(self, estimate: Estimate, costs: Charges) -> Floats:
        """The same as posterior means. Where no more testing pays, both are at break-even exactly."""
        edges = self.observed_edges(estimate, costs)
        return np.where(edges[0] < edges[1], self.prior.mean(estimate._replace(observed=edges)), costs.ship)

    def value(self, estimate: Estimate, costs: Charges) -> Floats:
        """Of the best action, net of the costs."""
        if costs.free:
            values = self.prior.values(estimate, self.rate, self.share)
        else:
            values = np.zeros((len(costs.left), SAMPLES))
            for rows, weight, table, n in self._tables(estimate, costs):
                values[rows] += weight[:, None] * table.values(n)
            values *= _move(estimate)[:, None]
        lower, upper = self.observed_edges(estimate, costs)
        acting = np.maximum(self.prior.mean(estimate) - costs.ship, 0)
        return np.maximum(between(lower, upper, values, estimate.observed), acting)

    def _tables(self, estimate: Estimate, costs: Charges) -> Iterator[tuple[Ints, Floats, Table, Floats]]:
        """The solved tests that surround these: rows, their weights, a solution, and where they are in it."""
        live = np.flatnonzero(np.isfinite(estimate.variance) & (costs.left > 0))
        n, (ship, run, left) = estimate.reviews[live], costs.at(live)
        noise = np.sqrt(estimate.variance[live] * n)
        ship = ship * (not self.prior.shifts)
        due = left < _FAR / self.rate + 2
        n = np.where(due, np.maximum(np.rint(n), 1), n)  # a deadline's stages are whole reviews
        total = np.maximum(ship + run, 1e-300)
        lift = np.clip(np.log(self.prior.lift / noise), -_FLAT, _FLAT) / _STEP
        cost = np.clip(np.log(total / noise), -3 * _FLAT, 3 * _FLAT) / _STEP
        keys = np.round(ship / total, 4), np.round(run / total, 4), np.where(due, n + left, np.inf)
        for rows, weight, (i, j) in nodes_around([lift, cost], *keys):
            (shipping, running, end), size = (float(key[rows[0]]) for key in keys), math.exp(j * _STEP)
            terms = WalkTerms(self.rate, self.share, shipping * size, running * size, end)
            prior = replace(self.prior, lift=math.exp(i * _STEP))  # type: ignore[type-var]
            yield live[rows], weight, solve_mixture(prior, terms), n[rows]


def _move(estimate: Estimate) -> Floats:
    """How far the next review's noise moves the estimate; zero if there is none yet."""
    return np.sqrt(np.nan_to_num(estimate.variance, posinf=0) / (estimate.reviews + 1))


# What a posterior foresees: the gain beyond a cost, and the median wait for a verdict.


def normals_of(prior: Prior, estimate: Estimate) -> Normals:
    """For estimates that rest on some data."""
    x, noise = estimate.observed[:, None], estimate.variance[:, None]
    return prior.mixture(np.max(np.abs(x) + 10 * np.sqrt(noise), initial=0)).given(x, noise)


def median_wait(policy: BestRule, estimate: Estimate, costs: Charges) -> Floats:
    """The reviews within which half of such tests end, if data keep their pace. By a seeded simulation."""
    last = np.minimum(costs.left, math.ceil(_LONGEST / policy.rate))[:, None]
    looks = np.arange(1, _LOOKS + 1)
    waits = np.minimum(np.maximum(np.rint(last ** (looks / _LOOKS)), looks), last)
    now = estimate.reviews[:, None]
    n, noise = now + waits, estimate.variance[:, None] * now
    later = costs.at(np.repeat(np.arange(len(n)), _LOOKS))
    then = Estimate(np.zeros(n.size), (noise / n).ravel(), n.ravel())
    lower, upper = policy.observed_edges(then, later._replace(left=later.left - waits.ravel()))
    stride = np.diff(waits, prepend=0)
    inward = np.sqrt(noise) * overshoot(n - stride, stride)
    lower, upper = lower.reshape(n.shape) + inward, upper.reshape(n.shape) - inward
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
