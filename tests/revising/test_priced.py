"""The general decider, against value iteration that shares no code with it."""

import numpy as np
import pytest
from scipy.stats import norm

import bide

MODEL = bide.LocalLevel(process_var=1, noise_var=1)
ERROR_VARIANCE = (3 + 5**0.5) / 2  # of the next reading, in MODEL's steady state


def walk(rows, seed=0):
    """The simulated readings, far from zero."""
    rng = np.random.default_rng(seed)
    return 5000 + rng.normal(size=rows).cumsum() + rng.normal(size=rows)


def expected_loss(surplus, variance, over, under):
    if over is None:
        return surplus**2 + variance
    sd = variance**0.5
    short = sd * norm.pdf(surplus / sd) - surplus * norm.sf(surplus / sd)
    return over * surplus + (over + under) * short


def optimum(switch_cost, over=None, under=None, move_cost=0, step=0.1, lead=0, review=1):
    """The least cost a row. The state is the value held less the estimate, which moves by N(0, 1) a row."""
    points = np.arange(-250, 251)
    x, apart = points / 10, points[:, None] - points
    loss = sum(expected_loss(x, ERROR_VARIANCE + lead + k, over, under) for k in range(review))
    moves = norm.pdf(apart / 10, scale=review**0.5)
    moves /= moves.sum(axis=1, keepdims=True)
    fees = np.where(apart % round(10 * step) == 0, switch_cost + move_cost * abs(apart) / 10, np.inf)
    np.fill_diagonal(fees, 0)
    V = np.zeros(len(x))
    for _ in range(150):
        V = (fees + loss + moves @ (V - V[250])).min(axis=1)
    return V[250] / review


def cost_of(y, held, switch_cost, over=None, under=None, move_cost=0, step=None, lead=0, review=1):
    """The cost a row, averaged over the readings' errors so that a short run measures it well."""
    level, gain = y.copy(), (5**0.5 - 1) / 2
    for t in range(1, len(y)):
        level[t] = level[t - 1] + gain * (y[t] - level[t - 1])
    moved = abs(np.diff(held))
    loss = expected_loss(held - level, ERROR_VARIANCE + lead, over, under)
    return loss.mean() + np.mean(switch_cost * (moved > 0) + move_cost * moved)


LOPSIDED = {"switch_cost": 10, "over": 1, "under": 9}
CASES = [
    LOPSIDED,
    LOPSIDED | {"move_cost": 2},
    LOPSIDED | {"lead": 3},
    LOPSIDED | {"step": 1},
    LOPSIDED | {"step": 6},
    LOPSIDED | {"step": 3, "lead": 2, "move_cost": 1},
    {"switch_cost": 100, "over": 3, "under": 1},
    {"switch_cost": 0, "over": 1, "under": 9, "move_cost": 5},
    {"switch_cost": 10, "move_cost": 4},
    {"switch_cost": 10, "step": 5},
]


def test_the_oracle_gives_the_reference_costs():
    assert optimum(**CASES[0]) == pytest.approx(4.450, abs=0.003)
    assert optimum(**CASES[1]) == pytest.approx(4.952, abs=0.003)


@pytest.mark.parametrize("terms", CASES, ids=str)
def test_a_random_walk_costs_within_two_percent_of_the_optimum(terms):
    y = walk(30_000)
    held = bide.track(y, model=MODEL, **terms).held
    assert cost_of(y, held, **terms) == pytest.approx(optimum(**terms), rel=0.02)
