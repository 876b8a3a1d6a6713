"""Where in a grid of text the table is: its header, and the titles, blank rows and footer around it."""

import itertools
import re
from collections.abc import Callable, Sequence

import polars as pl

from bide._errors import DataError
from bide._text import count, quoted
from bide.tables.cells import has_text, is_missing, is_value
from bide.tables.months import is_foreign_date
from bide.tables.table import Reading, Table
from bide.tables.totals import TIME_WORD, ends_in_sum

SAMPLE = 300  # rows in which the header is looked for
_WIDEST = 100  # columns that are enough to tell names from data
_YEAR = re.compile(r"(1[6-9]|2[01])\d\d")
_PERIOD = re.compile(  # a date, month, quarter, week or time of day, but no plain number
    r"(19|20)\d\d[0-5]\d([0-3]\d)?|\d+([-/.]\d+){2}.*|\d+[-/:年년] ?\d.*|\d{4}[- ]?[qwm]\d+|q\d[- /]\d+"
    r"|.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*",
    re.IGNORECASE,
)


def line_range(reading: Reading) -> tuple[int | None, int | None]:
    """The header's line and the last line, from 1, as far as the user gave them."""
    match = re.fullmatch(r"([1-9]\d{0,11})?:?([1-9]\d{0,11})?", reading.lines or "")
    if not match:
        raise DataError(
            f"--lines is {quoted(reading.lines)}. Give the header's line and the last, as in 5:120."
        )
    first, last = (int(part) if part else None for part in match.groups())
    return first, last


def value_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns that mostly hold numbers or times."""
    votes: dict[int, int] = {}
    for row in rows:
        full = _filled(row) > 1
        for j, cell in enumerate(row[:_WIDEST]):
            if not is_missing(cell):
                votes[j] = votes.get(j, 0) + (4 if is_value(cell) else -full - (j > 0))
    return [j for j, vote in votes.items() if vote > 0]


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The fullest row of names above the first run of data, or None if the data has none."""
    rows = [row[:_WIDEST] for row in rows]
    columns = value_columns(rows)
    used = [i for i, row in enumerate(rows) if _filled(row)]
    if (across := _times_across(rows, used)) is not None:
        return across
    if not columns:
        return max(used, key=lambda i: _filled(rows[i]), default=0)
    data = [_is_data(rows[i], columns) for i in used]
    start = next((k for k in range(len(used)) if all(data[k : k + 3])), None)
    start = data.index(True) if start is None and True in data else start or 0
    # Export details above a header can look like data, but seldom for three rows running.
    above = [i for i in used[:start] if _words(rows[i], columns)]
    if not above:
        return None

    def score(i: int) -> tuple[int, int, bool, bool, int]:
        units = any(re.match(r"\s*[(\[%]", cell) for cell in rows[i])
        timed = any(TIME_WORD.fullmatch(cell.strip()) for cell in rows[i])
        return _words(rows[i], columns), _filled(rows[i]), timed, not units, i

    # Prose can have commas too, so a row of names right above the data beats what a blank line sets apart.
    apart = max((i for i in range(above[-1]) if not _filled(rows[i])), default=-1)
    near = [i for i in above if i > apart and not any(map(is_value, rows[i]))]
    near = [i for i in near if not rows[i][0].startswith("#")] or near  # comments
    width = max(len(rows[i]) for i in used[start : start + 20])
    best = max(near or above, key=lambda i: (_filled(rows[i]) <= max(width, len(rows[above[-1]])), score(i)))
    # A row of data under an equally good header makes this one a bad cell, which is for the parser to name.
    data_above = [i for i, is_data in zip(used[:start], data, strict=False) if is_data and i < best]
    earlier = [i for i in above if data_above and i == data_above[0] - 1 and score(i)[:2] >= score(best)[:2]]
    at = next(i for i in above if rows[i] == rows[best] or i in earlier)
    # Names that repeat, or that leave the first column's to a row of its own, are the last of several rows.
    stacked = at + 1 == above[-1] and _filled(rows[at + 1]) == 1 and bool(rows[at + 1][0].strip())
    while (
        (stacked or _repeats(rows[at]))
        and at - 1 in near
        and len(rows[at - 1]) == len(rows[at])
        and _filled(rows[at - 1][1:])
    ):
        at -= 1
    return at


def _times_across(rows: Sequence[Sequence[str]], used: list[int]) -> int | None:
    """The row of times that names the columns of a wide table: it stands where the data would start."""
    fullest = max((_filled(rows[i]) for i in used), default=0)
    full = [i for i in used if 2 * _filled(rows[i]) > fullest and sum(map(is_value, rows[i])) > 1]
    if not full or full[0] == used[-1] or not _are_times(rows[full[0]]):
        return None
    at = full[0]
    names = [{cell for cell in rows[i] if cell.strip()} for i in used if i == at - 1]
    if names and len(names[0]) >= _filled(rows[at]):  # every column has its own name already
        return None
    return None if any(_are_times(rows[i]) for i in full[1:2]) else at


def _are_times(row: Sequence[str]) -> bool:
    """Whether a row's values are all different times. Whole numbers have to be in order to count."""
    cells = [cell.strip() for cell in row if is_value(cell)]
    if not all(map(str.isdecimal, cells)):
        dated = all(_PERIOD.fullmatch(cell) or is_foreign_date(cell) for cell in cells)
        return dated and len(set(cells)) == len(cells)
    steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
    if not (min(steps) > 0 or max(steps) < 0):
        return False
    if all(map(_YEAR.fullmatch, cells)):
        return len(cells) > 4 or steps <= {1, -1, 5, 10}
    if len(cells) > 2 and all(map(_PERIOD.fullmatch, cells)):
        return True
    return steps == {1} and len(cells) >= (4 if int(cells[0]) < 2 and not is_value(row[0]) else 12)


def _under_header(body: pl.DataFrame) -> int:
    """How many rows of further names, units or details stand between the header and the data."""
    rows = _as_text(head := body[:SAMPLE, :_WIDEST])
    columns = value_columns(rows)
    start = next((i for i, row in enumerate(rows) if _is_data(row, columns)), 0)
    # A row of units may have only dashes, for columns that have none.
    extra = [i for i in range(start) if _is_prose(rows[i], columns) or {*rows[i], ""} == {"", "-"}]
    return extra[-1] + 1 if extra and sum(map(_is_used, head)) > 1 else 0


def _names(rows: list[list[str]]) -> list[str]:
    """One name a column, from as many of a header's rows as it takes to tell the columns apart."""
    names, *lower = ([" ".join(cell.split()) for cell in row] for row in rows)
    if not lower or any(is_value(cell) for row in lower for cell in row):
        return names
    first = names[0] or next((row[0] for row in reversed(lower) if row[0]), "")
    if lower[-1][0] and _filled(lower[-1]) == 1:  # as pandas writes the name of its index
        first = lower.pop()[0]
    names = names[1:]
    for _, *row in lower:
        if _repeats(names) or any(below and not name for name, below in zip(names, row, strict=True)):
            # A merged cell leaves blanks to its right.
            spread = pl.Series(names, dtype=pl.String).replace("", None).forward_fill().fill_null("")
            names = [
                f"{over} {below}".strip() if below else name
                for name, over, below in zip(names, spread, row, strict=True)
            ]
    return [first, *names]


def tidy(
    source: str,
    above: Sequence[Sequence[str]],
    header: Sequence[str] | None,
    body: pl.DataFrame,
    line_of: Callable[[int], int],
    reading: Reading,
) -> Table:
    """A table from the rows under a header. `line_of(row)` is a row's line, and -1 is the header's."""
    under = _under_header(body) if header else 0
    more = _as_text(body[:under])
    skipped = dict(enumerate([*above, (), *more], line_of(-1) - len(above)))
    titles = sum(bool(_filled(row)) for row in above)
    notes = [f"skipped {count(titles, 'line')} above the header"] * bool(titles)
    top = [*(header or ()), *[""] * (body.width - len(header or ()))]
    names = _names([top, *(row for row in more if {*row} - {"", "-"})])
    if under:
        notes.append(f"took {count(under, 'more line')} as part of the header")
    used = [j for j, cells in enumerate(body) if names[j] or _is_used(cells[under:])]
    body, names = body[:, used], [names[j] or f"column_{j + 1}" for j in used]
    if header is None:
        notes.append("found no header, so named the columns column_1 and on")
    rows = _not_blank(body[under:]) + under
    end = _footer(body, rows) if line_range(reading)[1] is None else len(rows)
    if end < len(rows):
        first = next(cell for cell in body.row(rows[end]) if cell and cell.strip())
        notes.append(f"skipped the footer from line {line_of(rows[end])} ({quoted(first)})")
    rows = rows[:end]
    blank = rows[-1] + 1 - under - len(rows) if len(rows) else 0
    if blank:
        notes.append(f"skipped {count(blank, 'blank row')}")
    body = body[rows] if blank else body[under : under + len(rows)]

    def ending(row: int) -> str:
        gaps = (rows[max(row - 5, 0) : row + 1].diff() > 1).arg_true()
        if not len(gaps) and row < len(rows) / 2:
            return ""
        last = max(row - 5, 0) + gaps[-1] - 1 if len(gaps) else row - 1
        return f"{line_of(-1) if header else ''}:{line_of(rows[last])}"

    position = {name: j for j, name in reversed(list(enumerate(names)))}
    return Table(
        source,
        names,
        body.height,
        lambda name: body.to_series(position[name]),
        reading,
        lambda row: f"line {line_of(rows[row])}",
        ending,
        notes=[*notes],
        skipped=skipped,
    )


def _as_text(body: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in body.rows()]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _words(row: Sequence[str], columns: list[int]) -> int:
    return sum(j < len(row) and not is_missing(row[j]) and not is_value(row[j]) for j in columns)


def _is_data(row: Sequence[str], columns: list[int]) -> bool:
    return not _words(row, columns) and any(j < len(row) and is_value(row[j]) for j in columns)


def _is_prose(row: Sequence[str], columns: list[int]) -> bool:
    return bool(_words(row, columns)) and not any(j < len(row) and is_value(row[j]) for j in columns)


def _repeats(row: Sequence[str]) -> bool:
    return len({cell.strip() for cell in row} - {""}) < _filled(row)


def _is_used(cells: pl.Series) -> bool:
    """The first cell usually settles it."""
    return cells.count() > 0 and (has_text(cells[:1]).any() or has_text(cells).any())


def _not_blank(body: pl.DataFrame) -> pl.Series:
    if not body.width:
        return pl.Series(dtype=pl.UInt32)
    filled = has_text(body.to_series())
    if body.width == 1:  # there, a quoted empty cell is how a missing value is written
        filled |= body.to_series().eq_missing("")
    elif len(doubtful := (~filled).arg_true()):
        joined = body[doubtful].select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()
        filled.scatter(doubtful, has_text(joined))
    return filled.arg_true()


def _footer(body: pl.DataFrame, rows: pl.Series) -> int:
    """How many rows stand before any closing notes, or a sum that only a blank line sets apart."""
    tail = _as_text(body[rows[-60:], :_WIDEST])
    columns, end = value_columns(tail), len(tail)
    while end > 1:
        row = tail[end - 1]
        at = len(rows) - len(tail) + end - 1
        apart = rows[at] - rows[at - 1] > 1
        total = apart and any(ends_in_sum(body.to_series(j).gather(rows[: at + 1])) for j in columns)
        # In a table of one column, a word under the numbers may as well be a slip.
        note = apart or len(row[0].split()) > 2 or row[0].startswith("`")
        alone = note and 0 not in columns and len(columns) > 2 and not any(row[1:])  # under a wide table
        if not (total or alone or ((note or body.width > 1) and _is_prose(row, columns))):
            break
        end -= 1
    return len(rows) - len(tail) + end
