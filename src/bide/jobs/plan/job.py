"""The `plan` job: before any data, an experiment's threshold, worth, length and error rates."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import polars as pl

from bide._errors import ModelError
from bide.jobs.python import plain_call
from bide.jobs.stop.rule import rule_for
from bide.jobs.stop.spec import PlanSpec
from bide.stopping.bandit.model import Bandit
from bide.stopping.experiment.control import AgainstControl
from bide.stopping.experiment.effect import ABTest, check_horizon
from bide.stopping.experiment.noise import COUNTS, SUCCESSES, VALUES
from bide.tables import Times
from bide.tables.quantities import Duration


@dataclass(frozen=True, eq=False)
class PlanResult:
    """`figures` are in periods and the user's units. `model` is the rule that they come from."""

    figures: dict[str, Any]
    model: Bandit | ABTest
    spec: PlanSpec
    clock: Times
    read = ""
    notices = ()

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
        kind = COUNTS
    elif spec.sigma is not None or spec.trials is not None:
        kind = SUCCESSES if spec.sigma is None else VALUES
    else:
        raise ModelError(
            "Say what a period brings: --trials for conversions, --sigma for values, or --exposure for "
            "counts."
        )
    pace, rule = spec.trials or spec.exposure or 1.0, rule_for(spec, kind, clock, spec.exposure is not None)
    review = clock.span(spec.review) if spec.review else 1.0
    check_horizon(rule.horizon / review)
    stake = pace * rule.horizon * (spec.worth or 1.0)
    if isinstance(rule, AgainstControl):
        return _against_control(spec, rule, pace, review, stake, clock)
    bandit = rule.bandit(pace * review / (rule.sigma**2 if kind == VALUES else 1), review)
    drops_good, to_drop = bandit.error_rates(rule.prior)
    figures = {
        "decision": "start" if rule.prior > bandit.cutoff else "skip",
        "cutoff": float(bandit.cutoff),
        "myopic_cutoff": float(bandit.myopic_cutoff),
        "worth": float(bandit.value(rule.prior) - bandit.safe) * stake,
        "drops_good": float(drops_good),
        "time_to_drop_bad": float(to_drop) / bandit.review * review,
    }
    return PlanResult(figures, bandit, spec, clock)


def _against_control(
    spec: PlanSpec, rule: AgainstControl, pace: float, review: float, stake: float, clock: Times
) -> PlanResult:
    if spec.baseline is None and not (rule.absolute and rule.kind == VALUES):
        raise ModelError("--lift needs --baseline, the control's usual rate or mean, such as 10%.")
    level = spec.baseline or 1.0
    if rule.kind == SUCCESSES and level >= 1:
        raise ModelError(
            f"--baseline {level:g} must be a chance below 1, such as 10%. For a mean, give --sigma."
        )
    variance = rule.sigma**2 if rule.kind == VALUES else level * (1 - level * (rule.kind == SUCCESSES))
    scale = 1.0 if rule.absolute else level
    noise = variance / (pace * review * rule.split * (1 - rule.split)) / scale**2
    test = ABTest(rule.lift, noise, rule.horizon / review, rule.split)
    record, outlook = test.record(), test.outlook()
    figures = {
        "decision": "start",
        "lower_edge": float(min(rule.sign * outlook.lower, rule.sign * outlook.upper)),
        "upper_edge": float(max(rule.sign * outlook.lower, rule.sign * outlook.upper)),
        "worth": test.value * scale * stake,
        "expected_length": record.reviews * review,
        "median_length": record.median_reviews * review,
        "adopts_harm": record.adopts_harm,
        "drops_gain": record.drops_gain,
    }
    return PlanResult(figures, test, spec, clock)


@plain_call(PlanSpec)
def plan(spec: PlanSpec) -> SimpleNamespace:
    """Before any data: the threshold, worth, length and error rates."""
    return SimpleNamespace(**plan_for(spec).figures)
