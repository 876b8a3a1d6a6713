"""The stage that checks a test's traffic: its split, and that it has had more than one period."""

import numpy as np

from bide._checks import Bools, Floats
from bide._errors import Choice
from bide._findings import Finding, found
from bide._jit import Record
from bide.jobs.stop.timing import Looks, distinct
from bide.prepare.cells import Shape
from bide.prepare.stacked import typed
from bide.stopping.experiment.control.checks import Checks, as_plan, watch
from bide.stopping.experiment.rows import Rows

_EARLY = (
    "it continues because one period cannot tell a lasting effect from novelty. If these rows are a whole "
    "finished test under one date, give --time none"
)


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
