"""The general decider, against value iteration that shares no code with it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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
    for _ in range(100):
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


def test_reviews_cost_within_two_percent_of_the_optimum():
    y, terms = walk(30_000), LOPSIDED | {"review": 4}
    held = bide.track(y, model=MODEL, **terms).held
    assert cost_of(y, held, **terms) == pytest.approx(optimum(**terms), rel=0.02)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), step=st.floats(0.05, 5), switch_cost=st.sampled_from([5, 20, 100]))
def test_a_steady_series_is_given_a_rung_beside_its_best_value(seed, step, switch_cost):
    y = 100 + np.random.default_rng(seed).normal(size=600)
    terms = LOPSIDED | {"switch_cost": switch_cost, "step": step}
    result = bide.track(y, model=bide.LocalLevel(0, 1), **terms)
    assert result.estimate[200:] == pytest.approx(100 + norm.ppf(0.9), abs=step + 0.5)


def test_the_shape_of_skewed_errors_is_learnt():
    y = 100 + np.random.default_rng(1).exponential(size=5000)
    result = bide.track(y, model=bide.LocalLevel(0, 1), switch_cost=0, over=1, under=49)
    # A normal shape would put the 98% point at 103.05.
    assert result.held[2000:].mean() == pytest.approx(100 + np.log(50), abs=0.3)


def test_a_rate_is_compared_with_each_rows_share():
    successes = np.random.default_rng(2).binomial(400, 0.2, 2000)
    result = bide.track(successes, trials=np.full(2000, 400), switch_cost=0, over=1, under=9)
    assert result.held[500:].mean() == pytest.approx(0.2 + norm.ppf(0.9) * 0.02, abs=0.004)


def test_a_series_that_never_varies_is_published_as_it_is():
    result = bide.track(np.full(60, 7.0), model=bide.LocalLevel(0, 1e-20), switch_cost=1, over=1, under=9)
    assert result.held == pytest.approx(7)
    assert not result.revised.any()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    switch_cost=st.sampled_from([0, 0.1, 10, 1e4]),
    under=st.sampled_from([0.05, 1, 50]),
    move_cost=st.sampled_from([0, 3]),
    step=st.sampled_from([None, 0.1, 4]),
    room=st.sampled_from([1, 8, 100]),
)
def test_decisions_are_allowed_causal_and_agree_with_their_edges(seed, step, room, **costs):
    y, lowest = walk(80, seed), 4997
    y[30:34] = np.nan
    terms = costs | {"model": MODEL, "over": 1, "step": step, "min": lowest, "max": lowest + room}
    result = bide.track(y, **terms)
    assert (result.held >= lowest).all()
    assert (result.held <= lowest + room).all()
    if step:
        rungs = (result.held - lowest) / step
        assert rungs == pytest.approx(rungs.round(), abs=1e-6)
    before, revised = result.held[:-1], result.revised[1:]
    outside = np.maximum(result.keep_low[1:] - before, before - result.keep_high[1:])
    assert (outside[revised] > -1e-9).all()
    assert (outside[~revised] < 1e-9).all()
    assert (result.saving[1:][revised] > -1e-6).all()
    assert (result.saving[1:][~revised] < 1e-6).all()
    assert np.array_equal(bide.track(y[:50], **terms).held, result.held[:50])


def test_what_was_learnt_of_the_errors_is_saved(tmp_path):
    table = pd.DataFrame({"t": np.arange(300), "y": walk(300)})
    terms = LOPSIDED | {"time": "t", "value": "y", "process_var": 1, "noise_var": 1}
    bide.track(table[:200], state=tmp_path / "state.json", **terms)
    resumed = bide.track(table[200:], state=tmp_path / "state.json", **terms)
    assert resumed["estimate"].iloc[-1] == bide.track(table, **terms)["estimate"].iloc[-1]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(2, 4), st.sampled_from([{"step": 0.01}, {"move_cost": 1e-6}]))
def test_a_term_too_small_to_matter_leaves_the_band_alone_however_dear_a_revision(digits, term):
    y = np.random.default_rng(0).normal(100, 1, 300)
    plain, priced = (bide.track(y, 10**digits, current=50, **more) for more in ({}, term))
    assert priced.revised[-1]
    assert priced.keep_high[-1] - priced.keep_low[-1] == pytest.approx(2 * plain.half_width[-1], rel=0.25)


@pytest.mark.parametrize("current", [0, 40, 100, 5000])
def test_a_value_that_soon_wastes_a_revision_is_not_kept(current):
    y = np.random.default_rng(0).normal(50, 0.3, 200)
    assert bide.track(y, 1000, over=1, under=9, current=current).held[-1] == pytest.approx(50.4, abs=0.5)


@pytest.mark.parametrize("week", [[50] * 5 + [10] * 2, [20] * 6 + [100], [10, 30, 50, 70, 50, 30, 10]])
def test_a_value_held_for_many_weeks_is_the_quantile_of_a_week(week):
    y = np.tile(week, 80) + np.random.default_rng(0).normal(0, 2, 560)
    ours, best = bide.track(y, 1e4, over=1, under=9).estimate[-1], np.quantile(y, 0.9)
    assert np.maximum(ours - y, 9 * (y - ours)).mean() < 1.05 * np.maximum(best - y, 9 * (y - best)).mean()


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_lopsided_decisions_on_whole_numbers_do_not_depend_on_units(seed):
    y = np.random.default_rng(seed).poisson(150, (40, 10)) * 1.0
    plain, scaled = (bide.track(y * unit, 50, over=1 / unit, under=9 / unit) for unit in (1, 1000))
    assert scaled.estimate == pytest.approx(1000 * plain.estimate)
