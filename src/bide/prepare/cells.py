"""Experiments as cells: what each arm did in each period. Every layout of a table becomes these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._findings import Finding
from bide._jit import Record, record
from bide.filtering.series import ranges
from bide.prepare.prepared import Prepared
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import CELL, Rows
from bide.tables import Times


def entry_type(measures: int, sides: int) -> np.dtype[np.void]:
    """One entry of `Cells`.

    It holds so many `rows` of the table, from its row `first` on, whose times run from `earliest` to
    `latest`. A rule takes them at one `time`, and compares arms within a `period`. It is `pending` while a
    unit that has come has rows still to come. `sums` are by measure, the guards after the main one, and then
    by side: one arm, or a control and its variant.
    """
    about = "time", "period", "earliest", "latest", "rows", "first", "arm", "segment", "pending"
    return record(*about, sums=(CELL, (measures, sides)))


class Cells(NamedTuple):
    """Groups' entries end to end, in time order. Group i is entries `starts[i]` up to `starts[i + 1]`.

    Attributes:
        experiment: For each group, a number that the variants of one experiment share. It never falls.
        variant: For each such group, its place among the arms.
    """

    entries: Record
    starts: Ints
    experiment: Ints
    variant: Ints

    @classmethod
    def apart(cls, entries: Record, starts: Ints) -> Self:
        """Groups that are each an experiment."""
        return cls(entries, starts, np.arange(len(starts) - 1), np.ones(len(starts) - 1, np.int64))

    @property
    def groups(self) -> int:
        return len(self.experiment)

    @property
    def owners(self) -> Ints:
        """Each entry's group."""
        return np.repeat(np.arange(self.groups), np.diff(self.starts))

    def by_group(self, amounts: Floats | Bools) -> Floats:
        """The sums of an amount that each entry has."""
        return np.bincount(self.owners, amounts, self.groups).astype(float)

    @property
    def fingerprints(self) -> list[Floats]:
        """The numbers by which saved state knows each entry. It depends on their order and their exact bits.

        The last digits of a sum depend on the order of adding, so those of many rows are rounded.
        """
        sums, many = self.entries["sums"], self.entries["rows"][:, None] > 1
        main, guards = sums[:, 0], np.swapaxes(sums["total"][:, 1:], 0, 1)
        columns = [main["size"], main["total"], np.where(many, 0.0, main["squares"] + main["jump"]), *guards]
        with np.errstate(over="ignore"):
            return [side for x in columns for side in np.where(many, x.astype(np.float32), x).T]

    def in_experiment(self, groups: Bools) -> Bools:
        """For each group, whether its experiment has any of these."""
        return np.bincount(self.experiment, groups)[self.experiment] > 0

    def rows(self, measure: int = 0) -> Rows:
        """One measure, as a learner takes it."""
        entries = self.entries
        sums = readonly(entries["sums"][:, measure], CELL)
        return Rows(
            readonly(entries["time"]), readonly(entries["period"]), sums, readonly(self.starts, np.int64)
        )

    def block(self, groups: slice, skip: Ints | int = 0) -> tuple["Cells", Ints]:
        """A copy of some groups less their first `skip` entries, and where its entries were."""
        at, starts = ranges(self.starts[:-1][groups] + skip, self.starts[1:][groups])
        experiment = self.experiment[groups]
        return Cells(self.entries[at], starts, experiment - experiment[0], self.variant[groups]), at

    def only(self, kept: Bools) -> "Cells":
        """Some entries, with each group that has any as an experiment of its own."""
        return Cells.apart(self.entries[kept], np.unique(np.r_[0, np.cumsum(kept)][self.starts]))


class FollowUp(NamedTuple):
    """Units were followed for a `window` each, or with a window of 0 up to the data's `end`.

    Attributes:
        at_once: For how long, if they all entered in one period; otherwise 0.
    """

    end: float
    window: float
    at_once: float


@dataclass(frozen=True, eq=False)
class Shape:
    """What a rule must know of its cells before it sees any.

    Attributes:
        sized: Whether a column gives each row's trials, units or exposure.
        numbered: Whether the times only count rows, since the table has none.
        scattered: Whether arms do not share their rows' times, so that a period is a day or all the rows.
        by_unit: Whether the rows were added up into units.
        adjusted: Whether covariates have changed the main measure. If so, the last one is as it was read.
        arms: The names of all the table's arms, among which is the `control`.
        end: The table's last time.
        follow_up: Where outcomes came from a second table.
    """

    clock: Times
    measure: Measure
    sized: bool
    numbered: bool = False
    scattered: bool = False
    by_unit: bool = False
    adjusted: bool = False
    arms: tuple[str, ...] = ()
    control: str | None = None
    end: float = np.nan
    follow_up: FollowUp | None = None

    @property
    def by_day(self) -> bool:
        """Whether rows at times of their own are taken a day at a time."""
        return self.scattered and self.clock.unit == "day"


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiments(Prepared):
    """A table, prepared. Each of its rows is in a cell, or in one of the `findings`.

    Attributes:
        place: Says where one of the table's rows is.
        whole_history: Why new rows change what old ones mean, if they do.
        as_given: Whether the rows are the user's, and not those of a table that was reshaped or added up.
        placed: For each row in a cell: its "row" number, the "first" of its cell, and its time's "stamp".
    """

    cells: Cells
    shape: Shape
    place: Callable[[int], str]
    findings: list[Finding]
    whole_history: str
    as_given: bool
    placed: Callable[[], pl.DataFrame]

    @property
    def starts(self) -> Ints:
        return self.cells.starts

    @property
    def bounds(self) -> Ints:
        """An experiment's variants are decided together."""
        return np.r_[np.searchsorted(self.cells.experiment, self.cells.experiment), self.groups]

    def part(self, chosen: Ints) -> Self:
        at = slice(chosen[0], chosen[-1] + 1)
        return replace(self, keys=self.keys[at], cells=self.cells.block(at)[0])

    def block(self, groups: slice, skip: Ints | int) -> tuple[Cells, Ints]:
        return self.cells.block(groups, skip)
