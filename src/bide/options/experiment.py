"""The options that say where in a table an experiment is."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from bide._errors import ModelError
from bide._text import folded, quoted
from bide.options import headings
from bide.options.spec import (
    COLUMN,
    COLUMNS,
    EITHER,
    LENGTH,
    SWITCH,
    Either,
    Kind,
    Length,
    Names,
    Option,
    Spec,
    Switch,
    TableSpec,
    Text,
    several,
)
from bide.tables.quantities import parse_number

if TYPE_CHECKING:
    from bide.stopping.experiment.measures import Measure


_AVERAGE = re.compile(
    r"%|\b(avg|average|mean|median|ratio|pct|percent|percentage|ctr|cvr|aov|arpu|p[59]\d)\b"
    r"|\b(rate|latency)( ms| s)?$|\bper (?!day|week|hour|month|period)"
)


# How a guard is written, as COLUMN:MARGIN, and what its name says of it.


@cache
def kind_of(name: str) -> Literal["total", "average"] | None:
    """What a column's name says that its figures are. A rate is an average too."""
    words = re.sub(
        r"[^a-z0-9%]+|(?<=[a-z])(?=%)", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    ).strip()
    if re.search(r"\b(total|sum)\b", words):
        return "total"
    return "average" if _AVERAGE.search(words) else None


class Guard(NamedTuple):
    """A measure that may not rise by more than a `margin` above zero, or fall by more than one below.

    Attributes:
        name: Its column, or a `ratio` of two as A/B; or one of those for each arm, with commas between.
        margin: NaN if it is only reported.
        absolute: Whether the margin is a plain difference, not a relative one.
        written: The margin as the user gave it.
    """

    name: str
    margin: float
    absolute: bool
    written: str | None
    ratio: bool

    def parts(self, paired: bool) -> list[tuple[str, str]]:
        """The columns of its total and of any size that it is a ratio to; for each arm if `paired`."""
        names = (name.partition("/") if self.ratio else (name, "", "") for name in self._each(paired))
        return [(total.strip(), size.strip()) for total, _, size in names]

    def among(self, columns: Iterable[str]) -> "Guard":
        """A slash may be part of a column's own name."""
        own = set(map(folded, columns))
        named = any(own.issuperset(map(folded, self._each(paired))) for paired in (False, True))
        return self._replace(ratio=self.ratio and not named)

    def _each(self, paired: bool) -> list[str]:
        return self.name.split(",") if paired else [self.name]


def _parse(flag: str, text: str) -> Guard:
    name, colon, written = (part.strip() for part in text.rpartition(":"))
    if written and not (colon and re.match(r"[-+\N{MINUS SIGN}\d.]", written)):
        return Guard(text.strip(), math.nan, False, None, "/" in text)
    if not name or not written.startswith(("+", "-", "\N{MINUS SIGN}")):
        raise ModelError(
            f"{flag} needs a column and a margin with its sign, not {quoted(text)}. Write refunds:+5% if "
            "they may not rise by more than 5%, or pages:-1% if they may not fall by more than 1%."
        )
    guard = Guard(name, parse_number(written), not written.endswith("%"), written, "/" in name)
    if guard.margin == 0:
        raise ModelError(
            f"{flag} has a margin of zero in {quoted(text)}, and no test can show that nothing changed at "
            "all. Give the largest change that you could live with."
        )
    if guard.margin <= -1 and not guard.absolute:
        raise ModelError(
            f"{flag} allows a fall of 100% or more in {quoted(text)}. Give a smaller one, or a plain "
            "difference with no %."
        )
    return guard


def _parse_all(flag: str, given: Any) -> tuple[Guard, ...]:
    parsed = isinstance(given, list | tuple) and all(isinstance(guard, Guard) for guard in given)
    return tuple(given) if parsed else tuple(_parse(flag, text) for text in several(flag, given))


GUARDS = Kind("COLUMN:MARGIN", _parse_all, "many", default=())


class ArmSpec(Spec, group=headings.OUTCOMES):
    """Where in a table the experiment is. Several names are the control's column, then each variant's."""

    value: Names = Option(
        COLUMNS,
        "Each row's payoff; with --events, its amount.",
        "Which column holds the amount, such as revenue?",
        group=headings.COLUMNS,
    )
    successes: Names = Option(
        COLUMNS,
        "Conversions, or 0 and 1 for one row a user.",
        "Which column counts the successes, such as orders?",
        group=headings.COLUMNS,
    )
    trials: Names = Option(
        COLUMNS,
        "How many tries those were out of, or visitors a --value is over.",
        "Which column counts the tries, such as visitors?",
        group=headings.COLUMNS,
    )
    counts: Names = Option(
        COLUMNS, "Counts of events in each row.", "Which column counts events, such as faults?"
    )
    exposure: Names = Option(
        COLUMNS, "What those were counted over.", "Which column says what the events were counted over?"
    )
    events: Names = Option(
        COLUMNS,
        "The times of an event log, one row an event.",
        "If each row is an event: which column holds its time?",
    )
    until: Option[Any, Any] = Option(
        Kind("TIME"), "When that log ends. By default, at its last event.", "When does the log of events end?"
    )
    since: Option[Any, Any] = Option(
        Kind("TIME"),
        "With --model: when a log or a path starts. By default, at its first row.",
        flagged=False,
    )
    jumps: Text = Option(COLUMN, "With --model: the jump within each row's --value, if any.", flagged=False)
    mean: Names = Option(
        COLUMNS,
        "A summary's mean, with --count and --variance.",
        "If each row is a summary: which column holds its mean?",
    )
    count: Names = Option(
        COLUMNS, "How many units that mean is over.", "Which column says how many that mean is over?"
    )
    variance: Names = Option(COLUMNS, "Of one unit.", "Which column holds the variance that goes with it?")
    arm: Text = Option(
        COLUMN,
        "Which arm each row is in.",
        "Which column says which version each row got?",
        group=headings.COLUMNS,
    )
    control: Option[Any, Any] = Option(
        Kind("NAME"),
        "The control's name in that column, or its sheet or file.",
        "Which version is the one you have now?",
        group=headings.COLUMNS,
    )
    unit: Text = Option(
        COLUMN,
        "Who was randomised, when one has several rows. Or none, if no one has.",
        "If people have several rows: which column says who?",
    )
    outcomes: Option[Any, Any] = Option(
        Kind("FILE"),
        "A second table with a row for each event, joined on --unit. A unit with none has zero.",
        "Is what happened in a second table?",
    )
    window: Length = Option(
        LENGTH,
        "With --outcomes: only events within this long of a unit's entry count.",
        "With a second table: for how long after entry do events count?",
    )
    covariate: Names = Option(
        COLUMNS,
        "Columns known before the test, to take noise out.",
        "Which columns were known before the test?",
    )
    summary: Switch = Option(
        SWITCH, "Return each group's last verdict, not every row's.", default=True, flagged=False
    )

    @property
    def measures(self) -> list["Measure"]:
        """Those whose columns are named, or else values."""
        from bide.stopping.experiment.measures import MEASURES, RATIO, VALUES

        plain = RATIO if self.value and self.trials else VALUES
        named = [measure for measure in MEASURES if getattr(self, measure.column)] or [VALUES]
        return [plain if measure is VALUES else measure for measure in named]

    @property
    def measure(self) -> "Measure":
        """What the learner sees. A total that covariates have adjusted may be any number."""
        from bide.stopping.experiment.measures import RATIO

        return RATIO if self.covariate else self.measures[0]

    @property
    def totals(self) -> tuple[str, ...]:
        return self.value or self.mean or (() if self.events else getattr(self, self.measures[0].column))

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.trials or self.exposure or self.count

    @property
    def unit_column(self) -> str | None:
        return None if self.unit == "none" else self.unit

    @property
    def about_units(self) -> tuple[str, ...]:
        """The columns of ids and of covariates. With either, a new row may change what an old one means."""
        return (*filter(None, [self.unit_column]), *self.covariate)

    @property
    def sized(self) -> bool:
        """Whether rows reach the learner with sizes. A unit's successes are out of its number of rows."""
        return bool(self.sizes or (self.unit_column and self.successes))


class RowSpec(Spec, group=headings.OUTCOMES):
    """What a row holds, in a table or a stream."""

    cumulative: Either = Option(EITHER, "Whether rows are running totals.", "Are the rows running totals?")
    guard: Option[str | Sequence[str] | None, tuple[Guard, ...]] = Option(
        GUARDS,
        "Another measure, and how far it may move: refunds/orders:+5%. With no margin, it is only shown.",
        "What else must not get worse, and by how much?",
        group=headings.OTHER_COSTS,
    )


class ExperimentSpec(RowSpec, ArmSpec, TableSpec):
    """All that it takes to turn a table into cells."""

    @property
    def compared(self) -> bool:
        """Whether the table has several arms."""
        return bool(self.arm) or len(self.totals) > 1

    @property
    def signed(self) -> bool:
        """Whether a total may be negative."""
        return self.measures[0].lowest < 0

    @property
    def guard_parts(self) -> list[list[tuple[str, str]]]:
        """Each guard's `parts`."""
        arms = max(len(self.totals), 1)
        found = [guard.parts(arms > 1) for guard in self.guard]
        if any(len(parts) != arms for parts in found):
            raise ModelError(
                f"The arms are in {arms} columns, so --guard needs as many, the control's first. "
                "Write it like refunds_old,refunds_new:+5%."
            )
        return found

    @property
    def guard_columns(self) -> list[tuple[str, ...]]:
        """Those of each guard's totals."""
        return [tuple(total for total, _ in parts) for parts in self.guard_parts]

    @property
    def guarded(self) -> tuple[str, ...]:
        return tuple(name for names in self.guard_columns for name in names)

    @property
    def guard_sizes(self) -> tuple[str, ...]:
        """The columns that ratios are over."""
        return tuple(size for parts in self.guard_parts for _, size in parts if size)

    def may_be_average(self, name: str) -> bool:
        """Whether a column is named as one. The two of a ratio are totals whatever their names."""
        in_ratio = any(name in part for parts in self.guard_parts for part in parts if part[1])
        return kind_of(name) == "average" and not in_ratio
