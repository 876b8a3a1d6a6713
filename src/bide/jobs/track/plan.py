"""The rule and the costs that a spec asks for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._errors import ModelError
from bide._jit import Record
from bide.filtering.auto.learner import Auto
from bide.filtering.cover import Covered
from bide.filtering.exact import Exact
from bide.filtering.forecasts import Forecasts
from bide.filtering.given.learner import Given
from bide.filtering.learner import Learner
from bide.filtering.level.model import LevelLearner, LocalLevel
from bide.filtering.pool.evidence import PooledForecast
from bide.filtering.pool.learner import Pooled
from bide.filtering.rate import SuccessRate
from bide.filtering.series import Series
from bide.options.series import SeriesSpec
from bide.revising.loop import Decisions, Rule, State
from bide.revising.losses.priced import Priced
from bide.revising.losses.squared import Squared
from bide.revising.run import Costs, in_steps, prices_by_row
from bide.revising.together.stakes import charged
from bide.tables.quantities import Duration

if TYPE_CHECKING:
    from bide.prepare.panel import Panel


class Plan(NamedTuple):
    """What all the series share. One with a single time has the `lone_step`."""

    rule: Rule
    costs: Costs
    lone_step: float

    def replay(self, state: State, series: Series, goes_live: Ints) -> tuple[Decisions, Record | None]:
        """Each row as if the rule had been followed, and its costs if they can differ within a series.

        Nobody could have used a fitted model before its last training row, so what a replay holds by then
        was never in force. A series publishes afresh at the row where it `goes_live`.
        """
        prices = prices_by_row(self.costs, series, state.runs)
        live = goes_live * (self.rule.learner.needs > 0)
        return self.rule.run(state, in_steps(series, state.runs["clock"]), readonly(live), prices), prices

    def charged(self, series: Series, shares: Floats | None) -> tuple["Plan", Series]:
        """With each series' share of a shared cost, if there is one, added to its own."""
        if shares is None:
            return self, series
        series, costs = charged(series, self.costs, shares)
        return self._replace(costs=costs), series


def is_test(rule: Rule, costs: Record) -> bool:
    """Whether a band tests that the value in force is the level now."""
    limits = (costs[name] for name in ("lowest", "highest", "lead", "review"))
    plain = rule.decider == Squared() and not isinstance(rule.learner, Covered)
    return plain and all(np.isnan(limit).all() for limit in limits)


def plan_for(spec: SeriesSpec, panel: "Panel") -> Plan:
    from bide.prepare.panel import ticks  # a stream has no panel, and need not wait for Polars

    clock = panel.clock
    costs = costs_of(spec, lambda duration: ticks(clock, clock.span(duration)), panel.relative)
    learner, decider = rule_of(spec, panel.series.trials is not None, panel.advice)
    learner = Covered(learner, panel.cover) if panel.cover else learner
    return Plan(Rule(learner, decider), costs, ticks(clock, 1.0))


def rule_of(spec: SeriesSpec, rates: bool, advice: PooledForecast | None = None) -> Rule:
    if spec.forecast or spec.exact:
        model: object = Forecasts() if spec.forecast else Exact()
    elif spec.process_var is not None:
        model = LocalLevel(spec.process_var, spec.noise_var)
    elif (model := Auto(spec.trend, spec.reversion, spec.season, spec.log)) == Auto():
        model = spec.model
    learner, decider = model if isinstance(model, Rule) else (learner_for(model, rates), Squared())
    learner = Pooled(learner, advice) if advice and isinstance(learner, Auto) else learner
    # The quick decider for squared costs cannot follow these, and plans only one hold at a time.
    # A caller's own decider is kept.
    priced = decider == Squared() and spec.asked("over", "move_cost", "step", "forecast")
    return Rule(Given(learner, spec.given) if spec.given else learner, Priced() if priced else decider)


def learner_for(model: Any, rates: bool) -> Learner:
    """The learner that `model` names; `rates` says that the data are successes in trials."""
    if rates != isinstance(model, SuccessRate) and model is not None:
        raise ModelError("Successes in trials go with the SuccessRate model, and it with them alone.")
    if isinstance(model, LocalLevel):
        return LevelLearner(model)
    if model in ("level", LocalLevel):
        return LevelLearner()
    if model in (None, "auto"):
        return SuccessRate() if rates else Auto()
    if not isinstance(model, Learner):
        raise ModelError(f'model={model!r} is not one for these data. Try None, "level" or a LocalLevel.')
    return model


def costs_of(spec: SeriesSpec, span: Callable[[Duration], float], relative: bool) -> Costs:
    """The costs on a clock, given what a duration measures on it."""
    budget, per = spec.revisions or (None, None)
    amounts = {"over": spec.over, "under": spec.under, "move": spec.move_cost}
    amounts |= {"lowest": spec.min, "highest": spec.max, "rung": spec.step}
    lead = span(spec.lead) if isinstance(spec.lead, Duration) else spec.lead
    amounts |= {"lead": lead, "review": spec.review and span(spec.review)}
    given = {name: amount for name, amount in amounts.items() if amount is not None}
    period = spec.period and span(spec.period)
    return Costs(
        spec.switch_cost, spec.error_cost.gamma, period, budget, per and span(per), relative=relative, **given
    )
