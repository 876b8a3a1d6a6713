"""Which of a file's rows an earlier run has seen, from a record of constant size.

Each row hashes to 64 bits and a run of rows to the sum of their hashes. The record keeps the sum for the
whole history, for its first rows and for the last input, and the last rows' own hashes. That recognises the
whole file again, the last file again, and new rows with a short overlap. Anything else cannot be told from
rewritten history, and is refused.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bide._checks import Bools, Floats, Ints
from bide.filtering.series import ranges

Record: TypeAlias = dict[str, NDArray[Any]]

OVERLAP = 64
_HEAD = 8
_WINDOW = 4


def blank_record(groups: int) -> Record:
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


def compare(
    record: Record, starts: Ints, times: Floats | None, columns: Sequence[NDArray[Any]]
) -> tuple[Ints, Bools, Bools, Record]:
    """How many leading rows of each group were seen, which groups conflict, which are unclear, and
    the new record.
    """
    first, lengths, rows = starts[:-1], np.diff(starts), record["rows"]
    owner = np.repeat(np.arange(len(first)), lengths)
    position = np.arange(starts[-1]) - first[owner]
    content = np.zeros(len(owner), np.uint64)
    for column in columns:
        content = _mix(content, column)
    hashes = _mix(content, position if times is None else times)
    sums = _Sums(hashes, starts)

    whole = (lengths >= rows) & (sums.between(0, rows) == record["digest"])
    again = (lengths >= record["input_rows"]) & (
        sums.between(0, record["input_rows"]) == record["input_digest"]
    )
    if times is None:
        # Without times, rows are new unless they look like the history with something changed.
        overlap, head = np.zeros_like(rows), np.minimum(rows, _HEAD)
        same_start = (lengths >= head) & (sums.between(0, head) == record["head_digest"])
        same_end = (lengths >= rows) & (
            2 * _tail_matches(record, hashes, starts, rows) >= np.minimum(rows, OVERLAP)
        )
        follows = ~(same_start | same_end)
    else:
        overlap = np.add.reduceat(times <= record["last_time"][owner], first)
        follows = _tail_matches(record, hashes, starts, overlap) == overlap
    seen = np.select([whole, again], [rows, record["input_rows"]], overlap)
    conflict = ~(whole | again | follows)
    if times is None:
        # Few or flat readings can repeat by chance, so a match does not show that they are the old rows.
        changes = _Sums(
            (np.diff(content, prepend=content[:1]) != 0) * (position > 0).astype(np.uint64), starts
        )
        unclear = (seen > 0) & (changes.between(0, seen) < 3) | (seen == 0) & _starts_in_tail(
            record, content, starts
        )
    else:
        unclear = np.zeros_like(conflict)
        conflict |= (seen < lengths) & (times[np.minimum(first + seen, len(times) - 1)] < record["last_time"])

    input_digest, fresh = sums.between(0, lengths), lengths - seen
    if times is None:
        hashes = _mix(content, position + (rows - seen)[owner])
        sums = _Sums(hashes, starts)
    source = fresh[:, None] + np.arange(OVERLAP)
    kept = np.take_along_axis(record["tail"], np.minimum(source, OVERLAP - 1), axis=1)
    added = hashes[np.maximum(starts[1:, None] - OVERLAP + np.arange(OVERLAP), 0)].astype(np.uint32)
    after: Record = {
        "rows": rows + fresh,
        "last_time": record["last_time"] if times is None else times[starts[1:] - 1],
        "digest": record["digest"] + sums.between(seen, lengths),
        "head_digest": record["head_digest"] + sums.between(seen, seen + np.maximum(_HEAD - rows, 0)),
        "input_rows": np.where(fresh > 0, lengths, record["input_rows"]),
        "input_digest": np.where(fresh > 0, input_digest, record["input_digest"]),
        "tail": np.where(source < OVERLAP, kept, added),
    }
    return seen, conflict, unclear, after


def _starts_in_tail(record: Record, content: NDArray[np.uint64], starts: Ints) -> Bools:
    """Whether a group's first rows, if they all differ, stand among the history's last: a sliding window."""
    head = content[np.minimum(starts[:-1, None] + np.arange(_WINDOW), len(content) - 1)]
    places = record["rows"][:, None] - OVERLAP + np.arange(OVERLAP - _WINDOW + 1)
    found = np.ones(places.shape, bool)
    for k in range(_WINDOW):
        found &= (
            _mix(head[:, k, None], places + k).astype(np.uint32) == record["tail"][:, k : k + places.shape[1]]
        )
    return found.any(axis=1) & (np.diff(np.sort(head)) != 0).all(axis=1)


class _Sums:
    """Sums of hashes, modulo 2^64, over rows counted from each group's start."""

    def __init__(self, hashes: NDArray[np.uint64], starts: Ints) -> None:
        self.total, self.starts = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)]), starts

    def between(self, first: Ints | int, stop: Ints) -> NDArray[np.uint64]:
        return (
            self.total[np.minimum(self.starts[:-1] + stop, self.starts[1:])]
            - self.total[self.starts[:-1] + first]
        )


def _tail_matches(record: Record, hashes: NDArray[np.uint64], starts: Ints, end: Ints) -> Ints:
    """How many of the rows just before `end` in each group are the history's last rows."""
    end = np.minimum(end, np.diff(starts))
    count = np.minimum(np.minimum(end, record["rows"]), OVERLAP)
    rows, _ = ranges(starts[:-1] + end - count, starts[:-1] + end)
    owner = np.repeat(np.arange(len(end)), count)
    same = record["tail"][owner, rows - (starts[:-1] + end)[owner]] == hashes[rows].astype(np.uint32)
    return np.bincount(owner[same], minlength=len(end))


def _mix(hashes: NDArray[np.uint64], column: NDArray[Any]) -> NDArray[np.uint64]:
    """Fold a column into the hashes with SplitMix64's finaliser. Saved files depend on these exact bits."""
    bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)  # one NaN, one zero
    x = hashes + bits + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
