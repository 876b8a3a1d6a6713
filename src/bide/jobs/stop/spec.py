"""What a user can ask of `stop` and of `plan`."""

from dataclasses import dataclass, replace
from typing import Any

from bide._errors import ModelError
from bide.jobs.stop.stakes import Stakes, StreamSpec
from bide.options import headings
from bide.options.experiment import ExperimentSpec
from bide.options.spec import LENGTH, Length, Number, Option, Scheduled, Spec, flag_of, quantity

_WITHIN = (
    "mean",
    "events",
    "sum_per",
    "cumulative",
)  # with any of these, a row is not part of one unit's record
# An option, those that it cannot go with, and why.
_CLASHES = [
    ("model", ("mean", "arm", "control", "unit", "covariate"), "--model reads one arm's own payoffs"),
    ("jumps", ("events", "sum_per"), "--jumps lists the jumps within a --value"),
    (
        "events",
        ("time", "successes", "counts", "mean"),
        "--events gives the times of a log, with any --value",
    ),
    ("events", ("trials", "cumulative", "sum_per"), "An event log has a row for each event, and no totals"),
    ("sum_per", ("mean", "cumulative"), "--sum-per adds up values, counts or successes"),
    ("unit_column", _WITHIN, "--unit needs each unit's own values, counts or successes"),
    ("covariate", _WITHIN, "--covariate needs each unit's own values, counts or successes"),
    ("guard", ("mean", "events"), "--guard needs totals over the same rows or trials"),
]
# An option, and those of which it needs one.
_NEEDS = [
    ("since", "model"),
    ("jumps", "model"),
    ("jumps", "value"),
    ("since", "events", "cumulative"),
    ("until", "events"),
    ("count", "mean"),
    ("variance", "mean"),
    ("mean", "count"),
    ("trials", "successes", "value"),
    ("covariate", "lift"),
]


@dataclass(eq=False, repr=False, kw_only=True)
class StopSpec(StreamSpec, Scheduled, ExperimentSpec):
    def __post_init__(self) -> None:
        super().__post_init__()
        for name, others, why in _CLASHES:
            for other in filter(self._has, others if self._has(name) else ()):
                raise ModelError(f"{why}, so it cannot go with {flag_of(other)}.")
        if len(self.measures) + bool(self.mean and self.asked("value", "successes", "counts")) > 1 + bool(
            self.events and self.value
        ):
            raise ModelError("Give one of --value, --successes, --counts and --mean.")
        payoffs = self.model is not None and self.value and not self.events
        for name, *needed in [*_NEEDS, *[("exposure", "counts")] * (not payoffs)]:
            if self._has(name) and not any(map(self._has, needed)):
                raise ModelError(f"{flag_of(name)} needs {' or '.join(map(flag_of, needed))}.")
        uneven = {len(self.sizes), len(self.variance)} - {0, 1, len(self.totals)}
        if uneven or (len(self.totals) > 1 and (self.arm or self.about_units)):
            raise ModelError(
                "Name the arms either with --arm, or with the same number of columns for each flag. "
                "--unit and --covariate need each row to be in one arm."
            )

    @property
    def columns(self) -> "StopSpec":
        return self

    @property
    def signed(self) -> bool:
        """A model's jumps may be losses."""
        return super().signed or bool(self.events and self.model is not None)

    def _has(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False and not (isinstance(value, tuple) and not value)


def as_in_stop(name: str, help: str = "", ask: str = "") -> Option[Any, Any]:
    """One of its options, for another job, which may word it in its own way."""
    option = StopSpec.options()[name]
    return replace(option, help=help or option.help, ask=ask or option.ask)


@dataclass(eq=False, repr=False, kw_only=True)
class Traffic(Spec):
    trials: Number = Option(
        quantity("NUMBER", "positive"),
        "Visitors or units a period, over both arms.",
        ask="How many visitors come in a period, in all?",
        group=headings.TRAFFIC,
    )
    exposure: Number = Option(
        quantity("NUMBER", "positive"),
        "For counts: the exposure a period.",
        ask="For counts of events: how much exposure is there in a period?",
        group=headings.OUTCOMES,
    )
    baseline: Number = Option(
        quantity("MEAN", "positive"),
        "With --lift: the control's usual rate or mean.",
        ask="What is the usual rate or mean today?",
        group=headings.TRAFFIC,
    )
    period: Length = Option(
        LENGTH,
        "How long a period is. By default, a day.",
        ask="How long is one period?",
        group=headings.TIMING,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class PlanSpec(Stakes, Traffic):
    """It has no guards: how long one takes depends on its own noise, which only data shows."""
