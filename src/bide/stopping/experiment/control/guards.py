"""Guards: other measures, which a variant may not harm by more than a margin.

Most changes leave other measures alone, so the chance that a guard holds has a prior, as the main effect
has. That decides a guard which is too noisy to prove. The estimate and its interval have no prior, and nor
has a proof or a breach: it would pull a real harm back inside the margin.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record
from bide._normal import normal_cdf
from bide.stopping.experiment.control.decider import AgainstControl
from bide.stopping.experiment.priors.prior import student

# How a guard stands, from worst to best. One that is "likely" to hold is let pass once waiting is over.
STATUSES = ("broken", "open", "likely", "holds")
BROKEN, OPEN, LIKELY, HOLDS = range(4)

_SURE = 0.99  # high, since a test is looked at every day, and each look is another chance for luck
_LIKELY = 0.7
_PROVABLE = 0.25  # of the margin: a standard error at which a sound guard is nearly always proved
# Standard errors past the margin. With few events the prior would pass almost anything. At this limit seven
# sound variants in eight still pass, and one in thirty of those that are three standard errors past.
_MOST_PAST = 1.15
# Strict, since every guard of every variant can raise a false alarm, and a stop is final. A breach that is
# slow to be called costs only more testing, as the variant cannot be adopted meanwhile.
_BREACH = 0.002
_TAILS, _USUAL = 1.5, 0.5  # of the prior: two in three changes move a measure by under half of its margin
_LEAST_USUAL = 0.0025  # as a relative effect. A margin may be tighter than any change could be.
_SILENT = 1e-9  # of the margin: a smaller standard error means that the rows show no noise at all
_BLIND = 100.0  # margins: a standard error that leaves the prior as it was


class GuardEffect(NamedTuple):
    """A guard's effect, its 95% interval, and the chance that it `holds`. NaN where nothing shows them.

    Attributes:
        status: Its place in `STATUSES`. One with no margin always holds.
    """

    effect: Floats
    low: Floats
    high: Floats
    holds: Floats
    status: Floats


def read_guard(rule: AgainstControl, beliefs: Record, margin: float) -> GuardEffect:
    """A `margin` above zero is the most that the measure may rise, and one below the most it may fall."""
    from scipy.special import stdtr, stdtrit

    x, error, df = beliefs["observed"], np.sqrt(beliefs["observed_variance"]), beliefs["df"]
    # Something rare that neither arm has yet seen is neither shown to be alike in both, nor to differ.
    silent = (x == 0) & (error < _SILENT * rule.learner.lift)
    unseen = silent | ((beliefs["baseline_variance"] == 0) & np.isnan(x))
    x = np.where(np.isfinite(error) & ~unseen & ~rule.near_zero(beliefs), x, np.nan)
    reach = stdtrit(df, 0.975) * error
    effect, low, high = (rule.as_shown(end, beliefs) for end in (x, x - reach, x + reach))
    if not rule.learner.absolute:  # what is never negative cannot fall by more than all of itself
        floor = np.where((beliefs["baseline"] > 0) & (beliefs["signed"] == 0), -1.0, -np.inf)
        effect, low, high = (np.maximum(end, floor) for end in (effect, low, high))
    if math.isnan(margin):
        return GuardEffect(effect, low, high, x * np.nan, np.full(len(x), HOLDS))

    # The learner's effects are differences over the arms' average, so the margin is put on that scale.
    outward = np.where(beliefs["baseline"] < 0, -margin, margin)
    limit = margin / (1.0 if rule.learner.absolute else np.maximum(1 + outward / 2, 0.5))
    harm, error = np.where(unseen, 0.0, x / limit), np.where(unseen, _BLIND, error / np.abs(limit))
    usual = _USUAL if rule.learner.absolute else max(_USUAL, _LEAST_USUAL / abs(margin))
    holds, past = _chance_within(harm, error**2 * beliefs["doubt"], usual), (harm - 1) / error
    shown, likely = stdtr(df, -past), (holds >= _LIKELY) & (past <= _MOST_PAST) & (error > _PROVABLE)
    # An arm with few events understates its own error, which the doubt allows for.
    proved = np.minimum(shown, normal_cdf(-past / np.sqrt(beliefs["doubt"]))) >= _SURE
    status = np.select([shown <= _BREACH, proved, likely], [BROKEN, HOLDS, LIKELY], OPEN)
    return GuardEffect(effect, low, high, holds, status)


def _chance_within(harm: Floats, variance: Floats, usual: float) -> Floats:
    """That the true harm is under 1, where the margin is the unit."""
    known, chance = np.isfinite(harm + variance), np.full(len(harm), np.nan)
    harm, variance = harm[known, None], variance[known, None]
    after = student(_TAILS, usual, np.max(np.abs(harm), initial=1.0)).given(harm, variance)
    chance[known] = (after.chances * normal_cdf((1 - after.means) / after.sds)).sum(axis=1)
    return chance.clip(0, 1)


class GuardStanding(NamedTuple):
    """How a variant stands with all its guards. `weakest` numbers the one that stands worst."""

    weakest: Ints
    broken: Bools
    sound: Bools

    @classmethod
    def of(cls, guards: GuardEffect, waited: Bools) -> "GuardStanding":
        """From figures by variant and guard. A test has `waited` if it is not to wait for proof."""
        least, order = guards.status.min(axis=1), guards.status + np.nan_to_num(guards.holds, nan=0.5) / 2
        return cls(order.argmin(axis=1), least == BROKEN, least >= np.where(waited, LIKELY, HOLDS))

    def verdicts(self, own: Floats, final: Bools) -> Floats:
        """The variants' `own` verdicts, guarded. Where the verdict is `final`, there is no more waiting."""
        held = (own == 1) & ~self.sound
        return np.select([np.isnan(own), self.broken | (held & final), held], [np.nan, -1.0, 0.0], own)
