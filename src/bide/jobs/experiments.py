"""What the jobs on experiments share: their tables become cells."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide.engine import run
from bide.engine.cluster import in_partitions
from bide.engine.run import Job, Result, Spec
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.jobs.python import is_table
from bide.prepare.cells import Experiments
from bide.prepare.experiments import prepare
from bide.prepare.outcomes import joined
from bide.prepare.questions import pinned
from bide.prepare.shape import by_time
from bide.prepare.source import reading_of
from bide.tables import Table, from_frame, read
from bide.tables.files import scan_csv

Decided: TypeAlias = Result[Spec, Experiments]
MOST_KEPT = 100  # groups. Any one experiment has fewer.


class ExperimentJob(Job[Spec, Experiments]):
    """For a spec whose `columns` say where in a table the cells are."""

    paired: ClassVar[bool]  # whether each variant is set beside a control
    in_parts, most_kept = True, MOST_KEPT

    def open(self, spec: Spec, paths: Sequence[str]) -> tuple[Spec, Table]:
        scanned = scan_csv(paths[0], reading_of(spec)) if spec.arm else None
        return (spec, scanned) if scanned else super().open(spec, paths)

    def pinned(self, spec: Spec, table: Table) -> Spec:
        found = pinned(spec.columns, table) if spec.outcomes is None else {}  # which the join has pinned
        return spec.changed(**found)  # type: ignore[no-any-return]

    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Experiments]:
        spec, stored = spec.separated(table.names), saved.content.keys if saved else None
        if spec.outcomes is not None:
            return self._with_outcomes(spec, table, stored)
        spec, table = by_time(_with_ratios(spec, table.names), table, tidied=True)
        spec = self.pinned(spec, table)
        return spec, prepare(table, spec.columns, stored, self.paired and spec.columns.compared)

    def _with_outcomes(self, spec: Spec, table: Table, stored: Any) -> tuple[Spec, Experiments]:
        events = _events(spec)
        spec = _with_ratios(spec, [*table.names, *events.names])
        units = joined(table, events, spec.columns, bool(spec.arm and spec.lift))
        spec = self.pinned(spec.changed(**units.guessed), units.table)
        data = prepare(units.table, units.spec, stored, self.paired and spec.columns.compared)
        shape = replace(data.shape, follow_up=units.follow_up)
        why = "With --outcomes, new rows change what old ones mean"
        return spec, replace(data, shape=shape, whole_history=why)

    def fingerprints(self, data: Experiments) -> list[Floats]:
        return data.cells.fingerprints

    def resume(self, spec: Spec, data: Experiments, saved: SavedState) -> tuple[Experiments, Resumed]:
        cells, entries = data.cells, data.cells.entries
        times, ends = (entries["earliest"], entries["latest"]) if data.time_names else (None, None)
        counted = Entries(
            cells.starts, times, self.fingerprints(data), entries["rows"], ends, entries["first"]
        )
        earlier = saved.resume(data.keys, counted, data.whole_history)
        # Where one variant is learnt from its first row, its rivals are too, if all their rows are here.
        whole = ~cells.in_experiment(earlier.seen < earlier.rows) & (earlier.seen > 0)
        going_on = ~(whole & cells.in_experiment(earlier.rows == 0)) & (earlier.rows > 0)
        return data, earlier.only(going_on)._replace(known=going_on)

    def learns_alike(self, spec: Spec, other: Spec) -> bool:
        """Whether the state that one spec leaves serves the other."""
        return self.settings(spec) == self.settings(other)

    def again(self, result: Decided[Spec], spec: Spec) -> Decided[Spec]:
        """From the state, as a later run with no new rows would, wherever that serves."""
        seen, earlier = np.diff(result.data.starts), result.earlier
        costly = seen.sum() > run.BLOCK_ROWS or (earlier and (earlier.seen < earlier.rows).any())
        resumable = costly and self.settings(result.spec) == self.settings(spec)
        if result.state and (resumable or self.learns_alike(result.spec, spec)):
            return self.decide(spec, result.data, Resumed(seen, seen + 1, result.state, seen >= 0), False)
        if result.state and costly:
            raise ModelError("The sums depend on these stakes, so run the whole history with them.")
        return self.decide(spec, result.data, None, False)


def _with_ratios(spec: Spec, columns: list[str]) -> Spec:
    guards = tuple(guard.among(columns) for guard in spec.columns.guard)
    return spec if guards == spec.columns.guard else spec.changed(guard=guards)


def _events(spec: Any) -> Table:
    """The second table. What is said of the first one's layout does not hold for it."""
    given, reading = spec.outcomes, replace(reading_of(spec), sheet=None, lines=None, delimiter=None)
    if isinstance(given, str | os.PathLike):
        return scan_csv(os.fspath(given), reading) or read(given, reading)
    if not is_table(given):
        raise ModelError(f"--outcomes is a file or a frame, not a {type(given).__name__}.")
    table = in_partitions(given, reading) if hasattr(given, "dask") else from_frame(given, reading)
    return replace(table, source="the outcomes")
