"""What a user can ask of `stop` and of `plan`."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bide._errors import ModelError
from bide.options import headings
from bide.options.experiment import ExperimentSpec, RowSpec
from bide.options.spec import (
    LENGTH,
    RATE,
    SWITCH,
    Figure,
    Kind,
    Length,
    Number,
    Option,
    Pace,
    Scheduled,
    Spec,
    Switch,
    flag_of,
    quantity,
    refuse_clashes,
)
from bide.tables.quantities import Duration, parse_number

if TYPE_CHECKING:
    from bide.stopping.experiment.measures import Measure
    from bide.tables import Times


_MEAN = replace(RATE, metavar="MEAN")
COSTS = ("ship_cost", "run_cost", "deadline")  # applied after the sums, so they may change between runs


# Real effects have been fitted with 1 to 2 degrees of freedom, and at 1 or less they have no average.
_TAILS = 1.5

# With any of these, a row is not part of one unit's record.
_WITHIN = ("mean", "events", "sum_per", "cumulative")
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
    ("guard", ("events",), "--guard needs totals over the same rows or trials"),
    ("outcomes", (*_WITHIN, "model"), "--outcomes adds each unit's events up"),
    ("outcomes", ("matures",), "With --outcomes, it is --window that says how long to wait"),
]
# An option, and those of which it needs one.
_NEEDS = [
    ("since", "model"),
    ("window", "outcomes"),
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


# The options that say what is at stake in an experiment, and what is believed before it.


def _parse_tails(flag: str, given: Any) -> float:
    if str(given).lower() == "normal":
        return math.inf
    with suppress(ModelError):
        if 0.5 <= (tails := parse_number(given)) <= 30:
            return tails
    raise ModelError(
        f"{flag} is the prior's degrees of freedom, from 0.5 to 30, or 'normal', not {given!r}. The fewer, "
        "the more often an effect is large."
    )


def _parse_deadline(flag: str, given: Any) -> Duration:
    with suppress(ModelError):
        length: Duration = LENGTH.parse(flag, given)
        return length
    raise ModelError(f"{flag} is a length of time from the test's start, such as 6w, not {given!r}.")


def _parse_split(flag: str, given: Any) -> float | dict[str, float]:
    """The treatment's share beside its control, or each arm's share by name."""
    if isinstance(given, str) and "=" in given:
        given = {name.strip(): share for name, share in re.findall(r"(.+?)=([^=,]*)(?:,|$)", given)}
    if not isinstance(given, Mapping):
        if not 0 < (share := parse_number(given)) < 1:
            raise ModelError(
                f"{flag} is the treatment's share of the traffic, between 0 and 1, not {share:g}."
            )
        return share
    shares = {str(name): parse_number(share) for name, share in given.items()}
    # Each may be rounded to a whole percent, as a third is.
    if (
        len(shares) < 2
        or min(shares.values()) <= 0
        or not abs(sum(shares.values()) - 1) <= 0.005 * len(shares)
    ):
        raise ModelError(
            f"{flag} needs a share above 0 for each arm, adding up to 100%, as in A=50%,B=30%,C=20%. "
            f"These add up to {100 * sum(shares.values()):g}%."
        )
    return shares


def _parse_model(flag: str, given: Any) -> Any:
    from bide.stopping.bandit.model import Bandit

    if not isinstance(given, Bandit):
        raise ModelError(f"{flag} must be a Bandit, but is {given!r}.")
    if shape := getattr(given.cutoff, "shape", ()):
        raise ModelError(f"{flag} must be one bandit, not a sweep of shape {shape}.")
    return given


class StakeSpec(Spec):
    """What is at stake, and the prior."""

    horizon: Length = Option(
        LENGTH,
        "How long the decision is expected to matter: 180d, 2y, or a number of the time column's units.",
        "How long will this decision matter?",
        group=headings.STAKES,
    )
    good: Pace = Option(
        _MEAN,
        "Two types: what it pays if it is good, such as 12% or 1/y.",
        "What does it pay if it is good?",
        group=headings.TYPES,
    )
    bad: Pace = Option(
        _MEAN,
        "What it pays if it is bad. Above --good, it counts losses.",
        "What does it pay if it is bad?",
        group=headings.TYPES,
    )
    safe: Pace = Option(_MEAN, "What the fallback pays.", "What does the fallback pay?", group=headings.TYPES)
    prior: Figure = Option(
        quantity("CHANCE", "probability"),
        "That it is good, before any data.",
        "Before any data, how likely was it to be good?",
        default=0.5,
        group=headings.TYPES,
    )
    lift: Number = Option(
        quantity("SIZE", "positive"),
        "Against a control: how big effects usually are: 2%.",
        "How big a difference do changes like this usually make?",
        group=headings.STAKES,
    )
    tails: Figure = Option(
        Kind("NUMBER|normal", _parse_tails),
        "With --lift: the prior's degrees of freedom, from 0.5 to 30. Fewer make large effects commoner.",
        "How rare are very large effects, from 0.5 (common) to 30 (rare)?",
        default=_TAILS,
    )
    lower_is_better: Switch = Option(
        SWITCH,
        "With --lift: the measure is a loss, such as churn.",
        "Is a lower number better?",
        group=headings.STAKES,
    )
    absolute: Switch = Option(
        SWITCH,
        "--lift is a plain difference, not a relative one.",
        "Is the usual difference in plain units, not a percentage of the control?",
    )
    split: Option[Any, Any] = Option(
        Kind("SHARE", _parse_split),
        "A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.",
        "What share of the traffic is the variant meant to get?",
    )
    sigma: Number = Option(
        quantity("NOISE", "positive"),
        "The standard deviation of one value, if known.",
        "What is the standard deviation of one value?",
    )
    review: Length = Option(
        LENGTH,
        "The time between decisions. By default, one period.",
        "How long is it between decisions?",
        group=headings.TIMING,
    )
    worth: Number = Option(
        quantity("MONEY", "positive"),
        "What one success or unit is worth, in money.",
        "What is one success or unit worth, in money?",
        group=headings.STAKES,
    )
    ship_cost: Number = Option(
        quantity("COST", "non_negative"),
        "With --lift: of adopting, once. In money, with --worth.",
        "What does it cost to adopt the variant?",
        group=headings.OTHER_COSTS,
    )
    run_cost: Pace = Option(
        replace(RATE, metavar="COST"),
        "Of testing: 150 each period, or 1000/w.",
        "What does it cost to keep testing?",
        group=headings.OTHER_COSTS,
    )
    deadline: Length = Option(
        replace(LENGTH, parse=_parse_deadline),
        "How long after the test's start a verdict is due, such as 6w.",
        "How long after the start must you decide?",
        group=headings.TIMING,
    )

    def __post_init__(self) -> None:
        if len(self.asked("good", "bad", "safe")) != (0 if self.lift else 3):
            raise ModelError(
                "Give either --good, --bad and --safe for two types, or --lift for a test against a control."
            )
        if self.horizon is None:
            raise ModelError(
                "Say with --horizon how long the decision is expected to matter, such as 180d or 50."
            )
        for name in self.asked(
            *(["prior"] if self.lift else ["tails", "split", "lower_is_better", "absolute"])
        ):
            raise ModelError(f"{flag_of(name)} goes with {'two types' if self.lift else '--lift'} alone.")
        for name in [] if self.lift else self.asked(*COSTS):
            raise ModelError(
                f"{flag_of(name)} goes with --lift alone. With two types, going on is the same as adopting: "
                "to allow for what that costs, count it as part of what the fallback pays, in --safe."
            )
        if self.run_cost and not 0 <= self.run_cost.amount < math.inf:
            raise ModelError(f"--run-cost is what testing costs, 0 or more, not {self.written['run_cost']}.")

    @property
    def share(self) -> float:
        """The treatment's, where the arms have no names. Of two that are named, the control is the first."""
        if not isinstance(self.split, dict):
            return float(self.split or 0.5)
        if len(self.split) > 2:
            raise ModelError("--split names more arms than this takes: a control, and then one variant.")
        control, treatment = self.split.values()
        return float(treatment / (control + treatment))

    @property
    def per_time(self) -> bool:
        """Whether the types are rates such as 2/y."""
        return self.good is not None and self.good.per is not None


class StreamSpec(StakeSpec, RowSpec):
    may_change: Pace = Option(
        RATE,
        "The chance of a change, such as 1%/y. By default bide looks for one in the rows; 0 turns that off.",
        "How likely is the effect to change over time?",
    )
    matures: Length = Option(
        LENGTH,
        "How long an outcome takes to be final. Younger rows are left out.",
        "How long does an outcome take to be final?",
        group=headings.TIMING,
    )
    model: Option[Any, Any] = Option(
        Kind("BANDIT", _parse_model), "A Bandit, in place of the types and the horizon.", flagged=False
    )
    period: Length = Option(
        LENGTH, "That model's unit of time. By default a day, or 1 where times are numbers.", flagged=False
    )

    def hazard(self, clock: "Times") -> float:
        """The rate of change on a clock."""
        chance, per = self.may_change or (0.0, None)
        if not 0 <= chance < 1:
            written = self.written["may_change"]
            raise ModelError(f"--may-change is a chance below 1 in some time, such as 1%/y, not {written}.")
        return -math.log1p(-chance) / (clock.span(per) if per else 1)

    def noise(self, measure: "Measure") -> float:
        """The standard deviation of one value, or 0 if it is to be estimated."""
        if self.sigma is not None and not measure.free_noise:
            raise ModelError("--sigma is the noise of a --value or --mean. That of counts is estimated.")
        return self.sigma or 0.0

    def __post_init__(self) -> None:
        if self.model is None:
            if self.period:
                raise ModelError("--period is the unit of time of a Bandit, so it needs --model.")
            if self.guard and not self.lift:
                raise ModelError("--guard compares a variant with its control, so it needs --lift.")
            return super().__post_init__()
        for name in self.asked("good", "bad", "safe", "horizon", "sigma"):
            raise ModelError(f"--model holds the types and the stakes, so leave out {flag_of(name)}.")
        others = [name for name in StakeSpec.options() if name not in ("prior", "review", "worth")]
        for name in self.asked(*others, "guard", "may_change", "matures"):
            raise ModelError(f"--model is one arm of a fixed type, so it does not go with {flag_of(name)}.")


class StopSpec(StreamSpec, Scheduled, ExperimentSpec):
    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_clashes(_CLASHES, self._has)
        if len(self.measures) + bool(self.mean and self.asked("value", "successes", "counts")) > 1 + bool(
            self.events and self.value
        ):
            raise ModelError("Give one of --value, --successes, --counts and --mean.")
        if self.outcomes is not None and not self.unit_column:
            raise ModelError("--outcomes needs --unit, the column of ids that both tables have.")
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


class Traffic(Spec, group=headings.TRAFFIC):
    trials: Number = Option(
        quantity("NUMBER", "positive"),
        "Visitors or units a period, over both arms.",
        "How many visitors come in a period, in all?",
    )
    exposure: Number = Option(
        quantity("NUMBER", "positive"),
        "For counts: the exposure a period.",
        "For counts of events: how much exposure is there in a period?",
        group=headings.OUTCOMES,
    )
    baseline: Number = Option(
        quantity("MEAN", "positive"),
        "With --lift: the control's usual rate or mean.",
        "What is the usual rate or mean today?",
    )
    period: Length = Option(
        LENGTH, "How long a period is. By default, a day.", "How long is one period?", group=headings.TIMING
    )


class PlanSpec(StakeSpec, Traffic):
    """It has no guards: how long one takes depends on its own noise, which only data shows."""
