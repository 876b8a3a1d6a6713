import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import bide

NILE = sm.datasets.nile.load_pandas().data["volume"].to_numpy()


def walk(seed, shape, q=0.3, gaps=0.0):
    rng = np.random.default_rng(seed)
    y = rng.normal(0, q**0.5, shape).cumsum(axis=0) + rng.normal(size=shape)
    return np.where(rng.random(shape) < gaps, np.nan, y)


def test_the_nile_has_the_textbook_variances():
    model = bide.LocalLevel.fit(NILE)
    assert model.noise_var == pytest.approx(15099, abs=1)
    assert model.process_var == pytest.approx(1469.1, abs=0.2)


def test_the_filter_agrees_with_statsmodels():
    y = np.where(np.arange(100) % 7 == 3, np.nan, NILE)
    theirs = sm.tsa.UnobservedComponents(y, "llevel", use_exact_diffuse=True, tolerance=0).filter(
        [15099, 1469]
    )
    ours = bide.kalman(y, bide.LocalLevel(1469, 15099))
    assert_allclose(ours.mean, theirs.filtered_state[0], rtol=1e-9)
    assert_allclose(ours.cov, theirs.filtered_state_cov[0, 0], rtol=1e-9)
    assert ours.loglik == pytest.approx(theirs.llf_obs.sum(), rel=1e-9)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.01, 1, 100]))
def test_no_optimiser_finds_a_likelier_fit(seed, q):
    y = walk(seed, 60, q, gaps=0.1)
    ours = bide.kalman(y, bide.LocalLevel.fit(y)).loglik
    best = minimize(lambda x: -bide.kalman(y, bide.LocalLevel(*x**2)).loglik, [1, 1], method="Nelder-Mead")
    assert ours >= -best.fun - 1e-6


def test_uneven_times_are_a_padded_grid():
    model, padded = bide.LocalLevel(0.1, 1), np.full(101, np.nan)
    padded[[0, 1, 2, 100]] = [1, 2, 0, 5]
    assert_allclose(
        bide.kalman([1, 2, 0, 5], model, [0, 1, 2, 100]).mean, bide.kalman(padded, model).mean[[0, 1, 2, 100]]
    )


def test_gaps_and_zero_noise_stay_finite():
    assert np.isfinite(bide.kalman([1, np.nan, 2], bide.LocalLevel(1, 1)).mean).all()
    assert_array_equal(bide.kalman([1, 1], bide.LocalLevel(0, 0)).mean, [1, 1])


def test_a_panel_is_its_columns_with_their_own_variances():
    y, q = walk(1, (50, 37), gaps=0.2), np.linspace(0, 2, 37)
    panel = bide.kalman(y, bide.LocalLevel(q, 1, mean=0, variance=4))
    for j in (0, 17, 36):
        alone = bide.kalman(y[:, j], bide.LocalLevel(q[j], 1, mean=0, variance=4))
        assert_allclose(panel.mean[:, j], alone.mean)
        assert panel.loglik[j] == pytest.approx(alone.loglik)


@pytest.mark.parametrize("q", [0, 0.1])
def test_a_series_split_between_threads_is_the_same_to_the_bit(q):
    y, model = walk(2, 300_000, gaps=0.1), bide.LocalLevel(q, 1)
    assert_array_equal(bide.kalman(y, model).mean, bide.kalman(y[:, None], model).mean[:, 0])


def test_a_short_series_does_not_stop_a_panel():
    y = walk(3, (40, 3))
    y[2:, 1] = np.nan
    with pytest.warns(UserWarning, match=r"Columns \[1\]"):
        assert np.isnan(bide.LocalLevel.fit(y).noise_var).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "call",
    [
        lambda y, model: bide.smooth(y, model).cov,
        lambda y, model: bide.forecast(y, model, 3).cov,
        lambda y, model: bide.innovations(y, model).standardised,
        lambda y, model: bide.kalman(y, model, integrated=True).mean,
    ],
)
def test_every_call_takes_a_panel(call):
    y, q = walk(1, (20, 2), gaps=0.1), [0.1, 2]
    alone = [call(y[:, j], bide.LocalLevel(q[j], 1)) for j in range(2)]
    assert_allclose(call(pd.DataFrame(y), bide.LocalLevel(q, 1)), np.column_stack(alone))


def test_a_start_without_a_mean_is_diffuse_in_every_call():
    y, model = 100 + walk(4, 5), bide.LocalLevel(1, 1, variance=1)
    last = bide.kalman(y, model).mean[-1]
    assert_allclose([bide.smooth(y, model).mean[-1], bide.forecast(y, model, 1).mean[0]], last)


@pytest.mark.parametrize("dtype", ["Int64", "Float64"])
def test_pandas_own_mark_for_a_gap(dtype):
    y, model = pd.DataFrame({"a": [1, None, 3], "b": [4, 5, None]}), bide.LocalLevel(1, 1)
    assert_array_equal(bide.kalman(y.astype(dtype), model).mean, bide.kalman(y, model).mean)


@pytest.mark.parametrize("plain", [False, True])
def test_an_index_of_dates_gives_the_times(plain):
    dates = pd.to_datetime(["2020-01", "2020-02", "2020-03", "2020-06"])
    y, model = pd.Series([1, 2, 3.0, 4], dates.date if plain else dates), bide.LocalLevel(1, 1)
    assert_allclose(bide.kalman(y, model).mean, bide.kalman(y.to_numpy(), model, [0, 1, 2, 5]).mean)


def test_a_pandas_index_is_kept():
    y = pd.Series(NILE, range(1871, 1971))
    assert bide.kalman(y, bide.LocalLevel(1, 1)).mean.index.equals(y.index)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bide.LocalLevel(-1, 1), "process_var .* -1"),
        (lambda: bide.kalman([1, np.inf], bide.LocalLevel(1, 1)), "inf at row 1"),
        (lambda: bide.kalman([1, 2], bide.LocalLevel(1, 1), [2, 1]), "goes back from 2 to 1"),
        (lambda: bide.kalman([], bide.LocalLevel(1, 1)), "at least one row"),
        (lambda: bide.kalman(np.ones((4, 2)), bide.LocalLevel([1, 2, 3], 1)), "2 series"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bide.BideError, match=message):
        call()
