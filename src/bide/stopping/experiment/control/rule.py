"""The rule for a treatment against its control, and its results in the user's terms."""

from dataclasses import dataclass

import numpy as np

from bide._checks import Bools, Floats
from bide._errors import Choice
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.stopping.experiment.control.decider import EffectDecider, estimate_of
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.roles import Decisions

_LARGE = "the effect is far larger than --lift allows for, so its size is understated. Try a larger --lift"
_NEAR_ZERO = (
    "the control's mean is too near zero for an effect in percent of it to mean anything. Add --absolute, "
    "and give --lift as a plain difference"
)
_CLEAR_OF_ZERO = 3.0  # standard errors; a baseline of zero passes one time in 370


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
        figures["break_even"] = self._threshold(figures["break_even"], beliefs, review)
        figures["standard_error"] = self._standard_error(beliefs)
        with np.errstate(invalid="ignore"):
            figures["share"] = beliefs["treatment_size"] / size
        return figures | {"size": size, "noise": beliefs["noise"]} | self._shown(beliefs, review, decisions)

    def findings(self, beliefs: Record, review: Floats) -> list[Finding]:
        both = (beliefs["control_size"] > 0) & (beliefs["treatment_size"] > 0)
        return [
            *found("problem", "it needs rows for both the control and a variant", ~both),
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

    def _shown(self, beliefs: Record, review: Floats, decisions: Decisions) -> Fields:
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
