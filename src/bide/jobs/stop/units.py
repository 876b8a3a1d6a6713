"""--unit: all the rows of whoever was randomised, added into one.

The sum stands at the unit's first row, so units are compared with others who came at the same time and have
been watched as long. The other rows stay in place, empty, and still show how long the test has run.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError
from bide._fields import Fields
from bide._text import quoted
from bide.jobs.stop.spec import StopSpec
from bide.prepare.source import Source
from bide.stopping.experiment.rows import Rows


@dataclass(frozen=True, eq=False)
class Units:
    """Who each of an experiment's rows belongs to.

    Attributes:
        name: The column of ids.
        first: For each row, the first of its unit's rows in its group.
        count: How many units there are. One that serves as control to several variants counts once.
        averaged: Whether a unit's sizes add up too, so that its mean is a ratio.
    """

    source: Source
    name: str
    first: Ints
    count: int
    averaged: bool

    @classmethod
    def of(cls, source: Source, columns: StopSpec) -> Self:
        table, groups = source.table, source.groups
        name = table.find(str(columns.unit_column))
        ids = table.text(name)
        if ids.null_count():
            raise DataError(
                f"{table.place(ids.is_null().arg_true()[0])} names no unit under {quoted(name)}. Fill it in, "
                "or leave such rows out with --where."
            )
        ids = ids.gather(groups.order)
        owner = np.repeat(np.arange(len(groups), dtype=np.uint32), np.diff(groups.starts))
        first = _firsts([ids, pl.Series(owner)] if len(groups) > 1 else [ids])
        origin = first
        if columns.arm:
            keys = groups.keys.get_columns()[:-1]
            if len(groups) > 1:  # a unit may be in two variants, whose groups are apart
                origin = _firsts([ids, *(key.gather(owner) for key in keys)])
            _check_one_arm(source, name, table.text(columns.arm).gather(groups.order), origin)
        return cls(source, name, first, int((origin == np.arange(len(origin))).sum()), columns.sized)

    def added_up(self, rows: Rows) -> Rows:
        """A row with a blank adds nothing, and a unit with only such rows is missing."""
        size, total = np.full(rows.size.shape, np.nan), np.full(rows.size.shape, np.nan)
        for arm in range(len(size.T)):
            known = ~np.isnan(rows.size[:, arm] + rows.total[:, arm])
            first = self.first[known]
            total[first, arm] = np.bincount(first, rows.total[known, arm])[first]
            size[first, arm] = np.bincount(first, rows.size[known, arm])[first] if self.averaged else 1.0
        return rows._replace(size=size, total=total)

    def constant(self, name: str, values: Floats) -> Floats:
        """A covariate by row, filled in from each unit's other rows. It may not vary among them."""
        known = ~np.isnan(values)
        own = np.full(len(values), np.nan)
        own[self.first[known]] = values[known]
        own = own[self.first]
        if (varies := known & (values != own)).any():
            table, row = self.source.table, int(self.source.groups.order[varies.argmax()])
            raise DataError(
                f"{table.place(row)} differs under {quoted(name)} from another row of "
                f"{quoted(table.text(self.name)[row])}. A covariate is known before the test, so it has one "
                "value for each unit. Give that value, or leave it out of --covariate."
            )
        return own

    def hindsight(self) -> Bools:
        """The rows at which a unit that has come has more rows to come."""
        at = np.arange(len(self.first))
        last = np.zeros_like(at)
        np.maximum.at(last, self.first, at)
        return np.greater(np.maximum.accumulate(last), at)

    def describe(self, columns: StopSpec) -> str:
        over = " and ".join(map(self.source.table.find, columns.sizes)) or "rows"
        how = f"a ratio to their {over}" if self.averaged else "a total for each"
        return f"added up into {self.count:,} unit{'s' * (self.count != 1)} by {self.name}, as {how}"


def run_on(state: Fields, rows: Rows) -> Floats:
    """Move learners' clocks on over the rows that were emptied. Returns how many periods each has seen.

    A test whose users all came on its first day has still run for weeks, and learnt only at that pace.
    """
    counted = rows.times >= np.repeat(state["sums.clock.first"], np.diff(rows.starts))

    def distinct(x: Floats) -> Floats:
        fresh = np.diff(x, prepend=np.nan) != 0
        fresh[rows.starts[:-1]] = True
        return np.add.reduceat(fresh & counted, rows.starts[:-1], dtype=float)

    state["sums.clock.latest"] = rows.times[rows.starts[1:] - 1]
    state["sums.clock.times"] = np.where(state["sums.clock.times"] > 0, distinct(rows.times), 0.0)
    return distinct(rows.periods)


def _firsts(keys: list[pl.Series]) -> Ints:
    """For each row, the first with the same keys."""
    frame = pl.DataFrame({str(i): key for i, key in enumerate(keys)})
    first = frame.with_row_index().select(pl.col("index").min().over(frame.columns))
    return first.to_series().to_numpy().astype(np.int64)


def _check_one_arm(source: Source, name: str, arms: pl.Series, first: Ints) -> None:
    if (moved := arms != arms.gather(first)).any():
        at = moved.arg_true()[0]
        table, row = source.table, int(source.groups.order[at])
        raise DataError(
            f"{table.place(row)} has {quoted(table.text(name)[row])} under {quoted(name)} in the arm "
            f"{quoted(arms[at])}, and another row has it in {quoted(arms[int(first[at])])}. A unit stays in "
            "one arm. Check that --unit names what was randomised; if each arm numbers its own, make the ids "
            "differ."
        )
