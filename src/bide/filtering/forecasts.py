"""The learner behind --forecast: someone else's forecasts, taken as they are.

All that is learnt is how far they are revised from one time of making to the next, and how often. Past the
end of a path, they are taken to fall back toward its mean as fast as they swing within it.
"""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._fields import Fields, fields_of, fill, trimmed
from bide._jit import Record, inlined, record, step
from bide.filtering.learner import Belief, Context, Known, Learner, Memory, Row, Steps, Stretch, stretch_after
from bide.filtering.series import AHEAD, MADE, Series

HORIZON = 400  # steps of a path that are used: a year of days, and more
_MEMORY = 50.0  # revisions: enough to know their variance to a fifth, and few enough to follow a change
_HISTORIES = 2.0  # no plan reaches further than so many times all that has been forecast

_LEARNT = record(
    "length",  # of the path. Once that has run out, it counts down from 0
    *("time", "age", "level", "made_at", "gap", "pause", "revisions", "move"),
    *("last", "mean", "spread", "kept"),  # of the latest path, for the steps beyond it
    path=HORIZON,  # the latest forecast of each coming step, NaN where there is none
)
# Where this run has got to among the rows, and the forecasts among the steps. These are not saved.
_STATE = record("row", "ahead", learnt=_LEARNT)


@inlined
def _at(own: Record, k: float) -> float:
    """The forecast k steps on."""
    if k <= own["length"]:
        return own["path"][int(k) - 1]
    return own["mean"] + own["kept"] ** (k - own["length"]) * (own["last"] - own["mean"])


@step
def _pass_time(own: Record, steps: float) -> None:
    now = _at(own, steps)
    own["level"] = now if now == now else own["level"]
    for k in range(int(max(own["length"], 0.0))):
        own["path"][k] = own["path"][k + int(steps)] if k + steps < own["length"] else math.nan
    own["length"] -= steps
    own["age"] += steps


@step
def _revise(own: Record, path: Floats, since: float) -> None:
    """Take in a path made so many steps after the last. Earlier forecasts stand where it has none."""
    moved = shared = 0.0
    first, length = math.nan, own["length"]
    for k in range(len(path)):
        if path[k] == path[k]:
            change = path[k] - _at(own, k + 1.0)
            first = first if first == first else change
            if k < own["length"] and change == change:
                moved, shared = moved + change, shared + 1
            own["path"][k], length = path[k], max(length, k + 1.0)
    # What all the dates' revisions have in common is what a value in force will go on missing.
    change = moved / shared if shared else first
    if since > 0 and change == change:
        own["revisions"] = min(own["revisions"] + 1, _MEMORY)
        own["move"] += (change**2 / since - own["move"]) / own["revisions"]
    own["length"] = length


@step
def _sum_up(own: Record) -> float:
    """Describe the path, and count the steps in it that have a forecast."""
    count = mean = squares = swings = 0.0
    for k in range(int(max(own["length"], 0.0))):
        f = own["path"][k]
        if f == f:
            own["level"] = own["level"] if own["level"] == own["level"] else f
            swings += (f - own["last"]) ** 2 if count else 0.0
            count, gap, own["last"] = count + 1, f - mean, f
            mean += gap / count
            squares += gap * (f - mean)
    if count:
        own["mean"], own["spread"] = mean, squares / count
        own["kept"] = max(1 - swings / (2 * squares), 0.0) if squares > 0 else 0.0
    return count


@inlined
def _learn(known: Known, row: Row) -> Belief:
    own, at = known.state["learnt"], int(known.state["row"])
    made, paths = known.constants
    known.state["row"] += 1
    if np.rint(row.time) > own["time"]:
        _pass_time(own, np.rint(row.time) - own["time"])
    own["time"] = np.rint(row.time)
    if made[at] > 0:
        since = own["time"] - own["made_at"]
        _revise(own, paths[at], since)
        count = _sum_up(own)
        if since > 0:  # the shorter of two gaps, so that a weekend does not count
            own["pause"] = min(own["gap"], since) * (count / own["length"] if count else 1.0)
            own["gap"] = since
        own["made_at"] = own["time"]
    return Belief(own["level"], 0.0, own["move"])


@inlined
def _forecast(known: Known, belief: Belief, covered: float) -> Stretch:
    own, reached = known.state["learnt"], known.state["ahead"] if covered > 0 else 0.0
    if math.isnan(belief.level) or reached > _HISTORIES * (own["age"] + max(own["length"], 1.0)):
        return Stretch(0.0, math.nan, 0.0, 0.0, 0.0, 0.0, 0.0)
    k = reached + 1
    while k < own["length"] and math.isnan(_at(own, k)):
        k += 1
    beyond = max(k - own["length"], 0.0)
    steps = stretch_after(beyond)
    known.state["ahead"] = k + steps - 1
    scatter = own["spread"] * (1 - own["kept"] ** (2 * beyond))
    return Stretch(steps, _at(own, k + (steps - 1) / 2), scatter, own["move"], 0.0, 0.0, k - reached - 1)


@inlined
def _context(known: Known, row: Row) -> Context:
    made = known.constants[0][int(known.state["row"]) - 1] > 0
    return Context(row.value, math.nan, 1.0, 0.0, 0.0, max(known.state["learnt"]["pause"], 1.0) * made)


@dataclass(frozen=True)
class Forecasts(Learner):
    """Each row that is `MADE` has a path, in the columns that start with `AHEAD`."""

    dtype = _STATE
    steps = Steps(_learn, _forecast, _context)
    rows_at_once = 25_000

    def start(self, series: Series, train: Ints) -> Memory:
        states = np.full(len(train), np.nan, _STATE)
        for name in ("length", "age", "revisions", "move", "kept", "spread"):
            states["learnt"][name] = 0.0
        states["learnt"]["gap"], states["learnt"]["pause"] = np.inf, 1.0
        return Memory.of(states)

    def constants_for(self, series: Series, memory: Memory) -> tuple[Floats, Floats]:
        memory.states["row"] = series.starts[:-1]
        paths = [column for name, column in series.columns.items() if name.startswith(AHEAD)]
        return readonly(series.columns[MADE]), readonly(np.column_stack(paths))

    def describe(self, memory: Memory) -> list[str]:
        return [f"your forecasts (revised by {q**0.5:.3g} a step)" for q in memory.states["learnt"]["move"]]

    def save(self, memory: Memory) -> Fields:
        return trimmed(fields_of(memory.states["learnt"], "learner"))

    def restore(self, fields: Fields, count: int) -> Memory:
        states = np.full(count, np.nan, _STATE)
        fill(states["learnt"], "learner", slice(None), fields)
        return Memory.of(states)
