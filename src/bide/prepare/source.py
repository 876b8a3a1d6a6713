"""The rows of a table that a job uses, in groups and in time order, and the line that says so."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import ModelError
from bide.options.spec import TableSpec
from bide.prepare.blanks import check_blanks, check_gaps, may_lack_zeros, with_zeros
from bide.prepare.groups import ROW_COUNT, Groups, Roles, group
from bide.prepare.periods import add_up
from bide.prepare.stacked import check_stacked
from bide.tables import Reading, Table, Times
from bide.tables.guess import guess_value, has_amounts, id_columns, names_a_time, time_columns
from bide.tables.where import filtered_on, where


@dataclass(frozen=True, eq=False)
class Source:
    """Without `time_names`, the times only number the rows.

    Attributes:
        summed: How many rows were read, if those of `table` are their sums by period.
    """

    table: Table
    time_names: list[str]
    times: Times
    by: Sequence[str]
    roles: Roles
    summed: int | None = None

    @cached_property
    def groups(self) -> Groups:
        return group(self.table, self.by, self.times, self.roles.arm)

    def at(self, rows: Ints) -> "Source":
        """A sample of the rows."""
        if len(rows) == len(self.table):
            return self
        return replace(
            self, table=replace(self.table.at(pl.Series(rows)), notes=[]), times=self.times.of(rows)
        )

    @property
    def spare(self) -> list[str]:
        """The columns that nobody has named."""
        used = {*self.time_names, *map(self.table.find, (*self.by, *self.roles.named))}
        return [name for name, count in Counter(self.table.names).items() if count == 1 and name not in used]

    def check_zeros(self, name: str, amounts: Floats, size: Floats | None) -> None:
        """Ask about blanks and gaps that may stand for zeros, unless that is settled."""
        table, settled = self.table, self.table.learnt.get("blank")
        if self.summed or self.roles.events or not self.roles.amounts or settled == "skip":
            return
        if np.isnan(amounts).any():
            check_blanks(table, self.groups, self.times, self.roles, table.find(name), amounts, size)
        if self.time_names and size is None and may_lack_zeros(amounts):
            check_gaps(table, self.groups, self.times, self.roles, table.find(name))

    def sorted_times(self, groups: Groups) -> Floats:
        """Of these groups' rows. Without a time column, each group counts its own from 0."""
        if self.time_names:
            return groups.take(self.times.values)
        return np.arange(groups.starts[-1]) - np.repeat(groups.starts[:-1] * 1.0, np.diff(groups.starts))

    def describe(self, what: str, missing: int, span: Times | None = None) -> str:
        """Rows, span, spacing, missing values and anything skipped."""
        table, times, groups = self.table, span or self.times, self.groups
        count, of = self.summed or len(table), f" of {what}" * (what != ROW_COUNT)
        parts = [f"Read {count:,} row{'s' * (count != 1)}{of} from {table.source}"]
        if groups.keys.width:
            parts.append(f"{len(groups):,} groups" if len(groups) > 1 else f"one group, {groups.name(0)}")
        if self.time_names:
            sample = groups.between(0, 1000)
            gaps = np.sort(sample.spacing(sample.take(self.times.values)))
            spacing = gaps[max(np.isfinite(gaps).sum() - 1, 0) // 2]
            ends = f"{times.label(int(times.values.argmin()))} to {times.label(int(times.values.argmax()))}"
            parts.append(f"{ends}, usually {times.describe(spacing)} apart" if np.isfinite(spacing) else ends)
        else:
            parts.append("no time column, so in the order given")
        parts.append(f"{missing:,} missing" if missing else "none missing")
        return "; ".join([*parts, *(str(note).rstrip(".") for note in table.notes)]) + "."


def reading_of(spec: TableSpec) -> Reading:
    return Reading(**{name: getattr(spec, name) for name in Reading.__dataclass_fields__})


def guessed(table: Table, spec: TableSpec, named: Sequence[str | None], value: bool) -> dict[str, Any]:
    """The time, and the `value` if it is wanted, among the columns that are not `named`."""
    taken = [table.find(name) for name in (*spec.by, *named) if name not in (None, ROW_COUNT)]
    time = time_columns(table, spec.time, taken)
    found: dict[str, Any] = {"time": time or ["none"]}
    if value and spec.sum_per:
        taken += [*id_columns(table), *filtered_on(table, spec.where)]
    if value and spec.sum_per and not has_amounts(table, [*taken, *time]):
        found["value"] = ROW_COUNT
    elif value:
        found["value"] = guess_value(table, [*taken, *time], filtered_on(table, spec.where))
    return found


def arrange(table: Table, spec: TableSpec, time: Sequence[str], roles: Roles) -> Source:
    """The rows that were asked for, as series that are not stacked."""
    source = select(table, spec, time, roles)
    if not (source.summed or spec.pooled):
        check_stacked(source.table, source.groups, source.times, roles, source.spare)
    return source


def select(table: Table, spec: TableSpec, time: Sequence[str], roles: Roles) -> Source:
    """The rows that were asked for, with their times."""
    whole = table
    table = where(table, spec.where)
    if blank := spec.blank or table.earlier.get("blank"):
        table.learnt["blank"] = blank
    if blank == "zero":
        table = with_zeros(table, roles)
    names = time_columns(table, time, ())
    if spec.sum_per:
        return _summed(table, whole, spec, names, roles)
    return Source(table, names, table.times(names) if names else Times.rows(len(table)), spec.by, roles)


def _summed(table: Table, whole: Table, spec: TableSpec, names: list[str], roles: Roles) -> Source:
    """`table` holds the lines that --where kept of the `whole`."""
    if not names or spec.sum_per is None:
        raise ModelError(
            f"--sum-per needs times, and {table.source} has none. Name their column with --time."
        )
    # Saved state remembers the periods' kind of time, which need not be the lines'.
    earlier = {key: value for key, value in table.earlier.items() if key not in ("unit", "lone")}
    times = replace(table, earlier=earlier).times(names)
    lines = Source(table, names, times, [*spec.by, *filter(None, [roles.arm])], roles)
    for place, name in enumerate(roles.amounts):
        if (size := roles.size_of(place)) and size != ROW_COUNT:
            lines.check_zeros(name, table.numbers(name), table.numbers(size))
    # A product that --where picks has sold nothing from its last line to the end of the whole table.
    on_time = [
        condition
        for condition in spec.where
        if any(name in names or names_a_time(whole, name) for name in filtered_on(whole, [condition]))
    ]
    dated = table
    if whole.calendar or len(on_time) < len(spec.where):
        dated = where(replace(whole.calendar or whole, earlier=earlier, notes=[]), on_time)
    span = times if dated is table else dated.times(names)
    if roles.ahead and roles.amounts[0] != ROW_COUNT and not whole.calendar:
        read = np.flatnonzero(~np.isnan(dated.numbers(roles.amounts[0])))
        span = span.of(read) if len(read) else span  # later lines only say what is planned
    sums, periods = add_up(table, lines.groups, times, span, spec.sum_per, roles)
    return Source(sums, names, periods, spec.by, roles._replace(averages=()), len(table))
