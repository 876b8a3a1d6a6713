"""How often bide finds a season that is not there, and one that is: `python -m benchmarks.shuffled FOLDER`.

Shuffling a series keeps its spikes and zeros and destroys any season. A season counts if it has any weight
in the forecasts made at the last row, which is stricter than being named in the model's description.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.catalogues import panel
from benchmarks.real_series import SERIES, load

DATES = {"none": None, "months": "1mo", "weeks": "1w", "days": "1d", "hours": "1h"}


class Counted(bide.Auto):
    """The automatic model, described only by whether it uses a season."""

    def describe(self, memory):
        return np.where((memory.states["seasons"]["weight"] > 0).any(axis=1), "season", "none").tolist()


def share_with_season(y, every, train):
    """Of the columns of y, with dates at that spacing or none, and fitted on so many rows or on all."""
    rows, count = y.shape
    time = pl.int_range(rows, eager=True)
    if every:
        time = pl.select(pl.datetime(2000, 1, 1).dt.offset_by(pl.format("{}" + every[1:], time))).to_series()
    frame = pl.DataFrame(
        {"sku": np.repeat(np.arange(count), rows), "time": pl.concat([time] * count), "y": y.T.ravel()}
    )
    options = {"by": "sku", "time": "time", "value": "y", "summary": True, "pool": False}
    models = bide.track(frame, switch_cost=1, train=train, model=Counted(), **options)["model"]
    return models.str.contains("season").mean()


def report(name, y, dates):
    shares = [share_with_season(y, DATES[d], train) for d in ("none", dates) for train in (None, len(y) // 3)]
    cells = " | ".join(f"{share:.1%}" for share in shares)
    print(f"| {name} | {len(y):,} | {y.shape[1]:,} | {dates} | {cells} |", flush=True)


def shuffles(series, rows, count, rng):
    """Columns of so many rows, each a stretch of one of the series, shuffled."""
    series = [y for y in series if len(y) >= rows]
    stretches = (series[i % len(series)] for i in range(count))
    return np.column_stack([rng.permutation(y[rng.integers(len(y) - rows + 1) :][:rows]) for y in stretches])


def seasonal(period, cycles, size, count, rng):
    """Simulated: a random pattern whose SD is `size` times the noise's, on a slow random walk."""
    shape = (period * cycles, count)
    pattern = rng.normal(size=(period, count))
    pattern = size * (pattern - pattern.mean(axis=0)) / pattern.std(axis=0)
    return np.tile(pattern, (cycles, 1)) + rng.normal(size=shape) + rng.normal(0, 0.1, shape).cumsum(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--series", type=int, default=4000, help="Shuffles of each short kind.")
    asked, rng = parser.parse_args(), np.random.default_rng(0)
    heading = "| Rows | Series | Dates | Undated | Undated, trained on a third | Dated | Dated, on a third |"
    rule = "|---|--:|--:|---|--:|--:|--:|--:|"
    print(f"| Shuffled {heading}\n{rule}")
    kinds = {"car_parts": (51, "months"), "hospital": (84, "months"), "m3": (120, "months")}
    for name, (rows, dates) in (kinds | {"orange_juice": (100, "weeks")}).items():
        frame = panel(name, asked.folder, "tuning", 300)
        series = [part["units"].to_numpy() for part in frame.partition_by("sku")]
        for length in (24, rows):
            report(name, shuffles(series, length, asked.series, rng), dates)
    series = [load(Path(asked.folder, name), column)[0] for name in SERIES for column in SERIES[name]]
    for rows, dates, fewer in ((200, "days", 1), (1000, "days", 4), (4000, "hours", 8)):
        report("long real series", shuffles(series, rows, asked.series // fewer, rng), dates)
    print(f"\n| Simulated season, over noise {heading}\n{rule}")
    for period, dates in ((12, "months"), (7, "days"), (24, "hours")):
        for size, cycles in ((2, 3), (1, 3), (1, 6), (0.5, 12)):
            report(f"{period} steps, {size}", seasonal(period, cycles, size, 300, rng), dates)


if __name__ == "__main__":
    main()
