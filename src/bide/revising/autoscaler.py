"""An autoscaler in the shape of Kubernetes' own, with the settings that prove best in hindsight.

It wants a headroom factor times the peak of the last few readings, and revises to that when it differs
from the value held by more than a tolerance, which is a share of that value.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, inlined
from bide.filtering.learner import Belief
from bide.filtering.series import Series
from bide.revising.decider import Decision, Terms, around
from bide.revising.trial import Grid, Trial, next_allowed

# Up to two days of five-minute rows. `_peaks` needs each to be at most twice the one before.
WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 144, 288, 576)
# Both are finest near "no change", for a series that varies little beside its size. A headroom below 1
# suits a long window over a spiky load.
_MARGINS = (0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7)
HEADROOMS = (1.0, *(1 + margin for margin in _MARGINS), 2.0, 3.0, *(1 - margin for margin in _MARGINS))
TOLERANCES = (0.0, *_MARGINS, 1.0, 2.0)


@inlined
def tolerant(belief: Belief, terms: Terms, forecast: Any, known: Any) -> Decision:
    return around(belief.level, terms.constants * abs(terms.held))


def score_autoscaler(series: Series, trial: Trial) -> Record:
    """A `SCORE` for each series, whose setting is the tolerance."""
    headroom, tolerance = np.meshgrid(HEADROOMS, TOLERANCES)
    grid = Grid.of(tolerance.ravel(), np.ones(len(trial.first)))._replace(headroom=readonly(headroom.ravel()))
    scores = []
    for window, peak in _peaks(series):
        scores.append(trial._replace(signal=readonly(peak)).cheapest(tolerant, next_allowed, grid, series))
        scores[-1]["window"] = window
    tried = np.stack(scores)
    best = (tried["revision_cost"] + tried["error_cost"]).argmin(axis=0)
    return tried[best, np.arange(len(best))]


def _peaks(series: Series) -> Iterator[tuple[int, Floats]]:
    """Each window, and the greatest of so many last readings. Blank rows are not readings."""
    seen = ~np.isnan(series.values)
    counted = np.concatenate([[0], np.cumsum(seen)])
    first = np.repeat(counted[series.starts[:-1]], series.lengths)  # each row's series' first reading
    latest = np.where(counted[1:] > first, counted[1:] - 1, -1)
    peak, covered = series.values[seen], 1
    for window in WINDOWS:
        if covered >= max(series.lengths.max(), 2):
            return
        earlier = np.maximum(np.arange(len(peak)) - (window - covered), first[seen])
        peak, covered = np.maximum(peak, peak[earlier]), window
        yield window, np.append(peak, np.nan)[latest]
