"""From a table to its `Source`: the columns that were left out, and the rows that were asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bide._errors import ModelError
from bide.options.spec import TableSpec
from bide.prepare.blanks import check_zeros, with_zeros
from bide.prepare.groups import ROW_COUNT
from bide.prepare.periods import add_up
from bide.prepare.source import Roles, Source
from bide.tables import Table, Times
from bide.tables.guess import guess_value, has_amounts, id_columns, names_a_time, time_columns
from bide.tables.where import filtered_on, where


def guessed(
    table: Table, spec: TableSpec, named: Sequence[str | None], value: bool, unlikely: Sequence[str] = ()
) -> dict[str, Any]:
    """The time, and the `value` if it is wanted, among the columns that are not `named`."""
    taken = [table.find(name) for name in (*spec.by, *named) if name not in (None, ROW_COUNT)]
    time = time_columns(table, spec.time, taken)
    found: dict[str, Any] = {"time": time or ["none"]}
    if value and spec.sum_per:
        taken += [*id_columns(table), *filtered_on(table, spec.where)]
    if value and spec.sum_per and not has_amounts(table, [*taken, *time]):
        found["value"] = ROW_COUNT
    elif value:
        found["value"] = guess_value(table, [*taken, *time], [*unlikely, *filtered_on(table, spec.where)])
    return found


def select(table: Table, spec: TableSpec, time: Sequence[str], roles: Roles) -> Source:
    """The rows that were asked for, with their times."""
    whole = table
    table = where(table, spec.where)
    if blank := spec.blank or table.earlier.get("blank"):
        table.learnt["blank"] = blank
    if blank == "zero":
        table = with_zeros(table, roles)
    names = time_columns(table, time, ())
    if spec.sum_per:
        return _summed(table, whole, spec, names, roles)
    return Source(table, names, table.times(names) if names else Times.rows(len(table)), spec.by, roles)


def _summed(table: Table, whole: Table, spec: TableSpec, names: list[str], roles: Roles) -> Source:
    """`table` holds the lines that --where kept of the `whole`."""
    if not names or spec.sum_per is None:
        raise ModelError(
            f"--sum-per needs times, and {table.source} has none. Name their column with --time."
        )
    # Saved state remembers the periods' kind of time, which need not be the lines'.
    earlier = {key: value for key, value in table.earlier.items() if key not in ("unit", "lone")}
    times = replace(table, earlier=earlier).times(names)
    lines = Source(table, names, times, [*spec.by, *filter(None, [roles.arm])], roles)
    for place, name in enumerate(roles.amounts):
        if (size := roles.size_of(place)) and size != ROW_COUNT:
            check_zeros(lines, name, table.numbers(name), table.numbers(size))
    # A product that --where picks has sold nothing from its last line to the end of the whole table.
    on_time = [
        condition
        for condition in spec.where
        if any(name in names or names_a_time(whole, name) for name in filtered_on(whole, [condition]))
    ]
    dated = table
    if whole.calendar or len(on_time) < len(spec.where):
        dated = where(replace(whole.calendar or whole, earlier=earlier, notes=[]), on_time)
    span = times if dated is table else dated.times(names)
    if roles.ahead and roles.amounts[0] != ROW_COUNT and not whole.calendar:
        read = np.flatnonzero(~np.isnan(dated.numbers(roles.amounts[0])))
        span = span.of(read) if len(read) else span  # later lines only say what is planned
    sums, periods = add_up(lines, span, spec.sum_per)
    return Source(sums, names, periods, spec.by, roles._replace(averages=()), len(table))
