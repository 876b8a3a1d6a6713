"""From an estimate of an effect to a verdict, its edges, and what each action is expected to lose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._errors import Choice
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.effect import check_horizon, reviews_left
from bide.stopping.experiment.priors.costly import BestRule, Charges, median_wait, normals_of
from bide.stopping.experiment.priors.prior import Estimate, Prior
from bide.stopping.experiment.rows import Actions
from bide.stopping.grids import nodes_around

_SHARE_STEP = 0.25  # in log-odds, between the splits that are solved for

_LARGE = "the effect is far larger than --lift allows for, so its size is understated. Try a larger --lift"
_NEAR_ZERO = (
    "the control's mean is too near zero for an effect in percent of it to mean anything. Add --absolute, "
    "and give --lift as a plain difference"
)
_CLEAR_OF_ZERO = 3.0  # standard errors; a baseline of zero passes one time in 370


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

    def decide(self, beliefs: Record, review: Floats) -> Actions:
        gain, costs = estimate_of(beliefs, review, self.sign), self.costs(beliefs, review)
        edges = np.zeros((2, len(beliefs)))
        for rows, weight, policy in self._solved_splits(beliefs, review):
            edges[:, rows] += weight * policy.edges(gain.at(rows), costs.at(rows))
        # The posterior mean and the edges are those of the gain, which is the effect times the sign.
        m, known = self.prior.mean(gain), _known(beliefs)
        stop, adopt = edges = np.where(known, edges, np.nan)
        action = np.where((m <= stop) | (self.due(beliefs) & ~known), -1.0, m >= adopt)
        return Actions(action, *np.sort(self.sign * edges, axis=0))

    def appraise(self, beliefs: Record, review: Floats) -> tuple[Actions, Fields]:
        check_horizon(self.lasts / review)
        gain, costs = estimate_of(beliefs, review, self.sign), self.costs(beliefs, review)
        m, known = self.prior.mean(gain), _known(beliefs)
        decisions, (value, wait) = self.decide(beliefs, review), np.zeros((2, len(beliefs)))
        going = decisions.action == 0
        for rows, weight, policy in self._solved_splits(beliefs, review):
            value[rows] += weight * policy.value(gain.at(rows), costs.at(rows))
            # The nearer split is close enough for a rough figure.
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

    def costs(self, beliefs: Record, review: Floats) -> Charges:
        """Each cost as the effect that would just pay for it."""
        pace = _pace(beliefs)
        pace = np.where(pace > 0, pace, np.inf)
        run = self.run_cost / (self.run_per or beliefs["period"]) if self.run_cost else 0.0
        left = np.maximum(reviews_left(1.0, 1 - (self.deadline - beliefs["age"]) / review), 1)
        return Charges(self.ship_cost / (pace * self.lasts), run / pace, np.where(self.due(beliefs), 0, left))

    def _regrets(self, gain: Estimate, costs: Charges, known: Bools) -> tuple[Floats, Floats]:
        """What stopping and adopting are expected to lose, against knowing the effect."""
        mirrored = gain._replace(observed=-gain.observed)
        missed, wasted = self.prior.gain(gain), self.prior.gain(mirrored)
        if self.ship_cost:
            rows = np.flatnonzero(known)
            missed[rows] = normals_of(self.prior, gain.at(rows)).gain_over(costs.ship[rows])
            wasted[rows] = normals_of(self.prior, mirrored.at(rows)).gain_over(-costs.ship[rows])
        return missed, wasted

    def _solved_splits(self, beliefs: Record, review: Floats) -> Iterator[tuple[Ints, Floats, BestRule]]:
        """Each belief lies between two splits that are solved for. Yields rows, their weights, and the
        policy that they have in common.
        """
        odds = (beliefs["treatment_size"] + 1e-9) / (beliefs["control_size"] + 1e-9)
        place = np.clip(np.log(odds), -6, 6) * _known(beliefs) / _SHARE_STEP
        for rows, weight, (node,) in nodes_around([place], review):
            rate = float(f"{review[rows[0]] / self.lasts:.3g}")
            yield rows, weight, BestRule(self.prior, rate, 1 / (1 + math.exp(-node * _SHARE_STEP)))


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


# The rule for a treatment against its control, and its results in the user's terms.


def as_difference(lift: float) -> Choice:
    """For a mean so near zero that a share of it says nothing."""
    return Choice(f"Take the lift as a plain difference of {lift:g}", {"absolute": True})


@dataclass(frozen=True)
class AgainstControl:
    learner: EffectLearner
    decider: EffectDecider

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return self._shown(beliefs, review, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, figures = self.decider.appraise(beliefs, review)
        size = beliefs["control_size"] + beliefs["treatment_size"]
        figures["observed"] = self.as_shown(beliefs["observed"], beliefs)
        figures["before"] = self.as_shown(beliefs["before"], beliefs)
        figures["since"] = np.where(np.isnan(beliefs["changed_at"]), np.nan, figures["observed"])
        figures["changed_at"], figures["_unripe_at"] = beliefs["changed_at"], beliefs["unripe_at"]
        figures["break_even"] = self._threshold(figures["break_even"], beliefs, review)
        figures["standard_error"] = self._standard_error(beliefs)
        with np.errstate(invalid="ignore"):
            figures["share"] = beliefs["treatment_size"] / size
        return figures | {"size": size, "noise": beliefs["noise"]} | self._shown(beliefs, review, decisions)

    def findings(self, beliefs: Record, review: Floats) -> list[Finding]:
        both = (beliefs["control_size"] > 0) & (beliefs["treatment_size"] > 0)
        return [
            *found("problem", "it needs rows for both the control and a variant, in the same periods", ~both),
            *found("problem", _NEAR_ZERO, self.near_zero(beliefs), as_difference(self.learner.lift)),
            *found("warning", _LARGE, self._misfit(beliefs, review) > 5),
        ]

    def belief(self, beliefs: Record, review: Floats) -> Floats:
        """The chance that the treatment is better."""
        return self._better(self.decider.prior.posterior(estimate_of(beliefs, review)).positive)

    def _better(self, positive: Floats) -> Floats:
        return positive if self.decider.sign > 0 else 1 - positive

    def near_zero(self, beliefs: Record) -> Bools:
        """Where a relative effect means nothing, since the control's mean could be zero."""
        margin = _CLEAR_OF_ZERO * np.sqrt(beliefs["baseline_variance"])
        unclear = np.isfinite(margin) & (np.abs(beliefs["baseline"]) <= margin)
        return np.logical_and(beliefs["signed"] > 0, unclear) & (not self.learner.absolute)

    def _misfit(self, beliefs: Record, review: Floats) -> Floats:
        """The estimate in standard deviations of what --lift foresaw; 0 if the prior barely pulls it in."""
        estimate, prior = estimate_of(beliefs, review), self.decider.prior
        understated = np.abs(estimate.observed - prior.mean(estimate)) > np.sqrt(estimate.variance)
        return understated * np.abs(estimate.observed) / np.sqrt(prior.lift**2 + estimate.variance)

    def _standard_error(self, beliefs: Record) -> Floats:
        """Of `observed` as it is shown, so times the slope of `as_shown`."""
        variance = beliefs["observed_variance"]
        share = self._control_share(beliefs["observed"], beliefs)
        slope = 1 / np.where(share < 2, share**2, share)  # past zero, `as_shown` is a straight line
        return np.where(np.isfinite(variance), np.sqrt(variance) * slope, np.nan)

    def _shown(self, beliefs: Record, review: Floats, decisions: Actions) -> Fields:
        effect = self.decider.prior.posterior(estimate_of(beliefs, review))
        return {
            "verdict": decisions.action,
            "belief": self._better(effect.positive),
            "effect": self.as_shown(effect.mean, beliefs),
            "low": self.as_shown(effect.low, beliefs),
            "high": self.as_shown(effect.high, beliefs),
            "lower_edge": self._threshold(decisions.lower, beliefs, review),
            "upper_edge": self._threshold(decisions.upper, beliefs, review),
        }

    def _threshold(self, x: Floats, beliefs: Record, review: Floats) -> Floats:
        """A cost is a fixed amount, so what pays for it is over the control as it is now estimated."""
        if not self.decider.ship_cost:
            return self.as_shown(x, beliefs)
        return x / self._control_share(self.decider.prior.mean(estimate_of(beliefs, review)), beliefs)

    def as_shown(self, x: Floats, beliefs: Record) -> Floats:
        """From the difference over the arms' average to the difference over the size of the control."""
        return x / self._control_share(x, beliefs)

    def _control_share(self, x: Floats, beliefs: Record) -> Floats:
        """The control's size over the arms' average. A rise takes a negative baseline toward zero."""
        outward = np.where(beliefs["baseline"] < 0, -x, x)
        return np.ones_like(x) if self.learner.absolute else 1 - np.clip(outward, -2, 1.98) / 2
