"""From the log-odds of the good type to a cut-off, and what going on is worth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide._jit import Record
from bide.filtering.statespace.system import distinct
from bide.stopping.bandit.model import Bandit
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.solved import passage_of
from bide.stopping.experiment.effect import check_horizon
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import Actions, against_cutoff, rounded
from bide.stopping.grids import alike, nodes_around

_POINTS = 201

_CELLS = 1 << 13
_BRIEF = 0.2  # events a review
# Nodes in each doubling. A count's cut-off is smooth in the noise, but has kinks in the amount of evidence.
_NOISE_NODES = 2
_ROW_NODES = 4
_LATEST_NODES = 24
_MOST_AMOUNT = 1e300  # of evidence a review, for rows that show no noise
_MANY = 256  # trials a review, from which half a trial moves the cut-off by under 0.2%


# The cut-off when the type may flip, by policy iteration on a grid of beliefs. Stopping is for good.


@lru_cache(1024)
def changing_type(s2: float, rate: float, hazard: float, myopic: float) -> tuple[float, Floats, Floats]:
    """The cut-off's log-odds, a grid of log-odds, and there the value over the gap between the types.

    The evidence is Brownian. `s2`, the discount `rate` and the `hazard` of a flip either way are a review's.
    """
    # Reviews that teach little are taken several at a time, so that a step spans the grid's spacing.
    stride = max(min(0.1 / s2, 0.05 / (rate + 2 * hazard)), 1.0)
    sd, delta, flip = math.sqrt(s2 * stride), math.exp(-rate * stride), -math.expm1(-2 * hazard * stride) / 2
    scale = min(10 * sd, 3.0)
    x = log_odds_of(myopic) + scale * np.sinh(np.linspace(-1, 1, _POINTS) * math.asinh(25 / scale))
    p, z = belief_of(x), np.linspace(-5, 5, 61)
    weight, moves = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum(), np.zeros((_POINTS, _POINTS))
    for chance, drift in ((p, sd * sd / 2), (1 - p, -sd * sd / 2)):
        after = flip + (1 - 2 * flip) * belief_of(x[:, None] + drift + sd * z)
        at = np.interp(after, p, np.arange(_POINTS))  # linear in the belief, which keeps it a martingale
        cell = np.minimum(at.astype(int), _POINTS - 2)
        for side, share in enumerate((cell + 1 - at, at - cell)):
            mass = delta * chance[:, None] * weight * share
            np.add.at(moves, (np.arange(_POINTS)[:, None], cell + side), mass)
    flow, going = (1 - delta) * (p - myopic), p > myopic
    while True:
        value = np.linalg.solve(np.eye(_POINTS) - moves * going[:, None], flow * going)
        onward = flow + moves @ value
        if not ((onward > 0) & ~going).any():
            break
        going |= onward > 0
    edge = slice(going.argmax() - 1, going.argmax() + 1)
    return -math.inf if going[0] else float(np.interp(0, onward[edge], x[edge])), x, value


@dataclass(frozen=True)
class TypeDecider:
    """Payoffs are for one unit of size. If `good` is below `bad`, what is counted is a loss.

    A cut-off is solved for each distinct amount of evidence a review, which comes by the measure's law.
    `hazard` is the rate at which the type flips. A `tabled` decider, for logs whose reviews each follow
    their own spacing, solves only the nodes of a grid, and all the logs near a node share it.
    """

    measure: Measure
    good: float
    bad: float
    safe: float
    horizon: float
    hazard: float = 0.0
    tabled: bool = False

    def decide(self, beliefs: Record, review: Floats) -> Actions:
        """The amount of evidence is rounded, to within 2%."""
        if self.tabled:
            return against_cutoff(beliefs["log_odds"], self._read_cutoffs(beliefs, review, _ROW_NODES))
        with np.errstate(all="ignore"):
            amount = np.minimum(beliefs["pace"] * review / beliefs["noise"], _MOST_AMOUNT)
        amount = rounded(np.where(amount > 0, amount, 1.0), 16)
        first, index = distinct(amount + 1j * review) if len(amount) else np.zeros((2, 0), int)
        cutoffs = [self.cutoff(float(amount[i]), float(review[i])) for i in first]
        return against_cutoff(beliefs["log_odds"], np.array(cutoffs)[index])

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Actions, Fields]:
        """Only an estimated amount of evidence is rounded, to within 0.3%."""
        check_horizon(self.horizon / review)
        if self.tabled:
            cutoff = self._read_cutoffs(beliefs, review, _LATEST_NODES)
            solved = list(_logs_around(beliefs["noise"], review, _LATEST_NODES))
        else:
            timed = self.measure.timed
            each = np.c_[beliefs["pace"] * review, beliefs["noise"], beliefs["exact"]].tolist()
            amount = np.array([latest_amount(size, noise, exact, timed) for size, noise, exact in each])
            cutoff, solved = np.empty(len(beliefs)), []
            for rows in alike(amount, review):
                key = float(amount[rows[0]]), float(review[rows[0]])
                solved.append((rows, np.ones(len(rows)), key))
                cutoff[rows] = self.cutoff(*key)
        decisions, gain = against_cutoff(beliefs["log_odds"], cutoff), np.zeros(len(beliefs))
        for rows, weight, key in solved:
            if (going := decisions.action[rows] == 0).any():
                # The gain bends sharply at a cut-off, so each node is read equally far from its own. That of
                # an arm that may flip can be all but 0, and then the distance from it says nothing.
                log_odds = np.nan_to_num(beliefs["log_odds"][rows[going]])
                if not self.hazard:
                    log_odds += log_odds_of(self.cutoff(*key)) - log_odds_of(cutoff[rows[going]])
                gain[rows[going]] += weight[going] * self.gain(*key, log_odds)
        return decisions, {"worth": gain * beliefs["pace"] * self.horizon}

    def _read_cutoffs(self, beliefs: Record, review: Floats, nodes: int) -> Floats:
        """Their log-odds are close to linear in the logarithms of the noise and the amount."""
        noise = beliefs["noise"]
        # Most rows have the noise of the row before, so each run of them is read once.
        fresh = (np.diff(noise, prepend=np.nan) != 0) | (np.diff(review, prepend=np.nan) != 0)
        log_odds = np.zeros(fresh.sum())
        for rows, weight, key in _logs_around(noise[fresh], review[fresh], nodes):
            log_odds[rows] += weight * log_odds_of(self.cutoff(*key))
        return belief_of(log_odds)[np.cumsum(fresh) - 1]

    @lru_cache(4096)  # noqa: B019 - the decider is small and immutable
    def bandit(self, amount: float, review: float) -> Bandit:
        """In units of size with textbook noise, given that `amount` of them come in each `review`."""
        sign, law = math.copysign(1, self.good - self.bad), self.measure.law
        size = max(round(amount), 1) if self.measure.whole else amount
        # Time passes by the amount that really comes, even where a review must be a whole number of units.
        discount = review / self.horizon / amount
        payoffs = (sign * self.good, sign * self.bad)
        return Bandit(law(self.good), law(self.bad), sign * self.safe, discount, size, payoffs)

    def neighbours(self, amount: float, review: float) -> list[tuple[float, Bandit]]:
        """The bandits that stand for this amount, and their shares.

        Trials are whole, so 1.5 a review lies between 1 and 2. The cut-off's odds are close to a power of
        the amount, so shares go by its logarithm. Below 1, each trial is seen alone and only takes longer.
        """
        fewer = math.floor(amount)
        if not self.measure.whole or amount < 1 or amount == fewer:
            return [(1.0, self.bandit(amount, review))]
        if amount > _MANY:
            return [(1.0, self.bandit(round(amount), review))]
        share = math.log(amount / fewer) / math.log1p(1 / fewer)
        return [(1 - share, self.bandit(fewer, review)), (share, self.bandit(fewer + 1, review))]

    @lru_cache(4096)  # noqa: B019
    def cutoff(self, amount: float, review: float) -> float:
        log_odds = blended_log_odds(self._blend(amount, review))
        if self.hazard:
            # The exact cut-off, moved by as much as change would move that of a Brownian arm as informative.
            changing, fixed = (self._changing(amount, review, hazard)[0] for hazard in (self.hazard, 0.0))
            log_odds += changing - fixed
        return float(belief_of(log_odds))

    def gain(self, amount: float, review: float, log_odds: Floats) -> Floats:
        """The value less the safe payoff, for one unit of size."""
        if self.hazard:
            grid = self._changing(amount, review, self.hazard)[1:]
            return abs(self.good - self.bad) * np.interp(log_odds, *grid)
        p, gain = belief_of(log_odds), np.zeros(len(log_odds))
        for share, bandit in self._blend(amount, review):
            good, bad = _passage(bandit)(np.clip(log_odds - log_odds_of(bandit.cutoff), 1e-9, 1e3))
            won, lost = abs(self.good - self.safe) * (1 - good), abs(self.safe - self.bad) * bad
            gain += share * (p * won - (1 - p) * lost)
        return np.maximum(gain, 0)

    @lru_cache(4096)  # noqa: B019
    def _blend(self, amount: float, review: float) -> list[tuple[float, Bandit]]:
        """Bandits to solve, and their shares in the answer.

        With few events a review, the exact series is very long and all but linear in the review.
        """
        bandit = self.bandit(amount, review)
        share = amount * (max(self.good, self.bad) + bandit.discount) / _BRIEF
        if not self.measure.rate or share >= 1:
            return self.neighbours(amount, review)
        return [(1 - share, replace(bandit, review=0.0)), (share, replace(bandit, review=amount / share))]

    def _changing(self, amount: float, review: float, hazard: float) -> tuple[float, Floats, Floats]:
        bandit = self.bandit(amount, review)
        s2 = 2 ** (round(4 * math.log2(min(-8 * bandit.evidence.psi(0.5) * amount, 1e3) + 1e-30)) / 4)
        return changing_type(s2, review / self.horizon, hazard * review, bandit.myopic_cutoff)


def blended_log_odds(blend: list[tuple[float, Bandit]]) -> float:
    """Of the cut-off, from bandits and their shares."""
    return float(sum(share * log_odds_of(bandit.cutoff) for share, bandit in blend))


def _logs_around(
    noise: Floats, review: Floats, nodes: int
) -> Iterator[tuple[Ints, Floats, tuple[float, float]]]:
    """The solved logs that surround these: rows, their weights, and an amount and a review."""
    noise = np.clip(np.where(noise > 0, noise, review), 1e-100, 1e100)
    x, y = _NOISE_NODES * np.log2(noise), nodes * np.log2(review / noise)
    for rows, weight, (i, j) in nodes_around([x, y]):
        amount = 2 ** (j / nodes)
        yield rows, weight, (amount, amount * 2 ** (i / _NOISE_NODES))


def latest_amount(size: float, noise: float, exact: bool, timed: bool = False) -> float:
    """The evidence in a review of this size, in units of size with textbook noise.

    It is rounded unless the noise and the size are both known.
    """
    amount = min(size / noise, _MOST_AMOUNT) if noise else _MOST_AMOUNT
    if not (size > 0 and amount > 0):
        return 1.0
    whole = timed or (size + 5e-7) % 1 < 1e-6
    return amount if exact and whole else 2.0 ** (round(128 * math.log2(amount)) / 128)


@lru_cache(1024)
def _passage(bandit: Bandit) -> Any:
    return passage_of(bandit.evidence, bandit.discount, bandit.review, _CELLS)
