"""Everything that one kind of measure does differently from another."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from bide._checks import Floats
from bide.processes.laws import Process


@dataclass(frozen=True)
class Measure:
    """A row is a total over a size, such as successes over trials. Its mean is the one over the other.

    Attributes:
        column: The option that names the totals' column.
        law: The payoffs of one unit of size with a given mean, for a `Bandit`.
        textbook: What the noise that this law implies is called.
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
    textbook: str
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
