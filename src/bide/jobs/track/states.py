"""`track` with a `StateSpace`: the options that it takes, and one run of rows, from an array or a table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats, dates_of, indexed, readings, timestamps
from bide._errors import DataError, ModelError
from bide.filtering.series import spacing
from bide.filtering.statespace.system import checked_rows
from bide.jobs.track.arrays import bare, is_relative
from bide.jobs.track.asked import could_be_shares
from bide.jobs.track.spec import SeriesSpec, TrackSpec
from bide.options.spec import flag_of
from bide.revising.terms import TERMS
from bide.revising.vector import VectorRun

_BY_ROW = ("estimate", "half_width", "held", "revised", "forecast", "target", "centre", "previous")


class Sensed(NamedTuple):
    """Readings as rows by sensors. Their times, and what the error cost is per, are in the model's unit."""

    y: Floats
    times: Floats
    period: float | None


def check_options(spec: SeriesSpec, y: Floats) -> None:
    if spec.switch_cost is None or spec.revisions is not None:
        raise ModelError("A StateSpace needs a switch_cost, and takes no budget of revisions.")
    if named := spec.named_columns:
        raise ModelError(
            f"With a StateSpace, {named[0][0]} cannot name a column ({named[0][1]!r}). Give a number."
        )
    if is_relative(spec, could_be_shares(y)):
        raise ModelError("With a StateSpace, error_cost is not a percentage. Give it in the state's units.")
    if unused := spec.asked("successes", "trials", "given") + ["pool"] * bool(spec.pool):
        raise ModelError(f"A StateSpace is used as it is, so {flag_of(unused[0])} has no part. Leave it out.")


def sensed(y: Any, spec: SeriesSpec) -> Sensed:
    """An array's rows."""
    check_options(spec, readings("y", y))
    if spec.times is None and (dates := dates_of(y)) is not None:
        from bide.jobs.track.loading import calendar_of, ticks

        calendar = calendar_of(dates)
        if (back := np.diff(calendar.values) < 0).any():
            raise DataError(f"The index goes back to {calendar.label(int(back.argmax()) + 1)}. Sort by time.")
        rows = checked_rows(y, spec.model, timestamps(ticks(calendar, calendar.values), len(y)))
        return on_calendar(*rows, spec.period and ticks(calendar, calendar.span(spec.period)))
    times = None if spec.times is None else timestamps(spec.times, len(y))
    return Sensed(*checked_rows(y, spec.model, times), spec.period and bare(spec.period))


def on_calendar(y: Floats, times: Floats, period: float | None) -> Sensed:
    """Dates count from the series' first, in periods or else its usual gaps, so no other series has a say."""
    usual = spacing(times, np.array([0, len(y)]), np.array([len(y)]))[0]
    unit = period or np.nan_to_num(usual, nan=1.0)
    return Sensed(y, (times - times[0]) / unit, 1.0 if period else None)


def run_for(rows: Sensed, spec: SeriesSpec, train: int | None) -> VectorRun:
    """The rule, which expects a reading at the usual spacing of the first `train` rows."""
    count = len(rows.times)
    usual = spacing(rows.times, np.array([0, count]), np.array([min(train or count, count)]))[0]
    step = float(np.nan_to_num(usual, nan=rows.period or 1.0))
    return VectorRun(
        spec.model,
        spec.switch_cost,
        spec.error_cost.gamma * step / (rows.period or step),
        period=step,
        integrated=spec.integrated,
        **{name: getattr(spec, name) for name in TERMS},
    )


def track_vector(y: Any, spec: TrackSpec) -> Any:
    rows = sensed(y, spec)
    out = run_for(rows, spec, spec.train).run(rows.y, rows.times, spec.current)
    return replace(out, **{name: indexed(y, getattr(out, name), columns=False) for name in _BY_ROW})
