"""A result's groups as a frame that can be sorted: the figures of the command's table, as numbers."""

from typing import Any

import numpy as np
import polars as pl

from bide.engine.run import beside
from bide.jobs.backtest.job import scores
from bide.reports.text.track.standing import DECISION
from bide.reports.text.worth import worth_of
from bide.reports.texts import text_of
from bide.revising.rivals import IN_HINDSIGHT

NUMBER = "#"


def group_table(result: Any) -> pl.DataFrame:
    """The keys and the figures, most urgent first. `NUMBER` is the group that a picture is asked for by."""
    summary, width = result.summary, result.keys.width
    figures = {"track": _track, "backtest": _backtest, "stop": _stop, "choose": _choose}[result.name]
    ours, order = figures(result)
    if NUMBER not in ours.columns:
        ours = ours.with_row_index(NUMBER)
    notes = [name for name in ("warning", "problem") if name in summary.columns and summary[name].count()]
    keys = summary[:, : width + (result.name == "choose")]
    return beside(keys, ours.with_columns(summary.select(notes)))[order]


def _track(result: Any) -> tuple[pl.DataFrame, Any]:
    order, summary = text_of("track").by_urgency(result), result.summary
    live = DECISION != "ended"
    decision = DECISION.fill_null("no answer")
    if result.spec.at_most is not None and "waiting_cost" in summary.columns:
        decision = pl.when(pl.col("waiting_cost").is_not_null()).then(pl.lit("wait")).otherwise(decision)
    value = pl.when(live).then("held")
    band = [
        pl.when(live).then(f"keep_{end}").alias(f"keep {word}")
        for end, word in (("low", "from"), ("high", "to"))
    ]
    # The saving comes early, to be in sight on a phone.
    shown = ["saving", pl.col("previous").alias("was"), value.alias("now"), *band]
    return summary.select(decision.alias("decision"), *shown, "rows"), order


def _backtest(result: Any) -> tuple[pl.DataFrame, Any]:
    """Each series' saving is against its own cheapest simple rule, of those that could have been run."""
    test = scores(result)
    rivals = [place for place, rule in enumerate(test.rules) if place and rule not in IN_HINDSIGHT]
    ours, theirs = test.total[:, 0], np.fmin.reduce(test.total[:, rivals], axis=1)
    costs = pl.DataFrame(
        {"bide": ours, "best simple rule": theirs, "saving": theirs - ours}, nan_to_null=True
    )
    rest = result.summary.select(pl.col("best_rule").alias("cheapest"), "revisions", "rows")
    return costs.hstack(rest), np.argsort(ours - theirs, kind="stable")


def _stop(result: Any) -> tuple[pl.DataFrame, Any]:
    summary, chance = result.summary, 100 * pl.col("belief")
    if result.spec.lift is None:
        shown = [chance.alias("% good"), (100 * pl.col("cutoff")).alias("% cut-off")]
    else:
        scale, unit = (1, "") if result.spec.absolute else (100, "% ")
        effects = ((scale * pl.col(name)).alias(unit + name) for name in ("effect", "low", "high"))
        shown = [chance.alias("% better"), *effects]
    worth = [worth_of(row) if row["decision"] else None for row in summary.iter_rows(named=True)]
    decision = pl.col("decision").fill_null("no answer")
    ours = summary.select(decision, *shown, pl.Series("worth", worth, pl.Float64), "rows")
    return ours, text_of("stop").by_urgency(result)


def _choose(result: Any) -> tuple[pl.DataFrame, Any]:
    """A row for each arm, test by test, with the largest share first."""
    scale, unit = (100, "% ") if result.spec.successes else (1, "")
    ours = result.summary.select(
        result.figures["_group"].alias(NUMBER),
        pl.col("decision").fill_null("no answer"),
        (100 * pl.col("share")).alias("% share"),
        (scale * pl.col("estimate")).alias(f"{unit}estimate"),
        (100 * pl.col("best")).alias("% best"),
        "trials",
    )
    order = pl.arg_sort_by(
        NUMBER, -pl.col("% share"), -pl.col("% best"), nulls_last=True, maintain_order=True
    )
    return ours, ours.select(order).to_series()
