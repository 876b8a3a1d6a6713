"""From what the user asked for to a stopping rule on a clock."""

import math
from typing import Any

from bide._errors import ModelError
from bide.jobs.stop.spec import Stakes, StopSpec, StreamSpec
from bide.stopping.experiment.control import AgainstControl
from bide.stopping.experiment.noise import COUNTS, EVENTS, SUCCESSES, VALUES
from bide.stopping.experiment.two_types import TwoTypes
from bide.tables import Times
from bide.tables.quantities import Duration


def kind_of(spec: StopSpec) -> int:
    return EVENTS if spec.events else SUCCESSES if spec.successes else COUNTS if spec.counts else VALUES


def length(duration: Duration | None, times: Times) -> float:
    """A duration on a clock; NaN if it was not given."""
    return math.nan if duration is None else times.span(duration)


def rule_for(spec: Stakes, kind: int, times: Times, sized: bool) -> TwoTypes | AgainstControl:
    """`sized` says that a column gives each row's trials, units or exposure."""
    if spec.sigma is not None and kind != VALUES:
        raise ModelError("--sigma is the noise of a --value or --mean. That of counts is estimated.")
    shared: dict[str, Any] = {
        "kind": kind,
        "horizon": length(spec.horizon, times),
        "sigma": spec.sigma or 0.0,
    }
    if isinstance(spec, StreamSpec):
        if spec.cumulative and kind == EVENTS:
            raise ModelError("An event log cannot be --cumulative. For running totals, use --counts.")
        shared |= {"hazard": _hazard(spec, times), "cumulative": bool(spec.cumulative)}
    if spec.lift is not None:
        sign, units = -1.0 if spec.lower_is_better else 1.0, not sized and kind != EVENTS
        return AgainstControl(
            **shared, lift=spec.lift, sign=sign, absolute=spec.absolute, units=units, split=spec.split
        )
    rates, typed = [rate for rate in (spec.good, spec.bad, spec.safe) if rate], spec.given
    if any((rate.per is not None) != spec.per_time for rate in rates) or (
        spec.per_time and (sized or kind < COUNTS)
    ):
        raise ModelError(
            "Rates such as 2/y go on all of --good, --bad and --safe, with --events or with --counts "
            "and no --exposure. Otherwise give plain numbers, for one row, trial or unit of exposure."
        )
    good, bad, safe = (rate.amount / (times.span(rate.per) if rate.per else 1) for rate in rates)
    if kind != VALUES and not (min(good, bad) >= 0 and (kind != SUCCESSES or max(good, bad) <= 1)):
        wanted = "chances from 0 to 1, such as 12%" if kind == SUCCESSES else "rates of 0 or more"
        raise ModelError(f"--good {typed['good']} and --bad {typed['bad']} must be {wanted}.")
    if not min(good, bad) < safe < max(good, bad):
        wins = "stopping" if (safe - good) * (good - bad or 1) >= 0 else "continuing"
        raise ModelError(
            f"--safe {typed['safe']} is not between --bad {typed['bad']} and --good {typed['good']}, so "
            f"{wins} always wins. Check that all three are in the same units."
        )
    return TwoTypes(**shared, good=good, bad=bad, safe=safe, prior=spec.prior)


def _hazard(spec: StreamSpec, times: Times) -> float:
    if spec.may_change is None:
        return 0.0
    chance, per = spec.may_change
    if not 0 <= chance < 1:
        raise ModelError(
            f"--may-change is a chance below 1 in some time, such as 1%/y, not {spec.given['may_change']}."
        )
    return -math.log1p(-chance) / (times.span(per) if per else 1)
