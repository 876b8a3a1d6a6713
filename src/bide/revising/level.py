"""Hold or revise under a local level: its exact filter, and the stepped band."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import inlined, kernel
from bide.filtering.level.fit import FEWEST_READINGS, fit_levels
from bide.filtering.level.model import LocalLevel, observe
from bide.filtering.series import Series
from bide.revising.bands.stepped import band_table, half_width
from bide.revising.rule import Decisions, State, decide

_NAMES = ("process_var", "noise_var", "mean", "variance", "time", "held")


@inlined
def level_band(table: Floats, P: float, q: float, R: float, cost_ratio: float) -> float:
    """The half-width at variance P, sized by the move still to come.

    After a long gap that differs from the move just seen, and with q = 0 it outlives the steady state's.
    """
    ahead = P + q
    if not ahead < math.inf:
        return math.nan
    return half_width(table, ahead * (ahead / (ahead + R)) if ahead > 0 else 0.0, cost_ratio)


@dataclass(frozen=True)
class LevelRule:
    """The `Rule` for a local level: the one given, or else one fitted to each series."""

    model: LocalLevel | None = None

    @property
    def needs(self) -> int:
        return FEWEST_READINGS if self.model is None else 0

    def start(self, series: Series, train: Ints) -> State:
        q, R, m, P = (self.model or LocalLevel(0, 0)).parameters(len(train))
        if self.model is None:
            q, R = fit_levels(series, train)
        elif series.step is not None:
            q = q * series.step
        time, held = np.full((2, len(train)), np.nan)
        return dict(zip(_NAMES, (q.copy(), R.copy(), m, P, time, held), strict=True))

    def run(self, state: State, series: Series, cost_ratio: Floats) -> Decisions:
        out, table, ratio = Decisions.empty(len(series.values)), band_table(), readonly(cost_ratio)
        packed = np.column_stack([state[name] for name in _NAMES])
        series.each(
            lambda a, b: _run(series.values, series.times, series.starts, packed, ratio, table, out, a, b),
            "Tracking",
        )
        for name, column in zip(_NAMES, packed.T, strict=True):
            state[name][:] = column
        return out

    def describe(self, state: State, index: int) -> str:
        q, R = state["process_var"][index], state["noise_var"][index]
        return f"local level (noise variance {R:.5g}, level variance {q:.5g} a step)"


@kernel.without_allocation
def _run(
    y: Floats,
    times: Floats,
    starts: Ints,
    state: Floats,
    cost_ratio: Floats,
    table: Floats,
    out: Decisions,
    a: int,
    b: int,
) -> None:
    estimates, errors, widths, helds, revised = out
    for i in range(a, b):
        q, R, m, P, then, held = state[i, 0], state[i, 1], state[i, 2], state[i, 3], state[i, 4], state[i, 5]
        width = error = math.nan
        sized_at = -1.0
        if q + R != q + R:  # a series without a model
            m = P = math.nan
        for t in range(starts[i], starts[i + 1]):
            if then == then:
                P += q * (times[t] - then)
            if P == P:
                m, P = observe(m, P, y[t], R)
            if sized_at != P:
                sized_at, width = P, level_band(table, P, q, R, cost_ratio[i])
                error = math.sqrt(P) if math.inf > P else math.nan
            held, revised[t] = decide(held, m, width)
            estimates[t], errors[t], widths[t], helds[t], then = m, error, width, held, times[t]
        state[i, 2], state[i, 3], state[i, 4], state[i, 5] = m, P, then, held
