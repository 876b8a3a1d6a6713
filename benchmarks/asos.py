"""ASOS's real A/B tests, replayed by `bide.learn`: python benchmarks/asos.py FOLDER

FOLDER holds asos_experiments.csv, the ASOS Digital Experiments Dataset (Liu and others, 2021; osf.io/64jsb).
Its rows are cumulative means. Earnings are in points: percent of what the measure brings over one horizon, so
that each test counts alike. Standard errors treat the variants of one experiment as one draw.
"""

import sys
import warnings
from pathlib import Path

import polars as pl

import bide
from bide.jobs.learn.job import mean_and_error
from bide.views.learn import TITLES

COLUMNS = {
    "by": ["experiment_id", "variant_id"],
    "time": "time_since_start",
    "mean": ["mean_c", "mean_t"],
    "count": ["count_c", "count_t"],
    "variance": ["variance_c", "variance_t"],
    "cumulative": True,
    "horizon": 365,
}
# As shares of the median test's stake: of a year's for shipping, and of a day's for running.
SHIP, RUN = 0.001, 0.001


def show(title: str, frame: pl.DataFrame, **costs: float) -> pl.DataFrame:
    fit = bide.learn(frame, **COLUMNS, **costs).row(0, named=True)
    tests = bide.learn(frame, **COLUMNS, **costs, summary=False).filter("replayed")
    families = tests["experiment_id"].rank("dense").to_numpy()
    print(
        f"\n{title}: {fit['tests']} tests ({fit['left_out']} left out), lift {fit['lift']:.2%} "
        f"({fit['lift_low']:.2%} to {fit['lift_high']:.2%}), tails {fit['tails']}. "
        f"Of {fit['replayed']} replayed, {fit['verdicts']} get a verdict, "
        f"{fit['early_verdicts']} by halfway.\n"
    )
    print("| Rule | Shipped | Days | Points a test | Against bide |\n|---|---|---|---|---|")
    points = {rule: (100 * tests[f"{rule}_earned"] / tests["stake"]).to_numpy() for rule in TITLES}
    for rule in fit["rules"]:
        own = points[rule["rule"]]
        cells = ["{:+.3f} ± {:.3f}".format(*mean_and_error(x, families)) for x in (own, own - points["bide"])]
        print(f"| {TITLES[rule['rule']]} | {rule['shipped']} | {rule['time']:.0f} | {' | '.join(cells)} |")
    return tests


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")  # they name the tests that are left out, which are counted
    data = pl.read_csv(folder / "asos_experiments.csv", infer_schema_length=None)
    for (metric,), frame in data.sort("metric_id", maintain_order=True).group_by(
        "metric_id", maintain_order=True
    ):
        try:
            stake = show(f"Metric {metric}, no costs", frame)["stake"].median()
            period = frame["time_since_start"].diff().median()
            show(
                f"Metric {metric}, costs", frame, ship_cost=SHIP * stake, run_cost=RUN * stake * period / 365
            )
        except bide.BideError as error:
            print(f"\nMetric {metric}: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
