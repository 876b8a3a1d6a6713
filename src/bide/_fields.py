"""What is known about many groups, as named arrays with one entry a group."""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Fields: TypeAlias = dict[str, NDArray[Any]]
"""Axis 0 is the group. A second axis is padded on the right, with NaN if it holds floats.

Where padding would be most of a field, it is `packed` instead. Treat fields as read-only: one that is the
same for every group may be stored once.
"""

_PACKED = np.dtype("<f8")
_BLANKS = {"f": np.nan, "O": None}


def pick(fields: Fields, index: Any) -> Fields:
    """Some of the groups."""
    return {name: array[index] for name, array in fields.items()}


def assign(fields: Fields, index: Any, source: Fields, groups: int) -> None:
    """`fields[name][index] = source[name]` for each name, padding to fit `groups` and any width."""
    for name, new in source.items():
        old = fields.get(name, new[:0])
        shape = (groups, *map(max, old.shape[1:], new.shape[1:]))
        fields[name] = _padded(old, shape)
        fields[name][index] = new if new.ndim == 1 else _padded(new, (len(new), *shape[1:]))


class Gathered:
    """Fields that arrive block by block, from any thread, and are never held twice."""

    def __init__(self, groups: int) -> None:
        self._groups, self._lock = groups, threading.Lock()
        self._varied: Fields = {}
        self._uniform: dict[str, list[tuple[slice, NDArray[Any]]]] = {}

    def add(self, at: slice, block: Fields) -> None:
        block = {name: compact(array) for name, array in block.items()}
        with self._lock:
            for name, array in block.items():
                if is_compact(array):
                    self._uniform.setdefault(name, []).append((at, array))
                else:
                    assign(self._varied, at, {name: array}, self._groups)

    def whole(self) -> Fields:
        fields = self._varied
        for name, parts in self._uniform.items():
            entries = {array[:1].tobytes() for _, array in parts}
            if len(entries) == 1 and sum(len(array) for _, array in parts) == self._groups:
                fields[name] = np.broadcast_to(parts[0][1][:1], self._groups)
            else:
                for at, array in parts:
                    assign(fields, at, {name: array}, self._groups)
        return dict(sorted(fields.items()))


def compact(array: NDArray[Any]) -> NDArray[Any]:
    """The same array. If every group has the same number, to the last bit, that is held once."""
    if array.ndim != 1 or len(array) < 2 or array.dtype.kind not in "fiub" or is_compact(array):
        return array
    bits = array.view(f"u{array.itemsize}")
    if bits[0] == bits[-1] and (bits == bits[0]).all():
        return np.broadcast_to(array[:1].copy(), array.shape)
    return array


def is_compact(array: NDArray[Any]) -> bool:
    return array.strides == (0,) and len(array) > 1


def packed(numbers: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """A field with the next `lengths[i]` floats for group i, as bytes, or None if it has none."""
    field, some = np.full(len(lengths), None), np.flatnonzero(lengths)
    data, ends = numbers.astype(_PACKED).tobytes(), (_PACKED.itemsize * np.cumsum(lengths[some])).tolist()
    field[some] = np.fromiter((data[first:stop] for first, stop in pairwise([0, *ends])), object)
    return field


def unpacked(field: NDArray[Any]) -> NDArray[Any]:
    """The numbers of a `packed` field, group after group."""
    return np.frombuffer(b"".join(filter(None, field.tolist())), _PACKED)


def fields_of(records: NDArray[Any], name: str) -> Fields:
    """Views of records' numbers, under names such as "learner.mean" that do not depend on their layout."""
    return dict(_leaves(records, name))


def fill(records: NDArray[Any], name: str, index: Any, fields: Fields) -> None:
    """The reverse of `fields_of`, into `records[index]`. Whatever is not given stays as it is."""
    for path, leaf in _leaves(records, name):
        if path in fields:
            leaf[(index, *map(slice, fields[path].shape[1:]))] = fields[path]


def trimmed(fields: Fields) -> Fields:
    """Without the columns on the right that hold only padding."""
    used = {name: np.flatnonzero(~np.isnan(x).all(axis=0)) for name, x in fields.items() if x.ndim > 1}
    return fields | {name: fields[name][:, : at.max(initial=0) + 1] for name, at in used.items()}


def _leaves(records: NDArray[Any], name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if records.dtype.names is None:
        yield name, records
    for part in records.dtype.names or ():
        yield from _leaves(records[part], f"{name}.{part}")


def _padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape == shape and array.flags.writeable:
        return array
    padded = np.full(shape, _BLANKS.get(array.dtype.kind, 0), array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
