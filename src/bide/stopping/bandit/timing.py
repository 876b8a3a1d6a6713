"""Simulated stopping times, with no horizon.

A good arm's belief drifts away from the cut-off, so running it would never show that it never stops. It is
run as a bad arm, which does stop, and that path is kept with its likelihood ratio as the chance
(Wald's identity). The same goes for a bad arm under a rule that stops only at high beliefs.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, probability, readonly
from bide._errors import ModelError
from bide._threads import in_chunks
from bide.processes.looks import FAR, Sightings, log_ratio
from bide.processes.pair import Evidence, all_listed
from bide.processes.paths import generator
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.solved import Solved

SURE = 40.0  # log-odds from which a good arm never comes back

MOST_LOOKS = 2e9  # events that are drawn with NumPy: some minutes' work

_BATCH = 20_000  # numbers, enough to hide the cost of a call

MOST_TIMES = 100_000_000

_CHUNK = 25_000
_ROUND = 500  # a round of NumPy calls takes as long as so many events
_STREAM = 1 << 40  # apart from the payoff's streams


# A rule, and the law of the log-odds, as the plain arrays that simulations run on.


class OddsRule(NamedTuple):
    """An allocation of k[i] up to log-odds edges[i], with the stops either side and the least k nearby."""

    edges: Floats
    k: Floats
    lower: Floats
    upper: Floats
    least: Floats

    def at(self, x: Floats) -> Floats:
        """The allocation at these log-odds."""
        return self.k[np.searchsorted(self.edges, x)]


class OddsLaw(NamedTuple):
    """How the log-odds move. Of each pair, the bad type's comes first."""

    j: Floats  # each kind of jump
    cumulative: Floats  # the pair of running totals of their rates
    trials: Floats  # a row for each: the pair of chances, then the moves on a win and on a loss
    s2: float
    rate_gap: float
    r: float
    D: float
    events: float  # about how many a discounted path takes


def tabulate(rule: float | Callable[[float], float]) -> OddsRule:
    if callable(rule):
        allocation = np.vectorize(lambda x: probability("The rule's allocation", rule(float(belief_of(x)))))
        x = np.r_[-FAR, np.linspace(-30, 30, 6001), FAR]
        k = allocation(x)
        changes = np.flatnonzero(k[1:] != k[:-1])
        edges = np.clip((x[changes] + x[changes + 1]) / 2, -SURE + 1, SURE - 1)
        for n, i in enumerate(changes):
            low, high = x[i], x[i + 1]
            sharp = not k[i] * k[i + 1] or abs(k[i] - k[i + 1]) > 0.02
            if sharp and high - low < 1:  # a real step: find it
                for _ in range(30):
                    edges[n] = (low + high) / 2
                    here = allocation(edges[n])
                    before = abs(here - k[i]) < abs(here - k[i + 1])
                    low, high = (edges[n], high) if before else (low, edges[n])
        k = k[np.r_[changes, -1]]
    else:
        edges = np.array([np.clip(log_odds_of(probability("rule", rule)), -FAR / 2, 2 * FAR)])
        k = np.array([0.0, 1.0])
    left, right = np.r_[-np.inf, edges], np.r_[edges, np.inf]
    lower = np.maximum.accumulate(np.where(k == 0, right, -np.inf))
    upper = np.minimum.accumulate(np.where(k == 0, left, np.inf)[::-1])[::-1]
    nearby = zip(np.searchsorted(right, left - 1), np.searchsorted(left, right + 1), strict=True)
    least = [np.where(k[a:b] > 0, k[a:b], 1).min() for a, b in nearby]
    return OddsRule._make(map(readonly, (right, k, lower, upper, least)))


# What a bandit's simulated payoffs, stopping times and histories share.


class Scenario(NamedTuple):
    """What to simulate, and from which seed."""

    bandit: Solved
    prior: float
    rule: OddsRule
    entropy: int
    threads: int | None

    @property
    def start(self) -> float:
        return float(np.clip(log_odds_of(self.prior), -FAR, FAR))

    @property
    def sees(self) -> str:
        return self.bandit.sees if self.bandit.review else "path"

    def looks(self, length: float) -> Sightings:
        return Sightings(self.bandit.good, self.bandit.bad, length, self.sees)

    def law(self) -> OddsLaw:
        evidence, r, D = all_listed(self.bandit.evidence), self.bandit.discount, self.bandit.review
        if evidence.instant:
            evidence = Evidence(only_good=1e12 * r, only_bad=1e12 * r)
        fading = r - float(evidence.psi(0.5)) / SURE
        if evidence.dense:  # the smallest jumps become Brownian noise
            order = np.argsort(-np.abs(evidence.j))
            too_many = np.cumsum(evidence.nu0[order]) > 300 * fading
            evidence = evidence.folded(np.abs(evidence.j[order][too_many]).max(initial=1e-4))
        j = np.r_[evidence.j, FAR, -FAR]
        if_good = np.r_[evidence.nu0 * np.exp(evidence.j), evidence.only_good, 0]
        rates = np.array([np.r_[evidence.nu0, 0, evidence.only_bad], if_good])
        events = 1 + (rates[:, :-2].sum(axis=1).max() + (1 / D if D else 0)) / fading
        trials = [np.r_[p0, p1, log_ratio(p1, p0), log_ratio(1 - p1, 1 - p0)] for p1, p0 in evidence.trials]
        tables = readonly(j), readonly(rates.cumsum(axis=1)), readonly(trials).reshape(-1, 4)
        return OddsLaw(*tables, evidence.s2, evidence.rate_gap, r, D, float(events))


class Reviews:
    """One type's moves of the log-odds, drawn ahead, so that the last few paths are cheap too."""

    def __init__(self, looks: Sightings, rng: np.random.Generator, good: bool) -> None:
        self._draw, self._ready = partial(looks.draw, rng, good), np.empty(0)
        self._batch = max(int(10 * _BATCH / max(looks.work, 10)), 1)

    def take(self, count: int) -> Floats:
        if count > len(self._ready):
            drawn = [self._draw(self._batch)[1] for _ in range(len(self._ready), count, self._batch)]
            self._ready = np.hstack([self._ready, *drawn])
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken


def stop_times(setting: Scenario, paths: int) -> tuple[Bools, Floats]:
    """Whether each arm is good, and when it is stopped."""
    if paths > MOST_TIMES:
        raise ModelError(f"Stopping times of {paths:,} paths are over the limit of {MOST_TIMES:,}.")
    bandit = setting.bandit
    mover = setting.looks(bandit.review) if bandit.review else setting.law()
    good, times = np.empty(paths, bool), np.empty(paths)

    def draw(a: int, b: int) -> None:
        rng = generator(setting.entropy, _STREAM + a)
        good[a:b] = rng.random(b - a) < setting.prior
        walk = _Paths(setting, mover, rng, MOST_LOOKS * (b - a) / paths)
        for kind in (False, True):
            times[a:b][good[a:b] == kind] = walk.to_stop(int((good[a:b] == kind).sum()), kind)

    in_chunks(draw, paths, _CHUNK, "Timing", setting.threads)
    if not bandit.review and bandit.evidence.instant:
        times[np.isfinite(times)] = 0
    good.flags.writeable = times.flags.writeable = False
    return good, times


def _reaching_the_ends(rule: OddsRule) -> OddsRule:
    """A function that changes only at certainty is tabulated as changing near `SURE`. Undo that."""

    def moved(x: Floats) -> Floats:
        return np.where(np.abs(x) == SURE - 1, np.sign(x) * FAR / 2, x)

    return rule._replace(edges=moved(rule.edges), lower=moved(rule.lower), upper=moved(rule.upper))


class _Paths:
    """Many paths' log-odds, moved together. A zone is a stretch of them in which the rule goes on."""

    def __init__(
        self, setting: Scenario, mover: Sightings | OddsLaw, rng: np.random.Generator, budget: float
    ) -> None:
        self._setting, self._rule, self._mover = setting, _reaching_the_ends(setting.rule), mover
        self._rng, self._budget = rng, budget
        self._reviews = [Reviews(mover, rng, good) for good in (False, True) if isinstance(mover, Sightings)]
        seen = setting.bandit.evidence
        self._silent = seen.silent
        rare = 1e-9 * seen.nu0.sum()  # below this, it is only the far tail of a density
        # Whether the bad and the good type can ever give themselves away.
        self._shows = [
            seen.only_bad > rare or any(p1 in (0, 1) for p1, _ in seen.trials),
            seen.only_good > rare or any(p0 in (0, 1) for _, p0 in seen.trials),
        ]
        if isinstance(mover, Sightings) and (seen.instant or seen.period):
            self._shows = [bool((np.abs(x.take(20_000)) > FAR / 2).any()) for x in self._reviews]
        elif seen.instant:
            self._shows = [True, True]

    def to_stop(self, count: int, good: bool) -> Floats:
        rule, x, time = self._rule, np.full(count, self._setting.start), np.zeros(count)
        while len(going := np.flatnonzero((rule.at(x) > 0) & np.isfinite(time))):
            place = np.searchsorted(rule.edges, x[going])
            lower, upper = rule.lower[place[0]], rule.upper[place[0]]
            rows = going[rule.lower[place] == lower]
            x[rows], spent = self._through_zone(x[rows], good, lower, upper)
            time[rows] += spent
        return time

    def _through_zone(self, x: Floats, good: bool, lower: float, upper: float) -> tuple[Floats, Floats]:
        """Where and when each path leaves the zone; at inf if it never does."""
        after, time = x.copy(), np.full(len(x), np.inf)
        ahead, behind = (upper, lower) if good else (lower, upper)
        moving = (np.abs(x) < FAR / 2) & (not self._silent)
        if abs(ahead) < FAR / 2 or (math.isfinite(ahead) and self._shows[good]):
            after[moving], time[moving] = self._leave(x[moving], good, lower, upper)
        else:
            # A move of d against the type has a likelihood ratio of exp(-d).
            allowed = self._rng.standard_exponential(len(x))
            moving &= np.abs(x - behind) <= allowed
            after[moving], time[moving] = self._leave(x[moving], not good, lower, upper)
            time[np.abs(after - x) > allowed] = np.inf
        return after, time

    def _leave(self, x: Floats, good: bool, lower: float, upper: float) -> tuple[Floats, Floats]:
        after, time, rows = x.copy(), np.zeros(len(x)), np.arange(len(x))
        rule, mover = self._rule, self._mover
        shares = rule.k[(rule.k > 0) & (rule.lower == lower)]
        while len(rows):
            k = rule.at(x)
            if isinstance(mover, Sightings):
                x = x + self._reviews[good].take(len(x))
                time[rows] += self._setting.bandit.review * (_waits(self._rng, k) if shares.min() < 1 else 1)
            else:
                x, k_after, dt = self._move(mover, x, good, (lower, upper), len(shares) > 1)
                time[rows] += dt * (1 / k + 1 / np.where(k_after > 0, k_after, k)) / 2
            after[rows] = x
            inside = (x > max(lower, -FAR / 2)) & (x <= min(upper, FAR / 2))
            self._spend(len(x) * (mover.work if isinstance(mover, Sightings) else 1) + _ROUND)
            x, rows = x[inside], rows[inside]
        return after, time

    def _spend(self, events: float) -> None:
        self._budget -= events
        if self._budget < 0:
            raise ModelError(
                f"These stopping times take over {MOST_LOOKS:.0e} events, which is the limit. Simulate fewer "
                "paths, or use error_rates."
            )

    def _move(
        self, law: OddsLaw, x: Floats, good: bool, zone: tuple[float, float], graded: bool
    ) -> tuple[Floats, Floats, Floats]:
        """To the next jump or barrier: the new log-odds, the allocation just before, and the arm's time."""
        rng, (lower, upper), s2, sums = self._rng, zone, law.s2, law.cumulative[int(good)]
        rate, drift = sums[-1], (good - 0.5) * s2 - law.rate_gap
        # Short enough to meet one barrier at most, and for a graded allocation to change little.
        room = min(upper - lower, 0.5 if graded else math.inf)
        with np.errstate(divide="ignore"):
            longest = min(np.divide(room**2, 49 * s2), np.divide(room, 3 * abs(drift)))
            wait = rng.standard_exponential(len(x)) / rate
        dt = np.minimum(wait, longest if rate or room < FAR / 4 else 4 / (abs(drift) + s2))
        y = x + drift * dt + np.sqrt(s2 * dt) * rng.standard_normal(len(x))
        low = (x - lower) * (y - lower) <= (upper - x) * (upper - y)
        barrier = np.where(low, lower, np.nextafter(upper, np.inf))
        met = 2 * (x - barrier) * (y - barrier) <= s2 * dt * rng.standard_exponential(len(x))
        dt[met] *= _share_before(rng, np.abs(x - barrier)[met], np.abs(y - barrier)[met], s2 * dt[met])
        y[met] = barrier[met]
        k, jumps = self._rule.at(y), ~met & (wait <= dt)
        y[jumps] += law.j[np.searchsorted(sums, rate * rng.random(jumps.sum()), side="right")]
        return y, k, dt


def _waits(rng: np.random.Generator, k: Floats) -> Floats:
    """An arm that gets each review with chance k waits a geometric number of them."""
    with np.errstate(divide="ignore"):
        return 1 + np.floor(rng.standard_exponential(len(k)) / -np.log1p(-k))


def _share_before(rng: np.random.Generator, before: Floats, after: Floats, variance: Floats) -> Floats:
    """When a Brownian bridge with its ends so far from a barrier first meets it, given that it does.

    The time before over the time after is inverse Gaussian.
    """
    odds = np.maximum(before, 1e-100) / np.maximum(after, 1e-100)
    if variance.any():
        odds = rng.wald(odds, np.maximum(before, 1e-50) ** 2 / np.maximum(variance, 1e-100))
    return odds / (1 + odds)
