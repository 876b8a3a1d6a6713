"""The verdict of `plan`."""

from bide._text import effect, percent
from bide.drawing.stopping import edges_chart, value_chart
from bide.jobs.plan.job import PlanResult
from bide.views.stakes import Payoff, as_given, assumed, break_even, horizon_of, rough, two_figures
from bide.views.verdict import Picture, Verdict
from bide.views.what_if import close_call

_TRAFFIC = {
    "baseline": "a baseline of {}",
    "trials": "{} trials a period",
    "exposure": "an exposure of {} a period",
    "review": "a review every {}",
    "deadline": "a deadline of {}",
}


def verdict(result: PlanResult) -> Verdict:
    """How long it takes and what it is worth come first."""
    spec, figures = result.spec, result.figures
    if starts := figures["decision"] == "start":
        beats = Payoff.of(spec).beats(figures["worth"], "not running it")
        action, worth = (
            f"Run the experiment, and {_wait(result)}",
            f"over {horizon_of(spec, result.clock)}, it {beats}",
        )
    else:
        action, worth = "Do not start", ""
    if not spec.lift:
        cutoff = f"{'' if starts else 'not '}above the cut-off of {percent(figures['cutoff'])}"
        cause = f"The odds decide it: the chance of {percent(spec.prior)} that it is good is {cutoff}."
    elif spec.ship_cost or spec.run_cost:
        cause = (
            f"The costs decide it: the test is expected to gain {'more' if starts else 'less'} than it costs."
        )
    else:
        cause = "The lack of costs decides it: a test that costs nothing is always worth starting."
    unit = "unit" if spec.sigma else "conversion" if spec.trials and spec.exposure is None else "event"
    return Verdict(
        action,
        worth,
        cause + close_call(result, lambda other: other.figures["decision"]),
        reasons=_against_control(result) if spec.lift else _two_types(result),
        assumptions=[*as_given(spec, _TRAFFIC), *assumed(spec, result.clock, unit)],
    )


def brief(result: PlanResult) -> str:
    if result.figures["decision"] == "skip":
        return "Do not start."
    return f"Worth {rough(result.figures['worth'])}: {_wait(result)}."


def picture(result: PlanResult, group: None) -> Picture:
    if (spec := result.spec).lift is None:
        return Picture(value_chart(result.model), "What the arm is worth at each belief, for one unit.")
    return Picture(
        edges_chart(result.model, not spec.absolute, spec.lower_is_better), "Where to go on testing."
    )


def _wait(result: PlanResult) -> str:
    if result.spec.lift:
        return f"expect a verdict in {_periods(result, 'expected_length')} on average"
    return f"expect to drop a bad arm after {_periods(result, 'time_to_drop_bad')} on average"


def _periods(result: PlanResult, name: str) -> str:
    text = result.clock.describe(two_figures(result.figures[name]))
    return text if text[-1].isalpha() else f"{text} periods"


def _two_types(result: PlanResult) -> list[str]:
    figures = result.figures
    lines = [
        f"Stop when the chance that it is good falls to {percent(figures['cutoff'])}. With nothing left "
        f"to learn, that would be {percent(figures['myopic_cutoff'])}.",
        f"A good arm is dropped by mistake with a chance of {percent(figures['drops_good'])}.",
    ]
    return lines if figures["decision"] == "start" else lines[:1]


def _against_control(result: PlanResult) -> list[str]:
    spec, figures = result.spec, result.figures
    if figures["decision"] == "skip":
        return break_even(spec, figures["break_even"])
    low, high = (effect(figures[name], spec.absolute) for name in ("lower_edge", "upper_edge"))
    lines = [
        f"Half the time, a verdict takes no more than {_periods(result, 'median_length')}.",
        *break_even(spec, figures["break_even"]),
        f"At first, go on while the estimated effect is between {low} and {high}. That range narrows as "
        "data comes."
        if figures["lower_edge"] < figures["upper_edge"]
        else "Decide at the first review.",
        f"A harmful change is adopted {percent(round(figures['adopts_harm'], 2))} of the time, and a "
        f"helpful one dropped {percent(round(figures['drops_gain'], 2))}. Most of those mistakes are over "
        f"{'effects too small to pay for the costs' if spec.ship_cost else 'small effects'}.",
    ]
    if size := (spec.trials or spec.exposure or 0) * figures["expected_length"]:
        control = f"{rough(size * (1 - spec.share))} {'trials' if spec.trials else 'units of exposure'}"
        lines.append(
            f"An average test gives {control} to the control, and {rough(size * spec.share)} to the variant."
        )
    return lines
