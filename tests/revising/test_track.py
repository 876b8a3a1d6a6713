import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bide

LEVEL = bide.LocalLevel(0.1, 1)
PLANE = bide.StateSpace(-0.05, np.eye(2), [[0.2, 0.1], [0.1, 0.3]], 1)
seeds = st.integers(0, 10**6)


def series(seed, rows=150, gaps=0.1):
    rng = np.random.default_rng(seed)
    y = (
        rng.normal(0, 0.3, rows).cumsum()
        + rng.normal(size=rows)
        + rng.choice([0, 3]) * np.sin(np.arange(rows) * np.pi / 6)
    )
    return np.where(rng.random(rows) < gaps, np.nan, y)


def cost(out, y, switch_cost, train):
    return switch_cost * out.revised[train:].sum() + np.nansum((out.held[train:-1] - y[train + 1 :]) ** 2)


@given(seeds, st.booleans())
def test_streaming_and_batch_decide_alike(seed, uneven):
    y, times = (
        series(seed),
        np.r_[0, 1, 2, 3, 3 + np.random.default_rng(seed).choice([0, 1, 1, 1, 2.5], 146).cumsum()],
    )
    out = bide.track(y, switch_cost=2, model=LEVEL, times=times if uneven else None, period=1)
    tracker = bide.Tracker(LEVEL, switch_cost=2)
    steps = [tracker.update(x, t if uneven else None) for x, t in zip(y, times, strict=True)]
    assert_array_equal([step.revised for step in steps], out.revised)
    assert_array_equal([step.held for step in steps], out.held)


@pytest.mark.parametrize("model", [None, "level"])
def test_a_fitted_run_carries_on_as_a_stream(model):
    y = series(1)
    tracker = pickle.loads(pickle.dumps(bide.track(y[:100], switch_cost=3, model=model, train=60).tracker()))
    assert_array_equal(
        [tracker.update(x).held for x in y[100:]],
        bide.track(y, switch_cost=3, model=model, train=60).held[100:],
    )


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("unit", ["h", "D", "MS"])
def test_a_dated_run_carries_on_with_dates(unit, zone):
    y = pd.Series(series(1), pd.date_range("2000", periods=150, freq=unit, tz=zone)).dropna()
    tracker = pickle.loads(pickle.dumps(bide.track(y[:100], switch_cost=3, train=60).tracker()))
    assert_array_equal(
        [tracker.update(x, time).held for time, x in y[100:].items()],
        bide.track(y, switch_cost=3, train=60).held[100:],
    )


def test_a_run_on_durations_carries_on_in_days():
    y = pd.Series(series(1, gaps=0), pd.to_timedelta(np.arange(150), "D"))
    tracker = bide.track(y[:100], switch_cost=3, train=60).tracker()
    with pytest.raises(bide.DataError, match="finite number"):
        tracker.update(y.iloc[100], y.index[100])
    assert tracker.update(y.iloc[100], 100).estimate == bide.track(y, 3, train=60).estimate.iloc[100]


def test_plain_dates_in_an_index_are_times():
    y = pd.Series(series(1), pd.date_range("2000", periods=150), name="y").dropna()
    plain = y.set_axis(y.index.date)
    assert_array_equal(bide.track(plain, 3).held, bide.track(y, 3).held)
    assert_array_equal(bide.track(plain.to_frame(), 3, value="y")["held"], bide.track(y, 3).held)


@given(seeds)
def test_a_run_that_ends_with_its_training_starts_every_longer_one(seed):
    y = series(seed)
    assert_array_equal(bide.track(y[:80], 3, train=80).held, bide.track(y, 3, train=80).held[:80])


def test_a_season_that_ends_is_dropped():
    y = np.r_[np.resize([0, 50, 100, 20], 200) + series(2, 200), np.zeros(100)]
    assert abs(bide.track(y, switch_cost=1, train=200).held[240:]).max() < 2


def test_a_trackers_memory_is_constant():
    tracker, sizes = bide.Tracker(LEVEL, 1), []
    for _ in range(2):
        for x in series(2, 5000):
            tracker.update(x)
        sizes.append(len(pickle.dumps(tracker)))
    assert sizes[0] == sizes[1]


def test_the_steady_band_is_the_stepped_band_and_a_z_test():
    out = bide.track(series(3, gaps=0), switch_cost=10, error_cost=2, model=LEVEL)
    assert out.half_width[-1] == pytest.approx(bide.Band(0.1, 10, 2, step=1).half_width, rel=1e-6)
    test = out.test
    assert_array_equal(abs(test.statistic) > test.critical_value, out.revised)
    assert test.size[-1] == pytest.approx(2 * stats.norm.sf(test.critical_value[-1]))


def test_a_band_outlives_a_variance_of_zero():
    assert (bide.track(series(4), switch_cost=1, model=bide.LocalLevel(0, 1)).half_width[5:] > 0.05).all()


@given(seeds, st.sampled_from([None, "level"]), st.integers(61, 149))
def test_no_decision_after_training_depends_on_a_later_row(seed, model, cut):
    y = series(seed)
    whole, part = (bide.track(x, switch_cost=3, model=model, train=60) for x in (y, y[:cut]))
    assert_array_equal(whole.held[:cut], part.held)
    assert_array_equal(whole.half_width[:cut], part.half_width)


@given(
    seeds, st.sampled_from([bide.Auto(log=False), "level"]), st.sampled_from([(1e-5, 0), (1e4, 0), (1, 1e9)])
)
def test_decisions_do_not_depend_on_units(seed, model, change):
    (scale, shift), y = change, np.round(series(seed) * 1024) / 1024
    moved = bide.track(y * scale + shift, switch_cost=3 * scale**2, model=model, train=60)
    assert_array_equal(moved.revised, bide.track(y, switch_cost=3, model=model, train=60).revised)


@pytest.mark.parametrize("q", [0.01, 1])
@pytest.mark.parametrize("switch_cost", [0.5, 30])
def test_the_automatic_model_costs_little_on_a_true_local_level(q, switch_cost):
    rng = np.random.default_rng(0)
    y = rng.normal(0, q**0.5, (1500, 60)).cumsum(axis=0) + rng.normal(size=(1500, 60))
    auto, true = (
        bide.track(y, switch_cost=switch_cost, model=m, train=500) for m in (None, bide.LocalLevel(q, 1))
    )
    assert cost(auto, y, switch_cost, 500) < 1.03 * cost(true, y, switch_cost, 500)


@pytest.mark.parametrize(("period", "unit"), [(7, "D"), (336, "30min"), (13, None)])
def test_seasons_are_found_and_pay(period, unit):
    rng, rows = np.random.default_rng(period), 12 * period + 100
    y = np.resize(rng.normal(0, 10, period), rows) + rng.normal(size=rows)
    times = unit and pd.date_range("2020-01-01", periods=rows, freq=unit)
    auto, level = (
        bide.track(y, switch_cost=1, times=times, model=m, train=rows // 3) for m in (None, "level")
    )
    assert f"{period} steps" in auto.model
    assert cost(auto, y, 1, rows // 3) < 0.3 * cost(level, y, 1, rows // 3)


def test_a_trend_is_met_by_aiming_ahead():
    y = np.arange(200.0) + np.random.default_rng(0).normal(0, 0.3, 200)
    out = bide.track(y, switch_cost=200)
    assert "trend" in out.model
    assert ((out.held - y)[50:][out.revised[50:]] > 3).all()


def test_a_shift_is_followed_and_a_spike_is_not_chased():
    y = np.random.default_rng(1).normal(size=300)
    y[150] += 15
    y[220:] += 15
    held = bide.track(y, switch_cost=20, train=100).held
    assert abs(held[151:220]).max() < 2
    assert abs(held[222:] - 15).max() < 3


@pytest.mark.parametrize("row", [0, 5, 50, 150])
@pytest.mark.parametrize("seed", range(3))
def test_a_wild_reading_leaves_no_trace(row, seed):
    y = 100 + np.random.default_rng(seed).normal(size=300)
    y[row] *= 100
    out = bide.track(y, switch_cost=5, train=100)
    assert out.model == "local level"
    assert abs(out.held[100:] - 100).max() < 3


def test_large_rare_steps_do_not_hide_a_small_one():
    # A revision every 40 rows costs 0.25 a row, so a lasting error of 1 is worth mending.
    y = np.repeat([0.0, 30, -20, 40, 0, 1, 1], 40)
    assert bide.track(y, switch_cost=10, model=bide.Auto(seasons=())).held[220] == pytest.approx(1, abs=0.2)


def test_small_shifts_do_not_vouch_for_a_huge_spike():
    y = [52, 51, 50, 49, 49, 48, 48, 48, 48, 52, 51, 52, 50, 51, 52, 51, 500]
    assert 48 < bide.track(y, switch_cost=1).held[-1] < 53


def test_a_series_that_moves_in_steps_does_not_chase_a_spike_that_dwarfs_them():
    y = np.repeat([100.0, 140, 100, 140, 100], 30) + np.random.default_rng(0).uniform(-1, 1, 150)
    assert bide.track(np.r_[y, 1e4], switch_cost=5).held[-1] < 200


def test_a_shift_too_small_to_be_an_outlier_is_soon_followed():
    y = np.random.default_rng(1).normal(100, 1, (107, 300))
    y[100:] += 3
    assert bide.track(y, switch_cost=5).held[-1].mean() > 101.5


def test_a_spike_that_recurs_is_a_season():
    y = np.random.default_rng(0).normal(size=480) + 200 * (np.arange(480) % 24 == 15)
    assert abs(bide.track(y, switch_cost=5, train=160).held[240:-1] - y[241:]).max() < 20


def test_a_straight_line_has_no_season():
    assert bide.track(np.arange(240.0), switch_cost=5).model == "damped trend"


@pytest.mark.parametrize(
    ("y", "last", "most"),
    [
        ([5.0], 5, 0),
        ([5.0] * 50, 5, 0),
        ([0.0] * 50, 0, 0),
        ([1.0] * 40 + [2.0] * 40 + [4.0] * 40, 4, 5),
        ([0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 2, 0, 0] * 8, 0.4, 12),
        ([1.0] * 30 + [np.nan] * 500 + [3.0] * 30, 3, 3),
    ],
)
def test_awkward_series_get_sensible_answers(y, last, most):
    out = bide.track(y, switch_cost=3)
    assert out.held[-1] == pytest.approx(last, abs=0.4)
    assert out.revisions <= most


def test_a_budget_is_kept_and_priced():
    y = series(5, 1000)
    out = bide.track(y, revisions=0.05)
    assert 44 <= out.revisions <= 50
    assert_array_equal(bide.track(y, switch_cost=out.switch_cost).revised, out.revised)


def test_a_short_column_does_not_stop_a_panel():
    y = np.column_stack([series(6), series(7), np.r_[1, 2, np.full(148, np.nan)]])
    with pytest.warns(UserWarning, match="needs 3 readings, and the training rows have 2"):
        out = bide.track(y, switch_cost=[1, 9, 1], model="level")
    assert_array_equal(out.held[:, 1], bide.track(y[:, 1], switch_cost=9, model="level").held)
    assert np.isnan(out.held[:, 2]).all()


def test_the_backtest_scores_as_plain_arithmetic_does():
    y = series(8, 300)
    test = bide.backtest(y, switch_cost=4, error_cost=1)
    assert test.totals["bide"] == pytest.approx(cost(bide.track(y, switch_cost=4, train=100), y, 4, 100))
    level, width = bide.kalman(y, bide.LocalLevel.fit(y[:100])).mean, test.setting[0, 5]
    held, total = level[99], 0
    for t in range(100, 300):
        if abs(level[t] - held) > width:
            held, total = level[t], total + 4
        total += np.nansum((held - y[t + 1 : t + 2]) ** 2)
    assert test.totals["hindsight deadband"] == pytest.approx(total)
    assert total <= test.totals["always revise"]


def test_a_success_rate_has_the_appendixs_band():
    y = np.random.default_rng(0).random(100_000) < 0.3
    out, tracker = (
        bide.track(y, switch_cost=1e-3, model=bide.SuccessRate()),
        bide.Tracker(bide.SuccessRate(), 1e-3),
    )
    assert out.half_width[-1] == pytest.approx(6e-3**0.25 * (0.21**0.5 / 1e5) ** 0.5, rel=0.01)
    assert_array_equal([tracker.update(x).held for x in y[:200]], out.held[:200])


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_success_rate_at_its_ends(outcome):
    out = bide.track(np.full(500, outcome), trials=1, switch_cost=0.05)
    assert (out.half_width > 0).all()
    assert abs(out.held[-1] - outcome) < 0.05
    assert out.revisions < 6


@pytest.mark.parametrize("clock", [{}, {"times": 7 * np.arange(150), "period": 1}])
def test_one_state_is_the_local_level(clock):
    y = series(9)
    vector = bide.track(y, switch_cost=2, model=bide.StateSpace(0, 1, 0.1, 1), **clock)
    scalar = bide.track(y, switch_cost=2, model=LEVEL, **clock)
    assert_allclose(vector.held[:, 0], scalar.held)
    assert_allclose(vector.test.size, scalar.test.size, atol=1e-6)


def test_several_states_stream_as_they_batch():
    y = bide.simulate(PLANE, 80, seed=1).readings
    y[10, 0] = y[20] = np.nan
    out, tracker = (
        bide.track(y, switch_cost=2, error_cost=[1, 3], model=PLANE),
        bide.Tracker(PLANE, 2, [1, 3]),
    )
    assert_allclose([tracker.update(row).held for row in y], out.held)
    assert 3 < out.revised.sum() < 60
    assert np.isnan(out.test.size[-1])  # the band leads the estimate, so it is no test of it


def test_an_ellipsoids_size_is_the_chance_that_the_error_passes_it():
    walks = bide.StateSpace(0, np.eye(2), [[0.2, 0.1], [0.1, 0.3]], 1)
    out = bide.track(bide.simulate(walks, 80, seed=1).readings, 2, error_cost=[1, 3], model=walks)
    errors = np.random.default_rng(0).multivariate_normal([0, 0], out.cov[-1], 200_000)
    outside = ((errors @ out.test.matrix[-1]) * errors).sum(axis=1) > 1
    assert out.test.size[-1] == pytest.approx(outside.mean(), abs=0.004)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bide.track([1, 2, 3], switch_cost=-1), "^switch_cost must .* -1"),
        (lambda: bide.track([1, 2, 3]), "costs with switch_cost, or"),
        (lambda: bide.track([1, 5], trials=[3, 4], switch_cost=1), "Row 1 has 5 successes in 4"),
        (lambda: bide.track([np.nan] * 3, switch_cost=1), "Too little data"),
        (lambda: bide.Tracker(None, 1), "fully given"),
        (lambda: bide.Tracker(LEVEL, 1).update(np.inf), "inf"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bide.BideError, match=message):
        call()
