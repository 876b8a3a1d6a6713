"""The verdict of `track`: the action and its worth first, then why, and the statistics last."""

import math
from collections import defaultdict
from functools import partial
from statistics import median
from types import SimpleNamespace

import numpy as np
import polars as pl

from bide._fields import pick
from bide._text import count, listed, number, percent, spelt_out, typed
from bide.drawing.revising import Bounds, held_chart, stretch_of
from bide.filtering.given.learner import ClearEffect
from bide.jobs.track.job import TrackResult, every_row
from bide.options.mentions import Sentence, mentions
from bide.prepare.groups import name_of
from bide.prepare.panel import ticks
from bide.revising.losses.limits import is_barred
from bide.tables.dates import YEARLESS
from bide.views.costs import assumed, stated
from bide.views.verdict import Column, Listing, Picture, Row, Verdict, first_groups, named
from bide.views.what_if import affordable, alternatives, close_call

_AIMED = ("over", "move_cost", "min", "max", "step")  # under these, the target is no estimate of the series
_NEGLIGIBLE = 1e-3  # of the band and of every reading but 0: a value below both is shown as 0
_KNOWN = 10  # standard errors. Past this the level is as good as known, and there is nothing to test
_NAMED = 3  # series in one sentence
_DECISION = pl.col("decision")
_LIVE = _DECISION != "ended"
_OUTLIER = "looks like an outlier, so until the next confirms it, it is allowed for only as far as that pays"
_EXACT = " To take every reading at its word, add --exact."


def verdict(result: TrackResult) -> Verdict:
    figures = _figures(result)
    if figures.height > 1:
        return _catalogue(result, figures)
    row = figures.row(0, named=True)
    if row["held"] is None:
        return Verdict(_action(result, row))
    cause = _cause(result, row)
    if row["decision"] in ("hold", "revise"):
        cause += close_call(result, lambda other: other.figures["decision"][0])
    reasons = [*_reasons(result, row), *_review(result)]
    return Verdict(_action(result, row), _worth(result, row), cause, (), reasons, _assumed(result))


def brief(result: TrackResult) -> str:
    figures = _figures(result)
    if figures.height > 1:
        action = _tally(result, figures)
    elif (row := figures.row(0, named=True))["held"] is None:
        return f"{_action(result, row)}."
    else:
        verb = {"publish": "Publish", "revise": "Revise to"}.get(row["decision"], "Hold at")
        action = f"{verb} {_shown(row, 'held')}. Keep a value {_worth_keeping(row)}"
    return f"{action}. The rule makes {count(int(figures['revisions'].sum()), 'revision')} in all."


def picture(result: TrackResult, group: int | None) -> Picture:
    group = group or 0
    row, title = _figures(result).row(group, named=True), name_of(result.keys, group)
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


def _figures(result: TrackResult) -> pl.DataFrame:
    """With each decision as it is "_shown", and the size below which a value is "_negligible"."""
    figures, series = result.figures, result.data.series
    sizes = np.abs(series.values)
    finest = pl.min_horizontal(
        "half_width", pl.Series(series.reduce(np.fmin, np.where(sizes > 0, sizes, np.inf)))
    )
    known = finest.is_finite() & (not result.spec.successes)  # counts say nothing of a rate's size
    waits = "waiting_cost" in figures.columns and result.spec.at_most is not None
    waiting = pl.col("waiting_cost").is_not_null() if waits else pl.lit(False)
    return figures.with_columns(
        _negligible=pl.when(known).then(_NEGLIGIBLE * finest).otherwise(0.0),
        _shown=pl.when(waiting).then(pl.lit("wait")).otherwise(_DECISION.fill_null("no answer")),
    )


def _shown(row: Row, name: str) -> str:
    if row[name] is None:
        return ""
    return "0" if abs(row[name]) < row["_negligible"] else number(row[name], against=row["half_width"])


def _worth_keeping(row: Row) -> str:
    low, high = (
        _shown(row, name) if math.isfinite(row[name] or 0) else "" for name in ("keep_low", "keep_high")
    )
    if low and high:
        return f"of exactly {low}" if low == high else f"from {low} to {high}"
    return f"of {low} or more" if low else f"of {high} or less" if high else "of any size"


def _as_of(result: TrackResult) -> str:
    """The words that date a verdict by the last row with an outcome, if the rows have times."""
    series = result.data.series
    read = np.flatnonzero(series.past & (series.trials is None or series.trials > 0))
    if not (result.data.time_names and read.size):
        return ""
    return f" as of {result.data.clock.label(int(read[series.times[read].argmax()]))}"


def _stated(result: TrackResult) -> str:
    """An error's cost is for a "day", say, if that has a name and all the series share it."""
    times, period, steps = result.data.clock, result.spec.period, result.state["clock.step"]
    lengths = {times.span(period)} if period else set((steps[steps > 0] / ticks(times, 1.0)).tolist())
    words = times.describe(lengths.pop()) if len(lengths) == 1 else ""
    return stated(result.spec, words.removeprefix("1 ") if " " in words else None)


def _assumed(result: TrackResult) -> list[str]:
    saved = "state" in result.figures["basis"]
    return assumed(result.spec) + ["what the last run published is in force"] * saved


def _unknown_values(result: TrackResult, which: str, give: str) -> list[Sentence]:
    """How to get a decision, where nothing is known to be in force."""
    if result.earlier or result.figures["decision"].is_in(["hold", "revise"]).any():
        return []
    return [mentions(f"To learn {which}, and what that is worth, {give} with --current.", type(result.spec))]


def _no_review(result: TrackResult) -> str:
    wait = result.figures["_steps_to_review"].drop_nulls().min()
    soon = f", and the next is {count(int(wait), 'row')} away" if wait and math.isfinite(wait) else ""  # type: ignore[arg-type]
    return f"The calendar decides it: no review is due at this row{soon}. Reviews are counted from the first."


def _action(result: TrackResult, row: Row) -> str:
    if row["held"] is None:
        return f"No answer yet: {row['problem'] or 'there has been no reading'}"
    verb = {"revise": "Revise", "publish": "Publish"}.get(row["decision"], "Hold")
    return (
        f"{verb} {result.data.what[0]}{' rate' * bool(result.spec.successes)} {_value(row)}{_as_of(result)}"
    )


def _value(row: Row) -> str:
    if row["decision"] == "revise":
        return f"from {_shown(row, 'previous')} to {_shown(row, 'held')}"
    return f"at {_shown(row, 'held')}"


def _saving(result: TrackResult, row: Row) -> float:
    """Of revising now, after its cost; or 0 where there is no such figure."""
    moves = row["estimate"] != row["previous"] and not result.spec.shared_cost
    return row["saving"] if moves and row["saving"] else 0.0


def _or_else(result: TrackResult, old: str) -> str:
    """What a saving is against. Under a limit, a series that is passed over may wait for many reviews."""
    queue = result.spec.at_most is not None and "_due" in result.figures.columns
    return f"keeping {old} " + ("until the limit leaves another turn" if queue else "for now")


def _worth(result: TrackResult, row: Row) -> str:
    """What the action saves against the other one. That takes a value in force."""
    saving = _saving(result, row)
    if row["decision"] == "revise" and saving > 0:
        against = f"against {_or_else(result, _shown(row, 'previous'))}"
        return f"that should save about {number(saving, 3)} {against}, after paying for the revision"
    if row["decision"] == "hold" and saving < 0:
        return f"revising now would cost about {number(-saving, 3)} more than it saves"
    return ""


def _cause(result: TrackResult, row: Row) -> str:
    previous, keep = _shown(row, "previous"), f"a value in force {_worth_keeping(row)} is worth keeping"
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
        return _no_review(result)
    return f"The cost of a revision decides it: {keep}."


def _reasons(result: TrackResult, row: Row) -> list[Sentence]:
    """The best value, the costs, the rule's record, and last the model and the equivalent test."""
    spec, aimed = result.spec, result.spec.asked(*_AIMED)
    lines: list[Sentence] = [mentions(f"The last reading {_OUTLIER}.{_EXACT}", type(spec))] * bool(
        row["set_aside"]
    )
    if aimed and row["estimate"] == row["previous"]:
        lines.append("No other value is worth moving to.")
    elif row["decision"] != "publish":
        lines.append(f"The best {'value to move to' if aimed else 'estimate'} is {_shown(row, 'estimate')}.")
    if row["decision"] == "hold" and (saving := _saving(result, row)) > 0:
        lines.append(f"If it could be made now, a revision would save about {number(saving, 3)}.")
    lines += _unknown_values(result, "whether to revise yours", "give it")
    implied = (
        f" That budget implies that a revision costs {number(row['switch_cost'], 3)}."
        if spec.revisions
        else ""
    )
    rows, trained = int(row["rows"] - result.data.starts[1] + result.data.rows_read[0]), row["training_rows"]
    fitted = f", fitted on {'all' if trained == rows > 1 else 'the first'} {count(trained, 'row')}"
    lines += [
        _stated(result) + implied,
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


def _catalogue(result: TrackResult, figures: pl.DataFrame) -> Verdict:
    aside, listing = figures.filter("set_aside"), _listing(result, figures)
    reasons: list[Sentence] = [*_review(result), *_effects(result)]
    if aside.height:
        names = [_name(result, group) for group in aside["_group"][:_NAMED]]
        names += [f"{aside.height - _NAMED:,} more"] * (aside.height > _NAMED)
        whose = names[0] if len(names) == 1 else f"each of {listed(names)}"
        reasons.append([f"The last reading of {whose} {_OUTLIER}.", *mentions(_EXACT, type(result.spec))])
    reasons += [_stated(result), *_unknown_values(result, "which of yours to revise", "name their column")]
    return Verdict(
        _tally(result, figures),
        _total_worth(result),
        _common_cause(result) + _leaning(result),
        [listing],
        reasons,
        _assumed(result),
        drawn=first_groups(listing.rows),
    )


def _name(result: TrackResult, group: int) -> str:
    return "/".join("(blank)" if part is None else str(part) for part in result.keys.row(group))


def _tally(result: TrackResult, figures: pl.DataFrame) -> str:
    """How many get each decision. If few get the first, they are named, with their values."""
    total, parts = figures.height, list[str]()
    for decision, verb in (("revise", "revise"), ("hold", "hold"), ("publish", "publish a first value for")):
        if (some := figures.filter(decision=decision)).height and parts:
            parts.append(f"{verb} {some.height:,}")
        elif some.height == total:
            whole = {"publish": "publish these values for"}.get(decision, f"{decision} all")
            parts.append(f"{whole} {total:,} series")
        elif some.height:
            names = [
                f"{_name(result, row['_group'])} {_value(row)}" for row in some[:_NAMED].rows(named=True)
            ]
            parts.append(
                f"{verb} {some.height:,} of {total:,} series"
                + f" ({', '.join(names)})" * (some.height <= _NAMED)
            )
    ended, failed = int((figures["decision"] == "ended").sum()), figures["decision"].null_count()
    rest = [f"{ended:,} {'has' if ended == 1 else 'have'} ended"] * bool(ended)
    rest += [f"{failed:,} without an answer"] * bool(failed)
    action = listed(parts) or "change nothing"
    return "; ".join([action[0].upper() + action[1:] + _as_of(result), *rest])


def _total_worth(result: TrackResult) -> str:
    """What the revisions save together; or, if there are none, what making them would waste."""
    spec = result.spec
    revised, held = (result.figures.filter(decision=name)["saving"] for name in ("revise", "hold"))
    if (saving := float(revised.sum())) > 0:
        forced = revised.null_count()
        which = f"apart from {count(forced, 'revision')} that a limit forces, that" if forced else "that"
        shared = f" but before the shared cost of {typed(spec.shared_cost)}" if spec.shared_cost else ""
        paid = "the revision" if revised.count() == 1 else "the revisions"
        saved = f"about {number(saving, 3)} against {_or_else(result, 'the old values')}"
        return f"{which} should save {saved}, after paying for {paid}{shared}"
    if revised.is_empty() and not spec.tied and (held <= 0).all() and (waste := -float(held.sum())) > 0:
        return f"revising them now would cost about {number(waste, 3)} more than it saves"
    return ""


def _common_cause(result: TrackResult) -> str:
    spec, acting = result.spec, result.figures.filter(_DECISION.is_in(["hold", "revise"]))
    if acting.is_empty():
        return "The evidence alone decides it, since no values are known to be in force." * (
            "publish" in result.figures["decision"]
        )
    due = (
        acting["_due"][0]
        if "_due" in acting.columns
        else spec.review is None or (acting["half_width"] < math.inf).any()
    )
    if not due:
        return _no_review(result)
    if spec.shared_cost:
        return _shared(spec.shared_cost, acting.filter("_chosen")["saving"], "revise" in acting["decision"])
    if "waiting_cost" in acting.columns and acting["waiting_cost"].count():
        return f"The limit of {spec.at_most:,} a review decides it: those that save most go first."
    return "The costs decide it: a series is revised where that saves more in errors than it costs."


def _shared(cost: float, savings: pl.Series, paid: bool) -> str:
    shared = f"The shared cost of {typed(cost)}"
    if savings.has_nulls():
        return f"{shared} has to be paid now, since a value in force is not allowed."
    if not len(savings):
        return f"{shared} is not worth paying now: no series would repay its own cost."
    saved = f"{len(savings):,} series {'saves' if paid else 'would save'} {number(float(savings.sum()), 3)}"
    return f"{shared} is {'' if paid else 'not '}worth paying now: revising {saved}."


def _leaning(result: TrackResult) -> str:
    """How far the number of revisions moves when a cost is halved or doubled."""
    if not (result.figures["decision"].is_in(["hold", "revise"]).any() and affordable(result)):
        return ""
    results = {"": result} | {change.phrase: other for change, other in alternatives(result, True).items()}
    counts = {phrase: (other.figures["decision"] == "revise").sum() for phrase, other in results.items()}
    ends = filter(None, (extreme(counts, key=counts.__getitem__) for extreme in (min, max)))
    moved = [f"{counts[phrase]:,} on {phrase}" for phrase in ends]
    return f" The number to revise would be {listed(moved)}." if moved else ""


def _review(result: TrackResult) -> list[Sentence]:
    """Of the review as a whole: who waits, budgets, and the list of changes."""
    spec, figures = result.spec, result.figures
    revised, first = (int((figures["decision"] == name).sum()) for name in ("revise", "publish"))
    lines: list[Sentence] = []
    if "_due" in figures.columns and (figures["basis"] == "replay").all():
        lines.append("These are first values. The joint rule decides which of them to revise later.")
    elif "_due" in figures.columns and figures["_due"][0] and spec.at_most is not None:
        waiting, limit = figures.drop_nulls("waiting_cost"), f"This review revises {revised:,}"
        cost, barred = number(float(waiting["waiting_cost"].sum()), 3), waiting["saving"].null_count()
        if not waiting.height:
            lines.append(f"{limit}, and no series has to wait.")
        elif revised:
            lines.append(
                f"{limit} and leaves {waiting.height:,} waiting, which costs about {cost} until the next."
            )
            lines += [f"The value in force is not allowed for {barred:,} of those that wait."] * bool(barred)
    if spec.revisions is not None and figures.height > 1 and spec.at_most is None:
        budget = (
            f"The budget of {spec.written['revisions']} is for each series, not for all {figures.height:,}"
        )
        lines.append(
            mentions(f"{budget} together. To limit the revisions at one review, use --at-most.", type(spec))
        )
    if spec.changes is not None:
        what = count(revised, "revision") + f" and {count(first, 'first value')}" * (first > 0)
        lines.append(f"{spec.changes} lists {what}.")
    return lines


def _effects(result: TrackResult) -> list[str]:
    """For each given column: in how many series it had a clear effect, and its commonest kinds' medians."""
    lines = []
    for column, name in enumerate(result.spec.given or ()):
        found = [each[column] for each in result.figures["_effects"] if each[column]]
        sizes = defaultdict(list)
        for finding in (finding for each in found for finding in each):
            sizes[finding.wording, finding.entries].append(finding.size)
        typical = ", ".join(
            spelt_out(str(ClearEffect(median(sizes[kind]), *kind)))
            + f" (in {len(sizes[kind]):,})" * (len(sizes[kind]) < len(found))
            for kind in sorted(sizes, key=lambda kind: -len(sizes[kind]))[:_NAMED]
        )
        typically = f", typically {typical}" * bool(found)
        share = f"a clear effect in {len(found):,}" if found else "no clear effect in any"
        lines.append(f"{name} had {share} of the {result.figures.height:,} series{typically}.")
    return lines


def _listing(result: TrackResult, figures: pl.DataFrame) -> Listing:
    """Revisions come first, the largest saving first; then failures; and the ended last."""

    def value(title: str, name: str, shown: pl.Expr = _LIVE) -> Column:
        cells = pl.when(shown & pl.col(name).is_not_null()).then(pl.struct(name, "half_width", "_negligible"))
        return Column(title, figures.select(cells)[:, 0], partial(_shown, name=name))

    ranks = _DECISION.fill_null("").replace_strict({"revise": 0, "": 1, "publish": 2, "hold": 3, "ended": 4})
    # A revision with no saving is forced by a bound, and comes first.
    saving = pl.when(_DECISION != "publish").then(pl.col("saving").fill_null(math.inf))
    order = figures.select(pl.arg_sort_by(ranks, -saving, nulls_last=True, maintain_order=True))[:, 0]
    values = [value("value", "held")]
    if (known := figures["basis"] != "replay").any():  # the saving comes early, to be in sight on a phone
        saved = Column(
            "saving", figures.select(pl.when(known).then("saving"))[:, 0], partial(number, digits=3)
        )
        values = [saved, value("was", "previous", pl.lit(known)), value("now", "held")]
    columns = [
        Column("decision", figures["_shown"]),
        *values,
        value("keep from", "keep_low"),
        value("to", "keep_high"),
    ]
    columns = [*named(result.keys), *columns, Column("rows", figures["rows"])]
    return Listing(columns, names=result.keys.width, order=order, groups=figures["_group"])
