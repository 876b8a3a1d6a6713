"""pandas, Polars and Arrow frames in, and the same kind out.

pandas goes by way of NumPy, because Polars' own conversions need pyarrow, which pandas does not install.
"""

import re
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from bide._checks import time_labels
from bide._errors import DataError
from bide.tables.cells import at_offset
from bide.tables.clock import Times
from bide.tables.damage import check_fork
from bide.tables.guess import has_time, is_dated
from bide.tables.table import Reading, Table

_DATES = ("date", "datetime", "datetime64", "period")


def from_frame(native: Any, reading: Reading | None = None) -> Table:
    """A pandas index counts as columns, unless it only numbers the rows."""
    check_fork()
    reading = reading or Reading()
    reading = replace(reading, missing=reading.missing or (), delimiter=None)  # in a frame, -999 is a number
    if isinstance(native, pl.LazyFrame):
        native = native.collect()
    if isinstance(native, pl.DataFrame):
        return Table("the frame", native.columns, native.height, native.get_column, reading)
    if hasattr(native, "iloc"):
        if native.columns.has_duplicates:
            raise DataError("The frame has two columns of one name. Rename one.")
        columns = _levels(native.index) + list(native.items())
        table = _pandas_table("the frame", columns, len(native), reading)
        if native.index.name is None and _spells_times(native.index) and not has_time(table):
            return _pandas_table("the frame", [("time", native.index), *columns], len(native), reading)
        return table
    return from_frame(_from_arrow(nw.from_native(native, eager_only=True)), reading)


def index_times(index: Any) -> Times | None:
    """The times that a pandas index spells in text or digits, read as a file's column would be."""
    if not _spells_times(index):
        return None
    name = str(index.name or "time")
    return _pandas_table("the index", [(name, index)], len(index), Reading()).times([name])


def like(native: Any, frame: pl.DataFrame, index: Any = None) -> Any:
    """`frame` as the kind that `native` is. A pandas result takes the `index` given."""
    if isinstance(native, pl.DataFrame | pl.LazyFrame):
        return frame
    if not hasattr(native, "iloc"):
        return frame.to_arrow()
    import pandas as pd

    result = pd.DataFrame({cells.name: _to_pandas(cells) for cells in frame}, copy=False)
    if index is not None:
        result = result.drop(columns=[name for name, _ in _levels(index)], errors="ignore").set_axis(index)
    return result


def _levels(index: Any) -> list[tuple[str, Any]]:
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    timed = [level for level in levels if level.name is not None or level.inferred_type in _DATES]
    return [("time" if level.name is None else str(level.name), level) for level in timed]


def _spells_times(index: Any) -> bool:
    if (labels := time_labels(index)) is None:
        return False
    check_fork()
    head = pl.Series(labels[:20].tolist(), dtype=pl.String, strict=False)
    years = head.str.contains(r"^(?:FY ?)?(?:1[6-9]|2[01])\d\d$").all()
    return years or is_dated(str(index.name or "time"), head)


def _pandas_table(source: str, columns: list[tuple[Any, Any]], height: int, reading: Reading) -> Table:
    named = {str(name): cells for name, cells in columns}
    return Table(source, list(named), height, cache(lambda name: _from_pandas(name, named[name])), reading)


def _from_arrow(frame: nw.DataFrame[Any]) -> pl.DataFrame:
    zones = {name: str(getattr(kind, "time_zone", "")) for name, kind in frame.schema.items()}
    fixed = {name: zone for name, zone in zones.items() if re.fullmatch(r"[+-]\d\d:?(?!00)\d\d", zone)}
    utc = frame.with_columns(nw.col(name).dt.convert_time_zone("UTC") for name in fixed).to_polars()
    return utc.with_columns(
        at_offset(pl.selectors.by_name(name).as_expr(), zone) for name, zone in fixed.items()
    )


def _from_pandas(name: str, cells: Any) -> pl.Series:
    import pandas as pd

    series = pd.Series(cells, copy=False)
    if series.dtype == "category":
        names = _from_pandas(name, series.cat.categories)
        return _decoded(names.cast(pl.Categorical) if names.dtype == pl.String else names, series.cat.codes)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if zone := getattr(getattr(series.dtype, "pyarrow_dtype", series.dtype), "tz", None) and series.dt.tz:
        return _in_zone(_from_pandas(name, series.dt.tz_convert("UTC").dt.tz_localize(None)), zone)
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        return pl.Series(name, series)
    if series.dtype.kind in "Mm":  # Polars has no unit as coarse as seconds
        return pl.Series(name, (series.dt.as_unit("ms") if series.dt.unit == "s" else series).to_numpy())
    if series.dtype.kind in "biuf" and isinstance(series.dtype, np.dtype):
        return pl.Series(name, series.to_numpy(), nan_to_null=True)
    if hasattr(series.dtype, "numpy_dtype"):  # numbers or truths, with a mask of those that are missing
        filled = pl.Series(name, series.to_numpy(series.dtype.numpy_dtype, na_value=0))
        return filled.scatter(np.flatnonzero(series.isna()), None)
    try:
        codes, distinct = series.factorize()
    except TypeError:  # such as lists, which no job reads
        return pl.Series(name, series.tolist(), pl.Object)
    if (typed := distinct.infer_objects()).dtype.kind in "biufMm":
        return _decoded(_from_pandas(name, typed), codes)
    try:
        return _decoded(pl.Series(name, distinct.tolist()), codes)
    except (ValueError, TypeError):  # numbers and text together
        return _decoded(pl.Series(name, [*map(str, distinct)]), codes)


def _decoded(distinct: pl.Series, codes: Any) -> pl.Series:
    """pandas' code for a missing value is -1, which picks the last."""
    return distinct.extend_constant(None, 1).gather(np.asarray(codes))


def _in_zone(utc: pl.Series, zone: tzinfo) -> pl.Series:
    times = utc.dt.replace_time_zone("UTC")
    if (offset := zone.utcoffset(None)) is None:  # a place, whose name dateutil keeps as a file's path
        return times.dt.convert_time_zone(re.sub(r"^tzfile\('(.*zoneinfo/)?|'\)$", "", str(zone)))
    fixed = f"{datetime.now(zone):%z}"
    if offset.seconds % 3600:
        return times.to_frame().select(at_offset(pl.first(), fixed)).to_series()
    return times.dt.convert_time_zone(f"{fixed[:3]}:00" if offset else "UTC")


def _to_pandas(cells: pl.Series) -> Any:
    import pandas as pd

    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):  # each distinct text becomes an object once
        distinct = cells.drop_nulls().unique().cast(pl.String)
        codes = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
        return pd.Series([*distinct, "", None]).array.take(codes.to_numpy())
    if cells.dtype.is_nested():
        return pd.Series(cells.to_list(), dtype=object).array
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("ms"))
    values = cells.to_numpy(writable=True)
    zone = getattr(cells.dtype, "time_zone", None)
    return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone).array if zone else values
