"""Scheduled runs: carry each group's state from one run to the next, and count every row once.

    with saved_state(path, "track", settings) as saved:
        times = table.times(names, like=saved.reading)
        resumed = saved.resume(groups, sorted_times, sorted_columns)
        ...                                  # run each group's rows after the first resumed.seen
        saved.keep(state, table.record(times, saved.reading))
        ...                                  # write other outputs

The file is locked throughout, and written only if the block ends without an error.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide._checks import Bools, Floats, Ints
from bide._errors import StateError
from bide._fields import Fields, assign, pick
from bide.jobs.groups import Groups
from bide.jobs.state import file as state_file
from bide.jobs.state import history
from bide.tables.dates import YEARLESS


class Resumed(NamedTuple):
    """What earlier runs left, with one entry for each group of this input.

    Attributes:
        seen: How many of the group's leading rows in this input are already counted.
        rows: How many rows earlier runs counted; 0 for a new group.
        state: As it was kept, and NaN for a new group. Empty on the first run.
    """

    seen: Ints
    rows: Ints
    state: Fields

    def between(self, first: int, stop: int) -> "Resumed":
        """Groups `first` up to `stop` alone."""
        return Resumed(self.seen[first:stop], self.rows[first:stop], pick(self.state, slice(first, stop)))


class SavedState:
    """The content of a state file during one run."""

    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self.path, self.content = path, content
        self.nothing_new = False  # a repeat of part of the history, whose rows cannot be decided again

    @property
    def reading(self) -> Any:
        """How earlier runs read their tables: a `Table.record`."""
        return self.content["reading"]

    @property
    def keys(self) -> list[Any]:
        """Each stored group's keys, as text."""
        return list(self.content["keys"])

    def resume(self, groups: Groups, times: Floats | None, columns: Sequence[NDArray[Any]]) -> Resumed:
        """Match the input to the history. `times` and the numeric `columns` are in the groups' order."""
        self._keys = groups.texts()
        place = {key: index for index, key in enumerate(map(tuple, self.content["keys"]))}
        self._stored = np.array([place.get(key, -1) for key in self._keys])
        known = np.flatnonzero(self._stored >= 0)
        record = history.blank_record(len(groups))
        state: Fields = {}
        assign(record, known, pick(self.content["history"], self._stored[known]), len(groups))
        assign(state, known, pick(self.content["state"], self._stored[known]), len(groups))
        seen, conflict, unclear, self._record = history.compare(record, groups.starts, times, columns)
        if unclear.any():
            raise StateError(
                "Without a time column, bide cannot tell whether the first "
                f"rows{f' of {groups.name(int(unclear.argmax()))}' * bool(groups.keys.width)} are new, or "
                f"were counted in {self.path}. Add a column of times or row numbers, and start a new "
                "--state file."
            )
        if conflict.any():
            at = int(conflict.argmax())
            if self.reading["format"] in YEARLESS and times is not None:
                raise StateError(
                    f"The rows do not continue those in {self.path}. Their dates have no year, so past New "
                    "Year, give the whole history each time, unchanged."
                )
            raise StateError(
                f"The rows{f' of {groups.name(at)}' if groups.keys.width else ''} do not continue the "
                f"{record['rows'][at]} in {self.path}: earlier rows were changed, added or removed. Give "
                f"the whole history as it was, or only later rows (up to {history.OVERLAP} may overlap), "
                "with all the rows for one time together. If the history was corrected, run all of it with "
                "a new --state file."
            )
        self.nothing_new = bool((seen == np.diff(groups.starts)).all() and (seen < record["rows"]).any())
        return Resumed(seen, record["rows"], state)

    def keep(self, state: Fields, reading: Any, accepted: Bools | None = None) -> None:
        """Store each group's state after its new rows. Groups absent or not `accepted` stay as they were."""
        chosen = np.arange(len(self._keys)) if accepted is None else np.flatnonzero(accepted)
        keys, places = self.content["keys"], self._stored[chosen]
        new = places < 0
        places[new] = len(keys) + np.arange(new.sum())
        keys.extend(self._keys[index] for index in chosen[new])
        assign(self.content["history"], places, pick(self._record, chosen), len(keys))
        assign(self.content["state"], places, pick(state, chosen), len(keys))
        self.content["reading"] = reading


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
    with _locked(path):
        content: dict[str, Any] = {"settings": asked, "reading": None, "keys": [], "history": {}, "state": {}}
        if path.exists():
            content = state_file.load(path)
        stored = content["settings"]
        for name, value in asked.items():
            if stored.get(name) != value:
                raise StateError(
                    f"{path} was made with {name} = {_shown(stored.get(name))}, and this run has "
                    f"{_shown(value)}. Use the same settings, or run the whole history with a new "
                    "--state file."
                )
        yield SavedState(path, content)
        state_file.save(path, content)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock

    lock = f"{path.resolve()}.lock"
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # a waiting run notices that the file has gone, and makes another
                os.unlink(lock)


def _shown(value: Any) -> str:
    return "none" if value in (None, []) else json.dumps(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)
