"""What a user can ask of `track` and `backtest`."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar, SupportsFloat, TypeAlias

from bide._errors import ModelError
from bide.options import headings
from bide.options.amounts import BOUNDS, CHECKS, LEAD, ErrorCost, amount, is_percentage, parse_error_cost
from bide.options.spec import (
    COLUMN,
    COLUMNS,
    EITHER,
    LENGTH,
    RATE,
    SWITCH,
    Either,
    Kind,
    Length,
    Names,
    Number,
    Option,
    Pace,
    Scheduled,
    Spec,
    Switch,
    TableSpec,
    Text,
    flag_of,
    quantity,
    refuse_clashes,
    several,
)
from bide.tables.quantities import parse_number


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


_PARTS = ("trend", "reversion", "log", "season")
_LEVEL = ("noise_var", "process_var")
_TERMS = ("over", "under", "move_cost", "min", "max", "step", "lead", "review")
# An option, those that it cannot go with, and why not.
_CLASHES = [
    ("revisions", ("switch_cost",), "--revisions finds the cost of a revision"),
    ("revisions", ("shared_cost",), "--revisions finds a cost for each series on its own"),
    ("move_cost", ("at_most", "shared_cost"), "With --move-cost the best value depends on the one in force"),
    ("successes", ("value", "given"), "--successes tracks a constant rate"),
    (
        "exact",
        ("model", "successes", "trials", "given", "pool", *_PARTS, *_LEVEL),
        "--exact takes every reading at its word",
    ),
    (
        "forecast",
        ("model", "exact", "successes", "trials", "given", "pool", "sum_per", *_PARTS, *_LEVEL),
        "--forecast takes your forecasts as they are",
    ),
    ("cover", ("successes", "trials", "has_states"), "--cover adds up one column of readings"),
    ("cumulative", ("successes", "forecast", "has_states"), "--cumulative is for one column of readings"),
    ("has_model", (*_PARTS, "pool"), "The model is already settled"),
    ("pool", _PARTS, "--pool would overrule a part of the model that is fixed"),
    ("has_states", ("successes", "trials", "given", *_LEVEL), "A StateSpace is used as it is"),
    (
        "has_states",
        (*_TERMS, "revisions"),
        "A StateSpace's band is for squared errors at a stated cost, with no limits",
    ),
    (
        "has_states",
        ("at_most", "shared_cost"),
        "A StateSpace revises its whole state at once, for --switch-cost",
    ),
]
Amount: TypeAlias = Option[SupportsFloat | str | Sequence[float] | None, Any]


class CostSpec(Spec, group=headings.OTHER_COSTS, kw_only=False):
    switch_cost: Amount = Option(
        amount("switch_cost", "COST"),
        "What one revision costs. With a table, any cost or bound may name a column.",
        "What does it cost to make one change?",
        group=headings.COSTS,
    )
    error_cost: Option[SupportsFloat | str | Sequence[Any], ErrorCost] = Option(
        Kind("COST@ERROR", parse_error_cost),
        "What an error costs a period: 100@0.10 means that being off by 0.10 costs 100. The cost grows as "
        "the square. Of a series, 100@10% is for a tenth of its level. A bare number is for an error of 1.",
        "What does it cost to be off, for one period?",
        default=1,
        required=True,
        group=headings.COSTS,
    )
    _: KW_ONLY
    over: Amount = Option(
        amount("over", "COST"),
        "In place of --error-cost: what a unit above the next reading costs a period.",
        "What does one unit too many cost, for one period?",
    )
    under: Amount = Option(
        amount("under", "COST"),
        "With --over: what a unit below it costs.",
        "What does one unit too few cost, for one period?",
    )
    move_cost: Amount = Option(
        amount("move_cost", "COST"),
        "What a revision costs for each unit moved, on top of --switch-cost.",
        "What more does a change cost for each unit moved?",
    )
    min: Amount = Option(
        amount("min", "VALUE"), "The least value allowed.", "What is the lowest value allowed?"
    )
    max: Amount = Option(
        amount("max", "VALUE"), "The greatest value allowed.", "What is the highest value allowed?"
    )

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """Each option that names a column, with that name."""
        amounts = {option: getattr(self, option, None) for option in (*CHECKS, "lead")}
        named = [(option, name) for option, name in amounts.items() if isinstance(name, str)]
        return named + [("error_cost", name) for name in self.error_cost.columns]

    @property
    def percentages(self) -> list[str]:
        """The options that were typed with a % sign."""
        bounds = [option for option in BOUNDS if is_percentage(self.written.get(option))]
        return bounds + ["error_cost"] * self.error_cost.in_percent

    def check_costs(self) -> None:
        if len(self.asked("over", "under")) == 1:
            raise ModelError("--over and --under go together. Give what a unit costs each way.")
        if len(self.asked("over", "error_cost")) == 2:
            raise ModelError("--over and --under take the place of --error-cost. Give one or the other.")
        if not any(isinstance(bound, str | None) for bound in (self.min, self.max)):
            _check_order(self.min, self.max)

    def refuse_columns(self) -> None:
        """For input that has none."""
        for option, name in self.named_columns:
            raise ModelError(
                f"{flag_of(option)} has {name!r}, which is not a number, and there is no table in which it "
                "could name a column. Write it like 0.5, 1,200 or 1e-3."
            )


def _check_order(low: Any, high: Any) -> None:
    import numpy as np

    if np.ndim(low) and np.ndim(high) and np.shape(low) != np.shape(high):
        raise ModelError(f"--min has {np.size(low)} values and --max {np.size(high)}. Give one a series.")
    for least, most in np.broadcast(low, high):
        if least > most:
            raise ModelError(f"--min {least:g} is above --max {most:g}, so no value is allowed. Correct one.")


class SeriesSpec(CostSpec):
    """The series, and its model."""

    step: Amount = Option(
        amount("step", "SIZE"),
        "Allow only --min, or 0, plus whole steps.",
        "In steps of what size may the value move?",
        group=headings.OTHER_COSTS,
    )
    lead: Option[float | str | timedelta | None, Any] = Option(
        LEAD,
        "How long a revision takes to come into force; or a column of that.",
        "How long does a change take to come into force?",
        group=headings.TIMING,
    )
    review: Length = Option(
        LENGTH,
        "The time between decisions. By default, every row.",
        "How long is it between decisions?",
        group=headings.TIMING,
    )
    cover: Length = Option(
        LENGTH,
        "The value stands for the total of the readings over this coming length, as a reorder point does.",
        "For a reorder point: how long must the value cover?",
        group=headings.TIMING,
    )
    revisions: Pace = Option(
        RATE,
        "In place of --switch-cost: how many each series can afford, such as 12/y. "
        "For one budget for all, see --at-most.",
        "In place of a cost: how many changes can you afford?",
        group=headings.OTHER_COSTS,
    )
    at_most: Option[int | None, int | None] = Option(
        Kind("SERIES", _rows),
        "The most series to revise at one review: those that save most.",
        "How many items can you change at once, at most?",
        group=headings.OTHER_COSTS,
    )
    shared_cost: Number = Option(
        quantity("COST", "non_negative"),
        "Paid once by any review that revises anything, such as a reprint.",
        "What does it cost to change anything at all, however many items?",
        group=headings.OTHER_COSTS,
    )
    period: Length = Option(
        LENGTH,
        "What --error-cost is per, such as 1d. By default, the usual spacing.",
        "How long is one period?",
        group=headings.TIMING,
    )
    value: Option[str | Sequence[str] | None, str | tuple[str, ...] | None] = Option(
        Kind("COLUMN", _readings),
        "The readings; or a column for each series: north,south.",
        "Which column holds the number to follow?",
        group=headings.COLUMNS,
    )
    forecast: Text = Option(
        COLUMN,
        "Your own forecast of each row's time, taken as it is. --value is then what happened.",
        "If you have forecasts already: which column holds them?",
        group=headings.COLUMNS,
    )
    made: Text = Option(
        COLUMN,
        "With --forecast: when each was made, such as a cutoff. bide decides at each such time.",
        "Which column says when each forecast was made?",
        group=headings.COLUMNS,
    )
    successes: Text = Option(
        COLUMN,
        "With --trials, track a constant success rate.",
        "For a rate: which column counts the successes?",
        group=headings.OUTCOMES,
    )
    trials: Option[Any, Any] = Option(
        COLUMN,
        "How many tries each row counts, if not 1.",
        "For a rate: which column counts the tries?",
        group=headings.OUTCOMES,
    )
    times: Option[Any, Any] = Option(Kind(""), "For an array: numbers or dates, one a row.", flagged=False)
    train: Option[int | None, int | None] = Option(
        Kind("ROWS", _rows),
        "Fit on so many first rows. By default all, or in a backtest a third.",
        "How many of the first rows should it learn from?",
    )
    model: Option[Any, Any] = Option(
        Kind("auto|level", choices=("auto", "level")),
        "level is a plain local level, fitted exactly.",
        "Should the model be chosen for you, or be a plain level?",
    )
    exact: Switch = Option(
        SWITCH,
        "Take every reading at its word: no noise, and no outliers.",
        "Is every reading exact, with no noise?",
    )
    given: Names = Option(
        COLUMNS,
        "What is known ahead: a price, a promotion or a holiday. Rows to come supply it.",
        "Which columns are known ahead, such as a promotion?",
    )
    cumulative: Either = Option(
        EITHER,
        "Whether the readings are a running total, such as a meter's. If so, follow what it adds.",
        "Are the readings running totals?",
        group=headings.READING,
    )
    pool: Either = Option(
        EITHER,
        "Whether the series of a table learn from each other, as they do by default.",
        "Should the items learn from each other?",
    )
    trend: Either = Option(EITHER, "Fix whether the series has a trend.", "Does it have a trend?")
    reversion: Either = Option(
        EITHER, "Fix whether it returns to a mean.", "Does it return to a usual level?"
    )
    log: Either = Option(EITHER, "Fix whether it moves in percentages.", "Does it move in percentages?")
    season: Option[float | str | Sequence[float] | None, tuple[float, ...] | None] = Option(
        Kind("ROWS,...", _seasons, "many"),
        "Fix a season's length, such as 7 or 48,336; or none.",
        "After how many rows does its pattern repeat?",
    )
    noise_var: Number = Option(
        quantity("VARIANCE", "non_negative"),
        "With --process-var, a local level.",
        "What is the variance of the noise in one reading?",
    )
    process_var: Number = Option(
        quantity("VARIANCE", "non_negative"),
        "Of its move in one unit of time.",
        "What is the variance of the level's move in one unit of time?",
    )
    integrated: Switch = Option(
        SWITCH, "For a StateSpace: each row is the increment dY since the row before.", flagged=False
    )

    @property
    def has_states(self) -> bool:
        """Whether the model is a `StateSpace`."""
        return hasattr(self.model, "riccati")

    @property
    def tied(self) -> bool:
        """Whether one series' decision may depend on another's."""
        return self.at_most is not None or bool(self.shared_cost)

    @property
    def has_model(self) -> bool:
        """Whether it is any but the automatic one."""
        from bide.filtering.auto.learner import Auto

        return self.model not in (None, "auto", Auto()) or bool(self.asked(*_LEVEL, "successes", "trials"))

    @property
    def may_pool(self) -> bool:
        return not (self.has_model or self.asked("exact", "forecast", *_PARTS) or self.pool is False)

    def __post_init__(self) -> None:
        # Only these three say nothing when they are off.
        given = {*self.asked(*self.written), *filter(partial(getattr, self), ("has_model", "has_states"))}
        given -= {name for name in ("pool", "shared_cost", "cumulative") if not getattr(self, name)}
        refuse_clashes(_CLASHES, given.__contains__)
        if self.integrated and not self.has_states:
            raise ModelError("integrated goes with a StateSpace. For a level, give StateSpace(0, 1, Q, R).")
        if self.has_states and (self.named_columns or self.percentages):
            raise ModelError(
                "With a StateSpace, each cost is a number in the state's units: no column or percentage."
            )
        if not self.asked("switch_cost", "revisions"):
            raise ModelError(
                "Say what one series' revision costs with --switch-cost, which may be 0."
                if self.tied
                else "Say what a revision costs with --switch-cost, or give a budget: --revisions 12/y."
            )
        if self.revisions and self.revisions.per is None and (budget := self.revisions.amount) >= 1:
            raise ModelError(
                f"--revisions {budget:g} needs a time, such as {budget:g}/y, or {budget:g}/100 for 100 of "
                "the time column's units."
            )
        self.check_costs()
        if self.made and not self.forecast:
            raise ModelError("--made goes with --forecast, the column of the forecasts that were made then.")
        if isinstance(self.trials, str) and self.successes is None:
            raise ModelError("--trials needs --successes, the column that counts how many succeeded.")
        variances = self.asked("process_var", "noise_var")
        if len(variances) == 1:
            raise ModelError("A given local level needs both --process-var and --noise-var.")
        if variances and self.model not in (None, "level"):
            raise ModelError("--process-var and --noise-var state a model. Leave out --model.")


class InForce(Spec, group=headings.COLUMNS):
    current: Option[Any, Any] = Option(
        Kind("VALUE"), "The value now in force; with --by, a column of them.", "What value is in force now?"
    )
    summary: Switch = Option(SWITCH, "Return each group's last decision, not every row's.", flagged=False)


class TableSeriesSpec(SeriesSpec, TableSpec):
    """All that it takes to turn a table into a panel."""

    looks_ahead: ClassVar[bool] = False  # whether rows after the last reading say what is planned

    def check_outcomes(self) -> None:
        """Forecasts alone will do, unless their errors matter."""
        if self.forecast and self.value is None and (self.over is not None or not self.looks_ahead):
            why = "The headroom follows from past errors" if self.looks_ahead else "A backtest scores errors"
            raise ModelError(f"{why}, so name the column of what happened with --value.")

    @property
    def whole(self) -> bool:
        return super().whole or self.tied or self.written.get("changes") is not None


class BacktestSpec(TableSeriesSpec):
    pass


class TrackSpec(TableSeriesSpec, InForce, Scheduled, group=headings.SCHEDULED):
    looks_ahead = True
    changes: Option[str | os.PathLike[str] | None, Any] = Option(
        Kind("FILE"),
        "Write only the revisions to make now, the largest saving first, in any format of --out.",
        "Which file should list the changes to make?",
    )
