"""Exact maximum likelihood for the local level.

The overall scale has a closed form, which leaves the mix of the two variances. That likelihood can have
two peaks and often peaks at an end, so it is searched on a grid that includes both ends, and the grid
closes in on its best point. A whole grid costs little more than one point: it runs in vector lanes.
"""

import math

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel, step
from bide.filtering.level.steps import far_from_one, observe
from bide.filtering.series import Series

FEWEST_READINGS = 3
_LANES = 16
_ROUNDS = 3


def fit_levels(series: Series, train: Ints) -> tuple[Floats, Floats]:
    """process_var and noise_var of each series' first `train` rows; NaN where there are too few readings."""
    fitted, train = np.full((2, len(train)), np.nan), readonly(train, np.int64)
    series.each(
        lambda a, b: _fit(series.values, series.times, series.starts, train, fitted, a, b, _LANES),
        "Fitting",
        rows=25_000,
    )
    return fitted[0], fitted[1]


@kernel
def _fit(
    values: Floats, times: Floats, starts: Ints, train: Ints, fitted: Floats, a: int, b: int, lanes: int
) -> None:
    work = np.empty(_LANES * 7)
    deviance = np.empty(lanes)
    for i in range(a, b):
        first, last, count = 0, 0, 0
        for t in range(starts[i], starts[i] + train[i]):
            if values[t] == values[t]:
                first, last, count = first if count else t, t, count + 1
        if count < FEWEST_READINGS:
            continue
        y, when = values[first : last + 1], times[first : last + 1]
        span = when[-1] - when[0]
        # A level's move over the whole span is just visible when its variance is 1/count of the noise's.
        unit = 1 / (span * count) if span > 0 else 0.0
        top = 2 * math.log(count) + 3
        low, high, u, scale = 0.0, top, 0.0, 0.0
        for _ in range(_ROUNDS):
            h = (high - low) / (lanes - 1)
            for j in range(lanes):
                work[j], work[_LANES + j] = _mix(high if j == lanes - 1 else low + j * h, top, unit)
            _profile(y, when, count - 1, work, deviance)
            best = 0
            for j in range(lanes):
                best = j if deviance[j] < deviance[best] else best
            centre = min(max(best, 1), lanes - 2)
            d = _vertex(deviance[centre - 1], deviance[centre], deviance[centre + 1], best - centre)
            u = top if high == top and d == 1 and best > centre else low + (centre + d) * h
            squares = work[4 * _LANES + centre - 1 :]
            scale = _parabola(squares[0], squares[1], squares[2], d) / (count - 1)
            if not span > 0 or not scale > 0:
                u, scale = 0.0, work[4 * _LANES] / (count - 1)
                break
            # The first grid is too coarse to trust its parabola.
            reach = h if high - low == top else h / 8
            low, high = max(u - reach, 0.0), min(u + reach, top)
        q, R = _mix(u, top, unit)
        fitted[0, i], fitted[1, i] = q * scale, R * scale


@step
def _mix(u: float, top: float, unit: float) -> tuple[float, float]:
    """The two variances up to scale: a log scale for their ratio, bent so as to reach 0 at both ends."""
    grown = math.expm1(u) * math.exp(3 - top)
    q, R = math.expm1(u) * unit, abs(math.expm1(u - top))
    return q / (grown + R), R / (grown + R)


@step
def _profile(y: Floats, times: Floats, terms: int, work: Floats, deviance: Floats) -> None:
    """-2 loglik at the best scale, for each lane's variances.

    `work` holds, a block of lanes each: q, R, m, P, the sum of squares, and the product of the innovations'
    variances. Fixed offsets in one array show the compiler that the lanes are independent.
    """
    lanes = len(deviance)
    q, R, m, P, squares, product = 0, _LANES, 2 * _LANES, 3 * _LANES, 4 * _LANES, 5 * _LANES
    for j in range(lanes):
        work[m + j], work[P + j] = y[0], work[R + j]
        work[squares + j], work[product + j], deviance[j] = 0.0, 1.0, 0.0
    then = times[0]
    for t in range(1, len(y)):
        reading = y[t]
        if reading != reading:
            continue
        dt, then = times[t] - then, times[t]
        for j in range(lanes):
            mean, spread, noise = work[m + j], work[P + j] + work[q + j] * dt, work[R + j]
            work[squares + j] += (reading - mean) ** 2 / (spread + noise)
            work[product + j] *= spread + noise
            work[m + j], work[P + j] = observe(mean, spread, reading, noise)
        if t % 8 == 0:
            for j in range(lanes):
                if far_from_one(work[product + j]):
                    deviance[j], work[product + j] = deviance[j] + math.log(work[product + j]), 1.0
    for j in range(lanes):
        total = deviance[j] + math.log(work[product + j]) + terms * math.log(work[squares + j])
        deviance[j] = total if total == total else math.inf  # no noise, yet two readings at one time


@step
def _vertex(left: float, middle: float, right: float, best: int) -> float:
    """Where from -1 to 1 the parabola through three points is lowest."""
    bend = left - 2 * middle + right
    return min(max(0.5 * (left - right) / bend, -1.0), 1.0) if 0 < bend < math.inf else float(best)


@step
def _parabola(left: float, middle: float, right: float, d: float) -> float:
    if d == 0 or not right < math.inf:
        return left if d < 0 else middle
    return middle + 0.5 * d * (right - left + d * (right - 2 * middle + left))
