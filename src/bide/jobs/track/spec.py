"""What a user can ask of `track` and `backtest`, as flags or as arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from numbers import Integral
from typing import Any

import numpy as np

from bide._errors import ModelError
from bide.jobs.track.plan import rule_for
from bide.revising.rule import Rule
from bide.revising.run import Costs
from bide.tables.quantities import Duration, parse_duration, parse_number, parse_rate


def listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """One name or several."""
    return (
        () if names is None else (names,) if isinstance(names, str) else tuple(map(str, np.atleast_1d(names)))
    )


@dataclass(frozen=True)
class Columns:
    """Where in a table the series are. What is left out is guessed, if only one column fits."""

    value: str | None = None
    time: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    successes: str | None = None
    trials: str | None = None

    def __post_init__(self) -> None:
        for name in ("time", "by", "where"):
            object.__setattr__(self, name, listed(getattr(self, name)))
        if self.value is not None and self.successes is not None:
            raise ModelError("Give either --value, or --successes with --trials, not both.")
        if self.trials is not None and self.successes is None:
            raise ModelError("--trials needs --successes, the column that counts how many succeeded.")


@dataclass(frozen=True)
class TrackOptions:
    """The costs and the model. See `bide.track`."""

    switch_cost: Any = None
    error_cost: Any = 1.0
    model: Any = None
    train: int | None = None
    period: float | str | None = None
    revisions: float | str | None = None
    current: Any = None
    error_in_percent: bool = False

    def __post_init__(self) -> None:
        if self.train is not None and not (isinstance(self.train, Integral) and self.train > 0):
            raise ModelError(f"train must be a whole number of rows above 0, but is {self.train!r}.")
        if isinstance(self.switch_cost, str):
            object.__setattr__(self, "switch_cost", parse_number(self.switch_cost))
        if isinstance(self.error_cost, str):
            object.__setattr__(self, "error_in_percent", "%" in self.error_cost.partition("@")[2])
            object.__setattr__(self, "error_cost", parse_error_cost(self.error_cost))

    def rule(self, rates: bool = False) -> Rule:
        return rule_for(self.model, rates)

    def costs(self, span: Callable[[Duration], float]) -> Costs:
        """The costs on a clock, given what a duration measures on it."""
        period = None if self.period is None else span(parse_duration(self.period))
        if self.revisions is None:
            return Costs(self.switch_cost, self.error_cost, period)
        rate = parse_rate(str(self.revisions))
        if rate.per is None and rate.amount >= 1:
            raise ModelError(
                f"A budget of {self.revisions} revisions needs a time, such as {self.revisions}/y, or "
                f"{self.revisions}/100 for 100 of the time column's units."
            )
        per = None if rate.per is None else span(rate.per)
        return Costs(self.switch_cost, self.error_cost, period, rate.amount, per)

    def settings(self, columns: Columns) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""
        settings = {
            name: getattr(self, name)
            for name in ("switch_cost", "error_cost", "period", "revisions", "train")
        }
        return settings | {
            "model": _fields(self.rule(columns.successes is not None)),
            "keys": len(columns.by),
        }


def _fields(model: Any) -> Any:
    """A model's kind and the fields that are set, so that adding a field leaves saved state valid."""
    if not is_dataclass(model):
        return model
    given = (field.name for field in fields(model) if getattr(model, field.name) != field.default)
    return {"kind": type(model).__name__} | {name: _fields(getattr(model, name)) for name in given}


def parse_error_cost(text: str) -> float:
    """Gamma, from itself or from COST@ERROR."""
    cost, at, error = text.partition("@")
    size = parse_number(error) if at else 1.0
    if not size * size > 0:
        raise ModelError(f"The error in {text} must be above 0, as in 100@0.10: being off by 0.10 costs 100.")
    return parse_number(cost) / (size * size)
