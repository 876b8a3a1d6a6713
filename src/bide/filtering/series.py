"""Any number of scalar series of any lengths, in the one layout that kernels loop over."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from bide._checks import Floats, Ints
from bide._threads import in_chunks

R = TypeVar("R")


class Series(NamedTuple):
    """Series laid end to end, each in time order. The arrays are read-only.

    Attributes:
        values: One a row; NaN where nothing was observed. With `trials`, the successes.
        times: One a row, in steps: a series' usual spacing is 1. Equal times are several readings at once.
        starts: Series i is rows `starts[i]` up to `starts[i + 1]`. It may have none.
        step_days: One a series: the days in a step (a month has 30.436875), or NaN without a calendar.
        trials: One a row for a success rate, and otherwise None.
    """

    values: Floats
    times: Floats
    starts: Ints
    step_days: Floats
    trials: Floats | None = None

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    def each(self, work: Callable[[int, int], R], label: str, rows: int = 200_000) -> list[R]:
        """`work(first, stop)` over the series, on all cores, about `rows` rows at a time."""
        count = len(self.starts) - 1
        return in_chunks(work, count, rows * count // max(len(self.values), 1), label)
