"""The density of Brownian noise plus jumps whose sizes have densities, by FFT, with a bound on its error.

An FFT is accurate only near the peak of a law. Tilting by exp(theta x) moves the peak to where it is needed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide.processes.jumps import Spread, Tempered, gauss_nodes

_CELLS = 1 << 15
_NOISE = 1e-14  # of an FFT, as a share of its largest entry


class _Window(NamedTuple):
    """A grid of `centre` plus or minus `reach`, tilted by `theta`, of the jumps no larger than `cut`."""

    centre: float
    reach: float
    theta: float
    cut: float


class Inversion:
    """Over a time t. If the law has an atom at zero, that is left out.

    An estimate has two rows: the log of the density at each point, and the log of its possible error.
    """

    def __init__(self, sigma: float, parts: list[Spread | Tempered], t: float) -> None:
        self._t, self._sd = t, sigma * math.sqrt(t)
        self._spread = [part for part in parts if isinstance(part, Spread)]
        self._tempered = [part for part in parts if isinstance(part, Tempered)]
        self._edges = [part.edges() for part in self._spread]
        self._count = t * sum(part.rate for part in self._spread)
        self._finite = not (sigma or self._tempered)
        ends = [part.law.support() for part in self._spread]
        ends += [
            (-math.inf, math.inf) if part.stability >= 1 else sorted((0, part.side * math.inf))
            for part in self._tempered
        ]
        self._least, self._most = min(end[0] for end in ends), max(end[1] for end in ends)
        # How far the rest of the period can undo one jump. Larger jumps have no part in a total.
        self._undone = 10 * self._sd
        if self._least < 0 < self._most:
            h, mass = self._jumps(math.inf)
            self._undone += abs(self._moment(1, 0, h, mass)) + 10 * math.sqrt(self._moment(2, 0, h, mass))
            self._undone += sum(np.abs(part.law.ppf([1e-7, 1 - 1e-7])).max() for part in self._spread)
            self._undone += sum(16 / part.decay for part in self._tempered)

    def everywhere(self, x: Floats) -> Floats:
        """A first estimate, from one grid that spans all the points."""
        cut = self._cut(np.abs(x).max())
        self._edges = [_reaching(part, cut) for part in self._spread]
        bulk = self._view(0.0, cut)
        return self._estimate(x, bulk._replace(reach=max(bulk.reach, np.abs(x - bulk.centre).max())))

    def near(self, x: Floats, target: float) -> Floats:
        """An estimate that is at its best at the target."""
        cut = self._cut(abs(target))
        h, mass = self._jumps(cut)
        scale = abs(target) + self._sd + np.abs(h).max(initial=0) + 1e-300
        low, high = -1e6 / scale, 1e6 / scale
        for part in self._tempered:
            # Nearer its decay, the tilted tail would outgrow the grid.
            limit = part.decay - min(part.decay / 2, 2 / scale)
            low, high = (low, min(high, limit)) if part.side > 0 else (max(low, -limit), high)
        for _ in range(45):
            theta = (low + high) / 2
            low, high = (theta, high) if self._moment(1, theta, h, mass) < target else (low, theta)
        view = self._view(theta, cut)
        return self._estimate(x, view._replace(reach=max(view.reach, 1.5 * abs(target - view.centre))))

    def _cut(self, size: float) -> float:
        """The largest jump, either way, that matters for totals up to this size."""
        return 1.5 * size + 1.2 * self._undone

    def _jumps(self, cut: float, step: float = 0.0) -> tuple[Floats, Floats]:
        """A quadrature's sizes and the expected count of each. No cell spans a multiple of the step."""
        sizes, masses = [np.empty(0)], [np.empty(0)]
        for part, edges in zip(self._spread, self._edges, strict=True):
            edges = np.clip(edges, -cut, cut)
            grid: Any = step * np.arange(math.ceil(edges[0] / step), edges[-1] / step) if step else []
            h, weight = gauss_nodes(np.unique(np.r_[edges, grid]))
            sizes.append(h)
            masses.append(self._t * weight * np.nan_to_num(np.exp(part.log_density(h)), posinf=0))
        return np.concatenate(sizes), np.concatenate(masses)

    def _moment(self, power: int, theta: float, h: Floats, mass: Floats) -> float:
        """The tilted law's mean or variance."""
        tilted = _tilt(mass, theta * h)
        total = tilted @ h**power + self._sd**2 * (theta if power == 1 else 1)
        if self._finite and power == 1 and tilted.any():  # given that there is a jump
            total /= -math.expm1(-tilted.sum())
        for part in self._tempered:
            total += self._t * part._replace(decay=part.decay - part.side * theta).moment(power)
        return float(total)

    def _view(self, theta: float, cut: float) -> _Window:
        h, mass = self._jumps(cut)
        tilted = _tilt(mass, theta * h)
        felt = h[tilted > 1e-17 * min(tilted.sum(), 1)]
        tails = [32 / (part.decay - part.side * theta) for part in self._tempered]
        reach = 10 * math.sqrt(self._moment(2, theta, h, mass)) + max([np.abs(felt).max(initial=0), *tails])
        return _Window(self._moment(1, theta, h, mass), reach or 1.0, theta, cut)

    def _estimate(self, x: Floats, view: _Window) -> Floats:
        """Two grids, which differ in both span and spacing, check each other."""
        valid = (np.abs(x - view.centre) <= view.reach) & (np.abs(x) + self._undone <= view.cut)
        # Jumps beyond the grid are too rare under the tilt to count.
        view = view._replace(cut=min(view.cut, 2 * view.reach))
        fine, scale, noise = self._invert(x, view, 4 * view.reach / _CELLS, _CELLS)
        coarse, other_scale, _ = self._invert(x, view, 6 * view.reach / _CELLS, _CELLS // 2)
        error = np.abs(fine - coarse * math.exp(min(other_scale - scale, 50))) + noise
        untilt = scale - view.theta * x
        density = np.log(np.maximum(fine, noise)) + untilt
        error = np.where(valid, np.log(error) + untilt, np.inf)
        impossible = np.zeros(len(x), bool)
        if not self._sd:
            impossible |= (self._least >= 0) & (x <= 2 * self._least)
            impossible |= (self._most <= 0) & (x >= 2 * self._most)
        if self._finite and len(self._spread) == 1 and (self._least > 0 or self._most < 0):
            near, far = sorted(np.abs([self._least, self._most]))
            impossible |= np.floor(np.abs(x) / near) < np.maximum(np.abs(x) / far, 2)
        density[impossible] = error[impossible] = -np.inf
        if self._finite:  # a single jump keeps its density's corners, so it is added exactly
            for part in self._spread:
                density = np.logaddexp(density, math.log(self._t) - self._count + part.log_density(x))
        return np.array([density, error])

    def _invert(self, x: Floats, view: _Window, step: float, cells: int) -> tuple[Floats, float, float]:
        """The tilted density at x, the log of the factor taken out of it, and its rounding error."""
        h, mass = self._jumps(view.cut, step)
        mass, cell = _tilt(mass, view.theta * h), np.floor(h / step).astype(int)
        share = h / step - cell
        lattice = np.bincount(cell % cells, mass * (1 - share), cells)
        lattice = lattice + np.bincount((cell + 1) % cells, mass * share, cells)
        turns = np.fft.rfftfreq(cells)
        jumps = np.fft.rfft(lattice) / np.sinc(turns) ** 2  # undoes the sharing between neighbours
        z = view.theta - 2j * math.pi * turns / step
        exponent: Any = jumps + (self._sd * z) ** 2 / 2
        for part in self._tempered:
            exponent = exponent + self._t * (z * part.moment(1) + part.curved(-z * part.side / part.decay))
        scale = float(exponent[0].real)
        transform = np.exp(exponent - scale)
        if self._finite and scale > 1:
            transform -= math.exp(-scale) * (1 + jumps)
        elif self._finite:
            transform = (np.expm1(jumps) - jumps) * math.exp(-scale)
        start = view.centre - step * cells / 2
        window = np.exp(-36 * (2 * turns) ** 8 + 2j * math.pi * turns * start / step)
        tilted = np.fft.irfft(transform * window, cells) / step
        noise = _NOISE * (1 + abs(scale)) * np.abs(tilted).max() + 1e-300
        return np.interp(x, start + step * np.arange(cells), tilted), scale - self._count, noise


def _reaching(part: Spread, size: float) -> Floats:
    """The part's edges, carried on into its tails: the likeliest way to a huge total may be one huge jump."""
    edges, middle = part.edges(), float(part.law.ppf(0.5))
    for end in edges[0], edges[-1]:
        if (ratio := (size + abs(middle)) / abs(end - middle)) > 1:
            edges = np.r_[edges, middle + (end - middle) * np.geomspace(1, ratio, 100)]
    return np.unique(np.clip(edges, *part.law.support()))


def _tilt(mass: Floats, exponent: Floats) -> Floats:
    return mass * np.exp(np.minimum(exponent, 300))
