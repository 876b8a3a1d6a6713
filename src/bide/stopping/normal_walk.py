"""When to stop learning about a normal mean: the backward recursion under A/B rules and Gittins indices.

After n reviews' worth of data with unit noise, the posterior mean m has variance 1/n, and

    V(n, m) = max(0, m, (1 - delta)(w m - k) + delta E[V(n + 1, m')]),

where k is the cost of testing.

Between the two edges V is smooth, and outside them it is 0 or m. So the expectation is a Gauss rule over
the inside plus closed forms, and Newton's method finds the edges. With w = 1 this is an arm against a safe
one; the upper edge is then far enough out that the arm is never given up.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import kernel, step

SAMPLES = 33  # of the value and the time to go, evenly from edge to edge
_NODES, _WEIGHTS = (tuple(x.tolist()) for x in np.polynomial.legendre.leggauss(8))
_MOST_PANELS = 512
OVERSHOOT = 0.5825971579390107  # of a normal walk past a far barrier, -zeta(1/2)/sqrt(2 pi)


class Walk(NamedTuple):
    """By precision n, rising: the edges, and between them V and the expected reviews to go."""

    n: Floats
    lower: Floats
    upper: Floats
    value: Floats
    reviews: Floats


class Table(NamedTuple):
    """A solution by ln n, in units of one review's move, in which the edges change slowly and settle."""

    log_n: Floats
    lower: Floats
    upper: Floats
    value: Floats

    @classmethod
    def of(cls, n: Floats, lower: Floats, upper: Floats, value: Floats) -> "Table":
        move, order = np.sqrt(1 / (n * (n + 1))), np.argsort(n)
        return cls._make(x[order] for x in (np.log(n), lower / move, upper / move, value / move[:, None]))

    def edges(self, n: Floats) -> Floats:
        """A row of lower edges, above one of upper edges."""
        at = np.log(n)
        return np.array([np.interp(at, self.log_n, edge) for edge in (self.lower, self.upper)])

    def values(self, n: Floats) -> Floats:
        """For each n, a row of V from edge to edge."""
        at = np.interp(np.log(n), self.log_n, np.arange(len(self.log_n)))
        row = np.minimum(at.astype(int), len(self.log_n) - 2)
        return self.value[row] + (at - row)[:, None] * (self.value[row + 1] - self.value[row])


def between(lower: Floats, upper: Floats, samples: Floats, m: Floats) -> Floats:
    """A figure at m, by a parabola through the nearest of its samples from edge to edge. Outside it is 0."""
    at = np.clip((m - lower) / np.where(upper > lower, upper - lower, 1), 0, 1) * (SAMPLES - 1)
    i = np.clip(np.rint(at), 1, SAMPLES - 2).astype(int)
    samples = np.broadcast_to(samples, (*i.shape, SAMPLES))
    left, middle, right = (np.take_along_axis(samples, i[..., None] + k, -1)[..., 0] for k in (-1, 0, 1))
    curve = middle + (at - i) / 2 * (right - left + (at - i) * (right - 2 * middle + left))
    return curve * ((lower < m) & (m < upper))


def strides(first: float, last: float, rate: float, fineness: float, exactly: bool = False) -> Floats:
    """Precisions from `first` on. Where one review changes little, several are taken as one.

    To end `exactly` at a deadline, they shorten again as it nears, since the edges then close fast.
    """
    n = [first]
    while n[-1] < last - 1e-6 * exactly:
        left = 4 * (last - n[-1]) if exactly else math.inf
        n.append(n[-1] + max(math.floor(fineness * min(n[-1], 1 / rate, left)), 1))
    return np.array(n, float)


def overshoot(n: Floats, stride: Floats) -> Floats:
    """How much further past an edge a stride of several reviews lands than single ones would."""
    extra = np.sqrt(stride / (n * (n + stride))) - np.sqrt(1 / (n * (n + 1)))
    return OVERSHOOT * extra * (stride > 1.5)


def solve_walk(n: Floats, rate: float, w: float, detail: bool = True, k: float = 0.0) -> Walk:
    """Back from n[-1], where a choice is forced. `rate` is the discount rate a review."""
    out = np.zeros((len(n), 2 + 2 * SAMPLES * detail))
    _backward(readonly(n), rate, w, k, out)
    shift = overshoot(n[:-1], np.diff(n))
    out = out[:-1]
    shift *= out[:, 0] < out[:, 1]
    return Walk(n[:-1], out[:, 0] - shift, out[:, 1] + shift, out[:, 2 : 2 + SAMPLES], out[:, 2 + SAMPLES :])


@step
def _ahead(m: float, sd: float, upper: float, grid: Floats, count: int) -> tuple[float, float, float]:
    """E[V(m')], its slope in m, and the expected reviews to go.

    `grid` has points, then weighted V and times.
    """
    z = (m - upper) / sd
    above, density = 0.5 * math.erfc(-z / math.sqrt(2)), math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    value = slope = time = 0.0
    if count:
        width = (grid[count - 1, 0] - grid[0, 0]) / (count - 1)
        middle, reach = (m - grid[0, 0]) / width, 7.5 * sd / width + 2
        for i in range(int(max(middle - reach, 0.0)), int(min(max(middle + reach + 1, 0.0), count))):
            z = (grid[i, 0] - m) / sd
            weight = math.exp(-0.5 * z * z)
            value += weight * grid[i, 1]
            slope += weight * grid[i, 1] * z
            time += weight * grid[i, 2]
    scale = 1 / (sd * math.sqrt(2 * math.pi))
    value = m * above + sd * density + scale * value
    return value, above + (upper * density + scale * slope) / sd, scale * time


@kernel
def _backward(n: Floats, rate: float, w: float, cost: float, out: Floats) -> None:
    later, now = np.empty((8 * _MOST_PANELS, 3)), np.empty((8 * _MOST_PANELS, 3))
    count, lower, upper = 0, 0.0, 0.0
    for t in range(len(n) - 2, -1, -1):
        stride = n[t + 1] - n[t]
        sd, delta = math.sqrt(stride / (n[t] * n[t + 1])), math.exp(-rate * stride)
        flow = -math.expm1(-rate * stride) * w
        fee = -math.expm1(-rate * stride) * cost
        if delta * _ahead(0.0, sd, upper, later, count)[0] < fee:  # testing does not pay even at break-even
            count, lower, upper = 0, 0.0, 0.0
            continue
        for side in range(2):
            m = upper if side else lower
            if side and w == 1:
                m = min(5.0 / math.sqrt(n[t]), 12 * sd / math.sqrt(1 - delta))
            # Each function is convex, so Newton's method is safe.
            for _ in range(100 if w < 1 or not side else 0):
                value, slope, _time = _ahead(m, sd, upper, later, count)
                change = (flow * m - fee + delta * value - side * m) / (flow + delta * slope - side)
                m -= change
                if abs(change) < 1e-7 * sd:
                    break
            out[t, side] = m
        lower, width = out[t, 0], out[t, 1] - out[t, 0]
        coming = math.sqrt((n[t] - n[t - 1]) / (n[t] * n[t - 1])) if t else sd
        # The quadrature's error must stay well below one step's discounting.
        span = 3.5 if rate * stride > 1e-5 else 1.8
        panels = int(min(width / (span * min(sd, coming)) + 1, _MOST_PANELS))
        samples = (out.shape[1] - 2) // 2
        for i in range(8 * panels + samples):
            k = i - 8 * panels
            share = (i // 8 + (1 + _NODES[i % 8]) / 2) / panels if k < 0 else k / (samples - 1)
            m = lower + width * share
            value, _slope, time = _ahead(m, sd, upper, later, count)
            value, time = flow * m - fee + delta * value, stride + time
            if k < 0:
                weight = _WEIGHTS[i % 8] * width / (2 * panels)
                now[i, 0], now[i, 1], now[i, 2] = m, weight * value, weight * time
            else:
                out[t, 2 + k], out[t, 2 + samples + k] = value, time
        later, now, count, upper = now, later, 8 * panels, out[t, 1]
