"""The verdict of `track` on many series: how many get each decision, why, and a line for each."""

import math
from collections import defaultdict
from functools import partial
from statistics import median

import polars as pl

from bide._text import count, listed, number, spelt_out, typed
from bide.filtering.given.learner import ClearEffect
from bide.jobs.track.job import TrackResult
from bide.options.mentions import Sentence, mentions
from bide.views.series import (
    DECISION,
    EXACT,
    OUTLIER,
    as_of,
    assumptions,
    no_review,
    or_else,
    review_reasons,
    shown,
    stated_costs,
    unknown_values,
    value_words,
)
from bide.views.verdict import Column, Listing, Verdict, first_groups, named
from bide.views.what_if import affordable, alternatives

_NAMED = 3  # series in one sentence
_LIVE = DECISION != "ended"


def catalogue_verdict(result: TrackResult, figures: pl.DataFrame) -> Verdict:
    aside, listing = figures.filter("set_aside"), _listing(result, figures)
    reasons: list[Sentence] = [*review_reasons(result), *_effects(result)]
    if aside.height:
        names = [_name(result, group) for group in aside["_group"][:_NAMED]]
        names += [f"{aside.height - _NAMED:,} more"] * (aside.height > _NAMED)
        whose = names[0] if len(names) == 1 else f"each of {listed(names)}"
        reasons.append([f"The last reading of {whose} {OUTLIER}.", *mentions(EXACT, type(result.spec))])
    reasons += [
        stated_costs(result),
        *unknown_values(result, "which of yours to revise", "name their column"),
    ]
    return Verdict(
        tally(result, figures),
        _total_worth(result),
        _common_cause(result) + _leaning(result),
        [listing],
        reasons,
        assumptions(result),
        drawn=first_groups(listing.rows),
    )


def _name(result: TrackResult, group: int) -> str:
    return "/".join("(blank)" if part is None else str(part) for part in result.keys.row(group))


def tally(result: TrackResult, figures: pl.DataFrame) -> str:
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
                f"{_name(result, row['_group'])} {value_words(row)}" for row in some[:_NAMED].rows(named=True)
            ]
            parts.append(
                f"{verb} {some.height:,} of {total:,} series"
                + f" ({', '.join(names)})" * (some.height <= _NAMED)
            )
    ended, failed = int((figures["decision"] == "ended").sum()), figures["decision"].null_count()
    rest = [f"{ended:,} {'has' if ended == 1 else 'have'} ended"] * bool(ended)
    rest += [f"{failed:,} without an answer"] * bool(failed)
    action = listed(parts) or "change nothing"
    return "; ".join([action[0].upper() + action[1:] + as_of(result), *rest])


def _total_worth(result: TrackResult) -> str:
    """What the revisions save together; or, if there are none, what making them would waste."""
    spec = result.spec
    revised, held = (result.figures.filter(decision=name)["saving"] for name in ("revise", "hold"))
    if (saving := float(revised.sum())) > 0:
        forced = revised.null_count()
        which = f"apart from {count(forced, 'revision')} that a limit forces, that" if forced else "that"
        shared = f" but before the shared cost of {typed(spec.shared_cost)}" if spec.shared_cost else ""
        paid = "the revision" if revised.count() == 1 else "the revisions"
        saved = f"about {number(saving, 3)} against {or_else(result, 'the old values')}"
        return f"{which} should save {saved}, after paying for {paid}{shared}"
    if revised.is_empty() and not spec.tied and (held <= 0).all() and (waste := -float(held.sum())) > 0:
        return f"revising them now would cost about {number(waste, 3)} more than it saves"
    return ""


def _common_cause(result: TrackResult) -> str:
    spec, acting = result.spec, result.figures.filter(DECISION.is_in(["hold", "revise"]))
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
        return no_review(result)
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

    def value(title: str, name: str, where: pl.Expr = _LIVE) -> Column:
        cells = pl.when(where & pl.col(name).is_not_null()).then(pl.struct(name, "half_width", "_negligible"))
        return Column(title, figures.select(cells)[:, 0], partial(shown, name=name))

    ranks = DECISION.fill_null("").replace_strict({"revise": 0, "": 1, "publish": 2, "hold": 3, "ended": 4})
    # A revision with no saving is forced by a bound, and comes first.
    saving = pl.when(DECISION != "publish").then(pl.col("saving").fill_null(math.inf))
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
