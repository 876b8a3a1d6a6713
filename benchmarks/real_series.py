"""bide's cost on real series, over the best fixed deadband's: `python -m benchmarks.real_series FOLDER`.

Everything is fitted on the first third. A revision costs 0.3, 3 and 30 times the one-step error variance of
a local level, and holding costs the squared gap to the next reading.
"""

import sys
from pathlib import Path

import numpy as np

import bide
from bide.options.spec import TableSpec
from bide.prepare.selecting import guessed, select
from bide.prepare.source import Roles
from bide.revising.rivals import RULES
from bide.tables import Reading, read

COSTS = (0.3, 3, 30)
SERIES = {
    "nile.csv": [None],
    "co2_weekly.csv": [None],
    "us_macro_quarterly.csv": ["realgdp", "cpi", "tbilrate", "unemp", "infl"],
    "fed_funds_target.csv": [None],
    "nab_ec2_cpu.csv": [None],
    "nab_ec2_latency.csv": [None],
    "nab_nyc_taxi.csv": [None],
    "nab_road_travel_time.csv": [None],
    "nab_office_temperature.csv": [None],
    "texas_housing_panel.csv": ["sales Austin", "sales Houston", "median Dallas"],
    "fred_usd_eur_daily.csv": [None],
    "eia_gasoline_weekly.csv": [None],
    "air_quality_uci.csv": ["CO(GT)", "NO2(GT)", "T"],
    "bike_rentals_daily.csv": ["cnt"],
}


def load(path, column=None):
    """A series' values and times, in order. `column` may name a city after a space."""
    column, _, city = (column or "").partition(" ")
    table = read(path, Reading(missing=("-200",)))
    spec = TableSpec(where=[f"city={city}"] if city else [])
    found = {"value": column} | guessed(table, spec, [column or None], not column)
    source = select(table, spec, found["time"], Roles((found["value"],)))
    return source.groups.take(source.table.numbers(found["value"])), source.groups.take(
        source.times.stamps.to_numpy()
    )


def error_variance(y):
    """Of a local level's one-step forecasts over the first third."""
    past = y[: len(y) // 3]
    level = bide.kalman(past, bide.LocalLevel.fit(past)).mean
    return np.nanmean((past[1:] - level[:-1]) ** 2)


def ratios(y, times):
    """By cost and rule, the total over the hindsight deadband's."""
    panel = np.tile(y[:, None], len(COSTS))
    total = bide.backtest(panel, times=times, switch_cost=np.multiply(COSTS, error_variance(y))).total
    return total / total[:, [RULES.index("hindsight deadband")]]


def geometric_mean(x, axis=None):
    return np.exp(np.log(x).mean(axis))


def main(folder):
    print("| Series | Rows | Low cost | Middle | High |\n|---|--:|--:|--:|--:|")
    results = []
    for name, columns in SERIES.items():
        for column in columns:
            y, times = load(Path(folder, name), column)
            results.append(ratios(y, times))
            cells = " | ".join(f"{ratio:.2f}" for ratio in results[-1][:, 0])
            print(f"| {Path(name).stem} {column or ''} | {len(y):,} | {cells} |")
    results = np.array(results)
    print("\n| Rule | Low cost | Middle | High | All | Worst case |\n|---|--:|--:|--:|--:|--:|")
    for rule, cases in zip(RULES[:-1], np.moveaxis(results, -1, 0), strict=False):
        figures = (*geometric_mean(cases, 0), geometric_mean(cases), cases.max())
        print(f"| {rule} | {' | '.join(f'{figure:.3f}' for figure in figures)} |")
    the_rest(folder)
    level_penalty()


def the_rest(folder):
    """Every other column and city of the files that hold many series."""
    path = Path(folder, "texas_housing_panel.csv")
    cities = [f"sales {city}" for city in read(path).text("city").unique().sort()]
    macro = ["realcons", "realinv", "realgovt", "realdpi", "m1", "pop", "realint"]
    print("\n| Other series | Cases | Geometric mean | Worst | Above 1.30 |\n|---|--:|--:|--:|--:|")
    for name, columns in (("us_macro_quarterly.csv", macro), (path.name, cities)):
        loaded = (load(Path(folder, name), column) for column in columns if column not in SERIES[name])
        cases = np.array(
            [ratios(y, times)[:, 0] for y, times in loaded if np.isfinite(y[: len(y) // 3]).sum() > 12]
        )
        print(
            f"| {Path(name).stem} | {cases.size} | {geometric_mean(cases):.3f} | {cases.max():.2f} | "
            f"{(cases > 1.3).sum()} |"
        )


def level_penalty(rows=3000, count=200):
    """On simulated local levels, the automatic model's cost over the true model's."""
    print("\n| Level variance over noise | Low cost | Middle | High |\n|--:|--:|--:|--:|")
    rng = np.random.default_rng(0)
    for q in (0.01, 0.1, 1, 10):
        y = (rng.normal(size=(rows, count)) * q**0.5).cumsum(axis=0) + rng.normal(size=(rows, count))
        variance, cells = 1 + (q + (q * q + 4 * q) ** 0.5) / 2, []
        for cost in COSTS:
            auto, true = (
                bide.backtest(y, switch_cost=cost * variance, model=model).totals["bide"]
                for model in (None, bide.LocalLevel(q, 1))
            )
            cells.append(f"{auto / true:.3f}")
        print(f"| {q:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
