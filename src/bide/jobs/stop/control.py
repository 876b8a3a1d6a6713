"""The rule for variants against a control. Guards, the split and rivals each take a turn at its verdicts.

Over a length of time a winner gets all the arms' traffic, so its worth does not depend on the split. Without
a time column, rows that name their arms are all one period, and segments under --by none are each one.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide._findings import found
from bide._jit import Record
from bide._text import nearest, quoted
from bide.engine.rule import Step
from bide.jobs.stop.clock import Looks, first_crossing
from bide.jobs.stop.rule import WORDS, Believed, MeasureSums, StopRule, StopState, watches
from bide.jobs.stop.spec import StreamSpec
from bide.jobs.stop.stages import (
    Rivals,
    Runs,
    at_one_baseline,
    checked,
    decide_now,
    end_at_adoption,
    followed,
    guarded,
    plain_figures,
    split_findings,
)
from bide.jobs.stop.stream import Row, StopDecision, Stream
from bide.prepare.cells import Cells, Shape
from bide.stopping.experiment.control.checks import TRAFFIC, Checks, watch
from bide.stopping.experiment.control.decider import AgainstControl, EffectDecider
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.control.variants import STANDING, odds_of, standing_of
from bide.stopping.experiment.priors.prior import NormalPrior
from bide.stopping.experiment.priors.student import StudentPrior
from bide.tables.quantities import Rate

_MARGINS = 0.5 ** np.arange(1, 6)  # in z
# The edges lie within a few standard errors, so this share of a margin on what they depend on moves them by
# under half of it.
_NEARLY = 0.04
_EDGES_BY = ("control_size", "treatment_size", "watched", "kept")
_MOST_WAITING = 2048  # rows of a stream: enough to spread a batch's set-up to a microsecond or two each
_UNFAIR = (
    "earlier units' outcomes are still growing, and the split has changed, so one arm's units have had "
    "longer. Give totals only for units that came after the change, or outcomes over a fixed time for each"
)


@dataclass
class ControlState(StopState):
    """With each `guard`'s measure, and the main one as it was read (`plain`) if covariates have changed it.

    A variant's `standing` after its last cell holds until its next.
    """

    guard: list[MeasureSums]
    plain: MeasureSums | None
    traffic: Record
    standing: Record


class ControlRule(StopRule[EffectLearner, EffectDecider]):
    sides = 2
    leading = "effect"

    @classmethod
    def of(cls, spec: StreamSpec, shape: Shape) -> Self:
        assert spec.lift is not None
        measure, times, hazard = shape.measure, shape.clock, spec.hazard(shape.clock)
        units = not (shape.sized or measure.timed)
        learner = EffectLearner(
            measure, spec.lift, spec.absolute, units, spec.noise(measure), hazard, watches(spec, shape)
        )
        prior = NormalPrior(spec.lift) if math.isinf(spec.tails) else StudentPrior(spec.lift, spec.tails)
        worth, run = spec.worth or 1.0, spec.run_cost or Rate(0.0, None)
        decider = EffectDecider(
            prior,
            times.length(spec.horizon),
            -1.0 if spec.lower_is_better else 1.0,
            hazard,
            ship_cost=(spec.ship_cost or 0.0) / worth,
            run_cost=run.amount / worth,
            run_per=times.span(run.per)
            if run.per
            else 1.0
            if measure.timed
            else None,  # a log has no periods
            deadline=times.span(spec.deadline) if spec.deadline else math.inf,
        )
        return cls(spec, shape, learner, decider)

    @cached_property
    def model(self) -> AgainstControl:
        return AgainstControl(self.learner, self.decider)

    def start(self, groups: int) -> ControlState:
        guards, adjusted = len(self.spec.guard), self.shape.adjusted
        return ControlState(
            **vars(self._clock(groups, 1 + guards + adjusted)),
            **vars(self._learnt(groups)),
            guard=[self._learnt(groups) for _ in range(guards)],
            plain=self._learnt(groups) if adjusted else None,
            traffic=np.zeros(groups, TRAFFIC),
            standing=np.zeros(groups, STANDING),
        )

    def step(self, state: ControlState, cells: Cells) -> Step:
        _join_late(state, cells)
        looks, decider, shape = self.advance(state, cells), self.decider, self.shape
        main, rivals, now = self.believed(state, looks), Rivals(looks), looks.now
        beliefs, others = main.beliefs, rivals.sum(odds_of(main.beliefs), state.standing["odds"])
        # Where lengths count a pair's own rows or trials, its rivals' traffic is already in the horizon.
        beliefs["rivals"] = others * (not shape.numbered or not (shape.scattered or self.in_trials))
        if shape.numbered or shape.measure.timed:  # these variants are taken to run throughout
            runs = Runs(np.zeros(len(beliefs)), np.zeros(len(beliefs)), np.zeros(len(beliefs), bool))
        else:
            runs = Runs.of(looks, main, state.sums["clock"]["first"], state.standing["ended"])
        running, saved = ~runs.withdrawn, state.standing["baseline"]
        baseline = 0.0 if self.learner.absolute else at_one_baseline(beliefs, running, rivals, saved)
        shown, figures = self.judge(self.model, beliefs, looks)
        if not self.learner.absolute and shape.measure.lowest >= 0:
            # What cannot be negative cannot fall by more than all of itself.
            shown |= {name: np.maximum(shown[name], -1.0) for name in ("effect", "low", "high")}
        verdict, due = shown["verdict"], decider.due(beliefs)
        standing = standing_of(decider, beliefs, looks.review[looks.owner])
        standing["safe"] = (
            guarded(self, state.guard, looks, verdict, beliefs, figures) if state.guard else True
        )

        checks = self.checks(self.planned[looks.cells.variant][looks.owner], others)
        seen = checked(checks, state.traffic, main.fresh, looks, self.units)
        if shape.by_unit and looks.new.any():
            followed(state.traffic, seen, looks, state.sums["clock"]["first"])
        standing["ready"] = ~checks.early(seen) | due | bool(shape.follow_up and shape.follow_up.at_once > 1)
        held = (standing["ready"] == 0) & ((verdict == 1) | ((verdict == -1) & running))
        verdict[held] = 0.0
        figures["time_to_verdict"][held[now]] = looks.review[held[now]]
        withheld = main.unfair | checks.mismatched(seen)
        own = self.model.findings(beliefs[now], looks.review)
        findings = [
            *found("problem", _UNFAIR, main.unfair[now]),
            *split_findings(checks, seen, looks, held[now], shape, odds_of(beliefs[now])),
            *looks.unless_waiting(own),
        ]

        if shape.control is not None or len(shape.arms) > 2:
            standing["verdict"], standing["baseline"] = verdict, baseline
            standing["began"], standing["ended"], standing["withdrawn"] = runs
            standing["counts"] = (beliefs["treatment_size"] > 0) & ~withheld & np.isfinite(verdict)
            for finding in own:
                standing["counts"][now][finding.groups] *= finding.kind == "warning"
            verdict = rivals.verdicts(decider, standing, state.standing)
            decide_now(decider, looks, standing[now], verdict[now], figures)
        crossing = first_crossing(state, looks, verdict, in_order=not (shape.numbered and shape.scattered))
        if state.plain:
            self.learn(self.learner, state.plain, looks, -1)
        figures |= end_at_adoption(looks.cells.experiment, crossing)
        figures |= plain_figures(state, state.plain or state, main, looks)
        shown["verdict"] = np.where(withheld, np.nan, verdict)
        figures |= {"_due": due[now], "ended_at": np.where(running, np.nan, runs.ended)[now] - looks.period}
        return self.concluded(state, looks, shown, figures, findings)

    def believed(self, state: StopState, looks: Looks) -> Believed:
        """Of the main measure, with each test's age."""
        main = self.learn(self.learner, state, looks, split=self.planned[looks.cells.variant])
        beliefs, period, clock = main.beliefs, looks.period[looks.owner], state.sums["clock"][looks.owner]
        beliefs["age"], beliefs["period"] = (
            (looks.times - clock["first"]) * (clock["times"] > 0) + period,
            period,
        )
        if (follow_up := self.shape.follow_up) and not self.shape.numbered:
            # The test has run on while its units waited.
            waited = np.maximum(follow_up.end - looks.time, 0)
            beliefs["age"][looks.past] += follow_up.window
            beliefs["age"][looks.now] += waited - waited % looks.period
            beliefs["watched"] = np.maximum(beliefs["watched"], follow_up.at_once)
        if self.in_trials:
            beliefs["age"] = beliefs["watched"] = beliefs["control_size"] + beliefs["treatment_size"]
        elif self.shape.numbered and self.shape.scattered:
            beliefs["age"] = beliefs["watched"] = looks.times + 1
        return main

    def checks(self, planned: Floats, rivals: Floats) -> Checks:
        shape = self.shape
        # Single units on a clock with no days are all one period, however long they took to come.
        timeless = shape.numbered or (shape.scattered and not (shape.by_day or shape.measure.timed))
        return Checks(
            planned + (np.nan if shape.measure.timed else 0), rivals, bool(self.spec.split), not timeless
        )

    def stream(self) -> Stream:
        # Otherwise a verdict within a batch is not quite the one that its row would have got alone.
        return (Stream if self.spec.matures else _Waiting)(self)

    @property
    def in_trials(self) -> bool:
        return self.shape.clock.counted != "row"

    @property
    def units(self) -> bool:
        """Whether rows are known to be single units, whatever their size."""
        return self.shape.by_unit or not self.shape.sized

    @cached_property
    def planned(self) -> Floats:
        """For each of the arms, its planned share beside the control."""
        split, arms, control = self.spec.split, self.shape.arms, self.shape.control
        if not (isinstance(split, dict) and arms):
            return np.full(max(len(arms), 2), self.spec.share)
        control = arms[0] if control is None else control
        for arm in (control, *arms):
            if arm not in split:
                raise ModelError(
                    f"--split gives no share for the arm {quoted(arm)}. {nearest(arm, list(split))}"
                )
        return np.array([split[arm] / (split[arm] + split[control]) for arm in arms])


def _join_late(state: ControlState, cells: Cells) -> None:
    """A new variant's control has run on without it, so its totals count from a rival's last checkpoint."""
    if state.running is None:
        return
    starts = cells.entries["time"].take(cells.starts[:-1], mode="clip") if len(cells.entries) else state.time
    for new in np.flatnonzero(np.isnan(state.time) & cells.in_experiment(~np.isnan(state.time))):
        rivals = np.flatnonzero(cells.experiment == cells.experiment[new])
        if state.time[rival := rivals[np.nanargmax(state.time[rivals])]] < starts[new]:
            for own in filter(None, (state, *state.guard, state.plain)):
                running: Record = own.running
                running["control"][new], running["lone"][new] = running["control"][rival], 1.0
                running["period"][new] = running["since"][new] = running["period"][rival]


class _Backlog:
    """A state that is never changed, and the rows that have come since. Some may have been `glanced` at."""

    def __init__(self, state: ControlState, rows: list[Row]) -> None:
        self.state, self.rows, self.glanced = state, rows, 0

    @cached_property
    def records(self) -> tuple[Record, Record]:
        return self.state.sums.copy(), self.state.traffic.copy()


class _Clear(NamedTuple):
    action: int
    z: float
    margin: float
    terms: tuple[float, ...]


class _Waiting(Stream):
    """Rows wait, and are learnt together when a verdict on them is read."""

    rule: ControlRule

    def __init__(self, rule: ControlRule) -> None:
        super().__init__(rule)
        self.backlog = _Backlog(rule.start(1), [])
        self._clear: _Clear | None = None

    def take(self, row: Row, count: int, dated: bool) -> StopDecision:
        # A batch has one period, and a new one is checked against the horizon at once.
        changed = self.spacing.note(row[0]) or count == 1
        if changed and self.backlog.rows:
            self._step(self.backlog, len(self.backlog.rows))
        backlog = self.backlog
        backlog.rows.append(row)
        verdict, waiting = StopDecision(), len(backlog.rows)
        if changed or waiting >= _MOST_WAITING:
            verdict._rest = partial(self.fields, self._step(backlog, waiting), dated)
        else:
            verdict._rest = lambda: self.fields(self._step(backlog, waiting), dated)
            verdict._glance = partial(self._glance, backlog, waiting, self.spacing.period)
        return verdict

    def _step(self, backlog: _Backlog, count: int) -> Step:
        """Through a backlog's first rows. The stream goes on from there, if it is not past it."""
        state = deepcopy(backlog.state)
        step = self.rule.step(state, self.cells(backlog.rows[:count]))
        if backlog is self.backlog:
            self.backlog = _Backlog(state, backlog.rows[count:])
        return step

    def _glance(self, backlog: _Backlog, count: int, period: float) -> dict[str, Any]:
        """Ways to the decision and the belief after so many rows, or none if a check might overrule them."""
        rule, model = self.rule, self.rule.model
        if count <= backlog.glanced or rule.spec.guard or rule.spec.cumulative:
            return {}
        rows, (sums, traffic) = self.cells(backlog.rows[backlog.glanced : count]).rows(), backlog.records
        backlog.glanced = count
        beliefs = model.learner.learn(sums, rows, np.array([period]))[-1:]
        beliefs["age"], beliefs["period"] = rows.times[-1] - sums["clock"]["first"] + period, period
        checks = rule.checks(rule.planned[1:], np.zeros(1))
        seen = checks.judged(watch(traffic, rows, rule.units)[-1:])
        doubtful = checks.early(seen) | checks.mismatched(seen) | model.near_zero(beliefs)
        if doubtful[0] or not np.isfinite(beliefs["observed_variance"][0]):
            return {}
        review = np.array([rule.review if rule.review > 0 else period])
        return {
            "decision": lambda: WORDS[self._action(beliefs, review) + 1],
            "belief": lambda: float(model.belief(beliefs, review)[0]),
        }

    def _action(self, beliefs: Record, review: Floats) -> int:
        """One that holds for z well to either side is kept while z and the edges stay nearly the same."""
        decider, spec, belief = self.rule.model.decider, self.rule.spec, beliefs[0]
        error = math.sqrt(belief["observed_variance"] * belief["doubt"])
        z, now = (
            belief["observed"] / (error or math.nan),
            (error, review[0], *(belief[name] for name in _EDGES_BY)),
        )
        if (clear := self._clear) and abs(z - clear.z) < clear.margin / 2:
            pairs = zip(now, clear.terms, strict=True)
            if all(abs(new - old) <= _NEARLY * clear.margin * old for new, old in pairs):
                return clear.action
        shifts = np.r_[0, _MARGINS, -_MARGINS]
        near = beliefs.repeat(len(shifts))
        near["observed"] += error * shifts
        actions = decider.decide(near, review.repeat(len(shifts))).action
        action, alike = int(actions[0]), (actions[1:] == actions[0]).reshape(2, -1).all(axis=0)
        free = not (spec.ship_cost or spec.run_cost or spec.deadline)  # which could move the edges faster
        self._clear = _Clear(action, z, (_MARGINS * alike).max() * free, now)
        return action
