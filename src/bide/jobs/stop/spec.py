"""What a user can ask of `stop` and of `plan`."""

from dataclasses import dataclass

from bide._errors import ModelError
from bide.jobs.stop.stakes import Stakes, StreamSpec
from bide.options import headings
from bide.options.experiment import ExperimentSpec
from bide.options.spec import (
    LENGTH,
    Length,
    Number,
    Option,
    Scheduled,
    Spec,
    flag_of,
    quantity,
)

_NEEDS = {"exposure": "counts", "count": "mean", "variance": "mean", "mean": "count"}


@dataclass(eq=False, repr=False, kw_only=True)
class StopSpec(StreamSpec, Scheduled, ExperimentSpec):
    def __post_init__(self) -> None:
        super().__post_init__()
        given = [
            name
            for name in ("mean", *(m.column for m in self.measures if not m.timed))
            if getattr(self, name)
        ]
        if len(given) > 1 or (self.events and (given not in ([], ["value"]) or self.time)):
            raise ModelError(
                "Give one of --value, --successes, --counts and --mean. --events stands in for --time, and "
                "goes only with --value, for amounts."
            )
        self._check_model()
        for name, needed in _NEEDS.items():
            if name == "exposure" and self.model is not None and self.value and not self.events:
                continue
            if getattr(self, name) and not getattr(self, needed):
                raise ModelError(f"--{name} needs --{needed}.")
        if self.trials and (self.events or not (self.successes or self.value)):
            raise ModelError("--trials needs --successes, or a --value that is a total over them.")
        uneven = {len(self.sizes), len(self.variance)} - {0, 1, len(self.totals)}
        if uneven or (self.arm and len(self.totals) > 1):
            raise ModelError(
                "Name the arms either with --arm, or with the same number of columns for each flag."
            )
        if self.sum_per and (self.mean or self.events or self.cumulative):
            raise ModelError(
                "--sum-per adds up values, counts or successes, so it cannot go with --mean, --events or "
                "--cumulative. To count a log's rows, name its times with --time."
            )
        if self.events and self.cumulative:
            raise ModelError(
                "An event log cannot be --cumulative. For running totals, name their times with --time."
            )
        if self.until is not None and not self.events:
            raise ModelError("--until is for an event log. To leave out later rows, use --where.")
        if self.about_units:
            self._check_units()
        for name in self.asked("mean", "events") if self.guard else ():
            raise ModelError(
                f"--guard needs totals over the same rows or trials, so it cannot go with {flag_of(name)}. "
                "Give --value, --successes or --counts."
            )

    @property
    def signed(self) -> bool:
        """A model's jumps may be losses."""
        return super().signed or bool(self.events and self.model is not None)

    def _check_model(self) -> None:
        if self.model is None:
            for name in self.asked("since", "jumps"):
                raise ModelError(f"{flag_of(name)} needs a Bandit, in --model.")
            return
        for name in self.asked("mean", "arm", "control", "unit", "covariate"):
            raise ModelError(f"--model reads one arm's own payoffs, so it does not go with {flag_of(name)}.")
        if self.jumps and (not self.value or self.events or self.sum_per):
            raise ModelError(
                "--jumps lists the jumps within a --value, and goes with neither --events nor --sum-per."
            )
        if self.since is not None and not (self.events or self.cumulative):
            raise ModelError(
                "--since is for an event log or a --cumulative path. Each total covers one period anyway."
            )

    def _check_units(self) -> None:
        flag = "--unit" if self.unit_column else "--covariate"
        for name in self.without_units:
            raise ModelError(
                f"{flag} needs each unit's own values, counts or successes, so it cannot go with "
                f"{flag_of(name)}."
            )
        if len(self.totals) > 1:
            raise ModelError(f"{flag} needs each row to be in one arm. Name the arms' column with --arm.")
        if self.covariate and self.lift is None:
            raise ModelError("--covariate evens out chance differences between arms, so it needs --lift.")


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
