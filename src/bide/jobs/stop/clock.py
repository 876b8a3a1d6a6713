"""The times of a test: how far apart its rows are, which are final, and when the rule first said to act."""

import math
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from statistics import median_low
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._fields import Fields
from bide._findings import Finding
from bide._jit import Record
from bide.prepare.cells import Cells
from bide.stopping.experiment.rows import Rows, single_rows
from bide.tables import Times
from bide.tables.where import moment

# The period is the median of the latest gaps between times, which keeps the state's size fixed.
GAPS = 31
EVENT_GAPS = 255  # these are random, so it takes more of them
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)


@dataclass
class Clock:
    """The times of each group's rows so far.

    Attributes:
        time: That of its last cell, whose last row came at `latest`.
        crossed_at: When the rule first said to act, and `crossed_to` what it said.
        gaps: The latest between its times.
        waiting: The cells whose outcomes are not yet final, padded with NaN.
    """

    time: Floats
    latest: Floats
    crossed_at: Floats
    crossed_to: Floats
    rows: Floats
    gaps: Floats
    waiting: Record | None


@dataclass(frozen=True, eq=False)
class Looks:
    """The moments at which groups are judged: after each cell, which are `past`, and then each group `now`.

    Attributes:
        cells: Those that had waited, and the `new` ones. Any that are not yet final are blank.
        immature: For each group, the rows in those. It is now at `time`, and has a `period` and a `review`.
        quiet: Whether nothing has happened since each group's last cell, as against nothing being known.
    """

    cells: Cells
    new: Bools
    immature: Floats
    time: Floats
    period: Floats
    review: Floats
    quiet: bool = False

    @property
    def past(self) -> slice:
        return slice(len(self.new))

    @property
    def now(self) -> slice:
        return slice(len(self.new), None)

    @cached_property
    def owner(self) -> Ints:
        return np.r_[self.cells.owners, : self.cells.groups]

    @cached_property
    def times(self) -> Floats:
        return np.r_[self.cells.entries["time"], self.time]

    @cached_property
    def current(self) -> Bools:
        """The groups whose last cell is as of now."""
        return (np.diff(self.cells.starts) > 0) & (self.times[self.cells.starts[1:] - 1] == self.time)

    def closing(self, sides: int) -> Rows:
        """A row for each group now."""
        total, times = np.full((len(self.time), sides), 0.0 if self.quiet else np.nan), readonly(self.time)
        return Rows(
            times, times, single_rows(total + 1, total), readonly(np.arange(len(times) + 1), np.int64)
        )

    def unless_waiting(self, findings: list[Finding]) -> list[Finding]:
        """Without the problems of groups whose immature rows may bring all that is lacking."""
        return [
            replace(x, groups=x.groups[(self.immature[x.groups] == 0) | (x.kind == "warning")])
            for x in findings
        ]


def on_clock(flag: str, given: object, times: Times) -> float:
    """A time that the user wrote, on the table's clock. Without a zone of its own, it is in the table's."""
    typed = moment(flag, str(given), times)
    if times.unit == "day" and (times.zone or times.local is not None):
        wall = typed.stamps.cast(pl.Datetime("us"))[0]
        zone = _zone(times, wall)
        instant = wall.replace(tzinfo=_written_zone(str(given)) or zone)
        shown = instant.astimezone(UTC if getattr(times.stamps.dtype, "time_zone", None) else zone)
        return float((shown.replace(tzinfo=None) - _EPOCH) / _DAY)
    if typed.unit == times.unit:
        return float(typed.values[0])
    day = typed.stamps.cast(pl.Date)
    return float(day.to_physical()[0] if times.unit == "day" else day[0].year * 12 + day[0].month)


def _written_zone(text: str) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text)).tzinfo
    return None


def _zone(times: Times, wall: datetime) -> tzinfo:
    """Text gives only each row's offset, so that of the nearest row stands for its zone."""
    if times.local is None or times.zone:
        return ZoneInfo(times.zone or "UTC")
    local = times.local.dt.epoch("us").to_numpy() / 86_400e6
    nearest = np.abs(local - (wall - _EPOCH) / _DAY).argmin()
    return timezone(timedelta(minutes=round((local[nearest] - times.values[nearest]) * 24 * 60)))


def counted_on(clock: Clock, cells: Cells, pooled: bool) -> None:
    """Number rows without times on from those that the clock has seen."""
    entries, first = cells.entries, cells.starts[:-1][cells.owners]
    entries["time"] += np.nan_to_num(clock.time + 1)[cells.owners] - (entries["time"] + 1 - entries["rows"])[
        first
    ].clip(0)
    if not pooled:
        entries["period"] = entries["time"]


def too_young(cells: Cells, now: Floats, matures: float) -> Bools:
    """`now` is each group's latest time. The margin is for times whose last digits are rounded."""
    return now[cells.owners] - cells.entries["time"] < matures * (1 - 1e-9)


def ripen(clock: Clock, cells: Cells, matures: float) -> tuple[Cells, Bools, Floats]:
    """The cells that waited and then these; which are new; and each group's rows that must go on waiting."""
    if clock.waiting is None:
        return cells, np.ones(len(cells.entries), bool), np.zeros(cells.groups)
    waited = np.isfinite(clock.waiting["time"])
    owner = np.r_[np.nonzero(waited)[0], cells.owners]
    order = np.argsort(owner, kind="stable")
    entries = np.concatenate([clock.waiting[waited], cells.entries])[order]
    cells = cells._replace(entries=entries, starts=np.searchsorted(owner[order], np.arange(cells.groups + 1)))
    young = too_young(cells, clock.time, matures)
    whose = cells.owners[young]
    place = np.arange(len(whose)) - np.searchsorted(whose, whose)
    clock.waiting = np.full((cells.groups, place.max(initial=-1) + 1), np.nan, entries.dtype)
    clock.waiting[whose, place] = entries[young]
    entries["sums"]["size"][young] = entries["sums"]["total"][young] = np.nan
    return cells, order >= waited.sum(), cells.by_group(entries["rows"] * young)


def distinct(cells: Cells, name: str, since: Floats) -> Floats:
    """How many different times, or periods, each group has had since its own."""
    fresh = (np.diff(cells.entries[name], prepend=np.nan) != 0) | (np.diff(cells.owners, prepend=-1) != 0)
    return cells.by_group(fresh & (cells.entries["time"] >= since[cells.owners]))


def run_on(clock: Record, cells: Cells) -> None:
    """Move a learner's clock on over the cells whose rows were added to earlier units.

    A test whose users all came on its first day has still run for weeks, and learnt only at that pace.
    """
    clock["latest"] = cells.entries["time"][cells.starts[1:] - 1]
    clock["times"] = np.where(clock["times"] > 0, distinct(cells, "time", clock["first"]), 0.0)


def note_gaps(clock: Clock, cells: Cells) -> Floats:
    """Keep the latest gaps between times, and return their median: of two middle ones, the smaller."""
    times, starts = cells.entries["time"], cells.starts
    some, gaps = np.flatnonzero(np.diff(starts)), np.diff(times, prepend=np.nan)
    gaps[starts[some]] = times[starts[some]] - clock.time[some]
    clock.time[some] = times[starts[some + 1] - 1]
    clock.latest[some] = np.fmax(
        clock.latest[some], np.maximum.reduceat(cells.entries["latest"], starts[some])
    )
    real, width = np.flatnonzero(gaps > 0), clock.gaps.shape[1]
    bounds = np.searchsorted(real, starts)
    source = np.diff(bounds)[:, None] + np.arange(width)
    new = np.r_[gaps[real], np.nan][np.maximum(bounds[1:, None] - width + np.arange(width), 0)]
    clock.gaps[:] = np.where(
        source < width, np.take_along_axis(clock.gaps, np.minimum(source, width - 1), 1), new
    )
    middle = np.maximum(np.isfinite(clock.gaps).sum(axis=1, keepdims=True) - 1, 0) // 2
    return _tidy(np.take_along_axis(np.sort(clock.gaps), middle, 1)[:, 0])  # type: ignore[no-any-return]


def _tidy(gap: Any) -> Any:
    scale = 10.0 ** (6 - np.floor(np.log10(gap)))  # even times have uneven last digits
    return np.rint(gap * scale) / scale


class Spacing:
    """The same `period`, for one group whose times come one by one."""

    def __init__(self, lone_period: float) -> None:
        self.period = lone_period
        self._gaps: deque[float] = deque(maxlen=GAPS)
        self._time = self._median = math.nan

    def note(self, time: float) -> bool:
        """Take a row's time, and say whether the period has changed."""
        gap, before = time - self._time, self.period
        self._time = time
        if gap > 0:
            self._gaps.append(gap)
            # One more gap at the median cannot move it.
            if gap != self._median and (median := median_low(self._gaps)) != self._median:
                self._median = median
                self.period = float(_tidy(median))
        return self.period != before


def first_crossing(clock: Clock, looks: Looks, verdicts: Floats, in_order: bool = True) -> Fields:
    """When the rule first said to act, and what it said. Of the cells at one time, only the last counts.

    Rows that are not `in_order` tell no story, so only the verdict now counts.
    """
    at, to, times, owner = clock.crossed_at, clock.crossed_to, looks.times, looks.owner
    # A time is judged again if more rows have come at it, or if its outcomes were not yet final.
    again = (np.diff(looks.cells.starts) > 0) & (times[looks.cells.starts[:-1]] <= at) | (not in_order)
    at[again] = to[again] = np.nan
    counts = ((np.diff(times, append=np.nan) != 0) | (np.diff(owner, append=-1) != 0)) & in_order
    counts[looks.now] = True
    acts = np.flatnonzero(counts & (np.abs(verdicts) == 1) & np.isnan(at[owner]))
    acts = acts[np.unique(owner[acts], return_index=True)[1]]
    at[owner[acts]], to[owner[acts]] = times[acts], verdicts[acts]
    found = {"crossed_at": at.copy(), "crossed_to": to.copy()}
    later = at > clock.time  # one in the quiet after the last row may yet be taken back
    at[later] = to[later] = np.nan
    return found
