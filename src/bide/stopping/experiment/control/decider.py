"""From an estimate of an effect to a verdict, its edges, and what each action is expected to lose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._fields import Fields
from bide._jit import Record
from bide.stopping.experiment.effect import check_horizon, reviews_left
from bide.stopping.experiment.priors.ahead import median_wait, normals_of
from bide.stopping.experiment.priors.costly import Costs, Policy
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.experiment.roles import Decisions, alike

_SHARE_STEP = 0.25  # in log-odds, between the splits that are solved for


@dataclass(frozen=True)
class EffectDecider:
    """`sign` is -1 if lower is better. `hazard` is the rate at which the effect is drawn afresh.

    Attributes:
        ship_cost: Of adopting, in the payoff's units.
        run_cost: Of testing for the time `run_per`, or for one period if that is None.
        deadline: The test's age at which a verdict is forced.
    """

    prior: Prior
    horizon: float
    sign: float = 1.0
    hazard: float = 0.0
    ship_cost: float = 0.0
    run_cost: float = 0.0
    run_per: float | None = None
    deadline: float = math.inf

    @property
    def lasts(self) -> float:
        """An effect that may change pays only while it lasts, which shortens the horizon."""
        return 1 / (1 / self.horizon + self.hazard)

    def due(self, beliefs: Record) -> Bools:
        """Whether the deadline has come."""
        return reviews_left(1.0, beliefs["age"] / self.deadline) == 0

    def decide(self, beliefs: Record, review: Floats) -> Decisions:
        gain, costs = estimate_of(beliefs, review, self.sign), self.costs(beliefs, review)
        edges = np.zeros((2, len(beliefs)))
        for rows, weight, policy in self._solved_splits(beliefs, review):
            edges[:, rows] += weight * policy.edges(gain.at(rows), costs.at(rows))
        return self._decisions(beliefs, self.prior.mean(gain), edges)

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Decisions, Fields]:
        check_horizon(self.lasts / review)
        gain, costs = estimate_of(beliefs, review, self.sign), self.costs(beliefs, review)
        m, known = self.prior.mean(gain), _known(beliefs)
        outlook, wait = np.zeros((4, len(beliefs))), np.zeros(len(beliefs))
        splits = list(self._solved_splits(beliefs, review))
        for rows, weight, policy in splits:
            outlook[:, rows] += weight * policy.outlook(gain.at(rows), costs.at(rows))
        lower, upper, value, _ = outlook
        decisions = self._decisions(beliefs, m, np.array([lower, upper]))
        going = decisions.action == 0
        for rows, weight, policy in splits:  # the nearer split is close enough for a rough figure
            if len(open_ := rows[(going & known)[rows] & (weight >= 0.5)]):
                wait[open_] = median_wait(policy, gain.at(open_), costs.at(open_))
        with np.errstate(divide="ignore", invalid="ignore"):
            share = beliefs["treatment_size"] / (beliefs["control_size"] + beliefs["treatment_size"])
        stake = _pace(beliefs) * self.lasts
        # Where the verdict is in, to continue is to test for one more review and then act on it.
        net, waiting = m - costs.ship, -np.expm1(-review / self.lasts)
        now = np.maximum(net, 0)
        onward = np.where(going, value, now + waiting * (share * net - costs.run - now))
        missed, wasted = self._regrets(gain, costs, known)
        return decisions, {
            "loss_if_stop": missed * stake,
            "loss_if_adopt": wasted * stake,
            "loss_if_continue": np.maximum(np.minimum(missed, wasted) + now - onward, 0) * stake,
            "time_to_verdict": np.where(known, wait * review, np.nan),
            "break_even": np.where(known, costs.ship, np.nan),
            "if_now": np.where(net > 0, 1.0, -1.0),
            "worth_waiting": np.maximum(onward - now, 0) * going * stake,
        }

    def costs(self, beliefs: Record, review: Floats) -> Costs:
        """Each cost as the effect that would just pay for it."""
        pace = _pace(beliefs)
        pace = np.where(pace > 0, pace, np.inf)
        run = self.run_cost / (self.run_per or beliefs["period"]) if self.run_cost else 0.0
        left = np.maximum(reviews_left(1.0, 1 - (self.deadline - beliefs["age"]) / review), 1)
        return Costs(self.ship_cost / (pace * self.lasts), run / pace, np.where(self.due(beliefs), 0, left))

    def _regrets(self, gain: Estimate, costs: Costs, known: Bools) -> tuple[Floats, Floats]:
        """What stopping and adopting are expected to lose, against knowing the effect."""
        mirrored = gain._replace(observed=-gain.observed)
        missed, wasted = self.prior.gain(gain), self.prior.gain(mirrored)
        if self.ship_cost:
            rows = np.flatnonzero(known)
            missed[rows] = normals_of(self.prior, gain.at(rows)).gain_over(costs.ship[rows])
            wasted[rows] = normals_of(self.prior, mirrored.at(rows)).gain_over(-costs.ship[rows])
        return missed, wasted

    def _solved_splits(self, beliefs: Record, review: Floats) -> Iterator[tuple[Ints, Floats, Policy]]:
        """Each belief lies between two splits that are solved for. Yields rows, their weights, and the
        policy that they have in common.
        """
        odds = (beliefs["treatment_size"] + 1e-9) / (beliefs["control_size"] + 1e-9)
        place = np.clip(np.log(odds), -6, 6) * _known(beliefs) / _SHARE_STEP
        for node, weight in ((np.floor(place), 1 - place % 1), (np.ceil(place), place % 1)):
            for i, rows in alike(node, review):
                rate = float(f"{review[i] / self.lasts:.3g}")
                yield rows, weight[rows], Policy(self.prior, rate, 1 / (1 + math.exp(-node[i] * _SHARE_STEP)))

    def _decisions(self, beliefs: Record, m: Floats, edges: Floats) -> Decisions:
        """The posterior mean m and the `edges` are those of the gain, which is the effect times the sign."""
        stop, adopt = edges = np.where(_known(beliefs), edges, np.nan)
        action = np.where((m <= stop) | (self.due(beliefs) & ~_known(beliefs)), -1.0, m >= adopt)
        return Decisions(action, *np.sort(self.sign * edges, axis=0))


def _pace(beliefs: Record) -> Floats:
    """The payoff that an effect of 1 brings in a unit of time.

    A winner gets its rivals' traffic too.
    """
    size = beliefs["control_size"] * (1 + beliefs["rivals"]) + beliefs["treatment_size"]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(_known(beliefs), size / beliefs["watched"] * beliefs["unit"], np.nan)


def _known(beliefs: Record) -> Bools:
    return np.isfinite(beliefs["observed_variance"])


def estimate_of(beliefs: Record, review: Floats, sign: float = 1.0) -> Estimate:
    """Not knowing the noise counts as more noise."""
    known = _known(beliefs)
    return Estimate(
        np.where(known, sign * beliefs["observed"], 0.0),
        np.where(known, np.maximum(beliefs["observed_variance"] * beliefs["doubt"], 1e-300), np.inf),
        np.where(known, np.maximum(beliefs["kept"] * beliefs["watched"] / review, 1e-9), 1.0),
    )
