"""The normal distribution, without the time that SciPy takes to load."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.959963984540054
_erfc = np.vectorize(math.erfc, otypes=[float])


def normal_cdf(z: ArrayLike) -> Any:
    with np.errstate(invalid="ignore"):
        return _erfc(np.asarray(z) / -math.sqrt(2))[()] / 2


def normal_gain(mean: Any, sd: Any) -> Any:
    """E[max(X, 0)]."""
    z = mean / sd
    return mean * normal_cdf(z) + sd * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
