"""What a user can ask of a job, declared once. Its flags and its Python keywords both follow from that.

A spec parses each option as it is made. Messages name options as flags, and the Python calls respell them.
Nothing here loads NumPy until a spec is made, so that --help is quick.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from typing import Any, Generic, Literal, Self, SupportsFloat, TypeAlias, TypeVar, dataclass_transform

from bide._errors import ModelError
from bide._text import folded
from bide.options import headings
from bide.options.headings import Group
from bide.tables.quantities import Duration, Rate, parse_duration, parse_number, parse_rate

Given = TypeVar("Given")
Parsed = TypeVar("Parsed")


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Kind:
    """How an option is written, and what it is parsed into.

    Attributes:
        parse: Takes the option's flag, for messages, and what was given.
        form: A flag takes "one" value or "many", is a "switch", or has a --no- form for "either" answer.
        default: What an option of this kind is if it is left out, unless it has a default of its own.
    """

    metavar: str
    parse: Callable[[str, Any], Any] = lambda flag, given: given
    form: Literal["one", "many", "switch", "either"] = "one"
    choices: tuple[str, ...] = ()
    default: Any = None


@dataclass(eq=False, repr=False)
class Option(Generic[Given, Parsed]):
    """A field of a spec. One that is not `flagged` is for Python alone.

    None stands for the default, unless a value is `required`: a cost that went missing must not pass as 1.

    Attributes:
        help: For --help, where it may name other flags.
        ask: For the page: a question in plain words.
        group: Its heading, if that is not the one of the spec that declares it.
    """

    kind: Kind
    help: str
    ask: str = ""
    _: KW_ONLY
    default: Any = None
    flagged: bool = True
    required: bool = False
    group: Group | None = None

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name
        self.default = self.kind.default if self.default is None else self.default

    def __get__(self, spec: "Spec | None", _owner: type) -> Parsed:
        return self.default if spec is None else vars(spec)[self.name]

    def __set__(self, spec: "Spec", given: Given) -> None:
        flag, value = flag_of(self.name), self.default if given is None else given
        if given is None and self.required:
            raise ModelError(f"{flag} is None. Give a value, or leave it out for {self.default}.")
        vars(spec).setdefault("written", {})[self.name] = value
        try:
            vars(spec)[self.name] = None if value is None else self.kind.parse(flag, value)
        except ModelError as error:
            raise ModelError(str(error) if flag in str(error) else f"{flag}: {error}") from None


@dataclass_transform(eq_default=False, kw_only_default=True)
class Spec:
    """Each subclass is a dataclass of options. `written` holds each as the user wrote it, or its default."""

    written: dict[str, Any]

    def __init_subclass__(cls, group: Group = headings.MODEL, kw_only: bool = True) -> None:
        """The options that it declares go under the heading `group`, unless they name their own."""
        for option in vars(cls).values():
            if isinstance(option, Option):
                option.group = option.group or group
        dataclass(eq=False, repr=False, kw_only=kw_only)(cls)

    @classmethod
    def options(cls) -> dict[str, Option[Any, Any]]:
        """By name, the job's own before those that it shares."""
        found = [option for part in cls.__mro__ for option in vars(part).values()]
        return {option.name: option for option in found if isinstance(option, Option)}

    @classmethod
    def grouped(cls) -> dict[Group, list[Option[Any, Any]]]:
        """The options that have flags, under their headings, the common ones first."""
        flagged = [option for option in cls.options().values() if option.flagged]
        under = {group: [own for own in flagged if own.group == group] for group in headings.IN_ORDER}
        return {group: options for group, options in under.items() if options}

    def changed(self, **given: Any) -> Self:
        return type(self)(**self.written | given)

    def asked(self, *names: str) -> list[str]:
        """Those of the options that are not at their defaults."""
        return [name for name in names if _differ(self.written[name], getattr(type(self), name))]


def _differ(written: Any, default: Any) -> bool:
    return type(written) is not type(default) or written != default


def refuse_clashes(clashes: Iterable[tuple[str, Sequence[str], str]], has: Callable[[str], bool]) -> None:
    """Each clash is an option, those that it cannot go with, and why not."""
    for name, others, why in clashes:
        for other in filter(has, others if has(name) else ()):
            raise ModelError(f"{why}, so it cannot go with {flag_of(other)}.")


def quantity(metavar: str, check: str = "finite", arrays: bool = False) -> Kind:
    """A number that passes the check of that name in `_checks`. With `arrays`, Python may give several."""

    def parse(flag: str, given: Any) -> Any:
        from bide import _checks

        as_it_is = arrays and not isinstance(given, str)
        return getattr(_checks, check)(flag, given if as_it_is else parse_number(given))

    return Kind(metavar, parse)


def choice(*choices: str) -> Kind:
    def parse(flag: str, given: str) -> str:
        if given not in choices:
            raise ModelError(f"{flag} must be one of {', '.join(map(repr, choices))}, but is {given!r}.")
        return given

    return Kind("|".join(choices), parse, choices=choices)


def several(_flag: str, given: Any) -> tuple[str, ...]:
    return tuple(map(str, given)) if hasattr(given, "__iter__") and type(given) is not str else (str(given),)


Number: TypeAlias = Option[SupportsFloat | str | None, float | None]
Figure: TypeAlias = Option[SupportsFloat | str | None, float]  # a number with a default
Length: TypeAlias = Option[float | str | timedelta | None, Duration | None]
Pace: TypeAlias = Option[float | str | None, Rate | None]
Text: TypeAlias = Option[str | None, str | None]
Names: TypeAlias = Option[str | Sequence[str] | None, tuple[str, ...]]
Switch: TypeAlias = Option[bool, bool]
Either: TypeAlias = Option[bool | None, bool | None]

LENGTH = Kind("LENGTH", lambda _, given: parse_duration(given))
RATE = Kind("RATE", lambda _, given: parse_rate(given))
COLUMN = Kind("COLUMN")
COLUMNS = Kind("COLUMN,...", several, "many", default=())
SWITCH = Kind("", form="switch", default=False)
EITHER = Kind("", form="either")


def _keys(flag: str, given: Any) -> list[str]:
    """A closing "none" is never part of a column's name."""
    return [part for name in several(flag, given) for part in re.split(r",\s*(?=none$)", name)]


_KEYS = replace(COLUMNS, parse=lambda flag, given: tuple(n for n in _keys(flag, given) if n != "none"))
_DATES = ("day-first", "month-first", "short-year-first", "month-short-year", "month-day", "day-month")


class TableSpec(Spec, group=headings.READING):
    """Which rows of a table to use, and how to read them."""

    time: Names = Option(
        COLUMNS,
        "When each row was; may be several (year,month), or none.",
        "Which column holds the date or time?",
        group=headings.COLUMNS,
    )
    by: Names = Option(
        _KEYS,
        "Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.",
        "Which columns tell products, places or tests apart?",
        group=headings.COLUMNS,
    )
    sum_per: Length = Option(
        LENGTH,
        "Add rows up into periods, such as 1w. One with no rows is zero.",
        "Should rows be added up into periods? How long?",
    )
    blank: Text = Option(
        choice("zero", "skip"),
        "What an empty cell means, where that is in doubt.",
        "Is an empty cell a zero, or to be skipped?",
    )
    where: Names = Option(
        Kind("CONDITION", several, "many", default=()),
        "Use only some rows: city=Austin.",
        "Which rows should be used?",
    )
    sheet: Text = Option(
        Kind("NAME"), "Which sheet of a workbook, or file of a zip.", "Which sheet is the table on?"
    )
    lines: Text = Option(
        Kind("FIRST:LAST"),
        "The header's line and the table's last, if they are not found. 2: is from line 2 on.",
        "On which lines does the table start and end?",
    )
    missing: Names = Option(
        Kind("TEXT", several, "many"),
        "One more mark for a missing value, such as -200.",
        "What else marks a missing value?",
    )
    decimal: Text = Option(choice(".", ","), "The decimal mark.", "Which is the decimal mark?")
    dates: Text = Option(
        choice(*_DATES, "spreadsheet", "number"),
        "How to read unclear times; number is for no dates.",
        "How are dates written?",
    )
    delimiter: Text = Option(
        Kind("CHAR"), "What separates the fields, if it is not found.", "What separates the columns?"
    )

    @property
    def pooled(self) -> bool:
        """Whether --by has "none": no further column tells series apart."""
        return "none" in _keys("--by", self.written["by"])

    @property
    def whole(self) -> bool:
        """Whether a run needs all the groups' figures in one place."""
        return not self.by or any(self.written.get(name) is not None for name in ("state", "outcomes"))

    @property
    def named(self) -> tuple[str, ...]:
        """The names that the options for columns were given, with "a,b" as two."""
        given = (
            self.written[name]
            for name, option in self.options().items()
            if option.kind.metavar.startswith("COLUMN")
        )
        names = (name for each in given if isinstance(each, str | list | tuple) for name in several("", each))
        return tuple(part for name in names for part in name.split(",") if part != "none")

    @property
    def joined(self) -> list[str]:
        """The options for columns that were given as one string with a comma."""
        listed = [name for name, option in self.options().items() if option.kind in (COLUMNS, _KEYS)]
        return [name for name in listed if isinstance(self.written[name], str) and "," in self.written[name]]

    def separated(self, columns: Iterable[Any]) -> Self:
        """With "a,b" as two names, unless one of a table's `columns` is called that."""
        own = {folded(str(column)) for column in columns if "," in str(column)}
        return self.changed(
            **{
                name: [part.strip() for part in self.written[name].split(",")]
                for name in self.joined
                if not own.issuperset(map(folded, getattr(self, name)))
            }
        )


class Scheduled(Spec, group=headings.SCHEDULED):
    state: Option[str | os.PathLike[str] | None, Any] = Option(
        Kind("FILE"),
        "Carry on from the last run, and save this one: .json or .parquet.",
        "Which file carries one run over to the next?",
    )
