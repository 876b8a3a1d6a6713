"""--sum-per: lines, such as orders, added up into one row for each series and period."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import Choice, DataError, ModelError, StateError
from bide._text import count
from bide.filtering.series import ranges
from bide.prepare.groups import keys_at
from bide.prepare.source import Roles, Source
from bide.tables import Table, Times
from bide.tables.cells import CURRENCY
from bide.tables.clock import in_days, on_open_clock
from bide.tables.guess import ROW_COUNT, holds_labels
from bide.tables.quantities import MONTH, Duration

# A first period goes only if it plainly starts late. A last one may yet grow, so it must do as well as most.
_START_SHARE = 0.9
_END_SHARE = 0.5
_FEWEST_ENDS = 3  # fewer do not show a habit
_FEWEST_DAYS = 14  # before a weekday without rows is taken as closed
_INSTANT = 1e-7  # in days, a hundredth of a second

_DAY = 86_400_000_000  # microseconds
_HOUR = _DAY // 24
_NOT_MONEY = re.compile("qty|quantity|units")
_MONDAY = 4 * _DAY  # the first of 1970, from which weeks are counted
_MOST_ROWS = 100_000_000  # past this a period was surely mistyped, and memory would run out
_ROUNDING = 1e-9  # so that 0.3 falls in the fourth period of 0.1


# Whether a table's rows reach as near to the edges of its first and last periods as is ordinary.


class Edges(NamedTuple):
    """Distinct `times` in order, each with its `period` and when that `opens` and `closes`."""

    times: Floats
    period: Ints
    opens: Floats
    closes: Floats

    def on_open_days(self) -> "Edges":
        """For times in days: a clock that stops on weekdays that never have rows."""
        days = np.unique(np.floor(self.times))
        if len(days) < _FEWEST_DAYS:
            return self

        def clock(x: Floats) -> Floats:
            day, part = np.divmod(x, 1)
            return on_open_clock(day, days, 7) + part * np.isin(day % 7, days % 7)

        return Edges(clock(self.times), self.period, clock(self.opens), clock(self.closes))

    def reaches_start(self) -> bool:
        """A wait that is shorter than an ordinary gap between rows also counts."""
        changes = np.diff(self.period) > 0
        waits = self.times - self.opens
        gaps = np.diff(self.times)
        usual_gap = max(_ordinary(gaps, 0.5), _ordinary(gaps[~changes], _START_SHARE))
        usual_wait = _ordinary(waits[1:][changes], _START_SHARE)
        return bool(waits[0] <= usual_wait + _INSTANT or waits[0] < usual_gap - _ROUNDING)

    def reaches_end(self) -> bool:
        waits = self.closes - self.times
        others = waits[:-1][np.diff(self.period) > 0]
        return len(others) >= _FEWEST_ENDS and bool(waits[-1] <= _ordinary(others, _END_SHARE) + _INSTANT)


def _ordinary(gaps: Floats, share: float) -> float:
    return float(np.quantile(gaps, share, method="inverted_cdf")) if len(gaps) else 0.0


@dataclass(frozen=True)
class Calendar:
    """Periods of one `length`, numbered from a fixed origin so that every run agrees on them.

    Attributes:
        unit: As for `Times`. A length is in months, in microseconds for "day", or in the times' own units.
    """

    unit: str
    length: float

    @classmethod
    def of(cls, period: Duration, times: Times) -> Self:
        if times.unit == "number":
            calendar = cls("number", times.span(period))
            too_short = calendar.length % 1 and times.stamps.dtype.is_integer()
        elif period.days is None:
            raise ModelError("With dates, --sum-per needs a unit, as in 1h, 1d, 1w or 1mo.")
        elif period.days >= MONTH:
            months = period.amount * period.days / MONTH
            calendar = cls("month", round(months))
            too_short = abs(months - round(months)) > _ROUNDING
        else:
            calendar = cls("day", max(round(period.amount * period.days * _DAY), 1))
            too_short = times.unit == "month" or (times.stamps.dtype == pl.Date and calendar.length % _DAY)
        if too_short:
            raise ModelError(
                f"--sum-per must be a whole number of the steps in which times such as {times.label(0)} are "
                "given. Choose a longer period."
            )
        return calendar

    def local(self, times: Times) -> Times:
        """The times on their own clock. Hours stay in UTC, as a clock change would skip or double one."""
        if times.local is None or (self.unit == "day" and self.length <= _HOUR):
            return times
        return replace(times, values=in_days(times.local), stamps=times.local)

    def number(self, stamps: pl.Series) -> Ints:
        """The period that each stamp is in."""
        if self.unit == "number":
            return np.floor(stamps.to_numpy() / self.length + _ROUNDING).astype(np.int64)
        if self.unit == "month":
            months = stamps.dt.year().cast(pl.Int64) * 12 + stamps.dt.month() - 1
            return months.to_numpy() // int(self.length)
        return (stamps.dt.epoch("us").to_numpy() - _MONDAY) // int(self.length)

    def starts(self, numbers: Ints, like: Times) -> Times:
        """When these periods begin."""
        values = numbers.astype(np.float64) * self.length
        if self.unit == "month":
            return replace(like, unit="month", days_per_unit=MONTH).at(values + 1)
        if self.unit == "number":
            stamps = pl.Series(values)
            return replace(
                like, values=values, stamps=stamps if self.length % 1 else stamps.cast(pl.Int64), turn=0.0
            )
        dated = like if self.length % _DAY else replace(like, stamps=pl.Series(dtype=pl.Date))
        return dated.at((values + _MONDAY) / _DAY)

    def complete(self, times: Times) -> tuple[int, int]:
        """The first and last periods that are complete."""
        values, rows = np.unique(times.values, return_index=True)
        period = self.number(times.stamps.gather(rows))

        def start(numbers: Ints) -> Floats:
            starts = self.starts(numbers, times)
            return (
                starts.values if starts.unit == times.unit else starts.stamps.dt.epoch("d").to_numpy() * 1.0
            )

        edges = Edges(values, period, start(period), start(period + 1))
        if times.unit == "day":
            edges = edges.on_open_days()
        first = int(period[0]) + (not edges.reaches_start())
        return first, int(period[-1]) if edges.reaches_end() else self._last_covered(times)

    def _last_covered(self, times: Times) -> int:
        """The last period that is covered to its end. The latest time covers its day, month or step."""
        distinct = times.stamps.unique().sort()
        steps = distinct.diff().drop_nulls()
        latest = distinct[-1:]
        if times.unit == "month":
            end = latest.dt.offset_by(f"{np.gcd.reduce(np.diff(np.unique(times.values)).astype(int)) or 1}mo")
        elif len(steps) > 2 and steps.n_unique() == 1:
            end = latest + steps[:1]
        elif latest.dtype == pl.Date:
            end = latest.dt.offset_by("1d")
        else:
            end = latest + 1 if latest.dtype.is_integer() else latest
        return int(min(self.number(latest)[0], self.number(end)[0] - 1))


def add_up(source: Source, span: Times, period: Duration) -> tuple[Table, Times]:
    """A row for each series and period, from its first line to the end of the table's `span`.

    Where columns are known ahead, later periods follow up to its last line. They have no amounts yet.
    """
    table, series, roles = source.table, source.groups, source.roles
    _check_one_currency(source)
    calendar = Calendar.of(period, source.times)
    times = calendar.local(source.times)
    number = series.take(calendar.number(times.stamps))
    earliest, last = calendar.complete(calendar.local(span))
    happened = times.values <= calendar.local(span).values.max()  # planned lines may change from run to run
    _check_whole_history(table, times.of(np.flatnonzero(happened)))
    _check_same_periods(table, earliest, last)
    first = np.minimum(np.maximum(np.minimum.reduceat(number, series.starts[:-1]), earliest), last + 1)
    length = calendar.starts(np.arange(2), times)
    words = length.describe(float(np.diff(length.values)[0]))
    final = np.maximum(np.maximum.reduceat(number, series.starts[:-1]) if roles.ahead else first - 1, last)
    height = int((final + 1.0 - first).sum())
    if not (first <= last).any():
        raise DataError(f"{table.source} does not yet cover one whole period of {words}. Shorten --sum-per.")
    if height > _MOST_ROWS:
        raise DataError(f"Periods of {words} would make {height:,} rows. Lengthen --sum-per.")
    numbers, starts = ranges(first, final + 1)
    inside = (earliest <= number) & (number <= final.max())
    lines = series.order[inside].astype(np.int64)
    target = (number + np.repeat(starts[:-1] - first, np.diff(series.starts)))[inside]
    periods = calendar.starts(numbers, times)
    owner = np.repeat(np.arange(len(series)), np.diff(starts))
    sums, unknown = _sums(table, roles, lines[past := number[inside] <= last], target[past], numbers > last)
    columns = keys_at(series.keys, owner).to_dict() | sums

    # A blank in a period with no lines would give away that nothing was sold, so the last entry stands.
    has_lines = np.bincount(target, minlength=height) > 0
    own = has_lines | (numbers > last) | (numbers == first[owner])
    standing = np.maximum.accumulate(np.arange(height) * own)

    def fetch(name: str) -> pl.Series:
        return entries(name).gather(standing) if name in roles.ahead else entries(name)

    def entries(name: str) -> pl.Series:
        """Numbers that are known ahead give their mean, and any other column each period's last entry."""
        if name in columns:
            return columns[name]
        cells = table.cells(name).gather(lines)
        if name in roles.ahead and not holds_labels(table, name):
            known = pl.DataFrame({"at": target, "x": table.numbers(name)[lines]}, nan_to_null=True)
            means = known.group_by("at").mean()
            return pl.repeat(None, height, dtype=pl.Float64, eager=True).scatter(means["at"], means["x"])
        filled = cells.is_not_null().to_numpy()
        latest = np.full(height, -1)
        np.maximum.at(latest, target[filled], np.flatnonzero(filled))
        return cells.gather(pl.Series(latest).replace(-1, None))

    notes = [f"added up into {count(height, 'period')} of {words}"]
    if empty := int(np.sum((numbers <= last) & ~has_lines)):
        notes.append(f"{empty:,} of those had no rows, and count{'s' * (empty == 1)} as zero")
    if unknown:
        notes.append(f"left out {count(unknown, 'row')} with a missing value")
    edges = calendar.starts(np.array([earliest, last + 1]), times)
    if early := int(np.sum(number < earliest)):
        notes.append(f"left out {count(early, 'row')} before {edges.label(0)}, as that period is incomplete")
    if late := int(np.sum((number > last) & series.take(happened))):
        notes.append(f"left out {count(late, 'row')} from {edges.label(1)} on, as that period is incomplete")
    names = list(dict.fromkeys([*table.names, *sums]))
    summed = table.remade(names, height, fetch, lambda row: f"the period from {periods.label(row)}")
    summed.notes.extend(notes)
    return replace(summed, reading=replace(table.reading, missing=())), periods  # a sum of 9999 is not a code


def _sums(
    table: Table, roles: Roles, lines: Ints, target: Ints, to_come: Bools
) -> tuple[dict[str, pl.Series], int]:
    """Each column's sums, and how many lines were left out. A period with only such lines is unknown."""
    height = len(to_come)

    def read(name: str) -> Floats:
        return np.ones(len(lines)) if name == ROW_COUNT else table.numbers(name)[lines]

    names = [name if name == ROW_COUNT else table.find(name) for name in (*roles.amounts, *roles.sizes)]
    columns = {name: read(name) for name in dict.fromkeys(names)}
    for place, name in enumerate(roles.amounts):
        if name in roles.averages:
            columns[table.find(name)] = read(name) * read(str(roles.size_of(place)))
    # A line counts whole or not at all, or else successes would be out of the wrong trials.
    known = ~np.isnan(sum(columns.values()))
    given, usable = (np.bincount(at, minlength=height) > 0 for at in (target, target[known]))
    unknown = (given & ~usable) | to_come
    sums = {name: np.bincount(target[known], x[known], height) for name, x in columns.items()}
    frame = pl.DataFrame({name: np.where(unknown, np.nan, x) for name, x in sums.items()}, nan_to_null=True)
    return frame.to_dict(), len(lines) - int(np.sum(known))


def _check_one_currency(source: Source) -> None:
    """Dollars and yen have no sum."""
    table, series, roles = source.table, source.groups, source.roles
    if roles.sizes or all(name == ROW_COUNT or _NOT_MONEY.search(name.lower()) for name in roles.amounts):
        return
    owner = pl.Series(series.owners)
    for name in table.names:
        cells = table.cells(name)
        if cells.dtype != pl.String:
            continue
        code = f"^(?:{CURRENCY}|[a-z]{{3}})$" if re.search("currenc|ccy", name.lower()) else f"^{CURRENCY}$"
        text = cells.str.strip_chars().str.to_lowercase().gather(series.order)
        pairs = pl.DataFrame({"owner": owner, "code": text}).filter(text.str.contains(code))
        if 2 * len(pairs) <= (text != "").sum():  # a column of other words, a few of which look like codes
            continue
        mixed = pairs.unique(maintain_order=True).filter(pl.col("owner").is_duplicated())
        if len(mixed):
            one, other = mixed["code"][:2]
            by = [key for key in series.keys.columns if key != roles.arm]
            raise DataError(
                f'Column "{name}" holds several currencies, such as {one} and {other}, which cannot be added '
                f'up. Keep them apart with --by "{name}", or choose one with --where.',
                [Choice(f"Keep each {name} apart", {"by": [*by, name]})],
            )


def _check_same_periods(table: Table, earliest: int, last: int) -> None:
    """Saved state cannot take back a period, so those that it counted must still be complete."""
    before = table.earlier.get("summed", {}).get("counted")
    if before and (before["from"] != earliest or before["to"] > last):
        raise StateError(
            f"The new rows of {table.source} change which periods are complete. Start a new --state file: it "
            "will count the whole history again."
        )
    table.learnt["summed"]["counted"] = {"from": earliest, "to": last}


def _check_whole_history(table: Table, times: Times) -> None:
    """Saved state holds whole periods, not the lines of an open one, so each run must bring those again."""
    t = times.stamps.to_numpy() * 1.0 if times.unit == "number" else times.stamps.dt.epoch("us").to_numpy()
    before = table.earlier.get("summed")
    if before and (t.min() != before["first"] or (t <= before["last"]).sum() < before["lines"]):
        raise StateError(
            f"{table.source} lacks some of the {before['lines']:,} rows that earlier runs added up, or has "
            "older ones. "
            "With --sum-per and --state, give the whole history each time: only its new periods are counted."
        )
    table.learnt["summed"] = {"first": t.min().item(), "last": t.max().item(), "lines": len(t)}
