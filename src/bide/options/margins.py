"""How a guard is written, as COLUMN:MARGIN, and what its name says of it."""

import re
from functools import cache
from typing import Any, Literal, NamedTuple

from bide._errors import ModelError
from bide._text import quoted
from bide.options.spec import Kind, several
from bide.tables.quantities import parse_number

_AVERAGE = re.compile(
    r"%|\b(avg|average|mean|median|ratio|pct|percent|percentage|ctr|cvr|aov|arpu|p[59]\d)\b"
    r"|\b(rate|latency)( ms| s)?$|\bper (?!day|week|hour|month|period)"
)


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
        name: Its column; or one for each arm, with commas between.
        absolute: Whether the margin is a plain difference, not a relative one.
        written: The margin as the user gave it.
    """

    name: str
    margin: float
    absolute: bool
    written: str


def _parse(flag: str, text: str) -> Guard:
    name, _, written = (part.strip() for part in text.rpartition(":"))
    if not name or not written.startswith(("+", "-", "\N{MINUS SIGN}")):
        raise ModelError(
            f"{flag} needs a column and a margin with its sign, not {quoted(text)}. Write refunds:+5% if "
            "they may not rise by more than 5%, or pages:-1% if they may not fall by more than 1%."
        )
    guard = Guard(name, parse_number(written), not written.endswith("%"), written)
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
    return tuple(_parse(flag, text) for text in several(flag, given))


GUARDS = Kind("COLUMN:MARGIN", _parse_all, "many")
