"""A `plan` result in plain sentences."""

from bide._words import number, percent
from bide.jobs.plan.job import PlanResult
from bide.reports.text.rules import wording


def sentences(result: PlanResult) -> str:
    return "\n".join([headline(result), *reasons(result)])


def headline(result: PlanResult) -> str:
    figures, options = result.figures, result.spec
    if figures["decision"] == "skip" and options.lift:
        return "Do not start: the test is expected to cost more than it would gain."
    if figures["decision"] == "skip":
        return f"Do not start: the prior of {percent(options.prior)} is not above the cut-off."
    unit = "" if options.worth else " in the payoff's units"
    return f"The experiment is worth {number(figures['worth'], 3)}{unit}, over not running it."


def brief(result: PlanResult) -> str:
    """The worth and the length."""
    if result.figures["decision"] == "skip" and result.spec.lift:
        return headline(result)
    words = wording(result.spec, result.clock)
    return f"Worth {number(result.figures['worth'], 3)}, with {words.plan_brief(result.figures)}."


def reasons(result: PlanResult) -> list[str]:
    return wording(result.spec, result.clock).plan_reasons(result.figures)
