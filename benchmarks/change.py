"""Experiments that change, all simulated: `python -m benchmarks.change [arms|variants|sales|choose|spend]`.

The comparison is `may_change=0`, which takes the truth to be fixed.
"""

import sys
import warnings
from datetime import date, timedelta
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import bide
from benchmarks.honesty import table
from benchmarks.many_arms import ARMS, BATCH, CLICKS, HORIZON, LIFT, REVIEWS, thompson
from benchmarks.small_bandits import whole_trials

RUNS = 1000
DAILY = {"by": "test", "time": "day", "cumulative": False}
TYPES = {"successes": "won", "trials": "n", "good": "5%", "bad": "2%", "safe": "4%", "horizon": 180, **DAILY}
PAYOFFS = {"value": "y", "good": 1, "bad": -1, "safe": 0, "horizon": 180, **DAILY}
AB = {"successes": ["a", "b"], "trials": "n", "lift": "5%", "horizon": 365, **DAILY}


def show(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---|" + "--:|" * (len(header) - 1))
    for name, *figures in rows:
        print(f"| {name} | {' | '.join(x if isinstance(x, str) else f'{x:.1%}' for x in figures)} |")


def arm(good, noise, seed=0):
    """From whether each run is good on each day. A `noise` over 10 is a number of visitors."""
    rng, day = np.random.default_rng(seed), np.arange(good.shape[1])
    if noise > 10:
        return table(day=day, n=noise, won=rng.binomial(noise, np.where(good, 0.05, 0.02))), TYPES
    return table(day=day, y=rng.normal(np.where(good, 1, -1), noise)), PAYOFFS


def decisions(frame, options, **more):
    path = bide.stop(frame, **options, summary=False, **more)["decision"]
    return path.to_numpy().reshape(frame["test"].n_unique(), -1)


def first(done):
    return np.where(done.any(axis=1), done.argmax(axis=1), done.shape[1])


def dies(noise, at, runs=RUNS, **more):
    """The share that are told to stop within 20 periods of turning bad."""
    frame, options = arm(np.tile(np.arange(at + 20) < at, (runs, 1)), noise)
    return (decisions(frame, options, **more)[:, at:] == "stop").any(axis=1).mean()


def steady_arm(noise, days, runs=4 * RUNS):
    """The share said to have changed at the end, and the regret over that of a rule that never looks."""
    good = np.tile(np.arange(runs)[:, None] % 2 == 0, days)
    frame, options = arm(good, noise)
    gain, loss = (0.01, 0.02) if options is TYPES else (1, 1)
    regrets = []
    for more in ({}, {"may_change": 0}):
        at = first(decisions(frame, options, **more) == "stop")
        left = np.exp(-(at + 1) / 180)
        regrets.append(np.where(good[:, 0], gain * left * (at < days), loss * (1 - left)).mean())
    return bide.stop(frame, **options)["changed_at"].is_not_null().mean(), regrets[0] / regrets[1] - 1


def arms():
    noises = {"200 visitors": 200, "1,000 visitors": 1000, "10,000 visitors": 10_000}
    noises |= {"Values, noise 0.5": 0.5, "Values, noise 1": 1, "Values, noise 2": 2}
    header = [
        "Stopped within 20 periods",
        "Bad from 10",
        "From 30",
        "From 120",
        "From 400",
        "From 120, never looking",
    ]
    rows = [
        (name, *(dies(noise, at) for at in (10, 30, 120, 400)), dies(noise, 120, may_change=0))
        for name, noise in noises.items()
    ]
    show(header, rows)
    header = ["Steady arms", "Said to change, 30 periods", "Rise in regret", "180 periods", "Rise in regret"]
    show(header, [(name, *steady_arm(noise, 30), *steady_arm(noise, 180)) for name, noise in noises.items()])


def conversions(effects, visitors, wobble=0.0, seed=0):
    """Conversions near 5%, with a weekly swing that the arms share and perhaps a daily one of their own."""
    rng, days = np.random.default_rng(seed), effects.shape[1]
    rate = 0.05 * np.resize([1, 1, 0.9, 1, 1.1, 1.3, 1.2], days)
    a, b = (
        rng.binomial(visitors, rate * x * rng.lognormal(0, wobble, effects.shape)) for x in (1, 1 + effects)
    )
    return table(day=np.arange(days), n=visitors, a=a, b=b)


def ending(start, end, pace, visitors, days=35, runs=RUNS, **more):
    """The verdicts at a deadline, on an effect that moves from `start` to `end` with a time constant."""
    effects = np.tile(end + (start - end) * np.exp(-np.arange(days) / pace), (runs, 1))
    return bide.stop(conversions(effects, visitors), **AB, deadline=days, **more)["decision"]


def steady_test(visitors, wobble, days=35, runs=4 * RUNS):
    effects = np.random.default_rng(1).normal(0, 0.05, runs)
    frame, regrets = conversions(np.tile(effects[:, None], days), visitors, wobble), []
    for more in ({}, {"may_change": 0}):
        path = decisions(frame, AB, deadline=days, **more)
        at = np.minimum(first(path != "continue"), days - 1)
        left, adopted = np.exp(-(at + 1) / 365), path[np.arange(runs), at] == "adopt"
        regrets.append(np.mean(np.maximum(effects, 0) - effects * ((1 - left) / 2 + left * adopted)))
    return bide.stop(frame, **AB)["changed_at"].is_not_null().mean(), regrets[0] / regrets[1] - 1


def variants():
    rows = []
    for visitors in (10_000, 60_000, 400_000):
        for start, end, pace in ((0.3, 0.03, 4), (0.15, 0.03, 5), (0.3, 0.05, 8), (0.1, 0.02, 3)):
            shares = [
                (ending(sign * start, -sign * end, pace, visitors, **more) == wrong).mean()
                for sign, wrong in ((1, "adopt"), (-1, "stop"))
                for more in ({}, {"may_change": 0})
            ]
            rows.append((f"{visitors:,}: {start:.0%} to -{end:.0%}, pace {pace}", *shares))
    show(
        [
            "Visitors an arm a day",
            "Novelty adopted",
            "Never looking",
            "Slow starter stopped",
            "Never looking",
        ],
        rows,
    )
    cases = [(visitors, wobble) for visitors in (2000, 60_000) for wobble in (0, 0.05, 0.2)]
    rows = [
        (f"{visitors:,}, wobble {wobble:.0%}", *steady_test(visitors, wobble)) for visitors, wobble in cases
    ]
    show(["Steady tests", "Said to change", "Rise in regret"], rows)


def net_of_cost(mean, sale, days, runs=RUNS):
    """The day on which each run is first told to stop. It spends about 100 a day."""
    rng = np.random.default_rng(0)
    profit = sale * rng.poisson((mean + 100) / sale, (runs, days)) - rng.normal(100, 13, (runs, days))
    options = {"value": "y", "good": 60, "bad": -50, "safe": 0, "horizon": 180, **DAILY}
    return first(decisions(table(day=np.arange(days), y=profit), options) == "stop")


def sales():
    rows = []
    for sale in (400, 1150, 2500):
        good, bad, none = (net_of_cost(mean, sale, 90) for mean in (60, -50, -100))
        rows.append(
            (
                f"{sale:,}",
                (good < 7).mean(),
                (good < 28).mean(),
                (bad < 90).mean(),
                f"{np.median(none) + 1:.0f}",
            )
        )
    show(
        ["One sale brings", "Good, stopped in a week", "In four", "Bad, in 90 days", "Day, with no sale"],
        rows,
    )


def played(rule, pay, tests, arms, days):
    """Each day's shares. `pay` gives a day's sizes and totals for some shares, and `rule` the next shares."""
    shares = [np.full((tests, arms), 1 / arms)]
    for day in range(days - 1):
        shares.append(rule(day, *pay(day, shares[-1])))
    return np.array(shares)


class Nightly:
    """`choose` on each day's rows, with saved state."""

    def __init__(self, **options):
        self.options, self.folder = options, TemporaryDirectory()

    def __call__(self, day, size, total):
        test, arm = np.indices(size.shape).reshape(2, -1)
        rows = pl.DataFrame({"test": test, "arm": arm, "n": size.ravel(), "x": total.ravel()})
        rows = rows.with_columns(day=date(2026, 1, 1) + timedelta(day))
        state = f"{self.folder.name}/state.parquet"
        self.last = bide.choose(rows, arm="arm", trials="n", state=state, **DAILY, **self.options)
        self.last = self.last.sort("test", pl.col("arm").cast(int))
        return self.last["share"].fill_null(1 / size.shape[1]).to_numpy().reshape(size.shape)


class Thompson:
    def __init__(self, kept):
        self.kept, self.size, self.wins, self.rng = kept, 0, 0, np.random.default_rng(1)

    def __call__(self, day, size, wins):
        self.size, self.wins = self.kept * self.size + size, self.kept * self.wins + wins
        return thompson(self.size, self.wins, self.rng)


def clicks_lost(rule, chances, batch, weights):
    """`chances` are by day, test and arm."""
    rng = np.random.default_rng(2)

    def pay(day, shares):
        size = whole_trials(shares, batch)
        return size, rng.binomial(size, chances[day])

    shares = played(rule, pay, *chances.shape[1:], len(chances))
    return np.average(
        (1 - (shares * chances).sum(axis=2) / chances.max(axis=2)).mean(axis=1), weights=weights
    )


def choose(tests=400, days=70):
    start = 0.02 * np.exp(0.25 * np.random.default_rng(0).standard_normal((tests, 4)))
    best, day, rows = start == start.max(axis=1, keepdims=True), np.arange(days)[:, None, None], []
    for name, batch, left in (
        ("The best halves on day 30, 6,000 a day", 6000, np.where(day < 30, 1, 0.5)),
        ("The best halves on day 15, 2,000 a day", 2000, np.where(day < 15, 1, 0.5)),
        ("The best halves on day 50, 30,000 a day", 30_000, np.where(day < 50, 1, 0.5)),
        ("The best loses 2% a day, 6,000 a day", 6000, 0.98**day),
        ("Nothing changes, 6,000 a day", 6000, 1 + 0 * day),
    ):
        ours = Nightly(successes="x", lift="25%", horizon="90d")
        rules = ours, Nightly(**ours.options, may_change=0), Thompson(0.9), Thompson(1)
        lost = [clicks_lost(rule, start * np.where(best, left, 1), batch, None) for rule in rules]
        said = ours.last.group_by("test").agg(pl.col("changed_at").count() > 0)["changed_at"].mean()
        rows.append((name, *lost, f"{lost[0] / lost[2]:.2f}", said))
    rivals = ["Never looking", "Thompson, forgetting", "Thompson", "bide over forgetting"]
    show(["Clicks lost", "bide", *rivals, "Said to change"], rows)

    chances = np.tile(
        CLICKS * np.exp(LIFT * np.random.default_rng(0).standard_normal((1000, ARMS))), (REVIEWS, 1, 1)
    )
    ours, weights = (
        Nightly(successes="x", lift=LIFT, horizon=f"{HORIZON}d"),
        np.exp(-np.arange(REVIEWS) / HORIZON),
    )
    lost = [clicks_lost(rule, chances, BATCH, weights) for rule in (ours, Thompson(1))]
    show(
        ["Clicks lost", "bide", "Thompson", "Ratio"],
        [("Steady headlines", *lost, f"{lost[0] / lost[1]:.2f}")],
    )


def revenue_lost(b, noise, tests=400, days=70, budget=3000):
    """By bide and by an even split, against the best split; and bide's last answer."""
    rng = np.random.default_rng(0)
    a = 3 * np.exp(0.4 * rng.standard_normal((tests, 4)))

    def pay(day, shares):
        spend = np.round(shares * budget, 2)
        # Sales come in lumps, so that a quarter of the budget brings a revenue that is off by `noise`.
        lump = 3 * budget / 4 * noise**2
        mean = a * budget / 4 * (4 * spend / budget) ** b * rng.lognormal(0, 0.1, (tests, 1))
        return spend, lump * rng.poisson(mean / lump)

    ours = Nightly(value="x", lift="40%", horizon="90d")
    shares = played(ours, pay, tests, 4, days)
    most = np.linalg.norm(a, 1 / (1 - b) if b < 1 else np.inf, axis=1)
    return *(np.mean(1 - (a * x**b).sum(axis=-1) / most) for x in (shares, 1 / 4)), ours.last


def spend():
    rows = []
    for b, noise in ((0.4, 0.1), (0.6, 0.1), (0.6, 0.25), (0.8, 0.1), (0.8, 0.25), (1, 0.1), (1, 0.25)):
        ours, even, last = revenue_lost(b, noise)
        said = last.group_by("test").agg(pl.col("changed_at").count() > 0)["changed_at"].mean()
        found = f"{last['elasticity'].median():.2f}", (last["elasticity"] < 1).mean(), said
        rows.append((f"Elasticity {b}, noise {noise:.0%}", ours, even, f"{ours / even:.2f}", *found))
    show(
        [
            "Revenue lost",
            "bide",
            "Even split",
            "Ratio",
            "Elasticity found",
            "Said to diminish",
            "Said to change",
        ],
        rows,
    )


PARTS = {part.__name__: part for part in (arms, variants, sales, choose, spend)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
