"""Regret on simulated tests of a control and three variants: one decision, against judging each alone.

Traffic is taken to be shared evenly by the arms still running, though their rows keep their first size.
"""

import numpy as np
import polars as pl

import bide

TESTS, ARMS, DAYS, VISITORS, RATE, HORIZON, LIFT = 600, 4, 120, 20_000, 0.1, 180, 0.02
ASKED = {"time": "day", "arm": "arm", "control": "0", "successes": "orders", "trials": "visitors"}


def regret(summary: pl.DataFrame, effects: np.ndarray) -> np.ndarray:
    """For each test, as a steady effect. The first variant to be adopted is kept; of several, the largest."""
    summary = summary.sort("test", "arm")
    at = summary["crossed_at"].cast(pl.Float64).fill_null(np.inf).to_numpy().reshape(TESTS, -1)
    adopts = (summary["crossed_to"] == "adopt").fill_null(False).to_numpy().reshape(TESTS, -1)
    shown = summary["shown"].fill_null(0).to_numpy().reshape(TESTS, -1)
    winner = np.lexsort((-shown, np.where(adopts, at, np.inf)))[:, :1]
    end = np.take_along_axis(np.where(adopts, at, np.inf), winner, 1)
    days = np.arange(10 * HORIZON)
    running = days <= at[..., None]
    testing = (running * effects[..., None]).sum(1) / (running.sum(1) + 1)
    earned = np.where(days > end, np.take_along_axis(effects, winner, 1), testing)
    return np.maximum(effects.max(1), 0) - np.average(earned, 1, np.exp(-days / HORIZON))


def decided(frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """With the effect that was `shown` at each variant's first verdict."""
    asked = ASKED | {"by": by, "lift": f"{LIFT:%}", "horizon": HORIZON}
    rows = bide.stop(frame, **asked, summary=False).group_by(
        "test", "arm", crossed_at=pl.col("day").cast(pl.Float64)
    )
    shown = rows.agg(shown=pl.col("effect").last())
    return bide.stop(frame, **asked).join(shown, ["test", "arm", "crossed_at"], "left")


def main() -> None:
    rng = np.random.default_rng(0)
    effects = np.clip(rng.standard_t(3, (TESTS, ARMS - 1)) * LIFT / 1.2, -0.5, 0.5)
    test, day, arm = (x.ravel() for x in np.indices((TESTS, DAYS, ARMS)))
    orders = rng.binomial(VISITORS, RATE * (1 + np.c_[np.zeros(TESTS), effects][test, arm]))
    frame = pl.DataFrame({"test": test, "day": day, "arm": arm, "visitors": VISITORS, "orders": orders})
    pairs = pl.concat(frame.filter(pl.col("arm").is_in([0, k])).with_columns(pair=k) for k in range(1, ARMS))
    joint, alone = (
        regret(decided(frame, ["test"]), effects),
        regret(decided(pairs, ["test", "pair"]), effects),
    )
    for name, lost in {"One decision": joint, "Each alone": alone, "Difference": joint - alone}.items():
        print(f"{name}: {lost.mean():.3%} (standard error {lost.std() / TESTS**0.5:.3%})")


if __name__ == "__main__":
    main()
