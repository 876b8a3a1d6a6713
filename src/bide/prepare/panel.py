"""Series end to end, with their costs and what is known ahead. Arrays and tables all become these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record
from bide.filtering.pool.evidence import PooledForecast
from bide.filtering.series import Series, ranges, rows_read
from bide.prepare.groups import keys_at
from bide.prepare.prepared import Prepared
from bide.tables import Times

SENSOR = "sensor."  # leads the name of each column that a `StateSpace` reads
_TICKS_A_DAY = 86_400e6  # whole microseconds, so that even stamps are exactly even


def ticks(clock: Times, length: Any) -> Any:
    """A time, or a length of time, on the clock that rules run on."""
    if clock.unit != "day":
        return length
    scaled = np.asarray(length * _TICKS_A_DAY)
    return np.rint(scaled, out=scaled)[()]  # in place, since fresh memory is slow


def tick_days(clock: Times, count: int) -> Floats:
    return readonly(np.full(count, clock.days_per_unit / ticks(clock, 1.0)))


@dataclass(frozen=True)
class Earlier:
    """How a panel stands to what earlier runs have counted.

    Attributes:
        rows: How many of each series' rows came before those that are here.
        refused: The series whose earlier rows have changed, and which are left as they were.
        repeat: Whether no series has anything new.
        moves: How much each series moved in its training rows, if that is on record.
    """

    rows: Ints
    refused: Bools
    moves: Floats
    repeat: bool = False

    @classmethod
    def none(cls, count: int) -> "Earlier":
        return cls(np.zeros(count, np.int64), np.zeros(count, bool), np.full(count, np.nan))


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel(Prepared):
    """The times of its `series` are in `ticks`. Under a `StateSpace`, their values only say that a row came.

    Attributes:
        clock: With a stamp for each row, if there are `time_names`.
        array: Whether it was one. Its last rows then let time pass even if they are blank, as in a stream.
        aligned: Whether the series share their clock. Otherwise each one's times only count its rows.
        what: The names of the readings.
        relative: Whether the error cost is for a share of the level.
        cover: The length whose total a value stands for, if it does.
        current: The value that the user says is in force, or NaN. Under a `StateSpace`, a row of them.
        order: The table's row at each position. If those rows are the user's own, `numbers` has their
            numbers in the source.
        texts: The entry that each code in a given column stands for.
        end: The time of the last reading in the whole table, if the series are aligned.
        advice: That of the whole table's pool, with each series' place in it among the `readers`.
        fits: Where to keep fitted models, which know no costs, if the series may be decided again.
    """

    series: Series
    clock: Times
    aligned: bool
    what: list[str]
    relative: bool
    current: Floats
    earlier: Earlier
    cover: float = 0.0
    array: bool = False
    order: Any = None
    numbers: Any = None
    texts: Mapping[float, str] = field(default_factory=dict)
    end: float = np.nan
    advice: PooledForecast | None = None
    readers: Record = None
    fits: dict[Any, Any] | None = None

    @property
    def starts(self) -> Ints:
        return self.series.starts

    @cached_property
    def rows_read(self) -> Ints:
        """How many rows each series has, up to the last that is `past`."""
        series = self.series
        return series.lengths if self.array else rows_read(series.past, self.starts)

    @property
    def last_rows(self) -> Ints:
        """That of each series' last reading. One that is all blank has its first, to carry its answer."""
        return self.starts[:-1] + np.maximum(self.rows_read, 1) - 1

    @staticmethod
    def sensors_of(series: Series) -> Floats:
        """By row and sensor."""
        columns = [x for name, x in series.columns.items() if name.startswith(SENSOR)]
        return np.reshape(columns, (len(columns), len(series.times))).T

    def part(self, chosen: Ints) -> "Panel":
        """Some of the series, which no longer answer to the table's rows."""
        (series, rows), earlier = self.series.part(chosen), self.earlier
        return replace(
            self,
            keys=keys_at(self.keys, chosen),
            series=series,
            clock=replace(self.clock, stamps=self.clock.stamps[rows]) if self.time_names else self.clock,
            current=self.current[chosen],
            earlier=Earlier(
                earlier.rows[chosen], earlier.refused[chosen], earlier.moves[chosen], earlier.repeat
            ),
            order=None,
            numbers=None,
            readers=None if self.readers is None else self.readers[chosen],
            fits=None if self.fits is None else self.fits.setdefault(chosen.tobytes(), {}),
            shared={},
        )

    def block(self, groups: slice, skip: Ints | int) -> tuple["Batch", Ints | slice]:
        batch = Batch(self.part(np.arange(groups.start, groups.stop)), groups, skip)
        first, stop = (self.starts[groups] + end for end in batch.new_rows)
        joined = np.array_equal(first[1:], stop[:-1])
        return batch, slice(first[0], stop[-1]) if joined else ranges(first, stop)[0]


@dataclass(frozen=True, eq=False)
class Batch:
    """Some `groups` of a panel in one run. Earlier runs have `seen` so many of each one's rows."""

    panel: Panel
    groups: slice
    seen: Ints | int

    @property
    def counted(self) -> Ints:
        """How many rows each series has had before its new ones."""
        return self.panel.earlier.rows + self.seen

    @cached_property
    def new_rows(self) -> tuple[Ints, Ints]:
        """The first and the stop, within each series. Blanks after its last reading teach nothing yet."""
        stop = np.maximum(self.panel.rows_read, self.counted == 0)
        return np.minimum(self.seen, stop), stop

    @property
    def new(self) -> Series:
        return self._rows(*self.new_rows)

    @property
    def last(self) -> Series:
        """The row of each series' last reading, without that reading."""
        stop = np.maximum(self.panel.rows_read, 1)
        return self._rows(stop - 1, stop)._replace(values=readonly(np.full(len(stop), np.nan)))

    def _rows(self, first: Ints, stop: Ints) -> Series:
        series = self.panel.series
        rows = series.head(stop).part(np.arange(len(stop)), first)[0]
        return rows._replace(later=series.known_after(self.panel.rows_read)) if series.given else rows
