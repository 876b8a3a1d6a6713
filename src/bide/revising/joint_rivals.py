"""The backtest when series are decided together. Every rule keeps to the limit, and pays the shared cost.

The rivals are one family. Every k reviews they revise the series whose signal has left a deadband. If there
are too many, the calendar takes those that have waited longest, and the others take the largest errors.
"""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, kernel
from bide._threads import in_chunks
from bide.filtering.series import Series, ranges
from bide.revising.loop import review_due
from bide.revising.losses.limits import limits_of
from bide.revising.rivals import Lineup, intervals, published, with_margin
from bide.revising.smoother import Smoother, season_lengths, watching
from bide.revising.together.replay import Catalogue, ReviewCalendar
from bide.revising.together.review import Joint
from bide.revising.trial import Trial, nearest_allowed

WIDTHS = (0.0, 0.3, 0.6, 1.0, 1.5, 2.5, 4.0, 10.0)  # in the smoother's error SDs
_ROWS_AT_ONCE = 1_000_000


class CalendarSetting(NamedTuple):
    every: int = 1
    width: float = 0.0
    in_turn: bool = False


class _Schedule(NamedTuple):
    """The scored rows in time order. Step s has those from `bounds[s]` up to `bounds[s + 1]`.

    Attributes:
        owners: Each row's series.
        ticks: Each step's number on the calendar that all the series share.
        due: Whether each step is a review.
    """

    rows: Ints
    owners: Ints
    bounds: Ints
    ticks: Floats
    due: Bools


class _Path(NamedTuple):
    """What a rule held at each row, and the ticks at which it revised anything."""

    held: Floats
    paid: Floats


@dataclass(eq=False)
class JointTrial:
    """`series` is in steps, and `ticks` has each of its rows' place on the shared `calendar`."""

    series: Series
    trial: Trial
    joint: Joint
    calendar: ReviewCalendar
    ticks: Floats

    def __post_init__(self) -> None:
        rows, starts = ranges(self.trial.first, self.trial.stop)
        owners = np.repeat(np.arange(len(self.trial.first)), np.diff(starts))
        order = np.argsort(self.ticks[rows], kind="stable")
        ticks, bounds = np.unique(self.ticks[rows[order]], return_index=True)
        due = review_due(ticks, np.append(np.nan, ticks[:-1]), self.calendar.every)
        self._schedule = _Schedule(rows[order], owners[order], np.append(bounds, len(rows)), ticks, due)

    def scores(self, ours: Catalogue, lineup: Lineup, smoother: Smoother) -> Record:
        """A `SCORE` for each series and each of the lineup's rules, which may watch the `smoother`."""
        series, trial = self.series, self.trial
        smoothed, sd = watching(smoother, trial, season_lengths(series, lineup.season))
        level = with_margin(trial, trial.signal)
        # Only the calendar may skip reviews.
        ks = [int(k) for k in intervals(series).values if k <= self._schedule.due.sum()]
        calendar, in_turn = self._best((level, smoothed.signal), sd, ks, CalendarSetting(in_turn=True))
        largest, by_size = self._best((level, smoothed.signal), sd, [1], CalendarSetting())
        forecasts = (published(trial, series.columns[key]) for key in lineup.forecasts.values())
        paths = [
            _Path(ours.decisions.held, self.calendar.tick(np.array(ours.paid))),
            self._follow(level, sd, CalendarSetting()),
            self._follow(in_turn, sd, calendar),
            self._follow(by_size, sd, largest),
            *(self._follow(forecast, sd, CalendarSetting()) for forecast in forecasts),
        ]
        scores = np.stack([self._score(path) for path in paths], axis=1)
        scores["setting"][:, 2], scores["setting"][:, 3] = calendar.every, largest.width * sd
        return scores

    def _best(
        self, signals: tuple[Floats, ...], sd: Floats, ks: list[int], first: CalendarSetting
    ) -> tuple[CalendarSetting, Floats]:
        """The cheapest setting, and the signal that it watches."""
        found = [(*self._descend(signal, sd, ks, first), signal) for signal in signals]
        setting, _, signal = min(found, key=lambda each: each[1])
        return setting, signal

    def _descend(
        self, signal: Floats, sd: Floats, ks: list[int], best: CalendarSetting
    ) -> tuple[CalendarSetting, float]:
        """The best k for this width, then the best width for that k, and so on until neither changes."""
        totals: dict[CalendarSetting, float] = {}

        def cheapest(settings: list[CalendarSetting]) -> CalendarSetting:
            new = [setting for setting in settings if setting not in totals]

            def work(a: int, b: int) -> list[float]:
                return [self._total(self._follow(signal, sd, setting)) for setting in new[a:b]]

            chunks = in_chunks(work, len(new), _ROWS_AT_ONCE // len(signal), "Backtesting")
            totals.update(zip(new, (total for chunk in chunks for total in chunk), strict=True))
            return min(totals, key=totals.__getitem__)

        tried = -1
        while len(totals) > tried:
            tried = len(totals)
            best = cheapest([best._replace(every=k) for k in ks])
            best = cheapest([best._replace(width=width) for width in WIDTHS])
        return best, totals[best]

    def _follow(self, signal: Floats, sd: Floats, setting: CalendarSetting) -> _Path:
        held, paid = np.full(len(signal), np.nan), np.zeros(len(self._schedule.ticks), bool)
        slots = len(sd) if self.joint.at_most is None else self.joint.at_most
        _revise(self.trial._replace(signal=signal), self._schedule, readonly(sd), setting, slots, held, paid)
        return _Path(held, self._schedule.ticks[paid])

    def _total(self, path: _Path) -> float:
        score = self.trial.holding(path.held)
        own = float((score["revision_cost"] + score["error_cost"]).sum())
        return own + self.joint.shared_cost * len(path.paid)

    def _score(self, path: _Path) -> Record:
        """The series that a review revises split its shared cost equally."""
        score, schedule = self.trial.holding(path.held), self._schedule
        moved = abs(path.held[schedule.rows] - path.held[schedule.rows - 1]) > 0
        if moved.any():
            review = np.searchsorted(path.paid, self.ticks[schedule.rows[moved]])
            shares = np.bincount(schedule.owners[moved], 1 / np.bincount(review)[review], len(score))
            score["revision_cost"] += self.joint.shared_cost * len(path.paid) * shares / shares.sum()
        return score


@kernel
def _revise(
    trial: Trial,
    schedule: _Schedule,
    sd: Floats,
    setting: CalendarSetting,
    slots: int,
    out: Floats,
    paid: Bools,
) -> None:
    """A series takes part in a review with its latest row since the one before."""
    count, by_row = len(sd), len(trial.costs) == len(trial.readings)
    held, wanted = np.empty(count), np.empty(count)
    revised_at, pending = np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        t = trial.first[i] - 1
        held[i] = out[t] = nearest_allowed(
            trial.signal[t], math.nan, limits_of(trial.costs[t if by_row else i])
        )
        revised_at[i], pending[i] = -1.0, -1
    reviews = 0
    queue = [(0.0, 0)]  # of a priority and a series; this first entry only tells Numba the type
    for s in range(len(paid)):
        for r in range(schedule.bounds[s], schedule.bounds[s + 1]):
            pending[schedule.owners[r]], out[schedule.rows[r]] = schedule.rows[r], held[schedule.owners[r]]
        reviews += schedule.due[s]
        due = schedule.due[s] and reviews % setting.every == 0
        queue.clear()
        for i in range(count):
            t = pending[i]
            if t < 0:
                continue
            costs = trial.costs[t if by_row else i]
            limits, gap = limits_of(costs), trial.signal[t] - held[i]
            target = trial.signal[t] if gap == gap else held[i]
            wanted[i] = nearest_allowed(target, held[i], limits)
            if held[i] < limits.lowest or held[i] > limits.highest:  # a bound cannot wait
                queue.append((-math.inf, i))
            elif due and abs(gap) > setting.width * sd[i] and wanted[i] != held[i]:
                loss = max(costs["under"] * gap, -costs["over"] * gap)
                loss = loss if loss == loss else costs["error"] * gap**2
                priority = revised_at[i] if setting.in_turn else -loss
                queue.append((priority, i))
        heapq.heapify(queue)
        for _ in range(min(slots, len(queue))):
            taken = heapq.heappop(queue)[1]
            held[taken] = out[pending[taken]] = wanted[taken]
            revised_at[taken], paid[s] = s, True
        for i in range(count if due else 0):
            pending[i] = -1
