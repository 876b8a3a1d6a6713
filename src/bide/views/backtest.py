"""The verdict of `backtest`."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._text import count, number, percent, typed
from bide.drawing.revising import cost_chart
from bide.jobs.backtest.job import BacktestResult, scores
from bide.jobs.backtest.scoring import Backtest
from bide.prepare.groups import name_of
from bide.revising.rivals import AUTOSCALER, CALENDAR, IN_HINDSIGHT, LARGEST_FIRST, RULES, SEASONAL
from bide.views.costs import assumed, limits, stated
from bide.views.verdict import Column, Listing, Picture, Verdict, named
from bide.views.what_if import close_call


def verdict(result: BacktestResult) -> Verdict:
    test = scores(result)
    paid, erred = (np.nansum(x, axis=0) for x in (test.revision_cost, test.error_cost))
    ours, theirs = (
        f"{number(paid[j], 3)} on revisions and {number(erred[j], 3)}" for j in (0, _best_rival(test))
    )
    cause = f"The history decides it: bide would have spent {ours} on errors, and that rule {theirs}."
    listings = [_rules(result), *([_series(result)] if result.data.groups > 1 else [])]
    cause += close_call(result, _winner) + _hindsight(result)
    return Verdict(*_action(result), cause, listings, _reasons(result), assumed(result.spec))


def brief(result: BacktestResult) -> str:
    return ": ".join(_action(result)) + "."


def picture(result: BacktestResult, group: int | None) -> Picture:
    test, at = scores(result), slice(None) if group is None else slice(group, group + 1)
    chart = cost_chart(test.rules, test.revision_cost[at], test.error_cost[at])
    title = "" if group is None else name_of(result.keys, group)
    return Picture(chart, "What each rule would have cost. Shorter is better.", title)


def _action(result: BacktestResult) -> tuple[str, str]:
    """Who won, of bide and the simple rules, and by how much."""
    test = scores(result)
    totals, j = np.nansum(test.total, axis=0), _best_rival(test)
    unfair, ours, theirs = test.rules[j] in IN_HINDSIGHT, totals[0], totals[j]
    rule, tested = (
        _named(result, j) + ", tuned in hindsight" * unfair,
        f"over the {count(_scored(test), 'row')} tested",
    )
    if (winner := _winner(result)) == "neither":
        return (
            "Use either",
            f"{tested}, bide and a simple rule ({rule}) would each have cost about {number(ours)}",
        )
    if winner == "bide":
        return (
            "Use bide",
            f"{tested}, it would have cost {_less(ours, theirs)} than the best simple rule ({rule})",
        )
    advice = f"{'Consider' if unfair else 'Use'} a simple rule ({rule})"
    return advice, f"{tested}, it would have cost {_less(theirs, ours)} than bide"


def _winner(result: BacktestResult) -> str:
    test = scores(result)
    ours, theirs = np.nansum(test.total, axis=0)[[0, _best_rival(test)]]
    return "neither" if _level(ours, theirs) else "bide" if ours < theirs else "simple"


def _hindsight(result: BacktestResult) -> str:
    """How bide stands against the strongest rival of all, if that is one that nobody could have run."""
    test = scores(result)
    totals = np.nansum(test.total, axis=0)
    strongest = 1 + int(np.argmin(totals[1:]))
    ours, theirs = totals[0], totals[strongest]
    if not theirs < totals[_best_rival(test)]:
        return ""
    if _level(ours, theirs):
        standing = "it and bide would have cost the same"
    elif theirs < ours:
        standing = f"it would have cost {_less(theirs, ours)} than bide"
    else:
        standing = f"bide would have cost {_less(ours, theirs)} than it"
    return f" The strongest rival ({_named(result, strongest)}) is tuned in hindsight, and {standing}."


def _less(low: float, high: float) -> str:
    return f"{number(high - low, 3)} ({percent(1 - low / high)}) less"


def _scored(test: Backtest) -> int:
    return int((test.rows - test.train)[~np.isnan(test.total[:, 0])].sum())


def _level(ours: float, theirs: float) -> bool:
    return bool(abs(ours - theirs) <= 1e-3 * ours)


def _cheaper(one: Floats, other: Floats) -> Bools:
    """By more than rounding error."""
    return one < other * (1 - 1e-9)


def _best_rival(test: Backtest) -> int:
    """The cheapest in all, of those that could have been run. A joint rule's natural rivals count too."""
    unfair = set(IN_HINDSIGHT) - {CALENDAR, LARGEST_FIRST}
    rivals = [j for j, rule in enumerate(test.rules) if j and rule not in unfair]
    return min(rivals, key=np.nansum(test.total, axis=0).__getitem__)


def _reasons(result: BacktestResult) -> list[str]:
    test, spec, lines = scores(result), result.spec, [stated(result.spec)]
    done, joint = ~np.isnan(test.total[:, 0]), CALENDAR in test.rules
    if len(done) > 1:
        cheapest = (result.figures["best_rule"] == "bide").sum()
        won = f"; bide is the cheapest rule that could have been run in {cheapest:,}"
        lines.append(
            f"Totals are over {count(done.sum(), 'series', 'series')}{won * (not joint)}. "
            '"bide cheaper" is the share of series on which bide costs less.'
        )
    met = (
        f"each {'total' if spec.cover else 'reading'} and the value in force, after the lead"
        if spec.lead
        else f"the value held and the {'total that it had to cover' if spec.cover else 'next reading'}"
    )
    lines.append(
        f"Rules were tuned on the first {count(test.train[done].sum(), 'row')} and scored on the next "
        f"{_scored(test):,}, by the gap between {met}."
    )
    lines += ["Every rule keeps to the same limits."] * bool(limits(spec))
    if spec.shared_cost:
        paid = f"Every rule pays {typed(spec.shared_cost)} at each review where it revises anything"
        lines.append(f"{paid}, split among the series revised.")
    if any("deadband" in rule for rule in test.rules):
        lines.append(
            "A deadband revises only when the gap passes a set amount. A raw one watches the readings."
        )
    lines += [f"The simple rules watch {spec.forecast}, apart from those on the raw readings."] * bool(
        spec.forecast
    )
    lines += ['"seasonal naive" has a deadband on the reading one season earlier.'] * (SEASONAL in test.rules)
    lines += _joint_reasons(result) if joint else _smoother_reasons(test)
    return [*lines, *_lopsided_reasons(test)] if spec.over is not None else lines


def _joint_reasons(result: BacktestResult) -> list[str]:
    test = scores(result)
    every = np.nanmax(test.setting[:, test.rules.index(CALENDAR)])
    when = "at every review" if every == 1 else f"every {every:,.0f} reviews"
    turns = ", taking the series in turn" * (result.spec.at_most is not None)
    return [
        f'The best calendar revises {when}{turns}. It and "{LARGEST_FIRST}" follow a local level or '
        "Holt-Winters, with a deadband. Both are tuned on the scored rows, so nobody could have run them."
    ]


def _smoother_reasons(test: Backtest) -> list[str]:
    if (smoother := test.smoother) is None:
        return []
    trend = "a damped trend" if smoother.trend else "no trend"
    season = f"season gain {number(smoother.season)}" if smoother.season else "no season"
    whose = " with one setting for all the series" * (len(test.total) > 1)
    return [
        "The hindsight rules are tuned on the scored rows, so nobody could have run them.",
        f"For statisticians: the smoother is Holt-Winters{whose}, with level gain "
        f"{number(smoother.level)}, {trend}, {season}, and a "
        f"deadband of {count(smoother.width, 'error SD')}.",
    ]


def _lopsided_reasons(test: Backtest) -> list[str]:
    lines = [
        '"short" is the share of readings above the value in force. The simple rules add a safety margin, '
        "learnt from the training rows.",
    ]
    if len(test.total) == 1 and AUTOSCALER in test.rules:
        j = test.rules.index(AUTOSCALER)
        window = int(test.window[0, j])
        peak = "the last reading" if window == 1 else f"the peak of the last {window} readings"
        lines.append(
            f"The autoscaler holds {number(test.headroom[0, j])} times {peak}, with a tolerance of "
            f"{number(100 * test.setting[0, j])}%."
        )
    return lines


def _named(result: BacktestResult, j: int) -> str:
    """A rule, with its setting if there is one series."""
    rule, setting = scores(result).rules[j], number(scores(result).setting[0, j], 3)
    if result.spec.review:
        rule = rule.replace("k rows", "k reviews")
    if len(scores(result).total) > 1 or scores(result).rules[j] not in RULES:
        return rule
    return (
        f"{rule} +/-{setting}"
        if "deadband" in rule
        else rule.replace(" k ", f" {setting} ").replace(" 1 rows", " row").replace(" 1 reviews", " review")
    )


def _rules(result: BacktestResult) -> Listing:
    """Each rule's record, over all the series."""
    test = scores(result)
    totals, done = np.nansum(test.total, axis=0), ~np.isnan(test.total[:, 0])
    columns = [
        Column("rule", pl.Series([_named(result, j) for j in range(len(totals))])),
        _column("revisions", np.nansum(test.revisions, axis=0)),
        _column("error cost", np.nansum(test.error_cost, axis=0)),
        _column("total", totals),
        _column("times bide", totals / (totals[0] or np.nan), "{:.2f}".format),
    ]
    if len(done) > 1:
        cheaper = _cheaper(test.total[done, :1], test.total[done, 1:]).mean(axis=0)
        columns.append(_column("bide cheaper", np.r_[np.nan, cheaper], percent))
    if result.spec.over is not None:  # each series counts for its scored rows
        short = np.average(test.short[done], axis=0, weights=(test.rows - test.train)[done])
        columns.append(_column("short", short, percent))
    return Listing(columns)


def _series(result: BacktestResult) -> Listing:
    """Against the headline's rival."""
    test, figures = scores(result), result.figures
    ours, theirs = test.total[:, 0], test.total[:, j := _best_rival(test)]
    columns = [_column("bide", ours), _column(_named(result, j), theirs), _column("saving", theirs - ours)]
    columns += [Column("cheapest", figures["best_rule"]), Column("revisions", figures["revisions"])]
    order, title = (
        pl.Series(np.argsort(theirs - ours, kind="stable")),
        "Each series, from where bide does worst",
    )
    return Listing([*named(result.keys), *columns], title, result.keys.width, order, figures["_group"])


def _column(title: str, values: Floats, form: Callable[[float], str] = number) -> Column:
    return Column(title, pl.Series(values, nan_to_null=True), form)
