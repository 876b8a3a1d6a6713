"""The rule for a treatment against its control, and its results in the user's terms."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._jit import Record
from bide._normal import Z_95
from bide.stopping.experiment.control.decider import EffectDecider
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.roles import Decisions

_LARGE = "the effect is far larger than --lift allows for, so its size is understated. Try a larger --lift"


@dataclass(frozen=True)
class AgainstControl:
    learner: EffectLearner
    decider: EffectDecider
    arms: ClassVar[int] = 2
    leading: ClassVar[str] = "effect"
    payoffs: ClassVar[tuple[str, ...]] = ("loss_if_stop", "loss_if_continue", "loss_if_adopt")

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return self._shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, figures = self.decider.appraise(beliefs, review)
        size = beliefs["control_size"] + beliefs["treatment_size"]
        figures["observed"] = self._lift(beliefs["observed"])
        figures["misfit"] = np.abs(beliefs["observed"]) / np.sqrt(
            self.learner.lift**2 + beliefs["observed_variance"]
        )
        with np.errstate(invalid="ignore"):
            figures["share"] = beliefs["treatment_size"] / size
        return figures | {"size": size, "noise": beliefs["noise"]} | self._shown(beliefs, decisions)

    def doubts(self, figures: Fields) -> tuple[Any, Any]:
        both = (figures["share"] > 0) & (figures["share"] < 1)
        warning = np.where(figures["misfit"] > 5, _LARGE, "")
        return np.where(both, "", "it needs rows for both the control and a variant"), warning

    def _shown(self, beliefs: Record, decisions: Decisions) -> Fields:
        m, margin = beliefs["mean"], Z_95 * np.sqrt(beliefs["variance"])
        return {
            "verdict": decisions.action,
            "belief": beliefs["positive"] if self.decider.sign > 0 else 1 - beliefs["positive"],
            "effect": self._lift(m),
            "low": self._lift(m - margin),
            "high": self._lift(m + margin),
            "lower_edge": self._lift(decisions.lower),
            "upper_edge": self._lift(decisions.upper),
        }

    def _lift(self, x: Floats) -> Floats:
        """From the difference over the arms' average to the difference over the control."""
        return x if self.learner.absolute else x / (1 - np.clip(x, -2, 1.98) / 2)
