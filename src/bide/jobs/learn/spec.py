"""What a user can ask of `learn`."""

from typing import Any

from bide._errors import ModelError
from bide.jobs.stop.spec import StopSpec, as_in_stop
from bide.options.experiment import ArmSpec
from bide.options.spec import Either, Length, Number, Option, Pace, Switch, TableSpec

# The lift until one is fitted. The least standard error is a share of it, so it is below any real noise.
STAND_IN = 1e-30


class LearnSpec(ArmSpec, TableSpec):
    horizon: Length = as_in_stop("horizon", "How long a decision matters. By default 1y, or 365 periods.")
    worth: Number = as_in_stop("worth")
    ship_cost: Number = as_in_stop("ship_cost")
    run_cost: Pace = as_in_stop("run_cost")
    lower_is_better: Switch = as_in_stop("lower_is_better", "The measure is a loss, such as churn.")
    absolute: Switch = as_in_stop("absolute", "Effects are plain differences, not relative ones.")
    split: Option[Any, Any] = as_in_stop("split")
    cumulative: Either = as_in_stop("cumulative")
    summary: Switch = as_in_stop("summary", "Return the fit and the rules, not a row for each test.")

    def __post_init__(self) -> None:
        if not (self.arm or len(self.totals) > 1 or self.joined):
            raise ModelError(
                "Name each test's arms: --arm with --control, or two columns such as --value old,new."
            )

    @property
    def whole(self) -> bool:
        """All the tests give one answer."""
        return True

    def for_stop(self) -> StopSpec:
        """For reading the table. No plain estimate depends on the prior, or on the horizon."""
        stand_ins: dict[str, Any] = {"lift": STAND_IN, "horizon": self.written["horizon"] or 1}
        return StopSpec(**self.written | stand_ins)
