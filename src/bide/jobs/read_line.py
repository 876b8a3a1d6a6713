"""The line in which every run says what it read."""

import numpy as np

from bide.jobs.groups import Groups
from bide.tables import Table, Times


def read_line(table: Table, what: str, times: Times | None, groups: Groups, missing: int) -> str:
    """Rows, span, spacing, missing values and anything skipped. `times` is None without a time column."""
    parts = [f"Read {len(table):,} row{'s' * (len(table) != 1)} of {what} from {table.source}"]
    if groups.keys.width:
        parts.append(f"{len(groups):,} groups" if len(groups) > 1 else f"one group, {groups.name(0)}")
    if times is None:
        parts.append("no time column, so in the order given")
    else:
        sample = groups.between(0, 1000)
        gaps = np.sort(sample.spacing(sample.take(times.values)))
        spacing = gaps[max(np.isfinite(gaps).sum() - 1, 0) // 2]
        span = f"{times.label(int(times.values.argmin()))} to {times.label(int(times.values.argmax()))}"
        parts.append(f"{span}, usually {times.describe(spacing)} apart" if np.isfinite(spacing) else span)
    parts.append(f"{missing:,} missing" if missing else "none missing")
    return "; ".join([*parts, *(note.rstrip(".") for note in table.notes)]) + "."


def counted_before(rows: int, new: int) -> str:
    return (
        f" Earlier runs had counted {rows - new:,} of these rows; {new:,} {'is' if new == 1 else 'are'} new."
        if new < rows
        else ""
    )
