"""Which seasons to keep tables for: those that the calendar or the data suggest, tried in training."""

import math

import numpy as np

from bide._checks import Floats, Ints
from bide._jit import Record, kernel, step
from bide.filtering.auto.seasons import SEASON, SLOTS, learn_season
from bide.filtering.series import Series, ranges

LONGEST_TABLE = 2016  # knots: a week of five-minute readings

_CALENDAR_DAYS = (1.0, 7.0, 365.2425, 1 / 24)
# Without a calendar: lengths in steps that a day, week or year often has, and the log odds on each.
_USUAL = {12: 1.5, 7: 1.4, 24: 1.3, 4: 0, 5: 0, 48: 0, 52.1775: 0, 168: 0.6, 288: 0, 336: 0, 365.2425: 0.6}
_CALENDAR_ODDS = 3.0
_FOUND_ODDS = -5.0  # a length read off the very rows that it is tried on
_SEARCHED_STEPS = 8192
_TRIED_ROWS = 30_000  # the last so many of a very long series
_COARSE_KNOTS = 12
_FAIR_TRIAL = 12  # cycles
_LEAST_DOUBT = 2.0
_PROOF = 6.0  # log odds; a season short of them on the training rows is doubted by as much more
_GAINS = (0.05, 0.35, 1.0)


def find_seasons(series: Series, train: Ints, given: tuple[float, ...] | None) -> Record:
    """`SLOTS` seasons for each series, still to be seeded: those `given`, or else the most promising."""
    seasons = np.zeros((len(train), SLOTS), SEASON)
    if given == ():
        return seasons

    def search(a: int, b: int) -> None:
        if given is None:
            periods, odds = _suggest(series, train, a, b)
        else:
            periods, odds = np.tile(given, (b - a, 1)), np.full((b - a, len(given)), 1e6)
        trials, odds = _variants(periods, odds)
        trials["doubt"] = given is None
        _choose(series.values, series.times, series.starts[a:b], train[a:b], trials, odds, seasons[a:b])

    series.each(search, "Finding seasons", rows=50_000)
    return seasons


def _suggest(series: Series, train: Ints, a: int, b: int) -> tuple[Floats, Floats]:
    """Lengths worth trying for series a to b, NaN where there is none, and the log odds on each."""
    days = series.step_days[a:b, None]
    calendar = np.array(_CALENDAR_DAYS) / days
    calendar = np.where(abs(calendar - calendar.round()) < 1e-3, calendar.round(), calendar)
    usual = np.where(np.isnan(days), list(_USUAL), np.nan)
    found = _strongest_period(series, series.starts[a:b], train[a:b])
    periods = np.column_stack([calendar, usual, found])
    odds = np.r_[[_CALENDAR_ODDS - 0.1 * i for i in range(3)], 0, list(_USUAL.values()), _FOUND_ODDS]
    return np.where(periods >= 2, periods, np.nan), np.tile(odds, (b - a, 1))


def _variants(periods: Floats, odds: Floats) -> tuple[Record, Floats]:
    """Each length with a knot a step, and with few knots."""
    periods = periods[..., None]
    trials = np.zeros((*periods.shape[:2], 2), SEASON)
    trials["period"] = periods
    trials["knots"] = np.minimum(periods.round(), (LONGEST_TABLE, _COARSE_KNOTS))
    trials["period"][..., 1:][periods < 2 * _COARSE_KNOTS] = np.nan
    # Untried, a year is more likely smooth, and a day or a week sharp.
    smooth = (periods > 50) & (periods % 1 > 0) | (periods > LONGEST_TABLE)
    odds = odds[..., None] - np.where(smooth, (1.0, 0.0), (0.0, 1.0))
    return trials.reshape(len(trials), -1), odds.reshape(len(trials), -1)


def _strongest_period(series: Series, first: Ints, train: Ints) -> Floats:
    """The whole number of steps at whose multiples the whitened series is most like itself."""
    found, skipped = np.full(len(first), np.nan), np.maximum(train - _TRIED_ROWS, 0)
    first, train = first + skipped, train - skipped
    some = np.flatnonzero(train >= 12)
    span = series.times[first[some] + train[some] - 1] - series.times[first[some]]
    sizes = 2 ** np.ceil(np.log2(np.clip(span + 2, 16, _SEARCHED_STEPS))).astype(int)
    for size in np.unique(sizes):
        chosen = some[sizes == size]
        rows, starts = ranges(first[chosen], first[chosen] + train[chosen])
        owner = np.repeat(np.arange(len(chosen)), train[chosen])
        times = series.times[rows]
        back = np.minimum(np.rint(times[starts[1:] - 1][owner] - times), size).astype(int)
        grid = np.full((len(chosen), size + 1), np.nan)
        grid[owner, back] = series.values[rows]
        power = abs(np.fft.rfft(np.nan_to_num(np.diff(grid[:, :-1])), 2 * size)) ** 2
        reach = max(size // 16, 12)
        sums = np.pad(power, ((0, 0), (reach + 1, reach)), "reflect").cumsum(axis=1)
        around = sums[:, 2 * reach + 1 :] - sums[:, : -2 * reach - 1]
        likeness = np.fft.irfft(np.divide(power, around, out=np.zeros_like(power), where=around > 0))
        lengths = np.arange(2, size // 2)
        multiples, bounds = ranges(np.ones_like(lengths), (size - 1) // lengths + 1)
        lags = multiples * np.repeat(lengths, np.diff(bounds))
        z = np.add.reduceat(likeness[:, lags], bounds[:-1], axis=1) * np.sqrt(lengths)
        z[2.5 * lengths > span[sizes == size, None]] = -np.inf
        found[chosen] = lengths[z.argmax(axis=1)]
    return found


@kernel
def _choose(
    values: Floats, times: Floats, first: Ints, train: Ints, trials: Record, odds: Floats, seasons: Record
) -> None:
    """Fill the slots one by one, each with the trial that adds most to those before it."""
    table, found = np.empty(2 * LONGEST_TABLE), np.empty((trials.shape[1], 3))
    for i in range(len(first)):
        stop = first[i] + train[i]
        y, when = (
            values[max(first[i], stop - _TRIED_ROWS) : stop],
            times[max(first[i], stop - _TRIED_ROWS) : stop],
        )
        expected, explained = np.zeros((trials.shape[1], len(y))), np.zeros(len(y))
        for c in range(trials.shape[1]):
            trial = trials[i, c]
            if trial["period"] > 0 and len(y) and when[-1] - when[0] > trial["period"]:
                for k in range(2 * int(trial["knots"])):
                    table[k] = 0.0
                seed_season(trial, y, when)
                then = when[0]
                for t in range(len(y)):
                    if y[t] == y[t]:
                        learn_season(trial, table, when[t], when[t] - then, y[t])
                        expected[c, t], then = trial["value"], when[t]
        offset, stale = 0.0, True
        for slot in range(SLOTS):
            best, most = -1, 0.5
            for c in range(trials.shape[1]):
                trial = trials[i, c]
                if stale:
                    found[c, 0], found[c, 1], found[c, 2] = (
                        _evidence(y, explained, expected[c]) if trial["readings"] > 0 else (0.0, 1.0, 0.0)
                    )
                # Odds beforehand keep a season on trial only while it has had few cycles to show itself.
                had_chance = (
                    trial["readings"] > _FAIR_TRIAL * trial["period"]
                    and found[c, 0] < 1
                    and trial["doubt"] > 0
                )
                if trial["period"] > 0 and found[c, 0] + odds[i, c] > most and not had_chance:
                    best, most = c, found[c, 0] + odds[i, c]
            if best < 0:
                break
            stale = found[best, 0] > 1
            for t in range(len(y) * stale):
                explained[t] = found[best, 1] * explained[t] + found[best, 2] * expected[best, t]
            season, trial = seasons[i, slot], trials[i, best]
            season["period"], season["knots"], season["offset"] = trial["period"], trial["knots"], offset
            season["doubt"] = trial["doubt"] * (_LEAST_DOUBT + max(_PROOF - most, 0.0))
            offset += 2 * season["knots"]
            for c in range(trials.shape[1]):
                if abs(trials[i, c]["period"] - season["period"]) < 0.5:
                    odds[i, c] = -math.inf if c == best else -1.0


@step
def seed_season(season: Record, y: Floats, times: Floats) -> None:
    """Start the slow level on the line through the means of the first two cycles."""
    n0 = n1 = y0 = y1 = t0 = t1 = 0.0
    start = math.nan
    for t in range(len(y)):
        if y[t] == y[t]:
            start = start if start == start else times[t]
            since = times[t] - start
            if since < season["period"]:
                n0, y0, t0 = n0 + 1, y0 + y[t], t0 + since
            elif since < 2 * season["period"]:
                n1, y1, t1 = n1 + 1, y1 + y[t], t1 + since
            else:
                break
    season["slope"] = (y1 / n1 - y0 / n0) / (t1 / n1 - t0 / n0) if n1 > 0.9 * n0 else 0.0
    season["level"] = (y0 - season["slope"] * t0) / n0 if n0 else 0.0


@step
def _evidence(y: Floats, old: Floats, new: Floats) -> tuple[float, float, float]:
    """The log likelihood gained by a new table's predictions beside the old, and the weights on the two."""
    without = best = math.inf
    keep, add = 1.0, 0.0
    n = 0
    for gain in _GAINS:
        yy = yo = yn = oo = on = nn = my = mo = mn = 0.0
        n = 0
        for t in range(len(y)):
            if y[t] == y[t]:
                u, o, x = y[t] - my, old[t] - mo, new[t] - mn
                n += 1
                rate = gain if gain * n > 1 else 1 / n
                my, mo, mn = my + rate * u, mo + rate * o, mn + rate * x
                if n > 1:
                    yy, yo, yn, oo, on, nn = (
                        yy + u * u,
                        yo + u * o,
                        yn + u * x,
                        oo + o * o,
                        on + o * x,
                        nn + x * x,
                    )
        if not yy > 0:
            return 0.0, 1.0, 0.0
        oo, nn = oo + 1e-6 * yy, nn + 1e-6 * yy
        before = yy - yo * yo / oo
        weight = max((yn - on * yo / oo) / (nn - on * on / oo), 0.0)
        after = before - weight * (yn - on * yo / oo)
        without = min(without, before)
        if after < best:
            best, keep, add = after, (yo - weight * on) / oo, weight
    return 0.5 * n * math.log(without / best), keep, add
