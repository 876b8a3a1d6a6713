"""The simple rules that a backtest sets beside bide's, all scored alike.

All of them keep to the user's bounds, ladder, lead and reviews, and pay the user's costs.

The autoscaler has the shape of Kubernetes' own, and the settings that prove best in hindsight. It wants a
headroom factor times the peak of the last few readings, and revises to that when it differs from the value
held by more than a tolerance, which is a share of that value.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, inlined, kernel
from bide._normal import Z_95
from bide.filtering.auto.search import suggested
from bide.filtering.level.model import LevelLearner
from bide.filtering.series import Series
from bide.revising.loop import Rule, State, blank_runs, review_due
from bide.revising.losses.squared import Squared
from bide.revising.smoother import Smoother, season_lengths, watching
from bide.revising.together.review import Joint
from bide.revising.trial import Candidates, Trial, Width, deadband, next_allowed

# Up to two days of five-minute rows. `_peaks` needs each to be at most twice the one before.
WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 144, 288, 576)
# Both are finest near "no change", for a series that varies little beside its size. A headroom below 1
# suits a long window over a spiky load.
_MARGINS = (0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7)
HEADROOMS = (1.0, *(1 + margin for margin in _MARGINS), 2.0, 3.0, *(1 - margin for margin in _MARGINS))
TOLERANCES = (0.0, *_MARGINS, 1.0, 2.0)

# Zero, then shares of a signal's whole range in equal ratios, from about 1/2000 to just over 1.
_SHARES = [0.0, *(1.05**power for power in range(-157, 2))]
_LEAST_LIKENESS = 0.2  # a correlation that even a forecast of sparse demand reaches, over a catalogue


@inlined
def tolerant(setting: float, held: float, error: float, reviews: int) -> float:
    return setting * abs(held)


def score_autoscaler(series: Series, trial: Trial) -> Record:
    """A `SCORE` for each series, whose setting is the tolerance."""
    headroom, tolerance = np.meshgrid(HEADROOMS, TOLERANCES)
    grid = Candidates.of(tolerance.ravel(), np.ones(len(trial.first)), headroom=headroom.ravel())
    scores = []
    for window, peak in _peaks(series):
        scores.append(trial._replace(signal=readonly(peak)).cheapest(tolerant, grid, next_allowed))
        scores[-1]["window"] = window
    tried = np.stack(scores)
    best = (tried["revision_cost"] + tried["error_cost"]).argmin(axis=0)
    return tried[best, np.arange(len(best))]


def _peaks(series: Series) -> Iterator[tuple[int, Floats]]:
    """Each window, and the greatest of so many last readings. Blank rows are not readings."""
    seen = ~np.isnan(series.values)
    counted = np.concatenate([[0], np.cumsum(seen)])
    first = np.repeat(counted[series.starts[:-1]], series.lengths)  # each row's series' first reading
    latest = np.where(counted[1:] > first, counted[1:] - 1, -1)
    peak, covered = series.values[seen], 1
    for window in WINDOWS:
        if covered >= max(series.lengths.max(), 2):
            return
        earlier = np.maximum(np.arange(len(peak)) - (window - covered), first[seen])
        peak, covered = np.maximum(peak, peak[earlier]), window
        yield window, np.append(peak, np.nan)[latest]


def widths(signal: Series) -> Candidates:
    span = signal.reduce(np.fmax, signal.values) - signal.reduce(np.fmin, signal.values)
    return Candidates.of(_SHARES, span)


def intervals(signal: Series) -> Candidates:
    """Every whole number up to 8, then about an eighth more each time, up to each series' length."""
    ks, lengths = [1], signal.lengths
    while ks[-1] < lengths.max():
        ks.append(ks[-1] + ks[-1] // 8 + 1)
    return Candidates.of(ks, np.ones(len(lengths)), np.searchsorted(ks, lengths, "right"))


@inlined
def calendar(setting: float, held: float, error: float, reviews: int) -> float:
    turns = reviews / setting
    return 0.0 if turns == np.floor(turns) else math.inf


@inlined
def z_test(setting: float, held: float, error: float, reviews: int) -> float:
    return setting * error


def z_95(signal: Series) -> Candidates:
    return Candidates.of([Z_95], np.ones(len(signal.lengths)))


class Rival(NamedTuple):
    """A rule with one setting.

    Attributes:
        grid: The settings to try, given the rows that it is tuned on.
        watches: A local level fitted to the training rows, or the readings themselves.
        hindsight: Whether it is tuned on the very rows that it is scored on.
    """

    name: str
    width: Width
    grid: Callable[[Series], Candidates]
    watches: Literal["level", "readings"] = "level"
    hindsight: bool = False

    def score(self, series: Series, trial: Trial, signal: Floats) -> Record:
        series, trial = series._replace(values=signal), trial._replace(signal=signal)
        grid = self.grid(series if self.hindsight else series.head(trial.first - trial.starts))
        if not self.hindsight and len(grid.values) > 1:
            training = trial._replace(first=trial.starts, stop=trial.first)
            grid = Candidates.of([1.0], training.cheapest(self.width, grid)["setting"])
        return trial.cheapest(self.width, grid)


RIVALS = (
    Rival("every k rows", calendar, intervals),
    Rival("raw deadband", deadband, widths, watches="readings"),
    Rival("5% z-test", z_test, z_95),
    Rival("hindsight deadband", deadband, widths, hindsight=True),
)
RULES = ("bide", "always revise", *(rival.name for rival in RIVALS))

SEASONAL = "seasonal naive"
SMOOTHER = "hindsight smoother"
AUTOSCALER = "hindsight autoscaler"
CALENDAR = "best calendar"
LARGEST_FIRST = "largest errors first"
IN_HINDSIGHT = (
    *(rival.name for rival in RIVALS if rival.hindsight),
    SMOOTHER,
    AUTOSCALER,
    CALENDAR,
    LARGEST_FIRST,
)


class Lineup(NamedTuple):
    """What all the series of a catalogue share, so that their scores add up.

    Attributes:
        forecasts: The keys of the series' `columns` that are the user's own forecasts, by their names.
        season: The lengths given for it, if any were.
        joint: What ties the series together, if anything does. They then have rivals of their own.
    """

    lopsided: bool
    forecasts: Mapping[str, str]
    season: tuple[float, ...] | None
    joint: Joint | None = None

    @property
    def rules(self) -> tuple[str, ...]:
        own = (f"{name} as it is" for name in self.forecasts)
        if self.joint is not None:
            return (*RULES[:2], CALENDAR, LARGEST_FIRST, *own)
        return (*RULES, SMOOTHER, *own, *[AUTOSCALER] * self.lopsided, SEASONAL)


def is_forecast(column: Floats, readings: Floats) -> bool:
    """Whether a column moves with the readings and is about their size, unlike a price or a flag."""
    both = ~np.isnan(column + readings)
    column, readings = column[both], readings[both]
    if np.isin(column, (0, 1)).all() or not 0 < column.std() <= 2 * readings.std():
        return False
    near = abs(column.mean() - readings.mean()) <= abs(readings).mean() / 2
    return bool(near and np.corrcoef(column, readings)[0, 1] > _LEAST_LIKENESS)


def trial_of(series: Series, train: Ints, runs: Record, prices: Record | None = None) -> Trial:
    """The rows to score, with a fitted local level as the signal. `runs` and `prices` are from bide's run.

    With `prices`, each row has its own costs.
    """
    rule, free = Rule(LevelLearner(), Squared()), blank_runs(len(runs))
    free["clock"] = runs["clock"]  # with no costs, so that no bound or review bends the level
    memory = rule.learner.start(series, train)
    memory.states["misfit"] = 0.0  # the habitual test takes its fitted model for the truth
    level = rule.run(State(free, memory), series)
    costs, starts = runs["costs"].copy(), series.starts[:-1]
    return Trial(
        readings=series.values,
        times=series.times,
        signal=readonly(level.estimate),
        error=readonly(level.standard_error),
        due=_reviews(series, costs["review"]),
        costs=costs if prices is None else prices,
        starts=starts,
        first=readonly(starts + train, np.int64),
        stop=series.starts[1:],
    )


def score_rivals(series: Series, trial: Trial, ours: Floats, lineup: Lineup, smoother: Smoother) -> Record:
    """A `SCORE` for each series and rule. bide held the values `ours`."""
    signals = {"level": with_margin(trial, trial.signal), "readings": with_margin(trial, trial.readings)}
    scores = [trial.holding(ours), trial.following(signals["level"])]
    scores += [rival.score(series, trial, signals[rival.watches]) for rival in RIVALS]
    smoothed, sd = watching(smoother, trial, season_lengths(series, lineup.season))
    scores.append(smoothed.cheapest(deadband, Candidates.of([smoother.width], sd)))
    scores += [trial.following(published(trial, series.columns[key])) for key in lineup.forecasts.values()]
    if lineup.lopsided:
        scores.append(score_autoscaler(series, trial))
    signal = with_margin(trial, last_season(series, trial, lineup.season))
    scores.append(Rival(SEASONAL, deadband, widths).score(series, trial, signal))
    return np.stack(scores, axis=1)


def last_season(series: Series, trial: Trial, given: tuple[float, ...] | None) -> Floats:
    """At each row, the reading one season before the first that a revision would meet; or else the level.

    Each series takes the length that did best in training, of those given or those that suggest themselves.
    """
    count, train = len(trial.first), readonly(trial.first - trial.starts, np.int64)
    if given is None:
        lengths = np.rint(np.column_stack([np.ones(count), suggested(series, train, 0, count)[0]]))
    else:
        lengths = np.rint(np.tile(given or np.nan, (count, 1)))
    signal = np.empty(len(series.values))
    _last_season(trial, readonly(lengths), readonly(trial.leads + 1), signal)
    return readonly(signal)


@kernel.without_allocation
def _last_season(trial: Trial, lengths: Floats, ahead: Floats, signal: Floats) -> None:
    for i in range(len(ahead)):
        best, least = 1.0, math.inf
        for length in lengths[i]:
            if length < trial.times[trial.first[i] - 1] - trial.times[trial.starts[i]]:
                _lag(trial, trial.starts[i], trial.first[i], length, 0.0, signal)
                total = count = 0.0
                for t in range(trial.starts[i], trial.first[i]):
                    if not math.isnan(signal[t] - trial.readings[t]):
                        total, count = total + (signal[t] - trial.readings[t]) ** 2, count + 1
                if total / count < least:
                    best, least = length, total / count
        _lag(trial, trial.starts[i], trial.stop[i], best * np.ceil(ahead[i] / best), ahead[i], signal)
        for t in range(trial.starts[i], trial.stop[i]):
            signal[t] = signal[t] if signal[t] == signal[t] else trial.signal[t]


@inlined
def _lag(trial: Trial, start: int, stop: int, lag: float, ahead: float, out: Floats) -> None:
    """The reading `lag` before the time so many steps `ahead` of each row, or NaN if there is none."""
    times, u = trial.times, start
    for t in range(start, stop):
        then = (times[t + 1] + ahead - 1 if ahead and t + 1 < stop else times[t] + ahead) - lag
        while u < t and times[u] < then - 0.5:
            u += 1
        out[t] = trial.readings[u] if abs(times[u] - then) <= 0.5 else math.nan


def published(trial: Trial, forecast: Floats) -> Floats:
    """At each row, the user's forecast for the first row that a revision would meet. A blank one holds."""
    met = np.arange(len(forecast)) + np.repeat(trial.leads.astype(np.int64) + 1, trial.lengths)
    signal = forecast[np.minimum(met, np.repeat(trial.stop - 1, trial.lengths))]
    # Something must be in force from the start, or a blank forecast would cost nothing.
    blank = (trial.first - 1)[np.isnan(signal[trial.first - 1])]
    signal[blank] = trial.signal[blank]
    return readonly(signal)


def _reviews(series: Series, review: Floats) -> Bools:
    """Whether each row is the first of its interval between reviews."""
    due = np.ones(len(series.times), bool)
    if (review > 0).any():
        due[1:] = review_due(series.times[1:], series.times[:-1], np.repeat(review, series.lengths)[1:])
    return readonly(due, np.bool_)


def with_margin(trial: Trial, signal: Floats) -> Floats:
    """The signal plus what a planner would add to it: the newsvendor's quantile of its training errors.

    Without it a rival would aim at the middle, and be too easy to beat. Squared costs call for none.
    Each error is that of the signal at the last review.
    """
    costs, leads, margins = trial.costs_in_training, trial.leads, np.zeros(len(trial.first))
    shares = costs["under"] / (costs["over"] + costs["under"])
    for i in np.flatnonzero(~np.isnan(shares)):
        rows, ahead = slice(trial.starts[i], trial.first[i]), 1 + int(leads[i])
        reviewed = np.maximum.accumulate(np.arange(rows.stop - rows.start) * trial.due[rows])
        errors = trial.readings[rows][ahead:] - signal[rows][reviewed][:-ahead]
        if (errors := errors[~np.isnan(errors)]).size:
            margins[i] = np.quantile(errors, shares[i], method="inverted_cdf")
    return readonly(signal + np.repeat(margins, trial.lengths)) if margins.any() else signal
