"""Files written whole or not at all."""

import glob
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import polars as pl

from bide._errors import DataError

_FORMULA = r"^(\s*(?:[=@]|[+-].*[^\d.,eE+\-%].*)|[\t\r])"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Runs take turns through this lock file, which is gone afterwards."""
    from filelock import FileLock

    with FileLock(path):
        try:
            yield
        finally:
            with suppress(OSError):  # a waiting run notices that the file has gone, and makes another
                path.unlink()


@contextmanager
def writing_to(place: str | os.PathLike[str]) -> Iterator[None]:
    """One message for whatever the system refuses."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise DataError(f"Could not write {place}: {cause}.") from None


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary file, whose content goes to `path` if the block ends without an error."""
    target = Path(path)
    with writing_to(path), _to_stream(target) if _is_stream(target) else _replacing(target.resolve()) as file:
        yield file


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    # Short enough for any file system, at four bytes a letter.
    stem = f".{target.name[:50]}" + f"{zlib.crc32(os.fsencode(target.name)):x}" * (len(target.name) > 50)
    with locked(target.with_name(f"{stem}.lock")):
        # No other run is writing now, so these were left by one that was killed.
        for stale in target.parent.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 8}.tmp"):
            with suppress(PermissionError):
                stale.unlink()
        temporary = target.with_name(f"{stem}.{uuid.uuid4().hex[:8]}.tmp")
        try:
            temporary.touch()
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(temporary, target)
        except (OSError, pl.exceptions.ComputeError):
            # Polars blames the format for a full disk. If that is the cause, this raises it in plain words.
            with open(temporary, "ab") as file:
                file.write(bytes(1 << 16))
            raise
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def _to_stream(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (temporary := Path(folder, "out"))
        # Writing through the descriptor itself keeps its place in a file that the shell opened.
        descriptor = _descriptor(path)
        with (
            open(path if descriptor is None else os.dup(descriptor), "wb") as stream,
            open(temporary, "rb") as file,
        ):
            shutil.copyfileobj(file, stream)


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor must be written to, never replaced."""
    return path.exists() and (not path.is_file() or _descriptor(path) is not None)


def _descriptor(path: Path) -> int | None:
    """The descriptor that the path names, or the standard output or error if it leads there."""
    if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def check_outputs(inputs: list[str], outputs: Mapping[str, str | None]) -> None:
    """Refuse, before any work, outputs that would overwrite an input or each other, or have no folder."""
    taken = [("the input", Path("/dev/stdin" if path == "-" else path)) for path in inputs]
    for flag, path in ((flag, Path(path)) for flag, path in outputs.items() if path is not None):
        if str(path) == "-":
            raise DataError(f"{flag} needs a file's name. To print for a program, use --json.")
        if not path.resolve().parent.is_dir():
            raise DataError(
                f"The folder for {flag} {path} does not exist. Create it, or choose another place."
            )
        if flag in ("--out", "--changes") and path.suffix.lower() in (".xlsx", ".xls", ".gz", ".json"):
            raise DataError(f"{flag} cannot write {path.suffix} files. Use .csv, .tsv, .parquet or .jsonl.")
        for what, other in taken:
            inside = other.is_dir() and path.resolve().is_relative_to(other.resolve())
            linked = path.exists() and other.exists() and path.samefile(other)
            if (inside and path.suffix == ".parquet") or linked or path.resolve() == other.resolve():
                raise DataError(f"{flag} {path} would overwrite {what}. Choose another name.")
        taken.append((flag, path))


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """CSV, unless the name ends in .tsv, .parquet or .jsonl."""
    suffix = Path(path).suffix.lower()
    with atomic(path) as temporary, open(temporary, "wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        elif suffix in (".jsonl", ".ndjson"):
            frame.write_ndjson(file)
        else:
            write_delimited(frame, file, "\t" if suffix == ".tsv" else ",")


def write_delimited(frame: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    """Text that a spreadsheet can open safely."""
    frame = frame.with_columns(_inert(cells) for cells in frame if cells.dtype == pl.String)
    frame.columns = _inert(pl.Series(frame.columns)).to_list()
    frame.write_csv(file, separator=separator, datetime_format=_stamp(frame))


def _inert(text: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return text.alias("").str.replace(f"(?s){_FORMULA}", "'$1").alias(text.name)


def _stamp(frame: pl.DataFrame) -> str:
    zoned = any(getattr(kind, "time_zone", None) for kind in frame.dtypes)
    return "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if zoned else "")
