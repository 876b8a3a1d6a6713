"""A Lévy density that is given as a function: checked, cut into smooth cells, and made into parts."""

import math
from collections.abc import Callable
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide.processes.jumps import LEAST_CELL, Jumps, Shaped, Spread, Tempered, gauss_nodes

MOST_CELLS = 5_000

_OCTAVES = 100  # sizes from 2^-100 to 2^100 are searched
_PIECES = 32  # of a cell, in the rule that checks it: a peak as narrow as 1e-4 of its size is found
_LEAST = 1e-8  # of a typical size; as for a tempered part, endless jumps below it are Brownian noise
_NOTHING = 1e-17  # a share of an integral


def parts_of(function: Callable[[Any], Any], support: tuple[float, float]) -> tuple[Jumps, ...]:
    """One part for each side of zero that has jumps."""
    if np.shape(support) != (2,) or not support[0] < support[1]:
        raise ModelError(
            f"support must be a pair, (least, greatest), such as (0, math.inf), not {support!r}."
        )
    sides = (Density(function, support, side) for side in (1, -1))
    if not (parts := tuple(_part(law) for law in sides if len(law.cuts))):
        raise ModelError("The density is 0 at every size tried. If it is a narrow peak, give its support.")
    return parts


def _part(law: "Density") -> Jumps:
    if law.stability < 0:
        return Spread(law.rate, law)
    # A tempered stable density has closed forms.
    h = np.array([law.side * law.scale])
    log = math.log(law.intensity) - (1 + law.stability) * math.log(law.scale)
    decay = float(log - law.log_rate(h)[0]) / law.scale
    if 0 < decay < math.inf:
        known = Tempered(law.intensity, float(f"{decay:.13g}"), law.stability, law.side)
        h = gauss_nodes(np.union1d(law.cuts, known.edges()))[0]
        if np.allclose(law.log_rate(h), known.log_density(h), rtol=0, atol=1e-10):
            return known
    return Shaped(law.intensity, law, law.stability, law.side)


class Density:
    """One side of a Lévy density. With finitely many jumps, it answers as a frozen SciPy distribution does.

    Attributes:
        stability: With `intensity`, the power law that it nears at zero. Below 0 for finitely many jumps.
        cuts: Sizes between which it is smooth enough for Gauss's rule. Empty if it has no jumps.
        scale: A typical size.
        rate: Of the jumps between the cuts.
        wild: Whether their variance is infinite.
    """

    def __init__(self, function: Callable[[Any], Any], support: tuple[float, float], side: int) -> None:
        self._function, self.side, self.cuts = function, side, np.empty(0)
        self._least, self._most = sorted(max(side * float(end), 0.0) for end in support)
        if self._least == self._most:
            return
        self._find_reach()
        self.intensity, self.stability = self._near_zero()
        edges = self._span()
        if not len(edges):
            return
        edges = self._refined(edges)
        self.cuts = np.sort(side * edges)
        h, weight = gauss_nodes(edges)
        mass = self._at(h) * weight
        self.rate = float(mass.sum())
        self._moments = [float(mass @ (side * h) ** n) / self.rate for n in (1, 2)]
        self.dist = SimpleNamespace(name=f"density(typical size {side * self.scale:.6g}, {self.rate:.10g})")
        # For quantiles, the density is taken as flat within a sliver of each cell.
        self._slivers = np.unique(side * np.linspace(edges[:-1], edges[1:], 65))
        h, weight = gauss_nodes(self._slivers)
        self._chances = (self.pdf(h) * weight).reshape(-1, 8).sum(axis=1)

    def _raw(self, size: Floats) -> Floats:
        """The function at these distances from zero; NaN where it overflows."""

        def at_one(h: float) -> float:
            try:
                return float(self._function(h))
            except ArithmeticError:
                return math.nan
            except (TypeError, ValueError) as error:
                raise self._refusal(h, f"fails ({error})") from error

        inside, found = (size > self._least) & (size < self._most), np.zeros(size.shape)
        h = self.side * size[inside]
        with np.errstate(all="ignore"):
            try:
                found[inside] = self._function(h)
            except (TypeError, ValueError):  # it takes one number at a time
                found[inside] = [at_one(x) for x in h.tolist()]
        return found

    def _refusal(self, h: float, what: str) -> ModelError:
        return ModelError(
            f"The density {what} at size {h:g}, where it must be a number, 0 or more. If its formula holds "
            "only for some sizes, give them, as in support=(0, math.inf)."
        )

    def _find_reach(self) -> None:
        """Far out, a formula may give inf times 0. It ends there if it has died away by then."""
        size = 2.0 ** np.arange(-_OCTAVES, _OCTAVES, 1 / 8)
        values = self._raw(size)
        if (broken := np.flatnonzero(~np.isfinite(values))).size and broken[0]:
            weights = (values * size**2)[: broken[0]]
            if weights[-1] < _NOTHING * weights[-80:].max():
                self._most = size[broken[0] - 1]

    def _at(self, size: Floats) -> Floats:
        values = self._raw(size)
        if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
            at = np.argmin(np.abs(np.log(size[wrong])))
            raise self._refusal(self.side * size[wrong][at], f"is {values[wrong][at]:g}")
        return values

    def _near_zero(self) -> tuple[float, float]:
        self._at(np.array([1.0]))  # a formula that fails everywhere is refused at a size that one would know
        size = 2.0 ** np.array([-200, -175, -150])
        values = self._at(size)
        if not values.all():
            return 0.0, -1.0
        power, next_power = np.log2(values[:-1] / values[1:]) / 25 - 1
        if power < -0.05:
            return 0.0, -1.0
        if power < -1e-9 or power > 2 - 1e-9 or abs(power - next_power) > 1e-7:
            raise ModelError(
                f"Near 0 the density grows as |h|^{-1 - power:.6g}. It must settle to c / |h|^(1 + a) with a "
                "from 0 up to 2, or grow no faster than |h|^-0.95. Give terms of nearly equal powers to "
                "processes of their own, and add those."
            )
        # Types are told apart at once unless their powers are equal, so rounding error must not part them.
        simple = float(Fraction(power).limit_denominator(10_000))
        stability = simple if abs(simple - power) < 1e-10 else round(float(power), 12)
        return float(values[0] * size[0] ** (1 + (simple if stability == simple else power))), stability

    def _span(self) -> Floats:
        """Half octaves that hold all the jumps that matter. Also finds the scale and the tail's weight."""
        grid = 2.0 ** np.arange(-_OCTAVES, _OCTAVES + 0.5, 0.5)
        edges = np.unique(np.clip(grid, self._least, self._most))
        if len(edges) < 2:
            return np.empty(0)
        mass, size = self._checked(edges[:-1], edges[1:]), edges[1:]
        if not mass.any():
            return np.empty(0)
        second = mass * size**2
        self.wild = bool(size[-1] == grid[-1] and second[-1] > 1e-9 * second.sum())
        self.scale = 1.0 if self.wild else float(size[np.searchsorted(second.cumsum(), second.sum() / 2)])
        first = mass * size * (size >= self.scale)
        if size[-1] == grid[-1] and first[-1] > 1e-9 * first.sum():
            raise ModelError(
                "The density's large jumps have no mean, or too nearly none to integrate. It must fall "
                "faster than |h|^-2.3, or have a bounded support."
            )
        tail = first if self.wild else second
        last = np.flatnonzero(tail > _NOTHING * tail.sum())[-1]
        if self.stability >= 0:
            kept = edges[: last + 3]
            return np.r_[_LEAST * self.scale, kept[kept > _LEAST * self.scale]]
        if self._least == 0 and mass[0] > _NOTHING * mass.sum():  # a pole at zero holds more yet
            edges = np.r_[2.0 ** np.arange(-1000, -_OCTAVES), edges[: last + 3]]
            mass, last = self._checked(edges[:-1], edges[1:]), len(edges)
        return edges[max(np.flatnonzero(mass > _NOTHING * mass.sum())[0] - 1, 0) : last + 3]

    def _checked(self, low: Floats, high: Floats) -> Floats:
        """Each cell's rate by Lobatto's rule on its pieces, which unlike Gauss's sees a step near an edge."""
        legendre = np.polynomial.Legendre.basis(7)
        nodes = np.r_[-1 + 1e-11, legendre.deriv().roots(), 1 - 1e-11]
        weights, pieces = legendre(nodes) ** -2, np.linspace(low, high, _PIECES + 1, axis=1)
        half = np.diff(pieces)[..., None] / 2
        values = self._at(pieces[:, :-1, None] + half * (1 + nodes))
        return (values * half * (2 * weights / weights.sum())).sum(axis=(1, 2))

    def _refined(self, edges: Floats) -> Floats:
        """Halve the cells that hold a peak, a corner or a step."""
        low, high = edges[:-1], edges[1:]
        allowed = 1e-11 * self._checked(low, high)
        allowed += 1e-18 * allowed.sum() * (self.stability < 0) * np.minimum(self.scale / high, 1) ** 2
        nodes, weights = gauss_nodes(np.array([0.0, 1.0]))
        while len(low):
            rough = self._at(low[:, None] + np.outer(high - low, nodes)) @ weights * (high - low)
            wide = high - low > 10 * LEAST_CELL * high
            split = wide & (np.abs(rough - self._checked(low, high)) > allowed)
            middle = (low + high)[split] / 2
            edges = np.r_[edges, middle]
            if len(edges) > MOST_CELLS:
                raise ModelError(
                    f"The density is too rough to integrate in {MOST_CELLS:,} cells. Use a table of sizes."
                )
            low, high = np.r_[low[split], middle], np.r_[middle, high[split]]
            allowed = np.tile(allowed[split], 2)
        return np.sort(edges)

    def log_rate(self, h: Any) -> Floats:
        """The log of the Lévy density."""
        with np.errstate(divide="ignore"):
            return np.log(self._at(self.side * np.asarray(h, float)))

    def logpdf(self, h: Any) -> Floats:
        return self.log_rate(h) - math.log(self.rate)

    def pdf(self, h: Any) -> Floats:
        return np.exp(self.logpdf(h))

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return math.inf if self.wild else self._moments[1] - self._moments[0] ** 2

    def support(self) -> tuple[float, float]:
        ends = self.side * self._least, self.side * self._most
        return min(ends), max(ends)

    def ppf(self, chance: Any) -> Any:
        return np.interp(chance, np.r_[0, self._chances.cumsum()], self._slivers)

    def isf(self, chance: Any) -> Any:
        return np.interp(chance, np.r_[0, self._chances[::-1].cumsum()], self._slivers[::-1])

    def rvs(self, count: int, random_state: np.random.Generator) -> Floats:
        return self.ppf(random_state.random(count))
