"""--forecast and --made: the user's own forecasts, as a path at each row where a decision can be taken.

Without --made, a forecast counts as made at the row before, or at the last reading if that is earlier. So a
column of one-step forecasts cannot give a later reading away.
"""

from typing import NoReturn

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._errors import Choice, DataError
from bide._fields import Fields
from bide._findings import noted
from bide._text import quoted, some
from bide.filtering.forecasts import HORIZON
from bide.filtering.series import AHEAD, MADE, STEP, Series, rows_read, spacing
from bide.options.series import TableSeriesSpec
from bide.prepare.blanks import note_to_come
from bide.prepare.panel import ticks
from bide.prepare.source import Source
from bide.prepare.stacked import is_label, typed
from bide.tables.guess import names_a_time

_EARLY = 0.1  # of a step, so that a long month is still one step


def with_paths(spec: TableSeriesSpec, source: Source, series: Series, forecasts: Floats) -> Series:
    """The table's own rows, where each time has one forecast. The `forecasts` are by position."""
    owners = source.groups.owners
    if (repeated := (np.diff(series.times) == 0) & (np.diff(owners) == 0)).any():
        _refuse_repeats(spec, source, int(source.groups.order[repeated.argmax() + 1]))
    read = (
        series.lengths
        if spec.value is None
        else np.maximum(rows_read(~np.isnan(series.values), series.starts), 1)
    )
    assumed = "the last forecast is taken to stand"
    note_to_come(source.table, series.lengths - read, assumed, "for the forecasts to come")
    rows, last = np.arange(len(owners)), (series.starts[:-1] + read - 1)[owners]
    later = rows > series.starts[owners]
    step, at = _steps(series)[owners], np.minimum(rows - 1, last)[later]
    ahead = (series.times[later] - series.times[at]) / step[later]
    paths = _paths(rows <= last, step, at, ahead, forecasts[later])
    return series._replace(columns={**series.columns, **paths})


def by_making(
    spec: TableSeriesSpec, source: Source, series: Series, forecasts: Floats
) -> tuple[Series, pl.Series]:
    """A row for each time of making and each reading, and its stamp."""
    table, groups, clock = source.table, source.groups, source.times
    made = table.recalling(None).times([str(spec.made)])
    if (made.unit == "number") != (clock.unit == "number"):
        raise DataError(
            f"--made and --time must be on one clock, but have {made.label(0)} and {clock.label(0)}."
        )
    wait = (clock.instants - made.instants) / (1 if clock.unit == "number" else clock.days_per_unit)
    rows = pl.DataFrame(
        {"owner": groups.owners, "time": series.times, "made": made.stamps.gather(groups.order)}
        | {"wait": ticks(clock, groups.take(wait)), "y": series.values}
        | {"f": forecasts, "stamp": clock.stamps.gather(groups.order)},
        nan_to_null=True,
    ).with_row_index("at")
    if (repeated := ~rows.select(pl.struct("owner", "time", "made").is_first_distinct()).to_series()).any():
        _refuse_repeats(spec, source, int(groups.order[repeated.arg_true()[0]]))
    usable = (pl.col("wait") > 0) & pl.col("f").is_not_null()
    late = rows.filter(pl.col("wait") <= 0)["f"].count()
    table.notes.extend(noted("left out {n} forecast{s} not made before the time forecast", late))
    if not (paths := rows.filter(usable)).height:
        raise DataError(
            f"{quoted(str(spec.forecast))} has no forecast that was made before the time that it is for. "
            "--time names the time forecast, and --made the earlier one."
        )
    # A decision stands at the last step before its path, in the readings' own rhythm.
    step = pl.col("step").fill_nan(pl.col("wait"))
    decisions = (
        paths.group_by("owner", "made", maintain_order=True)
        .first()
        .with_columns(step=pl.lit(pl.Series(_steps(series, np.nan))).gather("owner"))
        .with_columns(step=step.min().over("owner"))
        .with_columns(
            time=pl.col("time") - pl.col("step") * (pl.col("wait") / pl.col("step") - _EARLY).ceil().clip(1)
        )
    )
    lines = _timeline(decisions, _readings(source, rows), spec.looks_ahead, len(groups))
    paths = paths.join(lines.with_row_index("row").select("owner", "made", "row"), on=["owner", "made"])
    at, times, steps = paths["row"].to_numpy(), lines["time"].to_numpy(), lines["step"].to_numpy()
    ahead = (paths["time"].to_numpy() - times[at]) / steps[at]
    columns = {name: column[lines["at"].to_numpy()] for name, column in series.columns.items()}
    columns |= _paths(lines["made"].is_not_null().to_numpy(), steps, at, ahead, paths["f"].to_numpy())
    starts = readonly(np.searchsorted(lines["owner"].to_numpy(), np.arange(len(groups) + 1)), np.int64)
    values = readonly(lines["y"].to_numpy())
    series = Series(values, readonly(times), starts, series.step_days, columns=columns)
    return series, lines.select(pl.coalesce("made", "stamp")).to_series()


def _readings(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """One for each series and time, though the table repeats it beside every forecast of it."""
    read = rows.drop_nulls("y")
    same = (pl.col("owner").diff() == 0) & (pl.col("time").diff() == 0)
    if (differing := read.filter(same & (pl.col("y").diff() != 0))).height:
        row = int(source.groups.order[differing["at"][0]])
        raise DataError(
            f"{source.table.place(row)} has another value for {source.times.label(row)} than an earlier row. "
            "--value is what happened, so it is the same beside every forecast of one time."
        )
    return read.filter(~same.fill_null(False)).select("owner", "time", "y", "at", "stamp")


def _timeline(
    decisions: pl.DataFrame, readings: pl.DataFrame, to_last_made: bool, count: int
) -> pl.DataFrame:
    """Readings before a series' first forecast teach nothing, and those after its last decide nothing."""
    decisions = decisions.select("owner", "time", "made", "at", "step")
    if (owners := decisions["owner"].n_unique()) < count:
        raise DataError(
            f"{count - owners:,} of the series have no forecast made before the time that it is for. "
            "Leave them out with --where."
        )
    lines = decisions.join(readings, on=["owner", "time"], how="full", coalesce=True)
    making = pl.when(pl.col("made").is_not_null()).then("time")
    wanted = pl.col("time") >= making.min().over("owner")
    if to_last_made:
        wanted &= pl.col("time") <= making.max().over("owner")
    lines = lines.sort("owner", "time", "made").filter(wanted)
    return lines.with_columns(
        at=pl.coalesce("at", "at_right"),
        step=pl.col("step").max().over("owner"),
        y=pl.when(pl.struct("owner", "time").is_first_distinct()).then("y"),
    )


def _steps(series: Series, otherwise: float = 1.0) -> Floats:
    return np.nan_to_num(spacing(series.times, series.starts, series.lengths), nan=otherwise)


def _paths(made: Bools, step: Floats, at: Ints, ahead: Floats, forecasts: Floats) -> Fields:
    """The columns for rows of which some are `made`. Each forecast is `at` one, and so many steps `ahead`."""
    places = np.maximum(np.rint(ahead), 1).astype(np.int64) - 1
    near = places < HORIZON
    paths = np.full((places[near].max(initial=0) + 1, len(made)), np.nan)
    paths[places[near], at[near]] = forecasts[near]
    return {MADE: made * 1.0, STEP: step} | {f"{AHEAD}{k}": path for k, path in enumerate(paths, 1)}


def _refuse_repeats(spec: TableSeriesSpec, source: Source, row: int) -> NoReturn:
    table = source.table
    dated = [] if spec.made else [name for name in source.spare if names_a_time(table, name)]
    keys = [name for name in source.spare if is_label(table, name)]
    choices = [Choice(f"{name} is when each forecast was made", {"made": name}) for name in dated]
    choices += [Choice(f"Decide each {name} on its own", {"by": [*spec.by, name]}) for name in keys]
    advice = [f"If {some(dated)} says when each was made, add --made {typed(dated[:1])}."] * bool(dated)
    advice += [f"If the table holds several series, add --by {typed([*spec.by, *keys[:1]])}."] * bool(keys)
    raise DataError(
        f"{table.place(row)} has a second forecast of {source.times.label(row)}"
        f"{', made at the same time' * bool(spec.made)}. {' '.join(advice) or 'Keep one of them.'}",
        choices,
    )
