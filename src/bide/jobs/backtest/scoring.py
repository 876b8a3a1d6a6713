"""Series through bide and its rivals, scored after the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, readonly
from bide._jit import Record
from bide.filtering.cover import Covered, steps_in
from bide.filtering.level.model import FEWEST_READINGS
from bide.filtering.series import GIVEN, MADE, TOTAL, Series, readings_in
from bide.jobs.track.plan import Plan
from bide.jobs.track.states import StatesRule
from bide.jobs.track.together import joint_of
from bide.options.series import SeriesSpec
from bide.prepare.panel import Panel
from bide.revising import vector_rivals
from bide.revising.joint_rivals import JointTrial
from bide.revising.loop import State, blank_runs
from bide.revising.rivals import RULES, Lineup, is_forecast, score_rivals, trial_of
from bide.revising.run import begin, in_steps
from bide.revising.smoother import Smoother, best_smoother, sample_of, season_lengths, smoother_costs
from bide.revising.together.replay import Catalogue, ReviewCalendar
from bide.revising.together.review import Joint
from bide.revising.together.stakes import OWN, moves_of, shares_of
from bide.revising.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURES = ("setting", "revisions", "revision_cost", "error_cost", "total")
LOPSIDED_FIGURES = ("short", "headroom", "window")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Each rule's record after the training rows. Axis 0 is the series, and axis 1 the `rules`.

    Attributes:
        setting: What was tuned: k, a deadband's half-width, the critical value or the autoscaler's tolerance.
        short: With `over` and `under`, the share of readings that were above the value in force.
        headroom: With `window`, the autoscaler's other settings.
        problems: For each series, why it has no result, or None.
        smoother: The one setting that the smoother has for all the series.
    """

    setting: Floats
    revisions: Floats
    revision_cost: Floats
    error_cost: Floats
    total: Floats
    short: Floats
    headroom: Floats
    window: Floats
    train: Ints
    rows: Ints
    problems: list[str | None]
    rules: tuple[str, ...] = RULES
    smoother: Smoother | None = None

    @property
    def totals(self) -> dict[str, float]:
        """Each rule's total cost, over all the series."""
        return dict(zip(self.rules, np.nansum(self.total, axis=0).tolist(), strict=True))

    def to_frame(self) -> pl.DataFrame:
        """A row for each series and rule."""
        series, rule = np.indices(self.total.shape).reshape(2, -1)
        columns = {name: getattr(self, name).ravel() for name in (*FIGURES, "short")}
        return pl.DataFrame(
            {"series": series, "rule": np.array(self.rules)[rule]} | columns, nan_to_null=True
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each rule's costs, over all the series."""
        from bide.drawing.revising import cost_bars

        return cost_bars(ax, self.rules, self.revision_cost, self.error_cost)

    def __repr__(self) -> str:
        sums = (np.nansum(x, axis=0) for x in (self.revisions, self.error_cost, self.total))
        lines = [
            f"{rule:<21}{n:>10,.0f}{error:>13.5g}{total:>13.5g}"
            for rule, n, error, total in zip(self.rules, *sums, strict=True)
        ]
        return "\n".join([f"{'rule':<21}{'revisions':>10}{'error cost':>13}{'total':>13}", *lines])


def lineup_of(raw: Series, spec: SeriesSpec) -> Lineup:
    """The rivals for a whole catalogue."""
    given = {key.removeprefix(GIVEN): key for key in raw.columns if key.startswith(GIVEN)}
    forecasts = {name: key for name, key in given.items() if is_forecast(raw.columns[key], raw.outcomes)}
    return Lineup(spec.over is not None, forecasts, spec.season, joint=joint_of(spec, len(raw.lengths)))


def sampled_costs(plan: Plan, raw: Series, spec: SeriesSpec) -> Floats | float:
    """What each of the smoother's settings costs on a catalogue, or on a part of one, judged by a sample."""
    rows = training_rows(raw.lengths, spec)
    usable = np.flatnonzero([problem is None for problem in _problems(raw, rows)])
    if not usable.size:
        return 0.0
    chosen = usable[sample_of(raw.lengths[usable])]
    plan = plan._replace(costs=plan.costs.part(chosen, len(rows)))
    series, trial, _ = _replayed(plan, raw.part(chosen)[0], rows[chosen], spec, None)
    costs = smoother_costs(trial, season_lengths(series, spec.season))
    return costs * raw.lengths[usable].sum() / series.starts[-1]


def training_rows(lengths: Ints, spec: SeriesSpec) -> Ints:
    return lengths // 3 if spec.train is None else np.minimum(spec.train, lengths)


def backtest_series(
    plan: Plan, spec: SeriesSpec, lineup: Lineup, smoother: Smoother | None, raw: Series
) -> Backtest:
    """By default the first third of each series is for training, and the smoother is tuned on these alone."""
    rows, rules = training_rows(raw.lengths, spec), lineup.rules
    problems = _problems(raw, rows)
    chosen = np.flatnonzero([problem is None for problem in problems])
    figures = {name: np.full((len(rows), len(rules)), np.nan) for name in (*FIGURES, *LOPSIDED_FIGURES)}
    if chosen.size:
        plan = plan._replace(costs=plan.costs.part(chosen, len(rows)))
        series, trial, score = _replayed(plan, raw.part(chosen)[0], rows[chosen], spec, lineup.joint)
        smoother = smoother or best_smoother(smoother_costs(trial, season_lengths(series, spec.season)))
        scores = score(lineup, smoother)
        met = scores["readings"][:, 0] > 0
        for i in chosen[~met]:
            problems[i] = (
                "no reading comes late enough to meet a decision. Give more rows, or a shorter --lead"
            )
        for name in figures.keys() - {"total"}:
            figures[name][chosen[met]] = scores[name][met]
        figures["total"] = figures["revision_cost"] + figures["error_cost"]
    return Backtest(
        **figures, train=rows, rows=raw.lengths, problems=problems, rules=rules, smoother=smoother
    )


def backtest_states(rule: StatesRule, raw: Series) -> Backtest:
    """Under a `StateSpace`. An increment shows no state at its own time, so there the filter stands in."""
    spec, rules, sensors = rule.spec, vector_rivals.RULES, Panel.sensors_of(raw)
    training, clocks = training_rows(raw.lengths, spec), rule.start(len(raw.lengths)).clock
    figures = {name: np.full((len(training), len(rules)), np.nan) for name in (*FIGURES, *LOPSIDED_FIGURES)}
    problems: list[str | None] = [None] * len(training)
    for i, train in enumerate(training):
        rows = slice(*raw.starts[i : i + 2])
        (run, times), y = rule.run_on(clocks[i], raw.times[rows], train), sensors[rows]
        out, read = run.run(y, times), np.isfinite(y).sum(axis=1) > 0
        if (read & ~np.isnan(out.estimate[:, 0]))[:train].sum() < 2:
            problems[i] = (
                f"a backtest needs 2 readings to train on once every state has been seen, and the {train:,} "
                "training rows have fewer. Give more rows, or a larger --train"
            )
        elif not read[train + 1 :].any():
            problems[i] = (
                f"no reading is left to score after the {train:,} training rows. Give more rows, or a "
                "smaller --train"
            )
        else:
            truth = (
                out.estimate if spec.integrated else vector_rivals.as_read(spec.model, y, times, out.estimate)
            )
            truth = np.where(read[:, None], truth, np.nan)
            scores = vector_rivals.score_rules(out, truth, train, run.error_cost, run.switch_cost)
            for name in FIGURES:
                figures[name][i] = [getattr(score, name) for score in scores]
    return Backtest(
        **figures, train=training, rows=raw.lengths, problems=problems, rules=rules, smoother=None
    )


def _replayed(
    plan: Plan, raw: Series, train: Ints, spec: SeriesSpec, joint: Joint | None
) -> tuple[Series, Trial, Callable[[Lineup, Smoother], Record]]:
    """Run bide. Gives the series in steps, their rows on trial, and the way to score every rule on those."""
    if spec.shared_cost:
        moves, costs = moves_of(raw, train, plan.costs), plan.costs.at(raw, raw.starts[:-1])
        plan, raw = plan.charged(raw, shares_of(spec.shared_cost, moves, costs))
    state = begin(plan.rule, raw, train, plan.costs, plan.lone_step)
    (decisions, prices), runs = plan.replay(state, raw, train), state.runs
    series = in_steps(raw, runs["clock"])
    signal = _as_forecast(plan, series, train, runs) if spec.forecast else None
    if isinstance(learner := plan.rule.learner, Covered):  # a value meets the total that ends so much later
        wait = np.ceil(steps_in(learner.length, runs["clock"]["step"])) - 1
        runs["costs"]["lead"] = np.nan_to_num(runs["costs"]["lead"]) + wait
        if prices is not None:
            prices["lead"] = np.nan_to_num(prices["lead"]) + wait.repeat(raw.lengths)
    series = series._replace(values=readonly(series.outcomes), trials=None)
    trial = trial_of(series, train, runs, prices)
    if signal is not None:
        trial = trial._replace(signal=signal, due=readonly(trial.due & (raw.columns[MADE] > 0), np.bool_))
    if joint is None:
        return series, trial, partial(score_rivals, series, trial, decisions.held)
    calendar, ours = ReviewCalendar.of(runs), Catalogue(raw, decisions, runs, joint, prices)
    ours.held[:] = decisions.held[trial.first - 1]
    ours.run(calendar, train)
    if spec.shared_cost:  # bide planned with its shares of that, but every rule pays only what it spends
        trial.costs["switch"] = raw.columns[OWN] if trial.by_row else raw.columns[OWN][trial.starts]
    return (
        series,
        trial,
        partial(JointTrial(series, trial, joint, calendar, calendar.tick(raw.times)).scores, ours),
    )


def _as_forecast(plan: Plan, series: Series, train: Ints, runs: Record) -> Floats:
    """What the simple rules watch: the forecast for the time until the next decision, after any lead."""
    learner, free = plan.rule.learner, blank_runs(len(runs))
    free["clock"], costs = runs["clock"], free["costs"]
    costs["ratio"], costs["error"] = 0.0, 1.0
    costs["lead"], costs["review"] = runs["costs"]["lead"], runs["costs"]["review"]
    memory = learner.start(series, train)
    learner.set_clock(memory, runs["clock"]["origin"], runs["clock"]["step"])
    return readonly(plan.rule.run(State(free, memory), series).estimate)


def _problems(raw: Series, train: Ints) -> list[str | None]:
    """For each series, which of its two parts lacks readings, if either does."""
    raw = raw._replace(values=raw.columns.get(TOTAL, raw.values))
    what = "complete totals" if TOTAL in raw.columns else "readings"
    before, in_all = readings_in(raw, train), readings_in(raw, raw.lengths)
    # The first scored decision is made at the row after training, and meets the reading after that.
    after = in_all - readings_in(raw, np.minimum(train + 1, raw.lengths))
    problems: list[str | None] = [None] * len(train)
    for i in np.flatnonzero((before < FEWEST_READINGS) | (after == 0)):
        rows = raw.values[raw.starts[i] : raw.starts[i + 1]]
        if in_all[i] < FEWEST_READINGS + 2 and before[i] < FEWEST_READINGS:
            problems[i] = (
                f"a backtest needs {FEWEST_READINGS} {what} to train on and 2 after them, and the "
                f"series has {in_all[i] or 'none'}"
            )
        elif before[i] < FEWEST_READINGS:
            problems[i] = (
                f"a backtest needs {FEWEST_READINGS} {what} to train on, and the training rows have "
                f"{before[i] or 'none'}. Give a larger --train"
            )
        else:
            last = np.flatnonzero(~np.isnan(rows))[-1] + 1
            advice = (
                f"Give a --train below {last - 1}" if in_all[i] >= FEWEST_READINGS + 2 else "Give more rows"
            )
            problems[i] = (
                f"the readings end at row {last:,} of {len(rows):,}, which leaves none to score after the "
                f"{train[i]:,} training rows. {advice}"
            )
    return problems
