"""The rule that splits a test's traffic among its arms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Ints, readonly
from bide._jit import Record
from bide.engine.result import doubts, in_words
from bide.engine.rule import Step
from bide.jobs.choose.deciding import DECISIONS, decided
from bide.jobs.choose.spec import ChooseSpec
from bide.prepare.cells import Cells, Shape
from bide.stopping.experiment.arms.sums import ARM, CLOCK, ArmLearner, ArmRows, Sums
from bide.stopping.experiment.rows import CELL, Rows
from bide.stopping.experiment.running import RUNNING, part_totals


@dataclass
class ChooseState:
    """By test and then by arm, padded with NaN. An arm is known by its `code`, which never changes."""

    clock: Record
    code: Record
    arm: Record
    links: Record
    running: Record


class _Arms(NamedTuple):
    """All the tests' arms end to end: their `sums`, their places among the `names`, and any checkpoints."""

    sums: Sums
    names: Ints
    running: Record

    @property
    def present(self) -> Bools:
        """By test and slot, whether there is an arm."""
        counts = np.diff(self.sums.starts)
        return np.arange(counts.max()) < counts[:, None]

    def padded(self, column: Record) -> Record:
        padded = np.full((*self.present.shape, *column.shape[1:]), np.nan, column.dtype)
        padded[self.present] = column
        return padded


@dataclass(frozen=True, eq=False)
class ChooseRule:
    """`names` has the arms of the `shape`, under their column's name, and `codes` each one's code."""

    spec: ChooseSpec
    shape: Shape
    learner: ArmLearner
    names: pl.Series
    codes: Ints

    def start(self, groups: int) -> ChooseState:
        code, arm, running = (np.zeros((groups, 0), kind) for kind in (float, ARM, RUNNING))
        return ChooseState(np.zeros(groups, CLOCK), code, arm, np.zeros((groups, 0, 0)), running)

    def step(self, state: ChooseState, cells: Cells) -> Step:
        """An arm of earlier runs takes part, whether or not it has cells now."""
        arms, arm = self._arms(state, cells)
        rows = cells.rows()
        if self.spec.cumulative:
            rows = self._fresh(rows, arm, arms.running)
        # Without dates, nothing says that one period came after another.
        times = readonly(rows.times * (not self.shape.numbered))
        periods = readonly(rows.periods)
        self.learner.learn(
            arms.sums, ArmRows(rows.starts, times, periods, arm, readonly(rows.cells[:, 0], CELL))
        )
        state.code, state.arm = arms.padded(self.codes[arms.names] * 1.0), arms.padded(arms.sums.arms)
        state.links = arms.padded(arms.sums.links)
        state.running = arms.padded(arms.running) if self.spec.cumulative else state.running
        clock = None if self.shape.numbered else self.shape.clock
        figures, findings = decided(self.learner, arms.sums, arms.running["grew"] > 0, self.spec, clock)
        return Step({"arm": arms.names} | figures, findings, {})

    def summarise(self, step: Step) -> pl.DataFrame:
        """One row for each arm. A warning or a problem is that of its whole test."""
        figures, test = step.figures, step.figures["_group"]
        words = {
            "arm": self.names.gather(figures["arm"]),
            "decision": in_words(figures["decision"], DECISIONS),
        }
        frame = pl.DataFrame(figures | words, nan_to_null=True).hstack(
            doubts(step.findings, test[-1] + 1)[test]
        )
        # The arms' column keeps the user's name for it, unless one of ours has that.
        theirs = self.names.name
        return frame if theirs in frame.columns or theirs.startswith("_") else frame.rename({"arm": theirs})

    def _arms(self, state: ChooseState, cells: Cells) -> tuple[_Arms, Ints]:
        """The arms that are in the state or in the cells, and each cell's place among them."""
        width = len(self.names)
        # A key numbers an arm of a test, so that sorted keys run test by test and then by name.
        keys = cells.owners * width + cells.entries["arm"].astype(np.int64)
        test, slot = saved = np.nonzero(~np.isnan(state.code))
        old = test * width + np.argsort(self.codes)[state.code[saved].astype(np.int64)]
        known = np.union1d(keys, old)
        starts, place = (
            np.searchsorted(known, np.arange(cells.groups + 1) * width),
            np.searchsorted(known, old),
        )
        sums = Sums(
            starts, state.clock, np.zeros(len(known), ARM), np.zeros((len(known), np.diff(starts).max()))
        )
        arms = _Arms(sums, known % width, np.zeros(len(known), RUNNING))
        sums.arms[place] = state.arm[saved]
        if state.running.size:
            arms.running[place] = state.running[saved]
        moved = np.full(state.code.shape, -1)
        moved[saved] = place - starts[test]
        one, other = np.nonzero(moved[test] >= 0)
        sums.links[place[one], moved[test[one], other]] = state.links[test[one], slot[one], other]
        return arms, np.searchsorted(known, keys)

    def _fresh(self, rows: Rows, arm: Ints, running: Record) -> Rows:
        """What each running total adds to its arm's last."""
        order = np.argsort(arm, kind="stable")
        starts = readonly(np.searchsorted(arm[order], np.arange(len(running) + 1)), np.int64)
        apart = Rows._make([*(readonly(x[order], x.dtype) for x in rows[:3]), starts])
        fresh = part_totals(running, apart, self.learner.measure, self.shape.sized).fresh
        return rows._replace(cells=fresh.cells[np.argsort(order)])
