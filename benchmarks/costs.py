"""Does weighing the costs pay? Simulated tests of ASOS's sizes, then the time to a verdict on the real ones.

Usage: python benchmarks/costs.py FOLDER, which holds asos_experiments.csv.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import bide

TESTS, DAYS = 1500, 270
HORIZON = 365
SHIP, RUN = 20_000, 150  # in money, with a conversion worth 1: two weeks of a small team, and an hour a day
SCALE, LARGEST = 0.001, 0.2  # effects are Student's t with 1 degree of freedom, as ASOS's are
STAKES = {"lift": 0.0018, "horizon": HORIZON}
COSTS = {"worth": 1, "ship_cost": SHIP, "run_cost": RUN}
DAY = np.arange(1, DAYS + 1)


def real_tests(folder: Path) -> pl.DataFrame:
    table = pl.read_csv(folder / "asos_experiments.csv", infer_schema_length=None).filter(metric_id=1)
    test = pl.concat_str("experiment_id", "variant_id", separator="/")
    return table.with_columns(test=test, day="time_since_start").drop_nulls().sort("test", "day")


def first(ends: np.ndarray, adopts: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each test's length, which is at most `last`, and whether it then adopts."""
    at = (ends | (last <= DAY)).argmax(axis=1)
    return at + 1, adopts[np.arange(TESTS), at]


def usual_rules(old: np.ndarray, new: np.ndarray, visitors: np.ndarray, planned: np.ndarray) -> dict:
    n = visitors * DAY
    a, b = old.cumsum(axis=1) / n, new.cumsum(axis=1) / n
    variance = (a * (1 - a) + b * (1 - b)) / n
    z, pays = (b - a) / np.sqrt(variance), (b - a) * 2 * visitors * HORIZON > SHIP
    mixed = (0.006 * a) ** 2 / variance  # the normal that fits ASOS's effects best
    sure = z**2 * mixed / (1 + mixed) - np.log1p(mixed) > 2 * np.log(20)
    clear = np.abs(z) > 1.96
    return {
        "5% test at the planned end": first(np.zeros_like(clear), z > 1.96, planned),
        "Peek daily, ship if p < 0.05": first(clear, z > 1.96, planned),
        "Peek daily, at the end ship if positive": first(clear, z > 0, planned),
        "Peek daily, ship if the estimate pays": first(clear, pays, planned),
        "Peek daily for a 95% chance to win": first(np.abs(z) > 1.645, z > 1.645, planned),
        "One week, ship if the estimate pays": first(np.zeros_like(clear), pays, np.array(7)),
        "Always-valid test (mSPRT)": first(sure, sure & (z > 0), planned),
        "mSPRT, ship if the estimate pays": first(sure, pays, planned),
    }


def simulated(real: pl.DataFrame) -> None:
    rng = np.random.default_rng(0)
    sizes = real.group_by("test", maintain_order=True).last().select("day", "count_c", "mean_c").to_numpy()
    length, count, rate = sizes[rng.integers(len(sizes), size=TESTS)].T[:, :, None]
    planned, visitors = np.ceil(length), (count / length).astype(int)
    effect = np.clip(SCALE * rng.standard_t(1, (TESTS, 1)), -LARGEST, LARGEST)
    old, new = (rng.binomial(visitors, p, (TESTS, DAYS)) for p in (rate, rate * (1 + effect)))
    table = pl.DataFrame(
        {
            "test": np.repeat(np.arange(TESTS), DAYS),
            "day": np.tile(DAY, TESTS),
            "visitors": np.repeat(visitors, DAYS),
            "old": old.ravel(),
            "new": new.ravel(),
        }
    )
    columns = {"by": "test", "time": "day", "successes": ["old", "new"], "trials": "visitors"}
    rows = bide.stop(table, **columns, **STAKES, **COSTS, cumulative=False, summary=False)
    ends, adopts = (
        rows["decision"].is_in(words).fill_null(False).to_numpy().reshape(TESTS, DAYS)
        for words in (["stop", "adopt"], ["adopt"])
    )
    rules = {"bide": first(ends, adopts, np.array(DAYS))} | usual_rules(old, new, visitors, planned)

    daily = (2 * visitors * rate * effect).ravel()  # what adopting adds, in money
    regrets = {}
    for name, (days, adopted) in rules.items():
        later = np.exp(-days / HORIZON)
        earned = (1 - later) * HORIZON * (daily / 2 - RUN) + later * adopted * (daily * HORIZON - SHIP)
        regrets[name] = np.maximum(daily * HORIZON - SHIP, 0) - earned
    print("| Rule | Regret a test | bide's over it (s.e.) | Median days | Within twice the plan |")
    print("|---|--:|--:|--:|--:|")
    for name, regret in regrets.items():
        days, ratio = rules[name][0], regrets["bide"].mean() / regret.mean()
        error = (regrets["bide"] - ratio * regret).std() / regret.mean() / TESTS**0.5
        within = np.mean(days <= 2 * planned.ravel())
        against = f"{ratio:.2f} ({error:.2f})"
        print(f"| {name} | {regret.mean():,.0f} | {against} | {np.median(days):g} | {within:.0%} |")

    early = bide.stop(table.filter(pl.col("day") <= 7), **columns, **STAKES, **COSTS, cumulative=False)
    given = 7 + early["time_to_verdict"].to_numpy()
    days = rules["bide"][0]
    on_time = (days <= given)[days > 7]
    print(f"\nOf {len(on_time)} open on day 7, {on_time.mean():.0%} ended by the day given.")


def replayed(real: pl.DataFrame, name: str, costs: dict) -> None:
    """Only tests that ran past the day given can be scored, whether or not they had a verdict before it."""
    columns = {figure: [f"{figure}_c", f"{figure}_t"] for figure in ("mean", "count", "variance")}
    asked = {"by": "test", "time": "day", "cumulative": True, **columns, **STAKES, **costs}
    rows = bide.stop(real, **asked, summary=False)
    for day in (7, 14):
        early = bide.stop(real.filter(pl.col("day") <= day), **asked).filter(decision="continue")
        dates = early.select("test", due=pl.col("time") + pl.col("time_to_verdict"))
        later = rows.join(dates, on="test").filter(pl.col("day") > day)
        ended = (pl.col("decision") != "continue") & (pl.col("day") <= pl.col("due"))
        tests = later.group_by("test").agg(ended=ended.any(), passed=(pl.col("day") >= pl.col("due")).any())
        hits = tests.filter("passed")["ended"]
        print(f"Real, {name}, on day {day}: {hits.sum()} of {len(hits)} ended by the day given.")


def main() -> None:
    warnings.filterwarnings("ignore", category=UserWarning)
    real = real_tests(Path(sys.argv[1]))
    simulated(real)
    replayed(real, "no costs", {})
    replayed(real, "with costs", COSTS | {"run_cost": f"{RUN}/1"})


if __name__ == "__main__":
    main()
