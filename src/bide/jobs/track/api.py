"""`bide.track` and `bide.backtest`: arrays, frames and Dask frames through the same jobs."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from bide._errors import DataError, ModelError
from bide.jobs.track.arrays import array_series, track_array, track_vector
from bide.jobs.track.spec import Columns, TrackOptions

Names = str | Sequence[str] | None


def track(
    y: Any,
    switch_cost: Any = None,
    error_cost: Any = 1,
    *,
    model: Any = None,
    times: Any = None,
    train: int | None = None,
    period: float | str | None = None,
    revisions: float | str | None = None,
    current: Any = None,
    value: str | None = None,
    time: Names = None,
    by: Names = None,
    where: Names = None,
    successes: str | None = None,
    trials: Any = None,
    state: str | os.PathLike[str] | None = None,
    summary: bool = False,
) -> Any:
    """Hold or revise, at each row.

    An array gives a `Track`. A frame gives a frame of the same kind with a row for each input row. So does
    a pandas frame, but only if a column is named or is not numeric; otherwise it is a panel.

    Args:
        y: A series, a panel with one series a column, or a pandas, Polars, Arrow or Dask frame.
        switch_cost: Of one revision.
        error_cost: Of a squared unit of error for one period, or text such as "100@0.10".
        model: None chooses one, and `Auto` fixes parts of the choice. "level" fits a local level. A
            `LocalLevel`, `StateSpace` or `SuccessRate` is used as it is.
        times: For an array: numbers or dates, one a row.
        train: How many rows to fit on; by default all. Each later row depends on earlier rows only.
        period: What `error_cost` is per. By default, the median spacing of the training rows.
        revisions: A budget such as "12/y", in place of `switch_cost`.
        current: The value really in force before the last row; for groups, a column.
        value: A frame's column of readings. `time`, `by` and `where` are as the command's flags.
        successes: With `trials`, a frame's columns for a success rate.
        trials: For an array of successes, the trials.
        state: A file in which to carry a frame's groups from run to run.
        summary: Return one row a group, its last decision, as `--json` does.
    """
    options = TrackOptions(switch_cost, error_cost, model, train, period, revisions, current)
    if not _is_table(y, times, value, time, by, where, successes, state, summary or None):
        return (
            track_vector(y, times, options)
            if hasattr(model, "riccati")
            else track_array(y, times, trials, options)
        )
    from bide.jobs.frames import on_frame
    from bide.jobs.track.job import TrackJob

    columns = Columns(value, time, by, where, successes, trials)  # type: ignore[arg-type]
    return on_frame(TrackJob(columns, options), y, state, rows=not summary)


def backtest(
    y: Any,
    switch_cost: Any = None,
    error_cost: Any = 1,
    *,
    model: Any = None,
    times: Any = None,
    train: int | None = None,
    period: float | str | None = None,
    revisions: float | str | None = None,
    value: str | None = None,
    time: Names = None,
    by: Names = None,
    where: Names = None,
    successes: str | None = None,
    trials: Any = None,
) -> Any:
    """What bide and five simple rules would have cost after the first `train` rows (by default a third).

    The arguments are `track`'s. An array gives a `Backtest`, and a frame a row for each group and rule.
    """
    from bide.jobs.backtest.job import BacktestJob
    from bide.jobs.backtest.scoring import backtest_series
    from bide.jobs.frames import on_frame

    options = TrackOptions(switch_cost, error_cost, model, train, period, revisions)
    if _is_table(y, times, value, time, by, where, successes):
        columns = Columns(value, time, by, where, successes, trials)  # type: ignore[arg-type]
        return on_frame(BacktestJob(columns, options), y, None, rows=True)
    series, plan, _ = array_series(y, times, trials, options)
    result = backtest_series(plan, series, train)
    if all(result.problems):
        raise DataError(f"Too little data: {result.problems[0]}.")
    if failed := [i for i, problem in enumerate(result.problems) if problem]:
        warnings.warn(f"Columns {failed} get NaN: {result.problems[failed[0]]}.", stacklevel=2)
    return result


def _is_table(y: Any, times: Any, *named: Any) -> bool:
    asked, frame = any(name is not None for name in named), hasattr(y, "collect") or hasattr(y, "columns")
    if asked and not frame:
        raise ModelError(f"Column names, state and summary go with a frame, and y is a {type(y).__name__}.")
    panel = (
        frame and hasattr(y, "iloc") and not hasattr(y, "dask") and all(d.kind in "fiub" for d in y.dtypes)
    )
    if frame and (asked or not panel) and times is not None:
        raise ModelError("times goes with an array. For a frame, name its column with time=.")
    return frame and (asked or not panel)
