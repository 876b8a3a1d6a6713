"""The one way in which a job runs: prepare the table, resume, step block by block, and save."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError, ModelError
from bide._fields import Fields, Gathered
from bide._findings import Finding
from bide._threads import in_chunks
from bide.engine.result import Result, Spec
from bide.engine.rule import Rule, restore, stored
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.cells import Cells, Experiments
from bide.prepare.groups import name_of
from bide.tables import Table

BLOCK_ROWS = 200_000  # bounds the memory in use, whatever the table's size
MOST_KEPT = 100  # groups whose state a result keeps. Any one experiment has fewer.


class Job(ABC, Generic[Spec]):
    """What turns a spec and a table into cells, and into the rule that decides them."""

    name: ClassVar[str]
    in_parts: ClassVar[bool] = True  # whether a table's parts can be added up where they lie

    @abstractmethod
    def open(self, spec: Spec, paths: Sequence[str]) -> tuple[Spec, Table]:
        """The table in the files, and the spec with anything that their layout settles."""

    @abstractmethod
    def settings(self, spec: Spec) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""

    @abstractmethod
    def pinned(self, spec: Spec, table: Table) -> Spec:
        """The spec with the columns that were left out guessed, so that all parts of a table agree."""

    @abstractmethod
    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Experiments]:
        """The pinned spec, and the table's cells."""

    @abstractmethod
    def rule(self, spec: Spec, data: Experiments) -> Rule[Any]: ...

    @abstractmethod
    def learns_alike(self, spec: Spec, other: Spec) -> bool:
        """Whether the state that one spec leaves serves the other."""

    def fingerprints(self, data: Experiments) -> list[Floats]:
        return data.fingerprints

    def rows(self, result: Result[Spec], data: Experiments) -> tuple[pl.DataFrame, Ints | None]:
        return result.summary, None

    def run(self, spec: Spec, table: Table, saved: SavedState | None, detail: bool) -> Result[Spec]:
        """Some group must have an answer, unless a later run or another part of the table may bring one."""
        spec, data = self.prepare(spec, table.recalling(saved.reading if saved else table.earlier), saved)
        if saved is None:
            result = self.decide(spec, data)[0]
            return result if table.partial else answered(result)
        earlier = saved.resume(data.keys, self._entries(data), data.whole_history)
        earlier = _in_step(earlier, data.cells)
        result, state = self.decide(spec, data, earlier)
        saved.keep(state, data.reading)
        if detail and (whole := _replayable(earlier, data.cells)).any():
            again, cells = self.decide(spec, data)[0].path, whole[data.cells.owners]
            for name, column in result.path.items():
                column[cells] = again[name][cells]
        return replace(result, read=result.read + saved.counted)

    def decide(
        self, spec: Spec, data: Experiments, earlier: Resumed | None = None
    ) -> tuple[Result[Spec], Fields]:
        """Every group, on all cores. The state is empty if there is neither much of it nor a file for it."""
        rule, cells = self.rule(spec, data), data.cells
        path, gathered = {"time": cells.entries["time"].copy()}, Gathered(cells.groups)
        keeps = earlier is not None or cells.groups <= MOST_KEPT
        # An experiment's variants are decided together, so a block ends only where an experiment does.
        bounds = np.r_[np.searchsorted(cells.experiment, cells.experiment), cells.groups]

        def work(first: int, stop: int) -> tuple[pl.DataFrame, list[Finding]] | None:
            groups = slice(bounds[first], bounds[stop])
            if groups.start == groups.stop:
                return None
            before = earlier and earlier.between(groups.start, groups.stop)
            (block, at), state = (
                cells.block(groups, before.seen if before else 0),
                rule.start(groups.stop - groups.start),
            )
            if before:
                restore(state, before.state, before.rows > 0)
            step = rule.step(state, block)
            for name, column in step.path.items():
                path.setdefault(name, np.full(len(cells.entries), np.nan))[at] = column
            if keeps:
                gathered.add(groups, stored(state))
            figures = rule.summarise(step).with_columns(pl.col("_group") + groups.start)
            return figures, [
                replace(finding, groups=finding.groups + groups.start) for finding in step.findings
            ]

        size = BLOCK_ROWS * cells.groups // len(cells.entries)
        blocks = list(filter(None, in_chunks(work, cells.groups, size, "Deciding")))
        state = gathered.whole()
        result: Result[Spec] = Result(
            self.name,
            spec,
            data.keys,
            pl.concat([figures for figures, _ in blocks], how="vertical_relaxed"),
            [*data.findings, *(finding for _, findings in blocks for finding in findings)],
            data.source,
            data.read,
            rule.shape,
            data.time_names,
            path,
            cells.starts,
            lambda: self.rows(result, data),
            partial(self._again, spec, data, earlier, state),
            keeps,
        )
        return result, state

    def _again(
        self, spec: Spec, data: Experiments, earlier: Resumed | None, state: Fields, other: Spec
    ) -> Result[Spec]:
        """From the state, as a later run with no new rows would, wherever that serves."""
        seen = np.diff(data.cells.starts)
        if state and self.learns_alike(spec, other):
            return self.decide(other, data, Resumed(seen, seen + 1, state, seen < 0))[0]
        if state and (seen.sum() > BLOCK_ROWS or (earlier and (earlier.seen < earlier.rows).any())):
            raise ModelError("The sums depend on these stakes, so run the whole history with them.")
        return self.decide(other, data)[0]

    def _entries(self, data: Experiments) -> Entries:
        entries = data.cells.entries
        times = (entries["earliest"], entries["latest"]) if data.time_names else (None, None)
        return Entries(data.cells.starts, times[0], self.fingerprints(data), entries["rows"], times[1])


def answered(result: Result[Spec]) -> Result[Spec]:
    """Some group must have an answer. A verdict that is only withheld still has figures to show."""
    problems = result.figures["problem"]
    if not (problems.null_count() or result.withheld):
        raise DataError(
            f"No answer for {name_of(result.keys, 0) or result.source}: {problems[0]}.", result.choices
        )
    return result


def _replayable(earlier: Resumed, cells: Cells) -> Bools:
    """The groups whose counted rows are all in this input, as are their rivals'."""
    return (np.bincount(cells.experiment, earlier.seen < earlier.rows)[cells.experiment] == 0) & (
        earlier.seen > 0
    )


def _in_step(earlier: Resumed, cells: Cells) -> Resumed:
    """Where one variant is learnt from its first row, its rivals are too if they can be."""
    afresh = _replayable(earlier, cells) & (
        np.bincount(cells.experiment, earlier.rows == 0)[cells.experiment] > 0
    )
    return earlier._replace(seen=earlier.seen * ~afresh, rows=earlier.rows * ~afresh)
