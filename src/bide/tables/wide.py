"""Wide tables as long ones: times across the header, or a column for each series."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError
from bide._text import count, folded, quoted, some
from bide.tables.cells import MONTHS, is_flat, is_value
from bide.tables.guess import guess_time, is_dated
from bide.tables.numeric import cleaned
from bide.tables.table import Table

_MOST_NOTES = 5  # on the columns' formats, so that the line on what was read stays a line
_YEAR = r"(?:fy ?)?((?:1[6-9]|2[01])\d\d)(?:\.0)?"
_MONTHS = {spelt: n for n, name in enumerate(MONTHS, 1) for spelt in (name, name[:3], name[:4], f"m{n:02}")}
_QUARTERS = {spelt: n for n in range(1, 5) for spelt in (f"q{n}", f"{n}q", f"qtr{n}", f"quarter{n}")}
_MONTH_NUMBERS = {spelt: n for n in range(1, 13) for spelt in (str(n), f"{n:02}")}


class Long(NamedTuple):
    """A long table, the names of the two columns that were made for it, and those that may name a series.

    Attributes:
        across: The column that holds what the header did: the time, or the series' name.
    """

    table: Table
    across: str
    value: str
    labels: list[str]


class Across(NamedTuple):
    """The `columns` that are times. Where each is only a part of one, the column `down` has the rest."""

    columns: list[str]
    down: str | None = None


def times_in(names: Sequence[str]) -> list[str]:
    """The names that are times of the commonest kind, so that a year's total among its months is not one."""
    kinds: dict[str, list[str]] = {"dates": [], "months": [], "quarters": [], "years": []}
    for name in names:
        if re.fullmatch(_YEAR, name.strip().lower()):
            kinds["years"].append(name)
        elif folded(name) in _MONTHS:
            kinds["months"].append(name)
        elif is_value(name):
            kinds["quarters" if "q" in name.lower() else "dates"].append(name)
    kind = max(kinds, key=lambda kind: len(kinds[kind]))
    found = kinds[kind]
    if len(found) < 2:
        return []
    if kind == "years":  # beside other numbers, these are codes
        return [] if any(name.isdigit() for name in kinds["dates"]) else found
    return found if kind == "months" or is_dated("time", pl.Series(found[:20])) else []


def times_across(table: Table) -> Across | None:
    """Where the times are, if they run across the header."""
    times = times_in(table.names)
    spelt = [name for name in table.names if folded(name) in _QUARTERS]
    numbered = [name for name in table.names if name in _MONTH_NUMBERS]
    parts = [name for name in times if folded(name) in _MONTHS] or spelt or numbered * (len(numbered) == 12)
    if len(parts) > 1 and (down := _first(table, parts, lambda cells: _years(cells).is_not_null())):
        return Across(parts, down)
    if not times:
        return None
    if _years(pl.Series(times)).count() and (down := _first(table, times, _is_part)):
        return Across(times, down)
    # Beside a column of times, 2001 or May is as likely to be the name of a shop or a person.
    doubtful = times[0].isdigit() or times[0].isalpha()
    return None if doubtful and guess_time(table, times) else Across(times)


def stack_times(table: Table, across: Across) -> Long:
    """A row for each cell under a time. The cells are then read as one column, as in a long table."""
    table = table.holding(across.columns)
    labels = _others(table, across.columns)
    time, value = _unused("time", labels), _unused("value", labels)
    columns = [table.cells(name) for name in across.columns]
    typed = all(cells.dtype.is_numeric() or cells.null_count() == len(cells) for cells in columns)
    cells = pl.concat([cells.cast(pl.Float64 if typed else pl.String) for cells in columns], rechunk=True)
    place = np.repeat(np.arange(len(columns)), len(table))
    times = pl.Series(across.columns).gather(place)
    if across.down is not None:
        times, place = _calendar(table, across, times)
    long = _stacked(table, across.columns, {time: times, value: cells}, labels)
    down = f" and down {quoted(across.down)}" if across.down else ""
    long.notes.append(f"read the times across the header{down}")

    # Numbers after the first time are totals, averages or changes, and name nothing.
    first = table.names.index(across.columns[0])
    figures = [name for name in labels if _is_figures(table.head(name, 100))]
    codes = [name for name in figures if name in table.names[:first]]
    if totals := [name for name in figures if name not in codes]:
        long.notes.append(
            f"left out {some(totals, 3)}, which {'is not a time' if len(totals) == 1 else 'are not times'}"
        )
    naming = [name for name in labels if name not in figures] + codes
    return Long(_trimmed(long, cells, place), time, value, [name for name in naming if name != across.down])


def stack_series(table: Table, names: Sequence[str]) -> Long:
    """The named columns end to end, each read in its own format, beside a column of their names."""
    names = list(dict.fromkeys(map(table.find, names)))
    table = table.holding(names)
    labels = _others(table, names)
    noted = len(table.notes)
    series, value = _unused("series", labels), _unused("value", labels)
    made = {
        series: pl.Series(names).gather(np.repeat(np.arange(len(names)), len(table))),
        value: pl.Series(np.concatenate([table.numbers(name) for name in names]), nan_to_null=True),
    }
    if (more := len(table.notes) - noted - _MOST_NOTES) > 0:
        table.notes[-more:] = [f"made {more:,} more such choices in other columns"]
    # Each column has been checked for codes such as -999. One's real values must not pass for another's code.
    reading = replace(table.reading, missing=table.reading.missing or ())
    return Long(replace(_stacked(table, names, made, labels), reading=reading), series, value, labels)


def numbered(table: Table) -> tuple[Table, str]:
    """The table with a column that numbers its rows from 1, and that column's name."""
    name, numbers = _unused("row", table.names), pl.int_range(1, table.height + 1, eager=True)

    def fetch(wanted: str) -> pl.Series:
        return numbers if wanted == name else table.fetch(wanted)

    return replace(table, names=[name, *table.names], fetch=fetch, peek=None), name


def telling_apart(table: Table, labels: Sequence[str], known: Sequence[str]) -> list[str] | None:
    """A few of the labels that, with the `known` columns, differ from row to row. None if all do not."""

    def distinct(names: Sequence[str]) -> int:
        columns = {name: table.text(name) for name in (*known, *names)}
        return pl.DataFrame(columns).n_unique() if columns else 1

    if known and distinct([]) == len(table):
        return []
    if alone := next((name for name in labels if distinct([name]) == len(table)), None):
        return [alone]
    chosen: list[str] = []
    for name in labels:
        if distinct([*chosen, name]) > distinct(chosen):
            chosen.append(name)
    return chosen if distinct(chosen) == len(table) else None


def _stacked(table: Table, columns: list[str], made: dict[str, pl.Series], labels: list[str]) -> Table:
    """The table's rows once for each of the `columns`, with their `labels` and the columns `made`."""
    height = len(table)

    @cache
    def fetch(name: str) -> pl.Series:
        if name in made:
            return made[name].alias(name)
        return table.cells(name).gather(np.tile(np.arange(height), len(columns)))

    def places(row: int) -> str:
        return f"{table.places(table.source_row(row % height))}, column {quoted(columns[row // height])}"

    long = table.remade([*labels, *made], height * len(columns), fetch, places)
    return replace(long, partial=table.partial)


def _calendar(table: Table, across: Across, header: pl.Series) -> tuple[pl.Series, Ints]:
    """Each cell's month or quarter, as text and as a number that sorts."""
    side = table.cells(str(across.down))
    years_down = not _years(header[:1]).count()
    if (bad := ~(_years(side).is_not_null() if years_down else _is_part(side))).any():
        row = bad.arg_true()[0]
        raise DataError(
            f"{table.place(row)} has {quoted(side[row] or '')} under {quoted(across.down)}, which is not "
            f"{'a year' if years_down else 'a month or a quarter'}. Mend it, or leave it out with --lines."
        )
    side = side.gather(np.tile(np.arange(len(table)), len(across.columns)))
    years, parts = (_years(side), _spelt(header)) if years_down else (_years(header), _spelt(side))
    numbers = parts.replace_strict(_MONTHS | _QUARTERS | _MONTH_NUMBERS, return_dtype=pl.Int64)
    order = numbers.unique(maintain_order=True)
    if (order.diff() < 0).sum() == 1 and len(order) > 2:
        raise DataError(
            f"The years of {table.source} start in {quoted(parts[0])}, so it is not clear in which calendar "
            "year each cell falls. Write the year beside each month or quarter, as in Apr 2024."
        )
    joint = "-Q" if parts[0] in _QUARTERS else "-"
    return years + joint + numbers.cast(pl.String), (years.cast(pl.Int64) * 12 + numbers).to_numpy()


def _trimmed(long: Table, cells: pl.Series, place: Ints) -> Table:
    """Without the times at either end that no row has reached, which only fill out the grid."""
    filled = cleaned(cells, ()).is_not_null() if cells.dtype == pl.String else cells.is_not_nan()
    used = place[filled.fill_null(False).to_numpy()]
    if long.partial or not len(used):
        return long
    inside = pl.Series((place >= used.min()) & (place <= used.max()))
    note = f"left out {count(int((~inside).sum()), 'empty cell')} outside the times with readings"
    return long if inside.all() else long.only(inside, note)


def _first(table: Table, times: list[str], fits: Callable[[pl.Series], pl.Series]) -> str | None:
    """The first column before the times in which most cells fit."""
    for name in table.names[: table.names.index(times[0])][:20]:
        head = table.head(name, 100)
        if is_flat(head) and 2 * fits(head).sum() > len(head):
            return name
    return None


def _spelt(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_]", "")


def _years(cells: pl.Series) -> pl.Series:
    return _spelt(cells).str.extract(f"^{_YEAR}$")


def _is_part(cells: pl.Series) -> pl.Series:
    """Whether each cell is a month or a quarter, with no year."""
    return _spelt(cells).is_in([*_MONTHS, *_QUARTERS]).fill_null(False)


def _is_figures(head: pl.Series) -> bool:
    if head.dtype != pl.String:
        return head.dtype.is_numeric()
    return all(map(is_value, cleaned(head, ()).drop_nulls()))


def _others(table: Table, names: Sequence[str]) -> list[str]:
    taken = set(names)
    return [name for name in table.names if name not in taken]


def _unused(name: str, names: Sequence[str]) -> str:
    taken = set(map(folded, names))
    while folded(name) in taken:
        name = f"stacked_{name}"
    return name
