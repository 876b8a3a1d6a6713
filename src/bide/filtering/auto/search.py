"""Which seasons to keep tables for: those that the calendar or the data suggest, tested in training.

The lengths share one chance of a false alarm, each by its prior weight, so that the search is paid for.
A length that passes is used at once. One that might yet pass is kept on trial, with the same bar to clear.
"""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, kernel, record, step
from bide.filtering.auto.seasons import CLIP, SEASON, SLOTS, WILD, moments, normal_score
from bide.filtering.series import Series

# The chance that each test passes any season of a shuffled series: half of the 1% that is allowed.
FALSE_ALARMS = 0.005
LONGEST_TABLE = 2016  # knots: a week of five-minute readings

# Prior weights. A likely length is kept on trial with no evidence, and a rare one is not.
_LIKELY, _RARE = 1.0, 0.1
_CALENDAR_DAYS = {1.0: _LIKELY, 7.0: _LIKELY, 365.2425: _LIKELY, 1 / 24: _RARE}
# Without a calendar: lengths in steps that a day, week or year often has.
_USUAL = dict.fromkeys((12, 7, 24), _LIKELY) | dict.fromkeys(
    (4, 5, 48, 52.1775, 168, 288, 336, 365.2425), _RARE
)
_WORTH_A_SLOT = 0.5  # of weight times likelihood ratio
_FAIR_TRIAL = 12  # cycles, after which a length must show a score of 1 to keep a slot: tables cost time
_DOUBT = 1.0  # a squared z-score is 1 by chance, so this shrinks a table's weight as James and Stein would
_TRIED_ROWS = 30_000  # the last so many of a very long series
_COARSE_KNOTS = 12
_GAINS = (0.05, 0.35, 1.0)  # of the levels that errors are taken from: nearly still, between, a random walk

_FEWEST_ROWS = 12  # fewer could not pass the test that follows
_SEARCHED_STEPS = 8192  # the last so many
_LEAST_CYCLES = 2.5
_CELLS = 16_384  # transformed at once, which stay in the processor's cache

_CANDIDATE = record("period", "knots", "weight", "bar", "score")
# A table for each length in turn. `visits` counts the times that the series has come round to a knot.
KNOT = record("visits", "total")
Places: TypeAlias = NDArray[np.uint16]  # each row's knot; unsigned, so never checked for being negative


def find_seasons(series: Series, given: tuple[float, ...] | None) -> Record:
    """`SLOTS` seasons for each series, still to be seeded: those `given`, or else the most promising."""
    train, seasons = readonly(series.lengths, np.int64), np.zeros((len(series.lengths), SLOTS), SEASON)
    if given == ():
        return seasons

    def search(a: int, b: int) -> None:
        if given is None:
            candidates = _variants(*suggested(series, train, a, b))
            candidates["bar"] = _bars(candidates["weight"])
        else:
            candidates = _variants(np.tile(given, (b - a, 1)), np.full((b - a, len(given)), _LIKELY))
        _choose(series.values, series.times, series.starts[a:b], train[a:b], candidates, seasons[a:b])

    series.each(search, "Finding seasons", rows=50_000)
    return seasons


def suggested(series: Series, train: Ints, a: int, b: int) -> tuple[Floats, Floats]:
    """Lengths worth trying for series a to b, NaN where there is none, and the weight of each."""
    days = series.step_days[a:b, None]
    calendar = np.array(list(_CALENDAR_DAYS)) / days
    calendar = np.where(abs(calendar - calendar.round()) < 1e-3, calendar.round(), calendar)
    usual = np.where(np.isnan(days), list(_USUAL), np.nan)
    found = _strongest_period(series, series.starts[a:b], train[a:b])
    periods = np.column_stack([calendar, usual, found])
    weights = np.tile([*_CALENDAR_DAYS.values(), *_USUAL.values(), _RARE], (b - a, 1))
    weights[:, -1] /= found * (found - 1)  # which sums to 1 over every length that might have been found
    return np.where(periods >= 2, periods, np.nan), weights


def _variants(periods: Floats, weights: Floats) -> Record:
    """Each length with a knot a step and, if it is long, with few knots. The two share its weight."""
    periods, weights = periods[..., None], weights[..., None]
    # A year is more likely smooth, and a day or a week sharp.
    smooth = (periods > 50) & (periods % 1 > 0) | (periods > LONGEST_TABLE)
    coarse = np.where(smooth, 2 / 3, 1 / 3) * (periods >= 2 * _COARSE_KNOTS)
    candidates = np.zeros((*periods.shape[:2], 2), _CANDIDATE)
    candidates["period"] = periods
    candidates["knots"] = np.minimum(periods.round(), (LONGEST_TABLE, _COARSE_KNOTS))
    candidates["weight"] = np.where(periods >= 2, weights * np.concatenate([1 - coarse, coarse], -1), 0.0)
    return candidates.reshape(len(candidates), -1)


def _bars(weights: Floats) -> Floats:
    """The normal score that chance passes with each candidate's share of the false alarms."""
    bars, some = np.zeros(weights.shape), weights > 0
    totals = np.broadcast_to(weights.sum(axis=1, keepdims=True), weights.shape)
    shares, which = np.unique(weights[some] / totals[some], return_inverse=True)
    bars[some] = -np.array(list(map(NormalDist().inv_cdf, (FALSE_ALARMS * shares).tolist())))[which]
    return bars


@kernel
def _choose(
    values: Floats, times: Floats, first: Ints, train: Ints, candidates: Record, seasons: Record
) -> None:
    """Fill the slots one by one, each with the likeliest candidate once those proven are taken out."""
    knots = np.empty(LONGEST_TABLE, KNOT)
    for i in range(len(first)):
        rows = slice(first[i] + max(train[i] - _TRIED_ROWS, 0), first[i] + train[i])
        read = np.flatnonzero(values[rows] == values[rows])
        errors, when = np.empty((len(_GAINS), max(len(read) - 1, 0))), times[rows][read[1:]]
        y = values[rows][read]
        wild = _wild_change(y)
        for level in range(len(_GAINS)):
            _errors(y, _GAINS[level], wild, errors[level])
        span = when[-1] - when[0] if len(when) else 0.0
        places, offset, stale = np.empty(len(when), np.uint16), 0.0, True
        for slot in range(SLOTS):
            for candidate in candidates[i]:
                if stale and candidate["weight"] > 0 and span > candidate["period"]:
                    _score(candidate, errors, when, places, knots)
            best = _likeliest(candidates[i], span)
            if best < 0:
                break
            season, chosen = seasons[i, slot], candidates[i, best]
            stale = chosen["score"] > chosen["bar"]
            season["period"], season["knots"], season["offset"] = chosen["period"], chosen["knots"], offset
            season["doubt"] = _DOUBT if chosen["bar"] > 0 else 0.0
            season["bar"] = 0.0 if stale else chosen["bar"]
            offset += 2 * season["knots"]
            if stale:
                _place(chosen, when, places)
                for level in range(len(_GAINS)):
                    _take_out(errors[level], places, knots[: int(chosen["knots"])])
            for candidate in candidates[i]:
                if abs(candidate["period"] - chosen["period"]) < 0.5:  # a second table of one length is rare
                    candidate["weight"] *= _RARE * (chosen["bar"] > 0)
            chosen["weight"] = 0.0


@step
def _wild_change(y: Floats) -> float:
    """The size past which a change between readings is wild. Wild ones do not count toward it in full."""
    limit = math.inf
    for _ in range(4):  # each pass cuts a lone shift's part tenfold, in a hundred rows
        total = 0.0
        for t in range(1, len(y)):
            total += min(abs(y[t] - y[t - 1]), limit)
        limit = WILD * total / max(len(y) - 1, 1)
    return limit


@step
def _errors(y: Floats, gain: float, wild: float, errors: Floats) -> None:
    """A local level's errors after the first reading, about their mean, and clipped.

    It follows a `wild` change at once if the next reading stays, or one shift would drown any season.
    """
    level = y[0] if len(y) else 0.0
    for t in range(len(errors)):
        errors[t], change = y[t + 1] - level, y[t + 1] - y[t]
        if abs(change) > wild and abs(y[min(t + 2, len(errors))] - y[t]) > abs(change) / 2:
            level, errors[t] = level + change, min(max(errors[t], -wild), wild)
        else:
            level += max(gain, 1 / (t + 2)) * errors[t]
    for _ in range(2):  # the first limit is itself stretched by a glitch
        total = squares = 0.0
        for error in errors:
            total, squares = total + error, squares + error * error
        mean = total / max(len(errors), 1)
        limit = CLIP * math.sqrt(max(squares / max(len(errors), 1) - mean * mean, 0.0))
        for t in range(len(errors)):
            errors[t] = min(max(errors[t] - mean, -limit), limit)


@step
def _place(candidate: Record, when: Floats, places: Places) -> None:
    """The knot nearest to each time."""
    knots, density = candidate["knots"], candidate["knots"] / candidate["period"]
    for t in range(len(when)):
        nearest = np.floor(when[t] * density + 0.5)
        places[t] = int(min(max(nearest - knots * np.floor((nearest + 0.5) / knots), 0.0), knots - 1))


@step
def _score(candidate: Record, errors: Floats, when: Floats, places: Places, knots: Record) -> None:
    """Test a candidate on the errors of the level that does best beside it."""
    _place(candidate, when, places)
    least = math.inf
    for level in range(len(errors)):
        score, left = fold(errors[level], places, knots[: int(candidate["knots"])])
        if left < least:
            candidate["score"], least = score, left


@step
def fold(errors: Floats, places: Places, knots: Record) -> tuple[float, float]:
    """How surely errors that fall on the same knot in different cycles agree, as a normal score; and the
    sum of squares that the knots' means leave. Leaves each knot's sums in `knots`.

    The rows of one visit to a knot count as one reading, so errors that merely linger prove nothing.
    """
    for k in range(len(knots)):
        knots[k]["visits"] = knots[k]["total"] = 0.0
    following = places[1:]
    n = total = squares = cubes = left = run = rows = 0.0
    for t in range(len(errors)):
        run, rows, left = run + errors[t], rows + 1, left + errors[t] ** 2
        if t + 1 == len(errors) or following[t] != places[t]:
            knot, x = knots[places[t]], run if rows == 1 else run / math.sqrt(rows)
            knot["visits"] += 1
            knot["total"] += x
            n, total, squares, cubes = n + 1, total + x, squares + x * x, cubes + x * x * x
            run = rows = 0.0
    mean, sd, skew = moments(n, total, squares, cubes)
    pairs = triples = between = used = 0.0
    for k in range(len(knots)):
        visits = knots[k]["visits"]
        if visits > 0:
            pairs += visits * (visits - 1) / 2
            triples += visits * (visits - 1) * (visits - 2) / 6
            between += (knots[k]["total"] - visits * mean) ** 2
            left -= knots[k]["total"] ** 2 / visits
            used += 1
    if sd == 0 or pairs == 0 or used < 2:
        return 0.0, left
    products = (between / sd**2 - n) / 2  # over every pair of visits to one knot
    z = (products + pairs / (n - 1)) / math.sqrt(pairs * (1 - 1 / used))
    return normal_score(z, (pairs * skew**2 + 6 * triples) / pairs**1.5), left


@step
def _likeliest(candidates: Record, span: float) -> int:
    """The candidate that most deserves a slot, or -1. One that was given has no bar, and always does."""
    best, most = -1, -math.inf
    for c in range(len(candidates)):
        weight, score, bar = candidates[c]["weight"], candidates[c]["score"], candidates[c]["bar"]
        if weight > 0:
            odds = math.log(weight) + score * score / 2
            hopeful = score > 1 or span < _FAIR_TRIAL * candidates[c]["period"]
            if odds > most and (score >= bar or (hopeful and odds > math.log(_WORTH_A_SLOT))):
                best, most = c, odds
    return best


@step
def _take_out(errors: Floats, places: Places, knots: Record) -> None:
    """Subtract from each error the mean at its knot."""
    for k in range(len(knots)):
        knots[k]["visits"] = knots[k]["total"] = 0.0
    for t in range(len(errors)):
        knots[places[t]]["visits"] += 1
        knots[places[t]]["total"] += errors[t]
    for t in range(len(errors)):
        errors[t] -= knots[places[t]]["total"] / knots[places[t]]["visits"]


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


# The one length that a series itself suggests for a season, from its autocorrelation.


def _strongest_period(series: Series, first: Ints, train: Ints) -> Floats:
    """The whole number of steps at whose multiples the whitened series is most like itself, or NaN."""
    found, some = np.full(len(first), np.nan), np.flatnonzero(train >= _FEWEST_ROWS)
    first, last = first[some], first[some] + train[some] - 1
    span = series.times[last] - series.times[first]
    sizes = 2 ** np.ceil(np.log2(np.clip(span + 2, 16, _SEARCHED_STEPS))).astype(int)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        for part in np.array_split(alike, math.ceil(len(alike) * size / _CELLS)):
            changes = np.zeros((len(part), 2 * size))  # half is padding, so that no lag wraps round
            _changes(series.values, series.times, first[part], last[part], changes)
            spectrum = np.fft.rfft(changes)
            _whiten(spectrum.view(float))
            lengths = np.empty(len(part))
            _best_lengths(np.fft.irfft(spectrum), span[part], lengths)
            found[some[part]] = lengths
    return found


@kernel.without_allocation
def _changes(y: Floats, times: Floats, first: Ints, last: Ints, changes: Floats) -> None:
    """The change at each step back from the last row, left at 0 beside a gap."""
    for i in range(len(first)):
        for t in range(last[i], first[i], -1):
            back, before = np.rint(times[last[i]] - times[t]), np.rint(times[last[i]] - times[t - 1])
            if 2 * before >= changes.shape[1]:
                break
            change = y[t] - y[t - 1]
            if before == back + 1 and change == change:
                changes[i, int(back)] = change


@kernel
def _whiten(spectra: Floats) -> None:
    """Replace each real and imaginary pair by its power, over that of the frequencies around it."""
    count = spectra.shape[1] // 2
    reach, below = max(count // 16, 12), np.zeros(count + 1)
    for spectrum in spectra:
        for k in range(count):
            below[k + 1] = below[k] + spectrum[2 * k] ** 2 + spectrum[2 * k + 1] ** 2
        for k in range(count):
            low, high = max(k - reach, 0), min(k + reach + 1, count)
            power, around = below[k + 1] - below[k], below[high] - below[low]
            spectrum[2 * k] = power * (high - low) / around if around > 0 else 0.0
            spectrum[2 * k + 1] = 0.0


@kernel.without_allocation
def _best_lengths(likeness: Floats, span: Floats, lengths: Floats) -> None:
    size = likeness.shape[1] // 2
    for i in range(len(lengths)):
        lengths[i], most = math.nan, -math.inf
        for length in range(2, int(min(size // 2, span[i] / _LEAST_CYCLES + 1))):
            total = 0.0
            for lag in range(length, size, length):
                total += likeness[i, lag]
            z = total * math.sqrt(length)  # by chance, the total's variance is in proportion to its terms
            if z > most:
                lengths[i], most = length, z
