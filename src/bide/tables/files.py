"""Any file to a `Table`. Its first bytes say what it is, whatever its name."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from bide._errors import DataError
from bide.tables.damage import damaged, guarded
from bide.tables.delimited import check_lines, read_delimited
from bide.tables.forks import check_fork
from bide.tables.packed import ZIP, unpack
from bide.tables.parquet import ARROW_STREAM, FEATHER, PARQUET, Part, parts_of, read_parts, starts
from bide.tables.table import Reading, Table
from bide.tables.workbooks import read_sheet, sheet_names

_WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")
# With more code pages than these, short Western files come out garbled.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251"]


def read(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """A file, a folder of Parquet files, or standard input for "-"."""
    check_fork()
    reading, source = reading or Reading(), _name(path)
    if Path(path).is_dir() or starts(path, PARQUET):
        return read_parts(source, parts_of(path), reading)
    data, reading = unpack(source, _bytes(path), reading)
    if data.startswith(_WORKBOOK):
        return read_sheet(source, data, reading)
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
    with guarded(source):
        return (_json_lines if re.match(r"\s*\{", text) else read_delimited)(source, text, reading)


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
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(source, error) from None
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
