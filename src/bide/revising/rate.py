"""Hold or revise a success rate (Switching Cost Models, appendix)."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints, positive, readonly
from bide._jit import kernel
from bide.filtering.series import Series
from bide.revising.bands.stepped import band_table, half_width
from bide.revising.rule import Decisions, State, decide


@dataclass(frozen=True)
class SuccessRate:
    """Independent trials with one unknown chance of success.

    The estimate is the mean of a Beta posterior. Unlike the appendix's plain share, that leaves a band of
    some width in the first few trials and at rates of 0 and 1. With many trials the two agree.

    Attributes:
        successes: With `failures`, the Beta prior. The default is Jeffreys'.
    """

    successes: float = 0.5
    failures: float = 0.5

    def __post_init__(self) -> None:
        positive("The prior's successes and failures", (self.successes, self.failures))

    @property
    def needs(self) -> int:
        return 0

    def start(self, series: Series, train: Ints) -> State:
        counts = np.tile([self.successes, self.failures, 0.0, 0.0, math.nan], (len(train), 1))
        return {"counts": counts, "held": np.full(len(train), np.nan)}

    def run(self, state: State, series: Series, cost_ratio: Floats) -> Decisions:
        out, counts = Decisions.empty(len(series.values)), np.array(state["counts"])
        trials = readonly(np.ones(len(series.values))) if series.trials is None else series.trials
        fixed = (series.values, trials, series.times, series.starts, readonly(cost_ratio), band_table())
        held = np.array(state["held"])
        series.each(lambda a, b: _run(*fixed, counts, held, out, a, b), "Tracking")
        state["counts"], state["held"] = counts, held
        return out

    def describe(self, state: State, index: int) -> str:
        return f"a constant success rate, from {state['counts'][index, 2]:,.0f} trials"


@kernel.without_allocation
def _run(
    y: Floats,
    trials: Floats,
    times: Floats,
    starts: Ints,
    cost_ratio: Floats,
    table: Floats,
    counts: Floats,
    held: Floats,
    out: Decisions,
    a: int,
    b: int,
) -> None:
    estimates, errors, widths, helds, revised = out
    for i in range(a, b):
        wins, losses, seen, steps, then = counts[i, 0], counts[i, 1], counts[i, 2], counts[i, 3], counts[i, 4]
        for t in range(starts[i], starts[i + 1]):
            if y[t] == y[t] and trials[t] > 0:
                wins, losses, seen = wins + y[t], losses + trials[t] - y[t], seen + trials[t]
                steps, then = steps + (times[t] != then), times[t]
            p = error = width = math.nan
            if seen > 0:
                n, coming = wins + losses, seen / steps
                p = wins / n
                P = p * (1 - p) / (n + 1)
                error, width = math.sqrt(P), half_width(table, P * coming / (n + coming), cost_ratio[i])
            held[i], revised[t] = decide(held[i], p, width)
            estimates[t], errors[t], widths[t], helds[t] = p, error, width, held[i]
        counts[i, 0], counts[i, 1], counts[i, 2], counts[i, 3], counts[i, 4] = wins, losses, seen, steps, then
