"""A `backtest` result in plain sentences."""

from typing import Any

import numpy as np

from bide._checks import Bools, Floats
from bide._words import count, number, percent, typed
from bide.jobs.backtest.job import BacktestResult, scores
from bide.jobs.backtest.scoring import Backtest
from bide.jobs.track.together import joint_of
from bide.options.spec import flag_of
from bide.reports.listing import listing
from bide.reports.text.track.terms import stated
from bide.reports.what_if import close_call, flips
from bide.revising.rivals import AUTOSCALER, CALENDAR, IN_HINDSIGHT, LARGEST_FIRST, RULES

_CHEAPER = '"bide cheaper" is the share of series on which bide costs less.'
_WORST = 5  # series that are named


def sentences(result: BacktestResult) -> str:
    header, rows = rule_rows(result)
    lines = [headline(result), "", listing(header, rows, len(rows)), ""]
    if worst := worst_rows(result):
        title, header, rows = worst
        lines += [f"{title}:", listing(header, rows, len(rows), result.keys.width), ""]
    return "\n".join([*lines, *reasons(result)])


def headline(result: BacktestResult) -> str:
    """Which rule to use, what it would have saved, and whether other costs would change that."""
    return brief(result) + close_call(flips(result, _winner)) + _hindsight(result)


def brief(result: BacktestResult) -> str:
    """Who won, of bide and the simple rules, and by how much."""
    test = scores(result)
    totals, j = np.nansum(test.total, axis=0), _best_rival(test)
    rule, ours, theirs = _named(result, j), totals[0], totals[j]
    tested = f"over the {count(_scored(test), 'row')} tested"
    if unfair := test.rules[j] in IN_HINDSIGHT:
        rule += ", tuned in hindsight"
    if (winner := _winner(result)) == "neither":
        both = f"bide and a simple rule ({rule}) would each have cost about {number(ours)}"
        return f"Use either: {tested}, {both}."
    if winner == "bide":
        saved = _less(ours, theirs)
        return f"Use bide: {tested}, it would have cost {saved} than the best simple rule ({rule})."
    advice = "Consider" if unfair else "Use"
    return f"{advice} a simple rule ({rule}): {tested}, it would have cost {_less(theirs, ours)} than bide."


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
        verdict = "it and bide would have cost the same"
    elif theirs < ours:
        verdict = f"it would have cost {_less(theirs, ours)} than bide"
    else:
        verdict = f"bide would have cost {_less(ours, theirs)} than it"
    return f" The strongest rival ({_named(result, strongest)}) is tuned in hindsight, and {verdict}."


def _less(low: float, high: float) -> str:
    return f"{number(high - low, 3)} ({percent(1 - low / high)}) less"


def _scored(test: Backtest) -> int:
    return int((test.rows - test.train)[~np.isnan(test.total[:, 0])].sum())


def _level(ours: float, theirs: float) -> bool:
    return bool(abs(ours - theirs) <= 1e-3 * ours)


def _best_rival(test: Backtest) -> int:
    """The cheapest in all, of those that could have been run. A joint rule's natural rivals count too."""
    unfair = set(IN_HINDSIGHT) - {CALENDAR, LARGEST_FIRST}
    rivals = [j for j, rule in enumerate(test.rules) if j and rule not in unfair]
    return min(rivals, key=np.nansum(test.total, axis=0).__getitem__)


def worst_rows(result: BacktestResult) -> tuple[str, list[str], list[list[Any]]] | None:
    """A title, a header, and the series on which bide loses most to the headline's rival, if any."""
    test, groups = scores(result), result.data
    j = _best_rival(test)
    ours, theirs = test.total[:, 0], test.total[:, j]
    losing = np.flatnonzero(_cheaper(theirs, ours))
    if len(ours) == 1 or not losing.size:
        return None
    rows = [
        [*groups.keys.row(i), number(ours[i]), number(theirs[i]), number(ours[i] - theirs[i])]
        for i in losing[np.argsort((theirs - ours)[losing], kind="stable")[:_WORST]].tolist()
    ]
    header = [*groups.keys.columns, "bide", _named(result, j), "extra cost"]
    return "Where bide does worst", header, rows


def _cheaper(one: Floats, other: Floats) -> Bools:
    """By more than rounding error."""
    return one < other * (1 - 1e-9)


def reasons(result: BacktestResult) -> list[str]:
    test, lines = scores(result), [stated(result.spec)]
    done = ~np.isnan(test.total[:, 0])
    if len(done) > 1 and joint_of(result.spec, result.data.groups):
        lines.append(f"Totals are over {count(done.sum(), 'series', 'series')}. {_CHEAPER}")
    elif len(done) > 1:
        won = (result.summary["best_rule"] == "bide").sum()
        lines.append(
            f"Totals are over {count(done.sum(), 'series', 'series')}; bide is the cheapest rule that could "
            f"have been run in {won:,}. {_CHEAPER}"
        )
    trained, scored = test.train[done].sum(), _scored(test)
    spec = result.spec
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
        flag_of(name)
        for name in ("min", "max", "step", "review", "at_most")
        if getattr(spec, name) is not None
    ]:
        lines.append(f"Every rule keeps to {', '.join(limits)}.")
    if spec.shared_cost:
        lines.append(
            f"Every rule pays {typed(spec.shared_cost)} at each review where it revises anything, split "
            "among the series revised."
        )
    if any("deadband" in rule for rule in test.rules):
        lines.append(
            "A deadband revises only when the gap passes a set amount. A raw one watches the readings."
        )
    lines += _joint_reasons(result) if joint_of(result.spec, result.data.groups) else _smoother_reasons(test)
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


def _short(test: Backtest, j: int) -> str:
    """Over all the series, each counting for its scored rows."""
    done = ~np.isnan(test.short[:, j])
    return (
        percent(np.average(test.short[done, j], weights=(test.rows - test.train)[done])) if done.any() else ""
    )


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


def rule_rows(result: BacktestResult) -> tuple[list[str], list[list[Any]]]:
    """Each rule's record, over all the series."""
    test = scores(result)
    totals, done = np.nansum(test.total, axis=0), test.total[~np.isnan(test.total[:, 0])]
    columns = {
        "rule": [_named(result, j) for j in range(len(totals))],
        "revisions": list(map(number, np.nansum(test.revisions, axis=0))),
        "error cost": list(map(number, np.nansum(test.error_cost, axis=0))),
        "total": list(map(number, totals)),
        "times bide": [f"{total / totals[0]:.2f}" if totals[0] else "" for total in totals],
    }
    if len(test.total) > 1:
        columns["bide cheaper"] = ["", *map(percent, _cheaper(done[:, :1], done[:, 1:]).mean(axis=0))]
    if result.spec.over is not None:
        columns["short"] = [_short(test, j) for j in range(len(totals))]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))
