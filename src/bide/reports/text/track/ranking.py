"""A catalogue's series in a table, with those that most need action first."""

from typing import Any

import polars as pl

from bide._words import number
from bide.jobs.track.job import TrackResult
from bide.reports.text.track.standing import DECISION, row_of, shown


def by_urgency(result: TrackResult) -> pl.Series:
    """The groups' numbers: revisions, the largest saving first, then failures, and the ended last."""
    ranks = {"revise": 0, "": 1, "publish": 2, "hold": 3, "ended": 4}
    # A revision with no saving is forced by a bound, and comes first.
    saving = pl.when(DECISION != "publish").then(pl.col("saving").fill_null(float("inf")))
    order = pl.arg_sort_by(
        DECISION.fill_null("").replace_strict(ranks), -saving, nulls_last=True, maintain_order=True
    )
    return result.summary.select(order).to_series()


def group_rows(result: TrackResult, most: int) -> tuple[list[str], list[list[Any]]]:
    """A header and the most urgent groups. What was in force is shown only where it is known."""
    keys = result.summary.columns[: result.keys.width]
    header = ["decision", "was", "now", "keep from", "to", "saving", "rows"]
    if (result.summary["basis"] == "replay").all():
        header = ["decision", "value", "keep from", "to", "rows"]
    rows = []
    for group in by_urgency(result)[:most]:
        row = row_of(result, group)
        action = row["decision"]
        cells = {"decision": action or "no answer", "rows": row["rows"]}
        if row.get("waiting_cost") is not None and result.spec.at_most is not None:
            cells["decision"] = "wait"
        if action != "ended":
            value = shown(row, "held")
            cells |= {"now": value, "value": value}
            cells |= {"keep from": shown(row, "keep_low"), "to": shown(row, "keep_high")}
        if row["basis"] != "replay":
            cells["was"] = shown(row, "previous")
            cells["saving"] = "" if row["saving"] is None else number(row["saving"], 3)
        rows.append([*(result.keys.row(group) if keys else ()), *(cells.get(name, "") for name in header)])
    return [*keys, *header], rows
