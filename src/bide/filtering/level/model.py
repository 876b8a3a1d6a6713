"""The local level: a random walk, read with noise.

dX = dW,  Var dW = process_var dt;        y = X + noise,  Var noise = noise_var
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, finite, non_negative, readings, readonly, times_of, timestamps
from bide._errors import DataError, ModelError
from bide.filtering.level.fit import FEWEST_READINGS, fit_levels
from bide.filtering.series import Series


@dataclass(frozen=True, eq=False)
class LocalLevel:
    """A level that wanders as a random walk and is read with noise.

    For a panel, any parameter may be an array with one entry a series. NaN variances there mark a series
    without a model, whose results are NaN.

    Attributes:
        process_var: Variance of the level's move in one unit of time.
        noise_var: Variance of one reading around the level.
        mean: Of the level at the first row, before it is seen. Leave it out for a diffuse start.
        variance: Of the level at the first row; goes with `mean`.
    """

    process_var: Any
    noise_var: Any
    mean: Any = None
    variance: Any = None

    def __post_init__(self) -> None:
        if self.mean is not None and self.variance is None:
            raise ModelError(f"mean={self.mean} needs a variance. Give both, or neither for a diffuse start.")
        checks = {"process_var": _variance, "noise_var": _variance, "mean": finite, "variance": non_negative}
        for name, check in checks.items():
            if name.endswith("_var") or getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))

    @classmethod
    def fit(cls, y: ArrayLike, times: ArrayLike | None = None) -> Self:
        """Exact maximum likelihood with a diffuse start, for a series or each column of a panel."""
        y, times = readings("y", y), times_of(y, times)
        series = Series.from_columns(y, None if times is None else timestamps(times, len(y)))
        process_var, noise_var = fit_levels(series, series.lengths)
        need = f"a local level needs {FEWEST_READINGS} readings to be fitted"
        if y.ndim == 1:
            if np.isnan(noise_var[0]):
                raise DataError(f"y has {np.isfinite(y).sum()} readings, but {need}. Give the variances.")
            return cls(process_var[0], noise_var[0])
        if (short := np.flatnonzero(np.isnan(noise_var))).size:
            warnings.warn(f"Columns {short} are too short and get NaN: {need}.", stacklevel=2)
        return cls(process_var, noise_var)

    def parameters(self, count: int) -> tuple[Floats, Floats, Floats, Floats]:
        """process_var, noise_var, mean and variance for `count` series; diffuse is NaN and infinity."""
        start = (math.nan, math.inf) if self.mean is None else (self.mean, self.variance)
        table = np.empty((4, count))
        for row, value in zip(table, (self.process_var, self.noise_var, *start), strict=True):
            if np.shape(value) not in ((), (count,)):
                raise ModelError(
                    f"The model has a parameter of shape {np.shape(value)}, but the data has {count} series. "
                    "Give one number, or one for each column."
                )
            row[:] = value
        q, R, m, P = table
        return readonly(q), readonly(R), m, P


def _variance(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind == "f":
        non_negative(name, value[~np.isnan(value)])
        return readonly(value.copy())
    return non_negative(name, value)
