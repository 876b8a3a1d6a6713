"""The rule for an arm of two types, and its results in the user's terms."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._jit import Record
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.experiment.roles import Decisions
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.stopping.experiment.two_types.learner import TypeLearner

_NO_FIT = (
    "neither type fits the data, so the belief only says which is nearer. Try other types, --may-change "
    "or --lift"
)


@dataclass(frozen=True)
class TwoTypes:
    learner: TypeLearner
    decider: TypeDecider
    arms: ClassVar[int] = 1
    leading: ClassVar[str] = "cutoff"
    payoffs: ClassVar[tuple[str, ...]] = ("worth",)

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return _shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, worth = self.decider.appraise(beliefs, review)
        evidence = {name: beliefs[name] for name in ("log_odds", "noise", "mean", "size", "misfit")}
        spread = beliefs["spread"]
        unseen = (spread["df"] == 0) | ((spread["skew"]["weight"] > 0) & (spread["skew"]["df"] == 0))
        evidence["noise"] = np.where(unseen, np.nan, spread["scatter"])  # as the rows show it
        flip = self.learner.mean_for(log_odds_of(decisions.lower), beliefs)
        flip[unseen] = np.nan
        return evidence | worth | {"mean_to_flip": flip} | _shown(beliefs, decisions)

    def doubts(self, figures: Fields) -> tuple[Any, Any]:
        problem = np.where((figures["size"] == 0) & self.learner.measure.free_noise, "it has no readings", "")
        problem = np.where(np.isnan(figures["belief"]), "the rows rule out both types", problem)
        return problem, np.where(figures["misfit"] > 3, _NO_FIT, "")


def _shown(beliefs: Record, decisions: Decisions) -> Fields:
    return {"verdict": decisions.action, "belief": belief_of(beliefs["log_odds"]), "cutoff": decisions.lower}
