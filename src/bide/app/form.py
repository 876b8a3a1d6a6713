"""Each job's form as plain data, from its spec; and what is typed into it, as that spec's options."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.stop.spec import PlanSpec, StopSpec
from bide.options import headings
from bide.options.series import BacktestSpec, TrackSpec
from bide.options.spec import Option

SPECS: dict[str, Any] = {
    "track": TrackSpec,
    "backtest": BacktestSpec,
    "stop": StopSpec,
    "choose": ChooseSpec,
    "plan": PlanSpec,
}
MEASURES = ("value", "successes", "counts", "mean")
Options: TypeAlias = dict[str, Any]

# By what a flag's help calls its value. A slider goes so many times below and above where it starts.
_REACH = dict.fromkeys(("COST", "COST@ERROR", "MONEY", "NOISE", "NUMBER", "VARIANCE", "RATE"), 100)
_REACH |= dict.fromkeys(("SIZE", "LENGTH", "CHANCE", "SHARE"), 10)
AMOUNTS = {*_REACH, "MEAN", "VALUE", "ROWS", "SERIES"}
# Values that are typed in parts, and what the parts hold at first.
_PARTS = {
    "COST@ERROR": (r"([^@]*)(@?)([^@]*).*", "@"),
    # A tab sets a ratio's slash apart from any in a name, and "=" is for a guard that is only reported.
    "COLUMN:MARGIN": (r"([^\t]*)(\t.*|)(:[-+=])(.*?)(%?)", ":+%"),
    "CONDITION": (r"(.*?)(<=|>=|!=|=|<|>)(.*)", "="),
}
_BARE = re.compile(r"[\d.,]+")


class Field(NamedTuple):
    """One control: a "list", "ticks", or rows of "boxes".

    Attributes:
        shape: What its flag's help calls its value.
        chosen: What is picked or ticked; or the parts of each row of boxes.
        choices: Each value that can be picked, with its words.
        hint: What stands where nothing is typed: a guess, if it is `guessed`, or a default.
        unit: Of a bare number in its last box.
    """

    name: str
    ask: str
    help: str
    control: str
    shape: str
    chosen: Any
    choices: Sequence[tuple[Any, str]]
    hint: str
    guessed: bool
    typed: bool
    reach: int
    unit: str = ""


def offered(job: str) -> dict[str, Option[Any, Any]]:
    """The job's flags, but for any that name a file: the page reads only what was dropped in."""
    flags = (option for group in SPECS[job].grouped().values() for option in group)
    return {option.name: option for option in flags if option.kind.metavar != "FILE"}


def shapes_data(option: Option[Any, Any]) -> bool:
    """Whether it says which numbers are meant."""
    about_table = option.group in (headings.COLUMNS, headings.READING, headings.OUTCOMES)
    return about_table and option.name != "current"


def field_of(
    option: Option[Any, Any], typed: Options, guess: Any, names: Sequence[str], several: bool
) -> Field:
    """`names` are those that it can be given: of columns, arms or sheets. It may take `several`."""
    kind, given = option.kind, typed.get(option.name, "")
    hint = words(option.default if guess is None else guess)
    choices: list[tuple[Any, str]] = [(name, name) for name in kind.choices or names]
    control, chosen = "list", given
    if kind.form in ("switch", "either"):
        choices = [(True, "yes"), (False, "no")]
    elif several:
        control, chosen = "ticks", _several(guess if given == "" else given)
        choices = [(name, name) for name in dict.fromkeys([*chosen, *names, *_none(option)])]
    elif choices and kind.metavar not in _PARTS:
        choices += [("none" if _none(option) else None, "none")] * bool(
            _none(option) or guess or given is None
        )
        chosen = given[0] if isinstance(given, list) and len(given) == 1 else given
        choices += [(chosen, words(chosen))] * (
            chosen != "" and chosen not in [value for value, _ in choices]
        )
    else:
        control, chosen = "boxes", _rows(option, given)
    about = option.name, option.ask, option.help
    reach = _REACH.get(kind.metavar, 0)
    return Field(*about, control, kind.metavar, chosen, choices, hint, guess is not None, given != "", reach)


def words(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else ", ".join(_several(value))


def _several(value: Any) -> list[str]:
    return (
        []
        if value in (None, "")
        else list(map(str, value))
        if isinstance(value, list | tuple)
        else [str(value)]
    )


def _none(option: Option[Any, Any]) -> list[str]:
    return ["none"] * ("or none" in option.help.lower())


def _parts(option: Option[Any, Any], text: str) -> tuple[str, ...]:
    match = re.fullmatch(_PARTS.get(option.kind.metavar, ["(.*)"])[0], text, re.DOTALL)
    return match.groups() if match else (text,)


def _is_whole(parts: tuple[str, ...]) -> bool:
    """Whether a row has its column and its value."""
    column, *_, sign, value = parts[:4] if len(parts) > 1 else (parts[0],) * 3
    return bool(column.strip() and (value.strip() or sign == ":="))


def _rows(option: Option[Any, Any], given: Any) -> list[tuple[str, ...]]:
    """With one more to fill in, where there may be several."""
    blank = _parts(option, _PARTS.get(option.kind.metavar, ("", ""))[1])
    if option.kind.form != "many" or option.kind.metavar.endswith(",..."):
        return [_parts(option, words(given))]
    rows = [parts for text in _several(given) if (parts := _parts(option, text)) != blank]
    return rows + [blank] * all(map(_is_whole, rows))


def written(job: str, typed: Options, guesses: Options, decimal: str | None = None) -> Options:
    """The options as a command would pass them: text, tuples of text, True and False.

    Amounts are read with the file's own `decimal` mark. A row that is half filled in is left out.
    """
    options: Options = {}
    plain = _with_point if decimal == "," else str
    given, known = guesses | typed, offered(job)
    options |= {"outcomes": given.pop("outcomes")} if "outcomes" in given else {}
    for name in sorted(given, key=lambda name: not shapes_data(known[name])):
        option, value = known[name], given[name]
        shape, texts = option.kind.metavar, _several(value)
        if shape == "COST@ERROR" and texts:
            (cost, _, size), (usual, _, spread) = (
                _parts(option, texts[0]),
                _parts(option, guesses.get(name, "1")),
            )
            texts = ["@".join(filter(None, [cost.strip() or usual, size.strip() or spread]))]
        elif shape in _PARTS:
            rows = filter(_is_whole, (_parts(option, text) for text in texts))
            texts = [_joined(row, plain) for row in rows]
        elif shape == "ROWS,...":
            texts = [part.strip() for text in texts for part in text.split(",")]
        if shape in AMOUNTS:
            percent = name == "lift" and not given.get("absolute")
            texts = [plain(text) + "%" * bool(percent and _BARE.fullmatch(text)) for text in texts]
        if isinstance(value, bool) and value != option.default:
            options[name] = value
        elif texts and not isinstance(value, bool):
            # One name stays as it is: only the table shows whether a comma is part of it.
            several = option.kind.form == "many" and not (isinstance(value, str) and shape == "COLUMN,...")
            options[name] = tuple(texts) if several else ",".join(texts)
    return options


def _joined(row: tuple[str, ...], plain: Callable[[str], str]) -> str:
    """A guard or a condition, as its flag takes it."""
    column, *over, sign, value = row[:4]
    test = (
        ""
        if sign == ":="
        else sign + value
        if sign in ("=", "!=")
        else plain(sign + value + "".join(row[4:]))
    )
    return column + "".join(over).strip() + test


def _with_point(text: str) -> str:
    """1.600,5 as 1600.5. A point that cannot mark thousands is still a decimal one."""
    text = re.sub(
        r"(?<![\d.,])[1-9]\d{0,2}(\.\d{3})+(?![\d.])", lambda whole: whole[0].replace(".", ""), text
    )
    return re.sub(r"(?<=\d),(?=\d)", ".", text)
