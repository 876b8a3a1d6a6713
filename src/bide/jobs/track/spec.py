"""What a user can ask of `track` and `backtest`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, SupportsFloat, TypeAlias

from bide._errors import ModelError
from bide.jobs.spec import (
    COLUMN,
    EITHER,
    LENGTH,
    RATE,
    SWITCH,
    Either,
    Kind,
    Length,
    Number,
    Option,
    Pace,
    Scheduled,
    Spec,
    Switch,
    TableSpec,
    Text,
    quantity,
    several,
)
from bide.tables.quantities import parse_number


class ErrorCost(NamedTuple):
    """Gamma, and whether the error that it was stated for had a % sign."""

    gamma: Any
    in_percent: bool = False


def _error_cost(flag: str, given: Any) -> ErrorCost:
    from bide._checks import finite, positive

    if not isinstance(given, str):  # a matrix may hold zeros
        return ErrorCost((finite if hasattr(given, "__len__") else positive)(flag, given))
    cost, at, error = given.partition("@")
    size = parse_number(error) if at else 1.0
    if not size * size > 0:
        raise ModelError(
            f"The error in {given} must be above 0, as in 100@0.10: being off by 0.10 costs 100."
        )
    return ErrorCost(positive(flag, parse_number(cost) / (size * size)), "%" in error)


def _rows(flag: str, given: Any) -> int:
    from bide._checks import whole

    return whole(flag, parse_number(given))


def _readings(flag: str, given: Any) -> str | tuple[str, ...]:
    """Text is not split yet: only the table shows whether a comma is part of a column's name."""
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        return str(given)
    if not (names := several(flag, given)):
        raise ModelError(f"{flag} is an empty list. Name at least one column.")
    return names


def _seasons(flag: str, given: Any) -> tuple[float, ...]:
    return tuple(parse_number(length) for length in several(flag, given) if length != "none")


Amount: TypeAlias = Option[SupportsFloat | str | Sequence[float] | None, Any]
_COST = quantity("COST", "positive", arrays=True)
_MOVE = quantity("COST", "non_negative", arrays=True)
_BOUND = quantity("VALUE", arrays=True)


@dataclass(eq=False, repr=False)
class Costs(Spec):
    switch_cost: Option[SupportsFloat | str | Sequence[float] | None, Any] = Option(
        quantity("COST", "non_negative", arrays=True), "What one revision costs."
    )
    error_cost: Option[SupportsFloat | str | Sequence[Any], ErrorCost] = Option(
        Kind("COST@ERROR", _error_cost),
        "What an error costs a period: 100@0.10 means that being off by 0.10 costs 100. The cost grows as "
        "the square. A bare number is the cost of being off by 1.",
        1,
        required=True,
    )
    _: KW_ONLY
    over: Amount = Option(
        _COST, "In place of --error-cost: what a unit above the next reading costs a period."
    )
    under: Amount = Option(_COST, "With --over: what a unit below it costs.")
    move_cost: Amount = Option(_MOVE, "What a revision costs for each unit moved, on top of --switch-cost.")
    min: Amount = Option(_BOUND, "The least value allowed.")
    max: Amount = Option(_BOUND, "The greatest value allowed.")


@dataclass(eq=False, repr=False)
class SeriesSpec(Costs):
    """The series, and its model."""

    _: KW_ONLY
    step: Amount = Option(
        quantity("SIZE", "positive", arrays=True), "Allow only --min, or 0, plus whole steps."
    )
    lead: Length = Option(LENGTH, "How long a revision takes to come into force.")
    review: Length = Option(LENGTH, "The time between decisions. By default, every row.")
    revisions: Pace = Option(RATE, "In place of --switch-cost: how many you can afford, such as 12/y.")
    period: Length = Option(LENGTH, "What --error-cost is per, such as 1d. By default, the usual spacing.")
    value: Option[str | Sequence[str] | None, str | tuple[str, ...] | None] = Option(
        Kind("COLUMN", _readings), "The readings; or a column for each series: north,south."
    )
    successes: Text = Option(COLUMN, "With --trials, track a constant success rate.")
    trials: Option[Any, Any] = Option(COLUMN, "How many tries each row counts, if not 1.")
    times: Option[Any, Any] = Option(Kind(""), "For an array: numbers or dates, one a row.", flagged=False)
    train: Option[int | None, int | None] = Option(
        Kind("ROWS", _rows), "Fit on so many first rows. By default all, or in a backtest a third."
    )
    model: Option[Any, Any] = Option(
        Kind("auto|level", choices=("auto", "level")), "level is a plain local level, fitted exactly."
    )
    trend: Either = Option(EITHER, "Fix whether the series has a trend.")
    reversion: Either = Option(EITHER, "Fix whether it returns to a mean.")
    log: Either = Option(EITHER, "Fix whether it moves in percentages.")
    season: Option[float | str | Sequence[float] | None, tuple[float, ...] | None] = Option(
        Kind("ROWS,...", _seasons, "many"), "Fix a season's length, such as 7 or 48,336; or none."
    )
    noise_var: Number = Option(quantity("VARIANCE", "non_negative"), "With --process-var, a local level.")
    process_var: Number = Option(quantity("VARIANCE", "non_negative"), "Of its move in one unit of time.")

    def __post_init__(self) -> None:
        if self.switch_cost is not None and self.revisions:
            raise ModelError("Give either --switch-cost or --revisions, not both.")
        if not self.asked("switch_cost", "revisions"):
            raise ModelError(
                "Say what a revision costs with --switch-cost, or give a budget: --revisions 12/y."
            )
        if self.revisions and self.revisions.per is None and (budget := self.revisions.amount) >= 1:
            raise ModelError(
                f"--revisions {budget:g} needs a time, such as {budget:g}/y, or {budget:g}/100 for 100 of "
                "the time column's units."
            )
        if len(self.asked("over", "under")) == 1:
            raise ModelError("--over and --under go together. Give what a unit costs each way.")
        if self.value is not None and self.successes is not None:
            raise ModelError("Give either --value, or --successes with --trials, not both.")
        if isinstance(self.trials, str) and self.successes is None:
            raise ModelError("--trials needs --successes, the column that counts how many succeeded.")
        variances = self.asked("process_var", "noise_var")
        if len(variances) == 1:
            raise ModelError("A given local level needs both --process-var and --noise-var.")
        if variances and self.model not in (None, "level"):
            raise ModelError("--process-var and --noise-var state a model. Leave out --model.")
        if self.asked("trend", "reversion", "log", "season") and (
            variances or self.model not in (None, "auto")
        ):
            raise ModelError("--trend, --reversion, --log and --season are for the automatic model alone.")


@dataclass(eq=False, repr=False, kw_only=True)
class InForce(Spec):
    current: Option[Any, Any] = Option(Kind("VALUE"), "The value now in force; with --by, a column of them.")
    summary: Switch = Option(SWITCH, "Return each group's last decision, not every row's.", False, False)


@dataclass(eq=False, repr=False)
class BacktestSpec(SeriesSpec, TableSpec):
    pass


@dataclass(eq=False, repr=False)
class TrackSpec(SeriesSpec, InForce, Scheduled, TableSpec):
    pass
