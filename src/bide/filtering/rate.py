"""A success rate as a learner (Switching Cost Models, appendix)."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Ints, positive
from bide._jit import inlined, record
from bide.filtering.learner import Belief, Known, Learner, Memory, Row, Steps
from bide.filtering.series import Series


@inlined
def _learn(known: Known, row: Row) -> Belief:
    state = known.state
    if row.value == row.value and row.trials > 0:
        state["successes"] += row.value
        state["failures"] = state["failures"] + row.trials - row.value
        state["trials"] += row.trials
        state["steps"] += row.time != state["time"]
        state["time"] = row.time
    if state["trials"] == 0:
        return Belief(math.nan, math.nan, math.nan)
    n = state["successes"] + state["failures"]
    p = state["successes"] / n
    P = p * (1 - p) / (n + 1)
    coming = state["trials"] / state["steps"]
    return Belief(p, math.sqrt(P), P * coming / (n + coming))


@dataclass(frozen=True)
class SuccessRate(Learner):
    """Independent trials with one unknown chance of success.

    The estimate is the mean of a Beta posterior. Unlike the appendix's plain share, that leaves a band of
    some width in the first few trials and at rates of 0 and 1. With many trials the two agree.

    Attributes:
        successes: With `failures`, the Beta prior. The default is Jeffreys'.
    """

    successes: float = 0.5
    failures: float = 0.5

    dtype = record("successes", "failures", "trials", "steps", "time")
    steps = Steps(_learn)

    def __post_init__(self) -> None:
        positive("The prior's successes and failures", (self.successes, self.failures))

    def start(self, series: Series, train: Ints) -> Memory:
        states = np.zeros(len(train), self.dtype)
        states["successes"], states["failures"], states["time"] = self.successes, self.failures, np.nan
        return Memory.of(states)

    def describe(self, memory: Memory) -> list[str]:
        return [f"a constant success rate, from {n:,.0f} trials" for n in memory.states["trials"]]
