"""Which shape a table has, given what was asked of it. Jobs see every table as long."""

from dataclasses import replace
from typing import Any

from bide._errors import DataError
from bide._text import folded, some
from bide.options.spec import several
from bide.tables import Table
from bide.tables.totals import without_totals
from bide.tables.where import column_of, where
from bide.tables.wide import Across, numbered, stack_series, stack_times, telling_apart, times_across

# A table in which one of these names a column is used as it stands.
_DATA = ("time", "value", "successes", "counts", "mean", "events")


def wide_by_time(spec: Any, table: Table) -> Across | None:
    """The times across the header, unless the user has named columns that say otherwise."""
    named = [name for option in _DATA for name in several("", getattr(spec, option, None) or ())]
    own = {"none", *map(folded, table.names)}
    if any(folded(part) in own for name in named for part in (name, *name.split(","))):
        return None
    return times_across(table)


def series_columns(value: str | tuple[str, ...] | None, table: Table) -> tuple[str, ...]:
    """The columns of `--value a,b,c`. None, if it is one column, whose own name may hold a comma."""
    if not isinstance(value, str):
        return value or ()
    if "," not in value or folded(value) in map(folded, table.names):
        return ()
    return tuple(name.strip() for name in value.split(",") if name.strip())


def by_series(spec: Any, table: Table) -> tuple[Any, Table]:
    """A column for each series as one column, with the series' name as the last key."""
    if not (names := series_columns(spec.value, table)):
        return spec, table
    # Rows that are left out may hold anything, so they go before the columns are parsed.
    long = stack_series(where(table, spec.where), names)
    keys = several("--by", spec.written["by"])
    kept = [text for text in spec.where if long.table.has(column_of(text))]
    return spec.changed(value=long.value, by=[*keys, long.across], where=kept), long.table


def by_time(spec: Any, table: Table, tidied: bool = False) -> tuple[Any, Table]:
    """Times across the header as one column. Without --by, each row is a series.

    With `tidied`, the totals of such a table are left out first.
    """
    if (across := wide_by_time(spec, table)) is None:
        return spec, table
    if table.whole:
        if (whole := table.whole()) is None:
            raise DataError(
                "This table has times across its header, so on Dask it needs --by and no --state."
            )
        table = whole.recalling(table.earlier)
    table = without_totals(table, (*spec.by, *spec.time), spec.where) if tidied else table
    long, keys = stack_times(table, across), spec.written["by"]
    if not (spec.by or spec.pooled):
        known = [table.find(name) for name in (getattr(spec, "arm", None), across.down) if name]
        keys = telling_apart(table, [name for name in long.labels if name not in known], known)
        if keys is None:
            table, row = numbered(table)
            long, keys = stack_times(table, across), [*long.labels[:1], row]
        if keys:
            long.table.notes.append(f"told the series apart by {some(keys)} (--by changes that)")
    measured = any(getattr(spec, option, None) for option in _DATA if option != "time")
    value = {} if measured else {"value": long.value}
    return spec.changed(time=long.across, by=keys, **value), replace(long.table, reshaped=True)
