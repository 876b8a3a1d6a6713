"""A column of text to numbers, in one format for all of it."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias, cast

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import Choice
from bide._text import quoted
from bide.tables.cells import CURRENCY, MISSING, TRUTHS
from bide.tables.quantities import LARGEST

# Codes that publishers put for a missing value.
CODES = (-99, -99.9, -99.99, -200, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999)
_EITHER = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_UNIT = r"\s*([\p{L}°]+[23]?(?:/\p{L}+[23]?)?)$"

# From the mark in 1,234 or 1.234 to the decimal mark to assume, or None.
Usual: TypeAlias = Callable[[str], str | None]


class Parsed(Protocol):
    """What a parser needs of the column that it reads."""

    @property
    def cells(self) -> pl.Series: ...
    @property
    def habits(self) -> dict[str, Any]: ...
    def learn(self, decimal: str) -> None: ...
    def note(self, text: str) -> None: ...
    def refuse(
        self, rows: pl.Series, why: str, footer: bool = False, choices: Sequence[Choice] = ()
    ) -> NoReturn: ...


def cleaned(cells: pl.Series, missing: tuple[str, ...]) -> pl.Series:
    """Trimmed and in lower case, with null for whatever means missing."""
    text = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    marks = [*MISSING, *(mark.strip().lower() for mark in missing)]
    return cells.to_frame().select(pl.when(~text.is_in(marks)).then(text)).to_series()


def parse_numbers(
    column: Parsed, missing: tuple[str, ...] | None, decimal: str | None, usual: Usual
) -> Floats:
    """NaN where missing. Until `missing` has a code, or "none", or is empty, a likely code is refused."""
    marks = missing or ()
    numbers = _parsed(column, marks, decimal, usual)
    codes = pl.Series(marks, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    if codes.count():
        numbers = numbers.set(numbers.is_in(codes.implode()), None)
    low, high = (cast(float, end or 0.0) for end in (numbers.min(), numbers.max()))
    if max(-low, high) >= LARGEST:
        huge = numbers.abs().is_between(LARGEST, math.inf)
        why = f"which is infinite or past {LARGEST:g}. Give it to --missing if it was not observed"
        column.refuse(huge, why, choices=_as_missing(column.cells.filter(huge), marks))
    if low in CODES and not (codes.count() or "none" in marks or missing == ()):
        _check_codes(column, numbers.to_numpy(), low, marks)
    return numbers.to_numpy()


def _parsed(column: Parsed, missing: tuple[str, ...], decimal: str | None, usual: Usual) -> pl.Series:
    cells = column.cells
    if cells.dtype != pl.String:
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
            column.refuse(cells.is_not_null(), f"which is of type {cells.dtype}, not a number")
        return cells.cast(pl.Float64)
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and (decimal or usual(".")) == ".":
        return _as_before(column, plain, "")
    # The quick way for bare digits, where a comma before one or two of them can only be for decimals.
    if decimal != "." and not missing and cells.str.contains(r",\d\d?$").any():
        plain = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if plain.count() == cells.count() and not cells.str.contains(".", literal=True).any():
            if decimal is None:
                column.learn(",")
            return _as_before(column, plain, "")
    text = cleaned(cells, missing)
    if text.drop_nulls().is_in(list(TRUTHS)).all():
        return text.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64)
    below = text.str.contains(r"^<[^-(\u2212]*[1-9]").fill_null(False)
    text, unit = _without_unit(column, text.str.strip_prefix("<").str.strip_chars().zip_with(below, text))
    text, sign = _bare(column, text)
    decimal = decimal or _decimal_mark(column, text, usual)
    numbers = _with_mark(text, decimal)
    if (bad := numbers.is_null() & text.is_not_null()).any():
        # A cell such as 1.2k is no mark for a missing value, and to leave it out would be wrong.
        if bad.sum() == cells.count():
            choices, way = [], "Name a column of numbers"
        else:
            choices = _as_missing(cells.filter(bad), missing)
            way = "If it stands for a missing value, give it to --missing" if choices else "Write it as one"
        column.refuse(bad, f'which is not a number with "{decimal}" for decimals. {way}', True, choices)
    if below.any():
        column.note(f"read values such as {quoted(cells.filter(below)[0])} as half that limit")
        numbers = (numbers / 2).zip_with(below, numbers)
    numbers = _as_before(column, numbers, sign or unit)
    return pl.Series(numbers.to_numpy() / 100) if sign == "%" else numbers


def _as_missing(bad: pl.Series, missing: tuple[str, ...]) -> list[Choice]:
    """The offer to take the first of the cells as a mark, unless it holds a figure."""
    mark = bad.cast(pl.String).str.normalize("NFKC")[0].strip()
    figure = re.match(r"\W*\d", mark)
    return [] if figure else [Choice(f"{quoted(mark)} means missing", {"missing": [*missing, mark]})]


def _as_before(column: Parsed, numbers: pl.Series, sign: str) -> pl.Series:
    """Hold a later file of a series to what the first showed, as if they were one column."""
    some = numbers.head(1000).abs()
    if len(some := some.filter(some.is_between(0, math.inf, closed="none"))):
        column.habits.setdefault("hundreds", _hundreds(some))
        before = column.habits.get("sign", sign)
        if before != sign and ("%" in (before, sign) or (before and sign)):
            column.refuse(
                numbers != 0, f"but earlier runs had {before or 'no %'} there. Write them all alike"
            )
        column.habits["sign"] = before or sign
    return numbers


def _hundreds(sizes: pl.Series) -> bool:
    return bool(2 * (sizes >= 100).sum() > len(sizes))


def _check_codes(column: Parsed, numbers: Floats, lowest: float, marks: tuple[str, ...]) -> None:
    """Refuse a column that seems to use its `lowest` value as a code for a missing one."""
    coded, rest = numbers == lowest, numbers[numbers > lowest]
    # Among a few values, a round loss or a refunded price may well be real.
    odd = len(np.unique(rest[:1000])) > 5 or (len(rest) and lowest != -200 and -lowest not in rest)
    if (coded.sum() > 1 or lowest < -900) and odd and rest.min() > lowest / 2:
        column.refuse(
            pl.Series(coded),
            f"which looks like a code for a missing value: it stands {coded.sum():,} times, and the next "
            f"lowest is {rest.min():g}. Add --missing {lowest:g}, or --missing none if it is a real value",
            choices=[
                Choice(f"{lowest:g} means missing", {"missing": [*marks, f"{lowest:g}"]}),
                Choice(f"{lowest:g} is a real value", {"missing": [*marks, "none"]}),
            ],
        )


def _without_unit(column: Parsed, text: pl.Series) -> tuple[pl.Series, str]:
    """The text without the unit that most of its numbers end in, and that unit. A zero needs none."""
    counted = text.str.contains(r"^[^\p{L}]*[1-9]").fill_null(False)
    if not text.str.contains(_UNIT).any():
        return text, ""
    # From the cells as they were written, since mW is not MW.
    units = column.cells.str.normalize("NFKC").str.strip_chars().str.extract(rf"^[^\p{{L}}]*\d{_UNIT}")
    some = units.filter(counted) if counted.any() else units.drop_nulls()
    if 2 * some.null_count() >= len(some):
        return text, ""
    unit = some.drop_nulls()[0]
    if re.fullmatch(rf"{CURRENCY}|e\d", unit.lower()):  # 1e3 is a number
        return text, ""
    if (odd := counted & units.ne_missing(unit)).any():
        column.refuse(odd, f"but other rows are in {quoted(unit)}. Write them all in one unit", footer=True)
    column.note(f"read values in {unit}")
    return text.str.replace(rf"(\d){_UNIT}", "$1"), unit


def _bare(column: Parsed, text: pl.Series) -> tuple[pl.Series, str]:
    """Digits and a leading sign alone; and the % or the currency that they had, if any."""
    signs = text.str.extract(f"({CURRENCY})")
    if signs.drop_nulls().n_unique() > 1:
        column.refuse(signs != signs.drop_nulls()[0], "but earlier rows are in another currency")
    percent = text.str.contains("%", literal=True)
    bare = (
        text.str.replace_all("[\u2212\u2013]", "-")
        .str.replace(rf"^([(+-]*)\s*{CURRENCY}\s*", "$1")
        .str.replace(rf"\s*(?:{CURRENCY}|%)(\)?)$", "$1")
        .str.replace(r"^\(([^-].*)\)$", "-$1")
        .str.replace(r"^([^-].*)-$", "-$1")
        .str.replace(r"^\+", "")
        .str.replace_all(r"[ '\u2019](\d{3})\b", "$1")
    )
    if not percent.any():
        return bare, str(signs.max() or "")
    if (odd := ~percent & bare.str.contains("[1-9]")).any():
        column.refuse(odd, "with no % sign, while other rows have one. Write them all alike", footer=True)
    column.note("read percentages as shares, so 5% is 0.05")
    return bare, "%"


def _with_mark(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell does not fit. Groups are of three digits, or of two as in 12,34,567."""
    group = "," if decimal == "." else "."
    grouped = rf"^-?[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}(?:[{decimal}]\d*)?$"
    cell = pl.first()
    number = cell.str.replace_all(group, "", literal=True).str.replace(decimal, ".", literal=True)
    fits = ~cell.str.contains(group, literal=True) | cell.str.contains(grouped)
    return text.to_frame().select(pl.when(fits).then(number.cast(pl.Float64, strict=False))).to_series()


def _decimal_mark(column: Parsed, text: pl.Series, usual: Usual) -> str:
    point, comma = _with_mark(text, "."), _with_mark(text, ",")
    if point.null_count() != comma.null_count():
        column.learn(shown := "." if point.null_count() < comma.null_count() else ",")
        return shown
    either = text.str.contains(_EITHER)
    if not either.any():
        return "."
    example = text.filter(either)[0]
    mark, other = (",", ".") if "," in example else (".", ",")
    # Beside 813 and 950, "1,120" is a thousand; beside 3 and 4, it is not.
    bare = point.filter(~either).abs().drop_nulls()
    bare = bare.filter(bare > 0)
    large = _hundreds(bare) if len(bare) else column.habits.get("hundreds")
    decimal = usual(mark)
    if decimal != "." and large and text.filter(either).str.contains(r"^-?\d[.,]").any():
        decimal = other
    if decimal is None:
        column.refuse(
            either,
            "whose mark could be for decimals or for thousands. Say which marks decimals with --decimal",
            choices=[
                Choice(f"{quoted(mark)} marks decimals", {"decimal": mark}),
                Choice(f"{quoted(mark)} marks thousands", {"decimal": other}),
            ],
        )
    if (mark, decimal) != (".", "."):
        value = (point if decimal == "." else comma).filter(either)[0]
        column.note(f"read {example} as {value:g} (--decimal changes that)")
    return decimal
