"""The rows of a table that a job uses, in groups and in time order, and the line that says so."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._text import count
from bide.filtering.series import spacing
from bide.options.spec import TableSpec
from bide.prepare.groups import Groups, group, name_of
from bide.tables import Reading, Table, Times
from bide.tables.cells import hashed
from bide.tables.guess import ROW_COUNT


class Roles(NamedTuple):
    """What a job does with a table's columns, by name, as far as that bears on what a row means.

    Attributes:
        amounts: Readings, counts or successes.
        sizes: What those are out of: one for all of them, or one for each arm in turn.
        arm: Which arm each row is in.
        units: Whether a row may be one user, rather than one period.
        events: Whether each row is an event, so that times may repeat and gaps mean that none came.
        others: Columns that do not tell series apart either, such as costs, or means, which do not add up.
        ahead: Columns that are known ahead. Rows after the last amount then say what is planned.
        averages: The amounts that are given for one unit of their size, and not as totals.
    """

    amounts: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    arm: str | None = None
    units: bool = False
    events: bool = False
    others: tuple[str, ...] = ()
    averages: tuple[str, ...] = ()
    ahead: tuple[str, ...] = ()

    def size_of(self, place: int) -> str | None:
        """The size that goes with the amount at this place."""
        return self.sizes[place % len(self.sizes)] if self.sizes else None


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
        table = replace(self.table.at(pl.Series(rows)), notes=[])
        return replace(self, table=table, times=self.times.of(rows))

    @property
    def spare(self) -> list[str]:
        """The columns that nobody has named."""
        roles = self.roles
        named = (*self.by, *roles.amounts, *roles.sizes, *roles.others, *filter(None, [roles.arm]))
        used = {*self.time_names, *map(self.table.find, named)}
        return [name for name, count in Counter(self.table.names).items() if count == 1 and name not in used]

    def series_at(self, places: Ints) -> pl.Series:
        """A number for each group and arm, at these positions in the groups."""
        arms = [self.table.text(self.roles.arm).gather(self.groups.order[places])] if self.roles.arm else []
        return hashed(pl.Series(np.searchsorted(self.groups.starts, places, "right")), *arms)

    def sorted_times(self) -> Floats:
        """By position. Without a time column, each group counts its own rows from 0."""
        starts = self.groups.starts
        if self.time_names:
            return self.groups.take(self.times.values)
        return np.arange(starts[-1]) - np.repeat(starts[:-1] * 1.0, np.diff(starts))

    def describe(self, what: str, missing: int, span: Times | None = None) -> str:
        """Rows, span, spacing, missing values and anything skipped."""
        table, times, groups = self.table, span or self.times, self.groups
        of = f" of {what}" * (what != ROW_COUNT)
        parts = [f"Read {count(self.summed or len(table), 'row')}{of} from {table.source}"]
        if groups.keys.width:
            parts.append(
                f"{len(groups):,} groups" if len(groups) > 1 else f"one group, {name_of(groups.keys, 0)}"
            )
        if self.time_names:
            sample = groups.between(0, 1000)
            gaps = np.sort(spacing(sample.take(self.times.values), sample.starts, np.diff(sample.starts)))
            usual = gaps[max(np.isfinite(gaps).sum() - 1, 0) // 2]
            ends = f"{times.label(int(times.values.argmin()))} to {times.label(int(times.values.argmax()))}"
            parts.append(f"{ends}, usually {times.describe(usual)} apart" if np.isfinite(usual) else ends)
        else:
            parts.append("no time column, so in the order given")
        parts.append(f"{missing:,} missing" if missing else "none missing")
        return "; ".join([*parts, *(str(note).rstrip(".") for note in table.notes)]) + "."


def reading_of(spec: TableSpec) -> Reading:
    return Reading(spec.sheet, spec.missing, spec.decimal, spec.dates, spec.lines, spec.delimiter, spec.named)
