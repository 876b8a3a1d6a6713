"""Time on one numeric clock, whatever form it came in."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import ModelError
from bide._words import number, typed
from bide.tables.quantities import MONTH, UNIT_DAYS, Duration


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

    def label(self, row: int) -> str:
        stamp = self.stamps[row]
        if self.format == "rows":
            return f"row {stamp:,.0f}"
        if self.unit == "number":
            return f"{stamp:.2f}" if stamp % 1 and abs(stamp) >= 100 else typed(stamp).replace(",", "")
        if "quarter" in self.format:
            return f"{stamp.year}Q{(stamp.month + 2) // 3}"
        if self.format in ("month-day", "day-month"):
            return f"{stamp.day} {stamp:%b}"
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
            return _counted(length, self.counted) if self.format == "rows" else _figure(length)
        units = [unit for unit in UNIT_DAYS if unit != "quarter" and (unit != "week" or days == 7)]
        units = [u for u in units if u != "month" or self.days_per_unit >= MONTH or _whole(days / MONTH)]
        fits = [u for u in units if days >= UNIT_DAYS[u] * (0.999 if _whole(days / UNIT_DAYS[u]) else 2)]
        unit = fits[-1] if fits else "second"
        return _counted(days / UNIT_DAYS[unit], unit)


def _whole(amount: float) -> bool:
    return abs(amount - round(amount)) < 1e-4


def _figure(amount: float) -> str:
    return number(amount, 3)


def _counted(amount: float, unit: str) -> str:
    return f"{_figure(amount)} {unit}{'' if _figure(amount) == '1' else 's'}"
