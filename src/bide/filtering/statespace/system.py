"""A `StateSpace` at given times: tables of its distinct steps and readings, and each row's entry in them."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Bools, Floats, Ints, readings, readonly, times_of, timestamps
from bide._errors import DataError, ModelError
from bide._jit import inlined, kernel
from bide._threads import in_chunks
from bide.filtering.statespace.factored import factor
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.varying import Piece, integrate, mean_over, pieces

_TERMS = 24
_LARGEST = 1e140  # so that squares stay finite
_CACHED = 1 << 16  # numbers worked on at a time, so that they stay in the processor's cache


# The exact step of dX = F X dt + dW over a length of time: X' = T X + w, with Var w = W.


class Taylor(NamedTuple):
    """F's size, a unit of time, and the coefficients of T and of W in that unit."""

    size: float
    unit: float
    terms: Floats


def constant_steps(F: Floats, Q: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """T and W for each gap: a Taylor series over a short time, doubled up.

    Doubling adds only positive terms, so it stays accurate over gaps at which Van Loan's
    exponential overflows.
    """
    series, (T, W) = taylor(F, Q), np.empty((2, len(gaps), *F.shape))
    gaps, chunk = readonly(gaps), _CACHED // F.size
    in_chunks(lambda a, b: fill_steps(series, gaps[a:b], T[a:b], W[a:b]), len(gaps), chunk, "Discretising")
    return T, W


def fill_steps(series: Taylor, gaps: Floats, T: Floats, W: Floats) -> None:
    """`constant_steps`, in place."""
    if not _doubled_up(*series, gaps, T, W):
        raise ModelError(
            f"The state grows past all bounds over a gap of {gaps.max():g}. Check F and the unit of time."
        )


@kernel
def _doubled_up(size: float, unit: float, terms: Floats, gaps: Floats, Ts: Floats, Ws: Floats) -> bool:
    """Returns whether they all stay within bounds."""
    n = Ts.shape[1]
    sums, half, spread = np.empty(2 * n * n), np.empty((n, n)), np.empty((n, n))
    for s in range(len(gaps)):
        T, W, short, doublings = Ts[s], Ws[s], gaps[s], 0
        while 1 < short * size * 2 < math.inf:
            short, doublings = short / 2, doublings + 1
        sums.fill(0.0)
        for k in range(len(terms) - 1, -1, -1):
            for i in range(len(sums)):
                sums[i] = sums[i] * (short / unit) + terms[k, i]
        for i in range(n):
            for j in range(n):
                T[i, j], W[i, j] = sums[i * n + j], sums[(n + i) * n + j]
        for _ in range(doublings):
            for i in range(n):
                for j in range(n):
                    half[j, i], spread[i, j] = T[i, j], 0.0
            add_product(T, W, spread)
            add_product(spread, half, W)
            for i in range(n):
                for j in range(n):
                    spread[i, j], T[i, j] = T[i, j], 0.0
            add_product(spread, spread, T)
        for i in range(n):
            for j in range(n):
                W[i, j] = W[j, i] = (W[i, j] + W[j, i]) / 2
                if not (abs(T[i, j]) < _LARGEST and abs(W[i, j]) < _LARGEST**2):
                    return False
    return True


@inlined
def add_product(A: Floats, B: Floats, out: Floats) -> None:
    """Add A B to `out`. On a few states, a call to BLAS would cost more than the sums."""
    for i in range(len(out)):
        for k in range(len(B)):
            factor = A[i, k]
            for j in range(out.shape[1]):
                out[i, j] += factor * B[k, j]


def taylor(F: Floats, Q: Floats) -> Taylor:
    return _series(F.tobytes(), Q.tobytes(), len(F))


@lru_cache(16)
def _series(drift: bytes, noise: bytes, n: int) -> Taylor:
    """Each piece of a long run asks again."""
    F, Q = (np.frombuffer(matrix).reshape(n, n) for matrix in (drift, noise))
    # The size of a high power bounds the series' growth, and hardly depends on the states' units.
    size = max(np.abs(np.linalg.matrix_power(F, k)).sum(axis=1).max() ** (1 / k) for k in (8, 9))
    unit = 1 / size if size else 1.0
    T, W = [np.eye(n)], [np.zeros((n, n)), Q * unit]
    while len(T) < _TERMS and (T[-1].any() or W[-1].any()):
        T.append(F @ T[-1] * (unit / len(T)))
        W.append((F @ W[-1] + W[-1] @ F.T) * (unit / len(W)))
    return Taylor(float(size), float(unit), readonly(np.stack([T, W[: len(T)]], 1).reshape(len(T), -1)))


def varying_step(
    F: Callable[[float], Floats], Q: Callable[[float], Floats], parts: list[Piece]
) -> tuple[Floats, Floats]:
    """T and W over the pieces of a gap, by integrating their equations."""
    start, end = parts[0].start, parts[-1].end
    noise = Q(start) + mean_over(Q, parts) + Q(end)
    T, W = (X[0] for X in constant_steps(mean_over(F, parts), noise, np.array([end - start])))
    if end == start:
        return T, W
    n, scale = len(T), np.sqrt(np.diag(W))

    def slope(t: float, flat: Floats) -> Floats:
        both = F(t) @ flat.reshape(2, n, n)
        both[1] += both[1].T + Q(t)
        return both.ravel()

    scale = np.where(scale > 0, scale, scale.max() or 1.0)
    tolerance = 1e-13 * np.array([np.outer(scale, 1 / scale), np.outer(scale, scale)]).ravel()
    first = np.array([np.eye(n), np.zeros((n, n))])
    T, W = integrate(slope, first, parts, np.array([end]), method="DOP853", atol=tolerance).reshape(2, n, n)
    return T, W


class Transitions(NamedTuple):
    """Row t is reached by X' = T X + G w, with Var w = diag(q), from entry `index[t]`."""

    T: Floats
    G: Floats
    q: Floats
    index: Ints  # type: ignore[assignment]


class Sensors(NamedTuple):
    """With entry `index[t]`, `mix` times row t reads Z X with independent noises of variance h.

    A sensor that is missing has h = NaN.
    """

    mix: Floats
    Z: Floats
    h: Floats
    index: Ints  # type: ignore[assignment]


def checked_rows(y: ArrayLike, model: StateSpace, times: ArrayLike | None) -> tuple[Floats, Floats]:
    """Readings as rows by sensors, and their times."""
    y, times = readings("y", y), times_of(y, times)
    if y.shape[1:] != (model.shape[0],) and (y.ndim, model.shape[0]) != (1, 1):
        raise DataError(f"y has shape {y.shape}, but the model has {model.shape[0]} sensors: one a column.")
    return y.reshape(len(y), -1), np.arange(float(len(y))) if times is None else timestamps(times, len(y))


def first_start(times: Floats, integrated: bool) -> float:
    """When the prior holds. The first increment is taken to be as long as the second."""
    return times[0] - (0 if not integrated else times[1] - times[0] if len(times) > 1 else 1)


def dynamics(model: StateSpace, integrated: bool, time: float) -> tuple[Floats, Floats]:
    """F and Q of the filter's state, which for integrated observations is X and then dY."""
    return _drift(model, integrated, time), _noise(model, integrated, time)


def _drift(model: StateSpace, integrated: bool, t: float) -> Floats:
    F = model.at("F", t)
    return np.pad(np.vstack([F, model.at("A", t)]), ((0, 0), (0, model.shape[0]))) if integrated else F


def _noise(model: StateSpace, integrated: bool, t: float) -> Floats:
    sensors, n = model.shape
    noise = np.pad(model.at("Q", t), (0, sensors * integrated))
    if integrated:
        noise[n:, n:] = model.at("R", t)
    return noise


def steps_over(model: StateSpace, starts: Floats, ends: Floats, integrated: bool) -> Transitions:
    """The steps over any intervals."""
    if functions := model.functions("FAQR" if integrated else "FQ"):
        F, Q = partial(_drift, model, integrated), partial(_noise, model, integrated)
        pairs = [varying_step(F, Q, pieces(functions, *gap)) for gap in zip(starts, ends, strict=True)]
        T, W = map(np.array, zip(*pairs, strict=True))
        index = np.arange(len(T))
    else:
        gaps = ends - starts
        first, index = distinct(gaps)
        T, W = constant_steps(*dynamics(model, integrated, 0), gaps[first])
    return Transitions(readonly(afresh(T, model)), *factors(W), readonly(index, np.int64))


def afresh(T: Floats, model: StateSpace) -> Floats:
    """Each increment starts from nothing, so no step carries the last one on."""
    T[:, :, model.shape[1] :] = 0
    return T


def steps_between(model: StateSpace, start: float, times: Floats, integrated: bool) -> Transitions:
    return steps_over(model, np.r_[start, times[:-1]], times, integrated)


def sensors_at(model: StateSpace, times: Floats, missing: Bools, integrated: bool) -> Sensors:
    sensors, n = model.shape
    if model.varies("AR") and not integrated:
        first = index = np.arange(len(times))
        A, R = (np.array([model.at(name, t) for t in times]) for name in "AR")
    else:
        first, index = np.zeros(1, int), np.zeros(len(times), int)
        if missing.any():
            first, index = distinct(np.packbits(missing, axis=1).view(f"S{-(-sensors // 8)}").ravel())
        A = np.eye(sensors, n + sensors, n) if integrated else model.A
        R = np.zeros((sensors, sensors)) if integrated else model.R
    seen = ~missing[first]
    U, h = factors(R * seen[:, :, None] * seen[:, None, :])
    mix = np.linalg.inv(U)
    Z = mix @ A
    Z[np.abs(Z) < 1e-13 * (np.abs(mix) @ np.abs(A))] = 0  # one sensor may repeat another, noise and all
    return Sensors(readonly(mix), readonly(Z), readonly(np.where(seen, h, np.nan)), readonly(index, np.int64))


def factors(P: Floats) -> tuple[Floats, Floats]:
    U, d = np.empty(P.shape), np.empty(P.shape[:2])
    factor(readonly(P), U, d)
    return readonly(U), readonly(d)


def distinct(keys: Any) -> tuple[Ints, Ints]:
    """A row that has each distinct key, and each row's key among them. Long runs are not sorted."""
    changes = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    values, index = np.unique(keys[changes], return_inverse=True)
    first = np.empty(len(values), np.int64)
    first[index] = changes  # asking `unique` for these would force a slower, stable sort
    return first, np.repeat(index, np.diff(changes, append=len(keys)))
