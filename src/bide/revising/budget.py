"""The cost of a revision that a budget implies, found in few replays.

A random walk's revisions fall as the root of their cost, and most series are near enough to that for each
replay's count to say where to try next. Only the series that are still unsettled are replayed again.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from bide._checks import Floats, Ints
from bide._jit import Record

_RANGE = 40.0  # of the logarithms that are searched
_FEWEST = 4  # revisions. Fewer are made over too wide a range of costs, so the least of those is sought.
_CLOSE = 0.02  # how nearly that least cost is found, as a share of it
_STRIDE = 1.5  # in the log cost, for each unit of log count: a random walk needs 2, and a season less
_LEAST_CUT = 0.25  # of the range left, since a count is too rough for the line alone
_UNSPENT = 1 / 3  # of the root of the budget, which is about how far a count varies by chance
_WALK_RANGE = 3.5  # a squared range over the total variance of the steps: 2.5 for a walk, and more with noise


def walk_ratio(reach: Floats, span: Floats, per_step: Floats, costs: Record) -> Floats:
    """Roughly the cost ratio for a random walk that covers this range in this many steps."""
    move = reach**2 / (_WALK_RANGE * (span + 1))
    slope = costs["over"] * costs["under"] / (costs["over"] + costs["under"]) / costs["error"]
    return np.where(slope > 0, slope * np.sqrt(move / per_step**3) / 2, move / (6 * per_step**2))


def ratio_for(
    revisions_at: Callable[[Ints, Floats], Floats], allowed: Floats, guess: Floats, top: Floats
) -> Floats:
    """For each series, a ratio up to `top` that makes all or nearly all the revisions `allowed`, and no more.

    `revisions_at` counts those of the chosen series. A budget of none sits at the brink of one.
    """
    few, chance = allowed < _FEWEST, np.sqrt(np.maximum(allowed, 1))
    enough = np.where(few, allowed + 1, allowed - np.floor(_UNSPENT * chance))
    close = np.where(few, _CLOSE, 2 * _UNSPENT / chance)
    aim = (enough + allowed) / 2
    # Logarithms of the ratios on each side, and of the count over the aim at each, once it has been tried.
    high = np.log(top)
    low = high - _RANGE
    at_low, at_high = np.full((2, len(top)), np.nan)
    trial, at = np.log(guess).clip(low, high), np.arange(len(top))
    for replays in count():
        made = revisions_at(at, np.exp(trial[at]))
        within, miss = made <= allowed[at], np.log((made + 0.5) / (aim[at] + 0.5))
        high[at[within]], at_high[at[within]] = trial[at[within]], miss[within]
        low[at[~within]], at_low[at[~within]] = trial[at[~within]], miss[~within]
        # Strides grow until both sides are known. After that the trials lie on the line between them.
        trial[at] += _STRIDE * 2 ** max(replays - 2, 0) * miss
        at = at[~(within & (made >= enough[at])) & (high[at] - low[at] > close[at])]
        if not len(at):
            break
        share = (at_low[at] / (at_low[at] - at_high[at])).clip(_LEAST_CUT, 1 - _LEAST_CUT)
        between = low[at] + share * (high[at] - low[at])
        trial[at] = np.where(np.isnan(share), trial[at].clip(low[at], high[at]), between)
    return np.exp(high)
