"""From the rows of a treatment and its control to a posterior on the effect.

Arms are compared within each period, with Mantel and Haenszel's weights, so that swings which they share
cancel and a changing split misleads nobody. The effect is the difference over the arms' average, which stays
finite when the control has had no success yet. For small effects that is the usual lift.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, kernel, step
from bide.stopping.experiment.measures import VALUES, Measure
from bide.stopping.experiment.noise import SCATTER, add_period, doubted, observe_unsure, scatter_of
from bide.stopping.experiment.rows import (
    ARM,
    CLOCK,
    Rows,
    add_row,
    floats,
    settings_of,
    start,
    tick,
    time_watched,
)

BELIEF = floats(
    *("mean", "variance", "positive"),  # the effect's posterior, and the chance that it is above zero
    *("observed", "observed_variance", "watched"),  # the effect before the prior, from this much time
    "doubt",  # a factor on that variance, which allows for not knowing the noise
    "periods",  # that had both arms
    *("baseline", "baseline_variance"),  # the control's mean
    *("control_size", "treatment_size"),
    "unit",  # the payoff that an effect of 1 adds to one unit of size
    "noise",  # the variance over the textbook's
)
# `spread` is what the arm's unit variance is multiplied by in the variance of the difference.
_ARM = floats(*ARM, "spread")
_CROWD = 40  # single units of one arm that make a period without the other
pooled_variance = VALUES.pooled_variance  # each measure puts its own step in its place


@dataclass(frozen=True)
class EffectLearner:
    """`lift` is the prior standard deviation of the effect.

    Attributes:
        absolute: Whether the effect is a plain difference, not a relative one.
        units: Whether each row is a single unit, such as a user.
        split: The treatment's planned share of the traffic. An event log does not show the real one.
        sigma: Of one value; 0 to estimate it.
        hazard: The rate at which the effect is drawn afresh.
        cumulative: Whether the rows are running totals.
    """

    measure: Measure
    lift: float
    absolute: bool = False
    units: bool = False
    split: float = 0.5
    sigma: float = 0.0
    hazard: float = 0.0
    cumulative: bool = False
    sums: ClassVar[np.dtype[np.void]] = floats(
        "mean", "variance", control=_ARM, treatment=_ARM, clock=CLOCK, scatter=SCATTER
    )

    @cached_property
    def _settings(self) -> Record:
        return settings_of(self, self.measure)

    def learn(self, sums: Record, rows: Rows, period: Floats) -> Record:
        beliefs = np.empty(len(rows.times), BELIEF)
        run = _learn.using(pooled_variance=self.measure.pooled_variance)
        run(self._settings, sums, np.zeros(2, self.sums), rows, readonly(period), beliefs)
        return beliefs


@kernel.without_allocation
def _learn(settings: Record, states: Record, spare: Record, rows: Rows, period: Floats, out: Record) -> None:
    given, blank = settings[0], spare[1]
    for i in range(len(states)):
        sums = states[i]
        control, treatment, clock = sums["control"], sums["treatment"], sums["clock"]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            for side, arm in enumerate((control, treatment)):
                n, x = rows.size[t, side], rows.total[t, side]
                if not (n > 0 and x == x):
                    continue
                alone = treatment["size"] == 0 and not given["timed"] and not given["cumulative"]
                if alone and rows.periods[t] != clock["period"]:  # the test starts when the treatment does
                    states[i] = blank
                if clock["times"] == 0:
                    start(clock, rows.times[t], rows.periods[t])
                    sums["variance"] = given["lift"] ** 2
                paired = control["open_size"] * treatment["open_size"] > 0
                crowded = control["open_size"] + treatment["open_size"] >= _CROWD
                if rows.periods[t] != clock["period"] and (paired or crowded or not given["units"]):
                    _believe(sums, given, period[i], out[t])
                tick(clock, rows.times[t], rows.periods[t])
                _take(arm, given, n, x, rows.squares[t, side])
            spare[0] = sums  # the period may go on, so the belief comes from closing a copy
            _believe(spare[0], given, period[i], out[t])


@step
def _take(arm: Record, given: Record, n: float, x: float, q: float) -> None:
    """Add a row of size n, total x and squares q to its arm."""
    if given["cumulative"]:
        if q == q and not given["units"]:
            arm["squares"], arm["df"] = q, n - 1
        arm["size"] = arm["size"] + 1 if given["units"] else n
        arm["total"] = x
        arm["open_size"] = 1.0
        return
    before = arm["open_size"]
    if given["timed"]:
        arm["squares"] += q
    elif q == q and not given["opaque"]:
        arm["squares"] += q
        arm["df"] = arm["df"] + n - (before == 0)
        if before > 0:
            arm["squares"] += (x / n - arm["open_total"] / before) ** 2 * n * before / (n + before)
    add_row(arm, 0.0 if given["timed"] else n, x)


@step
def _close(sums: Record, given: Record, period: float) -> tuple[float, float]:
    """End the open period. Returns its weighted difference D between the arms, and its weight U."""
    control, treatment, clock, s = sums["control"], sums["treatment"], sums["clock"], sums["scatter"]
    if given["timed"] and clock["times"] > 0:  # each arm was exposed to its share of the time
        for arm, share in ((control, 1 - given["split"]), (treatment, given["split"])):
            exposed = (clock["latest"] - clock["first"] + period) * share
            arm["open_size"] = exposed - arm["size"]
            arm["size"] = exposed
    if given["cumulative"]:
        for arm in (control, treatment):
            arm["open_size"], arm["open_total"] = arm["size"], arm["total"]
    D = U = 0.0
    if control["open_size"] > 0 and treatment["open_size"] > 0:
        U = 1 / (1 / control["open_size"] + 1 / treatment["open_size"])
        old, new = (
            control["open_total"] / control["open_size"],
            treatment["open_total"] / treatment["open_size"],
        )
        D = U * (new - old)
        C = U if given["absolute"] else U * (new + old) / 2
        for arm in (control, treatment):
            arm["spread"] = (1 - given["cumulative"]) * arm["spread"] + U * U / arm["open_size"]
        if given["cumulative"]:  # the totals stay the estimate; only their changes are periods
            D, C, U = D - s["total"], C - s["level"], U - s["size"]
        add_period(s, D, C, U)
    for arm in (control, treatment):
        arm["open_size"] = arm["open_total"] = 0.0
    return D, U


@step
def _believe(sums: Record, given: Record, period: float, belief: Record) -> None:
    """End the open period, and write the posterior: mean m and variance P."""
    D, U = _close(sums, given, period)
    clock, s = sums["clock"], sums["scatter"]
    m, P = 0.0, given["lift"] ** 2
    belief["positive"] = 0.5
    belief["observed"] = belief["unit"] = belief["noise"] = math.nan
    belief["observed_variance"] = belief["baseline_variance"] = math.inf
    belief["doubt"] = 1.0
    belief["periods"] = s["periods"]
    belief["baseline"] = sums["control"]["total"] / sums["control"]["size"] if s["size"] > 0 else math.nan
    if s["size"] > 0 and s["level"] != 0:
        level, scale = s["level"] / s["size"], s["size"] / s["level"] ** 2
        reading, spread = s["total"] / abs(s["level"]), scale
        belief["observed"] = reading
        belief["unit"] = 1.0 if given["absolute"] else abs(level)
        if given["hazard"] > 0:  # then the periods come in one at a time
            stays = math.exp(-given["hazard"] * (clock["latest"] - clock["learnt_at"]))
            m, P = stays * sums["mean"], P + stays * stays * (sums["variance"] - P)
            reading, spread = D / (U * abs(level)), 1 / (U * level**2)
        textbook, textbook_df = _textbook(sums, given)
        seen, df = (math.nan, 0.0) if given["sigma"] > 0 else scatter_of(s, given["hazard"] > 0)
        if textbook > 0 or df >= 1:
            v = seen if seen > 0 else textbook
            if 0 < spread < math.inf:
                least = doubted(reading - m, spread * textbook, textbook_df) / spread
                m, P, belief["positive"], v = observe_unsure(m, P, reading, spread, least, seen, df)
            else:
                belief["positive"] = math.erfc(-m / math.sqrt(2 * P)) / 2
            belief["observed_variance"] = v * scale
            belief["baseline_variance"] = v / sums["control"]["size"]
            belief["noise"] = v / textbook if textbook > 0 else math.nan
        sums["mean"], sums["variance"] = m, P
        clock["learnt_at"] = clock["latest"]
    belief["mean"], belief["variance"] = m, P
    belief["control_size"], belief["treatment_size"] = sums["control"]["size"], sums["treatment"]["size"]
    belief["watched"] = time_watched(clock, period)


@step
def _textbook(sums: Record, given: Record) -> tuple[float, float]:
    """The variance of one unit that the measure implies, or NaN; and its degrees of freedom."""
    control, treatment = sums["control"], sums["treatment"]
    if given["sigma"] > 0:
        return given["sigma"] ** 2, math.inf
    if not given["free_noise"]:
        size, total = control["size"] + treatment["size"], control["total"] + treatment["total"]
        return pooled_variance(size, total, control["squares"] + treatment["squares"]), math.inf
    if not min(control["df"], treatment["df"]) > 0:
        return math.nan, 0.0
    a = control["spread"] * control["squares"] / control["df"]
    b = treatment["spread"] * treatment["squares"] / treatment["df"]
    welch = (a + b) ** 2 / (a * a / control["df"] + b * b / treatment["df"]) if a + b > 0 else control["df"]
    return (a + b) / sums["scatter"]["size"], welch
