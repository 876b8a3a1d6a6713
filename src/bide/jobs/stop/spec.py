"""What a user can ask of `stop` and `plan`, as flags or as arguments."""

import math
from dataclasses import dataclass, fields
from typing import Any

from bide._checks import positive, probability
from bide._errors import ModelError
from bide.jobs.track.spec import listed
from bide.stopping.experiment.control import AgainstControl
from bide.stopping.experiment.noise import COUNTS, EVENTS, SUCCESSES, VALUES
from bide.stopping.experiment.two_types import TwoTypes
from bide.tables import Times
from bide.tables.quantities import parse_duration, parse_number, parse_rate

_NEEDS = {"trials": "successes", "exposure": "counts", "count": "mean", "variance": "mean", "mean": "count"}


@dataclass(frozen=True)
class StopColumns:
    """Where in a table the experiment is. Several names are the control's column, then each variant's."""

    value: tuple[str, ...] = ()
    successes: tuple[str, ...] = ()
    trials: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    exposure: tuple[str, ...] = ()
    mean: tuple[str, ...] = ()
    count: tuple[str, ...] = ()
    variance: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    arm: str | None = None
    control: Any = None

    def __post_init__(self) -> None:
        for field in fields(self)[:-2]:
            object.__setattr__(self, field.name, listed(getattr(self, field.name)))
        given = [name for name in ("value", "successes", "counts", "mean") if getattr(self, name)]
        if len(given) > 1 or (self.events and (given not in ([], ["value"]) or self.time)):
            raise ModelError(
                "Give one of --value, --successes, --counts and --mean. --events stands in for --time, and "
                "goes only with --value, for amounts."
            )
        for name, needed in _NEEDS.items():
            if getattr(self, name) and not getattr(self, needed):
                raise ModelError(f"--{name} needs --{needed}.")
        if {len(self.sizes), len(self.variance)} - {0, 1, len(self.totals)} or (
            self.arm and len(self.totals) > 1
        ):
            raise ModelError(
                "Name the arms either with --arm, or with the same number of columns for each flag."
            )

    @property
    def kind(self) -> int:
        return EVENTS if self.events else SUCCESSES if self.successes else COUNTS if self.counts else VALUES

    @property
    def totals(self) -> tuple[str, ...]:
        return self.value or self.successes or self.counts or self.mean

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.trials or self.exposure or self.count


@dataclass(frozen=True)
class StopOptions:
    """The stakes and the prior. See `bide.stop`."""

    horizon: Any = None
    good: Any = None
    bad: Any = None
    safe: Any = None
    prior: Any = None
    lift: Any = None
    sigma: Any = None
    review: Any = None
    may_change: Any = None
    worth: Any = None
    split: Any = None
    lower_is_better: bool = False
    absolute: bool = False
    cumulative: bool | None = None
    until: Any = None

    def __post_init__(self) -> None:
        types = [name for name in ("good", "bad", "safe") if getattr(self, name) is not None]
        if len(types) != (3 if self.lift is None else 0):
            raise ModelError(
                "Give either --good, --bad and --safe for two types, or --lift for a test against a control."
            )
        if self.horizon is None:
            raise ModelError(
                "Say with --horizon how long the decision is expected to matter, such as 180d or 50."
            )
        for name in ("prior",) if self.lift is not None else ("split", "lower_is_better", "absolute"):
            if getattr(self, name) is not None and getattr(self, name) is not False:
                raise ModelError(
                    f"--{name.replace('_', '-')} goes with {'--lift' if types else 'two types'} alone."
                )
        if not 0 < self.number("split", 0.5) < 1:
            raise ModelError(
                f"--split is the treatment's share of the traffic, between 0 and 1, not {self.split}."
            )
        for name in ("lift", "sigma", "worth"):
            positive(f"--{name}", self.number(name, 1.0))

    def number(self, name: str, default: float = math.nan) -> float:
        return default if getattr(self, name) is None else parse_number(getattr(self, name))

    def length(self, name: str, times: Times) -> float:
        """A duration on a clock; NaN if it was not given."""
        return math.nan if getattr(self, name) is None else times.span(parse_duration(getattr(self, name)))

    @property
    def per_time(self) -> bool:
        """Whether the types are rates such as 2/y."""
        return "/" in str(self.good)

    def rule(self, kind: int, times: Times, sized: bool) -> TwoTypes | AgainstControl:
        """`sized` says that a column gives each row's trials, units or exposure."""
        if self.sigma is not None and kind != VALUES:
            raise ModelError("--sigma is the noise of a --value or --mean. That of counts is estimated.")
        if self.cumulative and kind == EVENTS:
            raise ModelError("An event log cannot be --cumulative. For running totals, use --counts.")
        shared: dict[str, Any] = {
            "kind": kind,
            "horizon": self.length("horizon", times),
            "sigma": self.number("sigma", 0.0),
        }
        shared |= {"hazard": self._hazard(times), "cumulative": bool(self.cumulative)}
        if self.lift is not None:
            sign, units = -1.0 if self.lower_is_better else 1.0, not sized and kind != EVENTS
            return AgainstControl(
                **shared,
                lift=self.number("lift"),
                sign=sign,
                absolute=self.absolute,
                units=units,
                split=self.number("split", 0.5),
            )
        rates = [parse_rate(text) for text in (self.good, self.bad, self.safe)]
        if any((rate.per is not None) != self.per_time for rate in rates) or (
            self.per_time and (sized or kind < COUNTS)
        ):
            raise ModelError(
                "Rates such as 2/y go on all of --good, --bad and --safe, with --events or with --counts "
                "and no --exposure. Otherwise give plain numbers, for one row, trial or unit of exposure."
            )
        good, bad, safe = (rate.amount / (times.span(rate.per) if rate.per else 1) for rate in rates)
        if kind != VALUES and not (min(good, bad) >= 0 and (kind != SUCCESSES or max(good, bad) <= 1)):
            wanted = "chances from 0 to 1, such as 12%" if kind == SUCCESSES else "rates of 0 or more"
            raise ModelError(f"--good {self.good} and --bad {self.bad} must be {wanted}.")
        if not min(good, bad) < safe < max(good, bad):
            wins = "stopping" if (safe - good) * (good - bad or 1) >= 0 else "continuing"
            raise ModelError(
                f"--safe {self.safe} is not between --bad {self.bad} and --good {self.good}, so {wins} "
                "always wins. Check that all three are in the same units."
            )
        return TwoTypes(
            **shared, good=good, bad=bad, safe=safe, prior=probability("--prior", self.number("prior", 0.5))
        )

    def settings(self, columns: StopColumns) -> dict[str, Any]:
        """What saved state depends on. The columns are checked through the rows that they hold."""
        given = {name: value for name, value in vars(self).items() if name not in ("worth", "until")}
        given |= {
            name: _meaning(value) for name, value in given.items() if not isinstance(value, bool | None)
        }
        return given | {"cumulative": bool(self.cumulative), "kind": columns.kind, "keys": len(columns.by)}

    def _hazard(self, times: Times) -> float:
        if self.may_change is None:
            return 0.0
        chance, per = parse_rate(self.may_change)
        if not 0 <= chance < 1:
            raise ModelError(
                f"--may-change is a chance below 1 in some time, such as 1%/y, not {self.may_change}."
            )
        return -math.log1p(-chance) / (times.span(per) if per else 1)


def _meaning(text: Any) -> Any:
    """The same for 12% and 0.12."""
    try:
        return parse_rate(text)
    except ModelError:
        return parse_duration(text)
