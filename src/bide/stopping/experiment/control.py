"""A treatment against its control: from rows of real data to a posterior on the effect, and a verdict.

Arms are compared within each period, with Mantel and Haenszel's weights, so that swings which they share
cancel and a changing split misleads nobody. The effect is the difference over the arms' average, which stays
finite when the control has had no success yet. For small effects that is the usual lift.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide._normal import Z_95, normal_gain
from bide.filtering.statespace.system import distinct
from bide.stopping.experiment.control_tally import (
    COLUMNS,
    SETTINGS,
    TALLY,
    tally,
)
from bide.stopping.experiment.effect import check_horizon, edges_at, outlook_at
from bide.stopping.experiment.noise import (
    Rows,
)

_SHARE_STEP = 0.25  # in log-odds, between the splits that are solved for


@dataclass(frozen=True)
class AgainstControl:
    """The rule for an effect of unknown size.

    Attributes:
        lift: The prior standard deviation of the effect.
        sign: -1 if lower is better.
        absolute: Whether the effect is a plain difference, not a relative one.
        units: Whether each row is a single unit, such as a user.
        split: The treatment's share of the traffic, for an event log, which does not show it.
        hazard: The rate at which the effect is drawn afresh.
    """

    kind: int
    lift: float
    horizon: float
    sigma: float = 0.0
    sign: float = 1.0
    absolute: bool = False
    units: bool = False
    split: float = 0.5
    hazard: float = 0.0
    cumulative: bool = False
    state_type = TALLY

    def weigh(self, state: Floats, rows: Rows, period: Floats) -> dict[str, Floats]:
        """Move each group's state on. By row: the posterior m and P, and the evidence so far.

        "R" is the variance of the estimate from all the time "watched", and "noise" its ratio to
        the textbook's.
        """
        out = np.empty((len(COLUMNS), len(rows.times)))
        settings = np.zeros(1, SETTINGS)
        for name in SETTINGS.names or ():
            settings[name] = getattr(self, name)
        tally(rows, readonly(period), state.view(TALLY)[:, 0], settings, out)
        return dict(zip(COLUMNS, out, strict=True))

    def decide(
        self, path: dict[str, Floats], review: Floats, last: Any
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each row's verdict (-1 to stop, 1 to adopt), and the figures for each group's `last` row."""
        m, P, known = self.sign * path["m"], path["P"], np.isfinite(path["R"])
        # An effect that may change pays only while it lasts, which shortens the horizon.
        horizon = 1 / (1 / self.horizon + self.hazard)
        check_horizon(horizon / review)
        n = np.where(known, np.maximum(path["R"] * path["watched"] / review / P, 1e-4), 1.0)
        sizes = path["treatment_size"] + 1e-9, path["control_size"] + 1e-9
        place = np.clip(np.log(sizes[0] / sizes[1]), -6, 6) * known / _SHARE_STEP
        edges, ahead = np.zeros((2, len(m))), np.zeros((2, len(last)))
        for node, weight in ((np.floor(place), 1 - place % 1), (np.ceil(place), place % 1)):
            first, index = distinct(node + 1j * review)
            for i, rows in zip(
                first,
                np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1]),
                strict=True,
            ):
                key = float(f"{review[i] / horizon:.3g}"), 1 / (1 + math.exp(-node[i] * _SHARE_STEP))
                edges[:, rows] += weight[rows] * edges_at(n[rows], P[rows], *key)
                ours = index[last] == index[i]
                at = last[ours]
                ahead[:, ours] += weight[at] * outlook_at(n[at], P[at], m[at], *key)[2:]
        verdict = np.where(known, 1.0 * (m >= edges[1]) - (m <= edges[0]), 0.0)
        sd, (low, high) = np.sqrt(P), np.sort(self.sign * np.where(known, edges, np.nan), axis=0)
        shown = {
            "verdict": verdict,
            "belief": path["positive"] if self.sign > 0 else 1 - path["positive"],
            "effect": self._lift(path["m"]),
        }
        shown |= {name: self._lift(path["m"] + z * sd) for name, z in (("low", -Z_95), ("high", Z_95))}
        shown |= {"lower_edge": self._lift(low), "upper_edge": self._lift(high)}
        end = {name: column[last] for name, column in path.items()}
        return shown, self._figures(end, verdict[last], *ahead, review[last], horizon)  # type: ignore[call-arg]

    def _figures(
        self,
        end: dict[str, Floats],
        verdict: Floats,
        value: Floats,
        reviews: Floats,
        review: Floats,
        horizon: float,
    ) -> dict[str, Floats]:
        m, sd, size = self.sign * end["m"], np.sqrt(end["P"]), end["control_size"] + end["treatment_size"]
        with np.errstate(divide="ignore", invalid="ignore"):
            share, known = end["treatment_size"] / size, np.isfinite(end["R"])
            stake = np.where(
                known,
                size / end["watched"] * horizon * (1 if self.absolute else np.abs(end["level"])),
                np.nan,
            )
        waiting = -np.expm1(-review / horizon)
        onward = np.where(verdict == 0, value, np.maximum(m, 0) + waiting * (share * m - np.maximum(m, 0)))
        perfect = normal_gain(m, sd)
        losses = {
            "loss_if_stop": perfect,
            "loss_if_adopt": normal_gain(-m, sd),
            "loss_if_continue": np.maximum(perfect - onward, 0),
        }
        return {name: loss * stake for name, loss in losses.items()} | {
            "time_to_verdict": np.where(
                known, np.where(verdict == 0, np.maximum(reviews, 1), 0) * review, np.nan
            ),
            "observed": self._lift(end["observed"]),
            "misfit": np.abs(end["observed"]) / np.sqrt(self.lift**2 + end["R"]),
            "share": share,
            "size": size,
            "noise": end["noise"],
        }

    def _lift(self, x: Floats) -> Floats:
        """From the difference over the arms' average to the difference over the control."""
        return x if self.absolute else x / (1 - np.clip(x, -2, 1.98) / 2)
