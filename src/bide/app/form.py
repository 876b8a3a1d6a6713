"""Each job's form as plain data, from its spec; and what is filled in, as that spec's options."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bide._errors import ModelError
from bide._text import quoted, some
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.stop.spec import PlanSpec, StopSpec
from bide.options.series import BacktestSpec, TrackSpec
from bide.options.spec import Option, flag_of
from bide.tables.quantities import parse_number

SPECS: dict[str, Any] = {
    "track": TrackSpec,
    "backtest": BacktestSpec,
    "stop": StopSpec,
    "choose": ChooseSpec,
    "plan": PlanSpec,
}

Control = Literal["column", "columns", "choice", "switch", "amount", "length", "text"]
Options = Mapping[str, Any]

# By what a flag's help calls its value. These have no natural zero or limit, so they are dragged by ratios.
_SCALES = {"COST", "COST@ERROR", "MONEY", "SIZE", "NOISE", "NUMBER", "VARIANCE", "RATE", "LENGTH"}
_SHARES = {"CHANCE", "SHARE"}
_AMOUNTS = {*_SCALES, *_SHARES, "MEAN", "VALUE", "ROWS", "SERIES"}
_REACH = 100  # a slider goes this many times below and above where it starts
_LENGTH_REACH = 10  # a horizon is seldom in more doubt than this
_LEADING = re.compile(r"([$€£¥]?)([\d.,_]+(?:e[+-]?\d+)?)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Slider:
    """The number in an amount such as 100@0.10, 2% or 1y. With `log`, equal moves are equal ratios."""

    low: float
    high: float
    value: float
    log: bool = True
    before: str = ""
    after: str = ""

    def written(self, value: float) -> str:
        """The option with the slider at this value. A hand cannot mean more than two digits."""
        return f"{self.before}{float(f'{value:.2g}'):.12g}{self.after}"


@dataclass(frozen=True)
class Field:
    """One control. A switch with `choices` may also be left unset, for bide to decide.

    Attributes:
        common: Whether its `group` is shown unfolded.
        choices: The columns or the words to pick from.
        example: How a value is written, as in the flag's help.
    """

    name: str
    ask: str
    help: str
    group: str
    common: bool
    control: Control
    default: Any
    choices: tuple[Any, ...]
    example: str
    slider: Slider | None


def offered(job: str) -> dict[str, Option[Any, Any]]:
    """The job's flags, but for any that name a file: the page reads only what was dropped in."""
    if job not in SPECS:
        raise ModelError(f"There is no job {quoted(job)}. The page has {some(list(SPECS))}.")
    flags = (option for group in SPECS[job].grouped().values() for option in group)
    return {option.name: option for option in flags if option.kind.metavar != "FILE"}


def fields(job: str, columns: Sequence[str] = (), options: Options | None = None) -> list[Field]:
    """The common groups first. Each slider is centred on its amount in `options`, or else its default."""
    return [_field(option, columns, (options or {}).get(name)) for name, option in offered(job).items()]


def _field(option: Option[Any, Any], columns: Sequence[str], given: Any) -> Field:
    kind, control = option.kind, control_of(option)
    choices: tuple[Any, ...] = (True, False) if kind.form == "either" else kind.choices
    if control in ("column", "columns"):
        choices = (*columns, *["none"] * ("or none" in option.help.lower() and "none" not in columns))
    return Field(
        name=option.name,
        ask=option.ask or option.help,
        help=option.help,
        group=option.group.title,
        common=option.group.common,
        control=control,
        default=option.default,
        choices=choices,
        example=kind.metavar,
        slider=slider(option, option.default if given in (None, "") else given),
    )


def control_of(option: Option[Any, Any]) -> Control:
    kind = option.kind
    if kind.form in ("switch", "either"):
        return "switch"
    if kind.choices:
        return "choice"
    named: dict[str, Control] = {"COLUMN": "column", "COLUMN,...": "columns", "LENGTH": "length"}
    return named.get(kind.metavar, "amount" if kind.metavar in _AMOUNTS else "text")


def slider(option: Option[Any, Any], given: Any) -> Slider | None:
    """None unless the option is an amount, and `given` starts with a number that shows its scale."""
    example, match = option.kind.metavar, _LEADING.fullmatch(str(given).strip())
    if match is None or example not in _SCALES | _SHARES:
        return None
    before, digits, after = match.groups()
    try:
        option.kind.parse(flag_of(option.name), given)
        value = parse_number(digits)
    except ModelError:
        return None
    if example in _SHARES:
        whole = 100 if "%" in after else 1
        return Slider(min(0.01 * whole, value), max(0.99 * whole, value), value, False, before, after)
    if not 0 < value < math.inf or (after.strip()[:1].isalpha() and example != "LENGTH"):
        return None  # a column's name may start with a digit
    reach = _LENGTH_REACH if example == "LENGTH" or "%" in after.partition("@")[0] else _REACH
    return Slider(value / reach, value * reach, value, True, before, after)


def filled(job: str, options: Options) -> dict[str, Any]:
    """The options that were given, as a command would pass them: text, tuples of text, True and False."""
    known, given = offered(job), {}
    for name, value in options.items():
        if value is None or value in ("", [], ()):
            continue
        if name not in known:
            raise ModelError(
                f"The page's {job} has no option {quoted(name)}. To keep state, write files or use a "
                "cluster, run the command."
            )
        written, default = _written(known[name], value), known[name].default
        if default in (None, ()) or str(written) != str(default):
            given[name] = written
    return given


def _written(option: Option[Any, Any], value: Any) -> Any:
    flag, form = flag_of(option.name), option.kind.form
    if form in ("switch", "either"):
        if not isinstance(value, bool):
            raise ModelError(f"{flag} is either on or off, not {quoted(value)}.")
        return value
    if not isinstance(value, list | tuple):
        # One name stays as it is: only the table shows whether a comma is part of it.
        split = option.kind.metavar == "ROWS,..."
        return tuple(part.strip() for part in str(value).split(",")) if split else str(value)
    if form == "many":
        return tuple(map(str, value))
    if len(value) > 1 and option.name != "value":
        raise ModelError(f"{flag} takes one value, not {some(value)}.")
    return ",".join(map(str, value))
