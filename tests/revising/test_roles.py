"""Learners and deciders, each by itself, and new ones defined here."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bide
from bide._jit import inlined, record
from bide.filtering.auto.family import NAMES
from bide.filtering.learner import Belief, Context, Learner, Memory, Steps, Stretch, flat
from bide.filtering.level.model import LevelLearner
from bide.filtering.series import Series
from bide.revising.decider import Decider, Proposal, Terms, reach, settle
from bide.revising.loop import Rule
from bide.revising.losses.squared import Squared, look_ahead, stepped
from bide.revising.run import Costs, begin

Y = np.random.default_rng(0).normal(size=120).cumsum()
CERTAIN = Context(np.nan, np.nan, 1.0, 0.0, 0.0, 1.0)


def terms(cost, held):
    return Terms(cost, held, Squared().constants, np.full(Squared.scratch, np.nan), None, CERTAIN, False)


@given(st.integers(0, 10**6), st.sampled_from([0.5, 8, 90]), st.sampled_from([1, 3]))
def test_the_look_ahead_is_the_best_of_all_holding_times(seed, cost, steps):
    rng, count = np.random.default_rng(seed), 40
    means = 5 + rng.normal(0, 0.5, count).cumsum() + rng.choice([0, 0.3]) * np.arange(count)
    moves, scatter, held = rng.uniform(0.1, 0.5, count), rng.uniform(0, 0.2, count), rng.normal(5, 2)

    def forecast(known, belief, covered):
        k = int(covered) // steps
        return (
            Stretch(steps, means[k], scatter[k], moves[k], 0, 0, 0)
            if k < count
            else Stretch(0, 0, 0, 0, 0, 0, 0)
        )

    # The factor at which a random walk's best plan costs the square of its band, found by bisection.
    band, low, high, lengths = bide.Band(moves[0], cost, step=1).half_width, 0, 10, np.arange(1, 999)
    for _ in range(50):
        factor = (low + high) / 2
        too_dear = (cost / lengths + factor * moves[0] * (lengths - 1) / 2).min() > band**2
        low, high = (low, factor) if too_dear else (factor, high)
    f, each = np.repeat(means, steps), np.repeat(moves, steps)
    unavoidable = np.repeat(scatter, steps) + factor * (each.cumsum() - each)

    def loss(value, T):
        return ((value - f[:T]) ** 2 + unavoidable[:T]).sum()

    holds = range(steps, count * steps + 1, steps)
    g, best = min(((cost + loss(f[:T].mean(), T)) / T, T) for T in holds)

    def saving(value):
        return min(loss(value, T) - g * T for T in holds)

    decision = look_ahead(Belief(5.0, 1.0, moves[0]), terms(cost, held), forecast, None)
    assert (decision.target, decision.steps) == pytest.approx((f[:best].mean(), best))
    for edge, outwards in ((decision.target - decision.below, -1), (decision.target + decision.above, 1)):
        assert saving(edge - outwards * 1e-4) < 0 < saving(edge + outwards * 1e-4)
        assert all(saving(edge + outwards * gap) > 0 for gap in np.geomspace(1e-3, 10, 20))
    if saving(held) < 0:
        assert decision.value == pytest.approx(saving(held), abs=1e-4)
    else:
        assert decision.value > 0


@given(st.floats(0.5, 2), st.floats(0.01, 15), st.floats(-5, 5))
def test_on_flat_forecasts_the_look_ahead_is_the_stepped_band(move, cost, held):
    belief = Belief(1.0, 1.0, move)
    band, ahead = (decide(belief, terms(cost, held), flat, None) for decide in (stepped, look_ahead))
    assert ahead[:3] == pytest.approx(band[:3])
    for decision in band, ahead:
        assert (decision.value > 0) == settle(held, decision.target, reach(decision, held))[1]
    assert stepped(belief, terms(cost, 1.0), flat, None).value == pytest.approx(-cost)


def test_fridays_plan_is_for_monday():
    days = pd.bdate_range("2024-01-01", periods=200)
    y = np.array([160.0, 120, 100, 90, 80])[days.day_of_week] + np.random.default_rng(0).normal(size=200)
    out = bide.track(y, switch_cost=1, times=days, model=bide.Auto(seasons=(7,), log=False))
    assert_allclose(out.held[100:][days.day_of_week[100:] == 4], 160, atol=6)


@inlined
def take_as_read(known, row):
    if row.value == row.value:
        known.state["last"] = row.value
    return Belief(known.state["last"], 0.0, 1.0)


class Exact(Learner):
    """A new model: a unit random walk, read without noise."""

    dtype = record(last=())
    steps = Steps(take_as_read)

    def start(self, series, train):
        return Memory.of(np.full(len(train), np.nan, self.dtype))

    def describe(self, memory):
        return ["exact readings"] * len(memory.states)


@inlined
def lopsided(belief, terms, forecast, known):
    target = forecast(known, belief, 0.0).mean
    loss = 9 * (target - terms.held) if terms.held < target else terms.held - target
    return Proposal(target, terms.cost_ratio / 9, terms.cost_ratio, loss - terms.cost_ratio, 1.0)


class Lopsided(Decider):
    """A new loss, one step ahead: a unit too low costs 9, and a unit too high 1."""

    def step_for(self, learner):
        return lopsided


def test_a_new_model_runs_on_arrays_and_streams():
    expected = bide.track(Y, 5, model=bide.LocalLevel(1, 0)).held
    assert_allclose(bide.track(Y, 5, model=Exact()).held, expected)
    tracker = bide.Tracker(Exact(), 5)
    assert_allclose([tracker.update(y).held for y in Y], expected)


@pytest.mark.parametrize("learner", [Exact(), LevelLearner(), bide.Auto()])
def test_a_new_loss_runs_with_any_model(learner):
    out, held = bide.track(Y, 3, model=Rule(learner, Lopsided())), math.nan
    for t, target in enumerate(out.estimate):
        held = held if -3 <= target - held <= 3 / 9 else target
        assert out.held[t] == held
    assert np.median(abs(out.estimate - Y)) < 0.5
    assert 5 < out.revisions < 60


def learnt():
    """The automatic model's memory of two series, one of them seasonal."""
    series = Series.from_columns(np.c_[Y, Y + np.resize([9, 0, 4, -7], 120)])
    rule = Rule(bide.Auto(), Squared())
    state = begin(rule, series, series.lengths, Costs(3))
    rule.run(state, series)
    return state.memory


def test_the_automatic_model_is_restored_as_it_was_saved():
    memory = learnt()
    restored = bide.Auto().restore(bide.Auto().save(memory), 2)
    assert len(set(NAMES)) == len(NAMES)
    assert_array_equal(restored.tables, memory.tables)
    for part in ("track", "filter", "outlook"):
        assert restored.states[part].tobytes() == memory.states[part].tobytes()


def test_a_member_that_was_not_saved_starts_from_the_mean_of_the_rest():
    memory, gone = learnt(), 8
    fields = {name: x for name, x in bide.Auto().save(memory).items() if f".{NAMES[gone]}." not in name}
    before, after = memory.states["filter"], bide.Auto().restore(fields, 2).states["filter"]
    level, weight = (np.delete(before[name], gone, axis=1) for name in ("m", "weight"))
    assert_allclose(after["m"][:, gone], np.average(level, axis=1, weights=weight))
    assert_allclose(after["weight"].sum(axis=1), 1)
