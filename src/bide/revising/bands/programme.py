"""The dynamic programme (Switching Cost Models, equation 5) for a scalar state, at any switch cost.

Under exponential utility, v = U(z - u), where the certain cost u of holding theta with error e solves

    u_t + Gamma e^2 - reversion (theta + e) u_e + Sigma_t (u_ee + k u_e^2)/2 = 0
    u <= lambda + G(theta + e)

and G(x) is the least u over all values that could be held at estimate x. Time steps are implicit, with
policy iteration on where to revise. Without mean reversion theta drops out, and one row of the grid does.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bide._checks import Floats, finite, non_negative, one, positive
from bide._errors import ModelError
from bide._jit import kernel, step
from bide.filtering.statespace.varying import pieces
from bide.revising.bands.stepped import utility

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_WORK = 500_000_000  # grid points times steps
_KEPT = 200


@dataclass(frozen=True, eq=False, repr=False)
class ExactBand:
    """The solution over time. Axis 0 is `times`, and axis 1 is `levels`.

    Attributes:
        levels: A grid of values; just 0 without mean reversion, where all are alike.
        lower: With `upper`, the errors (estimate less held) between which the level is held. They are
            infinite where no error is worth a revision in the time left.
        reset: At an estimate equal to the level, the error to leave after revising.
        errors: The grid of `costs`.
        costs: u at time 0, by level held and error.
    """

    times: Floats
    levels: Floats
    lower: Floats
    upper: Floats
    reset: Floats
    errors: Floats
    costs: Floats
    risk_aversion: float

    @property
    def half_width(self) -> float:
        """At time 0, with 0 held."""
        return float(self.upper[0, len(self.levels) // 2])

    def cost(self, error: float = 0, held: float = 0) -> float:
        """The certain cost that is as bad as all that is to come from time 0."""
        if len(self.levels) > 1 and not abs(held) <= self.levels[-1]:
            raise ModelError(f"held={held:g} is outside the levels solved, which reach {self.levels[-1]:g}.")
        by_level = np.array([np.interp(finite("error", error), self.errors, row) for row in self.costs])
        return float(_across(self.levels, by_level, held))

    def value(self, error: float = 0, held: float = 0, wealth: float = 0) -> float:
        """Expected utility of final wealth: the paper's v at time 0."""
        return float(utility(wealth - self.cost(error, held), self.risk_aversion))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the band over time, with 0 held."""
        from bide.drawing.revising import band_over_time

        middle = len(self.levels) // 2
        return band_over_time(ax, self.times, self.lower[:, middle], self.upper[:, middle])

    def __repr__(self) -> str:
        return f"ExactBand(half_width={self.half_width:.4g}, cost={self.cost():.4g})"


class _Programme(NamedTuple):
    """The equation over one step of time."""

    Gamma: float
    cost: float
    F: float  # less than 0 under mean reversion
    k: float
    dt: float
    Sigma: float


def solve_band(
    variance: float | Callable[[float], float],
    switch_cost: float,
    error_cost: float = 1,
    *,
    horizon: float,
    reversion: float = 0,
    risk_aversion: float = 0,
) -> ExactBand:
    """The best rule for an estimate with dx = -reversion x dt + sqrt(variance) dW, to about 3 digits.

    Args:
        variance: Sigma: a number, or a function of time. Bursts over 1/10,000 of the horizon count.
        horizon: When costs end.
        risk_aversion: k in U(z) = (1 - exp(-k z))/k.
    """
    cost = one(positive, "switch_cost", switch_cost)
    Gamma = one(positive, "error_cost", error_cost)
    T = one(positive, "horizon", horizon)
    F = -one(non_negative, "reversion", reversion)
    k = one(non_negative, "risk_aversion", risk_aversion)
    least = 0.0

    def Sigma(t: float) -> float:
        return max(one(non_negative, "variance", variance(t) if callable(variance) else variance), least)

    parts = pieces([Sigma] if callable(variance) else [], 0.0, T, gaps=10)
    starts = [part.start for part in parts]
    middles = [(part.start + part.end) / 2 for part in parts]
    samples = np.array([Sigma(t) for t in np.r_[T * np.linspace(0, 1, 101) ** 2, middles]])
    least = 1e-6 * positive("The largest variance", samples.max())
    width = (6 * cost * max(samples.min(), least) / Gamma) ** 0.25
    # The grid is fine across the narrowest band, and stretches to the wide ones just before the horizon.
    far = 30 * max((6 * cost * samples.max() / Gamma) ** 0.25, math.sqrt(cost / (Gamma * T)))
    e = 0.7 * width * np.sinh(np.linspace(-1, 1, 401 if F else 2401) * math.asinh(far / (0.7 * width)))
    reach = 4 * math.sqrt(samples.max() * min(T, -0.5 / F)) + 2 * width if F else 0.0
    levels = np.linspace(-reach, reach, 41 if F else 1)
    grid = [T]
    while grid[-1] > 0:
        S = Sigma(grid[-1])
        cycle = math.sqrt(6 * cost / (S * Gamma)) / (1 + k * cost)
        dt = min(cycle / 10, T / (400 if F else 2000), 1e-5 * T + (T - grid[-1]) / 20, -0.05 / F if F else T)
        part = parts[bisect_left(starts, grid[-1]) - 1]
        dt = min(dt, part.stride)
        while dt > 1e-7 * T and abs(Sigma(max(grid[-1] - dt, 0.0)) - S) > 0.004 * max(S, 1e4 * least):
            dt /= 2
        grid.append(grid[-1] - dt if grid[-1] - part.start > 1.5 * dt else part.start)
        if max(len(grid), T / cycle / 10) * len(e) * len(levels) > MOST_WORK:
            raise ModelError(
                f"horizon={T:g} spans too many revisions to solve for. Shorten it, or use Band, which is "
                "the limit for a long horizon."
            )
    u, rate, rows = np.zeros((len(levels), len(e))), np.zeros((len(levels), len(e))), []
    edges = np.zeros((3, len(levels)))
    for i in range(1, len(grid)):
        dt, middle = grid[i - 1] - grid[i], (grid[i - 1] + grid[i]) / 2
        later, u = u, u + dt * rate  # the first guess
        _step_back(u, later, e, levels, _Programme(Gamma, cost, F, k, dt, Sigma(middle)), edges)
        rate = (u - later) / dt
        if (len(grid) - 1 - i) % max(len(grid) // _KEPT, 1) == 0:
            rows.append((grid[i], *edges.copy()))
    times, lower, upper, reset = (np.array(column[::-1]) for column in zip(*rows, strict=True))
    return ExactBand(times, levels, lower, upper, reset, e, u, k)


@step
def _across(levels: Floats, values: Floats, x: float) -> float:
    """A parabola through the three nearest levels, held flat beyond the grid."""
    if len(levels) == 1:
        return values[0]
    at = min(max((x - levels[0]) / (levels[1] - levels[0]), 0.0), len(levels) - 1.0)
    j = min(max(int(at + 0.5), 1), len(levels) - 2)
    d, left, middle, right = at - j, values[j - 1], values[j], values[j + 1]
    return middle + 0.5 * d * (right - left + d * (right - 2 * middle + left))


@step
def _vertex(e: Floats, f: Floats, i: int) -> tuple[float, float]:
    """Where the parabola through points i - 1, i and i + 1 is lowest, and its value there."""
    left, right = (f[i] - f[i - 1]) / (e[i] - e[i - 1]), (f[i + 1] - f[i]) / (e[i + 1] - e[i])
    bend = (right - left) / (e[i + 1] - e[i - 1])
    if not bend > 0:
        return e[i], f[i]
    slope = left + bend * (e[i] - e[i - 1])
    return e[i] - slope / (2 * bend), f[i] - slope * slope / (4 * bend)


@kernel
def _step_back(u: Floats, later: Floats, e: Floats, levels: Floats, terms: _Programme, edges: Floats) -> None:
    """Improve a guess at u until it follows from the `later` one, and fill in its edges and resets."""
    Gamma, cost, F, k, dt, Sigma = terms
    count, n = u.shape
    G, line, ceiling, sweep = np.empty(count), np.empty(n), np.empty(n), np.empty(n)
    for _ in range(200):
        for j in range(count):
            best = n // 2
            for i in range(n):
                within = count == 1 or abs(levels[j] - e[i]) <= levels[-1] * (1 + 1e-9)
                line[i] = _across(levels, u[:, i], levels[j] - e[i]) if within else math.inf
            for i in range(1, n - 1):
                best = i if line[i] < line[best] else best
            inside = line[best - 1] + line[best + 1] < math.inf and 1 < best < n - 2
            edges[2, j], G[j] = _vertex(e, line, best) if inside else (e[best], line[best])
        change = 0.0
        for j in range(count):
            v = u[j]
            for i in range(n):
                ceiling[i] = cost + _across(levels, G, levels[j] + e[i])
            for i in range(n):
                below = above = 0.0
                source = later[j, i] + dt * Gamma * e[i] ** 2
                if 0 < i < n - 1:
                    left, right = e[i] - e[i - 1], e[i + 1] - e[i]
                    slope = (v[i + 1] - v[i - 1]) / (left + right)
                    # Newton's form of the risk term; diffusion is added where the drift would outrun it.
                    drift = F * (levels[j] + e[i]) + Sigma * k * slope
                    source -= dt * Sigma * k * slope**2 / 2
                    spread = max(Sigma, drift * right, -drift * left)
                    below = dt * (spread - drift * right) / (left * (left + right))
                    above = dt * (spread + drift * left) / (right * (left + right))
                holding = source + below * v[max(i - 1, 0)] + above * v[min(i + 1, n - 1)]
                if holding / (1 + below + above) > ceiling[i]:
                    below, above, source = 0.0, 0.0, ceiling[i]
                pivot = 1 + below + above - (below * sweep[i - 1] if i else 0.0)
                sweep[i], line[i] = above / pivot, (source + (below * line[i - 1] if i else 0.0)) / pivot
            for i in range(n - 1, -1, -1):
                line[i] += sweep[i] * line[i + 1] if i < n - 1 else 0.0
                change, v[i] = max(change, abs(line[i] - v[i])), line[i]
            _find_edges(e, v, ceiling, line, edges[:, j])
        if change < 1e-7 * min(cost, dt * math.sqrt(cost * Sigma * Gamma) * 100):
            break


@step
def _find_edges(e: Floats, u: Floats, ceiling: Floats, gap: Floats, edges: Floats) -> None:
    """The gap under the ceiling closes as a parabola, whose vertex places the edge between grid points."""
    n, deepest = len(e), 0
    for i in range(n):
        gap[i] = ceiling[i] - u[i]
        deepest = i if gap[i] > gap[deepest] else deepest
    for side in (-1, 1):
        i = deepest
        while 0 <= i < n and gap[i] > 0:
            i += side
        edge = side * math.inf
        if 0 < i < n - 1:
            edge = min(max(_vertex(e, gap, min(max(i - side, 1), n - 2))[0], e[i - 1]), e[i + 1])
        edges[(side + 1) // 2] = edge
