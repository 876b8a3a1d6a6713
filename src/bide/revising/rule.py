"""What every hold-or-revise rule offers, so that arrays, groups, streams and saved state treat all alike."""

from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import step
from bide.filtering.series import Series

State: TypeAlias = dict[str, Floats]
"""All that a rule remembers. Axis 0 is the series; a second axis is padded with NaN on the right."""


@step
def decide(held: float, estimate: float, half_width: float) -> tuple[float, bool]:
    """The value to hold from now on, and whether that is a revision."""
    if abs(estimate - held) > half_width:
        return estimate, True
    return (held if held == held else estimate), False


class Decisions(NamedTuple):
    """One entry a row. The numbers are NaN until a series has had a reading.

    Attributes:
        estimate: The value that a revision at this row would publish.
        standard_error: Of the estimated level, for the equivalent z-test.
        half_width: The rule revises when the value in force is further than this from the estimate.
        held: The value in force from this row until the next.
        revised: Whether this row changed it. Publishing the first value is not a revision.
    """

    estimate: Floats
    standard_error: Floats
    half_width: Floats
    held: Floats
    revised: Bools

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows, np.bool_))


class Rule(Protocol):
    """An immutable recipe. What it learns about each series lives in a `State`."""

    @property
    def needs(self) -> int:
        """The fewest readings that `start` can learn from."""

    def start(self, series: Series, train: Ints) -> State:
        """Learn from the first `train[i]` rows of series i, and return the state before its first row.

        The state has a "held" entry of NaN, which callers may set to a value already in force.
        """

    def run(self, state: State, series: Series, cost_ratio: Floats) -> Decisions:
        """Decide each row from it and earlier rows, and move `state` on in place.

        `cost_ratio[i]` is the switch cost over the error cost of one step. Running the rows in several
        pieces gives exactly the result of running them in one.
        """

    def describe(self, state: State, index: int) -> str:
        """Name one series' model, as in "local level"."""
