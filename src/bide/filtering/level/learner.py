"""The local level as a learner."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Ints
from bide._jit import Record, inlined, record
from bide.filtering.learner import Belief, Known, Learner, Memory, Row, Steps
from bide.filtering.level.fit import FEWEST_READINGS, fit_levels
from bide.filtering.level.model import LocalLevel
from bide.filtering.level.steps import observe
from bide.filtering.series import Series


@inlined
def spread(P: float, q: float, R: float) -> tuple[float, float]:
    """The standard error at variance P, and the variance of the move still to come.

    After a long gap that differs from the move just seen, and with q = 0 it outlives the steady state's.
    """
    ahead = P + q
    return math.sqrt(P) if math.inf > P else math.nan, ahead * (ahead / (ahead + R)) if ahead != 0 else 0.0


@inlined
def _learn(known: Known, row: Row) -> Belief:
    state = known.state
    q, R, m, P = state["process_var"], state["noise_var"], state["mean"], state["variance"]
    if state["time"] == state["time"]:
        P += q * (row.time - state["time"])
    if P == P:
        m, P = observe(m, P, row.value, R)
    state["mean"], state["time"] = m, row.time
    if state["variance"] != P:  # so in the steady state, no row waits for the division in the row before
        state["variance"] = P
    error, move = spread(P, q, R)
    return Belief(m, error, move)


@dataclass(frozen=True)
class LevelLearner(Learner):
    """The local level given, or else one fitted to each series."""

    model: LocalLevel | None = None

    saved_as = "level"  # public models are saved under their own names, which never change
    dtype = record(process_var=(), noise_var=(), mean=(), variance=(), time=())
    steps = Steps(_learn)

    @property
    def needs(self) -> int:
        return FEWEST_READINGS if self.model is None else 0

    def start(self, series: Series, train: Ints) -> Memory:
        q, R, m, P = (self.model or LocalLevel(0, 0)).parameters(len(train))
        if self.model is None:
            q, R = fit_levels(series, train)
        elif series.step is not None:
            q = q * series.step
        states = np.full(len(train), np.nan, self.dtype)
        states["process_var"], states["noise_var"] = q, R
        # A series without a model has no estimate, now or later.
        states["mean"], states["variance"] = np.where(np.isnan(q + R), np.nan, (m, P))
        return Memory.of(states)

    def describe(self, state: Record) -> str:
        q, R = state["process_var"], state["noise_var"]
        return f"local level (noise variance {R:.5g}, level variance {q:.5g} a step)"
