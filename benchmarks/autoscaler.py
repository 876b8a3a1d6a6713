"""bide against the hindsight autoscaler: `python -m benchmarks.autoscaler FILE...`.

Each CSV file has `timestamp` and `value` columns, and `host` if it holds several series. A shortfall costs 9
times a surplus, and a revision 1, 10 and 50 times the SD of the training rows' differences. bide has its
default settings, trains on the first third and is scored on the rest. The autoscaler has the headroom,
window and tolerance that prove best on the scored rows of each series, at each cost.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bide
from benchmarks.real_series import geometric_mean
from bide.revising.rivals import AUTOSCALER

MULTIPLES = (1, 10, 50)


def ratios(rows):
    """bide's cost over the autoscaler's on one series, at each cost of a revision."""
    y, times = rows["value"].to_numpy(float), pd.to_datetime(rows["timestamp"]).to_numpy()
    sd = np.diff(y[: len(y) // 3]).std()
    tests = (bide.backtest(y, times=times, switch_cost=k * sd, over=1, under=9) for k in MULTIPLES)
    return [test.totals["bide"] / test.totals[AUTOSCALER] for test in tests]


def main(paths):
    print("| File | Series |", *(f"{k} SD |" for k in MULTIPLES), "All | Worst |")
    print("|---|" + "--:|" * (len(MULTIPLES) + 3))
    for path in map(Path, paths):
        table = pd.read_csv(path)
        hosts = [rows for _, rows in table.groupby("host")] if "host" in table else [table]
        cases = np.array([ratios(rows) for rows in hosts])
        figures = (*map(geometric_mean, cases.T), geometric_mean(cases), cases.max())
        print(f"| {path.name} | {len(hosts)} |", *(f"{figure:.3f} |" for figure in figures))


if __name__ == "__main__":
    main(sys.argv[1:])
