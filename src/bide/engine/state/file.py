"""A state file's content, as JSON or as Parquet. docs/scheduled.md lists the parts.

An array whose entries are all one number holds it once. In Parquet, such arrays and empty ones have no
column: they stand in the metadata, under "bide-state". A ragged one is a binary column of little-endian
doubles, and the checksum covers all the file's other bytes.
"""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._errors import StateError
from bide._fields import Fields, compact, is_compact, packed, unpacked
from bide.engine.state.migrations import from_version_1, from_version_2
from bide.tables.writing import atomic

FORMAT, VERSION = "bide-state", 3
_PARTS = ("history", "state")
_SEAL = b"sha256:"
_UNSEALED = b"0" * 64
_ROW_GROUP = 4096  # the writer holds a few of these at once, so small ones keep it lean
_COLUMNS_AT_ONCE = 24  # and so the reader
_BYTES_AT_ONCE = 2**18  # of a checksum: they stay in the cache
_KNOTS = re.compile(r"(learner\.seasons\.\d)\.(values|counts)")


@dataclass
class Content:
    """What a state file holds. `keys`, `history` and `state` have one row a group, in the same order.

    `shared` is what the groups have learnt from each other, if anything.
    """

    settings: dict[str, Any]
    reading: Any = None
    keys: pl.DataFrame = field(default_factory=pl.DataFrame)
    history: Fields = field(default_factory=dict)
    state: Fields = field(default_factory=dict)
    shared: Fields = field(default_factory=dict)


def key_table(columns: Iterable[pl.Series], groups: int) -> pl.DataFrame:
    """Keys as text, named by position, so that a group is the same in a CSV as in a Parquet file."""
    texts = (column.cast(str).alias(f"key.{place}") for place, column in enumerate(columns))
    return pl.DataFrame(height=groups).with_columns(*texts)


def load(path: Path) -> Content:
    try:
        with path.open("rb", buffering=0) as file:
            # Not by the file's name, because version 1 was JSON under any name.
            version, content = _read_parquet(file) if file.read(4) == b"PAR1" else _read_json(path)
        if version == 1:
            content.settings, content.state = from_version_1(content.settings, content.state)
        if version <= 2:
            from_version_2(content.settings, content.history, content.state)
        _pack_seasons(content.state)
        return content
    except StateError as error:
        raise StateError(f"{path} {error}") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise StateError(f"{path} {_damaged(', or is not a bide state file')}") from None


@contextmanager
def saving(path: Path, content: Content) -> Iterator[None]:
    """The new file is written before the block, and replaces the old only if that ends without an error."""
    header = {"format": FORMAT, "version": VERSION, "settings": content.settings, "reading": content.reading}
    if content.shared:
        header["shared"] = {name: _encode(array) for name, array in sorted(content.shared.items())}
    write = _write_parquet if path.suffix.lower() == ".parquet" else _write_json
    state = {name: compact(array) for name, array in content.state.items()}
    with atomic(path) as temporary:
        write(temporary, header, replace(content, state=state))
        yield


def _pack_seasons(state: Fields) -> None:
    """Older files padded every series' seasons to the longest."""
    for name, array in state.items():
        if array.ndim == 2 and (season := _KNOTS.fullmatch(name)):
            used = np.arange(array.shape[1]) < state[f"{season[1]}.knots"][:, None]
            state[name] = packed(array[used], used.sum(axis=1))


def _write_json(path: Path, header: dict[str, Any], content: Content) -> None:
    whole = header | {"keys": content.keys.rows()} | {part: getattr(content, part) for part in _PARTS}
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for piece in _pieces(whole):
            digest.update(piece)
            file.write(piece)
        file.seek(-1, os.SEEK_CUR)  # back over the closing brace
        file.write(f', "checksum": "{digest.hexdigest()}"}}\n'.encode())


def _pieces(value: Any, name: str = "") -> Iterator[bytes]:
    """`json.dumps(value, sort_keys=True)` with arrays encoded, a little at a time."""
    if isinstance(value, np.ndarray):
        value = _encode(value)
    # Such text is nearly all of the file, and nothing in it needs escaping.
    if name == "base64" and isinstance(value, str):
        yield from (b'"', value.encode(), b'"')
    elif isinstance(value, dict) and name not in ("settings", "reading"):
        yield b"{"
        for place, key in enumerate(sorted(value)):
            yield f"{', ' * (place > 0)}{json.dumps(key)}: ".encode()
            yield from _pieces(value[key], key)
        yield b"}"
    else:
        yield json.dumps(value, sort_keys=True).encode()


def _read_json(path: Path) -> tuple[int, Content]:
    whole = json.loads(path.read_text("utf-8-sig"))
    _check_version(whole)
    stated, digest = whole.pop("checksum", None), hashlib.sha256()
    for piece in _pieces(whole):
        digest.update(piece)
    _check_sum(stated, digest.hexdigest())
    # Each text is freed once it is an array.
    history, state = ({name: _decode(whole[part].pop(name)) for name in list(whole[part])} for part in _PARTS)
    keys = key_table(map(pl.Series, zip_longest(*whole["keys"])), len(whole["keys"]))
    content = Content(whole["settings"], whole["reading"], keys, history, state, _shared(whole))
    return whole["version"], content


def _shared(header: dict[str, Any]) -> Fields:
    return {name: _decode(array) for name, array in header.get("shared", {}).items()}


def _encode(array: NDArray[Any]) -> dict[str, Any]:
    """Bytes rather than digits: exact to the last bit, NaN included, and always the same length."""
    if array.dtype == object:
        numbers = unpacked(array)
        lengths = np.array([len(entry or b"") // numbers.itemsize for entry in array.tolist()], np.uint32)
        return _encode(numbers) | {"lengths": _encode(lengths)}
    numbers = array[:1] if is_compact(array) else array
    numbers = numbers.astype(array.dtype.newbyteorder("<"), copy=False)
    text = base64.b64encode(numbers.tobytes()).decode()
    return {"type": numbers.dtype.str, "shape": array.shape, "base64": text}


def _decode(array: dict[str, Any]) -> NDArray[Any]:
    numbers = np.frombuffer(base64.b64decode(array["base64"]), array["type"])
    if "lengths" in array:
        return packed(numbers, _decode(array["lengths"]))
    return np.broadcast_to(numbers, array["shape"]) if len(numbers) == 1 else numbers.reshape(array["shape"])


def _write_parquet(path: Path, header: dict[str, Any], content: Content) -> None:
    columns = content.keys.get_columns()
    header = header | {"keys": content.keys.columns, "groups": content.keys.height}
    for part in _PARTS:
        header[part] = {}
        for name, array in sorted(getattr(content, part).items()):
            if is_compact(array) or not array.size:
                header[part][name] = _encode(array)
                continue
            header[part][name] = {"type": array.dtype.name, "shape": array.shape}
            column = pl.Series(array.tolist(), dtype=pl.Binary) if array.dtype == object else pl.Series(array)
            columns.append(column.alias(f"{part}.{name}"))
    metadata = {FORMAT: json.dumps(header), "checksum": (_SEAL + _UNSEALED).decode()}
    with path.open("rb+", buffering=0) as file:
        pl.DataFrame(columns).write_parquet(
            file, compression="lz4", statistics=False, row_group_size=_ROW_GROUP, metadata=metadata
        )
        place, checksum = _seal(file)
        file.seek(place)
        file.write(checksum)


def _read_parquet(file: BinaryIO) -> tuple[int, Content]:
    place, checksum = _seal(file)
    file.seek(place)
    _check_sum(file.read(len(checksum)), checksum)
    file.seek(0)
    header = json.loads(pl.read_parquet_metadata(file)[FORMAT])
    _check_version(header)
    keys = key_table(_columns(file, header["keys"]), header["groups"])
    content = Content(header["settings"], header["reading"], keys, shared=_shared(header))
    for part in _PARTS:
        arrays, fields = header[part], getattr(content, part)
        stored = [name for name, array in arrays.items() if "base64" not in array and all(array["shape"])]
        for name, column in zip(stored, _columns(file, [f"{part}.{name}" for name in stored]), strict=True):
            fields[name] = np.asarray(column, arrays[name]["type"]).reshape(arrays[name]["shape"])
        fields |= {name: _decode({"base64": ""} | x) for name, x in arrays.items() if name not in fields}
    return header["version"], content


def _columns(file: BinaryIO, names: list[str]) -> Iterator[pl.Series]:
    for first in range(0, len(names), _COLUMNS_AT_ONCE):
        file.seek(0)
        yield from pl.read_parquet(file, columns=names[first : first + _COLUMNS_AT_ONCE])


def _seal(file: BinaryIO) -> tuple[int, bytes]:
    """Where a Parquet file's checksum stands, and what it should be: that of all the other bytes.

    It is found without parsing, because a Parquet reader can crash on a damaged file.
    """
    with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        if (label := data.rfind(_SEAL, 0)) < 0:
            raise KeyError("checksum")
    place, digest = label + len(_SEAL), hashlib.sha256()
    file.seek(0)
    for first in range(0, place, _BYTES_AT_ONCE):
        digest.update(file.read(min(_BYTES_AT_ONCE, place - first)))
    file.seek(place + len(_UNSEALED))
    digest.update(file.read())
    return place, digest.hexdigest().encode()


def _check_version(header: dict[str, Any]) -> None:
    if header["format"] != FORMAT:
        raise KeyError("format")
    if (version := int(header["version"])) > VERSION:
        raise StateError(f"has format version {version}, and this bide reads up to {VERSION}. Upgrade bide.")


def _check_sum(stated: object, found: object) -> None:
    if stated != found:
        raise _damaged(": its checksum does not match")


def _damaged(detail: str) -> StateError:
    return StateError(
        f"is damaged{detail}. Restore it from a backup, or run the whole history with a new --state file."
    )
