"""What a user can ask of `choose`."""

from functools import cached_property
from typing import Any

from bide._errors import ModelError
from bide.jobs.stop.spec import StopSpec, as_in_stop
from bide.options import headings
from bide.options.spec import (
    Either,
    Length,
    Names,
    Number,
    Option,
    Pace,
    Scheduled,
    Switch,
    TableSpec,
    Text,
    quantity,
)


class ChooseSpec(Scheduled, TableSpec, group=headings.OTHER_COSTS):
    arm: Text = as_in_stop("arm")
    horizon: Length = as_in_stop(
        "horizon",
        "How long the choice matters: 90d, or trials if there is no time column.",
        "How long will this choice matter?",
    )
    review: Length = as_in_stop(
        "review",
        "The time, or trials, until the next split. By default, a period or 1% of the horizon.",
        "How long is it until you next split the traffic?",
    )
    lift: Number = as_in_stop(
        "lift", "How far apart arms usually are: 25%.", "How far apart are the versions, usually?"
    )
    safe: Number = Option(
        quantity("MEAN"),
        "What a fallback is known to pay for one trial, if there is one.",
        "If there is a fallback, what does it pay for one try?",
    )
    lower_is_better: Switch = as_in_stop("lower_is_better", "The measure is a loss, such as churn.")
    absolute: Switch = as_in_stop("absolute")
    worth: Number = as_in_stop("worth")
    may_change: Pace = as_in_stop(
        "may_change",
        "The chance that an arm changes or wears out, such as 5%/w, or 0. With times, about 1%/w by default.",
        "How likely is a version to change or wear out?",
    )
    value: Names = as_in_stop("value", "Each row's payoff.")
    successes: Names = as_in_stop("successes")
    trials: Names = as_in_stop("trials")
    counts: Names = as_in_stop("counts")
    exposure: Names = as_in_stop("exposure")
    mean: Names = as_in_stop("mean")
    count: Names = as_in_stop("count")
    variance: Names = as_in_stop("variance")
    unit: Text = as_in_stop("unit")
    outcomes: Option[Any, Any] = as_in_stop("outcomes")
    window: Length = as_in_stop("window")
    cumulative: Either = as_in_stop("cumulative")

    def __post_init__(self) -> None:
        for name in ("arm", "horizon", "lift"):
            if getattr(self, name) is None:
                raise ModelError(f"Give --{name}. {self.options()[name].help}")
        if max(map(len, (self.value, self.successes, self.counts, self.mean))) > 1:
            raise ModelError("Name one column of outcomes. Each row is in the one arm that --arm names.")
        measure = self.columns.measure
        if self.safe is not None and not measure.lowest <= self.safe <= measure.highest:
            raise ModelError(
                f"--safe {self.written['safe']} is unlike the arms' means, which are {measure.means}."
            )

    @property
    def saturates(self) -> bool:
        """Whether an arm's size is money or exposure, more of which may pay less."""
        return bool(self.exposure or (self.value and self.trials))

    @cached_property
    def columns(self) -> StopSpec:
        """The same table as `stop` would be asked to read it, so that both read it alike."""
        return StopSpec(**{name: given for name, given in self.written.items() if name != "safe"})
