"""How to split the next batch of trials among many arms, for many tests at once.

The batch is handed out in slices, each to the arm with the highest Gittins index. A slice's results are not
in yet, but it will make its arm better known, which lowers that arm's index. With thin slices this is like
filling vessels: every arm with a share ends at one level of the index, and the rest began below that level.

The indices come from a table. A pull is a fixed number of trials, and the standard error of its average is
the unit. A normal arm known as well as from n pulls then has the index mean + g(n), where the lead g depends
on nothing else but the horizon.

An arm's mean is mu + N(0, lift^2), and nothing is assumed about mu. Given mu the arms are independent, and
each is shrunk toward it by B = 1 / (1 + lift^2 size / variance). An arm with no trials has B = 1.

Where returns fall with size, an arm's mean at a share x of the batch is its mean at an even share times
(arms x)^-fall. What its last trial pays is (1 - fall) times that, and is what the shares make level.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import kernel, step
from bide.stopping.normal_walk import solve_walk, strides

LOG_PULLS = readonly(np.arange(-40, 60, 0.25))  # the values of ln n at which g is tabled
# The recursion moves a whole pull at a time, so each n below 1 needs a pass of its own.
_FRACTIONS = (0.002, 0.03, 0.15, 0.45)
_FINENESS = 0.02  # of the recursion's strides. With it the table is good to 2%.
_FORGOTTEN = 4.5  # horizons, after which what happens no longer moves an index
_SETTLED = 50  # horizons' worth of data, after which g falls as 1/n
_DOUBLINGS = (-2, 24)  # the shortest and longest horizons that are told apart, as powers of two pulls

_NODES, _WEIGHTS = (tuple(x.tolist()) for x in np.polynomial.legendre.leggauss(4))
# Gauss's rule for a standard normal. Three points do, since mu moves all the arms in nearly the same way.
_AVERAGES = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
_REACH = 4.5  # standard deviations, beyond which an arm's mean is taken never to lie
# How surprising the arms' scatter is, as a normal score, where the lift begins to give way and where it has.
_DOUBTED, _REFUTED = 3.0, 4.5
_ROUNDS = 30  # of the search for a spread, each of which takes it most of the remaining way

# An arm can be tried on part of a batch, so an index that commits it to whole ones explores too little.
# One pull is therefore this part of a batch. In simulations, finer parts gained nothing more.
SLICES = 8
_PLAUSIBLE = 2.33  # standard errors: an arm's mean is lower than this one time in a hundred
_LEAST_NOISE = 1e-6  # of the lift. It stands in for no noise at all, which would divide by zero.
_LEAST_SHARE = 0.01  # of an even one. Falling returns give every arm something, but less is not worth it.
_HALVINGS = 40  # of the range in which the level lies


def log_leads(horizons: Floats) -> tuple[Floats, Ints]:
    """Rows of ln g, and which row serves each horizon. Horizons are in pulls."""
    doublings, row = np.unique(np.clip(np.log2(horizons), *_DOUBLINGS), return_inverse=True)
    table = np.empty((len(doublings), len(LOG_PULLS)))
    for i, exact in enumerate(doublings):
        below = math.floor(exact)
        table[i] = _solved(below) + (exact - below) * (_solved(below + 1) - _solved(below))
    return table, row


@cache
def _solved(doublings: int) -> Floats:
    horizon, passes = 2.0**doublings, []
    for first, last in (*((n, n) for n in _FRACTIONS), (1, _SETTLED * (horizon + 1))):
        n = strides(first, last + _FORGOTTEN * horizon + 12, 1 / horizon, _FINENESS)
        walk = solve_walk(n, 1 / horizon, 1.0, detail=False)
        passes.append(np.array([walk.n, -walk.lower])[:, walk.n <= last])
    log_n, log_g = np.log(np.hstack(passes))
    # Below the first n, the lead is a fixed number of the arm's own standard errors, 1/sqrt(n).
    before = np.maximum(log_n[0] - LOG_PULLS, 0)
    after = np.maximum(LOG_PULLS - log_n[-1], 0)
    return np.interp(LOG_PULLS, log_n, log_g) + before / 2 - after


class Beliefs(NamedTuple):
    """An arm's mean is `mean` + `own` Z + `shared` W, with Z and W standard normal. A test has one W."""

    mean: Floats
    own: Floats
    shared: Floats

    @property
    def sd(self) -> Floats:
        return np.hypot(self.own, self.shared)


def shrink(test: Ints, size: Floats, total: Floats, variance: Floats, lift: Floats) -> Beliefs:
    """All by arm, with `test` the number of its test. In a test with no trials, the arms lie around zero."""
    B = variance / (variance + lift**2 * size)
    weight = B / variance  # of one trial, in the estimate of mu
    precision = np.bincount(test, weight * size)[test]
    mu_variance = np.divide(1, precision, out=np.zeros(len(test)), where=precision > 0)
    mu = np.bincount(test, weight * total)[test] * mu_variance
    return Beliefs(B * mu + lift**2 * weight * total, lift * np.sqrt(B), B * np.sqrt(mu_variance))


def widened(test: Ints, size: Floats, total: Floats, variance: Floats, lift: Floats) -> Floats:
    """Each test's `lift`, or where its arms lie far wider apart than that allows, the spread they show."""
    mean = total / np.maximum(size, 1e-300)
    df = np.maximum(np.bincount(test, size > 0) - 1, 1)

    def scatter(spread: Floats) -> Floats:
        """Cochran's Q over its degrees of freedom, which is about 1 if the spread is right."""
        weight = size / np.maximum(variance + spread[test] ** 2 * size, 1e-300)
        mu = np.bincount(test, weight * mean) / np.maximum(np.bincount(test, weight), 1e-300)
        return np.bincount(test, weight * (mean - mu[test]) ** 2) / df

    surprise = (np.cbrt(scatter(lift)) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df)  # Wilson and Hilferty's score
    belief = np.clip((surprise - _DOUBTED) / (_REFUTED - _DOUBTED), 0, 1)
    shown = lift
    for _ in range(_ROUNDS if belief.any() else 0):
        shown = shown * np.sqrt(np.maximum(scatter(shown), 1))
    return lift * (shown / lift) ** belief


@kernel
def chances_of_best(starts: Ints, beliefs: Beliefs) -> Floats:
    """The chance that each arm has the highest mean in its test. Good to about 0.005."""
    best = np.zeros(len(beliefs.mean))
    for test in range(len(starts) - 1):
        arms = slice(starts[test], starts[test + 1])
        if arms.stop > arms.start:
            centred = beliefs.mean[arms] - beliefs.mean[arms].max()
            for W, weight in _AVERAGES:
                _add_chances(centred + W * beliefs.shared[arms], beliefs.own[arms], weight, best[arms])
            best[arms] /= best[arms].sum()
    return best


@step
def _add_chances(mean: Floats, sd: Floats, weight: float, best: Floats) -> None:
    """For independent arms: integrate an arm's density at x times the chance that the rest are lower."""
    hazard = np.empty(len(mean))
    left = (mean - _REACH * sd).max()
    # The highest of many arms is known more sharply than any one of them.
    span = 4 / math.sqrt(1 + math.log(len(mean)))
    while True:
        # A panel is as narrow as the sharpest arm that still reaches it.
        width = math.inf
        for i in range(len(mean)):
            if mean[i] + _REACH * sd[i] > left and left + span * sd[i] > left:
                width = min(width, span * sd[i])
        if width == math.inf:
            return
        for k in range(len(_NODES)):
            x = left + width * (1 + _NODES[k]) / 2
            all_lower = 1.0
            for i in range(len(mean)):
                z = (x - mean[i]) / sd[i]
                hazard[i] = 0.0
                if z < _REACH:
                    lower = 0.5 * math.erfc(-z / math.sqrt(2))
                    hazard[i] = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * sd[i] * lower)
                    all_lower *= lower
            for i in range(len(mean)):
                best[i] += weight * _WEIGHTS[k] * width / 2 * all_lower * hazard[i]
        left += width


class ArmTotals(NamedTuple):
    """The arms of many tests, end to end. Test k has those from starts[k] up to starts[k + 1]."""

    starts: Ints
    size: Floats  # trials so far, which may be none
    total: Floats
    variance: Floats  # of one trial, needed for arms with no trials too
    most: Floats | float = 1.0  # the largest share that it may get. A test's must add up to 1 or more.


class SplitTerms(NamedTuple):
    """Each number is one for all tests, or an array with one for each."""

    lift: ArrayLike  # the SD of the arms' means about their test's average, in the measure's units; above 0
    review: ArrayLike  # trials until the next review
    horizon: ArrayLike  # trials over which a payoff's weight falls by a factor of e
    safe: ArrayLike | None = None  # a known payoff of one trial
    lower_is_better: bool = False
    fall: ArrayLike = 0.0  # of returns with size. The arms' totals are then as at an even share.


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
    most: Floats
    fall: Floats


def allocate(arms: ArmTotals, terms: SplitTerms) -> Allocation:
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
        best=chances_of_best(readonly(arms.starts, np.int64), beliefs),
        index=_sign(terms) * index + unknown,
        share=share,
        drop=(index < floor[test]) & (share == 0),
    )


def split(arms: ArmTotals, terms: SplitTerms) -> Split:
    test = _tests(arms)
    lift = _by_test(arms, terms.lift)[test]
    pull = _by_test(arms, terms.review) / SLICES
    variance = np.maximum(arms.variance, (_LEAST_NOISE * lift) ** 2)
    beliefs = shrink(test, arms.size, _sign(terms) * arms.total, variance, lift)
    noise = np.sqrt(variance / pull[test])
    fall = _by_test(arms, terms.fall)
    bids = _Bids(beliefs.mean, noise, (noise / beliefs.sd) ** 2, arms.most * np.ones(len(test)), fall[test])
    leads, row = log_leads(_by_test(arms, terms.horizon) / pull)
    result = Split(beliefs, index=np.empty(len(test)), share=np.empty(len(test)))
    _split_all(readonly(arms.starts, np.int64), bids, _safe(arms, terms) / (1 - fall), leads, row, result)
    untried = ~_tried(arms)[test]
    result.share[untried] = 1 / np.diff(arms.starts)[test[untried]]
    return result


def _tests(arms: ArmTotals) -> Ints:
    return np.repeat(np.arange(len(arms.starts) - 1), np.diff(arms.starts))


def _by_test(arms: ArmTotals, value: ArrayLike) -> Floats:
    return np.broadcast_to(np.asarray(value, float), len(arms.starts) - 1)


def _tried(arms: ArmTotals) -> Bools:
    return np.bincount(_tests(arms), arms.size, len(arms.starts) - 1) > 0


def _sign(terms: SplitTerms) -> float:
    return -1.0 if terms.lower_is_better else 1.0


def _safe(arms: ArmTotals, terms: SplitTerms) -> Floats:
    """By test, with higher better. It cannot be compared with arms about which nothing is known."""
    safe = -np.inf if terms.safe is None else _sign(terms) * _by_test(arms, terms.safe)
    return np.where(_tried(arms), safe, -np.inf)


@kernel
def _split_all(starts: Ints, bids: _Bids, safe: Floats, leads: Floats, row: Ints, out: Split) -> None:
    for test in range(len(starts) - 1):
        arms = slice(starts[test], starts[test + 1])
        log_g = leads[row[test]]
        for i in range(arms.start, arms.stop):
            lead = math.exp(_look_up(math.log(bids.pulls[i]), LOG_PULLS, log_g))
            out.index[i] = bids.mean[i] + bids.noise[i] * lead
        if arms.stop > arms.start:
            own = _Bids(bids.mean[arms], bids.noise[arms], bids.pulls[arms], bids.most[arms], bids.fall[arms])
            out.share[arms] = _fill(own, out.index[arms], safe[test], log_g[::-1], LOG_PULLS[::-1])


@step
def _fill(bids: _Bids, index: Floats, safe: float, log_g: Floats, log_n: Floats) -> Floats:
    """One test's shares. The level lies between `low`, where the arms want too much, and `high`."""
    reach = len(index) * np.abs(index).max() if bids.fall[0] else 0.0  # the most that a share moves a mean
    low = max((bids.mean.max() if bids.most.min() >= 1 else bids.mean.min()) - reach, safe)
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
    return too_little + gap * (1 - too_little.sum()) / gap.sum()


@step
def _want(bids: _Bids, index: Floats, level: float, log_g: Floats, log_n: Floats, share: Floats) -> None:
    """The share that brings each arm's index down to `level`, or the most that it may get if none does."""
    for i in range(len(index)):
        share[i] = _paying(bids.mean[i], level, bids.fall[i], len(index))
        if bids.mean[i] < level < index[i]:
            n = math.exp(_look_up(math.log((level - bids.mean[i]) / bids.noise[i]), log_g, log_n))
            hopeful = _paying(index[i], level, bids.fall[i], len(index))
            share[i] = max(share[i], min((n - bids.pulls[i]) / SLICES, hopeful))
        share[i] = min(share[i], bids.most[i])


@step
def _paying(mean: float, level: float, fall: float, arms: int) -> float:
    """The largest share at which an arm, whose `mean` is that at an even share, still pays the `level`."""
    if not (mean * fall > 0 and level * fall > 0):
        return 1.0 if mean >= level else 0.0
    share = math.exp(min(math.log(mean / level) / fall - math.log(arms), 0.0))
    return share if share >= _LEAST_SHARE / arms else 0.0


@step
def _look_up(x: float, xs: Floats, ys: Floats) -> float:
    """Linear interpolation in rising `xs`. Numba's `np.interp` is too slow for one number at a time."""
    k = min(max(int(np.searchsorted(xs, x)), 1), len(xs) - 1)
    return float(ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1]))
