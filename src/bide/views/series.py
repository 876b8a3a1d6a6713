"""The words that `track`'s verdicts on one series and on a catalogue share."""

import math

import numpy as np
import polars as pl

from bide._text import count, number
from bide.jobs.track.job import TrackResult
from bide.options.mentions import Sentence, mentions
from bide.prepare.panel import ticks
from bide.views.costs import assumed, stated
from bide.views.verdict import Row

_NEGLIGIBLE = 1e-3  # of the band and of every reading but 0: a value below both is shown as 0
DECISION = pl.col("decision")
OUTLIER = "looks like an outlier, so until the next confirms it, it is allowed for only as far as that pays"
EXACT = " To take every reading at its word, add --exact."


def shown_figures(result: TrackResult) -> pl.DataFrame:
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
        _shown=pl.when(waiting).then(pl.lit("wait")).otherwise(DECISION.fill_null("no answer")),
    )


def shown(row: Row, name: str) -> str:
    if row[name] is None:
        return ""
    return "0" if abs(row[name]) < row["_negligible"] else number(row[name], against=row["half_width"])


def as_of(result: TrackResult) -> str:
    """The words that date a verdict by the last row with an outcome, if the rows have times."""
    series = result.data.series
    read = np.flatnonzero(series.past & (series.trials is None or series.trials > 0))
    if not (result.data.time_names and read.size):
        return ""
    return f" as of {result.data.clock.label(int(read[series.times[read].argmax()]))}"


def stated_costs(result: TrackResult) -> str:
    """An error's cost is for a "day", say, if that has a name and all the series share it."""
    times, period, steps = result.data.clock, result.spec.period, result.state["clock.step"]
    lengths = {times.span(period)} if period else set((steps[steps > 0] / ticks(times, 1.0)).tolist())
    words = times.describe(lengths.pop()) if len(lengths) == 1 else ""
    return stated(result.spec, words.removeprefix("1 ") if " " in words else None)


def assumptions(result: TrackResult) -> list[str]:
    saved = "state" in result.figures["basis"]
    return assumed(result.spec) + ["what the last run published is in force"] * saved


def unknown_values(result: TrackResult, which: str, give: str) -> list[Sentence]:
    """How to get a decision, where nothing is known to be in force."""
    if result.earlier or result.figures["decision"].is_in(["hold", "revise"]).any():
        return []
    return [mentions(f"To learn {which}, and what that is worth, {give} with --current.", type(result.spec))]


def no_review(result: TrackResult) -> str:
    wait = result.figures["_steps_to_review"].drop_nulls().min()
    soon = f", and the next is {count(int(wait), 'row')} away" if wait and math.isfinite(wait) else ""  # type: ignore[arg-type]
    return f"The calendar decides it: no review is due at this row{soon}. Reviews are counted from the first."


def value_words(row: Row) -> str:
    if row["decision"] == "revise":
        return f"from {shown(row, 'previous')} to {shown(row, 'held')}"
    return f"at {shown(row, 'held')}"


def or_else(result: TrackResult, old: str) -> str:
    """What a saving is against. Under a limit, a series that is passed over may wait for many reviews."""
    queue = result.spec.at_most is not None and "_due" in result.figures.columns
    return f"keeping {old} " + ("until the limit leaves another turn" if queue else "for now")


def review_reasons(result: TrackResult) -> list[Sentence]:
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
