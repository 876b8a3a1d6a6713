"""From the rows of a treatment and its control to an estimate of the effect, and how far to trust it.

The effect is the difference over the arms' average, which stays finite when the control has had no success
yet. For small effects that is the usual lift.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, kernel, record, step
from bide.filtering.level.model import observe
from bide.stopping.experiment.control.sums import (
    SUMS,
    alike_over_own,
    by_arm,
    close,
    floor_of,
    sparse_variance,
    take,
    watch,
)
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import Rows, counts, settings_of, start, tick, time_watched
from bide.stopping.experiment.weighing import Noise, least_of, t_factor, weigh

BELIEF = record(
    "rivals",  # the other variants' traffic over the control's, which only the caller knows
    *("observed", "observed_variance", "watched"),  # the effect before the prior, from this much time
    "doubt",  # a factor on that variance, which allows for not knowing the noise
    "df",  # the degrees of freedom with which the noise is known
    "kept",  # the share of that time which still counts, if the effect may change
    *("changed_at", "before"),  # when the effect changed, and what it was until then; or NaN
    "unripe_at",  # from when the arms have shown next to nothing; or NaN
    *("baseline", "baseline_variance"),  # the control's mean
    "signed",  # whether the rows hold both gains and losses, so that the baseline could be zero
    *("control_size", "treatment_size"),
    "unit",  # the payoff that an effect of 1 adds to one unit of size
    "noise",  # the variance over the textbook's
    *("age", "period"),  # the test's age and a period's length, which whoever has the clock sets
)
_CROWD = 40  # single units of one arm that make a period without the other
_ORDINARY = 3.0  # standard errors; further out, an estimate tells against the prior more than the noise
_COINCIDENCE = 100.0  # two periods may agree so much more closely than their noise is large, once in 5,000
_RESOLUTION = 1e-12  # of `lift`: the standard error of rows that show no noise at all


@dataclass(frozen=True)
class EffectLearner:
    """`lift` is the prior standard deviation of the effect.

    Attributes:
        absolute: Whether the effect is a plain difference, not a relative one.
        units: Whether each row is a single unit, such as a user.
        sigma: Of one value; 0 to estimate it.
        hazard: The rate at which the effect is drawn afresh.
        in_order: Whether periods follow each other in time, so that a change can be looked for.
    """

    measure: Measure
    lift: float
    absolute: bool = False
    units: bool = False
    sigma: float = 0.0
    hazard: float = 0.0
    in_order: bool = True
    sums: ClassVar[np.dtype[np.void]] = SUMS

    @cached_property
    def _settings(self) -> Record:
        return settings_of(self, self.measure, split=0.5)

    def learn(self, sums: Record, rows: Rows, period: Floats, split: Floats | float = 0.5) -> Record:
        """`split` is each treatment's planned share. An event log does not show the real one."""
        settings = np.repeat(self._settings, len(sums))
        settings["split"] = split
        beliefs = np.zeros(len(rows.times), BELIEF)
        run = _learn.using(pooled_variance=self.measure.pooled_variance, unit_variance=self.measure.variance)
        run(settings, sums, np.zeros(2, self.sums), rows, readonly(period), beliefs)
        return beliefs


@kernel.without_allocation
def _learn(settings: Record, states: Record, spare: Record, rows: Rows, period: Floats, out: Record) -> None:
    blank = spare[1]
    for i in range(len(states)):
        given, sums = settings[i], states[i]
        control, treatment, clock = sums["control"], sums["treatment"], sums["clock"]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            for side, arm in enumerate((control, treatment)):
                cell = rows.cells[t, side]
                if not counts(cell):
                    continue
                alone = treatment["size"] == 0 and not given["timed"]
                if alone and rows.periods[t] != clock["period"]:  # the test starts when the treatment does
                    states[i] = blank
                if clock["times"] == 0:
                    start(clock, rows.times[t], rows.periods[t])
                    sums["variance"] = given["lift"] ** 2
                paired = control["open_size"] * treatment["open_size"] > 0
                crowded = control["open_size"] + treatment["open_size"] >= _CROWD
                if rows.periods[t] != clock["period"] and (paired or crowded or not given["units"]):
                    if given["hazard"] > 0:
                        _believe(sums, given, period[i], out[t])
                    else:
                        close(sums, given, period[i])
                        watch(sums, given, rows.times[t])
                tick(clock, rows.times[t], rows.periods[t])
                take(arm, given, cell)
                sums["gains"] += cell["total"] > cell["negative"]
                sums["losses"] += cell["negative"] < 0
            spare[0] = sums  # the period may go on, so the belief comes from closing a copy
            _believe(spare[0], given, period[i], out[t])


@step
def _believe(sums: Record, given: Record, period: float, belief: Record) -> None:
    """End the open period, and write the belief."""
    D, U = close(sums, given, period)
    belief["control_size"], belief["treatment_size"] = sums["control"]["size"], sums["treatment"]["size"]
    belief["watched"] = time_watched(sums["clock"], period)
    belief["signed"] = sums["gains"] > 0 and sums["losses"] > 0
    belief["observed"] = belief["unit"] = belief["noise"] = belief["baseline"] = math.nan
    belief["observed_variance"] = belief["baseline_variance"] = math.inf
    belief["doubt"] = belief["kept"] = belief["df"] = 1.0
    change = sums["change"]
    belief["changed_at"] = change["time"][int(change["since"])] if change["since"] else math.nan
    belief["unripe_at"] = change["time"][int(change["unripe"])] if change["unripe"] else math.nan
    if sums["weight"] > 0:
        _read(sums, given, belief)
    if given["hazard"] > 0 and belief["observed_variance"] < math.inf:
        _follow(sums, given, D, U, belief)


@step
def _read(sums: Record, given: Record, belief: Record) -> None:
    """Write the estimates of the baseline and the effect, with their variances."""
    control, U, D, C = sums["control"], sums["weight"], sums["difference"], sums["level"]
    # A total that no period has yet taken up is spread over the size that its arm has had.
    old = U * control["open_total"] / control["size"]
    new = U * sums["treatment"]["open_total"] / sums["treatment"]["size"]
    D, C = D + new - old, C + (0.0 if given["absolute"] else (new + old) / 2)
    change, V = sums["change"], sums["periods"]["variance"]
    k = int(change["since"])  # mark 0 is the start, where the sums are zero
    U, V = U - change["size"][k], V - change["variance"][k]
    D, C = D - change["total"][k], C - change["scale"][k]
    kept = belief["kept"] = U / sums["weight"]
    baseline = control["total"] / control["size"] if given["absolute"] else (C - D / 2) / U
    sign = math.copysign(1.0, baseline if abs(baseline) * U > 1e-9 * abs(C) else C)
    # If the treatment crosses zero, the arms' average would vanish, so it is held at half the baseline.
    scale = U if given["absolute"] else max(sign * C, abs(baseline) * U / 2)
    belief["baseline"] = baseline
    if scale == 0:
        belief["baseline_variance"] = 0.0  # both arms are at zero exactly
        return
    belief["observed"] = x = D / scale
    belief["before"] = change["before"] * (1.0 if given["absolute"] else sign) if k else math.nan
    belief["unit"] = 1.0 if given["absolute"] else scale / U

    floor = floor_of(sums, given)
    noise = Noise(floor.textbook * kept, math.inf, 0.0)
    if (k > 0 or change["unripe"] > 0) and not given["sigma"] > 0:
        noise = Noise(change["noise"] * V, change["df"], 0.0)
    elif not given["sigma"] > 0:
        noise = weigh(sums["periods"], D / C if C else 0.0, floor, given["hazard"] > 0)
    if not noise.variance >= 0:
        return
    belief["df"] = noise.df
    least_df = least_of(floor)[1]
    old, new = by_arm(sums, given, floor)
    usual = floor.textbook if floor.textbook > 0 else floor.units
    belief["noise"] = noise.variance / (usual * kept) if usual > 0 else math.nan
    belief["baseline_variance"] = noise.variance * control["spread"] * kept / U**3

    # The delta method, on each arm's own variance, gives R * delta, where R is the variance for arms that are
    # alike. Few successes can make delta far too small, so below 1 the factor `doubt` is divided by it.
    delta = 1.0
    if old + new > 0:
        belief["baseline_variance"] = noise.variance * old / (old + new) / U**2
        half = 0.0 if given["absolute"] else sign * x / 2
        delta = (1 + half) ** 2 * old + min(1 - half, 2.0) ** 2 * new
    alike = alike_over_own(sums, given)
    delta = max(delta / alike, 0.5)
    R = max(alike * noise.variance / scale**2, (_RESOLUTION * given["lift"]) ** 2)
    if given["opaque"]:
        R = max(R, sparse_variance(sums, given) * kept / scale**2 / delta)
    belief["observed_variance"] = R * delta
    # The factor grows with t only as far as luck could take t, since a huge effect is not noise. A floor
    # under the noise lowers that limit, for an effect that the prior did not foresee.
    floored = max(_luck(noise.df + min(least_df, 1.0)), 3 * given["lift"] / math.sqrt(R))
    unfloored = _luck(noise.df) * (1 + _COINCIDENCE / max(noise.df, 1.0) ** 4)
    t = min(abs(x) / math.sqrt(R), min(_luck(noise.df), floored) if least_df else unfloored)
    # Under a wide prior the belief follows the tail of Student's t, and under a narrow one its slope.
    narrow, near = R / (R + given["lift"] ** 2), min(t, _ORDINARY)
    slope = 1 + (near * near - 1) / (noise.df + 1)
    doubt = t_factor(t, noise.df) + narrow * (slope - t_factor(near, noise.df))
    belief["doubt"] = max(doubt, 1.0) / min(delta, 1.0)


@step
def _luck(df: float) -> float:
    """A value that Student's t passes, either way, less than one time in fifty."""
    return 4 + 30 / max(df, 1.0) ** 2


@step
def _follow(sums: Record, given: Record, D: float, U: float, belief: Record) -> None:
    """Take the latest period into an effect that may change, and write the one reading that says as much."""
    clock, periods, prior = sums["clock"], sums["periods"], given["lift"] ** 2
    stays = math.exp(-given["hazard"] * (clock["latest"] - clock["learnt_at"]))
    m, P = stays * sums["mean"], prior + stays * stays * (sums["variance"] - prior)
    if U > 0:
        share = periods["last_variance"] / periods["variance"]
        R = belief["observed_variance"] * belief["doubt"] * share * (sums["weight"] / U) ** 2
        m, P = observe(m, P, D / (U * belief["unit"]), R)
    sums["mean"], sums["variance"] = m, P
    clock["learnt_at"] = clock["latest"]
    learnt = max(1 - P / prior, 1e-12)
    belief["observed"] = m / learnt
    belief["kept"] = belief["observed_variance"] * belief["doubt"] * learnt / P
    belief["observed_variance"] /= belief["kept"]
