"""The band of inaction: how far an estimate may stray before a revision pays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, covariance, finite, non_negative, one
from bide._errors import ModelError
from bide.filtering.kalman import hessian
from bide.filtering.statespace.model import MOST_DIMENSIONS
from bide.revising.bands.ellipsoid import Ellipsoid, ellipsoid
from bide.revising.bands.stepped import cost_of_width, stepped_cost, utility

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CYCLES = 40_000
_LONG_CYCLE = 100  # steps, past which the expansion in the step is as good as the simulation


@dataclass(frozen=True, eq=False, repr=False)
class Band:
    """The best rule for an estimate that moves as a random walk (Switching Cost Models, section 3).

    Attributes:
        variance: Sigma, of the estimate's move in one unit of time: a number or a matrix. Or a path of
            matrices, as `riccati` gives: each figure then has a first axis of time, and `band[t]` is one.
        switch_cost: lambda, of one revision.
        error_cost: Gamma, of a squared unit of error for one unit of time: a number or a matrix.
        step: The time between looks; 0 for watching continuously. The stepped band is exact in one
            dimension, and a correction of the continuous one in more.
    """

    variance: Any
    switch_cost: float
    error_cost: Any = 1.0
    step: float = 0.0

    def __post_init__(self) -> None:
        for name in ("switch_cost", "step"):
            object.__setattr__(self, name, one(non_negative, name, getattr(self, name)))
        if self._path:
            return
        matrices = {"variance": self.variance, "error_cost": self.error_cost}
        size = max(len(np.atleast_1d(finite(name, value))) for name, value in matrices.items())
        if size > MOST_DIMENSIONS:
            raise ModelError(f"A band has up to {MOST_DIMENSIONS} dimensions, not {size}.")
        scalar = not np.ndim(self.variance) and not np.ndim(self.error_cost)
        for name, value in matrices.items():
            checked = non_negative(name, value) if scalar else covariance(name, value, size)
            object.__setattr__(self, name, checked)

    @classmethod
    def for_loss(
        cls, loss: Callable[[Any], float], variance: ArrayLike, switch_cost: float, step: float = 0
    ) -> Self:
        """The band for a smooth convex `loss` of the error, least at zero. Gamma is half its Hessian."""
        Sigma = covariance("variance", variance)

        def rho(e: Floats) -> float:
            return float(loss(e if np.ndim(variance) else e[0]))

        def curvature(h: Floats) -> Floats:
            return hessian(rho, 0 * h, h) / 2

        # Differences are taken on the scale of the band, which they also determine.
        width = spread = np.sqrt(np.where(np.diag(Sigma) > 0, np.diag(Sigma), 1.0))
        for _ in range(2):
            bend = np.diag(curvature(1e-3 * width))
            width = np.sqrt(spread * np.sqrt((switch_cost or 1) / np.where(bend > 0, bend, 1.0)))
        coarse, fine = curvature(2e-3 * width), curvature(1e-3 * width)
        scale = np.sqrt(np.abs(np.outer(np.diag(fine), np.diag(fine))))
        if not fine.any() or (np.abs(coarse - fine) > 0.01 * scale).any():
            raise ModelError("The loss must be smooth and curved at zero, unlike |e| and e^4.")
        if any(rho(side * e) < rho(0 * e) for e in np.diag(1e-3 * width) for side in (-1, 1)):
            raise ModelError("The loss must be least at an error of zero.")
        Gamma = (4 * fine - coarse) / 3
        return cls(variance, switch_cost, Gamma if np.ndim(variance) else Gamma[0, 0], step)

    @cached_property
    def _path(self) -> list[Self]:
        path = self.variance if np.ndim(self.variance) == 3 else ()
        return [replace(self, variance=variance) for variance in path]

    def __getitem__(self, time: int) -> Self:
        return self._path[time]

    @cached_property
    def shape(self) -> Ellipsoid:
        """The band's principal axes and radii."""
        if self._path:
            return Ellipsoid(*map(np.array, zip(*(band.shape for band in self._path), strict=True)))
        return ellipsoid(
            np.atleast_2d(self.variance), self.switch_cost, np.atleast_2d(self.error_cost), self.step
        )

    @property
    def half_width(self) -> Any:
        """The largest error worth living with; in several dimensions, for each coordinate by itself."""
        return self.shape.half_widths if np.ndim(self.variance) else float(self.shape.half_widths[0])

    @property
    def matrix(self) -> Floats:
        """M: hold while e'Me is at most sqrt(switch_cost). Infinite if the error that matters never moves."""
        if self._path:
            return np.array([band.matrix for band in self._path])
        if not self.switch_cost:
            return Band(self.variance, 1.0, self.error_cost).matrix
        axes, radii, _, tau = self.shape
        if not tau:
            return np.where(np.atleast_2d(self.error_cost) == 0, 0.0, np.inf)
        return axes / radii**2 @ axes.T * math.sqrt(self.switch_cost)

    @property
    def cost_rate(self) -> Any:
        """Revisions and error together, a unit of time. With a step in several dimensions, good to 1%."""
        return self._rates[0]

    @property
    def switch_rate(self) -> Any:
        """Revisions a unit of time."""
        return self._rates[1]

    def holds(self, error: ArrayLike) -> Any:
        """Whether an error is inside the band. In several dimensions, the last axis holds the coordinates."""
        return (self._distance(error) <= 1)[()]

    def plot(self, ax: "Axes | None" = None, columns: tuple[int, int] = (0, 1)) -> "Axes":
        """In one dimension, draw cost against width; in more, the band's slice in two coordinates."""
        from bide.drawing.revising import band_slice, cost_curve

        if self._path:
            raise ModelError("This is a path of bands. Draw one of them, as in band[-1].plot().")
        widths = np.atleast_1d(self.half_width)
        if len(widths) > 1:
            return band_slice(ax, widths, self.shape.distance, list(columns))
        if not 0 < widths[0] < math.inf:
            raise ModelError(f"A band of half-width {widths[0]:g} has no cost curve to draw.")
        tried = widths[0] * np.linspace(0.3, 2.5, 80)
        rate, error = cost_of_width(tried, np.ravel(self.variance)[0], self.step)
        error_cost = np.ravel(self.error_cost)[0] * error
        return cost_curve(ax, tried, self.switch_cost * rate, error_cost, best=(widths[0], self.cost_rate))

    def __contains__(self, error: ArrayLike) -> bool:
        return bool(self.holds(error))

    def value(self, error: ArrayLike, horizon: float, risk_aversion: float = 0, wealth: float = 0) -> Any:
        """Expected utility (1 - exp(-k Z))/k of final wealth, for a small switch cost (equation 6).

        That is U(z - cost_rate * horizon - switch_cost * psi), with psi = 1 - (1 - x'Mx)^2 inside. The paper
        prints its tangent at z, which is far out once k times the whole cost is not small. The horizon
        should span many revisions, and k * switch_cost be well under 1; `solve_band` needs neither.
        """
        k = non_negative("risk_aversion", risk_aversion)
        psi = 1 - (1 - np.minimum(self._distance(error), 1) ** 2) ** 2
        cost = self.cost_rate * non_negative("horizon", horizon) + self.switch_cost * psi
        return utility(finite("wealth", wealth) - cost, k)

    def __repr__(self) -> str:
        if self._path:
            return f"Band({len(self._path):,} times, the last {self[-1]!r})"
        width = np.array2string(np.asarray(self.half_width), precision=5)
        return f"Band(half_width={width}, cost_rate={self.cost_rate:.5g}, switch_rate={self.switch_rate:.5g})"

    def _distance(self, error: ArrayLike) -> Floats:
        e = np.asarray(finite("error", error))
        e = e if np.ndim(self.variance) else e[..., None]
        if e.shape[-1:] != self.shape.s.shape[-1:]:
            raise ModelError(
                f"error has shape {e.shape}, but the band has {self.shape.s.shape[-1]} dimensions."
            )
        return self.shape.distance(e)

    @cached_property
    def _rates(self) -> Any:
        if self._path:
            return np.transpose([band._rates for band in self._path])
        _, radii, s, tau = self.shape
        cost, D = self.switch_cost, self.step
        if not tau or not cost:
            return 0.0, 0.0 if not tau else 1 / D if D else math.inf
        rate = float(tau) / math.sqrt(cost)
        if not D:
            return 2 * cost * rate, rate
        if s[:-1].sum() <= 1e-12 * s[-1]:
            c = cost / (s[-1] * D * D)
            less, C, more = stepped_cost(c * np.array([1 - 1e-4, 1, 1 + 1e-4]))
            return float(C * s[-1] * D), float((more - less) / (2e-4 * c * D))  # the rate is dC/dlambda
        if rate * D < 1 / _LONG_CYCLE:
            return 2 * cost * rate - float(s.sum()) * D / 3, rate
        error, steps = _cycles(np.sqrt(s * D), radii)
        return (cost / D + error) / steps, 1 / (steps * D)


def _cycles(spread: Floats, radii: Floats) -> tuple[float, float]:
    """A cycle between revisions: its mean sum of squared errors and mean length, from a fixed seed."""
    rng, e, error, steps = np.random.default_rng(0), np.zeros((_CYCLES, len(radii))), 0.0, 0
    while len(e):
        steps += len(e)
        e = e + spread * rng.standard_normal(e.shape)
        e = e[(e * e) @ radii**-2 <= 1]
        error += float((e * e).sum())
    return error / _CYCLES, steps / _CYCLES
