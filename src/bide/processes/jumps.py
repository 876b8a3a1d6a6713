"""The parts that a Lévy measure nu is a sum of."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bide._checks import Floats

_SMALL_JUMPS = 30  # a step's jumps of a tempered stable law that are drawn one by one

LEAST_CELL = 1e-13  # of its distance from zero; in a narrower one, Gauss's points round onto an edge


class Atom(NamedTuple):
    """Jumps of one size."""

    rate: Any
    size: Any

    def moment(self, power: int) -> Any:
        """Int h^power nu(dh)."""
        return self.rate * self.size**power

    def exponent(self, u: Any) -> Any:
        """Int (exp(iuh) - 1) nu(dh)."""
        return self.rate * np.expm1(1j * u * self.size)

    def add_to(self, increments: Floats, dt: float, rng: np.random.Generator) -> None:
        if self.rate * dt > 0.3:
            increments += self.size * rng.poisson(self.rate * dt, len(increments))
        else:
            np.add.at(increments, _arrivals(self.rate * dt, len(increments), rng), self.size)


class Spread(NamedTuple):
    """Jumps whose sizes follow a continuous SciPy distribution."""

    rate: Any
    law: Any

    def moment(self, power: int) -> Any:
        return self.rate * (self.law.mean() if power == 1 else self.law.var() + self.law.mean() ** 2)

    def exponent(self, u: Any) -> Any:
        h, weight = gauss_nodes(self.edges(16))
        return self.rate * (np.expm1(1j * np.multiply.outer(u, h)) @ (weight * self.law.pdf(h)))

    def log_density(self, h: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.log(self.rate) + self.law.logpdf(h)

    def edges(self, fineness: int = 1) -> Floats:
        """Cuts between which the density is smooth enough for Gauss's rule."""
        tails = 1 / (1 + np.exp(np.r_[np.arange(0, 6, 0.2 / fineness), np.arange(6, 35, 1 / fineness)]))
        cuts, ends = np.r_[self.law.ppf(tails), self.law.isf(tails)], np.array(self.law.support())
        ends = ends[np.isfinite(ends)]
        # A density may be infinite at an end, so no point may round onto one.
        apart = (np.abs(cuts[:, None] - ends) > LEAST_CELL * np.abs(ends)).all(axis=1)
        return np.unique(np.r_[cuts[apart & np.isfinite(cuts)], ends])

    def add_to(self, increments: Floats, dt: float, rng: np.random.Generator) -> None:
        pieces = math.ceil(self.rate * dt / 10)
        for _ in range(pieces):
            at = _arrivals(self.rate * dt / pieces, len(increments), rng)
            np.add.at(increments, at, self.law.rvs(len(at), random_state=rng))


class Tempered(NamedTuple):
    """Infinitely many jumps on one side of zero: nu(dh) = intensity exp(-decay |h|) / |h|^(1 + stability)."""

    intensity: Any
    decay: Any
    stability: float
    side: int

    def moment(self, power: int) -> Any:
        """From stability 1 on the mean diverges. Its continuation stands in, and the drift offsets it."""
        if power == self.stability:
            return -self.side * self.intensity * np.log(self.decay)
        scale = self.side**power * self.intensity * math.gamma(power - self.stability)
        return scale * self.decay ** (self.stability - power)

    def exponent(self, u: Any) -> Any:
        return 1j * u * self.moment(1) + self.curved(-1j * u * self.side / self.decay)

    def curved(self, z: Any) -> Any:
        """Int (exp(-z decay |h|) - 1 + z decay |h|) nu(dh), without cancellation near z = 0."""
        a, z = self.stability, np.asarray(z)
        near = np.abs(z) < 0.02
        small, series = np.where(near, z, 0), np.ones_like(z)
        for k in range(11, 1, -1):
            series = 1 + small * (a - k) / (k + 1) * series
        log = np.log(1 + z)
        if a in (0, 1):
            closed = z - log if a == 0 else (1 + z) * log - z
        else:
            closed = (np.expm1(a * log) - a * z) / (a * (a - 1))
        scale = self.intensity * math.gamma(2 - a) * self.decay**a
        return scale * np.where(near, small * small / 2 * series, closed)

    def log_density(self, h: Floats) -> Floats:
        size = np.where(h * self.side > 0, np.abs(h), np.nan)
        log = math.log(self.intensity) - self.decay * size - (1 + self.stability) * np.log(size)
        return np.nan_to_num(log, nan=-np.inf)

    def edges(self) -> Floats:
        return np.sort(self.side * np.r_[np.geomspace(1e-8, 0.5, 30), np.geomspace(0.6, 45, 30)] / self.decay)

    def add_to(self, increments: Floats, dt: float, rng: np.random.Generator) -> None:
        """Exact for a gamma process. Otherwise the smallest jumps are one normal with their moments."""
        if self.stability == 0:
            increments += self.side * rng.gamma(self.intensity * dt, 1 / self.decay, len(increments))
            return
        edges = self.side * np.geomspace(40, 1e-12, 6000) / self.decay
        h = self.side * np.sqrt(edges[1:] * edges[:-1])
        mass = np.exp(self.log_density(h)) * np.abs(np.diff(edges)) * dt
        large = np.cumsum(mass) <= _SMALL_JUMPS
        h, mass = h[large], mass[large]
        at = _arrivals(mass.sum(), len(increments), rng)
        np.add.at(increments, at, rng.choice(h, len(at), p=mass / mass.sum()))
        left = max(self.moment(2) * dt - mass @ h**2, 0.0)
        increments += rng.normal(self.moment(1) * dt - mass @ h, math.sqrt(left), len(increments))


Jumps: TypeAlias = Atom | Spread | Tempered


def gauss_nodes(edges: Floats) -> tuple[Floats, Floats]:
    """Points and weights for an integral over the cells between these edges."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def _arrivals(mean: float, steps: int, rng: np.random.Generator) -> Any:
    """The step of each event of a Poisson process with this mean a step."""
    return rng.integers(steps, size=rng.poisson(mean * steps))
