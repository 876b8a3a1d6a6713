"""From an estimate of an effect to a verdict, its edges, and what each action is expected to lose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide._jit import Record
from bide.stopping.experiment.effect import check_horizon
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.experiment.roles import Decisions, alike

_SHARE_STEP = 0.25  # in log-odds, between the splits that are solved for


@dataclass(frozen=True)
class EffectDecider:
    """`sign` is -1 if lower is better. `hazard` is the rate at which the effect is drawn afresh."""

    prior: Prior
    horizon: float
    sign: float = 1.0
    hazard: float = 0.0

    @property
    def _lasts(self) -> float:
        """An effect that may change pays only while it lasts, which shortens the horizon."""
        return 1 / (1 / self.horizon + self.hazard)

    def decide(self, beliefs: Record, review: Floats) -> Decisions:
        gain = estimate_of(beliefs, review, self.sign)
        edges = np.zeros((2, len(beliefs)))
        for rows, weight, key in self._solved_splits(beliefs, review):
            edges[:, rows] += weight * self.prior.edges(gain.at(rows), *key)
        return self._decisions(beliefs, self.prior.mean(gain), edges)

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Decisions, Fields]:
        check_horizon(self._lasts / review)
        gain = estimate_of(beliefs, review, self.sign)
        m, perfect = self.prior.mean(gain), self.prior.gain(gain)
        outlook = np.zeros((4, len(beliefs)))
        for rows, weight, key in self._solved_splits(beliefs, review):
            outlook[:, rows] += weight * self.prior.outlook(gain.at(rows), *key)
        lower, upper, value, reviews = outlook
        decisions = self._decisions(beliefs, m, np.array([lower, upper]))
        going, known = decisions.action == 0, _known(beliefs)
        size = beliefs["control_size"] + beliefs["treatment_size"]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = beliefs["treatment_size"] / size
            stake = np.where(known, size / beliefs["watched"] * self._lasts * beliefs["unit"], np.nan)
        # Where the verdict is in, to continue is to test for one more review and then act on it.
        now, waiting = np.maximum(m, 0), -np.expm1(-review / self._lasts)
        onward = np.where(going, value, now + waiting * (share * m - now))
        return decisions, {
            "loss_if_stop": perfect * stake,
            "loss_if_adopt": self.prior.gain(gain._replace(observed=-gain.observed)) * stake,
            "loss_if_continue": np.maximum(perfect - onward, 0) * stake,
            "time_to_verdict": np.where(known, np.where(going, np.maximum(reviews, 1), 0) * review, np.nan),
        }

    def _solved_splits(
        self, beliefs: Record, review: Floats
    ) -> Iterator[tuple[Ints, Floats, tuple[float, float]]]:
        """Each belief lies between two splits that are solved for. Yields rows, their weights, and the
        discount rate and share that they have in common.
        """
        odds = (beliefs["treatment_size"] + 1e-9) / (beliefs["control_size"] + 1e-9)
        place = np.clip(np.log(odds), -6, 6) * _known(beliefs) / _SHARE_STEP
        for node, weight in ((np.floor(place), 1 - place % 1), (np.ceil(place), place % 1)):
            for i, rows in alike(node, review):
                rate = float(f"{review[i] / self._lasts:.3g}")
                yield rows, weight[rows], (rate, 1 / (1 + math.exp(-node[i] * _SHARE_STEP)))

    def _decisions(self, beliefs: Record, m: Floats, edges: Floats) -> Decisions:
        """The posterior mean m and the `edges` are those of the gain, which is the effect times the sign."""
        stop, adopt = edges = np.where(_known(beliefs), edges, np.nan)
        return Decisions(1.0 * (m >= adopt) - (m <= stop), *np.sort(self.sign * edges, axis=0))


def _known(beliefs: Record) -> Floats:
    return np.isfinite(beliefs["observed_variance"])


def estimate_of(beliefs: Record, review: Floats, sign: float = 1.0) -> Estimate:
    """Not knowing the noise counts as more noise."""
    known = _known(beliefs)
    return Estimate(
        np.where(known, sign * beliefs["observed"], 0.0),
        np.where(known, np.maximum(beliefs["observed_variance"] * beliefs["doubt"], 1e-300), np.inf),
        np.where(known, np.maximum(beliefs["kept"] * beliefs["watched"] / review, 1e-9), 1.0),
    )
