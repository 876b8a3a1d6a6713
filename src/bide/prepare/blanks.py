"""An empty cell, or a period with no row, may mean zero or unknown. Ask where that is in doubt."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import Choice, DataError
from bide._findings import Finding, noted
from bide._text import quoted
from bide.prepare.source import Roles, Source
from bide.tables import Table, Times
from bide.tables.cells import plain
from bide.tables.clock import on_open_clock
from bide.tables.quantities import parse_duration

_BLANKS = ("", "-", "\N{EN DASH}", "\N{EM DASH}")  # NA and its like say that a value is unknown
_FEWEST = 5  # values, before the lack of a zero means anything
_NEAR = 1 / 3  # of a standard deviation: from there, zero is no further than the next low value might be
_SMALL = 2  # a count that falls this low can be 0
_ONES = 0.1  # counts that are 1 this often would sometimes be 0
_ABSENT = 0.1  # of periods; holidays take fewer
_SPARSE = 0.25  # of days. With so many absent, amounts of any size may be a log of sales
_SWING = 0.15  # of the usual amount, from row to row. A price or a weight moves less
_SALES = re.compile(r"(?i)sales|sold|units|qty|quantity|amount|revenue|orders|demand")
_SAMPLE = 200_000  # rows in which gaps are sought
_WEEK = 7 * 86_400  # seconds
_OWN_PERIOD = 5  # gaps; fewer often share a factor by chance
_EVEN = 31 / 28  # the longest gap over the shortest, in a series that skips no month
_PERIODS = ("1min", "1h", "1d", "1w", "1mo", "1q", "1y")


def with_zeros(table: Table, roles: Roles) -> Table:
    """The table with 0 in its amounts' empty cells."""
    filled, notes = {}, []
    for name in dict.fromkeys(map(table.find, roles.amounts)):
        if count := int(_empty(table.cells(name)).sum()):
            cells = plain(table.fetch(name))
            cells = cells.cast(pl.String) if cells.dtype == pl.Null else cells
            filled[name] = pl.Series([0]).cast(cells.dtype).zip_with(_empty(cells), cells)
            notes += noted(f"read {{n}} blank{{s}} under {quoted(name)} as zero", count)
    return replace(table.with_columns(filled), notes=[*table.notes, *notes])


def check_blanks(source: Source) -> None:
    """Ask about blanks, and periods with no row, that may stand for zeros."""
    table = source.table
    for place, name in enumerate(source.roles.amounts):
        size = source.roles.size_of(place)
        check_zeros(source, name, table.numbers(name), table.numbers(size) if size else None)


def check_zeros(source: Source, name: str, amounts: Floats, size: Floats | None) -> None:
    """The same for one column that has been read, unless the matter is settled."""
    table, roles = source.table, source.roles
    if source.summed or roles.events or not roles.amounts or table.learnt.get("blank") == "skip":
        return
    if np.isnan(amounts).any():
        _check_blanks(source, table.find(name), amounts, size)
    if source.time_names and size is None and (least := _gaps_that_matter(source, name, amounts)):
        _check_gaps(source, table.find(name), least)


def _check_blanks(source: Source, name: str, x: Floats, size: Floats | None) -> None:
    """Refuse blanks among the amounts `x` that may be zeros. Those after the last value are yet to come."""
    table, groups, roles = source.table, source.groups, source.roles
    blank = _empty(table.cells(name)).to_numpy() & (True if size is None else size > 0)
    # A join leaves blanks for all who bought nothing, however large the others' orders.
    mostly = bool(roles.units or roles.arm) and 2 * blank.sum() > len(x)
    if not (mostly or (blank.any() and not ((x < 0).any() or (size is None and (x == 0).any())))):
        return
    columns = {"x": x, "t": source.times.values, "blank": blank}
    rows = pl.DataFrame({name: groups.take(column) for name, column in columns.items()}, nan_to_null=True)
    rows = rows.with_columns(series=source.series_at(np.arange(len(x))))
    value, time = pl.col("x"), pl.col("t")
    filled_at = pl.when(value.is_not_null()).then(time)
    among = pl.col("blank")
    if not (roles.units and source.times.format == "rows"):  # users in no order have no first and last
        among &= time <= filled_at.max().over("series").fill_null(filled_at.max())
        if size is None:
            among &= time >= filled_at.min().over("series")
    near_zero = (value.min() < _NEAR * value.std()) | ((value.min() <= _SMALL) & (value % 1 == 0).all())
    near_zero = near_zero.over("series") & (value.count() >= _FEWEST)
    doubtful = among if size is not None or mostly else among & near_zero
    found = rows.select(among=among, doubtful=doubtful).fill_null(False)
    if 2 * found["doubtful"].sum() > found["among"].sum():
        row = int(groups.order[found["doubtful"].arg_true()[0]])
        sign = "a column that never shows a 0" if size is None else "though the row's size is filled in"
        sign = "as most rows are" if mostly else sign
        raise DataError(
            f"{table.place(row)} is blank under {quoted(name)}, {sign}. If a blank means that there were "
            "none, add --blank zero. If it means unknown, add --blank skip.",
            [
                Choice("A blank means none", {"blank": "zero"}),
                Choice("A blank means unknown", {"blank": "skip"}),
            ],
        )


def _gaps_that_matter(source: Source, name: str, x: Floats) -> float:
    """For amounts that are never 0, the share of absent periods that suggests zeros. Otherwise 0."""
    sample = x[source.groups.order[:_SAMPLE]]
    sample = sample[~np.isnan(sample)]
    if len(sample) < _FEWEST or (x <= 0).any():
        return 0.0
    # Counts that are often 0 are commonest at 1 or, by a little, at 2. Ratings peak higher.
    values, often = np.unique(sample, return_counts=True)
    low = np.median(sample) <= _SMALL or often[values > _SMALL].max() <= often[0]
    if low and (sample == 1).mean() >= _ONES and not (sample % 1).any():
        return _ABSENT
    swings = np.median(abs(np.diff(sample)) / sample[1:]) > _SWING
    by_day = source.times.unit == "day" and not (source.times.values[:_SAMPLE] % 1).any()
    return _SPARSE * bool(by_day and not source.roles.arm and (swings or _SALES.search(name)))


def _check_gaps(source: Source, name: str, least: float) -> None:
    """Refuse amounts that skip the `least` share of periods: the rows of 0 have probably been left out."""
    times = source.times
    t = times.values[source.groups.order[:_SAMPLE]]
    series = source.series_at(np.arange(len(t))).to_numpy()
    order = np.argsort(series, kind="stable")
    dated = times.unit == "day"
    t = (np.rint(t * 86_400) if dated else t)[order]
    within = series[order][1:] == series[order][:-1]
    start, end, owner = t[:-1][within], t[1:][within], series[order][1:][within]
    gaps = end - start
    lines = (gaps == 0).mean() > _ABSENT if len(gaps) else True
    if not gaps.any() or (lines and not _SALES.search(name)) or (gaps % 1).any():  # events, not periods
        return
    start, end, owner = start[gaps > 0], end[gaps > 0], owner[gaps > 0]
    periods = _own_periods((end - start).astype(np.int64), owner, dated)
    if dated and periods.min() < 60:  # stamps of single events
        return
    spanned = (end - start) / periods
    for period in np.unique(periods[(_WEEK % periods == 0) & (periods < _WEEK)]) if dated else ():
        # Days and hours that never have a row are closed, not absent.
        ends = np.stack([start, end])[:, periods == period]
        spanned[periods == period] = np.diff(on_open_clock(ends, ends, _WEEK), axis=0)[0]
    spanned[spanned.argmax()] = np.median(spanned)  # one long gap is a closure
    absent = 1 - len(spanned) / spanned.sum()
    if absent >= least:
        length = _as_length(times, int(periods[spanned > 1].min()))
        raise DataError(
            f"{quoted(name)} in {source.table.source} never has a 0, and {absent:.0%} of "
            "its periods have no row. If there were none in those, give the period with --sum-per, such as "
            "1d, 1w or 1mo. If they are unknown, add --blank skip.",
            [
                Choice(f"A period ({length}) with no row had none", {"sum_per": length}),
                Choice("A period with no row is unknown", {"blank": "skip"}),
            ],
        )


def _own_periods(gaps: Ints, owner: Ints, dated: bool) -> Ints:
    """For each gap, the period of its series, since one table may hold both daily and weekly ones."""
    first = np.flatnonzero(np.append(True, owner[1:] != owner[:-1]))
    count = np.diff(first, append=len(gaps))
    own, shortest = np.gcd.reduceat(gaps, first), np.minimum.reduceat(gaps, first)
    sure = (count >= _OWN_PERIOD) | (dated & (count > 1) & (own % _WEEK == 0))
    even = sure & (np.maximum.reduceat(gaps, first) <= _EVEN * shortest)
    periods = np.repeat(np.where(sure, own, np.gcd.reduce(gaps)), count)
    return np.where(np.repeat(even, count), gaps, periods)


def _as_length(times: Times, period: int) -> str:
    """The shortest usual --sum-per that holds a period, which for dates is in seconds."""
    if times.unit == "number":
        return str(period)
    days = period / 86_400 if times.unit == "day" else period * times.days_per_unit
    return next((length for length in _PERIODS if (parse_duration(length).days or 0) >= 0.99 * days), "1y")


def lacking(column: Floats, what: str) -> list[Finding]:
    """A note on the rows that have nothing in this column, if any."""
    return noted(f"{{n}} row{{s}} lack{{verb}} {what}", np.isnan(column).sum())


def note_to_come(table: Table, to_come: Ints, assumed: str, purpose: str) -> None:
    """Of the rows after each series' last reading. Where there are none, say what is `assumed` instead."""
    table.notes.extend(noted("looked ahead at {n} row{s} with no reading yet", to_come.sum()))
    if none := int((to_come == 0).sum()):
        whose = f" in {none:,} of the groups" * (len(to_come) > 1)
        table.notes.append(
            f"no row follows the last reading{whose}, so {assumed} (add rows with a blank reading {purpose})"
        )


def _empty(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.strip_chars().is_in(_BLANKS).fill_null(True)
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()
