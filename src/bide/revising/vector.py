"""Hold or revise several values together under a `StateSpace`, at one cost for revising them all.

A stream on a constant model takes the steps that a batch takes. But handing forty arrays to compiled code
takes longer than a row does. So they are handed once to a compiled generator, and each update writes its
reading in place and resumes it. It pauses for what only some rows need.
"""

import math
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, covariance, finite, non_negative, positive, readonly
from bide._errors import ModelError
from bide._fields import pick
from bide._jit import inlined
from bide._jit.resuming import compiling_has_begun, resumable
from bide.filtering.statespace.factored import factor
from bide.filtering.statespace.filter import StateBelief, Work, filter_rows, run_filter
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import (
    Sensors,
    Transitions,
    afresh,
    checked_rows,
    dynamics,
    fill_steps,
    first_start,
    sensors_at,
    taylor,
)
from bide.revising.bands.ellipsoid import Ellipsoid, Pricing
from bide.revising.bands.stepped import band_table
from bide.revising.losses.squared import Squared
from bide.revising.vector_loop import Ahead, Bands, Decided, Horizon, Plans, Working, decide_rows, size_bands
from bide.revising.vector_track import Snapshot, VectorTrack, row_type

# Why the generator paused. Compiled code yields only numbers cheaply.
_DONE, _INFINITE, _OTHER_SENSORS, _NEW_BAND, _LONGER_PLANS = range(5)
_blank = object.__new__


def check_order(then: float, now: float) -> None:
    if now < then:
        raise ModelError(f"time goes back from {then:g} to {now:g}.")


class _Arrays(NamedTuple):
    """The arrays of one row. `sized_at` is the covariance that the band was made for."""

    y: Floats
    steps: Transitions
    sensors: Sensors
    belief: StateBelief
    filtered: tuple[Floats, Floats, Floats, Floats]
    work: Work
    sized_at: Floats
    bands: Bands
    working: Working
    out: Decided


class VectorStream:
    """Carries on a run in which every state has been seen. It moves the run's arrays on in place."""

    def __init__(self, run: "VectorRun", ahead: Ahead, horizon: Horizon) -> None:
        (sensors, n), size = run._model.shape, len(run.belief.m)
        self.time = run._time
        self._model, self._integrated, self._horizon = run._model, run._integrated, horizon
        self._series = taylor(*dynamics(run._model, run._integrated, 0))
        self._period = self._gap = run._step
        row = np.zeros(1, row_type(n))
        self._layout, self._row = row.dtype, row.view(float)
        # The band's radii are for no drift, and the row's own come from them.
        still = Ellipsoid(row["axes"], np.empty((1, n)), row["s"], row["tau"])
        self._arrays = arrays = _Arrays(
            np.zeros((1, sensors)),
            Transitions._make(x.copy() for x in ahead.steps),
            Sensors._make(x.copy() for x in ahead.sensors),
            run.belief,
            (row["estimate"], row["cov"], np.empty((1, sensors)), np.empty((0, 0, 0))),
            Work.blank(run._model, size),
            np.full((1, n, n), np.nan),
            Bands(still, np.empty((1, n, n)), np.zeros(1, np.int64)),
            run._working,
            Decided._make(row[name] for name in Decided._fields),
        )
        self._sizing = readonly(arrays.sized_at), *ahead, run._pricing, arrays.bands
        self._gaps, self._W = np.zeros(1), np.empty((1, size, size))
        self._gaps_read, self._W_read = readonly(self._gaps), readonly(self._W)
        self._y, self._pack = arrays.y[0].data, struct.Struct(f"{sensors}d").pack_into
        self._start()

    def update(self, y: Any, time: Any) -> VectorTrack:
        # Each of these writes refuses all but the right count of real numbers.
        try:
            kind = type(y)
            if kind is np.ndarray:
                self._y[:] = y
            elif kind is list or kind is tuple:
                self._pack(self._y, 0, *y)
            elif isinstance(y, float):
                self._pack(self._y, 0, y)
            else:
                self._take(y)
        except (TypeError, ValueError, NotImplementedError, struct.error):
            self._take(y)
        if time is None:
            gap = self._period
            time = self.time + gap
        else:
            if not (isinstance(time, float | int) and math.isfinite(time)):
                time = checked_rows(self._arrays.y, self._model, [time])[1][0]
            time = float(time)
            check_order(self.time, time)
            gap = time - self.time
        if gap != self._gap:
            self._step_over(gap)
        if pause := self._resume():
            self._attend(pause)
        self.time = time
        last = _blank(Snapshot)
        last.__dict__["_taken"] = self._layout, self._row.tobytes()
        return last

    def _start(self) -> None:
        self._plans = self._horizon.plans  # the generator counts no references, so they are kept alive here
        self._resume = resumable(_each_row, self._arrays, self._plans)

    def _take(self, y: Any) -> None:
        self._arrays.y[:] = checked_rows(np.atleast_1d(y)[None], self._model, None)[0]

    def _step_over(self, gap: float) -> None:
        steps = self._arrays.steps
        self._gap = math.nan  # in case the gap is refused
        self._gaps[0] = gap
        self._arrays.work.steady[0] = False
        fill_steps(self._series, self._gaps_read, steps.T, self._W)
        if self._integrated:
            afresh(steps.T, self._model)
        factor(self._W_read, steps.G, steps.q)
        self._gap = gap

    def _attend(self, pause: int) -> None:
        arrays = self._arrays
        if pause == _INFINITE:
            self._take(arrays.y[0])  # which refuses it
        if pause == _OTHER_SENSORS:
            sensors = _sensors_without(self._model, np.isnan(arrays.y).tobytes(), self._integrated)
            for own, table in zip(arrays.sensors[:-1], sensors, strict=False):
                own[...] = table
            arrays.work.steady[0] = False
            pause = self._resume()
        if pause == _NEW_BAND:
            try:
                size_bands(*self._sizing)
            except BaseException:  # an interrupt must not leave the generator halfway through a row
                arrays.sized_at.fill(math.nan)
                self._start()
                raise
            pause = self._resume()
        if pause == _LONGER_PLANS:
            self._horizon.decide(readonly(arrays.filtered[0]), 0, 1, arrays.bands, arrays.working, arrays.out)
            self._start()


@lru_cache(256)
def _sensors_without(model: StateSpace, missing: bytes, integrated: bool) -> Sensors:
    return sensors_at(model, np.zeros(1), np.frombuffer(missing, np.bool_)[None], integrated)


def _each_row(arrays: _Arrays, plans: Plans) -> Iterator[int]:
    while True:
        pause = _before_row(arrays.y[0], arrays.sensors.h[0])
        if pause == _DONE:
            filter_rows(arrays.y, arrays.steps, arrays.sensors, arrays.belief, arrays.filtered, arrays.work)
            if _noted_anew(arrays.filtered[1][0], arrays.sized_at[0]):
                yield _NEW_BAND
            decided = decide_rows(arrays.filtered[0], 0, 1, arrays.bands, plans, arrays.working, arrays.out)
            pause = _DONE if decided else _LONGER_PLANS
        yield pause


@inlined
def _before_row(y: Floats, h: Floats) -> int:
    pause = _DONE
    for k in range(len(y)):
        if math.isinf(y[k]):
            return _INFINITE
        if math.isnan(y[k]) != math.isnan(h[k]):
            pause = _OTHER_SENSORS
    return pause


@inlined
def _noted_anew(P: Floats, noted: Floats) -> bool:
    """Whether P differs from the one noted, which it then replaces."""
    differs = False
    for i in range(len(P)):
        for j in range(len(P)):
            differs |= P[i, j] != noted[i, j]
            noted[i, j] = P[i, j]
    return differs


class VectorRun:
    """Decides the rows of a `StateSpace` as they come, many at a time or one."""

    _stream: VectorStream | None = None  # made by an update, and good until the next run

    def __init__(
        self,
        model: StateSpace,
        switch_cost: Any,
        error_cost: Any = 1,
        *,
        period: float = 1,
        current: Any = None,
        integrated: bool = False,
    ) -> None:
        n = model.shape[1]
        self.switch_cost = non_negative("switch_cost", switch_cost)
        self.error_cost = covariance("error_cost", error_cost, n)
        if np.ndim(self.switch_cost):
            raise ModelError("Give one switch_cost for all the states.")
        self._model = model
        self._integrated = bool(integrated)
        self.belief = StateBelief.prior(model, self._integrated)
        self._step = positive("period", period)
        self._time = math.nan
        self._working = Working(
            float(self.switch_cost),
            drifts=model.varies("F") or bool(model.F.any()),
            table=band_table(),
            held=np.full(n, math.nan) if current is None else self._checked(current),
            scratch=np.zeros(Squared.scratch),
            spare=np.empty(n),
            asked=np.zeros(1, np.int64),
        )
        self._pricing = Pricing.of(self.switch_cost, self.error_cost, 1.0)
        self._usual = (
            None if model.varies("FAQR") else Ahead.of(model, np.zeros(1), self._step, self._integrated)
        )
        self._horizon: Horizon | None = None
        blank, held = np.full(n, math.nan), self._working.held.copy()
        self._last = VectorTrack(blank, blank, held, False, math.nan, blank, None, blank, blank, blank, blank)  # type: ignore[arg-type]

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> VectorTrack:
        if self._stream is not None:
            self._last = self._stream.update(y, time)
            return self._last
        time = (self._time + self._step if self._time == self._time else 0.0) if time is None else time
        self._last = VectorTrack.of(pick(self.run(np.atleast_1d(y)[None], [time]).fields(), 0))
        if self._usual and self._horizon and not self.belief.B.any() and compiling_has_begun():
            self._stream = VectorStream(self, self._usual, self._horizon)
        return self._last

    def __getstate__(self) -> dict[str, Any]:
        """A stream is compiled code in mid-flight, so a copy starts its own."""
        return vars(self) | {"_stream": None, "_time": self._stream.time if self._stream else self._time}

    def run(self, y: ArrayLike, times: ArrayLike | None) -> VectorTrack:
        """Decide some more rows."""
        y, t = checked_rows(y, self._model, times)
        if self._stream:
            self._time, self._stream = self._stream.time, None
        check_order(self._time, t[0])
        start = self._time
        if start != start:
            start = first_start(t, self._integrated) if len(t) > 1 else t[0] - self._step * self._integrated
        filtered = run_filter(self._model, self.belief, y, start, t, self._integrated).filtered
        self._time, known = float(t[-1]), np.isfinite(filtered.mean.sum(axis=1, keepdims=True))
        estimate = np.where(known, filtered.mean, np.nan)
        ahead = self._usual or Ahead.of(self._model, t, self._step, self._integrated)
        bands = self._bands_for(np.where(known[..., None], filtered.cov, 0.0), ahead)
        out = Decided(*np.empty((len(Decided._fields) - 1, *estimate.shape)), np.empty(len(y)))  # type: ignore[call-arg]
        self._decide(readonly(estimate), t, ahead.steps, bands, out)
        fields = out._asdict()
        band = Ellipsoid._make(x[bands.entry] for x in bands.still)._replace(radii=fields.pop("radii"))
        return VectorTrack(estimate, revised=out.distance > 1, cov=filtered.cov, band=band, **fields)

    def resume(self, belief: StateBelief, time: float, held: Floats) -> None:
        """Carry on from where another run stood."""
        self.belief, self._time, self._working.held[:] = (
            StateBelief._make(x.copy() for x in belief),
            time,
            held,
        )

    def decided_from(self, held: Floats) -> VectorTrack:
        """One more row, in which no time passes and nothing is read. NaN is for no value in force."""
        self._working.held[:] = held
        return self.run(np.full((1, self._model.shape[0]), np.nan), [self._time])

    def _checked(self, current: Any) -> Floats:
        n = self._model.shape[1]
        if np.shape(current) not in ((), (1,), (n,)):
            raise ModelError(f"Give a current value for each of the {n} states, not {current!r}.")
        return np.full(n, finite("current", current))

    def _decide(self, estimate: Floats, t: Floats, steps: Transitions, bands: Bands, out: Decided) -> None:
        """All the rows at once, unless F varies and each has its own plans."""
        own, n = self._model.varies("F"), estimate.shape[1]
        for row, stop in pairwise(range(len(t) + 1) if own else (0, len(t))):
            if own or self._horizon is None:
                T = steps.T[steps.index[row], :n, :n]
                self._horizon = Horizon(self._model, T, self.error_cost, t[row], self._step)
            self._horizon.decide(estimate, row, stop, bands, self._working, out)

    def _bands_for(self, P: Floats, ahead: Ahead) -> Bands:
        """In the steady state, long runs of rows share one band."""
        new = np.append(True, (P[1:] != P[:-1]).any(axis=(1, 2)) | (self._usual is None))
        P = readonly(P[new])
        bands = Bands(Ellipsoid.empty(*P.shape[:2]), np.empty(P.shape), np.cumsum(new) - 1)
        size_bands(P, *ahead, self._pricing, bands)
        return bands
