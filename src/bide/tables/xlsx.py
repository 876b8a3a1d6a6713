"""What the workbook reader does not report, taken from the file itself."""

import io
import re
import zipfile

from bide._errors import DataError

MOST_UNPACKED = 1 << 30
MOST_CELLS = 30_000_000
# Stands for a formula with no saved value. It is a number, so that its column is still seen to hold numbers.
UNSAVED = "1.23456789e-299"

_FILLED = rb"[^>]*(?<!/)>(?!</(?:\w+:)?c>)"  # the rest of a cell's tag, if the cell has more than a format
_FORMULA = rb"<c( r=\"\w+\")?([^>]*)(?<!/)>\s*<f(?: [^>]*)?(?:/>|>[^<]*</f>)\s*(<v ?/>|<v>0?</v>)?\s*</c>"
# The start of an xls file's settings, then the record that says which year day counts start from.
_XLS_1904 = re.compile(rb"\x09\x08\x10\x00\x00\x06\x05\x00.{0,4000}?\x22\x00\x02\x00([\0\1])\x00", re.S)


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
