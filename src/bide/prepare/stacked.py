"""Several series in one table must not be pooled by accident. Find the columns that tell them apart."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Ints
from bide._errors import Choice, DataError
from bide._text import folded, printable, some
from bide.prepare.groups import Keys, filled_down
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.cells import WEEKDAY, hashed, is_flat, is_value
from bide.tables.guess import names_a_time
from bide.tables.months import ENGLISH

# These bound the work, whatever the table's size.
_WINDOW = 100_000
_COLUMNS = 30

_SHORTEST = 3  # rows that make a series
_STRAY = 0.02  # this share of repeated times may be a clock change or a line sent twice
EXPERIMENT = re.compile(r"(experiment|exp|test|abtest|metric)(id|name|key)?")
KEY = re.compile(r".*(?<!pa)id|sku|store|shop|series|item|product|sensor")
_AMOUNT = re.compile(r".*(total|amount|price|cost|revenue|sales|tax|discount|quantity|qty)")
_ORDER = re.compile(r"(order|invoice|transaction|receipt)(id|no|number)|lineitem.*")
_SEASON = re.compile(r"season|holiday|shift|(is)?week(day|end)|day(type|ofweek)")
_TIES = 0.2  # of rows; with more than this at repeated times, they are order lines or the like
_WITHIN = 0.1  # of the variance; with this left within two labels, their levels are six deviations apart
_CALENDAR = rf"(?i)^(?:{WEEKDAY}|{'|'.join(ENGLISH)})$"


def check_stacked(source: Source, spare: list[str]) -> None:
    """Refuse a table whose groups each hold several series or experiments, told apart by `spare` columns."""
    if not spare or source.roles.events:
        return
    spare = spare[:_COLUMNS]
    if keys := _in_pivot(source, spare):
        _refuse(source, keys, pivot=True, dated=bool(source.time_names))
    if source.time_names:
        keys = _at_repeated_times(source, spare) or _at_own_times(source, spare)
    elif not source.roles.units:
        keys = _in_blocks_or_turns(source, spare)
    if keys:
        _refuse(source, keys, dated=bool(source.time_names))
    if named := [name for name in spare if EXPERIMENT.fullmatch(folded(name))]:
        places = _spread(source)
        check_experiments(source, source.series_at(places), _sample(source, places, named))


def check_experiments(source: Source, series: pl.Series, sample: Keys) -> None:
    """Refuse a column named for an experiment that varies within a `series`, even if those share no time."""
    keys = [
        name
        for name, cells in sample.items()
        if EXPERIMENT.fullmatch(folded(name))
        and series.n_unique() < hashed(series, cells).filter(cells.is_not_null()).n_unique()
        and 2 * cells.n_unique() <= len(cells)
    ]
    if keys:
        _refuse(source, keys)


def _refuse(source: Source, keys: list[str], pivot: bool = False, dated: bool = False) -> NoReturn:
    table, by = source.table, source.groups.keys.columns
    pick = "" if pivot else " To pick one, use --where."  # it would keep only the labelled row
    lines = dated and any(_ORDER.fullmatch(folded(name)) for name in table.names)
    add = " If they are transactions, add them up with --sum-per, such as 1d or 1w." if lines else ""
    choices = [
        Choice(f"Decide each {' and '.join(keys)} on its own", {"by": [*by, *keys]}),
        Choice("The rows are all one series", {"by": [*by, "none"]}),
    ]
    if lines and source.times.unit == "day":
        choices += [
            Choice(f"Add the rows up by the {word}", {"sum_per": length})
            for word, length in (("day", "1d"), ("week", "1w"))
        ]
    raise DataError(
        f"{table.source} seems to hold several series, told apart by {some(keys)}. To decide each on its "
        f"own, add --by {typed([*by, *keys])}.{pick} If the rows "
        f"really are one series, add --by {typed([*by, 'none'])}.{add}",
        choices,
    )


def _sample(source: Source, places: Ints, names: list[str]) -> Keys:
    """Columns at these positions."""
    columns = {name: source.table.cells(name).gather(source.groups.order[places]) for name in names}
    return {name: cells for name, cells in columns.items() if is_flat(cells)}


def _spread(source: Source) -> Ints:
    """Positions from all over the table."""
    return np.arange(0, len(source.table), -(-len(source.table) // _WINDOW))


def _at_repeated_times(source: Source, names: list[str]) -> list[str]:
    """The fewest columns that leave one row a time, and whose values come back time after time.

    A segment leaves many users at each time, and a user or an order does not come back.
    """
    t = source.sorted_times()
    fresh = np.append(True, t[1:] != t[:-1])
    fresh[source.groups.starts[:-1]] = True
    if fresh.all():
        return []
    first = int(fresh.argmin()) - 1
    later = np.append(np.flatnonzero(fresh[first:])[: _SHORTEST + 1], len(t) - first)
    places = np.arange(first, min(first + max(_WINDOW, later[: _SHORTEST + 1][-1]), len(t)))
    series, step = source.series_at(places), pl.Series(np.cumsum(fresh[places]))

    def repeats(keys: Iterable[pl.Series]) -> int:
        return len(places) - hashed(series, step, *keys).n_unique()

    if (at_first := repeats([])) < max(_SHORTEST, _STRAY * len(places)):
        return []
    keys = {
        name: cells
        for name, cells in _sample(source, places, names).items()
        if not _is_amount(folded(name), cells) and _recurs(hashed(series, cells), step)
    }
    if (left := repeats(keys.values())) > _STRAY * at_first:
        return []
    for name in reversed([*keys]):  # keys usually stand before what describes them
        if repeats(keys[other] for other in keys if other != name) <= left + _STRAY * at_first / 2:
            del keys[name]
    return [*keys] if _recurs(hashed(series, *keys.values()), step) else []


def _is_amount(name: str, cells: pl.Series) -> bool:
    """Numbers with fractions, or under a name such as Total. They never name a series."""
    text = cells.drop_nulls().head(20).cast(pl.String, strict=False).drop_nulls()
    if KEY.fullmatch(name) or not all(is_value(cell) for cell in text if cell.strip()):
        return False
    cents = r"^[^.]*\d\.(?:\d\d|[1-9]\d*)$"
    return bool(_AMOUNT.fullmatch(name) or text.str.contains(cents).any())


def _in_pivot(source: Source, names: list[str]) -> list[str]:
    """A label that is written only on the first row of each series."""
    table = source.table
    for name in names:
        head = table.head(name, 2)
        if [cell in (None, "") for cell in head.to_list()] != [False, True] or not is_label(table, name):
            continue
        keys = {key: table.text(key) for key in (*source.groups.keys.columns, name)}
        if filled_down(table, keys, source.times, source.roles.arm) is not None:
            return [name]
    return []


def _at_own_times(source: Source, names: list[str]) -> list[str]:
    """A label whose series share a span but no times: in blocks of the file, or at levels far apart."""
    if source.roles.units or source.roles.arm:
        return []
    table = source.table
    rows = source.groups.order[: min(source.groups.starts[1], _WINDOW)]
    t = source.times.values[rows]
    gaps = np.diff(t)
    if len(gaps) < 4 * _SHORTEST or (gaps == 0).mean() > _TIES:
        return []
    # One row a period is one series, whose labels describe the periods, unless they are named as keys.
    periodic = not (t % 1).any() and source.times.unit == "day"
    periodic = periodic or bool(np.quantile(gaps, 0.1) >= 0.8 * np.median(gaps))
    for name in names:
        if _SEASON.fullmatch(folded(name)) or (periodic and not KEY.fullmatch(folded(name))):
            continue
        if not is_label(table, name):
            continue
        labels = table.text(name).gather(rows)
        kinds, runs = labels.n_unique(), len(labels.rle())
        if kinds < 2 or runs < _SHORTEST * kinds or len(rows) < 2 * _SHORTEST * kinds:
            continue
        in_blocks = len(labels.gather(rows.argsort()).rle()) == kinds
        # Labels for spells of one series change seldom.
        if in_blocks or (10 * runs >= len(rows) and _far_apart(source, labels, rows)):
            return [name]
    return []


def _far_apart(source: Source, labels: pl.Series, rows: NDArray[np.uint32]) -> bool:
    """Whether the labels account for nearly all the variance of the readings."""
    if not source.roles.amounts or source.roles.sizes:
        return False
    x = replace(source.table, notes=[]).numbers(source.roles.amounts[0])[rows]
    frame = pl.DataFrame({"label": labels, "x": x}).filter(pl.col("x").is_finite())
    value = pl.col("x")
    return bool(frame.select((value - value.mean().over("label")).var() < _WITHIN * value.var()).item())


def _recurs(key: pl.Series, step: pl.Series) -> bool:
    """Whether most of a key's appearances are within two steps of its last."""
    seen = pl.DataFrame({"key": key, "step": step})
    if (share := key.approx_n_unique() // (_WINDOW // 10)) > 1:  # type: ignore[operator]
        seen = seen.filter(pl.col("key") % share == 0)
    seen = seen.unique().sort("key", "step")
    soon = (pl.col("key") == pl.col("key").shift()) & (pl.col("step").diff() <= 2)
    return bool(2 * seen.select(soon.sum()).item() >= seen.height)


def _in_blocks_or_turns(source: Source, names: list[str]) -> list[str]:
    """Without times: the labels whose rows stand together, or take strict turns. A segment's do neither."""
    labels = [name for name in names if is_label(source.table, name)]
    if not labels:
        return []
    # A summary of an arm is a whole experiment's, so there one row is enough.
    shortest = 1 if source.roles.arm else _SHORTEST
    spans = np.arange(min(len(source.table), _WINDOW)), _spread(source)
    start, spread = ((source.series_at(places), _sample(source, places, labels)) for places in spans)
    for name, (series, sample) in product(start[1], (start, spread)):
        first = sample[name].filter(series == series[0])
        kinds = first.n_unique()
        several = kinds > 1 and len(first) >= shortest * kinds and sample[name].is_duplicated().any()
        if several and (len(first.rle()) == kinds or _in_turns(first)):
            return [name]
    return []


def _in_turns(labels: pl.Series) -> bool:
    kinds = labels.n_unique()
    # Two labels would take turns by chance in a handful of rows.
    return len(labels) >= kinds + 8 and labels[kinds:].equals(labels[:-kinds])


def is_label(table: Table, name: str) -> bool:
    """Words, or numbers under a key's name; but not a time."""
    head = table.head(name, 20).drop_nulls()
    if not is_flat(head) or names_a_time(table, name):
        return False
    text = head.cast(pl.String)
    worded = not any(map(is_value, text)) and not text.str.contains(_CALENDAR).all()
    return worded or bool(KEY.fullmatch(folded(name)))


def typed(names: list[str]) -> str:
    """As they would be typed in a shell."""
    return printable(shlex.quote(",".join(names)))
