"""`bide.track`: arrays, files, frames and Dask frames through the same job."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from bide._errors import ModelError
from bide.jobs.python import Frame, has_times_across, is_table, on_table, table_call
from bide.jobs.track.arrays import Track, track_array
from bide.jobs.track.job import TRACK
from bide.options.series import BacktestSpec, TrackSpec
from bide.options.spec import TableSpec

_DATES = ("datetime64", "datetime", "date", "period")


@table_call(TrackSpec, Track)
def track(y: Frame | Sequence[Any] | NDArray[Any] | str, spec: TrackSpec) -> Frame | Track:
    """Hold or revise, at each row of a series, a panel with one series a column, a file or a frame.

    An array gives a `Track`. A frame gives a frame of the same kind with a row for each input row. So does
    a pandas frame, but only if a column is named or is not numeric, or if its columns are dates;
    otherwise it is a panel. A pandas series or frame indexed by keys and dates is read as a flat frame.

    `model` may also be an `Auto`, which fixes parts of the choice, or a `LocalLevel`, `StateSpace` or
    `SuccessRate`, which is used as it is. For an array of successes, `trials` is an array too.
    With a `StateSpace`, `value` names a column for each sensor, and all the states are revised together.
    """
    y = unstacked(y)
    return on_table(TRACK, spec, y, not spec.summary) if by_columns(y, spec) else track_array(y, spec)


def by_columns(y: Any, spec: TrackSpec | BacktestSpec) -> bool:
    """Whether y is a table, and not a series or a panel."""
    named = spec.asked(
        *spec.written.keys()
        & {"value", "successes", "state", "summary", "changes", "given", *TableSpec.options()}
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
