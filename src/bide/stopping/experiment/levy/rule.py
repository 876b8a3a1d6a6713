"""The rule for a given bandit, and its results in the user's terms."""

from dataclasses import dataclass

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.stopping.bandit.odds import belief_of
from bide.stopping.experiment.levy.decider import LevyDecider
from bide.stopping.experiment.levy.learner import LevyLearner
from bide.stopping.experiment.roles import Decisions

_FAR = 4.0  # standard errors; there are up to four checks, of sums that may be skewed
_NO_FIT = (
    "neither type fits the data, so the belief only says which is nearer. Check the model's rates, sizes and "
    "noise, and that --period is its unit of time"
)
_IMPOSSIBLE = (
    "the rows rule out both types: neither makes such a jump or total, or there is conclusive news both ways"
)
_UNEVEN = (
    "its rows are not whole periods apart, so the time that each total covers is unknown. Give that with "
    "--exposure, add the rows up with --sum-per, or give running totals with --cumulative"
)
_RESPACED = (
    "the usual time between rows has changed since earlier runs weighed theirs. If those were as long as "
    "today's, run the whole history with a new --state file"
)


@dataclass(frozen=True)
class GivenBandit:
    learner: LevyLearner
    decider: LevyDecider

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return self._shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, worth = self.decider.appraise(beliefs, review)
        size, total = beliefs["size"], beliefs["change"] + beliefs["jumped"]
        mean = np.divide(total, size, out=np.full(len(size), np.nan), where=size > 0)
        return {"mean": mean, "size": size} | worth | self._shown(beliefs, decisions)

    def findings(self, beliefs: Record, review: Floats) -> list[Finding]:
        impossible = np.isnan(beliefs["log_odds"]) | (beliefs["uneven"] > 0)
        # A log or a path may only have started its clock, and then the prior stands.
        blank = (beliefs["size"] == 0) & (not (self.learner.measure.timed or self.learner.cumulative))
        return [
            *found("problem", _UNEVEN, beliefs["uneven"] > 0),
            *found("problem", _IMPOSSIBLE, impossible),
            *found("problem", "it has no readings", blank),
            *found("warning", _RESPACED, beliefs["respaced"] > 0),
            *found("warning", _NO_FIT, (beliefs["misfit"] > _FAR) & ~impossible),
        ]

    def _shown(self, beliefs: Record, decisions: Decisions) -> Fields:
        known = beliefs["uneven"] == 0
        log_odds = np.where(known, beliefs["log_odds"], np.nan)
        return {
            "verdict": np.where(known, decisions.action, np.nan),
            "belief": belief_of(log_odds),
            "cutoff": decisions.lower,
            "log_odds": log_odds,
        }

    def stopped_at(self, beliefs: Record, review: Floats, cutoff: Floats) -> Floats:
        """The first review in the quiet before each row that would have said to stop, if there is one."""
        fading, opening = self.learner.fading, beliefs["opening"]
        began, first = beliefs["time"] - beliefs["quiet"], beliefs["first"]
        every = self.decider.lengths(beliefs, review) / beliefs["pace"]
        with np.errstate(all="ignore"):
            falls = (cutoff - opening) / fading if fading < 0 else np.inf
            at = began + np.where(opening <= cutoff, 0.0, falls)
            at = np.where(every > 0, first + every * np.ceil((at - first) / every - 1e-9), at)
            still = opening + fading * (at - began) <= cutoff if fading >= 0 else True
            return np.where(still & (at < beliefs["time"]), at, np.nan)
