"""One row through the automatic model: scale, seasons, members."""

import math

import numpy as np

from bide._jit import Record, inlined, record
from bide.filtering.auto.family import KINDS
from bide.filtering.auto.forecasts import CURSOR, OUTLOOK, average
from bide.filtering.auto.members import FILTER, FIRST_READINGS, learn, level, pass_time
from bide.filtering.auto.scale import from_scale, to_scale
from bide.filtering.auto.seasons import SEASON, SLOTS, learn_season, weigh_seasons
from bide.filtering.auto.skew import SKEW, learn_skew, lift
from bide.filtering.auto.sparse import DEMAND, learn_demand, still_selling
from bide.filtering.learner import Belief, Known, Row

_TRACK = record(origin=(), floor=(), time=(), read_at=(), recent=(), glitch=(), signed=())
# The outlook and the cursor follow from the rest, and are not saved.
STATE = np.dtype(
    [
        ("track", _TRACK),
        ("filter", FILTER),
        ("seasons", SEASON, SLOTS),
        ("skew", SKEW),
        ("demand", DEMAND),
        ("outlook", OUTLOOK),
        ("cursor", CURSOR),
    ]
)

_LONGEST_HOLD = 20.0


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
    error = slope * math.sqrt(outlook["gain"] * outlook["variance"])
    return Belief(outlook["selling"] * value, error, outlook["gain"] * error**2)


@inlined
def look_out(state: Record, members: Record) -> None:
    """Fill in the outlook from the rest of the state."""
    average(state["filter"], members, state["outlook"])
    logged = state["track"]["floor"] == state["track"]["floor"]
    state["outlook"]["lift"] = lift(state["skew"], members, logged, math.sqrt(state["filter"]["lump"]))
    state["outlook"]["selling"] = still_selling(state["demand"], state["filter"], members)


@inlined
def _take_reading(known: Known, row: Row) -> float:
    """Teach the seasons and then the members, and return the seasons' part of the reading."""
    state, now = known.state, row.time
    track, f, seasons = state["track"], state["filter"], state["seasons"]
    if track["origin"] != track["origin"]:
        track["origin"] = row.value
    z = to_scale(row.value, track["origin"], track["floor"])
    if f["readings"] == 0:
        track["read_at"], track["recent"] = now, z
    season, count = 0.0, 0
    while count < SLOTS and seasons[count]["period"] > 0:
        learn_season(seasons[count], known.table, now, now - track["read_at"], z)
        season += seasons[count]["weight"] * seasons[count]["value"]
        count += 1
    news, gain = z - track["recent"], state["outlook"]["gain"]
    track["recent"] += gain * news
    track["read_at"] = now
    weigh_seasons(seasons, count, news, gain, state["outlook"]["variance"])
    expected = track["origin"] + level(f) + season + max(f["pending"], 0.0) if f["readings"] > 0 else 0.0
    error, spike = learn(f, known.constants[0], z - season)
    learn_skew(state["skew"], track["floor"] == track["floor"], error, spike)
    if track["floor"] != track["floor"] and not track["signed"]:
        learn_demand(state["demand"], f, known.constants[0], row.value, max(expected, 0.0))
    return season


@inlined
def error_at(known: Known, belief: Belief, value: float) -> float:
    floor, outlook = known.state["track"]["floor"], known.state["outlook"]
    if known.state["filter"]["readings"] == 0:
        return 0.0 * value
    return (max(value, floor) if floor > 0 else 1.0) * math.sqrt(outlook["gain"] * outlook["variance"])


@inlined
def note_hold(known: Known, steps: float) -> None:
    f, members = known.state["filter"], known.constants[0]
    if f["readings"] > 0:
        f["hold"] += max(0.05, 1 / f["readings"]) * (
            min(steps * members["hold_share"], _LONGEST_HOLD) - f["hold"]
        )
