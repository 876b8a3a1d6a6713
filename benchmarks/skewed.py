"""Two types on simulated skewed, tiny and bursty samples: `python -m benchmarks.skewed`."""

import math
from itertools import product

import numpy as np

from bide._checks import readonly
from bide.stopping.bandit.odds import belief_of
from bide.stopping.experiment.measures import EVENTS, VALUES
from bide.stopping.experiment.rows import Rows, single_rows
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.stopping.experiment.two_types.learner import TypeLearner

DAYS, USERS = 28, 50
BUYING = {"good": 0.036, "bad": 0.024, "safe": 0.03}  # a purchase averages 100


def spend(rng, arms, buying, skew):
    """By arm, day and user. `skew` is the standard deviation of the logarithm of an amount."""
    bought = rng.random((arms, DAYS, USERS)) < buying
    values = np.zeros(bought.shape)
    values[bought] = rng.lognormal(math.log(100) - skew**2 / 2, skew, bought.sum())
    return values


def learnt(learner, times, totals, starts):
    """The belief after each row."""
    times, totals = readonly(times), readonly(totals[:, None])
    squares = readonly(totals**2 if learner.measure.timed else 0 * totals)
    rows = Rows(times, times, single_rows(1, totals, squares), readonly(starts, np.int64))
    return learner.learn(np.zeros(len(starts) - 1, learner.sums), rows, np.ones(len(starts) - 1))


def daily_beliefs(values, good, bad, sigma=0.0):
    """The belief at the end of each day, from values by arm, day and row."""
    days, starts = np.indices(values.shape)[1].ravel(), np.arange(len(values) + 1) * values[0].size
    beliefs = learnt(TypeLearner(VALUES, good, bad, sigma=sigma), days, values.ravel(), starts)
    return beliefs.reshape(values.shape)[:, :, -1].copy()


def final_chance(values, good, bad):
    return belief_of(daily_beliefs(values, good, bad)["log_odds"][:, -1])


def stopped(kind, skew, daily, known, arms=1000):
    """The share of arms of this kind that are told to stop on any day."""
    values = spend(np.random.default_rng(0), arms, BUYING[kind], skew)
    users = USERS if daily else 1
    good, bad, safe = (100 * share * users for share in BUYING.values())
    sigma = 100 * math.sqrt(users * (BUYING[kind] * math.exp(skew**2) - BUYING[kind] ** 2)) if known else 0.0
    beliefs = daily_beliefs(values.sum(axis=2, keepdims=True) if daily else values, good, bad, sigma).ravel()
    actions = TypeDecider(VALUES, good, bad, safe, 365.0).decide(beliefs, np.ones(len(beliefs))).action
    return (actions.reshape(arms, DAYS) < 0).any(axis=1).mean()


def tiny(rows, noise, arms=4000):
    """Beliefs after a few normal values, and whether each arm is good."""
    good = np.arange(arms) % 2 == 0
    values = np.random.default_rng(1).normal(np.where(good, 1, -1)[:, None, None], noise, (arms, rows, 1))
    return final_chance(values, 1.0, -1.0), good


def purchases(skew, arms=2000):
    """Beliefs after all the days' totals, and whether each arm is good."""
    good = np.arange(arms) % 2 == 0
    buying = np.where(good, BUYING["good"], BUYING["bad"])[:, None, None]
    totals = spend(np.random.default_rng(2), arms, buying, skew).sum(axis=2, keepdims=True)
    return final_chance(totals, 180.0, 120.0), good


def ruled_out(skew, below=0.05, arms=1000):
    """Of the arms whose belief ends so low: how many should be good, and how many are.

    The bad type sells less often, or for less, by a third or by two thirds. There are 9 to 90 sales.
    """
    rng, good, stated, wrong = np.random.default_rng(4), np.arange(arms) % 2 == 0, 0.0, 0
    paces = (0.1, 90), (0.1, 300), (0.3, 60), (1, 21), (1, 90), (4, 14)
    for rarer, bad, (sales, days) in product((False, True), (1 / 3, 2 / 3), paces):
        mean = np.where(good, 1, bad)[:, None, None]
        counts = rng.poisson(sales * (mean if rarer else 1), (arms, days, 1))
        amounts = rng.lognormal(-(skew**2) / 2, skew, (arms, days, counts.max())) * (1 if rarer else mean)
        totals = (amounts * (np.arange(counts.max()) < counts)).sum(axis=2, keepdims=True)
        low = (belief := final_chance(totals / sales, 1.0, bad)) < below
        stated, wrong = stated + belief[low].sum(), wrong + good[low].sum()
    return stated, wrong


def bursty(burst, length, arms=2000, days=20):
    """The same for logs of 6 or 4 events a day, in bursts of this mean size and length."""
    rng, good = np.random.default_rng(3), np.arange(arms) % 2 == 0
    owner = np.repeat(np.arange(arms), rng.poisson(np.where(good, 6, 4) * days / burst))
    sizes = rng.geometric(1 / burst, len(owner))
    times = np.repeat(rng.uniform(0, days, len(owner)), sizes) + rng.exponential(length, sizes.sum())
    owner = np.repeat(owner, sizes)
    # A log starts at its first event, so there is none without one. On its last row nothing happens.
    logged = np.unique(owner[times < days])
    owner = np.r_[owner[times < days], logged]
    times = np.r_[times[times < days], np.full(len(logged), days)]
    order = np.lexsort((times, owner))
    starts = np.searchsorted(owner[order], np.r_[logged, arms])
    beliefs = learnt(TypeLearner(EVENTS, 6.0, 4.0), times[order], 1.0 * (times[order] < days), starts)
    return belief_of(beliefs["log_odds"][starts[1:] - 1]), good[logged]


def calibration(belief, good, least):
    """Of the beliefs at least this sure: their number, their mean chance, and how often they are right."""
    stated = np.maximum(belief, 1 - belief)
    sure = stated >= least
    if not sure.any():
        return 0, math.nan, math.nan
    return sure.sum(), stated[sure].mean(), ((belief > 0.5) == good)[sure].mean()


def main():
    print(
        "| Rows | Skew | Good stopped | Bad stopped | Bad, noise known | Ratio |\n|---|--:|--:|--:|--:|--:|"
    )
    for daily in (False, True):
        arms = 4000 if daily else 1000
        for skew in (0.5, 1.0, 1.5):
            good, bad = (stopped(kind, skew, daily, False, arms) for kind in ("good", "bad"))
            known = stopped("bad", skew, daily, True, arms)
            ratio = bad / known if known > 0.01 else math.nan
            rows = "Days" if daily else "Users"
            print(f"| {rows} | {skew} | {good:.1%} | {bad:.1%} | {known:.1%} | {ratio:.0%} |")
    cases = {f"{rows} values, noise {noise}": tiny(rows, noise) for rows in (3, 10) for noise in (1, 2, 4)}
    cases |= {f"Purchases, skew {skew}": purchases(skew) for skew in (0.5, 1.0, 1.5)}
    for burst, length in ((1, 0.01), (5, 0.01), (25, 0.01), (25, 0.2)):
        cases[f"Bursts of {burst} over {length} days"] = bursty(burst, length)
    print("\n| Data | Over 80% | Stated | Right | Over 99% | Stated | Right |\n|---|" + "--:|" * 6)
    for name, case in cases.items():
        cells = ("{} | {:.1%} | {:.1%}".format(*calibration(*case, least)) for least in (0.8, 0.99))
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n| Skew | Good arms with a belief under 5%: expected | Found |\n|--:|--:|--:|")
    for skew in (0.0, 0.5, 1.0, 1.5):
        print("| {} | {:.0f} | {} |".format(skew, *ruled_out(skew)))


if __name__ == "__main__":
    main()
