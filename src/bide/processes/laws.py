"""Payoff processes. Add them with `+`. Any number may be an array, for a sweep."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, common_shape, finite, non_negative, positive, probability, whole
from bide._errors import ModelError
from bide.processes.density import parts_of
from bide.processes.jumps import Atom, Jumps, Shaped, Spread, Tempered
from bide.processes.paths import normals, running_totals

MOST_SIZES = 20_000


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
            if abs((total := sum(size.values())) - 1) > 1e-9:
                raise ModelError(f"The chances in a table of sizes must add up to 1, not {total:g}.")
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
        up, down = (Tempered(rate, 1 / (reach + side * lean), 0.0, side) for side in (1, -1))
        super().__init__(jumps=(up, down))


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
