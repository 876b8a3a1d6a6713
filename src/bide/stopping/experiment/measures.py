"""The kinds of thing that an experiment can measure, and all that each does differently."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from bide._checks import Floats, counts
from bide._jit import step
from bide.processes.laws import Bernoulli, Brownian, Poisson, Process


@dataclass(frozen=True)
class Measure:
    """A row is a total over a size, such as successes over trials. Its mean is the one over the other.

    Attributes:
        column: The option that names the totals' column.
        law: The payoffs of one unit of size with a given mean, for a `Bandit`.
        variance: A step: the textbook variance of one unit of size, given the mean.
        pooled_variance: A step: the same, estimated from all arms' size, total and squares.
        misfit: A step: for a total and size, twice the log-likelihood that a mean loses to the best one.
        lowest: The least that a mean can be. `highest` is the most, and `means` says both in words.
        check: Refuses impossible totals and sizes. It is also given a function that names a row.
        free_noise: Whether the mean says nothing of the variance, which must then be given or estimated.
        opaque: Whether a row hides the spread of what it adds up, so that its squares mean nothing.
        whole: Whether size comes in whole units.
        rate: Whether the mean is a rate of arrivals, which may be given per time, as in 2/y.
        timed: Whether a row is one event, so that its size is the time since the one before.
    """

    name: str
    column: str
    law: Callable[[float], Process]
    variance: Callable[[float], float]
    pooled_variance: Callable[[float, float, float], float]
    misfit: Callable[[float, float, float], float]
    lowest: float = -math.inf
    highest: float = math.inf
    means: str = "numbers"
    check: Callable[[Floats, Floats, Callable[[int], str]], object] | None = None
    free_noise: bool = False
    opaque: bool = False
    whole: bool = False
    rate: bool = False
    timed: bool = False


@step
def _value_variance(mean: float) -> float:
    return 1.0


@step
def _value_pooled_variance(size: float, total: float, squares: float) -> float:
    return 1.0


@step
def _value_misfit(total: float, size: float, mean: float) -> float:
    return (total - size * mean) ** 2 / size


# Any numbers, such as spend. Their noise is normal, and counted in units of its own variance.
VALUES = Measure(
    "values",
    "value",
    Brownian,
    _value_variance,
    _value_pooled_variance,
    _value_misfit,
    free_noise=True,
)


# Any total over any size, such as revenue over visitors. Only the rows' scatter shows its noise.
RATIO = replace(VALUES, name="ratio", opaque=True)


@step
def _success_variance(mean: float) -> float:
    return mean * (1 - mean)


@step
def _success_pooled_variance(size: float, total: float, squares: float) -> float:
    """Half a success and half a failure are imagined, so that it is never zero."""
    return (total + 0.5) * (size - total + 0.5) / (size + 1) ** 2


@step
def _success_misfit(total: float, size: float, mean: float) -> float:
    won = total * math.log(total / (size * mean)) if total > 0 else 0.0
    lost = (size - total) * math.log((size - total) / (size - size * mean)) if size > total else 0.0
    return 2 * (won + lost)


# Successes out of trials, such as orders out of visitors.
SUCCESSES = Measure(
    name="successes",
    column="successes",
    law=Bernoulli,
    variance=_success_variance,
    pooled_variance=_success_pooled_variance,
    misfit=_success_misfit,
    lowest=0.0,
    highest=1.0,
    means="chances from 0 to 1, such as 12%",
    check=counts,
    whole=True,
)


@step
def _count_variance(mean: float) -> float:
    return mean


@step
def _count_pooled_variance(size: float, total: float, squares: float) -> float:
    return total / size


@step
def _count_misfit(total: float, size: float, mean: float) -> float:
    lost = total * math.log(total / (size * mean)) if total > 0 else 0.0
    return 2 * (lost + size * mean - total)


# Counts over an exposure, such as faults over hours run.
COUNTS = Measure(
    name="counts",
    column="counts",
    law=Poisson,
    variance=_count_variance,
    pooled_variance=_count_pooled_variance,
    misfit=_count_misfit,
    lowest=0.0,
    means="rates of 0 or more",
    rate=True,
)


@step
def _event_pooled_variance(size: float, total: float, squares: float) -> float:
    """That of a compound Poisson process."""
    return squares / size


# A log with a row for each event, perhaps with an amount: counts whose exposure is the time that passes.
EVENTS = replace(COUNTS, name="events", column="events", pooled_variance=_event_pooled_variance, timed=True)

# The first whose column is named is the one meant. Events come first, since their amounts are a `value`.
MEASURES = [EVENTS, SUCCESSES, COUNTS, VALUES]
