"""Which of a file's rows an earlier run has seen, from a record of constant size.

Each row hashes to 64 bits and a run of rows to the sum of their hashes. The record keeps the sum for the
whole history, for its first rows and for the last input, and the last rows' own hashes. That recognises the
whole file again, the last file again, and new rows with a short overlap. Anything else cannot be told from
rewritten history, which is refused or learnt afresh.

Rows without times are new unless they repeat the whole history or the last input. With a row for each user, a
day may be split between runs if rows have timestamps, and an overlap must be in time order.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bide._checks import Bools, Floats, Ints
from bide._fields import Fields
from bide.filtering.series import ranges

Hashes: TypeAlias = NDArray[np.uint64]

OVERLAP = 64
_HEAD = 8
_WINDOW = 4


class Entries(NamedTuple):
    """What saved state counts: rows, or cells of them. Group i is entries `starts[i]` up to `starts[i + 1]`.

    Attributes:
        times: In order; None if the table has none. A cell's is that of its first row, and `ends` its last's.
        columns: The numbers by which an entry is known.
        rows: How many a cell holds, and `places` the first of them. A control's stand in several groups.
        final: How many of each group's are, if its last may yet be filled in.
    """

    starts: Ints
    times: Floats | None
    columns: Sequence[NDArray[Any]]
    rows: Floats | None = None
    ends: Floats | None = None
    places: Floats | None = None
    final: Ints | None = None

    def settled(self, last_time: Floats) -> "Entries":
        """Those that are final, and any others that earlier runs counted, up to their `last_time`."""
        if self.final is None:
            return self
        first, times = self.starts[:-1], self.times
        old = 0 if times is None else _count(times <= np.repeat(last_time, np.diff(self.starts)), self.starts)
        at, starts = ranges(first, first + np.maximum(self.final, old))
        return Entries(starts, None if times is None else times[at], [column[at] for column in self.columns])

    def counted(self, chosen: Bools) -> Ints:
        """How many rows each group's chosen entries hold."""
        total = np.cumsum(np.r_[0, chosen if self.rows is None else chosen * self.rows.astype(np.int64)])
        return np.diff(total[self.starts])

    def first(self, count: Ints) -> Bools:
        """The first so many of each group."""
        return np.arange(self.starts[-1]) < np.repeat(self.starts[:-1] + count, np.diff(self.starts))

    def leading(self, rows: Ints) -> Bools:
        """Those that hold only the first so many rows of each group."""
        total = np.cumsum(np.r_[0, np.ones(self.starts[-1]) if self.rows is None else self.rows])
        return total[1:] <= np.repeat(total[self.starts[:-1]] + rows, np.diff(self.starts))

    def in_table(self, chosen: Bools) -> int:
        """How many of the table's rows the chosen entries hold."""
        if self.rows is None or self.places is None:
            return int(chosen.sum())
        return int(self.rows[chosen][np.unique(self.places[chosen], return_index=True)[1]].sum())

    @property
    def last_times(self) -> Floats:
        """Minus infinity for a group with no entry."""
        times = np.r_[self.times if self.ends is None else self.ends, -np.inf]
        return np.where(np.diff(self.starts) > 0, np.maximum.reduceat(times, self.starts[:-1]), -np.inf)


class Match(NamedTuple):
    """How each group's rows stand to its history."""

    seen: Ints  # how many of its leading rows are already counted
    conflict: Bools
    unclear: Bools
    record: Fields  # with the new rows added


def blank_record(groups: int) -> Fields:
    """The record of groups that no run has seen."""
    return {
        "rows": np.zeros(groups, np.int64),
        "last_time": np.full(groups, -np.inf),
        "digest": np.zeros(groups, np.uint64),
        "head_digest": np.zeros(groups, np.uint64),
        "input_rows": np.zeros(groups, np.int64),
        "input_digest": np.zeros(groups, np.uint64),
        "tail": np.zeros((groups, OVERLAP), np.uint32),
    }


def compare(record: Fields, entries: Entries) -> Match:
    starts, times, columns = entries[:3]
    first, lengths, rows = starts[:-1], np.diff(starts), record["rows"]
    position = np.arange(starts[-1]) - np.repeat(first, lengths)
    content = reduce(_mix, columns, np.zeros(len(position), np.uint64))
    given = _RowHashes(_mix(content, position if times is None else times), starts)
    whole = given.begin_with(rows, record["digest"])
    again = given.begin_with(record["input_rows"], record["input_digest"])
    old = np.zeros(len(position), bool) if times is None else times <= np.repeat(record["last_time"], lengths)
    overlap = _count(old, starts)
    seen = np.select([whole, again], [rows, record["input_rows"]], overlap)
    if times is None:
        # Without times, rows are new unless they look like the history with something changed.
        same_start = given.begin_with(np.minimum(rows, _HEAD), record["head_digest"])
        same_end = (lengths >= rows) & (2 * given.tail_matches(record, rows) >= np.minimum(rows, OVERLAP))
        conflict = ~(whole | again) & (same_start | same_end)
        # Few or flat readings can repeat by chance, so a match does not show that they are the old rows.
        changes = _RowHashes((content != np.roll(content, 1)).astype(np.uint64), starts).sum(1, seen)
        unclear = np.where(seen > 0, changes < 3, _starts_in_tail(record, content, starts)) & (lengths > 0)
        placed = _RowHashes(_mix(content, position + np.repeat(rows - seen, lengths)), starts)
        return Match(seen, conflict, unclear, _extended(record, seen, given, placed))
    follows = given.tail_matches(record, overlap) == overlap
    goes_back = (seen < lengths) & (times.take(first + seen, mode="clip") < record["last_time"])
    conflict = ~(whole | again | follows) | goes_back
    after, some = _extended(record, seen, given, given), lengths > 0  # a variant may have no rows tonight
    after["last_time"] = np.where(some, entries.last_times, record["last_time"])
    after["first_time"] = np.where(
        whole & some, times.take(first, mode="clip"), record.get("first_time", np.nan)
    )
    return Match(seen, conflict, np.zeros_like(conflict), after)


def covers(record: Fields, entries: Entries) -> Bools:
    """Whether each group has at least as many rows as its history, over the same time."""
    starts, times, counted = entries.starts, entries.times, record.get("counted", record["rows"])
    if times is None:
        return np.greater_equal(entries.counted(np.ones(starts[-1], bool)), counted)
    old = entries.counted(times <= np.repeat(record["last_time"], np.diff(starts)))
    # Older files did not keep the first time.
    begins = ~(times.take(starts[:-1], mode="clip") > record.get("first_time", np.nan))
    return np.logical_and(old >= counted, begins & (entries.last_times >= record["last_time"]))


def _count(chosen: Bools, starts: Ints) -> Ints:
    """How many of each group's rows are chosen."""
    return np.diff(np.searchsorted(np.flatnonzero(chosen), starts))


class _RowHashes:
    """A hash for each row, with rows counted from each group's start."""

    def __init__(self, hashes: Hashes, starts: Ints) -> None:
        self.hashes, self.starts, self.lengths = hashes, starts, np.diff(starts)
        self._total = np.cumsum(np.concatenate([np.zeros(1, np.uint64), hashes]))

    def sum(self, first: Ints | int, stop: Ints) -> Hashes:
        """Modulo 2^64."""
        at = self.starts[:-1]
        return self._total[at + np.minimum(stop, self.lengths)] - self._total[at + first]

    def begin_with(self, count: Ints, digest: Hashes) -> Bools:
        return (self.lengths >= count) & np.equal(self.sum(0, count), digest)

    def tail_matches(self, record: Fields, end: Ints) -> Ints:
        """How many of the rows just before `end` are the history's last rows."""
        end = np.minimum(end, self.lengths)
        count, stop = np.minimum(np.minimum(end, record["rows"]), OVERLAP), self.starts[:-1] + end
        rows, _ = ranges(stop - count, stop)
        owner = np.repeat(np.arange(len(end)), count)
        same = record["tail"][owner, rows - stop[owner]] == self.hashes[rows].astype(np.uint32)
        return np.bincount(owner[same], minlength=len(end))


def _extended(record: Fields, seen: Ints, given: _RowHashes, placed: _RowHashes) -> Fields:
    """The record after the new rows. Undated rows hash by position: in the input, and in the history."""
    fresh = given.lengths - seen
    return record | {
        "rows": record["rows"] + fresh,
        "digest": record["digest"] + placed.sum(seen, given.lengths),
        "head_digest": record["head_digest"] + placed.sum(seen, seen + np.maximum(_HEAD - record["rows"], 0)),
        "input_rows": np.where(fresh > 0, given.lengths, record["input_rows"]),
        "input_digest": np.where(fresh > 0, given.sum(0, given.lengths), record["input_digest"]),
        "tail": _shifted(record["tail"], placed, fresh),
    }


def _shifted(tail: NDArray[np.uint32], rows: _RowHashes, fresh: Ints) -> NDArray[np.uint32]:
    """Each tail, with the group's last `fresh` rows pushed in from the right."""
    last = rows.hashes.astype(np.uint32).take(rows.starts[1:, None] + np.arange(-OVERLAP, 0), mode="clip")
    source = fresh[:, None] + np.arange(OVERLAP)
    return np.where(source < OVERLAP, np.take_along_axis(tail, source % OVERLAP, axis=1), last)


def _starts_in_tail(record: Fields, content: Hashes, starts: Ints) -> Bools:
    """Whether a group's first rows, if they all differ, stand among the history's last: a sliding window."""
    head = content.take(starts[:-1, None] + np.arange(_WINDOW), mode="clip")
    places = record["rows"][:, None] - OVERLAP + np.arange(OVERLAP - _WINDOW + 1)
    found = np.ones(places.shape, bool)
    for k in range(_WINDOW):
        hashes = _mix(head[:, k, None], places + k).astype(np.uint32)
        found &= hashes == record["tail"][:, k : k + places.shape[1]]
    return found.any(axis=1) & (np.diff(np.sort(head)) != 0).all(axis=1)


def digest(columns: Sequence[NDArray[Any]]) -> Floats:
    """A hash of each row, in the bits that a float holds."""
    return (reduce(_mix, columns, np.zeros(len(columns[0]), np.uint64)) >> np.uint64(11)).astype(float)


def _mix(hashes: Hashes, column: NDArray[Any]) -> Hashes:
    """Fold a column into the hashes with SplitMix64's finaliser. Saved files depend on these exact bits."""
    bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)  # one NaN, one zero
    x = hashes + bits + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
