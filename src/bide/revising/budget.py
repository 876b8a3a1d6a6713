"""From a budget of revisions to the cost that it implies, by replaying the training rows."""

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide.filtering.series import Series
from bide.revising.rule import Rule, State

_HALVINGS = 14


def cost_for_budget(
    rule: Rule, state: State, series: Series, train: Ints, per_step: Floats | float
) -> Floats:
    """The least cost ratio at which each series' training rows keep to `per_step` revisions a step."""
    past = series.head(train)
    span = past.reduce(np.fmax, past.times) - past.reduce(np.fmin, past.times)
    reach = past.reduce(np.fmax, past.values) - past.reduce(np.fmin, past.values)
    # Being off by the whole range for the whole span costs less than one revision at the top.
    top = (np.where(reach > 0, reach, 1.0) if past.trials is None else 1.0) ** 2 * np.maximum(
        span + 1, 1 / per_step
    )
    low, high = np.log(top) - 40, np.log(top)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        replay = rule.run(
            {name: array.copy() for name, array in state.items()}, past, readonly(np.exp(middle))
        )
        # A budget too small for one revision in these rows sits at the brink of one.
        within = past.reduce(np.add, replay.revised) <= per_step * span + 0.5
        low, high = np.where(within, low, middle), np.where(within, middle, high)
    return np.exp(high)
