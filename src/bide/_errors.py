"""What bide raises. A message gives the value, what it means and a way forward."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Choice(NamedTuple):
    """One answer to a question about the input.

    Attributes:
        label: The answer in plain words. It may hold text from the user's file.
        options: The options that say so, by keyword and as written. Each replaces the one of its name,
            and None takes an option back.
    """

    label: str
    options: dict[str, Any]


def one_of(option: str, names: Iterable[str]) -> list[Choice]:
    """A choice for each name that the option could take."""
    return [Choice(name, {option: name}) for name in dict.fromkeys(names)]


class BideError(ValueError):
    """Input that bide refuses. The command prints the message and exits with status 2.

    Attributes:
        choices: Where the input is ambiguous, the answers that settle it.
    """

    def __init__(self, message: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(choices)


class ModelError(BideError):
    """A parameter is impossible, or past what a solver can answer accurately."""


class DataError(BideError):
    """Data is malformed, ambiguous or past a stated limit."""


class StateError(BideError):
    """Saved state is damaged, or does not belong with this run."""
