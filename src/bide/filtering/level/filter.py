"""The local level's filter over a long series or a wide panel."""

import math

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import kernel, step
from bide._threads import cores, in_chunks
from bide.filtering.filtered import Filtered
from bide.filtering.level.model import LocalLevel, far_from_one, observe

_PIECE = 1 << 17  # rows of one series that a thread takes at a time
_RUN_UP = 1 << 12
_LOG_2PI = math.log(2 * math.pi)


@step
def surprise(m: float, P: float, y: float, R: float) -> tuple[float, float]:
    """What a reading adds to -2 loglik, and the variance whose logarithm it adds too.

    Callers multiply the variances up and take one logarithm when `far_from_one`.
    """
    if y != y:
        return 0.0, 1.0
    F = P + R
    if 0.0 < F < math.inf:
        return _LOG_2PI + (y - m) ** 2 / F, F
    if F == 0.0:
        return (0.0 if y == m else math.inf), 1.0
    return _LOG_2PI, 1.0


def filter_level(y: Floats, model: LocalLevel, times: Floats | None) -> Filtered:
    """Filter a series, or each column of a panel."""
    gaps = readonly([] if times is None else np.diff(times, prepend=times[0]))
    mean, cov = np.empty(y.shape), np.empty(y.shape)
    if y.ndim == 1:
        q, R, m, P = model.parameters(1)[:, 0].tolist()
        return Filtered(mean, cov, -0.5 * _in_pieces(y, gaps, q, R, m, P, mean, cov))
    rows, count = y.shape
    table, deviance = model.parameters(count), np.zeros(count)
    # Wide chunks keep each row's reads and writes sequential.
    chunk = max(min(-(-count // cores()), 50_000_000 // rows), 200_000 // rows, 16)
    in_chunks(lambda a, b: _panel(y, gaps, table, mean, cov, deviance[a:b], a, b), count, chunk, "Filtering")
    unknown = np.isnan(table[0] + table[1])
    mean[:, unknown] = cov[:, unknown] = deviance[unknown] = np.nan
    return Filtered(mean, cov, -0.5 * deviance)


def _in_pieces(
    y: Floats, gaps: Floats, q: float, R: float, m: float, P: float, mean: Floats, cov: Floats
) -> float:
    """Filter one series on all cores, with the same result to the last bit.

    A filter forgets its start, so each piece takes a run-up from ignorance. Where that has not reached the
    very state in which the piece before ended, the piece is done again from there.
    """

    def guess(a: int, b: int) -> tuple[int, int, tuple[float, float], float]:
        start = (m, P)
        if a:
            lead, means, covs = slice(a - _RUN_UP, a), np.empty(_RUN_UP), np.empty(_RUN_UP)
            _series(y[lead], gaps[lead], q, R, math.nan, math.inf, False, means, covs)
            start = (means[-1], covs[-1])
        return a, b, start, run(a, b, start)

    def run(a: int, b: int, start: tuple[float, float]) -> float:
        return _series(y[a:b], gaps[a:b], q, R, start[0], start[1], a == 0, mean[a:b], cov[a:b])

    total = 0.0
    for a, b, start, deviance in in_chunks(guess, len(y), _PIECE, "Filtering"):
        true = (mean[a - 1], cov[a - 1])
        total += run(a, b, true) if a and start != true else deviance
    return total


@kernel.without_allocation
def _series(
    y: Floats, gaps: Floats, q: float, R: float, m: float, P: float, first: bool, mean: Floats, cov: Floats
) -> float:
    total, product, t = 0.0, 1.0, 0
    while t < len(y):
        before, ahead = P, P + q * (gaps[t] if len(gaps) else 0.0 if first and t == 0 else 1.0)
        start, seen = t, y[t] == y[t]
        misfit, F = surprise(m, ahead, y[t], R)
        m, P = observe(m, ahead, y[t], R)
        mean[t], cov[t], total, product, t = m, P, total + misfit, product * F, t + 1
        if before == P and seen and start and not len(gaps):
            # In the steady state, no row waits for the division in the row before.
            while t < len(y) and y[t] == y[t]:
                total += surprise(m, ahead, y[t], R)[0]
                m = observe(m, ahead, y[t], R)[0]
                mean[t], cov[t], t = m, P, t + 1
            total += (t - start - 1) * math.log(F)
        if far_from_one(product):
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def _panel(
    y: Floats, gaps: Floats, table: Floats, mean: Floats, cov: Floats, total: Floats, a: int, b: int
) -> None:
    """Columns a to b, a row at a time, so that the inner loop runs in vector lanes."""
    q, R, m, P = table[0, a:b], table[1, a:b], table[2, a:b], table[3, a:b]
    product = np.ones(b - a)
    for t in range(len(y)):
        dt = gaps[t] if len(gaps) else 1.0 if t else 0.0
        row, means, covs = y[t, a:b], mean[t, a:b], cov[t, a:b]
        before, spread = (mean[t - 1, a:b], cov[t - 1, a:b]) if t else (m, P)
        for j in range(b - a):
            means[j], covs[j] = observe(before[j], spread[j] + q[j] * dt, row[j], R[j])
        far = t == len(y) - 1
        for j in range(b - a):
            misfit, F = surprise(before[j], spread[j] + q[j] * dt, row[j], R[j])
            total[j] += misfit
            product[j] *= F
            far |= far_from_one(product[j])
        if far:
            for j in range(b - a):
                total[j] += math.log(product[j])
                product[j] = 1.0
