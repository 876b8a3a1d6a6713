"""Costs and bounds as people write them: a number, a percentage, or the name of a column."""

import re
from typing import Any, NamedTuple

from bide._errors import ModelError
from bide.options.spec import LENGTH, Kind, flag_of, quantity
from bide.tables.quantities import parse_number

CHECKS = {
    "switch_cost": "non_negative",
    "over": "positive",
    "under": "positive",
    "move_cost": "non_negative",
    "min": "finite",
    "max": "finite",
    "step": "positive",
}
"""What each option must be, as a check in `_checks`, whether it is typed or read from a column."""

BOUNDS = ("min", "max", "step")

# A letter starts a name, unless it is an exponent or spells a number that is not finite.
_NUMERIC = re.compile(r"(?:[\W\d_]|(?<=[\d.])e(?=[+-]?\d))*|[+-]?(?:nan|inf|infinity)", re.IGNORECASE)


def names_a_column(given: Any) -> bool:
    return isinstance(given, str) and not _NUMERIC.fullmatch(given.strip())


def is_percentage(given: Any) -> bool:
    return isinstance(given, str) and "%" in given and not names_a_column(given)


def _refuse_percentage(flag: str, given: Any) -> None:
    if is_percentage(given):
        raise ModelError(
            f"{flag} has a cost of {given}, and does not say of what. Give the cost as an amount, in the "
            "same money as the others, or name a column that holds it."
        )


def amount(name: str, metavar: str) -> Kind:
    """The kind of one of the `CHECKS`. A column's name stays text, until there is a table to read it from."""
    number = quantity(metavar, CHECKS[name], arrays=True)

    def parse(flag: str, given: Any) -> Any:
        if name not in BOUNDS:
            _refuse_percentage(flag, given)
        return given if names_a_column(given) else number.parse(flag, given)

    return Kind(metavar, parse)


class ErrorCost(NamedTuple):
    """Being off by `error` costs `cost`. Either may be a column's name."""

    cost: Any
    error: Any = 1.0
    in_percent: bool = False

    @property
    def columns(self) -> list[str]:
        return [part for part in (self.cost, self.error) if isinstance(part, str)]

    @property
    def gamma(self) -> Any:
        """The cost of a squared unit; or, if that is to be worked out from columns, a name for the result."""
        return f"{self.cost}@{self.error}" if self.columns else self.cost / self.error**2


def parse_error_cost(flag: str, given: Any) -> ErrorCost:
    from bide._checks import finite, positive

    if not isinstance(given, str):  # a matrix may hold zeros
        return ErrorCost((finite if hasattr(given, "__len__") else positive)(flag, given))
    cost, at, error = given.partition("@")
    if is_percentage(cost):
        raise ModelError(
            f"In {flag} {given}, the cost is a percentage. Only the error may be one: 100@10% means that "
            "being off by 10% costs 100."
        )
    size: Any = 1.0 if not at else error.strip() if names_a_column(error) else parse_number(error)
    if not isinstance(size, str) and not size * size > 0:
        raise ModelError(
            f"The error in {given} must be above 0, as in 100@0.10: being off by 0.10 costs 100."
        )
    price = cost.strip() if names_a_column(cost) else positive(flag, parse_number(cost))
    parsed = ErrorCost(price, size, is_percentage(error))
    if not parsed.columns:
        positive(flag, parsed.gamma)
    return parsed


def _lead(flag: str, given: Any) -> Any:
    """A length such as 2d, or else the name of a column of them."""
    return given if names_a_column(given) and not given.strip()[:1].isdigit() else LENGTH.parse(flag, given)


LEAD = Kind("LENGTH", _lead)


def could_be_shares(readings: Any) -> bool:
    """Whether none is further than 1 from zero."""
    return not (abs(readings) > 1).any()


def is_relative(percentages: list[str], share: bool, what: str) -> bool:
    """Whether the error cost is relative to the level, given the options that are percentages.

    Of a series that is itself a share, 5% is 0.05.
    """
    if not share and (bounds := [option for option in percentages if option != "error_cost"]):
        raise ModelError(
            f"{flag_of(bounds[0])} is a percentage, and {what} is not a share. Give it in the same units."
        )
    return not share and "error_cost" in percentages
