"""What series teach a pool: for each period, sums that have no units and that add over series.

Every term is rounded to a grid on which floats add exactly. The sums therefore do not depend on how the
series are split among blocks, workers or runs.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, inlined, kernel, record, step
from bide.filtering.series import Series

GAINS = (0.2, 1.0, 0.06, 0.01)  # the base, and then the last reading, a slow level and nearly the mean
FEATURES = len(GAINS)
FIRST = 3  # readings, which show a series' spacing and the size of its errors
YOUNG = 6  # readings, up to which a series is a new product
GROWN = 1000  # readings, after which a series has little to learn from others
KINDS = 3
NEW, _NOISY, _STEADY = range(KINDS)
_ZEROS_GAIN = 0.05
_SIZES = 3.0  # in error SDs: a series whose level is nearer to 0 is noisy, and any other is steady

# "joined" is 1 for a series that was already running when its smoothers began, and so is no new product.
# "size" is the mean size of the readings that are not 0, and "sales" their number.
SMOOTHERS = record("readings", "variance", "zeros", "joined", "size", "sales", level=FEATURES)

FAR = 12  # readings ahead, for the longer of the two reaches
REACHES = 2
_TAILS = 45.0  # an error counts for less once its square is so many variances; fewer would bias counts low
_GRID = 2.0**12
_LARGEST = 8.0  # in a series' own units
_QUIETEST = 0.2  # a series whose errors are a smaller share of its level has no more say in the season
_EARLY = 0.013  # of a period, so that no round time falls on the edge of one

# The normal equations of one regression of the base's errors on the features. Only half of "xx" is filled.
_EQUATIONS = record("count", xx=(FEATURES, FEATURES), xy=FEATURES)
# Over the noisy series, each in the size of its own sales: the base's errors, the features and the stakes.
_TOTALS = record("y", "stake", x=FEATURES)
# "moved" over "size" is the share by which the period's readings stood above their levels.
SUMS = record("moved", "size", equations=(_EQUATIONS, (KINDS, REACHES)), totals=(_TOTALS, REACHES))
# "late" runs FAR readings behind "now". "gap" is the least between the first readings.
READER = record("time", "gap", "counted_to", now=SMOOTHERS, late=SMOOTHERS, recent=FAR)

FEWEST_SERIES = 20  # fewer know little more than one does
_FEWEST_ROWS = 60.0  # of one kind, before its weights are used
_MEMORY = 0.98  # what a period leaves of the sums: fifty periods' worth
_RIDGE = 50.0  # rows' worth of belief in a first guess
_ENOUGH_SALES = 700.0  # the latest so many show a catalogue's growth, to about 3%
# The base lags a steady decline by five periods, so at the far reach it is about so many times as far out.
# The near reach shows that long before the far one can.
_FAR_DECLINE = 3.0
_CYCLES = (4, 7, 12, 24, 52)  # quarters, days, months, hours and weeks
_SEASON_GAIN = 0.15
_DOUBT = 4.0  # a season is believed only beyond two standard errors

# "lack" is what a noisy series gets for each unit of its stake.
# "season" is by the period's number modulo "cycle", as a share of the level.
ADVICE = record("cycle", weights=(KINDS, REACHES, FEATURES), lack=REACHES, ready=KINDS, season=max(_CYCLES))


# A few plain smoothers of one series. They are the same for every series, so a pool can compare them.


@inlined
def _size_with(s: Record, value: float) -> float:
    return s["size"] + (value != 0) * max(GAINS[-1], 1 / (s["sales"] + 1)) * (abs(value) - s["size"])


@inlined
def _stake(s: Record) -> float:
    """A series' part in what the pool's forecasts lack: more for its rate if that is low, but none at 0."""
    return math.sqrt(s["size"] * abs(s["level"][2]))


@inlined
def smooth(s: Record, value: float) -> None:
    """Each smoother is a plain mean until it has had enough readings for its gain."""
    if s["readings"] > 0:
        s["variance"] += max(GAINS[-1], 1 / s["readings"]) * ((value - s["level"][0]) ** 2 - s["variance"])
    s["readings"] += 1
    s["size"], s["sales"] = _size_with(s, value), s["sales"] + (value != 0)
    least = 1 / s["readings"]
    s["zeros"] += max(_ZEROS_GAIN, least) * ((value == 0) - s["zeros"])
    for j in range(FEATURES):
        s["level"][j] += max(GAINS[j], least) * (value - s["level"][j])


@inlined
def is_new(s: Record) -> bool:
    return s["readings"] <= YOUNG


@inlined
def kind_of(s: Record) -> int:
    """Which series this one learns with, or -1 for none yet."""
    if is_new(s):
        return NEW if s["readings"] > 0 and s["joined"] == 0 else -1
    return grown_kind(s)


@inlined
def grown_kind(s: Record) -> int:
    return _NOISY if s["level"][0] ** 2 <= _SIZES**2 * s["variance"] else _STEADY


@inlined
def spread(s: Record, kind: int) -> float:
    """The square of the series' own unit. A new product's level stands in for errors yet to be seen."""
    return s["variance"] + (s["level"][0] ** 2 / 4 if kind == NEW else 0.0)


@inlined
def features(s: Record, kind: int) -> tuple[float, float, float, float]:
    """What the base may be corrected by: its size, for growth or decay, and the way to each other smoother.

    The size is capped, or one series that hardly moves would settle the growth of all.
    """
    level, most = s["level"], _SIZES * math.sqrt(spread(s, kind))
    return min(max(level[0], -most), most), level[1] - level[0], level[2] - level[0], level[3] - level[0]


@inlined
def forecast_by(s: Record, kind: int, learnt: Record, reach: int) -> tuple[float, float]:
    """The corrected base, and how far a unit error moves it."""
    x, least, weights = features(s, kind), 1 / s["readings"], learnt["weights"][kind, reach]
    base = max(GAINS[0], least)
    value, response = s["level"][0] + weights[0] * x[0], base * (1 + weights[0])
    for j in range(1, FEATURES):
        value += weights[j] * x[j]
        response += weights[j] * (max(GAINS[j], least) - base)
    return value + (kind == _NOISY) * learnt["lack"][reach] * _stake(s), response


class PoolSums(NamedTuple):
    """A record of `SUMS` for each of the `periods`, which are in order."""

    periods: Floats
    sums: Record

    @classmethod
    def blank(cls, periods: Floats) -> "PoolSums":
        return cls(readonly(periods), np.zeros(len(periods), SUMS))

    @property
    def numbers(self) -> Floats:
        """A view of the sums, with a row a period."""
        return self.sums.view(float).reshape(-1, SUMS.itemsize // 8)


def total(parts: Iterable[PoolSums]) -> PoolSums:
    parts = list(parts)
    whole = PoolSums.blank(np.unique(np.concatenate([[], *(part.periods for part in parts)])))
    for part in parts:
        whole.numbers[np.searchsorted(whole.periods, part.periods)] += part.numbers
    return whole


def blank_readers(count: int) -> Record:
    readers = np.zeros(count, READER)
    readers["time"] = readers["counted_to"] = -np.inf
    readers["gap"] = np.inf
    return readers


@step
def period_of(time: Floats | float, length: float) -> Floats:
    return np.floor(np.divide(time, length) + _EARLY)


@inlined
def same_length(one: float, other: float) -> bool:
    return abs(one - other) < 0.01 * other


@inlined
def place_of(periods: Floats, period: float, guess: int) -> int:
    """How many of the periods are earlier than this one."""
    while guess < len(periods) and periods[guess] < period:
        guess += 1
    while guess > 0 and periods[guess - 1] >= period:
        guess -= 1
    return guess


def _after(series: Series, readers: Record, most: int) -> Record:
    """A copy of the readers, moved on until they have had so many readings. They teach nothing."""
    readers = readers.copy()
    _read(series.values, series.times, series.starts, readers, PoolSums.blank(np.empty(0)), np.nan, most)
    return readers


def gaps_of(series: Series, readers: Record) -> Floats:
    """The spacing of each series that has had enough readings to show one. The readers stay as they are."""
    readers = _after(series, readers, FIRST)
    shown = (readers["now"]["readings"] >= FIRST) & np.isfinite(readers["gap"])
    return np.asarray(readers["gap"][shown], np.float32).astype(float)  # so that 0.3 - 0.2 is 0.2 - 0.1


def gather(series: Series, readers: Record, length: float) -> PoolSums:
    """Move the readers on through readings that they have not seen. A period has this `length`, if known."""
    times = pl.Series(series.times if length > 0 else [], dtype=pl.Float64).unique().to_numpy()
    if len(times) > GROWN:  # most rows of long series teach nothing, and need no room
        until = _after(series, readers, GROWN)["time"]
        times = np.unique(series.times[series.times <= np.repeat(until, series.lengths)])
    evidence = PoolSums.blank(np.unique(period_of(times, length)))
    _read(series.values, series.times, series.starts, readers, evidence, length, GROWN)
    used = evidence.numbers.any(axis=1)
    return PoolSums(readonly(evidence.periods[used]), evidence.sums[used])


@kernel.without_allocation
def _read(
    values: Floats, times: Floats, starts: Ints, readers: Record, evidence: PoolSums, length: float, most: int
) -> None:
    for i in range(len(readers)):
        reader, at = readers[i], 0
        now, late = reader["now"], reader["late"]
        for t in range(starts[i], starts[i + 1]):
            value, time, count = values[t], times[t], int(now["readings"])
            if count >= most:
                break
            if value != value or time <= reader["time"]:
                continue
            if count < YOUNG:
                reader["gap"] = min(reader["gap"], time - reader["time"])
            if count >= FAR:
                smooth(late, reader["recent"][count % FAR])
            if same_length(reader["gap"], length) and time > reader["counted_to"]:
                at = place_of(evidence.periods, float(period_of(time, length)), at)
                _teach(evidence.sums[at], 0, now, value)
                _teach(evidence.sums[at], 1, late, value)
                _add_season(evidence.sums[at], now, value)
            smooth(now, value)
            reader["recent"][count % FAR], reader["time"] = value, time


@inlined
def _on_grid(x: float) -> float:
    return float(np.rint(min(max(x, -_LARGEST), _LARGEST) * _GRID)) / _GRID


@inlined
def _teach(sums: Record, reach: int, s: Record, value: float) -> None:
    """A new product soon teaches the grown ones too, or a young table would have no far reach for long."""
    if kind_of(s) == NEW:
        _add_equations(sums["equations"][NEW, reach], s, NEW, value)
    if s["readings"] >= FIRST:
        _add_equations(sums["equations"][grown_kind(s), reach], s, grown_kind(s), value)
        if grown_kind(s) == _NOISY and 0 < _size_with(s, value) < math.inf:
            _add_totals(sums["totals"][reach], s, value)


@inlined
def _add_totals(totals: Record, s: Record, value: float) -> None:
    """The size includes this reading, so that a large sale weighs as much now as it will in the past."""
    size, x = _size_with(s, value), features(s, _NOISY)
    totals["y"] += _on_grid((value - s["level"][0]) / size)
    totals["stake"] += _on_grid(_stake(s) / size)
    for j in range(FEATURES):
        totals["x"][j] += _on_grid(x[j] / size)


@step
def _add_equations(equations: Record, s: Record, kind: int, value: float) -> None:
    error, variance, raw = value - s["level"][0], spread(s, kind), features(s, kind)
    if not (variance > 0 and variance + error**2 < math.inf):
        return
    unit = 1 / math.sqrt(variance + error**2 / _TAILS)
    x = _on_grid(raw[0] * unit), _on_grid(raw[1] * unit), _on_grid(raw[2] * unit), _on_grid(raw[3] * unit)
    y = _on_grid(error * unit)
    equations["count"] += 1
    for j in range(FEATURES):
        equations["xy"][j] += x[j] * y
        for k in range(j + 1):
            equations["xx"][j, k] += x[j] * x[k]


@inlined
def _add_season(sums: Record, s: Record, value: float) -> None:
    level = s["level"][0]
    variance = s["variance"] + (value - level) ** 2 / _TAILS + (_QUIETEST * level) ** 2
    if level > 0 and 0 < variance < math.inf and not is_new(s):
        unit = 1 / math.sqrt(variance)
        size = _on_grid(level * unit)
        sums["moved"] += size * _on_grid((value - level) * unit)
        sums["size"] += size**2


# What a pool has learnt before each period: weights for the smoothers, and a shared season.


class PooledForecast(NamedTuple):
    """Row j of `table` comes from the first j `periods` alone. A period has this `length`."""

    length: float
    periods: Floats
    table: Record

    @property
    def given(self) -> bool:
        return bool(self.table["ready"].any())


def advise(evidence: PoolSums, length: float) -> PooledForecast:
    """The pool begins at the first period in which enough series have had their first readings."""
    enough = evidence.sums["equations"]["count"][:, NEW + 1 :, 0].sum(axis=1) >= FEWEST_SERIES
    begun = np.logical_or.accumulate(enough)
    periods, sums = evidence.periods[begun], evidence.sums[begun]
    # The series that the table began with were not launched then, so their first rows are no guide.
    sums["equations"][:YOUNG, NEW] = sums["equations"][: FAR + YOUNG, NEW, 1] = 0
    table = np.zeros(len(periods) + 1, ADVICE)
    table["cycle"] = 1
    _weigh(sums["equations"], table[1:])
    _balance(sums, table[1:])
    _find_season(periods, sums, table[1:])
    return PooledForecast(length, readonly(periods), table)


def _weigh(equations: Record, table: Record) -> None:
    """Ridge regressions: the near reach's toward the base alone, and the far one's toward the near."""
    xx, xy, count = (_remembered(equations[name]) for name in ("xx", "xy", "count"))
    xx += np.tril(xx, -1).swapaxes(-1, -2) + _RIDGE * np.eye(FEATURES)
    weights: Any = np.zeros_like(xy[:, :, 0])
    for reach in range(REACHES):
        weights = np.linalg.solve(xx[:, :, reach], (xy[:, :, reach] + _RIDGE * weights)[..., None])[..., 0]
        table["weights"][:, :, reach] = weights
    table["ready"] = count[:, :, 0] >= _FEWEST_ROWS


def _balance(sums: Record, table: Record) -> None:
    """Make the noisy series' forecasts add up to what they will sell, at the rate that they start and end.

    The regression cannot, since it mutes rare sales.
    """
    totals = sums["totals"]
    now, base = totals[:, :1], abs(totals["x"][..., 0])
    keep = np.minimum(np.exp(-base / _ENOUGH_SALES), _MEMORY)
    sales = _remembered(base, keep) + _RIDGE
    growth = _remembered(totals["y"], keep) / sales
    growth[:, 1] = np.minimum(growth[:, 1], _FAR_DECLINE * growth[:, 0]).clip(-1)
    explained = (now["x"] * table["weights"][:, _NOISY]).sum(axis=-1)
    # Until the slowest smoother's total has been off by more than chance, the catalogue counts as steady.
    score = (_remembered(totals["y"] - totals["x"][..., -1], keep) ** 2 / sales)[:, :1]
    steady = 1 / (1 + (score / _DOUBT) ** 2)
    wanted = steady * now["x"][..., -1] + (1 - steady) * growth * base[:, :1]
    table["lack"] = (wanted - explained) / np.maximum(now["stake"], 1)


def _remembered(sums: Floats, keep: Any = _MEMORY) -> Floats:
    running, keep = sums.copy(), np.broadcast_to(keep, sums.shape)
    for j in range(1, len(running)):
        running[j] += keep[j] * running[j - 1]
    return running


def _find_season(periods: Floats, sums: Record, table: Record) -> None:
    """At each period, the cycle that has best foretold the series' common moves, shrunk by how well."""
    moves = sums["moved"] / np.where(sums["size"] > 0, sums["size"], np.inf)
    best = np.zeros(len(periods))
    for cycle in _CYCLES:
        profiles, foretold, found = _profiles((periods % cycle).astype(int), moves, cycle)
        agreed, claimed, varied = np.cumsum([foretold * found, foretold**2, found**2], axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            score = np.cumsum(foretold != 0) * np.maximum(agreed, 0) ** 2 / (claimed * varied)
            share = np.minimum(agreed / claimed, 1) * (1 - _DOUBT / score)
        better = score > np.maximum(best, _DOUBT)
        best[better], table["cycle"][better] = score[better], cycle
        table["season"][better, :cycle] = profiles[better] * share[better, None]


def _profiles(phases: Floats, moves: Floats, cycle: int) -> tuple[Floats, Floats, Floats]:
    """The profile after each period; and about its mean, each move as foretold and as found."""
    profiles, foretold, found = np.zeros((len(moves), cycle)), np.zeros(len(moves)), np.zeros(len(moves))
    profile, seen, mean = np.zeros(cycle), np.zeros(cycle), 0.0
    for j, (phase, move) in enumerate(zip(phases, moves, strict=True)):
        if seen[phase]:
            foretold[j], found[j] = profile[phase] - mean, move - mean
        seen[phase] += 1
        profile[phase] += max(1 / seen[phase], _SEASON_GAIN) * (move - profile[phase])
        mean = profile.sum() / np.count_nonzero(seen)
        profiles[j] = (profile - mean) * (seen > 0)
    return profiles, foretold, found
