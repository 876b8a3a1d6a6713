"""The verdict of `backtest`."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bide._checks import Floats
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
    return _Contest(result).verdict()


def brief(result: BacktestResult) -> str:
    return ": ".join(_Contest(result).action()) + "."


def picture(result: BacktestResult, group: int | None) -> Picture:
    test, at = scores(result), slice(None) if group is None else slice(group, group + 1)
    chart = cost_chart(test.rules, test.revision_cost[at], test.error_cost[at])
    title = "" if group is None else name_of(result.keys, group)
    return Picture(chart, "What each rule would have cost. Shorter is better.", title)


class _Contest:
    """bide, which is rule 0, and its best `rival` of those that could have been run."""

    def __init__(self, result: BacktestResult) -> None:
        self.result, self.spec = result, result.spec
        self.test = test = scores(result)
        self.totals, self.done = np.nansum(test.total, axis=0), ~np.isnan(test.total[:, 0])
        self.scored = (test.rows - test.train)[self.done]
        unfair = set(IN_HINDSIGHT) - {CALENDAR, LARGEST_FIRST}  # a joint rule's natural rivals count too
        rivals = [j for j, rule in enumerate(test.rules) if j and rule not in unfair]
        self.rival = min(rivals, key=self.totals.__getitem__)
        self.winner = _winner(self.totals[0], self.totals[self.rival])

    def verdict(self) -> Verdict:
        paid, erred = (np.nansum(x, axis=0) for x in (self.test.revision_cost, self.test.error_cost))
        ours, theirs = (
            f"{number(paid[j], 3)} on revisions and {number(erred[j], 3)}" for j in (0, self.rival)
        )
        cause = f"The history decides it: bide would have spent {ours} on errors, and that rule {theirs}."
        cause += close_call(self.result, lambda other: _Contest(other).winner) + self._hindsight()
        listings = [self._rules(), *([self._series()] if len(self.done) > 1 else [])]
        return Verdict(*self.action(), cause, listings, self._reasons(), assumed(self.spec))

    def action(self) -> tuple[str, str]:
        """Who won, and by how much."""
        ours, theirs = self.totals[[0, self.rival]]
        unfair = self.test.rules[self.rival] in IN_HINDSIGHT
        rule = f"simple rule ({self._named(self.rival)}{', tuned in hindsight' * unfair})"
        tested = f"over the {count(self.scored.sum(), 'row')} tested"
        if self.winner == "neither":
            return "Use either", f"{tested}, bide and a {rule} would each have cost about {number(ours)}"
        if self.winner == "bide":
            return "Use bide", f"{tested}, it would have cost {_less(ours, theirs)} than the best {rule}"
        advice = f"{'Consider' if unfair else 'Use'} a {rule}"
        return advice, f"{tested}, it would have cost {_less(theirs, ours)} than bide"

    def _hindsight(self) -> str:
        """How bide stands against the strongest rival of all, if that is one that nobody could have run."""
        strongest = 1 + int(np.argmin(self.totals[1:]))
        ours, theirs = self.totals[[0, strongest]]
        if not theirs < self.totals[self.rival]:
            return ""
        if (winner := _winner(ours, theirs)) == "neither":
            standing = "it and bide would have cost the same"
        elif winner == "bide":
            standing = f"bide would have cost {_less(ours, theirs)} than it"
        else:
            standing = f"it would have cost {_less(theirs, ours)} than bide"
        return f" The strongest rival ({self._named(strongest)}) is tuned in hindsight, and {standing}."

    def _reasons(self) -> list[str]:
        test, spec, done = self.test, self.spec, self.done
        lines, joint = [stated(spec)], CALENDAR in test.rules
        if len(done) > 1:
            cheapest = (self.result.figures["best_rule"] == "bide").sum()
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
            f"{self.scored.sum():,}, by the gap between {met}."
        )
        lines += ["Every rule keeps to the same limits."] * bool(limits(spec))
        if spec.shared_cost:
            paid = f"Every rule pays {typed(spec.shared_cost)} at each review where it revises anything"
            lines.append(f"{paid}, split among the series revised.")
        if any("deadband" in rule for rule in test.rules):
            lines.append(
                "A deadband revises only when the gap passes a set amount. A raw one watches the readings."
            )
        if spec.forecast:
            lines.append(f"The simple rules watch {spec.forecast}, apart from those on the raw readings.")
        if SEASONAL in test.rules:
            lines.append('"seasonal naive" has a deadband on the reading one season earlier.')
        lines += _joint_reasons(test, spec.at_most is not None) if joint else _smoother_reasons(test)
        return [*lines, *_lopsided_reasons(test)] if spec.over is not None else lines

    def _named(self, j: int) -> str:
        """A rule, with its setting if there is one series."""
        rule, setting = self.test.rules[j], number(self.test.setting[0, j], 3)
        name = rule.replace("k rows", "k reviews") if self.spec.review else rule
        if len(self.done) > 1 or rule not in RULES:
            return name
        if "deadband" in rule:
            return f"{name} +/-{setting}"
        return name.replace(" k ", f" {setting} ").replace(" 1 rows", " row").replace(" 1 reviews", " review")

    def _rules(self) -> Listing:
        """Each rule's record, over all the series."""
        test, totals, done = self.test, self.totals, self.done
        columns = [
            Column("rule", pl.Series(map(self._named, range(len(totals))))),
            _column("revisions", np.nansum(test.revisions, axis=0)),
            _column("error cost", np.nansum(test.error_cost, axis=0)),
            _column("total", totals),
            _column("times bide", totals / (totals[0] or np.nan), "{:.2f}".format),
        ]
        if len(done) > 1:
            cheaper = test.total[done, :1] < test.total[done, 1:] * (1 - 1e-9)  # by more than rounding error
            columns.append(_column("bide cheaper", np.r_[np.nan, cheaper.mean(axis=0)], percent))
        if self.spec.over is not None:
            columns.append(_column("short", np.average(test.short[done], 0, self.scored), percent))
        return Listing(columns)

    def _series(self) -> Listing:
        """Against the headline's rival."""
        keys, figures = self.result.keys, self.result.figures
        ours, theirs = self.test.total[:, [0, self.rival]].T
        columns = [*named(keys), _column("bide", ours), _column(self._named(self.rival), theirs)]
        columns.append(_column("saving", theirs - ours))
        if self.test.rules[self.rival] not in IN_HINDSIGHT:  # which that column would leave out
            columns.append(Column("cheapest", figures["best_rule"]))
        columns.append(Column("revisions", figures["revisions"]))
        order = pl.Series(np.argsort(theirs - ours, kind="stable"))
        return Listing(
            columns, "Each series, from where bide does worst", keys.width, order, figures["_group"]
        )


def _winner(ours: float, theirs: float) -> str:
    return "neither" if abs(ours - theirs) <= 1e-3 * ours else "bide" if ours < theirs else "simple"


def _less(low: float, high: float) -> str:
    return f"{number(high - low, 3)} ({percent(1 - low / high)}) less"


def _joint_reasons(test: Backtest, limited: bool) -> list[str]:
    every = np.nanmax(test.setting[:, test.rules.index(CALENDAR)])
    when = "at every review" if every == 1 else f"every {every:,.0f} reviews"
    turns = ", taking the series in turn" * limited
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


def _column(title: str, values: Floats, form: Callable[[float], str] = number) -> Column:
    return Column(title, pl.Series(values, nan_to_null=True), form)
