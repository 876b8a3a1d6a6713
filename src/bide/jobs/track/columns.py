"""Costs and bounds read from a table's columns, and what a percentage among them is a percentage of."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._errors import DataError
from bide._fields import Fields
from bide._text import folded, quoted
from bide.jobs.track.amounts import BOUNDS, CHECKS
from bide.jobs.track.asked import check_percentages, could_be_shares
from bide.jobs.track.given import given_names, note_horizon, read_given
from bide.jobs.track.spec import SeriesSpec, TrackSpec
from bide.options.spec import flag_of
from bide.prepare.source import Source
from bide.tables import Table

_TOO_LOW = {"positive": (np.less_equal, "above 0"), "non_negative": (np.less, "0 or more")}


class CostColumns(NamedTuple):
    """What a table says about the costs.

    Attributes:
        columns: In the table's order, under the names by which the spec knows them. The given columns
            come with them, under the prefixes of `Series.columns`.
        relative: Whether the error cost is for a share of the level.
    """

    columns: Fields
    relative: bool


def own_names(spec: SeriesSpec, table: Table) -> tuple[str, ...]:
    """The table's own names for the columns that hold costs and bounds, or are given."""
    names = []
    for option, name in spec.named_columns:
        try:
            names.append(table.find(name))
        except DataError as error:
            raise DataError(f"{flag_of(option)} takes a number or a column. {error}") from None
    return (*names, *given_names(spec, table))


def read_costs(spec: SeriesSpec, source: Source, what: str, readings: Floats) -> CostColumns:
    """`readings` are those of the column `what`."""
    table, stated = source.table, spec.error_cost
    columns = {name: _column(source, option, name, readings) for option, name in spec.named_columns}
    _check_order(spec, table, columns)
    # What is still blank belongs to a series with no reading, for which nothing is decided.
    columns = {name: np.nan_to_num(column, nan=1.0) for name, column in columns.items()}
    columns |= read_given(spec, source, what, readings)
    if spec.given and isinstance(spec, TrackSpec):
        note_horizon(source, readings)
    percentages = spec.percentages
    for option, name in spec.named_columns:
        if _habits(table, name).get("sign") != "%":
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
        return CostColumns(columns, False)
    share = spec.successes is not None or _is_share(table, what, readings)
    relative = check_percentages(percentages, share, what)
    if relative:
        table.notes.append(f"took the error in --error-cost as a percentage of the level of {what}")
    elif "error_cost" in percentages:
        table.notes.append(f"took the error in --error-cost as percentage points, since {what} is a share")
    return CostColumns(columns, relative)


def _habits(table: Table, name: str) -> dict[str, Any]:
    return table.learnt.setdefault("habits", {}).setdefault(folded(table.find(name)), {})


def _is_share(table: Table, name: str, readings: Floats) -> bool:
    """Saved state remembers a no, so that one night's small readings do not change what the costs mean."""
    habits = _habits(table, name)
    habits["share"] = habits.get("sign") == "%" or (habits.get("share", True) and could_be_shares(readings))
    return habits["share"]


def _column(source: Source, option: str, name: str, readings: Floats) -> Floats:
    """A row with no reading may leave its cell blank, and so may a period of sums: the last entry stands."""
    table, flag = source.table, flag_of(option)
    column = table.numbers(name)

    def refuse(rows: Bools, why: str) -> NoReturn:
        row = int(rows.argmax())
        held = "nothing" if np.isnan(column[row]) else f"{column[row]:g}"
        raise DataError(f"{table.place(row)} has {held} under {quoted(name)}, {why}.")

    if rule := _TOO_LOW.get(CHECKS.get(option, "positive")):
        too_low, wanted = rule
        if too_low(column, 0).any():
            refuse(too_low(column, 0), f"but {flag} must be {wanted}")
    blank = np.isnan(column)
    if not blank.any():
        return column
    filled = _carried(source, column)
    if (lacking := np.isnan(filled) if source.summed else blank & ~np.isnan(readings)).any():
        refuse(lacking, f"which gives {flag}. Fill it in, or leave such rows out with --where")
    return filled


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
