"""gzip, bz2, xz and zip, all under the same limits."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bide._errors import DataError, one_of
from bide._text import folded, some
from bide.tables.damage import guarded
from bide.tables.table import Reading

MOST_UNPACKED = 4 << 30
MOST_RATIO = 200  # real tables pack 3 to 30 times
ZIP = b"PK\x03\x04"
# A zip file with a password, or packed by a rare method, gives a RuntimeError.
UNPACKING_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
_PIECE = 1 << 24  # bytes unpacked between looks at the limits
_STREAMS: dict[bytes, Callable[[io.BytesIO], Iterator[bytes]]] = {
    rb"\x1f\x8b": lambda packed: _pieces(gzip.open(packed)),  # noqa: SIM115
    rb"BZh\d(1AY&SY|\x17rE8P)": lambda packed: _streams(packed, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00": lambda packed: _streams(packed, lzma.LZMADecompressor),
}
_WORKBOOK_PART = re.compile(r"xl[/\\]|content\.xml$|\[Content_Types\]")
_NO_TABLE = re.compile(
    r"(^|/)(\.[^./]|__MACOSX/|readme|licen[cs]e|thumbs\.db)|(/|\.(pdf|md|html?|ini))$", re.I
)


def unpack(source: str, data: bytes, reading: Reading) -> tuple[bytes, Reading]:
    """The file inside, or `data` if it is not packed. --sheet is used up if it chose among several."""
    packed = io.BytesIO(data)
    with guarded(source, *UNPACKING_ERRORS):
        for start, opened in _STREAMS.items():
            if re.match(start, data):
                return _limited(source, opened(packed), packed), reading
        if not data.startswith(ZIP):
            return data, reading
        archive = zipfile.ZipFile(packed)
        if any(map(_WORKBOOK_PART.match, archive.namelist())):
            return data, reading
        names = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
        if len(names) != 1:
            names = [_chosen(source, names, reading.sheet)]
            reading = replace(reading, sheet=None)
        if archive.getinfo(names[0]).flag_bits & 1:
            raise DataError(f"{source} has a password. Unpack it first.")
        return _limited(source, _pieces(archive.open(names[0])), packed), reading


def _chosen(source: str, names: list[str], wanted: str | None) -> str:
    if not names:
        raise DataError(f"{source} is a zip file with no table in it.")
    found = [name for name in names if folded(wanted or "") in map(folded, (name, name.split("/")[-1]))]
    if len(found) != 1:
        raise DataError(
            f"{source} holds {some(names)}. Which is the table? Choose one with --sheet.",
            one_of("sheet", names),
        )
    return found[0]


def _pieces(file: Any) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, _PIECE), b"")


def _streams(packed: io.BytesIO, decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Every stream. Python's own readers end quietly at padding, or at a later stream that starts damaged."""
    stream = decompressor()
    for data in iter(partial(packed.read, 1 << 16), b""):
        while data or not (stream.eof or stream.needs_input):
            if stream.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                stream = decompressor()
            yield stream.decompress(data, _PIECE)
            data = stream.unused_data
    if not stream.eof:
        raise EOFError


def _limited(source: str, pieces: Iterator[bytes], packed: io.BytesIO) -> bytes:
    unpacked = io.BytesIO()
    for piece in pieces:
        unpacked.write(piece)
        if unpacked.tell() > min(max(MOST_RATIO * packed.tell(), 100 << 20), MOST_UNPACKED):
            raise DataError(
                f"{source} unpacks to over {MOST_UNPACKED >> 30} GB, or over {MOST_RATIO} times "
                "its size. If it is a table, unpack it first."
            )
    return unpacked.getvalue()
