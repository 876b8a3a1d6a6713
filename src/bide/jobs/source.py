"""The rows of a table that a job uses, in groups and in time order, and the line that says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide.jobs.groups import Groups, group
from bide.jobs.spec import TableSpec
from bide.tables import Reading, Table, Times
from bide.tables.guess import guess_value, time_columns
from bide.tables.where import filtered_on, where


class Rows(NamedTuple):
    """Groups' rows end to end, in time order. Group i is rows `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    times: Floats
    columns: Fields


@dataclass(frozen=True, eq=False)
class Source:
    """Without `time_names`, the times only number the rows."""

    table: Table
    time_names: list[str]
    times: Times
    groups: Groups

    def sorted_times(self, groups: Groups) -> Floats:
        """Of these groups' rows. Without a time column, each group counts its own from 0."""
        if self.time_names:
            return groups.take(self.times.values)
        return np.arange(groups.starts[-1]) - np.repeat(groups.starts[:-1] * 1.0, np.diff(groups.starts))

    def stamps(self, rows: Any) -> list[pl.Series]:
        """The time column at these rows of the table, if there is one."""
        return [self.times.stamps[rows].alias("_".join(self.time_names))] if self.time_names else []

    def describe(self, what: str, missing: int) -> str:
        """Rows, span, spacing, missing values and anything skipped."""
        table, times, groups = self.table, self.times, self.groups
        parts = [f"Read {len(table):,} row{'s' * (len(table) != 1)} of {what} from {table.source}"]
        if groups.keys.width:
            parts.append(f"{len(groups):,} groups" if len(groups) > 1 else f"one group, {groups.name(0)}")
        if self.time_names:
            sample = groups.between(0, 1000)
            gaps = np.sort(sample.spacing(sample.take(times.values)))
            spacing = gaps[max(np.isfinite(gaps).sum() - 1, 0) // 2]
            span = f"{times.label(int(times.values.argmin()))} to {times.label(int(times.values.argmax()))}"
            parts.append(f"{span}, usually {times.describe(spacing)} apart" if np.isfinite(spacing) else span)
        else:
            parts.append("no time column, so in the order given")
        parts.append(f"{missing:,} missing" if missing else "none missing")
        return "; ".join([*parts, *(note.rstrip(".") for note in table.notes)]) + "."


def reading_of(spec: TableSpec) -> Reading:
    return Reading(**{name: getattr(spec, name) for name in Reading.__dataclass_fields__})


def guessed(table: Table, spec: TableSpec, named: Sequence[str | None], value: bool) -> dict[str, Any]:
    """The time, and the `value` if it is wanted, among the columns that are not `named`."""
    taken = [table.find(name) for name in (*spec.by, *named) if name is not None]
    time = time_columns(table, spec.time, taken)
    found: dict[str, Any] = {"time": time or ["none"]}
    if value:
        found["value"] = guess_value(table, [*taken, *time], filtered_on(table, spec.where))
    return found


def arrange(table: Table, spec: TableSpec, time: Sequence[str], arm: str | None = None) -> Source:
    """Keep the rows that were asked for, and order them."""
    table = where(table, spec.where)
    names = time_columns(table, time, ())
    times = table.times(names) if names else Times.rows(len(table))
    return Source(table, names, times, group(table, spec.by, times, arm))
