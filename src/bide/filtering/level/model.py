"""The local level: a random walk, read with noise.

dX = dW,  Var dW = process_var dt;        y = X + noise,  Var noise = noise_var

It is fitted by exact maximum likelihood. The overall scale has a closed form, which leaves the mix of the two
variances. That likelihood can have two peaks and often peaks at an end, so it is searched on a grid that
includes both ends, and the grid closes in on its best point. A whole grid costs little more than one point:
it runs in vector lanes.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, Ints, finite, non_negative, readings, readonly, times_of, timestamps
from bide._errors import DataError, ModelError
from bide._jit import Record, inlined, kernel, record, step
from bide.filtering.learner import Belief, Known, Learner, Memory, Row, Steps
from bide.filtering.series import Series, readings_in

FEWEST_READINGS = 3
_LANES = 16
_ROUNDS = 3
# A filter for each point of the grid. Fixed offsets show the compiler that the lanes are independent.
# "product" is of the innovations' variances, and "deviance" is -2 loglik at the best scale.
_FILTERS = record(**dict.fromkeys(("q", "R", "m", "P", "squares", "product", "deviance"), _LANES))
# Fitted on n readings, a level has about so many times R/n more error variance than its filter believes.
_MISFIT = 4.0


# The steps that the local level's stream, batch filter and fit all share.


@step
def observe(m: float, P: float, y: float, R: float) -> tuple[float, float]:
    """Mean and variance after seeing y with noise variance R. A missing y teaches nothing."""
    if y != y:
        return m, P
    F = P + R
    if 0.0 < F < math.inf:
        K = P / F
        return m + K * (y - m), K * R
    return y, R  # nothing was known, or the reading is exact


@step
def far_from_one(product: float) -> bool:
    return (product > 1e100) | (product < 1e-100)


def fit_levels(series: Series, train: Ints) -> tuple[Floats, Floats]:
    """process_var and noise_var of each series' first `train` rows; NaN where there are too few readings."""
    fitted, train = np.full((len(train), 2), np.nan), readonly(train, np.int64)

    def fit(a: int, b: int) -> None:
        _fit(
            series.values,
            series.times,
            series.starts[a:b],
            train[a:b],
            fitted[a:b],
            np.empty(1, _FILTERS),
            _LANES,
        )

    series.each(fit, "Fitting", rows=25_000)
    return fitted[:, 0], fitted[:, 1]


@kernel.without_allocation
def _fit(
    values: Floats, times: Floats, starts: Ints, train: Ints, fitted: Floats, work: Record, lanes: int
) -> None:
    filters = work[0]
    squares, deviance = filters["squares"], filters["deviance"]
    for i in range(len(train)):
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
                filters["q"][j], filters["R"][j] = _mix(high if j == lanes - 1 else low + j * h, top, unit)
            _profile(y, when, count - 1, filters, lanes)
            best = 0
            for j in range(lanes):
                best = j if deviance[j] < deviance[best] else best
            centre = min(max(best, 1), lanes - 2)
            d = _vertex(deviance[centre - 1], deviance[centre], deviance[centre + 1], best - centre)
            u = top if high == top and d == 1 and best > centre else low + (centre + d) * h
            scale = _parabola(squares[centre - 1], squares[centre], squares[centre + 1], d) / (count - 1)
            if not span > 0 or not scale > 0:
                u, scale = 0.0, squares[0] / (count - 1)
                break
            # The first grid is too coarse to trust its parabola.
            reach = h if high - low == top else h / 8
            low, high = max(u - reach, 0.0), min(u + reach, top)
        q, R = _mix(u, top, unit)
        fitted[i, 0], fitted[i, 1] = q * scale, R * scale


@step
def _mix(u: float, top: float, unit: float) -> tuple[float, float]:
    """The two variances up to scale: a log scale for their ratio, bent so as to reach 0 at both ends."""
    grown = math.expm1(u) * math.exp(3 - top)
    q, R = math.expm1(u) * unit, abs(math.expm1(u - top))
    return q / (grown + R), R / (grown + R)


@step
def _profile(y: Floats, times: Floats, terms: int, f: Record, lanes: int) -> None:
    """Run the filter of each lane's variances, and fill in its deviance."""
    for j in range(lanes):
        f["m"][j], f["P"][j] = y[0], f["R"][j]
        f["squares"][j], f["product"][j], f["deviance"][j] = 0.0, 1.0, 0.0
    then = times[0]
    for t in range(1, len(y)):
        reading = y[t]
        if reading != reading:
            continue
        dt, then = times[t] - then, times[t]
        for j in range(lanes):
            mean, spread, noise = f["m"][j], f["P"][j] + f["q"][j] * dt, f["R"][j]
            f["squares"][j] += (reading - mean) ** 2 / (spread + noise)
            f["product"][j] *= spread + noise
            f["m"][j], f["P"][j] = observe(mean, spread, reading, noise)
        if t % 8 == 0:
            for j in range(lanes):
                if far_from_one(f["product"][j]):
                    f["deviance"][j] += math.log(f["product"][j])
                    f["product"][j] = 1.0
    for j in range(lanes):
        total = f["deviance"][j] + math.log(f["product"][j]) + terms * math.log(f["squares"][j])
        f["deviance"][j] = total if total == total else math.inf  # no noise, yet two readings at one time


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


@dataclass(frozen=True, eq=False)
class LocalLevel:
    """A level that wanders as a random walk and is read with noise.

    For a panel, any parameter may be an array with one entry a series. NaN variances there mark a series
    without a model, whose results are NaN.

    Attributes:
        process_var: Variance of the level's move in one unit of time.
        noise_var: Variance of one reading around the level.
        mean: Of the level at the first row, before it is seen. Leave it out for a diffuse start.
        variance: Of the level at the first row; goes with `mean`.
    """

    process_var: Any
    noise_var: Any
    mean: Any = None
    variance: Any = None

    def __post_init__(self) -> None:
        if self.mean is not None and self.variance is None:
            raise ModelError(f"mean={self.mean} needs a variance. Give both, or neither for a diffuse start.")
        checks = {"process_var": _variance, "noise_var": _variance, "mean": finite, "variance": non_negative}
        for name, check in checks.items():
            if name.endswith("_var") or getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))

    @classmethod
    def fit(cls, y: ArrayLike, times: ArrayLike | None = None) -> Self:
        """Exact maximum likelihood with a diffuse start, for a series or each column of a panel."""
        y, times = readings("y", y), times_of(y, times)
        series = Series.from_columns(y, None if times is None else timestamps(times, len(y)))
        process_var, noise_var = fit_levels(series, series.lengths)
        need = f"a local level needs {FEWEST_READINGS} readings to be fitted"
        if y.ndim == 1:
            if np.isnan(noise_var[0]):
                raise DataError(f"y has {np.isfinite(y).sum()} readings, but {need}. Give the variances.")
            return cls(process_var[0], noise_var[0])
        if (short := np.flatnonzero(np.isnan(noise_var))).size:
            warnings.warn(f"Columns {short} are too short and get NaN: {need}.", stacklevel=2)
        return cls(process_var, noise_var)

    def parameters(self, count: int) -> Floats:
        """Rows of process_var, noise_var, mean and variance, a column a series. Diffuse is NaN and inf."""
        start = (math.nan, math.inf) if self.mean is None else (self.mean, self.variance)
        table = np.empty((4, count))
        for row, value in zip(table, (self.process_var, self.noise_var, *start), strict=True):
            if np.shape(value) not in ((), (count,)):
                raise ModelError(
                    f"The model has a parameter of shape {np.shape(value)}, but the data has {count} series. "
                    "Give one number, or one for each column."
                )
            row[:] = value
        return table


def _variance(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind == "f":
        non_negative(name, value[~np.isnan(value)])
        return readonly(value.copy())
    return non_negative(name, value)


# The local level as a learner.


@inlined
def spread(P: float, q: float, R: float, misfit: float) -> tuple[float, float]:
    """The standard error at variance P, with what a `misfit` adds; and the variance of the next move.

    After a long gap that differs from the move just seen, and with q = 0 it outlives the steady state's.
    """
    ahead, error = P + q, math.sqrt(P + misfit) if math.inf > P else math.nan
    return error, ahead * (ahead / (ahead + R)) if ahead != 0 else 0.0


@inlined
def _learn(known: Known, row: Row) -> Belief:
    state = known.state
    q, R, m, P = state["process_var"], state["noise_var"], state["mean"], state["variance"]
    if state["time"] == state["time"]:
        P += q * (row.time - state["time"])
    if P == P:
        m, P = observe(m, P, row.value, R)
    state["mean"], state["time"] = m, row.time
    if state["variance"] != P:  # so in the steady state, no row waits for the division in the row before
        state["variance"] = P
    error, move = spread(P, q, R, state["misfit"])
    return Belief(m, error, move)


@dataclass(frozen=True)
class LevelLearner(Learner):
    """The local level given, or else one fitted to each series."""

    model: LocalLevel | None = None

    saved_as = "level"  # public models are saved under their own names, which never change
    dtype = record("process_var", "noise_var", "mean", "variance", "time", "misfit")
    steps = Steps(_learn)

    @property
    def needs(self) -> int:
        return FEWEST_READINGS if self.model is None else 0

    def start(self, series: Series, train: Ints) -> Memory:
        q, R, m, P = (self.model or LocalLevel(0, 0)).parameters(len(train))
        if self.model is None:
            q, R = fit_levels(series, train)
        elif series.step is not None:
            q = q * series.step
        states = np.full(len(train), np.nan, self.dtype)
        states["process_var"], states["noise_var"] = q, R
        readings = np.maximum(readings_in(series, train), 1)
        states["misfit"] = 0.0 if self.model else R * np.minimum(_MISFIT / readings, 1)
        # A series without a model has no estimate, now or later.
        states["mean"], states["variance"] = np.where(np.isnan(q + R), np.nan, (m, P))
        return Memory.of(states)

    def fitted(self, state: Record, step: float) -> LocalLevel:
        return self.model or LocalLevel(float(state["process_var"] / step), float(state["noise_var"]))

    def describe(self, memory: Memory) -> list[str]:
        variances = memory.states[["process_var", "noise_var"]].tolist()
        return [f"local level (noise variance {R:.5g}, level variance {q:.5g} a step)" for q, R in variances]
