"""The rarer types of frames and Parquet files, as the text or the dates that they stand for."""

import json
from datetime import datetime
from uuid import UUID

import polars as pl

from bide._errors import DataError


def plain(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Extension):
        if cells.dtype.ext_name() == "pandas.period":
            return _periods(cells.ext.storage(), json.loads(cells.dtype.ext_metadata() or "")["freq"])
        cells = cells.ext.storage()
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    if cells.dtype == pl.Object and all(isinstance(cell, UUID | None) for cell in cells):
        return pl.Series(cells.name, [cell and str(cell) for cell in cells], pl.String)
    return _spelt(cells) if cells.dtype == pl.Binary else cells


def at_offset(times: pl.Expr, zone: str) -> pl.Expr:
    """Instants as text at an offset such as +05:30. Polars has such zones only for whole hours."""
    offset = datetime.strptime(zone, "%z").utcoffset()
    utc = times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return (utc + offset).dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")


def _spelt(cells: pl.Series) -> pl.Series:
    """Bytes as the text that they hold; or else in hexadecimal, with a UUID's dashes if they number 16."""
    try:
        if not (text := cells.cast(pl.String)).str.contains(r"\p{Cc}").any():
            return text
    except pl.exceptions.PolarsError:
        pass
    return cells.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    try:
        import pandas as pd
    except ImportError:
        raise DataError(
            "A column of pandas periods needs pandas. Install it, or save them as dates."
        ) from None

    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(pd.NaT.value).to_numpy(), freq=frequency)
    return pl.Series(ordinals.name, periods.to_timestamp().to_numpy().astype("datetime64[us]"))
