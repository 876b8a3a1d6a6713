"""Where each series stands, as its sentences and the table of groups both show it."""

import math
from typing import Any

import numpy as np
import polars as pl

from bide._words import number
from bide.jobs.track.job import TrackResult

DECISION = pl.col("decision")
_NEGLIGIBLE = 1e-3  # of the band and of every reading but 0: a value below both is shown as 0


def as_of(result: TrackResult) -> str:
    """The words that date a verdict by the last row with an outcome, if the rows have times."""
    series = result.data.series
    read = np.flatnonzero(~np.isnan(series.shares))
    if not (result.data.time_names and read.size):
        return ""
    return f" as of {result.data.clock.label(int(read[series.times[read].argmax()]))}"


def row_of(result: TrackResult, group: int) -> dict[str, Any]:
    """A group's figures, with the size below which a value is "negligible"."""
    row = result.figures.row(group, named=True)
    sizes = np.abs(result.data.series.values[slice(*result.data.starts[group : group + 2])])
    finest = sizes[sizes > 0].min(initial=row["half_width"] or math.inf)
    known = math.isfinite(finest) and not result.spec.successes  # counts say nothing of a rate's size
    return row | {"negligible": _NEGLIGIBLE * finest if known else 0.0}


def shown(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return ""
    return "0" if abs(row[name]) < row["negligible"] else number(row[name], against=row["half_width"])


def worth_keeping(row: dict[str, Any]) -> str:
    """The values in force that are worth keeping."""
    low, high = (row[name] is not None and math.isfinite(row[name]) for name in ("keep_low", "keep_high"))
    if one_value(row):
        return f"of {shown(row, 'keep_low')} only"
    if low and high:
        return f"from {shown(row, 'keep_low')} to {shown(row, 'keep_high')}"
    if low or high:
        return f"of {shown(row, 'keep_low')} or more" if low else f"of {shown(row, 'keep_high')} or less"
    return "of any size"


def one_value(row: dict[str, Any]) -> bool:
    """Whether the range worth keeping is a single value, as far as it is shown."""
    return row["keep_low"] is not None and shown(row, "keep_low") == shown(row, "keep_high")
