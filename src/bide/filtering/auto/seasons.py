"""Seasons learnt online, at a cost per row that does not grow with their length.

A season is a table of the series' deviation from its own slow level, at evenly spaced knots round the
cycle. Each table learns by itself. A running regression then decides how far to believe each, so a table
that predicts nothing costs nothing, and one that training could not judge comes in when it proves itself.

Whether a season is more than chance: would the same readings, shuffled, have lined up as well?

Both tests are sums of products, whose mean, variance and skew under shuffling follow from the readings' own
moments. The skew is what makes them safe on spikes and sparse counts, where one coincidence is many
standard deviations and yet no surprise.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bide._checks import Floats, Ints
from bide._jit import Record, inlined, kernel, record, step
from bide.filtering.series import Series

# The chance that each test passes any season of a shuffled series: half of the 1% that is allowed.
FALSE_ALARMS = 0.005
CLIP = 4.0  # standard deviations: normal noise is untouched, and one glitch cannot drown a season

# Sums over the rows that a table has predicted: of the first three powers of its news and of the series'.
TRIAL: dict[str, int | tuple[int, ...]] = {"rows": (), "said": 3, "seen": 3, "agreed": ()}
# A table for each length in turn. `visits` counts the times that the series has come round to a knot.
KNOT = record(visits=(), total=())
Places: TypeAlias = NDArray[np.uint16]  # each row's knot; unsigned, so never checked for being negative

SLOTS = 3
SEASON = record(
    period=(),  # in steps; 0 marks an empty slot
    knots=(),
    doubt=(),  # the squared z-score below which the table is ignored
    offset=(),  # of its knots in the series' table, where each has a value and a count
    level=(),
    slope=(),
    miss=(),  # mean absolute error
    wild=(),  # the sign of the last error, if it was wild
    readings=(),
    age=(),  # steps since its first reading
    weight=(),
    value=(),  # at the present row
    recent=(),  # a running mean of that
    news=(),  # the difference between those two
    gram=SLOTS,  # running sums of its news times each table's, and times the series' own
    cross=(),
    misses=2,  # in the first slot: the recent mean squared news, without the tables and with them
    echo=(),  # in the first slot: how much of the series' running mean is owed to outliers
    bar=(),  # the normal score that its predictions must reach; 0 if it was given, or proven in training
    **TRIAL,
)

_LEVEL_RATE = 1.5  # of a table's slow level, each cycle
_CLIP, _WILD = 4.0, 10.0  # mean absolute errors
_FORGET, _LEAST_MEMORY = 3.0, 240.0  # the regression remembers so many cycles, and at least so many readings
_RIDGE = 1.0
_HARM = 12.0  # times the squared news, past which the tables are distrusted
_MOST = 1.3  # above 1, because a table lags behind a season that grows
_RATE = 0.18  # the least gain of a knot

_FEWEST_ROWS = 12  # fewer could not pass the test that follows
_SEARCHED_STEPS = 8192  # the last so many
_LEAST_CYCLES = 2.5
_CELLS = 16_384  # transformed at once, which stay in the processor's cache


@step
def normal_score(z: float, skew: float) -> float:
    """The normal deviate that is as rare as z standard deviations of a skewed sum, or 0 below its mean.

    It is the signed root of the deviance of a gamma law with that skew.
    """
    excess = z * skew / 2
    if not z > 0:
        return 0.0
    return z if excess < 1e-4 else z * math.sqrt(2 * (excess - math.log1p(excess))) / excess


@step
def _moments(n: float, total: float, squares: float, cubes: float) -> tuple[float, float, float]:
    """Mean, standard deviation and skew. The last two are 0 if the values differ only by rounding error."""
    mean = total / n
    variance = squares / n - mean * mean
    if not variance > 1e-12 * mean * mean + 1e-200:
        return mean, 0.0, 0.0
    sd = math.sqrt(variance)
    return mean, sd, (cubes / n - mean * (3 * variance + mean * mean)) / (variance * sd)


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
    mean, sd, skew = _moments(n, total, squares, cubes)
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


@inlined
def try_season(season: Record, news: float, variance: float, worth: float) -> None:
    """Set a table's news beside the series' own. A prediction is `worth` the cycles that it rests on."""
    season["rows"] += 1
    limit = CLIP * math.sqrt(max(variance, season["seen"][1] / season["rows"]))
    said, seen = worth * min(max(season["news"], -limit), limit), min(max(news, -limit), limit)
    season["agreed"] += said * seen
    x = y = 1.0
    for power in range(3):
        x, y = x * said, y * seen
        season["said"][power] += x
        season["seen"][power] += y


@step
def is_proven(season: Record) -> bool:
    """Whether a table's predictions so far clear its bar. State saved before there were bars has none."""
    if not season["bar"] > 0:
        return True
    n, said, seen = season["rows"], season["said"], season["seen"]
    if n < 2:
        return False
    x, x_sd, x_skew = _moments(n, said[0], said[1], said[2])
    y, y_sd, y_skew = _moments(n, seen[0], seen[1], seen[2])
    if x_sd == 0 or y_sd == 0:
        return False
    z = (season["agreed"] / n - x * y) / (x_sd * y_sd) * math.sqrt(n - 1)
    return bool(z > season["bar"] and normal_score(z, x_skew * y_skew / math.sqrt(n)) > season["bar"])


@step
def _place(season: Record, time: float) -> tuple[int, int, float]:
    """Where the knots on either side of a time are kept, and the second one's share."""
    knots = int(season["knots"])
    position = time * season["knots"] / season["period"]
    whole = math.floor(position)
    left = int(whole) % knots
    right = left + 1 if left + 1 < knots else 0
    return int(season["offset"]) + 2 * left, int(season["offset"]) + 2 * right, position - whole


@inlined
def seasonal(season: Record, table: Floats, time: float) -> tuple[float, float]:
    """The table's value at a time, and how many readings it rests on."""
    i, j, w = _place(season, time)
    return table[i] + w * (table[j] - table[i]), table[i + 1] + w * (table[j + 1] - table[i + 1])


@inlined
def learn_season(season: Record, table: Floats, time: float, gap: float, y: float) -> None:
    """Take in a reading, `gap` steps after the last. Leaves in "value" what the table expected of it."""
    i, j, w = _place(season, time)
    period, n = season["period"], season["readings"] + 1
    season["value"] = table[i] + w * (table[j] - table[i])
    season["level"] += season["slope"] * min(gap, period)
    error = y - season["level"] - season["value"]
    miss = season["miss"] if n > 8 and season["miss"] > 0 else math.inf
    # A wild reading counts in full only if the one before, or the table, already leant its way.
    wild = math.copysign(1.0, error) if abs(error) > _WILD * miss else 0.0
    if wild != 0 and wild != season["wild"] and wild * season["value"] < _CLIP * miss:
        error = wild * _WILD * miss
    season["wild"] = wild
    limit = _CLIP * miss if table[i + 1] >= 2 else math.inf
    clipped = min(max(error, -limit), limit)
    season["miss"] += max(1 / n, 0.05) * (abs(clipped) - season["miss"])
    table[i + 1] += 1 - w
    table[j + 1] += w
    rows = period / season["knots"]
    least = _RATE / rows
    # With several rows to a knot, the first of them must not stand for all.
    left = (1 - w) * max(1 / max(table[i + 1], rows), least)
    right = w * max(1 / max(table[j + 1], rows), least)
    table[i] += left * clipped
    table[j] += right * clipped
    rate = min(_LEVEL_RATE / (period + 3) * max(gap, 1.0), 1.0)
    move = rate * (1 - min((left + right) * rows, 1.0)) * error
    season["level"] += move
    season["slope"] += move * 0.1 / max(period + 3, gap)
    season["readings"], season["age"] = n, season["age"] + gap
    if season["age"] < period - 0.5:  # until it comes round, a table only echoes the last few readings
        season["value"] = 0.0


@step
def _next_echo(echo: float, residual: float, gain: float, limit: float) -> float:
    """A glitch would linger in the series' running mean and make every later row look like news, so its
    part is kept count of. A second outlier on the same side may be a shift, which the mean must follow.
    """
    excess = residual - min(max(residual, -limit), limit)
    return (
        0.0 if excess * echo > 0 and gain * abs(excess) < 2 * abs(echo) else (1 - gain) * echo + gain * excess
    )


@inlined
def weigh_seasons(seasons: Record, count: int, news: float, gain: float, variance: float) -> None:
    """Regress the series' news on the tables', by one sweep of coordinate descent.

    News is a value less its running mean at the filter's `gain`: what the level alone would have missed.
    """
    if count == 0:
        return
    echo = seasons[0]["echo"] if math.isfinite(seasons[0]["echo"]) else 0.0  # older saved state has none
    residual = news = news + echo
    limit = CLIP * math.sqrt(variance) if variance > 0 else math.inf
    largest = 0.0
    for s in range(count):
        season = seasons[s]
        season["news"] = season["value"] - season["recent"]
        season["recent"] += gain * season["news"]
        residual -= season["weight"] * season["news"]
        limit += _MOST * abs(season["news"])  # what a table foresaw is no glitch
        largest = max(largest, abs(season["news"]))
    seasons[0]["echo"] = _next_echo(echo, residual, gain, limit)
    # An echo may be of a spike that a table half foresaw, and then that table's news is an echo too.
    spread = max(variance, residual * residual / 9, min(abs(echo), largest) ** 2)
    if not spread > 0:
        # A table learns nothing until the series has varied. Tried sooner than a cycle after that, it would
        # pass on the echo of the first sale.
        for s in range(count):
            seasons[s]["age"] = 0.0
        return
    memory = _LEAST_MEMORY
    for s in range(count):
        if seasons[s]["knots"] > 0.5 * seasons[s]["period"]:
            memory = max(memory, _FORGET * seasons[s]["period"])
    # When the series changes its ways, the tables do harm long before the regression would notice.
    misses = seasons[0]["misses"]
    misses[1] += 0.2 * (residual * residual - misses[1])
    misses[0] += 0.2 * (news * news - misses[0])
    keep, trust = 1 - 1 / memory, 0.7 if misses[1] > _HARM * misses[0] else 1.0
    for s in range(count):
        season = seasons[s]
        season["cross"] = trust * keep * season["cross"] + season["news"] * news / spread
        own = season["cross"]
        for other in range(count):
            season["gram"][other] = (
                keep * season["gram"][other] + season["news"] * seasons[other]["news"] / spread
            )
            own -= season["gram"][other] * seasons[other]["weight"] if other != s else 0.0
        gram, cycles = season["gram"][s] + _RIDGE, (season["age"] + 0.5) / season["period"]
        if season["bar"] > 0 and cycles >= 1:
            unexplained = residual + season["weight"] * season["news"]
            try_season(season, unexplained, variance, min(math.floor(cycles), 1 / _RATE))
        # The non-negative garrote: nothing below the doubt, and hardly shrunk well above it.
        tried = own > 0 and season["readings"] > min(season["period"] / 2, 200) and is_proven(season)
        season["weight"] = min(max(own / gram - season["doubt"] / own, 0.0), _MOST) if tried else 0.0


# The one length that a series itself suggests for a season, from its autocorrelation.


def strongest_period(series: Series, first: Ints, train: Ints) -> Floats:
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
