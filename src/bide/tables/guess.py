"""Which columns hold the time and the value, when the user has not said."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from bide._errors import Choice, DataError, one_of
from bide._text import folded, quoted, some
from bide.tables.cells import TRUTHS, is_flat, is_missing, is_value
from bide.tables.clock import DATE_DIGITS, NUMBER_LIKE, WEEK_NAME, is_fiscal
from bide.tables.dates import ADD_NO_TIME, CLOCK, NO_TIME, fitting
from bide.tables.numeric import cleaned
from bide.tables.table import Table

_TIME_NAME = re.compile(
    r"(t|ts|ds|time|timestamp|datetime|date|datum|day|week|month|quarter|year|yr|period|step|hour)"
)
# A day of the year, or a date with its time of day in digits. These need a name that says so.
_CODE = rf"^(?:(?:19|20)\d\d-?[0-3]\d\d|{DATE_DIGITS}[0-2]\d(?:[0-5]\d){{0,2}})$"
_CODE_NAME = re.compile("date|day|hour|time|period")
_ID_NAME = re.compile(r"(?i:[\s_](id|no\.?|nr\.?)|nummer)$|[a-z](Id|ID|No)$")
_KEY_NAME = re.compile(
    r"sku|ean|upc|zip|plz|.*code|(order|invoice|receipt|transaction|ticket|item)(number|num|nr|#)"
)
_FLAG_NAME = re.compile(r"promo|holiday|weekend|event|campaign|flag|^(is|has|on)_", re.IGNORECASE)
_ROW_NAME = re.compile(r"column1|unnamed:0|rownames|index|row|id|#")
_FEWEST = 8  # cells, to show a pattern

ROW_COUNT = "number of rows"  # a column that --sum-per makes


def time_columns(table: Table, given: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """Those `given`, or none for "none", or else a guess."""
    return [] if list(given) == ["none"] else list(map(table.find, given)) or guess_time(table, exclude)


def guess_time(table: Table, exclude: Sequence[str]) -> list[str]:
    """The one column of dates, or the columns that make up a time; none if the table has no time."""
    heads = {name: table.head(name, 20) for name in dict.fromkeys(table.names[:200]) if name not in exclude}
    dated = [name for name, head in heads.items() if is_dated(name, head)]
    if len(dated) == 1:
        clocks = [name for name, head in heads.items() if name not in dated and _clock(name, head)]
        return dated + (clocks if len(clocks) == 1 and not _timed(heads[dated[0]]) else [])
    named = {folded(name): name for name, head in heads.items() if _TIME_NAME.fullmatch(folded(name))}
    if not dated and "year" in named:
        for parts in (("month", "day", "hour"), ("month", "day"), ("month",), ("quarter",), ("week",)):
            if all(part in named for part in parts):
                return [named[part] for part in ("year", *parts)]
        if "period" in named and heads[named["period"]].cast(pl.String).str.contains(r"^[MQ]\d+$").all():
            return [named["year"], named["period"]]
    sure = ("date", "datetime", "timestamp", "year")  # better refused than silently taken in the order given
    found = dated or [name for fold, name in named.items() if is_numeric(heads[name]) or fold in sure]
    if len(found) > 1:
        raise DataError(
            f"{table.source} has several columns of times: {some(found)}. Choose with --time.",
            one_of("time", found),
        )
    for name in heads if not dated else ():
        head = table.head(name, 1000)
        if not is_flat(head) or len(text := head.cast(pl.String).drop_nulls()) < _FEWEST:
            continue
        if name in found and _wanders(text):
            doubt = "rises and falls like a reading. If it is the time, name it with --time"
        elif name not in found and _runs_back(text):
            doubt = "runs back in time, in no form that bide reads. Write it as dates, oldest first"
        else:
            continue
        raise DataError(
            f"In {table.source}, {quoted(name)} {doubt}. {ADD_NO_TIME}.", [*one_of("time", found), NO_TIME]
        )
    return found


def _wanders(text: pl.Series) -> bool:
    """Whether numbers with fractions move both ways by small steps, as times never do."""
    x = text.cast(pl.Float64, strict=False).to_numpy()
    steps = np.diff(x)
    both_ways = min((steps < 0).sum(), (steps > 0).sum()) > len(x) / 10
    return bool(both_ways and (x % 1).any() and np.quantile(abs(steps), 0.9) < x.std() / 2)


def _runs_back(text: pl.Series) -> bool:
    """Whether the labels hold years, newest first, or one year and a part of it that falls."""
    year = text.str.extract(r"(?:^|\D)(19\d\d|20\d\d)(?:\D|$)").cast(int, strict=False)
    part = text.str.extract(r"(?:^|\D)(\d\d?)(?:\D|$)").cast(int, strict=False)
    if year.null_count() or not year.is_sorted(descending=True) or text.str.contains(NUMBER_LIKE).any():
        return False
    return text.is_unique().all() and (year[0] > year[-1] or 2 * (part.diff() < 0).sum() > len(text))


def has_time(table: Table) -> bool:
    """Whether any column looks like a time, by its name or its cells."""
    return any(names_a_time(table, name) for name in table.names[:200])


def guess_value(
    table: Table, exclude: Sequence[str], unlikely: Sequence[str] = (), others: Sequence[Choice] = ()
) -> str:
    """The one column of numbers left, ids, dates and the `unlikely` aside. A doubt offers the `others`."""
    if "value" in table.learnt:
        return table.find(table.learnt["value"])
    left = [name for name in table.names if name not in exclude]
    found = [name for name in left[:200] if _holds_numbers(table, name)] or left
    if len(found) > 1:  # such as the end of a period whose start is the time
        unlikely = [*unlikely, *(name for name in found[:200] if is_dated(name, table.head(name, 20)))]
    aside = {*id_columns(table), *unlikely}
    found = [name for name in found if name not in aside] or found
    if not found:
        raise DataError(f"{table.source} has no column of values: it has only {some(table.names)}.")
    if len(found) > 1:
        raise DataError(
            f"{table.source} has several columns to choose from: {some(found)}. Name one with --value.",
            one_of("value", found),
        )
    if kind := not_an_amount(table, found[0]):
        raise DataError(
            f"{table.source} seems to have no column of amounts: {quoted(found[0])} looks like {kind}. If it "
            f"is the amount, name it with --value. If each row is an event, count them with --sum-per and "
            f"--value {ROW_COUNT!r}.",
            [*others, Choice(f"{found[0]} is the amount", {"value": found[0]})],
        )
    table.learnt["value"] = found[0]
    return found[0]


def not_an_amount(table: Table, name: str) -> str:
    """What else a column seems to be, if anything."""
    cells = table.head(name, 1000).drop_nulls()
    text = cells.cast(pl.String, strict=False).str.strip_chars() if is_flat(cells) else pl.Series([""])
    if len(text) < _FEWEST or not text.str.contains(r"^[0-9]{1,18}$").all():
        return ""
    x, widths = text.cast(pl.Int64), text.str.len_bytes()
    steps = x.unique().sort().diff()[1:]
    in_order = x.is_sorted() or x.is_sorted(descending=True)
    if len(steps) >= _FEWEST and (steps == 1).sum() >= 0.9 * len(steps) and (in_order or x.is_unique().all()):
        return "a serial number"
    # Amounts of that many digits would not keep coming back to the same few.
    one_width = widths.n_unique() == 1 and widths[0] > 3
    recurring = one_width and len(x.rle()) > 4 * len(steps) and (x % 10).sum() > 0
    padded = text.str.contains(r"^0\d\d").any()
    named = _ID_NAME.search(name) or _KEY_NAME.fullmatch(folded(name))
    return "an id or a code" if named or padded or (recurring and steps.median() > 100) else ""  # type: ignore[operator]


def has_amounts(table: Table, exclude: Sequence[str]) -> bool:
    """Whether any other column holds numbers."""
    return any(_holds_numbers(table, name) for name in table.names[:200] if name not in exclude)


def _holds_numbers(table: Table, name: str) -> bool:
    head = table.head(name, 5000)
    return is_numeric((cleaned(head, ()) if head.dtype == pl.String else head).drop_nulls()[:100])


def id_columns(table: Table) -> list[str]:
    """Those named as ids or row numbers, which nobody adds up."""
    return [name for name in table.names if _ROW_NAME.fullmatch(folded(name)) or _ID_NAME.search(name)]


def flag_columns(table: Table) -> list[str]:
    """Those that say whether something applies. The cells alone would not tell them from sparse sales."""
    texts = {name: table.head(name, 1000).cast(pl.String) for name in filter(_FLAG_NAME.search, table.names)}
    return [name for name, text in texts.items() if text.str.to_lowercase().is_in(["0", "1", *TRUTHS]).all()]


def names_a_time(table: Table, name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(folded(name))) or is_dated(name, table.head(name, 20))


def is_numeric(head: pl.Series) -> bool:
    if head.dtype != pl.String:
        return head.dtype.is_numeric() or head.dtype == pl.Boolean
    cells = [cell for cell in head.drop_nulls() if not is_missing(cell)]
    return 2 * sum(map(is_value, cells)) > len(cells)


def is_dated(name: str, head: pl.Series) -> bool:
    if head.dtype in (pl.Date, pl.Datetime):
        return True
    if head.dtype != pl.String and not head.dtype.is_integer():
        return False
    text = cleaned(head.cast(pl.String), ()).drop_nulls()
    if text.is_empty() or not is_numeric(text):
        return False
    if is_fiscal(text):
        return True
    if text.str.contains(_CODE).all():
        return bool(_CODE_NAME.search(name.lower()))
    if WEEK_NAME.search(name.lower()) and text.str.contains(r"^(?:19|20)\d\d[0-5]\d$").all():
        return True
    if text[:3].str.contains(NUMBER_LIKE).all():
        # Counts can look like 202401 too, so digits need a second sign: a name, or many rows of them.
        digits = text.str.contains(r"^(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d)?$").all()
        return digits and (len(text) > 5 or bool(_TIME_NAME.search(name.lower())) or name == "column_1")
    return any(2 * stamps.local.null_count() <= len(text) for stamps in fitting(text).values())


def _timed(head: pl.Series) -> bool:
    text = head.cast(pl.String)
    return text.str.contains(r":\d\d").any() and not text.str.contains("00:00:00").all()


def _clock(name: str, head: pl.Series) -> bool:
    if head.dtype == pl.String:
        text = cleaned(head, ())
        if text.str.contains(f"^{CLOCK}$").all() and text.str.contains(r":|\..*\.").any():
            return True
    return head.dtype == pl.Time or folded(name) in ("hour", "hr")


def holds_labels(table: Table, name: str) -> bool:
    """Whether a column is of words, and not of numbers, or yes and no. Saved state remembers a yes."""
    cells, habits = table.cells(name), table.habits(name)
    undecided = cells.dtype == pl.String and not habits.get("labels")
    if undecided and cells.cast(pl.Float64, strict=False).count() < cells.count():
        text = cleaned(cells, table.reading.missing or ())
        # A stray word among numbers is a mistake, which reading them as numbers will point out.
        numeric = text.str.contains(r"^[^\p{L}]*\d|^\p{L}{3} \d") | text.is_in(list(TRUTHS))
        habits["labels"] = 2 * text.filter(~numeric).n_unique() >= max(text.filter(numeric).n_unique(), 1)
    return bool(habits.get("labels"))
