"""What a Kalman filter returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bide._checks import Floats
from bide._frames import frame_of

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Filtered:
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

    @property
    def standard_error(self) -> Floats:
        """Of each mean."""
        return np.sqrt(np.diagonal(self.cov, 0, -2, -1) if np.ndim(self.cov) > 2 else self.cov)

    def to_frame(self) -> "pl.DataFrame":
        """The means and their standard errors."""
        return frame_of(self, "mean", "standard_error")

    def plot(self, ax: "Axes | None" = None, column: int = 0) -> "Axes":
        """Draw one state, or one series of a panel, with its 95% interval."""
        from bide.drawing.revising import state_path

        return state_path(ax, self.mean, self.standard_error, column)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.mean.shape}, loglik={np.sum(self.loglik):.6g})"
