"""Any number of scalar series of any lengths, in the one layout that kernels loop over."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self, TypeVar

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._errors import DataError
from bide._jit import kernel
from bide._threads import in_chunks

R = TypeVar("R")

# What leads the name of a column that is known ahead: one of numbers, and one with a code for each text.
GIVEN = "given."
LABEL = "label."
CODED = "coded"  # 1 where a code such as 0 stood for the reading, so that its time is known to have passed
# The user's own forecasts: 1 where they were made, their step's length, and what leads each step's column.
MADE, STEP, AHEAD = "forecast.made", "forecast.step", "forecast.ahead."
TOTAL = "cover.total"  # of the readings that a value had to cover, at the last of them


class Series(NamedTuple):
    """Series laid end to end, each in time order. The arrays are read-only.

    Attributes:
        values: One a row; NaN where nothing was observed. With `trials`, the successes.
        times: One a row, in steps: a series' usual spacing is 1. Equal times are several readings at once.
        starts: Series i is rows `starts[i]` up to `starts[i + 1]`. It may have none.
        step_days: One a series: the days in a step (a month has 30.436875), or NaN without a calendar.
        trials: One a row for a success rate, and otherwise None.
        step: One a series: the length of a step in the unit of time of a caller's model. None means 1.
        columns: Other figures, one a row, by name. They go wherever their rows go.
        later: The rows that `head` has cut off, if some columns are known ahead. They have no values.
    """

    values: Floats
    times: Floats
    starts: Ints
    step_days: Floats
    trials: Floats | None = None
    step: Floats | None = None
    columns: Mapping[str, Floats] = {}  # never changed; a read-only proxy would not pickle
    later: "Series | None" = None

    @classmethod
    def from_columns(cls, y: Floats, times: Floats | None = None, trials: Floats | None = None) -> Self:
        """A series, or a panel with one series a column, on shared times that are taken as they are."""
        if y.ndim > 2:
            raise DataError(f"y has shape {y.shape}. Give a series, or a panel with one series a column.")
        rows, count = len(y), y.size // len(y)
        times = np.arange(rows, dtype=float) if times is None else times
        return cls(
            readonly(y.T).ravel(),
            readonly(np.tile(times, count) if count > 1 else times),
            readonly(np.arange(count + 1) * rows, np.int64),
            readonly(np.full(count, np.nan)),
            None if trials is None else readonly(trials.T).ravel(),
        )

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def shares(self) -> Floats:
        """The values, or the share of each row's trials that succeeded."""
        if self.trials is None:
            return self.values
        return self.values / np.where(self.trials > 0, self.trials, np.nan)

    @property
    def past(self) -> Bools:
        """The rows at which a decision can be taken. Those after the last of them are yet to come."""
        if MADE in self.columns:
            return self.columns[MADE] > 0
        return ~np.isnan(self.values) | (self.columns[CODED] > 0 if CODED in self.columns else False)

    @property
    def outcomes(self) -> Floats:
        """What a published value is judged against."""
        return self.columns.get(TOTAL, self.shares)

    @property
    def given(self) -> dict[str, Floats]:
        """The columns that are known ahead."""
        return {name: x for name, x in self.columns.items() if name.startswith((GIVEN, LABEL))}

    def each(self, work: Callable[[int, int], R], label: str, rows: int = 200_000) -> list[R]:
        """`work(first, stop)` over the series, on all cores, about `rows` rows at a time."""
        count = len(self.starts) - 1
        return in_chunks(work, count, rows * count // max(len(self.values), 1), label)

    def part(self, chosen: Ints, skip: Ints | int = 0) -> "tuple[Series, Ints | slice]":
        """The chosen series, in order, less their first `skip` rows; and where those rows stand in this."""
        if len(chosen) == len(self.step_days) and not np.any(skip):
            return self, slice(None)
        rows, starts = ranges(self.starts[chosen] + skip, self.starts[chosen + 1])
        step = None if self.step is None else readonly(self.step[chosen])
        later = None if self.later is None else self.later.part(chosen)[0]
        days = readonly(self.step_days[chosen])
        return self._at(rows, starts)._replace(step_days=days, step=step, later=later), rows

    def head(self, rows: Ints) -> "Series":
        """The first `rows[i]` of each series."""
        if (rows == self.lengths).all():
            return self
        head = self._at(*ranges(self.starts[:-1], self.starts[:-1] + rows))
        return head._replace(later=self.known_after(rows)) if self.given else head

    def known_after(self, rows: Ints | int) -> "Series":
        """The times and given columns of all that follows the first `rows[i]` of each series, `later` too."""
        parts, spans = [self], [(self.starts[:-1] + rows, self.starts[1:])]
        if self.later is not None:
            parts.append(self.later)
            spans.append((self.later.starts[:-1] + len(self.times), self.later.starts[1:] + len(self.times)))
        at, starts = spliced(spans)
        return Series(
            readonly(np.full(len(at), np.nan)),
            readonly(np.concatenate([part.times for part in parts])[at]),
            starts,
            self.step_days,
            columns={name: np.concatenate([part.columns[name] for part in parts])[at] for name in self.given},
        )

    def _at(self, rows: Ints, starts: Ints) -> Self:
        return self._replace(
            values=readonly(self.values[rows]),
            times=readonly(self.times[rows]),
            starts=starts,
            trials=None if self.trials is None else readonly(self.trials[rows]),
            columns={name: column[rows] for name, column in self.columns.items()},
        )

    def reduce(self, reduction: np.ufunc, column: Floats | Bools) -> Floats:
        """A reduction of a column over each series' rows; NaN where it has none."""
        reduced, some = np.full(len(self.lengths), np.nan), self.lengths > 0
        reduced[some] = reduction.reduceat(column, self.starts[:-1][some], dtype=float)
        return reduced


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every `range(first[i], stop[i])` end to end, and where each starts."""
    starts = np.concatenate([[0], np.cumsum(stop - first)])
    return np.arange(starts[-1]) + np.repeat(first - starts[:-1], stop - first), readonly(starts, np.int64)


def spliced(spans: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """`ranges`, where each series takes its rows from several spans in turn."""
    first, stop = np.transpose(spans, (1, 2, 0))
    rows, starts = ranges(first.ravel(), stop.ravel())
    return rows, readonly(starts[:: len(spans)], np.int64)


def rows_read(read: Bools, starts: Ints) -> Ints:
    """How many rows each series has, up to the last that was `read`."""
    stops = np.r_[0, np.flatnonzero(np.diff(read, append=False) & read) + 1]  # of each run of readings
    ends = starts[1:]
    stop = np.where(read[ends - 1], ends, stops[np.searchsorted(stops, ends, "right") - 1])
    return np.maximum(stop - starts[:-1], 0)


def readings_in(series: Series, rows: Ints) -> Ints:
    """How many of each series' first `rows` were observed."""
    missing = np.flatnonzero(np.isnan(series.values))
    first = series.starts[:-1]
    return rows - (np.searchsorted(missing, first + rows) - np.searchsorted(missing, first))


def spacing(times: Floats, starts: Ints, rows: Ints) -> Floats:
    """The median gap between distinct times in the first `rows[i]` of each series, or NaN if there is none.

    Of two middle gaps it is the smaller, so that it is always a gap that occurs.
    """
    medians = np.empty(len(rows))
    _median_gaps(readonly(times), readonly(starts, np.int64), readonly(rows, np.int64), medians)
    return medians


@kernel.without_allocation
def _median_gaps(times: Floats, starts: Ints, rows: Ints, medians: Floats) -> None:
    """Bisection on the value. Real spacings take few distinct values, so one or two passes settle it."""
    for i in range(len(rows)):
        low, high, pivot = 0.0, np.inf, np.inf
        while low < high:
            gaps, within, least, below, above = 0, 0, np.inf, 0.0, np.inf
            for t in range(starts[i] + 1, starts[i] + rows[i]):
                gap = times[t] - times[t - 1]
                if gap > 0:
                    gaps, least = gaps + 1, min(least, gap)
                    within += gap <= pivot
                    below = max(below, gap if gap <= pivot else 0.0)
                    above = min(above, np.inf if gap <= pivot else gap)
            low, high = (max(low, least), below) if 2 * within >= gaps else (above, high)
            pivot = np.sqrt(low) * np.sqrt(high)
            pivot = pivot if low <= pivot < high else low
        medians[i] = high if high > 0 else np.nan
