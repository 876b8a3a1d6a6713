"""An error as a share of the level: being off by e when the level is f costs (e/f)^2."""

import math

from bide._jit import Record, inlined, record, step
from bide.filtering.learner import Stretch

_NEAR_ZERO = 0.1  # of the usual level. Nearer to 0, a share of the level would dwarf all other costs
_USUAL_ROWS = 50.0  # several weeks of days
_TINY = 1e-100  # nearer to 0 than this, a share of the level would overflow

# Sums over the forecasts that came step by step: plain, and weighted by what an error there costs.
RESOLVED = record("steps", "total", "weight", "weighted", "squares")


@inlined
def _size(run: Record, level: float) -> float:
    size = max(abs(level), run["last"]["least_level"])
    return size if size > _TINY else 1.0


@step
def follow_level(run: Record, level: float, forecast: float, outcome: float) -> None:
    """Price the next step's error. A level is taken to be no nearer to 0 than its "least_level".

    That is a tenth of the usual level, plus the readings' usual distance from it.
    """
    last, costs = run["last"], run["costs"]
    if level == level:
        least = last["least_level"] if last["least_level"] > 0 else 0.0
        # Capped, so that one glitch hardly counts.
        noise = min(abs(outcome - level), abs(level) + 3 * least) if outcome == outcome else math.nan
        now = _NEAR_ZERO * abs(level) + (noise if outcome == outcome or least > 0 else 0.0)
        if now == now:
            last["least_level"] = least + (now - least) / _USUAL_ROWS if least > 0 else now
    costs["level"] = _size(run, level)
    costs["error"] = costs["relative"] / _size(run, forecast if forecast == forecast else level) ** 2
    costs["ratio"] = costs["switch"] / costs["error"]


@step
def weighed(run: Record, seen: Record, stretch: Stretch) -> tuple[float, float, float]:
    """What an error in this stretch costs beside one at the next step; and its mean and scatter, so weighted.

    Where a season has been averaged out, it is taken to weigh as it did in the steps already `seen`.
    """
    costs, f = run["costs"], stretch.mean
    if costs["relative"] != costs["relative"]:
        return 1.0, f, stretch.scatter
    if stretch.scatter > 0 and seen["total"] * f > 0:
        growth, mean = f * seen["steps"] / seen["total"], seen["weighted"] / seen["weight"]
        scatter = max(seen["squares"] / seen["weight"] - mean**2, 0.0)
        return seen["weight"] / seen["steps"] / growth**2, growth * mean, growth**2 * scatter
    weight = costs["relative"] / _size(run, f) ** 2 / costs["error"]
    seen["steps"] += 1
    seen["total"] += f
    seen["weight"] += weight
    seen["weighted"] += weight * f
    seen["squares"] += weight * f * f
    return weight, f, stretch.scatter


@inlined
def forget(seen: Record) -> None:
    seen["steps"] = seen["total"] = seen["weight"] = seen["weighted"] = seen["squares"] = 0.0
