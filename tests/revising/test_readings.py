"""What the models make of zeros, gaps, skew and outliers. All the data are simulated."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bide

SEEDS = st.integers(0, 10**6)
MODELS = [{}, {"trend": True}, {"log": True}, {"model": "level"}, {"exact": True}]
MODELS += [{"model": bide.LocalLevel(1, 50, -20, 1)}]


def never_negative(seed):
    """A decline to nothing, rare demand, or a season that touches zero; with blanks."""
    rng, t = np.random.default_rng(seed), np.arange(80)
    y = [
        200 - rng.uniform(3, 9) * t + rng.normal(0, 4, 80),
        rng.poisson(6, 80) * (rng.random(80) < 0.4 - t / 200),
        30 * np.sin(t * np.pi / 6) - t / 4 + rng.normal(0, 3, 80),
    ][seed % 3]
    return np.where((rng.random(80) < 0.1) & (t > 0), np.nan, np.maximum(y, 0))


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(MODELS), st.sampled_from([0.1, 20, 3000]))
def test_a_series_that_was_never_negative_is_given_nothing_negative(seed, model, cost):
    out = bide.track(never_negative(seed), switch_cost=cost, **model)
    assert min(out.estimate.min(), out.held.min(), out.keep_low.min()) >= 0


@pytest.mark.parametrize("costs", [{"over": 9, "under": 1}, {"move_cost": 1}, {"lead": 6}, {"step": 2}])
@settings(max_examples=6)
@given(SEEDS)
def test_every_decider_keeps_to_the_floor(costs, seed):
    out = bide.track(never_negative(seed), switch_cost=5, **costs)
    assert min(out.estimate.min(), out.held.min()) >= 0


def test_one_negative_reading_lifts_the_floor():
    y = 100.0 - 5 * np.arange(21)
    assert bide.track(y, switch_cost=1).estimate[-1] == 0
    assert bide.track(y - 0.1, switch_cost=1).estimate[-1] < -3


def test_a_stream_keeps_the_floor_as_a_batch_does():
    model, y = bide.LocalLevel(1, 50, -20, 1), [np.nan, 1, 0, 2, -1, 3]
    tracker, batch = bide.Tracker(model, 500), bide.track(y, switch_cost=500, model=model)
    rows = [tracker.update(reading) for reading in y]
    for name in ("estimate", "held", "half_width", "keep_low", "keep_high", "saving"):
        assert_allclose([getattr(row, name) for row in rows], getattr(batch, name))
    assert batch.held[0] < 0 == batch.held[1]


@settings(max_examples=60)
@given(SEEDS, st.integers(20, 400), st.sampled_from([-0.03, 0.01, 0.03]), st.booleans(), st.floats(0.9, 1.1))
def test_after_a_gap_the_new_reading_outweighs_an_old_trend(seed, gap, growth, compound, change):
    t = np.arange(100.0)
    path = 100 * np.exp(growth * t) if compound else 400 + 100 * growth * t
    y = path * np.random.default_rng(seed).lognormal(0, 0.005, 100)
    y = np.r_[y, y[-1] * change]
    out = bide.track(y, times=np.r_[t, t[-1] + gap], switch_cost=1)
    assert out.estimate[-1] == pytest.approx(y[-1], rel=0.1)


def test_after_a_long_gap_the_new_reading_outweighs_an_old_level():
    rng = np.random.default_rng(0)
    level = 100 + rng.normal(0, 0.3, (601, 100)).cumsum(axis=0)
    y = level + rng.normal(size=level.shape)
    y[200:600] = np.nan
    out = bide.track(y, switch_cost=1, model=bide.Auto(seasons=(), log=False))
    assert (out.estimate[-1] - level[-1]).std() < (level[199] - level[-1]).std() / 2


def test_a_short_trend_does_not_run_away_through_a_long_gap():
    y = 100 * 1.03 ** np.arange(30) * np.random.default_rng(0).lognormal(0, 0.005, 30)
    held = bide.track(np.r_[y, np.full(400, np.nan), y[-1]], switch_cost=1).held
    assert held.max() < y[-1] * (y[-1] / y[0])


def test_a_trend_that_went_on_through_a_gap_is_still_followed():
    t = np.r_[np.arange(100.0), 150]
    y = 10 + 2 * t + np.random.default_rng(0).normal(0, 0.2, 101)
    assert bide.track(y, times=t, switch_cost=0.01).estimate[-1] == pytest.approx(10 + 2 * 151, abs=0.7)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng, size: rng.lognormal(0, 2, size), np.exp(2)),
        (lambda rng, size: rng.gamma(0.3, 1, size), 0.3),
        (lambda rng, size: 10.0 * (rng.random(size) < 0.03), 0.3),
        (lambda rng, size: rng.normal(50, 2, size) + 2000 * (rng.random(size) < 0.05), 150),
    ],
)
def test_skewed_readings_get_their_mean(draw, mean):
    y = draw(np.random.default_rng(0), (600, 40))
    assert np.median(bide.track(y, switch_cost=y.var(), pool=False).estimate[400:]) == pytest.approx(
        mean, rel=0.2
    )


@pytest.mark.parametrize("log", [False, True])
def test_a_lone_spike_is_no_part_of_the_mean(log):
    y = np.random.default_rng(0).normal(100, 1, 120)
    y[60] = 1e5
    assert_allclose(bide.track(y, switch_cost=5, log=log).estimate[61:], 100, atol=2)


@pytest.mark.parametrize("row", [0, 3, 7])
def test_a_glitch_among_the_first_readings_costs_little_afterwards(row):
    clean = np.random.default_rng(0).normal(100, 3, (120, 15)) + 10 * np.sin(np.c_[:120] * 2 * np.pi / 7)
    dirty = np.where(np.c_[:120] == row, 1e5, clean)
    runs = (bide.track(y, switch_cost=30, train=40) for y in (clean, dirty))
    usual, cost = (((r.held[40:-1] - clean[41:]) ** 2).mean() + 30 * r.revised[40:].mean() for r in runs)
    assert cost < 1.15 * usual


def test_a_last_reading_set_aside_is_flagged_until_it_has_lasted():
    y = np.r_[np.random.default_rng(0).normal(100, 1, 40), 300, 300, 300]
    flags = [bide.track(y[:rows], switch_cost=50).set_aside for rows in (40, 41, 42, 43)]
    assert flags == [False, True, True, False]
    exact = bide.track(y[:41], switch_cost=50, exact=True)
    assert (exact.held[-1], exact.set_aside) == (300, False)
    frame = pl.DataFrame({"shop": ["a"] * 41 + ["b"] * 40, "sales": np.r_[y[:41], y[:40]]})
    summary = bide.track(frame, switch_cost=50, by="shop", value="sales", summary=True)
    assert summary["set_aside"].to_list() == [True, False]


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_exact_readings_are_the_estimates(y):
    assert_array_equal(bide.track(y, switch_cost=3, exact=True).estimate, y)


def test_exact_readings_of_a_walk_get_its_band():
    y = np.random.default_rng(0).choice([-2.0, 2.0], 60).cumsum() - 200
    out = bide.track(y, switch_cost=30, exact=True)
    assert_allclose(out.half_width[1:], bide.Band(4, 30, step=1).half_width, rtol=1e-3)


def test_exact_goes_with_no_other_model():
    with pytest.raises(bide.ModelError, match="at its word, so it cannot go with trend"):
        bide.track([1.0, 2.0], switch_cost=1, exact=True, trend=True)


def test_the_report_mentions_a_reading_set_aside(run):
    pl.DataFrame({"forecast": [100, 101, 99] * 10 + [300]}).write_csv("plan.csv")
    assert "looks like an outlier" in run("track plan.csv --switch-cost 50").output
    exact = run("track plan.csv --switch-cost 50 --exact").output
    assert "at 300" in exact
    assert "outlier" not in exact
