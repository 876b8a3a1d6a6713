"""From an array to a `Panel`: a series, or one in each column, or the sensors of a `StateSpace`."""

from typing import Any

import numpy as np
import polars as pl

from bide._checks import Ints, counts, dates_of, readings, readonly, time_labels, timestamps
from bide._errors import DataError
from bide.filtering.rate import SuccessRate
from bide.filtering.series import Series
from bide.filtering.statespace.system import checked_rows
from bide.options.amounts import could_be_shares, is_relative
from bide.options.series import TableSeriesSpec
from bide.prepare.panel import SENSOR, Earlier, Panel, tick_days, ticks
from bide.prepare.series import stated
from bide.tables import Times, from_frame
from bide.tables.frames import index_times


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
        sensors = {
            f"{SENSOR}{i}": x for i, x in enumerate(checked_rows(values[order], spec.model, times)[0].T)
        }
        series = Series.from_columns(np.zeros(len(times)), times)._replace(columns=sensors)
    else:
        series = Series.from_columns(values[order], times, None if trials is None else trials[order])
    count = len(series.lengths)
    panel = Panel(
        keys=pl.DataFrame(),
        time_names=[],
        source="y",
        read="",
        reading={},
        series=series._replace(step_days=tick_days(clock, count)),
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
        spelt = hasattr(y, "iloc") and time_labels(y.index) is not None
        return (index_times(y.index) if spelt else None) or Times.rows(rows)
    if hasattr(times, "to_frame") and not isinstance(times, pl.Series):
        frame = times.to_frame(name="time").reset_index(drop=True)
    else:
        dated = isinstance(times, np.ndarray) and times.dtype.kind == "M"
        frame = pl.DataFrame({"time": times.astype("datetime64[us]") if dated else times})
    clock = from_frame(frame).times(["time"])
    if len(clock.values) != rows:
        raise DataError(f"times has {len(clock.values)} entries, but y has {rows} rows. Give one time a row.")
    return clock
