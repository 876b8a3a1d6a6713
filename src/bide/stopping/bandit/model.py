"""The Lévy bandit (Cohen and Solan, Bandit problems with Lévy processes), for any pair of types."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, one, probability, whole
from bide._errors import ModelError
from bide.processes.pair import all_listed
from bide.processes.paths import entropy_of
from bide.stopping.bandit import analysis, learning, simulation
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.bandit.solved import Solved
from bide.stopping.bandit.timing import Scenario, tabulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Bandit(Solved):
    """A risky arm that is good or bad, beside a safe one. Any number may be an array, for a sweep.

    Attributes:
        good: With `bad`, the payoff process of each type.
        safe: The safe arm's payoff in one unit of time.
        discount: A rate: one over the time for which the decision is expected to matter.
        review: The time between decisions. By default none, or 1 for Bernoulli trials.
        payoffs: The good and bad types' payoff rates, if they are not the processes' means (section 6.2).
        sees: What a review shows: each of the "jumps" and the period's total, only the "totals", or the
            whole "path".
        horizon: Stands for a discount of 1/horizon. Give one or the other; only `discount` is kept.
    """

    def assumptions(self) -> analysis.Assumptions:
        """Which of the paper's A1 to A6 hold, and what follows."""
        return analysis.assumptions(self)

    def sensitivities(self, belief: float = 0.5) -> dict[str, analysis.Sensitivity]:
        """The derivatives of the cut-off, and of the value at a belief, in each parameter (section 6.1).

        A name that starts with "good." or "bad." moves that type alone, and `[i]` counts its jumps' parts.
        "size[i]" moves a size that the types share in both, and "size[i].scale" does so for a law of sizes:
        moved in one type, such a jump would give the type away. A type's payoff moves with its jumps,
        unless `payoffs` is given.
        """
        return analysis.sensitivities(self, belief)

    def generator(self, f: Callable[[Floats], Floats], belief: ArrayLike, allocation: ArrayLike = 1) -> Any:
        """The belief's generator (equation 3.12) applied to f, which takes an array of beliefs."""
        if self.review or self.evidence.instant:
            raise ModelError(
                "The generator is for a belief that is watched continuously and does not jump at once."
            )
        h, evidence = 0.01, all_listed(self.evidence).folded(1e-4)
        p = np.asarray(probability("belief", belief))
        # In log-odds the same operator has steps that never leave the interval.
        moved = belief_of(log_odds_of(p)[..., None] + np.r_[-2 * h, -h, h, 2 * h, evidence.j])
        after = np.concatenate([moved, np.stack([p, 0 * p, 0 * p + 1], -1)], -1)
        values = np.broadcast_to(f(after), after.shape)
        gain = values - values[..., -3:-2]
        slope = gain[..., :4] @ [1, -8, 8, -1] / (12 * h)
        bend = gain[..., :4] @ [-1, 16, 16, -1] / (12 * h * h)
        jumps = (gain[..., 4:-3] * (1 + p[..., None] * np.expm1(evidence.j))) @ evidence.nu0
        ends = (1 - p) * evidence.only_bad * gain[..., -2] + p * evidence.only_good * gain[..., -1]
        moving = evidence.s2 * (bend / 2 + (p - 0.5) * slope) - evidence.rate_gap * slope
        return (probability("allocation", allocation) * (moving + jumps + ends))[()]

    def hjb_residual(self, belief: ArrayLike, f: Callable[[Floats], Floats] | None = None) -> Any:
        """The most that L f + r (W - f) can be made (equations 5.5 and 5.6): zero if f is the value."""
        p, f, (g1, g0) = np.asarray(probability("belief", belief)), f or self.value, self.rates
        risky = self.generator(f, p) + self.discount * (p * g1 + (1 - p) * g0)
        return (np.maximum(risky, self.discount * self.safe) - self.discount * f(p))[()]

    def posterior(
        self,
        times: ArrayLike,
        path: ArrayLike | None = None,
        *,
        events: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        prior: float = 0.5,
        allocation: ArrayLike = 1,
    ) -> learning.Posterior:
        """The belief at each time (Lemma 3.2). Watching starts at time 0, where the path is 0.

        Args:
            path: The risky arm's total payoff at each time.
            events: With `sizes`, the jumps; empty if there were none. Without them, each rise of the path
                is a period's total.
            allocation: The risky arm's share of each stretch up to a time.
        """
        return learning.posterior(self, times, path, events, sizes, prior, allocation)

    def arm(self, prior: float = 0.5) -> learning.Arm:
        """A belief to update as payoffs come, by itself or in a `Policy`."""
        return learning.Arm(self, prior)

    def simulate(
        self,
        prior: float = 0.5,
        paths: int = 100_000,
        seed: int | None = None,
        *,
        rule: float | Callable[[float], float] | None = None,
        threads: int | None = None,
    ) -> simulation.Simulation:
        """Monte Carlo of the best rule, another cut-off, or any function from belief to allocation.

        The result has the mean payoff, each path's `stop_times`, and a `sample()` of payoffs and beliefs.
        """
        self.evidence  # noqa: B018 - refuses a sweep
        prior, paths = one(probability, "prior", prior), whole("paths", paths, 2)
        table = tabulate(self.cutoff if rule is None else rule)
        setting = Scenario(self, prior, table, entropy_of(seed), threads and whole("threads", threads))
        return simulation.simulate(setting, paths)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the value, and what it adds to the better of stopping now and never stopping."""
        from bide.drawing.stopping import value_curve

        self.evidence  # noqa: B018 - refuses a sweep
        return value_curve(ax, self)

    def __repr__(self) -> str:
        terms = f"good={self.good}, bad={self.bad}, safe={self.safe}, discount={np.round(self.discount, 6)}"
        return f"Bandit({terms}; cutoff={np.round(self.cutoff, 6)})"
