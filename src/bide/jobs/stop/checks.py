"""The stages that hold a variant's verdict back: its guards, and the checks of its traffic."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._errors import Choice
from bide._findings import Finding, found
from bide._jit import Record
from bide.jobs.stop.rule import Figures, Learnt, StopRule
from bide.jobs.stop.timing import Looks, distinct
from bide.prepare.cells import Shape
from bide.prepare.stacked import typed
from bide.stopping.experiment.control.checks import Checks, as_plan, watch
from bide.stopping.experiment.control.guards import Reading, Standing, read_guard
from bide.stopping.experiment.control.rule import AgainstControl
from bide.stopping.experiment.measures import RATIO, VALUES
from bide.stopping.experiment.rows import Rows

_EARLY = (
    "it continues because one period cannot tell a lasting effect from novelty. If these rows are a whole "
    "finished test under one date, give --time none"
)


def guarded(
    rule: StopRule[Any, Any],
    learnt: list[Learnt],
    looks: Looks,
    verdict: Floats,
    due: Bools,
    figures: Figures,
) -> Bools:
    """Learn the guards, and change each look's `verdict` and the `figures`. Returns where all hold."""
    guards, each, now = rule.spec.guard, [], looks.now
    # A guard may be a count or an amount, so only its rows' own scatter can show its noise.
    learner = replace(rule.learner, measure=RATIO if rule.shape.sized else VALUES, sigma=0.0)
    for i, guard in enumerate(guards):
        own = replace(learner, lift=abs(guard.margin), absolute=guard.absolute)
        beliefs = rule.learn(own, learnt[i], looks, i + 1).beliefs
        each.append(read_guard(AgainstControl(own, rule.decider), beliefs, guard.margin))
    reading = Reading(*np.stack(each, axis=-1))
    standing = Standing.of(reading.holds)
    decided = (standing.broken | ((verdict == 1) & ~standing.sound))[now]
    verdict[:] = standing.verdicts(verdict, due)
    sound, going = standing.sound[now], verdict[now] == 0
    # The main measure says nothing of how long an open guard will take, nor of what that wait is worth.
    for name in ("time_to_verdict", "worth_waiting"):
        figures[name] = np.where(going, np.where(sound, figures[name], np.nan), 0.0)
    figures["if_now"] = np.where(sound, figures["if_now"], -1.0)
    names = pl.Series([*(guard.name for guard in guards), None])
    figures["guard"] = names.gather(np.where(decided, standing.weakest[now], len(guards)))
    listed = pl.DataFrame(
        [(guard.name, guard.written) for guard in guards] * len(sound), ["name", "margin"], orient="row"
    )
    flat = listed.hstack(
        pl.DataFrame({name: x[now].ravel() for name, x in reading._asdict().items()}, nan_to_null=True)
    )
    figures["guards"] = flat.to_struct().reshape((len(sound), len(guards))).arr.to_list()
    return standing.sound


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
