"""What is known about many groups, as named arrays with one entry a group."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Fields: TypeAlias = dict[str, NDArray[Any]]
"""Axis 0 is the group. A second axis is padded on the right, with NaN if it holds floats."""


def pick(fields: Fields, index: Any) -> Fields:
    """Some of the groups."""
    return {name: array[index] for name, array in fields.items()}


def assign(fields: Fields, index: Any, source: Fields, groups: int) -> None:
    """`fields[name][index] = source[name]` for each name, padding to fit `groups` and any width."""
    for name, new in source.items():
        old = fields.get(name, new[:0])
        shape = (groups, *map(max, old.shape[1:], new.shape[1:]))
        fields[name] = _padded(old, shape)
        fields[name][index] = _padded(new, (len(new), *shape[1:]))


def fields_of(records: NDArray[Any], name: str) -> Fields:
    """Views of records' numbers, under names such as "learner.mean" that do not depend on their layout."""
    return dict(_leaves(records, name))


def fill(records: NDArray[Any], name: str, index: Any, fields: Fields) -> None:
    """The reverse of `fields_of`, into `records[index]`. A field that is not given stays as it is."""
    for path, leaf in _leaves(records, name):
        if path in fields:
            leaf[index] = fields[path]


def _leaves(records: NDArray[Any], name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if records.dtype.names is None:
        yield name, records
    for part in records.dtype.names or ():
        yield from _leaves(records[part], f"{name}.{part}")


def _padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape == shape and array.flags.writeable:
        return array
    padded = np.full(shape, np.nan if array.dtype.kind == "f" else 0, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
