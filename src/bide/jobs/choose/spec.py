"""What a user can ask of `choose`."""

from dataclasses import dataclass
from functools import cached_property

from bide._errors import ModelError
from bide.jobs.stop.spec import StopSpec
from bide.options import headings
from bide.options.spec import (
    COLUMNS,
    LENGTH,
    RATE,
    SWITCH,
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

_STOP = StopSpec.options()  # options that mean the same here


@dataclass(eq=False, repr=False, kw_only=True)
class ChooseSpec(Scheduled, TableSpec):
    arm: Text = _STOP["arm"]
    horizon: Length = Option(
        LENGTH,
        "How long the choice matters: 90d, or trials if there is no time column.",
        ask="How long will this choice matter?",
        group=headings.STAKES,
    )
    review: Length = Option(
        LENGTH,
        "The time, or trials, until the next split. By default, a period or 1% of the horizon.",
        ask="How long is it until you next split the traffic?",
        group=headings.TIMING,
    )
    lift: Number = Option(
        quantity("SIZE", "positive"),
        "How far apart arms usually are: 25%.",
        ask="How far apart are the versions, usually?",
        group=headings.STAKES,
    )
    safe: Number = Option(
        quantity("MEAN"),
        "What a fallback is known to pay for one trial, if there is one.",
        ask="If there is a fallback, what does it pay for one try?",
        group=headings.OTHER_COSTS,
    )
    lower_is_better: Switch = Option(
        SWITCH,
        "The measure is a loss, such as churn.",
        False,
        ask="Is a lower number better?",
        group=headings.STAKES,
    )
    absolute: Switch = _STOP["absolute"]
    worth: Number = _STOP["worth"]
    may_change: Pace = Option(
        RATE,
        "The chance that an arm changes or wears out, such as 5%/w.",
        ask="How likely is a version to change or wear out?",
        group=headings.MODEL,
    )
    value: Names = Option(
        COLUMNS,
        "Each row's payoff.",
        (),
        ask="Which column holds the amount, such as revenue?",
        group=headings.COLUMNS,
    )
    successes: Names = _STOP["successes"]
    trials: Names = _STOP["trials"]
    counts: Names = _STOP["counts"]
    exposure: Names = _STOP["exposure"]
    mean: Names = _STOP["mean"]
    count: Names = _STOP["count"]
    variance: Names = _STOP["variance"]
    unit: Text = _STOP["unit"]
    cumulative: Either = _STOP["cumulative"]

    def __post_init__(self) -> None:
        for name in ("arm", "horizon", "lift"):
            if getattr(self, name) is None:
                raise ModelError(f"Give --{name}. {self.options()[name].help}")
        if max(map(len, (self.value, self.successes, self.counts, self.mean))) > 1:
            raise ModelError("Name one column of outcomes. Each row is in the one arm that --arm names.")
        if len(self.asked("value", "successes", "counts", "mean")) > 1:
            raise ModelError("Give one of --value, --successes, --counts and --mean.")
        measure = self.columns.measure
        if self.safe is not None and not measure.lowest <= self.safe <= measure.highest:
            raise ModelError(
                f"--safe {self.written['safe']} is unlike the arms' means, which are {measure.means}."
            )

    @cached_property
    def columns(self) -> StopSpec:
        """The same table as `stop` would be asked to read it, so that both read it alike."""
        return StopSpec(**{name: given for name, given in self.written.items() if name != "safe"})
