"""`bide.backtest`."""

import warnings
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from bide._errors import DataError
from bide.jobs.backtest.job import BACKTEST, scores
from bide.jobs.backtest.scoring import Backtest
from bide.jobs.python import Frame, on_table, table_call
from bide.jobs.track.api import by_columns, unstacked
from bide.options.series import BacktestSpec


@table_call(BacktestSpec, Backtest)
def backtest(y: Frame | Sequence[Any] | NDArray[Any] | str, spec: BacktestSpec) -> Frame | Backtest:
    """What bide and simple rules would have cost after the first `train` rows (by default a third).

    An array gives a `Backtest`, and a frame a row for each group and rule.
    """
    y = unstacked(y)
    if by_columns(y, spec):
        return on_table(BACKTEST, spec, y, True)  # type: ignore[no-any-return]
    result = scores(BACKTEST.on_array(spec, y)[0])
    if all(result.problems):
        raise DataError(f"Too little data: {result.problems[0]}.")
    if failed := [i for i, problem in enumerate(result.problems) if problem]:
        warnings.warn(f"Columns {failed} get NaN: {result.problems[failed[0]]}.", stacklevel=3)
    return result
