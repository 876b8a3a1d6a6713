"""From any table or array of series to a `Panel`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, counts, dates_of, finite, readings, readonly, timestamps
from bide._errors import DataError, ModelError
from bide._fields import Fields
from bide.filtering.cover import with_totals
from bide.filtering.rate import SuccessRate
from bide.filtering.series import CODED, Series
from bide.filtering.statespace.system import checked_rows
from bide.options.amounts import CHECKS, could_be_shares, is_relative, names_a_column
from bide.options.series import TableSeriesSpec
from bide.options.spec import several
from bide.prepare.blanks import check_zeros, lacking
from bide.prepare.costs import given_names, own_names, read_costs, rows_to_come, texts_of
from bide.prepare.cumulative import ask_if_running_total, increments
from bide.prepare.forecasts import by_making, with_paths
from bide.prepare.groups import Groups, name_of
from bide.prepare.panel import SENSOR, Earlier, Panel, tick_days, ticks
from bide.prepare.selecting import guessed, select
from bide.prepare.shape import by_series, by_time, series_columns
from bide.prepare.source import Roles, Source
from bide.prepare.stacked import check_stacked
from bide.tables import Table, Times, from_frame
from bide.tables.frames import index_times
from bide.tables.guess import ROW_COUNT, flag_columns
from bide.tables.quantities import parse_number
from bide.tables.totals import without_totals


def pinned(spec: TableSeriesSpec, table: Table) -> TableSeriesSpec:
    """With the columns that were left out guessed."""
    if spec.sum_per and spec.successes and not spec.trials:
        spec = spec.changed(trials=ROW_COUNT)
    value = spec.successes or spec.value
    named = series_columns(spec.value, table) or (several("", value) if value else ())
    others = (spec.trials, spec.forecast, spec.made, *own_names(spec, table), *_in_force(spec))
    sensors = spec.model.shape[0] if spec.has_states else 1
    unnamed = not (named or spec.forecast) and sensors == 1
    spec = spec.changed(**guessed(table, spec, (*named, *others), unnamed, flag_columns(table)))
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
    spec.check_outcomes()
    given = table = without_totals(table, (*spec.by, *spec.time), spec.where)
    if not spec.has_states:
        spec, table = by_series(*by_time(spec, table))
    spec, reshaped = pinned(spec, table), table is not given
    readings, sizes = several("", spec.successes or spec.value or ()), (spec.trials,) if spec.trials else ()
    others = (*own_names(spec, table), *_in_force(spec), *filter(None, (spec.forecast, spec.made)))
    roles = Roles(readings, sizes, others=others, ahead=given_names(spec, table))
    added = partial(increments, name=str(spec.value), per_step=not spec.sum_per)
    source = select(table, spec, spec.time, roles, added if spec.cumulative else None)
    if spec.made and not source.time_names:
        raise ModelError("--made needs --time, the column of the times that are forecast.")
    if not (source.summed or spec.pooled or (spec.forecast and source.time_names)):
        check_stacked(source, source.spare)
    table, groups, clock = source.table, source.groups, source.times
    what = list(map(table.find, readings or [str(spec.forecast)]))
    values, trials, sensors = _readings(spec, source, what)
    followed = [table.numbers(spec.forecast)] if spec.forecast else [*sensors.values()] or [values]
    costs, relative = read_costs(spec, source, what[0], followed[0])
    to_come = rows_to_come(source, values) if spec.given and spec.looks_ahead else 0
    missing = sum(int(np.isnan(x).sum()) for x in followed) - to_come
    if missing and spec.missing and not (spec.has_states or spec.forecast or source.summed):
        costs[CODED] = 1.0 * np.isfinite(table.cells(what[0]).cast(pl.Float64, strict=False).to_numpy())
    series = Series(
        groups.take(values),
        readonly(ticks(clock, source.sorted_times())),
        groups.starts,
        tick_days(clock, len(groups)),
        None if trials is None else groups.take(trials),
        columns={name: groups.take(x) for name, x in (costs | sensors).items()},
    )
    kept = range(len(table)) if table.kept is None else table.kept
    stamps, order = clock.stamps[groups.order], groups.order
    if spec.made:
        series, stamps = by_making(spec, source, series, groups.take(followed[0]))
        reshaped, order = True, np.arange(len(stamps), dtype=np.uint32)
    elif spec.forecast:
        series = with_paths(spec, source, series, groups.take(followed[0]))
    series, cover = _covered(spec, series, clock)
    return spec, Panel(
        keys=groups.keys,
        time_names=[table.find(spec.made)] if spec.made else source.time_names,
        source=table.source,
        read=source.describe(table.find(spec.forecast) if spec.forecast else ", ".join(what), missing),
        reading=table.record(clock),
        series=series,
        clock=replace(clock, values=np.empty(0), stamps=stamps, local=None),
        aligned=bool(source.time_names),
        what=what,
        relative=relative,
        current=_current(spec, source),
        earlier=Earlier.none(len(groups)),
        cover=cover,
        order=order,
        numbers=None if reshaped or source.summed else kept,
        texts=texts_of(table),
    )


def _covered(spec: TableSeriesSpec, series: Series, clock: Times) -> tuple[Series, float]:
    """With the totals that --cover is judged by, and its length."""
    if spec.cover is None:
        return series, 0.0
    length = float(ticks(clock, clock.span(spec.cover)))
    return with_totals(series, length), length


def _readings(spec: TableSeriesSpec, source: Source, what: list[str]) -> tuple[Floats, Floats | None, Fields]:
    """The values, any trials, and any sensors."""
    if spec.forecast and spec.value is None:
        return np.full(len(source.table), np.nan), None, {}
    table, columns = source.table, {name: source.table.numbers(name) for name in what}
    for name, column in () if spec.trials or spec.made else columns.items():
        check_zeros(source, name, column, None)
    if spec.has_states:
        return np.zeros(len(table)), None, {SENSOR + name: x for name, x in columns.items()}
    values = columns[what[0]]
    if not spec.successes:
        if spec.cumulative is None and not (spec.forecast or spec.exact or table.earlier):
            ask_if_running_total(source, what[0], values)
        return values, None, {}
    trials = np.ones(len(table)) if spec.trials is None else table.numbers(spec.trials)
    counts(values, trials, table.place)
    if spec.trials:
        check_zeros(source, what[0], values, trials)
        table.notes.extend(lacking(trials, "trials"))
    return np.where(np.isnan(trials), np.nan, values), trials, {}


def _in_force(spec: TableSeriesSpec) -> tuple[str, ...]:
    """The columns that --current names."""
    current = spec.written.get("current")
    names: Any = current if isinstance(current, list | tuple) else [current]
    return tuple(names) if all(map(names_a_column, names)) else ()


def stated(spec: TableSeriesSpec, count: int) -> Floats:
    """--current as numbers: one for each of so many series, or for each state of one."""
    current = spec.written.get("current")
    shape = (count, *spec.model.shape[1:]) if spec.has_states else (count,)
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
        whose = name_of(groups.keys, int(partly.argmax())) or "it"
        raise ModelError(
            f"--current has values for only some states of {whose}. Fill in all of its columns, or none."
        )
    return current if spec.has_states else current[:, 0]


def _last_entries(groups: Groups, column: Floats) -> Floats:
    column = groups.take(column)
    places = np.maximum.reduceat(np.where(np.isnan(column), -1, np.arange(len(column))), groups.starts[:-1])
    return np.where(places < 0, np.nan, column[places])


# From an array to a `Panel`: a series, or one in each column, or the sensors of a `StateSpace`.


def from_array(y: Any, spec: TableSeriesSpec) -> tuple[Panel, Ints | slice]:
    """With the array's rows, oldest first. Only those of a pandas index of times may be in another order."""
    spec.refuse_columns()
    values, trials = readings("y", y), spec.trials
    if trials is not None or isinstance(spec.model, SuccessRate):
        if np.shape(trials) not in ((), values.shape):
            raise DataError(f"trials has shape {np.shape(trials)}, but y has {values.shape}.")
        trials = readings("trials", np.broadcast_to(1.0 if trials is None else trials, values.shape))
        counts(values, trials)
    clock, order = _clock(y, spec.times, len(values)), slice(None)
    if (back := np.diff(clock.values) < 0).any():
        if spec.times is not None:
            raise DataError(f"times goes back to {clock.label(int(back.argmax()) + 1)}. Sort by time.")
        order = np.argsort(clock.values, kind="stable")  # type: ignore[assignment]
    times = timestamps(ticks(clock, clock.values[order]), len(values))
    if spec.has_states:
        rows = checked_rows(values[order], spec.model, times)[0]
        sensors = {f"{SENSOR}{i}": x for i, x in enumerate(rows.T)}
        series = Series.from_columns(np.zeros(len(times)), times)._replace(columns=sensors)
    else:
        series = Series.from_columns(values[order], times, None if trials is None else trials[order])
    count = len(series.lengths)
    series, cover = _covered(spec, series._replace(step_days=tick_days(clock, count)), clock)
    panel = Panel(
        keys=pl.DataFrame(),
        time_names=[],
        source="y",
        read="",
        reading={},
        series=series,
        cover=cover,
        clock=clock,
        aligned=True,
        array=True,
        what=["y"],
        relative=bool(spec.percentages)
        and is_relative(spec.percentages, trials is not None or could_be_shares(values), "y"),
        current=readonly(stated(spec, count)),
        earlier=Earlier.none(count),
    )
    return panel, order


def _clock(y: Any, times: Any, rows: int) -> Times:
    """The times given; or those of a pandas index, unless it only numbers or names the rows."""
    if times is not None and np.asarray(times).dtype.kind in "fiu":
        return Times(timestamps(times, rows), "number", pl.Series(np.asarray(times)), np.nan, "number")
    if times is None and (times := dates_of(y)) is None:
        return (index_times(y.index) if hasattr(y, "iloc") else None) or Times.rows(rows)
    if hasattr(times, "to_frame") and not isinstance(times, pl.Series):
        frame = times.to_frame(name="time").reset_index(drop=True)
    else:
        dated = isinstance(times, np.ndarray) and times.dtype.kind == "M"
        frame = pl.DataFrame({"time": times.astype("datetime64[us]") if dated else times})
    clock = from_frame(frame).times(["time"])
    if len(clock.values) != rows:
        raise DataError(f"times has {len(clock.values)} entries, but y has {rows} rows. Give one time a row.")
    return clock
