"""What a Kalman filter returns."""

from dataclasses import dataclass
from typing import Any

from bide._checks import Floats
from bide._display import Plottable


@dataclass(frozen=True, eq=False, repr=False)
class Filtered(Plottable):
    """The state's distribution at each row, given that row and the earlier ones.

    Attributes:
        mean: One a row. Under a diffuse start it is NaN until the state has been seen.
        cov: Its variance, or covariance matrix.
        loglik: The log-likelihood of the data; for a panel, one a series. A diffuse start has Durbin
            and Koopman's diffuse likelihood.
    """

    mean: Floats
    cov: Floats
    loglik: Any

    def __repr__(self) -> str:
        total = self.loglik.sum() if hasattr(self.loglik, "sum") else self.loglik
        return f"{type(self).__name__}(shape={self.mean.shape}, loglik={total:.6g})"
