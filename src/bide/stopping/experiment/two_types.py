"""Is this arm the good type or the bad one? From rows of real data to a belief and a cut-off."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide.filtering.statespace.system import distinct
from bide.processes.laws import Bernoulli, Brownian, Poisson, Process
from bide.stopping.bandit.changing import changing_type
from bide.stopping.bandit.model import Bandit
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.passage import passage_of
from bide.stopping.experiment.effect import check_horizon
from bide.stopping.experiment.noise import (
    EVENTS,
    SUCCESSES,
    VALUES,
    Rows,
)
from bide.stopping.experiment.type_tally import COLUMNS, TALLY, means_at, tally

_CELLS = 1 << 13
_BRIEF = 0.2  # events a review


@dataclass(frozen=True)
class TwoTypes:
    """Payoffs are for one unit of size. If `good` is below `bad`, what is counted is a loss.

    Attributes:
        sigma: Of one value; 0 to estimate it.
        hazard: The rate at which the type flips.
    """

    kind: int
    good: float
    bad: float
    safe: float
    horizon: float
    sigma: float = 0.0
    prior: float = 0.5
    hazard: float = 0.0
    cumulative: bool = False
    state_type = TALLY

    def weigh(self, state: Floats, rows: Rows, period: Floats) -> dict[str, Floats]:
        """Move each group's state on. By row: the log-odds, and the evidence so far.

        "noise" is the variance of a value, or for counts its ratio to the textbook's. "pace" is the size that
        comes in one unit of time. "misfit" is how many standard errors the mean is from the nearer type.
        "df" is the noise's degrees of freedom.
        """
        out = np.empty((len(COLUMNS), len(rows.times)))
        numbers = (self.good, self.bad, self.sigma**2, float(log_odds_of(self.prior)), self.hazard)
        tally(rows, readonly(period), state.view(TALLY)[:, 0], self.kind, self.cumulative, *numbers, out)
        return dict(zip(COLUMNS, out, strict=True))

    def decide(
        self, path: dict[str, Floats], review: Floats, last: Any
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each row's verdict (-1 to stop), and the figures for each group's `last` row.

        Cut-offs are solved for each distinct amount of evidence a review. An estimated amount is rounded: to
        within 0.3% at the last row, and 2% before it.
        """
        check_horizon(self.horizon / review)
        amount = np.nan_to_num(path["pace"] * review / path["noise"], posinf=1e300)
        amount = np.where(amount > 0, amount, 1.0)
        known = self.sigma > 0 if self.kind == VALUES else path["noise"][last] == 1
        known &= self.kind == EVENTS or np.round(path["pace"][last] * review[last], 6) % 1 == 0
        final = np.stack([np.where(known, amount[last], _rounded(amount[last], 128)), review[last]], 1)
        coarse = _rounded(amount, 16)
        first, index = distinct(coarse + 1j * review)
        cutoff = np.array(
            [self.cutoff(*key) for key in zip(coarse[first].tolist(), review[first].tolist(), strict=True)]
        )[index]
        belief, gain = belief_of(path["log_odds"]), np.empty(len(last))
        keys, index = np.unique(final, axis=0, return_inverse=True)
        for key, chosen in zip(
            keys.tolist(), np.split(np.argsort(index), np.cumsum(np.bincount(index))[:-1]), strict=True
        ):
            cutoff[last[chosen]] = self.cutoff(*key)
            gain[chosen] = self.gain(key[0], key[1], np.nan_to_num(path["log_odds"][last[chosen]]))
        verdict = np.where(np.isnan(belief), np.nan, -1.0 * (path["log_odds"] <= log_odds_of(cutoff)))
        figures = {name: path[name][last] for name in COLUMNS if name not in ("pace", "df")}
        figures["worth"] = np.where(verdict[last] == 0, gain, 0.0) * path["pace"][last] * self.horizon
        figures["mean_to_flip"] = self._mean_to_flip(figures, path["df"][last], cutoff[last])
        return {"verdict": verdict, "belief": belief, "cutoff": cutoff}, figures

    @lru_cache(4096)  # noqa: B019 - the rule is small and immutable
    def bandit(self, amount: float, review: float) -> Bandit:
        """In units of size with textbook noise, given that `amount` of them come in each `review`."""
        sign = math.copysign(1, self.good - self.bad)
        law: Any = Bernoulli if self.kind == SUCCESSES else Brownian if self.kind == VALUES else Poisson
        size = max(round(amount), 1) if self.kind == SUCCESSES else amount
        types: list[Process] = [law(self.good), law(self.bad)]
        return Bandit(
            *types, sign * self.safe, review / self.horizon / size, size, (sign * self.good, sign * self.bad)
        )  # type: ignore[arg-type,call-arg]

    def cutoff(self, amount: float, review: float) -> float:
        log_odds = sum(share * log_odds_of(bandit.cutoff) for share, bandit in self._blend(amount, review))
        if self.hazard:
            # The exact cut-off, moved by as much as change would move that of a Brownian arm as informative.
            bandit = self.bandit(amount, review)
            log_odds += (
                self._changing(bandit, review, self.hazard)[0] - self._changing(bandit, review, 0.0)[0]
            )
        return float(belief_of(log_odds))

    def gain(self, amount: float, review: float, log_odds: Floats) -> Floats:
        """The value less the safe payoff, for one unit of size."""
        if self.hazard:
            grid = self._changing(self.bandit(amount, review), review, self.hazard)[1:]
            return abs(self.good - self.bad) * np.interp(log_odds, *grid)
        p, gain = belief_of(log_odds), np.zeros(len(log_odds))
        for share, bandit in self._blend(amount, review):
            good, bad = _passage(bandit)(np.clip(log_odds - log_odds_of(bandit.cutoff), 1e-9, 1e3))
            gain += share * (
                p * abs(self.good - self.safe) * (1 - good) - (1 - p) * abs(self.safe - self.bad) * bad
            )
        return np.maximum(gain, 0)

    @lru_cache(4096)  # noqa: B019
    def _blend(self, amount: float, review: float) -> list[tuple[float, Bandit]]:
        """Bandits to solve, and their shares in the answer.

        With few events a review, the exact series is very long and all but linear in the review.
        """
        bandit = self.bandit(amount, review)
        share = amount * (max(self.good, self.bad) + bandit.discount) / _BRIEF
        if self.kind in (VALUES, SUCCESSES) or share >= 1:
            return [(1.0, bandit)]
        return [(1 - share, replace(bandit, review=0.0)), (share, replace(bandit, review=amount / share))]

    def _changing(self, bandit: Bandit, review: float, hazard: float) -> tuple[float, Floats, Floats]:
        s2 = 2 ** (round(4 * math.log2(min(-8 * bandit.evidence.psi(0.5) * bandit.review, 1e3) + 1e-30)) / 4)
        return changing_type(s2, review / self.horizon, hazard * review, bandit.myopic_cutoff)

    def _mean_to_flip(self, figures: dict[str, Floats], df: Floats, cutoff: Floats) -> Floats:
        """The mean of the rows so far at which the belief would stand at the cut-off."""
        mean, needed = np.full(len(cutoff), np.nan), log_odds_of(cutoff) - log_odds_of(self.prior)
        if not self.hazard:
            size, noise = readonly(figures["size"]), readonly(figures["noise"])
            means_at(readonly(needed), size, noise, readonly(df), self.kind, self.good, self.bad, mean)
        return mean


@lru_cache(1024)
def _passage(bandit: Bandit) -> Any:
    return passage_of(bandit.evidence, bandit.discount, bandit.review, _CELLS)


def _rounded(x: Floats, steps: int) -> Floats:
    """To one of so many steps in each doubling."""
    return np.exp2(np.rint(steps * np.log2(x)) / steps)
