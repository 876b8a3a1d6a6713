"""A simple rule on trial: each of its settings is run over the same rows, and the cheapest is kept.

It publishes afresh at the row before the first that is scored. After that it pays for each revision, and
for the gap between each reading and the value that was in force when the reading came.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, inlined, kernel, record
from bide._threads import in_chunks
from bide.revising.decider import settle
from bide.revising.losses.limits import Limits, clip, limits_of, rung_below, top_rung, whole_steps

# `short` is the share of the `readings` scored that were above the value in force, with lopsided costs.
SCORE = record(
    "setting", "headroom", "window", "revisions", "revision_cost", "error_cost", "readings", "short"
)
_SLACK = 1e-9  # so that rounding error, as in 0.3 / 0.1, costs no rung and no row
_TALLIES = 7  # the rows of `_cheapest`'s work space. The last sums each setting's costs over the series


Width = Callable[[float, float, float, int], float]
"""A compiled step: a half-width from a setting, the value held, the signal's error and the reviews so far."""
Allowed = Callable[[float, float, Limits], float]
"""A compiled step: what to publish in place of a value, given the one held."""


class Candidates(NamedTuple):
    """The settings to try. For series i they are `scale[i]` times the first `tried[i]` of `values`.

    Each of them multiplies the signal by its own `headroom`.
    """

    values: Floats
    scale: Floats
    tried: Ints
    headroom: Floats

    @classmethod
    def of(cls, values: Any, scale: Floats, tried: Any = None, headroom: Any = 1.0) -> "Candidates":
        tried = np.full(len(scale), len(values) if tried is None else tried)
        headroom = readonly(np.full(len(values), headroom))
        return cls(readonly(values), readonly(scale), readonly(tried, np.int64), headroom)


class Trial(NamedTuple):
    """Rows `first[i]` up to `stop[i]` of series i, which starts at `starts[i]`.

    Attributes:
        signal: What the rule watches, with its standard `error`.
        due: Whether each row is a review.
        costs: A record of them for each series, or for each row if they can differ within a series.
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

    @property
    def lengths(self) -> Ints:
        return self.stop - self.starts

    @property
    def by_row(self) -> bool:
        return len(self.costs) == len(self.readings)

    @property
    def costs_in_training(self) -> Record:
        """Each series' costs at its last training row."""
        return self.costs[self.first - 1] if self.by_row else self.costs

    @property
    def leads(self) -> Floats:
        """In whole steps, for each series."""
        return whole_steps(np.nan_to_num(self.costs_in_training["lead"]))

    @property
    def allowed(self) -> Allowed:
        """The quickest step that keeps a rival to the bounds and the ladder."""
        limited = any(np.isfinite(self.costs[name]).any() for name in ("lowest", "highest", "rung"))
        return nearest_allowed if limited else as_it_is

    def part(self, chosen: Ints) -> "Trial":
        """Some of the series. Their rows stay where they are."""
        starts, first, stop = (readonly(x[chosen], np.int64) for x in (self.starts, self.first, self.stop))
        costs = self.costs if self.by_row else self.costs[chosen]
        return self._replace(costs=costs, starts=starts, first=first, stop=stop)

    def totals(self, width: Width, grid: Candidates) -> Floats:
        """Each setting's cost over all the series."""
        work, score = np.zeros((_TALLIES, len(grid.values))), np.empty(len(self.first), SCORE)
        _cheapest.using(width=width, allowed=self.allowed)(self, grid, work, score, 0, len(score))
        return work[-1]

    def cheapest(self, width: Width, grid: Candidates, allowed: Allowed | None = None) -> Record:
        """A `SCORE` for each series. By default a rule publishes the nearest value allowed."""
        count, lanes = len(self.first), len(grid.values)
        score, run = (
            np.full(count, np.nan, SCORE),
            _cheapest.using(width=width, allowed=allowed or self.allowed),
        )
        chunk = 8_000_000 // (lanes + 15) * count // len(self.readings)
        in_chunks(
            lambda a, b: run(self, grid, np.zeros((_TALLIES, lanes)), score, a, b),
            count,
            chunk,
            "Backtesting",
        )
        if (grid.headroom == 1).all():
            score["headroom"] = np.nan
        return score

    def following(self, signal: Floats, allowed: Allowed | None = None) -> Record:
        """The `SCORE`, with no setting, of revising to this signal at every review."""
        grid = Candidates.of([0.0], np.ones(len(self.first)))
        score = self._replace(signal=readonly(signal)).cheapest(deadband, grid, allowed)
        score["setting"] = np.nan
        return score

    def holding(self, held: Floats) -> Record:
        """The `SCORE` of exactly these values."""
        return self._replace(due=readonly(np.ones(len(held)), np.bool_)).following(held, as_it_is)


@inlined
def deadband(setting: float, held: float, error: float, reviews: int) -> float:
    return setting


@inlined
def as_it_is(value: float, held: float, limits: Limits) -> float:
    return value


@inlined
def nearest_allowed(value: float, held: float, limits: Limits) -> float:
    return _allowed(value, held, limits, 0.5)


@inlined
def next_allowed(value: float, held: float, limits: Limits) -> float:
    """Rounded up, as replicas are."""
    return _allowed(value, held, limits, 1 - _SLACK)


@inlined
def _allowed(value: float, held: float, limits: Limits, nudge: float) -> float:
    if limits.rung > 0 and value != held:
        value = rung_below(value, limits.lowest, limits.rung, nudge)
    return clip(value, limits.lowest, top_rung(limits.lowest, limits.highest, limits.rung))


@inlined
def _last_met(times: Floats, t: int, stop: int, lead: float, met: int) -> int:
    """The last reading to come before the decision of row t + 1 is in force. It is no earlier than `met`."""
    met = max(met, min(t + 1, stop - 1))
    while lead > 0 and met + 1 < stop and times[met + 1] <= times[t + 1] + lead + _SLACK:
        met += 1
    return met


# `Trial.cheapest` puts a rival's steps in place of these.
width: Any = None
allowed: Any = None


@kernel.without_allocation
def _cheapest(trial: Trial, grid: Candidates, work: Floats, score: Record, a: int, b: int) -> None:
    """Run every setting side by side, in vector lanes."""
    settings, held, revisions, paid, lost, short = work[0], work[1], work[2], work[3], work[4], work[5]
    by_row = len(trial.costs) == len(trial.readings)
    for i in range(a, b):
        first, stop, lanes = trial.first[i], trial.stop[i], grid.tried[i]
        for j in range(lanes):
            settings[j], held[j] = grid.scale[i] * grid.values[j], math.nan
            revisions[j] = paid[j] = lost[j] = short[j] = 0.0
        met = reviews = counted = 0
        for t in range(max(first - 1, trial.starts[i]), stop):
            costs = trial.costs[t if by_row else i]
            switch, move = costs["switch"], costs["move"] if costs["move"] > 0 else 0.0
            limits, signal, error = limits_of(costs), trial.signal[t], trial.error[t]
            reviews += t >= first and trial.due[t]
            due = trial.due[t] or held[0] != held[0]
            bounds_move = by_row and (limits.lowest > -math.inf or limits.highest < math.inf)
            for j in range(lanes if due or bounds_move else 0):
                before = held[j]
                wanted, _ = settle(
                    before, grid.headroom[j] * signal, width(settings[j], before, error, reviews)
                )
                free = due | (before < limits.lowest) | (before > limits.highest)  # a bound cannot wait
                held[j] = after = allowed(wanted, before, limits) if free else before
                moved = abs(after - before)
                revisions[j] += 1.0 if moved > 0 else 0.0
                paid[j] += switch + move * moved if moved > 0 else 0.0
            unmet = max(met, t) + 1
            met = _last_met(trial.times, t, stop, limits.lead, met)
            for u in range(unmet, met + 1):
                # A row's costs are for the time that follows it.
                y, price = trial.readings[u], trial.costs[u - 1 if by_row else i]
                if t < first or y != y or held[0] != held[0]:
                    continue
                over, under, square = price["over"], price["under"], price["error"]
                if price["relative"] == price["relative"]:  # of the level when the error occurs
                    square = price["relative"] / trial.costs[u if by_row else i]["level"] ** 2
                counted += 1
                if over == over:
                    for j in range(lanes):
                        lost[j] += max(over * (held[j] - y), under * (y - held[j]))
                        short[j] += 1.0 if y - held[j] > _SLACK * abs(y) else 0.0
                else:
                    for j in range(lanes):
                        lost[j] += square * (held[j] - y) ** 2
        best = 0
        for j in range(lanes):
            work[-1, j] += paid[j] + lost[j]
            # Sums of the same costs in another order are a tie, which the first setting wins.
            if paid[j] + lost[j] < (paid[best] + lost[best]) * (1 - 1e-13):
                best = j
        out = score[i]
        out["setting"], out["headroom"] = settings[best], grid.headroom[best]
        out["revisions"], out["revision_cost"], out["error_cost"] = revisions[best], paid[best], lost[best]
        lopsided = not math.isnan(trial.costs[stop - 1 if by_row else i]["over"])
        out["readings"], out["short"] = counted, short[best] / counted if counted and lopsided else math.nan
