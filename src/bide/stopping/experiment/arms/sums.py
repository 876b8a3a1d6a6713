"""Running sums for tests of many arms, which compare the arms only within a period.

An arm's mean in a period is that period's level plus the arm's own effect. The sums are the normal equations
of that model with the levels taken out, so a swing that all arms share favours none of them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record, kernel, record, step
from bide.stopping.experiment.arms.returns import HISTORY, RETURNS, compare_sizes
from bide.stopping.experiment.change import (
    CHANGE,
    Mark,
    Watching,
    find_change,
    mean_between,
    note_episode,
    note_period,
)
from bide.stopping.experiment.measures import VALUES, Measure
from bide.stopping.experiment.rows import counts, settings_of
from bide.stopping.experiment.scatter import (
    NOISE,
    add_cell,
    add_period,
    between_units,
    close_period,
    close_units,
)
from bide.stopping.experiment.weighing import t_factor, unit_noise

# `seen` is the arm's whole size. `size` and `total` fade if arms may change. `lead` is its total beyond its
# periods' levels, over the `shared` size that it had in company, last at the period numbered `met`.
# The noise is that of its `own` periods, and that of its lead when `compared` with the other arms.
# `largest` is the most size that it has had in a period, and `log_shares` sums its log shares by size.
ARM = record(
    *("rows", "seen", "seen_total", "size", "total", "lead", "shared", "met", "largest", "log_shares"),
    own=NOISE,
    compared=NOISE,
    history=HISTORY,
    change=CHANGE,
)
# `gap` is the shortest between two times, and `opened` is when the latest of the `periods` began. The last
# closed period had a whole size of `latest_size`, and the one before it `earlier_size`.
CLOCK = record(
    "first", "latest", "gap", "period", "periods", "opened", "latest_size", "earlier_size", returns=RETURNS
)

_RIDGE = 1e-12  # of a test's information: enough to invert the matrix, and too little to move an estimate
_BORROWED = 30.0  # degrees of freedom that an arm's noise takes from the others', lest a quiet start fool it
_TELLING = 2.0  # standard errors: about where an arm is dropped, so where doubt about the noise matters
_SWING = 0.25  # of a mean: how far a level is taken to move between periods that no arm connects
textbook = VALUES.pooled_variance  # each measure puts its own step in its place


class Sums(NamedTuple):
    """Test i has the clock `clocks[i]`, and the arms `starts[i]` up to `starts[i + 1]`.

    Attributes:
        links: For each arm, its row of the information matrix of its test's effects.
    """

    starts: Ints
    clocks: Record
    arms: Record
    links: Floats


class ArmRows(NamedTuple):
    """Tests' rows end to end, in time order. `arm` is a place in `Sums.arms`; see `Rows` for the rest."""

    starts: Ints
    times: Floats
    periods: Floats
    arm: Ints
    cells: Record


@dataclass(frozen=True)
class ArmLearner:
    """`lift` is how far apart arms usually are, and `hazard` the rate at which one becomes as if new."""

    measure: Measure
    lift: float
    absolute: bool = False
    hazard: float = 0.0

    def learn(self, sums: Sums, rows: ArmRows) -> None:
        """Move the sums on. The last period stays open, since a later run may add to it."""
        _learn.using(textbook=self.measure.pooled_variance)(settings_of(self, self.measure), sums, rows)

    def closed(self, sums: Sums) -> Sums:
        """A copy with the last period counted."""
        sums = Sums(sums.starts, sums.clocks.copy(), sums.arms.copy(), sums.links.copy())
        _close_all(sums)
        arms, late = sums.arms, sums.arms["own"]["units"]["total"]  # what no period has taken up
        spread = np.divide(late, arms["seen"], out=np.zeros(len(late)), where=arms["seen"] > 0)
        for total, size in (("seen_total", "seen"), ("total", "size")):
            arms[total] += spread * arms[size]
        # For each arm, the places of its test's arms, laid out as its links are.
        columns = np.repeat(sums.starts[:-1], np.diff(sums.starts))[:, None] + np.arange(sums.links.shape[1])
        arms["lead"] += np.einsum("ab,ab->a", sums.links, spread.take(columns, mode="clip"))
        return sums


@kernel
def _learn(settings: Record, sums: Sums, rows: ArmRows) -> None:
    given = settings[0]
    for i in range(len(sums.clocks)):
        clock, first, stop = sums.clocks[i], sums.starts[i], sums.starts[i + 1]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            now, cell = rows.times[t], rows.cells[t]
            if not counts(cell):
                continue
            if clock["periods"] == 0 or rows.periods[t] != clock["period"]:
                if clock["periods"] == 0:
                    clock["first"], clock["latest"], clock["gap"] = now, now, math.inf
                else:
                    _close(sums.arms[first:stop], sums.links[first:stop], clock)
                    if given["hazard"] > 0:
                        _fade(sums.arms[first:stop], sums.links[first:stop], given, now - clock["opened"])
                clock["opened"] = now
                clock["period"] = rows.periods[t]
                clock["periods"] += 1
            if now > clock["latest"]:
                clock["gap"] = min(clock["gap"], now - clock["latest"])
                clock["latest"] = now
            arm = sums.arms[rows.arm[t]]
            arm["rows"] += cell["count"]
            summary = given["free_noise"] > 0 and not given["opaque"]
            add_cell(arm["own"]["units"], cell, summary)
            add_cell(arm["compared"]["units"], cell, summary)


@kernel
def _close_all(sums: Sums) -> None:
    for i in range(len(sums.clocks)):
        first, stop = sums.starts[i], sums.starts[i + 1]
        _close(sums.arms[first:stop], sums.links[first:stop], sums.clocks[i])


@step
def _close(arms: Record, links: Floats, clock: Record) -> None:
    """End one test's open period."""
    sizes, totals = arms["own"]["units"]["size"], arms["own"]["units"]["total"]
    # A total over no size, such as a late conversion, waits for the arm's next period.
    N, X = sizes.sum(), (totals * (sizes > 0)).sum()
    clock["earlier_size"], clock["latest_size"] = clock["latest_size"], N
    compare_sizes(clock["returns"], arms, N)
    for a, arm in enumerate(arms):
        n, x = sizes[a], totals[a]
        if n == 0:
            continue
        arm["seen"] += n
        arm["seen_total"] += x
        arm["size"] += n
        arm["total"] += x
        arm["largest"] = max(arm["largest"], n)
        arm["log_shares"] += n * math.log(n / N)
        _mark(arm, clock["opened"])
        noise = arm["compared"]
        close_units(noise["units"], n)
        if n < N:
            D, U = x - n * X / N, n * (N - n) / N
            arm["lead"] += D
            arm["shared"] += n
            arm["met"] = clock["periods"]
            for b in range(len(arms)):
                links[a, b] += U if a == b else -n * sizes[b] / N
            add_period(noise["periods"], D, U, U)
            noise["size"] += U
            noise["total"] += D
    for arm in arms:
        close_period(arm["own"])


@step
def _mark(arm: Record, opened: float) -> None:
    """An arm may rest, so when its next period starts is known only once that has come."""
    change, seen = arm["change"], arm["seen"]
    change["time"][int(change["last"])] = opened
    periods = arm["own"]["periods"]["count"] + 1
    note_period(change, Mark(math.nan, periods, arm["seen_total"], seen, seen, seen, arm["log_shares"]))
    note_episode(change, 0.0)


@step
def _noise_of(arm: Record, usual: float, changing: bool) -> tuple[float, float]:
    """The variance of one unit and its degrees of freedom, less shared swings if the arm has had company."""
    return unit_noise(arm["compared"] if arm["shared"] > 0 else arm["own"], usual, changing)


@step
def _fade(arms: Record, links: Floats, given: Record, elapsed: float) -> None:
    """Let each arm's effect drift: the Kalman filter's step in time, written for information."""
    size, total = arms["size"].sum(), arms["total"].sum()
    usual = math.nan if given["free_noise"] else textbook(size, total, 0.0)
    spread = given["lift"] * (1.0 if given["absolute"] else total / size)
    changed = -math.expm1(-given["hazard"] * elapsed)
    for a, arm in enumerate(arms):
        if arm["size"] == 0:
            continue
        noise = _noise_of(arm, usual, True)[0]
        # Until the noise is known, the evidence fades only by the chance of a change.
        drift = 2 * changed * spread**2 / noise if noise > 0 else changed / arm["size"]
        kept = 1 / (1 + drift * arm["size"])
        arm["size"] *= kept
        arm["total"] *= kept
        arm["shared"] *= kept
        arm["history"]["size"] *= kept
        arm["history"]["total"] *= kept
        gain, lead, row = drift / (1 + drift * links[a, a]), arm["lead"], links[a].copy()
        for b in range(len(arms)):
            arms[b]["lead"] -= gain * row[b] * lead
            for c in range(len(arms)):
                links[b, c] -= gain * row[b] * row[c]


# From a test's sums to what each arm would have shown, had all run side by side throughout.


class ArmEvidence(NamedTuple):
    """For each arm: the size and total that say as much as its rows, and the variance of one unit.

    The variance is NaN if nothing shows it yet. An arm is `apart` if it ran, but never beside the rest.
    """

    size: Floats
    total: Floats
    variance: Floats
    apart: Bools


def evidence_of(learner: ArmLearner, sums: Sums, levels_matter: bool) -> ArmEvidence:
    """From closed sums. Where `levels_matter`, as against a fixed payoff, shared swings are noise too."""
    counts = np.diff(sums.starts)
    size, mean, variance, calm = np.zeros((4, len(sums.arms)))
    linked = np.zeros(len(sums.arms), bool)
    for count in np.unique(counts):
        at = sums.starts[:-1][counts == count, None] + np.arange(count)
        arms = {name: sums.arms[name][at] for name in ("size", "total", "lead", "shared", "met")}
        size[at], mean[at], linked[at] = _side_by_side(arms, sums.links[at, :count], learner.hazard > 0)
    measure, settings = learner.measure, settings_of(learner, learner.measure)
    _noise.using(textbook=measure.pooled_variance)(settings, sums, levels_matter, variance, calm)
    # Where the periods' levels show no swings, an arm's plain mean says more than its comparisons.
    own = sums.arms["size"]
    mean += calm * (sums.arms["total"] / np.maximum(own, 1e-300) - mean)
    size += calm * (own - size)
    # An arm that ran apart keeps its own mean, but however long it ran, its periods may have been unusual.
    apart = ~linked & (size > 0)
    known, firsts = size * linked, sums.starts[:-1]
    level = np.add.reduceat(known * mean, firsts) / np.maximum(np.add.reduceat(known, firsts), 1e-300)
    scale = np.maximum(np.abs(mean), np.repeat(np.abs(level), counts))
    swing = np.divide((_SWING * scale) ** 2, variance, out=np.zeros(len(size)), where=apart & (variance > 0))
    size /= 1 + size * swing
    return ArmEvidence(size, size * np.clip(mean, measure.lowest, measure.highest), variance, apart)


def _side_by_side(arms: dict[str, Floats], links: Floats, changing: bool) -> tuple[Floats, Floats, Bools]:
    """By test and arm, for tests with one number of arms: sizes, means, and which arms can be compared."""
    tests, count = arms["size"].shape
    # Effects are measured from the arm that was last in company, or else from the largest.
    latest = arms["met"] == arms["met"].max(axis=1, keepdims=True)
    anchor = np.eye(count)[np.argmax(latest * arms["size"], axis=1)]
    scale = np.maximum(np.trace(links, axis1=1, axis2=2), 1e-100)[:, None]
    inverse = np.linalg.inv(links / scale[..., None] + (anchor + _RIDGE)[..., None] * np.eye(count))
    own = np.einsum("taa->ta", inverse)
    linked = own < 1e-3 / _RIDGE  # by a chain of shared periods to the anchor
    effect = np.einsum("tab,tb->ta", inverse, arms["lead"] * linked) / scale
    size = arms["size"] * linked
    level = (arms["total"] * linked - size * effect).sum(axis=1) / np.maximum(size.sum(axis=1), 1e-300)

    # The variance of an arm's lead over the average, scaled so that two arms' add up to that of their gap.
    # The average leans on the arms that ran most, so an arm that went on alone stays well known.
    whole = np.maximum(size.sum(axis=1, keepdims=True), 1e-300)
    weight, shared = size / whole, arms["shared"] * linked
    pull = np.einsum("tab,tb->ta", inverse, weight)
    apart = own - 2 * pull + (pull * weight).sum(axis=1, keepdims=True)
    compared = scale * (1 - weight) / np.maximum(apart, 1e-100)
    mean, plain = level.reshape(tests, 1) + effect, arms["total"] / np.maximum(arms["size"], 1e-300)
    if changing:
        # A move while an arm ran alone may be its own, so it is not passed on to the arms that were resting.
        mean += (1 - shared.sum(axis=1, keepdims=True) / whole) * (plain - mean)
    size = np.where(shared > 0, np.minimum(size, compared), arms["size"])
    return size, np.where(linked, mean, plain), linked


@kernel
def _noise(settings: Record, sums: Sums, levels_matter: bool, variance: Floats, calm: Floats) -> None:
    given, df = settings[0], np.zeros(len(variance))
    changing = given["hazard"] > 0
    for i in range(len(sums.clocks)):
        places = range(sums.starts[i], sums.starts[i + 1])
        arms = sums.arms[places.start : places.stop]
        size, total = arms["seen"].sum(), arms["seen_total"].sum()
        pooled = weight = all_df = known = swinging = 0.0
        for a in places:
            arm, usual = sums.arms[a], math.nan
            if size > 0 and not given["free_noise"]:
                # Midway between the arm's mean and the test's, since a few successes say little of either. An
                # unlucky arm is no quieter than the test, or it would be given up too soon.
                mean = arm["seen_total"] / arm["seen"] if arm["seen"] > 0 else total / size
                usual = max(textbook(size + size, total + size * mean, 0.0), textbook(size, total, 0.0))
            variance[a], df[a] = _noise_of(arm, usual, changing)
            if levels_matter:
                own, own_df = unit_noise(arm["own"], usual, changing)
                if own > variance[a]:
                    variance[a], df[a] = own, own_df
            if variance[a] >= 0 and arm["seen"] > 0:
                pooled += arm["seen"] * variance[a]
                swinging += arm["seen"] * unit_noise(arm["own"], usual, False)[0]
                weight += arm["seen"]
                all_df += df[a]
                known += 1
        # Only a textbook's variance shows for sure that there is nothing more.
        if swinging > 0 and not given["free_noise"]:
            calm[places.start : places.stop] = min(max(2 * pooled / swinging - 1, 0.0), 1.0)
        pooled = pooled / weight if pooled > 0 else math.nan
        # One arm's lead follows from the others', so it adds no degrees of freedom.
        factor = t_factor(_TELLING, all_df * (1 - 1 / max(known, 2.0)))
        for a in places:
            borrowed = _BORROWED / (_BORROWED + df[a])
            mine = variance[a] if variance[a] >= 0 and sums.arms[a]["seen"] > 0 else pooled
            variance[a] = factor * (mine + borrowed * (pooled - mine))


class Changes(NamedTuple):
    """By arm: when its mean changed, and what that was before and has been since; or NaN."""

    changed_at: Floats
    before: Floats
    since: Floats


def changes_of(learner: ArmLearner, sums: Sums, fall: Floats) -> Changes:
    """Uses up the marks of closed sums. What each arm's `fall` in returns explains is no change."""
    changes = Changes(*np.full((3, len(fall)), np.nan))
    if learner.hazard > 0:
        marks = sums.arms["change"]
        sizes = np.diff(marks["size"]).clip(0)
        usual = sums.arms["history"]["log_share"][:, None]
        move = np.divide(np.diff(marks["level"]), sizes, out=usual + 0 * sizes, where=sizes > 0) - usual
        marks["scale"][:, 1:] = np.cumsum(sizes * np.exp(-fall[:, None] * move), axis=1)
        marks["variance"], marks["level"] = marks["scale"], 0.0
        run = _find_changes.using(textbook=learner.measure.pooled_variance)
        run(settings_of(learner.measure), sums.arms, changes)
    return changes


@kernel
def _find_changes(settings: Record, arms: Record, out: Changes) -> None:
    counted = not settings[0]["free_noise"]
    for a, arm in enumerate(arms):
        change, floor = arm["change"], between_units(arm["own"]["units"])
        if counted and arm["seen"] > 0:
            floor = textbook(arm["seen"], arm["seen_total"], 0.0)
        find_change(change, Watching(floor if floor > 0 else 0.0, counted, False, False, 0.0, 0.0))
        k, last = int(change["since"]), int(change["last"])
        if k > 0:
            out.changed_at[a], out.before[a] = change["time"][k], change["before"]
            out.since[a] = mean_between(change, k, last)
