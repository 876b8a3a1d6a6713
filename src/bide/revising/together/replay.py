"""The joint rule through time. A series that waits keeps its value, so its error carries on.

All series share one calendar, whose step is the median of theirs. A row belongs to the nearest step, and a
series takes part in a review with its latest row since the review before.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record, kernel
from bide.filtering.series import Series
from bide.revising.loop import EARLY, Decisions, review_due
from bide.revising.losses.limits import is_barred
from bide.revising.together.review import Joint, Review, review
from bide.revising.together.stakes import CHARGED, OWN, Loss, Position, Stakes, blank_paces, learn_paces


class ReviewCalendar(NamedTuple):
    """`origin` and `step` are on the caller's clock. `every` and `reviewed_at` are in those steps."""

    origin: float
    step: float
    every: float
    reviewed_at: float = np.nan

    @classmethod
    def of(cls, runs: Record) -> "ReviewCalendar":
        """For series of which at least one has a model."""
        runs = runs[runs["clock"]["step"] > 0]
        steps = runs["clock"]["step"]
        step = float(np.quantile(steps, 0.5, method="lower"))
        every = float(np.fmax(runs["costs"]["review"][0] * steps[0] / step, 1.0))
        return cls(float(runs["clock"]["origin"].min()), step, every)

    def tick(self, times: Any) -> Any:
        return np.floor((times - self.origin) / self.step + EARLY)

    def due(self, tick: float) -> bool:
        return bool(review_due(tick, self.reviewed_at, self.every))


@dataclass(eq=False)
class Catalogue:
    """Series whose times are on one clock, on their way through the joint rule.

    Under a shared cost, both the loop and this take the series that `stakes.charged` gives.

    Attributes:
        decisions: The loop's. The joint rule's `held`, `revised` and `saving` are written over them. A row
            that took part in no review has no saving.
        runs: Each series' clock and costs. `prices` has any costs by row.
        paces: Records of `PACE` from earlier rows, which are moved on in place.
        paid: The times of the reviews that revised anything.
        held: Each series' value in force. One that has none starts with its first target.
        pending: Each series' latest row since the last review, or -1.
    """

    series: Series
    decisions: Decisions
    runs: Record
    joint: Joint
    prices: Record | None = None
    paces: Record = None
    paid: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        count = len(self.runs)
        self.paces = blank_paces(count) if self.paces is None else self.paces
        costs = self.runs["costs"]  # copied out of their records, which are slow to gather from
        self._costs = {name: costs[name].copy() for name in costs.dtype.names}
        self.held, self.pending = np.full(count, np.nan), np.full(count, -1)

    def run(self, calendar: ReviewCalendar, first: Ints | int = 0) -> None:
        """Go through the rows in time order.

        The `first[i]` rows of series i only show how it moves, and keep the loop's decisions.
        """
        times, starts = self.series.times, self.series.starts[:-1] + first
        for rows, owners in _by_step(self.series, calendar):
            is_open = (rows >= starts[owners]) & ~np.isnan(self.decisions.estimate[rows])
            if not len(rows := rows[is_open]):
                continue
            self._take(rows, owners[is_open])
            due = calendar.due(tick := calendar.tick(times[rows[0]]))
            if self.review(calendar, due)[1].revised.any():
                self.paid.append(float(times[rows].max()))
            calendar = calendar._replace(reviewed_at=tick) if due else calendar

    def _take(self, rows: Ints, owners: Ints) -> None:
        """Note one step's rows. Publishing a first value is no revision."""
        new = np.flatnonzero(np.isnan(self.held[owners]))[::-1]
        self.held[owners[new]] = self.decisions.estimate[rows[new]]
        self.decisions.held[rows] = self.held[owners]
        self.decisions.revised[rows], self.decisions.saving[rows] = False, np.nan
        self.pending[owners] = rows

    def review(self, calendar: ReviewCalendar, due: bool) -> tuple[Ints, Review]:
        """The series that took part, and the outcome. When none is due, only a bound cannot wait."""
        at = np.flatnonzero(self.pending >= 0)
        if not due:
            at = at[(self.held[at] < self._cost("lowest", at)) | (self.held[at] > self._cost("highest", at))]
        if not len(at):
            return at, Review(np.zeros(0, bool), np.zeros(0), np.zeros(0, bool), np.zeros(0))
        rows = self.pending[at]
        outcome = review(self._stakes(at, calendar), self.joint)
        changed, changed_rows = at[outcome.revised], rows[outcome.revised]
        self.held[changed] = self.decisions.held[changed_rows] = self.decisions.estimate[changed_rows]
        self.decisions.revised[changed_rows], self.decisions.saving[rows] = True, outcome.saving
        if due:
            self.pending[at] = -1
        return at, outcome

    def _cost(self, name: str, at: Ints) -> Floats:
        return self._costs[name][at] if self.prices is None else self.prices[name][self.pending[at]]

    def _stakes(self, at: Ints, calendar: ReviewCalendar) -> Stakes:
        rows, decisions = self.pending[at], self.decisions
        learn_paces(self.paces, self.series, decisions.estimate, self.runs, self.pending + 1)
        held, target = self.held[at], decisions.estimate[rows]
        steps = np.maximum(calendar.every * calendar.step / self.runs["clock"]["step"][at], 1.0)
        error, over, under = (self._cost(name, at) for name in ("error", "over", "under"))
        loss = Loss(error * steps, over * steps, under * steps, self.paces["loss"][at])
        lowest, highest, rung = (self._cost(name, at) for name in ("lowest", "highest", "rung"))
        # A value on an edge, or a rung that was typed in, need not be the computed one to the last digit.
        slack = np.fmax(1e-9 * rung, 1e-12 * abs(target))
        below = np.fmax(target - decisions.keep_low[rows], 0.0) + slack
        above = np.fmax(decisions.keep_high[rows] - target, 0.0) + slack
        barred = np.empty(len(at), bool)
        _mark_barred(held, lowest, highest, rung, barred)
        position = Position(held - target, below, above, self.paces["move"][at] * steps, barred)
        if OWN not in (columns := self.series.columns):
            return position.stakes(loss, self._cost("switch", at), None)
        return position.stakes(loss, columns[OWN][rows], columns[CHARGED][rows])


@kernel.without_allocation
def _mark_barred(held: Floats, lowest: Floats, highest: Floats, rung: Floats, barred: Bools) -> None:
    for i in range(len(held)):
        barred[i] = is_barred(held[i], lowest[i], highest[i], rung[i])


def _by_step(series: Series, calendar: ReviewCalendar) -> Iterator[tuple[Ints, Ints]]:
    """The rows of each step, and their series. Each series is in order, so they are merged, not sorted."""
    at, stops = series.starts[:-1].copy(), series.starts[1:]
    ticks = np.where(at < stops, calendar.tick(series.times.take(at, mode="clip")), np.inf)
    while (tick := ticks.min()) < np.inf:
        found, own = [], np.flatnonzero(ticks == tick)
        while len(own := own[ticks[own] == tick]):
            found.append((at[own], own))
            at[own] += 1
            following = calendar.tick(series.times.take(at[own], mode="clip"))
            ticks[own] = np.where(at[own] < stops[own], following, np.inf)
        rows, owners = np.concatenate(found, axis=1)
        yield rows, owners
