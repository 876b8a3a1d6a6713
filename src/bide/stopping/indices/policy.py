"""Many risky arms and a safe one: always run the arm with the highest Gittins index."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

from bide._checks import finite
from bide._errors import ModelError

_SAME_RATE = 1e-3  # relative: room for a discount factor that was rounded, such as 0.9048 for a rate of 0.1


class Indexed(Protocol):
    """An arm: from `Bandit.arm`, or `gittins.BetaArm`, `NormalArm` or `GammaPoissonArm`."""

    index: float

    def update(self, payoff: Any) -> float:
        """Learn from a payoff, and return the new index."""


class Policy:
    """The best rule for independent arms that share one discount rate and one review interval.

    Arms with different discounts are refused. A pull of a `gittins` arm takes one unit of time, so its
    `discount_factor` must be exp(-discount) of a `Bandit`. The same `horizon` for all gives that.

    Args:
        arms: Their running states, which may be updated through the policy or directly.
        safe: The payoff of a safe arm, if there is one.
    """

    __slots__ = ("_numbered", "_safe", "arms")

    def __init__(self, arms: Iterable[Indexed], safe: float | None = None) -> None:
        self.arms, self._safe = list(arms), -math.inf if safe is None else finite("safe", safe)
        if not self.arms or len(set(map(id, self.arms))) < len(self.arms):
            raise ModelError("A policy needs at least one arm, and a separate object for each.")
        _check_discounts(self.arms)
        self._numbered = list(enumerate(self.arms))

    def choose(self) -> int | None:
        """The number of the arm to run next, or None for the safe one."""
        # A plain loop is about as fast as `max` over a copy of the indices, which could go stale.
        best, chosen = self._safe, None
        for i, arm in self._numbered:
            if arm.index > best:
                best, chosen = arm.index, i
        return chosen

    def update(self, arm: int | None, payoff: float | None, **details: Any) -> None:
        """Learn from what an arm paid. `details` go to its own `update`. The safe arm teaches nothing."""
        if arm is not None:
            if details:
                self.arms[arm].update(payoff, **details)
            else:  # unpacking no details is slow
                self.arms[arm].update(payoff)

    @property
    def indices(self) -> list[float]:
        return [arm.index for arm in self.arms]

    def __repr__(self) -> str:
        return f"Policy({len(self.arms)} arms, next={self.choose()})"


def _check_discounts(arms: list[Indexed]) -> None:
    """Indices compare only at one discount. An arm of the user's own making need not state one."""
    horizons = [(i, horizon) for i, arm in enumerate(arms) if (horizon := _horizon(arm)) is not None]
    for i, horizon in horizons[1:]:
        first, shared = horizons[0]
        if not math.isclose(horizon, shared, rel_tol=_SAME_RATE):
            raise ModelError(
                f"Arm {first} has a horizon of {shared:.5g} and arm {i} one of {horizon:.5g}, "
                "so their indices cannot be compared. Give every arm the same horizon=, which stands for "
                "discount=1/horizon or discount_factor=exp(-1/horizon)."
            )


def _horizon(arm: Indexed) -> float | None:
    rate, factor = getattr(arm, "discount", None), getattr(arm, "discount_factor", None)
    if factor is not None:
        rate = -math.log(factor) if factor else math.inf
    return None if rate is None else 1 / rate if rate else math.inf
