"""What a pool has learnt before each period: weights for the smoothers, and a shared season."""

from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, record
from bide.filtering.pool.evidence import FAR, REACHES, Evidence
from bide.filtering.pool.smoothers import FEATURES, KINDS, NEW, YOUNG

FEWEST_SERIES = 20  # fewer know little more than one does
_FEWEST_ROWS = 60.0  # of one kind, before its weights are used
_MEMORY = 0.98  # what a period leaves of the sums: fifty periods' worth
_RIDGE = 50.0  # rows' worth of belief in a first guess
_CYCLES = (4, 7, 12, 24, 52)  # quarters, days, months, hours and weeks
_SEASON_GAIN = 0.15
_DOUBT = 4.0  # a season is believed only beyond two standard errors

# "season" is by the period's number modulo "cycle", as a share of the level.
ADVICE = record(weights=(KINDS, REACHES, FEATURES), ready=KINDS, cycle=(), season=max(_CYCLES))


class Advice(NamedTuple):
    """Row j of `table` comes from the first j `periods` alone. A period has this `length`."""

    length: float
    periods: Floats
    table: Record

    @property
    def given(self) -> bool:
        return bool(self.table["ready"].any())


def advise(evidence: Evidence, length: float) -> Advice:
    """The pool begins at the first period in which enough series have had their first readings."""
    enough = evidence.sums["equations"]["count"][:, NEW + 1 :, 0].sum(axis=1) >= FEWEST_SERIES
    begun = np.logical_or.accumulate(enough)
    periods, sums = evidence.periods[begun], evidence.sums[begun]
    # The series that the table began with were not launched then, so their first rows are no guide.
    sums["equations"][:YOUNG, NEW] = sums["equations"][: FAR + YOUNG, NEW, 1] = 0
    table = np.zeros(len(periods) + 1, ADVICE)
    table["cycle"] = 1
    _weigh(sums["equations"], table[1:])
    _find_season(periods, sums, table[1:])
    return Advice(length, readonly(periods), table)


def _weigh(equations: Record, table: Record) -> None:
    """Ridge regressions: the near reach's toward the base alone, and the far one's toward the near."""
    xx, xy, count = (_remembered(equations[name]) for name in ("xx", "xy", "count"))
    xx += np.tril(xx, -1).swapaxes(-1, -2) + _RIDGE * np.eye(FEATURES)
    weights: Any = np.zeros_like(xy[:, :, 0])
    for reach in range(REACHES):
        weights = np.linalg.solve(xx[:, :, reach], (xy[:, :, reach] + _RIDGE * weights)[..., None])[..., 0]
        table["weights"][:, :, reach] = weights
    table["ready"] = count[:, :, 0] >= _FEWEST_ROWS


def _remembered(sums: Floats) -> Floats:
    running = sums.copy()
    for j in range(1, len(running)):
        running[j] += _MEMORY * running[j - 1]
    return running


def _find_season(periods: Floats, sums: Record, table: Record) -> None:
    """At each period, the cycle that has best foretold the series' common moves, shrunk by how well."""
    moves = sums["moved"] / np.where(sums["size"] > 0, sums["size"], np.inf)
    best = np.zeros(len(periods))
    for cycle in _CYCLES:
        profiles, foretold, found = _profiles((periods % cycle).astype(int), moves, cycle)
        agreed, claimed, varied = np.cumsum([foretold * found, foretold**2, found**2], axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            score = np.cumsum(foretold != 0) * np.maximum(agreed, 0) ** 2 / (claimed * varied)
            share = np.minimum(agreed / claimed, 1) * (1 - _DOUBT / score)
        better = score > np.maximum(best, _DOUBT)
        best[better], table["cycle"][better] = score[better], cycle
        table["season"][better, :cycle] = profiles[better] * share[better, None]


def _profiles(phases: Floats, moves: Floats, cycle: int) -> tuple[Floats, Floats, Floats]:
    """The profile after each period; and about its mean, each move as foretold and as found."""
    profiles, foretold, found = np.zeros((len(moves), cycle)), np.zeros(len(moves)), np.zeros(len(moves))
    profile, seen, mean = np.zeros(cycle), np.zeros(cycle), 0.0
    for j, (phase, move) in enumerate(zip(phases, moves, strict=True)):
        if seen[phase]:
            foretold[j], found[j] = profile[phase] - mean, move - mean
        seen[phase] += 1
        profile[phase] += max(1 / seen[phase], _SEASON_GAIN) * (move - profile[phase])
        mean = profile.sum() / np.count_nonzero(seen)
        profiles[j] = (profile - mean) * (seen > 0)
    return profiles, foretold, found
