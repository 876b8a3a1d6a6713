"""Regret of `choose`'s rule on simulated tests with many arms: `python -m benchmarks.many_arms`.

The tests are like Upworthy's tests of headlines. Regret is the discounted share of clicks lost against
showing the best arm from the start. Every rule meets the same arms and the same random numbers.
"""

from functools import partial

import numba
import numpy as np
from scipy import stats

from benchmarks.small_bandits import Case, least_regret, regret_of, whole_trials
from bide.stopping.indices.batches import ArmTotals, SplitTerms, split

TESTS, ARMS = 1500, 5
CLICKS, LIFT = 0.015, 0.275  # the usual chance of a click, and the SD of its logarithm within a test
BATCH, HORIZON = 1000, 100  # impressions a review, and reviews
REVIEWS = 3 * HORIZON  # after which each rule's last split is kept
SMALL = (
    Case(arms=2, a=1, b=1, batch=2, horizon=10, reviews=40),
    Case(arms=2, a=4, b=4, batch=6, horizon=6, reviews=24),
    Case(arms=2, a=4, b=36, batch=12, horizon=4, reviews=14),
    Case(arms=3, a=1, b=1, batch=3, horizon=4, reviews=14),
    Case(arms=3, a=3, b=9, batch=4, horizon=3, reviews=11),
)


def solve(size, wins, lift, batch, horizon):
    """A row is a test. Its pooled rate gives the noise, and turns a relative lift into a chance."""
    tests, arms = size.shape
    rate = (wins.sum(axis=1) + 0.5) / (size.sum(axis=1) + 1)
    data = ArmTotals(
        np.arange(tests + 1) * arms, size.ravel(), wins.ravel(), np.repeat(rate * (1 - rate), arms)
    )
    return data.starts, split(data, SplitTerms(lift(rate), batch, batch * horizon))


def by_index(size, wins, lift=LIFT):
    return solve(size, wins, lambda rate: lift * rate, BATCH, HORIZON)[1].share.reshape(size.shape)


def thompson(size, wins, rng, draws=10):
    """From uniform priors, with a fresh draw for each tenth of a batch."""
    drawn = rng.beta(wins + 1, size - wins + 1, (draws, *size.shape))
    return (drawn == drawn.max(axis=2, keepdims=True)).mean(axis=0)


@numba.vectorize
def binomial(n, p, luck):
    """By inversion, so that rules that show an arm about as often see about the same clicks."""
    k, term = 0, (1 - p) ** n
    while luck > term and k < n:
        luck -= term
        term *= (n - k) / (k + 1) * p / (1 - p)
        k += 1
    return k


def play(rule):
    """Yields, for each review and test, the regret of the rule's split and of the arm with most clicks."""
    rng = np.random.default_rng(0)
    chances = CLICKS * np.exp(LIFT * rng.standard_normal((TESTS, ARMS)))
    lost = 1 - chances / chances.max(axis=1, keepdims=True)
    size, wins = np.zeros((2, TESTS, ARMS), int)
    for _ in range(REVIEWS):
        shown = whole_trials(rule(size, wins), BATCH)
        yield (shown * lost).sum(axis=1) / BATCH, lost[np.arange(TESTS), wins.argmax(axis=1)]
        size += shown
        wins += binomial(shown, chances, rng.random(size.shape))


def regrets(rule):
    remaining = np.exp(-np.arange(REVIEWS) / HORIZON)
    return -np.diff(remaining, append=0) @ np.array([lost for lost, _ in play(rule)])


def best_test_then_roll():
    """An even split, then the leader for good, at the length that is best in hindsight."""
    testing, rolled = np.array(list(play(lambda size, _: np.full(size.shape, 1 / ARMS)))).swapaxes(0, 1)
    remaining = np.exp(-np.arange(REVIEWS) / HORIZON)[:, None]
    by_length = (1 - remaining) * testing + remaining * rolled
    return by_length[by_length.mean(axis=1).argmin()]


def small_rule(case):
    """Told how far apart the arms are, but not where they lie."""
    lift = stats.beta(case.a, case.b).std()
    return lambda size, wins: solve(size, wins, lambda _: lift, case.batch, case.horizon)[1].share.reshape(
        size.shape
    )


def main():
    results = {
        "bide": regrets(by_index),
        "Thompson sampling": regrets(partial(thompson, rng=np.random.default_rng(1))),
        "best test-then-roll": best_test_then_roll(),
        "bide, --lift a third": regrets(partial(by_index, lift=LIFT / 3)),
        "bide, --lift tripled": regrets(partial(by_index, lift=LIFT * 3)),
    }
    print("| Rule | Regret | bide's over it |\n|---|--:|--:|")
    for rule, regret in results.items():
        ratio = results["bide"].mean() / regret.mean()
        error = stats.sem(results["bide"] - ratio * regret) / regret.mean()
        print(f"| {rule} | {regret.mean():.4f} ± {stats.sem(regret):.4f} | {ratio:.2f} ± {error:.2f} |")
    print("\n| Arms | Prior | Batch | Horizon, in reviews | Least regret | bide's over it |")
    print("|--:|---|--:|--:|--:|--:|")
    for case in SMALL:
        least = least_regret(case)
        print(
            f"| {case.arms} | Beta({case.a}, {case.b}) | {case.batch} | {case.horizon} | {least:.4f} "
            f"| {regret_of(small_rule(case), case) / least:.3f} |"
        )


if __name__ == "__main__":
    main()
