"""Squared loss: the exact stepped band for flat forecasts, and a look-ahead for any others.

Holding h for the next T steps costs the sum of (h - f_k)^2 + v_k, where f_k is the forecast k steps on
and v_k the variance that it gathers until then. The best plan minimises

    g = (lambda + the spread of f_1 ... f_T + the sum of v_k) / T

and publishes the mean of those forecasts. A value in force is kept while, for some T, it costs no more
than g a step. A plan cannot react to news and a band can, so v_k is scaled by the one factor that makes
this rule the exact stepped band for a random walk.

Within bounds, a plan publishes the allowed value nearest its mean, and pays only for the error that some
allowed value would have avoided.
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
from bide.revising.losses.limits import (
    CURSOR,
    LIMITS,
    Limits,
    by_review,
    by_step,
    clip,
    felt_move,
    limits_of,
    no_limits,
    reach_within,
)

_MOST_PLANS = 500  # lengths of hold: enough to go step by step through a year of days


@dataclass(frozen=True)
class Squared(Decider):
    """Being off by e costs e^2 a step."""

    scratch = 3 * _MOST_PLANS

    @property
    def constants(self) -> Floats:
        return band_table()

    def step_for(self, learner: Steps) -> Decide:
        return stepped if learner.forecast is flat else look_ahead

    def under(self, costs: Record) -> Decider:
        return self if all(np.isnan(costs[name]).all() for name in LIMITS) else _Limited()


@dataclass(frozen=True)
class _Limited(Squared):
    """With bounds, a lead or reviews. It stands apart so that plain costs do not pay for them in time."""

    scratch = Squared.scratch + CURSOR

    def step_for(self, learner: Steps) -> Decide:
        return _stepped_within if learner.forecast is flat else _look_ahead_within


@inlined
def band(table: Floats, move: float, cost_ratio: float) -> float:
    """The stepped band's half-width, or NaN while nothing is known."""
    return half_width(table, move, cost_ratio) if move == move else math.nan


@inlined
def worth(regret: float, b: float, cost_ratio: float) -> float:
    """What revising saves: the continuous-time value inside a half-width b, and one step's outside."""
    excess = regret - b * b
    return -cost_ratio * (excess / (b * b)) ** 2 if excess < 0 < b else excess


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


@inlined
def _stepped_within(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    """The band of a walk that is seen once a review. A lead adds the same error to every choice."""
    limits = limits_of(terms.run["costs"])
    level, cost = belief.level, terms.cost_ratio / limits.review
    target = clip(level, limits.lowest, limits.highest)
    beyond = level - target
    b = band(terms.constants, felt_move(belief.move * limits.review, beyond, cost), cost)
    slack = math.hypot(b, beyond)
    value = worth((target - terms.held) * (target - terms.held + 2 * beyond), b, cost)
    reviews = 2 * cost / (b * b) if b > 0 else 1.0
    return _within(Proposal(target, slack - beyond, slack + beyond, value, reviews), limits)


@inlined
def look_ahead(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    """The best plan, when any value can be published at any step."""
    return _best_plan(belief, terms, forecast, known, by_step, no_limits())


@inlined
def _look_ahead_within(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Proposal:
    limits = limits_of(terms.run["costs"])
    return _within(_best_plan(belief, terms, forecast, known, by_review, limits), limits)


@step
def _within(free: Proposal, limits: Limits) -> Proposal:
    """From reviews back to steps, with edges that keep no value beyond the bounds."""
    target = clip(free.target, limits.lowest, limits.highest)
    below = min(free.below, reach_within(target, limits.lowest))
    above = min(free.above, reach_within(target, limits.highest))
    return Proposal(target, below, above, free.value * limits.review, free.steps * limits.review)


@inlined
def _best_plan(
    belief: Belief, terms: Terms, forecast: Any, known: Known, ahead: Any, limits: Limits
) -> Proposal:
    """Price ever longer plans, until no longer one can be better. Lengths are in reviews."""
    plans, cursor = terms.scratch, terms.scratch[3 * _MOST_PLANS :]
    stretch = ahead(forecast, known, belief, 0.0, limits, cursor)
    if stretch.steps == 0:
        return around(belief.level, 0.0 * belief.level)
    first, cost = clip(stretch.mean, limits.lowest, limits.highest), terms.cost_ratio / limits.review
    lowest, highest = limits.lowest - first, limits.highest - first
    jumps = min(stretch.jumps, _most_jumps(stretch.jump_rate, stretch.move, cost))
    factor = _reaction(terms.constants, stretch.move + jumps, cost)
    T = total = squares = gathered = v = target = best_T = 0.0
    g, made = math.inf, 0
    while stretch.steps > 0 and made < _MOST_PLANS:
        n, f = stretch.steps, stretch.mean - first
        beyond = f - clip(f, lowest, highest)
        move = factor * felt_move(stretch.move + jumps, beyond, cost)
        T += n
        total += n * f
        squares += n * (f**2 - beyond**2 + stretch.scatter)
        gathered += n * (v + move * (n - 1) / 2)
        v += move * n
        mean = total / T
        running = (squares + gathered) / T - mean**2
        allowed = clip(mean, lowest, highest)
        least = running + (allowed - mean) ** 2
        if least + cost / T < g:
            g, target, best_T = least + cost / T, allowed, T
        if least >= g:
            break
        plans[3 * made], plans[3 * made + 1], plans[3 * made + 2] = T, mean, running
        made += 1
        stretch = ahead(forecast, known, belief, T, limits, cursor)
    low = high = target
    value = math.inf if made else (first - terms.held) ** 2
    for plan in range(made):
        T, mean, running = plans[3 * plan], plans[3 * plan + 1], plans[3 * plan + 2]
        value = min(T * ((first + mean - terms.held) ** 2 + running - g), value)
        if g > running:
            slack = math.sqrt(g - running)
            low, high = min(low, mean - slack), max(high, mean + slack)
    if target in (lowest, highest):  # adding `first` back could miss the bound by a rounding error
        return Proposal(
            limits.lowest if target == lowest else limits.highest, target - low, high - target, value, best_T
        )
    target += first
    return Proposal(target, target - (first + low), (first + high) - target, value, best_T)


@step
def _most_jumps(rate: float, step_variance: float, cost_ratio: float) -> float:
    """The most variance that jumps can add. However large, each costs no more than one revision."""
    return rate * (rate * cost_ratio + 2 * math.sqrt(6 * cost_ratio * step_variance)) / 6


@inlined
def _reaction(bands: Floats, step_variance: float, cost_ratio: float) -> float:
    """The factor on v_k at which a random walk's g is the square of its stepped half-width."""
    g = half_width(bands, step_variance, cost_ratio) ** 2
    if not g > 0:
        return 1.0
    T = max(math.floor((1 + math.sqrt(max(1 - g / cost_ratio, 0.0))) * min(cost_ratio / g, 1e15)), 2.0)
    return 2 * max((g - cost_ratio / T) / (T - 1), (g - cost_ratio / (T + 1)) / T) / step_variance
