"""Damped Holt-Winters with a deadband: what a planner would run on a whole catalogue, with one setting."""

import math
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, inlined, kernel, step
from bide._threads import in_chunks
from bide.filtering.series import Series
from bide.revising.trial import Candidates, Trial, deadband

LEVEL_GAINS = (0.01, 0.03, 0.06, 0.1, 0.2, 0.35, 0.6, 0.9)
TREND_GAINS = (0.0, 0.1)
SEASON_GAINS = (0.0, 0.1, 0.3)
_GAINS = list(product(LEVEL_GAINS, TREND_GAINS, SEASON_GAINS))
DAMPING = 0.95
WIDTHS = (0.0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0)
TUNED_ROWS = 100_000  # plenty to settle four numbers, and it bounds the time that the search takes

_YEAR = 365.2425
_SUREST = 1e-9  # so that a side that costs nothing still gives a finite margin


class Smoother(NamedTuple):
    """A setting.

    Attributes:
        level: The share of an error that goes to the level.
        trend: The share of the level's part that also goes to the slope.
        season: The share of the rest that goes to the season. At 0 there is no season.
        width: The deadband's half-width, in SDs of each series' one-step errors in training.
    """

    level: float
    trend: float
    season: float
    width: float = 0.0


def season_lengths(series: Series, given: tuple[float, ...] | None) -> Floats:
    """In steps, or NaN: the longest that was given, or else a day, a week or a year, as the spacing suits."""
    if given is None:
        days = series.step_days
        lengths = np.select([days < 0.75, days < 3], [1.0, 7.0], _YEAR) / days
        lengths = np.where(abs(lengths - lengths.round()) < 0.02, lengths.round(), lengths)
    else:
        lengths = np.full(len(series.lengths), max(given, default=math.nan))
    return readonly(np.where((lengths >= 2) & (lengths < series.lengths), lengths, np.nan))


def sample_of(lengths: Ints) -> Ints:
    """The series to tune on: all of them, or every so many, to make at most `TUNED_ROWS` rows."""
    chosen = np.arange(len(lengths))
    while len(chosen) > 1 and lengths[chosen].sum() > TUNED_ROWS:  # so a sample is its own sample
        chosen = chosen[:: math.ceil(lengths[chosen].sum() / TUNED_ROWS)]
    return chosen


def smoother_costs(trial: Trial, seasons: Floats) -> Floats:
    """The total cost of each setting on the scored rows, by its gains and then by its width."""
    chosen = sample_of(trial.lengths)
    trial, seasons = trial.part(chosen), readonly(seasons[chosen])
    trial = trial._replace(stop=readonly(np.minimum(trial.stop, trial.first + TUNED_ROWS), np.int64))
    tried = _GAINS[:: 1 if np.isfinite(seasons).any() else len(SEASON_GAINS)]  # the rest would cost the same

    def totals(a: int, b: int) -> list[Floats]:
        runs = (watching(Smoother(*gains), trial, seasons) for gains in tried[a:b])
        return [run.totals(deadband, Candidates.of(WIDTHS, sd)) for run, sd in runs]

    at_once = 4 * TUNED_ROWS // int(trial.lengths.sum())
    costs = np.concatenate(in_chunks(totals, len(tried), at_once, "Backtesting"))
    return costs.repeat(len(_GAINS) // len(tried), axis=0)


def best_smoother(costs: Floats) -> Smoother:
    gains, width = divmod(int(costs.argmin()), len(WIDTHS))
    return Smoother(*_GAINS[gains], WIDTHS[width])


def watching(smoother: Smoother, trial: Trial, seasons: Floats) -> tuple[Trial, Floats]:
    """The trial with the smoother's forecasts as its signal, and each series' error SD."""
    forecasts, sd = np.empty(len(trial.readings)), np.empty(len(seasons))
    table, margins = np.empty((2, round(np.nan_to_num(seasons).max()) + 1)), _margins(trial.costs_in_training)
    _smooth(trial, smoother, seasons, readonly(trial.leads), margins, table, forecasts, sd)
    return trial._replace(signal=readonly(forecasts)), sd


def _margins(costs: Record) -> Floats:
    """With lopsided costs, the safety stock of the textbooks, in error SDs."""
    shares = np.nan_to_num(costs["under"] / (costs["over"] + costs["under"]), nan=0.5)
    shares, which = np.unique(np.clip(shares, _SUREST, 1 - _SUREST), return_inverse=True)
    return readonly(np.array([NormalDist().inv_cdf(share) for share in shares])[which])


@inlined
def _slot(time: float, cycles_a_step: float, slots: int) -> int:
    cycles = (time + 0.5) * cycles_a_step
    return min(int((cycles - np.floor(cycles)) * slots), slots - 1)


@step
def _start_season(y: Floats, times: Floats, per_step: float, season: Floats, counts: Floats) -> None:
    """Each slot's mean gap to a straight line, whose slope is the mean change over one cycle."""
    slots, rise, run = len(season), 0.0, 0.0
    for t in range(slots, len(y)):
        if not math.isnan(y[t] - y[t - slots]):
            rise, run = rise + y[t] - y[t - slots], run + times[t] - times[t - slots]
    slope, total, readings = rise / run if run else 0.0, 0.0, 0.0
    season[:] = counts[:] = 0.0
    for t in range(len(y)):
        if y[t] == y[t]:
            slot, flat = _slot(times[t], per_step, slots), y[t] - slope * times[t]
            total, readings = total + flat, readings + 1
            season[slot] += flat
            counts[slot] += 1
    for slot in range(slots):
        # A slot seen once would fit its own noise exactly, so each counts one more gap of 0.
        season[slot] = (season[slot] - counts[slot] * total / readings) / (counts[slot] + 1)


@kernel.without_allocation
def _smooth(
    trial: Trial,
    gains: Smoother,
    seasons: Floats,
    ahead: Floats,
    margins: Floats,
    table: Floats,
    out: Floats,
    sd: Floats,
) -> None:
    """At each row, the forecast for the next one, or for `ahead` steps after it."""
    y, times, season, counts = trial.readings, trial.times, table[0], table[1]
    for i in range(len(seasons)):
        start, first, stop = trial.starts[i], trial.first[i], trial.stop[i]
        seasonal = gains.season > 0 and seasons[i] == seasons[i]
        slots, per_step = (round(seasons[i]), 1 / seasons[i]) if seasonal else (1, 0.0)
        season[0] = level = slope = readings = squares = errors = 0.0
        if seasonal:
            _start_season(y[start:first], times[start:first], per_step, season[:slots], counts[:slots])
        reach = DAMPING * (1 - DAMPING ** (ahead[i] + 1)) / (1 - DAMPING)
        floor = 0.0
        for t in range(start, stop):
            slope *= DAMPING
            level += slope
            if y[t] == y[t]:
                slot = _slot(times[t], per_step, slots)
                error = y[t] - level - season[slot]
                readings += 1
                level += max(gains.level, 1 / readings) * error  # a plain mean, while that learns faster
                if readings > 1:
                    slope += gains.level * gains.trend * error
                    season[slot] += (1 - gains.level) * gains.season * error if seasonal else 0.0
                    squares += error * error if t < first else 0.0
                    errors += t < first
                floor = -math.inf if y[t] < 0 else floor
            then = (times[t + 1] if t + 1 < stop else times[t] + 1) + ahead[i]
            out[t] = max(level + reach * slope + season[_slot(then, per_step, slots)], floor)
        sd[i] = math.sqrt(squares / errors)
        for t in range(start, stop if margins[i] else start):
            out[t] += margins[i] * sd[i]
