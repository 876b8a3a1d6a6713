"""Hold or revise several values together under a `StateSpace`, at one cost for revising them all."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, covariance, finite, non_negative, positive, readonly
from bide._errors import ModelError
from bide._fields import pick
from bide._jit.resuming import compiling_has_begun
from bide.filtering.statespace.filter import Belief, run_filter
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import checked_rows, first_start
from bide.revising.bands.ellipsoid import Ellipsoid, Pricing
from bide.revising.bands.stepped import band_table
from bide.revising.drift import Horizon
from bide.revising.losses.squared import Squared
from bide.revising.vector_bands import Ahead, size_bands
from bide.revising.vector_loop import Bands, Decided, Desk, decide_planning
from bide.revising.vector_stream import Stream, check_order
from bide.revising.vector_track import VectorTrack


class VectorRun:
    """Decides the rows of a `StateSpace` as they come, many at a time or one."""

    _stream: Stream | None = None  # made by an update, and good until the next run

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
        self.belief = Belief.prior(model, self._integrated)
        self._step = positive("period", period)
        self._time = math.nan
        self._desk = Desk(
            float(self.switch_cost),
            drifts=model.varies("F") or bool(model.F.any()),
            table=band_table(),
            held=np.full(n, math.nan) if current is None else self._checked(current),
            scratch=np.zeros(Squared.scratch),
            spare=np.empty(n),
            asked=np.zeros(1, np.int64),
        )
        self._varies = model.varies("FAQR")
        self._pricing = Pricing.of(self.switch_cost, self.error_cost, 1.0)
        self._usual = None if self._varies else Ahead.of(model, np.zeros(1), self._step, self._integrated)
        self._horizon: Horizon | None = None
        blank, held = np.full(n, math.nan), self._desk.held.copy()
        self._last = VectorTrack(blank, blank, held, False, math.nan, blank, None, blank, blank, blank, blank)  # type: ignore[arg-type]

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> VectorTrack:
        if self._stream is not None:
            self._last = self._stream.update(y, time)
            return self._last
        time = (self._time + self._step if self._time == self._time else 0.0) if time is None else time
        self._last = VectorTrack.of(pick(self.run(np.atleast_1d(y)[None], [time]).fields(), 0))
        if self._usual and self._horizon and not self.belief.B.any() and compiling_has_begun():
            self._stream = Stream(
                self._model, self.belief, self._desk, self._horizon, self._usual, self._pricing, self._time
            )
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
        bands = self._bands_for(np.where(known[..., None], filtered.cov, 0.0), t)
        out = Decided(*np.empty((len(Decided._fields) - 1, *estimate.shape)), np.empty(len(y)))  # type: ignore[call-arg]
        self._decide(readonly(estimate), t, bands, out)
        fields = out._asdict()
        band = Ellipsoid._make(x[bands.entry] for x in self._still)._replace(radii=fields.pop("radii"))
        return VectorTrack(estimate, revised=out.distance > 1, cov=filtered.cov, band=band, **fields)

    def resume(self, belief: Belief, time: float, held: Floats) -> None:
        """Carry on from where another run stood."""
        self.belief, self._time, self._desk.held[:] = Belief._make(x.copy() for x in belief), time, held

    def decided_from(self, held: Floats) -> VectorTrack:
        """One more row, in which no time passes and nothing is read. NaN is for no value in force."""
        self._desk.held[:] = held
        return self.run(np.full((1, self._model.shape[0]), np.nan), [self._time])

    def _checked(self, current: Any) -> Floats:
        n = self._model.shape[1]
        if np.shape(current) not in ((), (1,), (n,)):
            raise ModelError(f"Give a current value for each of the {n} states, not {current!r}.")
        return np.full(n, finite("current", current))

    def _decide(self, estimate: Floats, t: Floats, bands: Bands, out: Decided) -> None:
        """All the rows at once, unless F varies and each has its own plans."""
        row, own = 0, self._model.varies("F")
        while row < len(t):
            if own or self._horizon is None:
                T = self._first_steps[row if own else 0]
                self._horizon = Horizon(self._model, T, self.error_cost, t[row], self._step)
            horizon, stop = self._horizon, row + 1 if own else len(t)
            decide_planning(estimate, (row, stop), bands, horizon, self._desk, out)
            row = stop

    def _bands_for(self, P: Floats, t: Floats) -> Bands:
        """In the steady state, long runs of rows share one band."""
        new = np.append(True, (P[1:] != P[:-1]).any(axis=(1, 2)) | self._varies)
        count, n = int(new.sum()), P.shape[1]
        ahead = self._usual or Ahead.of(self._model, t, self._step, self._integrated)
        self._first_steps = ahead.steps.T[ahead.steps.index, :n, :n]
        self._still, variance = Ellipsoid.empty(count, n), np.empty((count, n, n))
        size_bands(readonly(P[new]), ahead.steps, ahead.sensors, self._pricing, self._still, variance)
        return Bands(
            readonly(self._still.axes), readonly(self._still.radii), readonly(variance), np.cumsum(new) - 1
        )
