"""Successes out of trials, such as orders out of visitors."""

import math

from bide._checks import counts
from bide._jit import step
from bide.processes.laws import Bernoulli
from bide.stopping.experiment.measures.measure import Measure


@step
def _variance(mean: float) -> float:
    return mean * (1 - mean)


@step
def _pooled_variance(size: float, total: float, squares: float) -> float:
    """Half a success and half a failure are imagined, so that it is never zero."""
    return (total + 0.5) * (size - total + 0.5) / (size + 1) ** 2


@step
def _misfit(total: float, size: float, mean: float) -> float:
    won = total * math.log(total / (size * mean)) if total > 0 else 0.0
    lost = (size - total) * math.log((size - total) / (size - size * mean)) if size > total else 0.0
    return 2 * (won + lost)


SUCCESSES = Measure(
    name="successes",
    column="successes",
    law=Bernoulli,
    textbook="binomial",
    variance=_variance,
    pooled_variance=_pooled_variance,
    misfit=_misfit,
    lowest=0.0,
    highest=1.0,
    means="chances from 0 to 1, such as 12%",
    check=counts,
    whole=True,
)
