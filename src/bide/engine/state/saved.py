"""Scheduled runs: carry each group's state from one run to the next, and count every row once.

    with saved_state(job, spec) as saved:
        resumed = saved.resume(keys, entries)
        ...                                  # run each group's rows after the first resumed.seen
        saved.keep(state, data, accepted)
        with delivering(saved):
            ...                              # write other outputs

The file is locked throughout, and moves on only once the outputs are delivered.
"""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Ints
from bide._errors import StateError
from bide._fields import Fields, assign, pick
from bide.engine.state import history
from bide.engine.state.file import Content, key_table, load, saving
from bide.engine.state.history import Entries
from bide.options.spec import flag_of
from bide.prepare.groups import as_before, check_spelling, name_of, places_among
from bide.prepare.prepared import Prepared
from bide.tables.dates import YEARLESS
from bide.tables.writing import locked, writing_to

_NAMED = 3  # groups in one sentence


class Resumed(NamedTuple):
    """What earlier runs left, with one entry for each group of this input.

    Attributes:
        seen: How many of the group's leading rows in this input are already counted.
        rows: How many rows earlier runs counted; 0 for a new group.
        state: As it was kept, and NaN for a new group. Empty on the first run.
        known: Whether the group starts from that state.
        relearnt: Whether the input is the group's whole history, with earlier rows changed. Its `seen` and
            `rows` are then 0, as for a new group.
        refused: Whether earlier rows have changed, and the input is only a part of the history.
    """

    seen: Ints
    rows: Ints
    state: Fields
    known: Bools
    relearnt: Bools = np.zeros(0, bool)
    refused: Bools = np.zeros(0, bool)

    def between(self, first: int, stop: int) -> "Resumed":
        """Groups `first` up to `stop` alone, as far as a step needs them."""
        at = slice(first, stop)
        return Resumed(self.seen[at], self.rows[at], pick(self.state, at), self.known[at])

    def only(self, going_on: Bools) -> "Resumed":
        """With the other groups to be learnt from their first rows."""
        return self._replace(seen=self.seen * going_on, rows=self.rows * going_on)


class SavedState:
    """The content of a state file during one run."""

    def __init__(self, path: Path, content: Content) -> None:
        self.path, self.content = path, content
        self.repeat = False  # whether no group in the input has anything new
        self.nothing_new = False  # a repeat of part of the history, whose rows cannot be decided again
        self.counted = ""  # sentences on the rows that earlier runs had seen

    @property
    def reading(self) -> Any:
        """How earlier runs read their tables: a `Table.record`."""
        return self.content.reading

    def resume(
        self, keys: pl.DataFrame, entries: Entries, whole_history: str = "", apart: bool = False
    ) -> Resumed:
        """Match the input to the history. Changed rows are refused, unless a group's whole history is here.

        Where there is a reason why the `whole_history` is needed, each group is learnt afresh. If the
        groups stand `apart`, one with changed rows is refused by itself.
        """
        stored, count = self.content.keys, len(entries.starts) - 1
        if stored.height and stored.width != keys.width:  # a wide table brings keys of its own
            raise StateError(
                f"The series in {self.path} are named by {stored.width} of the columns, and this run's by "
                f"{keys.width}. Keep to the same --by and --value, or start a new --state file."
            )
        self._keys = key_table(keys, count)
        self._places = _places(self._keys, stored)
        if (self._places < 0).any():
            for key, earlier in zip(keys, stored, strict=False):
                check_spelling(as_before(key, earlier) if key.dtype == pl.String else key, earlier)
        blank = history.blank_record(count)
        if entries.rows is not None:
            blank["counted"] = np.zeros(count, np.int64)
        before = self._stored(self.content.history, deepcopy(blank))
        entries = entries.settled(before["last_time"])
        counted, covered = before.get("counted", before["rows"]), history.covers(before, entries)
        if whole_history and not covered.all():
            raise StateError(
                f"The {_rows_of(keys, ~covered)} lack some that earlier runs counted. {whole_history}, "
                "so give the whole history each time."
            )
        seen, conflict, unclear, self._record = history.compare(before, entries)
        # Rows that were refused would be missing from between the history and any that only follow them.
        conflict |= (before.get("refused", 0) == 1) & (seen == 0)
        relearnt = covered & (conflict | (bool(whole_history) & (before["rows"] > 0)))
        if relearnt.any():
            before = deepcopy(before)
            assign(before, relearnt, pick(blank, relearnt), count)
            seen, _, unclear, self._record = history.compare(before, entries)
        self._refused = conflict = conflict & ~relearnt
        self._record.pop("refused", None)
        if unclear.any():
            raise StateError(
                f"Without a time column, bide cannot tell whether the first {_rows_of(keys, unclear)} are "
                f"new, or were counted in {self.path}. Add a column of times or row numbers, and start a new "
                "--state file."
            )
        if conflict.any() and self.reading["format"] in YEARLESS and entries.times is not None:
            raise StateError(
                f"The rows do not continue those in {self.path}. Their dates have no year, so past New "
                "Year, give the whole history each time, unchanged."
            )
        if conflict.all() if apart else conflict.any():
            raise StateError(
                f"The {_rows_of(keys, conflict)} do not continue the {counted[conflict][0]} in "
                f"{self.path}: earlier rows were changed, added or removed. Give the whole history as it "
                f"was, or only later rows (up to {history.OVERLAP} may overlap), with all the rows for one "
                f"time together. If the history was corrected, give all of it."
            )
        seen = np.where(conflict, np.diff(entries.starts), seen)
        old, every = entries.first(seen), np.repeat(~conflict, np.diff(entries.starts))
        given = entries.counted(every)
        if entries.rows is not None:
            self._record["counted"] = before["counted"] + given - entries.counted(old)
        # Cells of many rows are made anew as rows come, so a difference in them shows no change in the rows.
        regrouped = relearnt & ((given > np.diff(entries.starts)) | bool(whole_history))
        if regrouped.any():
            old |= entries.leading(np.where(regrouped, counted, 0))
        self.counted = _counted(entries.in_table(old & every), entries.in_table(every))
        self.counted += _afresh(keys, np.flatnonzero(relearnt & ~regrouped))
        self.repeat = bool((seen == np.diff(entries.starts)).all())
        self.nothing_new = self.repeat and bool((seen < before["rows"]).any())
        state = self._stored(self.content.state, {})
        return Resumed(seen, before["rows"], state, self._places >= 0, relearnt, conflict)

    def is_whole(self, resumed: Resumed) -> bool:
        """Whether the input holds every stored group's whole history."""
        return bool(
            (self._places >= 0).sum() == self.content.keys.height and (resumed.seen == resumed.rows).all()
        )

    def keep(self, state: Fields, data: Prepared, accepted: pl.Series | None) -> None:
        """Store each group's state after its new rows. Groups absent or not `accepted` stay as they were."""
        content = self.content
        content.reading, content.shared = data.reading, data.shared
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
        if self._refused.any() or "refused" in content.history:
            known = self._places >= 0
            assign(content.history, self._places[known], {"refused": self._refused[known] * 1.0}, count)

    def _stored(self, fields: Fields, blank: Fields) -> Fields:
        """Stored fields in the order of the input's groups, with `blank` for the new ones."""
        if np.array_equal(self._places, np.arange(self.content.keys.height)):
            return fields
        known = np.flatnonzero(self._places >= 0)
        assign(blank, known, pick(fields, self._places[known]), len(self._places))
        return blank


def _places(keys: pl.DataFrame, stored: pl.DataFrame) -> Ints:
    """Where each of the keys is among the stored ones, or -1."""
    if not stored.height:
        return np.full(keys.height, -1)
    return np.arange(keys.height) if keys.equals(stored) else places_among(keys, stored)


def _rows_of(keys: pl.DataFrame, faulty: Bools) -> str:
    return f"rows of {name_of(keys, int(faulty.argmax()))}" if keys.width else "rows"


def _counted(seen: int, given: int) -> str:
    new = f"{given - seen:,} {'is' if given - seen == 1 else 'are'} new"
    return f" Earlier runs had counted {seen:,} of these rows; {new}." * (seen > 0)


def _afresh(keys: pl.DataFrame, changed: Ints) -> str:
    names = [name_of(keys, int(group)) for group in changed[:_NAMED]]
    more = f" and {len(changed) - _NAMED:,} more" * (len(changed) > _NAMED)
    whose = f" of {'; '.join(names)}{more}" * bool(keys.width)
    return f" Earlier rows{whose} had changed, so that history was learnt afresh." * bool(names)


@contextmanager
def saved_state(job: Any, spec: Any) -> Iterator[SavedState | None]:
    """Lock and load a state file, or yield None without one. It must have the job's settings."""
    if (path := spec.written.get("state")) is None:
        yield None
        return
    path = Path(path)
    if not path.parent.is_dir():
        raise StateError(f"The folder for {path} does not exist. Create it, or choose another place.")
    asked = {"job": job.name} | json.loads(json.dumps(job.settings(spec), default=_plain))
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
    match value:
        case [int() | float() as amount, int() | float() as days]:  # a length of time
            return f"{amount * days:g}d"
    return "none" if value in (None, []) else json.dumps(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)
