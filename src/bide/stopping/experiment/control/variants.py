"""Several variants against one control, as one decision.

Each variant comes with its own verdict. The leader is the one with the largest expected gain among those
still running. Telling it from a rival is a test of its own, about their difference, with edges from the same
costs. A rival beyond the edge is stopped, and the leader is adopted only when no rival is left.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record
from bide.stopping.experiment.control.best import Gains, chances_of_best
from bide.stopping.experiment.control.decider import EffectDecider, estimate_of
from bide.stopping.experiment.effect import edges_at
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.experiment.roles import alike
from bide.stopping.experiment.rows import floats

_LOPSIDED = 0.001  # the least part of an estimate's variance that either arm is given
_UNKNOWN = 1e3  # of `lift`: a standard error that teaches nothing
_RUNG = 3.0  # the ratio between the costs of waiting that are solved for
_HASTY = 30.0  # a review that costs this many times the stake is never worth waiting for


# How a variant stands. `shared` is the control's part of its variance, `odds` its size over the control's.
# It has its own `verdict`, and may take part (`counts`), be `ready` to be compared, and be `safe` to adopt.
STANDING = floats(
    *("observed", "variance", "shared", "reviews", "review", "ship", "run", "due", "odds"),
    *("verdict", "counts", "ready", "safe"),
)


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
    return np.asarray(
        beliefs["treatment_size"] / np.where(beliefs["control_size"] > 0, beliefs["control_size"], np.inf)
    )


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
        shared = np.minimum.reduceat(v * standing["shared"], first)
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
        return chances_of_best(self.gains, prior)

    def leaders(self, among: Bools) -> Ints:
        """For each variant, its experiment's leader among these. If there is none, any."""
        score, first = np.where(among, self.gains.mean, -np.inf), self.gains.starts[:-1]
        top = score == np.maximum.reduceat(score, first)[self.owner]
        return np.minimum.reduceat(np.where(top, np.arange(len(top)), len(top)), first)[self.owner]

    def verdicts(self, decider: EffectDecider) -> Floats:
        """Only a variant that is `ready` is compared, and only one that is `safe` to adopt beats another."""
        alone, ready = self.standing["verdict"], self.standing["ready"] > 0
        running = alone >= 0
        able = running & ready & (self.standing["safe"] > 0)
        leader = self.leaders(able)
        leads = able & (leader == np.arange(len(leader)))
        rivals = np.flatnonzero(running & ready & able[leader] & ~leads)
        ahead = self.gains.mean[leader[rivals]] - self.gains.mean[rivals]
        running[rivals] = ahead < self._edges(decider, leader[rivals], rivals, running)
        running &= (
            leads | ~(able & (self.standing["due"] > 0))[leader]
        )  # a deadline leaves no time for rivals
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
        for i, rows in alike(review, review):
            rate = float(f"{review[i] / decider.lasts:.3g}")
            edges[rows] = _edge(n[rows], P[rows], forgone[rows] + standing["run"][a[rows]], rate)
        return np.where(standing["due"][b] > 0, 0.0, edges)

    def _total(self, amounts: Floats | Bools) -> Floats:
        """For each variant, the sum over its experiment."""
        return np.bincount(self.owner, amounts).astype(float)[self.owner]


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
