"""What each value would cost from now on, by backward induction over the stages.

Let x be the value in force less the news that has moved the forecasts since now. With L_k the cost of
stage k, K that of a revision and c that of a unit's move,

    W_k(x) = L_k(x) + E V_k+1(x - news),        V_k(x) = min(W_k(x), K + min_y (c |y - x| + W_k(y))).

On a ladder y - x is whole rungs, whatever the news, so one dimension is still enough. Bounds on later
revisions are applied to x, as if there had been no news.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._jit import Record, inlined, record, step
from bide.filtering.learner import Belief, Known
from bide.revising.losses.errors import (
    SWINGS,
    departure,
    has_swings,
    is_steady,
    spread_at,
    steady_move,
    widened,
)
from bide.revising.losses.limits import limits_of, rung_below, top_rung
from bide.revising.losses.relative import RESOLVED, forget, weighed
from bide.revising.losses.shape import CURVE, add_shortfalls, shortfall

_MOST_STAGES = 40  # enough to reach tens of thousands of steps
_GROWTH = 3.0  # a stage is this many times shorter than the time before it
_FINER = 6.0  # or so many times, where the forecasts swing by more than an error
_REVISIONS = 8.0  # once never revising would waste the cost of so many, later steps have no bearing on now
_LARGEST_JUMP = 3.0  # in mean errors. A larger one forces a revision whatever is held, so it sways nothing

_POINTS = 64

# A stage is some steps of the future, from the first at which a value ordered now is in force.
_STAGE = record(
    "weight",  # how many steps it has, each weighted by what an error then costs
    "mean",  # with "size", the centre and the unit of the readings' shape, as seen from its start
    "size",
    "news",  # the variance by which forecasts move between its start and the next stage's
    "reviewed",  # 1 if the value can be revised at its start
    "shape",  # that of the errors, or `SWINGS` if the forecasts within it differ by more
)
# All that one decision works in. The "shapes" are those that readings may have about a stage's mean, and
# their quantiles are at "z". At either end of the grid, the first review is so far "short" of revising.
WORK = record(
    W=_POINTS,
    z=2,
    short=2,
    spare=3 * _POINTS + 2,
    stages=(_STAGE, _MOST_STAGES),
    shapes=(CURVE, 2),
    seen=RESOLVED,
)


# One series' costs and allowed values, in the form that the general decider works with.


class Prices(NamedTuple):
    """Costs are in units of the series' error cost, and lengths are in whole steps.

    Attributes:
        over: With `under`, NaN if the loss is squared.
        rung: 0 if there is no ladder.
    """

    switch: float
    move: float
    over: float
    under: float
    lowest: float
    highest: float
    rung: float
    lead: float
    review: float


@step
def prices_of(costs: Record, cost_ratio: float, floor: float, is_rate: bool, pause: float) -> Prices:
    """Fill in each term that was not asked for with the value that changes nothing."""
    scale, (lowest, highest, rung, lead, review) = costs["error"], limits_of(costs)
    highest = min(highest, max(1.0, lowest)) if is_rate else highest
    lowest = floor if math.isnan(costs["lowest"]) and highest >= floor else lowest
    move = costs["move"] / scale if costs["move"] > 0 else 0.0
    over, under = costs["over"] / scale, costs["under"] / scale
    highest, review = top_rung(lowest, highest, rung), np.rint(max(review, pause))
    return Prices(cost_ratio, move, over, under, lowest, highest, rung, lead, review)


@inlined
def is_squared(prices: Prices) -> bool:
    return math.isnan(prices.over)


@inlined
def allowed(prices: Prices, value: float) -> float:
    """The nearest value that may be published."""
    if prices.rung > 0:
        value = rung_below(value, prices.lowest, prices.rung, 0.5)
    return min(max(value, prices.lowest), prices.highest)


@inlined
def _loss(prices: Prices, work: Record, k: int, value: float) -> float:
    """A step's expected cost in stage k, up to a constant."""
    stage = work["stages"][k]
    surplus, size, shape = value - stage["mean"], stage["size"], work["shapes"][int(stage["shape"])]
    if is_squared(prices):
        return surplus * surplus
    return prices.over * surplus + (prices.over + prices.under) * shortfall(shape, surplus, size)


# The future that a decision must weigh: a learner's forecasts, gathered into ever longer stages.


@inlined
def gather(
    work: Record, prices: Prices, run: Record, belief: Belief, forecast: Any, known: Known
) -> tuple[int, float]:
    """Fill in the stages, and count them and their steps. Notes the forecast of the next reading."""
    errors, stretch = run["errors"], forecast(known, belief, 0.0)
    stages, seen = work["stages"], work["seen"]
    forget(seen)
    first = errors["forecast"] = stretch.mean if stretch.steps > 0 else belief.level
    size, left, covered = errors["size"], stretch.steps, stretch.steps
    most_jump = (_LARGEST_JUMP * size) ** 2
    T = weights = total = squares = gathered = v = lead_news = 0.0
    count = -1 if prices.lead > 0 else 0  # the lead is passed over as a stage of its own
    f, closed, reviewed = 0.0, stretch.closed, False
    while count < _MOST_STAGES:
        wanted = prices.lead if count < 0 else _stage_after(T, prices.review)
        steps = weight = stage_total = stage_squares = news = 0.0
        while steps < wanted and stretch.steps > 0:
            swings = count >= 0 and weight > 0 and abs(stretch.mean - first - stage_total / weight) > size
            if swings and steps >= np.floor(T / _FINER) and _since_review(steps, prices.review) == 0:
                break
            # The lead and the time until a review run on while no readings come.
            if closed > 0 and (count < 0 or prices.review > 1):
                n = min(closed, wanted - steps)
                steps, closed = steps + n, closed - n
                continue
            n, (w, f, scatter) = min(left, wanted - steps), weighed(run, seen, stretch)
            move = stretch.move + min(stretch.jumps, stretch.jump_rate * most_jump)
            if is_steady(errors):
                f = errors["usual"]["forecast"] + departure(errors, f)
                scatter, move = 0.0, steady_move(errors)
            f -= first
            steps += n
            weight += w * n
            stage_total += w * n * f
            stage_squares += w * n * (f * f + scatter + news + move * (n - 1) / 2)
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
        reviewed |= _since_review(T, prices.review) == 0
        if weight == 0:  # closed throughout, so any review at its start falls to the next stage
            T += steps
            continue
        stage, mean = stages[count], stage_total / weight
        variance = lead_news + max(stage_squares / weight - mean * mean, 0.0)
        stage["shape"] = SWINGS * (variance > 2 * (lead_news + news) and has_swings(errors, variance))
        stage["mean"], stage["size"] = spread_at(
            errors, first + mean, prices.lead + T, variance, stage["shape"]
        )
        stage["weight"], stage["news"], stage["reviewed"] = weight, news, reviewed
        count, reviewed = count + 1, False
        T += steps
        weights += weight
        total += stage_total
        squares += stage_squares
        gathered += weight * v
        v += news
        variance = max((squares + gathered) / weights - (total / weights) ** 2, 0.0)
        at_review = prices.review < T and _since_review(T, prices.review) == 0
        if at_review and _far_enough(prices, weights, size, variance):
            break
    if count == 0:  # the learner cannot see so far, and its furthest forecast must do
        stages[0]["mean"], stages[0]["size"] = spread_at(errors, first + f, prices.lead, lead_news, 0.0)
        stages[0]["weight"], stages[0]["news"], stages[0]["reviewed"], stages[0]["shape"] = 1.0, 0.0, 1.0, 0.0
    return max(count, 1), T


@inlined
def _since_review(T: float, review: float) -> float:
    """T % review, which on floats is a slow call."""
    return T - review * np.floor(T / review)


@step
def _stage_after(T: float, review: float) -> float:
    """The length of the stage that starts after T steps. It spans whole reviews, or ends by the next."""
    steps, since = max(np.floor(T / _GROWTH), 1.0), _since_review(T, review)
    return min(steps, review - since) if steps < review or since > 0 else steps - _since_review(steps, review)


@step
def _far_enough(prices: Prices, T: float, size: float, variance: float) -> bool:
    """Whether one value for T steps, over which the forecasts have this variance, is plainly too few."""
    waste = variance
    if not is_squared(prices):
        cheap, dear = min(prices.over, prices.under), max(prices.over, prices.under)
        # Close to the least cost of normal errors whose mean size is 1.
        unit_cost = cheap * (1 + math.log(dear / cheap) / 2)
        # Twice, since half as many revisions ahead did as well on seasonal and trending series.
        waste = 2 * unit_cost * (widened(size, variance) - size)
    return T * waste >= _REVISIONS * (prices.switch + prices.move * max(math.sqrt(variance), prices.rung))


class Grid(NamedTuple):
    """Evenly spaced values. A revision moves by a multiple of `stride` points."""

    start: float
    spacing: float
    stride: int
    points: int
    stages: int


@step
def _grid_for(stages: Record, prices: Prices, z: Floats) -> Grid:
    """Cover each stage's best value, which is z units above its mean, and the reach of the news.

    There is a point at the first stage's best.
    """
    anchor = low = high = allowed(prices, stages[0]["mean"] + z[int(stages[0]["shape"])] * stages[0]["size"])
    # The last review's forecasts may leap so far that to cover them would blur all the rest.
    last = len(stages) - 1
    while not stages[last]["reviewed"]:
        last -= 1
    news = 0.0
    for stage in stages[: last or len(stages)]:
        best = allowed(prices, stage["mean"] + z[int(stage["shape"])] * stage["size"])
        low, high = min(low, best), max(high, best)
        news += stage["news"]
    reach = 2 * math.sqrt(news) + prices.rung + (0.0 if is_squared(prices) else stages[0]["size"])
    points = _POINTS if prices.rung > 0 or prices.move > 0 else _POINTS // 2  # those two have finer choices
    # A series that has never varied still needs points that differ.
    spacing = max((high - low + 2 * reach) / (points - 2), 1e-12 * abs(anchor), 1e-100)
    stride = max(int(prices.rung / spacing), 1)
    spacing = max(spacing, prices.rung / stride)
    start = anchor - spacing * math.ceil((anchor - low + reach) / spacing)
    return Grid(start, spacing, stride, points, len(stages))


@step
def solve(work: Record, count: int, prices: Prices) -> Grid:
    """Lay a grid, and fill in W: the cost of having each of its values in force through the first stage."""
    grid = _grid_for(work["stages"][:count], prices, work["z"])
    W, spare = work["W"][: grid.points], work["spare"][: grid.points]
    W.fill(0.0)
    work["short"].fill(math.inf)
    for k in range(count - 1, -1, -1):
        stage = work["stages"][k]
        # Two unequal three-point moves make a passable normal one.
        variance, slope = stage["news"] / grid.spacing**2, prices.move * grid.spacing
        _diffuse(W, work["spare"], variance * 2 / 3, slope)
        _diffuse(W, work["spare"], variance / 3, slope)
        surplus, size, weight = grid.start - stage["mean"], stage["size"], stage["weight"]
        for i in range(len(W)):  # each point's `_loss`
            spare[i] = x = surplus + i * grid.spacing
            W[i] += weight * x * (x if is_squared(prices) else prices.over)
        if not is_squared(prices):
            add_shortfalls(
                work["shapes"][int(stage["shape"])], spare, size, weight * (prices.over + prices.under), W
            )
        if k > 0 and stage["reviewed"]:
            below, above = W[0], W[-1]
            _revise(W, spare, grid, prices)
            least = prices.switch + _least(W)
            work["short"][0], work["short"][1] = max(least - below, 0.0), max(least - above, 0.0)
    return grid


@inlined
def _least(W: Floats) -> float:
    least = math.inf
    for cost in W:
        least = min(least, cost)
    return least


@step
def _diffuse(V: Floats, padded: Floats, variance: float, slope: float) -> None:
    """V becomes its mean after a move of this variance. Off the grid, it rises by the cost of moving back."""
    jump = int(min(math.sqrt(3 * variance), len(V))) + 1
    p = min(variance / (2 * jump * jump), 0.5)
    middle, upper, beyond = padded[jump:], padded[2 * jump :], padded[jump + len(V) :]
    for i in range(jump):
        padded[i], beyond[i] = V[0] + slope * (jump - i), V[-1] + slope * (i + 1)
    for i in range(len(V)):
        middle[i] = V[i]
    for i in range(len(V)):
        V[i] = (1 - 2 * p) * V[i] + p * (padded[i] + upper[i])


@step
def _revise(W: Floats, best: Floats, grid: Grid, prices: Prices) -> None:
    """Turn W into V. A revision reaches only the points that are a whole number of strides away."""
    stride = grid.stride
    slack, fare = stride * grid.spacing / 2, prices.move * stride * grid.spacing
    low = (prices.lowest - slack - grid.start) / grid.spacing
    high = (prices.highest + slack - grid.start) / grid.spacing
    for first in range(min(stride, len(W))):
        least, last = math.inf, first
        for last in range(first, len(W), stride):
            if fare > 0:
                least = best[last] = min(least + fare, W[last] if low <= last <= high else math.inf)
            elif W[last] < least and low <= last <= high:
                least = W[last]
        for i in range(last, -1, -stride):
            if fare > 0:
                least = min(least + fare, best[i])
            W[i] = min(W[i], prices.switch + least)


@step
def cost_at(work: Record, grid: Grid, prices: Prices, value: float) -> float:
    """W at any value. One off the grid is revised at the next review or kept for good, as is cheaper."""
    inside = min(max(value, grid.start), grid.start + (grid.points - 1) * grid.spacing)
    if prices.rung > 0 and value != inside:
        # Come in by whole rungs. The grid's end may lie between two, on a better ladder than the real one.
        inside += math.copysign(-abs(inside - value) % prices.rung, inside - value)
    W, at = work["W"], (inside - grid.start) / grid.spacing
    i = min(max(int(at), 0), grid.points - 2)
    cost = W[i] + (at - i) * (W[i + 1] - W[i])
    if value != inside:
        soon = prices.review * abs(_loss(prices, work, 0, value) - _loss(prices, work, 0, inside))
        fare, short, later = prices.move * abs(value - inside), work["short"][int(value > inside)], -soon
        for k in range(grid.stages if short > 0 else 0):
            later += work["stages"][k]["weight"] * (
                _loss(prices, work, k, value) - _loss(prices, work, k, inside)
            )
        cost += soon + (min(short + fare, max(later, 0.0)) if short > 0 else fare)
    return cost
