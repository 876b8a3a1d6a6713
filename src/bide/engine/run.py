"""The one way in which a job runs: prepare the table, resume, step block by block, and save."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import Choice, DataError, ModelError
from bide._fields import Fields, Gathered, pick
from bide._threads import in_chunks
from bide.engine.rule import Rule, restore, stored
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.cells import Experiments
from bide.prepare.experiments import prepare
from bide.prepare.groups import name_of
from bide.prepare.questions import pinned
from bide.prepare.shape import by_time
from bide.prepare.source import reading_of
from bide.tables import Table, read
from bide.tables.large import scan_csv

Spec = TypeVar("Spec", bound=Any)
BLOCK_ROWS = 200_000  # bounds the memory in use, whatever the table's size
MOST_KEPT = 100  # groups whose state a result keeps. Any one experiment has fewer.
_NAMED = 5  # groups whose problems or warnings are spelt out
_MOST_CHOICES = 3  # groups may each want an answer of their own, and an option takes one
_NOTICES = {
    "problem": ("No answer", "No answer for {:,} more groups"),
    "warning": ("Warning", "There are warnings for {:,} more"),
}


@dataclass(frozen=True, eq=False)
class Result(Experiments, Generic[Spec]):
    """A table's cells, and what was decided on them. A view needs nothing else.

    Attributes:
        figures: The summary without its keys. Each row has its "_group", and perhaps more for views alone.
        path: The figures of each cell.
        state: Empty if there would be much of it, and no file for it. It went on from any `earlier` one.
    """

    job: "Job[Spec]"
    spec: Spec
    figures: pl.DataFrame
    path: Fields
    state: Fields
    earlier: Resumed | None

    @property
    def name(self) -> str:
        return self.job.name

    @cached_property
    def summary(self) -> pl.DataFrame:
        keys = self.keys[self.figures["_group"]] if self.keys.width else pl.DataFrame()
        return beside(keys, self.figures.drop(pl.selectors.starts_with("_")))

    @property
    def withheld(self) -> bool:
        return any(finding.kind == "withheld" for finding in self.findings)

    @property
    def choices(self) -> tuple[Choice, ...]:
        """The first few different answers to the questions that the groups' findings ask."""
        found = {choice.label: choice for finding in self.findings for choice in finding.choices}
        return tuple(found.values())[:_MOST_CHOICES]

    @property
    def notices(self) -> list[str]:
        return notices_of(self.keys, self.figures.filter(pl.col("_group").is_last_distinct()), self.source)

    def answered(self) -> Self:
        """Some group must have an answer. A verdict that is only withheld still has figures to show."""
        problems, name = self.figures["problem"], name_of(self.keys, 0) or self.source
        if not (problems.null_count() or self.withheld):
            raise DataError(f"No answer for {name}: {problems[0]}.", self.choices)
        return self

    def path_of(self, group: int) -> tuple[Floats, Fields]:
        """The times of a group's cells, and their figures."""
        at = slice(*self.cells.starts[group : group + 2])
        return self.cells.entries["time"][at], pick(self.path, at)

    def rows(self) -> tuple[pl.DataFrame, Ints | None]:
        """What --out writes, and if that answers the table's rows one for one, their numbers."""
        return self.job.rows(self)

    def again(self, spec: Spec) -> "Result[Spec]":
        """Under other stakes: from the state, as a later run with no new rows would, wherever that serves."""
        seen, earlier = np.diff(self.cells.starts), self.earlier
        if self.state and self.job.learns_alike(self.spec, spec):
            return self.job.decide(spec, self, Resumed(seen, seen + 1, self.state, seen < 0))
        if self.state and (seen.sum() > BLOCK_ROWS or (earlier and (earlier.seen < earlier.rows).any())):
            raise ModelError("The sums depend on these stakes, so run the whole history with them.")
        return self.job.decide(spec, self)


class Job(ABC, Generic[Spec]):
    """A rule for a spec, whose `columns` say where in a table the cells are."""

    name: ClassVar[str]
    paired: ClassVar[bool]  # whether each variant is set beside a control
    in_parts: ClassVar[bool] = True  # whether a table's parts can be added up where they lie

    @abstractmethod
    def settings(self, spec: Spec) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""

    @abstractmethod
    def rule(self, spec: Spec, data: Experiments) -> Rule[Any]: ...

    def learns_alike(self, spec: Spec, other: Spec) -> bool:
        """Whether the state that one spec leaves serves the other."""
        return self.settings(spec) == self.settings(other)

    def open(self, spec: Spec, paths: Sequence[str]) -> tuple[Spec, Table]:
        """The table in the files, and the spec with anything that their layout settles."""
        scanned = scan_csv(paths[0], reading_of(spec)) if spec.arm else None
        return spec, scanned or read(paths[0], reading_of(spec))

    def pinned(self, spec: Spec, table: Table) -> Spec:
        """The spec with the columns that were left out guessed, so that all parts of a table agree."""
        return spec.changed(**pinned(spec.columns, table))  # type: ignore[no-any-return]

    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Experiments]:
        """The pinned spec, and the table's cells."""
        table = table.recalling(saved.reading if saved else table.earlier)
        spec, table = by_time(spec.separated(table.names), table, tidied=True)
        spec, stored = self.pinned(spec, table), saved.content.keys if saved else None
        return spec, prepare(table, spec.columns, stored, self.paired and spec.columns.compared)

    def fingerprints(self, data: Experiments) -> list[Floats]:
        return data.cells.fingerprints

    def rows(self, result: Result[Spec]) -> tuple[pl.DataFrame, Ints | None]:
        return result.summary, None

    def run(self, spec: Spec, table: Table, saved: SavedState | None, detail: bool) -> Result[Spec]:
        """Some group must have an answer, unless a later run or another part of the table may bring one."""
        spec, data = self.prepare(spec, table, saved)
        if saved is None:
            return self.decide(spec, data) if table.partial else self.decide(spec, data).answered()
        cells, entries = data.cells, data.cells.entries
        times, ends = (entries["earliest"], entries["latest"]) if data.time_names else (None, None)
        counted = Entries(cells.starts, times, self.fingerprints(data), entries["rows"], ends)
        earlier = saved.resume(data.keys, counted, data.whole_history)
        # Where one variant is learnt from its first row, its rivals are too, if all their rows are here.
        whole = ~cells.in_experiment(earlier.seen < earlier.rows) & (earlier.seen > 0)
        going_on = ~(whole & cells.in_experiment(earlier.rows == 0))
        earlier = earlier._replace(seen=earlier.seen * going_on, rows=earlier.rows * going_on)
        result = self.decide(spec, data, earlier)
        saved.keep(result.state, data.reading)
        if detail and (again := (whole & going_on)[cells.owners]).any():
            for name, column in self.decide(spec, data).path.items():
                result.path[name][again] = column[again]
        return replace(result, read=result.read + saved.counted)

    def decide(self, spec: Spec, data: Experiments, earlier: Resumed | None = None) -> Result[Spec]:
        """Every group, on all cores."""
        rule, cells = self.rule(spec, data), data.cells
        path: Fields = {}
        states, findings = Gathered(cells.groups), {}
        # An experiment's variants are decided together, so a block ends only where an experiment does.
        bounds = np.r_[np.searchsorted(cells.experiment, cells.experiment), cells.groups]

        def work(*ends: int) -> list[pl.DataFrame]:
            first, stop = bounds[[*ends]]
            if first == stop:
                return []
            state, before = rule.start(stop - first), earlier and earlier.between(first, stop)
            block, at = cells.block(slice(first, stop), before.seen if before else 0)
            if before:
                restore(state, before.state, before.rows > 0)
            step = rule.step(state, block)
            for name, column in step.path.items():
                path.setdefault(name, np.full(len(cells.entries), np.nan))[at] = column
            if earlier or cells.groups <= MOST_KEPT:
                states.add(slice(first, stop), stored(state))
            findings[first] = [replace(finding, groups=finding.groups + first) for finding in step.findings]
            return [rule.summarise(step).with_columns(pl.col("_group") + first)]

        blocks = in_chunks(work, cells.groups, BLOCK_ROWS * cells.groups // len(cells.entries), "Deciding")
        figures = pl.concat([frame for frames in blocks for frame in frames], how="vertical_relaxed")
        found = [finding for finding in data.findings if finding.kind == "note"]
        found += [finding for first in sorted(findings) for finding in findings[first]]
        table = {name: getattr(data, name) for name in Experiments.__dataclass_fields__}
        table |= {"shape": rule.shape, "findings": found, "state": states.whole()}
        return Result(**table, job=self, spec=spec, figures=figures, path=path, earlier=earlier)


def notices_of(keys: pl.DataFrame, summary: pl.DataFrame, what: str) -> list[str]:
    """The first few problems and warnings, of a summary with one row a group."""
    notices = []
    for field, (lead, others) in _NOTICES.items():
        texts = summary.get_column(field, default=pl.Series())
        for i in texts.is_not_null().arg_true()[:_NAMED]:
            whose = f" for {name_of(keys, i) or what}" * (field == "problem" or summary.height > 1)
            notices.append(f"{lead}{whose}: {texts[i].rstrip('.')}.")
        if (more := texts.count() - _NAMED) > 0:
            notices.append(f'{others.format(more)}: see "{field}" in --json.')
    return notices


def beside(theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then ours. Ours keep their names; one of theirs that clashes gets "input_"."""
    renamed = theirs.rename({name: f"input_{name}" for name in theirs.columns if name in ours.columns})
    return pl.DataFrame([*renamed, *ours])
