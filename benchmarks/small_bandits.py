"""Exact regrets on small Bernoulli bandits that are pulled in batches. Nothing here comes from bide.

Each arm's chance is drawn from Beta(a, b). After the last review, every rule keeps the arm that looks best.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import integrate, stats


class Case(NamedTuple):
    arms: int
    a: float
    b: float
    batch: int  # trials a review
    horizon: float  # in reviews
    reviews: int

    @property
    def delta(self):
        return math.exp(-1 / self.horizon)

    def mean(self, size, wins):
        return (self.a + wins) / (self.a + self.b + size)

    def with_hindsight(self):
        law = stats.beta(self.a, self.b)
        return integrate.quad(lambda x: 1 - law.cdf(x) ** self.arms, 0, 1)[0]


def least_regret(case):
    """By a dynamic programme over every way to split every batch. It knows the true prior."""
    splits = itertools.product(range(case.batch + 1), repeat=case.arms)
    splits = [split for split in splits if sum(split) == case.batch]

    def means(sizes):
        wins = np.ix_(*(np.arange(n + 1) for n in sizes))
        return [case.mean(n, won) for n, won in zip(sizes, wins, strict=True)]

    def value(sizes):
        """An array with an axis for each arm's wins. Arms are alike, so one order of them is solved."""
        return solved(tuple(sorted(sizes))).transpose(np.argsort(np.argsort(sizes)))

    @cache
    def solved(sizes):
        if sum(sizes) == case.batch * case.reviews:
            return np.max(np.broadcast_arrays(*means(sizes)), axis=0)
        return np.max([worth(sizes, split) for split in splits], axis=0)

    def worth(sizes, split):
        later = value(np.add(sizes, split))
        for arm, pulls in enumerate(split):
            later = later.swapaxes(arm, -1)
            for n in reversed(range(sizes[arm], sizes[arm] + pulls)):
                p = case.mean(n, np.arange(n + 1))
                later = p * later[..., 1:] + (1 - p) * later[..., :-1]
            later = later.swapaxes(arm, -1)
        now = sum(pulls * mean for pulls, mean in zip(split, means(sizes), strict=True)) / case.batch
        return (1 - case.delta) * now + case.delta * later

    return case.with_hindsight() - value((0,) * case.arms).item()


def regret_of(rule, case):
    """Over every history. `rule(size, wins)` has a row for each history, and gives shares of the batch."""
    size = wins = np.zeros((1, case.arms), int)
    chance, earned = np.ones(1), 0.0
    for t in range(case.reviews):
        pulls = whole_trials(rule(size, wins), case.batch)
        paid = (pulls * case.mean(size, wins)).sum(axis=1) / case.batch
        earned += (1 - case.delta) * case.delta**t * (chance @ paid)
        size, wins, chance = _next_histories(case, size, wins, chance, pulls)
    earned += case.delta**case.reviews * (chance @ case.mean(size, wins).max(axis=1))
    return case.with_hindsight() - earned


def whole_trials(shares, batch):
    """Round down, and give what is left to the largest remainders."""
    pulls = np.floor(shares * batch).astype(int)
    rank = np.argsort(np.argsort(pulls - shares * batch, axis=1), axis=1)
    return pulls + (rank < batch - pulls.sum(axis=1, keepdims=True))


def _next_histories(case, size, wins, chance, pulls):
    for arm in range(case.arms):
        source, won = np.nonzero(np.arange(case.batch + 1) <= pulls[:, [arm]])
        size, wins, pulls = size[source], wins[source], pulls[source]
        a, b = case.a + wins[:, arm], case.b + size[:, arm] - wins[:, arm]
        chance = chance[source] * stats.betabinom.pmf(won, pulls[:, arm], a, b)
        size[:, arm] += pulls[:, arm]
        wins[:, arm] += won
    key = np.ravel_multi_index((*size.T, *wins.T), (size.max() + 1,) * 2 * case.arms)
    _, first, same = np.unique(key, return_index=True, return_inverse=True)
    return size[first], wins[first], np.bincount(same, chance)
