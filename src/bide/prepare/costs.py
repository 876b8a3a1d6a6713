"""Costs, bounds and what is known ahead, from a table's columns."""

import re
import zlib
from typing import NoReturn

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._errors import DataError, ModelError
from bide._fields import Fields
from bide._text import quoted
from bide.filtering.series import GIVEN, LABEL, rows_read
from bide.options.amounts import BOUNDS, CHECKS, could_be_shares, is_relative
from bide.options.series import SeriesSpec
from bide.options.spec import flag_of
from bide.prepare.blanks import note_to_come
from bide.prepare.panel import ticks
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.guess import holds_labels
from bide.tables.numeric import cleaned
from bide.tables.quantities import parse_duration

_DISTINCT = 20  # readings; fewer can follow a column exactly by chance, or by design as in a tariff
_IN_STEP = 1 - 1e-9  # a correlation that only rounding keeps from 1
_TOO_GOOD = 0.999  # a correlation of moves that few forecasts reach
_SAMPLE = 200_000  # rows in which a leak is sought
_MOST_TEXTS = 1000  # of a column, that are remembered by name

_TOO_LOW = {"positive": (np.less_equal, "above 0"), "non_negative": (np.less, "0 or more")}


# --given: columns that are known ahead, such as a price, a holiday or the user's own forecast.


def given_names(spec: SeriesSpec, table: Table) -> tuple[str, ...]:
    """The table's own names for the given columns."""
    names = tuple(map(table.find, spec.given))
    if len(set(names)) < len(names):
        raise ModelError(f"--given has {quoted(max(names, key=names.count))} twice. Name each column once.")
    return names


def read_given(spec: SeriesSpec, source: Source, what: str, readings: Floats) -> Fields:
    """Numbers under `GIVEN` and a code for each text under `LABEL`, with NaN for a blank."""
    table, columns = source.table, {}
    roles = {what: "the value to track"} | dict.fromkeys(source.groups.keys.columns, "a --by key")
    roles |= dict.fromkeys(source.time_names, "the time")
    for asked, name in zip(spec.given, given_names(spec, table), strict=True):
        if name in roles:
            raise ModelError(
                f"--given has {quoted(name)}, which is {roles[name]}. Give only other columns, whose entries "
                "are known before the readings."
            )
        if holds_labels(table, name):
            columns[LABEL + asked] = _label_codes(table, name)
        else:
            columns[GIVEN + asked] = table.numbers(name)
            _check_leak(source, name, columns[GIVEN + asked], what, readings)
    return columns


def rows_to_come(source: Source, readings: Floats) -> int:
    """How many follow a series' last reading."""
    groups = source.groups
    to_come = np.diff(groups.starts) - rows_read(~np.isnan(groups.take(readings)), groups.starts)
    assumed = "the given columns are taken to drift back to their usual values"
    note_to_come(source.table, to_come, assumed, "to say what is planned")
    return int(to_come.sum())


def texts_of(table: Table) -> dict[float, str]:
    """The entry that each code stands for."""
    habits = table.learnt.get("habits", {}).values()
    return {_code(text): text for each in habits for text in each.get("texts", ())}


def _label_codes(table: Table, name: str) -> Floats:
    """A code for each word that is the same in any table."""
    habits, text = table.habits(name), cleaned(table.cells(name).cast(pl.String), table.reading.missing or ())
    codes = {word: _code(word) for word in text.drop_nulls().unique(maintain_order=True)}
    # Saved state keeps these, since a later run's rows may lack an entry that it has to name.
    habits["texts"] = list(dict.fromkeys([*habits.get("texts", ()), *codes]))[:_MOST_TEXTS]
    return text.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()


def _code(text: str) -> float:
    return float(zlib.crc32(text.encode()))


def _check_leak(source: Source, name: str, column: Floats, what: str, readings: Floats) -> None:
    """A column worked out from the reading looks perfect in the past, and is not there when needed."""
    rows = source.groups.order[:_SAMPLE]
    rows = rows[~np.isnan(column[rows] + readings[rows])]
    copied = np.array_equal(column[rows], readings[rows])  # which even small counts are not by chance
    varied = np.count_nonzero(np.diff(readings[rows])) if copied else len(np.unique(readings[rows]))
    if varied < _DISTINCT or np.ptp(column[rows]) == 0:
        return
    x, y = (each[rows] / np.abs(each[rows]).max() for each in (column, readings))
    if abs(np.corrcoef(x, y)[0, 1]) > _IN_STEP:
        raise DataError(
            f"--given has {quoted(name)}, which is {quoted(what)} again, in the same or other units. A given "
            "column must be known before the reading. Leave it out."
        )
    # Leave out the moves from one series to the next, which any column of the right size would match.
    within = np.diff(source.groups.put(source.groups.owners)[rows]) == 0
    moves = np.diff(x)[within], np.diff(y)[within]
    both_move = within.sum() >= _DISTINCT and min(map(np.ptp, moves)) > 0
    if both_move and abs(np.corrcoef(moves)[0, 1]) > _TOO_GOOD:
        source.table.notes.append(
            f"{quoted(name)} moves almost exactly with {quoted(what)}: check that it is known beforehand"
        )


# Costs and bounds read from a table's columns, and what a percentage among them is a percentage of.


def own_names(spec: SeriesSpec, table: Table) -> tuple[str, ...]:
    """The table's own names for the columns that hold costs and bounds, or are given."""
    names = []
    for option, name in spec.named_columns:
        try:
            names.append(table.find(name))
        except DataError as error:
            raise DataError(f"{flag_of(option)} takes a number or a column. {error}") from None
    return (*names, *given_names(spec, table))


def read_costs(spec: SeriesSpec, source: Source, what: str, readings: Floats) -> tuple[Fields, bool]:
    """The columns by the spec's names, with the given ones; and whether the error cost is relative.

    `readings` are those of the column `what`.
    """
    table, stated = source.table, spec.error_cost
    columns = {name: _column(source, option, name, readings) for option, name in spec.named_columns}
    _check_order(spec, table, columns)
    # What is still blank belongs to a series with no reading, for which nothing is decided.
    columns = {name: np.nan_to_num(column, nan=1.0) for name, column in columns.items()}
    columns |= read_given(spec, source, what, readings)
    percentages = spec.percentages
    for option, name in spec.named_columns:
        if table.habits(name).get("sign") != "%":
            continue
        if option not in BOUNDS and not (option == "error_cost" and name != stated.cost):
            raise DataError(
                f"{flag_of(option)} names {quoted(name)}, which holds percentages and does not say of what. "
                "Give each cost as an amount, in the same money as the others."
            )
        percentages.append(option)
    if stated.columns:
        cost, error = (columns[x] if isinstance(x, str) else x for x in (stated.cost, stated.error))
        columns[stated.gamma] = cost / error**2
    if not percentages:
        return columns, False
    share = spec.successes is not None or _is_share(table, what, readings)
    relative = is_relative(percentages, share, what)
    if relative:
        table.notes.append(f"took the error in --error-cost as a percentage of the level of {what}")
    elif "error_cost" in percentages:
        table.notes.append(f"took the error in --error-cost as percentage points, since {what} is a share")
    return columns, relative


def _is_share(table: Table, name: str, readings: Floats) -> bool:
    """Saved state remembers a no, so that one night's small readings do not change what the costs mean."""
    habits = table.habits(name)
    habits["share"] = habits.get("sign") == "%" or (habits.get("share", True) and could_be_shares(readings))
    return habits["share"]


def _column(source: Source, option: str, name: str, readings: Floats) -> Floats:
    """A row with no reading may leave its cell blank, and so may a period of sums: the last entry stands."""
    table, flag = source.table, flag_of(option)
    column = _lengths(source, name) if option == "lead" else table.numbers(name)

    def refuse(rows: Bools, why: str) -> NoReturn:
        row = int(rows.argmax())
        held = "nothing" if np.isnan(column[row]) else f"{column[row]:g}"
        raise DataError(f"{table.place(row)} has {held} under {quoted(name)}, {why}.")

    if rule := _TOO_LOW.get(CHECKS.get(option, "non_negative" if option == "lead" else "positive")):
        too_low, wanted = rule
        if too_low(column, 0).any():
            refuse(too_low(column, 0), f"but {flag} must be {wanted}")
    blank = np.isnan(column)
    filled = _carried(source, column) if blank.any() else column
    if (lacking := np.isnan(filled) if source.summed else blank & ~np.isnan(readings)).any():
        refuse(lacking, f"which gives {flag}. Fill it in, or leave such rows out with --where")
    return ticks(source.times, filled) if option == "lead" else filled


def _lengths(source: Source, name: str) -> Floats:
    """In the times' own unit, from numbers or from lengths such as 2d."""
    table, clock = source.table, source.times
    cells = table.cells(name)
    if cells.dtype == pl.Duration:
        cells = (cells.dt.total_microseconds() / 86_400e6).cast(pl.String) + "d"
    if cells.dtype != pl.String or not cells.str.contains(r"\d\s*[A-Za-z]+\s*$").any():
        return table.numbers(name)
    cells, spans = table.text(name) if table.cells(name).dtype == pl.String else cells, {}
    for text in cells.drop_nulls().unique(maintain_order=True):
        is_zero = re.fullmatch(r"[0.]+\s*[A-Za-z]*", text)
        try:
            spans[text] = 0.0 if is_zero else clock.span(parse_duration(text))
        except ModelError as error:
            row = (cells == text).arg_true()[0]
            raise DataError(f"{table.place(row)} under {quoted(name)}: {error}") from None
    return cells.replace_strict(spans, return_dtype=pl.Float64).to_numpy()


def _carried(source: Source, column: Floats) -> Floats:
    """Each blank as its series' last entry; or before there is one, as its first."""
    groups = source.groups
    rows = pl.DataFrame({"owner": groups.owners, "entry": groups.take(column)}, nan_to_null=True)
    filled = rows.select(pl.col("entry").forward_fill().backward_fill().over("owner"))
    return groups.put(filled.to_series().to_numpy())


def _check_order(spec: SeriesSpec, table: Table, columns: Fields) -> None:
    if spec.min is None or spec.max is None:
        return
    low, high = (
        np.broadcast_to(columns[bound] if isinstance(bound, str) else bound, len(table))
        for bound in (spec.min, spec.max)
    )
    if (low > high).any():
        row = int((low > high).argmax())
        raise DataError(
            f"{table.place(row)} has a --min of {low[row]:g}, above its --max of {high[row]:g}, so no value "
            "is allowed. Correct one of them."
        )
