"""`band` in plain sentences."""

from bide._text import count, number, percent, typed


def sentences(figures: dict[str, float]) -> str:
    """What to do comes first, and the statistics last."""
    if "keep_low" in figures:
        return "\n".join(_edges(figures))
    return "\n".join(_moving(figures) if "half_width" in figures else _constant(figures))


def _edges(figures: dict[str, float]) -> list[str]:
    width = figures["keep_high"] - figures["keep_low"]
    n = {name: number(value, against=width) for name, value in figures.items()}
    move = f"Raise a lower one to {n['raise_to']}, and lower a higher one to {n['lower_to']}."
    if n["raise_to"] == n["lower_to"]:
        move = f"Revise any other to {n['raise_to']}."
    noise = f"noise of variance {typed(figures['noise_var'])}" if figures["noise_var"] else "no noise"
    return [
        f"With the estimate at {typed(figures['estimate'])}, keep any value from {n['keep_low']} to "
        f"{n['keep_high']}.",
        f"{move} A revision costs {typed(figures['switch_cost'])}.",
        f"For statisticians: that is for a random walk with normal steps, read with {noise}.",
    ]


def _moving(figures: dict[str, float]) -> list[str]:
    return [
        f"Revise when the estimate is more than {number(figures['half_width'])} from the value in force. "
        f"Revisions and errors together then cost about {number(figures['cost_rate'])} a period.",
        f"A revision costs {typed(figures['switch_cost'])}, and there is one about every "
        f"{count(1 / figures['switch_rate'], 'period')}.",
        f"If you could watch without a pause, the limit would be {number(figures['asymptotic_half_width'])}.",
    ]


def _constant(figures: dict[str, float]) -> list[str]:
    critical = number(figures["critical_value"])
    rule = f"when the estimate is more than {critical} standard errors from the value in force"
    test = (
        f"For statisticians: that is a two-sided test of size {percent(figures['size'])} (critical value "
        f"{critical}). The formula for small costs gives"
    )
    if "asymptotic_switch_cost" in figures:
        return [
            f"Keep your test if a revision costs about {number(figures['switch_cost'])}. It revises {rule}.",
            f"{test} a cost of {number(figures['asymptotic_switch_cost'])}.",
        ]
    return [
        f"Revise {rule}. That is the cheapest rule when a revision costs {typed(figures['switch_cost'])}.",
        f"{test} {percent(figures['asymptotic_size'])} ({number(figures['asymptotic_critical_value'])}).",
    ]
