"""When to stop learning about an effect whose prior is any mixture of centred normals.

After n reviews with unit noise, the plain estimate x holds all that is known. With m its posterior mean,

    V(n, x) = max(0, m - c, (1 - delta)(w (m - c) - k) + delta E[V(n + 1, x')]),

where c is the cost of adopting and k that of testing. Gains while testing count only above c, or else the
best plan for a small effect would be to test for ever and never pay c.

Multiply through by f(n, x), the density of x before any data. By Bayes' rule the expectation then runs
backward, and x given x' is normal with variance 1/n - 1/n' whatever the prior. So each step blurs f V
with one normal curve, and the prior enters only through f and f m.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import heavy, kernel, step
from bide.stopping.experiment.priors.prior import Prior
from bide.stopping.normal_walk import OVERSHOOT, SAMPLES, Table, overshoot, strides

_FINENESS = 0.04  # of the strides; the edges are then good to about 1%
_FRACTIONS = np.geomspace(1 / 64, 0.7, 7)  # of a review, for rows that come before the first
_SURE = 9.0  # standard errors, past which no test goes on
_BLUR = 7.5  # standard deviations, past which a normal curve is nothing
_ROOT_2PI = math.sqrt(2 * math.pi)
_HEADROOM = 300.0  # f is scaled up by e to this power, so that it does not underflow far out in a tail
_DEAREST = 1e3  # times the lift or the noise; a higher ship cost only shifts the rule


class WalkTerms(NamedTuple):
    """The discount rate a review, the treatment's share, the costs c and k, and the n of a deadline."""

    rate: float
    share: float
    ship: float = 0.0
    run: float = 0.0
    end: float = math.inf


class _ReviewGrids(NamedTuple):
    """For each count of reviews n: the stage that follows (-1 if a choice is forced), and a grid of x.

    The grids lie end to end, from `starts`, and each is centred on break-even. Testing may go on to
    `reach` points on either side. `rim` is how far out single reviews would move the edges.
    """

    n: Floats
    follows: Ints
    spacing: Floats
    reach: Ints
    starts: Ints
    rim: Floats


@lru_cache(2048)
def solve_mixture(prior: Prior, terms: WalkTerms) -> Table:
    """The edges in x, from break-even, and between them V."""
    # Where one step discounts or costs much, V has a sharp corner, which takes a finer grid.
    points = 6 if terms.rate >= 0.1 else 3 if terms.run else 2
    stages, settled = _stages(terms.rate, terms.end, points)
    terms = terms._replace(ship=min(terms.ship, _DEAREST * max(prior.lift, 1.0)))
    variances, log_weights = map(readonly, prior.mixture(_SURE / math.sqrt(stages.n[0]) + 4 * terms.ship))
    centres, out = np.zeros(len(stages.n)), np.zeros((len(stages.n), 2 + SAMPLES))
    if terms.ship:
        _break_even(variances, log_weights, stages.n, terms.ship, centres)
    weights = readonly(np.exp(log_weights + _HEADROOM))
    _backward(stages, readonly(centres), variances, weights, WalkTerms._make(map(float, terms)), out)
    return Table.of(stages.n[settled], out[settled, 0], out[settled, 1], out[settled, 2:])


@lru_cache(256)
def _stages(rate: float, end: float, points: int) -> tuple[_ReviewGrids, Ints]:
    """The stages, with so many `points` to one step's move, and those of them that are fit to be read."""
    top, run_in = 3 / rate + 20, 3 / rate + 2
    if end < math.inf:
        n = strides(max(math.floor(end - run_in), 1), end, rate, _FINENESS, exactly=True)
        stride, ends, settled = np.diff(n, append=end + 1), np.array([len(n)]), np.arange(len(n))
    else:
        main = np.r_[_FRACTIONS, strides(1, top + run_in, rate, _FINENESS), _FRACTIONS + 1]
        # Long after the horizon the edges change slowly, so two short runs cover it.
        runs = [np.sort(main), *(strides(k * top, k * top + run_in, rate, _FINENESS) for k in (4, 40))]
        n, ends = np.concatenate(runs), np.cumsum([len(run) for run in runs])
        stride = np.maximum(np.floor(_FINENESS * np.minimum(n, 1 / rate)), 1)
        settled = np.r_[np.flatnonzero(n <= top), ends[:-1]]  # too far from a forced choice to feel it
    follows = np.rint(np.interp(n + stride, n, np.arange(len(n)))).astype(np.int64)
    sd = np.sqrt(stride / (n * (n + stride)))
    spacing = np.minimum(sd / points, 0.4 / np.sqrt(n))
    reach = np.minimum(_SURE / np.sqrt(n), 30 * sd)
    span = reach.copy()
    np.maximum.at(span, follows, reach + _BLUR * sd)
    follows[ends - 1] = -1
    starts = np.r_[0, np.cumsum(2 * np.ceil(span / spacing) + 3)]
    stages = _ReviewGrids(
        readonly(n),
        readonly(follows, np.int64),
        readonly(spacing),
        readonly(np.floor(reach / spacing), np.int64),
        readonly(starts, np.int64),
        readonly(overshoot(n, stride)),
    )
    return stages, settled


@kernel
def _break_even(variances: Floats, log_weights: Floats, n: Floats, cost: float, out: Floats) -> None:
    """For each n, the x at which m is the cost: by Newton's method from the last, kept inside a bracket."""
    x = cost
    for t in range(len(n)):
        spread = variances + 1 / n[t]
        shrink, before = variances / spread, log_weights - 0.5 * np.log(spread)
        low, high = cost, cost + 50 / math.sqrt(n[t])
        for _ in range(100):
            x = x if low <= x <= high else (low + high) / 2
            weights = before - 0.5 * x * x / spread
            weights = np.exp(weights - weights.max())
            weights /= weights.sum()
            kept = (weights * shrink).sum()
            slope = kept + n[t] * x * x * (weights * (shrink - kept) ** 2).sum()
            low, high = (x, high) if kept * x < cost else (low, x)
            change = (cost - kept * x) / slope
            x += change
            if abs(change) < 1e-3 / n[t]:
                break
        out[t] = x


@kernel
@heavy
def _backward(
    stages: _ReviewGrids, centres: Floats, variances: Floats, weights: Floats, terms: WalkTerms, out: Floats
) -> None:
    values = np.zeros(stages.starts[-1])  # f V
    for t in range(len(stages.n) - 1, -1, -1):
        n, h, later = stages.n[t], stages.spacing[t], stages.follows[t]
        first, stop = stages.starts[t], stages.starts[t + 1]
        value, middle = values[first:stop], (stop - first) // 2
        f, adopt = _densities(variances, weights, n, centres[t] - middle * h, h, stop - first)
        for i in range(len(f)):  # whole-array arithmetic would take seconds longer to compile
            adopt[i] -= terms.ship * f[i]
            value[i] = max(adopt[i], 0.0)
        # What the trapezoid rule loses at a corner.
        value[middle] = (adopt[middle + 1] - adopt[middle - 1]) / 24
        if later < 0:
            continue
        stride = stages.n[later] - n
        delta, fade = math.exp(-terms.rate * stride), -math.expm1(-terms.rate * stride)
        flow, fee = fade * terms.share, fade * terms.run
        learnt = delta * _ahead(stages, centres, t, 0.0, values) / f[middle]
        if learnt <= fee:
            # A whole stride does not pay even at break-even. Single reviews may, in a band that shrinks so.
            move = math.sqrt(stride / (n * (n + stride)))
            out[t, 1] = max(stages.rim[t] - OVERSHOOT * move * (1 - learnt / max(fee, 1e-300)), 0.0)
            out[t, 0] = -out[t, 1]
            continue
        for side in range(2):  # walk out from the middle, until acting beats testing
            way = 2 * side - 1
            gap = inner = 0.0
            edge = float(stages.reach[t])
            for j in range(-1, stages.reach[t] + 1):
                i = middle + way * j
                ahead = _ahead(stages, centres, t, way * j * h, values)
                testing = flow * adopt[i] - fee * f[i] + delta * ahead
                innermost, inner = inner, gap
                gap = (testing - side * adopt[i]) / f[i]
                if j > 0 and not gap > 0:
                    edge = j - 1 + _crossing(innermost, inner, gap)
                    break
                if j >= 0:
                    value[i] = testing
            out[t, side] = way * (edge * h + stages.rim[t])
        h = (out[t, 1] - out[t, 0]) / (SAMPLES - 1)
        f, adopt = _densities(variances, weights, n, centres[t] + out[t, 0], h, SAMPLES)
        for k in range(SAMPLES):
            ahead = _ahead(stages, centres, t, out[t, 0] + k * h, values)
            out[t, 2 + k] = (flow * adopt[k] + delta * ahead) / f[k] - flow * terms.ship - fee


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
            while 0 <= i < count and height > 1e-100:
                f[i] += height
                fm[i] += height * shrink * (first + i * h)
                height *= ratio
                ratio *= bend
                i += way
    return f, fm


@step
def _ahead(stages: _ReviewGrids, centres: Floats, t: int, offset: float, values: Floats) -> float:
    """f E[V(x')], by the trapezoid rule on the next stage's grid."""
    later = stages.follows[t]
    n, after, h = stages.n[t], stages.n[later], stages.spacing[later]
    v, half = (after - n) / (n * after), (stages.starts[later + 1] - stages.starts[later]) // 2
    # A narrow prior draws x' back toward zero, as far as x n / after.
    pull = min((centres[t] + offset) * (1 - n / after), _SURE * math.sqrt(v))
    x = centres[t] + offset - centres[later]
    low = max(math.ceil((x - max(pull, 0.0) - _BLUR * math.sqrt(v)) / h), -half)
    high = min(math.floor((x - min(pull, 0.0) + _BLUR * math.sqrt(v)) / h), half)
    away, middle = low * h - x, stages.starts[later] + half
    height = h * math.exp(-0.5 * away * away / v) / (math.sqrt(v) * _ROOT_2PI)
    ratio, bend = math.exp(-(away + h / 2) * h / v), math.exp(-h * h / v)
    value = 0.0
    for i in range(middle + low, middle + high + 1):
        value += height * values[i]
        height *= ratio
        ratio *= bend
    return value
