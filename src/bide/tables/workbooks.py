"""xlsx, xls and ods workbooks."""

import datetime
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

import polars as pl

from bide._errors import DataError
from bide._text import folded, nearest, quoted, some
from bide.tables.layout import SAMPLE, above_header, find_header, line_range, tidy, value_columns
from bide.tables.table import Reading, Table

MOST_UNPACKED = 1 << 30
MOST_CELLS = 30_000_000


def read_sheet(source: str, data: bytes, reading: Reading) -> Table:
    book, names = _open(source, data)
    if reading.sheet is not None:
        found = [name for name in names if folded(name) == folded(reading.sheet)]
        if not found:
            raise DataError(f"{source} has no sheet {quoted(reading.sheet)}. {nearest(reading.sheet, names)}")
        names = found
    if len(names) > 1:
        raise DataError(f"{source} has the sheets {some(names)}. Choose one with --sheet.")
    first, last = line_range(reading)
    rows = (_rows(book, names[0], last)[(first or 1) - 1 :] if names else []) or [[""]]
    at = 0 if first else find_header(rows[:SAMPLE])
    skip = 0 if at is None else at + 1
    body = pl.DataFrame(rows[skip:], dict.fromkeys(map(str, range(len(rows[0]))), pl.String), orient="row")
    return tidy(
        source if len(book.sheet_names) == 1 or not names else f"{source} (sheet {names[0]})",
        None if at is None else rows[at],
        body,
        lambda row: (first or 1) + skip + row,
        replace(reading, delimiter=None),
        above_header(rows, at),
    )


def sheet_names(source: str, data: bytes) -> list[str]:
    return _open(source, data)[1]


def _open(source: str, data: bytes) -> tuple[Any, list[str]]:
    """The workbook, and those of its sheets that hold numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):
            _check_size(source, zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        return book, [name for name in names if len(names) == 1 or value_columns(_rows(book, name, 50))]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, RuntimeError, EOFError) as error:
        raise DataError(f"{source} is not a workbook that can be read: {error}. Save it as CSV.") from None


def _rows(book: Any, name: str, most: int | None) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    try:
        merged = (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).merged_cell_ranges
    except MergedCellsNotSupported:  # in ods
        merged, sheet = [], book.get_sheet_by_name(name, load_merged_cells=False)
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=most)]
    # A cell merged down a column stands for each of its rows. Real ranges never overlap.
    filled: dict[int, int] = {}
    for (top, left), (bottom, right) in sorted(merged):
        if left == right and filled.get(left, -1) < top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = row[left] or rows[top][left]
            filled[left] = bottom
    return rows


def _check_size(source: str, archive: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED:
        raise DataError(f"{source} unpacks to over {MOST_UNPACKED >> 30} GB. Save the sheet as CSV.")
    for name in archive.namelist():
        if "worksheets/" in name and name.endswith(".xml"):
            # The reader lays out every cell up to the furthest, however empty the sheet is.
            xml = archive.read(name)
            letters = max(re.findall(rb' r="([A-Z]{2,3})\d', xml), key=lambda x: (len(x), x), default=b"Z")
            width = sum(26**i * (letter - 64) for i, letter in enumerate(reversed(letters)))
            last = re.match(rb"\d*", xml[xml.rfind(b'<row r="') + 8 :][:9])
            if width * int(last[0] or 0) > MOST_CELLS:  # type: ignore[index]
                raise DataError(
                    f"{source} spans over {MOST_CELLS:,} cells. Clear stray cells, or save it as CSV."
                )


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
