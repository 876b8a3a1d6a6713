"""One review of a catalogue: which series to revise, given what each has at stake.

**A limit.** A scarce slot has a price. A series' index is the extra switch cost at which its error would lie
on the edge of its band (Whittle's index), and the price is the index of the best series that is left out.
Savings are reckoned at that price, so an error that would last outranks an equal one that noise will undo.
That price is taken to last, and a backlog's does not. So no error is counted for longer than the queue takes
to clear, which is the most that a series loses by going to the back of it.

**A shared cost.** With s_i the drift of series i and r_i its regret, solve

    tau = Sum s_i n_i,        n_i = 1 / (tau + sqrt(tau^2 + 4 s_i)).

In continuous time it is best to hold while Sum n_i r_i < sqrt(C). Data in steps overshoot that ellipsoid, so
it is drawn in: to the exact stepped band for one series, and to the best calendar for very many.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats
from bide.revising.losses.squared import saving_beyond
from bide.revising.together.stakes import Stakes, cost_at, edge_at

_NEWTON_STEPS = 4  # tau starts within a factor of 1.8, and this finds it to ten digits


class Joint(NamedTuple):
    """What ties the series together: the most revisions at one review, and a cost that they share."""

    at_most: int | None = None
    shared_cost: float = 0.0

    def binds(self, count: int) -> bool:
        """Whether it can make any difference to so many series."""
        return self.shared_cost > 0 or (self.at_most is not None and self.at_most < count)


class Review(NamedTuple):
    """One entry for each series that took part.

    Attributes:
        saving: What revising it is expected to save, net of its own cost but not of the shared one.
            NaN if its value in force is not allowed.
        chosen: Whether it is revised, if the review revises anything.
        waiting: For a series that is held, but on its own would be revised, what that costs until the next
            review; and otherwise NaN.
    """

    revised: Bools
    saving: Floats
    chosen: Bools
    waiting: Floats


def review(stakes: Stakes, joint: Joint) -> Review:
    """Values that are not allowed go first, and are revised whatever the shared cost."""
    regret, edge, drift, switch, due, barred = stakes
    cost, slots = joint.shared_cost, joint.at_most or len(regret)
    excess, wanted = regret - edge, due | barred
    inside = -switch * (1 - regret / np.maximum(edge, 1e-300)).clip(0, 1) ** 2
    saving = np.where(due, saving_beyond(excess.clip(0), edge.clip(1e-100), switch.clip(1e-100)), inside)
    if cost > 0:
        weights, threshold = ellipsoid(drift, cost)
        edge = _narrowed(stakes, threshold / drift.sum() + 0.5)
        wanted |= regret > edge
    if wanted.sum() > slots:
        at = np.flatnonzero(wanted & ~barred)
        saving[at] = _in_queue(regret[at], edge[at], drift[at], slots, int(barred.sum()), cost)
    elif cost > 0 and (total := (parts := (weights * (regret - edge).clip(0))[wanted]).sum()) > 0:
        saving[wanted] = parts / total * _worth(cost, total, threshold)
    chosen = _largest(np.where(barred, np.inf, saving), regret, wanted, slots)
    saving[barred] = np.nan
    revised = chosen & bool(cost == 0 or barred.any() or saving[chosen].sum() > cost)
    return Review(revised, saving, chosen, np.where((due | barred) & ~revised, excess.clip(0), np.nan))


def ellipsoid(drift: Floats, cost: float) -> tuple[Floats, float]:
    """Weights for the regrets, and the weighted sum above which a shared cost is worth paying."""
    total = float(drift.sum())
    s, c = drift / total, cost / total
    tau = math.sqrt(0.5)
    for _ in range(_NEWTON_STEPS):
        root = np.sqrt(tau**2 + 4 * s)
        parts = s / (tau + root)
        tau -= (tau - parts.sum()) / (1 + (parts / root).sum())
    weights = 1 / (tau * (tau + np.sqrt(tau**2 + 4 * s)))
    # Both limits are scaled to have the continuous threshold, sqrt(c)/tau, when the cost is large.
    alone = float(edge_at(np.array(6 * tau**2 * c))) / (6 * tau**2)
    crowd = math.sqrt(c) / tau - 1 / (4 * tau**2) if 4 * tau**2 * c > 1 else c
    # The weighted sum's noise falls from 1 for one series, as one over the root of their number.
    noise = math.sqrt(((weights * s) ** 2).sum())
    threshold = noise * alone + (1 - noise) * crowd
    # A cost so small that one review repays it is judged on the plain sum.
    return weights + (1 - weights) * threshold / c, threshold * total


def _narrowed(stakes: Stakes, reviews: float) -> Floats:
    """The edges when the next chance to revise is so many reviews away, and not one."""
    if reviews <= 1 or not stakes.edge.any():
        return stakes.edge
    return stakes.drift * reviews * edge_at(cost_at(stakes.edge / stakes.drift) / reviews**2)


def _in_queue(regret: Floats, edge: Floats, drift: Floats, slots: int, ahead: int, cost: float) -> Floats:
    """The savings of series that compete for fewer slots, behind so many others. All share the `cost`."""
    if not len(regret):
        return regret
    own, excess = cost_at(edge / drift), (regret - edge).clip(0)

    def at_price(price: float) -> Floats:
        threshold = drift * edge_at(own + price / drift)
        return _worth(price, excess, np.maximum(threshold - edge, 1e-300))

    index = drift * (cost_at(regret / drift) - own)
    free = max(slots - ahead, 0)
    price = max(-np.partition(-index, free)[free], cost / slots)
    most = excess * math.ceil((ahead + len(regret)) / slots)
    if cost > 0:  # a shared cost is still there when the queue has cleared
        most = np.maximum(most, at_price(cost / slots))
    return np.minimum(at_price(price), most)


def _worth(price: float, excess: Floats, threshold: Floats | float) -> Floats:
    """What it is worth to be rid of an excess of regret, which can be done at any review for `price`."""
    share = np.minimum(excess, threshold) / threshold
    return price * share * (2 - share) + np.maximum(excess - threshold, 0.0)


def _largest(saving: Floats, regret: Floats, wanted: Bools, slots: int) -> Bools:
    """Of equal savings, the larger regret goes first, and then the earlier series."""
    at = np.flatnonzero(wanted)
    if len(at) <= slots:
        return wanted
    at = at[saving[at] >= -np.partition(-saving[at], slots - 1)[slots - 1]]
    chosen = np.zeros(len(wanted), bool)
    chosen[at[np.lexsort((-regret[at], -saving[at]))[:slots]]] = True
    return chosen
