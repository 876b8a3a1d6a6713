"""Gittins indices of arms that yield counts, by Dinkelbach's iteration.

For a trial value of the index, backward induction finds the best time to retire, with its discounted
reward and time. Their ratio is the next trial, which rises to the index as in Newton's method. Only a band
of states is worked through: below it the arm is retired, and above it never will be.
"""

import math

import numpy as np

from bide._checks import Floats
from bide._jit import kernel, step

_ABOVE, _BELOW = 5.5, 4.5  # posterior standard deviations


@kernel
def count_indices(a: Floats, b: Floats, delta: Floats, poisson: bool, out: Floats) -> None:
    """A posterior mean of a/b, where a pull adds its count to a and 1 to b: Beta(a, b - a) or Gamma(a, b)."""
    for i in range(len(out)):
        horizon, index = int(7 / (1 - delta[i])) + 12, a[i] / b[i]
        for attempt in range(100):
            # A short horizon gets close at little cost.
            ahead = horizon // 8 if attempt < 3 else horizon
            reward, time = _best_run(a[i], b[i], delta[i], index, ahead, poisson)
            change, index = reward / time - index, max(index, reward / time)
            if attempt >= 3 and change < 2e-5 * math.sqrt(_spread(index, poisson) / b[i]):
                break
        out[i] = index


@step
def _spread(mean: float, poisson: bool) -> float:
    return mean if poisson else mean * (1 - mean)


@step
def _band(a: float, b: float, n: int, index: float, poisson: bool) -> tuple[int, int]:
    """The counts after n pulls at which it is not plain whether to retire."""
    middle, sd = index * (b + n) - a, math.sqrt(_spread(index, poisson) * (b + n)) + 2
    low, high = max(middle - _BELOW * sd, 0.0), max(middle + _ABOVE * sd, 0.0)
    return (0, 0) if n == 0 else (int(low), int(high)) if poisson else (int(min(low, n)), int(min(high, n)))


@step
def _best_run(
    a: float, b: float, delta: float, index: float, horizon: int, poisson: bool
) -> tuple[float, float]:
    """Discounted reward and time of pulling once, and then for as long as that beats `index` a pull."""
    size = int((_ABOVE + _BELOW) * (math.sqrt(_spread(index, poisson) * (b + horizon)) + 2)) + 4
    rewards, times, for_ever = np.zeros((2, size + 2)), np.zeros((2, size + 2)), 1 / (1 - delta)
    first, last = 0, -1
    for n in range(horizon, -1, -1):
        low, high = _band(a, b, n, index, poisson)
        R, T, next_R, next_T = rewards[n % 2], times[n % 2], rewards[1 - n % 2], times[1 - n % 2]
        inverse = 1 / (b + n)
        for k in range(high, low - 1, -1):
            mean = (a + k) * inverse
            # Start from never retiring, and correct for each next count that is not above the band.
            reward, time = mean * for_ever, for_ever
            if n < horizon:
                x, stop, chance = 0, 1, 1 - mean
                if poisson:
                    sd = math.sqrt(mean * (1 + inverse))
                    x, stop = int(max(mean - 7 * sd, 0.0)), int(mean + 7 * sd + 8 + 25 * inverse)
                    chance = -(a + k) * math.log1p(inverse)
                    if x:
                        ways = math.lgamma(a + k + x) - math.lgamma(a + k) - math.lgamma(x + 1)
                        chance += ways - x * math.log(b + n + 1)
                    chance = math.exp(chance)
                after = 1 / (b + n + 1)
                for count in range(k + x, min(k + stop, last) + 1):
                    inside = count >= first
                    correction = (next_R[last - count] if inside else 0.0) - (a + count) * after * for_ever
                    reward += delta * chance * correction
                    time += delta * chance * ((next_T[last - count] if inside else 0.0) - for_ever)
                    chance = chance * (a + count) * after / (count - k + 1) if poisson else mean
            if n and reward <= index * time:  # so too at every lower count
                low = k + 1
                break
            R[high - k], T[high - k] = reward, time
        first, last = low, high
    return rewards[0, 0], times[0, 0]
