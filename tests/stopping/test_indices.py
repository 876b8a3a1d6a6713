import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bide
from bide import gittins
from bide.stopping.experiment.two_types.decider import changing_type
from tests import oracles


def test_the_published_beta_table():
    table = [0.702889, 0.800056, 0.500129, 0.634633, 0.869493, 0.869860]
    assert_allclose(
        gittins.beta([1, 2, 1, 2, 10, 1], [1, 1, 2, 2, 2, 1], [0.9] * 5 + [0.99]), table, atol=5e-7
    )


@pytest.mark.parametrize(
    ("n", "factor", "shown"), [(1, 0.9, 0.23609), (1, 0.99, 0.15758), (10, 0.9, 0.41526)]
)
def test_the_published_normal_table(n, factor, shown):
    assert n * math.sqrt(1 - factor) * gittins.normal(0, 1 / n, 1, factor) == pytest.approx(shown, abs=2e-5)


def test_normal_indices_shift_scale_and_tabulate():
    assert gittins.normal(3, 4, 4, 0.9) == pytest.approx(3 + 2 * gittins.normal(0, 1, 1, 0.9))
    variances = [1, 0.5, 0.3, 0]
    assert_allclose(
        gittins.normal(0, variances, 1, 0.9), [gittins.normal(0, v, 1, 0.9) for v in variances], atol=1e-5
    )


@pytest.mark.parametrize(("shape", "rate"), [(1, 1), (0.5, 2), (6, 3)])
def test_gamma_poisson_agrees_with_brute_force(shape, rate):
    assert gittins.gamma_poisson(shape, rate, 0.8) == pytest.approx(
        oracles.gamma_poisson_index(shape, rate, 0.8, 40, 300), abs=2e-6
    )


def test_arms_of_every_kind_share_a_policy():
    arms = [
        kind(discount_factor=0.9) for kind in (gittins.BetaArm, gittins.NormalArm, gittins.GammaPoissonArm)
    ]
    policy = bide.Policy(arms)
    assert policy.choose() == 2
    for arm, payoff in enumerate((1, 0.5, 0)):
        policy.update(arm, payoff)
    wanted = [gittins.beta(2, 1, 0.9), gittins.normal(0.25, 0.5, 1, 0.9), gittins.gamma_poisson(1, 2, 0.9)]
    assert_allclose(policy.indices, wanted, atol=1e-5)


@pytest.mark.parametrize("factor", [1, -0.1, 1 - 1e-8])
def test_impossible_or_endless_indices_are_refused(factor):
    with pytest.raises(bide.ModelError, match="discount_factor"):
        gittins.beta(1, 1, factor)


def test_the_three_action_reference():
    test = bide.ABTest(lift=1, noise_var=25, horizon=180)
    assert test.value == pytest.approx(0.29540, abs=5e-6)
    assert_allclose([test.outlook(n).upper for n in (0, 7, 28)], [1.2589, 1.0456, 0.7061], atol=6e-5)
    assert_allclose(test.edges([0, 7, 28])[1], [1.2589, 1.0456, 0.7061], rtol=2e-3)
    assert [test.decision(28, m) for m in (-0.8, 0, 0.8)] == ["stop", "continue", "adopt"]


def test_the_value_rises_to_that_of_knowing_the_effect():
    outlooks = [bide.ABTest(1, 25, horizon).outlook() for horizon in (1e6, 1e7, 1e8, 1e9, 1e10)]
    assert (np.diff([*(outlook.value for outlook in outlooks), stats.norm.pdf(0)]) > 0).all()
    assert_allclose([outlook.lower / outlook.upper for outlook in outlooks], -1, atol=2e-3)


def test_the_table_of_edges_holds_for_a_review_at_every_visitor():
    test = bide.ABTest(0.02, 40, 5e9)
    assert_allclose(test.edges([0, 1e6, 1e10])[1], [test.outlook(n).upper for n in (0, 1e6, 1e10)], rtol=3e-3)


def test_an_uneven_split_agrees_with_a_grid():
    m, delta = np.linspace(-5, 5, 1001), math.exp(-1 / 10)
    V = np.maximum(m, 0)
    for n in range(74, 3, -1):
        moves = stats.norm.pdf(m - m[:, None], scale=2 / math.sqrt(n * (n + 1)))
        onward = (1 - delta) * 0.2 * m + delta * moves @ V / moves.sum(axis=1)
        V = np.maximum(np.maximum(m, 0), onward)
    going = m[onward > np.maximum(m, 0)]
    test = bide.ABTest(1, 4, 10, share=0.2)
    assert test.outlook()[:3] == pytest.approx((going[0], going[-1], V[500]), abs=0.01)
    assert test.outlook(mean=0.3).value == pytest.approx(V[530], abs=1e-4)
    assert test.record().reviews == pytest.approx(test.outlook().reviews, rel=0.03)


def test_a_changing_type_agrees_with_a_bellman_solver():
    x = np.linspace(-8, 8, 161)
    chances = [stats.norm.pdf(x, mean) * 0.1 for mean in (0.3, -0.3)]
    _, cutoff, _ = oracles.bellman_reviewed(*chances, 0.7, math.exp(-0.05), flip=-math.expm1(-0.04) / 2)
    assert 1 / (1 + math.exp(-changing_type(0.36, 0.05, 0.02, 0.7)[0])) == pytest.approx(cutoff, rel=0.02)
