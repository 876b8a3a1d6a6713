"""A table's columns as series for a hold-or-revise rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide._errors import DataError
from bide.filtering.series import Series
from bide.jobs.groups import Groups, group
from bide.jobs.read_line import read_line
from bide.jobs.track_options import Columns
from bide.tables import Table, Times

_TICKS_A_DAY = 86_400e6  # whole microseconds, so that even stamps are exactly even


def ticks(times: Times, length: Any) -> Any:
    """A time, or a length of time, on the clock that rules run on."""
    return np.rint(length * _TICKS_A_DAY) if times.unit == "day" else length


def tick_days(times: Times) -> float:
    return times.days_per_unit / ticks(times, 1.0)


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

    def series(self, groups: Groups) -> Series:
        """These groups' series, with times in `ticks`. Without a time column, each counts its own rows."""
        if self.time_names:
            times = ticks(self.times, groups.take(self.times.values))
        else:
            times = np.arange(groups.starts[-1]) - np.repeat(groups.starts[:-1], np.diff(groups.starts))
        days = readonly(np.full(len(groups), tick_days(self.times)))
        trials = None if self.trials is None else groups.take(self.trials)
        return Series(groups.take(self.values), readonly(times), groups.starts, days, trials)

    def read(self) -> str:
        """One line on what was read."""
        sample = self.groups.between(0, 1000)
        gaps = sample.spacing(sample.take(self.times.values))
        gaps = np.sort(gaps[~np.isnan(gaps)])
        usual = gaps[(len(gaps) - 1) // 2] if len(gaps) else np.nan
        times, missing = self.times if self.time_names else None, int(np.isnan(self.values).sum())
        return read_line(self.table, self.value_name, times, self.groups, usual, missing)


def load_series(table: Table, columns: Columns, like: Any = None) -> Loaded:
    """Pick, parse and arrange the columns. `like` is how an earlier run read the times."""
    table = table.where(columns.where) if columns.where else table
    value = columns.successes or columns.value
    named = [table.find(name) for name in (*columns.by, value, columns.trials) if name is not None]
    time_names = [table.find(name) for name in columns.time] or table.guess_time(exclude=named)
    value = table.guess_value(exclude=[*named, *time_names]) if value is None else table.find(value)
    times = table.times(time_names, like=like) if time_names else Times.rows(len(table))
    values, trials = table.numbers(value), None
    if columns.successes:
        trials = np.ones(len(table)) if columns.trials is None else table.numbers(columns.trials)
        if (wrong := (values < 0) | (trials < 0) | (values > trials)).any():
            row = int(wrong.argmax())
            raise DataError(
                f"{table.place(row)} has {values[row]:g} successes in {trials[row]:g} trials. Successes run from "
                "0 to the number of trials: check --successes and --trials."
            )
        values = np.where(np.isnan(trials), np.nan, values)
    return Loaded(table, value, time_names, values, trials, times, group(table, columns.by, times))
