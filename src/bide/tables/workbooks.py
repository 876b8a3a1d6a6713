"""xlsx, xls and ods workbooks."""

import datetime
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

import polars as pl

from bide._errors import DataError, one_of
from bide._text import folded, nearest, quoted, some
from bide.tables.damage import guarded
from bide.tables.layout import SAMPLE, find_header, line_range, tidy, value_columns
from bide.tables.packed import UNPACKING_ERRORS
from bide.tables.table import Reading, Table

MOST_UNPACKED = 1 << 30
MOST_CELLS = 30_000_000
# Stands for a formula with no saved value. It is a number, so that its column is still seen to hold numbers.
UNSAVED = "1.23456789e-299"

_FILLED = rb"[^>]*(?<!/)>(?!</(?:\w+:)?c>)"  # the rest of a cell's tag, if the cell has more than a format
_FORMULA = rb"<c( r=\"\w+\")?([^>]*)(?<!/)>\s*<f(?: [^>]*)?(?:/>|>[^<]*</f>)\s*(<v ?/>|<v>0?</v>)?\s*</c>"
# The start of an xls file's settings, then the record that says which year day counts start from.
_XLS_1904 = re.compile(rb"\x09\x08\x10\x00\x00\x06\x05\x00.{0,4000}?\x22\x00\x02\x00([\0\1])\x00", re.S)


# What the workbook reader does not report, taken from the file itself.


def prepared(source: str, data: bytes) -> bytes:
    """The workbook with `UNSAVED` in each formula never worked out. Refuses one that is too large."""
    if not data.startswith(b"PK"):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED:
        raise DataError(f"{source} unpacks to over {MOST_UNPACKED >> 30} GB. Save the sheet as CSV.")
    # Some programs save 0 for every formula, and ask the spreadsheet to work them out when it opens the file.
    zeros_unsaved = _is_set(archive, b"fullCalcOnLoad")

    def mark(cell: re.Match[bytes]) -> bytes:
        place, rest, value = cell.groups(b"")
        saved = not zeros_unsaved if b"0" in value else b't="str"' in rest  # a formula may give empty text
        return cell[0] if saved else b"<c%s><v>%s</v></c>" % (place, UNSAVED.encode())

    changed = {}
    for name in archive.namelist():
        if "worksheets/" in name and name.endswith(".xml"):
            xml = archive.read(name)
            _check_span(source, xml)
            if b"<f" in xml and (marked := re.sub(_FORMULA, mark, xml)) != xml:
                changed[name] = marked
    if not changed:
        return data
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return file.getvalue()


def counts_from_1904(data: bytes) -> bool:
    if data.startswith(b"PK"):
        return _is_set(zipfile.ZipFile(io.BytesIO(data)), b"date1904")
    found = _XLS_1904.search(data)
    return found is not None and found[1] == b"\1"


def _is_set(archive: zipfile.ZipFile, setting: bytes) -> bool:
    settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    return bool(re.search(setting + rb"=.(1|true)", settings))


def _check_span(source: str, xml: bytes) -> None:
    """The reader lays out every cell up to the furthest that holds anything, however empty the sheet is."""
    columns = re.finditer(rb' r="([A-Z]{2,3})\d' + _FILLED, xml)
    letters = max((found[1] for found in columns), key=lambda name: (len(name), name), default=b"Z")
    width = sum(26**i * (letter - 64) for i, letter in enumerate(reversed(letters)))
    # Even a sheet of full width is within the limit until its rows have four digits.
    rows = re.finditer(rb' r="[A-Z]+(\d{4,12})' + _FILLED, xml)
    if width * max((int(found[1]) for found in rows), default=0) > MOST_CELLS:
        raise DataError(f"{source} spans over {MOST_CELLS:,} cells. Clear stray cells, or save it as CSV.")


def read_sheet(source: str, data: bytes, reading: Reading) -> Table:
    book, names = _open(source, data)
    if reading.sheet is not None:
        found = [name for name in book.sheet_names if folded(name) == folded(reading.sheet)]
        if not found:
            raise DataError(f"{source} has no sheet {quoted(reading.sheet)}. {nearest(reading.sheet, names)}")
        names = found
    if len(names) > 1:
        raise DataError(
            f"{source} has the sheets {some(names)}. Choose one with --sheet.", one_of("sheet", names)
        )
    first, last = line_range(reading)
    rows = (_rows(source, book, names[0], last)[(first or 1) - 1 :] if names else []) or [[""]]
    at = 0 if first else find_header(rows[:SAMPLE])
    skip = 0 if at is None else at + 1
    body = pl.DataFrame(rows[skip:], dict.fromkeys(map(str, range(len(rows[0]))), pl.String), orient="row")
    table = tidy(
        source if len(book.sheet_names) == 1 or not names else f"{source} (sheet {names[0]})",
        rows[: at or 0],
        None if at is None else rows[at],
        body,
        lambda row: (first or 1) + skip + row,
        replace(reading, delimiter=None),
    )
    if any(UNSAVED in row for row in rows):
        table = _refusing_unsaved(table)
    return replace(table, from_1904=counts_from_1904(data))


def sheet_names(source: str, data: bytes) -> list[str]:
    return _open(source, data)[1]


def _open(source: str, data: bytes) -> tuple[Any, list[str]]:
    """The workbook, and those of its sheets that are visible and hold numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    with guarded(source, CalamineError, *UNPACKING_ERRORS):
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(prepared(source, data)))
        except PasswordError:
            raise DataError(f"{source} has a password. Save it without one, or as CSV.") from None
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    return book, [name for name in names if len(names) == 1 or value_columns(_rows(source, book, name, 50))]


def _rows(source: str, book: Any, name: str, most: int | None) -> list[list[str]]:
    from python_calamine import CalamineError, MergedCellsNotSupported

    with guarded(source, CalamineError, ValueError, OverflowError, OSError):
        try:
            merged = (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).merged_cell_ranges
        except MergedCellsNotSupported:  # in ods
            merged, sheet = [], book.get_sheet_by_name(name, load_merged_cells=False)
        cells = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    rows = [list(map(_text, row)) for row in cells]
    # A cell merged down a column stands for each of its rows. Real ranges never overlap.
    filled: dict[int, int] = {}
    for (top, left), (bottom, right) in sorted(merged):
        if left == right and filled.get(left, -1) < top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = row[left] or rows[top][left]
            filled[left] = bottom
    return rows


def _refusing_unsaved(table: Table) -> Table:
    """A formula with no saved value matters only in a column that is used."""

    def fetch(name: str) -> pl.Series:
        cells = table.fetch(name)
        if cells.dtype == pl.String and (row := cells.index_of(UNSAVED)) is not None:
            raise DataError(
                f"{table.source}, {table.places(row)}, has a formula with no saved value under "
                f"{quoted(name)}. Open the workbook in a spreadsheet, recalculate it and save it."
            )
        return cells

    return replace(table, fetch=fetch, peek=lambda name, rows, first: table.fetch(name).slice(first, rows))


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error's value is its text, such as #REF!
