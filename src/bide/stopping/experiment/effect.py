"""Stop, continue or adopt: a test against a control, with a normal prior on the effect."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, finite, non_negative, one, positive, whole
from bide._errors import ModelError
from bide._normal import normal_cdf
from bide.stopping.normal_walk import SAMPLES, Table, Walk, between, overshoot, solve_walk, strides

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_REVIEWS = 1e10  # in a horizon
_FINENESS = 0.01


class Outlook(NamedTuple):
    """At a posterior: the effects between which to go on, the value, and the reviews to a verdict."""

    lower: Any
    upper: Any
    value: Any
    reviews: Any


class Record(NamedTuple):
    """How the rule does over effects drawn from the prior, from a seeded simulation.

    Attributes:
        reviews: The mean number until a verdict; `median_reviews` is shorter, since close calls run long.
        adopts: The chance of adopting.
        adopts_harm: The chance of adopting, given that the effect is negative.
        drops_gain: The chance of stopping, given that the effect is positive.
    """

    reviews: float
    median_reviews: float
    adopts: float
    adopts_harm: float
    drops_gain: float


@dataclass(frozen=True, eq=False)
class ABTest:
    """The exact three-action rule. Payoffs are the effect, as a steady rate over the horizon.

    Attributes:
        lift: The prior standard deviation of the effect, whose prior mean is zero.
        noise_var: The variance of one review's estimate of the effect.
        horizon: In reviews: one over the discount rate.
        share: Of the traffic that gets the treatment while the test runs.
        ship_cost: Of adopting, as the effect that just pays for it: the cost over one horizon's stake.
        run_cost: Of testing, likewise: one review's cost over one review's stake.
        deadline: The review at which a verdict is forced.
    """

    lift: float
    noise_var: float
    horizon: float
    share: float = 0.5
    ship_cost: float = 0.0
    run_cost: float = 0.0
    deadline: float | None = None

    def __post_init__(self) -> None:
        for name in ("lift", "noise_var", "horizon", "share"):
            object.__setattr__(self, name, one(positive, name, getattr(self, name)))
        for name in ("ship_cost", "run_cost"):
            given = getattr(self, name)
            object.__setattr__(self, name, one(non_negative, name, 0.0 if given is None else given))
        if self.deadline is not None:
            object.__setattr__(self, "deadline", one(positive, "deadline", self.deadline))
        if not self.share < 1:
            raise ModelError(f"share must be between 0 and 1, but is {self.share:g}.")
        check_horizon(self.horizon)

    def outlook(self, reviews: float = 0, mean: ArrayLike = 0) -> Outlook:
        """After so many reviews, with this posterior mean of the effect."""
        walk, scale = self._walk(non_negative("reviews", reviews)), math.sqrt(self.noise_var)
        lower, upper, values = (x[0] * scale for x in (walk.lower, walk.upper, walk.value))
        net = np.asarray(finite("mean", mean)) - self.ship_cost
        value, to_go = (between(lower, upper, samples, net) for samples in (values, walk.reviews[0]))
        value = np.maximum(value, np.maximum(net, 0))
        return Outlook(lower + self.ship_cost, upper + self.ship_cost, value, to_go)

    def _walk(self, reviews: float) -> Walk:
        """From this review on, with unit noise. A cost of shipping only shifts it."""
        n, run = self.noise_var / self.lift**2 + reviews, self.run_cost / math.sqrt(self.noise_var)
        return _exact_walk(n, 1 / self.horizon, self.share, run, float(reviews_left(self.deadline, reviews)))

    def decision(self, reviews: float, mean: float) -> str:
        lower, upper, _, _ = self.outlook(reviews)
        return "stop" if mean <= lower else "adopt" if mean >= upper else "continue"

    @cached_property
    def value(self) -> float:
        """Of running the test, before any data."""
        return float(self.outlook().value)

    def edges(self, reviews: ArrayLike) -> tuple[Floats, Floats]:
        """The lower and upper edges after each number of reviews, to about 3 digits."""
        seen = np.asarray(non_negative("reviews", reviews))
        n = self.noise_var / self.lift**2 + seen
        if self.run_cost or self.deadline:
            # One walk serves two horizons, after which it nears its forced end and the next takes over.
            edges, first = np.zeros((2, *seen.shape)), seen - seen % math.ceil(2 * self.horizon)
            for k in np.unique(first):
                walk = self._walk(k)
                edges += (first == k) * np.array([np.interp(n, walk.n, x) for x in (walk.lower, walk.upper)])
            edges *= math.sqrt(self.noise_var) * (reviews_left(self.deadline, seen) > 0)
        else:
            edges = edges_at(n, self.noise_var / n, 1 / self.horizon, self.share)
        return edges[0] + self.ship_cost, edges[1] + self.ship_cost

    def record(self, paths: int = 20_000, seed: int = 0) -> Record:
        """The test's length and error rates."""
        rng, n0 = np.random.default_rng(seed), self.noise_var / self.lift**2
        last = n0 + min(math.ceil(30 * self.horizon), float(reviews_left(self.deadline, 0)))
        n = strides(n0, last, 1 / self.horizon, _FINENESS, exactly=bool(self.deadline))
        n = np.r_[n, n[-1] + 1]
        lower, upper = self.edges(np.rint(n - n0))
        spread = np.sqrt(self.noise_var * np.diff(n) / (n[:-1] * n[1:]))
        # Looking once in several reviews, the edges come in by the overshoot.
        inward = math.sqrt(self.noise_var) * overshoot(n[:-1], np.diff(n))
        m, ended, going = np.zeros(whole("paths", paths)), np.zeros(paths, int), np.arange(paths)
        for t in range(1, len(n) - 1):
            m[going] += spread[t - 1] * rng.standard_normal(len(going))
            ended[going] = t
            going = going[(lower[t] + inward[t] < m[going]) & (m[going] < upper[t] - inward[t])]
            if not len(going):
                break
        harmful = normal_cdf(-m * np.sqrt(n[ended] / self.noise_var))
        return record_of(n[ended] - n0, self.deadline, m > self.ship_cost, harmful)

    def plot(self, ax: "Axes | None" = None, relative: bool = False, flipped: bool = False) -> "Axes":
        """Draw the edges over the horizon: in percent if `relative`, and with less as better if `flipped`."""
        from bide.drawing.stopping import edges_ahead

        return edges_ahead(ax, self, relative, flipped)


def record_of(length: Floats, deadline: float | None, adopted: Any, harmful: Floats) -> Record:
    """From simulated tests, and the chance at each verdict that the effect is negative."""
    length = np.minimum(length, deadline or math.inf)  # one between reviews is a review too
    rates = 2 * np.mean(harmful * adopted), 2 * np.mean((1 - harmful) * ~adopted)
    return Record(*map(float, (length.mean(), np.median(length), adopted.mean(), *rates)))


def reviews_left(deadline: float | None, reviews: ArrayLike) -> Floats:
    """Until the first review at or after a deadline, allowing for rounding in the times."""
    return np.maximum(np.ceil((deadline or math.inf) - np.asarray(reviews) - 1e-6), 0)


def check_horizon(reviews: Any) -> None:
    if not np.all((reviews <= MOST_REVIEWS) & (reviews >= 0.02)):
        raise ModelError(
            f"The horizon holds {np.max(reviews):.3g} reviews, and must hold from 0.02 to "
            f"{MOST_REVIEWS:.0e}. Check that the horizon is in the time column's unit, or give one such as "
            "180d."
        )


def edges_at(n: Floats, P: Floats, rate: float, share: float) -> Floats:
    """The lower and upper edges at posterior variances P that are worth n reviews each."""
    return _table(rate, share).edges(n) * np.sqrt(P / (n + 1))


def values_at(n: Floats, P: Floats, rate: float, share: float) -> Floats:
    """Likewise the value of going on, in a row from edge to edge."""
    return _table(rate, share).values(n) * np.sqrt(P / (n + 1))[:, None]


@lru_cache(64)
def _exact_walk(n: float, rate: float, share: float, run: float, left: float) -> Walk:
    if not left:
        return Walk(np.array([n]), np.zeros(1), np.zeros(1), *np.zeros((2, 1, SAMPLES)))
    far = 7 / rate + 3
    return solve_walk(strides(n, n + min(left, far), rate, _FINENESS, left < far), rate, share, k=run)


@lru_cache(256)
def _table(rate: float, share: float) -> Table:
    top = 8 / rate + 40
    main = solve_walk(strides(1, top + 5 / rate, rate, 2 * _FINENESS), rate, share)
    # Few reviews' worth, where fractions count: a short run each, joined to a coarse version of the long one.
    coarse = np.r_[np.arange(13, 41), strides(41, 41 + 4 / rate, rate, 5 * _FINENESS)]
    runs = [np.r_[first + np.arange(12), coarse] for first in (*np.geomspace(1e-4, 0.5, 8), 0.75, 1.5)]
    runs += [strides(far, far + 3 / rate + 2, rate, 2 * _FINENESS) for far in (3 * top, 10 * top, 1e3 * top)]
    # Only the start of each such run is far enough from its forced end.
    parts = [[x[main.n <= top] for x in main], *([x[:1] for x in solve_walk(n, rate, share)] for n in runs)]
    n, lower, upper, value, _ = map(np.concatenate, zip(*parts, strict=True))
    return Table.of(n, lower, upper, value)
