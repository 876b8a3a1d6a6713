"""Equations whose coefficients are the user's functions of time.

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

# A scan of one gap takes about as long as solving over it, and no scan takes much more than a second.
_CELLS_A_GAP, _CELLS_A_UNIT, _MOST_CELLS = 1000, 100, 100_000
_DEGREE = 10  # the solvers cannot overlook any part of a polynomial this plain
_FEWEST_CELLS = 2 * _DEGREE  # with fewer, the polynomial could pass through a burst
_ROUGH = 1e-10  # of a coefficient's largest value: above rounding, and below the solvers' own error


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
