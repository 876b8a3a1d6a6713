"""A bandit's own cut-off, for someone who sees what the table holds and decides as often."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._jit import Record
from bide.stopping.bandit.model import Bandit
from bide.stopping.bandit.odds import belief_of
from bide.stopping.experiment.rows import Actions, against_cutoff, rounded
from bide.stopping.experiment.two_types.decider import blended_log_odds
from bide.stopping.grids import alike


@dataclass(frozen=True, eq=False)
class LevyDecider:
    """Reviews are asked for on the table's clock, and solved in the bandit's own time.

    Attributes:
        totals: Whether only each period's total is seen, and not its jumps.
        periodic: Whether no review can come sooner than a period.
        own: Whether to keep the bandit's own review, since the user gave no other.
        sized: Whether the bandit's time is trials or exposure, which come at an estimated pace.
    """

    bandit: Bandit
    totals: bool
    periodic: bool
    own: bool
    sized: bool
    _solved: dict[float, Bandit] = field(default_factory=dict, init=False)

    @property
    def horizon(self) -> float:
        """In the bandit's own time."""
        return float(1 / self.bandit.discount)

    def decide(self, beliefs: Record, review: Floats) -> Actions:
        """An estimated pace is rounded, to within 2%."""
        lengths = self.lengths(beliefs, review)
        return self._decisions(beliefs, rounded(lengths, 16) if self.sized else lengths)

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Actions, Fields]:
        """An estimated pace is rounded to within 0.3%, unless it makes a whole number."""
        lengths, worth = self.lengths(beliefs, review), np.zeros(len(beliefs))
        shown = np.divide(lengths, beliefs["pace"], out=np.array(review), where=beliefs["pace"] > 0)
        if self.sized:
            lengths = np.where(np.round(lengths, 6) % 1 == 0, np.rint(lengths), rounded(lengths, 128))
        decisions = self._decisions(beliefs, lengths)
        going = np.flatnonzero(decisions.action == 0)
        for rows in (going[same] for same in alike(lengths[going])):
            belief = belief_of(beliefs["log_odds"][rows])
            for share, bandit in self._blend(float(lengths[rows[0]])):
                worth[rows] += share * (bandit.value(belief) - bandit.safe) * self.horizon
        return decisions, {"worth": worth, "review": shown}

    def lengths(self, beliefs: Record, review: Floats) -> Floats:
        """Of each review, in the bandit's own time."""
        asked = np.full(len(review), self.bandit.review) if self.own else review * beliefs["pace"]
        return np.maximum(asked, beliefs["period"] * beliefs["pace"] * self.periodic)

    def _decisions(self, beliefs: Record, lengths: Floats) -> Actions:
        distinct, index = np.unique(lengths, return_inverse=True)
        cutoffs = np.array([self._cutoff(length) for length in distinct], float)
        return against_cutoff(beliefs["log_odds"], cutoffs[index])

    def _cutoff(self, length: float) -> float:
        """A lone bandit's is its own, to the last digit."""
        blend = self._blend(length)
        return blend[0][1].cutoff if len(blend) == 1 else belief_of(blended_log_odds(blend))

    def _blend(self, length: float) -> list[tuple[float, Bandit]]:
        """Bandits to solve, and their shares. Reviews of 2.5 trials are some of 2 and some of 3."""
        length = float(f"{length:.12g}")
        if not self.bandit.good.trials:
            return [(1.0, self._reviewed(length))]
        more, fewer = math.modf(max(length, 1.0))
        return [(share, self._reviewed(fewer + k)) for k, share in enumerate((1 - more, more)) if share]

    def _reviewed(self, review: float) -> Bandit:
        if review not in self._solved:
            sees = "totals" if self.totals and review else "jumps"
            self._solved[review] = replace(self.bandit, review=review, sees=sees)
        return self._solved[review]
