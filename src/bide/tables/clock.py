"""From a column of stamps or numbers to `Times`: which calendar it is on, if any."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import ModelError
from bide._text import number, typed
from bide.tables.dates import YEARLESS, Stamps, iso_stamps, parse_stamps
from bide.tables.numeric import Parsed, cleaned
from bide.tables.quantities import MONTH, UNIT_DAYS, YEAR, Duration, unit_named

NUMBER_LIKE = r"^[+-]?(?:\d[\d,]*\.?\d*|[\d.]+,\d+|\.\d+)(?:e[+-]?\d+)?$"
WEEK_NAME = re.compile(r"week(?!ly|day)|woche|semaine|semana|(?<![a-z])(?:wk|kw)(?![a-z])")
DATE_DIGITS = r"(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_DATE_NAME = re.compile("date|datum|fecha|day|week|month|stamp")
_TIME_NAME = re.compile("date|time|stamp|epoch|^ts$|_at$")
_BY_MONTH = (
    "year-month",
    "month-digits",
    "month-year",
    "month-short-year",
    "month-name",
    "year-quarter",
    "quarter-year",
)
# The least fall at a new start, and the greatest value. 31.12 is the last day of the year.
_CYCLES: dict[str, list[tuple[float, float]]] = {
    "hour": [(23, 24)],
    "day": [(25, 31.12), (361, 366)],
    "week": [(51, 53)],
    "month": [(11, 12)],
    "quarter": [(3, 4)],
}
_MICROSECONDS = 86_400e6
_SPREADSHEET_1970 = 25_569
_DAYS_1900_TO_1904 = 1462


# Time on one numeric clock, whatever form it came in.


@dataclass(frozen=True, eq=False)
class Times:
    """A table's times.

    Attributes:
        values: One a row, from a fixed origin, so that two files of one series agree.
        unit: "day" or "month" on a calendar, and otherwise "number".
        stamps: The times as they are written out.
        days_per_unit: NaN if the numbers have no known unit.
        format: The name of the way in which they were written.
        turn: For numbers that may go round, as weeks do, the least move that would be a new start.
        local: What their own clocks showed, if the stamps were moved to UTC.
        zone: The time zone that their column names, if it does.
        counted: Without a time column, what lengths count.
    """

    values: Floats
    unit: str
    stamps: pl.Series
    days_per_unit: float
    format: str
    turn: float = 0.0
    local: pl.Series | None = None
    zone: str | None = None
    counted: str = "row"

    @classmethod
    def rows(cls, count: int) -> Self:
        """For a table without a time column."""
        return cls(np.arange(float(count)), "number", pl.Series(np.arange(1, count + 1)), math.nan, "rows")

    def at(self, values: Floats) -> "Times":
        """Other times on this clock, such as those that saved state remembers. NaN gives a null stamp."""
        x = pl.Series(values + (self.format == "rows"), nan_to_null=True)
        if self.unit == "month":
            months = pl.lit(x).cast(pl.Int64) - 1
            stamps = pl.select(pl.date(months // 12, months % 12 + 1, 1)).to_series()
        elif self.unit == "day":
            stamps = (x * 86_400e3).round().cast(pl.Int64).cast(pl.Datetime("ms")).cast(self.stamps.dtype)
        else:
            stamps = x
        return replace(self, values=values, stamps=stamps, local=None)

    def of(self, rows: Ints) -> "Times":
        """Those of some rows."""
        local = None if self.local is None else self.local[rows]
        return replace(self, values=self.values[rows], stamps=self.stamps[rows], local=local)

    @property
    def instants(self) -> Floats:
        """The values, but in days on any calendar."""
        return in_days(self.stamps) if self.unit == "month" else self.values

    @property
    def shown(self) -> pl.Series:
        """The stamps for a result. Dates that came with no year are text, since theirs is made up."""
        if self.format not in YEARLESS:
            return self.stamps
        timed = " %H:%M" * (self.stamps.dtype != pl.Date)
        return self.stamps.dt.to_string("%B" if self.format == "month-name" else f"%-d %b{timed}")

    def label(self, row: int) -> str:
        stamp = self.stamps[row]
        if self.format == "rows":
            return f"row {stamp:,.0f}"
        if self.unit == "number":
            return f"{stamp:.2f}" if stamp % 1 and abs(stamp) >= 100 else typed(stamp).replace(",", "")
        if "quarter" in self.format:
            return f"{stamp.year}Q{(stamp.month + 2) // 3}"
        if self.format in YEARLESS:
            return str(replace(self, stamps=self.stamps[[row]]).shown[0])
        text = stamp.isoformat()[:19].replace("T", " ").removesuffix(":00")
        if self.unit == "month" and stamp.day == 1:
            return text[:7]
        return text + (" UTC" if getattr(stamp, "tzinfo", None) else "")

    def span(self, duration: Duration) -> float:
        """A duration on this clock. A bare number is already on it."""
        if duration.days is None:
            return duration.amount
        if math.isnan(self.days_per_unit):
            what = "there is no time column" if self.format == "rows" else "the times are plain numbers"
            unit = "rows" if self.format == "rows" else "the time column's own units"
            raise ModelError(
                f"A length in days, months or years needs dates, but {what}. Give a number of {unit}."
            )
        return duration.amount * duration.days / self.days_per_unit

    def length(self, duration: Duration | None) -> float:
        """The same, or NaN if none was given."""
        return math.nan if duration is None else self.span(duration)

    def describe(self, length: float) -> str:
        """A length on this clock in words, as in "5 minutes"."""
        days = length * self.days_per_unit
        if math.isnan(days):
            return _counted(length, self.counted) if self.format == "rows" else number(length, 3)
        units = [unit for unit in UNIT_DAYS if unit != "quarter" and (unit != "week" or days == 7)]
        units = [u for u in units if u != "month" or self.days_per_unit >= MONTH or _whole(days / MONTH)]
        fits = [u for u in units if days >= UNIT_DAYS[u] * (0.999 if _whole(days / UNIT_DAYS[u]) else 2)]
        unit = fits[-1] if fits else "second"
        return _counted(days / UNIT_DAYS[unit], unit)


def _whole(amount: float) -> bool:
    return abs(amount - round(amount)) < 1e-4


def _counted(amount: float, unit: str) -> str:
    return f"{number(amount, 3)} {unit}{'' if number(amount, 3) == '1' else 's'}"


def parse_times(
    column: Parsed, name: str, numbers: Callable[[pl.Series], Floats], like: dict[str, Any]
) -> Times:
    """`like` may give a "format" to prefer, a "unit" to keep to, and the "lone" day seen so far.

    For one of several parts of a table it has "instants": whether the whole has zoned times at several hours.
    With "from_1904", a spreadsheet's day counts start then. Cells formatted as dates need nothing.
    """
    cells, order = column.cells, like.get("format")
    if cells.dtype == pl.String and (stamps := iso_stamps(cells)) is None:
        cells = cleaned(cells, ())
        cells = cells.str.replace(r"^fy ?(\d{4})$", "$1") if (cells[0] or "").startswith("fy") else cells
        cells = cells.str.head(4) if is_fiscal(cells) else cells
    if (gaps := cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()).any():
        column.refuse(gaps, "but every row needs a time. Fill it in or remove the row", footer=True)
    if cells.dtype == pl.Duration:
        days = cells.dt.total_microseconds() / _MICROSECONDS
        return Times(days.to_numpy(), "number", days, 1.0, "number")
    if cells.dtype in (pl.Date, pl.Datetime):
        stamps = _typed(cells)
    elif cells.dtype != pl.String or _numeric(cells):
        x = numbers(cells)
        stamps = None if order == "number" else _coded(column, x, name.lower(), like)
        if stamps is None:
            return _plain(x, name, cells if cells.dtype.is_integer() else None, "instants" not in like)
    times = _on_calendar(column, stamps or parse_stamps(column, cells, order), like)
    return replace(times, zone=getattr(cells.dtype, "time_zone", None))


def is_fiscal(text: pl.Series) -> bool:
    """Whether these are years such as 2010-11 and 2011-12. Months could not all be like that."""
    if not text[:1].str.contains(r"^\d{4}[-/]\d\d$").any():
        return False
    year, later = (part.cast(pl.Int64, strict=False) for part in (text.str.head(4), text.str.slice(5)))
    return year.n_unique() > 1 and ((year + 1) % 100 == later).all(ignore_nulls=False) is True


def _numeric(text: pl.Series) -> bool:
    """2022.9 and 2022.10 are months, not numbers."""
    if not text[:3].str.contains(NUMBER_LIKE).all():
        return False
    if not text[:1].str.contains(r"^\d{4}\.").all():
        return True
    return not (text.str.contains(r"^\d{4}\.(0?[1-9]|1[0-2])$").all() and text.str.contains(r"\.\d\d$").any())


def _typed(cells: pl.Series) -> Stamps:
    if (zone := getattr(cells.dtype, "time_zone", None)) is None:
        return Stamps(cells, None, "year-first")
    if zone == "UTC":  # asking each row is slow
        offset = pl.zeros(len(cells), pl.Int64, eager=True)
    else:
        offset = (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_minutes()
    return Stamps(cells.dt.replace_time_zone(None), offset, "year-first")


def _coded(column: Parsed, x: Floats, name: str, like: dict[str, Any]) -> Stamps | None:
    """Numbers that are dates: 20240131, 202401 as a month or a week, a spreadsheet's days, or Unix time."""
    low, high = x.min(), x.max()
    order = like.get("format")
    if order == "spreadsheet" or (10_000 < low <= high < 80_000 and _DATE_NAME.search(name)):
        if not 0 < low <= high < 2e6:
            column.refuse(pl.Series((x <= 0) | (x >= 2e6)), "which is not a spreadsheet's date")
        column.note("read times as a spreadsheet's dates (--dates number changes that)")
        days = x + _DAYS_1900_TO_1904 * like["from_1904"] - _SPREADSHEET_1970
        return Stamps(_from_unix(np.rint(days * 86_400) * 1e6), None, "spreadsheet")
    if 1500_00 < low <= high < 2300_00 and (order == "week" or WEEK_NAME.search(name)):
        return parse_stamps(column, _digits(x).str.replace(r"^(\d{4})", "${1}w"), "week")
    if _spells_dates(x, low, high, order):
        return parse_stamps(column, _digits(x), "digits")
    may_end_in_year = 1e6 < low <= high < 3.2e7 and _DATE_NAME.search(name) and order != "ordinal"
    if may_end_in_year and (abs(x % 10_000 - 2000) < 200).all():
        return parse_stamps(column, _digits(x), order)
    if 1900_000 < low <= high < 2100_000 and _DATE_NAME.search(name) and (x % 1000 <= 366).all():
        return parse_stamps(column, _digits(x).str.replace(r"^(\d{4})", "$1-"), "ordinal")
    for scale in (1e6, 1e3, 1.0, 1e-3):
        if 3e14 < low * scale <= high * scale < 5e15 and _TIME_NAME.search(name):
            return Stamps(_from_unix(x * scale), None, "unix")
    return None


def _spells_dates(x: Floats, low: float, high: float, order: str | None) -> bool:
    """Whether the digits are a year and a month, and perhaps a day and a time of day."""
    head = x[:50]
    if 1500_01 <= x[0] < 2300_00 or 1500_01_01 <= x[0] < 2300_00_00:
        month = head // (1 if x[0] < 1e6 else 100) % 100
        return bool(((month >= 1) & (month <= 12) & (head % 1 == 0)).mean() > 0.9)
    # As Unix time, 2025030314 is in 2034, and its neighbours would not all spell a date and an hour.
    if order != "unix" and 1.9e9 < low <= high < 2.1e9:
        return _digits(head).str.contains(rf"^{DATE_DIGITS}(?:[01]\d|2[0-4])$").sum() > 0.9 * len(head)
    return 1.9e11 < low <= high < 2.2e11 or 1.9e13 < low <= high < 2.2e13


def _digits(x: Floats) -> pl.Series:
    return pl.Series(x).cast(pl.String).str.strip_suffix(".0")


def _from_unix(microseconds: Floats) -> pl.Series:
    return pl.Series(np.rint(microseconds).astype("datetime64[us]"))


def _plain(x: Floats, name: str, integers: pl.Series | None, all_seen: bool) -> Times:
    """Numbers, in the unit that their size or name gives. Whole ones become integers if `all_seen`."""
    stamps, low, high = pl.Series(x), x.min(), x.max()
    unit = next(filter(None, (unit_named(word) for word in re.findall("[A-Za-z]{3,}", name))), None)
    days = UNIT_DAYS.get(unit or "", math.nan)
    if unit in (None, "month", "quarter") and 1600 <= low <= high <= 2200:
        days = YEAR
    if days == YEAR:
        # Months as decimal years are even, however they were rounded.
        halves = np.rint(x * 24)
        if np.abs(x * 24 - halves).max() < 0.13 and len(np.unique(halves % 2)) == 1:
            x = halves / 24
    if integers is not None:
        stamps = integers.cast(pl.Int64)
    elif all_seen and (whole := stamps.cast(pl.Int64, strict=False)).equals(stamps):
        stamps = whole
    cycles = _CYCLES.get("day" if re.search("date|datum", name.lower()) else unit or "", ())
    turn = next((least for least, top in cycles if low >= 0 and least <= high <= top), 0)
    return Times(x, "number", stamps, days, "number", turn)


def _on_calendar(column: Parsed, stamps: Stamps, like: dict[str, Any]) -> Times:
    local, unit = stamps.local, like.get("unit")
    one_hour = local.dtype == pl.Date or all(x.dt.time().n_unique() == 1 for x in (local[:200], local))
    one_hour = one_hour and not (like.get("instants") and stamps.offset is not None)
    if local.dtype != pl.Date and one_hour and not local[:1].dt.time().cast(pl.Int64)[0]:
        local = local.dt.date()
    elif stamps.offset is not None and not one_hour:  # whole days stay whole across a clock change
        shift = (stamps.offset * 60_000_000).cast(pl.Duration("us"))
        local = (local.dt.cast_time_unit("us") - shift).dt.replace_time_zone("UTC")
    lone = pl.Series([like.get("lone")]).cast(pl.Date)
    if "lone" in like and one_hour and _monthly(pl.concat([local.dt.date(), lone])):
        column.refuse(
            local.is_not_null(),
            "which makes the times monthly, but the state began with one date and counts in days. Start a "
            "new --state file with two dates or more",
        )
    if unit == "month" or (unit is None and (stamps.format in _BY_MONTH or (one_hour and _monthly(local)))):
        if not _monthly(local, least=1):
            column.refuse(
                local.is_not_null(), "but earlier runs had one time a month. Use a new --state file"
            )
        months = local.dt.year() * 12 + local.dt.month().cast(pl.Int32)
        return Times(months.to_numpy().astype(float), "month", local, MONTH, stamps.format)
    days = local.to_physical().to_numpy() * 1.0 if local.dtype == pl.Date else in_days(local)
    in_utc = getattr(local.dtype, "time_zone", None)
    return Times(days, "day", local, 1.0, stamps.format, local=stamps.local if in_utc else None)


def in_days(local: pl.Series) -> Floats:
    return local.dt.epoch("us").to_numpy() / _MICROSECONDS


def on_open_clock(t: Floats, seen: Floats, week: float) -> Floats:
    """The times `t` on a clock that ticks only at those times of the `week` that were `seen`."""
    open_at = np.unique(seen % week)
    return t // week * len(open_at) + np.searchsorted(open_at, t % week)


def _monthly(local: pl.Series, least: int = 2) -> bool:
    """Whether there is at most one date a month, on about the same day, or about the last."""
    if local[:200].dt.day().n_unique() > 8:
        return False
    dates = local.unique().dt.date()
    day, left = dates.dt.day().to_numpy(), (dates.dt.month_end() - dates).dt.total_days().to_numpy()
    # Holidays move a date by up to 4 days, but a few dates in mid-month could be that close by chance.
    slack = 2 if len(dates) <= 4 and least > 1 else 4
    same_day = min(day.max() - 1, left.max()) <= 4 or np.ptp(day) <= slack
    return bool(len(dates) >= least and same_day and dates.dt.month_start().n_unique() == len(dates))
