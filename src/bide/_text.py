"""Users' text, numbers and counts as they stand in a sentence."""

import difflib
import math
import re
from collections.abc import Sequence
from decimal import Decimal

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_FIGURES = 15  # all that a float is sure of
_EXPONENT = re.compile(r"(?<![\w.])\d(\.\d+)?e[+-]\d{2,3}\b")  # as Python writes one


# Users' text in a terminal or a message.


def printable(text: str) -> str:
    """Control characters spelt out, so that a cell cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(value: object) -> str:
    text = printable(str(value).strip())
    return f'"{text[:57]}..."' if len(text) > 60 else f'"{text}"'


def some(names: Sequence[object], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def folded(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name.casefold())


def nearest(wanted: str, names: Sequence[str]) -> str:
    """A sentence that offers the closest names, or else all of them."""
    by_fold = {folded(name): name for name in names[:10_000]}
    close = difflib.get_close_matches(folded(wanted), by_fold, cutoff=0.55)
    if close:
        return f"Did you mean {' or '.join(quoted(by_fold[name]) for name in close)}?"
    return f"It has {some(names)}."


# Numbers and counts as they stand in a sentence.


def number(value: float, digits: int = 4, against: float | None = None) -> str:
    """About `digits` figures with thousands separators, and enough more to show a difference of `against`.

    However large or small, it is written out in full, with no exponent.
    """
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "infinite" if value > 0 else "minus infinite"
    if value == 0:
        return "0"
    size = math.floor(math.log10(abs(value)))
    if against and math.isfinite(against):
        digits = max(digits, size - math.floor(math.log10(abs(against))) + 2)
    figures = min(max(digits, size + 1), _FIGURES)  # a whole number keeps its units
    text = f"{Decimal(f'{value:.{figures - 1}e}'):,f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def typed(value: float) -> str:
    """An input, given back with every figure that it was typed with."""
    return number(value, 12)  # short of the rounding error of a change of units


def spelt_out(text: str) -> str:
    """A text that programs read too, such as a model's description, with its exponents written out."""
    return _EXPONENT.sub(lambda match: typed(float(match[0])), text)


def listed(parts: list[str], last: str = "and") -> str:
    """As in "a, b and c"."""
    return f"{', '.join(parts[:-1])} {last} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def percent(share: float) -> str:
    """A chance, never rounded to a certainty that it is not."""
    if 0 < share < 1e-4:
        return "under 0.01%"
    if 1 - 1e-4 < share < 1:
        return "over 99.99%"
    decimals = 2 if min(share, 1 - share) < 0.01 else 1
    return f"{100 * share:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def belief(chance: float) -> str:
    """One that evidence has driven to 0 or 1 is still not a certainty."""
    return percent(min(max(chance, 1e-9), 1 - 1e-9))


def count(how_many: float, noun: str, plural: str | None = None) -> str:
    """As in "1 row" and "2,500 rows"."""
    return f"{number(how_many, 3)} {noun if how_many == 1 else plural or noun + 's'}"


def effect(size: float, absolute: bool) -> str:
    """With its sign; a relative one as a percentage."""
    return "+" * (size > 0) + (number(size, 3) if absolute else f"{number(100 * size, 2)}%")


def words_of(name: str) -> str:
    """In lower case with single spaces, however they were joined."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
