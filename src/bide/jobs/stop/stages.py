"""The stages that take a turn at the verdicts against a control: guards, the split, and rival variants."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import Choice
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.filtering.series import ranges
from bide.jobs.stop.clock import Looks, distinct
from bide.jobs.stop.rule import Believed, Figures, MeasureSums, StopRule
from bide.prepare.cells import Shape
from bide.prepare.stacked import typed
from bide.stopping.experiment.along import Along
from bide.stopping.experiment.control.checks import Checks, as_plan, watch
from bide.stopping.experiment.control.decider import AgainstControl, EffectDecider
from bide.stopping.experiment.control.guards import STATUSES, GuardEffect, GuardStanding, read_guard
from bide.stopping.experiment.control.variants import Contest
from bide.stopping.experiment.measures import RATIO, VALUES
from bide.stopping.experiment.rows import Rows

# Of the horizon, or nearly four weeks in a year: how long a test with no deadline waits for proof of a
# guard. That forgoes under 4% of what the variant will gain.
PATIENCE = 0.073
# A variant has been withdrawn once its control has gone on alone for more than so many periods, in which it
# would have had so many units. Chance seldom does that, and nor does a long weekend.
_SILENT, _MISSED = 5, 10
_EARLY = (
    "it continues because one period cannot tell a lasting effect from novelty. If these rows are a whole "
    "finished test under one date, give --time none"
)


# The stages that hold a variant's verdict back: its guards, and the checks of its traffic.


def guarded(
    rule: StopRule[Any, Any],
    learnt: list[MeasureSums],
    looks: Looks,
    verdict: Floats,
    beliefs: Record,
    figures: Figures,
) -> Bools:
    """Learn the guards, and change each look's `verdict` and the `figures`. Returns where all hold."""
    guards, each, means, now, decider = rule.spec.guard, [], [], looks.now, rule.decider
    for i, guard in enumerate(guards):
        # A guard may be a count or an amount, so only its rows' own scatter can show its noise.
        opaque = guard.ratio or (rule.shape.sized and rule.shape.measure is not VALUES)
        lift = abs(guard.margin) if guard.written else 1.0
        own = replace(
            rule.learner, measure=RATIO if opaque else VALUES, sigma=0.0, lift=lift, absolute=guard.absolute
        )
        believed = rule.learn(own, learnt[i], looks, i + 1)
        each.append(read_guard(AgainstControl(own, decider), believed.beliefs, guard.margin))
        means.append(plain_figures(learnt[i], learnt[i], believed, looks))
    reading, due = GuardEffect(*np.stack(each, axis=-1)), decider.due(beliefs)
    patience = PATIENCE * decider.horizon if decider.deadline == np.inf else np.inf
    standing = GuardStanding.of(reading, due | (beliefs["age"] >= patience))
    decided = (standing.broken | ((verdict == 1) & ~standing.sound))[now]
    verdict[:] = standing.verdicts(verdict, due)
    sound, going = standing.sound[now], verdict[now] == 0
    # The main measure says nothing of how long an open guard will take, nor of what that wait is worth.
    for name in ("time_to_verdict", "worth_waiting"):
        figures[name] = np.where(going, np.where(sound, figures[name], np.nan), 0.0)
    figures["if_now"] = np.where(sound, figures["if_now"], -1.0)
    names = pl.Series([*(guard.name for guard in guards), None])
    figures["guard"] = names.gather(np.where(decided, standing.weakest[now], len(guards)))
    shown = {name: x[now].ravel() for name, x in reading._asdict().items()}
    shown |= {
        name: np.ravel([own[name] for own in means], "F") for name in ("control_mean", "treatment_mean")
    }
    about = [(guard.name, guard.written) for guard in guards] * len(sound)
    flat = pl.DataFrame(about, {"name": pl.String, "margin": pl.String}, orient="row").hstack(
        pl.DataFrame(shown | {"status": pl.Series(STATUSES)[shown["status"].astype(int)]}, nan_to_null=True)
    )
    flat = flat.with_columns(status=pl.when(pl.col("margin").is_not_null()).then("status"))
    figures["guards"] = flat.to_struct().reshape((len(sound), len(guards))).arr.to_list()
    return standing.sound


def plain_figures(learnt: MeasureSums, read: MeasureSums, believed: Believed, looks: Looks) -> Fields:
    """Each arm's size, and its mean as it was `read`. Running totals that still grow are read whole."""
    figures: Fields = {}
    for arm in ("control", "treatment"):
        total, size = read.sums[arm]["total"], believed.beliefs[f"{arm}_size"][looks.now]
        if learnt.running is not None:
            total = np.where(believed.growing[looks.now], learnt.running[arm]["counted"]["total"], total)
        figures |= {f"{arm}_size": size, f"{arm}_mean": total / np.where(size > 0, size, np.nan)}
    return figures


def checked(checks: Checks, traffic: Record, rows: Rows, looks: Looks, units: bool) -> Record:
    """Move the `traffic` on, and return what it shows at each look."""
    return checks.judged(np.concatenate([watch(traffic, own, units) for own in (rows, looks.closing(2))]))


def followed(traffic: Record, seen: Record, looks: Looks, first: Floats) -> None:
    """Units who all came in one period have been compared in each through which they were followed."""
    periods = distinct(looks.cells, "period", first)
    for at in (looks.now, looks.cells.starts[1:] - 1):
        seen["compared"][at] = np.maximum(seen["compared"][at], periods)
    traffic["compared"] = np.maximum(traffic["compared"], periods * (periods > 1))


def split_findings(
    checks: Checks, seen: Record, looks: Looks, held: Bools, shape: Shape, odds: Floats
) -> list[Finding]:
    """A split that is off withholds the verdict. `odds` are each variant's size over its control's."""
    now, experiment = looks.now, looks.cells.experiment
    checks, seen = checks._replace(planned=checks.planned[now], rivals=checks.rivals[now]), seen[now]
    mismatched, meant = checks.mismatched(seen), checks.meant(seen)
    findings = found("warning", _EARLY, held & ~mismatched)
    for i in np.flatnonzero(mismatched | (checks.unplanned(seen) & (seen["ramped"] == 0))):
        share, moved_at = seen["share"][i], seen["moved_at"][i : i + 1]
        fact = f"the treatment has {share:.2%} of the traffic"
        if mismatched[i] and np.isfinite(moved_at[0]):
            before, when = seen["before"]["share"][i], shape.clock.at(moved_at).label(0)
            fact = f"the treatment's share moved from {before:.2%} to {share:.2%} at about {when}"
        plan = as_plan(np.array([1 - share, share]), seen["count"][i])[1]
        rivals = np.arange(*np.searchsorted(experiment, experiment[i] + np.arange(2)))
        if len(rivals) > 1 and odds[rivals].all():
            sizes = np.r_[1.0, np.where(rivals == i, share / (1 - share), odds[rivals])]
            names = [shape.control or shape.arms[0], *(shape.arms[j] for j in looks.cells.variant[rivals])]
            shares = as_plan(sizes / sizes.sum(), seen["count"][i] * (1 - share) * sizes.sum())
            plan, fact = ",".join(map("{}={}".format, names, shares)), f"beside its control, {fact}"
        text = (
            f"{fact}, too far from {100 * meant[i]:.4g}% to be chance. Check how units are assigned and "
            f"logged. If that share was planned, give --split {typed([plan])}"
        )
        choice = Choice(f"The planned split was {plan}", {"split": plan})
        findings.append(
            Finding("withheld" if mismatched[i] else "warning", text, 0, np.array([i]), (choice,))
        )
    return findings


# The stage that makes an experiment's variants one decision, now and at each earlier time.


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


class Runs(NamedTuple):
    """At each look: when the variant `began`, when its last period `ended`, and if it was `withdrawn`."""

    began: Floats
    ended: Floats
    withdrawn: Bools

    @classmethod
    def of(cls, looks: Looks, main: Believed, first: Floats, saved: Floats) -> "Runs":
        """From each variant's `first` time, and the end that was `saved`."""
        along, owner, period = Along(main.fresh), looks.owner, looks.period[looks.owner]
        ends, now = looks.times + period, saved.copy()
        past = along.latest(ends[looks.past], main.fresh.size[:, 1] > 0, saved)
        along.keep(past, now)
        ended = np.r_[past, now]
        silence, length = ends - ended, ended - first[owner]
        missed = silence * main.beliefs["treatment_size"] > _MISSED * length
        return cls(first[owner], ended, (silence > _SILENT * period) & (length > 0) & missed)


def at_one_baseline(beliefs: Record, running: Bools, rivals: Rivals, saved: Floats) -> Floats:
    """Price a relative effect at the mean baseline of the variants that run, whenever its own rows were.

    Returns each one's part in that, which is 0 if it has none.
    """
    own = beliefs["baseline"]
    part = np.where(running & (own > 0), own, 0.0)
    count = np.sign(part) + rivals.sum(np.sign(part), np.sign(saved))
    common = (part + rivals.sum(part, saved)) / np.maximum(count, 1)
    beliefs["unit"] *= np.divide(common, own, out=np.ones(len(own)), where=(own > 0) & (count > 0))
    return part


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
