"""A test under a fat-tailed prior, before any data: its worth, length and error rates."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bide._checks import Floats
from bide._normal import normal_cdf
from bide.stopping.experiment.effect import Record, record_of, reviews_left
from bide.stopping.experiment.priors.costly import BestRule, Charges
from bide.stopping.experiment.priors.prior import Estimate, student
from bide.stopping.experiment.priors.student import StudentPrior
from bide.stopping.normal_walk import overshoot, strides

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PATHS = 20_000
_FINENESS = 0.02
_WIDEST = 1e60  # in lifts. With fat tails, effects very far out still add to the average.


@dataclass(frozen=True)
class FatTailedTest:
    """The counterpart of `ABTest`, in the same units."""

    prior: StudentPrior
    noise_var: float
    horizon: float
    share: float
    ship_cost: float = 0.0
    run_cost: float = 0.0
    deadline: float | None = None

    def edges(self, reviews: Floats) -> Floats:
        """The posterior means between which to go on. They start at the first review."""
        reviews = np.maximum(reviews, 1)
        return self._policy.edges(self._after(reviews), self._costs(reviews))

    @property
    def value(self) -> float:
        """That of acting at the first review, plus what going on adds between the edges, if that pays."""
        variances, log_weights = student(self.prior.tails, self.prior.lift, _WIDEST * self.prior.lift)
        spread = variances + self.noise_var
        heights = np.exp(log_weights) / np.sqrt(2 * math.pi * spread)
        once = np.ones(1)
        even = self.prior.observed_for(self._after(once), self.ship_cost * once)
        gain = heights @ (variances * np.exp(-0.5 * even**2 / spread))
        acting = gain - self.ship_cost * np.exp(log_weights) @ normal_cdf(-even / np.sqrt(spread))
        lower, upper = self._policy.observed_edges(self._after(once), self._costs(once))
        x = np.linspace(lower[0], upper[0], 401)
        first = self._after(np.ones(len(x)))._replace(observed=x)
        going_on = self._policy.value(first, self._costs(first.reviews))
        added = going_on - np.maximum(self.prior.mean(first) - self.ship_cost, 0)
        density = np.exp(-0.5 * x[:, None] ** 2 / spread) @ heights
        later = math.exp(-1 / self.horizon) * float(acting + np.trapezoid(added * density, x))
        return max(later + math.expm1(-1 / self.horizon) * (self.share * self.ship_cost + self.run_cost), 0.0)

    def record(self) -> Record:
        rng, rate = np.random.default_rng(0), 1 / self.horizon
        variances, log_weights = student(self.prior.tails, self.prior.lift, 1e4 * self.prior.lift)
        chances = np.exp(log_weights)
        effects = rng.normal(0, np.sqrt(rng.choice(variances, _PATHS, p=chances / chances.sum())))
        last = min(math.ceil(30 * self.horizon + 2), float(reviews_left(self.deadline, 0)))
        n = strides(1, last, rate, _FINENESS, exactly=bool(self.deadline))
        stride = np.diff(n, prepend=0)
        lower, upper = self._policy.observed_edges(self._after(n), self._costs(n))
        inward = math.sqrt(self.noise_var) * overshoot(n, stride)
        x, length, going = np.zeros(_PATHS), np.zeros(_PATHS), np.arange(_PATHS)
        for t in range(len(n)):
            seen = rng.normal(effects[going], math.sqrt(self.noise_var / stride[t]))
            x[going] += (seen - x[going]) * stride[t] / n[t]
            length[going] = n[t]
            going = going[(lower[t] + inward[t] < x[going]) & (x[going] < upper[t] - inward[t])]
            if not len(going):
                break
        effect = self.prior.posterior(self._after(length)._replace(observed=x))
        return record_of(length, self.deadline, effect.mean > self.ship_cost, 1 - effect.positive)

    def plot(self, ax: "Axes | None" = None, relative: bool = False, flipped: bool = False) -> "Axes":
        from bide.drawing.stopping import edges_ahead

        return edges_ahead(ax, self, relative, flipped)

    @property
    def _policy(self) -> BestRule:
        return BestRule(self.prior, 1 / self.horizon, self.share)

    def _costs(self, reviews: Floats) -> Charges:
        each = np.ones(len(reviews))
        return Charges(self.ship_cost * each, self.run_cost * each, reviews_left(self.deadline, reviews))

    def _after(self, reviews: Floats) -> Estimate:
        return Estimate(np.zeros(len(reviews)), self.noise_var / reviews, reviews)
