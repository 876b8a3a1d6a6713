"""The account of the noise: its sums against brute force, and its honesty on simulated tests."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bide
from benchmarks import honesty
from bide._checks import readonly
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.measures import RATIO, SUCCESSES, VALUES
from bide.stopping.experiment.rows import Rows, single_rows
from bide.stopping.experiment.scatter import CORRELATIONS, PERIODS, add_period
from bide.stopping.experiment.weighing import t_factor

seeded = settings(max_examples=15, derandomize=True, deadline=None)


def last_belief(learner, periods, sizes, totals):
    periods, sizes, totals = (readonly(x) for x in (periods, sizes, totals))
    rows = Rows(periods, periods, single_rows(sizes, totals), readonly([0, len(sizes)], np.int64))
    return learner.learn(np.zeros(1, learner.sums), rows, np.ones(1))[-1]


@seeded
@given(st.integers(0, 1000))
def test_correlated_periods_match_dense_least_squares(seed):
    rng, periods = np.random.default_rng(seed), np.zeros(1, PERIODS)[0]
    totals, levels, variances = rng.normal(size=9), rng.uniform(1, 2, 9), rng.uniform(1, 9, 9)
    for row in zip(totals, levels, variances, strict=True):
        add_period(periods, *row)
    lags = np.abs(np.subtract.outer(np.arange(9), np.arange(9)))
    for k, rho in enumerate(CORRELATIONS):
        covariance = rho**lags * np.sqrt(np.outer(variances, variances))
        inverse = np.linalg.inv(covariance)
        misses = totals - levels * (levels @ inverse @ totals) / (levels @ inverse @ levels)
        assert periods["whitened"]["squares"][k] == pytest.approx(misses @ inverse @ misses)
        assert periods["variance"] + periods["covariance"][k] == pytest.approx(covariance.sum())


@pytest.mark.parametrize("df", [3, 10, 100])
def test_doubt_gives_students_tail(df):
    for t in (0.5, 2, 4):
        assert t / math.sqrt(t_factor(t, df)) == pytest.approx(stats.norm.isf(stats.t.sf(t, df)), rel=0.02)


@pytest.mark.parametrize("measure", [RATIO, SUCCESSES])
def test_a_ratio_has_the_delta_methods_variance(measure):
    rng = np.random.default_rng(0)
    views = rng.integers(1, 30, (4000, 2))
    clicks = rng.binomial(views, rng.beta([1, 1.3], 5, views.shape))
    rate = clicks.sum(axis=0) / views.sum(axis=0)
    each = (clicks - rate * views).var(axis=0, ddof=1) / views.mean(axis=0) ** 2 / 4000
    plain = last_belief(EffectLearner(measure, 1.0, absolute=True), np.zeros(4000), views, clicks)
    assert plain["observed"] == pytest.approx(rate[1] - rate[0])
    assert plain["observed_variance"] == pytest.approx(each.sum(), rel=1e-3)
    relative = last_belief(EffectLearner(measure, 1.0), np.zeros(4000), views, clicks)
    slopes = 4 * rate[::-1] / rate.sum() ** 2
    assert relative["observed_variance"] == pytest.approx(slopes**2 @ each, rel=1e-3)


@seeded
@given(st.integers(0, 1000), st.sampled_from([1, 5]), st.sampled_from([0, 1e9]))
def test_neither_row_order_nor_an_offset_matters(seed, each, offset):
    rng, learner = np.random.default_rng(seed), EffectLearner(VALUES, 1.0, absolute=True)
    periods, values = np.arange(8).repeat(each), rng.normal(size=(8 * each, 2))
    order = np.lexsort((rng.random(len(periods)), periods))
    plain = last_belief(learner, periods, np.ones_like(values), values)
    moved = last_belief(learner, periods, np.ones_like(values), values[order] + [offset, 2 * offset])
    assert moved["observed"] - offset == pytest.approx(plain["observed"], abs=1e-5)
    assert moved["observed_variance"] == pytest.approx(plain["observed_variance"], rel=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_units_that_differ_are_seldom_sure():
    rounds = np.random.default_rng(0).lognormal(2.8, 1.5, 5000).astype(int)
    assert honesty.sure(honesty.players(rounds, 500, 300), counts="rounds", **honesty.ONE_DATE) <= 0.03
    clicks = honesty.clicks(1000, 200)
    assert honesty.sure(clicks, successes="clicks", trials="views", **honesty.ONE_DATE) <= 0.03


@pytest.mark.parametrize(
    ("days", "rho", "most"), [(28, 0.5, 0.04), (28, 0.8, 0.1), (2, 0, 0.03), (4, 0, 0.03)]
)
def test_few_or_correlated_days_are_seldom_sure(days, rho, most):
    assert honesty.sure(honesty.daily_values(3000, days, 0, rho)[0], lift="10%", **honesty.VALUES) <= most


def test_segments_say_about_what_their_sum_says():
    frame, _ = honesty.segments(100, 10, 0.02)
    summed = frame.group_by("test", "day", maintain_order=True).sum()
    apart, whole = (bide.stop(x, time="day", lift="2%", **honesty.CONVERSIONS) for x in (frame, summed))
    assert ((apart["high"] - apart["low"]) / (whole["high"] - whole["low"])).median() < 1.05


@pytest.mark.parametrize(("old", "new"), [(-100, -80), (-100, -150), (100, 80), (-100, 200), (100, -200)])
def test_a_relative_effect_is_the_change_over_the_baselines_size(old, new):
    a, b = np.random.default_rng(0).normal([[old], [new]], 1, (2, 50))
    found = bide.stop(
        pl.DataFrame({"a": a, "b": b}), value=["a", "b"], lift="50%", horizon=100, cumulative=False
    )
    low, effect, high = found.select("low", "effect", "high").row(-1)
    assert effect == pytest.approx((b - a).mean() / abs(a.mean()), rel=2e-3)
    assert low < effect < high < low + 0.05


def test_a_baseline_near_zero_asks_for_an_absolute_effect():
    a, b = np.random.default_rng(0).normal([[0], [1]], 1, (2, 40))
    frame, options = (
        pl.DataFrame({"a": a, "b": b}),
        {"value": ["a", "b"], "horizon": 100, "cumulative": False},
    )
    with pytest.raises(bide.DataError, match="absolute"):
        bide.stop(frame, lift="10%", **options)
    assert bide.stop(frame, lift=1, absolute=True, **options)["decision"][-1] == "adopt"
    rare = pl.DataFrame({"a": np.zeros(40), "b": np.arange(40) == 7}, schema={"a": float, "b": float})
    assert bide.stop(rare, lift="10%", **options)["decision"][-1] == "continue"


def test_two_periods_that_happen_to_agree_prove_nothing():
    rng, tests = np.random.default_rng(0), 4000
    frame = pl.DataFrame({"test": np.arange(tests).repeat(2), "day": [0, 1] * tests, "n": 500})
    frame = frame.with_columns(a=rng.normal(500, 100, 2 * tests), b=rng.normal(500, 100, 2 * tests))
    found = bide.stop(frame, by="test", time="day", value=["a", "b"], trials="n", lift="5%", horizon=365)
    assert ((found["belief"] - 0.5).abs() > 0.49).mean() < 0.002
