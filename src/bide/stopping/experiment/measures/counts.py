"""Counts over an exposure, such as faults over hours run."""

import math

from bide._jit import step
from bide.processes.laws import Poisson
from bide.stopping.experiment.measures.measure import Measure


@step
def _variance(mean: float) -> float:
    return mean


@step
def _pooled_variance(size: float, total: float, squares: float) -> float:
    return total / size


@step
def _misfit(total: float, size: float, mean: float) -> float:
    lost = total * math.log(total / (size * mean)) if total > 0 else 0.0
    return 2 * (lost + size * mean - total)


COUNTS = Measure(
    name="counts",
    column="counts",
    law=Poisson,
    textbook="Poisson",
    variance=_variance,
    pooled_variance=_pooled_variance,
    misfit=_misfit,
    lowest=0.0,
    means="rates of 0 or more",
    rate=True,
)
