"""The `plan` job: before any data, an experiment's threshold, worth, length and error rates."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._errors import ModelError
from bide._frames import Figures
from bide.jobs.python import taking
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.job import rule_for
from bide.jobs.stop.spec import PlanSpec, StakeSpec, StreamSpec
from bide.jobs.stop.two_types import TwoTypesRule
from bide.prepare.cells import Shape
from bide.stopping.bandit.model import Bandit
from bide.stopping.bandit.odds import belief_of
from bide.stopping.experiment.effect import ABTest, check_horizon
from bide.stopping.experiment.measures import COUNTS, SUCCESSES, VALUES
from bide.stopping.experiment.priors.design import FatTailedTest
from bide.stopping.experiment.priors.student import StudentPrior
from bide.stopping.experiment.two_types.decider import blended_log_odds
from bide.tables import Times
from bide.tables.quantities import Duration


class ExperimentPlan(Figures):
    """What `bide.plan` finds. The cut-offs are for two types, and the edges for a test against a control."""

    decision: str
    worth: float
    cutoff: float
    myopic_cutoff: float
    drops_good: float
    time_to_drop_bad: float
    break_even: float
    lower_edge: float
    upper_edge: float
    expected_length: float
    median_length: float
    adopts_harm: float
    drops_gain: float


@dataclass(frozen=True, eq=False)
class PlanResult:
    """`figures` are in periods and the user's units. `model` is the rule that they come from."""

    figures: dict[str, Any]
    model: Bandit | ABTest | FatTailedTest
    spec: PlanSpec
    clock: Times
    name = "plan"
    read = ""
    notices = ()

    def again(self, spec: PlanSpec) -> "PlanResult":
        return plan_for(spec)

    @property
    def summary(self) -> pl.DataFrame:
        return pl.DataFrame([self.figures])


def plan_for(spec: PlanSpec) -> PlanResult:
    timed = spec.period or spec.per_time or (spec.horizon and spec.horizon.days)
    period = spec.period or Duration(1, 1)
    clock = replace(
        Times.rows(1),
        format="number",
        days_per_unit=period.amount * (period.days or 1) if timed else math.nan,
    )
    if spec.exposure is not None or spec.per_time:
        measure = COUNTS
    elif spec.sigma is not None or spec.trials is not None:
        measure = SUCCESSES if spec.sigma is None else VALUES
    else:
        raise ModelError(
            "Say what a period brings: --trials for conversions, --sigma for values, or --exposure for "
            "counts."
        )
    stakes = StreamSpec(**{name: spec.written[name] for name in StakeSpec.options()})
    rule = rule_for(stakes, Shape(clock, measure, bool(spec.exposure)))
    pace, review = spec.trials or spec.exposure or 1.0, clock.span(spec.review) if spec.review else 1.0
    check_horizon(rule.decider.horizon / review)
    stake = pace * rule.decider.horizon * (spec.worth or 1.0)
    planned: Any = _against_control if spec.lift else _two_types
    figures, solved = planned(spec, rule, pace * review, review, stake)
    return PlanResult(figures, solved, spec, clock)


def _two_types(
    spec: PlanSpec, rule: TwoTypesRule, size: float, review: float, stake: float
) -> tuple[dict[str, Any], Bandit]:
    """`size` comes in each `review`, and a unit of payoff makes `stake` in money over the horizon."""
    amount = size / (spec.sigma or 1) ** 2
    bandit, blend = rule.decider.bandit(amount, review), rule.decider.neighbours(amount, review)
    cutoff = float(belief_of(blended_log_odds(blend)) if len(blend) > 1 else blend[0][1].cutoff)
    gain = sum(share * (near.value(spec.prior, cutoff) - near.safe) for share, near in blend)
    errors = [share * np.array(near.error_rates(spec.prior, cutoff)) for share, near in blend]
    drops_good, to_drop = np.sum(errors, axis=0)
    return {
        "decision": "start" if spec.prior > cutoff else "skip",
        "cutoff": cutoff,
        "myopic_cutoff": float(bandit.myopic_cutoff),
        "worth": max(float(gain), 0.0) * stake,
        "drops_good": float(drops_good),
        "time_to_drop_bad": float(to_drop) / amount * review,  # a bandit's time is counted in evidence
    }, bandit


def _against_control(
    spec: PlanSpec, rule: ControlRule, size: float, review: float, stake: float
) -> tuple[dict[str, Any], ABTest | FatTailedTest]:
    measure, level = rule.learner.measure, spec.baseline or 1.0
    if spec.baseline is None and not (spec.absolute and measure.free_noise):
        raise ModelError("--lift needs --baseline, the control's usual rate or mean, such as 10%.")
    if spec.tails <= 1:
        raise ModelError(
            f"With --tails {spec.tails:g}, effects have no average size, so a test's worth has no limit. To "
            "plan, give --tails above 1, such as 1.5."
        )
    if level >= measure.highest:
        raise ModelError(
            f"--baseline {level:g} must be a chance below 1, such as 10%. For a mean, give --sigma."
        )
    scale = 1.0 if spec.absolute else level
    variance = measure.variance(level) * (spec.sigma or 1) ** 2
    noise = variance / (size * spec.share * (1 - spec.share)) / scale**2
    prior, horizon = rule.decider.prior, rule.decider.horizon / review
    decider, whole = rule.decider, scale * size * horizon  # the payoff of an effect of 1 over the horizon
    ship, run = decider.ship_cost / whole, decider.run_cost / (decider.run_per or 1) * decider.horizon / whole
    deadline = decider.deadline / review if spec.deadline else None
    test: ABTest | FatTailedTest
    if isinstance(prior, StudentPrior):
        test = FatTailedTest(prior, noise, horizon, spec.share, ship, run, deadline)
        edges = np.ravel(test.edges(np.ones(1)))
    else:
        test = ABTest(prior.lift, noise, horizon, spec.share, ship, run, deadline)
        edges = np.array(test.outlook()[:2])
    record = test.record()
    lower, upper = sorted(float(rule.decider.sign * edge) for edge in edges)
    return {
        "decision": "start" if test.value > 0 or not (ship or run) else "skip",
        "break_even": ship,
        "lower_edge": lower,
        "upper_edge": upper,
        "worth": test.value * scale * stake,
        "expected_length": record.reviews * review,
        "median_length": record.median_reviews * review,
        "adopts_harm": record.adopts_harm,
        "drops_gain": record.drops_gain,
    }, test


@taking(PlanSpec)
def plan(spec: PlanSpec) -> ExperimentPlan:
    """Before any data: the threshold, worth, length and error rates."""
    return ExperimentPlan(**plan_for(spec).figures)
