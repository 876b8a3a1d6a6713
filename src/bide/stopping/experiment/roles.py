"""A learner turns rows into beliefs, and a decider turns beliefs into actions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints
from bide.filtering.statespace.system import distinct
from bide.stopping.bandit.odds import log_odds_of


class Decisions(NamedTuple):
    """For each belief: -1 to stop, 0 to continue or 1 to adopt, and the edges between which to continue."""

    action: Floats
    lower: Floats
    upper: Floats


def against_cutoff(log_odds: Floats, cutoff: Floats) -> Decisions:
    """However good an arm of two types looks, it is never adopted for good: going on costs nothing."""
    action = np.where(np.isnan(log_odds), np.nan, -1.0 * (log_odds <= log_odds_of(cutoff)))
    return Decisions(action, cutoff, np.full(len(cutoff), np.inf))


def distinct_pairs(a: Floats, b: Floats) -> tuple[Ints, Ints]:
    """A row that has each distinct pair of keys, and each row's pair among them."""
    return distinct(a + 1j * b) if len(a) else (np.zeros(0, int), np.zeros(0, int))


def alike(a: Floats, b: Floats) -> Iterator[tuple[int, Ints]]:
    """For each distinct pair of keys: one row that has it, and all that do."""
    first, index = distinct_pairs(a, b)
    return zip(first, np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))), strict=False)


def rounded(x: Floats, steps: int) -> Floats:
    """To one of so many steps in each doubling."""
    with np.errstate(divide="ignore"):
        return np.exp2(np.rint(steps * np.log2(x)) / steps)
