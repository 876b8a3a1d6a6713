"""Named columns, each parsed when it is asked for."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import Choice, DataError
from bide._findings import Finding
from bide._text import folded, nearest, quoted
from bide._threads import in_chunks
from bide.tables.cells import is_flat, plain
from bide.tables.clock import Times, parse_times
from bide.tables.numeric import cleaned, parse_numbers

_LEARNT = ("decimal", "habits", "value", "control", "scattered", "arms", "pooled")
PART_ROWS = 2_000_000  # tens of MB, and enough that the fixed cost of a query does not show
_TIME_PARTS = ("year", "period", "quarter", "month", "week", "day", "hour")


@dataclass(frozen=True)
class Reading:
    """The flags that settle how a file is read. docs/files.md describes them."""

    sheet: str | None = None
    missing: tuple[str, ...] | None = None
    decimal: str | None = None
    dates: str | None = None
    lines: str | None = None
    delimiter: str | None = None
    asked: tuple[str, ...] = field(default=(), compare=False)  # columns, which the header must hold


Fetch: TypeAlias = Callable[[str], pl.Series]
Work: TypeAlias = Callable[["Table"], Any]


@dataclass(frozen=True, eq=False)
class Table:
    """A file or a frame.

    Attributes:
        fetch: Gives a whole column by name, as text or in its own type.
        places: Says where one of the source's rows is, as in "line 12".
        ending: The --lines that end the table before one of the source's rows, or nothing if none do.
        peek: Gives so many rows of a column, from one on, where that is quicker than `fetch`.
        batch: Gives many columns at once, where that is quicker than `fetch` for each.
        rest: If these are only a source's first rows, does some work on each later part, wherever it lies.
        whole: Then reads all of it at once, unless it is too large.
        remote: If the table came from a cluster, does some work there.
        calendar: If this is one part of a table, the whole one's distinct times.
        skipped: The rows of text about the header, by line.
        kept: The source's rows that are in this table, if not all.
        notes: Whatever was skipped or assumed, for the line on what was read.
        learnt: What this file or an earlier one of the series has shown: the "decimal" mark, each column's
            "habits", the "value" column if it was guessed, the "control" arm, the "arms", if they are
            "scattered", and that their rows are "pooled" into cells.
        earlier: The `record` of an earlier run, whose way of reading is kept to.
        partial: Whether this is one part of a larger table, so that what it lacks may be in another.
        reshaped: Whether this was a wide table, so that its rows are not the user's.
        from_1904: Whether a spreadsheet's day counts start then, as on older Macs.
    """

    source: str
    names: list[str]
    height: int
    fetch: Fetch
    reading: Reading = field(default_factory=Reading)
    places: Callable[[int], str] = lambda row: f"row {row + 1}"
    ending: Callable[[int], str] = lambda row: ""
    peek: Callable[[str, int, int], pl.Series] | None = None
    kept: pl.Series | None = None
    notes: list[Finding | str] = field(default_factory=list)
    learnt: dict[str, Any] = field(default_factory=dict)
    earlier: dict[str, Any] = field(default_factory=dict)
    partial: bool = False
    reshaped: bool = False
    from_1904: bool = False
    batch: Callable[[Sequence[str]], pl.DataFrame] | None = None
    rest: Callable[[Work], Iterable[Any]] | None = None
    whole: Callable[[], "Table | None"] | None = None
    remote: Callable[[Callable[[], Any]], Any] | None = None
    calendar: "Table | None" = None
    skipped: dict[int, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.height or not self.names:
            raise DataError(f"{self.source} has no rows of data.")

    def __len__(self) -> int:
        return self.height if self.kept is None else len(self.kept)

    def find(self, name: str) -> str:
        """A column's own name, from that name in any case or spacing."""
        alike = self._by_fold.get(folded(str(name)), [])
        found = [own for own in alike if own == str(name)] or alike
        if len(found) > 1:
            raise DataError(f"{self.source} has {len(found)} columns named {quoted(name)}. Rename one.")
        if not found:
            notes = f" On reading it, bide {' and '.join(map(str, self.notes))}." if self.notes else ""
            raise DataError(
                f"{self.source} has no column {quoted(name)}. {nearest(str(name), self.names)}{notes}"
            )
        return found[0]

    def has(self, name: str) -> bool:
        return folded(name) in self._by_fold

    def cells(self, name: str) -> pl.Series:
        cells = self.fetch(self.find(name))
        return plain(cells if self.kept is None else cells[self.kept])

    def with_columns(self, columns: dict[str, pl.Series]) -> "Table":
        """With these in place of the source's columns of their names."""
        return replace(self, fetch=lambda name: columns[name] if name in columns else self.fetch(name))

    def holding(self, names: Sequence[str]) -> "Table":
        """This table, with these columns of the source fetched in one pass."""
        return self.with_columns(self.batch(names).to_dict()) if self.batch else self

    def without_codes(self) -> "Table":
        """For figures that were worked out or checked already, among which -999 is a number."""
        return replace(self, reading=replace(self.reading, missing=self.reading.missing or ()))

    def in_parts(self) -> "Table":
        """The first rows of a long table, with the `rest` to be worked through on all cores."""
        if self.rest or self.kept is not None or self.height <= PART_ROWS:
            return self
        window = self.peek or (lambda name, rows, first: self.fetch(name).slice(first, rows))

        def part(first: int) -> Table:
            rows = min(PART_ROWS, self.height - first)
            return self.part(first, rows, cache(lambda name: window(name, rows, first)))

        def rest(work: Work) -> list[Any]:
            later = range(PART_ROWS, self.height, PART_ROWS)
            return in_chunks(lambda i, _: work(part(later[i])), len(later), 1, "Reading")

        return replace(part(0), notes=[*self.notes], rest=rest, whole=lambda: self)

    def later(self, work: Work, record: dict[str, Any]) -> list[Any]:
        """Work on each later part, if there are any, read in the light of the first one's `record`."""
        rest = self.rest or (lambda _: ())
        return list(rest(lambda part: work(replace(part.recalling(record), partial=True))))

    def part(self, first: int, height: int, fetch: Fetch) -> "Table":
        """So many of the source's rows, from the `first` on, with no notes yet."""
        part = replace(self, height=height, fetch=fetch, peek=None, batch=None, notes=[])
        return replace(part, places=lambda row: self.places(first + row))

    def remade(self, names: list[str], height: int, fetch: Fetch, places: Callable[[int], str]) -> "Table":
        """Other rows, which were made from these and are read in the same light."""
        table = Table(self.source, names, height, fetch, self.reading, places)
        return replace(table, notes=[*self.notes], learnt=self.learnt, earlier=self.earlier)

    def head(self, name: str, rows: int) -> pl.Series:
        if self.peek is not None:
            return plain(self.peek(name, rows, 0))
        cells = self.fetch(self.find(name))
        return plain(cells.head(rows) if self.kept is None else cells[self.kept.head(rows)])

    def source_row(self, row: int) -> int:
        return row if self.kept is None else self.kept[row]

    def line(self, row: int) -> str:
        """Where a row is in the source, as in "line 12"."""
        return self.places(self.source_row(row))

    def place(self, row: int) -> str:
        """Where a row is, to start a sentence."""
        return f"{self.source}, {self.line(row)},"

    def text(self, name: str) -> pl.Series:
        """A column of keys. Text stays text, so 058875 keeps its zero; a frame's own types are kept."""
        cells = self.cells(name)
        if not is_flat(cells):
            raise DataError(f"{quoted(name)} holds {cells.dtype}, which cannot name a group.")
        if cells.dtype != pl.String:
            return cells
        distinct = cells.unique().drop_nulls()
        tidy = (distinct.str.strip_chars() == distinct).all() and "" not in distinct
        return cells if tidy else cells.str.strip_chars().replace("", None)

    def numbers(self, name: str) -> Floats:
        """NaN where missing."""
        column = _TableColumn(self, self.find(name), self.cells(name))
        return parse_numbers(column, self.reading.missing, self.reading.decimal, self._usual_decimal)

    def times(self, names: Sequence[str]) -> Times:
        """The time in one column, or split over several."""
        names = [self.find(name) for name in names]
        if all(folded(name) in _TIME_PARTS for name in names):
            names.sort(key=lambda name: _TIME_PARTS.index(folded(name)))
        cells = self.cells(names[0]) if len(names) == 1 else _joined(names, list(map(self.cells, names)))
        column = _TableColumn(self, " and ".join(names), cells)
        like = self.earlier | {"from_1904": self.from_1904}
        if self.reading.dates:
            like["format"] = self.reading.dates

        def numbers(text: pl.Series) -> Floats:
            return parse_numbers(replace(column, cells=text), (), self.reading.decimal, self._usual_decimal)

        times = parse_times(column, names[0], numbers, like)
        if like.get("unit", times.unit) != times.unit:
            column.refuse(
                cells.is_not_null(), "but earlier runs had another kind of time. Use a new --state file"
            )
        return times

    def habits(self, name: str) -> dict[str, Any]:
        """What has been learnt of how a column is written."""
        return self.learnt.setdefault("habits", {}).setdefault(folded(name), {})

    def recalling(self, record: dict[str, Any] | None) -> "Table":
        """This table, read in the light of an earlier run's `record`."""
        learnt = {key: deepcopy(value) for key, value in (record or {}).items() if key in _LEARNT}
        return replace(self, earlier=record or {}, learnt=learnt)

    def record(self, times: Times) -> dict[str, Any]:
        """How this table was read, for saved state."""
        day, record = int(times.values[0]), {"unit": times.unit, "format": times.format} | self.learnt
        # One date does not show whether the times are monthly.
        one_date = times.unit == "day" and np.ptp(times.values) == 0
        lone = one_date and (not self.earlier or self.earlier.get("lone") == day)
        return record | {"lone": day} if lone else record

    def only(self, mask: pl.Series, note: str) -> "Table":
        """With a note on the rows that are left out, whose number is its "{n}"."""
        rows = pl.int_range(len(mask), dtype=pl.UInt32, eager=True).filter(mask)  # quicker than arg_true
        return replace(self.at(rows), notes=[*self.notes, Finding("note", note, len(self) - len(rows))])

    def at(self, rows: pl.Series) -> "Table":
        return replace(self, kept=rows if self.kept is None else self.kept.gather(rows))

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        """So that finding each of many columns does not search them all."""
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(folded(name), []).append(name)
        return names

    def _usual_decimal(self, mark: str) -> str | None:
        """The convention of this kind of file, or else what any column of it shows."""
        if "decimal" in self.learnt:
            return self.learnt["decimal"]
        if self.reading.delimiter in (",", None):
            return "."
        head = pl.concat([self.fetch(name).head(200) for name in self.names[:50]]).str.strip_chars()
        shown = [m for m in ".," if head.str.contains(rf"^-?(?:0[{m}]\d+|\d+[{m}](?:\d\d?|\d{{4,}}))$").any()]
        if len(shown) == 1:
            return shown[0]
        if self.reading.delimiter == ";":
            return "," if mark == "," else None
        return "." if mark == "." else None


@dataclass(frozen=True, eq=False)
class _TableColumn:
    table: Table
    name: str
    cells: pl.Series

    @property
    def habits(self) -> dict[str, Any]:
        return self.table.habits(self.name)

    def learn(self, decimal: str) -> None:
        self.table.learnt["decimal"] = decimal

    def note(self, text: str) -> None:
        if text not in self.table.notes:
            self.table.notes.append(text)

    def refuse(
        self, rows: pl.Series, why: str, footer: bool = False, choices: Sequence[Choice] = ()
    ) -> NoReturn:
        row = int(rows.fill_null(False).arg_true()[0])
        cell = self.cells[row]
        held = "nothing" if cell is None or not str(cell).strip() else quoted(cell)
        if footer and row and (span := self.table.ending(self.table.source_row(row))):
            why += f". If a footer or another table starts there, add --lines {span}"
            choices = [*choices, Choice(f"The table ends at line {span.split(':')[1]}", {"lines": span})]
        raise DataError(f"{self.table.place(row)} has {held} under {quoted(self.name)}, {why}.", choices)


def _joined(names: list[str], columns: list[pl.Series]) -> pl.Series:
    """Year and month, quarter or week; year, month and day; or a date and a time of day."""
    first, *rest = (cleaned(cells.cast(pl.String), ()).str.strip_suffix(".0") for cells in columns)
    if not first.str.contains(r"^\d{4}$").all():
        clock = rest[0].str.replace(r"^(\d\d?)$", "${1}:00")
        return first.str.replace(r" 00:00:00(\.0+)?$", "") + " " + clock
    # A bare number is what its column's name says. Codes such as M01 and Q01 speak for themselves.
    part = re.match("q|w|", folded(names[1]))[0]  # type: ignore[index]
    text = first + "-" + rest[0].str.replace(r"^(\d)", part + "${1}").str.replace("^q0", "q")
    for separator, cells, end in zip("- ", rest[1:], ("", ":00"), strict=False):
        text = text + separator + cells + end
    return text
