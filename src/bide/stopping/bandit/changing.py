"""The cut-off when the type may flip, by policy iteration on a grid of beliefs. Stopping is for good."""

import math
from functools import lru_cache

import numpy as np

from bide._checks import Floats
from bide.stopping.bandit.odds import belief_of, log_odds_of

_POINTS = 201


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
