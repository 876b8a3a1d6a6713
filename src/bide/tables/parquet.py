"""Parquet and Feather files, and folders of Parquet files as pyarrow and Dask read them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from bide._errors import DataError
from bide.tables.cells import at_offset
from bide.tables.damage import guarded
from bide.tables.table import Reading, Table

PARQUET = b"PAR1"
FEATHER = b"ARROW1\0\0"
ARROW_STREAM = b"\xff\xff\xff\xff"
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
# pandas stores a period as a count of these. Those of rarer kinds stay counts, which at least are in order.
_PERIODS = {"h": "h", "D": "d", "W-SUN": "w", "M": "mo", "Q-DEC": "q", "Y-DEC": "y"}


class Part(NamedTuple):
    """A file, and the keys that folders such as store=007 give to its rows."""

    file: Path | bytes
    keys: dict[str, str | None]


def starts(path: str | os.PathLike[str], mark: bytes | tuple[bytes, ...]) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(8).startswith(mark)


def parts_of(path: str | os.PathLike[str]) -> list[Part]:
    """The files in a folder, with part.2 before part.10. Names that start with _ or . are not data."""
    top = Path(path).resolve()
    if not top.exists():
        raise DataError(f"There is no file {path}.")
    if not top.is_dir():
        return [Part(top, {})]
    parts = list(_walk(top, {}, set()))
    if not parts:
        raise DataError(f"{path} is a folder with no .parquet files in it. Name a file instead.")
    return parts


def read_parts(source: str, parts: Sequence[Part], reading: Reading) -> Table:
    with scanning(source):
        frame = stacked([scan(part) for part in parts])
        names = frame.collect_schema().names()
        height = frame.select(pl.len()).collect().item()

    def batch(wanted: Sequence[str], rows: int | None = None, first: int = 0) -> pl.DataFrame:
        with scanning(source):
            return frame.select(pl.selectors.by_name(wanted)).slice(first, rows).collect()

    def fetch(name: str, rows: int | None = None, first: int = 0) -> pl.Series:
        return batch([name], rows, first).to_series()

    return Table(source, names, height, fetch, replace(reading, delimiter=None), peek=fetch, batch=batch)


@contextmanager
def scanning(source: str) -> Iterator[None]:
    """Needed around any use of `scan`. Polars panics at a zone such as +09:30 unless told to let it by."""
    with guarded(source, OSError, json.JSONDecodeError):
        before = os.environ.get(_ANY_ZONE)
        os.environ[_ANY_ZONE] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_ANY_ZONE]
            else:
                os.environ[_ANY_ZONE] = before


def stacked(frames: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    """A column that some files lack is missing in their rows."""
    return pl.concat(frames, how="diagonal_relaxed")


def scan(part: Part) -> pl.LazyFrame:
    file = part.file
    if isinstance(file, bytes) and not file.startswith(PARQUET):
        frame = (pl.read_ipc if file.startswith(FEATHER) else pl.read_ipc_stream)(file).lazy()
    else:
        frame = _with_ranges(pl.scan_parquet(file, glob=False, hive_partitioning=False), file)
    schema = frame.collect_schema()
    for name, kind in schema.items():
        if (plain := _plain(pl.selectors.by_name(name).as_expr(), kind)) is not None:
            frame = frame.with_columns(plain.alias(name))
        if _UNNAMED_INDEX.fullmatch(name) and not kind.is_numeric():
            own = "index" if kind in (pl.String, pl.Categorical) else "time"
            frame = frame if own in frame.collect_schema() else frame.rename({name: own})
    keys = [pl.lit(key, pl.String).alias(name) for name, key in part.keys.items() if name not in schema]
    return frame.with_columns(keys).drop(pl.selectors.matches(f"^{_UNNAMED_INDEX.pattern}$"))


def _walk(folder: Path, keys: dict[str, str | None], seen: set[Path]) -> Iterator[Part]:
    for path in sorted(folder.iterdir(), key=_in_number_order):
        # Links may lead to one file twice, or round in a circle.
        if path.name.startswith(("_", ".")) or path.resolve() in seen:
            continue
        seen.add(path.resolve())
        if path.is_dir():
            name, is_key, key = map(unquote, path.name.partition("="))
            yield from _walk(path, keys | {name: None if key == _NO_KEY else key} if is_key else keys, seen)
        elif path.suffix.lower() in (".parquet", ".parq", ".pq") or starts(path, PARQUET):
            yield Part(path, keys)


def _in_number_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _with_ranges(frame: pl.LazyFrame, file: Path | bytes) -> pl.LazyFrame:
    """pandas stores an index of evenly spaced whole numbers, such as years, only in the file's notes.

    A slice or a partition of the table keeps those notes, though they no longer say which rows it has.
    """
    for index in json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and str(index["name"]) not in frame.collect_schema():
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == frame.select(pl.len()).collect().item():
                column = pl.int_range(values.start, values.stop, values.step)
                frame = frame.select(column.alias(str(index["name"])), pl.all())
    return frame


def _plain(cells: pl.Expr, kind: pl.DataType) -> pl.Expr | None:
    """The cells in an ordinary type, if theirs is not one."""
    if kind in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    if isinstance(kind, pl.Datetime) and kind.time_zone and kind.time_zone[0] in "+-":
        return at_offset(cells, kind.time_zone)
    if isinstance(kind, pl.Extension) and kind.ext_name() == "pandas.period":
        counts = cells.ext.storage()
        unit = _PERIODS.get(json.loads(kind.ext_metadata() or "{}").get("freq"))
        start = pl.datetime(1969, 12, 22) if unit == "w" else pl.datetime(1970, 1, 1)
        return start.dt.offset_by(counts.cast(pl.String) + unit) if unit else counts
    return None
