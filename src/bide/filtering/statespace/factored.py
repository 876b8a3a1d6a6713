"""The steps of a Kalman filter that keeps its covariance as P = U diag(d) U', U unit upper triangular.

Bierman's and Thornton's updates never make d negative, so P stays positive semi-definite however long the
run. A diffuse start is the columns of B: directions in which nothing is yet known.

Exact zeros matter, since a state that is known exactly must not be divided by rounding error. So a sum
that cancels to rounding error is set to zero: a test of a sum against its own terms, which has no units.

Equations whose coefficients are the user's functions of time.

A solver strides over any change that falls between its own few samples, and stalls at a jump. So the
functions are first scanned on a fine grid, and time is cut into pieces on which they hold no surprise.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bide._checks import Floats, finite
from bide._errors import ModelError
from bide._jit import inlined, kernel, step

_ROUNDING = 1e-13

# A scan of one gap takes about as long as solving over it, and no scan takes much more than a second.
_CELLS_A_GAP, _CELLS_A_UNIT, _MOST_CELLS = 1000, 100, 100_000
_DEGREE = 10  # the solvers cannot overlook any part of a polynomial this plain
_FEWEST_CELLS = 2 * _DEGREE  # with fewer, the polynomial could pass through a burst
_ROUGH = 1e-10  # of a coefficient's largest value: above rounding, and below the solvers' own error


@step
def net(total: float, size: float) -> float:
    """A sum, or zero if it is rounding error beside the `size` of its terms."""
    return total if abs(total) > _ROUNDING * size else 0.0


@step
def factor_each(P: Floats, U: Floats, d: Floats) -> None:
    """U and d of each matrix in a stack."""
    n = P.shape[1]
    for s in range(len(P)):
        for j in range(n - 1, -1, -1):
            for i in range(j, -1, -1):
                total = P[s, i, j]
                for k in range(j + 1, n):
                    total -= U[s, i, k] * d[s, k] * U[s, j, k]
                if i == j:
                    d[s, j], U[s, j, j] = max(net(total, P[s, j, j]), 0.0), 1.0
                else:
                    U[s, i, j], U[s, j, i] = total / d[s, j] if d[s, j] > 0 else 0.0, 0.0


factor = kernel.without_allocation(factor_each)


@inlined
def propagate(U: Floats, d: Floats, T: Floats, G: Floats, q: Floats, rows: Floats) -> None:
    """P becomes T P T' + G diag(q) G'. `rows` is scratch space, n + 2 by 2n."""
    n = len(d)
    for i in range(n):
        rows[n, i], rows[n, n + i] = d[i], q[i]
        for j in range(n):
            total = size = 0.0
            for k in range(j + 1):
                total, size = total + T[i, k] * U[k, j], size + abs(T[i, k] * U[k, j])
            rows[i, j], rows[i, n + j] = net(total, size), G[i, j]
    for j in range(n - 1, -1, -1):
        total = 0.0
        for k in range(2 * n):
            rows[n + 1, k] = rows[n, k] * rows[j, k]
            total += rows[n + 1, k] * rows[j, k]
        d[j], inverse = total, 1 / total if total > 0 else 0.0
        for i in range(j):
            total = 0.0
            for k in range(2 * n):
                total += rows[i, k] * rows[n + 1, k]
            U[i, j] = share = total * inverse
            for k in range(2 * n):
                rows[i, k] = net(rows[i, k] - share * rows[j, k], abs(rows[i, k]))


@inlined
def condition(U: Floats, d: Floats, z: Floats, h: float, K: Floats) -> float:
    """Take in a reading of z'X with noise variance h. Fills in its gain K, and returns its variance."""
    n, F = len(d), h
    for j in range(n):
        total = size = 0.0
        for i in range(j + 1):
            total, size = total + z[i] * U[i, j], size + abs(z[i] * U[i, j])
        f = net(total, size)
        g, before = d[j] * f, F
        F += g * f
        pull = f / before if before > 0 else 0.0
        for i in range(j):
            U[i, j], K[i] = U[i, j] - pull * K[i], K[i] + U[i, j] * g
        K[j] = g
        if F > 0:
            d[j] *= before / F
    inverse = 1 / F if F > 0 else 0.0
    for j in range(n):
        K[j] *= inverse
    return F


@step
def discover(U: Floats, d: Floats, B: Floats, z: Floats, h: float, K: Floats, scratch: Floats) -> float:
    """`condition` for a reading that sees a diffuse direction. Returns its diffuse variance, or else 0."""
    n, F = len(d), 0.0
    T, G, g, q = scratch[n + 2 : 2 * n + 2], scratch[2 * n + 2 : 3 * n + 2], scratch[-2], scratch[-1]
    for j in range(n):
        total = size = 0.0
        for i in range(n):
            total, size = total + z[i] * B[i, j], size + abs(z[i] * B[i, j])
        g[j] = net(total, 1e3 * size)
        F += g[j] ** 2
    if F == 0:
        return 0.0
    for i in range(n):
        K[i] = 0.0
        for j in range(n):
            K[i] += B[i, j] * g[j] / F
        for j in range(n):
            T[i, j], G[i, j] = net((i == j) - K[i] * z[j], i == j), K[i] * (j == 0)
        q[i] = h * (i == 0)
    propagate(U, d, T, G, q, scratch)
    # Rotate the direction that was seen into one column, and drop that column.
    kept = 0
    for j in range(1, n):
        if g[j] != 0:
            r = math.hypot(g[kept], g[j])
            c, s = g[kept] / r, g[j] / r
            for i in range(n):
                a, b = B[i, kept], B[i, j]
                B[i, kept], B[i, j] = c * a + s * b, net(c * b - s * a, 1e3 * abs(c * b))
            g[kept] = r
    for i in range(n):
        B[i, kept] = 0.0
    return F


@inlined
def expand(U: Floats, d: Floats, P: Floats) -> None:
    """As much of U diag(d) U' as fits in P."""
    for i in range(len(P)):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, len(d)):
                total += U[i, k] * d[k] * U[j, k]
            P[i, j] = P[j, i] = total


class Piece(NamedTuple):
    """From `start` until just before `end`, a solver can be trusted with steps up to `stride`."""

    start: float
    end: float
    stride: float = math.inf


def pieces(
    functions: Sequence[Callable[[float], Any]], start: float, end: float, gaps: int = 1
) -> list[Piece]:
    """Cut a span of so many gaps. Any change that lasts longer than one cell of the scan is found."""
    if not functions or start == end:
        return [Piece(start, end)]
    cells = min(max(_CELLS_A_GAP * gaps, math.ceil(_CELLS_A_UNIT * (end - start))), _MOST_CELLS)
    times = np.linspace(start, end, cells + 1).tolist()
    found: list[Piece] = []
    # A gap's worth at a time, so that large matrices fit in memory.
    for first in range(0, cells, _CELLS_A_GAP):
        part = times[first : first + _CELLS_A_GAP + 1]
        scans = [_scan(function, part) for function in functions]
        found += _split(part, [scan for scan in scans if scan.values.size])
    return found


def mean_over(function: Callable[[float], Floats], parts: list[Piece]) -> Floats:
    """A rough mean, for setting tolerances."""
    weights = [part.end - part.start for part in parts]
    values = [function((part.start + part.end) / 2) for part in parts]
    return np.asarray(np.average(values, axis=0, weights=weights if any(weights) else None))


def integrate(slope: Any, first: Floats, parts: list[Piece], times: Floats, **options: Any) -> Floats:
    """An ODE's solution, with a row for each of the rising `times`."""
    from scipy.integrate import solve_ivp

    def inside(elapsed: float, state: Floats, start: float, last: float) -> Any:
        return slope(min(start + elapsed, last), state)

    state = first.ravel()
    rows = np.tile(state, (len(times), 1))
    for start, end, stride in parts:
        if end == start:
            continue
        within = (start < times) & (times < end)
        # Each piece has its own clock, on which short steps are not lost to rounding.
        options |= {"args": (start, math.nextafter(end, start)), "dense_output": within.any()}
        path = solve_ivp(inside, (0, end - start), state, max_step=stride, rtol=1e-11, **options)
        if not path.success:
            raise ModelError(
                f"The model could not be solved past time {start + path.t[-1]:g}: {path.message}"
            )
        state = path.y[:, -1]
        rows[times >= end] = state
        if within.any():
            rows[within] = path.sol(times[within] - start).T
    return rows


class _Scan(NamedTuple):
    """The `entries` of a function that change, at each time, over their largest size, `scale`."""

    function: Callable[[float], Any]
    entries: Any
    scale: Floats
    values: Floats

    def jump(self, cell: int, early: float, late: float) -> float | None:
        """The first time after a jump in a cell, by bisection. None if the change is gradual."""
        before, after = self.values[cell : cell + 2]
        least = max(np.abs(after - before).max() / 10, _ROUGH)
        while np.abs(after - before).max() > least:
            middle = (early + late) / 2
            if not early < middle < late:
                return late
            value = np.ravel(self.function(middle))[self.entries] / self.scale
            if np.abs(value - before).max() > np.abs(after - value).max():
                late, after = middle, value
            else:
                early, before = middle, value
        return None


def _scan(function: Callable[[float], Any], times: list[float]) -> _Scan:
    # Each value is copied, since a function may fill and return the same array every time.
    rows = [np.array(function(time)).ravel() for time in times]
    if len({row.size for row in rows}) > 1:
        raise ModelError(f"A function of time changes its shape between {times[0]:g} and {times[-1]:g}.")
    values = np.asarray(finite("A function of time", rows))
    entries = np.flatnonzero((values != values[0]).any(axis=0))
    scale = np.abs(values[:, entries]).max(axis=0)
    return _Scan(function, entries, scale, values[:, entries] / scale)


def _split(times: list[float], scans: list[_Scan]) -> list[Piece]:
    cells = len(times) - 1
    if not scans or (cells >= _FEWEST_CELLS and all(_is_plain(scan.values) for scan in scans)):
        return [Piece(times[0], times[-1])]
    if cells >= 2 * _FEWEST_CELLS:
        halves = slice(cells // 2 + 1), slice(cells // 2, None)
        return [
            piece
            for half in halves
            for piece in _split(times[half], [scan._replace(values=scan.values[half]) for scan in scans])
        ]
    jumps = {scan.jump(i, *times[i : i + 2]) for scan in scans for i in range(cells)}
    cuts = sorted({times[0], times[-1]} | {time for time in jumps if time is not None})
    return [Piece(start, end, (times[-1] - times[0]) / cells) for start, end in pairwise(cuts)]


def _is_plain(values: Floats) -> bool:
    basis = _polynomials(len(values))
    return bool(np.abs(values - basis @ (basis.T @ values)).max() < _ROUGH)


@lru_cache(32)
def _polynomials(points: int) -> Floats:
    """Orthonormal columns, on so many even points."""
    return np.linalg.qr(chebvander(np.linspace(-1, 1, points), _DEGREE)).Q
