"""Any costs: lopsided or squared, with a cost for each unit moved, a ladder, bounds, a lead and reviews.

Each row teaches the errors' shape, gathers the forecasts into stages, and solves for W(x), the cost from now
on of having x in force. With a cost c for each unit moved there are two targets: a value that is too low
rises to where W + c x is least, and one that is too high falls to where W - c x is.
While a jump J has a chance p of being real, the cost of x is (1 - p) W(x) + p W(x - J).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from bide._jit import Record, inlined, step
from bide.filtering.learner import Belief, Context, Known, Steps
from bide.revising.decider import Decide, Decider, Proposal, Terms, around
from bide.revising.losses.errors import fit_shapes, learn_error
from bide.revising.losses.grid import (
    WORK,
    Grid,
    Prices,
    allowed,
    cost_at,
    gather,
    is_squared,
    prices_of,
    solve,
)
from bide.revising.losses.limits import is_barred

_HALVINGS = 4  # to well within a point of the grid, where the saving is nearly straight
_FIRST_POINTS = 4  # from the target, where the search for an edge starts
_HOLDS = 3.0  # the stages cover about so many holds


@dataclass(frozen=True)
class Priced(Decider):
    """Follows every term in a series' record of costs, and learns its errors in the same record."""

    scratch = WORK.itemsize // 8

    def step_for(self, learner: Steps) -> Decide:
        return decide_priced


class _Solved(NamedTuple):
    work: Record
    grid: Grid
    prices: Prices
    context: Context


@inlined
def decide_priced(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    if math.isnan(belief.level):
        return around(math.nan, math.nan)
    work: Record = terms.scratch.view(WORK)[0]
    errors, context = terms.run["errors"], terms.context
    prices = prices_of(terms.run["costs"], terms.cost_ratio, belief.floor, terms.is_rate, context.pause)
    # In a local level's steady state, this is the SD of the next reading's error.
    expected_sd = (belief.standard_error**2 + belief.move) / math.sqrt(belief.move)
    if context.overlap > 1:  # a total of so many readings: their noise adds up more slowly than the rest
        expected_sd = math.sqrt(expected_sd**2 / context.overlap + belief.standard_error**2)
    above = prices.over / (prices.over + prices.under)
    learn_error(errors, context, expected_sd, above, work["shapes"][0])
    count, horizon = gather(work, prices, terms.run, belief, forecast, known)
    if not is_squared(prices):
        fit_shapes(errors, above, work["shapes"], work["z"])
    grid = solve(work, count, prices)
    return _decision(_Solved(work, grid, prices, context), terms.held, max(horizon / _HOLDS, 1.0))


@step
def _decision(solved: _Solved, held: float, steps: float) -> Proposal:
    prices = solved.prices
    rise_to = _target(solved, prices.move)
    fall_to = _target(solved, -prices.move) if prices.move else rise_to
    low, high = _edge(solved, rise_to, -1.0), _edge(solved, fall_to, 1.0)
    target = min(max(allowed(prices, held), rise_to), fall_to) if held == held else _target(solved, 0.0)
    # The top rung is computed too, and may lie a rounding error below the one that was typed in.
    barred = is_barred(held, prices.lowest, prices.highest + 1e-9 * prices.rung, prices.rung)
    saving = _saving(solved, held, target) if held == held else math.nan
    # Before a peak, a value that covers it can be worth keeping though lower ones are not.
    if not barred and (saving <= 0 or low <= allowed(prices, held) <= high):
        low, high = min(low, held), max(high, held)
    elif barred and low <= held <= high:  # the ladder has changed under it, so it cannot stay
        low, high = (target, high) if held < target else (low, target)
    return Proposal(target, target - low, high - target, saving, steps)


@inlined
def _cost(solved: _Solved, value: float) -> float:
    work, grid, prices, context = solved
    cost = cost_at(work, grid, prices, value)
    if context.chance:
        cost += context.chance * (cost_at(work, grid, prices, value - context.jump) - cost)
    return cost


@step
def _saving(solved: _Solved, held: float, target: float) -> float:
    fee = solved.prices.switch + solved.prices.move * abs(target - held)
    return _cost(solved, held) - _cost(solved, target) - fee


@step
def _target(solved: _Solved, tilt: float) -> float:
    """The allowed value x at which W + tilt x is least."""
    work, grid, prices, context = solved
    best, least = math.nan, math.inf
    shifts = 0.0, context.jump, context.chance * context.jump
    for k in range(len(shifts) if context.chance else 1):
        for i in range(grid.points):
            x = allowed(prices, grid.start + i * grid.spacing + shifts[k])
            on_grid = x == grid.start + i * grid.spacing and not context.chance
            cost = (work["W"][i] if on_grid else _cost(solved, x)) + tilt * (x - grid.start)
            if cost < least:
                best, least = x, cost
    if is_squared(prices) and prices.rung == 0 and not context.chance:
        # W is nearly a parabola there, so its least is found between the points.
        left, right = _cost(solved, best - grid.spacing), _cost(solved, best + grid.spacing)
        bend = left + right - 2 * _cost(solved, best)
        shift = ((left - right) / 2 - tilt * grid.spacing) / bend if bend > 0 else 0.0
        best = allowed(prices, best + grid.spacing * shift) if 1e-6 < abs(shift) <= 0.5 else best
    return best


@step
def _edge(solved: _Solved, target: float, side: float) -> float:
    """The furthest allowed value on one side of a target from which moving to it saves nothing."""
    prices, least = solved.prices, _cost(solved, target)
    near, far, short, past = target, math.nan, -prices.switch, math.nan
    reach, halvings = max(solved.grid.spacing * _FIRST_POINTS, prices.rung), 0
    while (halvings < _HALVINGS or prices.rung > 0) and reach < 1e150:
        value = allowed(prices, (near + far) / 2 if far == far else target + side * reach)
        if value in (near, far):
            return near
        saving = _cost(solved, value) - least - prices.switch - prices.move * abs(value - target)
        if saving > 0:
            far, past = value, saving
        else:
            near, short = value, saving
        reach, halvings = reach * (1 + (far != far)), halvings + (far == far)
    return near + (far - near) * short / (short - past) if far == far else near
