"""Gittins indices for Beta, Normal and Gamma-Poisson priors. Arrays broadcast, which gives tables.

An index is the steady payoff at which one would be indifferent between the arm and retiring on that payoff.
Give either `discount_factor` or `horizon`, a number of pulls that stands for a factor of exp(-1/horizon).

Arms that yield counts are solved by Dinkelbach's iteration. For a trial value of the index, backward
induction finds the best time to retire, with its discounted reward and time. Their ratio is the next trial,
which rises to the index as in Newton's method. Only a band of states is worked through: below it the arm is
retired, and above it never will be.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, common_shape, finite, non_negative, one, positive, readonly
from bide._errors import DataError, ModelError
from bide._jit import kernel, step
from bide._threads import in_chunks
from bide.stopping.normal_walk import solve_walk, strides

_ABOVE, _BELOW = 5.5, 4.5  # posterior standard deviations

MOST_WORK = 2e9
_LONGEST = 1e9  # horizon, in pulls: beyond it, one less the discount factor has too few digits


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


def beta(
    a: ArrayLike, b: ArrayLike, discount_factor: ArrayLike | None = None, *, horizon: ArrayLike | None = None
) -> Any:
    """Of an arm that pays 1 or 0, with a Beta(a, b) prior on its chance. Good to 1e-6."""
    a, b = positive("a", a), positive("b", b)
    common_shape(a, b)
    return _for_counts(a, a + b, _factor(discount_factor, horizon), poisson=False)


def gamma_poisson(
    shape: ArrayLike,
    rate: ArrayLike,
    discount_factor: ArrayLike | None = None,
    *,
    horizon: ArrayLike | None = None,
) -> Any:
    """Of an arm that pays a Poisson count, with a Gamma(shape, rate) prior on its mean."""
    shape, rate = positive("shape", shape), positive("rate", rate)
    return _for_counts(shape, rate, _factor(discount_factor, horizon), poisson=True)


def normal(
    mean: ArrayLike,
    variance: ArrayLike,
    noise_var: ArrayLike,
    discount_factor: ArrayLike | None = None,
    *,
    horizon: ArrayLike | None = None,
) -> Any:
    """Of an arm with normal payoffs of variance `noise_var`, and a normal prior on their mean."""
    m, P, R = finite("mean", mean), non_negative("variance", variance), non_negative("noise_var", noise_var)
    common_shape(m, P, R, delta := _factor(discount_factor, horizon))
    P, R, delta = np.broadcast_arrays(P, R, delta)
    n = np.clip(R / np.where(P > 0, P, 1.0), 1e-12, 1e12)
    bonus = np.zeros(n.shape)
    # One backward pass serves every precision that is a whole number of pulls from the first.
    while (left := (bonus == 0) & (P > 0) & (delta > 0)).any():
        first, factor = n[left].min(), delta[left][n[left].argmin()]
        pulls = np.rint(n - first)
        served = left & (delta == factor) & (np.abs(n - first - pulls) <= 1e-12 * n) & (pulls < 5000)
        bonus[served] = _normal_bonuses(first, int(pulls[served].max()), factor)[pulls[served].astype(int)]
    return (m + np.sqrt(P) * bonus)[()]


@lru_cache(64)
def _normal_bonuses(first: float, pulls: int, delta: float) -> Any:
    """The index's lead over the mean, in posterior standard deviations, now and after each pull."""
    rate = -math.log(delta)
    later = strides(first + pulls, first + pulls + 4.5 / rate + 12, rate, 0.004)
    walk = solve_walk(np.r_[first + np.arange(pulls), later], rate, 1.0, detail=False)
    return (-walk.lower * np.sqrt(walk.n))[: pulls + 1]


def _factor(discount_factor: ArrayLike | None, horizon: ArrayLike | None) -> Any:
    if horizon is not None and discount_factor is None:
        pulls = positive("horizon", horizon)
        if np.any(pulls > _LONGEST):
            raise ModelError(f"horizon must be at most {_LONGEST:g} pulls, but is {np.max(pulls):g}.")
        return np.exp(-1 / pulls)
    if discount_factor is None or horizon is not None:
        raise ModelError("Give exactly one of discount_factor, such as 0.99, and horizon, such as 100 pulls.")
    delta = non_negative("discount_factor", discount_factor)
    if np.any(delta > 1 - 1 / _LONGEST):
        raise ModelError(f"discount_factor must be from 0 up to 1, as in 0.99, but is {np.max(delta):g}.")
    return delta


def _arm_factor(discount_factor: float | None, horizon: float | None) -> float:
    name = "discount_factor" if horizon is None else "horizon"
    return one(non_negative, name, _factor(discount_factor, horizon))


def _for_counts(a: Any, b: Any, delta: Any, poisson: bool) -> Any:
    shape = common_shape(a, b, delta)
    a, b, delta = (readonly(np.broadcast_to(x, shape).ravel()) for x in (a, b, delta))
    horizon, mean = 7 / (1 - delta) + 12, (a + 3 * np.sqrt(a) + 3) / b if poisson else 0.25
    outcomes = 14 * np.sqrt(mean) + 8 if poisson else 2
    work = np.max(horizon * 6 * np.sqrt(mean * (b + horizon)) * outcomes, initial=1)
    if work > MOST_WORK:
        raise ModelError(
            f"With discount_factor={delta.max():.10g} (a horizon of {1 / (1 - delta.max()):.0f}) and these "
            "counts, the exact index takes too long. "
            "At that scale gittins.normal, with the same mean and variances, is close."
        )
    out = np.empty(len(a))

    def fill(i: int, k: int) -> None:
        count_indices(a[i:k], b[i:k], delta[i:k], poisson, out[i:k])

    in_chunks(fill, len(a), int(5e6 / work), "Indices")
    return out.reshape(shape)[()]


@lru_cache(1 << 16)
def _count_index(a: float, b: float, delta: float, poisson: bool) -> float:
    return float(_for_counts(a, b, delta, poisson))


class BetaArm:
    """A running Beta(a, b) belief for a `Policy`. Payoffs are 0 or 1."""

    def __init__(
        self,
        a: float = 1,
        b: float = 1,
        *,
        discount_factor: float | None = None,
        horizon: float | None = None,
    ) -> None:
        self.a, self.b = positive("a", a), positive("b", b)
        self.discount_factor = _arm_factor(discount_factor, horizon)
        self.index = _count_index(self.a, self.a + self.b, self.discount_factor, False)

    def update(self, payoff: float) -> float:
        if payoff not in (0, 1):
            raise DataError(f"A Beta arm's payoff must be 0 or 1, but is {payoff!r}.")
        self.a, self.b = self.a + payoff, self.b + 1 - payoff
        self.index = _count_index(self.a, self.a + self.b, self.discount_factor, False)
        return self.index


class GammaPoissonArm:
    """A running Gamma(shape, rate) belief for a `Policy`. Payoffs are counts."""

    def __init__(
        self,
        shape: float = 1,
        rate: float = 1,
        *,
        discount_factor: float | None = None,
        horizon: float | None = None,
    ) -> None:
        self.shape, self.rate = positive("shape", shape), positive("rate", rate)
        self.discount_factor = _arm_factor(discount_factor, horizon)
        self.index = _count_index(self.shape, self.rate, self.discount_factor, True)

    def update(self, payoff: float) -> float:
        if not (payoff >= 0 and payoff % 1 == 0):
            raise DataError(f"A Poisson arm's payoff must be a count, but is {payoff!r}.")
        self.index = _count_index(self.shape + payoff, self.rate + 1, self.discount_factor, True)
        self.shape, self.rate = self.shape + payoff, self.rate + 1
        return self.index


class NormalArm:
    """A running normal belief for a `Policy`."""

    _BLOCK = 500  # pulls whose bonuses are worked out together

    def __init__(
        self,
        mean: float = 0,
        variance: float = 1,
        noise_var: float = 1,
        *,
        discount_factor: float | None = None,
        horizon: float | None = None,
    ) -> None:
        self.mean, self.noise_var = finite("mean", mean), positive("noise_var", noise_var)
        self._first, self._pulls = self.noise_var / positive("variance", variance), 0
        self.discount_factor = positive("discount_factor", _arm_factor(discount_factor, horizon))
        self.index = self._index()

    @property
    def variance(self) -> float:
        return self.noise_var / (self._first + self._pulls)

    def update(self, payoff: float) -> float:
        payoff = finite("A payoff", payoff)
        self._pulls += 1
        self.mean += (payoff - self.mean) / (self._first + self._pulls)
        self.index = self._index()
        return self.index

    def _index(self) -> float:
        at = self._pulls % self._BLOCK
        bonuses = _normal_bonuses(self._first + self._pulls - at, self._BLOCK, self.discount_factor)
        return self.mean + math.sqrt(self.variance) * float(bonuses[at])
