"""A normal prior, whose posterior is normal too."""

from dataclasses import dataclass

import numpy as np

from bide._checks import Floats
from bide._normal import Z_95, normal_cdf, normal_gain
from bide.stopping.experiment.effect import Outlook, edges_at, outlook_at
from bide.stopping.experiment.priors.mixture import Mixture
from bide.stopping.experiment.priors.prior import Estimate, Posterior


@dataclass(frozen=True)
class NormalPrior:
    lift: float
    shifts = True

    def mixture(self, widest: float) -> Mixture:
        return Mixture(np.array([self.lift**2]), np.zeros(1))

    def observed_for(self, estimate: Estimate, mean: Floats) -> Floats:
        return mean * (1 + np.nan_to_num(estimate.variance, posinf=0) / self.lift**2)

    def observed_edges(self, estimate: Estimate, rate: float, share: float) -> tuple[Floats, Floats]:
        lower, upper = self.edges(estimate, rate, share)
        return self.observed_for(estimate, lower), self.observed_for(estimate, upper)

    def mean(self, estimate: Estimate) -> Floats:
        return estimate.observed / (1 + estimate.variance / self.lift**2)

    def posterior(self, estimate: Estimate) -> Posterior:
        m, sd = self.mean(estimate), np.sqrt(self._variance(estimate))
        return Posterior(m, normal_cdf(m / sd), m - Z_95 * sd, m + Z_95 * sd)

    def gain(self, estimate: Estimate) -> Floats:
        return normal_gain(self.mean(estimate), np.sqrt(self._variance(estimate)))

    def edges(self, estimate: Estimate, rate: float, share: float) -> tuple[Floats, Floats]:
        return edges_at(self._reviews_known(estimate), self._variance(estimate), rate, share)

    def outlook(self, estimate: Estimate, rate: float, share: float) -> Outlook:
        n, P = self._reviews_known(estimate), self._variance(estimate)
        return outlook_at(n, P, self.mean(estimate), rate, share)

    def _variance(self, estimate: Estimate) -> Floats:
        return 1 / (1 / self.lift**2 + 1 / estimate.variance)

    def _reviews_known(self, estimate: Estimate) -> Floats:
        """How many reviews' data the posterior is worth."""
        n = estimate.reviews * (1 + estimate.variance / self.lift**2)
        return np.where(np.isfinite(n), np.maximum(n, 1e-4), 1.0)
