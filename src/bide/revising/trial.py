"""A simple decider on trial: each of its settings is run over the same rows, and the cheapest is kept.

It publishes afresh at the row before the first that is scored. After that it pays for each revision, and
for the gap between each reading and the value that was in force when the reading came.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, inlined, kernel, record
from bide.filtering.learner import Belief
from bide.filtering.series import Series
from bide.revising.decider import Decide, Terms, reach, settle

# `short` is the share of readings above the value in force, and is counted only with lopsided costs.
SCORE = record(setting=(), headroom=(), window=(), revisions=(), revision_cost=(), error_cost=(), short=())
_SLACK = 1e-9  # so that rounding error, as in 0.3 / 0.1, costs no rung and no row
_TALLIES = 6

Allowed = Callable[[float, Record], float]
"""A compiled step: what to publish in place of a value, given a series' costs."""


class Grid(NamedTuple):
    """The settings to try. For series i they are `scale[i]` times the first `tried[i]` of `values`.

    Each of them multiplies the signal by its own `headroom`.
    """

    values: Floats
    scale: Floats
    tried: Ints
    headroom: Floats

    @classmethod
    def of(cls, values: Any, scale: Floats, tried: Any = None) -> "Grid":
        tried = np.full(len(scale), len(values) if tried is None else tried)
        headroom = readonly(np.ones(len(values)))
        return cls(readonly(values), readonly(scale), readonly(tried, np.int64), headroom)


class Trial(NamedTuple):
    """Rows `first[i]` up to `stop[i]` of series i, which starts at `starts[i]`.

    Attributes:
        signal: What the decider watches, with its standard `error`.
        due: Whether each row is a review.
        costs: Each series' record of them.
    """

    readings: Floats
    times: Floats
    signal: Floats
    error: Floats
    due: Bools
    costs: Record
    starts: Ints
    first: Ints
    stop: Ints

    def cheapest(self, decide: Decide, allowed: Allowed, grid: Grid, series: Series) -> Record:
        """A `SCORE` for each series."""
        score = np.full((len(self.first), len(SCORE)), np.nan).view(SCORE)[:, 0]
        run, lanes = _cheapest.using(decide=decide, allowed=allowed), len(grid.values)
        series.each(
            lambda a, b: run(self, grid, np.empty((_TALLIES, lanes)), score, a, b),
            "Backtesting",
            8_000_000 // (lanes + 15),
        )
        return score


@inlined
def as_it_is(value: float, costs: Record) -> float:
    return value


@inlined
def nearest_allowed(value: float, costs: Record) -> float:
    return _allowed(value, costs, 0.5)


@inlined
def next_allowed(value: float, costs: Record) -> float:
    """Rounded up, as replicas are."""
    return _allowed(value, costs, 1 - _SLACK)


@inlined
def _allowed(value: float, costs: Record, nudge: float) -> float:
    """Within the bounds, and `nudge` of a rung higher before it is rounded down. NaN bounds bind nothing."""
    lowest, highest, rung = costs["lowest"], costs["highest"], costs["rung"]
    if rung > 0:
        base = lowest if lowest == lowest else 0.0
        value = base + rung * np.floor((value - base) / rung + nudge)
        highest = base + rung * np.floor((highest - base) / rung + _SLACK)
    value = highest if value > highest else value
    return lowest if value < lowest else value


@inlined
def _last_met(times: Floats, t: int, stop: int, lead: float, met: int) -> int:
    """The last reading to come before the decision of row t + 1 is in force. It is no earlier than `met`."""
    met = max(met, min(t + 1, stop - 1))
    while lead > 0 and met + 1 < stop and times[met + 1] <= times[t + 1] + lead + _SLACK:
        met += 1
    return met


# `Trial.cheapest` puts a rival's steps in place of these.
decide: Any = None
allowed: Any = None


@kernel.without_allocation
def _cheapest(trial: Trial, grid: Grid, work: Floats, score: Record, a: int, b: int) -> None:
    """Run every setting side by side, in vector lanes."""
    settings, held, revisions, moved, losses, short = work[0], work[1], work[2], work[3], work[4], work[5]
    for i in range(a, b):
        first, stop, lanes, costs = trial.first[i], trial.stop[i], grid.tried[i], trial.costs[i]
        ratio, over, under = costs["ratio"], costs["over"], costs["under"]
        move = costs["move"] if costs["move"] > 0 else 0.0
        for j in range(lanes):
            settings[j], held[j] = grid.scale[i] * grid.values[j], math.nan
            revisions[j] = moved[j] = losses[j] = short[j] = 0.0
        met, reviews, scored = 0, 0.0, 0
        for t in range(max(first - 1, trial.starts[i]), stop):
            reviews += 1.0 if t >= first and trial.due[t] else 0.0
            signal, error = trial.signal[t], trial.error[t]
            for j in range(lanes if trial.due[t] or held[0] != held[0] else 0):
                before = held[j]
                belief = Belief(grid.headroom[j] * signal, error, math.nan)
                terms = Terms(ratio, before, reviews, settings[j], work, None, math.nan)
                decision = decide(belief, terms, None, None)
                wanted, revised = settle(before, decision.target, reach(decision, before))
                after = allowed(wanted, costs)
                held[j] = after
                revisions[j] += 1.0 if revised and after != before else 0.0
                if move > 0:
                    moved[j] += abs(after - before) if revised else 0.0
            unmet = max(met, t) + 1
            met = _last_met(trial.times, t, stop, costs["lead"], met)
            for u in range(unmet, met + 1):
                y = trial.readings[u]
                if t < first or y != y or held[0] != held[0]:
                    continue
                scored += 1
                if over == over:
                    for j in range(lanes):
                        losses[j] += max(over * (held[j] - y), under * (y - held[j]))
                        short[j] += 1.0 if y - held[j] > _SLACK * abs(y) else 0.0
                else:
                    for j in range(lanes):
                        losses[j] += (held[j] - y) ** 2
        least, unit = math.inf, 1.0 if over == over else costs["error"]
        for j in range(lanes):
            paid, lost = costs["switch"] * revisions[j] + move * moved[j], unit * losses[j]
            if j == 0 or paid + lost < least:
                least, best = paid + lost, score[i]
                best["setting"], best["headroom"] = settings[j], grid.headroom[j]
                best["revisions"], best["revision_cost"], best["error_cost"] = revisions[j], paid, lost
                best["short"] = short[j] / scored if scored and over == over else math.nan
