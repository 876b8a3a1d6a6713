"""What a user can ask of `learn`."""

# ruff: noqa: RUF009 (an option is a descriptor, not a shared default)

from dataclasses import dataclass, replace
from typing import Any

from bide._errors import ModelError
from bide.jobs.stop.spec import StopSpec
from bide.options.experiment import Arms
from bide.options.spec import Either, Length, Number, Option, Pace, Switch, TableSpec


def _as_in_stop(name: str, help: str | None = None) -> Option[Any, Any]:
    option = StopSpec.options()[name]
    return replace(option, help=help or option.help)


@dataclass(eq=False, repr=False, kw_only=True)
class LearnSpec(Arms, TableSpec):
    horizon: Length = _as_in_stop("horizon", "How long a decision matters. By default 1y, or 365 periods.")
    worth: Number = _as_in_stop("worth")
    ship_cost: Number = _as_in_stop("ship_cost")
    run_cost: Pace = _as_in_stop("run_cost")
    lower_is_better: Switch = _as_in_stop("lower_is_better", "The measure is a loss, such as churn.")
    absolute: Switch = _as_in_stop("absolute", "Effects are plain differences, not relative ones.")
    split: Option[Any, Any] = _as_in_stop("split")
    cumulative: Either = _as_in_stop("cumulative")
    summary: Switch = _as_in_stop("summary", "Return the fit and the rules, not a row for each test.")

    def __post_init__(self) -> None:
        if not (self.arm or len(self.totals) > 1 or self.joined):
            raise ModelError(
                "Name each test's arms: --arm with --control, or two columns such as --value old,new."
            )

    def for_stop(self) -> StopSpec:
        """For reading the table. The prior and any default horizon are stand-ins until it has been read."""
        stand_ins: dict[str, Any] = {"lift": 1.0, "tails": "normal", "horizon": self.written["horizon"] or 1}
        return StopSpec(**self.written | stand_ins)
