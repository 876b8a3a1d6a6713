"""A column of text to calendar stamps, in one format for all of it."""

import re
from typing import NamedTuple

import polars as pl

from bide._errors import Choice
from bide.tables.cells import WEEKDAY, ZONES
from bide.tables.months import ENGLISH, in_english
from bide.tables.numeric import Parsed

_PARTS = {
    "_": r"(?:[-/.,]\s*|\s+)",
    "y": r"(?<y>\d{4})",
    "Y": r"'?(?<y>\d{4}|\d\d)",
    "m": r"(?<m>\d\d?|[a-z]{3,9})",
    "M": r"(?<m>[a-z]{3,9})",
    "d": r"(?<d>\d\d?)(?:st|nd|rd|th)?",
}
# Saved state names these, so a name never changes its meaning.
FORMATS = {
    "year-first": "{y}{_}{m}{_}{d}",
    "day-first": "{d}{_}{m}{_}{Y}",
    "month-first": "{m}{_}{d}{_}{Y}",
    "short-year-first": r"(?<y>\d\d)[-/](?<m>\d\d)[-/](?<d>\d\d)",
    "day-first-digits": r"(?<d>\d\d?)(?<m>\d\d){y}",
    "month-first-digits": r"(?<m>\d\d?)(?<d>\d\d){y}",
    "digits": r"{y}(?<m>\d\d)(?<d>\d\d)",
    "packed": "{d}{M}{Y}",
    "year-month": "{y}(?:{_}|-?m){m}",
    "month-digits": r"{y}(?<m>\d\d)",
    "month-year": "{m}{_}{y}",
    "month-short-year": r"(?<m>[a-z]{{3,9}}|\d\d)[-/ ]\s*'?(?<y>\d\d)",
    "month-name": "{M}",
    "year-quarter": r"{y}[-/ :]?q(?<q>[1-4])",
    "quarter-year": r"q(?<q>[1-4])[-/ ]*{Y}",
    "week": r"{y}-?w(?<w>\d\d?)",
    "week-day": r"{y}-?w(?<w>\d\d)-?(?<u>[1-7])",
    "ordinal": r"(?<y>(?:19|20)\d\d)-(?<j>\d{{3}})",
    "month-day": "{M}{_}{d}",
    "day-month": "{d}{_}{M}",
}
YEARLESS = ("month-name", "month-day", "day-month")
CLOCK = (
    r"(?<H>\d\d?)[:.](?<M>\d\d)(?:[:.](?<S>\d\d)(?:[.,](?<f>\d+))?)?\s*(?:(?<p>[ap])\.?m\.?)?"
    rf"\s*(?<z>{'|'.join(ZONES)})?(?:(?<sign>[+-])(?<zh>\d\d?):?(?<zm>\d\d)?)?"
)
_WHOLE = rf"^(?:{WEEKDAY}\.?,?\s+)?(?<date>.*?)(?:(?:,?\s+|t|_){CLOCK})?$"
# Rarer ways to write a time, and how the usual one would have it.
_RESPELT = {
    r"^([1-4])q": "q$1",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": "$1-$2-$3",
    r"^(\d{4})[年년] ?(\d\d?)[月월]$": "$1-$2",
    r"^(\d{8})(\d\d(?:\d\d){0,2}z?)$": "${1}t$2",
    r"^(\d{4})(\d{3}t)": "$1-$2",
    r"(\dt\d\d)(\d\d)(\d\d)((?:[.,]\d+)?(?:z|[+-][\d:]+)?)$": "$1:$2:$3$4",
    r"(\dt\d\d)(\d\d)(z|[+-][\d:]+)?$": "$1:$2$3",
    r"(\dt\d\d|^\d{4}-\d\d-\d\d \d\d)(z|[+-][\d:]+)?$": "$1:00$2",
    r"([+-]\d{4}) [a-z]{3,4}$": "$1",
    r"^(.*) (\d\d:\d\d:\d\d(?: [a-z]{3,4})?) (\d{4})$": "$1 $3 $2",
}
_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d_%H:%M", 19: "%Y-%m-%d_%H:%M:%S"}
MONTH_NUMBERS = ENGLISH | {
    spelt: n for n in range(1, 13) for spelt in (str(n), f"{n:02}", f"m{n:02}", f"{n}月", f"{n}월")
}
_STAMP = pl.Datetime("us")

# The way out of any doubt about the times, as a choice and as advice.
NO_TIME = Choice("Take the rows in the order given", {"time": "none"})
ADD_NO_TIME = "To take the rows in the order given, add --time none"


class Stamps(NamedTuple):
    """Local times, their offsets from UTC in minutes if they have any, and the format that they had."""

    local: pl.Series
    offset: pl.Series | None
    format: str


def iso_stamps(cells: pl.Series) -> Stamps | None:
    """The usual case, at the speed of the reader."""
    first = cells[0] or ""
    if len(first) in _ISO and first[4] == "-" and cells.str.len_bytes().min() == len(first):
        layout = _ISO[len(first)].replace("_", first[10:11].replace("%", ""))
        local = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=len(first) == 10)
        if not local.null_count():
            return Stamps(local, None, "year-first")
    return None


def fitting(text: pl.Series) -> dict[str, Stamps]:
    """The cleaned text in each format that fits its first cell. Null where a later cell does not fit."""
    text = in_english(text)
    for pattern, usual in _RESPELT.items():
        if text[:1].str.contains(pattern).any():
            text = text.str.replace(pattern, usual)
    parts = text.str.extract_groups(_WHOLE).struct.unnest()
    clock, offset = _clock(parts)
    found = {}
    for name, layout in FORMATS.items():
        pattern = f"^{layout.format(**_PARTS)}$"
        if name.endswith("short-year") and re.match(WEEKDAY, text[0]):  # so "Sat, Oct 11" is a day
            continue
        if parts["date"][:1].str.contains(pattern).any():
            dates = _dates(parts["date"].str.extract_groups(pattern).struct.unnest())
            found[name] = Stamps(dates.cast(_STAMP) + clock, offset, name)
    return found


def parse_stamps(column: Parsed, text: pl.Series, order: str | None) -> Stamps:
    """Cleaned text with no gaps. `order` is the format to take where several fit."""
    distinct = text.unique(maintain_order=True)
    if len(annual := distinct.filter(distinct.str.contains(r"^\d{4}-?(?:m13|q0?5)$"))):
        column.refuse(
            text.is_in(annual.implode()),
            "which stands for a whole year's average. Leave such rows out, as with --where Period!=M13",
        )
    found = fitting(distinct)
    preferred = [stamps for name, stamps in found.items() if order in (name, name.removesuffix("-digits"))]
    fitted = preferred or list(found.values())
    whole = [stamps for stamps in fitted if not stamps.local.null_count()]
    if not whole:
        best = min(fitted, key=lambda stamps: stamps.local.null_count(), default=None)
        bad = distinct if best is None else distinct.filter(best.local.is_null())
        why = "which is not a time"
        if len(bad) == len(distinct):
            column.refuse(text.is_not_null(), f"{why}. {ADD_NO_TIME}", choices=[NO_TIME])
        column.refuse(text.is_in(bad.implode()), f"{why} in the format of the other rows", footer=True)
    stamps = _likeliest(column, text, distinct, whole)
    at = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    offset = None if stamps.offset is None else stamps.offset.gather(at)
    if offset is not None and offset.null_count():
        column.refuse(offset.is_null(), "with no time zone, while other rows have one")
    return Stamps(stamps.local.gather(at), offset, stamps.format)


def _likeliest(column: Parsed, text: pl.Series, distinct: pl.Series, whole: list[Stamps]) -> Stamps:
    """Of readings that differ, the one whose dates alone are evenly spaced."""
    rivals = [whole[0], *(other for other in whole[1:] if not other.local.equals(whole[0].local))]
    if len(rivals) == 1:
        return rivals[0]
    even = [stamps for stamps in rivals if _even(stamps.local)]
    usual = [stamps for stamps in rivals if stamps.format != "short-year-first"]
    if not even and len(usual) == 1 and _span(usual[0]) == min(map(_span, rivals)):
        return usual[0]
    if len(even) != 1:
        differ = distinct.filter(rivals[0].local != rivals[1].local)
        orders = [stamps.format.removesuffix("-digits") for stamps in rivals]
        flags = " or ".join(f"--dates {order}" for order in orders)
        choices = [
            Choice(f"{differ[0]} is {_in_words(stamps, distinct == differ[0])}", {"dates": order})
            for stamps, order in zip(rivals, orders, strict=True)
        ]
        why = f"which can be read in more than one way. Add {flags}"
        column.refuse(text.is_in(differ.implode()), why, choices=choices)
    column.note(f"read dates {even[0].format}, which alone spaces them evenly")
    return even[0]


def _in_words(stamps: Stamps, at: pl.Series) -> str:
    layouts = dict.fromkeys(YEARLESS, "%-d %B") | {"month-short-year": "%B %Y"}
    return stamps.local.filter(at).dt.to_string(layouts.get(stamps.format, "%-d %B %Y"))[0]


def _span(stamps: Stamps) -> int:
    return int(stamps.local.dt.epoch("d").sort()[[0, -1]].diff()[1])


def _even(local: pl.Series) -> bool:
    days = local.dt.date().unique().sort().diff().dt.total_days().drop_nulls()
    months = bool(days.is_between(28, 31).all() or days.is_between(89, 92).all())
    return len(days) > 1 and (months or days.n_unique() == 1 or bool((days <= 4).all()))


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _clock(parts: pl.DataFrame) -> tuple[pl.Series, pl.Series | None]:
    """The time of day, null if impossible, and the offset."""
    H, M, S = (_number(name).fill_null(0) for name in "HMS")
    hours = pl.when(pl.col("p").is_null()).then(H).otherwise(H % 12 + 12 * (pl.col("p") == "p"))
    micro = pl.col("f").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    clock = pl.duration(hours=hours, minutes=M, seconds=S, microseconds=micro, time_unit="us")
    given = (_number("zh") * 60 + _number("zm").fill_null(0)) * (1 - 2 * (pl.col("sign") == "-"))
    named = pl.col("z").replace_strict(ZONES, default=None, return_dtype=pl.Int64) * 60
    out = parts.select(clock=pl.when(H <= 24, M < 60, S <= 60).then(clock), offset=given.fill_null(named))
    return out["clock"], out["offset"] if out["offset"].null_count() < len(out) else None


def _dates(parts: pl.DataFrame) -> pl.Series:
    if "j" in parts:
        return (parts["y"] + "-" + parts["j"]).str.to_date("%Y-%j", strict=False)
    if "u" in parts:
        return _week_day(parts["y"], parts["w"], parts["u"])
    if "w" in parts:
        # Weeks cut at New Year have a 53rd where ISO has none. It goes on the Sunday between.
        extra = pl.when(parts["w"] == "53").then(_week_day(parts["y"], "52", "7"))
        return _week_day(parts["y"], parts["w"], "1").fill_null(pl.select(extra).to_series())
    month = pl.col("m").replace_strict(MONTH_NUMBERS, default=None) if "m" in parts else 3 * _number("q") - 2
    fields = parts.select(m=month, d=_number("d") if "d" in parts else 1)
    year = _centuries(parts["y"].cast(pl.Int64, strict=False)) if "y" in parts else _years(fields)
    text = fields.select(pl.format("{}-{}-{}", year, "m", "d")).to_series()
    return text.str.to_date("%Y-%m-%d", strict=False)


def _week_day(year: pl.Series, week: pl.Series | str, day: pl.Series | str) -> pl.Series:
    return (year + "-" + week + "-" + day).str.to_date("%G-%V-%u", strict=False)


def _centuries(years: pl.Series) -> pl.Series:
    """Two-digit years in the shortest span that holds them, ending by 2068: 59 to 09 is 1959 to 2009."""
    short = years.filter(years < 100).unique().sort()
    if short.is_empty():
        return years
    last = short[int((short.shift(-1, fill_value=short[0] + 100) - short).arg_max() or 0)]
    end = last + (2000 if last <= 68 else 1900)
    return years.replace(short, end - (last - short) % 100)


def _years(fields: pl.DataFrame) -> pl.Series:
    """For dates without one: any year with the right February, which turns as the months wrap round."""
    move = fields["m"].diff().fill_null(0)
    turns = ((move < -6).cast(int) - (move > 6).cast(int)).cum_sum()
    leap = turns.filter((fields["m"] == 2) & (fields["d"] == 29))
    return turns + (2004 - leap[0] if len(leap) else 2002)
