"""A sheet or a file for each arm of an experiment, as one long table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bide._errors import DataError
from bide._text import folded
from bide.tables.files import read, sheets
from bide.tables.table import Reading, Table

ARM = "arm"


def read_arms(paths: Sequence[str | os.PathLike[str]], reading: Reading) -> tuple[Table, list[str]]:
    """The table, with a column `ARM`, and the arms' names. One plain file or sheet has neither."""
    if len(paths) > 1:
        labels = [Path(path).name.split(".")[0] for path in paths]
        labels = labels if len(set(labels)) == len(labels) else list(map(str, paths))
        return _stack([read(path, reading) for path in paths], labels), labels
    names = sheets(paths[0], reading)
    if reading.sheet is not None:
        names = [] if folded(reading.sheet) in map(folded, names) else reading.sheet.split(",")
    if len(names) < 2:
        return read(paths[0], reading), []
    table = _stack([read(paths[0], replace(reading, sheet=name)) for name in names], names)
    return replace(table, source=f"{Path(paths[0]).name} (sheets {', '.join(names)})"), names


def _stack(tables: list[Table], labels: list[str]) -> Table:
    shared = [name for name in tables[0].names if all(folded(name) in map(folded, t.names) for t in tables)]
    if not shared or len(set(labels)) < len(labels):
        raise DataError(f"{' and '.join(t.source for t in tables)} must be different, with the same columns.")
    starts = np.cumsum([0, *map(len, tables)])

    def fetch(name: str) -> pl.Series:
        if name == ARM:
            return pl.Series(labels).gather(np.repeat(np.arange(len(tables)), np.diff(starts)))
        columns = [table.cells(name) for table in tables]
        return pl.concat(
            columns if len({c.dtype for c in columns}) == 1 else [c.cast(pl.String) for c in columns]
        )

    def places(row: int) -> str:
        i = int(np.searchsorted(starts, row, "right")) - 1
        return f"{tables[i].places(row - int(starts[i]))} of {labels[i]}"

    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    names = [ARM, *(name for name in shared if folded(name) != ARM)]
    kind = type(tables[0]) if len(set(map(type, tables))) == 1 else Table  # a workbook's may count from 1904
    return kind(
        " and ".join(t.source for t in tables),
        names,
        int(starts[-1]),
        fetch,
        tables[0].reading,
        places,
        notes=notes,
    )
