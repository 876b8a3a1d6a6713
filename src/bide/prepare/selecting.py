"""From a table to its `Source`: the columns that were left out, and the rows that were asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bide._errors import Choice, ModelError
from bide.options.spec import TableSpec
from bide.prepare.blanks import check_blanks, with_zeros
from bide.prepare.periods import add_up
from bide.prepare.source import Roles, Source
from bide.prepare.strays import check_strays
from bide.tables import Table, Times
from bide.tables.guess import ROW_COUNT, guess_value, has_amounts, id_columns, names_a_time, time_columns
from bide.tables.where import filtered_on, where

Mend = Callable[[Source], Source]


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
        counting = Choice("Count the rows", {"value": ROW_COUNT, "sum_per": spec.written["sum_per"] or "1d"})
        unlikely = [*unlikely, *filtered_on(table, spec.where)]
        found["value"] = guess_value(table, [*taken, *time], unlikely, [counting] * bool(time))
    return found


def select(
    table: Table, spec: TableSpec, time: Sequence[str], roles: Roles, mend: Mend | None = None
) -> Source:
    """The rows that were asked for, with their times. `mend` has its turn before any are added up."""
    whole = table
    table = where(table, spec.where)
    if blank := spec.blank or table.earlier.get("blank"):
        table.learnt["blank"] = blank
    if blank == "zero":
        table = with_zeros(table, roles)
    names = time_columns(table, time, ())
    if not names and spec.sum_per:
        raise ModelError(
            f"--sum-per needs times, and {table.source} has none. Name their column with --time."
        )
    # Saved state remembers the periods' kind of time, which need not be the lines'.
    kinds = ("unit", "lone") if spec.sum_per else ()
    earlier = {key: value for key, value in table.earlier.items() if key not in kinds}
    times = replace(table, earlier=earlier).times(names) if names else Times.rows(len(table))
    by = [*spec.by, roles.arm] if roles.arm and spec.sum_per else spec.by
    lines = Source(table, names, times, by, roles)
    if names and not roles.events:
        check_strays(lines, spec)
    lines = mend(lines) if mend else lines
    if not spec.sum_per:
        return lines
    calendar = replace(whole.calendar or whole, earlier=earlier, notes=[])
    return _summed(lines, calendar, spec, bool(whole.calendar))


def _summed(lines: Source, whole: Table, spec: TableSpec, of_part: bool) -> Source:
    """The `lines` are those that --where kept of the `whole`. Of a part's, only the times are known."""
    table, names, times, roles = lines.table, lines.time_names, lines.times, lines.roles
    if roles.sizes and ROW_COUNT not in roles.sizes:
        check_blanks(lines)
    # A product that --where picks has sold nothing from its last line to the end of the whole table.
    on_time = [
        condition
        for condition in spec.where
        if any(name in names or names_a_time(whole, name) for name in filtered_on(whole, [condition]))
    ]
    dated = where(whole, on_time) if of_part or len(on_time) < len(spec.where) else table
    span = times if dated is table else dated.times(names)
    if roles.ahead and roles.amounts[0] != ROW_COUNT and not of_part:
        read = np.flatnonzero(~np.isnan(dated.numbers(roles.amounts[0])))
        span = span.of(read) if len(read) else span  # later lines only say what is planned
    sums, periods = add_up(lines, span, spec.sum_per)  # type: ignore[arg-type]
    return Source(sums, names, periods, spec.by, roles._replace(averages=()), len(table))
