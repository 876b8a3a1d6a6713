"""Several series in one table must not be pooled by accident. Find the columns that tell them apart."""

import re
import shlex
from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Ints
from bide._errors import Choice, DataError
from bide._text import folded, printable, some
from bide.prepare.groups import Groups, filled_down
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.cells import WEEKDAY, is_flat, is_value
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
_SERIES, _STEP = "\0series", "\0step"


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
        check_experiments(source, _sample(source, _spread(source.groups), named), named)


def check_experiments(source: Source, sample: pl.DataFrame, spare: list[str]) -> None:
    """Refuse a column named for an experiment that varies within an arm, even if those share no time.

    The columns of the `sample` that are not `spare` tell the groups and arms apart.
    """
    series = sample.drop(spare, strict=False).with_columns(pl.lit(0).alias(_STEP)).hash_rows()
    keys = [
        cells.name
        for cells in sample
        if cells.name in spare
        and EXPERIMENT.fullmatch(folded(cells.name))
        and series.n_unique() < pl.DataFrame([series, cells]).drop_nulls().n_unique()
        and 2 * cells.n_unique() <= sample.height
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


def _sample(source: Source, places: Ints, names: list[str]) -> pl.DataFrame:
    """Columns at these positions, and a number for each group and arm."""
    columns = (source.table.cells(name).gather(source.groups.order[places]).alias(name) for name in names)
    return pl.DataFrame([source.series_at(places).alias(_SERIES), *filter(is_flat, columns)])


def _spread(groups: Groups) -> Ints:
    """Positions from all over the table."""
    return np.arange(0, len(groups.order), -(-len(groups.order) // _WINDOW))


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
    step = pl.Series(_STEP, np.cumsum(fresh[places]))
    repeats = _repeats(_sample(source, places, []).with_columns(step), [])
    if repeats < max(_SHORTEST, _STRAY * len(places)):
        return []
    rows = _sample(source, places, names).with_columns(step)
    keys = [name for name in names if name in rows and not is_amount(rows[name]) and _recurs(rows, [name])]
    left = _repeats(rows, keys)
    if left > _STRAY * repeats:
        return []
    for name in reversed(keys.copy()):  # keys usually stand before what describes them
        others = [key for key in keys if key != name]
        if _repeats(rows, others) <= left + _STRAY * repeats / 2:
            keys = others
    return keys if _recurs(rows, keys) else []


def is_amount(cells: pl.Series) -> bool:
    """Numbers with fractions, or under a name such as Total. They never name a series."""
    name = folded(cells.name)
    text = cells.alias("").drop_nulls().head(20).cast(pl.String, strict=False).drop_nulls()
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
        keys = pl.DataFrame([table.text(key).alias(key) for key in (*source.groups.keys.columns, name)])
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


def _repeats(rows: pl.DataFrame, keys: list[str]) -> int:
    return rows.height - rows.select(_SERIES, _STEP, *map(pl.selectors.by_name, keys)).hash_rows().n_unique()


def _recurs(rows: pl.DataFrame, keys: list[str]) -> bool:
    """Whether most of the keys' appearances are within two times of their last."""
    key = rows.select(_SERIES, *map(pl.selectors.by_name, keys)).hash_rows()
    seen = pl.DataFrame({"key": key, "step": rows[_STEP]})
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
    spread = _sample(source, _spread(source.groups), labels)
    start = _sample(source, np.arange(min(len(source.table), _WINDOW)), labels)

    for name in start.columns[1:]:
        for rows in (start, spread):
            first = rows[name].filter(rows[_SERIES] == rows[_SERIES][0])
            kinds = first.n_unique()
            several = kinds > 1 and len(first) >= shortest * kinds and rows[name].is_duplicated().any()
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
