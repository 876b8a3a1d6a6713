"""From any table of series to a `Panel`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bide._checks import Floats, counts, finite, readonly
from bide._errors import ModelError
from bide._fields import Fields
from bide.filtering.series import Series
from bide.options.amounts import CHECKS, names_a_column
from bide.options.series import TableSeriesSpec
from bide.options.spec import several
from bide.prepare.blanks import lacking
from bide.prepare.costs import own_names, read_costs
from bide.prepare.given import given_names, rows_to_come, texts_of
from bide.prepare.groups import Groups
from bide.prepare.panel import SENSOR, Earlier, Panel, tick_days, ticks
from bide.prepare.roles import ROW_COUNT, Roles
from bide.prepare.shape import by_series, by_time, series_columns
from bide.prepare.source import Source, arrange, guessed
from bide.tables import Table
from bide.tables.quantities import parse_number
from bide.tables.totals import without_totals


def pinned(spec: TableSeriesSpec, table: Table) -> TableSeriesSpec:
    """With the columns that were left out guessed."""
    if spec.sum_per and spec.successes and not spec.trials:
        spec = spec.changed(trials=ROW_COUNT)
    value = spec.successes or spec.value
    named = series_columns(spec.value, table) or (several("", value) if value else ())
    others = (spec.trials, *own_names(spec, table), *_in_force(spec))
    sensors = spec.model.shape[0] if spec.has_states else 1
    spec = spec.changed(**guessed(table, spec, (*named, *others), not named and sensors == 1))
    if not spec.has_states:
        return spec
    names = tuple(map(table.find, named or filter(None, [spec.value])))  # type: ignore[arg-type]
    if len(set(names)) != sensors or len(names) != sensors:
        raise ModelError(
            f"The model has {sensors} sensor{'s' * (sensors > 1)}, and --value names "
            f"{', '.join(names) or 'no column'}. Name a different column for each row of A, in order."
        )
    return spec.changed(value=names)


def prepare(table: Table, spec: TableSeriesSpec) -> tuple[TableSeriesSpec, Panel]:
    """The pinned spec, and the table's series."""
    variances = vars(spec.model).values() if hasattr(spec.model, "noise_var") else ()
    amounts = [getattr(spec, option) for option in CHECKS]
    if not spec.has_states and any(map(np.ndim, (*amounts, spec.error_cost.gamma, *variances))):
        raise ModelError(
            "With a table, each cost and variance is one number, though a cost may name a column. For an "
            "array with one a series, pass the readings as a 2-D array."
        )
    given = table = without_totals(table, (*spec.by, *spec.time), spec.where)
    if not spec.has_states:
        spec, table = by_series(*by_time(spec, table))
    spec, reshaped = pinned(spec, table), table is not given
    readings, sizes = several("", spec.successes or spec.value), (spec.trials,) if spec.trials else ()
    others = (*own_names(spec, table), *_in_force(spec))
    source = arrange(
        table, spec, spec.time, Roles(readings, sizes, others=others, ahead=given_names(spec, table))
    )
    table, groups, clock = source.table, source.groups, source.times
    what = list(map(table.find, readings))
    values, trials, sensors = _readings(spec, source, what)
    costs, relative = read_costs(spec, source, what[0], sensors.get(SENSOR + what[0], values))
    to_come = rows_to_come(source, values) if spec.given and spec.looks_ahead else 0
    missing = sum(int(np.isnan(x).sum()) for x in (values, *sensors.values())) - to_come
    series = Series(
        groups.take(values),
        readonly(ticks(clock, source.sorted_times(groups))),
        groups.starts,
        tick_days(clock, len(groups)),
        None if trials is None else groups.take(trials),
        columns={name: groups.take(x) for name, x in (costs | sensors).items()},
    )
    kept = range(len(table)) if table.kept is None else table.kept
    return spec, Panel(
        keys=groups.keys,
        time_names=source.time_names,
        source=table.source,
        read=source.describe(", ".join(what), missing),
        reading=table.record(clock),
        series=series,
        clock=replace(clock, values=np.empty(0), stamps=clock.stamps[groups.order], local=None),
        aligned=bool(source.time_names),
        what=what,
        relative=relative,
        current=_current(spec, source),
        earlier=Earlier.none(len(groups)),
        order=groups.order,
        numbers=None if reshaped or source.summed else kept,
        texts=texts_of(table),
    )


def _readings(spec: TableSeriesSpec, source: Source, what: list[str]) -> tuple[Floats, Floats | None, Fields]:
    """The values, any trials, and any sensors."""
    table, columns = source.table, {name: source.table.numbers(name) for name in what}
    for name, column in () if spec.trials else columns.items():
        source.check_zeros(name, column, None)
    if spec.has_states:
        return np.zeros(len(table)), None, {SENSOR + name: x for name, x in columns.items()}
    values = columns[what[0]]
    if not spec.successes:
        return values, None, {}
    trials = np.ones(len(table)) if spec.trials is None else table.numbers(spec.trials)
    counts(values, trials, table.place)
    if spec.trials:
        source.check_zeros(what[0], values, trials)
        table.notes.extend(lacking(trials, "trials"))
    return np.where(np.isnan(trials), np.nan, values), trials, {}


def _in_force(spec: TableSeriesSpec) -> tuple[str, ...]:
    """The columns that --current names."""
    current = spec.written.get("current")
    names: Any = current if isinstance(current, list | tuple) else [current]
    return tuple(names) if all(map(names_a_column, names)) else ()


def stated(spec: TableSeriesSpec, count: int) -> Floats:
    """--current as numbers: one for each of so many series, or for each state of one."""
    current, shape = (
        spec.written.get("current"),
        (count, *spec.model.shape[1:]) if spec.has_states else (count,),
    )
    if current is None:
        return np.full(shape, np.nan)
    if np.shape(current) not in ((), (1,), shape[-1:]):
        whose = "states" if spec.has_states else "series"
        raise ModelError(f"Give a current value for each of the {shape[-1]} {whose}, not {current!r}.")
    return np.full(shape, finite("--current", parse_number(current) if isinstance(current, str) else current))


def _current(spec: TableSeriesSpec, source: Source) -> Floats:
    """Each group's value in force: as given, or the last entry of a column."""
    groups, names = source.groups, _in_force(spec)
    if not names:
        if spec.written.get("current") is not None and len(groups) > 1:
            raise ModelError(
                f"--current {spec.written['current']} is for one series, but there are {len(groups):,} "
                f"groups. Name a column {'for each state' if spec.has_states else 'of their values'} instead."
            )
        return stated(spec, len(groups))
    if len(names) != (states := spec.model.shape[1] if spec.has_states else 1):
        raise ModelError(f"--current needs a column for each of the {states} states, and has {len(names)}.")
    current = np.column_stack([_last_entries(groups, source.table.numbers(name)) for name in names])
    if (partly := np.ptp(np.isnan(current) * 1, axis=1) > 0).any():
        raise ModelError(
            f"--current has values for only some states of {groups.name(int(partly.argmax())) or 'it'}. "
            "Fill in all of its columns, or none."
        )
    return current if spec.has_states else current[:, 0]


def _last_entries(groups: Groups, column: Floats) -> Floats:
    column = groups.take(column)
    places = np.maximum.reduceat(np.where(np.isnan(column), -1, np.arange(len(column))), groups.starts[:-1])
    return np.where(places < 0, np.nan, column[places])
