"""Whether a table's rows reach as near to the edges of its first and last periods as is ordinary."""

from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints

# A first period goes only if it plainly starts late. A last one may yet grow, so it must do as well as most.
_START_SHARE = 0.9
_END_SHARE = 0.5
_FEWEST_ENDS = 3  # fewer do not show a habit
_FEWEST_DAYS = 14  # before a weekday without rows is taken as closed
_ROUNDING = 1e-7  # in days, a hundredth of a second


class Edges(NamedTuple):
    """Distinct `times` in order, each with its `period` and when that `opens` and `closes`."""

    times: Floats
    period: Ints
    opens: Floats
    closes: Floats

    def on_open_days(self) -> "Edges":
        """For times in days: a clock that stops on weekdays that never have rows."""
        days = np.unique(np.floor(self.times))
        if len(days) < _FEWEST_DAYS:
            return self
        week = np.isin(np.arange(7), days % 7)
        before: Ints = np.cumsum(week) - week

        def clock(x: Floats) -> Floats:
            weekday = np.floor(x).astype(np.int64) % 7
            return np.asarray(x // 7 * week.sum() + before[weekday] + x % 1 * week[weekday])

        return Edges(clock(self.times), self.period, clock(self.opens), clock(self.closes))

    def reaches_start(self) -> bool:
        """A wait that is shorter than an ordinary gap between rows also counts."""
        changes = np.diff(self.period) > 0
        waits = self.times - self.opens
        gaps = np.diff(self.times)
        usual_gap = max(_ordinary(gaps, 0.5), _ordinary(gaps[~changes], _START_SHARE))
        usual_wait = _ordinary(waits[1:][changes], _START_SHARE)
        return bool(waits[0] <= usual_wait + _ROUNDING or waits[0] < usual_gap - _ROUNDING)

    def reaches_end(self) -> bool:
        waits = self.closes - self.times
        others = waits[:-1][np.diff(self.period) > 0]
        return len(others) >= _FEWEST_ENDS and bool(waits[-1] <= _ordinary(others, _END_SHARE) + _ROUNDING)


def _ordinary(gaps: Floats, share: float) -> float:
    return float(np.quantile(gaps, share, method="inverted_cdf")) if len(gaps) else 0.0
