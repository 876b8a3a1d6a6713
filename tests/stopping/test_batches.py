"""Splitting a batch of trials among many arms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks import many_arms, small_bandits
from bide import gittins
from bide.stopping.indices.batches import SLICES, ArmTotals, SplitTerms, allocate

TERMS = SplitTerms(lift=0.3, review=100, horizon=5000)
# Each arm's trials, average and variance. The first has some trials.
arm = st.tuples(st.sampled_from([0, 1, 30, 400, 10**6]), st.floats(-1, 1), st.floats(0.5, 20))
rows = st.lists(arm, max_size=6).map(lambda rest: np.array([(50, 0.1, 4.0), *rest]))
safes = st.none() | st.floats(-1, 2)


def arms_of(*tests):
    size, average, variance = np.vstack(tests).astype(float).T
    return ArmTotals(np.cumsum([0, *map(len, tests)]), size, size * average, variance)


def assert_same(got, expected):
    for name in got._fields:
        assert_allclose(getattr(got, name) * 1.0, getattr(expected, name) * 1.0, atol=1e-6, err_msg=name)


def dense_posterior(arms, lift):
    """One Gaussian solve. With a flat prior on the average, only differences from it are penalised."""
    count = len(arms.size)
    cov = np.linalg.inv((np.eye(count) - 1 / count) / lift**2 + np.diag(arms.size / arms.variance))
    return cov @ (arms.total / arms.variance), cov


@given(rows)
def test_beliefs_match_a_dense_solve(rows):
    got = allocate(arms_of(rows), TERMS)
    mean, cov = dense_posterior(arms_of(rows), TERMS.lift)
    assert_allclose(got.estimate, mean, atol=1e-8)
    assert_allclose(got.standard_error**2, np.diag(cov), rtol=1e-7)
    drawn = np.random.default_rng(0).multivariate_normal(mean, cov, 100_000, method="cholesky")
    assert_allclose(got.best, np.bincount(drawn.argmax(axis=1), minlength=len(rows)) / len(drawn), atol=0.01)


@given(rows.filter(lambda rows: len(rows) > 1))
def test_the_better_of_two_arms_has_a_closed_form(rows):
    mean, cov = dense_posterior(arms_of(rows[:2]), TERMS.lift)
    gap = np.array([1, -1])
    expected = stats.norm.cdf(gap @ mean / math.sqrt(gap @ cov @ gap))
    assert allocate(arms_of(rows[:2]), TERMS).best[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("horizon", [70, 1500])
@pytest.mark.parametrize("size", [1, 7, 19, 300, 10**4, 10**6])
def test_the_table_matches_the_index_solved_afresh(size, horizon):
    got = allocate(arms_of([(size, 0, 4)]), TERMS._replace(horizon=horizon))
    pull = TERMS.review / SLICES
    assert got.index == pytest.approx(
        gittins.normal(0, 4 / size, 4 / pull, math.exp(-pull / horizon)), rel=0.02
    )


@given(rows, safes)
def test_shares_match_slices_handed_out_one_by_one(rows, safe):
    got, slices = allocate(arms_of(rows), TERMS._replace(safe=safe)), 200
    # Alone in a test, an arm is not shrunk, so its index can be read off for any number of trials.
    sizes = (rows[:, 2] / got.standard_error**2)[:, None] + np.arange(slices) * TERMS.review / slices
    variance = np.repeat(rows[:, 2], slices)
    alone = ArmTotals(
        np.arange(sizes.size + 1), sizes.ravel(), (sizes * got.estimate[:, None]).ravel(), variance
    )
    index = allocate(alone, TERMS).index.reshape(sizes.shape)
    taken = np.zeros(len(rows), int)
    for _ in range(slices):
        bids = index[np.arange(len(rows)), taken]
        taken[bids.argmax()] += safe is None or bids.max() > safe
    assert_allclose(got.share, taken / slices, atol=len(rows) / slices)
    assert got.share.sum() == pytest.approx(
        taken.sum() / slices, abs=len(rows) / slices * (safe is not None) + 1e-9
    )


@given(rows, safes, st.sampled_from([1e-9, -1.0, 3.0, -1e9]), st.floats(-100, 100))
def test_order_units_and_direction_do_not_matter(rows, safe, scale, shift):
    expected = allocate(arms_of(rows), TERMS._replace(safe=safe))
    moved = (rows[::-1] + np.array([0, shift, 0])) * [1, scale, scale**2]
    safe = None if safe is None else (safe + shift) * scale
    got = allocate(
        arms_of(moved), TERMS._replace(lift=0.3 * abs(scale), safe=safe, lower_is_better=scale < 0)
    )
    got = got._replace(
        estimate=got.estimate / scale - shift,
        standard_error=got.standard_error / abs(scale),
        index=got.index / scale - shift,
    )
    assert_same(got._make(x[::-1] for x in got), expected)


@given(rows, rows)
def test_tests_do_not_affect_each_other(first, second):
    terms = SplitTerms(lift=[0.3, 2], review=[100, 7], horizon=[5000, 70], safe=[0.2, -1])
    got = allocate(arms_of(first, second), terms)
    assert_same(got._make(x[len(first) :] for x in got), allocate(arms_of(second), SplitTerms(2, 7, 70, -1)))


@given(rows, st.sampled_from([0, 1, 1e12]))
def test_equal_arms_get_equal_shares(rows, noise):
    got = allocate(arms_of(np.repeat(rows * [1, 1, noise], 2, axis=0)), TERMS)
    assert (got.share[::2] == got.share[1::2]).all()
    assert got.share.sum() == pytest.approx(1)
    assert got.best.sum() == pytest.approx(1)
    assert not got.drop[got.share > 0].any()


def test_a_test_with_no_trials_is_split_evenly():
    got = allocate(arms_of([(0, 0, 1), (0, 0, 9)]), TERMS._replace(safe=100))
    assert_allclose([got.share, got.best], 0.5)
    assert np.isnan([got.estimate, got.index]).all()
    assert not got.drop.any()


def test_only_hopeless_arms_are_dropped():
    arms = arms_of([(400, 1, 4), (400, 0.75, 4), (400, 0, 4), (0, 0, 4)])
    assert allocate(arms, TERMS).drop.tolist() == [False, False, True, False]
    beaten = allocate(arms, TERMS._replace(safe=3))
    assert beaten.drop.all()
    assert not beaten.share.any()


@pytest.mark.parametrize(
    "case", [small_bandits.Case(2, 2, 2, 4, 5, 15), small_bandits.Case(3, 1, 1, 3, 3, 8)]
)
def test_regret_is_near_the_optimum(case):
    regret = small_bandits.regret_of(many_arms.small_rule(case), case)
    assert 1 <= regret / small_bandits.least_regret(case) <= 1.1
