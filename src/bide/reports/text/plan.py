"""A `plan` result in plain sentences."""

from bide._words import effect, number, percent
from bide.jobs.plan.job import PlanResult


def sentences(result: PlanResult) -> str:
    return "\n".join([headline(result), *reasons(result)])


def headline(result: PlanResult) -> str:
    figures, options = result.figures, result.spec
    if figures["decision"] == "skip":
        return f"Do not start: the prior of {percent(options.prior)} is not above the cut-off."
    unit = "" if options.worth else " in the payoff's units"
    return f"The experiment is worth {number(figures['worth'], 3)}{unit}, over not running it."


def brief(result: PlanResult) -> str:
    """The worth and the length."""
    figures = result.figures
    if "cutoff" in figures:
        return f"Worth {number(figures['worth'], 3)}, with a cut-off of {percent(figures['cutoff'])}."
    return (
        f"Worth {number(figures['worth'], 3)}, with a verdict in "
        f"{length(result, figures['expected_length'])}."
    )


def reasons(result: PlanResult) -> list[str]:
    figures, options = result.figures, result.spec
    if options.lift is None:
        lines = [
            f"Stop when the chance that it is good falls to {percent(figures['cutoff'])}. With nothing left "
            f"to learn, that would be {percent(figures['myopic_cutoff'])}.",
            f"A bad arm is dropped after {length(result, figures['time_to_drop_bad'])} on average. A good "
            f"one is dropped by mistake with a chance of {percent(figures['drops_good'])}.",
        ]
        return lines[: 1 + (figures["decision"] == "start")]
    low, high = (effect(figures[name], options.absolute) for name in ("lower_edge", "upper_edge"))
    return [
        f"At first, go on while the estimated effect is between {low} and {high}. That range narrows as "
        "data comes.",
        f"A verdict takes {length(result, figures['expected_length'])} on average, and half the time no "
        f"more than {length(result, figures['median_length'])}.",
        f"A harmful change is adopted {percent(round(figures['adopts_harm'], 2))} of the time, and a "
        f"helpful one dropped {percent(round(figures['drops_gain'], 2))}. Most of those mistakes are over "
        "small effects.",
    ]


def length(result: PlanResult, periods: float) -> str:
    text = result.clock.describe(periods)
    return text if text[-1].isalpha() else f"{text} periods"
