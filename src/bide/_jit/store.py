"""What is kept on disk for a kernel: its compiled code, and the seconds that it has run as Python."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from types import FunctionType

from bide._jit.steps import Uses


class Store:
    """Code is read from any of the folders, so a read-only install that was warmed starts warm."""

    def __init__(self, function: FunctionType) -> None:
        self.name = f"{function.__name__}_{Uses(function).digest}"
        beside = Path(function.__code__.co_filename).parent / "__pycache__"
        own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "bide")
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        self.folders = [Path(chosen)] if chosen else [beside, own]

    def has_code(self, machine: str = "*") -> bool:
        return any(any(folder.glob(f"{self.name}.{machine}.*.nbc")) for folder in self._readable())

    def read_code(self, key: str) -> bytes | None:
        """None if it is missing, damaged or half written."""
        for folder in self.folders:
            with suppress(OSError):
                checksum, _, code = (folder / f"{self.name}.{key}.nbc").read_bytes().partition(b"\n")
                if checksum == self._checksum(key, code):
                    return code
        return None

    def write_code(self, key: str, code: bytes) -> None:
        self._writable(f"{key}.nbc").write_bytes(self._checksum(key, code) + b"\n" + code)

    def seconds(self) -> float:
        """They count only where compiled code could be kept, or every later run would compile."""
        try:
            return max(0.0, float(self._writable("spent").read_text()))
        except (OSError, ValueError):
            return 0.0

    def add_seconds(self, seconds: float) -> None:
        with suppress(OSError):
            self._writable("spent").write_text(repr(self.seconds() + seconds))

    def _readable(self) -> list[Path]:
        return [folder for folder in self.folders if os.access(folder, os.R_OK | os.X_OK)]

    def _writable(self, ending: str) -> Path:
        for folder in self.folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder / f"{self.name}.{ending}"
        raise PermissionError(f"{self.folders[-1]} cannot be written")

    def _checksum(self, key: str, code: bytes) -> bytes:
        return hashlib.sha256(f"{self.name}.{key}".encode() + code).hexdigest().encode()
