"""Bounds, a ladder, a lead and reviews, and the forecasts as a decider that is bound by them sees them.

The forecasts that fall within the lead are past helping, and are skipped. The rest are averaged over each
review, which makes a coarser series that can be revised at every one of its steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._jit import Record, inlined, record, step
from bide.filtering.learner import Belief, Known, Stretch
from bide.revising.losses.relative import RESOLVED, weighed

LIMITS = ("lowest", "highest", "lead", "review", "relative")

# Where `by_review` keeps its place: the learner's stretch in hand, and what it has counted so far.
_CURSOR = record(
    "closed",  # steps before the stretch on which no reading comes
    "left",  # steps of the stretch not yet used
    "weight",
    "mean",
    "scatter",
    "move",
    "jumps",
    "jump_rate",
    "covered",  # steps of the learner's forecasts taken up
    "within",  # the sum of the variances within those reviews that were seen step by step
    "resolved",  # and how many they were
    seen=RESOLVED,
)
CURSOR = _CURSOR.itemsize // 8  # the floats of scratch space that it takes
_ROUNDING = 1e-9  # of a step or a rung: rounding error, as in a review that is not whole


class Limits(NamedTuple):
    """The values allowed, and the lead and the time between reviews in steps. No ladder has a `rung` of 0."""

    lowest: float
    highest: float
    rung: float
    lead: float
    review: float


NO_LIMITS = Limits(-math.inf, math.inf, 0.0, 0.0, 1.0)


@step
def whole_steps(lead: Any) -> Any:
    """A lead that ends between two rows lasts until the later. It may be one lead, or an array."""
    return np.ceil(lead - 1e-6)


@step
def limits_of(costs: Record) -> Limits:
    """Those that a series was given."""
    return Limits(
        costs["lowest"] if costs["lowest"] == costs["lowest"] else -math.inf,
        costs["highest"] if costs["highest"] == costs["highest"] else math.inf,
        costs["rung"] if costs["rung"] > 0 else 0.0,
        float(whole_steps(costs["lead"])) if costs["lead"] > 0 else 0.0,
        costs["review"] if costs["review"] > 1 else 1.0,
    )


@step
def clip(value: float, lowest: float, highest: float) -> float:
    """The nearest value allowed. NaN stays NaN."""
    return lowest if value < lowest else highest if value > highest else value


@inlined
def rung_below(value: float, lowest: float, rung: float, nudge: float) -> float:
    """A value raised by `nudge` of a rung, and rounded down. Rungs count from the lowest value, or from 0."""
    base = lowest if lowest > -math.inf else 0.0
    return base + rung * np.floor((value - base) / rung + nudge)


@inlined
def top_rung(lowest: float, highest: float, rung: float) -> float:
    """The greatest value allowed. Rounding error, as in 0.3 / 0.1, costs no rung and passes no bound."""
    return min(rung_below(highest, lowest, rung, _ROUNDING), highest) if rung > 0 else highest


@step
def is_barred(value: float, lowest: float, highest: float, rung: float) -> bool:
    """Whether a value is beyond a bound or off the ladder. NaN binds nothing."""
    if value < lowest or value > highest:
        return True
    if not rung > 0:
        return False
    # A rung that was typed in, such as 0.3, need not be the one computed, 3 * 0.1, to the last digit.
    rungs = (value - (lowest if math.isfinite(lowest) else 0.0)) / rung
    return bool(abs(rungs - np.rint(rungs)) > 1e-9 + 1e-15 * abs(value) / rung)


@inlined
def by_step(
    forecast: Any, known: Known, belief: Belief, covered: float, limits: Limits, room: Floats, run: Record
) -> tuple[Stretch, float]:
    """The learner's own stretches, in all of which an error weighs the same."""
    return forecast(known, belief, covered), 1.0


@inlined
def by_review(
    forecast: Any, known: Known, belief: Belief, covered: float, limits: Limits, room: Floats, run: Record
) -> tuple[Stretch, float]:
    """The stretch after the lead and `covered` reviews, and its errors' weight. Its steps are reviews."""
    cursor: Record = room.view(_CURSOR)[0]
    if covered == 0:
        room.fill(0.0)
        cursor["mean"] = belief.level
    skip, length = limits.lead if covered == 0 else 0.0, limits.review
    reviews = 1.0
    taken = weight = first = total = squares = scatter = move = jumps = 0.0
    resolved = False
    while length - taken > _ROUNDING:
        if cursor["left"] <= _ROUNDING:
            stretch = forecast(known, belief, cursor["covered"])
            if stretch.steps > 0:
                _take_up(stretch, cursor, run)
            elif covered > 0 or cursor["covered"] == 0:
                return stretch, 1.0
            else:  # the learner cannot see to the end of the first review, so its last forecast stands
                cursor["left"] = skip + length - taken
        if cursor["closed"] > _ROUNDING:
            n = min(skip if skip > 0 else length - taken, cursor["closed"])
            cursor["closed"] -= n
            if skip > 0:
                skip -= n
            else:  # a review that is closed throughout is passed over
                length = length - n if length - n > _ROUNDING else limits.review
            continue
        if skip > 0:
            n = min(skip, cursor["left"])
            skip -= n
        else:
            if taken == 0:
                first = cursor["mean"]
                reviews = max(cursor["left"] // limits.review, 1.0)
                length += (reviews - 1) * limits.review
            n = min(length - taken, cursor["left"])
            taken += n
            share = n * cursor["weight"]
            weight += share
            total += share * (cursor["mean"] - first)
            squares += share * (cursor["mean"] - first) ** 2
            scatter += share * cursor["scatter"]
            move += n * cursor["move"]
            jumps += n * cursor["jumps"]
            resolved |= cursor["scatter"] == 0
        cursor["left"] -= n
    # No plan can follow a season within a review. The near reviews show how much of it lies there.
    if resolved:
        cursor["within"] += (squares + scatter) / weight - (total / weight) ** 2
        cursor["resolved"] += 1
    between = max(scatter / weight - cursor["within"] / max(cursor["resolved"], 1.0), 0.0)
    rate = min(cursor["jump_rate"] * limits.review, 1.0)
    mean = first + total / weight
    return Stretch(reviews, mean, between, move / reviews, jumps / reviews, rate, 0.0), weight / taken


@step
def _take_up(stretch: Stretch, cursor: Record, run: Record) -> None:
    cursor["closed"], cursor["left"] = stretch.closed, stretch.steps
    cursor["weight"], cursor["mean"], cursor["scatter"] = weighed(run, cursor["seen"], stretch)
    cursor["move"] = stretch.move
    cursor["jumps"], cursor["jump_rate"] = stretch.jumps, stretch.jump_rate
    cursor["covered"] += stretch.steps
