"""The one way in which a job runs: resume, learn and decide block by block, and summarise.

The command, frames and Dask all come through `run`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import Choice, DataError, StateError
from bide._fields import Fields, Gathered, assign
from bide._threads import in_chunks
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.shape import by_time
from bide.prepare.source import Rows, Source, reading_of
from bide.tables import Table, read
from bide.tables.totals import without_totals

BLOCK_ROWS = 200_000  # bounds the memory in use, whatever the table's size
_NAMED = 5  # groups whose problems or warnings are spelt out
_NOTICES = {
    "problem": ("No answer", "No answer for {:,} more groups"),
    "warning": ("Warning", "There are warnings for {:,} more"),
}


class Wanted(NamedTuple):
    """What a block is to give besides its figures, since each costs memory."""

    detail: bool
    state: bool


class Outcome(NamedTuple):
    """A block's `figures` and `state`, with an entry for each group, and its `detail`, with one a row."""

    figures: Fields
    detail: Fields
    state: Fields


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """A spec, and the table that it is to run on.

    Attributes:
        what: The columns that were read, in words.
        read: One line on what was read.
        relearns: Whether a whole history whose earlier rows have changed is learnt afresh, or refused.
        block_groups: The most groups in one block.
    """

    name: ClassVar[str]
    failure: ClassVar[str] = "No answer"
    relearns: ClassVar[bool] = False
    block_groups: ClassVar[int] = BLOCK_ROWS
    spec: Any
    source: Source
    what: str
    read: str

    @classmethod
    def open(cls, spec: Any, paths: Sequence[str]) -> tuple[Any, Table]:
        """The table in the files, and the spec with anything that their layout settles."""
        return spec, read(paths[0], reading_of(spec))

    @classmethod
    def lengthened(cls, spec: Any, table: Table) -> tuple[Any, Table]:
        """A wide table as a long one, and the spec with that table's columns. Any other as it is."""
        return by_time(spec, table)

    @classmethod
    @abstractmethod
    def settings(cls, spec: Any) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""

    @classmethod
    @abstractmethod
    def pinned(cls, spec: Any, table: Table) -> Any:
        """The spec with the columns that were left out guessed, so that all parts of a table agree."""

    @classmethod
    @abstractmethod
    def load(cls, spec: Any, table: Table, saved: SavedState | None) -> Self:
        """Parse and arrange the columns of a pinned spec."""

    @classmethod
    def reduced(cls, spec: Any, table: Table) -> Self | None:
        """The job on sums of the table's rows, where those give the same summary. It has no detail."""
        return None

    @abstractmethod
    def rows(self, first: int, stop: int) -> Rows:
        """Those of groups `first` up to `stop`."""

    def history(self) -> Rows:
        """The rows that saved state counts, and will expect to see unchanged."""
        return self.rows(0, len(self.source.groups))

    @abstractmethod
    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        """Learn from those groups' new rows, and decide."""

    def with_shared(self, shared: Fields | None, resumed: Resumed | None, saved: SavedState | None) -> Self:
        """The job with what its groups learn from each other. A part of a table is told that as `shared`."""
        return self

    @classmethod
    def shared_on_dask(cls, spec: Any, frame: Any, load: Callable[[Any], Any]) -> Any:
        """Lazily, the `shared` of a frame whose partitions hold whole groups. `load` gives each one's job."""
        return None

    def shared_state(self) -> tuple[Fields, Fields]:
        """What a later run needs of that: fields of the whole table, and fields with an entry a group."""
        return {}, {}

    def block_start(self, group: int) -> int:
        """The first of the groups that must be decided in one block with this one."""
        return group

    @property
    def tied(self) -> bool:
        """Whether the groups' decisions depend on each other, so that `decide_together` has the last word."""
        return False

    def prepared(self, earlier: Resumed | None) -> Self:
        """The job with whatever each block needs to know of all the groups' costs."""
        return self

    def decide_together(self, whole: Outcome, earlier: Resumed | None) -> None:
        """Change the outcome of all the blocks, which then has its detail, in place."""
        raise NotImplementedError

    def choices(self, figures: Fields) -> tuple[Choice, ...]:
        """The answers to any questions that the groups' problems and warnings ask."""
        return ()

    def lines(self, figures: Fields) -> Ints | None:
        """How many rows of the summary each group has, unless that is always one."""
        return None

    @abstractmethod
    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        """One row a group, with a "problem" where it has no answer. `rows` counts earlier runs' too."""

    @abstractmethod
    def detail(self, result: "Result[Any]") -> tuple[pl.DataFrame, bool]:
        """What --out writes, and whether that answers the table's rows one for one."""


J = TypeVar("J", bound=Job)


@dataclass(frozen=True, eq=False)
class Result(Generic[J]):
    """What a job decided. `summary` has one row a group, and starts with its keys.

    Attributes:
        reshaped: Whether the table was wide, so that the job's rows are not the user's.
    """

    job: J
    outcome: Outcome
    summary: pl.DataFrame
    resumed: Resumed | None
    reshaped: bool = False

    @property
    def read(self) -> str:
        seen = 0 if self.resumed is None else int(self.resumed.seen.sum())
        new = self.job.source.groups.starts[-1] - seen
        before = (
            f" Earlier runs had counted {seen:,} of these rows; {new:,} {'is' if new == 1 else 'are'} new."
        )
        changed = 0 if self.resumed is None else int(self.resumed.relearnt.sum())
        whose = f" in {changed:,} of the groups" * (len(self.job.source.groups) > 1)
        afresh = f" Earlier rows had changed{whose}, so the whole history was learnt afresh."
        return self.job.read + before * (seen > 0) + afresh * (changed > 0)

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.job.choices(self.outcome.figures)

    @property
    def notices(self) -> list[str]:
        """The first few groups' problems and warnings."""
        groups, notices = self.job.source.groups, []
        lines = self.job.lines(self.outcome.figures)
        summary = self.summary if lines is None else self.summary[np.cumsum(lines) - 1]
        for field, (lead, others) in _NOTICES.items():
            texts = summary.get_column(field, default=pl.Series())
            for i in texts.is_not_null().arg_true()[:_NAMED]:
                whose = f" for {groups.name(i) or self.job.what}" * (field == "problem" or len(groups) > 1)
                notices.append(f"{lead}{whose}: {texts[i].rstrip('.')}.")
            if (more := texts.count() - _NAMED) > 0:
                notices.append(f'{others.format(more)}: see "{field}" in --json.')
        return notices


def loaded(kind: type[J], spec: Any, table: Table, saved: SavedState | None) -> tuple[J, bool]:
    """The job on a table, and whether that table was wide."""
    table = without_totals(table.whole() if table.whole else table, (*spec.by, *spec.time), spec.where)
    given = table.recalling(saved.reading if saved else table.earlier)
    spec, table = kind.lengthened(spec, given)
    return kind.load(kind.pinned(spec, table), table, saved), table is not given


def run(
    kind: type[J],
    spec: Any,
    table: Table,
    saved: SavedState | None,
    detail: bool,
    shared: Fields | None = None,
) -> Result[J]:
    """Some group must have an answer, unless a later run or another part of the table may bring one."""
    reduced = None if detail or saved is not None else kind.reduced(spec, table)
    job, reshaped = (reduced, False) if reduced else loaded(kind, spec, table, saved)
    source, resumed = job.source, None
    if saved is not None:
        _check_keys(saved, source.groups.keys)
        rows = job.history()
        columns = [arm for column in rows.columns.values() for arm in np.atleast_2d(column.T)]
        groups = replace(source.groups, starts=rows.starts)
        resumed = saved.resume(groups, rows.times if source.time_names else None, columns, job.relearns)
    job = job.with_shared(shared, resumed, saved)
    result = replace(decide(job, resumed, detail), reshaped=reshaped)
    if saved is not None:
        saved.content.shared, by_group = job.shared_state()
        saved.keep(
            result.outcome.state | by_group,
            source.table.record(source.times),
            result.outcome.figures.get("kept"),
        )
    elif not table.partial:
        check_answered(result)
    return result


def check_answered(result: Result[Any]) -> None:
    """Some group must have an answer. A verdict that is only withheld still has figures to show."""
    job, problems = result.job, result.summary["problem"]
    if not (problems.null_count() or np.any(result.outcome.figures.get("withheld", False))):
        raise DataError(
            f"{job.failure} for {job.source.groups.name(0) or job.what}: {problems[0]}.", result.choices
        )


def _check_keys(saved: SavedState, keys: pl.DataFrame) -> None:
    """The settings count the keys in --by, but a wide table brings keys of its own."""
    stored = saved.content.keys
    if stored.height and stored.width != keys.width:
        raise StateError(
            f"The series in {saved.path} are named by {stored.width} of the columns, and this run's by "
            f"{keys.width}. Keep to the same --by and --value, or start a new --state file."
        )


def decide(job: J, resumed: Resumed | None = None, detail: bool = False) -> Result[J]:
    """Every group, on all cores."""
    job = job.prepared(resumed)
    groups, whole = job.source.groups, Outcome({}, {}, {})
    wanted, rows = Wanted(detail or job.tied, resumed is not None), int(groups.starts[-1])
    state = Gathered(len(groups))

    def work(first: int, stop: int) -> tuple[slice, Fields]:
        first, stop = job.block_start(first), job.block_start(stop)
        if first == stop:
            return slice(0), {}
        block = job.advance(first, stop, resumed and resumed.between(first, stop), wanted)
        for name, column in block.detail.items():  # at once, so that it is never held twice
            target = whole.detail.setdefault(name, np.empty(rows, column.dtype))
            target[groups.starts[first] : groups.starts[stop]] = column
        state.add(slice(first, stop), block.state)
        return slice(first, stop), block.figures

    size = min(BLOCK_ROWS * len(groups) // rows, job.block_groups)
    for at, figures in in_chunks(work, len(groups), size, "Deciding"):
        assign(whole.figures, at, figures, len(groups))
    whole.state.update(state.whole())
    if job.tied:
        job.decide_together(whole, resumed)
    counted = np.diff(groups.starts) + (0 if resumed is None else resumed.rows - resumed.seen)
    keys, lines = groups.keys, job.lines(whole.figures)
    if lines is not None and keys.width:
        keys = keys[np.repeat(np.arange(len(groups)), lines)]
    return Result(job, whole, beside(keys, job.summarise(whole.figures, counted)), resumed)


def beside(theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then ours. Ours keep their names; one of theirs that clashes gets "input_"."""
    renamed = theirs.rename({name: f"input_{name}" for name in theirs.columns if name in ours.columns})
    return pl.DataFrame([*renamed, *ours])
