"""How to split the next batch of trials among many arms, for many tests at once.

The batch is handed out in slices, each to the arm with the highest Gittins index. A slice's results are not
in yet, but it will make its arm better known, which lowers that arm's index. With thin slices this is like
filling vessels: every arm with a share ends at one level of the index, and the rest began below that level.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import kernel, step
from bide.stopping.indices.leads import LOG_PULLS, log_leads
from bide.stopping.indices.shrinking import Beliefs, chances_of_best, shrink

# An arm can be tried on part of a batch, so an index that commits it to whole ones explores too little.
# One pull is therefore this part of a batch. In simulations, finer parts gained nothing more.
SLICES = 8
_PLAUSIBLE = 2.33  # standard errors: an arm's mean is lower than this one time in a hundred
_LEAST_NOISE = 1e-6  # of the lift. It stands in for no noise at all, which would divide by zero.
_HALVINGS = 40  # of the range in which the level lies


class Arms(NamedTuple):
    """The arms of many tests, end to end. Test k has those from starts[k] up to starts[k + 1]."""

    starts: Ints
    size: Floats  # trials so far, which may be none
    total: Floats
    variance: Floats  # of one trial, needed for arms with no trials too


class Terms(NamedTuple):
    """Each number is one for all tests, or an array with one for each."""

    lift: ArrayLike  # the SD of the arms' means about their test's average, in the measure's units; above 0
    review: ArrayLike  # trials until the next review
    horizon: ArrayLike  # trials over which a payoff's weight falls by a factor of e
    safe: ArrayLike | None = None  # a known payoff of one trial
    lower_is_better: bool = False


class Allocation(NamedTuple):
    """By arm. A test with no trials at all is split evenly, and has NaN estimates, errors and indices."""

    estimate: Floats
    standard_error: Floats
    best: Floats  # the chance of being the best of the arms, leaving the safe payoff aside
    index: Floats  # type: ignore[assignment]  # the sure payoff a trial that is worth as much as the arm
    share: Floats  # of the next batch. What a test's arms leave goes to the safe payoff.
    drop: Bools


class Split(NamedTuple):
    """The part of an allocation that a simulation needs. Higher is better in it, whatever the terms."""

    beliefs: Beliefs
    index: Floats  # type: ignore[assignment]
    share: Floats


class _Bids(NamedTuple):
    """With a share x of the batch, an arm's index is mean + noise g(pulls + SLICES x)."""

    mean: Floats
    noise: Floats  # the standard error of one pull's average
    pulls: Floats  # how many would teach as much as is known


def allocate(arms: Arms, terms: Terms) -> Allocation:
    """Each arm's standing, and its share of the next batch."""
    beliefs, index, share = split(arms, terms)
    test = _tests(arms)
    # An arm gets trials again only if every other index falls below its own, and no index is below its mean.
    floor = _safe(arms, terms)
    np.maximum.at(floor, test, beliefs.mean - _PLAUSIBLE * beliefs.sd)
    unknown = np.where(_tried(arms)[test], 0.0, np.nan)
    return Allocation(
        estimate=_sign(terms) * beliefs.mean + unknown,
        standard_error=beliefs.sd + unknown,
        best=chances_of_best(arms.starts, beliefs),
        index=_sign(terms) * index + unknown,
        share=share,
        drop=(index < floor[test]) & (share == 0),
    )


def split(arms: Arms, terms: Terms) -> Split:
    test = _tests(arms)
    lift = _by_test(arms, terms.lift)[test]
    pull = _by_test(arms, terms.review) / SLICES
    variance = np.maximum(arms.variance, (_LEAST_NOISE * lift) ** 2)
    beliefs = shrink(test, arms.size, _sign(terms) * arms.total, variance, lift)
    noise = np.sqrt(variance / pull[test])
    bids = _Bids(beliefs.mean, noise, (noise / beliefs.sd) ** 2)
    leads, row = log_leads(_by_test(arms, terms.horizon) / pull)
    result = Split(beliefs, index=np.empty(len(test)), share=np.empty(len(test)))
    _split_all(readonly(arms.starts, np.int64), bids, _safe(arms, terms), LOG_PULLS, leads, row, result)
    untried = ~_tried(arms)[test]
    result.share[untried] = 1 / np.diff(arms.starts)[test[untried]]
    return result


def _tests(arms: Arms) -> Ints:
    return np.repeat(np.arange(len(arms.starts) - 1), np.diff(arms.starts))


def _by_test(arms: Arms, value: ArrayLike) -> Floats:
    return np.broadcast_to(np.asarray(value, float), len(arms.starts) - 1)


def _tried(arms: Arms) -> Bools:
    return np.bincount(_tests(arms), arms.size, len(arms.starts) - 1) > 0


def _sign(terms: Terms) -> float:
    return -1.0 if terms.lower_is_better else 1.0


def _safe(arms: Arms, terms: Terms) -> Floats:
    """By test, with higher better. It cannot be compared with arms about which nothing is known."""
    safe = -np.inf if terms.safe is None else _sign(terms) * _by_test(arms, terms.safe)
    return np.where(_tried(arms), safe, -np.inf)


@kernel
def _split_all(
    starts: Ints, bids: _Bids, safe: Floats, log_n: Floats, leads: Floats, row: Ints, out: Split
) -> None:
    for test in range(len(starts) - 1):
        arms = slice(starts[test], starts[test + 1])
        log_g = leads[row[test]]
        for i in range(arms.start, arms.stop):
            lead = math.exp(_look_up(math.log(bids.pulls[i]), log_n, log_g))
            out.index[i] = bids.mean[i] + bids.noise[i] * lead
        if arms.stop > arms.start:
            own = _Bids(bids.mean[arms], bids.noise[arms], bids.pulls[arms])
            out.share[arms] = _fill(own, out.index[arms], safe[test], log_g[::-1], log_n[::-1])


@step
def _fill(bids: _Bids, index: Floats, safe: float, log_g: Floats, log_n: Floats) -> Floats:
    """One test's shares. The level lies between `low`, where the arms want too much, and `high`."""
    low = max(bids.mean.max(), safe)
    high = index.max()
    too_much, too_little, wanted = np.zeros(len(index)), np.zeros(len(index)), np.zeros(len(index))
    _want(bids, index, low, log_g, log_n, too_much)
    for _ in range(_HALVINGS):
        if too_much.sum() <= 1:
            return too_much
        level = (low + high) / 2
        _want(bids, index, level, log_g, log_n, wanted)
        if wanted.sum() >= 1:
            low = level
            too_much, wanted = wanted, too_much
        else:
            high = level
            too_little, wanted = wanted, too_little
    gap = too_much - too_little
    filled: Floats = too_little + gap * (1 - too_little.sum()) / gap.sum()
    return filled


@step
def _want(bids: _Bids, index: Floats, level: float, log_g: Floats, log_n: Floats, share: Floats) -> None:
    """The share that brings each arm's index down to `level`, or the whole batch if none does."""
    for i in range(len(index)):
        if bids.mean[i] >= level:
            share[i] = 1.0
        elif index[i] <= level:
            share[i] = 0.0
        else:
            n = math.exp(_look_up(math.log((level - bids.mean[i]) / bids.noise[i]), log_g, log_n))
            share[i] = min(max(n - bids.pulls[i], 0.0) / SLICES, 1.0)


@step
def _look_up(x: float, xs: Floats, ys: Floats) -> float:
    """Linear interpolation in rising `xs`. Numba's `np.interp` is too slow for one number at a time."""
    k = min(max(int(np.searchsorted(xs, x)), 1), len(xs) - 1)
    return float(ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1]))
