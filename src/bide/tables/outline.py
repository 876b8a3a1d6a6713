"""A pivot table in compact form, where a heading's subtotal stands in the same column as its rows."""

import numpy as np
import polars as pl

from bide._checks import Floats

MOST_ROWS = 100_000  # pivot tables are summaries, so a longer table is not searched


def is_outline(labels: pl.Series, x: Floats) -> bool:
    """Whether the table is all headings, each the sum of the rows under it, and those rows' labels recur."""
    sums, headings = np.cumsum(np.abs(x)), [0]
    while (at := headings[-1]) < len(x):
        target = sums[at] + abs(x[at])
        end = int(np.searchsorted(sums, target * (1 + 1e-9), "right"))
        if end - at < 3 or not np.isclose(sums[end - 1], target, rtol=1e-9):
            return False
        headings.append(end)
    tops = labels.gather(headings[:-1])
    members = labels.filter(~labels.is_in(tops.implode()))
    return (
        len(tops) > 1
        and len(members) == len(x) - len(tops)
        and members.is_duplicated().sum() > len(members) / 2
    )
