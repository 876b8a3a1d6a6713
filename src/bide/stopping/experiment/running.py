"""Running totals as the fresh rows that they add up, so that no learner has to know of them.

That takes each checkpoint to add new units to the old ones. But where earlier units' outcomes are still
growing, as with orders for each user so far, the checkpoints have no independent parts. Each is then read
whole, which is fair so long as the arms have taken in units at the same pace.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Bools
from bide._jit import Record, kernel, record, step
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import Rows, settings_of, single_rows

_TOTALS = record("size", "total", "squares")
# An arm's `latest` checkpoint came in the period `heard`. Fresh rows have been given up to `counted`.
_ARM = record("started", "heard", latest=_TOTALS, counted=_TOTALS)
# `climb` counts the checkpoints at which the control's mean clearly rose, less those at which it did not.
# `odds` are the arms' first sizes over one another, `uneven` that they have moved. A lone arm is the control.
RUNNING = record(
    *("period", "grew", "climb", "odds", "odds_variance", "uneven", "lone", "since"),
    control=_ARM,
    treatment=_ARM,
)
_CLIMB = 3  # fresh units' means wander both ways, so they seldom get this far ahead
_UNEVEN = 0.1  # in log-odds: a smaller move in the split hardly changes how long units have been watched
_ROUNDING = 1e-3  # the share of a sum of squares that may be lost when a report rounds its variances


class Parted(NamedTuple):
    """For each row: what it adds, and all that there is so far.

    Attributes:
        grew: Whether earlier units' outcomes have been shown to grow, so that `fresh` means nothing.
        growing: Whether they have, or seem to, so that `whole` is the one to read.
        unfair: Whether they have, in arms whose units came at different times.
    """

    fresh: Rows
    whole: Rows
    grew: Bools
    growing: Bools
    unfair: Bools


def part_totals(running: Record, rows: Rows, measure: Measure, sized: bool) -> Parted:
    """Move each group's `running` record on. Rows that are not `sized` add one period each."""
    fresh, whole = np.full((2, *rows.size.shape), np.nan, _TOTALS)
    grew, climbing, uneven = signs = np.zeros((3, len(rows.times)), bool)
    _part(running, rows, settings_of(measure, sized=sized), fresh, whole, signs)
    parts = (rows._replace(cells=single_rows(x["size"], x["total"], x["squares"])) for x in (fresh, whole))
    return Parted(next(parts), next(parts), grew, grew | (climbing & ~uneven), grew & uneven)


@kernel
def _part(running: Record, rows: Rows, settings: Record, fresh: Record, whole: Record, signs: Bools) -> None:
    given, sized = settings[0], settings[0]["sized"] > 0
    sides = range(rows.cells.shape[1])
    for i in range(len(running)):
        group = running[i]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            ready = possible = True
            for side in sides:
                arm = _arm(group, side)
                _hear(arm, rows, t, side, sized, group["period"])
                # A checkpoint that one arm lacks is skipped for both, so that their rows span the same time.
                ready &= arm["started"] == 0 or arm["heard"] == rows.periods[t]
            group["period"] = rows.periods[t]
            for side in sides:
                arm = _arm(group, side)
                possible &= _possible(arm, given)
                if ready and sized and _grew(arm, given["highest"]):
                    group["grew"] = 1.0
            if ready and possible and sized:
                group["climb"] += _climb(group["control"])
            if ready and sized:
                _note_split(group)
            signs[0, t], signs[1, t] = group["grew"] > 0, group["climb"] >= _CLIMB
            signs[2, t] = group["uneven"] > 0
            for side in sides:
                arm = _arm(group, side)
                if ready and (possible or group["grew"] > 0):  # a correction waits until new rows outweigh it
                    n, x, q = _added(arm)
                    if n > 0:
                        fresh[t, side]["size"], fresh[t, side]["total"] = n, x
                        fresh[t, side]["squares"] = (0.0 if q < 0 else q) if sized or n == 1 else math.nan
                    arm["counted"] = arm["latest"]
                whole[t, side] = arm["counted"]


@step
def _arm(group: Record, side: int) -> Record:
    return group["treatment"] if side else group["control"]


@step
def _hear(arm: Record, rows: Rows, t: int, side: int, sized: bool, period_before: float) -> None:
    """Note the arm's checkpoint in row t, if it has one."""
    latest, cell = arm["latest"], rows.cells[t, side]
    n, x = cell["size"], cell["total"]
    if not sized and arm["started"] and arm["heard"] != period_before and rows.periods[t] != period_before:
        latest["size"] += 1  # a period with no checkpoint passed all the same
    if n > 0 and x == x:
        arm["started"] = 1.0
        arm["heard"] = rows.periods[t]
        latest["size"] = n if sized else latest["size"] + 1
        latest["total"] = x
        latest["squares"] = cell["squares"]


@step
def _added(arm: Record) -> tuple[float, float, float]:
    """The size, total and squares of what has come since the arm was last counted."""
    old, new = arm["counted"], arm["latest"]
    n, x, q = new["size"] - old["size"], new["total"] - old["total"], new["squares"] - old["squares"]
    if n > 0 and old["size"] > 0 and new["squares"] > 0:  # less the part that lies between the two means
        q -= (x / n - old["total"] / old["size"]) ** 2 * n * old["size"] / new["size"]
    return n, x, q


@step
def _possible(arm: Record, given: Record) -> bool:
    n, x, _ = _added(arm)
    return given["lowest"] <= x / n <= given["highest"] if n > 0 else n == 0 and x == 0


@step
def _climb(arm: Record) -> float:
    """1 if the new units' mean is two standard errors above the old ones', and -1 if not; 0 if unknown."""
    old = arm["counted"]
    n, x, _ = _added(arm)
    if not (n > 0 and old["squares"] > 0):
        return 0.0
    error = math.sqrt(old["squares"] / old["size"] * (1 / n + 1 / old["size"]))
    return 1.0 if x / n - old["total"] / old["size"] > 2 * error else -1.0


@step
def _note_split(group: Record) -> None:
    control, treatment = group["control"], group["treatment"]
    a, b = control["latest"]["size"], treatment["latest"]["size"]
    if a * b == 0:
        # One arm has been `lone` `since` then: a late start, unless the other comes in the same period.
        group["since"] = group["since"] if group["lone"] else group["period"]
        group["lone"] = 1.0 if a + b > 0 else 0.0
        return
    if group["odds"] == 0:
        group["odds"], group["odds_variance"] = b / a, 1 / a + 1 / b
    late = group["lone"] > 0 and group["since"] != group["period"]
    group["lone"] = 0.0
    if late or abs(math.log(b / a / group["odds"])) > max(_UNEVEN, 5 * math.sqrt(group["odds_variance"])):
        group["uneven"] = 1.0


@step
def _grew(arm: Record, highest: float) -> bool:
    """Whether new units cannot explain the change: they have too many successes, or a variance below 0."""
    n, x, q = _added(arm)
    if highest < math.inf:
        return n >= 0 and x > n * highest
    squares = arm["latest"]["squares"]
    return squares > 0 and (q < -_ROUNDING * squares or (n <= 0 and x > 0))
