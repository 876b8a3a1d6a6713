"""The filter and the smoother for a `StateSpace`, one sensor at a time."""

import math
from typing import NamedTuple, Self

import numpy as np

from bide._checks import Bools, Floats, readonly
from bide._jit import inlined, kernel, step
from bide.filtering.filtered import Filtered
from bide.filtering.statespace.factored import condition, discover, expand, net, net_product, propagate
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import Sensors, Transitions, factors, sensors_at, steps_between

_LOG_2PI = math.log(2 * math.pi)
_PIECE = 40_000_000  # rows times states cubed between chances to interrupt
_TABLE = 1 << 17  # numbers in a table of uneven steps, so that it stays in the processor's cache
_Arrays = tuple[Floats, ...]


class StateBelief(NamedTuple):
    """The state is m + B (anything) + noise of covariance U diag(d) U'. A run moves it on in place."""

    m: Floats
    U: Floats
    d: Floats
    B: Floats

    @classmethod
    def prior(cls, model: StateSpace, integrated: bool) -> Self:
        n, extra = model.shape[1], model.shape[0] * integrated
        diffuse = model.cov is None
        U, d = factors(np.pad(np.zeros((n, n)) if diffuse else model.cov, (0, extra))[None])
        m = np.pad(np.zeros(n) if diffuse else model.mean, (0, extra))
        return cls(m, U[0].copy(), d[0].copy(), np.pad(np.eye(n) * diffuse, (0, extra)))


class Work(NamedTuple):
    """Room for the filter. While `steady[0]` is set, the gains and the covariance in it are used again."""

    scratch: Floats
    moved: Floats
    before: Floats
    K: Floats
    precision: Floats
    P: Floats
    steady: Bools

    @classmethod
    def blank(cls, model: StateSpace, size: int) -> Self:
        sensors, n = model.shape
        shapes = ((3 * size + 4, 2 * size), size, (size, size), (sensors, size), sensors, (n, n))
        return cls._make([*(np.full(shape, np.nan) for shape in shapes), np.zeros(1, bool)])


class Run(NamedTuple):
    """A pass of the filter. `residuals` are each sensor's error in standard deviations."""

    filtered: Filtered
    residuals: Floats
    steps: list[Transitions]  # one for each piece of the rows
    beliefs: Floats


def run_filter(
    model: StateSpace,
    belief: StateBelief,
    y: Floats,
    start: float,
    times: Floats,
    integrated: bool,
    *,
    keep_steps: bool = False,
    keep_beliefs: bool = False,
) -> Run:
    """Filter from a belief at time `start`. Smoothing needs every row's step and belief kept."""
    moving = times
    if not (keep_beliefs or integrated or belief.d.any()) and (np.eye(len(belief.m)) == belief.B).all():
        # Total ignorance does not decay, so time starts at the first reading.
        start = times[-1] if np.isnan(y).all() else times[np.isnan(y).all(axis=1).argmin()]
        moving = np.maximum(times, start)
    n, size, rows = model.shape[1], len(belief.m), len(y)
    mean, cov, residuals = np.empty((rows, n)), np.empty((rows, n, n)), np.empty(y.shape)
    # Each row keeps U, then B if any state is unknown, then m and d.
    beliefs = np.empty((rows * keep_beliefs, (1 + belief.B.any()) * size + 2, size))
    piece = max(_PIECE // max(size**3, 40), 1)
    if rows > (entries := max(_TABLE // size**2, 16)) and np.count_nonzero(np.diff(moving, 2)) > entries:
        piece = min(piece, entries)
    work, deviance, kept = Work.blank(model, size), 0.0, []
    for a in range(0, rows, piece):
        at = slice(a, a + piece)
        steps = steps_between(model, moving[a - 1] if a else start, moving[at], integrated)
        sensors = sensors_at(model, times[at], np.isnan(y[at]), integrated)
        work.steady[0] = False
        out = mean[at], cov[at], residuals[at], beliefs[at]
        deviance += _filter(readonly(y[at]), steps, sensors, belief, out, work)
        if keep_steps:
            kept.append(steps)
    return Run(Filtered(mean, cov, -0.5 * deviance), residuals, kept, beliefs)


def run_smoother(run: Run) -> Filtered:
    """Each row's state given the next one's is an ordinary update, which also serves a diffuse start.

    The run is used up: its arrays are overwritten, since fresh memory is slow.
    """
    mean, cov = run.filtered.mean, run.filtered.cov
    stop, n = len(mean), run.beliefs.shape[2]
    work = np.empty((3 * n + 4, 2 * n)), np.empty(n), np.empty((n, n))
    for T, G, q, index in reversed(run.steps):
        # A piece's first step smooths the last row of the piece before.
        mix, at = np.linalg.inv(G), slice(max(stop - len(index) - 1, 0), stop)
        _smooth(run.beliefs[at], Sensors(readonly(mix), readonly(mix @ T), q, index), mean[at], cov[at], work)
        stop -= len(index)
    return Filtered(mean, cov, run.filtered.loglik)


@step
def filter_rows(
    y: Floats, steps: Transitions, sensors: Sensors, belief: StateBelief, out: _Arrays, work: Work
) -> float:
    """Move the belief on through some rows. Returns their -2 loglik, if `work` was not already steady."""
    Ts, Gs, qs, step_of = steps
    mixes, Zs, hs, sensors_of = sensors
    m, U, d, B = belief
    mean, cov, residuals, beliefs = out
    n, p, shown = len(m), y.shape[1], mean.shape[1]
    scratch, moved, before, K, precision, P, settled = work
    deviance, logs, diffuse, steady = 0.0, 0.0, _any(B), settled[0]
    for t in range(len(y)):
        s, o = step_of[t], sensors_of[t]
        # Once the covariance repeats itself, so do the gains, until the spacing or the sensors change.
        steady = steady and s == step_of[t - 1] and o == sensors_of[t - 1]
        if not steady:
            propagate(U, d, Ts[s], Gs[s], qs[s], scratch)
            if diffuse:
                _turn(Ts[s], B, scratch)
            logs, learning = 0.0, diffuse
            for k in range(p):
                if hs[o, k] == hs[o, k]:
                    F = discover(U, d, B, Zs[o, k], hs[o, k], K[k], scratch) if diffuse else 0.0
                    precision[k] = 0.0
                    if F == 0:
                        F = condition(U, d, Zs[o, k], hs[o, k], K[k])
                        precision[k] = 1 / math.sqrt(F)
                    logs += _LOG_2PI + math.log(F) if F > 0 else 0.0
            diffuse = diffuse and _any(B)
            expand(U, d, P)
            steady = _repeats(U, d, before) and not learning
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += Ts[s, i, j] * m[j]
            moved[i] = total
        deviance += logs
        for k in range(p):
            residuals[t, k] = math.nan
            if hs[o, k] == hs[o, k]:
                v = 0.0
                for j in range(k, p):
                    v += mixes[o, k, j] * y[t, j] if hs[o, j] == hs[o, j] else 0.0
                for j in range(n):
                    v -= Zs[o, k, j] * moved[j]
                for j in range(n):
                    moved[j] += K[k, j] * v
                if precision[k] == math.inf:  # the reading was certain, so it is either right or impossible
                    deviance += math.inf if net(v, 1e4 * abs(y[t, k])) else 0.0
                elif precision[k] > 0:
                    residuals[t, k] = v * precision[k]
                    deviance += residuals[t, k] ** 2
        for i in range(n):
            m[i] = moved[i]
        for i in range(shown):
            mean[t, i] = moved[i]
            for j in range(shown):
                cov[t, i, j] = P[i, j]
        if diffuse:
            _blank(B, mean[t], cov[t])
        if len(beliefs):
            for j in range(n):
                beliefs[t, -2, j], beliefs[t, -1, j] = m[j], d[j]
                for i in range(n):
                    beliefs[t, i, j] = U[i, j]
                for i in range(beliefs.shape[1] - n - 2):
                    beliefs[t, n + i, j] = B[i, j]
    settled[0] = steady
    return deviance


_filter = kernel.without_allocation(filter_rows)


@kernel.without_allocation
def _smooth(beliefs: Floats, next_states: Sensors, mean: Floats, cov: Floats, work: _Arrays) -> None:
    mixes, Zs, qs, step_of = next_states
    scratch, K, J = work
    n = beliefs.shape[2]
    diffuse = beliefs.shape[1] > n + 2
    for t in range(len(mean) - 1, -1, -1):
        U, B, m, d = beliefs[t, :n], beliefs[t, n:-2], beliefs[t, -2], beliefs[t, -1]
        if t + 1 < len(mean):
            s, later = step_of[t + 1 - len(mean)], beliefs[t + 1]  # the steps end with the rows
            J.fill(0.0)
            for k in range(n):
                z = Zs[s, k]
                if not diffuse or discover(U, d, B, z, qs[s, k], K, scratch) == 0:
                    condition(U, d, z, qs[s, k], K)
                v = 0.0
                for j in range(n):
                    v += mixes[s, k, j] * later[-2, j] - z[j] * m[j]
                    pull = mixes[s, k, j]
                    for i in range(n):
                        pull -= z[i] * J[i, j]
                    for i in range(n):
                        J[i, j] += K[i] * pull
                for i in range(n):
                    m[i] += K[i] * v
            # The covariance is J P' J' plus what is left given the next state; so too for what is diffuse.
            propagate(later[:n], later[-1], J, U, d, scratch)
            _turn(J, later[n:-2], scratch)
            for i in range(n):
                d[i] = later[-1, i]
                for j in range(n):
                    U[i, j] = later[i, j]
                    if diffuse:
                        B[i, j] += later[n + i, j]
        expand(U, d, cov[t])
        for i in range(mean.shape[1]):
            mean[t, i] = m[i]
        if diffuse:
            _blank(B, mean[t], cov[t])


@step
def _any(B: Floats) -> bool:
    for x in B.flat:  # noqa: SIM110
        if x != 0:
            return True
    return False


@step
def _turn(T: Floats, B: Floats, scratch: Floats) -> None:
    """B becomes T B."""
    for j in range(len(B)):
        for i in range(len(B)):
            scratch[0, i] = net_product(T[i], B[:, j], len(B), 1e3)
        for i in range(len(B)):
            B[i, j] = scratch[0, i]


@step
def _blank(B: Floats, mean: Floats, cov: Floats) -> None:
    """Mark the states that are still unknown."""
    for i in range(len(mean)):
        if _any(B[i : i + 1]):
            cov[i, :] = cov[:, i] = math.nan
            mean[i], cov[i, i] = math.nan, math.inf


@inlined
def _repeats(U: Floats, d: Floats, before: Floats) -> bool:
    """Whether the factors are as last time to a few bits. Notes them for next time."""
    same = True
    for j in range(len(d)):
        same &= abs(d[j] - before[j, j]) <= 2e-15 * d[j]
        before[j, j] = d[j]
        for i in range(j):
            same &= (U[i, j] - before[i, j]) ** 2 * d[j] <= 4e-30 * (d[i] + U[i, j] ** 2 * d[j])
            before[i, j] = U[i, j]
    return same
