"""The one way in which a job runs: prepare the table, resume, share, step block by block, and save."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import Choice, DataError, ModelError
from bide._fields import Fields, Gathered, assign, pick
from bide._findings import Finding
from bide._threads import in_chunks
from bide.engine.rule import JobRule, Step, restore, stored
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.groups import keys_at, name_of
from bide.prepare.prepared import Prepared
from bide.prepare.source import reading_of
from bide.tables import Table, read

Spec = TypeVar("Spec", bound=Any)
Data = TypeVar("Data", bound=Prepared)
BLOCK_ROWS = 200_000  # bounds the memory in use, whatever the table's size
_REMOTE_BLOCKS = 32  # that are sent to a cluster at a time, and so held here at once
_NAMED = 5  # groups whose problems or warnings are spelt out
_MOST_CHOICES = 3  # groups may each want an answer of their own, and an option takes one
_NOTICES = {
    "problem": ("No answer", "No answer for {:,} more groups"),
    "warning": ("Warning", "There are warnings for {:,} more"),
}


@dataclass(frozen=True, eq=False)
class Result(Generic[Spec, Data]):
    """A prepared table, and what a rule decided on it. A view needs nothing else.

    Attributes:
        steps: What the rule made of each block, by its first group.
        path: The figures of each entry, if they were asked for.
        state: Empty if there would be much of it, and no file for it. It went on from any `earlier` one.
        alone: False for a group that was decided among others, and cannot be decided again without them.
    """

    job: "Job[Spec, Data]"
    spec: Spec
    data: Data
    rule: Any
    steps: dict[int, Step]
    path: Fields
    state: Fields
    earlier: Resumed | None
    alone: bool = True

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def keys(self) -> pl.DataFrame:
        return self.data.keys

    @property
    def read(self) -> str:
        return self.data.read

    @cached_property
    def figures(self) -> pl.DataFrame:
        """The summary without its keys. Each row has its "_group", and perhaps more for views alone."""
        frames = (
            self.rule.summarise(step).with_columns(pl.col("_group") + first)
            for first, step in self.steps.items()
        )
        return pl.concat(frames, how="vertical_relaxed")

    @property
    def findings(self) -> list[Finding]:
        return [
            replace(own, groups=own.groups + first)
            for first, step in self.steps.items()
            for own in step.findings
        ]

    @cached_property
    def summary(self) -> pl.DataFrame:
        keys = keys_at(self.keys, self.figures["_group"])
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
        """The first few problems and warnings."""
        groups, notices = self.figures.filter(pl.col("_group").is_last_distinct()), []
        for field, (lead, others) in _NOTICES.items():
            texts = groups.get_column(field, default=pl.Series())
            for i in texts.is_not_null().arg_true()[:_NAMED]:
                whose = f" for {self._name(i)}" * (field == "problem" or groups.height > 1)
                notices.append(f"{lead}{whose}: {texts[i].rstrip('.')}.")
            if (more := texts.count() - _NAMED) > 0:
                notices.append(f'{others.format(more)}: see "{field}" in the full result.')
        return notices

    def answered(self) -> Self:
        """Some group must have an answer. A verdict that is only withheld still has figures to show."""
        problems = self.figures["problem"]
        if not (problems.null_count() or self.withheld):
            raise DataError(f"No answer for {self._name(0)}: {problems[0]}.", self.choices)
        return self

    def rows(self) -> tuple[pl.DataFrame, Ints | None]:
        """What --out writes, and if that answers the table's rows one for one, their numbers."""
        return self.job.rows(self)

    def again(self, spec: Spec) -> "Result[Spec, Data]":
        """Under other stakes or costs."""
        if not self.alone:
            raise ModelError("It was decided together with others.")
        return self.job.again(self, spec)

    def only(self, group: int) -> "Result[Spec, Data]":
        """Of one group, with its detail, and with any variants that it was decided among."""
        bounds = self.data.bounds
        return self.job.only(self, np.flatnonzero(bounds[:-1] == bounds[group]))

    def among(self, groups: Ints, figures: dict[str, Any]) -> Self:
        """Some groups, with the `figures` that they got among the rest."""
        data, steps = self.data.part(groups), {0: Step(figures, [], {})}
        return replace(self, data=data, steps=steps, state=pick(self.state, groups), alone=False)

    def _name(self, group: int) -> str:
        return name_of(self.keys, group) or self.data.source


class Job(ABC, Generic[Spec, Data]):
    """How a spec turns a table into data, and which rule it sets to work on them."""

    name: ClassVar[str]
    in_parts: ClassVar[bool] = False  # whether a table's parts can be added up where they lie
    most_kept: ClassVar[float] = np.inf  # groups whose state a result keeps, where no file needs it

    def settings(self, spec: Spec) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""
        raise NotImplementedError

    def open(self, spec: Spec, paths: Sequence[str]) -> tuple[Spec, Table]:
        """The table in the files, and the spec with anything that their layout settles."""
        return spec, read(paths[0], reading_of(spec))

    @abstractmethod
    def pinned(self, spec: Spec, table: Table) -> Spec:
        """The spec with the columns that were left out guessed, so that all parts of a table agree."""

    @abstractmethod
    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Data]:
        """The pinned spec, and the table's groups."""

    def resume(self, spec: Spec, data: Data, saved: SavedState) -> tuple[Data, Resumed]:
        """How the groups stand to what earlier runs left."""
        raise NotImplementedError

    def share(
        self, spec: Spec, parts: list[Any], lazily: Callable[[Any], Any] = lambda work: work
    ) -> list[Any]:
        """A table's prepared parts, told what they have in common. Any work on them is called `lazily`."""
        return parts

    @abstractmethod
    def rule(self, spec: Spec, data: Data) -> JobRule[Any, Any]: ...

    def block_groups(self, spec: Spec, data: Data) -> int:
        return BLOCK_ROWS * data.groups // int(data.starts[-1])

    def rows(self, result: Result[Spec, Data]) -> tuple[pl.DataFrame, Ints | None]:
        return result.summary, None

    def again(self, result: Result[Spec, Data], spec: Spec) -> Result[Spec, Data]:
        return self.decide(spec, result.data, result.earlier, False)

    def only(self, result: Result[Spec, Data], groups: Ints) -> Result[Spec, Data]:
        return self.decide(result.spec, result.data.part(groups))

    def run(self, spec: Spec, table: Table, saved: SavedState | None, detail: bool) -> Result[Spec, Data]:
        """Some group must have an answer, unless a later run or another part of the table may bring one."""
        spec, data = self.prepare(spec, table.recalling(saved.reading if saved else table.earlier), saved)
        data, earlier = self.resume(spec, data, saved) if saved else (data, None)
        (data,) = self.share(spec, [data])
        result = self.decide(spec, data, earlier, detail, table.remote)
        if saved is None or earlier is None:
            return result if table.partial else result.answered()
        saved.keep(result.state, data, result.figures.get_column("_kept", default=None))
        whole = (earlier.seen == earlier.rows) & (earlier.seen > 0)
        if detail and (again := np.repeat(whole, np.diff(data.starts))).any():
            for name, column in self.decide(spec, data, None, True, table.remote).path.items():
                result.path[name][again] = column[again]
        return replace(result, data=replace(data, read=data.read + saved.counted))

    def settle(self, result: Result[Spec, Data]) -> Result[Spec, Data]:
        """The last word, where one group's decision depends on the others'."""
        return result

    def settles_on(self, spec: Spec, data: Data) -> tuple[str, ...]:
        """The figures of each entry that `settle` reads."""
        return ()

    def decide(
        self, spec: Spec, data: Data, earlier: Resumed | None = None, detail: bool = True, remote: Any = None
    ) -> Result[Spec, Data]:
        """Every group, on all cores; or with `remote`, wherever that sends a block's work."""
        rule, bounds, lock = self.rule(spec, data), data.bounds, threading.Lock()
        path: Fields = {}
        states, steps, needed = Gathered(data.groups), {}, self.settles_on(spec, data)

        def work(*ends: int) -> None:
            first, stop = bounds[[*ends]]
            if first == stop:
                return
            before = earlier and earlier.between(first, stop)
            block, at = data.block(slice(first, stop), before.seen if before else 0)
            stepping = partial(_stepped, rule, stop - first, block, before)
            step, state = remote(stepping) if remote else stepping()
            kept = {name: x for name, x in step.path.items() if detail or name in needed}
            with lock:
                assign(path, at, kept, int(data.starts[-1]))
            if earlier or data.groups <= self.most_kept:
                states.add(slice(first, stop), stored(state))
            steps[int(first)] = step._replace(path={})

        in_chunks(work, data.groups, self.block_groups(spec, data), "Deciding", remote and _REMOTE_BLOCKS)
        result = Result(self, spec, data, rule, dict(sorted(steps.items())), path, states.whole(), earlier)
        return replace(self.settle(result), path=path if detail else {})


def _stepped(rule: JobRule[Any, Any], groups: int, block: Any, before: Resumed | None) -> tuple[Step, Any]:
    state = rule.start(groups)
    if before:
        restore(state, before.state, before.known)
    return rule.step(state, block), state


def beside(theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then ours. Ours keep their names; one of theirs that clashes gets "input_"."""
    renamed = theirs.rename({name: f"input_{name}" for name in theirs.columns if name in ours.columns})
    return pl.DataFrame([*renamed, *ours])
