"""An experiment's variants side by side: now, and at each time at which any of them has a row."""

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._fields import Fields, pick
from bide.engine.state.saved import Resumed
from bide.filtering.series import ranges
from bide.stopping.experiment.control.decider import EffectDecider
from bide.stopping.experiment.control.variants import Contest
from bide.stopping.experiment.rows import Rows


def several(experiments: Ints) -> Bools:
    """Which variants are not alone in their experiment."""
    return np.bincount(experiments)[experiments] > 1


def replayable(earlier: Resumed, experiments: Ints | None) -> Bools:
    """The groups whose counted rows are all in this input, as are their rivals'."""
    lacking = earlier.seen < earlier.rows
    if experiments is not None:
        lacking = np.bincount(experiments, lacking)[experiments] > 0
    return ~lacking & (earlier.seen > 0)


def together(earlier: Resumed, experiments: Ints) -> Resumed:
    """Where one variant is learnt from its first row, its rivals are too if they can be, to keep in step."""
    afresh = replayable(earlier, experiments) & (np.bincount(experiments, earlier.rows == 0)[experiments] > 0)
    return earlier._replace(seen=earlier.seen * ~afresh, rows=earlier.rows * ~afresh)


def entry(shown: Fields, counts: Bools) -> Fields:
    """A variant's own verdict, and how far it takes part. One that has no verdict to give does not count."""
    return {
        "verdict": shown["verdict"].copy(),
        "counts": 1.0 * (counts & np.isfinite(shown["verdict"])),
        "ready": 1.0 - shown["early"],
        "safe": 1.0 * shown.get("guards_hold", np.ones(len(counts))),
    }


def decide_now(decider: EffectDecider, experiments: Ints, standing: Fields, figures: Fields) -> None:
    """Make the variants' figures one decision for each experiment, and add the chance of being `best`."""
    figures["best"] = np.where(standing["counts"] > 0, figures["belief"], np.nan)
    entered = np.flatnonzero(several(experiments) & (standing["counts"] > 0))
    # A variant that a guard has stopped cannot be chosen, so it takes no chance from the others.
    barred = (standing["verdict"] < 0) & np.asarray(figures.get("guard", False), bool)
    figures["best"][barred] *= 0.0
    if len(eligible := entered[~barred[entered]]):
        race = Contest.of(pick(standing, eligible), experiments[eligible], decider.prior)
        figures["best"][eligible] = race.best(decider.prior)
    if not len(entered):
        return
    contest = Contest.of(pick(standing, entered), experiments[entered], decider.prior)
    verdicts = contest.verdicts(decider)
    figures["verdict"][entered] = verdicts
    wait = np.maximum(figures["time_to_verdict"], figures["review"])[entered]
    figures["time_to_verdict"][entered] = np.where(verdicts == 0, wait, 0.0)
    figures["worth_waiting"][entered] *= verdicts == 0
    good = (verdicts >= 0) & (figures["if_now"][entered] == "adopt") & (contest.standing["safe"] > 0)
    chosen = good & (contest.leaders(good) == np.arange(len(good)))
    figures["if_now"][entered] = np.where(chosen, "adopt", "stop")


def decide_rows(
    decider: EffectDecider, experiments: Ints, standing: Fields, rows: Rows, state: Fields
) -> Floats:
    """Each row's verdict, from where every variant stood at the end of its time.

    The state keeps each variant's last standing, which holds until its first row of the next run.
    """
    count, verdicts = len(rows.times), standing["verdict"].copy()
    owner = np.repeat(np.arange(len(experiments)), np.diff(rows.starts))
    joint = np.flatnonzero(several(experiments)[owner])
    blank = np.full(len(experiments), np.nan)
    known = {name: np.r_[column, state.get(f"standing.{name}", blank)] for name, column in standing.items()}
    last = np.where(np.diff(rows.starts) > 0, rows.starts[1:] - 1, count + np.arange(len(experiments)))
    state |= {f"standing.{name}": column[last] for name, column in known.items()}
    if not len(joint):
        return verdicts

    # A moment is an experiment at one time, and has an entry for each of its variants.
    times, tick = np.unique(rows.times, return_inverse=True)
    moments, moment = np.unique((experiments[owner] * len(times) + tick)[joint], return_inverse=True)
    experiment, when = np.divmod(moments, len(times))
    first = np.searchsorted(experiments, experiment)
    variant, starts = ranges(first, np.searchsorted(experiments, experiment, "right"))
    of_moment = np.repeat(np.arange(len(moments)), np.diff(starts))
    row = np.searchsorted(owner * len(times) + tick, variant * len(times) + when[of_moment], "right") - 1
    row = np.where(row >= rows.starts[variant], row, count + variant)

    entered = np.flatnonzero(known["counts"][row] > 0)
    decided = np.minimum(known["verdict"][row], 0.0)  # one that does not count is never adopted
    if len(entered):
        contest = Contest.of(pick(known, row[entered]), of_moment[entered], decider.prior)
        decided[entered] = contest.verdicts(decider)
    verdicts[joint] = decided[starts[moment] + owner[joint] - first[moment]]
    return np.where(np.isnan(standing["verdict"]), np.nan, verdicts)


def end_at_adoption(experiments: Ints, crossing: Fields) -> Fields:
    """An experiment's first adoption stops every variant that was still open, or had yet to start."""
    at, to = crossing["crossed_at"], crossing["crossed_to"]
    ends = np.full(len(experiments), np.inf)
    np.minimum.at(ends, experiments[to == 1], at[to == 1])
    end = ends[experiments]
    cut = np.isfinite(end) & ~(at <= end)
    return {"crossed_at": np.where(cut, end, at), "crossed_to": np.where(cut, -1.0, to)}
