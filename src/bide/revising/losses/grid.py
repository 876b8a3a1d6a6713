"""What each value would cost from now on, by backward induction over the stages.

Let x be the value in force less the news that has moved the forecasts since now. With L_k the cost of
stage k, K that of a revision and c that of a unit's move,

    W_k(x) = L_k(x) + E V_k+1(x - news),        V_k(x) = min(W_k(x), K + min_y (c |y - x| + W_k(y))).

On a ladder y - x is whole rungs, whatever the news, so one dimension is still enough. Bounds on later
revisions are applied to x, as if there had been no news.
"""

import math
from typing import NamedTuple

from bide._checks import Floats
from bide._jit import Record, inlined, step
from bide.revising.losses.errors import quantile
from bide.revising.losses.prices import Prices, allowed, is_squared, loss
from bide.revising.losses.stages import Stages

POINTS = 64


class Grid(NamedTuple):
    """Evenly spaced values. A revision moves by a multiple of `stride` points."""

    start: float
    spacing: float
    stride: int


@step
def grid_for(stages: Stages, count: int, prices: Prices, errors: Record) -> Grid:
    """Cover each stage's best value and the reach of the news, with a point at the first stage's best."""
    z = 0.0 if is_squared(prices) else quantile(errors, prices.over / (prices.over + prices.under))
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
    # A series that has never varied still needs points that differ.
    spacing = max((high - low + 2 * reach) / (POINTS - 2), 1e-12 * abs(anchor), 1e-100)
    stride = max(int(prices.rung / spacing), 1)
    spacing = max(spacing, prices.rung / stride)
    return Grid(anchor - spacing * math.ceil((anchor - low + reach) / spacing), spacing, stride)


@step
def solve(
    W: Floats, spare: Floats, grid: Grid, stages: Stages, count: int, prices: Prices, errors: Record
) -> None:
    """Fill W with the cost of having each of the grid's values in force through the first stage."""
    for i in range(POINTS):
        W[i] = 0.0
    for k in range(count - 1, -1, -1):
        # Two unequal three-point moves make a passable normal one.
        variance, slope = stages.news[k] / grid.spacing**2, prices.move * grid.spacing
        _diffuse(W, spare, variance * 2 / 3, slope)
        _diffuse(spare, W, variance / 3, slope)
        knot, surplus, size, steps = 0, grid.start - stages.mean[k], stages.size[k], stages.steps[k]
        for i in range(POINTS):
            cost, knot = loss(prices, errors, surplus + i * grid.spacing, size, knot)
            W[i] += steps * cost
        if k > 0 and stages.reviewed[k]:
            _revise(W, spare, grid, prices)


@step
def _diffuse(V: Floats, out: Floats, variance: float, slope: float) -> None:
    """The mean of V after a move of this variance. Off the grid, V rises only by the cost of moving back."""
    jump = int(min(math.sqrt(3 * variance), POINTS)) + 1
    p = min(variance / (2 * jump * jump), 0.5)
    for i in range(POINTS):
        down, up = max(i - jump, 0), min(i + jump, POINTS - 1)
        beyond = 2 * jump - (up - down)
        out[i] = V[i] + p * (V[down] + V[up] - 2 * V[i] + slope * beyond)


@step
def _revise(W: Floats, best: Floats, grid: Grid, prices: Prices) -> None:
    """Turn W into V. One sweep each way finds every point's best destination."""
    stride = grid.stride
    slack, fare = stride * grid.spacing / 2, prices.move * stride * grid.spacing
    for i in range(POINTS):
        x = grid.start + i * grid.spacing
        best[i] = W[i] if prices.lowest - slack <= x <= prices.highest + slack else math.inf
        if i >= stride:
            best[i] = min(best[i], best[i - stride] + fare)
    for i in range(POINTS - 1, -1, -1):
        if i + stride < POINTS:
            best[i] = min(best[i], best[i + stride] + fare)
        W[i] = min(W[i], prices.switch + best[i])


@inlined
def between(W: Floats, grid: Grid, value: float) -> float:
    """W at a value within the grid."""
    at = (value - grid.start) / grid.spacing
    i = min(max(int(at), 0), POINTS - 2)
    return float(W[i] + (at - i) * (W[i + 1] - W[i]))
