"""How honest `stop` is about noise: `python -m benchmarks.honesty [FOLDER]`.

All data is simulated, except that a FOLDER which holds cookie_cats.csv adds random splits of its players.
`--lift` is wide where there is no effect, since a narrow prior would hide an error in the noise.
Where there are effects they are normal, and so is the prior.
"""

import math
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import bide

DAILY = {"by": "test", "horizon": 365, "cumulative": False}
CONVERSIONS = {"successes": ["a", "b"], "trials": "n", **DAILY}
VALUES = {"value": ["a", "b"], **DAILY}
ONE_DATE = {"time": "day", "arm": "arm", "control": "A", "lift": "50%", **DAILY}


def table(**columns):
    """From arrays whose first axis is the test."""
    arrays = np.broadcast_arrays(*columns.values())
    test = np.arange(len(arrays[0])).repeat(arrays[0][0].size)
    return pl.DataFrame({"test": test} | {name: x.ravel() for name, x in zip(columns, arrays, strict=True)})


def simulated_tests(tests, days, effect_sd, overdispersion, seed=0):
    """Daily conversions with a weekday swing that the arms share, and a daily wobble of each arm's own."""
    rng = np.random.default_rng(seed)
    effects, week = rng.normal(0, effect_sd, (tests, 1)), np.resize([1, 1, 0.9, 1, 1.1, 1.4, 1.3], days)
    visitors = rng.poisson(20_000 * week, (tests, days))
    rate = 0.05 * week * rng.lognormal(0, 0.1, (tests, days))
    a, b = (
        rng.binomial(visitors, rate * lift * rng.lognormal(0, overdispersion, rate.shape))
        for lift in (1, 1 + effects)
    )
    return table(n=visitors, a=a, b=b), effects[:, 0]


def daily_values(tests, days, effect_sd, correlation, seed=0):
    """One value a day for each arm, about 100, whose noise of 3 follows the day before's."""
    rng = np.random.default_rng(seed)
    effects, noise = rng.normal(0, effect_sd, (tests, 1)), rng.normal(0, 3, (2, tests, days))
    for day in range(1, days):
        noise[..., day] = correlation * noise[..., day - 1] + math.sqrt(1 - correlation**2) * noise[..., day]
    return table(a=100 + noise[0], b=100 * (1 + effects) + noise[1]), effects[:, 0]


def segments(tests, days, effect_sd, seed=0):
    """Four rows a day for each arm, whose rates differ tenfold."""
    rng = np.random.default_rng(seed)
    effects, rates = rng.normal(0, effect_sd, (tests, 1, 1)), np.array([0.01, 0.03, 0.06, 0.1])
    n = rng.poisson(5000, (tests, days, 4))
    a, b = rng.binomial(n, rates), rng.binomial(n, rates * (1 + effects))
    return table(day=np.arange(days)[:, None], n=n, a=a, b=b), effects.ravel()


def arms(rng, *shape):
    return np.where(rng.random(shape) < 0.5, "A", "B")


def players(rounds, tests, each=1000):
    rng = np.random.default_rng(0)
    return table(day=1, arm=arms(rng, tests, each), rounds=rng.choice(rounds, (tests, each)))


def clicks(tests, users=500):
    """Users differ in how much they view, and in how readily they click."""
    rng = np.random.default_rng(0)
    views = np.ceil(rng.lognormal(2, 1, (tests, users))).astype(int)
    clicked = rng.binomial(views, rng.beta(1, 9, views.shape))
    return table(day=1, arm=arms(rng, tests, users), views=views, clicks=clicked)


def returning(tests, users=200, visits=5):
    """Each user has a level of their own, and comes back on several days."""
    rng = np.random.default_rng(0)
    spend = rng.normal(20, 3, (tests, users, 1)) + rng.normal(0, 3, (tests, users, visits))
    day = rng.integers(0, 14, spend.shape)
    return table(day=day, user=np.arange(users)[:, None], arm=arms(rng, tests, users, 1), spend=spend)


def sure(frame, **options):
    """The share of tests that end 99% sure, either way."""
    return ((bide.stop(frame, **options)["belief"] - 0.5).abs() > 0.49).mean()


def calibration_gap(frame, effects, **options):
    """The widest gap between a stated chance and how often it came true, over tenths of the chance."""
    belief = bide.stop(frame, **options)["belief"].to_numpy()
    stated, right = np.maximum(belief, 1 - belief), (belief > 0.5) == (effects > 0)
    tenth = np.minimum(stated * 10, 9).astype(int)
    gaps = [(stated - right)[tenth == k].mean() for k in range(5, 10) if (tenth == k).sum() > 1000]
    return max(gaps, key=abs)


def regret(frame, effects, **options):
    """The discounted payoff lost by acting on the first verdict. After the last day, the belief decides."""
    path = bide.stop(frame, summary=False, **options)
    days = frame["day"].n_unique() if "day" in frame else len(frame) // len(effects)
    verdict, belief = (
        path[name].to_numpy().reshape(len(effects), days, -1)[..., -1] for name in ("decision", "belief")
    )
    done = verdict != "continue"
    done[:, -1] = True
    at = done.argmax(axis=1)
    later = np.exp(-(at + 1) / options["horizon"])
    adopts = belief[np.arange(len(at)), at] > 0.5
    return np.mean(np.maximum(effects, 0) - effects * ((1 - later) / 2 + later * adopts))


def no_effect(folder):
    rounds = {"simulated": np.random.default_rng(0).lognormal(2.8, 1.5, 50_000).astype(int)}
    if folder:
        rounds["cookie_cats.csv"] = pl.read_csv(Path(folder, "cookie_cats.csv"))["sum_gamerounds"].to_numpy()
    for name, counts in rounds.items():
        yield f"Counts, a row a player ({name})", sure(players(counts, 1000), counts="rounds", **ONE_DATE)
    yield "Clicks over views, on one date", sure(clicks(2000), successes="clicks", trials="views", **ONE_DATE)
    yield "The same users on several rows", sure(returning(1000), value="spend", unit="user", **ONE_DATE)
    for correlation in (0, 0.5, 0.8):
        frame, _ = daily_values(10_000, 28, 0, correlation)
        yield f"28 days, correlated {correlation}", sure(frame, lift="10%", **VALUES)


def main(folder=None):
    warnings.simplefilter("ignore", UserWarning)
    print("| No true effect | 99% sure |\n|---|--:|")
    for name, share in no_effect(folder):
        print(f"| {name} | {share:.1%} |")

    print("\n| Data | Days | A/A tests 99% sure | Worst stated less actual, in points |\n|---|--:|--:|--:|")
    kinds = [(f"Conversions, wobble {w:.0%}", simulated_tests, w, CONVERSIONS) for w in (0, 0.05, 0.2)]
    for name, simulate, setting, options in [*kinds, ("Values", daily_values, 0, VALUES)]:
        for days in (2, 3, 7, 28):
            share = sure(simulate(5000, days, 0, setting)[0], lift="10%", **options)
            gap = calibration_gap(
                *simulate(15_000, days, 0.03, setting), lift="3%", tails="normal", **options
            )
            print(f"| {name} | {days} | {share:.1%} | {100 * gap:+.1f} |")

    print("\n| Clean data | Effects | Regret, in percent of the baseline |\n|---|--:|--:|")
    for lift in (0.01, 0.03):
        for name, data, options in (
            ("Conversions", simulated_tests(3000, 90, lift, 0), CONVERSIONS),
            ("Values", daily_values(3000, 90, lift, 0), VALUES),
            ("Conversions by segment", segments(1000, 90, lift), CONVERSIONS | {"time": "day"}),
        ):
            print(
                f"| {name} | {lift:.0%} | {100 * regret(*data, lift=lift, tails='normal', **options):.4f} |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
