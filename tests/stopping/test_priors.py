"""The fat-tailed prior, against plain sums over a grid of effects."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bide
from bide.stopping.experiment.priors.costly import BestRule, Charges
from bide.stopping.experiment.priors.design import FatTailedTest
from bide.stopping.experiment.priors.prior import Estimate
from bide.stopping.experiment.priors.student import StudentPrior


def free(now):
    zeros = np.zeros(len(now.observed))
    return Charges(zeros, zeros, zeros + np.inf)


def estimate(observed, variance, reviews=1.0):
    return Estimate(*np.broadcast_arrays(*np.atleast_1d(1.0 * observed, 1.0 * variance, 1.0 * reviews)))


def law(tails, lift):
    return stats.t(tails, scale=lift / stats.t.ppf(stats.norm.cdf(1), tails))


@pytest.mark.parametrize("tails", [0.5, 1, 1.5, 4, 30])
@pytest.mark.parametrize("lift", [0.03, 0.7, 20])
def test_posterior_is_bayes_rule(tails, lift):
    effects, prior = np.linspace(-25, 25, 200_000), StudentPrior(lift, tails)
    before = law(tails, lift).logpdf(effects)
    for x in (0.0, -0.4, 2.0, -3.5, 15.0):
        weights = np.exp(before - (x - effects) ** 2 / 2)
        weights /= weights.sum()
        low, high = np.interp([0.025, 0.975], np.cumsum(weights), effects)
        found, near = prior.posterior(estimate(x, 1)), 0.005 * (high - low)
        assert np.r_[found.mean, found.low, found.high] == pytest.approx(
            [weights @ effects, low, high], abs=near
        )
        assert found.positive[0] == pytest.approx(weights @ (effects > 0), abs=1e-3)
        assert prior.gain(estimate(x, 1))[0] == pytest.approx(weights @ np.maximum(effects, 0), abs=near)


def test_with_no_data_the_posterior_is_the_prior():
    found = StudentPrior(0.02, 2).posterior(estimate(0, np.inf))
    assert np.ravel(found) == pytest.approx([0, 0.5, *law(2, 0.02).interval(0.95)], rel=2e-3)


def brute_force(tails, lift, horizon, share):
    """Value iteration on the sum of unit-noise readings. By n: sums, means, and the value of going on."""
    sums, effects = np.arange(-70, 70.01, 0.125), np.sinh(np.linspace(-7.5, 7.5, 601)) * 0.03
    before = law(tails, lift).logpdf(effects) + np.log(np.gradient(effects))
    moves = np.arange(-160, 161)
    chances = stats.norm.pdf(moves * 0.125 - effects[:, None]) * 0.125
    delta, value, found = np.exp(-1 / horizon), None, {}
    for n in range(int(6 * horizon) + 12, 0, -1):
        weights = before + sums[:, None] * effects - n * effects**2 / 2
        weights = np.exp(weights - weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ effects
        testing = 0 * mean
        if value is not None:
            ahead = np.lib.stride_tricks.sliding_window_view(np.pad(value, 160, "edge"), len(moves))
            testing = (1 - delta) * share * mean + delta * ((weights @ chances) * ahead).sum(axis=1)
        value = np.maximum(testing, np.maximum(mean, 0))
        found[n] = sums, mean, testing
    return found


@pytest.mark.parametrize(
    ("tails", "lift", "horizon", "share"), [(1.5, 0.1, 30, 0.5), (3, 0.8, 8, 0.2), (1, 0.3, 1, 0.5)]
)
def test_edges_and_value_match_brute_force(tails, lift, horizon, share):
    solved, prior = brute_force(tails, lift, horizon, share), StudentPrior(lift, tails)
    for n in (1, 3, 10, 2 * horizon):
        sums, mean, testing = solved[n]
        middle = len(sums) // 2
        edges = []
        for way, gap in ((-1, testing), (1, testing - mean)):
            outside = middle + way * np.argmax(gap[middle::way] < 0)
            pair = [outside, outside - way]
            edges.append(np.interp(0, gap[pair], sums[pair]) / n)
        now = estimate(0, 1 / n, n)
        assert np.ravel(prior.observed_edges(now, 1 / horizon, share)) == pytest.approx(edges, rel=0.02)
        value = BestRule(prior, 1 / horizon, share).value(now, free(now))
        assert value[0] == pytest.approx(testing[middle], rel=0.02)


def test_a_plan_is_worth_what_following_its_rule_earns():
    prior, rng, delta = StudentPrior(0.3, 4), np.random.default_rng(1), np.exp(-1 / 20)
    effects = law(4, 0.3).ppf((np.arange(200_000) + 0.5) / 200_000)
    total, earned, length = np.zeros((3, len(effects)))
    going, n = np.arange(len(effects)), np.arange(1.0, 400)
    for t, lower, upper in zip(n, *prior.observed_edges(estimate(0, 1 / n, n), 1 / 20, 0.5), strict=True):
        earned[going] += delta ** (t - 1) * (1 - delta) * 0.5 * effects[going]
        total[going] += rng.normal(effects[going])
        length[going] = t
        x = total[going] / t
        earned[going] += delta**t * effects[going] * (x >= upper)
        going = going[(lower < x) & (x < upper)]
    test = FatTailedTest(prior, 1.0, 20, 0.5)
    assert test.value == pytest.approx(earned.mean(), rel=0.02)
    assert test.record().reviews == pytest.approx(length.mean(), rel=0.03)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([0.5, 1.5, 30]),
    st.floats(-7, 4),
    st.floats(-1.6, 10),
    st.floats(-3, 9),
    st.sampled_from([0.003, 0.5, 0.9]),
)
def test_any_test_has_edges_around_zero_and_a_posterior_in_order(tails, lift, horizon, reviews, share):
    prior, z = StudentPrior(10**lift, tails), np.array([-1e4, -6, -1, 0, 1, 6, 1e4])
    now = estimate(z * 10 ** (-reviews / 2), 10**-reviews, 10**reviews)
    found, rule = prior.posterior(now), BestRule(prior, 10**-horizon, share)
    lower, upper = rule.edges(now, free(now))
    assert np.isfinite([*found, lower, upper, rule.value(now, free(now))]).all()
    assert (lower < 0).all()
    assert (upper > 0).all()
    assert (np.diff(found.mean) > 0).all()
    assert (found.low < found.high).all()
    assert found.positive + found.positive[::-1] == pytest.approx(1)
    assert (found.positive >= 0).all()
    assert (found.positive <= 1).all()


def last_row(effect, **options):
    stopper = bide.Stopper(lift=0.1, horizon=100, absolute=True, sigma=1, **options)
    return [stopper.update((0, effect)) for _ in range(8)][-1]


def test_a_large_effect_is_believed_and_only_a_normal_prior_is_warned_of():
    fat, normal = last_row(5), last_row(5, tails="normal")
    assert fat.low < 5 < fat.high
    assert fat.warning is None
    assert normal.effect == pytest.approx(5 * 0.01 / (0.01 + 0.25))
    assert "far larger" in normal.warning
    assert fat.standard_error == normal.standard_error == pytest.approx(0.5)


@pytest.mark.parametrize("tails", [0, -1, 1000, "fat", float("nan")])
def test_bad_tails_are_refused(tails):
    with pytest.raises(bide.ModelError, match="degrees of freedom"):
        last_row(1, tails=tails)


def test_saved_state_resumes_under_other_tails(tmp_path):
    table = pl.DataFrame(
        {"day": range(8), "n": 5000, "a": 500, "b": [530, 510, 560, 490, 540, 520, 555, 505]}
    )
    options = {"time": "day", "successes": ["a", "b"], "trials": "n", "lift": "2%", "horizon": 365}
    bide.stop(table[:4], state=tmp_path / "s.json", tails="normal", summary=True, **options)
    resumed = bide.stop(table[4:], state=tmp_path / "s.json", summary=True, **options)
    assert resumed["effect"][0] == pytest.approx(bide.stop(table, summary=True, **options)["effect"][0])


def test_a_plan_needs_effects_that_have_an_average():
    with pytest.raises(bide.ModelError, match="above 1"):
        bide.plan(lift="2%", baseline=0.1, trials=4000, horizon=365, tails=1)
