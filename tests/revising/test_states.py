"""`track` and `backtest` with a `StateSpace`, against brute force in plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import bide

TREND = bide.StateSpace(F=[[0, 1], [0, 0]], A=[[1, 0]], Q=[0, 0.05], R=1)
PLANE = bide.StateSpace([[-0.1, 0.3], [0, -0.05]], np.eye(2), [[0.2, 0.1], [0.1, 0.3]], 1)


def cost_a_row(out, truth, switch_cost):
    return np.mean((out.held[5:-1, 0] - truth[6:]) ** 2 + switch_cost * out.revised[5:-1])


def best_leading_rule(level, slope, truth, switch_cost):
    """Publish some way up the slope, and revise beyond a width. Both grow with a power of the slope."""
    grid = np.meshgrid(np.linspace(0, 3, 13), np.linspace(0.2, 3, 15), [0, 0.33, 0.5], [0.03, 0.3, 1])
    lead, width, power, calm = (x.ravel() for x in grid)
    held, total = np.full(len(lead), level[4]), 0
    for t in range(5, len(level) - 1):
        size = switch_cost ** (1 / 3) * (abs(slope[t]) + calm) ** power
        ahead = level[t] + slope[t]
        revise = abs(ahead - held) > width * size
        held = np.where(revise, ahead + lead * size * slope[t] / (abs(slope[t]) + calm), held)
        total = total + switch_cost * revise + (held - truth[t + 1]) ** 2
    return total.min() / (len(level) - 6)


@pytest.mark.parametrize("switch_cost", [5, 500])
def test_a_trend_is_led_as_well_as_by_a_rule_tuned_in_hindsight(switch_cost):
    path = bide.simulate(TREND, 3000, seed=1)
    out = bide.track(path.readings, model=TREND, switch_cost=switch_cost, error_cost=[1, 0])
    truth = path.states[:, 0]
    ours, best = cost_a_row(out, truth, switch_cost), best_leading_rule(*out.estimate.T, truth, switch_cost)
    assert ours < 1.03 * best


@pytest.mark.parametrize(("rate", "switch_cost"), [(0.02, 20), (0.2, 5), (0.2, 30)])
def test_mean_reversion_costs_about_what_value_iteration_does(rate, switch_cost):
    a = np.exp(-rate)
    sd = np.sqrt((1 - a * a) / (2 * rate))
    x = np.linspace(-4.5, 4.5, 121) / np.sqrt(2 * rate)
    chance = stats.norm.pdf(x, a * x[:, None], sd)
    chance /= chance.sum(axis=1, keepdims=True)
    running, value = (a * x[:, None] - x) ** 2, np.zeros((121, 121))
    for _ in range(400):
        keep = running + chance @ value
        new = np.minimum(keep, switch_cost + keep.min(axis=1, keepdims=True))
        best, value = new[60, 60], new - new[60, 60]
    model = bide.StateSpace(-rate, 1, 1, 0)
    y = bide.simulate(model, 20_000, seed=2).readings.ravel()
    out = bide.track(y, model=model, switch_cost=switch_cost)
    ours = cost_a_row(out, a * np.r_[0, y[:-1]], switch_cost)
    assert 0.95 * best < ours < 1.08 * best


@pytest.mark.parametrize("level", [0, 1e9])
def test_a_known_input_gives_the_best_staircase(level):
    model = bide.StateSpace([[0, 1], [0, 0]], [[1, 0]], 0, 1, mean=[level, 2], cov=0)
    out = bide.track(np.full(60, np.nan), model=model, switch_cost=140, error_cost=[1, 0])
    T = min(range(1, 50), key=lambda T: 140 / T + np.var(2 * np.arange(T)))
    assert_array_equal(np.flatnonzero(out.revised), np.arange(T, 60, T))
    assert out.held[0, 0] - level == pytest.approx(T + 1)


def test_a_change_of_drift_is_seen_coming():
    def F(t):
        return [[0, 1.0 * (t > 10)], [0, 0]]

    model = bide.StateSpace(F, [[1, 0]], 0, 1, mean=[0, 2], cov=0)
    out = bide.track(np.full(9, np.nan), model=model, switch_cost=140, error_cost=[1, 0])
    ahead = 2 * np.maximum(np.arange(9, 60) - 10, 0)
    T = min(range(1, 9), key=lambda T: 140 / T + np.var(ahead[:T]))
    assert out.target[-1, 0] == pytest.approx(ahead[:T].mean())


def test_a_drift_from_a_table_is_followed_to_its_end():
    rates = [-0.1] * 8
    y = np.arange(6.0)
    out = bide.track(y, model=bide.StateSpace(lambda t: rates[int(t)], 1, 1, 1), switch_cost=50)
    assert np.isfinite(out.held).all()


def test_without_drift_the_band_is_the_stepped_ellipsoid_and_a_slight_one_is_near_it():
    y = bide.simulate(PLANE, 200, seed=3).readings
    still, slight = (
        bide.track(y, model=bide.StateSpace(F, np.eye(2), PLANE.Q, 1), switch_cost=9, error_cost=[1, 3])
        for F in (0, -1e-9)
    )
    band = bide.Band(PLANE.Q, switch_cost=9, error_cost=[1, 3], step=1)
    assert_array_equal(still.target, still.estimate)
    assert_array_equal(
        still.revised[50:], [not band.holds(e) for e in (still.estimate - still.previous)[50:]]
    )
    assert_allclose(slight.half_width, still.half_width, rtol=0.01)


def brute_filter(F, A, Q, R, y, times, integrated):
    """From a standard normal prior."""
    p, n = A.shape
    if integrated:
        F, Q = np.block([[F, np.zeros((n, p))], [A, np.zeros((p, p))]]), linalg.block_diag(Q, R)
        A, R = np.eye(p, n + p, n), 0 * R
    size, means = len(F), []
    m, P = np.zeros(size), np.eye(size)
    for row, gap in zip(y, np.r_[(times[1] - times[0]) * integrated, np.diff(times)], strict=True):
        E = linalg.expm(np.block([[-F, Q], [0 * F, F.T]]) * gap)
        T = E[size:, size:].T
        W, T = T @ E[:size, size:], T * (np.arange(size) < n)
        m, P, seen = T @ m, T @ P @ T.T + W, ~np.isnan(row)
        K = P @ A[seen].T @ np.linalg.inv(A[seen] @ P @ A[seen].T + R[seen][:, seen])
        m, P = m + K @ (row[seen] - A[seen] @ m), P - K @ A[seen] @ P
        means.append(m[:n])
    return np.array(means)


@pytest.mark.parametrize("seed", range(6))
def test_random_models_agree_through_frames_arrays_and_streams(seed):
    rng, integrated = np.random.default_rng(seed), bool(seed % 2)
    n, p = rng.integers(1, 4, 2)
    F, A, G, H = (rng.normal(size=shape) for shape in [(n, n), (p, n), (n, n), (p, p)])
    parts = 0.2 * F - 0.1 * np.eye(n), A, G @ G.T, H @ H.T + np.eye(p)
    model, names = bide.StateSpace(*parts, mean=0, cov=1), list("abc"[:p])
    times = np.r_[0, 1, 1 + rng.choice([1, 1, 1, 1, 2.5], 28).cumsum()]
    ys = np.where(rng.random((2, 30, p)) < 0.15, np.nan, rng.normal(0, 3, (2, 30, p)))
    frame = pd.concat(pd.DataFrame(y, columns=names).assign(t=times, site=f"s{i}") for i, y in enumerate(ys))
    frame = frame.reset_index(drop=True).sample(frac=1, random_state=seed)
    terms = {"model": model, "switch_cost": 4, "integrated": integrated}
    columns = {"value": names, "time": "t", "by": "site"}
    table = bide.track(frame, **columns, **terms)
    assert_array_equal(table.index, frame.index)
    summary = bide.track(frame, **columns, **terms, summary=True)
    scores = bide.backtest(frame, **columns, **terms)
    for i, y in enumerate(ys):
        rows, out = table[table.site == f"s{i}"].sort_values("t"), bide.track(y, times=times, **terms)
        expected = brute_filter(*parts, y, times, integrated)
        assert_allclose(out.estimate, expected, atol=1e-8)
        assert_allclose(rows.filter(like="estimate_"), expected, atol=1e-8)
        assert_allclose(rows.filter(like="held_"), out.held)
        assert_allclose(summary.filter(like="held_").iloc[i], out.target[-1], atol=1e-12)
        assert summary.revisions[i] == out.revised.sum()
        tracker = bide.Tracker(**terms)
        assert_allclose([tracker.update(*row).held for row in zip(y, times, strict=True)], out.held)
        assert_allclose(scores[scores.site == f"s{i}"].total, bide.backtest(y, times=times, **terms).total[0])
        e = (out.centre - out.previous)[1:]
        assert_allclose(np.einsum("ti,tij,tj->t", e, out.test.matrix[1:], e), out.test.statistic[1:])


def test_increments_size_the_band_as_the_riccati_equation_does():
    model, dt = bide.StateSpace(0, 1, 2, 3, mean=0, cov=6**0.5), 0.01
    out = bide.track(
        np.zeros(20), model=model, times=dt * np.arange(20), period=1, switch_cost=5, integrated=True
    )
    assert out.half_width[-1, 0] == pytest.approx((6 * 5 * 2) ** 0.25 - 0.5826 * (2 * dt) ** 0.5, rel=2e-3)


def test_dates_count_in_usual_gaps_and_current_meets_the_last_row(tmp_path):
    y = bide.simulate(PLANE, 40, seed=4).readings
    frame = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=40, freq="7D"), "a": y[:, 0], "b": y[:, 1]}
    )
    frame.assign(p=50.0, q=60.0).to_csv(path := tmp_path / "sensors.csv", index=False)
    terms = {"model": PLANE, "switch_cost": 3}
    out = bide.track(y, **terms)
    assert_allclose(bide.track(frame.set_index("day"), **terms).held, out.held)
    assert_allclose(bide.track(path, value="a,b", **terms).select("held_0", "held_1"), out.held)
    for current in (["p", "q"], [50, 60]):
        last = bide.track(path, value=["a", "b"], current=current, summary=True, **terms).row(0, named=True)
        assert (last["decision"], last["previous_0"], last["previous_1"]) == ("revise", 50, 60)
        assert last["held_1"] == pytest.approx(out.target[-1, 1])
    assert_allclose(bide.track(y, current=[50, 60], **terms).previous[-2:], [out.previous[-2], [50, 60]])


def test_a_backtest_scores_each_rule_against_the_next_reading():
    y, Gamma = bide.simulate(PLANE, 150, seed=5).readings, np.diag([1.0, 3])
    y[70] = np.nan
    terms = {"model": PLANE, "switch_cost": 6, "error_cost": Gamma}
    out, test = bide.track(y, **terms), bide.backtest(y, **terms)
    ahead = out.estimate @ linalg.expm(PLANE.F).T

    def total(revises, values=ahead):
        held, cost = out.held[49], 0
        for t in range(50, 150):
            if revises(t, ahead[t] - held):
                held, cost = values[t], cost + 6
            if t + 1 not in (70, 150):
                error = held - np.linalg.solve(PLANE.A, y[t + 1])
                cost += error @ Gamma @ error
        return cost

    assert test.totals["bide"] == pytest.approx(total(lambda t, e: out.revised[t], out.held))
    assert test.totals["always revise"] == pytest.approx(total(lambda t, e: True))
    assert test.totals["every k rows"] == pytest.approx(
        total(lambda t, e: (t - 49) % test.setting[0, 2] == 0)
    )
    wald = total(lambda t, e: e @ np.linalg.solve(out.cov[t], e) > stats.chi2.isf(0.05, 2))
    assert test.totals["5% test"] == pytest.approx(wald)
    widths = np.linspace(0.5, 4, 8)
    coarse = min(total(lambda t, e, w=(a, b): (abs(e) > w).any()) for a in widths for b in widths)
    assert test.totals["hindsight deadband"] < 1.03 * coarse


def test_one_state_is_scored_as_a_local_level_is():
    y = bide.simulate(bide.LocalLevel(0.3, 2), 200, seed=6).readings
    level, state = (
        bide.backtest(y, switch_cost=4, model=model).totals["bide"]
        for model in (bide.LocalLevel(0.3, 2), bide.StateSpace(0, 1, 0.3, 2))
    )
    assert state == pytest.approx(level)


def test_a_state_that_no_sensor_reads_is_scored_as_it_is_estimated():
    model = bide.StateSpace([[0, 1], [0, 0]], [[2, 0]], [0.1, 0.01], 1, mean=0, cov=1)
    y = bide.simulate(model, 90, seed=7).readings
    out = bide.track(y, model=model, switch_cost=3)
    errors = out.held[30:-1] - np.column_stack([y[31:, 0] / 2, out.estimate[31:, 1]])
    assert bide.backtest(y, model=model, switch_cost=3).error_cost[0, 0] == pytest.approx((errors**2).sum())


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (bide.track, {"value": "a"}, "2 sensors, and value names a"),
        (bide.track, {"value": ["a", "a"]}, "a different column"),
        (bide.track, {"current": ["a"]}, "each of the 2 states"),
        (bide.track, {"current": [1, 2, 3]}, "each of the 2 states"),
        (bide.track, {"switch_cost": "a"}, "no column or percentage"),
        (bide.track, {"min": 0}, "cannot go with min"),
        (bide.track, {"model": None, "integrated": True}, "goes with a StateSpace"),
        (bide.track, {"model": bide.StateSpace(0, [[1, 0], [1, 0]], 1, 1)}, "never show every state"),
        (bide.backtest, {}, "2 readings to train on"),
        (bide.backtest, {"train": 4}, "no reading is left"),
    ],
)
def test_refusals(job, options, message):
    frame = pl.DataFrame({"a": [1.0, 2, 4, 3], "b": [2.0, 1, 5, 3]})
    with pytest.raises(bide.BideError, match=message):
        job(frame, **{"value": ["a", "b"], "model": PLANE, "switch_cost": 1} | options)


def test_a_reverting_state_keeps_the_values_that_value_iteration_keeps():
    model = bide.StateSpace(-0.1, 1, 1, 1, mean=[0], cov=1)
    terms = {"model": model, "switch_cost": 5, "times": 7 * np.arange(5)}
    a, x, held = np.exp(-0.7), np.linspace(-9, 9, 91), np.array([0, 0.01, 0.1, 0.3, 0.5, 1, -3, 6])
    values = np.r_[held, x]
    chance = stats.norm.pdf(x, a * x[:, None], 1.8)  # the estimate's move in the steady state
    chance /= chance.sum(axis=1, keepdims=True)
    value = np.zeros((len(x), len(values)))
    for _ in range(300):
        keep = (a * x[:, None] - values) ** 2 + chance @ value
        value = np.minimum(keep, 5 + keep.min(axis=1, keepdims=True))
    for i, current in enumerate(held):
        out = bide.track([1, 3, 2, 5, 4.0], current=[current], **terms)
        row = abs(x - out.estimate[-1, 0]).argmin()
        assert out.revised[-1] == (keep[row, i] > value[row, i])
        assert out.distance[-1] == pytest.approx(abs(out.centre[-1, 0] - current) / out.half_width[-1, 0])
    for last in np.linspace(-2, 2, 9):
        assert not bide.track([1, 3, 2, 0, last], current=[0.01], **terms).revised[-1]


@pytest.mark.parametrize(("period", "gap"), [(None, 1), ("1d", 7), ("2w", 0.5)])
def test_a_dated_series_has_its_own_clock_or_the_period(period, gap):
    y = [1.2, 3.1, 2.4, 5.3, 4.5]
    terms = {"model": bide.StateSpace(lambda t: -0.1 - 0.001 * t, 1, 1, 1), "switch_cost": 5}
    weekly = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=5, freq="7D"), "y": y, "g": "w"})
    daily = pd.DataFrame({"t": pd.date_range("2023-12-01", periods=5), "y": y, "g": "d"})
    both = pd.concat([weekly, daily], ignore_index=True)
    table = bide.track(both, value="y", time="t", by="g", period=period, **terms)[:5]
    out = bide.track(y, times=gap * np.arange(5), period=1, **terms)
    assert_allclose(table.estimate_0, out.estimate[:, 0])
    assert_allclose(table.held_0, out.held[:, 0])
    assert_allclose(np.ravel(bide.track(weekly.set_index("t").y, period=period, **terms).held), table.held_0)
