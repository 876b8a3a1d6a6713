"""Random stretches of a good or a bad type's payoff, with what each adds to the log-odds."""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints
from bide.processes.jumps import Endless, Spread, arrivals, gauss_nodes
from bide.processes.laws import Process
from bide.processes.likelihood import Likelihood
from bide.processes.pair import Densities, atoms, densities, log_density, shows_at_once

FAR = 1e6  # a conclusive move of the log-odds

_LISTED = 30  # of a stretch's infinitely many jumps, about so many are drawn one by one


class _JumpKinds(NamedTuple):
    """Kinds of jump. `rates` has a row for the bad type, then one for the good."""

    sizes: Floats
    rates: Floats

    def where(self, kept: np.ndarray) -> "_JumpKinds":
        return _JumpKinds(self.sizes[kept], self.rates[:, kept])


class Sightings:
    """Stretches of one length, as seen by someone who `sees` "path", "jumps" or "totals".

    Draws are exact, except that the smallest of infinitely many jumps are one normal with their moments.

    Attributes:
        work: About how many numbers one stretch takes.
    """

    def __init__(self, good: Process, bad: Process, length: float, sees: str) -> None:
        self._types, self._length = (bad, good), length
        self._likelihood = Likelihood(good, bad) if sees == "totals" else None
        # Within a stretch only the jumps show, unless the whole path does.
        shown = (good, bad) if sees == "path" else (Process(jumps=x.jumps) for x in (good, bad))
        self._instant = bool(shows_at_once(*shown))
        self._densities = [densities(x) for x in self._types]
        rates = [atoms(x) for x in self._types]
        sizes = sorted({*rates[0], *rates[1]})
        self._listed = _JumpKinds(np.array(sizes), np.array([[x.get(h, 0.0) for h in sizes] for x in rates]))
        self._small = self._listed.where(np.zeros(len(sizes), bool))
        self._spread = [[part for part in x if isinstance(part, Spread)] for x in self._densities]
        if any(isinstance(part, Endless) for x in self._densities for part in x):
            self._tabulate_densities()
        self._rates = self._listed.rates.sum(axis=1) + [sum(part.rate for part in x) for x in self._spread]
        one_by_one = np.minimum(self._listed.rates.sum(axis=1) * length, len(self._listed.sizes))
        self.work = 1 + float(one_by_one.max()) + length * sum(p.rate for x in self._spread for p in x)

    def _tabulate_densities(self) -> None:
        edges = np.unique(np.concatenate([part.edges() for x in self._densities for part in x]))
        h, weight = gauss_nodes(edges)
        h, weight = h[order := np.argsort(-np.abs(h))], weight[order]
        table = _JumpKinds(h, np.array([np.exp(log_density(x, h)) * weight for x in self._densities]))
        endless: Densities = [part for x in self._densities for part in x if isinstance(part, Endless)]
        least = min(np.abs(part.edges()).min() for part in endless)
        crowd = np.exp(log_density(endless, h)) * weight * self._length
        large = (np.cumsum(crowd) <= 2 * _LISTED) & (np.abs(h) > least)
        self._listed = _JumpKinds(*map(np.hstack, zip(self._listed, table.where(large), strict=True)))
        self._small = table.where(~large & (table.rates > 0).all(axis=0))
        self._spread = [[], []]

    def draw(self, rng: np.random.Generator, good: bool, count: int) -> tuple[Floats, Floats]:
        """The payoffs of so many stretches of one type, and their log-likelihood ratios."""
        process, length = self._types[good], self._length
        payoff = rng.normal(process.drift * length, process.sigma * math.sqrt(length), count)
        wins = [rng.binomial(round(length), p, count) for p in process.trials]
        if self._likelihood:
            for part in process.jumps:
                part.add_to(payoff, length, rng)
            payoff += sum(wins)
            return payoff, np.clip(self._likelihood.of_totals(length, payoff), -FAR, FAR)
        moves = self._between_jumps(payoff, good)
        for won, p0, p1 in zip(wins, *(x.trials for x in self._types), strict=True):
            moves += won * log_ratio(p1, p0) + (length - won) * log_ratio(1 - p1, 1 - p0)
            payoff += won
        self._add_jumps(rng, good, payoff, moves)
        if self._instant:
            moves[:] = FAR if good else -FAR
        return payoff, np.clip(moves, -FAR, FAR)

    def _between_jumps(self, change: Floats, good: bool) -> Floats:
        if not all(x.sigma for x in self._types):
            return np.full(len(change), (2 * good - 1) * FAR if shows_at_once(*self._types) else 0.0)
        z0, z1 = ((change - x.drift * self._length) / x.sigma for x in self._types)
        widths = math.log(self._types[0].sigma / self._types[1].sigma)
        return widths + (z0 - z1) * (z0 + z1) / (2 * self._length)

    def _add_jumps(self, rng: np.random.Generator, good: bool, payoff: Floats, moves: Floats) -> None:
        count, length, (sizes, rates) = len(payoff), self._length, self._listed
        means, j = rates[int(good)] * length, log_ratio(rates[1], rates[0])
        moves -= (self._rates[1] - self._rates[0]) * length

        def add(at: Ints, h: Floats, teaches: Floats) -> None:
            np.add.at(payoff, at, h)
            np.add.at(moves, at, teaches)

        if means.sum() > len(means):
            jumps = rng.poisson(means, (count, len(means)))
            payoff += jumps @ sizes
            moves += jumps @ j
        elif means.any():
            at = arrivals(means.sum(), count, rng)
            kinds = rng.choice(len(means), len(at), p=means / means.sum())
            add(at, sizes[kinds], j[kinds])
        for part in self._spread[good]:
            at = arrivals(part.rate * length, count, rng)
            h = part.law.rvs(len(at), random_state=rng)
            with np.errstate(invalid="ignore"):
                teaches = log_density(self._densities[1], h) - log_density(self._densities[0], h)
            add(at, h, np.nan_to_num(teaches, posinf=FAR, neginf=-FAR))
        if len(self._small.sizes):
            # The small jumps make up the moments that the listed ones leave.
            process, (h, (nu0, nu1)) = self._types[good], self._small
            mean, variance = (
                sum(part.moment(n) for part in process.jumps) * length - means @ sizes**n for n in (1, 2)
            )
            s2 = length * ((2 * (np.sqrt(nu1) - np.sqrt(nu0))) ** 2).sum()
            covariance = length * h @ (nu1 - nu0)
            noise = rng.normal(0, math.sqrt(s2), count)
            slope = covariance / s2 if s2 and not self._instant else 0.0
            moves += (good - 0.5) * s2 + noise
            payoff += slope * noise + rng.normal(mean, math.sqrt(max(variance - slope**2 * s2, 0)), count)


def log_ratio(good: Floats | float, bad: Floats | float) -> Floats:
    """Of two chances or rates; `FAR` where one is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.log(np.divide(good, bad)), posinf=FAR, neginf=-FAR)
