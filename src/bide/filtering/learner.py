"""A learner turns rows into beliefs and forecasts. It knows no costs, so it serves any decider."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._fields import Fields, fields_of, fill
from bide._jit import Record, inlined, record
from bide.filtering.series import Series

SINGLE_STEPS = 8.0  # forecasts come one by one this far ahead, and then in growing stretches


class Row(NamedTuple):
    """One reading, NaN if there is none. Its time is in steps."""

    value: float
    time: float
    trials: float


class Belief(NamedTuple):
    """Where a series stands; NaN until it has had a reading.

    A learner leaves out the last two, and `floored` adds them: compiled code does not fill in a default.

    Attributes:
        standard_error: Of the level now.
        move: The variance of its next move.
        floor: What no forecast or decision may go below.
        singles: How many more steps than usual are wanted one by one, and not in stretches.
    """

    level: float
    standard_error: float
    move: float
    floor: float = -math.inf
    singles: float = 0.0


class Context(NamedTuple):
    """What a decider may need of a row, besides the belief.

    Attributes:
        outcome: What a published value is judged against, or NaN: the reading, or a total that it ends.
        foretold: The forecast of that outcome, if it was not the last row's next one; or else NaN.
        overlap: How many successive outcomes share each reading.
        jump: With this `chance`, the next reading will show the series to be so far from its forecasts.
        pause: The steps until the next decision, or 0 if none can be taken at this row.
    """

    outcome: float
    foretold: float
    overlap: float
    jump: float
    chance: float
    pause: float


class Stretch(NamedTuple):
    """The forecasts for the next few steps, on the scale of the readings.

    Attributes:
        steps: How many it covers; 0 once the learner can see no further.
        scatter: The variance of the forecasts within it, about their `mean`.
        move: The variance that each of its steps adds to all later forecasts.
        jumps: More such variance, which comes in rare jumps, `jump_rate` of them a step.
        closed: Steps just before it at which no reading ever comes, such as a weekend. They cost nothing,
            but a lead or a review runs on through them.
    """

    steps: float
    mean: float
    scatter: float
    move: float
    jumps: float
    jump_rate: float
    closed: float


class Known(NamedTuple):
    """What a step is told of one series: its record and its row of `Memory`, and the learner's constants."""

    state: Record
    table: Floats
    constants: Any


class Memory(NamedTuple):
    """One record a series, and one row of `tables` for whatever has no fixed size."""

    states: Record
    tables: Floats

    @classmethod
    def of(cls, states: Record) -> "Memory":
        return cls(states, np.empty((len(states), 0)))

    def copy(self) -> "Memory":
        return Memory(self.states.copy(), self.tables.copy())


@inlined
def floored(belief: Belief, least_reading: float) -> Belief:
    """A series that has never been negative is taken to be one that cannot be, such as a count."""
    floor = 0.0 if least_reading >= 0 else -math.inf
    level = floor if belief.level < floor else belief.level
    return Belief(level, belief.standard_error, belief.move, floor, 0.0)


@inlined
def stretch_after(covered: float) -> float:
    """How long a distant stretch is: a quarter of the way there, so that a long plan takes few of them."""
    return math.floor(covered / 4) + 1.0


@inlined
def flat(known: Known, belief: Belief, covered: float) -> Stretch:
    """The forecasts of a learner that expects the level to stay where it is."""
    steps = 1.0 if covered < SINGLE_STEPS else stretch_after(covered)
    return Stretch(
        steps if belief.level == belief.level else 0.0, belief.level, 0.0, belief.move, 0.0, 0.0, 0.0
    )


@inlined
def as_read(known: Known, row: Row) -> Context:
    return Context(row.value / row.trials, math.nan, 1.0, 0.0, 0.0, 1.0)


@inlined
def ignore_hold(known: Known, steps: float) -> None:
    pass


class Steps(NamedTuple):
    """A learner's compiled steps. A simple one gives only the first.

    Attributes:
        learn: Takes in a row.
        forecast: The stretch that follows the steps already covered. After each row it is asked from 0 on.
        context: Of the row that it has just taken in.
        note_hold: Hears how many steps a value published now is meant to last.
    """

    learn: Callable[[Known, Row], Belief]
    forecast: Callable[[Known, Belief, float], Stretch] = flat
    context: Callable[[Known, Row], Context] = as_read
    note_hold: Callable[[Known, float], None] = ignore_hold


class Learner(ABC):
    """An immutable recipe; what it learns lives in a `Memory`."""

    dtype: ClassVar[np.dtype[np.void]]
    steps: ClassVar[Steps]
    rows_at_once: ClassVar[int] = 200_000  # a few milliseconds' work for one thread

    @property
    def needs(self) -> int:
        """The fewest readings that `start` can learn from."""
        return 0

    @property
    def constants(self) -> Any:
        """What its steps share between all series."""
        return 0.0

    def constants_for(self, series: Series, memory: Memory) -> Any:
        """The constants for a run over these rows. One that reads their columns finds its place here."""
        return self.constants

    @abstractmethod
    def start(self, series: Series, train: Ints) -> Memory:
        """Learn from the first `train[i]` rows of series i, and return the state before its first row."""

    def fitted(self, state: Record, step: float) -> Any:
        """The model to give in order to repeat this series' fit. A `step` is so many units of time."""
        return self

    @abstractmethod
    def describe(self, memory: Memory) -> list[str]:
        """Name each series' model, as in "local level"."""

    def set_clock(self, memory: Memory, origin: Floats, step: Floats) -> None:  # noqa: B027 - few need it
        """Hear where each series' step 0 falls on the caller's clock, and how long its steps are."""

    def set_aside(self, states: Record) -> Bools:
        """For each series, whether its last reading was taken for an outlier and not fully believed."""
        return np.zeros(len(states), bool)

    def save(self, memory: Memory) -> Fields:
        """The memory under names that a later release can still read."""
        return fields_of(memory.states, "learner")

    def restore(self, fields: Fields, count: int) -> Memory:
        """The reverse of `save`."""
        states = np.zeros(count, self.dtype)
        fill(states, "learner", slice(None), fields)
        return Memory.of(states)


class Wrapper(Learner):
    """A learner around an `inner` one, whose record it keeps beside its own `parts`."""

    inner: Learner
    parts: ClassVar[Mapping[str, np.dtype[np.void]]]
    rows_at_once = 25_000

    @property
    def dtype(self) -> np.dtype[np.void]:  # type: ignore[override]
        return record(**self.parts, inner=self.inner.dtype)

    @property
    def needs(self) -> int:
        return self.inner.needs

    def within(self, memory: Memory) -> Memory:
        """The inner learner's."""
        return Memory(memory.states["inner"], memory.tables)

    def around(self, inner: Memory, **parts: Record) -> Memory:
        """The reverse of `within`. A part that is not given starts as zeros."""
        states = np.zeros(len(inner.states), self.dtype)
        for name, part in (parts | {"inner": inner.states}).items():
            states[name] = part
        return Memory(states, inner.tables)

    def set_clock(self, memory: Memory, origin: Floats, step: Floats) -> None:
        self.inner.set_clock(self.within(memory), origin, step)

    def fitted(self, state: Record, step: float) -> Any:
        return self.inner.fitted(state["inner"], step)

    def describe(self, memory: Memory) -> list[str]:
        return self.inner.describe(self.within(memory))

    def set_aside(self, states: Record) -> Bools:
        return self.inner.set_aside(states["inner"])
