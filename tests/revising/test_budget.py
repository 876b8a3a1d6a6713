"""The search for a budget's cost, on counts whose dependence on the cost is known."""

import numpy as np
import pytest

from bide.revising.budget import ratio_for

SCALES = np.exp(np.random.default_rng(0).normal(0, 1, 200))


def search(counts, allowed):
    """The ratios found from a guess of 1, and the mean number of replays."""
    replayed = []

    def revisions_at(chosen, ratio):
        replayed.extend(chosen)
        return counts(ratio / SCALES[chosen])

    ones = np.ones(len(SCALES))
    return ratio_for(revisions_at, allowed * ones, ones, 1e6 * ones) / SCALES, len(replayed) / len(SCALES)


@pytest.mark.parametrize("power", [0.3, 0.5, 1.0])
@pytest.mark.parametrize("allowed", [6, 20, 400])
def test_a_budget_is_nearly_spent_in_few_replays(allowed, power):
    def counts(ratio):
        return np.floor(allowed / ratio**power)

    ratio, replays = search(counts, allowed)
    assert (counts(ratio) <= allowed).all()
    assert (counts(ratio) >= allowed - np.sqrt(allowed)).all()
    assert replays < 6


@pytest.mark.parametrize("allowed", [0, 1, 3])
def test_a_small_budget_gets_the_least_cost_that_keeps_to_it(allowed):
    ratio, _ = search(lambda ratio: np.floor(1 / np.sqrt(ratio)), allowed)
    assert (ratio * (allowed + 1) ** 2 > 1).all()
    assert (ratio * (allowed + 1) ** 2 < 1.021).all()


def test_the_search_ends_where_no_cost_changes_the_count():
    assert (search(np.zeros_like, 10)[0] < 1e-9).all()
    assert search(lambda ratio: 50 + 0 * ratio, 10)[0] * SCALES == pytest.approx(1e6)
