"""`bide.track`: arrays, files, frames and Dask frames through the same job."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Floats, indexed
from bide._errors import DataError, ModelError
from bide._fields import pick
from bide.engine.rule import restore
from bide.jobs.python import Frame, has_times_across, is_table, on_table, taking
from bide.jobs.track.job import TRACK, TrackResult, every_row
from bide.jobs.track.standing import PUBLISH, REVISE, figures_of
from bide.jobs.track.stream import Tracker, tracker_after
from bide.options.series import BacktestSpec, TrackSpec
from bide.options.spec import TableSpec
from bide.revising.bands.ztest import ZTest, equivalent_test
from bide.revising.loop import Decisions, State
from bide.revising.vector_track import VectorTrack

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_INDEXED = ("estimate", "half_width", "held", "revised", "forecast", "target", "centre", "previous")
_BY_ROW = ("estimate", "standard_error", "half_width", "held", "revised", "keep_low", "keep_high", "y")

_DATES = ("datetime64", "datetime", "date", "period")


# `bide.track` on an array: a series, or a panel with one series a column.


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """A decision for each row, in the shape of the data. The numbers are NaN until the first reading.

    Attributes:
        estimate: The value that a revision at this row would publish.
        standard_error: Of the estimated `level` at this row.
        half_width: The rule revises when the value in force is further than this from the estimate.
        held: The value in force from this row until the next.
        revised: Whether this row changed it. Publishing the first value is not a revision.
        keep_low: With `keep_high`, the least and the greatest value in force that is worth keeping.
        saving: What revising at this row is expected to save, net of its cost.
        train: How many rows the model was fitted on; 0 if it was given.
        switch_cost: As given, or as a budget of revisions implies.
    """

    estimate: Any
    standard_error: Any
    half_width: Any
    held: Any
    revised: Any
    keep_low: Any
    keep_high: Any
    saving: Any
    level: Any
    y: Floats
    times: Any
    train: int
    switch_cost: Any
    _order: Any  # the rows, oldest first
    _result: TrackResult

    @property
    def model(self) -> Any:
        """The model in words; for a panel, one a series."""
        names = figures_of(self._result)["model"].tolist()
        return names if self.y.ndim > 1 else names[0]

    @property
    def fitted(self) -> Any:
        """What to give as `model` to use this one again; for a panel, one a series.

        That is a `LocalLevel` with the variances found, or an `Auto` with the seasons and the scale.
        """
        learner, state = self._result.rule.plan.rule.learner, self._result.state
        states = learner.restore(state, self._result.data.groups).states
        models = list(map(learner.fitted, states, state["clock.model_step"]))
        return models if self.y.ndim > 1 else models[0]

    @property
    def set_aside(self) -> Any:
        """Whether the last reading was taken for an outlier; for a panel, one a series."""
        aside = figures_of(self._result)["set_aside"]
        return aside if self.y.ndim > 1 else bool(aside[0])

    @property
    def revisions(self) -> Any:
        """How many there were."""
        return np.asarray(self.revised).sum(axis=0)

    @property
    def test(self) -> ZTest:
        """The z-test that each decision amounts to."""
        previous = np.full(self.y.shape, np.nan)
        previous[self._order[1:]] = np.asarray(self.held)[self._order[:-1]]
        current = self._result.data.current.reshape(self.y.shape[1:])
        previous[self._order[-1]] = np.where(np.isnan(current), previous[self._order[-1]], current)
        return equivalent_test(self, previous, figures_of(self._result)["_is_test"].all())

    def to_frame(self) -> pl.DataFrame:
        """A row for each reading. A panel's series follow one another, numbered under "series"."""
        row, series = np.indices((len(self.y), self.y[0].size)).reshape(2, -1, order="F")
        keys = {"series": series} if self.y.ndim > 1 else {}
        keys |= {} if self.times is None else {"time": np.asarray(self.times)[row]}
        columns = {name: np.ravel(getattr(self, name), "F") for name in ("y", *Decisions._fields)}
        return pl.DataFrame(keys | columns, nan_to_null=True)

    def tracker(self) -> Tracker:
        """A `Tracker` that carries on from the last row's `held`. Its series no longer pool."""
        result, panel = self._result, self._result.data
        rule, state = result.rule.plan.rule, result.rule.start(panel.groups)
        restore(state, result.state, np.ones(panel.groups, bool))
        runs, replayed = state.runs, np.isnan(panel.current)
        runs["last"]["held"] = np.asarray(self.held)[self._order[-1]]
        runs["last"]["reviewed_at"][replayed] = figures_of(result)["_replay_reviewed_at"][replayed]
        zoned = getattr(panel.clock.stamps.dtype, "time_zone", None) is not None
        clock = None if panel.clock.unit == "number" else partial(_tick_of, panel.clock.unit, zoned)
        memory = rule.learner.restore(result.state, panel.groups)
        last = {name: np.asarray(getattr(self, name))[self._order[-1]] for name in ("estimate", "half_width")}
        return tracker_after(rule, State(runs, memory), panel.series.times[-1], clock, **last)

    def plot(self, ax: "Axes | None" = None, column: int = 0, whole: bool = False) -> "Axes":
        """Draw one series and its revisions. A long one shows its recent stretch, unless `whole` is set."""
        from bide.drawing.revising import Bounds, draw_held, held_chart

        names = "row" if self.times is None else "time", str(getattr(self.held, "name", None) or "value")
        rows = {name: np.asarray(getattr(self, name))[self._order] for name in _BY_ROW}
        times = None if self.times is None else np.asarray(self.times)[self._order]
        limits = (self._result.state[f"costs.{name}"] for name in ("lowest", "highest"))
        bounds = Bounds(*(limit[column if self.y.ndim > 1 else 0] for limit in limits))
        chart = held_chart(times, rows["y"], replace(self, **rows), names, column, bounds, whole)
        return draw_held(chart, ax)

    def __repr__(self) -> str:
        rows = len(self.y)
        fitted = (
            f"fitted on {'all' if self.train == rows else 'the first'} {self.train:,} rows"
            if self.train
            else "as given"
        )
        if self.y.ndim > 1:
            return (
                f"Track({self.y.shape[1]:,} series of {rows:,} rows, {self.revisions.sum():,} revisions; "
                f"{fitted})"
            )
        decision, held, width = (
            figures_of(self._result)[name][0] for name in ("decision", "held", "half_width")
        )
        action = {PUBLISH: "publish", REVISE: "revise to"}.get(decision, "hold at")
        return (
            f"Track({action} {held:.6g} +/- {width:.3g}; "
            f"revised at {self.revisions:,} of {rows:,} rows; {self.model}, {fitted})"
        )


def track_array(y: Any, spec: TrackSpec) -> Any:
    (result, order), shape = TRACK.on_array(spec, y), np.shape(y)
    panel, path = result.data, every_row(result)
    as_given = order if isinstance(order, slice) else np.argsort(order)
    if spec.has_states:
        out = VectorTrack.of(pick(path, as_given))
        return replace(out, **{name: indexed(y, getattr(out, name), columns=False) for name in _INDEXED})
    problems = (figures := figures_of(result))["problem"]
    if all(problems):
        raise DataError(f"Too little data: {problems[0]}. Give more rows, or a model.")
    if failed := np.flatnonzero(problems).tolist():
        warnings.warn(
            f"Columns {failed} get NaN. For column {failed[0]}, {problems[failed[0]]}.", stacklevel=4
        )

    def as_y(column: Any) -> Any:
        return column.reshape(shape[::-1]).T[as_given]

    return Track(
        **{name: indexed(y, as_y(path[name])) for name in Decisions._fields},
        y=as_y(panel.series.shares),
        times=None if panel.clock.format == "rows" else panel.clock.stamps.to_numpy(),
        train=min(spec.train or shape[0], shape[0]) if result.rule.plan.rule.learner.needs else 0,
        switch_cost=figures["switch_cost"].reshape(shape[1:])[()],
        _order=np.arange(shape[0])[order],
        _result=result,
    )


def _tick_of(unit: str, utc: bool, date: Any) -> float:
    """One more date on a history's clock, which keeps either UTC or the local time."""
    if getattr(date, "tzinfo", None):
        date = (date.astimezone(UTC) if utc else date).replace(tzinfo=None)
    date = date.to_timestamp() if hasattr(date, "to_timestamp") else date
    if unit == "month":
        return float(np.datetime64(date, "M").astype(int)) + 1970 * 12 + 1
    return float(np.datetime64(date, "us").astype(int))


@taking(TrackSpec)
def track(y: Frame | Sequence[Any] | NDArray[Any] | str, spec: TrackSpec) -> Frame | Track:
    """Hold or revise, at each row of a series, a panel with one series a column, a file or a frame.

    An array gives a `Track`. A frame gives a frame of the same kind with a row for each input row. So does
    a pandas frame, but only if a column is named or is not numeric, or if its columns are dates;
    otherwise it is a panel. A pandas series or frame indexed by keys and dates is read as a flat frame.
    A wide frame's result has a row for each cell, and no index. An array's last rows let time pass even if
    they are blank, as in a stream.

    `model` may also be an `Auto`, which fixes parts of the choice, or a `LocalLevel`, `StateSpace` or
    `SuccessRate`, which is used as it is. For an array of successes, `trials` is an array too.
    With a `StateSpace`, `value` names a column for each sensor, and all the states are revised together.
    `current` is then a number or a column for each state.
    """
    y = unstacked(y)
    return on_table(TRACK, spec, y, not spec.summary) if by_columns(y, spec) else track_array(y, spec)


def by_columns(y: Any, spec: TrackSpec | BacktestSpec) -> bool:
    """Whether y is a table, and not a series or a panel."""
    named = spec.asked(
        *spec.written.keys()
        & {
            "value",
            "successes",
            "state",
            "summary",
            "changes",
            "given",
            "forecast",
            "cumulative",
            *TableSpec.options(),
        }
    )
    if named and not is_table(y):
        raise ModelError(f"{min(named)} goes with a frame, and y is a {type(y).__name__}.")
    table = is_table(y) and bool(named or spec.named_columns or not _is_panel(y))
    if table and spec.times is not None:
        raise ModelError("times goes with an array. For a frame, name its column with time=.")
    return table


def _is_stacked(data: Any) -> bool:
    """Whether a pandas index has several levels, one of them dates or text. Year and month are one time."""
    levels = getattr(getattr(data, "index", None), "levels", ())
    return len(levels) > 1 and any(level.inferred_type in (*_DATES, "string") for level in levels)


def unstacked(data: Any) -> Any:
    """Stacked pandas data as a frame in which each level of the index has a name, so none is overlooked."""
    if not _is_stacked(data):
        return data
    frame = data.to_frame(data.name or "value") if data.ndim == 1 else data
    names = [
        level.name or ("time" if level.inferred_type in _DATES else f"level_{place}")
        for place, level in enumerate(frame.index.levels)
    ]
    return frame.rename_axis(names)


def _is_panel(frame: Any) -> bool:
    if not hasattr(frame, "iloc") or hasattr(frame, "dask") or _is_stacked(frame):
        return False
    if not all(kind.kind in "fiub" for kind in frame.dtypes):
        return False
    return frame.index.inferred_type in _DATES or not has_times_across(frame)
