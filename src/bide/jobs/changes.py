"""The list that a team works through: what --changes writes."""

from typing import Any

import polars as pl

from bide.engine.run import beside
from bide.jobs.runner import Result
from bide.tables.writing import write_table


def write_changes(result: Result[Any]) -> None:
    """If the job was asked for them."""
    if (path := result.spec.written.get("changes")) is not None:
        write_table(changes(result), path)


def is_replay(result: Result[Any]) -> bool:
    """Whether nothing is known to be in force, and nothing will be taken to be."""
    return result.resumed is None and bool((result.summary["basis"] == "replay").all())


def changes(result: Result[Any]) -> pl.DataFrame:
    """The revisions to make now: first any that a bound forces, and last any first values, with no "from".

    A replay has no first values: its list is what the rule would revise now, had it been followed all along.
    """
    summary, width = result.summary, result.job.source.groups.keys.width
    first = (pl.col("basis") == "replay") & (not is_replay(result))
    listed = pl.when(first).then(pl.col("decision") != "ended").otherwise(pl.col("decision") == "revise")
    saving = pl.when(~first).then("saving")
    rows = summary.filter(listed & pl.col("held").is_not_null()).sort(
        first, -saving.fill_null(float("inf")), maintain_order=True
    )
    ours = rows.select(
        *["time"] * bool(result.job.source.time_names),
        pl.when(~first).then("previous").alias("from"),
        pl.when(first & (result.resumed is None)).then("estimate").otherwise("held").alias("to"),
        saving,
    )
    return beside(rows[:, :width] if width else pl.DataFrame(), ours)
