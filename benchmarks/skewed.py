"""Two types on simulated skewed, tiny and bursty samples: `python -m benchmarks.skewed`."""

import math
import warnings

import numpy as np
import polars as pl

import bide

DAYS, USERS = 28, 50
BUYING = {"good": 0.036, "bad": 0.024, "safe": 0.03}  # a purchase averages 100


def spend(rng, arms, buying, skew):
    """By arm, day and user. `skew` is the standard deviation of the logarithm of an amount."""
    bought = rng.random((arms, DAYS, USERS)) < buying
    values = np.zeros(bought.shape)
    values[bought] = rng.lognormal(math.log(100) - skew**2 / 2, skew, bought.sum())
    return values


def last_rows(frame, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bide.stop(frame, by="id", **options).sort("id")


def frame_of(values):
    """From an array by arm, day and row."""
    arm, day, _ = np.indices(values.shape).reshape(3, -1)
    return pl.DataFrame({"id": arm, "day": day, "x": values.ravel()})


def stopped(kind, skew, daily, known, arms=1000):
    """The share of arms of this kind that are told to stop on any day."""
    values = spend(np.random.default_rng(0), arms, BUYING[kind], skew)
    users = USERS if daily else 1
    options = {name: 100 * share * users for name, share in BUYING.items()}
    if known:
        options["sigma"] = 100 * math.sqrt(users * (BUYING[kind] * math.exp(skew**2) - BUYING[kind] ** 2))
    frame = frame_of(values.sum(axis=2, keepdims=True) if daily else values)
    return last_rows(frame, time="day", value="x", horizon=365, **options)["crossed_at"].is_not_null().mean()


def tiny(rows, noise, arms=4000):
    """Beliefs after a few normal values, and whether each arm is good."""
    good = np.arange(arms) % 2 == 0
    values = np.random.default_rng(1).normal(np.where(good, 1, -1)[:, None, None], noise, (arms, rows, 1))
    found = last_rows(frame_of(values), time="day", value="x", good=1, bad=-1, safe=0, horizon=100)
    return found["belief"].to_numpy(), good


def purchases(skew, arms=2000):
    """Beliefs after all the days' totals, and whether each arm is good."""
    good = np.arange(arms) % 2 == 0
    buying = np.where(good, BUYING["good"], BUYING["bad"])[:, None, None]
    totals = spend(np.random.default_rng(2), arms, buying, skew).sum(axis=2, keepdims=True)
    found = last_rows(frame_of(totals), time="day", value="x", good=180, bad=120, safe=150, horizon=365)
    return found["belief"].to_numpy(), good


def bursty(burst, length, arms=2000, days=20):
    """The same for logs of 6 or 4 events a day, in bursts of this mean size and length."""
    rng, good = np.random.default_rng(3), np.arange(arms) % 2 == 0
    owner = np.repeat(np.arange(arms), rng.poisson(np.where(good, 6, 4) * days / burst))
    sizes = rng.geometric(1 / burst, len(owner))
    times = np.repeat(rng.uniform(0, days, len(owner)), sizes) + rng.exponential(length, sizes.sum())
    log = pl.DataFrame({"id": np.repeat(owner, sizes), "t": times}).filter(pl.col("t") < days).sort("id", "t")
    found = last_rows(log, events="t", good=6, bad=4, safe=5, horizon=365, until=days)
    return found["belief"].to_numpy(), good[found["id"].cast(int).to_numpy()]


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
        for skew in (0.5, 1.0, 1.5):
            good, bad = (stopped(kind, skew, daily, False) for kind in ("good", "bad"))
            known = stopped("bad", skew, daily, True)
            ratio = bad / known if known else math.nan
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


if __name__ == "__main__":
    main()
