"""A decider turns a belief, costs and the value in force into a decision. It knows no model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

from bide._checks import Floats
from bide._jit import Record, inlined
from bide.filtering.learner import Belief, Known, Steps


class Terms(NamedTuple):
    """What a decision rests on, besides the belief.

    Attributes:
        cost_ratio: The switch cost over the error cost of one step.
        held: The value in force, or NaN.
        constants: The decider's own.
        scratch: Floats that the decider may overwrite. They start as 0.
        run: The series' record of `RUN`, with all its "costs". None for a decider that needs only the ratio.
        context: The learner's `Context` for this row; or None, likewise.
        is_rate: Whether readings are successes in trials.
    """

    cost_ratio: float
    held: float
    constants: Any
    scratch: Floats
    run: Record = None
    context: Any = None
    is_rate: bool = False


class Proposal(NamedTuple):
    """What to publish, and which values in force are worth keeping.

    Attributes:
        below: With `above`, how far the two edges lie from the target. As distances they lose no digits.
        value: What revising now saves, net of its cost, in the units of the cost ratio; NaN if not known.
        steps: How long the target is meant to last.
    """

    target: float
    below: float
    above: float
    value: float
    steps: float


Decide: TypeAlias = Callable[[Belief, Terms, Any, Known], Proposal]
"""A compiled step. It may call its third argument, the learner's `forecast`, passing on the fourth."""


class Decider(ABC):
    """An immutable recipe, with no memory but the value in force."""

    scratch: ClassVar[int] = 0

    @property
    def constants(self) -> Any:
        """What its step shares between all series."""
        return 0.0

    def under(self, costs: Record) -> "Decider":
        """The form of it that series with these costs need."""
        return self

    @abstractmethod
    def step_for(self, learner: Steps) -> Decide:
        """Its step, which may be a quicker one if the learner's forecasts are flat."""


@inlined
def around(target: float, half_width: float) -> Proposal:
    """An even band that makes no claim about its worth."""
    return Proposal(target, half_width, half_width, math.nan, 1.0)


@inlined
def reach(decision: Proposal, held: float) -> float:
    """How far it is from the target to the edge on the side of the value in force."""
    return decision.below if held < decision.target else decision.above


@inlined
def settle(held: float, target: float, reach: float) -> tuple[float, bool]:
    """The one test of whether to hold: the value from now on, and whether that is a revision."""
    if abs(target - held) > reach:
        return target, True
    return (held if held == held else target), False
