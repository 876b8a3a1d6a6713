"""Many risky arms and a safe one: always run the arm with the highest Gittins index."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

from bide._checks import finite
from bide._errors import ModelError


class Indexed(Protocol):
    """An arm: from `Bandit.arm`, or `gittins.BetaArm`, `NormalArm` or `GammaPoissonArm`."""

    index: float

    def update(self, payoff: Any) -> float:
        """Learn from a payoff, and return the new index."""


class Policy:
    """The best rule for independent arms that share one discount rate and one review interval.

    Args:
        arms: Their running states, which the policy updates.
        safe: The payoff of a safe arm, if there is one.
    """

    __slots__ = ("_indices", "_safe", "arms")

    def __init__(self, arms: Iterable[Indexed], safe: float | None = None) -> None:
        self.arms, self._safe = list(arms), -math.inf if safe is None else finite("safe", safe)
        if not self.arms or len(set(map(id, self.arms))) < len(self.arms):
            raise ModelError("A policy needs at least one arm, and a separate object for each.")
        self._indices = [arm.index for arm in self.arms]

    def choose(self) -> int | None:
        """The number of the arm to run next, or None for the safe one."""
        best = max(self._indices)
        return self._indices.index(best) if best > self._safe else None

    def update(self, arm: int | None, payoff: float | None, **details: Any) -> None:
        """Learn from what an arm paid. `details` go to its own `update`. The safe arm teaches nothing."""
        if arm is not None:
            own = self.arms[arm]
            self._indices[arm] = own.update(payoff, **details) if details else own.update(payoff)

    @property
    def indices(self) -> list[float]:
        return self._indices.copy()

    def __repr__(self) -> str:
        return f"Policy({len(self.arms)} arms, next={self.choose()})"
