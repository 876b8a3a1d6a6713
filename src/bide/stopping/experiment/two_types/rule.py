"""The rule for an arm of two types, and its results in the user's terms."""

from dataclasses import dataclass

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._findings import Finding, found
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

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return _shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, worth = self.decider.appraise(beliefs, review)
        evidence = {name: beliefs[name] for name in ("log_odds", "noise", "mean", "size")}
        spread = beliefs["spread"]
        unseen = (spread["df"] == 0) | ((spread["skew"]["weight"] > 0) & (spread["skew"]["df"] == 0))
        evidence["noise"] = np.where(unseen, np.nan, spread["scatter"])  # as the rows show it
        flip = self.learner.mean_for(log_odds_of(decisions.lower), beliefs)
        flip[unseen] = np.nan
        shown = _shown(beliefs, decisions)
        stopping = self._worth_stopping(beliefs, shown["belief"]) * (decisions.action == -1)
        return evidence | worth | {"mean_to_flip": flip, "worth_stopping": stopping} | shown

    def findings(self, beliefs: Record, review: Floats) -> list[Finding]:
        return [
            *found("problem", "the rows rule out both types", np.isnan(beliefs["log_odds"])),
            *found("problem", "it has no readings", (beliefs["size"] == 0) & self.learner.measure.free_noise),
            *found("warning", _NO_FIT, beliefs["misfit"] > 3),
        ]

    def _worth_stopping(self, beliefs: Record, belief: Floats) -> Floats:
        """What the fallback gains over keeping the arm for good."""
        decider = self.decider
        # A type that may flip drifts back toward even odds, and this is its discounted average.
        chance = 0.5 + (belief - 0.5) / (1 + 2 * decider.hazard * decider.horizon)
        gap = decider.good - decider.bad
        gain = np.sign(gap) * (decider.safe - decider.bad - chance * gap) * beliefs["pace"] * decider.horizon
        return np.fmax(gain, 0.0)


def _shown(beliefs: Record, decisions: Decisions) -> Fields:
    return {"verdict": decisions.action, "belief": belief_of(beliefs["log_odds"]), "cutoff": decisions.lower}
