"""What each value would cost from now on, by backward induction over the stages.

Let x be the value in force less the news that has moved the forecasts since now. With L_k the cost of
stage k, K that of a revision and c that of a unit's move,

    W_k(x) = L_k(x) + E V_k+1(x - news),        V_k(x) = min(W_k(x), K + min_y (c |y - x| + W_k(y))).

On a ladder y - x is whole rungs, whatever the news, so one dimension is still enough. Bounds on later
revisions are applied to x, as if there had been no news.
"""

import math
from typing import Any, NamedTuple

from bide._checks import Floats
from bide._jit import Record, inlined, step
from bide.filtering.learner import Belief, Known
from bide.revising.losses.errors import departure, is_steady, spread_at, steady_move, widened
from bide.revising.losses.limits import limits_of
from bide.revising.losses.relative import forget, weighed
from bide.revising.losses.shape import quantile, shortfall

MOST_STAGES = 40  # enough to reach tens of thousands of steps
_GROWTH = 3.0  # a stage is this many times shorter than the time before it
_FINER = 6.0  # or so many times, where the forecasts swing by more than an error
_REVISIONS = 8.0  # once never revising would waste the cost of so many, later steps have no bearing on now
_LARGEST_JUMP = 3.0  # in mean errors. A larger one forces a revision whatever is held, so it sways nothing

POINTS = 64


# One series' costs and allowed values, in the form that the general decider works with.


class Prices(NamedTuple):
    """Costs are in units of the series' error cost, and lengths are in whole steps.

    Attributes:
        over: With `under`, NaN if the loss is squared.
        base: The value from which rungs are counted.
        rung: 0 if there is no ladder.
    """

    switch: float
    move: float
    over: float
    under: float
    lowest: float
    highest: float
    base: float
    rung: float
    lead: float
    review: float


@step
def prices_of(costs: Record, cost_ratio: float, floor: float, is_rate: bool, pause: float) -> Prices:
    """Fill in each term that was not asked for with the value that changes nothing."""
    scale, rung, base = costs["error"], _given(costs["rung"], 0.0), _given(costs["lowest"], 0.0)
    limits = limits_of(costs)
    highest = min(limits.highest, max(1.0, limits.lowest)) if is_rate else limits.highest
    lowest = _given(costs["lowest"], floor if highest >= floor else -math.inf)
    if rung > 0 and highest < math.inf:
        highest = min(base + rung * math.floor((highest - base) / rung + 1e-9), highest)
    return Prices(
        switch=cost_ratio,
        move=_given(costs["move"], 0.0) / scale,
        over=costs["over"] / scale,
        under=costs["under"] / scale,
        lowest=lowest,
        highest=highest,
        base=base,
        rung=rung,
        lead=limits.lead,
        review=float(round(max(limits.review, pause))),
    )


@inlined
def _given(value: float, otherwise: float) -> float:
    return value if value == value else otherwise


@inlined
def is_squared(prices: Prices) -> bool:
    return math.isnan(prices.over)


@inlined
def allowed(prices: Prices, value: float) -> float:
    """The nearest value that may be published."""
    if prices.rung > 0:
        rungs = (value - prices.base) / prices.rung + 0.5
        value = prices.base + prices.rung * (rungs - rungs % 1)
    return min(max(value, prices.lowest), prices.highest)


@inlined
def loss(prices: Prices, S: Floats, surplus: float, size: float, knot: int) -> tuple[float, int]:
    """A step's expected cost, up to a constant, at `surplus` above the forecast. See `shortfall`."""
    if is_squared(prices):
        return surplus * surplus, knot
    short, knot = shortfall(S, surplus, size, knot)
    return prices.over * surplus + (prices.over + prices.under) * short, knot


# The future that a decision must weigh: a learner's forecasts, gathered into ever longer stages.


class Stages(NamedTuple):
    """One entry a stage, from the first step at which a value ordered now is in force.

    Attributes:
        weight: How many steps it has, each weighted by what an error then costs.
        mean: With `size`, the centre and the unit of the readings' shape, as seen from its start.
        news: The variance by which forecasts move between its start and the next stage's.
        reviewed: 1 if the value can be revised at its start, or else 0.
    """

    weight: Floats
    mean: Floats
    size: Floats
    news: Floats
    reviewed: Floats


@inlined
def gather(
    stages: Stages, prices: Prices, run: Record, seen: Record, belief: Belief, forecast: Any, known: Known
) -> tuple[int, float]:
    """Fill in the stages, and count them and their steps. Notes the forecast of the next reading."""
    errors, stretch = run["errors"], forecast(known, belief, 0.0)
    forget(seen)
    first = errors["forecast"] = stretch.mean if stretch.steps > 0 else belief.level
    size, left, covered = errors["size"], stretch.steps, stretch.steps
    most_jump = (_LARGEST_JUMP * size) ** 2
    T = weights = total = squares = gathered = v = lead_news = 0.0
    count = -1 if prices.lead > 0 else 0  # the lead is passed over as a stage of its own
    f, closed = 0.0, stretch.closed
    while count < MOST_STAGES:
        wanted = prices.lead if count < 0 else _stage_after(T, prices.review)
        steps = weight = stage_total = stage_squares = news = 0.0
        while steps < wanted and stretch.steps > 0:
            swings = count >= 0 and weight > 0 and abs(stretch.mean - first - stage_total / weight) > size
            if swings and steps >= T // _FINER and steps % prices.review == 0:
                break
            if count < 0 and closed > 0:  # the lead runs on while no readings come
                wanted -= closed
                closed = 0.0
                continue
            n, (w, f, scatter) = min(left, wanted - steps), weighed(run, seen, stretch)
            move = stretch.move + min(stretch.jumps, stretch.jump_rate * most_jump)
            if is_steady(errors):
                f, scatter, move = (
                    errors["usual"]["forecast"] + departure(errors, f),
                    0.0,
                    steady_move(errors),
                )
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
        mean, stages.weight[count], stages.news[count] = stage_total / weight, weight, news
        variance = lead_news + max(stage_squares / weight - mean * mean, 0.0)
        stages.mean[count], stages.size[count] = spread_at(errors, first + mean, prices.lead + T, variance)
        stages.reviewed[count] = T % prices.review == 0
        count += 1
        T += steps
        weights += weight
        total += stage_total
        squares += stage_squares
        gathered += weight * v
        v += news
        variance = max((squares + gathered) / weights - (total / weights) ** 2, 0.0)
        if prices.review < T and T % prices.review == 0 and _far_enough(prices, weights, size, variance):
            break
    if count == 0:  # the learner cannot see so far, and its furthest forecast must do
        stages.mean[0], stages.size[0] = spread_at(errors, first + f, prices.lead, lead_news)
        stages.weight[0], stages.news[0], stages.reviewed[0] = 1.0, 0.0, 1.0
    return max(count, 1), T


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
        # Twice, since half as many revisions ahead did as well on seasonal and trending series.
        waste = 2 * unit_cost * (widened(size, variance) - size)
    return T * waste >= _REVISIONS * (prices.switch + prices.move * max(math.sqrt(variance), prices.rung))


class Grid(NamedTuple):
    """Evenly spaced values. A revision moves by a multiple of `stride` points."""

    start: float
    spacing: float
    stride: int
    points: int


@step
def grid_for(stages: Stages, count: int, prices: Prices, S: Floats) -> Grid:
    """Cover each stage's best value and the reach of the news, with a point at the first stage's best."""
    z = 0.0 if is_squared(prices) else quantile(S, prices.over / (prices.over + prices.under))
    anchor = low = high = allowed(prices, stages.mean[0] + z * stages.size[0])
    # The last review's forecasts may leap so far that to cover them would blur all the rest.
    last = count - 1
    while not stages.reviewed[last]:
        last -= 1
    news = 0.0
    for k in range(last if last > 0 else count):
        best = allowed(prices, stages.mean[k] + z * stages.size[k])
        low, high = min(low, best), max(high, best)
        news += stages.news[k]
    reach = 2 * math.sqrt(news) + prices.rung + (0.0 if is_squared(prices) else stages.size[0])
    points = POINTS if prices.rung > 0 or prices.move > 0 else POINTS // 2  # those two have finer choices
    # A series that has never varied still needs points that differ.
    spacing = max((high - low + 2 * reach) / (points - 2), 1e-12 * abs(anchor), 1e-100)
    stride = max(int(prices.rung / spacing), 1)
    spacing = max(spacing, prices.rung / stride)
    return Grid(anchor - spacing * math.ceil((anchor - low + reach) / spacing), spacing, stride, points)


@step
def solve(
    W: Floats, spare: Floats, grid: Grid, stages: Stages, count: int, prices: Prices, S: Floats
) -> None:
    """Fill W with the cost of having each of the grid's values in force through the first stage."""
    for i in range(len(W)):
        W[i] = 0.0
    for k in range(count - 1, -1, -1):
        # Two unequal three-point moves make a passable normal one.
        variance, slope = stages.news[k] / grid.spacing**2, prices.move * grid.spacing
        _diffuse(W, spare, variance * 2 / 3, slope)
        _diffuse(spare, W, variance / 3, slope)
        knot, surplus, size, weight = 0, grid.start - stages.mean[k], stages.size[k], stages.weight[k]
        for i in range(len(W)):
            cost, knot = loss(prices, S, surplus + i * grid.spacing, size, knot)
            W[i] += weight * cost
        if k > 0 and stages.reviewed[k]:
            _revise(W, spare, grid, prices)


@step
def _diffuse(V: Floats, out: Floats, variance: float, slope: float) -> None:
    """The mean of V after a move of this variance. Off the grid, V rises only by the cost of moving back."""
    jump = int(min(math.sqrt(3 * variance), len(V))) + 1
    p = min(variance / (2 * jump * jump), 0.5)
    for i in range(len(V)):
        out[i] = (1 - 2 * p) * V[i]
    # Each side is a plain shift, which compiles to vector instructions.
    inside, upper, higher = max(len(V) - jump, 0), V[jump:], out[jump:]
    for i in range(inside):
        higher[i] += p * V[i]
    for i in range(inside):
        out[i] += p * upper[i]
    for i in range(len(V) - inside):
        out[i] += p * (V[0] + slope * (jump - i))
        out[len(V) - 1 - i] += p * (V[len(V) - 1] + slope * (jump - i))


@step
def _revise(W: Floats, best: Floats, grid: Grid, prices: Prices) -> None:
    """Turn W into V. A revision reaches only the points that are a whole number of strides away."""
    stride = grid.stride
    slack, fare = stride * grid.spacing / 2, prices.move * stride * grid.spacing
    low, high = (
        (prices.lowest - slack - grid.start) / grid.spacing,
        (prices.highest + slack - grid.start) / grid.spacing,
    )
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


@inlined
def between(W: Floats, grid: Grid, value: float) -> float:
    """W at a value within the grid."""
    at = (value - grid.start) / grid.spacing
    i = min(max(int(at), 0), len(W) - 2)
    return float(W[i] + (at - i) * (W[i + 1] - W[i]))
