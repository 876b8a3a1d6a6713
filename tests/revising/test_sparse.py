"""What the automatic model makes of blips and of sparse demand. All the data are simulated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bide
from bide.filtering.series import Series

SEEDS = st.integers(0, 10**6)
PLAIN = bide.Auto(seasons=(), log=False)


def noise(seed, rows):
    """Bounded, so that it has no outliers of its own."""
    return np.random.default_rng(seed).uniform(-1, 1, rows)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([-500, -10, 10, 500]), st.integers(1, 2), st.sampled_from([2, 30]))
def test_blips_of_one_or_two_rows_are_not_chased(seed, size, length, cost):
    """A second row is hedged where its error dwarfs the cost, so there the cost is larger."""
    y, cost = noise(seed, 160), max(cost, (length - 1) * size**2 / 2)
    for start in (60, 120):
        y[start : start + length] += size
    assert abs(bide.track(y, switch_cost=cost, model=PLAIN, train=50).held[50:]).max() < 1.5


@settings(max_examples=20)
@given(SEEDS)
def test_a_first_shift_is_hedged_at_its_second_reading_followed_at_its_third_and_later_ones_sooner(seed):
    level = np.repeat([0.0, 40, 0, 40, 0, 40], 50)
    held = bide.track(level + noise(seed, 300), switch_cost=5, model=PLAIN, train=40).held
    assert_allclose(held[[50, 51, 52, 250]], [0, 20, 40, 40], atol=5)


@pytest.mark.parametrize("chance", [0.1, 0.4])
def test_steady_sparse_demand_costs_little_more_than_its_true_mean(chance):
    rng = np.random.default_rng(0)
    y = 1.0 * rng.geometric(0.4, (300, 100)) * (rng.random((300, 100)) < chance)
    out = bide.track(y, switch_cost=3 * y.var(), model=PLAIN, train=100)
    cost = ((out.held[100:-1] - y[101:]) ** 2).sum() + 3 * y.var() * out.revised[100:].sum()
    assert cost < 1.06 * ((chance / 0.4 - y[101:]) ** 2).sum()
    assert out.estimate[-1].mean() == pytest.approx(chance / 0.4, rel=0.1)


@pytest.mark.parametrize("quiet", [30, 90])
def test_an_ordinary_sale_after_a_quiet_spell_is_no_outlier(quiet):
    y = np.r_[np.resize([0, 0, 4, 0, 0, 0, 0, 5, 0], 27), np.zeros(quiet), 5]
    assert not bide.track(y, switch_cost=1, model=PLAIN).set_aside
    assert bide.track(np.r_[y[:-1], 500], switch_cost=1, model=PLAIN).set_aside


def test_a_product_that_stops_selling_goes_to_zero_and_can_come_back():
    selling = np.resize([2, 0, 3, 1, 0, 0, 4], 21)
    estimate = bide.track(np.r_[selling, np.zeros(20), selling], switch_cost=1, model=PLAIN).estimate
    assert estimate[40] < 0.02 * selling.mean()
    assert estimate[-1] == pytest.approx(selling.mean(), rel=0.4)


def test_a_launch_is_not_taken_for_sparse_demand():
    y = np.r_[np.zeros(30), 100 + noise(0, 20)]
    assert_allclose(bide.track(y, switch_cost=5, model=PLAIN).held[32:], 100, rtol=0.03)


def test_a_day_of_closing_is_a_season_and_not_sparse_demand():
    y = (100 + noise(0, 210)) * (np.arange(210) % 7 != 6)
    held = bide.track(y, switch_cost=1, model=bide.Auto(seasons=(7,))).held
    assert_allclose(held[140:-1], y[141:], atol=5)


@settings(max_examples=20)
@given(SEEDS, st.sampled_from([2.0**-20, 1024]))
def test_sparse_demand_does_not_depend_on_its_unit(seed, unit):
    y = np.random.default_rng(seed).poisson(0.5, 60)
    scaled = bide.track(y * unit, switch_cost=unit**2, model=PLAIN)
    assert_allclose(scaled.estimate / unit, bide.track(y, switch_cost=1, model=PLAIN).estimate, atol=1e-9)


def test_state_saved_before_sparse_demand_was_learnt_carries_on():
    series = Series.from_columns(np.arange(20.0))
    fields = PLAIN.save(PLAIN.start(series, series.lengths))
    new = ("demand", "signed", "repeated", "pairs", "sparseness", "lump")
    old = {name: column for name, column in fields.items() if not any(word in name for word in new)}
    restored = PLAIN.save(PLAIN.restore(old, 1))
    assert len(old) < len(fields)
    assert all(restored[name] == 0 for name in fields.keys() - old.keys())
