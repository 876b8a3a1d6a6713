"""Monte Carlo of a Markov rule, with no time step.

A discounted payoff is the payoff rate at an independent Exp(r) time, so each path runs until such a time
or until the rule stops. It moves from jump to jump, and a Brownian bridge says whether it met a barrier
in between. Where the arm gets a share k of the time, that time comes at rate r/k, which is thinned.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bide._checks import Bools, Floats, one, positive, readonly, whole
from bide._errors import ModelError
from bide._jit import kernel, step
from bide._threads import in_chunks
from bide.processes.looks import FAR
from bide.processes.paths import generator
from bide.stopping.bandit.odds import belief_of
from bide.stopping.bandit.timing import MOST_LOOKS, SURE, OddsLaw, OddsRule, Reviews, Scenario, stop_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_STEPS = 1_000_000
MOST_POINTS = 50_000_000  # steps times paths, of which a few arrays are held

_BATCH = 1e6  # numbers that are drawn at once
_STREAM = 1 << 41  # apart from the payoff's and the stopping times'

MOST_EVENTS = 1e11


# Simulated payoffs and beliefs over time, under a rule.


@dataclass(frozen=True, eq=False, repr=False)
class Histories:
    """Simulated arms. Time runs down axis 0, with one arm a column.

    Attributes:
        times: From 0.
        payoff: The total so far, undiscounted. It grows at the safe rate once the arm is stopped.
        belief: In the good type.
        good: Each arm's type.
        stop_times: The first of the `times` at which the rule stops each arm, or inf if there is none.
    """

    times: Floats
    payoff: Floats
    belief: Floats
    good: Bools
    stop_times: Floats

    def plot(self, ax: "Axes | None" = None, show: str = "belief") -> "Axes":
        """Draw each arm's "belief" or "payoff", with a cross where it is stopped."""
        if show not in ("belief", "payoff"):
            raise ModelError(f'show must be "belief" or "payoff", not {show!r}.')
        from bide.drawing.stopping import arms_over_time

        shown = getattr(self, show)
        return arms_over_time(ax, self.times, shown, self.good, self.stop_times, show == "belief")

    def __repr__(self) -> str:
        stopped = np.isfinite(self.stop_times).sum()
        arms = f"{len(self.good)} arms, {self.good.sum()} good"
        return f"Histories({arms}; {stopped} stopped by {self.times[-1]:g})"


def histories(setting: Scenario, until: float | None, paths: int, steps: int | None) -> Histories:
    bandit, rule, paths = setting.bandit, setting.rule, whole("paths", paths)
    until = 1 / bandit.discount if until is None else one(positive, "until", until)
    if bandit.review and steps is not None:
        raise ModelError(f"Each step is one review of {bandit.review:g}. Leave out steps, and give until.")
    if bandit.review:
        steps, dt = math.ceil(until / bandit.review * (1 - 1e-12)), bandit.review
    else:
        steps = whole("steps", 1000 if steps is None else steps)
        dt = until / steps
    looks = setting.looks(dt)
    if steps > MOST_STEPS or steps * paths > MOST_POINTS or steps * paths * looks.work > MOST_LOOKS:
        raise ModelError(
            f"{steps:,} steps of {paths:,} paths is over the limit of {MOST_STEPS:,} steps, {MOST_POINTS:,} "
            f"points or {MOST_LOOKS:.0e} jumps. Ask for fewer paths, or an earlier until."
        )
    rng = generator(setting.entropy, _STREAM)
    good = rng.random(paths) < setting.prior
    payoff, x = np.zeros((steps + 1, paths)), np.full((steps + 1, paths), setting.start)
    batch = max(int(_BATCH / looks.work), 1)
    for kind in (False, True):
        cells = paths + np.flatnonzero(np.tile(good == kind, steps))
        for at in (cells[a : a + batch] for a in range(0, len(cells), batch)):
            payoff.flat[at], x.flat[at] = looks.draw(rng, kind, len(at))
    for n in range(steps):
        # A share of the time is the chance of getting the whole step.
        used = rng.random(paths) < rule.at(x[n])
        payoff[n + 1] = payoff[n] + np.where(used, payoff[n + 1], bandit.safe * dt)
        x[n + 1] = x[n] + np.where(used & (np.abs(x[n]) < FAR / 2), x[n + 1], 0.0)
    times, stopped = dt * np.arange(steps + 1), rule.at(x) == 0
    ends = np.where(stopped[-1], times[stopped.argmax(axis=0)], np.inf)
    return Histories(times, payoff, belief_of(x), good, ends)


class _Average(NamedTuple):
    mean: float
    standard_error: float
    paths: int


class Simulation(_Average):
    """A rule's payoff as a steady rate, to set beside `Bandit.value`: `mean`, `standard_error` and `paths`.

    Stopping times take longer than the payoff, so they are drawn when first read, from the same seed.
    """

    _setting: Scenario

    @property
    def stop_times(self) -> Floats:
        """When each of `paths` arms is stopped, or inf if it never is. Nothing is cut off at a horizon."""
        return self._stops[1]

    @property
    def good(self) -> Bools:
        """Whether the arm behind each of the `stop_times` is the good type."""
        return self._stops[0]

    @cached_property
    def _stops(self) -> tuple[Bools, Floats]:
        return stop_times(self._setting, self.paths)

    def sample(self, until: float | None = None, paths: int = 20, steps: int | None = None) -> Histories:
        """Some more arms' payoffs and beliefs over time.

        Args:
            until: By default one over the discount rate.
            steps: The rule acts at each review. With none, at so many even times: by default 1,000.
        """
        return histories(self._setting, until, paths, steps)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the beliefs of `sample()`."""
        return self.sample().plot(ax)


def simulate(setting: Scenario, paths: int) -> Simulation:
    bandit = setting.bandit
    gains = readonly([bandit.rates[1] - bandit.safe, bandit.rates[0] - bandit.safe])
    # What a review shows is a Lévy process's increment, unless some of the path is hidden.
    hidden = setting.sees == "totals" or (setting.sees == "jumps" and bandit.good.sigma != bandit.bad.sigma)
    sums = (_sums_by_review if hidden else _sums_by_event)(setting, paths, gains)
    mean, square = np.sum(sums, axis=0) / paths
    run = Simulation(float(bandit.safe + mean), math.sqrt(max(square - mean**2, 0) / (paths - 1)), paths)
    run._setting = setting
    return run


def _check_size(paths: int, events: float, most: float) -> None:
    if events * paths > most:
        raise ModelError(
            f"{paths:,} paths would take about {events * paths:.0e} events, over the limit of {most:.0e}."
        )


def _sums_by_event(setting: Scenario, paths: int, gains: Floats) -> list[tuple[float, float]]:
    law, prior, start, rule = setting.law(), setting.prior, setting.start, setting.rule
    _check_size(paths, law.events, MOST_EVENTS)

    def sums(a: int, b: int) -> tuple[float, float]:
        return _paths(generator(setting.entropy, a), b - a, prior, start, gains, rule, law)

    return in_chunks(sums, paths, int(min(2e6 / law.events, 25_000)), "Simulating", setting.threads)


def _sums_by_review(setting: Scenario, paths: int, gains: Floats) -> list[tuple[float, float]]:
    """From drawn payoffs and their likelihood, a review at a time."""
    bandit, prior, rule, entropy, threads = setting
    looks, ending = setting.looks(bandit.review), -math.expm1(-bandit.discount * bandit.review)
    _check_size(paths, looks.work / ending, MOST_LOOKS)

    def sums(a: int, b: int) -> tuple[float, float]:
        rng, found = generator(entropy, a), []
        goods = rng.binomial(b - a, prior)
        for good, count in ((False, b - a - goods), (True, goods)):
            reviews, x = Reviews(looks, rng, good), np.full(count, setting.start)
            while len(x):
                k = rule.at(x)
                settled = (np.abs(x) > FAR / 2) | (good & (x > max(SURE, rule.edges[:-1].max(initial=0))))
                over = (k == 0) | settled | (rng.random(len(x)) < ending)
                found.append(k[over] * gains[int(good)])
                x, k = x[~over], k[~over]
                x += reviews.take(len(x)) * (rng.random(len(x)) < k)
        gained = np.concatenate(found)
        return gained.sum(), np.square(gained).sum()

    return in_chunks(sums, paths, 10_000, "Simulating", threads)


@step
def _place(edges: Floats, x: float) -> int:
    """The first edge at or above x. Numba's `np.searchsorted` would slow a simulation by a fifth."""
    low, high = 0, len(edges) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[middle] < x else (low, middle)
    return low


@kernel.without_allocation
def _paths(
    rng: np.random.Generator,
    count: int,
    prior: float,
    start: float,
    gains: Floats,
    rule: OddsRule,
    law: OddsLaw,
) -> tuple[float, float]:
    """The sum of the paths' gains over the safe payoff, and of their squares."""
    edges, ks, lower, upper, least = rule
    j, cumulative, trials, s2, rate_gap, r, D, _ = law
    total = squares = 0.0
    for _ in range(count):
        good = int(rng.random() < prior)
        sums, x, k = cumulative[good], start, 0.0
        rate, drift = sums[-1], (good - 0.5) * s2 - rate_gap
        reviews = rng.standard_exponential() / (r * D) if D else 0.0
        while True:
            i = _place(edges, x)
            k = ks[i]
            settled = abs(x) > FAR / 2 or (good and x > SURE and i == len(ks) - 1)
            if k == 0 or settled or (D and reviews < 1):
                break
            if D:
                reviews -= 1
                if k == 1 or rng.random() < k:
                    x += drift * D + (math.sqrt(s2 * D) * rng.standard_normal() if s2 else 0.0)
                    wait = rng.standard_exponential() / rate if rate else math.inf
                    while wait < D and abs(x) < FAR / 2:
                        x += j[_place(sums, rate * rng.random())]
                        wait += rng.standard_exponential() / rate
                    for n in range(len(trials)):
                        wins = 0.0
                        for _ in range(int(D)):
                            wins += rng.random() < trials[n, good]
                        x += wins * trials[n, 2] + (D - wins) * trials[n, 3]
                continue
            ending, longest = r / least[i], math.inf
            # Short moves, so that `least` holds and one barrier is met at most.
            if len(ks) > 2 or upper[i] < math.inf:
                room = min(upper[i] - lower[i], 1.0)
                longest = min(room * room / (49 * s2), room / (3 * abs(drift)))
            wait = rng.standard_exponential() / (rate + ending)
            dt = min(wait, longest)
            y = x + drift * dt + (math.sqrt(s2 * dt) * rng.standard_normal() if s2 else 0.0)
            nearest = min((x - lower[i]) * (y - lower[i]), (upper[i] - x) * (upper[i] - y))
            near = nearest < 20 * s2 * dt
            if nearest <= 0 or (near and 2 * nearest < s2 * dt * rng.standard_exponential()):
                k = 0.0
                break
            x = y
            if wait <= longest:
                which = rng.random() * (rate + ending)
                k = ks[_place(edges, x)]
                if which < rate:
                    x += j[_place(sums, which)]
                elif (which - rate) * k <= r:
                    break
        total, squares = total + k * gains[good], squares + (k * gains[good]) ** 2
    return total, squares
