"""What is at stake in an experiment, in the user's own units and spelling."""

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from bide._text import count, effect, number, percent, typed
from bide.tables import Times
from bide.views.verdict import Column


class Payoff(NamedTuple):
    """What amounts are counted in: `unit` follows the figure, and is empty for money."""

    unit: str
    loss: bool = False

    @classmethod
    def of(cls, spec: Any) -> "Payoff":
        """From the spec of a plan, or one that names a table's columns."""
        if spec.worth:
            return cls("")
        loss = spec.lower_is_better or bool(spec.good and spec.good.amount < spec.bad.amount)
        if not hasattr(spec, "totals"):
            counted = spec.exposure is not None or spec.per_time
            return cls(
                " events" if counted else " in the measure's units" if spec.sigma else " conversions", loss
            )
        if len(spec.totals) != 1:  # each arm's column has a name of its own
            kinds = {"successes": "successes", "counts": "events", "events": "events"}
            return cls(f" {kinds.get(spec.measures[0].name, 'in value')}", loss)
        name = spec.totals[0]
        return cls(f" {name}" if name.endswith("s") and not spec.mean else f" in {name}", loss)

    @property
    def noun(self) -> str:
        return self.unit.removeprefix(" in ").strip() or "money"

    def beats(self, size: float, rival: str) -> str:
        """As in "is worth about 120 more orders than keeping A"."""
        if self.loss:
            return f"saves about {rough(size)}{self.unit} against {rival}"
        return f"is worth about {rough(size)} more{self.unit} than {rival}"


def rough(size: float) -> str:
    """To three figures, since a forecast of worth is good to no more."""
    return number(float(f"{size:.3g}"), 3)


def length_of(clock: Times, length: float, spec: Any = None, name: str = "") -> str:
    """In words; or as the option of that name was typed, if it was given with a unit."""
    if (given := getattr(spec, name, None)) and given.days:
        return str(spec.written[name])
    text = clock.describe(length)
    return text if text[-1].isalpha() else f"{count(length, 'unit')} of time"


def horizon_of(spec: Any, clock: Times) -> str:
    return length_of(clock, clock.length(spec.horizon), spec, "horizon")


def lift_of(spec: Any) -> str:
    """A bare 2 is 200%, which must not pass unseen."""
    return typed(spec.lift) if spec.absolute else f"{typed(100 * spec.lift)}%"


def as_given(spec: Any, phrases: dict[str, str]) -> list[str]:
    """For each of these options that was given, its phrase with the value as it was typed."""
    return [phrase.format(spec.written[name]) for name, phrase in phrases.items() if getattr(spec, name)]


def unit_of(spec: Any) -> str:
    """What --worth is the price of, from a spec that names a table's columns."""
    if spec.successes:
        return "success"
    return "event" if spec.counts or (spec.events and not spec.value) else "unit"


def costs_of(spec: Any) -> dict[str, str]:
    """Those that were given, by option, with what they are counted in."""
    unit, each = Payoff.of(spec).unit, "" if spec.run_cost and spec.run_cost.per else " a period"
    ends = {"ship_cost": " to adopt", "run_cost": f"{each} to run"}
    return {
        name: f"cost of {spec.written[name]}{unit}{end}" for name, end in ends.items() if getattr(spec, name)
    }


def assumed(spec: Any, clock: Times, unit: str) -> list[str]:
    """The horizon, the prior, the worth of one `unit`, and the costs."""
    if spec.lift:
        larger = "" if spec.tails == float("inf") else ", with a few far larger"
        prior = [f"effects usually within {lift_of(spec)} either way{larger}", "arms assigned at random"]
    else:
        prior = [f"a chance of {percent(spec.prior)} that it is good, before any data"]
    return [
        f"a horizon of {horizon_of(spec, clock)}, over which payoffs fade",
        *prior,
        *as_given(spec, {"safe": "a fallback that pays {}", "worth": f"{{}} for each {unit}"}),
        *([f"a {cost}" for cost in costs_of(spec).values()] or ["no cost to run or adopt"] * bool(spec.lift)),
    ]


def break_even(spec: Any, size: float) -> list[str]:
    size = -size if spec.lower_is_better else size
    return [f"Adopting pays for itself at an effect of {effect(size, spec.absolute)}."] * bool(spec.ship_cost)


def two_figures(length: float) -> float:
    return float(f"{length:.2g}")


def label_of(clock: Times, stamp: Any) -> str:
    return replace(clock, stamps=pl.Series([stamp])).label(0)


def changed_column(clock: Times, changed_at: pl.Series) -> list[Column]:
    """None if nothing has changed."""
    return [Column("changed", changed_at, lambda stamp: label_of(clock, stamp))] * bool(changed_at.count())


def outcomes_assumed(spec: Any) -> list[str]:
    always = "all events after entry, so an arm that is only sooner looks better"
    within = f"events within {spec.written['window']} of entry"
    return [within if spec.window else always] * (spec.outcomes is not None)


def mean_of(mean: float, chance: bool, gap: float | None) -> str:
    """With enough figures to show the `gap` to another arm. A `chance` is in percent."""
    gap = gap if gap and abs(gap) > 1e-5 * abs(mean) else 0  # any closer, and more figures are only noise
    scale = 100 if chance else 1
    return number(scale * mean, 3, scale * gap) + "%" * chance


def called(name: str) -> str:
    """An arm named by a number would read as an amount, and a phrase would run into the sentence."""
    return f"arm {name}" if not any(map(str.isalpha, name)) else f'"{name}"' if " " in name else name
