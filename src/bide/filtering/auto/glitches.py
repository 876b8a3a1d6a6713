"""Lone readings far outside the range of the rest, such as a slipped decimal point."""

import math

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel
from bide.filtering.series import Series

_MARGIN = 3.0  # times the range of the other readings
_FEWEST = 16  # readings, to know that range


def without_glitches(series: Series) -> tuple[Series, Floats]:
    """The series with a gap for each glitch, and the value of the first in each, or NaN."""
    y, first = series.values.copy(), np.full(len(series.lengths), np.nan)
    _blank(y, series.starts, first)
    return series._replace(values=readonly(y)), first


@kernel.without_allocation
def _blank(y: Floats, starts: Ints, first: Floats) -> None:
    for i in range(len(first)):
        top = high = -math.inf  # the two greatest readings, and the two least
        bottom = low = math.inf
        n = 0
        for t in range(starts[i], starts[i + 1]):
            if y[t] == y[t]:
                top, high = max(top, y[t]), max(high, min(top, y[t]))
                bottom, low = min(bottom, y[t]), min(low, max(bottom, y[t]))
                n += 1
        if n >= _FEWEST and high > low:
            for t in range(starts[i + 1] - 1, starts[i] - 1, -1):
                if max(y[t] - high, low - y[t]) > _MARGIN * (high - low):
                    first[i], y[t] = y[t], math.nan
