"""A table's columns as series for a hold-or-revise rule."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, counts, readonly
from bide.filtering.series import Series
from bide.jobs.groups import Groups, group
from bide.jobs.read_line import read_line
from bide.jobs.track.block import Plan
from bide.jobs.track.spec import Columns, TrackOptions
from bide.tables import Table, Times, from_frame
from bide.tables.guess import guess_value, time_columns
from bide.tables.where import filtered_on, where

_TICKS_A_DAY = 86_400e6  # whole microseconds, so that even stamps are exactly even


def ticks(times: Times, length: Any) -> Any:
    """A time, or a length of time, on the clock that rules run on."""
    return np.rint(length * _TICKS_A_DAY) if times.unit == "day" else length


def tick_days(times: Times) -> float:
    return times.days_per_unit / ticks(times, 1.0)


def plan_on(times: Times, options: TrackOptions, rates: bool) -> Plan:
    """The rule, and the costs on this clock."""
    costs = options.costs(lambda duration: ticks(times, times.span(duration)))
    return Plan(options.rule(rates), costs, ticks(times, 1.0), options.train is not None)


def calendar_of(stamps: Any) -> Times:
    """Dates from an array, a list or an index."""
    if hasattr(stamps, "to_frame") and not isinstance(stamps, pl.Series):
        return from_frame(stamps.to_frame(name="time").reset_index(drop=True)).times(["time"])
    if isinstance(stamps, np.ndarray) and stamps.dtype.kind == "M":
        stamps = stamps.astype("datetime64[us]")
    return from_frame(pl.DataFrame({"time": stamps})).times(["time"])


@dataclass(frozen=True, eq=False)
class Loaded:
    """The columns of one job, in the table's order, and the groups that they fall into."""

    table: Table
    value_name: str
    time_names: list[str]
    values: Floats
    trials: Floats | None
    times: Times
    groups: Groups

    def series(self, groups: Groups, first_row: Ints | int = 0) -> Series:
        """These groups' series, with times in `ticks`; without a time column, in rows from `first_row`."""
        if self.time_names:
            times = ticks(self.times, groups.take(self.times.values))
        else:
            times = np.arange(groups.starts[-1]) - np.repeat(
                groups.starts[:-1] - first_row, np.diff(groups.starts)
            )
        days = readonly(np.full(len(groups), tick_days(self.times)))
        trials = None if self.trials is None else groups.take(self.trials)
        return Series(groups.take(self.values), readonly(times), groups.starts, days, trials)

    def read(self) -> str:
        """One line on what was read."""
        times, missing = self.times if self.time_names else None, int(np.isnan(self.values).sum())
        return read_line(self.table, self.value_name, times, self.groups, missing)


def pinned(table: Table, columns: Columns) -> Columns:
    """The columns by their own names, with those left out guessed."""
    value = columns.successes or columns.value
    named = [table.find(name) for name in (*columns.by, value, columns.trials) if name is not None]
    time = time_columns(table, columns.time, named)
    if value is None:
        value = guess_value(table, [*named, *time], filtered_on(table, columns.where))
    role: dict[str, Any] = {"successes" if columns.successes else "value": table.find(value)}
    return replace(columns, time=tuple(time) or ("none",), **role)


def load_series(table: Table, columns: Columns, like: Any = None, partial: bool = False) -> Loaded:
    """Pick, parse and arrange the columns. `like` is how an earlier run read the times."""
    table = table.recalling(like)
    columns = pinned(table, columns)
    table, value = (
        where(table, columns.where, partial),
        columns.successes or str(columns.value),
    )
    time_names = time_columns(table, columns.time, ())
    times = table.times(time_names, like=like) if time_names else Times.rows(len(table))
    values, trials = table.numbers(value), None
    if columns.successes:
        trials = np.ones(len(table)) if columns.trials is None else table.numbers(columns.trials)
        counts(values, trials, table.place)
        values = np.where(np.isnan(trials), np.nan, values)
    return Loaded(table, value, time_names, values, trials, times, group(table, columns.by, times))
