"""What the page asks and is told, free of any web framework."""

import io
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from bide._errors import BideError, Choice, DataError, ModelError
from bide._text import printable
from bide._words import count
from bide.app import recipes
from bide.app.curve import Curve, curve_of
from bide.app.dropped import Dropped
from bide.app.form import SPECS, Options, filled
from bide.app.grouping import NUMBER, group_table
from bide.app.loading import Loaded, with_detail
from bide.jobs.guessing import Suggestion, suggest
from bide.jobs.plan.job import plan_for
from bide.jobs.track.job import TRACK
from bide.options.spec import TableSpec
from bide.prepare.source import reading_of
from bide.reports.page import page
from bide.reports.texts import text_of
from bide.tables import Reading
from bide.tables.writing import write_delimited

_DRAWING = threading.Lock()  # Matplotlib's settings are the whole process's
_KEPT = 2  # loaded jobs: the answer's and its curve's
_PREVIEW_ROWS = 8
_PREVIEW_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class Read:
    """What is in the file; or else a `problem`, with any `choices` that settle it."""

    line: str = ""
    columns: list[str] = field(default_factory=list)
    preview: pl.DataFrame = field(default_factory=pl.DataFrame)
    problem: str | None = None
    choices: tuple[Choice, ...] = ()


@dataclass(frozen=True, eq=False)
class Answer:
    """A job's `result` and its words; or else a `problem`, with any `choices` that settle it."""

    job: str
    options: dict[str, Any]
    result: Any = None
    headline: str = ""
    reasons: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    read: str = ""
    problem: str | None = None
    choices: tuple[Choice, ...] = ()

    @cached_property
    def groups(self) -> pl.DataFrame | None:
        """The most urgent first, with each one's number under "#". None unless there are several."""
        if self.result is None or self.job == "plan" or self.result.summary.height == 1:
            return None
        return group_table(self.result)

    @property
    def first_group(self) -> int | None:
        """The table's top row. A backtest has none to start on: its verdict is of all the series."""
        return None if self.groups is None or self.job == "backtest" else int(self.groups[NUMBER][0])

    def detailed(self, group: int | None = None) -> Any:
        """The result, with the detail that a picture of this group needs: by default, the most urgent."""
        if self.job != "track" or self.result.path:
            return self.result
        return with_detail(
            self.result, int(text_of(self.job).by_urgency(self.result)[0] if group is None else group)
        )


class Desk:
    """One tab's file, and its last answer. Calls may come from any thread, and take turns."""

    def __init__(self) -> None:
        self.read = Read()
        self.last: Answer | None = None
        self._file: Dropped | None = None
        self._reading: Reading | None = None
        self._loaded: list[Loaded] = []  # the last used first
        self._curve: tuple[Options, Curve] | None = None
        self._lock = threading.RLock()

    @property
    def name(self) -> str | None:
        return None if self._file is None else self._file.name

    def open(self, name: str, content: bytes | str | os.PathLike[str]) -> Read:
        """Take a file in place of the last. A path must never come from the browser."""
        with self._lock:
            self.close()
            try:
                self._file = Dropped(name, content)
            except BideError as error:
                self.read = Read(**self._refusal(error))
                return self.read
            return self.reread({})

    def reread(self, options: Options) -> Read:
        """With those of the options that say how to read a file. `answer` does this too."""
        with self._lock:
            try:
                asked = {name: options.get(name) for name in Reading.__dataclass_fields__}
                if (reading := reading_of(TableSpec(**filled("track", asked)))) != self._reading:
                    self.read, self._reading = self._looked_at(reading), reading
            except BideError as error:
                self.read, self._reading = Read(**self._refusal(error)), None
            return self.read

    @property
    def suggestion(self) -> Suggestion | None:
        """The likeliest job and its options, or None if the file has not been read."""
        return self._suggested(None)

    def suggested(self, job: str) -> dict[str, Any]:
        """Starting options for a job that the user has turned to."""
        found = self._suggested(job)
        return found.options if found else {}

    def answer(self, job: str, options: Options) -> Answer:
        """Bad input is never raised: it is the answer's `problem`."""
        with self._lock:
            given: dict[str, Any] = {}
            try:
                given = filled(job, options)
                self.last = _worded(job, given, self._result(job, given))
            except BideError as error:
                self.last = Answer(job, given, **self._refusal(error))
            except MemoryError:
                self._loaded.clear()
                self.last = Answer(
                    job, given, problem="This needs more memory than there is. Use fewer rows."
                )
            return self.last

    def curve(self, options: Options) -> Curve | None:
        """For a track's or a backtest's options, whatever their switch cost; None without an answer."""
        with self._lock:
            try:
                asked = filled("track", {**options, "switch_cost": 0, "revisions": None, "current": None})
                if self._curve is None or self._curve[0] != asked:
                    loaded = self._load("track", asked)
                    self._curve = asked, curve_of(loaded.at(asked), loaded.data)
            except BideError:
                return None
            return self._curve[1] if self._curve[1].points else None

    def changes(self) -> bytes:
        """As CSV: the changes for track, what --out writes for other jobs, and a plan's figures."""
        answer, file = self._answered(), io.BytesIO()
        result = answer.result
        if answer.job == "plan":
            frame = result.summary
        else:
            frame = TRACK.changes(result) if answer.job == "track" else with_detail(result).rows()[0]
        write_delimited(frame, file)
        return file.getvalue()

    def report(self) -> str:
        """The HTML that --report writes."""
        with self._lock:
            answer, command = self._answered(), self.command()
        result = answer.result if answer.job == "plan" else with_detail(answer.result)
        with _DRAWING:
            return page(result, command)

    def command(self) -> str:
        return recipes.command(*self._recipe())

    def python(self) -> str:
        return recipes.python(*self._recipe())

    def close(self) -> None:
        """Forget the file, and delete its copy."""
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file = self._reading = self._curve = self.last = None
            self._loaded.clear()
            self.read = Read()

    @property
    def _dropped(self) -> Dropped:
        if self._file is None:
            raise DataError("There is no file yet. Drop one in, or pick an example.")
        return self._file

    def _suggested(self, job: str | None) -> Suggestion | None:
        with self._lock, suppress(BideError):
            if self._reading is not None:
                return suggest(self._dropped.table(self._reading), job)
        return None

    def _looked_at(self, reading: Reading) -> Read:
        table = self._dropped.table(reading)
        names = list(dict.fromkeys(table.names))
        preview = {}
        for name in names[:_PREVIEW_COLUMNS]:
            with suppress(BideError, pl.exceptions.PolarsError):  # such as lists, which no job reads
                preview[name] = table.head(name, _PREVIEW_ROWS).cast(pl.String)
        size = f"{table.source} has {count(len(table), 'row')} and {count(len(table.names), 'column')}"
        line = "; ".join([size, *(str(note).rstrip(".") for note in table.notes)]) + "."
        return Read(printable(line), names, pl.DataFrame(preview))

    def _result(self, job: str, options: dict[str, Any]) -> Any:
        if job == "plan":
            return plan_for(SPECS[job](**options))
        self.reread(options)
        return self._load(job, options).decided(options)

    def _load(self, job: str, options: Options) -> Loaded:
        found = next((each for each in self._loaded if each.fit(job, options)), None)
        found = found or Loaded.of(job, options, self._dropped)
        self._loaded = [found, *(each for each in self._loaded if each is not found)][:_KEPT]
        return found

    def _refusal(self, error: BideError) -> dict[str, Any]:
        message = str(error) if self._file is None else self._file.without_folder(str(error))
        return {"problem": message, "choices": error.choices}

    def _answered(self) -> Answer:
        if self.last is None or self.last.result is None:
            raise ModelError("There is no answer yet.")
        return self.last

    def _recipe(self) -> tuple[str, str | None, Options]:
        answer = self._answered()
        return answer.job, None if answer.job == "plan" else self.name, answer.options


def _worded(job: str, options: dict[str, Any], result: Any) -> Answer:
    text = text_of(job)
    reasons = text.reasons(result) if _explained(job, result) else []
    headline, read = printable(text.headline(result)), printable(result.read)
    return Answer(
        job,
        options,
        result,
        headline,
        _shown(reasons),
        _shown(result.notices),
        read,
        choices=getattr(result, "choices", ()),
    )


def _explained(job: str, result: Any) -> bool:
    """Separate experiments have only their table. The variants of one have reasons too."""
    if job != "stop" or result.summary.height == 1:
        return True
    return not result.spec.by


def _shown(lines: Iterable[str]) -> list[str]:
    return [printable(line) for line in lines if line]
