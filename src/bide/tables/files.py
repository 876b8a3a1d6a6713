"""Any file to a `Table`. Its first bytes say what it is, whatever its name."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from bide._errors import DataError
from bide._text import folded
from bide.tables import table as tables
from bide.tables.damage import check_fork, guarded
from bide.tables.delimited import check_lines, read_delimited
from bide.tables.layout import line_range
from bide.tables.packed import ZIP, unpack
from bide.tables.parquet import ARROW_STREAM, FEATHER, PARQUET, Part, parts_of, read_parts, starts
from bide.tables.table import Reading, Table, Work
from bide.tables.workbooks import read_sheet, sheet_names

_WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")
# With more code pages than these, short Western files come out garbled.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251"]
_DOCUMENTS = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"\{\\rtf|\xd0\xcf\x11\xe0.*W\0o\0r\0d\0D\0o\0c|PK\x03\x04.*word/document\.xml": "a document",
    rb"PK\x03\x04.*ppt/presentation\.xml": "a presentation",
    rb"(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "a web page or XML",
}

_START = 1 << 20  # bytes, which show the layout; a file that has no more is simply read

ARM = "arm"
TWO_TABLES = (
    "If one says who was assigned and the other what happened, give only the first, and the second as "
    "--outcomes."
)


def read(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """A file, a folder of Parquet files, or standard input for "-"."""
    check_fork()
    reading, source = reading or Reading(), _name(path)
    if Path(path).is_dir() or starts(path, PARQUET):
        return read_parts(source, parts_of(path), reading)
    data, reading = unpack(source, _bytes(path), reading)
    for start, kind in _DOCUMENTS.items():
        if re.match(start, data[:_START], re.DOTALL | re.IGNORECASE):
            raise DataError(f"{source} is {kind}, not a table. Save or export the table as CSV or xlsx.")
    if data.startswith(_WORKBOOK):
        return _headed(partial(read_sheet, source, data), reading)
    if reading.sheet is not None:
        raise DataError(f"--sheet is for workbooks, and {source} is not one.")
    if data.startswith((PARQUET, FEATHER, ARROW_STREAM)):
        return read_parts(source, [Part(data, {})], reading)
    text = _text(source, data)
    if re.match(r"\s*\[\s*[{\]]", text):
        text = _array_as_lines(source, text)
    else:
        check_lines(source, data)
    del data
    parse = _json_lines if re.match(r"\s*\{", text) else read_delimited
    with guarded(source):
        return _headed(partial(parse, source, text), reading)


def _headed(parse: Callable[[Reading], Table], reading: Reading) -> Table:
    """The header is the row that holds the names asked for."""
    table = parse(reading)
    asked = set(map(folded, reading.asked))
    line = max((line for line, row in table.skipped.items() if asked <= set(map(folded, row))), default=0)
    if not line or line_range(reading)[0] or all(map(table.has, asked)):
        return table
    table = parse(replace(reading, lines=f"{line}{reading.lines or ':'}"))
    return replace(table, notes=[f"took the names from line {line}", *table.notes])


def sheets(path: str | os.PathLike[str], reading: Reading) -> list[str]:
    """The sheets of a workbook; none for any other file."""
    if not starts(path, _WORKBOOK):
        return []
    data, _ = unpack(_name(path), _bytes(path), reading)
    return sheet_names(_name(path), data) if data.startswith(_WORKBOOK) else []


def _name(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else Path(path).name


def _bytes(path: str | os.PathLike[str]) -> bytes:
    if path != "-" and not Path(path).exists():
        raise DataError(f"There is no file {path}.")
    return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()


def _text(source: str, data: bytes) -> str:
    matches = from_bytes(data, threshold=99, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    text = str(min(matches, key=_preference, default="\0"))
    if "\0" in text:
        raise DataError(
            f"{source} is not text in UTF-8, UTF-16, Windows-1252 or Windows-1251. Save it as UTF-8 CSV."
        )
    if not text or text.isspace():
        raise DataError(f"{source} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _preference(match: CharsetMatch) -> tuple[bool, int]:
    """The order listed. A code page decodes nearly anything, so it goes last if the library finds a mess."""
    return match.encoding.startswith("cp") and match.chaos > 0.1, _ENCODINGS.index(match.encoding)


def _array_as_lines(source: str, text: str) -> str:
    with guarded(source, ValueError, RecursionError):
        rows = json.loads(text)
    if not rows:
        raise DataError(f"{source} has no rows of data.")
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


def _json_lines(source: str, text: str, reading: Reading) -> Table:
    text = re.sub(r'(": ?)NaN(?=\s*[,}])', r"\1null", text)  # as Python's json module writes it
    data = text.encode(errors="replace")
    schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
    names = schema.names()
    frame = pl.read_ndjson(data, schema=dict.fromkeys(names, pl.String))
    if frame.height == 1 and any(kind.is_nested() for kind in schema.dtypes()):
        raise DataError(
            f'{source} is one JSON object. Save an object for each row, as orient="records" does.'
        )
    return Table(source, names, frame.height, frame.get_column, replace(reading, delimiter=None))


# Tables that may be larger than memory, and so are read a part at a time.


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
    like = replace(like, places=lambda row: f"line {row + 2}")

    def rest(work: Work) -> Iterator[Any]:
        first = tables.PART_ROWS
        with guarded(like.source):
            for rows in filter(len, frame.slice(first).collect_batches(chunk_size=first)):
                yield work(like.part(first, rows.height, rows.get_column))
                first += rows.height

    head = frame.head(tables.PART_ROWS).collect(engine="streaming")
    return replace(like.part(0, head.height, head.get_column), rest=rest, whole=whole)


# A sheet or a file for each arm of an experiment, as one long table.


def read_arms(paths: Sequence[str | os.PathLike[str]], reading: Reading) -> tuple[Table, list[str]]:
    """The table, with a column `ARM`, and the arms' names. One plain file or sheet has neither."""
    if len(paths) > 1:
        labels = [Path(path).name.split(".")[0] for path in paths]
        labels = labels if len(set(labels)) == len(labels) else list(map(str, paths))
        return _stack([read(path, reading) for path in paths], labels), labels
    names = sheets(paths[0], reading)
    if reading.sheet is not None:
        names = [] if folded(reading.sheet) in map(folded, names) else reading.sheet.split(",")
    if len(names) < 2:
        return read(paths[0], reading), []
    table = _stack([read(paths[0], replace(reading, sheet=name)) for name in names], names)
    return replace(table, source=f"{Path(paths[0]).name} (sheets {', '.join(names)})"), names


def _stack(tables: list[Table], labels: list[str]) -> Table:
    source = " and ".join(t.source for t in tables)
    shared = [name for name in tables[0].names if all(folded(name) in map(folded, t.names) for t in tables)]
    if not shared or len(set(labels)) < len(labels):
        raise DataError(f"{source} must be different, with the same columns. {TWO_TABLES}")
    starts = np.cumsum([0, *map(len, tables)])

    def fetch(name: str) -> pl.Series:
        if name == ARM:
            return pl.Series(labels).gather(np.repeat(np.arange(len(tables)), np.diff(starts)))
        columns = [table.cells(name) for table in tables]
        alike = len({cells.dtype for cells in columns}) == 1
        return pl.concat(cells if alike else cells.cast(pl.String) for cells in columns)

    def places(row: int) -> str:
        i = int(np.searchsorted(starts, row, "right")) - 1
        return f"{tables[i].places(row - int(starts[i]))} of {labels[i]}"

    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    names = [ARM, *(name for name in shared if folded(name) != ARM)]
    table = Table(source, names, int(starts[-1]), fetch, tables[0].reading, places, notes=notes)
    return replace(table, from_1904=all(t.from_1904 for t in tables))
