"""The law of seasons: under 1% of series with none are given one, whatever their readings are like."""

import numpy as np
import pytest
from scipy import stats

import bide
from bide.filtering.auto.search import KNOT, fold
from bide.filtering.auto.seasons import normal_score

NOISES = {
    "smooth": lambda rng, shape: rng.normal(50, 5, shape),
    "sparse": lambda rng, shape: rng.poisson(2, shape) * (rng.random(shape) < 0.1) * 1.0,
    "spiky": lambda rng, shape: rng.lognormal(0, 0.3, shape) * np.where(rng.random(shape) < 0.1, 20, 1),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("train", [None, 20])
def test_noise_is_given_no_season(noise, dated, train):
    y = NOISES[noise](np.random.default_rng(0), (60, 1500))
    times = np.arange("2000-01", "2005-01", dtype="M8[M]").astype("M8[D]") if dated else None
    models = bide.track(y, switch_cost=1, times=times, train=train, pool=False).model
    assert np.mean(["season" in model for model in models]) < 0.01


@pytest.mark.parametrize("noise", NOISES)
def test_a_season_on_trial_leaves_the_estimates_alone(noise):
    y = NOISES[noise](np.random.default_rng(1), (30, 1000))
    auto, plain = (
        bide.track(y, switch_cost=1, train=10, model=bide.Auto(seasons=seasons), pool=False).estimate
        for seasons in (None, ())
    )
    assert (auto != plain).any(axis=0).mean() < 0.01


@pytest.mark.parametrize("train", [None, 24])
def test_a_season_as_large_as_the_noise_is_found_in_six_cycles(train):
    rng = np.random.default_rng(2)
    y = np.resize([1.0, -1, -1, 1, 1, 1, -1, 1, -1, -1, 1, -1], 72)[:, None] + rng.normal(size=(72, 200))
    y[40] = 1000  # a glitch does not hide it
    models = bide.track(y, switch_cost=1, train=train, pool=False).model
    assert np.mean(["season of 12 " in model for model in models]) > 0.9


def test_a_value_held_for_many_cycles_covers_the_peaks_when_shortfalls_cost_more():
    y = 100 + 30 * np.sin(np.arange(300) * np.pi / 6) + np.random.default_rng(0).normal(0, 2, 300)
    assert 110 < bide.track(y, switch_cost=1e4, over=1, under=9).held[100:].mean() < 135


@pytest.mark.parametrize("shape", [2, 10, 1000])
def test_the_normal_score_is_close_to_a_gammas_and_errs_low(shape):
    z = (stats.gamma(shape).isf(stats.norm.sf(3)) - shape) / shape**0.5
    assert 2.7 < normal_score(z, 2 / shape**0.5) < 3


def test_one_coincidence_of_spikes_proves_nothing_and_five_do():
    def score(spikes):
        errors = np.zeros(240)
        errors[: 12 * spikes : 12] = 1
        return fold(errors, np.arange(240, dtype=np.uint16) % 12, np.zeros(12, KNOT))[0]

    # By chance, they would all fall on one knot once in 12 times, and once in 20,000.
    assert score(2) < stats.norm.isf(0.01)
    assert score(5) > stats.norm.isf(0.001)


@pytest.mark.parametrize("month", range(10, 20))
def test_one_sale_is_no_season(month):
    months = np.arange("2020-01", "2022-01", dtype="datetime64[M]")
    assert "season" not in bide.track(1.0 * (np.arange(24) == month), times=months, switch_cost=1).model


@pytest.mark.parametrize("at", [5, 20, 50])
@pytest.mark.parametrize("shift", [100, -80, 1000])
def test_a_shift_neither_hides_a_season_nor_spoils_it(shift, at):
    t = np.arange(300)[:, None]
    y = 100 + 3 * np.sin(t * np.pi / 6) + np.random.default_rng(0).normal(size=(300, 10))
    plain, shifted = (bide.track(x, 1) for x in (y, y + shift * (t >= at)))
    assert all("season of 12" in model for model in shifted.model)
    errors = [np.mean((out.held[100:-1] - out.y[101:]) ** 2) for out in (plain, shifted)]
    assert errors[1] < 1.2 * errors[0]
