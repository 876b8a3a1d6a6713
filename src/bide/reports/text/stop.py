"""A `stop` result in plain sentences."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bide._text import printable
from bide._words import belief, effect
from bide.jobs.experiments import MOST_KEPT
from bide.jobs.stop.job import StopResult
from bide.jobs.stop.spec import StopSpec
from bide.jobs.stop.stakes import Stakes
from bide.reports.listing import verdict
from bide.reports.text import variants
from bide.reports.text.arms import ArmWords
from bide.reports.text.guards import guard_cell, guard_sentences
from bide.reports.text.rules import Wording, assumed_costs, assumed_stakes, wording
from bide.reports.text.stakes import Payoff, as_typed, rough, unit_of
from bide.reports.text.worth import Worth, worth_of
from bide.reports.what_if import alternatives, close_call, flips
from bide.stopping.experiment.control.guards import HOLDS
from bide.tables import Times


def sentences(result: StopResult) -> str:
    """The verdict, why, and what would flip it; for groups, those that need action first."""
    text = verdict(result, headline, reasons, group_rows)
    if result.summary.height == 1 or not result.summary["decision"].count():
        return text
    return "\n".join([text, *(reasons(result) if _one_contest(result) else [_legend(result)])])


def _legend(result: StopResult) -> str:
    """What a table's "worth" means."""
    spec = result.spec
    meaning = "the verdict gains over its opposite, or for a test that continues, over deciding today"
    unit = Payoff.of(spec).unit.removeprefix(" in").strip() or "money"
    return f'"worth" is what {meaning}, in {unit} over {_horizon(result)}.'


def headline(result: StopResult) -> str:
    """What to do, what that is worth, and any input on which it leans."""
    summary, action = result.summary, _action(result)
    answered = summary.filter(pl.col("decision").is_not_null())
    if not answered.height:
        return action
    if summary.height > 1 and not _one_contest(result):
        return action + _adoptions(result) + _close_calls(result)
    rows = answered.rows(named=True)
    review = _review(result, rows[0])
    worth = Worth(ArmWords(result), Payoff.of(result.spec), _horizon(result), review)
    due = bool(result.spec.lift) and result.figures["_due"].any()
    stake = worth.of_contest(rows) if summary.height > 1 else worth.of_one(rows[0], due)
    changes = flips(result, lambda other: other.summary["decision"].to_list())
    return action + stake + close_call(changes)


def _action(result: StopResult) -> str:
    summary, headlines, arms = result.summary, _words(result).headlines, ArmWords(result)
    when = f" as of {_label(result, 'as_of')}" if result.data.time_names else ""
    if _one_contest(result) and summary["decision"].count():
        return f"{variants.action(summary, arms.control)}{when}."
    if summary.height > 1:
        tally = ", ".join(f"{word} {(summary['decision'] == word).sum():,}" for word in headlines)
        failed = summary["decision"].null_count()
        return f"Of {summary.height:,}: {tally}{f'; {failed:,} without an answer' * bool(failed)}."
    row = summary.row(0, named=True)
    if row["decision"] is None:
        return f"No {'verdict' if result.withheld else 'answer'} yet: {row['problem']}."
    return f"{headlines[row['decision']].format(arm=arms.treatment(row), control=arms.control)}{when}."


def _adoptions(result: StopResult) -> str:
    """For many groups: what all those that are to act stand to gain."""
    spec = result.spec
    if spec.lift:
        acting, rival = "adopt", "keeping their controls"
        gain = pl.col("loss_if_stop") - pl.col("loss_if_adopt")
    else:
        acting, rival = "stop", "keeping them for good"
        gain = pl.col("worth_stopping")
    total = result.summary.filter(decision=acting).select(gain.sum()).item()
    subject = "adopting those" if spec.lift else "stopping those"
    return f" Over {_horizon(result)}, {subject} {Payoff.of(spec).beats(total, rival)}." if total > 0 else ""


def _close_calls(result: StopResult) -> str:
    if result.summary.height > MOST_KEPT:
        return ""
    changed = np.zeros(result.summary.height, bool)
    for other in alternatives(result).values():
        changed |= other.summary["decision"].ne_missing(result.summary["decision"]).to_numpy()
    return f" Halving or doubling an input would change {changed.sum()} of the verdicts." * bool(
        changed.any()
    )


def reasons(result: StopResult) -> list[str]:
    """For one group or one experiment: what the arms show, why, and what was assumed."""
    if _one_contest(result):
        return _contest_reasons(result) if result.summary["decision"].count() else []
    row, spec, words = result.summary.row(0, named=True), result.spec, _words(result)
    so_far = ArmWords(result).sentence(row)
    if row["decision"] is None:
        if not result.withheld or row["observed"] is None:
            return []
        return [
            so_far,
            f"The rows show {effect(row['observed'], spec.absolute)}, which the split may explain.",
        ]
    if row.get("immature") == row["rows"]:
        return [f"No outcome is final yet: every row is younger than --matures {spec.written['matures']}."]
    lines = [so_far + _unlike(row, spec), *words.reasons(row)]
    # A guard that decided the verdict comes before the main measure.
    lines = [*guard_sentences(row), *lines] if row.get("guard") else [*lines, *guard_sentences(row)]
    # Undated rows that name their arms are users, segments or totals, and their order tells no story.
    if row["crossed_at"] is not None and (result.data.time_names or not spec.arm):
        since = "" if row["crossed_to"] == row["decision"] else ", but later rows changed that"
        lines.append(f"The rule first said {row['crossed_to']} at {_label(result, 'crossed_at')}{since}.")
    return [*lines, _assumed(result, row)]


def _unlike(row: dict[str, Any], spec: StopSpec) -> str:
    """A caution where the plain rates are over a standard error from the fair comparison."""
    old, new, error = (row.get(name) for name in ("control_mean", "treatment_mean", "standard_error"))
    if not old or new is None or error is None or spec.may_change:
        return ""
    plain = (new - old) / (1.0 if spec.absolute else abs(old))
    cause = "differed before the test" if spec.covariate else "got their traffic at different times or places"
    return f" Those figures mislead, since the arms {cause}." if abs(plain - row["observed"]) > error else ""


def _contest_reasons(result: StopResult) -> list[str]:
    """For several variants: what the table does not show, and what was assumed."""
    rows = result.summary.filter(pl.col("decision").is_not_null()).rows(named=True)
    names = [printable(str(row[result.summary.columns[0]])) for row in rows]
    lines, held = [], []
    for name, row in zip(names, rows, strict=True):
        going = row["decision"] == "continue"
        unmet = [one for one in row.get("guards") or [] if (one["holds"] or 0) < HOLDS]
        if row.get("guard") or row["decision"] != "stop":
            lines += [f"{name}: {line}" for line in guard_sentences(row | {"guards": unmet})]
        if going and row.get("guard"):
            held.append(name)
    if held:
        lines.append(f"The test is waiting for an open guard, for {' and '.join(held)}.")
    if result.figures["_due"].any():
        lines.append("The deadline has come, which forces a verdict on the evidence so far.")
    general = variants.reasons(result.summary, len(held))
    return [*lines, _legend(result), *general, _assumed(result, max(rows, key=lambda row: row["noise"] or 0))]


def _assumed(result: StopResult, row: dict[str, Any]) -> str:
    spec, words = result.spec, _words(result)
    assumed = [
        f"a horizon of {_horizon(result)}",
        f"a review every {_review(result, row)}",
        *assumed_stakes(spec, unit_of(spec)),
        *_deadline(spec, words),
        *words.noise(row, spec.measure),
    ]
    if spec.may_change and spec.may_change.amount:
        assumed.append(
            f"a {spec.written['may_change']} chance of change, for which the threshold is approximate"
        )
    return f"Assumed: {'; '.join(assumed)}."


def brief(result: StopResult) -> str:
    """The verdict and its one or two main figures."""
    row = result.summary.row(0, named=True)
    if result.summary.height > 1 or row["decision"] is None:
        return _action(result)
    guard = f" (guard: {guard_cell(row)})" if row.get("guard") else ""
    return f"{row['decision'].capitalize()}: {_words(result).brief(row)}{guard}."


def premises(spec: Stakes) -> list[str]:
    """What the user said, and what the method takes for granted."""
    chance = spec.written.get("may_change")
    costs = " and ".join(assumed_costs(spec)) or "no costs"
    return [
        wording(spec, Times.rows(1)).premise(),
        f"The truth has a {chance} chance of changing." if chance else "The truth does not change over time.",
        f"The decision matters for about {spec.written['horizon']}; payoffs fade at that pace.",
        f"Beyond the payoff that it gives up, the experiment has {costs}.",
    ]


def _deadline(spec: Stakes, words: Wording) -> list[str]:
    if not spec.deadline:
        return []
    return [f"a deadline of {as_typed(spec, 'deadline', words.length(words.times.span(spec.deadline)))}"]


def _horizon(result: StopResult) -> str:
    described = _words(result).length(result.rule.shape.clock.length(result.spec.horizon))
    return as_typed(result.spec, "horizon", described)


def _review(result: StopResult, row: dict[str, Any]) -> str:
    return as_typed(result.spec, "review", _words(result).length(row["review"]).removeprefix("1 "))


def by_urgency(result: StopResult) -> pl.Series:
    """The groups' numbers: adoptions and stops, the surest first; then failures; then the rest."""
    rank = pl.col("decision").fill_null("").replace_strict({"adopt": 0, "stop": 1, "": 2, "continue": 3})
    return result.summary.select(pl.arg_sort_by(rank, _words(result).doubt, maintain_order=True)).to_series()


def group_rows(result: StopResult, most: int) -> tuple[list[str], list[list[Any]]]:
    """A header and the most urgent groups."""
    keys, words, rows = result.summary.columns[: result.keys.width], _words(result), []
    arms = ArmWords(result)
    guarded = ["guard"] if result.spec.guard else []
    rivals = "best" in result.figures.columns and (
        len(keys) == 1 or result.keys[:, :-1].is_duplicated().any()
    )
    for row in result.summary[by_urgency(result)[:most]].iter_rows(named=True):
        cells = words.cells(row) if row["decision"] else [""] * len(words.header)
        worth = worth_of(row) if row["decision"] else 0.0
        cells += [rough(worth) if worth else "", *arms.cells(row)]
        cells += [guard_cell(row)] if guarded else []
        best = ["" if row["best"] is None else belief(row["best"])] if rivals else []
        rows.append([*(row[key] for key in keys), row["decision"] or "no answer", *best, *cells, row["rows"]])
    return [
        *keys,
        "decision",
        *["best"] * rivals,
        *words.header,
        "worth",
        *arms.header,
        *guarded,
        "rows",
    ], rows


def _one_contest(result: StopResult) -> bool:
    """Whether the groups are the several variants of one experiment."""
    return result.summary.height > 1 and not result.spec.by


def _words(result: StopResult) -> Wording:
    return wording(result.spec, result.rule.shape.clock)


def _label(result: StopResult, name: str) -> str:
    return replace(
        result.rule.shape.clock, stamps=result.summary[name].sort(descending=True, nulls_last=True)
    ).label(0)
