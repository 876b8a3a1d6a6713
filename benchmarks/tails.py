"""Are the interval and the stated chance right at the verdict, whatever the effects' tails? All simulated."""

import warnings

import numpy as np
import polars as pl

import bide

TESTS, DAYS = 5000, 120
BASELINE = 0.1
TAILS = (1.5, "normal")
CHANCES = [0.6, 0.7, 0.8, 0.9, 0.97]  # between the bins in which the stated chance is checked


def simulate(effects: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """Daily orders on a large shop's traffic: about 200,000 visitors an arm, varying from test to test."""
    visitors = np.repeat(rng.lognormal(np.log(200_000), 1, TESTS).astype(int), DAYS)
    return pl.DataFrame(
        {
            "test": np.repeat(np.arange(TESTS), DAYS),
            "day": np.tile(np.arange(DAYS), TESTS),
            "visitors": visitors,
            "old": rng.binomial(visitors, BASELINE),
            "new": rng.binomial(visitors, BASELINE * (1 + np.repeat(effects, DAYS))),
        }
    )


def score(table: pl.DataFrame, effects: np.ndarray, tails: float | str) -> str:
    """At each test's first verdict. --lift is the size that two in three effects are within."""
    rows = bide.stop(
        table,
        by="test",
        time="day",
        successes=["old", "new"],
        trials="visitors",
        lift=np.quantile(np.abs(effects), 2 / 3),
        tails=tails,
        horizon=365,
        cumulative=False,
    )
    verdicts = rows.filter(pl.col("decision") != "continue").unique("test", keep="first")
    truth, belief = effects[verdicts["test"]], verdicts["belief"].to_numpy()
    covered = (verdicts["low"].to_numpy() <= truth) & (truth <= verdicts["high"].to_numpy())
    stated, right = np.maximum(belief, 1 - belief), (belief > 0.5) == (truth > 0)
    bins = np.digitize(stated, CHANCES)
    gap = np.abs(np.bincount(bins, stated - right)).sum() / len(bins)
    shares = (len(verdicts) / TESTS, covered.mean(), stated.mean(), right.mean())
    return " | ".join([*(f"{share:.1%}" for share in shares), f"{100 * gap:.1f}"])


def main() -> None:
    warnings.filterwarnings("ignore", ".*[Ww]arning")  # the normal prior warns of each large effect
    rng = np.random.default_rng(0)
    worlds = {
        "t, 1 degree of freedom, scale 0.1%": np.clip(0.001 * rng.standard_t(1, TESTS), -0.5, 0.5),
        "normal, SD 0.18%": rng.normal(0, 0.0018, TESTS),
    }
    print(f"| Effects | `--tails` | Verdict in {DAYS} days | Covered | Stated | Right | Gap by bin, points |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, effects in worlds.items():
        table = simulate(effects, rng)
        for tails in TAILS:
            print(f"| {name} | {tails} | {score(table, effects, tails)} |")


if __name__ == "__main__":
    main()
