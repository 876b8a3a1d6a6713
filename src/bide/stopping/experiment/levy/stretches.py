"""Rows as stretches of a Lévy path: how long each one ran, how far it moved, and its jump."""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record, record
from bide.stopping.experiment.along import Along
from bide.stopping.experiment.rows import Rows

# The arm was last seen at `time`, which on a path was at `level` after `size` trials or exposure.
# `jumped` is what it has jumped since. Nothing has been seen until it has `started`.
MARK = record("started", "first", "time", "level", "size", "jumped")
_UNEVEN = 0.1  # of a period: months and the days on which clocks change differ by less


class Stretches(NamedTuple):
    """One for each row. Lengths are on the table's clock, or in trials or exposure where rows have those.

    Attributes:
        run: NaN where the row ends no stretch.
        change: Over the stretch, less its listed jumps.
        jump: NaN for none.
        uneven: Whether the row's time belies the length that it was taken to cover.
    """

    run: Floats
    change: Floats
    jump: Floats
    uneven: Bools


def _start(marks: Record, rows: Rows, along: Along, seen: Bools, since: float) -> None:
    """Watching starts `since` a given time, or else with each group's first row that is `seen`."""
    groups, at = np.unique(along.owner[seen], return_index=True)
    new = marks["started"][groups] == 0
    groups, at = groups[new], np.flatnonzero(seen)[at[new]]
    marks["started"][groups] = 1.0
    marks["first"][groups] = marks["time"][groups] = rows.times[at] if np.isnan(since) else since


def of_events(marks: Record, rows: Rows, along: Along, since: float) -> Stretches:
    """A row whose total is 0 only says that time has passed. Events that start the clock are not counted."""
    seen = ~np.isnan(rows.total[:, 0])
    _start(marks, rows, along, seen, since)
    counted = (rows.total[:, 0] > 0) & ((rows.times > marks["first"][along.owner]) | ~np.isnan(since))
    run = np.where(seen, along.step(rows.times, seen, marks["time"]), np.nan)
    jump = np.where(counted, rows.cells["jump"][:, 0], np.nan)
    return Stretches(run, np.full(len(run), np.nan), jump, np.zeros(len(run), bool))


def of_path(marks: Record, rows: Rows, along: Along, since: float, sized: bool) -> Stretches:
    """Running totals. Without sizes or a time `since` which they have run, the first is only the origin."""
    level, size = rows.total[:, 0], rows.size[:, 0]
    seen = ~np.isnan(level + size)
    seen &= _last_of_time(rows, along, seen)
    _start(marks, rows, along, seen, since)
    first = np.where(marks["started"] > 0, marks["first"], np.inf)[along.owner]
    counted = (rows.times > first) | ~np.isnan(since) | sized
    jump = _jumps(rows, counted)
    jumped = along.sum(np.nan_to_num(jump), marks["jumped"])
    moved = along.step(level, seen, marks["level"])
    listed = along.step(jumped, seen, np.zeros(len(marks)))
    along.keep(jumped - along.latest(jumped, seen, np.zeros(len(marks))), marks["jumped"])
    elapsed = along.step(rows.times, seen, marks["time"])
    run = along.step(size, seen, marks["size"]) if sized else elapsed
    # What is left of a level that moved only by its jumps is rounding error.
    change = np.where(np.abs(moved - listed) > 1e-12 * np.abs(level), moved - listed, 0.0)
    return Stretches(np.where(seen & counted, run, np.nan), change, jump, np.zeros(len(run), bool))


def of_periods(marks: Record, rows: Rows, along: Along, period: Floats, listed: bool) -> Stretches:
    """Each row covers one period. Where jumps are `listed`, several rows may share one, a jump to each."""
    total = rows.total[:, 0]
    seen = ~np.isnan(total)
    jump = _jumps(rows, seen)
    change = np.nan_to_num(total) - np.nan_to_num(jump)
    if listed and len(total):
        ends = _last_of_time(rows, along, np.ones(len(total), bool))
        times: Ints = np.cumsum(ends) - ends
        change = np.asarray(np.bincount(times, change)[times], float)
        seen = seen & _last_of_time(rows, along, seen)
    marks["time"][marks["started"] == 0] = np.nan
    length = period[along.owner]
    periods = along.step(rows.times, seen, marks["time"]) / length
    along.keep(along.latest(np.ones(len(seen)), seen, marks["started"]), marks["started"])
    uneven = seen & (np.abs(periods - np.maximum(np.rint(periods), 1)) > _UNEVEN)
    return Stretches(np.where(seen, length, np.nan), change, jump, uneven)


def of_sizes(rows: Rows) -> Stretches:
    """Each row has its own trials or exposure."""
    total, size = rows.total[:, 0], rows.size[:, 0]
    jump = _jumps(rows, ~np.isnan(total + size))
    run = np.where(np.isnan(total), np.nan, size)
    return Stretches(run, total - np.nan_to_num(jump), jump, np.zeros(len(run), bool))


def _jumps(rows: Rows, counted: Bools) -> Floats:
    """NaN where a row has none, or it is not counted."""
    return np.where(counted & (rows.cells["jump"][:, 0] != 0), rows.cells["jump"][:, 0], np.nan)


def _last_of_time(rows: Rows, along: Along, seen: Bools) -> Bools:
    """For rows that are seen: whether no later one of the group at the same time is."""
    at, last = np.flatnonzero(seen), np.zeros(len(seen), bool)
    last[at] = (np.diff(rows.times[at], append=np.nan) != 0) | (np.diff(along.owner[at], append=-1) != 0)
    return last
