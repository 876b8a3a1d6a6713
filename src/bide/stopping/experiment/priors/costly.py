"""When to go on testing, under any prior, where shipping and testing cost something or a verdict is due.

Each test has its own noise and its own costs. So the recursion is solved at the nodes of a grid over the
two, and a test blends the four around it. Edges are blended as distances from break-even.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints
from bide.stopping.experiment.effect import Outlook, between, samples_at
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.experiment.priors.walk import Terms, solve_mixture
from bide.stopping.normal_walk import SAMPLES, Walk

_STEP = 0.25  # between nodes, in the logs of the lift and of the costs; edges are then good to about 2%
_FLAT = 10.0  # ln(lift / one review's noise) beyond which either the prior or the data count for nothing
_FAR = 3.0  # horizons, beyond which a deadline is not felt


class Costs(NamedTuple):
    """For each test, as effects: the costs of adopting and of testing. `left` are the reviews it may take.

    `ship` is over one horizon's stake and `run` over one period's, so their ratio is the same for all tests
    whose periods are alike.
    """

    ship: Floats
    run: Floats
    left: Floats

    def at(self, rows: Ints) -> "Costs":
        return Costs._make(column[rows] for column in self)

    @property
    def free(self) -> bool:
        return not (self.ship.any() or self.run.any() or np.isfinite(self.left).any())


class Policy(NamedTuple):
    """The best rule for some tests. `rate` is the discount rate a review, and `share` the treatment's."""

    prior: Prior
    rate: float
    share: float

    def observed_edges(self, estimate: Estimate, costs: Costs) -> tuple[Floats, Floats]:
        """The plain estimates between which to go on testing."""
        if costs.free:
            return self.prior.observed_edges(estimate, self.rate, self.share)
        edges = np.zeros((2, len(costs.left)))
        for rows, weight, walk, n in self._walks(estimate, costs):
            edges[:, rows] += weight * [np.interp(np.log(n), walk.n, x) for x in (walk.lower, walk.upper)]
        lower, upper = self.prior.observed_for(estimate, costs.ship) + edges * _move(estimate)
        return lower, upper

    def edges(self, estimate: Estimate, costs: Costs) -> tuple[Floats, Floats]:
        """The posterior means between which to go on testing."""
        if costs.free:
            return self.prior.edges(estimate, self.rate, self.share)
        return self._means(estimate, costs, *self.observed_edges(estimate, costs))

    def outlook(self, estimate: Estimate, costs: Costs) -> Outlook:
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

    def _means(self, estimate: Estimate, costs: Costs, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Where no more testing pays, both edges are at break-even exactly."""
        low, high = (self.prior.mean(estimate._replace(observed=x)) for x in (lower, upper))
        return np.where(lower < upper, low, costs.ship), np.where(lower < upper, high, costs.ship)

    def _walks(self, estimate: Estimate, costs: Costs) -> Iterator[tuple[Ints, Floats, Walk, Floats]]:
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
                terms = Terms(self.rate, self.share, shipping * size, running * size, end)
                prior = replace(self.prior, lift=math.exp(i * _STEP))  # type: ignore[type-var]
                yield live[rows], weight, _walk(prior, terms), n[rows]


def _move(estimate: Estimate) -> Floats:
    """How far the next review's noise moves the estimate; zero if there is none yet."""
    return np.sqrt(np.nan_to_num(estimate.variance, posinf=0) / (estimate.reviews + 1))


@lru_cache(1024)
def _walk(prior: Prior, terms: Terms) -> Walk:
    return solve_mixture(prior, terms).tabled()
