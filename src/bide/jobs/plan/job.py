"""The `plan` job: before any data, an experiment's threshold, worth, length and error rates."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import positive
from bide._errors import ModelError
from bide.jobs.stop.spec import StopOptions
from bide.stopping.bandit.model import Bandit
from bide.stopping.experiment.control import AgainstControl
from bide.stopping.experiment.effect import ABTest, check_horizon
from bide.stopping.experiment.noise import COUNTS, SUCCESSES, VALUES
from bide.tables import Times
from bide.tables.quantities import parse_duration, parse_number


@dataclass(frozen=True, eq=False)
class PlanResult:
    """`figures` are in periods and the user's units. `model` is the rule that they come from."""

    figures: dict[str, Any]
    model: Bandit | ABTest
    job: "PlanJob"
    clock: Times
    read = ""

    @property
    def notices(self) -> list[str]:
        return []

    @property
    def summary(self) -> pl.DataFrame:
        return pl.DataFrame([self.figures])


@dataclass(frozen=True)
class PlanJob:
    """`trials` and `exposure` are what comes in one period, over both arms.

    `baseline` is the control's mean.
    """

    options: StopOptions
    trials: Any = None
    exposure: Any = None
    baseline: Any = None
    period: Any = None

    def run(self) -> PlanResult:
        options = self.options
        if options.may_change is not None:
            raise ModelError(
                "plan takes the truth to be fixed, so it has no may_change. Shorten the horizon instead."
            )
        timed = self.period is not None or options.per_time or parse_duration(options.horizon).days
        length = parse_duration(self.period or "1d")
        clock = replace(
            Times.rows(1),
            format="number",
            days_per_unit=length.amount * (length.days or 1) if timed else math.nan,
        )
        if self.exposure is not None or options.per_time:
            kind = COUNTS
        elif options.sigma is not None or self.trials is not None:
            kind = SUCCESSES if options.sigma is None else VALUES
        else:
            raise ModelError(
                "Say what a period brings: --trials for conversions, --sigma for values, or --exposure for "
                "counts."
            )
        pace = positive(
            "--trials or --exposure",
            parse_number(next(x for x in (self.trials, self.exposure, 1) if x is not None)),
        )
        rule, review = (
            options.rule(kind, clock, self.exposure is not None),
            float(np.nan_to_num(options.length("review", clock), nan=1.0)),
        )
        check_horizon(rule.horizon / review)
        stake = pace * rule.horizon * options.number("worth", 1.0)
        if isinstance(rule, AgainstControl):
            return self._against_control(rule, pace, review, stake, clock)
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
        return PlanResult(figures, bandit, self, clock)

    def _against_control(
        self, rule: AgainstControl, pace: float, review: float, stake: float, clock: Times
    ) -> PlanResult:
        if self.baseline is None and not (rule.absolute and rule.kind == VALUES):
            raise ModelError("--lift needs --baseline, the control's usual rate or mean, such as 10%.")
        level = positive("--baseline", parse_number(1 if self.baseline is None else self.baseline))
        if rule.kind == SUCCESSES and level >= 1:
            raise ModelError(
                f"--baseline {self.baseline} must be a chance below 1, such as 10%. For a mean, give --sigma."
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
        return PlanResult(figures, test, self, clock)
