"""What a prior on the effect must give. Each is centred on zero, with two in three effects within `lift`."""

from typing import NamedTuple, Protocol

from bide._checks import Floats, Ints
from bide.stopping.experiment.effect import Outlook
from bide.stopping.experiment.priors.mixture import Mixture


class Estimate(NamedTuple):
    """Plain estimates of effects, and how many reviews' data each rests on.

    With no data yet, `observed` is zero and `variance` infinite.
    """

    observed: Floats
    variance: Floats
    reviews: Floats

    def at(self, rows: Ints) -> "Estimate":
        return Estimate._make(column[rows] for column in self)


class Posterior(NamedTuple):
    """The effect's mean, its chance of being above zero, and its 2.5% and 97.5% quantiles."""

    mean: Floats
    positive: Floats
    low: Floats
    high: Floats


class Prior(Protocol):
    """`rate` is the discount rate a review, and `share` the treatment's part of the traffic."""

    @property
    def lift(self) -> float: ...

    @property
    def shifts(self) -> bool:
        """Whether the posterior has one shape wherever it lies, so that a ship cost only shifts the rule."""

    def __hash__(self) -> int: ...

    def mixture(self, widest: float) -> Mixture:
        """As a mixture of centred normals, good for effects up to `widest`."""

    def observed_for(self, estimate: Estimate, mean: Floats) -> Floats:
        """The plain estimates that would give these posterior means, which are not negative."""

    def observed_edges(self, estimate: Estimate, rate: float, share: float) -> tuple[Floats, Floats]:
        """The plain estimates between which to go on testing."""

    def mean(self, estimate: Estimate) -> Floats:
        """The posterior's mean alone."""

    def posterior(self, estimate: Estimate) -> Posterior: ...

    def gain(self, estimate: Estimate) -> Floats:
        """E[max(effect, 0)]: the payoff of one who is about to be told the effect."""

    def edges(self, estimate: Estimate, rate: float, share: float) -> tuple[Floats, Floats]:
        """The posterior means between which to go on testing."""

    def outlook(self, estimate: Estimate, rate: float, share: float) -> Outlook: ...
