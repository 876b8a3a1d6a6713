"""The rule and the costs that a spec asks for."""

from collections.abc import Callable

from bide._checks import Floats
from bide._errors import ModelError
from bide.filtering.auto.learner import Auto
from bide.filtering.exact import Exact
from bide.filtering.given.learner import Given
from bide.filtering.level.model import LocalLevel
from bide.jobs.track.spec import SeriesSpec
from bide.options.spec import flag_of
from bide.revising.loop import Rule
from bide.revising.losses.squared import Squared
from bide.revising.rules import decider_for, rule_for
from bide.revising.run import Costs
from bide.tables.quantities import Duration


def rule_of(spec: SeriesSpec, rates: bool) -> Rule:
    rule = _named_rule(spec, rates)
    if spec.given:
        rule = rule._replace(learner=Given(rule.learner, spec.given))
    if rule.decider != Squared():  # a caller's own decider is kept
        return rule
    return rule._replace(decider=decider_for(spec.over, spec.move_cost, spec.step))


def _named_rule(spec: SeriesSpec, rates: bool) -> Rule:
    if spec.exact:
        return rule_for(Exact(), rates)
    if spec.process_var is not None:
        return rule_for(LocalLevel(spec.process_var, spec.noise_var), rates)
    auto = Auto(spec.trend, spec.reversion, spec.season, spec.log)
    return rule_for(spec.model if auto == Auto() else auto, rates)


def costs_of(spec: SeriesSpec, span: Callable[[Duration], float], relative: bool) -> Costs:
    """The costs on a clock, given what a duration measures on it."""
    budget, per = spec.revisions or (None, None)
    amounts = {"over": spec.over, "under": spec.under, "move": spec.move_cost}
    amounts |= {"lowest": spec.min, "highest": spec.max, "rung": spec.step}
    amounts |= {"lead": spec.lead and span(spec.lead), "review": spec.review and span(spec.review)}
    given = {name: amount for name, amount in amounts.items() if amount is not None}
    period = spec.period and span(spec.period)
    return Costs(
        spec.switch_cost, spec.error_cost.gamma, period, budget, per and span(per), relative=relative, **given
    )


def could_be_shares(readings: Floats) -> bool:
    """Whether none is further than 1 from zero."""
    return not (abs(readings) > 1).any()


def check_percentages(options: list[str], share: bool, what: str) -> bool:
    """Whether the error cost is relative to the level, given the options that are percentages.

    Of a series that is itself a share, 5% is 0.05.
    """
    if not share and (bounds := [option for option in options if option != "error_cost"]):
        raise ModelError(
            f"{flag_of(bounds[0])} is a percentage, and {what} is not a share. Give it in the same units."
        )
    return not share and "error_cost" in options
