"""What the jobs on experiments share: their tables become cells."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide.engine import run
from bide.engine.run import Job, Result, Spec
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.cells import Experiments
from bide.prepare.experiments import prepare
from bide.prepare.questions import pinned
from bide.prepare.shape import by_time
from bide.prepare.source import reading_of
from bide.tables import Table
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
        return spec.changed(**pinned(spec.columns, table))  # type: ignore[no-any-return]

    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Experiments]:
        spec, table = by_time(spec.separated(table.names), table, tidied=True)
        spec, stored = self.pinned(spec, table), saved.content.keys if saved else None
        return spec, prepare(table, spec.columns, stored, self.paired and spec.columns.compared)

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
