"""Any file to a `Table`. Its first bytes say what it is, whatever its name."""

import gzip
import io
import os
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import polars as pl
from charset_normalizer import from_bytes

from bide._errors import DataError
from bide.tables.delimited import check_lines, read_delimited
from bide.tables.table import Reading, Table
from bide.tables.workbooks import read_sheet, sheet_names

MOST_UNPACKED = 4 << 30
MOST_RATIO = 200  # real tables pack 3 to 30 times
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """A file, a folder of Parquet files, or standard input for "-"."""
    reading, source = reading or Reading(), _name(path)
    try:
        if Path(path).is_dir() or (Path(path).is_file() and _starts(path) == b"PAR1"):
            return _parquet(source, parquet_files(path), reading)
        data = _bytes(path)
        if data.startswith(_WORKBOOK):
            return read_sheet(source, data, reading)
        if reading.sheet is not None:
            raise DataError(f"--sheet is for workbooks, and {source} is not one.")
        if data.startswith(b"PAR1"):
            return _parquet(source, data, reading)
        text = _text(source, data)
        del data
        if re.match(r"\s*(\[\s*)?\{", text):
            return _json_lines(source, text, reading)
        return read_delimited(source, text, reading)
    except pl.exceptions.PolarsError as error:
        raise _damaged(source, error) from None


def sheets(path: str | os.PathLike[str]) -> list[str]:
    """The sheets of a workbook; none for any other file."""
    is_workbook = Path(path).is_file() and _starts(path) in _WORKBOOK
    return sheet_names(_name(path), _bytes(path)) if is_workbook else []


def parquet_files(path: str | os.PathLike[str]) -> list[Path]:
    files = sorted(Path(path).rglob("*.parquet")) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise DataError(f"{path} is a folder with no .parquet files in it. Name a file instead.")
    return files


def _name(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else Path(path).name


def _starts(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return file.read(4)


def _bytes(path: str | os.PathLike[str]) -> bytes:
    if path != "-" and not Path(path).exists():
        raise DataError(f"There is no file {path}.")
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.open(packed) as file:
            while unpacked.write(file.read(1 << 24)):
                if unpacked.tell() > min(max(MOST_RATIO * packed.tell(), 100 << 20), MOST_UNPACKED):
                    raise DataError(
                        f"{_name(path)} unpacks to over {MOST_UNPACKED >> 30} GB, or over {MOST_RATIO} times "
                        "its size. If it is a table, unpack it first."
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(_name(path), error) from None
    return unpacked.getvalue()


def _text(source: str, data: bytes) -> str:
    check_lines(source, data)
    # Any encoding that decodes is a match. Windows-1252 decodes nearly anything, so it comes last.
    matches = from_bytes(
        data, threshold=99, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    )
    text = str(min(matches, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise DataError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252, nor Parquet or a workbook.")
    if not text or text.isspace():
        raise DataError(f"{source} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _parquet(source: str, files: list[Path] | bytes, reading: Reading) -> Table:
    frame = pl.scan_parquet(files, glob=False, hive_partitioning=isinstance(files, list) and len(files) > 1)
    names = [name for name in frame.collect_schema() if not name.startswith("__")]

    def fetch(name: str, rows: int | None = None) -> pl.Series:
        try:
            return frame.select(pl.selectors.by_name(name)).slice(0, rows).collect().to_series()
        except pl.exceptions.PolarsError as error:
            raise _damaged(source, error) from None

    height = frame.select(pl.len()).collect().item()
    return Table(source, names, height, fetch, replace(reading, delimiter=None), peek=fetch)


def _json_lines(source: str, text: str, reading: Reading) -> Table:
    data = re.sub(r'(": ?)NaN(?=\s*[,}])', r"\1null", text).encode()  # as Python's json module writes it
    if text.lstrip().startswith("["):
        raise DataError(f"{source} is one JSON array. Save it as JSON Lines, with one object on each line.")
    names = pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()
    frame = pl.read_ndjson(data, schema=dict.fromkeys(names, pl.String))
    return Table(source, names, frame.height, frame.get_column, replace(reading, delimiter=None))


def _damaged(source: str, error: Exception) -> DataError:
    return DataError(f"{source} is damaged or cut short: {str(error).splitlines()[0][:200]}.")
