"""The verdict on many series."""

from collections import defaultdict
from statistics import median

import polars as pl

from bide._text import printable
from bide._words import count, listed, number, spelt_out, typed
from bide.filtering.given.findings import Finding
from bide.jobs.track.job import TrackResult
from bide.reports.text.track.series import outlier
from bide.reports.text.track.standing import DECISION, as_of
from bide.reports.text.track.terms import period_of, stated
from bide.reports.what_if import affordable, alternatives

_NAMED = 3  # groups in one sentence


def action(result: TrackResult) -> str:
    actions, when = result.summary["decision"], as_of(result)
    total, failed = len(actions), actions.null_count()
    publish, revise, hold, ended = (
        int((actions == name).sum()) for name in ("publish", "revise", "hold", "ended")
    )
    if hold == total:
        return f"Hold all {total:,} series{when}."
    if publish == total:
        return f"Publish these values for {total:,} series{when}."
    if revise or hold:
        parts = [f"Revise {revise:,} of {total:,} series and hold {hold:,}{when}"]
        parts += [f"publish a first value for {publish:,}"] * (publish > 0)
    else:
        parts = [f"Publish values for {publish:,} of {total:,} series{when}"]
    parts += [f"{ended:,} {'has' if ended == 1 else 'have'} ended"] * (ended > 0)
    parts += [f"{failed:,} without an answer"] * (failed > 0)
    return "; ".join(parts) + "."


def worth(result: TrackResult) -> str:
    """What the revisions save together; or, if there are none, what making them would waste."""
    spec = result.spec
    revised, held = (result.summary.filter(name == DECISION)["saving"] for name in ("revise", "hold"))
    if (saving := float(revised.sum())) > 0:
        forced = revised.null_count()
        which = f"Apart from {count(forced, 'revision')} that a limit forces, that" if forced else "That"
        shared = f" but before the shared cost of {typed(spec.shared_cost)}" if spec.shared_cost else ""
        paid = "the revision" if revised.count() == 1 else "the revisions"
        saved = f"about {number(saving, 3)} against keeping the old values for now"
        return f" {which} should save {saved}, after paying for {paid}{shared}."
    if revised.is_empty() and not spec.tied and (held <= 0).all() and (waste := -float(held.sum())) > 0:
        return f" Revising them now would cost about {number(waste, 3)} more than it saves."
    return ""


def leaning(result: TrackResult) -> str:
    """How far the number of revisions moves when a cost is halved or doubled."""
    if not (result.summary["decision"].is_in(["hold", "revise"]).any() and affordable(result)):
        return ""
    ours = _revisions(result)
    counts = {change.phrase: _revisions(other) for change, other in alternatives(result).items()}
    ends = (extreme(counts, key=counts.__getitem__) for extreme in (min, max) if counts)
    moved = [f"{counts[phrase]:,} on {phrase}" for phrase in ends if counts[phrase] != ours]
    return f" The number to revise would be {listed(list(dict.fromkeys(moved)))}." if moved else ""


def _revisions(result: TrackResult) -> int:
    return int((result.summary["decision"] == "revise").sum())


def reasons(result: TrackResult) -> list[str]:
    aside = result.summary.filter("set_aside")
    lines = [outlier(f" of {_names(result, aside)}")] if aside.height else []
    lines.append(stated(result.spec, period_of(result)))
    if result.earlier is None and not result.summary["decision"].is_in(["hold", "revise"]).any():
        lines.append(
            "To learn which of yours to revise, and what that is worth, name their column with --current, "
            "or use --state."
        )
    return [*_effects(result), *lines]


def _effects(result: TrackResult) -> list[str]:
    """For each given column: in how many series it had a clear effect, and its commonest kinds' medians."""
    lines = []
    for column, name in enumerate(result.spec.given or ()):
        found = [each[column] for each in result.figures["_effects"] if each[column]]
        sizes = defaultdict(list)
        for finding in (finding for each in found for finding in each):
            sizes[finding.wording, finding.entries].append(finding.size)
        kinds = sorted(sizes, key=lambda kind: -len(sizes[kind]))[:_NAMED]
        typical = ", ".join(
            spelt_out(str(Finding(median(sizes[kind]), *kind)))
            + f" (in {len(sizes[kind]):,})" * (len(sizes[kind]) < len(found))
            for kind in kinds
        )
        share = f"a clear effect in {len(found):,}" if found else "no clear effect in any"
        lines.append(
            f"{printable(name)} had {share} of the {result.summary.height:,} series"
            + (f", typically {typical}." if found else ".")
        )
    return lines


def _names(result: TrackResult, groups: pl.DataFrame) -> str:
    """The first few groups whose last reading was set aside."""
    keys = groups[:_NAMED, : result.keys.width]
    names = [
        printable("/".join("(blank)" if part is None else str(part) for part in key)) for key in keys.rows()
    ]
    if groups.height > _NAMED:
        names.append(f"{groups.height - _NAMED:,} more (set_aside in --json)")
    return names[0] if len(names) == 1 else f"each of {listed(names)}"
