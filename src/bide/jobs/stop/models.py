"""From what the user asked for to a learner and a decider on a clock."""

import math

from bide._errors import ModelError
from bide.jobs.stop.stakes import Stakes, StreamSpec
from bide.prepare.cells import Shape
from bide.stopping.bandit.odds import log_odds_of
from bide.stopping.experiment.control.decider import EffectDecider
from bide.stopping.experiment.control.learner import EffectLearner
from bide.stopping.experiment.control.rule import AgainstControl
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.priors.normal import NormalPrior
from bide.stopping.experiment.priors.student import StudentPrior
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.stopping.experiment.two_types.learner import TypeLearner
from bide.stopping.experiment.two_types.rule import TwoTypes
from bide.tables import Times
from bide.tables.quantities import Duration, Rate


def length(duration: Duration | None, times: Times) -> float:
    """A duration on a clock; NaN if it was not given."""
    return math.nan if duration is None else times.span(duration)


def two_types(spec: Stakes, shape: Shape) -> TwoTypes:
    measure, times = shape.measure, shape.clock
    sigma, hazard = _sigma(spec, measure), hazard_of(spec, times)
    good, bad, safe = _types(spec, measure, times, shape.sized)
    own_reviews = measure.timed and isinstance(spec, StreamSpec) and spec.review is None
    return TwoTypes(
        TypeLearner(measure, good, bad, float(log_odds_of(spec.prior)), sigma, hazard),
        TypeDecider(measure, good, bad, safe, length(spec.horizon, times), hazard, tabled=own_reviews),
    )


def against_control(spec: Stakes, shape: Shape) -> AgainstControl:
    measure, times = shape.measure, shape.clock
    assert spec.lift is not None
    sigma, hazard, units = _sigma(spec, measure), hazard_of(spec, times), not (shape.sized or measure.timed)
    prior = NormalPrior(spec.lift) if math.isinf(spec.tails) else StudentPrior(spec.lift, spec.tails)
    worth, run = spec.worth or 1.0, spec.run_cost or Rate(0.0, None)
    decider = EffectDecider(
        prior,
        length(spec.horizon, times),
        -1.0 if spec.lower_is_better else 1.0,
        hazard,
        ship_cost=(spec.ship_cost or 0.0) / worth,
        run_cost=run.amount / worth,
        run_per=times.span(run.per) if run.per else 1.0 if measure.timed else None,  # a log has no periods
        deadline=times.span(spec.deadline) if spec.deadline else math.inf,
    )
    return AgainstControl(EffectLearner(measure, spec.lift, spec.absolute, units, sigma, hazard), decider)


def _sigma(spec: Stakes, measure: Measure) -> float:
    if spec.sigma is not None and not measure.free_noise:
        raise ModelError("--sigma is the noise of a --value or --mean. That of counts is estimated.")
    return spec.sigma or 0.0


def _types(spec: Stakes, measure: Measure, times: Times, sized: bool) -> tuple[float, float, float]:
    """The good, bad and safe payoffs, for one unit of size."""
    rates, typed = [rate for rate in (spec.good, spec.bad, spec.safe) if rate], spec.written
    if any((rate.per is not None) != spec.per_time for rate in rates) or (
        spec.per_time and (sized or not measure.rate)
    ):
        raise ModelError(
            "Rates such as 2/y go on all of --good, --bad and --safe, with --events or with --counts "
            "and no --exposure. Otherwise give plain numbers, for one row, trial or unit of exposure."
        )
    good, bad, safe = (rate.amount / (times.span(rate.per) if rate.per else 1) for rate in rates)
    if min(good, bad) < measure.lowest or max(good, bad) > measure.highest:
        raise ModelError(f"--good {typed['good']} and --bad {typed['bad']} must be {measure.means}.")
    if not min(good, bad) < safe < max(good, bad):
        wins = "stopping" if (safe - good) * (good - bad or 1) >= 0 else "continuing"
        raise ModelError(
            f"--safe {typed['safe']} is not between --bad {typed['bad']} and --good {typed['good']}, so "
            f"{wins} always wins. Check that all three are in the same units."
        )
    return good, bad, safe


def hazard_of(spec: Stakes, times: Times) -> float:
    if not isinstance(spec, StreamSpec) or spec.may_change is None:
        return 0.0
    chance, per = spec.may_change
    if not 0 <= chance < 1:
        raise ModelError(
            f"--may-change is a chance below 1 in some time, such as 1%/y, not {spec.written['may_change']}."
        )
    return -math.log1p(-chance) / (times.span(per) if per else 1)
