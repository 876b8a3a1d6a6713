"""Guards: other measures, which a variant may not harm by more than a margin.

A guard is judged on its plain estimate, with Student's t. A prior that is centred on zero would pull a real
breach back inside the margin, and would pass a guard before any data had come.
"""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record
from bide.stopping.experiment.control.rule import AgainstControl

# A test is looked at every day, and each look is another chance for luck to pass a guard that is at its
# margin. At this level, four weeks of looks pass about one such guard in twenty.
HOLDS = 0.99
# Stricter, since every guard of every variant can raise a false alarm, and a stop is final. A breach that is
# slow to be called costs only more testing, as the variant cannot be adopted meanwhile.
BROKEN = 0.002
_SILENT = 1e-9  # of the margin: a smaller standard error means that the rows show no noise at all


class Reading(NamedTuple):
    """A guard's effect, its 95% interval, and the chance that it `holds`. NaN where nothing shows them."""

    effect: Floats
    low: Floats
    high: Floats
    holds: Floats


def read_guard(rule: AgainstControl, beliefs: Record, margin: float) -> Reading:
    """A `margin` above zero is the most that the measure may rise, and one below the most it may fall."""
    from scipy.special import stdtr, stdtrit

    x, error, df = beliefs["observed"], np.sqrt(beliefs["observed_variance"]), beliefs["df"]
    # Something rare that neither arm has yet seen has not been shown to be alike in both.
    silent = (x == 0) & (error < _SILENT * abs(margin))
    x = np.where(np.isfinite(error) & ~silent & ~rule.near_zero(beliefs), x, np.nan)
    # The learner's effects are differences over the arms' average, so the margin is put on that scale.
    outward = np.where(beliefs["baseline"] < 0, -margin, margin)
    limit = margin if rule.learner.absolute else margin / np.maximum(1 + outward / 2, 0.5)
    reach = stdtrit(df, 0.975) * error
    effect, low, high = (rule.as_shown(end, beliefs) for end in (x, x - reach, x + reach))
    if not rule.learner.absolute:  # what is never negative cannot fall by more than all of itself
        floor = np.where((beliefs["baseline"] > 0) & (beliefs["signed"] == 0), -1.0, -np.inf)
        effect, low, high = (np.maximum(end, floor) for end in (effect, low, high))
    return Reading(effect, low, high, stdtr(df, np.sign(margin) * (limit - x) / error))


class Standing(NamedTuple):
    """How a variant stands with all its guards. `weakest` numbers the one least likely to hold."""

    weakest: Ints
    broken: Bools
    sound: Bools

    @classmethod
    def of(cls, holds: Floats) -> "Standing":
        """From the chances, by variant and guard. One that is unknown neither holds nor is broken."""
        holds = np.nan_to_num(holds, nan=0.5)
        least = holds.min(axis=1)
        return cls(holds.argmin(axis=1), least <= BROKEN, least >= HOLDS)

    def verdicts(self, own: Floats, final: Bools) -> Floats:
        """The variants' `own` verdicts, guarded. Where the verdict is `final`, there is no more waiting."""
        held = (own == 1) & ~self.sound
        return np.select([np.isnan(own), self.broken | (held & final), held], [np.nan, -1.0, 0.0], own)
