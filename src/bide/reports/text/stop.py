"""A `stop` result in plain sentences."""

from dataclasses import replace
from typing import Any

import polars as pl

from bide._words import belief, count, effect, number, percent
from bide.jobs.runner import Result
from bide.jobs.stop.job import StopJob
from bide.jobs.stop.spec import Stakes
from bide.reports.listing import verdict
from bide.stopping.experiment.noise import COUNTS, EVENTS, SUCCESSES, VALUES
from bide.stopping.experiment.two_types import TwoTypes
from bide.tables.quantities import parse_rate

StopResult = Result[StopJob]


def sentences(result: StopResult) -> str:
    """The verdict, why, and what would flip it; for groups, those that need action first."""
    return verdict(result, headline, reasons, group_rows)


def headline(result: StopResult) -> str:
    """The verdict in one sentence."""
    summary, keys = result.summary, result.job.source.groups.keys
    if summary.height > 1:
        verdicts = ("stop", "continue") if result.job.spec.lift is None else ("adopt", "stop", "continue")
        tally = ", ".join(f"{word} {(summary['decision'] == word).sum():,}" for word in verdicts)
        failed, best = summary["decision"].null_count(), ""
        if not result.job.spec.by and (summary["decision"] == "adopt").sum() > 1:
            winner = summary.filter(result.outcome.figures["leads"])[-1, 0]
            best = f" Each is against the control alone; {winner} looks best."
        return f"Of {summary.height:,}: {tally}{f'; {failed:,} without an answer' * bool(failed)}.{best}"
    row = summary.row(0, named=True)
    if row["decision"] is None:
        return f"No answer yet: {row['problem']}."
    when = f" as of {_label(result, 'time')}" if result.job.source.time_names else ""
    if result.job.spec.lift is None:
        return f"{'Continue' if row['decision'] == 'continue' else 'Stop and fall back'}{when}."
    name = keys[0, -1] if result.job.spec.arm else "the treatment"
    return {
        "adopt": f"Adopt {name}",
        "stop": f"Stop testing {name} and keep the control",
        "continue": f"Continue testing {name}",
    }[row["decision"]] + f"{when}."


def reasons(result: StopResult) -> list[str]:
    """For one group: why, what is at stake, what would flip it, and what was assumed."""
    row = result.summary.row(0, named=True)
    if row["decision"] is None:
        return []
    lines = _two_types(result, row) if result.job.spec.lift is None else _against_control(result, row)
    if row["crossed_at"] is not None:
        since = "" if row["crossed_to"] == row["decision"] else ", but later rows changed that"
        lines.append(f"The rule first said {row['crossed_to']} at {_label(result, 'crossed_at')}{since}.")
    return [*lines, f"Assumed: {'; '.join(assumptions(result))}."]


def assumptions(result: StopResult) -> list[str]:
    rule, row = result.job.plan.rule, result.summary.row(0, named=True)
    parts = [
        f"a horizon of {_length(result, rule.horizon)}",
        f"a review every {_length(result, row['review']).removeprefix('1 ')}",
    ]
    if rule.kind == VALUES and isinstance(rule, TwoTypes):
        parts.append(
            f"noise of {number(row['noise'] ** 0.5, 3)} a "
            f"reading{' (estimated)' * (result.job.spec.sigma is None)}"
        )
    elif row["noise"] is None:
        parts.append("noise as seen between periods")
    elif row["noise"] > 1.25:
        law = {VALUES: "within-period", SUCCESSES: "binomial", COUNTS: "Poisson", EVENTS: "Poisson"}[
            rule.kind
        ]
        parts.append(f"{number(row['noise'], 2)} times the {law} variance, as the rows show")
    elif rule.kind != VALUES and row["rows"] < 4:
        parts.append("no more noise than chance alone makes, which so few rows cannot check")
    if rule.hazard:
        chance = result.job.spec.given["may_change"]
        parts.append(f"a {chance} chance of change, for which the threshold is approximate")
    return parts


def brief(result: StopResult) -> str:
    """The verdict and its one or two main figures."""
    row = result.summary.row(0, named=True)
    if result.summary.height > 1 or row["decision"] is None:
        return headline(result)
    if result.job.spec.lift is None:
        return (
            f"{row['decision'].capitalize()}: the belief is {belief(row['belief'])}, and the cut-off "
            f"{percent(row['cutoff'])}."
        )
    return (
        f"{row['decision'].capitalize()}: the effect is {_effect(result, row['effect'])}, and "
        f"{belief(row['belief'])} likely to be an improvement."
    )


def premises(options: Stakes) -> list[str]:
    """What the user said, and what the method takes for granted."""
    typed = options.given
    if options.lift is None:
        model = (
            f"The arm pays either {typed['good']} or {typed['bad']}, and the fallback {typed['safe']}. "
            f"Before any data it was {percent(options.prior)} likely to be good."
        )
    else:
        model = (
            f"Before any data, a gain was as likely as a loss, with a standard deviation of {typed['lift']}. "
            "Units were assigned to the arms at random."
        )
    change = (
        f"The truth has a {typed['may_change']} chance of changing."
        if typed.get("may_change")
        else "The truth does not change over time."
    )
    return [
        model,
        change,
        f"The decision matters for about {typed['horizon']}; payoffs fade at that pace.",
        "Running the experiment costs nothing but the payoff that it gives up.",
    ]


def by_urgency(result: StopResult) -> pl.Series:
    """The groups' numbers: adoptions and stops, the surest first; then failures; then the rest."""
    rank = pl.col("decision").fill_null("").replace_strict({"adopt": 0, "stop": 1, "": 2, "continue": 3})
    sureness = pl.col("belief") if result.job.spec.lift is None else -(pl.col("belief") - 0.5).abs()
    return result.summary.select(pl.arg_sort_by(rank, sureness, maintain_order=True)).to_series()


def group_rows(result: StopResult, most: int) -> tuple[list[str], list[list[Any]]]:
    """A header and the most urgent groups."""
    keys, controlled = (
        result.summary.columns[: result.job.source.groups.keys.width],
        result.job.spec.lift is not None,
    )
    rows = []
    for row in result.summary[by_urgency(result)[:most]].iter_rows(named=True):
        cells = ["no answer", "", "", ""]
        if row["decision"] and controlled:
            cells = [
                row["decision"],
                belief(row["belief"]),
                _effect(result, row["effect"]),
                _interval(result, row),
            ]
        elif row["decision"]:
            cells = [row["decision"], belief(row["belief"]), percent(row["cutoff"]), number(row["worth"], 3)]
        rows.append([*(row[key] for key in keys), *cells, row["rows"]])
    middle = ["better", "effect", "95% interval"] if controlled else ["good", "cut-off", "worth"]
    return [*keys, "decision", *middle, "rows"], rows


def _two_types(result: StopResult, row: dict[str, Any]) -> list[str]:
    going = row["decision"] == "continue"
    lines = [
        f"The chance that it is the good type is {belief(row['belief'])}, "
        f"{'above' if going else 'not above'} the cut-off of {percent(row['cutoff'])}."
    ]
    if row["mean"] is not None:
        flip = row["mean_to_flip"]
        lines.append(f"It has averaged {_rate(result, row['mean'])}.")
        if flip is not None:
            lines[-1] += f" An average of about {_rate(result, flip)} would have flipped the verdict."
    if going:
        lines.append(
            f"Continuing is worth {number(row['worth'], 3)}{_unit(result)} more than falling back now."
        )
    return lines


def _against_control(result: StopResult, row: dict[str, Any]) -> list[str]:
    if row["lower_edge"] is None:
        return [
            "There is too little to go on yet. It takes outcomes from both arms in the same period, and "
            "enough of them to show their noise."
        ]
    edges = [_effect(result, row[name]) for name in ("lower_edge", "upper_edge")]
    below, above = ("adopt", "stop") if result.job.spec.lower_is_better else ("stop", "adopt")
    stop, onward, adopt = (number(row[f"loss_if_{action}"], 3) for action in ("stop", "continue", "adopt"))
    lines = [
        f"The effect is about {_effect(result, row['effect'])} (95% interval {_interval(result, row)}), and "
        f"the chance that it is an improvement is {belief(row['belief'])}. Before the prior, the data show "
        f"{_effect(result, row['observed'])}.",
        f"The rule says {below} below {edges[0]}, {above} above {edges[1]}, and continue between.",
        f"Expected loss against knowing the effect{_unit(result, ', in ')}: {stop} if you stop, {onward} if "
        f"you continue, {adopt} if you adopt.",
    ]
    if row["decision"] == "continue":
        rough = float(f"{row['time_to_verdict']:.2g}")
        lines.append(f"Expect a verdict in about {_length(result, rough)}.")
    return lines


def _effect(result: StopResult, size: float) -> str:
    return effect(size, result.job.spec.absolute)


def _interval(result: StopResult, row: dict[str, Any]) -> str:
    return f"{_effect(result, row['low'])} to {_effect(result, row['high'])}"


def _rate(result: StopResult, mean: float) -> str:
    """In the form in which the user gave the types."""
    good = str(result.job.spec.given["good"])
    if per := parse_rate(good).per:
        return f"{number(mean * result.job.source.times.span(per), 3)}/{good.partition('/')[2]}"
    return f"{number(100 * mean, 3)}%" if "%" in good else number(mean, 3)


def _unit(result: StopResult, before: str = " in ") -> str:
    columns = result.job.spec
    return "" if result.job.spec.worth else before + (columns.totals[-1] if columns.totals else "events")


def _length(result: StopResult, length: float) -> str:
    text = result.job.source.times.describe(length)
    return text if text[-1].isalpha() else f"{count(length, 'unit')} of time"


def _label(result: StopResult, name: str) -> str:
    return replace(result.job.source.times, stamps=result.summary[name]).label(0)
