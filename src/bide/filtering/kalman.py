"""`bide.kalman`: one call for every model."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from bide._checks import readings, timestamps
from bide._errors import DataError
from bide.filtering.filtered import Filtered
from bide.filtering.level import LocalLevel
from bide.filtering.level_filter import filter_level

if TYPE_CHECKING:
    from bide.filtering.state_space import StateSpace


def kalman(
    y: ArrayLike, model: "LocalLevel | StateSpace", times: ArrayLike | None = None, **options: Any
) -> Filtered:
    """Filter readings taken at any times.

    Args:
        y: Time runs down axis 0, and NaN means not observed. The columns are series for a `LocalLevel`,
            and sensors for a `StateSpace`.
        model: Used as it is.
        times: One a row, in the model's unit of time. By default the rows are 1 apart.
        **options: `integrated=True` takes each row as the increment dY since the row before.
    """
    if options or not isinstance(model, LocalLevel):
        from bide.filtering.multivariate import filter_states

        return filter_states(y, model, times, **options)
    y = readings("y", y)
    if y.ndim > 2:
        raise DataError(f"y has shape {y.shape}. Give a series, or a panel with one series a column.")
    return filter_level(y, model, None if times is None else timestamps(times, len(y)))
