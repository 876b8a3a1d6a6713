"""Seasons learnt online, at a cost per row that does not grow with their length.

A season is a table of the series' deviation from its own slow level, at evenly spaced knots round the
cycle. Each table learns by itself. A running regression then decides how far to believe each, so a table
that predicts nothing costs nothing, and one that training could not judge comes in when it proves itself.

A season is more than chance if the same readings, shuffled, would not have lined up as well. The test here
and the one in `search.py` are sums of products, whose mean, variance and skew under shuffling follow from the
readings' own moments. The skew is what makes them safe on spikes and sparse counts, where one coincidence is
many standard deviations and yet no surprise.
"""

import math

from bide._checks import Floats
from bide._jit import Record, inlined, record, step

CLIP = 4.0  # standard deviations: normal noise is untouched, and one glitch cannot drown a season


SLOTS = 3
SEASON = record(
    "period",  # in steps; 0 marks an empty slot
    "knots",
    "doubt",  # the squared z-score below which the table is ignored
    "offset",  # of its knots in the series' table, where each has a value and a count
    "level",
    "slope",
    "miss",  # mean absolute error
    "wild",  # the sign of the last error, if it was wild
    "readings",
    "age",  # steps since its first reading
    "weight",
    "value",  # at the present row
    "recent",  # a running mean of that
    "news",  # the difference between those two
    "cross",
    "echo",  # in the first slot: how much of the series' running mean is owed to outliers
    "bar",  # the normal score that its predictions must reach; 0 if it was given, or proven in training
    *("rows", "agreed"),  # that it has predicted, and over those the sum of its news times the series'
    gram=SLOTS,  # running sums of its news times each table's, and times the series' own
    misses=2,  # in the first slot: the recent mean squared news, without the tables and with them
    said=3,  # with "seen", the sums of the first three powers of those two
    seen=3,
)

_LEVEL_RATE = 1.5  # of a table's slow level, each cycle
_CLIP, WILD = 4.0, 10.0  # mean absolute errors
_FORGET, _LEAST_MEMORY = 3.0, 240.0  # the regression remembers so many cycles, and at least so many readings
_RIDGE = 1.0
_HARM = 12.0  # times the squared news, past which the tables are distrusted
_MOST = 1.3  # above 1, because a table lags behind a season that grows
_RATE = 0.18  # the least gain of a knot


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
def moments(n: float, total: float, squares: float, cubes: float) -> tuple[float, float, float]:
    """Mean, standard deviation and skew. The last two are 0 if the values differ only by rounding error."""
    mean = total / n
    variance = squares / n - mean * mean
    if not variance > 1e-12 * mean * mean + 1e-200:
        return mean, 0.0, 0.0
    sd = math.sqrt(variance)
    return mean, sd, (cubes / n - mean * (3 * variance + mean * mean)) / (variance * sd)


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
    x, x_sd, x_skew = moments(n, said[0], said[1], said[2])
    y, y_sd, y_skew = moments(n, seen[0], seen[1], seen[2])
    if x_sd == 0 or y_sd == 0:
        return False
    z = (season["agreed"] / n - x * y) / (x_sd * y_sd) * math.sqrt(n - 1)
    return z > season["bar"] and normal_score(z, x_skew * y_skew / math.sqrt(n)) > season["bar"]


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
    wild = math.copysign(1.0, error) if abs(error) > WILD * miss else 0.0
    if wild != 0 and wild != season["wild"] and wild * season["value"] < _CLIP * miss:
        error = wild * WILD * miss
    elif wild != 0 and wild == season["wild"] and table[i + 1] >= 2 and season["weight"] > 0.5:
        # Two together, against a trusted table, are a shift. The slow level would take cycles to follow it.
        season["level"], error = season["level"] + error, 0.0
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
    shifted = excess * echo > 0 and gain * abs(excess) < 2 * abs(echo)
    return 0.0 if shifted else (1 - gain) * echo + gain * excess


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
            product = season["news"] * seasons[other]["news"] / spread
            season["gram"][other] = keep * season["gram"][other] + product
            own -= season["gram"][other] * seasons[other]["weight"] if other != s else 0.0
        gram, cycles = season["gram"][s] + _RIDGE, (season["age"] + 0.5) / season["period"]
        if season["bar"] > 0 and cycles >= 1:
            unexplained = residual + season["weight"] * season["news"]
            try_season(season, unexplained, variance, min(math.floor(cycles), 1 / _RATE))
        # The non-negative garrote: nothing below the doubt, and hardly shrunk well above it.
        tried = own > 0 and season["readings"] > min(season["period"] / 2, 200) and is_proven(season)
        season["weight"] = min(max(own / gram - season["doubt"] / own, 0.0), _MOST) if tried else 0.0
