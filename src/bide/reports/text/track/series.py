"""The verdict on one series."""

import math
from typing import Any

from bide._words import count, number, percent, spelt_out
from bide.jobs.track.job import TrackResult
from bide.reports.text.track.standing import (
    as_of,
    one_value,
    row_of,
    shown,
    worth_keeping,
)
from bide.reports.text.track.terms import period_of, stated
from bide.reports.what_if import close_call, flips
from bide.revising.losses.limits import is_barred

_AIMED = ("over", "move_cost", "min", "max", "step")  # under these, the target is no estimate of the series
_UNEVEN = (*_AIMED, "lead", "review")  # under these, no z-test is equivalent


def action(result: TrackResult) -> str:
    row = row_of(result, 0)
    if row["held"] is None:
        return f"No answer yet: {row['problem'] or 'there has been no reading'}."
    name, when = result.data.what[0] + (" rate" if result.spec.successes else ""), as_of(result)
    if row["decision"] == "publish":
        return f"Publish {name} at {shown(row, 'held')}{when}."
    if row["decision"] == "revise":
        return f"Revise {name} from {shown(row, 'previous')} to {shown(row, 'held')}{when}."
    return f"Hold {name} at {shown(row, 'held')}{when}."


def worth(result: TrackResult) -> str:
    """What the action saves against the other one. That takes a value in force."""
    row = row_of(result, 0)
    saving = _saving(result, row)
    if row["decision"] == "revise" and saving > 0:
        against = f"against keeping {shown(row, 'previous')} for now"
        return f" That should save about {number(saving, 3)} {against}, after paying for the revision."
    if row["decision"] == "hold" and saving < 0:
        return f" Revising now would cost about {number(-saving, 3)} more than it saves."
    return ""


def leaning(result: TrackResult) -> str:
    """The costs that would turn a hold into a revision, or the reverse, if halved or doubled."""
    if result.summary["decision"][0] not in ("hold", "revise"):
        return ""
    return close_call(flips(result, lambda other: other.summary["decision"][0]))


def brief(result: TrackResult) -> str:
    row = row_of(result, 0)
    if row["held"] is None:
        return action(result)
    verdict = {"publish": "Publish", "revise": "Revise to"}.get(row["decision"], "Hold at")
    value = shown(row, "held")
    return f"{verdict} {value}. Keep a value {worth_keeping(row)}."


def reasons(result: TrackResult) -> list[str]:
    """What is worth keeping, the costs, the rule's record, and last the model and the equivalent test."""
    row, spec = row_of(result, 0), result.spec
    if row["held"] is None:
        return []
    lines = [outlier("")] * bool(row["set_aside"])
    lines += _why(result, row)
    lines.append(stated(spec, period_of(result)))
    if spec.revisions is not None:
        lines[-1] += f" That budget implies that a revision costs {number(row['switch_cost'], 3)}."
    return [*lines, _record(result, row), _model(result, row), *_test(result, row)]


def outlier(whose: str) -> str:
    return (
        f"The last reading{whose} looks like an outlier, so some or all of it is set aside until the next "
        "confirms it; --exact takes every reading at its word."
    )


def _saving(result: TrackResult, row: dict[str, Any]) -> float:
    """Of revising now, after its cost; or 0 where there is no such figure."""
    moves = row["estimate"] != row["previous"] and not result.spec.shared_cost
    return row["saving"] if moves and row["saving"] else 0.0


def _why(result: TrackResult, row: dict[str, Any]) -> list[str]:
    """The range worth keeping, and where the value in force stands to it."""
    spec = result.spec
    best = (
        f"The best {'value to move to' if spec.asked(*_AIMED) else 'estimate'} is {shown(row, 'estimate')}."
    )
    if spec.asked(*_AIMED) and row["estimate"] == row["previous"]:
        best = "No other value is worth moving to."
    keep = f"A value in force {worth_keeping(row)} is worth keeping."
    if one_value(row):
        keep = f"Only {shown(row, 'keep_low')} is worth keeping."
    waiting = spec.review is not None and row["half_width"] == math.inf
    if row["decision"] == "publish" and result.earlier is None:
        return [
            f"{keep} To learn whether to revise yours, and what that is worth, give it with "
            "--current, or use --state."
        ]
    lines = [f"{best} {keep}"]
    if row["decision"] == "publish":
        return lines
    limits = (result.state[f"costs.{name}"][0] for name in ("lowest", "highest", "rung"))
    if row["previous"] is not None and is_barred(row["previous"], *limits):
        lines.append(f"{shown(row, 'previous')} is not an allowed value.")
    if waiting:
        lines.append(_no_review(result))
    if row["decision"] == "hold" and (saving := _saving(result, row)) > 0:
        lines.append(f"If it could be made now, a revision would save about {number(saving, 3)}.")
    return lines


def _no_review(result: TrackResult) -> str:
    wait = result.figures["_steps_to_review"][0]
    soon = f", and the next is {count(int(wait), 'row')} away" if math.isfinite(wait) else ""
    return f"No review is due at this row. Reviews are counted from the first row{soon}."


def _record(result: TrackResult, row: dict[str, Any]) -> str:
    since, rows = row["rows_since_revision"], _rows(result, row)
    record = f"Over {count(rows, 'row')} this rule makes {count(row['revisions'], 'revision')}"
    if since and result.spec.current is None:
        dated = result.data.time_names and since < result.data.rows_read[0]
        record += (
            f", the last at {_label(result, since)}" if dated else f", the last {count(since, 'row')} ago"
        )
    return f"{record}."


def _model(result: TrackResult, row: dict[str, Any]) -> str:
    trained = row["training_rows"]
    which = "all" if trained == _rows(result, row) > 1 else "the first"
    fitted = f", fitted on {which} {count(trained, 'row')}" * bool(result.rule.plan.rule.learner.needs)
    return f"Model: {spelt_out(row['model'])}{fitted}."


def _test(result: TrackResult, row: dict[str, Any]) -> list[str]:
    spec = result.spec
    if spec.asked(*_UNEVEN) or spec.shared_cost:
        return []
    if row["test_size"] is None or not (row["standard_error"] and row["half_width"]):
        return []
    return [
        "For statisticians: at these costs, the rule is a two-sided z-test of size "
        f"{percent(max(row['test_size'], 1e-9))} (critical value {number(row['critical_value'], 3)})."
    ]


def _rows(result: TrackResult, row: dict[str, Any]) -> int:
    """In all runs, up to the last reading."""
    blanks = result.data.starts[1] - result.data.rows_read[0]
    return int(row["rows"] - blanks)


def _label(result: TrackResult, rows_ago: int) -> str:
    """The time of the row so many before the last reading."""
    return result.data.clock.label(int(result.data.rows_read[0]) - 1 - rows_ago)
