"""From a test's sums to what each arm would have shown, had all run side by side throughout."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats
from bide._jit import Record, kernel, step
from bide.stopping.experiment.arms.sums import ArmLearner, Sums, noise_of, textbook
from bide.stopping.experiment.noise import unit_noise
from bide.stopping.experiment.rows import settings_of
from bide.stopping.experiment.weighing import doubt_at

_RIDGE = 1e-12  # of a test's information: enough to invert the matrix, and too little to move an estimate
_BORROWED = 30.0  # degrees of freedom that an arm's noise takes from the others', lest a quiet start fool it
_TELLING = 2.0  # standard errors: about where an arm is dropped, so where doubt about the noise matters
_SWING = 0.25  # of a mean: how far a level is taken to move between periods that no arm connects
_CLEARLY = 2.5  # standard errors of a recent gap. An equal arm gets so far ahead under one time in a hundred.
_HISTORY = 10  # periods. With fewer, the recent ones are most of the evidence anyway.


class Evidence(NamedTuple):
    """For each arm: the size and total that say as much as its rows, and the variance of one unit.

    The variance is NaN if nothing shows it yet. An arm is `apart` if it ran, but never beside the rest.
    """

    size: Floats
    total: Floats
    variance: Floats
    apart: Bools


def evidence_of(learner: ArmLearner, sums: Sums, levels_matter: bool) -> Evidence:
    """From closed sums. Where `levels_matter`, as against a fixed payoff, shared swings are noise too."""
    counts = np.diff(sums.starts)
    size, mean, variance = np.zeros((3, len(sums.arms)))
    linked = np.zeros(len(sums.arms), bool)
    for count in np.unique(counts):
        at = sums.starts[:-1][counts == count, None] + np.arange(count)
        arms = {name: sums.arms[name][at] for name in ("size", "total", "lead", "shared", "met")}
        size[at], mean[at], linked[at] = _side_by_side(arms, sums.links[at, :count], learner.hazard > 0)
    measure, settings = learner.measure, settings_of(learner, learner.measure)
    _noise.using(textbook=measure.pooled_variance)(settings, sums, levels_matter, variance)
    # An arm that ran apart keeps its own mean, but however long it ran, its periods may have been unusual.
    apart = ~linked & (size > 0)
    known, firsts = size * linked, sums.starts[:-1]
    level = np.add.reduceat(known * mean, firsts) / np.maximum(np.add.reduceat(known, firsts), 1e-300)
    scale = np.maximum(np.abs(mean), np.repeat(np.abs(level), counts))
    swing = np.divide((_SWING * scale) ** 2, variance, out=np.zeros(len(size)), where=apart & (variance > 0))
    size /= 1 + size * swing
    return Evidence(size, size * np.clip(mean, measure.lowest, measure.highest), variance, apart)


def overtaken(learner: ArmLearner, sums: Sums, merit: Floats, sign: float) -> Bools:
    """For each arm, whether it has of late clearly beaten the arm of its test with the most `merit`."""
    arms = sums.arms
    # The noise is judged as if arms may change, or the change itself would pass for noise.
    variance = evidence_of(replace(learner, hazard=1.0), sums, False).variance
    test = np.repeat(np.arange(len(sums.clocks)), np.diff(sums.starts))
    leader = np.lexsort((-merit, test))[sums.starts[:-1]][test]
    size = np.maximum(arms["recent_size"], 1e-100)
    lead, doubt = sign * arms["recent_lead"] / size, variance * arms["recent_noise"] / size**2
    together = (arms["met"] == arms["met"][leader]) & (arms["met"] >= _HISTORY)
    found: Bools = together & (lead - lead[leader] > _CLEARLY * np.sqrt(doubt + doubt[leader]))
    return found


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
def _noise(settings: Record, sums: Sums, levels_matter: bool, variance: Floats) -> None:
    given, df = settings[0], np.zeros(len(variance))
    changing = given["hazard"] > 0
    for i in range(len(sums.clocks)):
        places = range(sums.starts[i], sums.starts[i + 1])
        size = total = 0.0
        for a in places:
            size += sums.arms[a]["seen"]
            total += sums.arms[a]["seen_total"]
        pooled = weight = all_df = known = 0.0
        for a in places:
            arm, usual = sums.arms[a], math.nan
            if size > 0 and not given["free_noise"]:
                # Midway between the arm's mean and the test's, since a few successes say little of either.
                usual = textbook(size + size, total + size * _mean(arm, total / size), 0.0)
            variance[a], df[a] = noise_of(arm, usual, changing)
            if levels_matter:
                own, own_df = unit_noise(arm["own"], usual, changing)
                if own > variance[a]:
                    variance[a], df[a] = own, own_df
            if variance[a] >= 0 and arm["seen"] > 0:
                pooled += arm["seen"] * variance[a]
                weight += arm["seen"]
                all_df += df[a]
                known += 1
        pooled = pooled / weight if pooled > 0 else math.nan
        # One arm's lead follows from the others', so it adds no degrees of freedom.
        doubt = doubt_at(_TELLING, all_df * (1 - 1 / max(known, 2.0)))
        for a in places:
            borrowed = _BORROWED / (_BORROWED + df[a])
            mine = variance[a] if variance[a] >= 0 and sums.arms[a]["seen"] > 0 else pooled
            variance[a] = doubt * (mine + borrowed * (pooled - mine))


@step
def _mean(arm: Record, otherwise: float) -> float:
    return float(arm["seen_total"] / arm["seen"]) if arm["seen"] > 0 else otherwise
