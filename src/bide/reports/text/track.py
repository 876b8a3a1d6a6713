"""A `track` result in plain sentences."""

from typing import Any

import polars as pl

from bide._words import count, number, percent
from bide.jobs.runner import Result
from bide.jobs.track.job import TrackJob
from bide.jobs.track.spec import TrackSpec
from bide.reports.listing import verdict

TrackResult = Result[TrackJob]


def sentences(result: TrackResult) -> str:
    """The decision, why, what would flip it, and the model; for groups, those that need action first."""
    return verdict(result, headline, reasons, group_rows)


def headline(result: TrackResult) -> str:
    """The verdict in one sentence."""
    if result.summary.height > 1:
        decisions = result.summary["decision"]
        failed = f"; {decisions.null_count():,} without an answer" if decisions.null_count() else ""
        revise, hold = (decisions == "revise").sum(), (decisions == "hold").sum()
        if not revise and not failed:
            return f"Hold all {hold:,} series."
        return f"Revise {revise:,} of {len(decisions):,} series and hold {hold:,}{failed}."
    row = result.summary.row(0, named=True)
    if row["held"] is None:
        return f"No answer yet: {row['problem'] or 'there has been no reading'}."
    when = f" as of {_label(result, 0)}" if result.job.source.time_names else ""
    name = result.job.what + (" rate" if result.job.spec.successes else "")
    if row["decision"] == "revise":
        return f"Revise {name} from {_shown(row, 'previous')} to {_shown(row, 'held')}{when}."
    return f"Hold {name} at {_shown(row, 'held')}{when}."


def reasons(result: TrackResult) -> list[str]:
    """For one series: why, what would flip it, the equivalent test, the model and its record."""
    row = result.summary.row(0, named=True)
    if row["held"] is None:
        return []
    before, width = row["held"] if row["previous"] is None else row["previous"], row["half_width"]
    gap = number(abs(row["estimate"] - before), 3)
    low, high = (number(before + side * width, against=width) for side in (-1, 1))
    flip = (
        "It would have held with an estimate inside"
        if row["decision"] == "revise"
        else "Revise once the estimate leaves"
    )
    lines = [
        f"The best estimate is {_shown(row, 'estimate')}, which is {gap} from the value in force. "
        f"A revision pays for itself beyond {number(width, 3)}.",
        f"{flip} {low} to {high}.",
    ]
    if row["rows"] == row["training_rows"] == result.job.spec.train:
        lines = ["Training ends at this row, so the estimate is published whatever the band."]
    elif row["test_size"] is not None and row["standard_error"]:
        lines.append(
            "At these costs, that amounts to a two-sided z-test of size "
            f"{percent(max(row['test_size'], 1e-9))} (critical value {number(row['critical_value'], 3)})."
        )
    if result.job.spec.revisions is not None:
        lines.append(
            f"A budget of {result.job.spec.given['revisions']} implies that a revision costs "
            f"{number(row['switch_cost'], 3)}."
        )
    return [*lines, _record(result, row)]


def brief(result: TrackResult) -> str:
    """The verdict and its one or two main figures."""
    row, revisions = (
        result.summary.row(0, named=True),
        count(int(result.summary["revisions"].sum()), "revision"),
    )
    if result.summary.height > 1 or row["held"] is None:
        return f"{headline(result)} That makes {revisions} in all."
    verdict = "Revise to" if row["decision"] == "revise" else "Hold at"
    return (
        f"{verdict} {_shown(row, 'held')}. The band is +/-{number(row['half_width'], 3)}, with {revisions} "
        "in all."
    )


def premises(options: TrackSpec) -> list[str]:
    period = options.given["period"] or "period"
    cost = (
        f"The budget is {options.given['revisions']} revisions"
        if options.switch_cost is None
        else f"A revision costs {number(options.switch_cost)}, whatever its size"
    )
    return [
        f"{cost}.",
        f"Being off by 1 costs {number(options.error_cost.gamma)} for each {period}. Twice "
        "the error costs four times as much, in either direction.",
        "The series goes on behaving as it has lately.",
        "The value in force is the one that this rule would have set."
        if options.given.get("current") is None
        else f"The value in force is given by --current {options.given['current']}.",
    ]


def by_urgency(result: TrackResult) -> pl.Series:
    """The groups' numbers: revisions, furthest out of band first, then failures, then holds."""
    urgency = (pl.col("estimate") - pl.col("previous")).abs() / pl.col("half_width")
    rank = pl.col("decision").fill_null("").replace_strict({"revise": 0, "": 1, "hold": 2})
    return result.summary.select(
        pl.arg_sort_by(rank, -urgency.fill_nan(0), nulls_last=True, maintain_order=True)
    ).to_series()


def group_rows(result: TrackResult, most: int) -> tuple[list[str], list[list[Any]]]:
    """A header and the most urgent groups."""
    keys, first = (
        result.summary.columns[: result.job.source.groups.keys.width],
        result.summary[by_urgency(result)[:most]],
    )
    rows = [
        [
            *(row[key] for key in keys),
            row["decision"] or "no answer",
            *(_shown(row, name) for name in ("previous", "held", "estimate")),
            "" if row["half_width"] is None else number(row["half_width"], 3),
            row["revisions"],
            row["rows"],
        ]
        for row in first.iter_rows(named=True)
    ]
    return [*keys, "decision", "was", "now", "estimate", "band +/-", "revisions", "rows"], rows


def _record(result: TrackResult, row: dict[str, Any]) -> str:
    trained, since = row["training_rows"], row["rows_since_revision"]
    fitted = f", fitted on {'all' if trained == row['rows'] > 1 else 'the first'} {count(trained, 'row')}"
    given = not result.job.plan.rule.learner.needs
    record = f"Over {count(row['rows'], 'row')} this rule makes {count(row['revisions'], 'revision')}"
    if since and result.job.spec.current is None:
        dated = result.job.source.time_names and since < len(result.job.source.table)
        record += (
            f", the last at {_label(result, since)}" if dated else f", the last {count(since, 'row')} ago"
        )
    return f"Model: {row['model']}{'' if given else fitted}. {record}."


def _label(result: TrackResult, rows_ago: int) -> str:
    return result.job.source.times.label(int(result.job.source.groups.order[-1 - rows_ago]))


def _shown(row: dict[str, Any], name: str) -> str:
    return "" if row[name] is None else number(row[name], against=row["half_width"])
