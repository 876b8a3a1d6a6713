"""When to go on testing, under any prior, where shipping and testing cost something or a verdict is due.

Each test has its own noise and its own costs. So the recursion is solved at the nodes of a grid over the
two, and a test blends the four around it. Edges are blended as distances from break-even.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel
from bide.stopping.experiment.effect import Outlook, between, samples_at
from bide.stopping.experiment.priors.prior import Estimate, Normals, Prior
from bide.stopping.experiment.priors.walk import WalkTerms, solve_mixture
from bide.stopping.normal_walk import SAMPLES, Walk, overshoot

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

    def observed_edges(self, estimate: Estimate, costs: Charges) -> tuple[Floats, Floats]:
        """The plain estimates between which to go on testing."""
        if costs.free:
            return self.prior.observed_edges(estimate, self.rate, self.share)
        edges = np.zeros((2, len(costs.left)))
        for rows, weight, walk, n in self._walks(estimate, costs):
            edges[:, rows] += weight * [np.interp(np.log(n), walk.n, x) for x in (walk.lower, walk.upper)]
        lower, upper = self.prior.observed_for(estimate, costs.ship) + edges * _move(estimate)
        return lower, upper

    def edges(self, estimate: Estimate, costs: Charges) -> tuple[Floats, Floats]:
        """The posterior means between which to go on testing."""
        if costs.free:
            return self.prior.edges(estimate, self.rate, self.share)
        return self._means(estimate, costs, *self.observed_edges(estimate, costs))

    def outlook(self, estimate: Estimate, costs: Charges) -> Outlook:
        """Its value is net of the costs."""
        if costs.free:
            return self.prior.outlook(estimate, self.rate, self.share)
        samples = np.zeros((2, len(costs.left), SAMPLES))
        for rows, weight, walk, n in self._walks(estimate, costs):
            samples[:, rows] += weight[:, None] * samples_at(walk, n)
        lower, upper = self.observed_edges(estimate, costs)
        values = samples[0] * _move(estimate)[:, None]
        value, to_go = between(lower, upper, values, samples[1], estimate.observed)
        now = np.maximum(self.prior.mean(estimate) - costs.ship, 0)
        return Outlook(*self._means(estimate, costs, lower, upper), np.maximum(value, now), to_go)

    def _means(
        self, estimate: Estimate, costs: Charges, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """Where no more testing pays, both edges are at break-even exactly."""
        low, high = (self.prior.mean(estimate._replace(observed=x)) for x in (lower, upper))
        return np.where(lower < upper, low, costs.ship), np.where(lower < upper, high, costs.ship)

    def _walks(self, estimate: Estimate, costs: Charges) -> Iterator[tuple[Ints, Floats, Walk, Floats]]:
        """The solved tests that surround these: rows, their weights, a solution, and where they are in it."""
        live = np.flatnonzero(np.isfinite(estimate.variance) & (costs.left > 0))
        if not len(live):
            return
        n, (ship, run, left) = estimate.reviews[live], costs.at(live)
        noise = np.sqrt(estimate.variance[live] * n)
        ship = ship * (not self.prior.shifts)
        due = left < _FAR / self.rate + 2
        n = np.where(due, np.maximum(np.rint(n), 1), n)  # a deadline's stages are whole reviews
        total = np.maximum(ship + run, 1e-300)
        lift = np.clip(np.log(self.prior.lift / noise), -_FLAT, _FLAT) / _STEP
        cost = np.clip(np.log(total / noise), -3 * _FLAT, 3 * _FLAT) / _STEP
        shares = (np.round(part / total, 4) for part in (ship, run))
        keys = np.array([np.floor(lift), np.floor(cost), *shares, np.where(due, n + left, np.inf)])
        order = np.lexsort(keys)
        changes = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
        for rows in np.split(order, np.flatnonzero(changes) + 1):
            first_lift, first_cost, shipping, running, end = keys[:, rows[0]].tolist()
            for i, j in product((first_lift, first_lift + 1), (first_cost, first_cost + 1)):
                weight = (1 - np.abs(lift[rows] - i)) * (1 - np.abs(cost[rows] - j))
                size = math.exp(j * _STEP)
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
