"""Numbers, durations and rates as people type them in flags: 12%, 180d, 3/y."""

import re
from datetime import timedelta
from typing import NamedTuple

from bide._errors import ModelError
from bide._text import quoted

LARGEST = 1e100  # so that squares, and their sums, stay finite
YEAR = 365.2425
MONTH = YEAR / 12
UNIT_DAYS = {
    "second": 1 / 86_400,
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "month": MONTH,
    "quarter": 3 * MONTH,
    "year": YEAR,
}
_SHORT = {"s sec": "second", "min": "minute", "h hr": "hour", "d": "day", "w wk": "week"}
_SHORT |= {"mo mon": "month", "q qtr": "quarter", "y yr a": "year"}
_UNITS = {short: unit for shorts, unit in _SHORT.items() for short in (*shorts.split(), unit)}
_NUMBER = re.compile(r"([+-]?)[$€£¥]?((?:[1-9]\d{0,2}(?:[,_]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(e[+-]?\d+)?\s*(%?)")


class Duration(NamedTuple):
    """`amount` units of `days` days each. Without a unit, `days` is None."""

    amount: float
    days: float | None = None


class Rate(NamedTuple):
    """So much in each `per`. A bare number has none."""

    amount: float
    per: Duration | None = None


def unit_named(word: str) -> str | None:
    word = word.strip().lower()
    return _UNITS.get(word) or (_UNITS.get(word[:-1]) if len(word) > 2 and word.endswith("s") else None)


def parse_number(text: str | float) -> float:
    match = _NUMBER.fullmatch(str(text).strip().lower().replace("\N{MINUS SIGN}", "-"))
    if match:
        sign, digits, exponent, percent = match.groups("")
        value = float(sign + re.sub("[,_]", "", digits) + exponent) / (100 if percent else 1)
        if abs(value) < LARGEST:
            return value
    what = f"is past {LARGEST:g}" if match else "is not a number"
    raise ModelError(
        f"{quoted(text)} {what}. Write it like 0.5, 1,200, 1e-3 or 12%, with a point for decimals."
    )


def parse_duration(text: str | float | timedelta) -> Duration:
    text = f"{text / timedelta(days=1)}d" if isinstance(text, timedelta) else str(text).strip().lower()
    amount = text.rstrip("abcdefghijklmnopqrstuvwxyz")
    word = text[len(amount) :]
    unit = unit_named(word)
    if word and unit is None:
        raise ModelError(
            f"{quoted(text)} is not a length of time. Write it like 90, 30min, 12h, 180d, 4w, 6mo, 2q or 1y."
        )
    duration = Duration(parse_number(amount) if amount or not unit else 1.0, UNIT_DAYS.get(unit or ""))
    if not 1e-12 < duration.amount < 1e15:
        raise ModelError(f"A length of time must be above 0 and below 1e15, but is {quoted(text)}.")
    return duration


def parse_rate(text: str | float) -> Rate:
    amount, slash, per = str(text).partition("/")
    return Rate(parse_number(amount), parse_duration(per) if slash else None)
