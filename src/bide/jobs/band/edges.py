"""`band` under lopsided costs, a cost of moving, bounds or timing: what `track` does on a settled walk."""

import math

from bide.filtering.level.model import LocalLevel
from bide.jobs.band.spec import BandSpec
from bide.jobs.track.stream import Tracker

_FAR = 1e6  # times the scale of the problem: a value in force that is surely revised


def edge_figures(spec: BandSpec, variance: float) -> dict[str, float]:
    """The values worth keeping, and where one that is too low or too high is moved to."""
    estimate, q = spec.estimate or 0.0, variance * spec.step
    R = spec.noise_var / spec.step if spec.asked("noise_var") else 0.0
    settled = 2 * q * R / (math.sqrt(q * q + 4 * q * R) + q)  # the level's variance in the steady state
    terms = {name: getattr(spec, name) for name in ("move_cost", "min", "max", "lead", "review")}
    # A Tracker's costs are for the time between its readings.
    if spec.over is None:
        terms["error_cost"] = slope = spec.error_cost.gamma * spec.step
    else:
        terms |= {"over": spec.over * spec.step, "under": spec.under * spec.step}
        slope = min(terms["over"], terms["under"])
    far = _FAR * (1 + math.sqrt(q + R) + (spec.switch_cost + (spec.move_cost or 0)) / slope)
    model = LocalLevel(variance, R, estimate, settled)
    too_low, too_high = (
        Tracker(model, spec.switch_cost, period=spec.step, current=current, **terms).update(math.nan)
        for current in (estimate - far, estimate + far)
    )
    figures = {"switch_cost": spec.switch_cost, "estimate": estimate}
    figures |= {"keep_low": too_low.keep_low, "keep_high": too_high.keep_high}
    figures |= {"raise_to": too_low.estimate, "lower_to": too_high.estimate, "noise_var": R * spec.step}
    return {name: float(value) for name, value in figures.items()}
