"""--forecast, --cover and calendar peaks: `python -m benchmarks.planning FOLDER [PART...]`.

The folder holds hospital_monthly.csv. Every other series is simulated.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.series import families, row, table


def swings(rows, count, rng):
    """What a forecaster may know ahead, by name. Each has an SD of about 20."""
    t, shape = np.arange(rows)[:, None], (rows, count)
    starts = np.vstack([np.zeros((3, count)), (rng.random(shape) < 0.05).cumsum(0)])
    return {
        "weekends": np.where(t % 7 < 5, 0, 45) + np.zeros(shape),
        "a cycle of 30": 28 * np.sin(2 * np.pi * (t / 30 + rng.random(count))),
        "promotions of 3 rows": 55 * (starts[3:] > starts[:-3]),
        "a new plan each row": rng.normal(0, 20, shape),
        "none": np.zeros(shape),
    }


def forecast_table(known, horizon, rng):
    """Rolling forecasts of a slow walk plus the `known` swings, with a row for each cutoff and step."""
    rows, count = known.shape
    y, level = 200 + known + rng.normal(0, 1, known.shape).cumsum(0) + rng.normal(0, 5, known.shape), [200]
    for t in range(rows):
        level.append(level[-1] + 0.18 * (y[t] - known[t] - level[-1]))
    series, made, ahead = (x.ravel() for x in np.indices((count, rows - horizon, horizon)))
    time = made + ahead + 1
    forecast = np.array(level[1:])[made, series] + known[time, series]
    return pl.DataFrame({"id": series, "ds": time, "cutoff": made, "f": forecast, "y": y[time, series]})


def best_deadband(forecasts, y, cost):
    """The least total of any one width, in hindsight, when the forecast is of the next reading."""
    widths = np.geomspace(0.1, 300, 120)[:, None]
    held, total = forecasts[0] + 0 * widths, np.zeros(len(widths))
    for forecast, reading in zip(forecasts, y, strict=True):
        moves = abs(forecast - held) > widths
        held = np.where(moves, forecast, held)
        total += (cost * moves + (held - reading) ** 2).sum(axis=1)
    return total.min()


def over_deadband(frame, cost):
    out = bide.track(frame, cost, by="id", time="ds", made="cutoff", forecast="f", value="y")
    first = frame.filter(pl.col("ds") == pl.col("cutoff") + 1)
    count = first["id"].n_unique()
    forecasts, y, held = (x.to_numpy().reshape(count, -1).T for x in (first["f"], first["y"], out["held"]))
    return (((held - y) ** 2).sum() + cost * out["revised"].sum()) / best_deadband(forecasts, y, cost)


def forecasts(folder):
    costs, rng = (300, 1000, 3000, 10_000), np.random.default_rng(0)
    table("The forecaster knows of", *(f"Revision {cost:,}" for cost in costs), "All")
    for name, known in swings(428, 60, rng).items():
        frame = forecast_table(known, 28, rng)
        ratios = [over_deadband(frame, cost) for cost in costs]
        row(name, *(f"{ratio:.2f}" for ratio in (*ratios, np.exp(np.log(ratios).mean()))))


def stock_outs(y, steps, first, **terms):
    """The share of totals over the next `steps` rows that pass the value held."""
    held = bide.track(y, cover=steps, train=first, **terms).held
    sums = np.cumsum(y, axis=0)
    return ((sums[steps:] - sums[:-steps]) > held[:-steps])[first:].mean()


def cover(folder):
    unders, rng = (4, 9, 19), np.random.default_rng(4)
    table("Stock-outs", "Rows covered", *(f"Under {under}: {1 / (1 + under):.0%}" for under in unders))
    panels = families(400, 150, 4) | {"counts": rng.poisson(20, (400, 150)) * 1.0}
    cases = [(name, panels[name], steps, 130) for name in panels for steps in (3, 14)]
    hospital = pl.read_csv(Path(folder) / "hospital_monthly.csv")
    y = hospital.pivot(hospital.columns[0], index=hospital.columns[1]).to_numpy()[:, 1:].astype(float)
    for name, y, steps, first in [*cases, *(("hospital_monthly.csv", y, steps, 28) for steps in (2, 3, 6))]:
        shares = [stock_outs(y, steps, first, switch_cost=20, over=1, under=under) for under in unders]
        row(name, steps, *(f"{share:.1%}" for share in shares))


def peaks(folder):
    """A level of 100 and noise of 5. The figure is the mean value published just before the next peak."""
    table("A peak of 400", "Seen twice", "Three times", "Six times")
    rng = np.random.default_rng(5)
    kinds = {
        "The week of 25 December": (7, lambda d: (date(d.year, 12, 25) - d).days in range(7)),
        "The first day of the month": (1, lambda d: d.day == 1),
        "The last day of the month": (1, lambda d: (d + timedelta(1)).day == 1),
    }
    for name, (step, is_peak) in kinds.items():
        days = [date(2015, 1, 5) + timedelta(step * k) for k in range(450)]
        peak, cells = np.array([is_peak(day) for day in days]), []
        for seen in (2, 3, 6):
            rows = np.flatnonzero(peak)[seen]
            y = rng.normal(100, 5, (rows, 50)) + 300 * peak[:rows, None]
            cells.append(f"{bide.track(y, 200, times=days[:rows], pool=False).estimate[-1].mean():.0f}")
        row(name, *cells)


PARTS = {part.__name__: part for part in (forecasts, cover, peaks)}

if __name__ == "__main__":
    for asked in sys.argv[2:] or PARTS:
        PARTS[asked](sys.argv[1])
