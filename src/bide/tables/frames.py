"""pandas, Polars and Arrow frames in, and the same kind out."""

from dataclasses import replace
from functools import cache
from typing import Any

import narwhals as nw
import polars as pl

from bide._errors import DataError
from bide.tables.table import Reading, Table

_DATES = ("date", "datetime", "datetime64", "period")


def from_frame(native: Any, reading: Reading | None = None) -> Table:
    """A pandas index counts as columns, unless it only numbers the rows."""
    reading = reading or Reading()
    reading = replace(reading, missing=reading.missing or (), delimiter=None)  # in a frame, -999 is a number
    if isinstance(native, pl.LazyFrame):
        native = native.collect()
    if isinstance(native, pl.DataFrame):
        return Table("the frame", native.columns, native.height, native.get_column, reading)
    if hasattr(native, "iloc"):
        columns = {str(name): cells for name, cells in _levels(native.index) + list(native.items())}
        if native.columns.has_duplicates:
            raise DataError("The frame has two columns of one name. Rename one.")
        fetch = cache(lambda name: _from_pandas(name, columns[name]))
        return Table("the frame", list(columns), len(native), fetch, reading)
    return from_frame(nw.from_native(native, eager_only=True).to_polars(), reading)


def like(native: Any, frame: pl.DataFrame, index: Any = None) -> Any:
    """`frame` as the kind that `native` is. A pandas result takes the `index` given."""
    if isinstance(native, pl.DataFrame | pl.LazyFrame):
        return frame
    if not hasattr(native, "iloc"):
        return frame.to_arrow()
    result = frame.to_pandas()
    if index is not None:
        result = result.drop(columns=[name for name, _ in _levels(index)], errors="ignore").set_axis(index)
    return result


def _levels(index: Any) -> list[tuple[str, Any]]:
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    timed = [level for level in levels if level.name is not None or level.inferred_type in _DATES]
    return [("time" if level.name is None else str(level.name), level) for level in timed]


def _from_pandas(name: str, cells: Any) -> pl.Series:
    import pandas as pd

    if str(cells.dtype).startswith("period"):
        cells = cells.array.to_timestamp()
    series = pd.Series(cells, copy=False)
    try:
        return pl.Series(name, series)
    except (ValueError, TypeError):  # numbers and text together
        return pl.Series(name, series.astype("string"))
