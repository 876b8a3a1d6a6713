"""Monte Carlo of a Markov rule, with no time step.

A discounted payoff is the payoff rate at an independent Exp(r) time, so each path runs until such a time
or until the rule stops. It moves from jump to jump, and a Brownian bridge says whether it met a barrier
in between. Where the arm gets a share k of the time, that time comes at rate r/k, which is thinned.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, one, probability, readonly, whole
from bide._errors import ModelError
from bide._jit import kernel, step
from bide._threads import in_chunks
from bide.processes.evidence import Evidence
from bide.processes.pair import all_listed
from bide.processes.paths import entropy_of, generator
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.solved import Solved

MOST_EVENTS = 1e11
_SURE = 40.0  # log-odds from which a good arm never comes back
_FAR = 1e6  # a conclusive move


class Simulation(NamedTuple):
    """The payoff as a steady rate, to set beside `Bandit.value`."""

    mean: float
    standard_error: float
    paths: int


class _Rule(NamedTuple):
    """An allocation of k[i] up to log-odds edges[i], with the stops either side and the least k nearby."""

    edges: Floats
    k: Floats
    lower: Floats
    upper: Floats
    least: Floats


class _Law(NamedTuple):
    """How the log-odds move. Of each pair, the bad type's comes first."""

    j: Floats  # each kind of jump
    cumulative: Floats  # the pair of running totals of their rates
    trials: Floats  # a row for each: the pair of chances, then the moves on a win and on a loss
    s2: float
    rate_gap: float
    r: float
    D: float


def simulate(
    bandit: Solved,
    prior: float,
    paths: int,
    seed: int | None,
    rule: float | Callable[[float], float] | None,
    threads: int | None,
) -> Simulation:
    evidence, r, D = all_listed(bandit.evidence), bandit.discount, bandit.review
    prior = one(probability, "prior", prior)
    paths = whole("paths", paths, 2)
    entropy = entropy_of(seed)
    if evidence.instant:
        evidence = Evidence(only_good=1e12 * r, only_bad=1e12 * r)
    fading = r - float(evidence.psi(0.5)) / _SURE
    if evidence.dense:  # the smallest jumps become Brownian noise
        order = np.argsort(-np.abs(evidence.j))
        too_many = np.cumsum(evidence.nu0[order]) > 300 * fading
        evidence = evidence.folded(np.abs(evidence.j[order][too_many]).max(initial=1e-4))
    j = np.r_[evidence.j, _FAR, -_FAR]
    if_good = np.r_[evidence.nu0 * np.exp(evidence.j), evidence.only_good, 0]
    rates = np.array([np.r_[evidence.nu0, 0, evidence.only_bad], if_good])
    events = 1 + (rates[:, :-2].sum(axis=1).max() + (1 / D if D else 0)) / fading
    if events * paths > MOST_EVENTS:
        raise ModelError(
            f"{paths:,} paths would take about {events * paths:.0e} events, over the limit of "
            f"{MOST_EVENTS:.0e}."
        )
    trials = [[p0, p1, _move(p1, p0), _move(1 - p1, 1 - p0)] for p1, p0 in evidence.trials]
    tables = readonly(j), readonly(rates.cumsum(axis=1)), readonly(trials).reshape(-1, 4)
    law = _Law(*tables, evidence.s2, evidence.rate_gap, r, D)
    table = _tabulate(bandit.cutoff if rule is None else rule)
    gains = readonly([bandit.rates[1] - bandit.safe, bandit.rates[0] - bandit.safe])
    start = float(np.clip(log_odds_of(prior), -_FAR, _FAR))
    sums = in_chunks(
        lambda a, b: _paths(generator(entropy, a), b - a, prior, start, gains, table, law),
        paths,
        int(min(max(2e6 / events, 1), 25_000)),
        "Simulating",
        threads and whole("threads", threads),
    )
    mean, square = np.sum(sums, axis=0) / paths
    return Simulation(float(bandit.safe + mean), math.sqrt(max(square - mean**2, 0) / (paths - 1)), paths)


def _move(good: float, bad: float) -> float:
    return math.log(good / bad) if good and bad else _FAR if good else -_FAR


def _tabulate(rule: float | Callable[[float], float]) -> _Rule:
    if callable(rule):
        allocation = np.vectorize(lambda x: probability("The rule's allocation", rule(float(belief_of(x)))))
        x = np.r_[-_FAR, np.linspace(-30, 30, 6001), _FAR]
        k = allocation(x)
        changes = np.flatnonzero(k[1:] != k[:-1])
        edges = np.clip((x[changes] + x[changes + 1]) / 2, -_SURE + 1, _SURE - 1)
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
        edges = np.array([np.clip(log_odds_of(probability("rule", rule)), -_FAR / 2, 2 * _FAR)])
        k = np.array([0.0, 1.0])
    left, right = np.r_[-np.inf, edges], np.r_[edges, np.inf]
    lower = np.maximum.accumulate(np.where(k == 0, right, -np.inf))
    upper = np.minimum.accumulate(np.where(k == 0, left, np.inf)[::-1])[::-1]
    nearby = zip(np.searchsorted(right, left - 1), np.searchsorted(left, right + 1), strict=True)
    least = [np.where(k[a:b] > 0, k[a:b], 1).min() for a, b in nearby]
    return _Rule._make(map(readonly, (right, k, lower, upper, least)))


@step
def _place(edges: Floats, x: float) -> int:
    """The first edge at or above x."""
    low, high = 0, len(edges) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[middle] < x else (low, middle)
    return low


@kernel.without_allocation
def _paths(
    rng: np.random.Generator, count: int, prior: float, start: float, gains: Floats, rule: _Rule, law: _Law
) -> tuple[float, float]:
    """The sum of the paths' gains over the safe payoff, and of their squares."""
    edges, ks, lower, upper, least = rule
    j, cumulative, trials, s2, rate_gap, r, D = law
    total = squares = 0.0
    for _ in range(count):
        good = int(rng.random() < prior)
        sums, x, k = cumulative[good], start, 0.0
        rate, drift = sums[-1], (good - 0.5) * s2 - rate_gap
        reviews = rng.standard_exponential() / (r * D) if D else 0.0
        while True:
            i = _place(edges, x)
            k = ks[i]
            settled = abs(x) > _FAR / 2 or (good and x > _SURE and i == len(ks) - 1)
            if k == 0 or settled or (D and reviews < 1):
                break
            if D:
                reviews -= 1
                if k == 1 or rng.random() < k:
                    x += drift * D + (math.sqrt(s2 * D) * rng.standard_normal() if s2 else 0.0)
                    wait = rng.standard_exponential() / rate if rate else math.inf
                    while wait < D and abs(x) < _FAR / 2:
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
