"""One row through the automatic model: scale, seasons, members.

The members pass over spikes, and on the log scale they follow a geometric mean. Costs are paid on every
reading, so forecasts add back the running mean of what was left out: in the readings' units on the plain
scale, and as a share of the level on the log scale (Duan's smearing estimate).

A series is sparse as far as demand was expected on rows that had none. So a shop that shuts on Sundays is
not sparse once its season is learnt, and nor is a product that sells steadily from its launch.
"""

import math

import numpy as np

from bide._jit import Record, inlined, record, step
from bide.filtering.auto.family import KIND, KINDS, MEMBERS, REACH, from_scale, to_scale
from bide.filtering.auto.members import (
    FILTER,
    FIRST_READINGS,
    learn,
    level,
    level_variance,
    pass_time,
    variance,
)
from bide.filtering.auto.outliers import chance_lasts
from bide.filtering.auto.peaks import CALENDAR, count_peaks, note_outlier, peaks_in, take_peak
from bide.filtering.auto.seasons import SEASON, SLOTS, learn_season, seasonal, weigh_seasons
from bide.filtering.learner import SINGLE_STEPS, Belief, Context, Known, Row, Stretch, stretch_after

# The members' weighted mean: its state, and what it does with an error.
OUTLOOK = record(
    *("m", "b", "to_m", "to_b", "gain", "variance"),
    *("jump", "chance", "lift", "selling"),
    "peaks",  # how many are expected to return
    **dict.fromkeys(("c", "d", "to_c"), KINDS),
)
# How far the forecasts have got, the longest season in use, and the seasons' sums over its first cycle.
CURSOR = record("ahead", "cycle", "count", "total", "squares")

_LONGEST_CYCLE = 400.0
_HISTORIES = 4.0  # no forecast reaches further than so many times the history

_RANKS = 3  # one or two spikes may be slips of the pen, but three are a habit
# The number of readings, the sum of what they left out, and the largest parts of that sum each way.
SKEW = record("readings", "total", up=_RANKS, down=_RANKS)

_KEEP = 0.997  # each reading. A long memory, because rare readings make up much of a skewed mean.
_ALIKE = 5.0  # no part of the sum counts for more than so many times the third largest

DEMAND = record(
    "expected",  # fading sums of the demand that was expected on all rows, and on those with none
    "missed",
    "sales",  # the number of rows with some, and their mean square
    "square",
    "silence",  # the rows since the last
)

_ENDING = 0.0005  # the chance, each row, that a lone product ends. Steady sparse demand loses 2% at most
_LEAST_QUIET = 0.5  # zeros come in runs, as in a stock-out, so none does more than double the odds of an end
_LONGEST_SILENCE = 500.0  # keeps those odds finite

# Training may have found a "glitch", or an early "shift" at a time, which the first rows could not judge.
_TRACK = record("origin", "floor", "time", "read_at", "recent", "glitch", "signed", "shift", "shift_at")
# The outlook and the cursor follow from the rest, and are not saved.
STATE = record(
    track=_TRACK,
    filter=FILTER,
    seasons=(SEASON, SLOTS),
    skew=SKEW,
    demand=DEMAND,
    calendar=CALENDAR,
    outlook=OUTLOOK,
    cursor=CURSOR,
)
_LONGEST_HOLD = 20.0


# The automatic model's forecasts: the members' weighted mean, plus the seasons, on the plain scale.


@step
def average(f: Record, members: Record, outlook: Record) -> None:
    """Fill in the outlook from the filter."""
    m = b = to_m = to_b = gain = 0.0
    for kind in range(KINDS):
        outlook["c"][kind] = outlook["d"][kind] = outlook["to_c"][kind] = 0.0
    for j in range(MEMBERS):
        w, kind, least = f["weight"][j], KIND[j], 1 / (f["seen"][j] + 1)
        share, lasting = max(members["gain"][j], least), max(members["lasting"][j], least)
        m, b = m + w * f["m"][j], b + w * f["b"][j]
        to_m, gain = to_m + w * lasting, gain + w * share
        to_b += w * lasting * max(members["drift"][j], 0.0)
        outlook["c"][kind] += w * f["c"][j]
        outlook["d"][kind] += w * f["d"][j]
        outlook["to_c"][kind] += w * (share - lasting)
    # The forecasts are for the likelier fate of an outlier, and the other is a jump from them.
    lasts = chance_lasts(f, members) if f["pending"] != 0 else 0.0
    outlook["m"], outlook["b"] = m + (lasts > 0.5) * f["pending"], b
    outlook["jump"], outlook["chance"] = (-1 if lasts > 0.5 else 1) * f["pending"], min(lasts, 1 - lasts)
    outlook["to_m"], outlook["to_b"] = to_m, to_b
    outlook["gain"], outlook["variance"] = gain, variance(f, members)


@inlined
def _members_at(outlook: Record, members: Record, k: float) -> tuple[float, float]:
    """The forecast k steps on, and how far a unit error now would move it."""
    value = outlook["m"] + outlook["b"] * k
    response = outlook["to_m"] + outlook["to_b"] * k
    # Unsigned, so that no index is checked for being negative.
    at, before = np.uint64(int(min(k, REACH))), np.uint64(int(min(k, REACH)) - 1)
    for kind in range(KINDS):
        left = members["response"][at, kind]
        value += outlook["c"][kind] * left + outlook["d"][kind] * members["response"][before, kind]
        response += outlook["to_c"][kind] * left
    return value, response


@inlined
def forecast(known: Known, belief: Belief, covered: float) -> Stretch:
    """The stretch after the first `covered` steps."""
    outlook, track, f = known.state["outlook"], known.state["track"], known.state["filter"]
    if f["readings"] == 0 or covered >= _HISTORIES * f["readings"] + 20:
        return Stretch(0.0, math.nan, 0.0, 0.0, 0.0, 0.0, 0.0)
    reached = known.state["cursor"]["ahead"] if covered > 0 else 0.0
    steps, season, scatter = _next_seasons(known, covered, belief.singles)
    closed = known.state["cursor"]["ahead"] - reached - steps
    z, response = _members_at(outlook, known.constants[0], known.state["cursor"]["ahead"] - (steps - 1) / 2)
    if outlook["peaks"] > 0:
        peak = peaks_in(known.state["calendar"], track["time"] + known.state["cursor"]["ahead"], steps)
        season, scatter = season + peak / steps, scatter + peak**2 * (steps - 1) / steps**2
    mean, slope = from_scale(z + season + outlook["lift"], track["origin"], track["floor"])
    mean = max(outlook["selling"] * mean, belief.floor)
    move = outlook["variance"] * response**2 * slope**2
    return Stretch(steps, mean, scatter * slope**2, move, f["shifts"] * slope**2, f["shift_rate"], closed)


@inlined
def _next_seasons(known: Known, covered: float, singles: float) -> tuple[float, float, float]:
    """The next stretch's length, and the seasons' mean and variance over it.

    It goes step by step through one cycle. After that the stretches grow, and the seasons average out.
    """
    cursor, seasons = known.state["cursor"], known.state["seasons"]
    if covered == 0:
        cursor["ahead"] = cursor["cycle"] = cursor["count"] = cursor["total"] = cursor["squares"] = 0.0
        for s in range(SLOTS):
            if seasons[s]["weight"] > 0:
                cursor["cycle"] = max(cursor["cycle"], min(seasons[s]["period"], _LONGEST_CYCLE))
    while cursor["ahead"] < max(cursor["cycle"], SINGLE_STEPS) + singles:
        cursor["ahead"] += 1
        season, closed = _seasons_at(known, known.state["track"]["time"] + cursor["ahead"])
        if closed and (covered > 0 or cursor["ahead"] < cursor["cycle"]):
            continue
        if cursor["ahead"] <= cursor["cycle"] + 0.5:
            cursor["count"] += 1
            cursor["total"] += season
            cursor["squares"] += season**2
        return 1.0, season, 0.0
    steps = stretch_after(covered)
    cursor["ahead"] += steps
    if cursor["count"] == 0:
        return steps, 0.0, 0.0
    season = cursor["total"] / cursor["count"]
    return steps, season, max(cursor["squares"] / cursor["count"] - season**2, 0.0)


@inlined
def _seasons_at(known: Known, time: float) -> tuple[float, bool]:
    """The seasons' sum, and whether no reading ever comes then, as at weekends in business-day data."""
    total, closed = 0.0, False
    for s in range(SLOTS):
        season = known.state["seasons"][s]
        if season["period"] == 7 or season["weight"] > 0:
            value, seen = seasonal(season, known.table, time)
            total += season["weight"] * value
            closed |= seen == 0 and season["readings"] > 3 * season["period"]
    return total, closed


@inlined
def learn_skew(skew: Record, logged: bool, error: float, spike: float) -> None:
    """Take in the error that the members learnt from, and any outlier that has just proved to be a spike."""
    left_out = math.expm1(min(error, 100.0)) - error + math.expm1(min(spike, 100.0)) if logged else spike
    skew["readings"] = _KEEP * skew["readings"] + 1
    skew["total"] = _KEEP * skew["total"] + left_out
    _rank(skew["up"], left_out)
    _rank(skew["down"], -left_out)


@inlined
def _rank(largest: Record, size: float) -> None:
    for place in range(_RANKS):
        faded = _KEEP * largest[place]
        largest[place] = max(faded, size)
        size = min(faded, size)


@inlined
def lift(skew: Record, f: Record, members: Record, logged: bool) -> float:
    """What to add to a forecast, on the members' scale. In sparse demand, a lump is a habit already."""
    total = skew["total"] - _beyond_habit(skew["up"], math.sqrt(f["lump"])) + _beyond_habit(skew["down"], 0.0)
    mean = total / (skew["readings"] + members["skew_doubt"] * (1 - f["sparseness"]) + 1e-9)
    return math.log1p(mean) if logged else mean


@inlined
def _beyond_habit(largest: Record, habit: float) -> float:
    beyond = 0.0
    for place in range(_RANKS - 1):
        beyond += max(largest[place] - _ALIKE * max(largest[_RANKS - 1], habit), 0.0)
    return beyond


@inlined
def learn_demand(demand: Record, f: Record, members: Record, y: float, expected: float) -> None:
    """Take in a reading and what was expected of it, and tell the filter how sparse the series is."""
    keep = 1 - members["forget"]
    demand["expected"] = keep * demand["expected"] + expected
    demand["missed"] = keep * demand["missed"] + expected * (y == 0)
    demand["silence"] = min(demand["silence"] + 1, _LONGEST_SILENCE) if y == 0 else 0.0
    if y != 0:
        most = members["tail"] ** 2 * demand["square"] if demand["square"] > 0 else y * y
        demand["sales"] += 1
        demand["square"] += max(1 / demand["sales"], members["slow"]) * (min(y * y, most) - demand["square"])
    f["sparseness"] = demand["missed"] / demand["expected"] if demand["missed"] > 0 else 0.0
    f["lump"] = f["sparseness"] * demand["square"]


@inlined
def still_selling(demand: Record, f: Record) -> float:
    """The chance that it has not ended. Each row of silence since an end would have been luck otherwise."""
    quiet = min(max(f["sparseness"], _LEAST_QUIET), 0.999)
    odds = _ENDING * (quiet ** -demand["silence"] - 1) / (1 - quiet) if f["sparseness"] > 0 else 0.0
    return 1 / (1 + odds)


@inlined
def learn_row(known: Known, row: Row) -> Belief:
    track, f, outlook = known.state["track"], known.state["filter"], known.state["outlook"]
    if f["readings"] > 0:
        pass_time(f, known.constants[0], np.rint(row.time) - np.rint(track["time"]))
    track["time"] = row.time
    # In its first rows the filter cannot yet tell an outlier, so it skips the one that training found.
    glitch = row.value == track["glitch"] and f["readings"] <= FIRST_READINGS
    season = _take_reading(known, row) if row.value == row.value and not glitch else 0.0
    look_out(known.state, known.constants[0])
    if f["readings"] == 0:  # a first row that was a glitch is still all there is to publish
        return Belief(row.value, 0.0 * row.value, 0.0)
    z = outlook["m"] + season
    for kind in range(KINDS):
        z += outlook["c"][kind]
    value, slope = from_scale(z, track["origin"], track["floor"])
    error = slope * math.sqrt(level_variance(f, known.constants[0]))
    return Belief(outlook["selling"] * value, error, (slope * outlook["gain"]) ** 2 * outlook["variance"])


@inlined
def look_out(state: Record, members: Record) -> None:
    """Fill in the outlook from the rest of the state."""
    average(state["filter"], members, state["outlook"])
    logged = state["track"]["floor"] == state["track"]["floor"]
    state["outlook"]["lift"] = lift(state["skew"], state["filter"], members, logged)
    state["outlook"]["selling"] = still_selling(state["demand"], state["filter"])
    state["outlook"]["peaks"] = count_peaks(state["calendar"])


@inlined
def _take_reading(known: Known, row: Row) -> float:
    """Teach the seasons and then the members, and return the seasons' part of the reading."""
    state, now = known.state, row.time
    track, f, seasons = state["track"], state["filter"], state["seasons"]
    if track["origin"] != track["origin"]:
        track["origin"] = row.value
    if now >= track["shift_at"]:
        track["origin"] = from_scale(track["shift"], track["origin"], track["floor"])[0]
        track["shift_at"] = math.nan
    z = to_scale(row.value, track["origin"], track["floor"])
    if f["readings"] == 0:
        track["read_at"], track["recent"] = now, z
    peak = 0.0
    if now > state["calendar"]["next"]:
        peak = take_peak(state["calendar"], now, z - level(f) - _seasons_at(known, now)[0])
    z -= peak
    season, count = 0.0, 0
    while count < SLOTS and seasons[count]["period"] > 0:
        learn_season(seasons[count], known.table, now, now - track["read_at"], z)
        season += seasons[count]["weight"] * seasons[count]["value"]
        count += 1
    news, gain = z - track["recent"], state["outlook"]["gain"]
    track["recent"] += gain * news
    track["read_at"] = now
    weigh_seasons(seasons, count, news, gain, state["outlook"]["variance"])
    before = level(f)
    expected = track["origin"] + before + season + max(f["pending"], 0.0) if f["readings"] > 0 else 0.0
    error, spike = learn(f, known.constants[0], z - season)
    note_outlier(state["calendar"], now, z - season - before, f["pending"])
    learn_skew(state["skew"], track["floor"] == track["floor"], error, spike)
    if track["floor"] != track["floor"] and not track["signed"]:
        learn_demand(state["demand"], f, known.constants[0], row.value, max(expected, 0.0))
    return season + peak


@inlined
def context(known: Known, row: Row) -> Context:
    track, outlook, jump = known.state["track"], known.state["outlook"], 0.0
    if outlook["chance"] > 0:
        z = _members_at(outlook, known.constants[0], 1.0)[0] + _seasons_at(known, track["time"] + 1)[0]
        jump = from_scale(z + outlook["jump"], track["origin"], track["floor"])[0]
        jump -= from_scale(z, track["origin"], track["floor"])[0]
    return Context(row.value, math.nan, 1.0, jump, outlook["chance"], 1.0)


@inlined
def note_hold(known: Known, steps: float) -> None:
    f, members = known.state["filter"], known.constants[0]
    if f["readings"] > 0:
        hold = min(steps * members["hold_share"], _LONGEST_HOLD)
        f["hold"] += max(0.05, 1 / f["readings"]) * (hold - f["hold"])
