import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import bide
from tests.oracles import dense_posterior, van_loan

TREND = bide.StateSpace(F=[[0, 1], [0, 0]], A=[[1, 0]], Q=[0.2, 0.05], R=1)


def random_case(seed, n=3, sensors=2, rank=3, rows=12):
    rng = np.random.default_rng(seed)
    G, L = rng.normal(size=(n, rank)), rng.normal(size=(sensors, sensors + 1))
    parts = rng.normal(0, 0.4, (n, n)) - 0.3 * np.eye(n), rng.normal(size=(sensors, n)), G @ G.T, L @ L.T
    y = np.where(rng.random((rows, sensors)) < 0.25, np.nan, rng.normal(size=(rows, sensors)))
    return (*parts, rng.normal(size=n), np.eye(n)), rng.choice([0, 0.3, 1, 2.2], rows).cumsum(), y


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_filter_and_smoother_agree_with_one_dense_solve(seed, rank):
    parts, times, y = random_case(seed, rank=rank, rows=8)
    mean, cov, loglik = dense_posterior(*parts, times, y)
    filtered, smoothed = (f(y, bide.StateSpace(*parts), times) for f in (bide.kalman, bide.smooth))
    assert_allclose(filtered.mean[-1], mean[-1], atol=1e-7)
    assert filtered.loglik == pytest.approx(loglik, abs=1e-7)
    assert_allclose(smoothed.mean, mean, atol=1e-7)
    assert_allclose(smoothed.cov, cov, atol=1e-7)


@pytest.mark.parametrize("diffuse", [False, True])
def test_agreement_with_statsmodels(diffuse):
    (F, A, Q, R, m, P), _, y = random_case(5, rows=300)
    y[100:] = np.nan_to_num(y[100:])  # long enough without gaps for the steady state
    T, W = van_loan(F, Q, 1.0)
    peer = KalmanSmoother(
        2, 3, design=A, obs_cov=R, transition=T, selection=np.eye(3), state_cov=W, tolerance=0
    )
    peer.bind(y.copy())
    peer.initialize_diffuse() if diffuse else peer.initialize_known(m, P)
    theirs, model = peer.smooth(), bide.StateSpace(F, A, Q, R, *(() if diffuse else (m, P)))
    assert_allclose(bide.kalman(y, model).mean[5:], theirs.filtered_state.T[5:], atol=1e-9)
    assert_allclose(bide.kalman(y, model).cov[5:], theirs.filtered_state_cov.T[5:], atol=1e-9)
    assert_allclose(bide.smooth(y, model).mean, theirs.smoothed_state.T, atol=1e-8)
    assert bide.kalman(y, model).loglik == pytest.approx(theirs.llf_obs.sum(), rel=1e-9)


def test_a_long_uneven_series_is_its_padded_grid():
    times = np.random.default_rng(0).integers(1, 4, 30_000).cumsum()
    model = bide.StateSpace(-0.1 * np.tri(4).T, np.eye(2, 4), 0.1, 1, mean=0, cov=1)
    y, grid = bide.simulate(model, times, seed=1).readings, np.full((np.ptp(times) + 1, 2), np.nan)
    grid[times - times[0]] = y
    for call in (bide.kalman, bide.smooth):
        uneven, even = call(y, model, times), call(grid, model)
        assert_allclose(uneven.mean, even.mean[times - times[0]], atol=1e-9)
        assert_allclose(uneven.cov, even.cov[times - times[0]], atol=1e-9)
    assert_allclose(
        bide.innovations(y, model, times).value,
        bide.innovations(grid, model).value[times - times[0]],
        atol=1e-9,
    )


def test_a_state_is_blank_until_it_has_been_seen():
    out = bide.kalman([3, 5], TREND)
    assert_allclose(out.mean, [[3, np.nan], [5, 2]])
    assert out.cov[0, 1, 1] == np.inf


def test_empty_first_rows_leave_a_diffuse_start_alone():
    model = bide.StateSpace(-1, 1, 1, 1)
    late, prompt = bide.kalman([np.nan, 2, 3], model, [0, 400, 401]), bide.kalman([2, 3], model)
    assert (late.loglik, late.mean[-1]) == (prompt.loglik, prompt.mean[-1])


def test_a_brief_change_inside_a_long_gap_counts():
    model = bide.StateSpace(0, 1, lambda t: 1 + 100 * np.exp(-((t - 200) ** 2) / 8), 1)
    assert bide.forecast([1], model, [365.0]).cov[0, 0, 0] == pytest.approx(366 + 100 * (8 * np.pi) ** 0.5)


def test_one_missing_sensor_leaves_the_other():
    model = bide.StateSpace(0, [[1], [1]], 0, 1, mean=0, cov=1)
    assert bide.kalman([[5, np.nan]], model).mean[0, 0] == pytest.approx(2.5)


def test_exact_readings_of_a_known_state():
    out = bide.kalman([[1, 1], [1, 1]], bide.StateSpace(0, [[1], [1]], 0, 0, mean=0, cov=1))
    assert_allclose(out.mean, 1)
    assert not out.cov.any()
    assert np.isfinite(out.loglik)


@given(st.integers(0, 10**6))
def test_no_result_depends_on_a_states_units(seed):
    (F, A, Q, R, _, _), times, y = random_case(seed)
    S, inverse = np.diag([1e-6, 1, 1e6]), np.diag([1e6, 1, 1e-6])
    plain = bide.kalman(y, bide.StateSpace(F, A, Q, R, 0, np.eye(3)), times).mean
    scaled = bide.kalman(
        y * 1e-5, bide.StateSpace(S @ F @ inverse, 1e-5 * A @ inverse, S @ Q @ S, 1e-10 * R, 0, S @ S), times
    )
    assert_allclose(scaled.mean @ inverse, plain, atol=1e-6)


def test_covariances_stay_positive_over_ten_million_rows():
    model = bide.StateSpace([[0, 1], [0, 0]], [[1, 0]], [0, 1e-12], 1e-8, mean=0, cov=1e8)
    y = np.zeros(10**7)
    y[::1013] = np.nan
    P = bide.kalman(y, model).cov
    assert (P[:, 0, 1] == P[:, 1, 0]).all()
    assert (P[:, 0, 0] > 0).all()
    assert (P[:, 0, 1] ** 2 <= P[:, 0, 0] * P[:, 1, 1] * (1 + 1e-12)).all()


def test_a_very_long_gap_reaches_the_stationary_law():
    out = bide.kalman([1, np.nan], bide.StateSpace(-2, 1, 3, 1), [0, 1e6])
    assert_allclose([out.mean[1, 0], out.cov[1, 0, 0]], [0, 3 / 4], atol=1e-12)


def test_example_1_of_the_paper():
    model, t = bide.StateSpace(0, 1, 0, 1, mean=0, cov=2), np.array([0.5, 1, 4, 100])
    path = model.riccati(t)
    assert_allclose(path.cov[:, 0, 0], 1 / (0.5 + t), rtol=1e-8)
    assert_allclose(path.variance[:, 0, 0], 1 / (0.5 + t) ** 2, rtol=1e-8)
    out = bide.kalman([0.2, -0.1, 3, 50], model, t, integrated=True)
    assert_allclose(out.mean[:, 0], np.cumsum([0.2, -0.1, 3, 50]) / (0.5 + t))


def test_fine_increments_follow_the_riccati_path_to_its_steady_state():
    parts, _, _ = random_case(3)
    model, t = bide.StateSpace(*parts), np.arange(1, 20_001) * 0.002
    P = bide.kalman(np.zeros((len(t), 2)), model, t, integrated=True).cov
    assert_allclose(P[[499, -1]], model.riccati([1, 40]).cov, rtol=1e-3)
    assert_allclose(model.steady_state.cov, model.riccati([200]).cov[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("Q", "R"),
    [
        (1e-10, 1e10),
        (1e12, 1e12),
        (1e-20, 1e-20),
        (1e20, 1e20),
        (1, [1e8, 1e-8]),
        ([1e12, 1e-12], [1e12, 1e-12]),
    ],
)
def test_the_steady_state_in_any_units(Q, R):
    cov = bide.StateSpace(0, np.eye(2), Q, R).steady_state.cov
    assert_allclose(np.diag(cov), np.sqrt(np.multiply(Q, R)), rtol=1e-9)


def test_matrices_that_vary_in_time():
    model = bide.StateSpace(lambda t: -t, lambda t: 1 + t, lambda t: t, 1, mean=1, cov=0)
    out = bide.kalman([np.nan, np.nan], model, [0, 2])
    assert_allclose([out.mean[1, 0], out.cov[1, 0, 0]], [np.exp(-2), (1 - np.exp(-4)) / 2], rtol=1e-9)
    assert bide.kalman([6], bide.StateSpace(0, lambda t: 1 + t, 0, 1), [2]).mean[0, 0] == pytest.approx(2)


def test_forecasts_carry_the_trend():
    y = bide.simulate(TREND, 50, seed=1).readings
    level, slope = bide.kalman(y, TREND).mean[-1]
    assert_allclose(bide.forecast(y, TREND, [0.5, 10]).mean[:, 0], level + slope * np.array([0.5, 10]))
    assert np.diff(bide.forecast(y[:, 0], bide.LocalLevel(0.3, 1), 3).cov) == pytest.approx(0.3)


@pytest.mark.parametrize("integrated", [False, True])
def test_simulated_data_has_white_innovations(integrated):
    model = bide.StateSpace(-0.2 * np.tri(3), *random_case(4)[0][1:])
    y = bide.simulate(model, 20_000, seed=2, integrated=integrated).readings
    value, z = bide.innovations(y, model, integrated=integrated)
    assert_allclose(np.cov(np.c_[z[1:], z[:-1]].T), np.eye(4), atol=0.04)
    assert abs(np.corrcoef(value[1:, 0], y[:-1, 0])[0, 1]) < 0.03


@pytest.mark.parametrize("unit", [1, 5000])
def test_a_users_model_is_fitted_with_standard_errors(unit):
    y = unit * np.random.default_rng(0).normal(3, 2, 400)
    fit = bide.fit(lambda m, v: bide.LocalLevel(0, v, m, 0), y, {"m": 0, "v": 1}, positive=["v"])
    assert fit.parameters == pytest.approx({"m": y.mean(), "v": y.var()}, rel=1e-5)
    assert fit.standard_errors == pytest.approx(
        {"m": y.std() / 20, "v": y.var() * (2 / 400) ** 0.5}, rel=1e-3
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bide.StateSpace(np.eye(3), [[1, 0]], 1, 1), r"F has shape \(3, 3\)"),
        (lambda: bide.StateSpace(0, np.eye(2), [[1, 2], [2, 1]], 1), "negative eigenvalue"),
        (lambda: bide.StateSpace(0, 1, 1, 1, cov=1), "mean and cov go together"),
        (lambda: bide.kalman(np.ones((4, 3)), TREND), "1 sensors"),
        (lambda: bide.StateSpace(0, np.ones((1, 501)), 1, 1), "up to 500"),
        (lambda: bide.kalman([1, 2], bide.StateSpace(1, 1, 1, 1), [0, 1e3]), "past all bounds"),
        (lambda: bide.simulate(TREND, 10**10), "a simulation holds"),
    ],
)
def test_bad_models_are_named(call, message):
    with pytest.raises(bide.BideError, match=message):
        call()
