"""Readings with no noise, such as a forecast that is only to be steadied."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Ints
from bide._jit import inlined, record
from bide.filtering.learner import Belief, Known, Learner, Memory, Row, Steps
from bide.filtering.series import Series

_MEMORY = 50.0  # moves: enough to know their variance to a tenth or so, and few enough to follow a change


@inlined
def _learn(known: Known, row: Row) -> Belief:
    state = known.state
    if row.value == row.value:
        gap = row.time - state["time"]
        if gap > 0:
            state["moves"] = min(state["moves"] + 1, _MEMORY)
            square = (row.value - state["reading"]) ** 2 / gap
            state["variance"] += (square - state["variance"]) / state["moves"]
        state["reading"], state["time"] = row.value, row.time
    if math.isnan(state["reading"]):
        return Belief(math.nan, math.nan, math.nan)
    unseen = row.time - state["time"]
    return Belief(state["reading"], math.sqrt(state["variance"] * unseen), state["variance"] * (unseen + 1))


@dataclass(frozen=True)
class Exact(Learner):
    """The level is the last reading. All that is learnt is how far it moves in a step."""

    dtype = record("reading", "time", "variance", "moves")
    steps = Steps(_learn)

    def start(self, series: Series, train: Ints) -> Memory:
        states = np.zeros(len(train), self.dtype)
        states["reading"] = states["time"] = np.nan
        return Memory.of(states)

    def describe(self, memory: Memory) -> list[str]:
        return [f"exact readings (variance {q:.5g} a step)" for q in memory.states["variance"]]
