"""The simple rules that a backtest sets beside the joint band.

Each rival publishes the forecast for the next row, all states at once. It is scored as any series is: against
the next reading.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, readonly
from bide._jit import kernel
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import sensors_at
from bide.revising.vector_track import VectorTrack

RULES = ("bide", "always revise", "every k rows", "deadband", "5% test", "hindsight deadband")
_SHARES = np.r_[0, np.geomspace(5e-4, 1.05, 60)]  # of a state's range, about 14% apart
_SWEEPS = 2  # through the states, each time trying other widths for one of them
_SUREST = 1e-9  # of the noisiest sensor's variance, so that an exact one has a finite weight


class Score(NamedTuple):
    """One rule's record."""

    setting: float
    revisions: float
    revision_cost: float
    error_cost: float

    @property
    def total(self) -> float:
        return self.revision_cost + self.error_cost


def as_read(model: StateSpace, y: Floats, times: Floats, estimate: Floats) -> Floats:
    """The state that each row's readings show, by least squares. What they do not show is as estimated."""
    mix, Z, h, index = sensors_at(model, times, np.isnan(y), False)
    weight = np.nan_to_num((h + (_SUREST * np.nan_to_num(h).max() or 1.0)) ** -0.5)[..., None]
    solve = np.linalg.pinv(weight * Z) * weight.mT
    errors = mix[index] @ np.nan_to_num(y)[..., None] - Z[index] @ estimate[..., None]
    return estimate + (solve[index] @ errors)[..., 0]


class ScoredRows(NamedTuple):
    """Rows to decide. The `signal`'s first row is the value in force before them.

    `truth` is what each row's readings show, or NaN.
    """

    signal: Floats
    truth: Floats
    Gamma: Floats
    switch_cost: float

    def score(self, held: Floats, setting: float = math.nan) -> Score:
        """The same value again is no revision. The first scored decision is row 1's, and meets row 2."""
        count = float((held[1:] != held[:-1]).any(axis=1).sum())
        errors = held[1:-1] - self.truth[2:]
        return Score(setting, count, count * self.switch_cost, float(np.nansum(errors @ self.Gamma * errors)))

    def publishing(self, revised: Bools, setting: float = math.nan) -> Score:
        """Of a rule that publishes the signal at these rows."""
        return self.score(self.signal[np.maximum.accumulate(np.arange(len(revised)) * revised)], setting)

    def every(self, k: int) -> Score:
        return self.publishing(np.arange(len(self.signal)) % k == 0, k)

    def within(self, widths: Floats, forms: Floats | None = None, setting: float = math.nan) -> Score:
        """Revise when any error passes its width, or a row's quadratic form of them passes 1."""
        revised, forms = np.empty(len(self.signal), bool), np.empty((0, 0, 0)) if forms is None else forms
        _strays(readonly(self.signal), self.signal[0].copy(), readonly(widths), readonly(forms), revised)
        return self.publishing(revised, setting)

    def best_interval(self) -> int:
        ks = np.unique(np.geomspace(1, len(self.signal), 80).round().astype(int))
        return int(min(ks, key=lambda k: self.every(k).total))

    def best_widths(self) -> Floats:
        """One for each state whose error costs: the best that cost alike, and then each in turn."""
        scale, span = np.sqrt(np.diag(self.Gamma)), np.ptp(self.signal, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            tried = np.where(scale > 0, _SHARES[:, None] * (span * scale).max() / scale, np.inf)
        best: Floats = min(tried, key=lambda widths: self.within(widths).total)
        costly = np.flatnonzero(scale)
        for state in np.tile(costly, _SWEEPS * (len(costly) > 1)):
            tried = np.tile(best, (len(_SHARES) + 1, 1))
            tried[1:, state] = _SHARES * span[state]
            best = min(tried, key=lambda widths: self.within(widths).total)
        return best


def score_rules(
    out: VectorTrack, truth: Floats, train: int, Gamma: Floats, switch_cost: float
) -> list[Score]:
    """Each of `RULES` after the training rows, from the value that bide then held."""
    from scipy.special import chdtri

    first, scored = int(np.isnan(out.estimate[:, 0]).argmin()), slice(train - 1, None)
    tuning = ScoredRows(out.forecast[first:train], truth[first:train], Gamma, switch_cost)
    signal = np.vstack([out.held[train - 1], out.forecast[train:]])
    rows, costly = ScoredRows(signal, truth[scored], Gamma, switch_cost), np.diag(Gamma) > 0

    def deadband(widths: Floats) -> Score:
        return rows.within(widths, setting=widths[costly][0] if costly.sum() == 1 else math.nan)

    # Wald's test on the states whose errors cost, each in its own standard errors.
    sd = np.where(costly & (out.standard_error[scored] > 0), out.standard_error[scored], np.inf)
    units = sd[:, :, None] * sd[:, None, :]
    correlation = out.cov[scored] / units
    critical = chdtri(np.maximum(np.linalg.matrix_rank(correlation, 1e-10, hermitian=True), 1), 0.05)
    forms = np.linalg.pinv(correlation, 1e-10, hermitian=True) / units / critical[:, None, None]
    certain = costly & np.isinf(sd).all(axis=0)  # any change in these is significant
    return [
        rows.score(out.held[scored]),
        rows.publishing(np.ones(len(rows.signal), bool)),
        rows.every(tuning.best_interval()),
        deadband(tuning.best_widths()),
        rows.within(np.where(certain, 0, np.inf), forms, critical[-1]),
        deadband(rows.best_widths()),
    ]


@kernel.without_allocation
def _strays(signal: Floats, held: Floats, widths: Floats, forms: Floats, revised: Bools) -> None:
    for t in range(len(signal)):
        outside, total = False, 0.0
        for i in range(len(held)):
            outside |= abs(signal[t, i] - held[i]) > widths[i]
            for j in range(forms.shape[2]):
                total += (signal[t, i] - held[i]) * forms[t, i, j] * (signal[t, j] - held[j])
        revised[t] = outside or total > 1
        for i in range(len(held)):
            held[i] = signal[t, i] if revised[t] else held[i]
