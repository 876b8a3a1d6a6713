"""The rule and the costs that a spec asks for."""

from collections.abc import Callable

from bide.filtering.auto.learner import Auto
from bide.filtering.level.model import LocalLevel
from bide.jobs.track.spec import SeriesSpec
from bide.revising.loop import Rule
from bide.revising.rules import rule_for
from bide.revising.run import Costs
from bide.tables.quantities import Duration


def rule_of(spec: SeriesSpec, rates: bool) -> Rule:
    if spec.process_var is not None:
        return rule_for(LocalLevel(spec.process_var, spec.noise_var), rates)
    auto = Auto(spec.trend, spec.reversion, spec.season, spec.log)
    return rule_for(spec.model if auto == Auto() else auto, rates)


def costs_of(spec: SeriesSpec, span: Callable[[Duration], float]) -> Costs:
    """The costs on a clock, given what a duration measures on it."""
    budget, per = spec.revisions or (None, None)
    amounts = {"over": spec.over, "under": spec.under, "move": spec.move_cost}
    amounts |= {"lowest": spec.min, "highest": spec.max, "rung": spec.step}
    amounts |= {"lead": spec.lead and span(spec.lead), "review": spec.review and span(spec.review)}
    given = {name: amount for name, amount in amounts.items() if amount is not None}
    period = spec.period and span(spec.period)
    return Costs(spec.switch_cost, spec.error_cost.gamma, period, budget, per and span(per), **given)
