"""Hold or revise several values together under a `StateSpace`, at one cost for revising them all."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Bools, Floats, Ints, covariance, finite, non_negative, positive, readonly
from bide._errors import ModelError
from bide._jit import kernel
from bide.filtering.statespace.filter import Belief, run_filter
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import checked_rows, moves
from bide.revising.bands.ellipsoid import Ellipsoid, ellipsoid
from bide.revising.terms import TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class EllipsoidTest(NamedTuple):
    """The test that a decision amounts to.

    The statistic is e'We, with e the estimate less the value in force.

    Attributes:
        critical_value: Always 1.
        size: The chance that the statistic passes it, were the value in force the true state.
        matrix: W. The values v with (v - estimate)'W(v - estimate) <= 1 are the confidence ellipsoid.
    """

    statistic: Any
    critical_value: float
    size: Any
    matrix: Floats


@dataclass(frozen=True, eq=False, repr=False)
class VectorTrack:
    """Decisions on a vector: one row a reading, one column a state. NaN until every state has been seen.

    Attributes:
        half_width: How far each value may stray by itself.
        revised: One a row.
        distance: Of the estimate from the value that was in force; the band's edge is at 1.
    """

    estimate: Floats
    half_width: Floats
    held: Floats
    revised: Any
    distance: Any
    cov: Floats
    band: Ellipsoid

    @property
    def test(self) -> EllipsoidTest:
        """Each decision as a test."""
        with np.errstate(divide="ignore", invalid="ignore"):
            whiten = self.band.axes / self.band.radii[..., None, :]
            form = whiten.mT @ self.cov @ whiten
            weights, W = np.linalg.eigvalsh(np.nan_to_num(form, posinf=0, neginf=0)), whiten @ whiten.mT
        size = np.where(np.isfinite(form).all(axis=(-2, -1)), _chance_outside(weights), np.nan)
        return EllipsoidTest(self.distance**2, 1.0, size[()], W)

    def plot(self, ax: "Axes | None" = None, column: int = 0) -> "Axes":
        """Draw one state's estimate, its value in force and the revisions."""
        from bide.drawing.revising import held_series

        return held_series(
            ax, None, np.full(len(self.held), np.nan), self, ("row", f"state {column}"), column
        )

    def __repr__(self) -> str:
        return f"VectorTrack(held={np.atleast_2d(self.held)[-1]}, revisions={np.sum(self.revised)})"


class VectorRun:
    """Decides the rows of a `StateSpace` as they come. A batch is one long update."""

    def __init__(
        self,
        model: StateSpace,
        switch_cost: Any,
        error_cost: Any = 1,
        *,
        period: float = 1,
        current: Any = None,
        **terms: Any,
    ) -> None:
        if unknown := sorted(terms.keys() - TERMS.keys()):
            raise TypeError(f"Tracker() got an unexpected keyword argument {unknown[0]!r}")
        if given := [name for name, value in terms.items() if value is not None]:
            raise ModelError(
                f"A StateSpace cannot take {', '.join(given)}: its joint band is for squared errors, with no "
                "limit on values or timing. Leave that out, or track each series by itself."
            )
        n = model.shape[1]
        self._model, self._belief, self._step = model, Belief.prior(model, False), positive("period", period)
        self._switch_cost, self._Gamma = (
            non_negative("switch_cost", switch_cost),
            covariance("error_cost", error_cost, n),
        )
        if np.ndim(self._switch_cost) or np.size(current) not in (1, n):
            raise ModelError(
                f"Give one switch_cost for all the states, and a current value for each of the {n}."
            )
        self._time, self._held = (
            math.nan,
            np.full(n, math.nan if current is None else finite("current", current)),
        )
        self._usual_move = None if model.varies("FQ") else moves(model, np.zeros(1), np.r_[self._step], False)
        self._sized_at: Any = math.nan
        blank = np.full(n, math.nan)
        self._last = VectorTrack(blank, blank, self._held.copy(), False, math.nan, blank, None)  # type: ignore[arg-type]

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> VectorTrack:
        time = (self._time + self._step if self._time == self._time else 0.0) if time is None else time
        *columns, band = vars(self.run(np.atleast_1d(y)[None], [time])).values()
        self._last = VectorTrack(*(x[0] for x in columns), Ellipsoid._make(x[0] for x in band))  # type: ignore[call-arg]
        return self._last

    def run(self, y: ArrayLike, times: ArrayLike | None) -> VectorTrack:
        y, t = checked_rows(y, self._model, times)
        if t[0] < self._time:
            raise ModelError(f"time goes back from {self._time:g} to {t[0]:g}.")
        start = self._time if self._time == self._time else t[0]
        out = run_filter(self._model, self._belief, y, start, t, False).filtered
        self._time, known = t[-1], np.isfinite(out.mean.sum(axis=1, keepdims=True))
        estimate, P = np.where(known, out.mean, np.nan), np.where(known[..., None], out.cov, 0.0)
        # In the steady state, long runs of rows share one band.
        varies = self._model.varies("FAQR")
        new = np.append(True, (P[1:] != P[:-1]).any(axis=(1, 2)) | varies)
        if varies or new.sum() > 1 or not (abs(P[0] - self._sized_at) <= 1e-14 * abs(P[0])).all():
            self._bands = ellipsoid(self._next_move(P[new], t[new]), self._switch_cost, self._Gamma, 1.0)
            self._widths = self._bands.half_widths
            self._sized_at = P[0] if new.sum() == 1 else math.nan
        bands = self._bands
        index, held, distance = np.cumsum(new) - 1, np.empty_like(estimate), np.empty(len(y))
        _decide(
            readonly(estimate), readonly(bands.axes), readonly(bands.radii), index, self._held, held, distance
        )
        widths = np.where(known, self._widths[index], np.nan)
        revised: Bools = distance > 1
        return VectorTrack(
            estimate, widths, held, revised, distance, out.cov, Ellipsoid._make(x[index] for x in bands)
        )

    def _next_move(self, P: Floats, t: Floats) -> Floats:
        """The covariance of the estimate's move at a full reading one period on."""
        T, W, index = self._usual_move or moves(self._model, t, t + self._step, False)
        ahead = T[index] @ P @ T[index].mT + W[index]
        later = t + self._step if self._model.varies("AR") else t[:1]
        A, R = (np.array([self._model.at(name, time) for time in later]) for name in "AR")
        F = A @ ahead @ A.mT + R
        scale = np.sqrt(np.maximum(np.diagonal(F, axis1=1, axis2=2), 1e-300))[..., None]
        seen = A @ ahead / scale
        return seen.mT @ np.linalg.pinv(F / scale / scale.mT, 1e-12, hermitian=True) @ seen


@kernel.without_allocation
def _decide(
    estimate: Floats, axes: Floats, radii: Floats, index: Ints, now: Floats, held: Floats, distance: Floats
) -> None:
    n = len(now)
    for t in range(len(index)):
        total = 0.0
        for j in range(n):
            along = 0.0
            for i in range(n):
                along += axes[index[t], i, j] * (estimate[t, i] - now[i])
            total += (along / radii[index[t], j]) ** 2 if along != 0 else 0.0
        distance[t], publish = math.sqrt(total), total > 1 or now[0] != now[0]
        for i in range(n):
            held[t, i] = now[i] = estimate[t, i] if publish else now[i]


def _chance_outside(weights: Floats) -> Floats:
    """P(Sum w_i Z_i^2 > 1), by Talbot's inversion of its Laplace transform."""
    nodes = 32
    theta = (np.arange(nodes // 2) + 0.5) * (2 * np.pi / nodes)
    cot = 1 / np.tan(0.6407 * theta)
    z = nodes * (0.5017 * theta * cot - 0.6122 + 0.2645j * theta)
    dz = nodes * (0.5017 * (cot - 0.6407 * theta * (1 + cot**2)) + 0.2645j)
    total = np.zeros(weights.shape[:-1])
    for point, slope in zip(z, dz, strict=True):
        transform = np.exp(-0.5 * np.log1p(2 * np.maximum(weights, 0) * point).sum(axis=-1))
        total += (np.exp(point) * (1 - transform) / point * slope).imag
    return np.clip(total * 2 / nodes, 0, 1)
