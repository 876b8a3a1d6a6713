"""Keep the rows that meet conditions such as city=Austin and year>=2000."""

import operator
import re
from collections.abc import Sequence

import polars as pl

from bide._errors import DataError
from bide._text import nearest, quoted
from bide.tables.clock import Times
from bide.tables.guess import is_dated
from bide.tables.quantities import parse_number
from bide.tables.table import Reading, Table

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class NoRows(Exception):
    """A part of a table has no row that meets the conditions."""


def where(table: Table, conditions: Sequence[str]) -> Table:
    """On a `partial` table, finding none raises `NoRows` rather than an error."""
    for condition in conditions:
        match = re.fullmatch(r"(.+?)(<=|>=|!=|==|=|<|>)(.*)", condition, re.DOTALL)
        if not match:
            raise DataError(
                f"--where {quoted(condition)} needs a comparison, as in city=Austin or year>=2000."
            )
        name, sign, value = (part.strip() for part in match.groups())
        mask = _meets(table, table.find(name), sign, value)
        if not mask.any():
            if table.partial:
                raise NoRows
            seen = table.text(name).cast(pl.String).drop_nulls().unique(maintain_order=True).to_list()
            raise DataError(f"No row of {table.source} has {quoted(condition)}. {nearest(value, seen)}")
        table = table.only(mask, f"left out {{n}} rows that fail {condition}")
    return table


def column_of(condition: str) -> str:
    return re.split("[<>=!]", condition)[0].strip()


def filtered_on(table: Table, conditions: Sequence[str]) -> list[str]:
    """The columns that the conditions name."""
    return [table.find(column_of(text)) for text in conditions if re.search("[<>=]", text)]


def equal(keys: pl.Series, value: str) -> pl.Series:
    """The same text; failing that, the same apart from case; failing that, the same number."""
    if keys.dtype != pl.String:  # writing every row out as text is slow
        distinct = keys.unique()
        return keys.is_in(distinct.filter(equal(distinct.cast(pl.String), value)).implode(), nulls_equal=True)
    text = keys.fill_null("")
    mask = text == value
    if not mask.any():
        mask = text.str.to_lowercase() == value.lower()
    if not mask.any() and re.fullmatch(r"[+-]?\d*\.?\d+", value):
        plain = ~text.str.contains(r"^0\d")  # an id is not a number
        mask = (plain & (text.cast(pl.Float64, strict=False) == float(value))).fill_null(False)
    return mask


def _meets(table: Table, name: str, sign: str, value: str) -> pl.Series:
    if re.search("[<>=]", value) and sign in _ORDERS:
        raise DataError(
            f"--where takes one comparison, not {quoted(name + sign + value)}. Give the flag twice."
        )
    if not is_dated(name, table.head(name, 20)):
        if sign in _ORDERS:
            return pl.Series(_ORDERS[sign](table.numbers(name), parse_number(value)))
        return equal(table.text(name), value) != (sign == "!=")
    # A year, a month or a day stands for the whole of it.
    times = table.times([name])
    typed = moment("--where", value, times)
    spans = {
        "1y": re.fullmatch(r"\d{4}", value),
        "1q": "quarter" in typed.format,
        "1mo": typed.unit == "month",
        "1us": ":" in value,
    }
    length = next(filter(spans.get, spans), "1d")
    ours, start = (t.stamps.cast(pl.Datetime("us")) for t in (times, typed))
    side = (ours >= start.dt.offset_by(length)[0]).cast(pl.Int8) - (ours < start[0]).cast(pl.Int8)
    return _ORDERS.get(sign, operator.ne if sign == "!=" else operator.eq)(side, 0)


def moment(flag: str, value: str, like: Times) -> Times:
    """A time that was typed, read as the table's are."""
    text = pl.Series([f"{value}-01-01" if like.unit != "number" and re.fullmatch(r"\d{4}", value) else value])
    table = Table(flag, ["time"], 1, lambda _: text, Reading(dates=like.format), lambda _: "as given")
    typed = table.times(["time"])
    if (typed.unit == "number") != (like.unit == "number"):
        raise DataError(f"{flag} has {quoted(value)}, which is not the same kind of time as the table's.")
    return typed
