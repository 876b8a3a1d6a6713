"""Wide tables as long ones: times across the header, or a column for each series."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError
from bide._text import count, folded, quoted, some
from bide.tables.cells import hashed, is_flat, is_value
from bide.tables.dates import MONTH_NUMBERS
from bide.tables.guess import guess_time, is_dated, is_numeric
from bide.tables.months import MONTHS, in_english
from bide.tables.numeric import cleaned
from bide.tables.table import Table
from bide.tables.totals import LABEL, figures

_MOST_NOTES = 5  # on the columns' formats, so that the line on what was read stays a line
_YEAR = r"(?:fy ?)?((?:1[6-9]|2[01])\d\d)(?:\.0)?"
_MONTHS = {spelt: n for spelt, n in MONTH_NUMBERS.items() if not spelt.isdigit()}
_QUARTERS = {spelt: n for n in range(1, 5) for spelt in (f"q{n}", f"{n}q", f"qtr{n}", f"quarter{n}")}
_FOOTNOTE = r"\s*(?:[*†]+|\[.*\])$"
_PERIOD = re.compile(r"(w|wk|week|[ck]w|m|mo|month|d|day|q|qtr|quarter|f?y|yr|year|period|h|hour|t)#|#[月월]")
_THINGS = re.compile(r"store|shop|sensor|series|product|item|sku|arm|var|group|col|unnamed|feature")
_FEWEST_NUMBERED = 3
_ALIKE = 3.0  # a column within this factor of its neighbours could be one of them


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
    """Each column's time. Where that is only a part of one, the column `down` has the rest."""

    times: dict[str, str]
    down: str | None = None


def _kinds(names: Sequence[str], foreign: bool) -> dict[str, dict[str, str]]:
    """The names that could be times, by kind."""
    kinds: dict[str, dict[str, str]] = {"dates": {}, "months": {}, "quarters": {}, "years": {}}
    texts = pl.Series(names, dtype=pl.String).str.to_lowercase().str.replace(_FOOTNOTE, "").str.strip_chars()
    for name, text in zip(names, in_english(texts) if foreign else texts, strict=True):
        if re.fullmatch(_YEAR, text):
            kinds["years"][name] = text
        elif folded(text).strip(".") in _MONTHS:
            kinds["months"][name] = MONTHS[_MONTHS[folded(text).strip(".")] - 1]
        elif is_value(text):
            kinds["quarters" if "q" in text else "dates"][name] = text
    return kinds


def times_in(names: Sequence[str], foreign: bool = True) -> dict[str, str]:
    """The names that are times of the commonest kind, so that a year's total among its months is not one."""
    kinds = _kinds(names, foreign and len(names) > 3)
    kind = max(kinds, key=lambda kind: len(kinds[kind]))
    found = kinds[kind]
    if len(found) < 2:
        return {}
    if kind == "years":  # beside other numbers, these are codes
        return {} if any(name.isdigit() for name in kinds["dates"]) else found
    return found if kind == "months" or is_dated("time", pl.Series([*found.values()][:20])) else {}


def _numbered(table: Table) -> dict[str, str]:
    """Names such as W1 to W52, which differ only in a number. Most need a label beside them to be periods."""
    forms = {name: re.sub(r"\d+", "#", folded(name).replace("#", "")) for name in table.names}
    form = statistics.mode([form for form in forms.values() if form.count("#") == 1] or [""])
    run = {name: int(re.sub(r"\D", "", name)[:15]) for name in forms if form and forms[name] == form}
    steps = np.diff([*run.values()])
    if len(run) < _FEWEST_NUMBERED or 2 * (steps == statistics.mode(steps)).sum() <= len(steps):
        return {}
    first, last = (table.names.index([*run][end]) for end in (0, -1))
    labelled = any(name != "column_1" or not is_numeric(table.head(name, 20)) for name in table.names[:first])
    alone = all(
        re.match(LABEL, name) or not is_numeric(table.head(name, 20)) for name in table.names[last + 1 :]
    )
    if not (_PERIOD.fullmatch(form) or (labelled and alone and not _THINGS.search(form))):
        return {}
    # Weeks that start again at New Year are counted back from the latest.
    given = np.array([*run.values()])
    numbers = np.unwrap(given, period=max(given.max(), 3)) if len({*np.sign(steps)}) > 1 else given
    numbers = numbers - (numbers - given)[numbers.argmax()]
    return dict(zip(run, map(str, numbers), strict=True))


def times_across(table: Table) -> Across | None:
    """Where the times are, if they run across the header."""
    timed = any(is_dated(name, table.head(name, 20)) for name in table.names[:3])
    times = times_in(table.names, foreign=not timed)
    spelt = {name: folded(name) for name in table.names if folded(name) in _QUARTERS}
    numbers = {name: name for name in table.names if name.isdigit() and name in MONTH_NUMBERS}
    parts = {name: time for name, time in times.items() if time in _MONTHS} or spelt
    parts = parts or (numbers if len(numbers) == 12 else {})
    if len(parts) > 1 and (down := _first(table, [*parts], lambda cells: _years(cells).is_not_null())):
        return Across(parts, down)
    if not (times := max(times, {} if timed else _numbered(table), key=len)):
        return None
    first = next(iter(times.values()))
    if re.fullmatch(_YEAR, first) and (down := _first(table, [*times], _is_part)):
        return Across(times, down)
    # Beside a column of times, 2001 or May is as likely to be the name of a shop or a person.
    return None if (first.isdigit() or first.isalpha()) and guess_time(table, [*times]) else Across(times)


def _check_run(table: Table, times: dict[str, str], others: list[str]) -> None:
    """Refuse to leave out one of the `others` that could be a time, by its figures and its place or name."""
    places = np.array([at for at, name in enumerate(table.names) if name in times])
    first = next(iter(times.values()))
    kinds = _kinds(table.names, False)
    longer = {*kinds["years"], *kinds["quarters"], *filter(lambda name: folded(name) in _QUARTERS, others)}

    def size(name: str) -> float:
        return float(np.abs(figures(table.head(name, 100))).mean())

    for name in others:
        if name in longer or re.match(LABEL, name) or folded(name) in map(folded, table.reading.asked):
            continue
        at = table.names.index(name)
        near = [table.names[place] for place in places[np.argsort(abs(places - at))[:2]]]
        resembles = abs(places - at).min() == 1 and (
            re.search(r"\d", name) or (first in _MONTHS and len(times) < 12 and at > places[0])
        )
        low, high = sorted(map(size, near))
        if (resembles or places[0] < at < places[-1]) and low / _ALIKE <= size(name) <= high * _ALIKE > 0:
            raise DataError(
                f"In {table.source}, the column {quoted(name)} looks like {quoted(near[0])} beside it, but "
                "its name is no such time. If it is one, write it as the others are. If not, delete it, or "
                'start its name with "Total".'
            )


def stack_times(table: Table, across: Across) -> Long:
    """A row for each cell under a time. The cells are then read as one column, as in a long table."""
    names = [*across.times]
    table = table.holding(names)
    labels = _others(table, names)
    time, value = _unused("time", labels), _unused("value", labels)
    columns = [table.cells(name) for name in names]
    typed = all(cells.dtype.is_numeric() or cells.null_count() == len(cells) for cells in columns)
    cells = pl.concat([cells.cast(pl.Float64 if typed else pl.String) for cells in columns], rechunk=True)
    place = np.repeat(np.arange(len(columns)), len(table))
    times = pl.Series([*across.times.values()]).gather(place)
    if across.down is not None:
        times, place = _calendar(table, across, times)
    long = _stacked(table, names, {time: times, value: cells}, labels)
    down = f" and down {quoted(across.down)}" if across.down else ""
    long.notes.append(f"read the times across the header{down}")

    # Numbers after the first time are totals, averages or changes, and name nothing.
    first = table.names.index(names[0])
    numeric = [name for name in labels if _is_figures(table.head(name, 100))]
    codes = [name for name in numeric if name in table.names[:first]]
    _check_run(table, across.times, numeric)
    if totals := [name for name in numeric if name not in codes]:
        long.notes.append(
            f"left out {some(totals, 3)}, which {'is not a time' if len(totals) == 1 else 'are not times'}"
        )
    naming = [name for name in labels if name not in numeric] + codes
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
    return Long(_stacked(table, names, made, labels).without_codes(), series, value, labels)


def numbered(table: Table) -> tuple[Table, str]:
    """The table with a column that numbers its rows from 1, and that column's name."""
    name, numbers = _unused("row", table.names), pl.int_range(1, table.height + 1, eager=True)
    return replace(table.with_columns({name: numbers}), names=[name, *table.names], peek=None), name


def telling_apart(table: Table, labels: Sequence[str], known: Sequence[str]) -> list[str] | None:
    """A few of the labels that, with the `known` columns, differ from row to row. None if all do not."""

    def distinct(names: Sequence[str]) -> int:
        return hashed(*map(table.text, (*known, *names))).n_unique() if known or names else 1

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
        return made[name] if name in made else table.cells(name)[np.tile(np.arange(height), len(columns))]

    def places(row: int) -> str:
        return f"{table.line(row % height)}, column {quoted(columns[row // height])}"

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
    side = side.gather(np.tile(np.arange(len(table)), len(across.times)))
    years, parts = (_years(side), _spelt(header)) if years_down else (_years(header), _spelt(side))
    numbers = parts.replace_strict(MONTH_NUMBERS | _QUARTERS, return_dtype=pl.Int64)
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
    return in_english(cells.cast(pl.String).str.to_lowercase()).str.replace_all(r"[\s_]|\.$", "")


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
