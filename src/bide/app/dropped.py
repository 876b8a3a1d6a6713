"""The file that was dropped in: a private copy, and the table in it."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from bide._errors import DataError
from bide.tables import Reading, Table, read
from bide.tables.files import read_arms, sheets

_LONGEST = 200  # bytes in a name; file systems allow 255


class Dropped:
    """A copy in a folder that only this user can open. A folder of Parquet files is read where it is."""

    def __init__(self, name: str, content: bytes | str | os.PathLike[str]) -> None:
        self.name = plain_name(name)
        self._folder = tempfile.TemporaryDirectory(prefix="bide-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name, self.name)
        self._held: tuple[tuple[Reading, bool], Table] | None = None
        try:
            if isinstance(content, bytes):
                self.path.write_bytes(content)
            elif Path(content).is_dir():
                self.path = Path(content).resolve()
            else:
                shutil.copyfile(content, self.path)
        except OSError as error:
            self.close()
            raise DataError(f"Could not open {self.name}: {error.strerror or 'it is not a file'}.") from None

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, reading: Reading, as_arms: bool = False) -> Table:
        """Read again only if the way of reading has changed. Several sheets may be read `as_arms`."""
        if (held := self._held) is None or held[0] != (reading, as_arms):
            table = read_arms([self.path], reading)[0] if as_arms else read(self.path, reading)
            held = self._held = (reading, as_arms), replace(table, fetch=cache(table.fetch))
        return held[1]

    @cached_property
    def sheets(self) -> list[str]:
        return sheets(self.path, Reading())

    def without_folder(self, message: str) -> str:
        return message.replace(self._folder.name + os.sep, "")

    def close(self) -> None:
        self._held = None
        self._folder.cleanup()


def plain_name(name: str) -> str:
    """The last part of a name that a browser sent, which can then lead nowhere but to a file of its own."""
    last = PureWindowsPath(name).name
    last = "".join(
        letter if letter.isprintable() or (letter.isspace() and letter > "~") else "_" for letter in last
    )
    last = last.encode()[-_LONGEST:].decode(errors="ignore")
    return last if last.strip(". -") else "data"
