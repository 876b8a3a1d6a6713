"""What single cells look like. That guides the search for a header; a column's format is decided whole."""

import json
import re
from datetime import datetime
from uuid import UUID

import polars as pl

from bide._errors import DataError
from bide.tables.months import ENGLISH, is_foreign_date

_MARKS = ". .. ... - -- \u2013 \u2014 ? na n/a n.a. #n/a #na nan nat null none nil missing <na> \\n nd"
MISSING = ("", *_MARKS.split())
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "wahr": 1.0, "falsch": 0.0}
CURRENCY = r"(?:[a-z]{0,2}\$|[€£¥₹₩₽₺₪฿]|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|sek|nok|dkk|pln|kr\.?|zł)"
WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_WORDS = "|".join([*ENGLISH, WEEKDAY, CURRENCY, *ZONES])
_ORNAMENT = re.compile(rf"(?<![a-z])(?:{_WORDS}|[ap]m|st|nd|rd|th|[etqwm])(?![a-z])|[年月日년월일]")
# Only the common units mark a cell as a value, since names such as "7d" or "2024 sales" have the same shape.
_UNIT = re.compile(
    r"(?<=\d)\s*(?:°[cf]?|[kmµ]?g|lbs?|[kcm]m|ml|[mµn]?s|min|[kmgt](?:i?b|i)|[kb]n?|[km]?wh?|[km]?hz|[hk]?pa|ppm|km/h|m/s)$"
)
_VALUE = re.compile(r"[\d\s.,:/+\-\u2212()%'\u2019_]*")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_value(cell: str) -> bool:
    """Whether it could be a number, a truth value or a time."""
    cell = cell.strip().lower()
    if cell.lstrip("+-") in (*TRUTHS, "inf", "infinity"):
        return True
    if len(cell) > 60 or re.fullmatch(r"[etqwm][_ ]?\d+|\d+[月월]", cell):  # a name such as m1 or q4
        return False
    cell = _UNIT.sub("", cell.removeprefix("<"))
    return any(map(str.isdigit, cell)) and bool(
        _VALUE.fullmatch(_ORNAMENT.sub("", cell)) or is_foreign_date(cell)
    )


def has_text(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"\S").fill_null(False)


def hashed(*columns: pl.Series) -> pl.Series:
    """A number for each row, the same for rows that agree in all the columns."""
    return pl.DataFrame({str(i): cells for i, cells in enumerate(columns)}).hash_rows()


# The rarer types of frames and Parquet files, as the text or the dates that they stand for.


def is_flat(cells: pl.Series) -> bool:
    """Whether they are single values, and not lists, structs or Python objects."""
    return not (cells.dtype.is_nested() or cells.dtype == pl.Object)


def plain(cells: pl.Series) -> pl.Series:
    """In an ordinary type, and with no name, since Polars would take one such as * or ^x$ for a pattern."""
    cells = cells.alias("")
    if isinstance(cells.dtype, pl.Extension):
        if cells.dtype.ext_name() == "pandas.period":
            return _periods(cells.ext.storage(), json.loads(cells.dtype.ext_metadata() or "")["freq"])
        cells = cells.ext.storage()
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    if cells.dtype == pl.Object and all(isinstance(cell, UUID | None) for cell in cells):
        return pl.Series([cell and str(cell) for cell in cells], dtype=pl.String)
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
    return pl.Series(periods.to_timestamp().to_numpy().astype("datetime64[us]"))
