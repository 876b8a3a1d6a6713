"""The belief in the good type as payoffs come in, in batch and streaming."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, finite, probability, readings, timestamps
from bide._errors import DataError, ModelError
from bide._frames import frame_of
from bide.processes.likelihood import Likelihood
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.solved import Solved

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_CONTRADICTION = "These payoffs rule out both types: there is conclusive news both ways."


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The belief at each time."""

    times: Floats
    log_odds: Floats
    cutoff: float
    review: float = 0.0

    @property
    def belief(self) -> Floats:
        return belief_of(self.log_odds)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each time."""
        return frame_of(self, "times", "belief", "log_odds")

    @property
    def stop_time(self) -> float | None:
        """The first of the times at which the belief is at or below the cut-off.

        With reviews, the first multiple of `review`, up to the last time, at which the latest belief is.
        """
        crossed, when = self.log_odds <= log_odds_of(self.cutoff), self.times
        if self.review:
            slack = 1e-9 * self.review + 1e-14 * self.times
            due = np.ceil((self.times - slack) / self.review) * self.review
            on_time = due <= self.times + slack
            crossed &= np.r_[self.times[1:] > (due + slack)[:-1], on_time[-1]]
            when = np.where(on_time, self.times, due)
        return float(when[crossed.argmax()]) if crossed.any() else None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the belief against the cut-off."""
        from bide.drawing.stopping import belief_path

        return belief_path(ax, self.times, self.belief, np.full(len(self.times), self.cutoff), "time")

    def __repr__(self) -> str:
        return (
            f"Posterior(belief={self.belief[-1]:.4g} at time {self.times[-1]:g}, cutoff={self.cutoff:.4g}, "
            f"stop_time={self.stop_time})"
        )


def posterior(
    bandit: Solved,
    times: ArrayLike,
    path: ArrayLike | None,
    events: ArrayLike | None,
    sizes: ArrayLike | None,
    prior: float,
    allocation: ArrayLike,
) -> Posterior:
    likelihood, t = _likelihood(bandit), timestamps(times, np.size(times))
    aligned = np.shape(allocation) in ((), t.shape) and (path is None or np.shape(path) == t.shape)
    if t[0] < 0 or not aligned:
        raise DataError(
            "times must start at 0 or later, and path and allocation have one entry for each of its "
            f"{len(t)}."
        )
    run = np.diff(t, prepend=0) * probability("allocation", allocation)
    evidence: Any = 0.0
    jumped: Any = 0.0
    if events is not None and np.size(events):
        when = finite("events", np.atleast_1d(events))
        sizes = np.full(len(when), likelihood.only_size) if sizes is None else sizes
        h = finite("sizes", np.atleast_1d(sizes))
        if h.shape != when.shape or when.min() < 0:
            raise DataError(
                f"events must be times of 0 or more, each with a size; there are {len(when)} and {len(h)}."
            )
        stretch = np.searchsorted(t, when)
        jumped, evidence = (np.bincount(stretch, x, len(t) + 1)[:-1] for x in (h, likelihood.of_jumps(h)))
    if path is None:
        change = _unobserved(likelihood, run)
    else:
        change = np.diff(finite("path", readings("path", path)), prepend=0) - jumped
    if (idle := (run == 0) & (np.abs(change) > 1e-9 * np.abs(jumped))).any():
        raise DataError(
            f"The path moves at time {t[idle][0]:g}, though the arm has not run since it was last seen. It "
            "starts from 0."
        )
    rest = likelihood.of_totals if events is None and path is not None else likelihood.between
    with np.errstate(invalid="ignore"):
        log_odds = log_odds_of(probability("prior", prior)) + np.cumsum(evidence + rest(run, change))
    if np.isnan(log_odds).any():
        raise DataError(_CONTRADICTION)
    return Posterior(t, log_odds, bandit.cutoff, bandit.review)


class Arm:
    """A risky arm's running state. `Bandit.arm` makes one.

    Attributes:
        discount: The bandit's rate, which the arms of a `Policy` must share.
        log_odds: Of the good type.
        index: Its Gittins index: run the arm while this is above the safe payoff and other arms' indices.
    """

    __slots__ = ("_likelihood", "_log_kappa", "_low", "_safe", "_spread", "discount", "index", "log_odds")

    def __init__(self, bandit: Solved, prior: float) -> None:
        self._likelihood, self._safe = _likelihood(bandit), bandit.safe
        self.discount = float(bandit.discount)
        self._log_kappa = math.log(bandit.kappa or 1e-300)
        self._low, self._spread = float(bandit.rates[1]), float(bandit.rates[0] - bandit.rates[1])
        self.log_odds = float(log_odds_of(probability("prior", prior)))
        self.index = float(bandit.index(prior))

    def update(
        self,
        payoff: float | None = None,
        time: float = 1.0,
        jumps: Sequence[float] | None = None,
        allocation: float = 1.0,
    ) -> float:
        """Take in a stretch of `time` with this total payoff, among it these `jumps`.

        Returns the new index. `Bandit.posterior` says when the jumps may be left out.
        """
        possible = 0 <= allocation <= 1 and 0 <= time < math.inf
        if not (possible and (payoff is None or -math.inf < payoff < math.inf)):
            raise DataError(
                f"payoff={payoff}, time={time} and allocation={allocation} cannot have been observed."
            )
        x, run, likelihood = self.log_odds, time * allocation, self._likelihood
        if jumps is None and payoff is not None:
            x += float(likelihood.of_totals(run, float(payoff)))
        else:
            listed = 0.0
            if jumps is not None and len(jumps):
                sizes = finite("jumps", jumps)
                x, listed = x + sum(likelihood.of_jumps(sizes).tolist()), sizes.sum()
            change = _unobserved(likelihood, run) if payoff is None else float(payoff - listed)
            x += float(likelihood.between(run, change))
        if x != x:
            raise DataError(_CONTRADICTION)
        self.log_odds, z = x, self._log_kappa - x
        self.index = index = self._low + (self._spread / (1 + math.exp(z)) if z < 700 else 0.0)
        return index

    @property
    def belief(self) -> float:
        return float(belief_of(self.log_odds))

    @property
    def decision(self) -> str:
        """ "continue" or "stop"."""
        return "continue" if self.index > self._safe else "stop"

    def __repr__(self) -> str:
        return f"Arm(belief={self.belief:.4g}, index={self.index:.4g}, decision={self.decision!r})"


def _likelihood(bandit: Solved) -> Likelihood:
    why = bandit.evidence.instant  # which also refuses a sweep
    noisy = bandit.good.sigma or bandit.bad.sigma
    if why and (noisy or "drifts" not in why) and not (bandit.review and bandit.sees == "totals"):
        # The cut-off is for someone who learns the type at once, so a gradual belief would mislead.
        raise ModelError(
            f"There is no likelihood to add up, because {why}: the whole path would show the type. If only "
            'each period\'s total is seen, give review= and sees="totals".'
        )
    return Likelihood(bandit.good, bandit.bad)


def _unobserved(likelihood: Likelihood, run: Any) -> Any:
    """The change between jumps, for an event log that comes without a path."""
    if likelihood.needs_change:
        raise DataError("These types differ between jumps too, so the payoff itself is needed.")
    return likelihood.drift * run
