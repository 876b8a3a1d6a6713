"""Scheduled runs: carry each group's state from one run to the next, and count every row once.

    with saved_state(path, "track", settings) as saved:
        times = table.times(names, like=saved.reading)
        resumed = saved.resume(groups, sorted_times, sorted_columns)
        ...                                  # run each group's rows after the first resumed.seen
        saved.keep(state, table.record(times, saved.reading))
        with delivering(saved):
            ...                              # write other outputs

The file is locked throughout, and moves on only once the outputs are delivered.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Bools, Floats, Ints
from bide._errors import StateError
from bide._fields import Fields, assign, pick
from bide.engine.state import history
from bide.engine.state.file import Content, key_table, load, saving
from bide.options.spec import flag_of
from bide.prepare.groups import Groups
from bide.prepare.keys import check_spelling
from bide.tables.dates import YEARLESS
from bide.tables.writing import locked, writing_to


class Resumed(NamedTuple):
    """What earlier runs left, with one entry for each group of this input.

    Attributes:
        seen: How many of the group's leading rows in this input are already counted.
        rows: How many rows earlier runs counted; 0 for a new group.
        state: As it was kept, and NaN for a new group. Empty on the first run.
        relearnt: Whether the input is the group's whole history, with earlier rows changed. Its `seen` and
            `rows` are then 0, as for a new group, but its `state` is there for a job that keeps some of it.
        repeat: Whether no group in the whole input has anything new, so that the run repeats the last.
    """

    seen: Ints
    rows: Ints
    state: Fields
    relearnt: Bools
    repeat: bool = False

    def between(self, first: int, stop: int) -> "Resumed":
        """Groups `first` up to `stop` alone."""
        at = slice(first, stop)
        return Resumed(self.seen[at], self.rows[at], pick(self.state, at), self.relearnt[at], self.repeat)


class SavedState:
    """The content of a state file during one run."""

    def __init__(self, path: Path, content: Content) -> None:
        self.path, self.content = path, content
        self.nothing_new = False  # a repeat of part of the history, whose rows cannot be decided again

    @property
    def reading(self) -> Any:
        """How earlier runs read their tables: a `Table.record`."""
        return self.content.reading

    @property
    def keys(self) -> list[Any]:
        """Each stored group's keys, as text."""
        return self.content.keys.rows()

    def resume(
        self, groups: Groups, times: Floats | None, columns: Sequence[NDArray[Any]], relearn: bool = False
    ) -> Resumed:
        """Match the input to the history. `times` and the numeric `columns` are in the groups' order.

        Changed rows are refused, unless the job can `relearn` and the input holds the group's whole history.
        """
        self._keys = key_table(groups.keys, len(groups))
        self._places = _places(self._keys, self.content.keys)
        if (self._places < 0).any():
            for key, earlier in zip(groups.keys, self.content.keys, strict=False):
                check_spelling(key, earlier)
        before = self._stored(self.content.history, history.blank_record(len(groups)))
        seen, conflict, unclear, self._record = history.compare(before, groups.starts, times, columns)
        relearnt = conflict & relearn & history.covers(before, groups.starts, times)
        if relearnt.any():
            before = {name: array.copy() for name, array in before.items()}
            assign(before, relearnt, history.blank_record(int(relearnt.sum())), len(groups))
            seen, conflict, unclear, self._record = history.compare(before, groups.starts, times, columns)
        if unclear.any():
            raise StateError(
                f"Without a time column, bide cannot tell whether the first {_rows_of(groups, unclear)} are "
                f"new, or were counted in {self.path}. Add a column of times or row numbers, and start a new "
                "--state file."
            )
        if conflict.any() and self.reading["format"] in YEARLESS and times is not None:
            raise StateError(
                f"The rows do not continue those in {self.path}. Their dates have no year, so past New "
                "Year, give the whole history each time, unchanged."
            )
        if conflict.any():
            corrected = "give all of it" if relearn else "run all of it with a new --state file"
            raise StateError(
                f"The {_rows_of(groups, conflict)} do not continue the {before['rows'][conflict][0]} in "
                f"{self.path}: earlier rows were changed, added or removed. Give the whole history as it "
                f"was, or only later rows (up to {history.OVERLAP} may overlap), with all the rows for one "
                f"time together. If the history was corrected, {corrected}."
            )
        repeat = bool((seen == np.diff(groups.starts)).all())
        self.nothing_new = repeat and bool((seen < before["rows"]).any())
        return Resumed(seen, before["rows"], self._stored(self.content.state, {}), relearnt, repeat)

    def is_whole(self, resumed: Resumed) -> bool:
        """Whether the input holds every stored group's whole history."""
        return bool(
            (self._places >= 0).sum() == self.content.keys.height and (resumed.seen == resumed.rows).all()
        )

    def keep(self, state: Fields, reading: Any, accepted: Bools | None = None) -> None:
        """Store each group's state after its new rows. Groups absent or not `accepted` stay as they were."""
        content = self.content
        content.reading = reading
        chosen = np.arange(len(self._places)) if accepted is None else np.flatnonzero(accepted)
        places = self._places[chosen]
        new = places < 0
        places[new] = content.keys.height + np.arange(new.sum())
        content.keys = pl.concat([content.keys, self._keys[chosen[new]]], how="diagonal")
        count = content.keys.height
        if len(self._places) == count and np.array_equal(places, np.arange(count)):
            content.history, content.state = self._record, state  # the usual run, which needs no copy
        else:
            assign(content.history, places, pick(self._record, chosen), count)
            assign(content.state, places, pick(state, chosen), count)

    def _stored(self, fields: Fields, blank: Fields) -> Fields:
        """Stored fields in the order of the input's groups, with `blank` for the new ones."""
        if np.array_equal(self._places, np.arange(self.content.keys.height)):
            return fields
        known = np.flatnonzero(self._places >= 0)
        assign(blank, known, pick(fields, self._places[known]), len(self._places))
        return blank


def _places(keys: pl.DataFrame, stored: pl.DataFrame) -> Ints:
    """Where each of the keys is among the stored ones, or -1."""
    if stored.height and keys.equals(stored):
        return np.arange(keys.height)
    both = pl.concat([stored, keys], how="diagonal")
    first = both.with_row_index().select(pl.col("index").min().over(both.columns or pl.lit(0)))
    places = first["index"].to_numpy()[stored.height :].astype(np.int64)
    return np.where(places < stored.height, places, -1)


def _rows_of(groups: Groups, faulty: Bools) -> str:
    return f"rows of {groups.name(int(faulty.argmax()))}" if groups.keys.width else "rows"


@contextmanager
def saved_state(
    path: str | os.PathLike[str] | None, job: str, settings: Mapping[str, Any]
) -> Iterator[SavedState | None]:
    """Lock and load a state file, or yield None without one. `settings` are whatever the state depends on."""
    if path is None:
        yield None
        return
    path = Path(path)
    if not path.parent.is_dir():
        raise StateError(f"The folder for {path} does not exist. Create it, or choose another place.")
    asked = {"job": job} | json.loads(json.dumps(dict(settings), default=_plain))
    with ExitStack() as held:
        with writing_to(path):
            held.enter_context(locked(Path(f"{path.resolve()}.lock")))
        content = load(path) if path.exists() else Content(asked)
        for name in asked | content.settings:
            stored, given = content.settings.get(name), asked.get(name)
            if stored != given:
                flag = name if name in ("job", "keys", "measure") else flag_of(name)
                raise StateError(
                    f"{path} was made with {flag} = {_shown(stored)}, and this run has {_shown(given)}. "
                    "Use the same settings, or run the whole history with a new --state file."
                )
        yield SavedState(path, content)


def delivering(saved: SavedState | None) -> AbstractContextManager[None]:
    """Around a run's outputs. None goes out unless the state can be saved, nor is it saved unless all do."""
    return nullcontext() if saved is None else saving(saved.path, saved.content)


def _shown(value: Any) -> str:
    return "none" if value in (None, []) else json.dumps(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)
