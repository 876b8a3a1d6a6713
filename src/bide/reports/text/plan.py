"""A `plan` result in plain sentences."""

from functools import lru_cache

from bide._words import percent
from bide.jobs.plan.job import PlanResult, plan_for
from bide.reports.text.rules import assumed_stakes, wording
from bide.reports.text.stakes import Payoff, as_given, as_typed, rough
from bide.reports.what_if import close_call, tried


def sentences(result: PlanResult) -> str:
    return "\n".join([headline(result), *reasons(result)])


def headline(result: PlanResult) -> str:
    """Whether to start, what that is worth, and any input on which it leans."""
    figures, spec = result.figures, result.spec
    if figures["decision"] == "start":
        worth = _payoff(result).beats(figures["worth"], "not running it")
        verdict = f"Run the experiment. Over {_horizon(result)}, it {worth}."
    elif spec.lift:
        verdict = "Do not start: the test is expected to cost more than it would gain."
    else:
        chance = f"a chance of {percent(spec.prior)} that it is good"
        verdict = f"Do not start: {chance} is not above the cut-off of {percent(figures['cutoff'])}."
    return verdict + close_call(_flips(result))


def brief(result: PlanResult) -> str:
    """The worth and the length."""
    if result.figures["decision"] == "skip" and result.spec.lift:
        return "Do not start."
    words = wording(result.spec, result.clock).plan_brief(result.figures)
    if result.figures["decision"] == "skip":
        return f"Do not start, with {words}."
    return f"Worth {rough(result.figures['worth'])}, with {words}."


def reasons(result: PlanResult) -> list[str]:
    spec, figures = result.spec, result.figures
    lines = wording(spec, result.clock).plan_reasons(figures)
    if spec.lift and figures["decision"] == "start" and (pace := spec.trials or spec.exposure):
        size = pace * figures["expected_length"]
        control, treatment = rough(size * (1 - spec.share)), rough(size * spec.share)
        noun = "trials" if spec.trials else "units of exposure"
        lines.append(
            f"An average test gives {control} {noun} to the control, and {treatment} to the treatment."
        )
    given = {
        "baseline": "a baseline of {}",
        "trials": "{} trials a period",
        "exposure": "an exposure of {} a period",
    }
    unit = "unit" if spec.sigma else "conversion" if spec.trials and spec.exposure is None else "event"
    assumed = [f"a horizon of {_horizon(result)}", *as_given(spec, given), *assumed_stakes(spec, unit)]
    return [*lines, f"Assumed: {'; '.join(assumed)}."]


@lru_cache(1)
def _flips(result: PlanResult) -> list[str]:
    spec = result.spec
    if spec.lift and not (spec.ship_cost or spec.run_cost):  # a test that costs nothing is always worth it
        return []
    decision = result.figures["decision"]
    return [change.phrase for change, other in tried(spec, plan_for) if other.figures["decision"] != decision]


def _horizon(result: PlanResult) -> str:
    spec, clock = result.spec, result.clock
    return as_typed(spec, "horizon", wording(spec, clock).periods(clock.length(spec.horizon)))


def _payoff(result: PlanResult) -> Payoff:
    spec = result.spec
    if spec.worth:
        return Payoff("")
    loss = spec.lower_is_better or bool(spec.good and spec.bad and spec.good.amount < spec.bad.amount)
    counted = spec.exposure is not None or spec.per_time
    return Payoff(" events" if counted else " in the measure's units" if spec.sigma else " conversions", loss)
