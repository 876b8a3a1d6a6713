"""Tables that may be larger than memory, and so are read a part at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from bide._errors import DataError
from bide.tables import table as tables
from bide.tables.damage import guarded
from bide.tables.delimited import read_delimited
from bide.tables.files import read
from bide.tables.table import Reading, Table, Work

_START = 1 << 20  # bytes, which show the layout; a file that has no more is simply read


def scan_csv(path: str, reading: Reading) -> Table | None:
    """Its first part, if its first lines are UTF-8, with commas and a header, and need no tidying."""
    file = Path(path)
    if not file.is_file() or file.stat().st_size <= _START or reading.lines or reading.sheet:
        return None
    with open(file, "rb") as opened:
        start = opened.read(_START).rpartition(b"\n")[0]
    with suppress(UnicodeError, DataError, pl.exceptions.PolarsError):
        head = pl.read_csv(start, infer_schema=False)
        first = read_delimited(file.name, start.decode("utf-8-sig").replace("\r\n", "\n"), reading)
        plain = not first.notes and first.names == head.columns and first.reading.delimiter == ","
        if plain and all(first.fetch(cells.name).equals(cells) for cells in head):
            frame = pl.scan_csv(file.resolve(), infer_schema=False, glob=False)
            return _scanned(first, frame, cache(lambda: read(path, reading)))
    return None


def _scanned(like: Table, frame: pl.LazyFrame, whole: Callable[[], Table]) -> Table:
    """Each part has every column, since Polars only then refuses a row with too many fields."""

    def part(rows: pl.DataFrame, first: int = 0) -> Table:
        return replace(
            like,
            height=rows.height,
            fetch=rows.get_column,
            places=lambda row: f"line {first + row + 2}",
            notes=[],
        )

    def rest(work: Work) -> Iterator[Any]:
        first = tables.PART_ROWS
        with guarded(like.source):
            for rows in filter(len, frame.slice(first).collect_batches(chunk_size=first)):
                yield work(part(rows, first))
                first += rows.height

    return replace(part(frame.head(tables.PART_ROWS).collect(engine="streaming")), rest=rest, whole=whole)
