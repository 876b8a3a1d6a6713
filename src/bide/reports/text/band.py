"""`band` in plain sentences."""

from bide._words import number, percent


def sentences(figures: dict[str, float]) -> str:
    n = {name: number(value) for name, value in figures.items()}
    if "keep_low" in figures:
        move = f"Raise a lower one to {n['raise_to']}, and lower a higher one to {n['lower_to']}."
        if n["raise_to"] == n["lower_to"]:
            move = f"Revise any other to {n['raise_to']}."
        noise = f"noise of variance {n['noise_var']}" if figures["noise_var"] else "no noise"
        return (
            f"With the estimate at {n['estimate']}, keep any value from {n['keep_low']} to {n['keep_high']}."
            f"\n{move}\nThat is for a random walk with normal steps, read with {noise}."
        )
    if "half_width" in figures:
        return (
            f"Revise when the estimate is more than {n['half_width']} from the value in force.\nThat makes "
            f"a revision every {number(1 / figures['switch_rate'], 3)} periods on average, and costs "
            f"{n['cost_rate']} a period in all.\nWatched continuously, the band would be "
            f"{n['asymptotic_half_width']}."
        )
    test = f"two-sided test of size {percent(figures['size'])} (critical value {n['critical_value']})"
    if "asymptotic_switch_cost" in figures:
        return (
            f"A {test} is the best rule when a revision costs {n['switch_cost']}.\n"
            f"The formula for small costs gives {n['asymptotic_switch_cost']}."
        )
    return (
        f"When a revision costs {n['switch_cost']}, the best rule is a {test}.\n"
        f"The formula for small costs gives {percent(figures['asymptotic_size'])} "
        f"({n['asymptotic_critical_value']})."
    )
