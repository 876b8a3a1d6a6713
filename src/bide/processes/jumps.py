"""The parts that a Lévy measure nu is a sum of."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bide._checks import Floats

_SMALL_JUMPS = 30  # a step's jumps of a tempered stable law that are drawn one by one
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)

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
            np.add.at(increments, arrivals(self.rate * dt, len(increments), rng), self.size)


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
        cuts = np.r_[cuts, getattr(self.law, "cuts", ())]  # a `Density` knows its own corners
        # A density may be infinite at an end, so no point may round onto one.
        apart = (np.abs(cuts[:, None] - ends) > LEAST_CELL * np.abs(ends)).all(axis=1)
        return np.unique(np.r_[cuts[apart & np.isfinite(cuts)], ends])

    def add_to(self, increments: Floats, dt: float, rng: np.random.Generator) -> None:
        pieces = math.ceil(self.rate * dt / 10)
        for _ in range(pieces):
            at = arrivals(self.rate * dt / pieces, len(increments), rng)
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
        _add_endless(self, self.side * np.geomspace(40, 1e-12, 6000) / self.decay, increments, dt, rng)


class Shaped(NamedTuple):
    """Infinitely many jumps on one side, with any density that nears intensity / |h|^(1 + stability) at 0."""

    intensity: float
    law: Any  # a `Density`
    stability: float
    side: int

    @property
    def tempered(self) -> Tempered:
        """A part with the same smallest jumps. What is left is mild enough to integrate."""
        return Tempered(self.intensity, 1 / self.law.scale, self.stability, self.side)

    def moment(self, power: int) -> Any:
        """As for `Tempered`, a mean that diverges is continued."""
        if power == 2 and self.law.wild:
            return math.inf
        h, excess = self._excess()
        return self.tempered.moment(power) + excess @ h**power + self._below(power)

    def exponent(self, u: Any) -> Any:
        h, excess = self._excess(16)
        rest = np.expm1(1j * np.multiply.outer(u, h)) @ excess + 1j * u * self._below(1)
        return self.tempered.exponent(u) + rest

    def _excess(self, fineness: int = 1) -> tuple[Floats, Floats]:
        """Sizes, and their rates over those of `tempered`."""
        edges = np.union1d(self.edges(), self.tempered.edges())
        edges = np.union1d(edges, self._ladder())
        parts = np.arange((len(edges) - 1) * fineness + 1) / fineness
        h, weight = gauss_nodes(np.interp(parts, np.arange(len(edges)), edges))
        return h, weight * (np.exp(self.log_density(h)) - np.exp(self.tempered.log_density(h)))

    def _gap(self, h: Floats) -> Floats:
        """The excess as a share of the density."""
        return np.expm1(self.log_density(h) - self.tempered.log_density(h))

    def _ladder(self) -> Floats:
        """Cuts from the least edge towards zero, for as long as the excess stands clear of rounding error."""
        h = self.side * np.abs(self.tempered.edges()).min() * 0.5 ** np.arange(120)
        return h[: 1 + np.cumprod(np.abs(self._gap(h[1:])) > 1e-6).sum()]

    def _below(self, power: int) -> float:
        """The excess's moment below the least cut, where it is a power of the size."""
        h = self._ladder()[-1] * np.array([1.0, 16.0])
        gap = self._gap(h)
        if abs(gap[0]) < 1e-12 or gap[1] / gap[0] <= 1:
            return 0.0
        order = math.log(gap[1] / gap[0], 16) + power - self.stability
        excess = gap[0] * math.exp(self.tempered.log_density(h)[0])
        return float(excess * h[0] ** power * abs(h[0]) / order)

    def log_density(self, h: Floats) -> Floats:
        return self.law.log_rate(h)

    def edges(self) -> Floats:
        return self.law.cuts

    def add_to(self, increments: Floats, dt: float, rng: np.random.Generator) -> None:
        cuts = np.sort(np.abs(self.edges()))
        edges = np.union1d(cuts, np.geomspace(cuts[0], cuts[-1], 6000))
        _add_endless(self, self.side * edges[::-1], increments, dt, rng)


Endless: TypeAlias = Tempered | Shaped
Jumps: TypeAlias = Atom | Spread | Endless


def _add_endless(
    part: Endless, edges: Floats, increments: Floats, dt: float, rng: np.random.Generator
) -> None:
    """The largest jumps from the cells between these edges, largest first, and the rest as one normal."""
    h = part.side * np.sqrt(edges[1:] * edges[:-1])
    mass = np.exp(part.log_density(h)) * np.abs(np.diff(edges)) * dt
    large = np.cumsum(mass) <= _SMALL_JUMPS
    # With no finite variance to take the large jumps' from, the small ones' is added up.
    left = part.moment(2) * dt - mass[large] @ h[large] ** 2
    left = max(left, 0.0) if math.isfinite(left) else mass[~large] @ h[~large] ** 2
    h, mass = h[large], mass[large]
    at = arrivals(mass.sum(), len(increments), rng)
    np.add.at(increments, at, rng.choice(h, len(at), p=mass / mass.sum()))
    increments += rng.normal(part.moment(1) * dt - mass @ h, math.sqrt(left), len(increments))


def mean_error(part: Jumps) -> float:
    """How far off its mean may be: by rounding, or by quadrature for a density that is a function."""
    if isinstance(part, Shaped):
        return 1e-7 * (abs(part.moment(1)) + part.intensity * part.law.scale ** (1 - part.stability))
    return (1e-9 if isinstance(part, Spread) and hasattr(part.law, "cuts") else 1e-14) * abs(part.moment(1))


def gauss_nodes(edges: Floats) -> tuple[Floats, Floats]:
    """Points and weights for an integral over the cells between these edges."""
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + _NODES)).ravel(), (half * _WEIGHTS).ravel()


def arrivals(mean: float, steps: int, rng: np.random.Generator) -> Any:
    """The step of each event of a Poisson process with this mean a step."""
    return rng.integers(steps, size=rng.poisson(mean * steps))
