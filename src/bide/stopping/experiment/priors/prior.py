"""What a prior on the effect must give. Each is centred on zero, with two in three effects within `lift`."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from bide._checks import Floats, Ints
from bide._normal import Z_95, normal_cdf, normal_gain
from bide.stopping.experiment.effect import edges_at, values_at

_WITHIN_LIFT = math.erf(1 / math.sqrt(2))  # as for a normal's standard deviation


# Student's t as a mixture of centred normals, and the posterior that such a mixture gives.


class Normals(NamedTuple):
    """Posteriors as mixtures of normals, with a row for each test."""

    chances: Floats
    means: Floats
    sds: Floats

    def gain_over(self, cost: Floats) -> Floats:
        """E[max(effect - cost, 0)]."""
        return (self.chances * normal_gain(self.means - cost[:, None], self.sds)).sum(axis=1)


class Mixture(NamedTuple):
    variances: Floats
    log_weights: Floats

    def given(self, x: Floats, noise: Any) -> Normals:
        """The posteriors after a column of plain estimates, whose variances are `noise`."""
        spread = self.variances + noise
        fit = self.log_weights - 0.5 * (np.log(spread) + x**2 / spread)
        chances = np.exp(fit - fit.max(axis=1, keepdims=True))
        shrink = self.variances / spread
        return Normals(chances / chances.sum(axis=1, keepdims=True), x * shrink, np.sqrt(noise * shrink))


def student(tails: float, lift: float, widest: float) -> Mixture:
    """Good to about five digits for effects up to `widest`."""
    scale = lift / lift_over_scale(tails)
    variances, log_weights = _standard(tails, widest / scale)
    return Mixture(variances * scale**2, log_weights)


def _standard(tails: float, widest: float) -> Mixture:
    """The trapezoid rule over u, the log of a variance whose law is inverse gamma."""
    spacing, half = 0.7 / math.sqrt(max(1, (tails + 1) / 3)), tails / 2
    last = 2 * math.log(max(widest, 1)) + 3 + 20 / (tails + 1)
    u = np.arange(-5, last, spacing)
    log_weights = half * (math.log(half) - u - np.exp(-u)) - math.lgamma(half) + math.log(spacing)
    kept = (u > 0) | (log_weights > -20)
    return Mixture(np.exp(u[kept]), log_weights[kept])


@lru_cache(256)
def lift_over_scale(tails: float) -> float:
    variances, log_weights = _standard(tails, 1)
    low, high = 1.0, 100.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        within = np.exp(log_weights) @ (2 * normal_cdf(middle / np.sqrt(variances)) - 1)
        low, high = (middle, high) if within < _WITHIN_LIFT else (low, middle)
    return low


class Estimate(NamedTuple):
    """Plain estimates of effects, and how many reviews' data each rests on.

    With no data yet, `observed` is zero and `variance` infinite.
    """

    observed: Floats
    variance: Floats
    reviews: Floats

    def at(self, rows: Ints) -> "Estimate":
        return Estimate._make(column[rows] for column in self)


class EffectPosterior(NamedTuple):
    """The effect's mean, its chance of being above zero, and its 2.5% and 97.5% quantiles."""

    mean: Floats
    positive: Floats
    low: Floats
    high: Floats


class Prior(Protocol):
    """`rate` is the discount rate a review, and `share` the treatment's part of the traffic."""

    @property
    def lift(self) -> float: ...

    @property
    def shifts(self) -> bool:
        """Whether the posterior has one shape wherever it lies, so that a ship cost only shifts the rule."""

    def __hash__(self) -> int: ...

    def mixture(self, widest: float) -> Mixture:
        """As a mixture of centred normals, good for effects up to `widest`."""

    def observed_for(self, estimate: Estimate, mean: Floats) -> Floats:
        """The plain estimates that would give these posterior means, which are not negative."""

    def observed_edges(self, estimate: Estimate, rate: float, share: float) -> Floats:
        """The plain estimates between which to go on testing: a row of lower ones, and a row of upper."""

    def values(self, estimate: Estimate, rate: float, share: float) -> Floats:
        """For each test, the value of going on, in a row from edge to edge."""

    def mean(self, estimate: Estimate) -> Floats:
        """The posterior's mean alone."""

    def posterior(self, estimate: Estimate) -> EffectPosterior: ...

    def gain(self, estimate: Estimate) -> Floats:
        """E[max(effect, 0)]: the payoff of one who is about to be told the effect."""


# A normal prior, whose posterior is normal too.


@dataclass(frozen=True)
class NormalPrior:
    lift: float
    shifts = True

    def mixture(self, widest: float) -> Mixture:
        return Mixture(np.array([self.lift**2]), np.zeros(1))

    def observed_for(self, estimate: Estimate, mean: Floats) -> Floats:
        return mean * (1 + np.nan_to_num(estimate.variance, posinf=0) / self.lift**2)

    def observed_edges(self, estimate: Estimate, rate: float, share: float) -> Floats:
        edges = edges_at(self._reviews_known(estimate), self._variance(estimate), rate, share)
        return self.observed_for(estimate, edges)

    def values(self, estimate: Estimate, rate: float, share: float) -> Floats:
        return values_at(self._reviews_known(estimate), self._variance(estimate), rate, share)

    def mean(self, estimate: Estimate) -> Floats:
        return estimate.observed / (1 + estimate.variance / self.lift**2)

    def posterior(self, estimate: Estimate) -> EffectPosterior:
        m, sd = self.mean(estimate), np.sqrt(self._variance(estimate))
        return EffectPosterior(m, normal_cdf(m / sd), m - Z_95 * sd, m + Z_95 * sd)

    def gain(self, estimate: Estimate) -> Floats:
        return normal_gain(self.mean(estimate), np.sqrt(self._variance(estimate)))

    def _variance(self, estimate: Estimate) -> Floats:
        return 1 / (1 / self.lift**2 + 1 / estimate.variance)

    def _reviews_known(self, estimate: Estimate) -> Floats:
        """How many reviews' data the posterior is worth."""
        n = estimate.reviews * (1 + estimate.variance / self.lift**2)
        return np.where(np.isfinite(n), np.maximum(n, 1e-4), 1.0)
