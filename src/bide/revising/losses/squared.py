"""Squared loss: the exact stepped band for flat forecasts, and a look-ahead for any others.

Holding h for the next T steps costs the sum of (h - f_k)^2 + v_k, where f_k is the forecast k steps on
and v_k the variance that it gathers until then. The best plan minimises

    g = (lambda + the spread of f_1 ... f_T + the sum of v_k) / T

and publishes the mean of those forecasts. A value in force is kept while, for some T, it costs no more
than g a step. A plan cannot react to news and a band can, so v_k is scaled by the one factor that makes
this rule the exact stepped band for a random walk.
"""

import math
from dataclasses import dataclass
from typing import Any

from bide._checks import Floats
from bide._jit import inlined, step
from bide.filtering.learner import Belief, Known, Steps, flat
from bide.revising.bands.stepped import band_table, half_width
from bide.revising.decider import Decide, Decider, Decision, Terms, around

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


@inlined
def band(table: Floats, move: float, cost_ratio: float) -> float:
    """The stepped band's half-width, or NaN while nothing is known."""
    return half_width(table, move, cost_ratio) if move == move else math.nan


@inlined
def stepped(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Decision:
    """The band about the level. Its value is the continuous-time one inside, and one step's outside."""
    sized = terms.scratch  # in the steady state, row after row has the same band
    if sized[0] != belief.move or sized[1] != terms.cost_ratio:
        sized[0], sized[1] = belief.move, terms.cost_ratio
        sized[2] = band(terms.constants, belief.move, terms.cost_ratio)
    b = sized[2]
    excess = (belief.level - terms.held) ** 2 - b * b
    value = -terms.cost_ratio * (excess / (b * b)) ** 2 if excess < 0 else excess
    return Decision(belief.level, b, b, value, terms.cost_ratio / (b * b) * 2 if b > 0 else 1.0)


@inlined
def look_ahead(belief: Belief, terms: Terms, forecast: Any, known: Known) -> Decision:
    """Price ever longer plans, until no longer one can be better."""
    stretch = forecast(known, belief, 0.0)
    if stretch.steps == 0:
        return around(belief.level, 0.0 * belief.level)
    first, cost, plans = stretch.mean, terms.cost_ratio, terms.scratch
    jumps = min(stretch.jumps, _most_jumps(stretch.jump_rate, stretch.move, cost))
    factor = _reaction(terms.constants, stretch.move + jumps, cost)
    T = total = squares = gathered = v = target = best_T = 0.0
    g, made = math.inf, 0
    while stretch.steps > 0 and made < _MOST_PLANS:
        n, f, move = stretch.steps, stretch.mean - first, factor * (stretch.move + jumps)
        T += n
        total += n * f
        squares += n * (f**2 + stretch.scatter)
        gathered += n * (v + move * (n - 1) / 2)
        v += move * n
        mean = total / T
        running = (squares + gathered) / T - mean**2
        if running + cost / T < g:
            g, target, best_T = running + cost / T, mean, T
        if running >= g:
            break
        plans[3 * made], plans[3 * made + 1], plans[3 * made + 2] = T, mean, running
        made += 1
        stretch = forecast(known, belief, T)
    low = high = target
    value = math.inf if made else (first - terms.held) ** 2
    for plan in range(made):
        T, mean, running = plans[3 * plan], plans[3 * plan + 1], plans[3 * plan + 2]
        value = min(T * ((first + mean - terms.held) ** 2 + running - g), value)
        if g > running:
            slack = math.sqrt(g - running)
            low, high = min(low, mean - slack), max(high, mean + slack)
    target += first
    return Decision(target, target - (first + low), (first + high) - target, value, best_T)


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
