"""From a posterior on an effect to a verdict, its edges, and what each action is expected to lose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide._jit import Record
from bide._normal import normal_gain
from bide.stopping.experiment.effect import check_horizon, edges_at, outlook_at
from bide.stopping.experiment.roles import Decisions, alike

_SHARE_STEP = 0.25  # in log-odds, between the splits that are solved for


@dataclass(frozen=True)
class EffectDecider:
    """`sign` is -1 if lower is better. `hazard` is the rate at which the effect is drawn afresh."""

    horizon: float
    sign: float = 1.0
    hazard: float = 0.0

    @property
    def _lasts(self) -> float:
        """An effect that may change pays only while it lasts, which shortens the horizon."""
        return 1 / (1 / self.horizon + self.hazard)

    def decide(self, beliefs: Record, review: Floats) -> Decisions:
        n, P = _reviews_known(beliefs, review), beliefs["variance"]
        edges = np.zeros((2, len(beliefs)))
        for rows, weight, key in self._solved_splits(beliefs, review):
            edges[:, rows] += weight * edges_at(n[rows], P[rows], *key)
        return self._decisions(beliefs, edges)

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Decisions, Fields]:
        check_horizon(self._lasts / review)
        n, P, m = _reviews_known(beliefs, review), beliefs["variance"], self.sign * beliefs["mean"]
        outlook = np.zeros((4, len(beliefs)))
        for rows, weight, key in self._solved_splits(beliefs, review):
            outlook[:, rows] += weight * outlook_at(n[rows], P[rows], m[rows], *key)
        lower, upper, value, reviews = outlook
        decisions = self._decisions(beliefs, np.array([lower, upper]))
        going, known = decisions.action == 0, _known(beliefs)
        size = beliefs["control_size"] + beliefs["treatment_size"]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = beliefs["treatment_size"] / size
            stake = np.where(known, size / beliefs["watched"] * self._lasts * beliefs["unit"], np.nan)
        # Where the verdict is in, to continue is to test for one more review and then act on it.
        now, waiting = np.maximum(m, 0), -np.expm1(-review / self._lasts)
        onward = np.where(going, value, now + waiting * (share * m - now))
        perfect = normal_gain(m, np.sqrt(P))
        return decisions, {
            "loss_if_stop": perfect * stake,
            "loss_if_adopt": normal_gain(-m, np.sqrt(P)) * stake,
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

    def _decisions(self, beliefs: Record, edges: Floats) -> Decisions:
        """`edges` are those of the gain, which is the effect times the sign."""
        m = self.sign * beliefs["mean"]
        stop, adopt = edges = np.where(_known(beliefs), edges, np.nan)
        return Decisions(1.0 * (m >= adopt) - (m <= stop), *np.sort(self.sign * edges, axis=0))


def _known(beliefs: Record) -> Floats:
    return np.isfinite(beliefs["observed_variance"])


def _reviews_known(beliefs: Record, review: Floats) -> Floats:
    """How many reviews' data the posterior is worth."""
    n = beliefs["observed_variance"] * beliefs["watched"] / review / beliefs["variance"]
    return np.where(_known(beliefs), np.maximum(n, 1e-4), 1.0)
