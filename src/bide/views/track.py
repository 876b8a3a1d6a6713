"""The verdict of `track`: the action and its worth first, then why, and the statistics last."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np

from bide._fields import pick
from bide._text import count, number, percent, spelt_out
from bide.drawing.revising import Bounds, held_chart, stretch_of
from bide.jobs.track.job import TrackResult, every_row
from bide.options.mentions import Sentence, mentions
from bide.prepare.groups import name_of
from bide.revising.losses.limits import is_barred
from bide.tables.dates import YEARLESS
from bide.views.catalogue import catalogue_verdict, tally
from bide.views.series import (
    EXACT,
    OUTLIER,
    as_of,
    assumptions,
    no_review,
    or_else,
    review_reasons,
    shown,
    shown_figures,
    stated_costs,
    unknown_values,
    value_words,
)
from bide.views.verdict import Picture, Row, Verdict
from bide.views.what_if import close_call

_AIMED = ("over", "move_cost", "min", "max", "step")  # under these, the target is no estimate of the series
_KNOWN = 10  # standard errors. Past this the level is as good as known, and there is nothing to test


def verdict(result: TrackResult) -> Verdict:
    figures = shown_figures(result)
    if figures.height > 1:
        return catalogue_verdict(result, figures)
    row = figures.row(0, named=True)
    if row["held"] is None:
        return Verdict(_action(result, row))
    cause = _cause(result, row)
    if row["decision"] in ("hold", "revise"):
        cause += close_call(result, lambda other: other.figures["decision"][0])
    reasons = [*_reasons(result, row), *review_reasons(result)]
    return Verdict(_action(result, row), _worth(result, row), cause, (), reasons, assumptions(result))


def brief(result: TrackResult) -> str:
    figures = shown_figures(result)
    if figures.height > 1:
        action = tally(result, figures)
    elif (row := figures.row(0, named=True))["held"] is None:
        return f"{_action(result, row)}."
    else:
        verb = {"publish": "Publish", "revise": "Revise to"}.get(row["decision"], "Hold at")
        action = f"{verb} {shown(row, 'held')}. Keep a value {_worth_keeping(row)}"
    return f"{action}. The rule makes {count(int(figures['revisions'].sum()), 'revision')} in all."


def picture(result: TrackResult, group: int | None) -> Picture:
    group = group or 0
    row, title = shown_figures(result).row(group, named=True), name_of(result.keys, group)
    if not result.path:
        result, group = result.only(group), 0
    panel, costs, at = result.data, result.rule.plan.costs, slice(*result.data.starts[group : group + 2])
    lowest, highest = (
        panel.series.columns[x][at] if isinstance(x, str) else x for x in (costs.lowest, costs.highest)
    )
    bounds = Bounds(lowest, highest, row["previous"] if row["basis"] == "current" else np.nan)
    timed = panel.time_names * (panel.clock.format not in YEARLESS)  # an axis of dates would show a year
    times = panel.clock.stamps[at].to_numpy() if timed else np.arange(1, at.stop - at.start + 1)
    names, detail = (" ".join(timed) or "row", panel.what[0]), pick(every_row(result), at)
    draw = partial(
        held_chart, times, panel.series.outcomes[at], SimpleNamespace(**detail), names, bounds=bounds
    )
    chart, title = draw(), title and f"{title}: {row['_shown']}"
    when = "falls outside the range worth keeping" + ", and its turn comes" * result.spec.tied
    caption = f'"held" is what the rule would have held. It is revised when it {when}.'
    if result.spec.cover:
        caption += f" Each reading is the total over the {result.spec.written['cover']} up to it."
    if not chart.x.view:
        return Picture(chart, caption, title)
    return Picture(chart, f"{stretch_of(chart).capitalize()}. {caption}", title, draw(whole=True))


def _worth_keeping(row: Row) -> str:
    low, high = (
        shown(row, name) if math.isfinite(row[name] or 0) else "" for name in ("keep_low", "keep_high")
    )
    if low and high:
        return f"of exactly {low}" if low == high else f"from {low} to {high}"
    return f"of {low} or more" if low else f"of {high} or less" if high else "of any size"


def _action(result: TrackResult, row: Row) -> str:
    if row["held"] is None:
        return f"No answer yet: {row['problem'] or 'there has been no reading'}"
    verb = {"revise": "Revise", "publish": "Publish"}.get(row["decision"], "Hold")
    what = result.data.what[0] + " rate" * bool(result.spec.successes)
    return f"{verb} {what} {value_words(row)}{as_of(result)}"


def _saving(result: TrackResult, row: Row) -> float:
    """Of revising now, after its cost; or 0 where there is no such figure."""
    moves = row["estimate"] != row["previous"] and not result.spec.shared_cost
    return row["saving"] if moves and row["saving"] else 0.0


def _worth(result: TrackResult, row: Row) -> str:
    """What the action saves against the other one. That takes a value in force."""
    saving = _saving(result, row)
    if row["decision"] == "revise" and saving > 0:
        against = f"against {or_else(result, shown(row, 'previous'))}"
        return f"that should save about {number(saving, 3)} {against}, after paying for the revision"
    if row["decision"] == "hold" and saving < 0:
        return f"revising now would cost about {number(-saving, 3)} more than it saves"
    return ""


def _cause(result: TrackResult, row: Row) -> str:
    previous, keep = shown(row, "previous"), f"a value in force {_worth_keeping(row)} is worth keeping"
    limits = [result.state[f"costs.{name}"][0] for name in ("lowest", "highest", "rung")]
    if row["decision"] == "ended":
        return "Its silence decides it: the other series have gone on long after its last reading."
    if row["decision"] == "publish":
        return f"The evidence alone decides it, since no value is known to be in force; {keep}."
    if is_barred(row["previous"], *limits):
        return f"A limit decides it: {previous} is not an allowed value."
    if limits[0] == limits[1]:
        return "A limit decides it: no other value is allowed."
    if row["decision"] == "revise":
        return f"The evidence decides it: at these costs, only {keep}."
    if row.get("waiting_cost") is not None or (result.spec.tied and (row["saving"] or 0) > 0):
        tie = "shared cost" if result.spec.at_most is None else f"limit of {result.spec.at_most:,} a review"
        return f"The {tie} decides it: by itself this series would be revised, but it has to wait."
    if result.spec.review is not None and row["half_width"] == math.inf:
        return no_review(result)
    return f"The cost of a revision decides it: {keep}."


def _reasons(result: TrackResult, row: Row) -> list[Sentence]:
    """The best value, the costs, the rule's record, and last the model and the equivalent test."""
    spec, aimed = result.spec, result.spec.asked(*_AIMED)
    lines: list[Sentence] = [mentions(f"The last reading {OUTLIER}.{EXACT}", type(spec))] * bool(
        row["set_aside"]
    )
    if aimed and row["estimate"] == row["previous"]:
        lines.append("No other value is worth moving to.")
    elif row["decision"] != "publish":
        lines.append(f"The best {'value to move to' if aimed else 'estimate'} is {shown(row, 'estimate')}.")
    if row["decision"] == "hold" and (saving := _saving(result, row)) > 0:
        lines.append(f"If it could be made now, a revision would save about {number(saving, 3)}.")
    lines += unknown_values(result, "whether to revise yours", "give it")
    implied = (
        f" That budget implies that a revision costs {number(row['switch_cost'], 3)}."
        if spec.revisions
        else ""
    )
    rows, trained = int(row["rows"] - result.data.starts[1] + result.data.rows_read[0]), row["training_rows"]
    fitted = f", fitted on {'all' if trained == rows > 1 else 'the first'} {count(trained, 'row')}"
    lines += [
        stated_costs(result) + implied,
        f"Over {count(rows, 'row')} this rule makes {_record(result, row)}.",
        f"Model: {spelt_out(row['model'])}{fitted * bool(result.rule.plan.rule.learner.needs)}.",
    ]
    if row["test_size"] is not None and 0 < row["critical_value"] < _KNOWN:
        lines.append(
            "For statisticians: at these costs, the rule is a two-sided z-test of size "
            f"{percent(max(row['test_size'], 1e-9))} (critical value {number(row['critical_value'], 3)})."
        )
    return lines


def _record(result: TrackResult, row: Row) -> str:
    """How many revisions, and when the last was."""
    since, read = row["rows_since_revision"], int(result.data.rows_read[0])
    revisions = count(row["revisions"], "revision")
    if not since or result.spec.current is not None:
        return revisions
    if result.data.time_names and since < read:
        return f"{revisions}, the last at {result.data.clock.label(read - 1 - since)}"
    return f"{revisions}, the last {count(since, 'row')} ago"
