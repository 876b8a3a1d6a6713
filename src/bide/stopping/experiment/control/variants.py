"""Several variants against one control, as one decision.

Each variant comes with its own verdict. The leader is the one with the largest expected gain among those
still running. Telling it from a rival is a test of its own, about their difference, with edges from the same
costs. A rival beyond the edge is stopped, and the leader is adopted only when no rival is left.

Variant i shows x_i = gain_i + u + e_i, where u is the control's luck, which they all share. Given u the
gains are independent, so a variant's chance of being the best arm is a double integral: over u, and over
the best arm's gain t > 0.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, kernel, record, step
from bide._threads import in_chunks
from bide.stopping.experiment.control.decider import EffectDecider, estimate_of
from bide.stopping.experiment.effect import edges_at
from bide.stopping.experiment.priors.prior import Estimate, Prior, lift_over_scale
from bide.stopping.experiment.priors.student import StudentPrior
from bide.stopping.grids import alike

_REACH = 4.5  # standard deviations, past which a normal curve adds nothing that shows
_FINENESS = 0.3  # a cell's width over that of the curves near it: chances are then good to about 0.003
_MOST_LUCKS = 200  # values of u; only a control with a thousandth of the traffic needs more
_CHUNK = 500  # experiments

_LOPSIDED = 0.001  # the least part of an estimate's variance that either arm is given
_UNKNOWN = 1e3  # of `lift`: a standard error that teaches nothing
_RUNG = 3.0  # the ratio between the costs of waiting that are solved for
_HASTY = 30.0  # a review that costs this many times the stake is never worth waiting for


# How a variant stands. `shared` is the control's part of its variance, `odds` its size over the control's.
# It has its own `verdict`, and may take part (`counts`), be `ready` to be compared, and be `safe` to adopt.
# It ran from the time `began` until `ended`, and has been `withdrawn` if that is long past. While it runs, it
# has a `baseline`: its control's mean.
STANDING = record(
    *("observed", "variance", "shared", "reviews", "review", "ship", "run", "due", "odds"),
    *("verdict", "counts", "ready", "safe", "began", "ended", "withdrawn", "baseline"),
)


class Gains(NamedTuple):
    """The variants of many experiments, end to end from `starts`.

    Attributes:
        own: The variance of e.
        shared: The variance of u, for each experiment.
        luck: Roughly what u was, for each experiment, and `mean` roughly each gain. They place the grids.
    """

    starts: Ints
    observed: Floats
    own: Floats
    mean: Floats
    shared: Floats
    luck: Floats


@kernel
def _integrate(gains: Gains, scale: float, tails: float, out: Floats, first: int, stop: int) -> None:
    for e in range(first, stop):
        a, b = gains.starts[e], gains.starts[e + 1]
        x, own, shared = gains.observed[a:b], gains.own[a:b], gains.shared[e]
        t, log_mass = _cells(x, gains.mean[a:b], own, shared, scale)
        if tails < math.inf:
            log_mass -= (tails + 1) / 2 * np.log1p((t / scale) ** 2 / tails)
        else:
            log_mass -= 0.5 * (t / scale) ** 2
        low = min(gains.luck[e], 0.0) - _REACH * math.sqrt(shared)
        high = max(gains.luck[e], 0.0) + _REACH * math.sqrt(shared)
        narrowest = 1 / math.sqrt(1 / shared + (1 / own).sum())  # that u's posterior can be
        lucks = np.linspace(low, high, int(min((high - low) / (1.2 * narrowest) + 2, _MOST_LUCKS)))
        log_weights = -0.5 * lucks**2 / shared
        chances, mass = np.zeros((len(lucks), b - a)), np.empty((b - a, len(t)))
        for k in range(len(lucks)):
            for i in range(b - a):
                log_weights[k] += _posterior(t, log_mass, x[i] - lucks[k], own[i], mass[i])
            _race(t, mass, chances[k])
        weights = np.exp(log_weights - log_weights.max())
        for i in range(b - a):
            out[a + i] = (weights * chances[:, i]).sum() / weights.sum()


@step
def _cells(x: Floats, mean: Floats, own: Floats, shared: float, scale: float) -> tuple[Floats, Floats]:
    """Cells of gain, narrow near zero and wherever a gain may lie: their middles and log widths."""
    sd, reach = np.sqrt(own), _REACH * np.sqrt(own + shared)
    bounds = [0.0]
    for way in (-1.0, 1.0):
        at, end = 0.0, (np.maximum(way * x, way * mean) + reach).max()
        while at == 0 or at < end:
            width = (scale + at) / 2
            for i in range(len(x)):
                away = min(abs(way * at - x[i]), abs(way * at - mean[i]))
                width = min(width, sd[i] + max(away - reach[i] / 2, 0.0) / 2)
            at += max(_FINENESS * width, 1e-14 * at)
            bounds.append(way * at)
    ends = np.array(bounds)
    below = (ends < 0).sum()
    ends = np.concatenate((ends[below::-1], ends[below + 1 :]))
    return (ends[1:] + ends[:-1]) / 2, np.log(ends[1:] - ends[:-1])


@step
def _posterior(t: Floats, log_mass: Floats, x: float, variance: float, mass: Floats) -> float:
    """Write each cell's chance after the estimate x, and return the log of how likely x was."""
    peak, total = -math.inf, 0.0
    for j in range(len(t)):
        mass[j] = log_mass[j] - (t[j] - x) ** 2 * (0.5 / variance)
        peak = max(peak, mass[j])
    for j in range(len(t)):
        mass[j] = math.exp(mass[j] - peak) if mass[j] > peak - 14 else 0.0
        total += mass[j]
    mass *= 1 / total
    return peak + math.log(total)


@step
def _race(t: Floats, mass: Floats, chances: Floats) -> None:
    """The chance that the largest gain is in a cell is shared out by how likely each is to be on top."""
    below, claims, before = np.zeros(len(mass)), np.zeros(len(mass)), 0.0
    for j in range(len(t)):
        after, claimed = 1.0, 1e-300
        for i in range(len(mass)):
            claims[i] = mass[i, j] / (below[i] + mass[i, j] / 2 + 1e-300)
            claimed += claims[i]
            below[i] += mass[i, j]
            after *= below[i]
        if t[j] > 0:
            for i in range(len(mass)):
                chances[i] += (after - before) / claimed * claims[i]
        before = after


def standing_of(decider: EffectDecider, beliefs: Record, review: Floats) -> Record:
    """What the comparison needs of each belief."""
    gain, lift = estimate_of(beliefs, review, decider.sign), decider.prior.lift
    known, costs = np.isfinite(gain.variance), decider.costs(beliefs, review)
    with np.errstate(all="ignore"):
        whole = beliefs["observed_variance"] * beliefs["kept"] * beliefs["unit"] ** 2
        shared = np.where(known, np.nan_to_num(beliefs["baseline_variance"] / whole, nan=0.5), 0.0)
    standing = np.zeros(len(beliefs), STANDING)
    standing["observed"], standing["reviews"] = gain.observed, gain.reviews
    standing["variance"] = np.where(known, gain.variance, (_UNKNOWN * lift) ** 2)
    standing["shared"] = np.clip(shared, _LOPSIDED, 1 - _LOPSIDED)
    standing["ship"], standing["run"] = costs.ship, costs.run
    standing["review"], standing["due"] = review, decider.due(beliefs)
    standing["odds"] = odds_of(beliefs)
    return standing


def odds_of(beliefs: Record) -> Floats:
    """The treatment's size over the control's, or 0."""
    return beliefs["treatment_size"] / np.where(beliefs["control_size"] > 0, beliefs["control_size"], np.inf)


class Contest(NamedTuple):
    """Variants of many experiments, end to end from `starts`, with a normal curve for each one's gain.

    Attributes:
        owner: Each variant's experiment.
        mean: Of the gain, given every variant's rows.
        variance: Of the gain, if the control's luck were known.
        trust: The weight of a variant's estimate in its mean, against the prior.
        luck_variance: What is left of the control's, for each experiment.
    """

    standing: Record
    gains: Gains
    owner: Ints
    variance: Floats
    trust: Floats
    luck_variance: Floats

    @classmethod
    def of(cls, standing: Record, experiments: Ints, prior: Prior) -> "Contest":
        """`experiments` has a number for each variant, in order."""
        new = np.diff(experiments, prepend=-1) != 0
        first, owner = np.flatnonzero(new), np.cumsum(new) - 1
        x, v = standing["observed"], standing["variance"]
        # A late variant shares only the later control rows, which makes the covariance the smaller part.
        shared = np.minimum.reduceat(v * standing["shared"], first) * _overlap(standing, first)
        own = v - shared[owner]
        # Under fat tails, each gain takes the normal prior that pulls its estimate in by as much.
        size = np.maximum(np.abs(x), 0.01 * np.sqrt(v))
        kept = np.clip(prior.mean(Estimate(size, v, standing["reviews"])) / size, 1e-12, 1 - 1e-12)
        spread = v * kept / (1 - kept)
        luck_variance = 1 / (1 / shared + np.add.reduceat(1 / (spread + own), first))
        luck = luck_variance * np.add.reduceat(x / (spread + own), first)
        trust = spread / (spread + own)
        gains = Gains(np.r_[first, len(x)], x, own, trust * (x - luck[owner]), shared, luck)
        return cls(standing, gains, owner, trust * own, trust, luck_variance)

    def best(self, prior: Prior) -> Floats:
        """Each one's chance of being the best arm. What an experiment's lack of 1 is its control's."""
        tails = float(prior.tails) if isinstance(prior, StudentPrior) else math.inf
        scale = prior.lift / (lift_over_scale(tails) if tails < math.inf else 1.0)
        gains, out = Gains._make(readonly(x, x.dtype) for x in self.gains), np.zeros(len(self.owner))
        in_chunks(partial(_integrate, gains, scale, tails, out), len(gains.shared), _CHUNK, "Comparing")
        return out

    def leaders(self, among: Bools) -> Ints:
        """For each variant, its experiment's leader among these. If there is none, any."""
        score, first = np.where(among, self.gains.mean, -np.inf), self.gains.starts[:-1]
        top = score == np.maximum.reduceat(score, first)[self.owner]
        return np.minimum.reduceat(np.where(top, np.arange(len(top)), len(top)), first)[self.owner]

    def verdicts(self, decider: EffectDecider) -> Floats:
        """Only a variant that is `ready` is compared, and only one that is `safe` to adopt beats another.

        No more will be learnt of one that was `withdrawn`, so it is stopped if it trails at all.
        """
        alone, ready = self.standing["verdict"], self.standing["ready"] > 0
        running = alone >= 0
        able = running & ready & (self.standing["safe"] > 0)
        leader = self.leaders(able)
        leads = able & (leader == np.arange(len(leader)))
        compared = ready | (self.standing["withdrawn"] > 0)
        rivals = np.flatnonzero(running & compared & able[leader] & ~leads)
        ahead = self.gains.mean[leader[rivals]] - self.gains.mean[rivals]
        running[rivals] = ahead < self._edges(decider, leader[rivals], rivals, running)
        # A deadline leaves no time for rivals.
        running &= leads | ~(able & (self.standing["due"] > 0))[leader]
        last = leads & (self._total(running) == 1)
        return np.where(running, alone * last, -1.0)

    def _edges(self, decider: EffectDecider, a: Ints, b: Ints, running: Bools) -> Floats:
        """How far a must lead b for more waiting not to be worth its cost."""
        standing, mean = self.standing, self.gains.mean
        unshared = (self.trust[a] - self.trust[b]) ** 2 * self.luck_variance[self.owner[a]]
        P = self.variance[a] + self.variance[b] + unshared
        noise = self.gains.own * standing["reviews"]  # of one review
        n = np.maximum((noise[a] + noise[b]) / P, 1e-4)
        # While the two are told apart, the control's traffic goes without their gain.
        control = 1 / (1 + self._total(running * standing["shared"] / (1 - standing["shared"])))
        forgone = control[a] * np.maximum((mean[a] + mean[b]) / 2 - standing["ship"][a], 0)
        edges, review = np.zeros(len(a)), standing["review"][a]
        for rows in alike(review):
            rate = float(f"{review[rows[0]] / decider.lasts:.3g}")
            edges[rows] = _edge(n[rows], P[rows], forgone[rows] + standing["run"][a[rows]], rate)
        return np.where(standing["due"][b] + standing["withdrawn"][b] > 0, 0.0, edges)

    def _total(self, amounts: Floats | Bools) -> Floats:
        """For each variant, the sum over its experiment."""
        return np.bincount(self.owner, amounts).astype(float)[self.owner]


def _overlap(standing: Record, first: Ints) -> Floats:
    """The share of the shortest run in which all ran. Variants that never met share none of the luck."""
    began, ended = standing["began"], standing["ended"]
    common = np.minimum.reduceat(ended, first) - np.maximum.reduceat(began, first)
    shortest = np.minimum.reduceat(ended - began, first)
    return np.divide(common, shortest, out=np.ones(len(first)), where=shortest > 0).clip(_LOPSIDED, 1)


def _edge(n: Floats, P: Floats, cost: Floats, rate: float) -> Floats:
    """The edge of an even test whose running loses `cost`, as a steady gain.

    At an edge b, waiting already forgoes b / 2. The cost counts as the steeper discount that would lose as
    much there, so climb through discounts until one does.
    """
    usual = odds = math.expm1(rate)
    found, rows = np.zeros(len(n)), np.arange(len(n))
    edge, short = edges_at(n, P, rate, 0.5)[1], cost + 1e-300
    while len(rows) and odds < _HASTY:
        odds *= _RUNG
        nearer = edges_at(n[rows], P[rows], math.log1p(odds), 0.5)[1]
        left = cost[rows] - (odds / usual - 1) * nearer / 2
        done = left <= 0
        found[rows[done]] = edge[done] + (nearer - edge)[done] * short[done] / (short - left)[done]
        rows, edge, short = rows[~done], nearer[~done], left[~done]
    return found
