"""When to stop learning about an effect whose prior is any mixture of centred normals.

After n reviews with unit noise, the plain estimate x holds all that is known. With m its posterior mean,

    V(n, x) = max(0, m, (1 - delta) w m + delta E[V(n + 1, x')]).

Multiply through by f(n, x), the density of x before any data. By Bayes' rule the expectation then runs
backward, and x given x' is normal with variance 1/n - 1/n' whatever the prior. So each step blurs f V
with one normal curve, and the prior enters only through f and f m.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel, step
from bide.stopping.experiment.priors.mixture import student
from bide.stopping.normal_walk import SAMPLES, Walk, overshoot, strides

_FINENESS = 0.04  # of the strides; the edges are then good to about 1%
_FRACTIONS = np.geomspace(1 / 64, 0.7, 7)  # of a review, for rows that come before the first
_SURE = 9.0  # standard errors, past which no test goes on
_BLUR = 7.5  # standard deviations, past which a normal curve is nothing
_ROOT_2PI = math.sqrt(2 * math.pi)


class _Stages(NamedTuple):
    """For each count of reviews n: the stage that follows (-1 if a choice is forced), and a grid of x.

    The grids lie end to end, from `starts`, and each is centred on zero. Testing may go on to `reach`
    points on either side. `rim` is how far out single reviews would move the edges.
    """

    n: Floats
    follows: Ints
    spacing: Floats
    reach: Ints
    starts: Ints
    rim: Floats


def solve_student(tails: float, lift: float, rate: float, share: float) -> Walk:
    """By n: the edges in x, and between them V and the expected reviews to go."""
    stages, settled = _stages(rate)
    variances, log_weights = student(tails, lift, _SURE / math.sqrt(stages.n[0]))
    out = np.zeros((len(stages.n), 2 + 2 * SAMPLES))
    _backward(stages, readonly(variances), readonly(np.exp(log_weights)), rate, share, out)
    out = out[settled]
    return Walk(stages.n[settled], out[:, 0], out[:, 1], out[:, 2 : 2 + SAMPLES], out[:, 2 + SAMPLES :])


def _stages(rate: float) -> tuple[_Stages, Ints]:
    """The stages, and those that are far enough from a forced choice not to feel it."""
    top, run_in = 3 / rate + 20, 3 / rate + 2
    main = np.r_[_FRACTIONS, strides(1, top + run_in, rate, _FINENESS), _FRACTIONS + 1]
    # Long after the horizon the edges change slowly, so two short runs cover it.
    runs = [np.sort(main), *(strides(k * top, k * top + run_in, rate, _FINENESS) for k in (4, 40))]
    n, ends = np.concatenate(runs), np.cumsum([len(run) for run in runs])
    stride = np.maximum(np.floor(_FINENESS * np.minimum(n, 1 / rate)), 1)
    follows = np.rint(np.interp(n + stride, n, np.arange(len(n)))).astype(np.int64)
    sd = np.sqrt(stride / (n * (n + stride)))
    # Where one step discounts much, V has a sharp corner, which takes a finer grid.
    spacing = np.minimum(sd / (2 if rate < 0.1 else 6), 0.4 / np.sqrt(n))
    reach = np.minimum(_SURE / np.sqrt(n), 30 * sd)
    span = reach.copy()
    np.maximum.at(span, follows, reach + _BLUR * sd)
    follows[ends - 1] = -1
    starts = np.r_[0, np.cumsum(2 * np.ceil(span / spacing) + 3)]
    stages = _Stages(
        readonly(n),
        readonly(follows, np.int64),
        readonly(spacing),
        readonly(np.floor(reach / spacing), np.int64),
        readonly(starts, np.int64),
        readonly(overshoot(n, stride)),
    )
    return stages, np.r_[np.flatnonzero(n <= top), ends[:-1]]


@kernel
def _backward(
    stages: _Stages, variances: Floats, weights: Floats, rate: float, w: float, out: Floats
) -> None:
    values, times = np.zeros(stages.starts[-1]), np.zeros(stages.starts[-1])  # each times f
    for t in range(len(stages.n) - 1, -1, -1):
        n, h, later = stages.n[t], stages.spacing[t], stages.follows[t]
        first, stop = stages.starts[t], stages.starts[t + 1]
        value, time, middle = values[first:stop], times[first:stop], (stop - first) // 2
        f, adopt = _densities(variances, weights, n, -middle * h, h, stop - first)
        value[:] = np.maximum(adopt, 0.0)
        if later < 0:
            continue
        stride = stages.n[later] - n
        delta, flow = math.exp(-rate * stride), -math.expm1(-rate * stride) * w
        for side in range(2):  # walk out from the middle, until acting beats testing
            way = 2 * side - 1
            gap = inner = 0.0
            edge = float(stages.reach[t])
            for j in range(-1, stages.reach[t] + 1):
                i = middle + way * j
                ahead, wait = _ahead(stages, t, way * j * h, values, times)
                testing = flow * adopt[i] + delta * ahead
                innermost, inner = inner, gap
                gap = (testing - side * adopt[i]) / f[i]
                if j > 0 and not gap > 0:
                    edge = j - 1 + _crossing(innermost, inner, gap)
                    # Share the last cell by where the edge cuts it, since the time jumps there.
                    time[i] = max(edge - j + 0.5, 0.0) * (stride * f[i] + wait)
                    time[i - way] *= min(edge - j + 1.5, 1.0)
                    break
                if j >= 0:
                    value[i], time[i] = testing, stride * f[i] + wait
            out[t, side] = way * (edge * h + stages.rim[t])
        h = (out[t, 1] - out[t, 0]) / (SAMPLES - 1)
        f, adopt = _densities(variances, weights, n, out[t, 0], h, SAMPLES)
        for k in range(SAMPLES):
            ahead, wait = _ahead(stages, t, out[t, 0] + k * h, values, times)
            out[t, 2 + k] = (flow * adopt[k] + delta * ahead) / f[k]
            out[t, 2 + SAMPLES + k] = stride + wait / f[k]


@step
def _crossing(before: float, inside: float, outside: float) -> float:
    """Where between 0 and 1 the parabola through values at -1, 0 and 1 falls to zero."""
    bend, slope = (outside - 2 * inside + before) / 2, (outside - before) / 2
    root = 2 * inside / (math.sqrt(max(slope * slope - 4 * bend * inside, 0.0)) - slope)
    return root if 0 < root <= 1 else 0.5


@step
def _densities(
    variances: Floats, weights: Floats, n: float, first: float, h: float, count: int
) -> tuple[Floats, Floats]:
    """f and f m, at `count` points h apart. Along such a grid a normal curve needs only products."""
    f, fm = np.zeros(count), np.zeros(count)
    peak = int(min(max(-first / h, 0.0), count - 1))
    for k in range(len(weights)):
        v = variances[k] + 1 / n
        bend, shrink = math.exp(-h * h / v), variances[k] / v
        for way in (-1, 1):  # outward from the peak, so that underflow loses nothing
            i = peak + (way > 0)
            x = first + i * h
            height = weights[k] * math.exp(-0.5 * x * x / v) / (math.sqrt(v) * _ROOT_2PI)
            ratio = math.exp(-(way * x + h / 2) * h / v)
            while 0 <= i < count and height > 1e-150:
                f[i] += height
                fm[i] += height * shrink * (first + i * h)
                height *= ratio
                ratio *= bend
                i += way
    return f, fm


@step
def _ahead(stages: _Stages, t: int, x: float, values: Floats, times: Floats) -> tuple[float, float]:
    """f E[V(x')] and f times the expected reviews to go, by the trapezoid rule on the next stage's grid."""
    later = stages.follows[t]
    n, after, h = stages.n[t], stages.n[later], stages.spacing[later]
    v, half = (after - n) / (n * after), (stages.starts[later + 1] - stages.starts[later]) // 2
    # A narrow prior draws x' back toward zero, as far as x n / after.
    low = max(math.ceil((min(x, x * n / after) - _BLUR * math.sqrt(v)) / h), -half)
    high = min(math.floor((max(x, x * n / after) + _BLUR * math.sqrt(v)) / h), half)
    away, middle = low * h - x, stages.starts[later] + half
    height = h * math.exp(-0.5 * away * away / v) / (math.sqrt(v) * _ROOT_2PI)
    ratio, bend = math.exp(-(away + h / 2) * h / v), math.exp(-h * h / v)
    value = time = 0.0
    for i in range(middle + low, middle + high + 1):
        value += height * values[i]
        time += height * times[i]
        height *= ratio
        ratio *= bend
    return value, time
