"""The picture of a result, or of one of its groups, for the report and the page alike."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from bide._fields import pick
from bide.drawing.arms import arms_chart
from bide.drawing.chart import Axis, Chart
from bide.drawing.learning import past_effects
from bide.drawing.revising import Bounds, cost_chart, held_chart, stretch_of
from bide.drawing.stopping import belief_chart, edges_chart, effect_chart, value_chart
from bide.jobs.backtest.job import scores
from bide.jobs.choose.job import ChooseResult
from bide.jobs.learn.job import Learnt
from bide.jobs.plan.job import PlanResult
from bide.jobs.stop.job import StopResult, path_of
from bide.jobs.track.job import every_row
from bide.prepare.groups import name_of
from bide.reports.listing import SHOWN
from bide.reports.text import choose as choose_text
from bide.reports.text import stop as stop_text
from bide.reports.text import track as track_text


@dataclass(frozen=True)
class Picture:
    """A chart and its words.

    Attributes:
        title: The group's name and its decision, or "" if there are no groups.
        whole: All the history, if `chart` has only its recent stretch in view.
    """

    chart: Chart
    caption: str
    title: str = ""
    whole: Chart | None = None


def picture(result: Any, group: int | None = None) -> Picture:
    """`group` is a row of the summary, or for `choose` the number of a test.

    Without it, the most urgent group is drawn, or for a backtest the sum of them all.
    """
    if isinstance(result, PlanResult):
        return _plan(result)
    if isinstance(result, Learnt):
        return _learn(result)
    if result.name == "backtest":
        return _backtest(result, group)
    of_group: dict[str, Callable[[Any, int], Picture]] = {"track": _track, "stop": _stop, "choose": _choose}
    return of_group[result.name](result, _urgent(result)[0] if group is None else int(group))


def pictures(result: Any, most: int) -> list[Picture]:
    """Of the groups that most need action."""
    if isinstance(result, PlanResult | Learnt) or result.name == "backtest":
        return [picture(result)]
    return [picture(result, group) for group in _urgent(result)[:most]]


def _urgent(result: Any) -> Any:
    if result.name != "choose":
        return (track_text if result.name == "track" else stop_text).by_urgency(result)
    # The tests with the most arms to drop come first.
    dropped = (result.summary["decision"] == "drop").fill_null(False).to_numpy()
    return np.argsort(-np.bincount(result.figures["_group"], dropped), kind="stable").tolist()


def _title(result: Any, group: int) -> str:
    name, decision = name_of(result.keys, group), result.summary["decision"][group]
    return name and f"{name}: {decision or 'no answer'}"


def _track(result: track_text.TrackResult, group: int) -> Picture:
    panel, costs, at = result.data, result.rule.plan.costs, slice(*result.data.starts[group : group + 2])
    bounds = Bounds._make(
        panel.series.columns[x][at] if isinstance(x, str) else x for x in (costs.lowest, costs.highest)
    )
    times = panel.clock.stamps[at].to_numpy() if panel.time_names else np.arange(1, at.stop - at.start + 1)
    names, detail = (" ".join(panel.time_names) or "row", panel.what[0]), pick(every_row(result), at)
    series = times, panel.series.shares[at], SimpleNamespace(**detail), names
    chart = held_chart(*series, bounds=bounds)
    title = _title(result, group)
    caption = "The value is revised when it falls outside the range worth keeping."
    if not chart.x.view:
        return Picture(chart, caption, title)
    whole = held_chart(*series, bounds=bounds, whole=True)
    return Picture(chart, f"{stretch_of(chart).capitalize()}. {caption}", title, whole)


def _backtest(result: Any, group: int | None) -> Picture:
    scored, at = scores(result), slice(None) if group is None else slice(group, group + 1)
    chart = cost_chart(scored.rules, scored.revision_cost[at], scored.error_cost[at])
    title = "" if group is None else name_of(result.keys, int(group))
    return Picture(chart, "What each rule would have cost. Shorter is better.", title)


def _stop(result: StopResult, group: int) -> Picture:
    spec, clock = result.spec, " ".join(result.data.time_names)
    times, path = path_of(result, group)
    ends = np.diff(times, append=np.inf) > 0  # it is drawn as it stood at the end of each time
    times, path = result.rule.shape.clock.at(times[ends]).stamps.to_numpy(), pick(path, ends)
    if spec.lift is None:
        chart = belief_chart(times, path["belief"], path["cutoff"], clock or "row")
    else:
        names = clock or "row", f"effect on {spec.totals[-1] if spec.totals else 'events'}"
        chart = effect_chart(times, path, names, not spec.absolute, spec.lower_is_better)
    return Picture(chart, "The evidence as it came in, and where the rule acts.", _title(result, group))


def _choose(result: ChooseResult, test: int) -> Picture:
    spec, rows = result.spec, result.summary.filter(result.figures["_group"] == test)
    best = choose_text.ranked(result, rows)[:SHOWN]
    arms = {name: best[name].to_numpy() for name in ("estimate", "standard_error", "index", "share")}
    axis = Axis(" / ".join([*spec.columns.totals, *spec.trials, *spec.exposure]), bool(spec.successes))
    return Picture(
        arms_chart(choose_text.names(result, best), arms, axis, spec.safe),
        "Each arm's estimate with its 95% interval. Its share of the traffic is in brackets.",
        name_of(result.keys, test),
    )


def _learn(result: Learnt) -> Picture:
    tests = result.tests.filter(result.tests["problem"].is_null())
    observed, error = tests["observed"].to_numpy(), tests["standard_error"].to_numpy()
    chart = past_effects(observed, error, result.prior.lift, not result.spec.absolute)
    return Picture(chart, "Each past test. Noise spreads the estimates wider than the true effects.")


def _plan(result: PlanResult) -> Picture:
    spec = result.spec
    if spec.lift is None:
        return Picture(value_chart(result.model), "What the arm is worth at each belief, for one unit.")
    chart = edges_chart(result.model, not spec.absolute, spec.lower_is_better)
    return Picture(chart, "Where to go on testing.")
