"""Squared loss: the exact stepped band for flat forecasts, and a look-ahead for any others.

Holding h for the next T steps costs the sum of (h - f_k)^2 + v_k, where f_k is the forecast k steps on
and v_k the variance that it gathers until then. The best plan minimises

    g = (lambda + the spread of f_1 ... f_T + the sum of v_k) / T

and publishes the mean of those forecasts. A value in force is kept while, for some T, it costs no more
than g a step. A plan cannot react to news and a band can, so v_k is scaled by the one factor that makes
this rule the exact stepped band for a random walk.

Within bounds, a plan publishes the allowed value nearest its mean, and pays only for the error that some
allowed value would have avoided. Under relative costs, each step's terms have that step's weight.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._jit import Record, inlined, step
from bide.filtering.learner import Belief, Known, Steps, flat
from bide.revising.bands.stepped import band_table, half_width
from bide.revising.decider import Decide, Decider, Proposal, Terms, around
from bide.revising.losses.limits import CURSOR, LIMITS, NO_LIMITS, Limits, by_review, by_step, clip, limits_of

_MOST_PLANS = 500  # lengths of hold: enough to go step by step through a year of days
PLAN = 4  # the floats that each takes: its length, mean, running cost and weight a step


@dataclass(frozen=True)
class Squared(Decider):
    """Being off by e costs e^2 a step."""

    scratch = PLAN * _MOST_PLANS

    @property
    def constants(self) -> Floats:
        return band_table()

    def step_for(self, learner: Steps) -> Decide:
        return stepped if learner.forecast is flat else look_ahead

    def under(self, costs: Record) -> Decider:
        return self if all(np.isnan(costs[name]).all() for name in LIMITS) else _Limited()


@dataclass(frozen=True)
class _Limited(Squared):
    """With any of the `LIMITS`. It stands apart so that plain costs do not pay for them in time."""

    scratch = Squared.scratch + CURSOR

    def step_for(self, learner: Steps) -> Decide:
        return _stepped_within if learner.forecast is flat else _look_ahead_within


@inlined
def band(table: Floats, move: float, cost_ratio: float) -> float:
    """The stepped band's half-width, or NaN while nothing is known."""
    return half_width(table, move, cost_ratio) if move == move else math.nan


@inlined
def worth(regret: float, b: float, cost_ratio: float) -> float:
    """What revising saves, for a band of half-width b."""
    return _outside(_one_step(regret, b, cost_ratio), b, cost_ratio)


@inlined
def _one_step(regret: float, b: float, cost_ratio: float) -> float:
    """Inside the band, the continuous-time value. Outside, the regret beyond that at its edge."""
    excess = regret - b * b
    return -cost_ratio * (excess / (b * b)) ** 2 if excess < 0 < b else excess


@inlined
def _outside(excess: float, b: float, cost_ratio: float) -> float:
    return saving_beyond(excess, b * b, cost_ratio) if excess > 0 and b > 0 else excess


@inlined
def saving_beyond(excess: Any, edge: Any, cost: Any) -> Any:
    """The saving when one step's regret exceeds that at the `edge`, b^2, by so much. Arrays will do too.

    At the edge, waiting is worth D: the estimate may come back. That fades as the estimate lies d of its
    steps further out. D is 2 b^2/3 for small steps, and falls as b over the step for large ones.
    """
    # So many steps make up b. The stepped band's table agrees to 5% from 1.5 steps up.
    n = np.sqrt(np.maximum(1 - edge / cost, 0.0)) * (np.sqrt(6 * cost / edge) - 0.6)
    d = n * (np.sqrt(1 + excess / edge) - 1)
    D = 2 / 3 * edge * n / np.sqrt(n * n + math.pi / 2)
    return excess + D * (1 - 1 / (1 + d * (d + n / np.sqrt(1 + 0.7 * n * n))))


@inlined
def stepped(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    """The band about the level."""
    sized = terms.scratch  # in the steady state, row after row has the same band
    if sized[0] != belief.move or sized[1] != terms.cost_ratio:
        sized[0], sized[1] = belief.move, terms.cost_ratio
        sized[2] = band(terms.constants, belief.move, terms.cost_ratio)
    b = sized[2]
    value = worth((belief.level - terms.held) ** 2, b, terms.cost_ratio)
    return Proposal(belief.level, b, b, value, terms.cost_ratio / (b * b) * 2 if b > 0 else 1.0)


@step
def _felt_move(move: float, beyond: float, cost_ratio: float) -> float:
    """The variance that sizes the band, when the forecast lies so far `beyond` a bound.

    The target stays at the bound until the forecast comes back, so a revision lasts longer. Smooth pasting
    far from the bound says that a regret of 1.5 lambda move / beyond^2 a step is just worth ending. A band
    puts up with sqrt(6 lambda move), and this variance makes the one tend to the other: it has
    the forecast travel to the bound, and then across the usual band.
    """
    if beyond == 0 or not move * cost_ratio > 0:
        return move
    return move / (1 + abs(beyond) * (8 / (3 * cost_ratio * move)) ** 0.25) ** 4


@inlined
def _stepped_within(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    """The band of a walk that is seen once a review. A lead adds the same error to every choice."""
    limits = limits_of(terms.run["costs"])
    level, cost = belief.level, terms.cost_ratio / limits.review
    target = clip(level, limits.lowest, limits.highest)
    beyond = level - target
    move = _felt_move(belief.move * limits.review, beyond, cost)
    b = band(terms.constants, move, cost)
    slack = math.hypot(b, beyond)
    value = worth((target - terms.held) * (target - terms.held + 2 * beyond), b, cost)
    reviews = 2 * cost / (b * b) if b > 0 else 1.0
    return _within(Proposal(target, slack - beyond, slack + beyond, value, reviews), limits)


@inlined
def look_ahead(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    """The best plan, when any value can be published at any step."""
    plan = _best_plan(belief, terms, forecast, known, by_step, NO_LIMITS)
    if terms.context.chance > 0:
        return _hedged(plan, terms.context.jump, terms.context.chance, terms.held, terms.cost_ratio)
    return plan


@inlined
def _look_ahead_within(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    limits = limits_of(terms.run["costs"])
    plan = _best_plan(belief, terms, forecast, known, by_review, limits)
    if terms.context.chance > 0:
        jump = clip(plan.target + terms.context.jump, limits.lowest, limits.highest) - plan.target
        plan = _hedged(plan, jump, terms.context.chance, terms.held, terms.cost_ratio / limits.review)
    return _within(plan, limits)


@step
def _hedged(plan: Proposal, jump: float, p: float, held: float, cost: float) -> Proposal:
    """The plan, given a chance p that the next reading proves a jump, and so moves it and its band that far.

    To hedge saves some error for one step, but then takes another revision whichever way it turns out.
    """
    target, least = plan.target, _regret(plan, jump, p, plan.target, cost)
    for other in (plan.target + p * jump, plan.target + jump):
        regret = _regret(plan, jump, p, other, cost)
        if regret < least:
            target, least = other, regret
    # Outside both bands, the regret is a parabola about the mean.
    centre, b = plan.target + (plan.above - plan.below) / 2 + p * jump, (plan.above + plan.below) / 2
    slack = math.sqrt(max(least - p * (1 - p) * jump**2 + b * b, 0.0))
    low, high = min(centre - slack, target), max(centre + slack, target)
    value = _regret(plan, jump, p, held, cost) - least - cost
    if value <= 0:
        low, high = min(low, held), max(high, held)
    elif low <= held <= high:
        low, high = (target, high) if held < target else (low, target)
    return Proposal(target, target - low, high - target, value, plan.steps)


@step
def _regret(plan: Proposal, jump: float, p: float, value: float, cost: float) -> float:
    """What having this value in force costs, over having the best one whichever way a jump turns out."""
    gap, b = value - plan.target - (plan.above - plan.below) / 2, (plan.above + plan.below) / 2
    without, with_jump = _one_step(gap**2, b, cost), _one_step((gap - jump) ** 2, b, cost)
    return cost + without + p * (with_jump - without)


@step
def _within(free: Proposal, limits: Limits) -> Proposal:
    """From reviews back to steps, with edges that keep no value beyond the bounds."""
    target = clip(free.target, limits.lowest, limits.highest)
    below = min(free.below, _reach_within(target, limits.lowest))
    above = min(free.above, _reach_within(target, limits.highest))
    return Proposal(target, below, above, free.value * limits.review, free.steps * limits.review)


@step
def _reach_within(target: float, edge: float) -> float:
    """The distance to an edge, shortened if rounding would carry target +/- distance past it."""
    distance = abs(edge - target)
    passes = target + distance > edge if edge > target else target - distance < edge
    return distance * (1 - 2.0**-52) if passes else distance


@inlined
def _best_plan(
    belief: Belief, terms: Terms, forecast: Any, known: Known, ahead: Any, limits: Limits
) -> Proposal:
    """Price ever longer plans, until no longer one can be better. Lengths are in reviews."""
    plans, cursor = terms.scratch, terms.scratch[PLAN * _MOST_PLANS :]
    stretch, w = ahead(forecast, known, belief, 0.0, limits, cursor, terms.run)
    if stretch.steps == 0:
        return around(belief.level, 0.0 * belief.level)
    first, cost = clip(stretch.mean, limits.lowest, limits.highest), terms.cost_ratio / limits.review
    lowest, highest = limits.lowest - first, limits.highest - first
    jumps = min(stretch.jumps, _most_jumps(stretch.jump_rate, stretch.move, cost / w))
    first_move, first_weight = stretch.move + jumps, w
    b = band(terms.constants, first_move, cost / w)
    factor = _reaction(b * b, first_move, cost / w)
    T = weight = total = squares = gathered = v = target = best_T = 0.0
    g, made = math.inf, 0
    while stretch.steps > 0 and made < _MOST_PLANS:
        n, f = stretch.steps, stretch.mean - first
        beyond = f - clip(f, lowest, highest)
        move = factor * _felt_move(stretch.move + jumps, beyond, cost / w)
        T += n
        weight += w * n
        total += w * n * f
        squares += w * n * (f**2 - beyond**2 + stretch.scatter)
        gathered += w * n * (v + move * (n - 1) / 2)
        v += move * n
        mean, slope = total / weight, weight / T
        running = (squares + gathered) / T - slope * mean**2
        allowed = clip(mean, lowest, highest)
        least = running + slope * (allowed - mean) ** 2
        if least + cost / T < g:
            g, target, best_T = least + cost / T, allowed, T
        if least >= g:
            break
        at = PLAN * made
        plans[at], plans[at + 1], plans[at + 2], plans[at + 3] = T, mean, running, slope
        made += 1
        stretch, w = ahead(forecast, known, belief, T, limits, cursor, terms.run)
    low = high = target
    value = math.inf if made else w * (first - terms.held) ** 2
    for at in range(0, PLAN * made, PLAN):
        T, mean, running, slope = plans[at], plans[at + 1], plans[at + 2], plans[at + 3]
        value = min(T * (slope * (first + mean - terms.held) ** 2 + running - g), value)
        if g > running:
            slack = math.sqrt((g - running) / slope)
            low, high = min(low, mean - slack), max(high, mean + slack)
    value = first_weight * _outside(value / first_weight, b, cost / first_weight)
    if target in (lowest, highest):  # adding `first` back could miss the bound by a rounding error
        bound = limits.lowest if target == lowest else limits.highest
        return Proposal(bound, target - low, high - target, value, best_T)
    target += first
    return Proposal(target, target - (first + low), (first + high) - target, value, best_T)


@step
def _most_jumps(rate: float, step_variance: float, cost_ratio: float) -> float:
    """The most variance that jumps can add. However large, each costs no more than one revision."""
    return rate * (rate * cost_ratio + 2 * math.sqrt(6 * cost_ratio * step_variance)) / 6


@inlined
def _reaction(g: float, step_variance: float, cost_ratio: float) -> float:
    """The factor on v_k at which a random walk's cost a step is g, the square of its stepped half-width."""
    if not g > 0:
        return 1.0
    T = max(math.floor((1 + math.sqrt(max(1 - g / cost_ratio, 0.0))) * min(cost_ratio / g, 1e15)), 2.0)
    return 2 * max((g - cost_ratio / T) / (T - 1), (g - cost_ratio / (T + 1)) / T) / step_variance
