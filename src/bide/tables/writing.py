"""Files written whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from bide._errors import DataError

_FORMULA = r"^(\s*(?:[=@]|[+-].*[^\d.,eE+\-%].*)|[\t\r])"


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary file beside `path`, which replaces it if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        temporary.touch()
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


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
        if flag == "--out" and path.suffix.lower() in (".xlsx", ".xls", ".gz", ".json"):
            raise DataError(f"--out cannot write {path.suffix} files. Use .csv, .tsv, .parquet or .jsonl.")
        for what, other in taken:
            inside = (
                other.is_dir()
                and path.suffix == ".parquet"
                and path.resolve().is_relative_to(other.resolve())
            )
            if (
                inside
                or path.resolve() == other.resolve()
                or (path.exists() and other.exists() and path.samefile(other))
            ):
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
            frame = frame.with_columns(_inert(cells) for cells in frame if cells.dtype == pl.String)
            frame.columns = _inert(pl.Series(frame.columns)).to_list()
            frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",", datetime_format=_stamp(frame))


def _inert(text: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return text.str.replace(f"(?s){_FORMULA}", "'$1")


def _stamp(frame: pl.DataFrame) -> str:
    zoned = any(getattr(kind, "time_zone", None) for kind in frame.dtypes)
    return "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if zoned else "")
