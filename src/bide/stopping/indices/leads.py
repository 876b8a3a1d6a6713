"""A table of how far a normal arm's Gittins index lies above its mean, for arms that are pulled in batches.

A pull is a fixed number of trials, and the standard error of its average is the unit. An arm known as well as
from n pulls then has the index mean + g(n), where the lead g depends on nothing else but the horizon.
"""

import math
from functools import cache

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide.stopping.normal_walk import solve_walk, strides

LOG_PULLS = readonly(np.arange(-40, 60, 0.25))  # the values of ln n at which g is tabled
# The recursion moves a whole pull at a time, so each n below 1 needs a pass of its own.
_FRACTIONS = (0.002, 0.03, 0.15, 0.45)
_FINENESS = 0.02  # of the recursion's strides. With it the table is good to 2%.
_FORGOTTEN = 4.5  # horizons, after which what happens no longer moves an index
_SETTLED = 50  # horizons' worth of data, after which g falls as 1/n
_DOUBLINGS = (-2, 24)  # the shortest and longest horizons that are told apart, as powers of two pulls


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
    horizon = 2.0**doublings
    passes = [_backward_pass(n, n, horizon) for n in _FRACTIONS]
    passes.append(_backward_pass(1, _SETTLED * (horizon + 1), horizon))
    log_n, log_g = np.log(np.hstack(passes))
    # Below the first n, the lead is a fixed number of the arm's own standard errors, 1/sqrt(n).
    before = np.maximum(log_n[0] - LOG_PULLS, 0)
    after = np.maximum(LOG_PULLS - log_n[-1], 0)
    return np.interp(LOG_PULLS, log_n, log_g) + before / 2 - after


def _backward_pass(first: float, last: float, horizon: float) -> Floats:
    """A row of n from `first` to `last`, above a row of g."""
    n = strides(first, last + _FORGOTTEN * horizon + 12, 1 / horizon, _FINENESS)
    walk = solve_walk(n, 1 / horizon, 1.0, detail=False)
    return np.array([walk.n, -walk.lower])[:, walk.n <= last]
