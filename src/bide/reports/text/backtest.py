"""A `backtest` result in plain sentences."""

from typing import Any

import numpy as np

from bide._words import count, number, percent
from bide.jobs.backtest.job import BacktestJob
from bide.jobs.backtest.scoring import Backtest
from bide.jobs.runner import Result
from bide.reports.listing import listing
from bide.revising.rivals import AUTOSCALER, IN_HINDSIGHT

BacktestResult = Result[BacktestJob]


def scores(result: BacktestResult) -> Backtest:
    return Backtest(**result.outcome.figures, rules=result.job.rules)  # type: ignore[arg-type]


def sentences(result: BacktestResult) -> str:
    header, rows = rule_rows(result)
    return "\n".join([headline(result), "", listing(header, rows, len(rows)), "", *reasons(result)])


def headline(result: BacktestResult) -> str:
    """Who won, among the rules that could have been run."""
    totals = {rule: total for rule, total in scores(result).totals.items() if rule not in IN_HINDSIGHT}
    ours = totals.pop("bide")
    rule, theirs = min(totals.items(), key=lambda item: item[1])
    rule = _named(result, scores(result).rules.index(rule))
    if abs(ours - theirs) <= 1e-3 * ours:
        return f"bide and a simple rule ({rule}) would have cost the same."
    if theirs < ours:
        return f"A simple rule wins here: {rule} would have cost {percent(1 - theirs / ours)} less than bide."
    return f"bide would have cost {percent(1 - ours / theirs)} less than the best simple rule ({rule})."


brief = headline


def reasons(result: BacktestResult) -> list[str]:
    test, lines = scores(result), []
    done = ~np.isnan(test.total[:, 0])
    if len(done) > 1:
        won = (result.summary["best_rule"] == "bide").sum()
        lines.append(
            f"Totals are over {count(done.sum(), 'series', 'series')}; bide is the cheapest rule in {won:,}."
        )
    trained, scored = test.train[done].sum(), (test.rows - test.train)[done].sum()
    spec = result.job.spec
    met = (
        "each reading and the value in force, after the lead"
        if spec.lead
        else "the value held and the next reading"
    )
    lines.append(
        f"Rules were tuned on the first {count(trained, 'row')} and scored on the next {scored:,}, by the "
        f"gap between {met}."
    )
    if limits := [
        f"--{name}" for name in ("min", "max", "step", "review") if getattr(spec, name) is not None
    ]:
        lines.append(f"Every rule keeps to {', '.join(limits)}.")
    if AUTOSCALER in test.rules:
        return [*lines, *_lopsided_reasons(test)]
    return [*lines, "The hindsight deadband alone is tuned on the scored rows, so nobody could have run it."]


def _lopsided_reasons(test: Backtest) -> list[str]:
    lines = [
        '"short" is the share of readings above the value in force. The simple rules add a safety margin, '
        "learnt from the training rows.",
        "The two hindsight rules are tuned on the scored rows, so nobody could have run them.",
    ]
    if len(test.total) == 1:
        j = test.rules.index(AUTOSCALER)
        window = int(test.window[0, j])
        peak = "the last reading" if window == 1 else f"the peak of the last {window} readings"
        lines.append(
            f"The autoscaler holds {test.headroom[0, j]:g} times {peak}, with a tolerance of "
            f"{100 * test.setting[0, j]:g}%."
        )
    return lines


def _short(test: Backtest, j: int) -> str:
    """Over all the series, each counting for its scored rows."""
    done = ~np.isnan(test.short[:, j])
    return (
        percent(np.average(test.short[done, j], weights=(test.rows - test.train)[done])) if done.any() else ""
    )


def _named(result: BacktestResult, j: int) -> str:
    """A rule, with its setting if there is one series."""
    rule, setting = scores(result).rules[j], number(scores(result).setting[0, j], 3)
    if result.job.spec.review:
        rule = rule.replace("k rows", "k reviews")
    if len(scores(result).total) > 1:
        return rule
    return (
        f"{rule} +/-{setting}"
        if "deadband" in rule
        else rule.replace(" k ", f" {setting} ").replace(" 1 rows", " row").replace(" 1 reviews", " review")
    )


def rule_rows(result: BacktestResult) -> tuple[list[str], list[list[Any]]]:
    test, rows = scores(result), []
    lopsided = AUTOSCALER in test.rules
    for j in range(len(test.rules)):
        revisions, error, total = (np.nansum(x[:, j]) for x in (test.revisions, test.error_cost, test.total))
        ours = test.totals["bide"]
        rows.append(
            [
                _named(result, j),
                number(revisions),
                number(error),
                number(total),
                f"{total / ours:.2f}" if ours else "",
                *([_short(test, j)] if lopsided else []),
            ]
        )
    return ["rule", "revisions", "error cost", "total", "over bide", *["short"] * lopsided], rows
