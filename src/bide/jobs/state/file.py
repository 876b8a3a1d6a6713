"""The saved-state format: versioned JSON with a checksum. docs/scheduled.md describes it."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bide._errors import StateError
from bide.tables.writing import atomic

FORMAT, VERSION = "bide-state", 1
_TYPES = ("<f8", "<i8", "<u8", "<u4", "|b1")


def load(path: Path) -> dict[str, Any]:
    """The file's content, with its arrays decoded."""
    way_out = "Restore it from a backup, or run the whole history with a new --state file."
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise KeyError("format")
        version = int(content["version"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise StateError(f"{path} is damaged, or is not a bide state file. {way_out}") from None
    if version > VERSION:
        raise StateError(
            f"{path} has format version {version}, and this bide reads up to {VERSION}. Upgrade bide."
        )
    if content.pop("checksum", None) != _checksum(content):
        raise StateError(f"{path} is damaged: its checksum does not match. {way_out}")
    for part in ("history", "state"):
        content[part] = {name: _decode(**array) for name, array in content[part].items()}
    return content


def save(path: Path, content: dict[str, Any]) -> None:
    content = {"format": FORMAT, "version": VERSION, **content}
    for part in ("history", "state"):
        content[part] = {name: _encode(array) for name, array in sorted(content[part].items())}
    data = json.dumps(content | {"checksum": _checksum(content)}).encode() + b"\n"
    if not path.exists() or path.read_bytes() != data:
        with atomic(path) as temporary:
            Path(temporary).write_bytes(data)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _encode(array: NDArray[Any]) -> dict[str, Any]:
    """Bytes rather than digits: exact to the last bit, NaN included, and always the same length."""
    kind = array.dtype.newbyteorder("<").str
    array = array.astype(kind if kind in _TYPES else "<f8")
    return {
        "type": array.dtype.str,
        "shape": array.shape,
        "base64": base64.b64encode(array.tobytes()).decode(),
    }


def _decode(**array: Any) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(array["base64"]), array["type"]).reshape(array["shape"])
