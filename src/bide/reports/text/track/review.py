"""What `track` says of a review as a whole: who waits, whether a shared cost is repaid, and budgets."""

import numpy as np

from bide._words import count, number, typed
from bide.jobs.track.job import TrackResult


def review_lines(result: TrackResult) -> list[str]:
    spec, lines = result.spec, []
    if "_due" in result.figures.columns:
        lines += _review(result)
    if spec.revisions is not None and result.summary.height > 1 and spec.at_most is None:
        lines.append(
            f"The budget of {spec.written['revisions']} is for each series, not for all "
            f"{result.summary.height:,} together. To limit the revisions at one review, use --at-most."
        )
    if spec.changes is not None:
        revised, first = (int((result.summary["decision"] == name).sum()) for name in ("revise", "publish"))
        what = count(revised, "revision") + f" and {count(first, 'first value')}" * (first > 0)
        lines.append(f"{spec.changes} lists {what}.")
    return lines


def _review(result: TrackResult) -> list[str]:
    spec, figures = result.spec, result.figures
    if (figures["basis"] == "replay").all():
        return ["These are first values. The joint rule decides which of them to revise later."]
    revised, waiting = int((figures["decision"] == "revise").sum()), figures.drop_nulls("waiting_cost")
    lines = []
    if not (due := figures["_due"][0]):
        lines.append("No review is due at this row, so only a value beyond its bounds is revised.")
    elif spec.shared_cost:
        lines.append(_shared(spec.shared_cost, figures.filter("_chosen")["saving"].to_numpy(), revised > 0))
    limit = f"With --at-most {spec.at_most}, this review revises {revised:,}"
    if waiting.height and revised:
        cost = number(float(waiting["waiting_cost"].sum()), 3)
        lines.append(
            f"{limit} and leaves {waiting.height:,} waiting, which costs about {cost} until the next."
        )
        if barred := waiting["saving"].null_count():
            lines.append(f"The value in force is not allowed for {barred:,} of those that wait.")
    elif spec.at_most is not None and due and not waiting.height:
        lines.append(f"{limit}, and no series has to wait.")
    return lines


def _shared(cost: float, savings: np.ndarray, paid: bool) -> str:
    shared = f"The shared cost of {typed(cost)}"
    if np.isnan(savings).any():
        return f"{shared} has to be paid now, since a value in force is not allowed."
    if not len(savings):
        return f"{shared} is not worth paying now: no series would repay its own cost."
    saved = f"{len(savings):,} series {'saves' if paid else 'would save'} {number(float(savings.sum()), 3)}"
    return f"{shared} is {'' if paid else 'not '}worth paying now: revising {saved}."
