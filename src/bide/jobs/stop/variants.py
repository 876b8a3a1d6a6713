"""The stage that makes an experiment's variants one decision, now and at each earlier time."""

from typing import Any

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide._jit import Record
from bide.filtering.series import ranges
from bide.jobs.stop.timing import Looks
from bide.stopping.experiment.control.decider import EffectDecider
from bide.stopping.experiment.control.variants import Contest


class Rivals:
    """Variants side by side. A moment is an experiment at one time, and has a seat for each of its variants.

    Attributes:
        joint: The looks of variants that have rivals, and `seat` is each one's own.
        moment: Of each seat, and `look` is its variant's latest. Looks past the last stand for saved state.
    """

    def __init__(self, looks: Looks) -> None:
        experiment, owner = looks.cells.experiment, looks.owner
        self.looks, self.joint = looks, np.flatnonzero(np.bincount(experiment)[experiment[owner]] > 1)
        times = np.r_[looks.times[looks.past], np.full(len(experiment), np.inf)][self.joint]
        whose, (ticks, tick) = owner[self.joint], np.unique(times, return_inverse=True)
        moments, moment = np.unique(experiment[whose] * len(ticks) + tick, return_inverse=True)
        number, when = np.divmod(moments, max(len(ticks), 1))
        first = np.searchsorted(experiment, number)
        variant, starts = ranges(first, np.searchsorted(experiment, number, "right"))
        self.moment, self.seat = (
            np.repeat(np.arange(len(moments)), np.diff(starts)),
            starts[moment] + whose - first[moment],
        )
        order = np.argsort(keys := whose * len(ticks) + tick, kind="stable")
        before = np.searchsorted(keys[order], variant * len(ticks) + when[self.moment], "right") - 1
        look = self.joint[order[before]]
        self.look = np.where((before >= 0) & (owner[look] == variant), look, len(owner) + variant)

    def sum(self, amounts: Floats, saved: Floats) -> Floats:
        """For each look, the sum of its rivals' amounts."""
        seated, sums = np.nan_to_num(np.r_[amounts, saved][self.look]), np.zeros(len(amounts))
        sums[self.joint] = (np.bincount(self.moment, seated)[self.moment] - seated)[self.seat]
        return sums

    def verdicts(self, decider: EffectDecider, standing: Record, saved: Record) -> Floats:
        """Each look's, from where every variant stood at the end of its time. The last is `saved`."""
        seated, verdicts = np.concatenate([standing, saved])[self.look], standing["verdict"].copy()
        starts = self.looks.cells.starts
        saved[np.diff(starts) > 0] = standing[starts[1:][np.diff(starts) > 0] - 1]
        decided = np.minimum(seated["verdict"], 0.0)  # one that does not count is never adopted
        if len(entered := np.flatnonzero(seated["counts"] > 0)):
            decided[entered] = Contest.of(seated[entered], self.moment[entered], decider.prior).verdicts(
                decider
            )
        verdicts[self.joint] = decided[self.seat]
        return np.where(np.isnan(standing["verdict"]), np.nan, verdicts)


def decide_now(
    decider: EffectDecider, looks: Looks, standing: Record, verdicts: Floats, figures: dict[str, Any]
) -> None:
    """Make the variants' figures agree with their joint `verdicts`, and add the chance of being `best`."""
    experiment = looks.cells.experiment
    figures["best"] = np.where(standing["counts"] > 0, figures["belief"], np.nan)
    entered = np.flatnonzero((np.bincount(experiment)[experiment] > 1) & (standing["counts"] > 0))
    # A variant that a guard has stopped cannot be chosen, so it takes no chance from the others.
    barred = (standing["verdict"] < 0) & (
        figures["guard"].is_not_null().to_numpy() if "guard" in figures else False
    )
    figures["best"][barred] *= 0.0
    if len(eligible := entered[~barred[entered]]):
        figures["best"][eligible] = Contest.of(standing[eligible], experiment[eligible], decider.prior).best(
            decider.prior
        )
    if not len(entered):
        return
    contest, going = Contest.of(standing[entered], experiment[entered], decider.prior), verdicts[entered] == 0
    wait = np.maximum(figures["time_to_verdict"], looks.review)[entered]
    figures["time_to_verdict"][entered] = np.where(going, wait, 0.0)
    figures["worth_waiting"][entered] *= going
    good = (verdicts[entered] >= 0) & (figures["if_now"][entered] == 1) & (contest.standing["safe"] > 0)
    figures["if_now"][entered] = np.where(good & (contest.leaders(good) == np.arange(len(good))), 1.0, -1.0)


def end_at_adoption(experiments: Ints, crossing: Fields) -> Fields:
    """An experiment's first adoption stops every variant that was still open, or had yet to start."""
    at, to = crossing["crossed_at"], crossing["crossed_to"]
    ends = np.full(len(experiments), np.inf)
    np.minimum.at(ends, experiments[to == 1], at[to == 1])
    end = ends[experiments]
    cut = np.isfinite(end) & ~(at <= end)
    return {"crossed_at": np.where(cut, end, at), "crossed_to": np.where(cut, -1.0, to)}
