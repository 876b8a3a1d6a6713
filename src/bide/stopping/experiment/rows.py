"""The rows of an experiment, and the running sums that every learner keeps of them."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, record, step
from bide.stopping.bandit.odds import log_odds_of

# What one arm did in some rows of a table. `size` is trials, units or exposure, and `total` is successes,
# counts or the sum of the values; NaN where nothing is known. `negative` sums the totals below zero.
# The `count` rows' totals lie about a line through the origin against their sizes. It has a `slope`, and
# residual `squares`; `weight` is the sum of the squared sizes. A single row has no line: its `squares` are
# those of the values that it sums up, or for an event that of its amount. Only a given bandit reads a `jump`.
CELL = record("size", "total", "squares", "negative", "count", "weight", "slope", "jump")


def single_rows(size: Any, total: Any, squares: Any = 0.0) -> Record:
    """Cells that hold one row each."""
    cells = np.zeros(np.shape(total), CELL)
    cells["size"], cells["total"], cells["squares"] = size, total, squares
    cells["negative"], cells["count"] = np.minimum(total, 0), 1
    return readonly(cells, CELL)


class Rows(NamedTuple):
    """Groups' rows end to end, in time order. Group i is rows `starts[i]` up to `starts[i + 1]`.

    Attributes:
        periods: Rows with the same entry are pooled before their scatter is measured.
        cells: By row and arm, the control first.
    """

    times: Floats
    periods: Floats
    cells: Record
    starts: Ints

    def at(self, index: Any, starts: Ints) -> "Rows":
        """Some of the rows, in other groups."""
        return Rows._make([*(readonly(x[index], x.dtype) for x in self[:3]), readonly(starts, np.int64)])

    @property
    def size(self) -> Floats:
        return self.cells["size"]

    @property
    def total(self) -> Floats:
        return self.cells["total"]


def settings_of(*parts: Any, **more: float) -> Record:
    """The numbers and flags of some dataclasses, as an array of one record that a kernel can read."""
    found = {f.name: getattr(part, f.name) for part in parts for f in fields(part) if f.type in (float, bool)}
    return np.array([(*found.values(), *more.values())], record(*found, *more))


# The `open` sums are those of the period under way. The others run over all rows.
ARM = ("size", "total", "squares", "df", "open_size", "open_total")
# `times` counts the distinct times seen. A belief that may go stale was last moved at `learnt_at`.
CLOCK = record("first", "latest", "period", "times", "learnt_at")


@step
def counts(cell: Record) -> bool:
    """Whether a cell has anything to learn from. A total counts even where its size is 0."""
    size, total = cell["size"], cell["total"]
    return bool(total == total and (size > 0 or (size == 0 and total != 0)))


@step
def add_row(arm: Record, size: float, total: float) -> None:
    arm["size"] += size
    arm["total"] += total
    arm["open_size"] += size
    arm["open_total"] += total


@step
def start(clock: Record, time: float, period: float) -> None:
    clock["first"] = clock["latest"] = clock["learnt_at"] = time
    clock["period"] = period
    clock["times"] = 1.0


@step
def tick(clock: Record, time: float, period: float) -> None:
    clock["times"] += time > clock["latest"]
    clock["latest"] = time
    clock["period"] = period


@step
def time_watched(clock: Record, period: float) -> float:
    """The time that the rows cover. Weekends off count, but the odd missing period does not."""
    span = clock["latest"] - clock["first"] + period
    covered = clock["times"] * period
    return covered if 0.9 * span < covered < 1.000001 * span else span


# A learner turns rows into beliefs, and a decider turns beliefs into actions.


class Actions(NamedTuple):
    """For each belief: -1 to stop, 0 to continue or 1 to adopt, and the edges between which to continue."""

    action: Floats
    lower: Floats
    upper: Floats


def against_cutoff(log_odds: Floats, cutoff: Floats) -> Actions:
    """However good an arm of two types looks, it is never adopted for good: going on costs nothing."""
    action = np.where(np.isnan(log_odds), np.nan, -1.0 * (log_odds <= log_odds_of(cutoff)))
    return Actions(action, cutoff, np.full(len(cutoff), np.inf))


def rounded(x: Floats, steps: int) -> Floats:
    """To one of so many steps in each doubling."""
    with np.errstate(divide="ignore"):
        return np.exp2(np.rint(steps * np.log2(x)) / steps)
