"""The future that a decision must weigh: a learner's forecasts, gathered into ever longer stages."""

import math
from typing import Any, NamedTuple

from bide._checks import Floats
from bide._jit import Record, inlined, step
from bide.filtering.learner import Belief, Known
from bide.revising.losses.errors import size_at, widened
from bide.revising.losses.prices import Prices, is_squared

MOST_STAGES = 64  # enough to reach tens of thousands of steps
_GROWTH = 6.0  # a stage is this many times shorter than the time before it
_REVISIONS = 8.0  # once never revising would waste the cost of so many, later steps have no bearing on now
_LARGEST_JUMP = 3.0  # in mean errors. A larger one forces a revision whatever is held, so it sways nothing


class Stages(NamedTuple):
    """One entry a stage, from the first step at which a value ordered now is in force.

    Attributes:
        size: The mean size of the readings' errors about its `mean`, as seen from its start.
        news: The variance by which forecasts move between its start and the next stage's.
        reviewed: 1 if the value can be revised at its start, or else 0.
    """

    steps: Floats
    mean: Floats
    size: Floats
    news: Floats
    reviewed: Floats


@inlined
def gather(
    stages: Stages, prices: Prices, errors: Record, belief: Belief, forecast: Any, known: Known
) -> int:
    """Fill in the stages and count them, and note the forecast of the next reading."""
    stretch = forecast(known, belief, 0.0)
    first = errors["forecast"] = stretch.mean if stretch.steps > 0 else belief.level
    size, left, covered = errors["size"], stretch.steps, stretch.steps
    most_jump = (_LARGEST_JUMP * size) ** 2
    T = total = squares = gathered = v = lead_news = 0.0
    count = -1 if prices.lead > 0 else 0  # the lead is passed over as a stage of its own
    f, closed = 0.0, stretch.closed
    while count < MOST_STAGES:
        wanted = prices.lead if count < 0 else _stage_after(T, prices.review)
        steps = stage_total = stage_squares = news = 0.0
        while steps < wanted and stretch.steps > 0:
            if count < 0 and closed > 0:  # the lead runs on while no readings come
                wanted -= closed
                closed = 0.0
                continue
            n, f = min(left, wanted - steps), stretch.mean - first
            move = stretch.move + min(stretch.jumps, stretch.jump_rate * most_jump)
            steps += n
            stage_total += n * f
            stage_squares += n * (f * f + stretch.scatter + news + move * (n - 1) / 2)
            news += n * move
            left -= n
            if left <= 0:
                stretch = forecast(known, belief, covered)
                left, closed = stretch.steps, stretch.closed
                covered += left
        if count < 0:
            lead_news = news
            size = widened(size, news)
            count = 0
            continue
        if steps == 0:
            break
        mean = stage_total / steps
        stages.steps[count], stages.mean[count], stages.news[count] = steps, first + mean, news
        scatter = max(stage_squares / steps - mean * mean, 0.0)
        stages.size[count] = widened(size_at(errors, first + mean, prices.lead + T), lead_news + scatter)
        stages.reviewed[count] = T % prices.review == 0
        count += 1
        T += steps
        total += stage_total
        squares += stage_squares
        gathered += steps * v
        v += news
        variance = max((squares + gathered) / T - (total / T) ** 2, 0.0)
        if prices.review < T and T % prices.review == 0 and _far_enough(prices, T, size, variance):
            break
    if count == 0:  # the learner cannot see so far, and its furthest forecast must do
        stages.steps[0], stages.mean[0], stages.size[0] = 1.0, first + f, size
        stages.news[0], stages.reviewed[0] = 0.0, 1.0
    return max(count, 1)


@step
def _stage_after(T: float, review: float) -> float:
    """The length of the stage that starts after T steps. It spans whole reviews, or ends by the next."""
    steps = max(T // _GROWTH, 1.0)
    if steps < review or T % review > 0:
        return min(steps, review - T % review)
    return steps // review * review


@step
def _far_enough(prices: Prices, T: float, size: float, variance: float) -> bool:
    """Whether one value for T steps, over which the forecasts have this variance, is plainly too few."""
    waste = variance
    if not is_squared(prices):
        cheap, dear = min(prices.over, prices.under), max(prices.over, prices.under)
        # Close to the least cost of normal errors whose mean size is 1.
        unit_cost = cheap * (1 + math.log(dear / cheap) / 2)
        waste = unit_cost * (widened(size, variance) - size)
    return T * waste >= _REVISIONS * (prices.switch + prices.move * max(math.sqrt(variance), prices.rung))
