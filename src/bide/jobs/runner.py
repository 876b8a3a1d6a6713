"""How `track` and `backtest` run: resume, learn and decide block by block, and summarise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import DataError
from bide._fields import Fields, Gathered, assign
from bide._threads import in_chunks
from bide.engine import run
from bide.engine.run import beside, notices_of
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.prepare.shape import by_time
from bide.prepare.source import Source, reading_of
from bide.tables import Table, read
from bide.tables.totals import without_totals


class Rows(NamedTuple):
    """Groups' rows end to end, in time order. Group i is rows `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    times: Floats
    columns: Fields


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
        block_groups: The most groups in one block.
    """

    name: ClassVar[str]
    failure: ClassVar[str] = "No answer"
    in_parts: ClassVar[bool] = False
    block_groups: ClassVar[int] = run.BLOCK_ROWS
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
    def loaded(cls, spec: Any, table: Table, saved: SavedState | None) -> tuple[Self, bool]:
        """The job on a table, and whether that table was wide."""
        table = without_totals(table, (*spec.by, *spec.time), spec.where)
        given = table.recalling(saved.reading if saved else table.earlier)
        spec, table = cls.lengthened(spec, given)
        return cls.load(cls.pinned(spec, table), table, saved), table is not given

    @classmethod
    def run(
        cls, spec: Any, table: Table, saved: SavedState | None, detail: bool, shared: Fields | None = None
    ) -> "Result[Self]":
        """Some group must have an answer, unless a later run or another part of the table may bring one."""
        (job, reshaped), resumed = cls.loaded(spec, table, saved), None
        if saved is not None:
            starts, times, columns = job.history()
            entries = Entries(
                starts,
                times if job.source.time_names else None,
                [x for own in columns.values() for x in np.atleast_2d(own.T)],
            )
            resumed = saved.resume(job.source.groups.keys, entries)
        job = job.with_shared(shared, resumed, saved)
        result = replace(
            decide(job, resumed, detail), reshaped=reshaped, counted=saved.counted if saved else ""
        )
        if saved is not None:
            saved.content.shared, by_group = job.shared_state()
            reading = job.source.table.record(job.source.times)
            saved.keep(result.outcome.state | by_group, reading, result.outcome.figures.get("kept"))
        elif not table.partial:
            check_answered(result)
        return result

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
    counted: str = ""
    choices = ()

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def spec(self) -> Any:
        return self.job.spec

    @property
    def keys(self) -> pl.DataFrame:
        return self.job.source.groups.keys

    @property
    def time_names(self) -> list[str]:
        return self.job.source.time_names

    @property
    def read(self) -> str:
        return self.job.read + self.counted

    @property
    def notices(self) -> list[str]:
        return notices_of(self.keys, self.summary, self.job.what)

    def rows(self) -> tuple[pl.DataFrame, Ints | None]:
        """What --out writes, and if that answers the table's rows one for one, their numbers."""
        (frame, alike), source = self.job.detail(self), self.job.source
        if not alike or self.reshaped or source.summed:
            return frame, None
        return frame, np.arange(frame.height) if source.table.kept is None else source.table.kept.to_numpy()


def check_answered(result: Result[Any]) -> None:
    job, problems = result.job, result.summary["problem"]
    if not problems.null_count():
        raise DataError(f"{job.failure} for {job.source.groups.name(0) or job.what}: {problems[0]}.")


def decide(job: J, resumed: Resumed | None = None, detail: bool = False) -> Result[J]:
    """Every group, on all cores."""
    job = job.prepared(resumed)
    groups, whole = job.source.groups, Outcome({}, {}, {})
    wanted, rows = Wanted(detail or job.tied, resumed is not None), int(groups.starts[-1])
    state = Gathered(len(groups))

    def work(first: int, stop: int) -> tuple[slice, Fields]:
        block = job.advance(first, stop, resumed and resumed.between(first, stop), wanted)
        for name, column in block.detail.items():  # at once, so that it is never held twice
            target = whole.detail.setdefault(name, np.empty(rows, column.dtype))
            target[groups.starts[first] : groups.starts[stop]] = column
        state.add(slice(first, stop), block.state)
        return slice(first, stop), block.figures

    size = min(run.BLOCK_ROWS * len(groups) // rows, job.block_groups)
    for at, figures in in_chunks(work, len(groups), size, "Deciding"):
        assign(whole.figures, at, figures, len(groups))
    whole.state.update(state.whole())
    if job.tied:
        job.decide_together(whole, resumed)
    counted = np.diff(groups.starts) + (0 if resumed is None else resumed.rows - resumed.seen)
    return Result(job, whole, beside(groups.keys, job.summarise(whole.figures, counted)), resumed)
