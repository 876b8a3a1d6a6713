"""Payoff processes. Add them with `+`. Any number may be an array, for a sweep."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, common_shape, finite, non_negative, positive, probability, whole
from bide._errors import ModelError
from bide.processes.jumps import LEAST_CELL, Atom, Jumps, Shaped, Spread, Tempered, gauss_nodes
from bide.processes.paths import normals, running_totals

MOST_CELLS = 5_000

_OCTAVES = 100  # sizes from 2^-100 to 2^100 are searched
_PIECES = 32  # of a cell, in the rule that checks it: a peak as narrow as 1e-4 of its size is found
_LEAST = 1e-8  # of a typical size; as for a tempered part, endless jumps below it are Brownian noise
_NOTHING = 1e-17  # a share of an integral

MOST_SIZES = 20_000


# A Lévy density that is given as a function: checked, cut into smooth cells, and made into parts.


def parts_of(function: Callable[[Any], Any], support: tuple[float, float]) -> tuple[Jumps, ...]:
    """One part for each side of zero that has jumps."""
    if np.shape(support) != (2,) or not support[0] < support[1]:
        raise ModelError(
            f"support must be a pair, (least, greatest), such as (0, math.inf), not {support!r}."
        )
    sides = (_part(Density(function, support, side)) for side in (1, -1))
    if not (parts := tuple(part for part in sides if part)):
        raise ModelError("The density is 0 at every size tried. If it is a narrow peak, give its support.")
    return parts


def _part(law: "Density") -> Jumps | None:
    if not len(law.cuts):
        return None
    if law.stability < 0:
        return Spread(law.rate, law)
    part = Shaped(law.intensity, law, law.stability, law.side)
    # A tempered stable density has closed forms.
    h = np.array([law.side * law.scale])
    log = math.log(law.intensity) - (1 + law.stability) * math.log(law.scale)
    decay = float(log - law.log_rate(h)[0]) / law.scale
    if 0 < decay < math.inf:
        known = Tempered(law.intensity, float(f"{decay:.13g}"), law.stability, law.side)
        h = gauss_nodes(np.union1d(law.cuts, known.edges()))[0]
        if np.allclose(law.log_rate(h), known.log_density(h), rtol=0, atol=1e-10):
            return known
    return part


class Density:
    """One side of a Lévy density. With finitely many jumps, it answers as a frozen SciPy distribution does.

    Attributes:
        stability: With `intensity`, the power law that it nears at zero. Below 0 for finitely many jumps.
        cuts: Sizes between which it is smooth enough for Gauss's rule. None if it has no jumps.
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
        self._slivers = np.unique(side * _split(edges[:-1], edges[1:], 64))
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
        weights, pieces = legendre(nodes) ** -2, _split(low, high, _PIECES)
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


def _split(low: Floats, high: Floats, pieces: int) -> Floats:
    """Each cell's row of even cuts."""
    return np.linspace(low, high, pieces + 1, axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """A Lévy process, with any Bernoulli trials beside it.

    Attributes:
        drift: Between jumps. The paper's mu is the `mean`.
        sigma: Of the Brownian part.
        jumps: The parts of the Lévy measure.
        trials: The chance of success of each trial that is made once a unit of time.
    """

    drift: Any = 0.0
    sigma: Any = 0.0
    jumps: tuple[Jumps, ...] = ()
    trials: tuple[Any, ...] = ()

    @staticmethod
    def from_triplet(
        mu: ArrayLike,
        sigma: ArrayLike,
        nu: "Mapping[float, float] | Callable[[Any], Any] | Process | None" = None,
        *,
        support: tuple[float, float] | None = None,
    ) -> "Process":
        """From the paper's <mu, sigma, nu>. Every jump is compensated, so mu is the mean.

        Args:
            nu: {size: rate}, a process whose jumps to take, or the Lévy density as a function of the size.
                A density with infinitely many jumps must near c / |h|^(1 + a) at 0, for an a from 0 up to 2.
            support: The least and greatest size for which the density's formula holds. By default all.
        """
        if callable(nu):
            jumps = parts_of(nu, (-math.inf, math.inf) if support is None else support)
        elif support is not None:
            raise ModelError("support is for a nu that is a density. Leave it out.")
        elif nu is None or isinstance(nu, Mapping | Process):
            jumps = nu.jumps if isinstance(nu, Process) else _atoms(1.0, nu or {})
        else:
            raise ModelError(f"nu must be {{size: rate}}, a density function or a process, not {nu!r}.")
        drift = finite("mu", mu) - sum(part.moment(1) for part in jumps)
        return Process(drift, non_negative("sigma", sigma), jumps)

    def __add__(self, other: "Process") -> "Process":
        if not isinstance(other, Process):
            return NotImplemented
        sigma = np.hypot(self.sigma, other.sigma)
        return Process(self.drift + other.drift, sigma, self.jumps + other.jumps, self.trials + other.trials)

    @property
    def mean(self) -> Any:
        """Of one unit of time."""
        return self.drift + sum(part.moment(1) for part in self.jumps) + sum(self.trials)

    @property
    def variance(self) -> Any:
        """Of one unit of time."""
        jumps = sum(part.moment(2) for part in self.jumps)
        return self.sigma**2 + jumps + sum(p * (1 - p) for p in self.trials)

    def exponent(self, u: ArrayLike) -> Any:
        """The characteristic exponent: ln E[exp(iu X(1))]."""
        v = np.asarray(finite("u", u))
        jumps = sum(part.exponent(v) for part in self.jumps)
        total = 1j * v * self.drift - 0.5 * (self.sigma * v) ** 2 + jumps
        return (total + sum(np.log(1 - p + p * np.exp(1j * v)) for p in self.trials))[()]

    def sample(self, horizon: float, steps: int, paths: int | None = None, seed: int | None = None) -> Floats:
        """X at `steps + 1` even times from 0 to `horizon`, down axis 0; with `paths`, one a column."""
        if self.shape:
            raise ModelError(f"Sampling needs one process, and this is a sweep of shape {self.shape}.")
        horizon, steps = positive("horizon", horizon), whole("steps", steps)
        dt, width = horizon / steps, 1 if paths is None else whole("paths", paths)
        if self.trials and dt % 1:
            raise ModelError(
                f"Trials come once a unit of time, so a step must be a whole number, not {dt:g}."
            )

        def fill(increments: Floats, rng: np.random.Generator) -> None:
            normals(rng, increments, self.drift * dt, self.sigma * math.sqrt(dt))
            for part in self.jumps:
                part.add_to(increments, dt, rng)
            for p in self.trials:
                increments += rng.binomial(int(dt), p, len(increments))

        X = running_totals(fill, steps, width, seed)
        return X[:, 0] if paths is None else X

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the sweep; () for a single process."""
        numbers = (self.drift, self.sigma, *self.trials, *(x for part in self.jumps for x in part))
        return common_shape(*(x for x in numbers if isinstance(x, np.ndarray)))

    def at(self, index: tuple[int, ...], shape: tuple[int, ...]) -> "Process":
        """One process of a sweep that is broadcast to `shape`."""

        def pick(x: Any) -> Any:
            return float(np.broadcast_to(x, shape)[index]) if isinstance(x, np.ndarray) else x

        jumps = tuple(type(part)(*map(pick, part)) for part in self.jumps)
        return Process(pick(self.drift), pick(self.sigma), jumps, tuple(map(pick, self.trials)))

    def __repr__(self) -> str:
        moving = np.any(self.drift) or np.any(self.sigma) or not (self.jumps or self.trials)
        parts = [f"Brownian(drift={self.drift}, sigma={self.sigma})"] if moving else []
        for part in self.jumps[:6]:
            if isinstance(part, Tempered):
                parts.append(f"TemperedStable({', '.join(f'{k}={v}' for k, v in part._asdict().items())})")
            elif isinstance(part, Shaped):
                parts.append(f"Jumps({_spelt(part.law)}, stability={part.stability})")
            else:
                size = part.size if isinstance(part, Atom) else _spelt(part.law)
                parts.append(f"Poisson(rate={part.rate}, size={size})")
        parts += ["..."] * (len(self.jumps) > 6)
        return " + ".join(parts + [f"Bernoulli({p})" for p in self.trials])


class Brownian(Process):
    """A steady drift with normal noise, whose standard deviation over one unit of time is `sigma`."""

    def __init__(self, drift: ArrayLike = 0, sigma: ArrayLike = 1) -> None:
        super().__init__(finite("drift", drift), non_negative("sigma", sigma))


class Poisson(Process):
    """Jumps at a `rate`. `size` is a number, a table of {size: chance}, or a SciPy distribution."""

    def __init__(self, rate: ArrayLike, size: Any = 1) -> None:
        rate = non_negative("rate", rate)
        if hasattr(size, "icdf"):
            size = _as_frozen(size)
        if hasattr(size, "ppf"):
            unfrozen = not (hasattr(size, "dist") or hasattr(size, "xk"))
            if unfrozen or np.ndim(size.mean()) or not math.isfinite(size.mean()):
                raise ModelError(
                    "size must be one frozen distribution with a finite mean, like stats.expon(scale=2)."
                )
        if hasattr(size, "pmf"):
            size = _table_of(size)
        if isinstance(size, Mapping):
            if abs(sum(size.values()) - 1) > 1e-9:
                raise ModelError(
                    f"The chances in a table of sizes must add up to 1, not {sum(size.values()):g}."
                )
            super().__init__(jumps=_atoms(rate, size))
        elif hasattr(size, "logpdf"):
            super().__init__(jumps=(Spread(rate, size),))
        else:
            super().__init__(jumps=(Atom(rate, finite("size", size)),))


class Bernoulli(Process):
    """One trial a unit of time, which pays 1 with chance `p`."""

    def __init__(self, p: ArrayLike) -> None:
        super().__init__(trials=(probability("p", p),))


class TemperedStable(Process):
    """Jumps on one `side` of zero (1 or -1) with nu(dh) = intensity exp(-decay |h|) / |h|^(1 + stability).

    `stability` runs from 0 up to 2. From 1 on the jumps have no sum, and are compensated to a mean of zero.
    """

    def __init__(self, intensity: ArrayLike, decay: ArrayLike, stability: float = 0.5, side: int = 1) -> None:
        if np.ndim(stability) or not 0 <= stability < 2 or side not in (1, -1):
            raise ModelError(
                f"stability={stability} must be from 0 up to 2, and side={side} must be 1 or -1."
            )
        part = Tempered(positive("intensity", intensity), positive("decay", decay), float(stability), side)
        super().__init__(-part.moment(1) if stability >= 1 else 0.0, jumps=(part,))


class Gamma(TemperedStable):
    """A process whose rise in one unit of time has a gamma distribution of this `shape` and `scale`."""

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1) -> None:
        super().__init__(positive("shape", shape), 1 / positive("scale", scale), 0)


class VarianceGamma(Process):
    """Brownian motion with drift `theta` and volatility `sigma`, on a gamma clock of variance rate `nu`."""

    def __init__(self, theta: ArrayLike, sigma: ArrayLike, nu: ArrayLike) -> None:
        rate, lean = 1 / positive("nu", nu), finite("theta", theta) * positive("nu", nu) / 2
        reach = np.sqrt(lean**2 + positive("sigma", sigma) ** 2 / (2 * rate))
        super().__init__(
            jumps=tuple(Tempered(rate, 1 / (reach + side * lean), 0.0, side) for side in (1, -1))
        )


def _table_of(law: Any) -> dict[float, float]:
    """A discrete distribution's sizes and their chances."""
    listed = getattr(law, "dist", law)
    if hasattr(listed, "xk") and len(listed.xk) <= MOST_SIZES:
        return dict(zip(listed.xk + (law.support()[0] - listed.xk[0]), listed.pk, strict=True))
    low = law.ppf(1e-15)
    # A heavy tail's quantile can take SciPy minutes to find.
    high = law.ppf(1 - 1e-15) if law.sf(low + MOST_SIZES) < 1e-12 else math.inf
    if not high - low < MOST_SIZES:
        raise ModelError(f"size takes over {MOST_SIZES:,} values. Use a continuous distribution.")
    values = np.arange(low, high + 1)
    return dict(zip(values, law.pmf(values), strict=True))


def _spelt(law: Any) -> str:
    """With its parameters, as in expon(scale=2), unless its name has them already."""
    given = [*map(str, getattr(law, "args", ())), *(f"{k}={v}" for k, v in getattr(law, "kwds", {}).items())]
    return f"{law.dist.name}({', '.join(given)})" if hasattr(law, "args") else law.dist.name


def _as_frozen(law: Any) -> Any:
    """One of SciPy's newer random variables, under the older names."""
    kept = ["pmf"] if hasattr(law, "pmf") and law.pmf(law.median()) > 0 else ["pdf", "logpdf"]
    return SimpleNamespace(
        **{name: getattr(law, name) for name in ("mean", "support", *kept)},
        ppf=law.icdf,
        isf=law.iccdf,
        sf=law.ccdf,
        var=law.variance,
        dist=SimpleNamespace(name=str(law)),
        rvs=lambda count, random_state: law.sample(count, rng=random_state),
    )


def _atoms(rate: Any, table: Mapping[float, float]) -> tuple[Jumps, ...]:
    return tuple(
        Atom(rate * non_negative("A size's weight", weight), finite("size", size))
        for size, weight in table.items()
    )
