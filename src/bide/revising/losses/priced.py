"""Any costs: lopsided or squared, with a cost for each unit moved, a ladder, bounds, a lead and reviews.

Each row teaches the errors' shape, gathers the forecasts into stages, and solves for W(x), the cost from now
on of having x in force. With a cost c for each unit moved there are two targets: a value that is too low
rises to where W + c x is least, and one that is too high falls to where W - c x is.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from bide._checks import Floats
from bide._jit import Record, inlined, step
from bide.filtering.learner import Belief, Known, Steps
from bide.revising.decider import Decide, Decider, Proposal, Terms, around
from bide.revising.losses.errors import learn_error
from bide.revising.losses.grid import (
    MOST_STAGES,
    POINTS,
    Grid,
    Prices,
    Stages,
    allowed,
    between,
    gather,
    grid_for,
    loss,
    prices_of,
    solve,
)
from bide.revising.losses.limits import is_barred

_HALVINGS = 24  # which find an edge to seven digits
_HOLDS = 3.0  # the stages cover about so many holds


@dataclass(frozen=True)
class Priced(Decider):
    """Follows every term in a series' record of costs, and learns its errors in the same record."""

    scratch = 2 * POINTS + len(Stages._fields) * MOST_STAGES

    def step_for(self, learner: Steps) -> Decide:
        return decide_priced


class _Values(NamedTuple):
    W: Floats
    grid: Grid
    stages: Stages
    prices: Prices


@inlined
def decide_priced(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    if math.isnan(belief.level):
        return around(math.nan, math.nan)
    errors = terms.run["errors"]
    reading = terms.reading / terms.trials if terms.trials == terms.trials else terms.reading
    # In a local level's steady state, this is the SD of the next reading's error.
    learn_error(errors, reading, (belief.standard_error**2 + belief.move) / math.sqrt(belief.move))
    prices = prices_of(terms.run["costs"], terms.cost_ratio, belief.floor, terms.trials == terms.trials)
    room, n = terms.scratch[2 * POINTS :], MOST_STAGES
    stages = Stages(room[:n], room[n : 2 * n], room[2 * n : 3 * n], room[3 * n : 4 * n], room[4 * n :])
    count = gather(stages, prices, errors, belief, forecast, known)
    return _decision(terms.scratch, stages, count, prices, errors, terms.held)


@step
def _decision(
    scratch: Floats, stages: Stages, count: int, prices: Prices, errors: Record, held: float
) -> Proposal:
    W, grid = scratch[:POINTS], grid_for(stages, count, prices, errors)
    solve(W, scratch[POINTS : 2 * POINTS], grid, stages, count, prices, errors)
    solved = _Values(W, grid, stages, prices)
    rise_to, fall_to = _target(solved, errors, prices.move), _target(solved, errors, -prices.move)
    low, high = _edge(solved, errors, rise_to, -1.0), _edge(solved, errors, fall_to, 1.0)
    if math.isnan(held):
        target = _target(solved, errors, 0.0)
    else:
        target = min(max(allowed(prices, held), rise_to), fall_to)
    # The top rung is computed too, and may lie a rounding error below the one that was typed in.
    barred = is_barred(held, prices.lowest, prices.highest + 1e-9 * prices.rung, prices.rung)
    saving = _saving(solved, errors, held, target) if held == held else math.nan
    # Before a peak, a value that covers it can be worth keeping though lower ones are not.
    if not barred and (saving <= 0 or low <= allowed(prices, held) <= high):
        low, high = min(low, held), max(high, held)
    elif barred and low <= held <= high:  # the ladder has changed under it, so it cannot stay
        low, high = (target, high) if held < target else (low, target)
    horizon = 0.0
    for k in range(count):
        horizon += stages.steps[k]
    return Proposal(target, target - low, high - target, saving, max(horizon / _HOLDS, 1.0))


@step
def _cost(solved: _Values, errors: Record, value: float) -> float:
    """W at any value. One that is off the grid is so far out that it lasts only until the next review."""
    grid, stages, prices = solved.grid, solved.stages, solved.prices
    inside = min(max(value, grid.start), grid.start + (POINTS - 1) * grid.spacing)
    if prices.rung > 0:
        # Come in by whole rungs. The grid's end may lie between two, on a better ladder than the real one.
        inside += math.copysign(-abs(inside - value) % prices.rung, inside - value)
    cost = between(solved.W, grid, inside)
    if value != inside:
        there, _ = loss(prices, errors, value - stages.mean[0], stages.size[0], 0)
        here, _ = loss(prices, errors, inside - stages.mean[0], stages.size[0], 0)
        cost += prices.review * abs(there - here) + prices.move * abs(value - inside)
    return cost


@step
def _saving(solved: _Values, errors: Record, held: float, target: float) -> float:
    fee = solved.prices.switch + solved.prices.move * abs(target - held)
    return _cost(solved, errors, held) - _cost(solved, errors, target) - fee


@step
def _target(solved: _Values, errors: Record, tilt: float) -> float:
    """The allowed value x at which W + tilt x is least."""
    best, least = math.nan, math.inf
    for i in range(POINTS):
        x = allowed(solved.prices, solved.grid.start + i * solved.grid.spacing)
        cost = _cost(solved, errors, x) + tilt * (x - solved.grid.start)
        if cost < least:
            best, least = x, cost
    return best


@step
def _edge(solved: _Values, errors: Record, target: float, side: float) -> float:
    """The furthest allowed value on one side of a target from which moving to it saves nothing."""
    prices = solved.prices
    near, far = 0.0, solved.grid.spacing
    while far < 1e150:
        value = allowed(prices, target + side * far)
        if _saving(solved, errors, value, target) > 0:
            break
        if value == (prices.highest if side > 0 else prices.lowest):
            return value
        near, far = far, 2 * far
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        if _saving(solved, errors, allowed(prices, target + side * middle), target) > 0:
            far = middle
        else:
            near = middle
    return allowed(prices, target + side * near)
