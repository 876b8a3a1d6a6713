"""Rows that sum up other rows, and so are never data.

A row needs a mark, such as a label, a blank where the others have a key, or dwarfing them. Unless the mark
leaves no doubt, its figures have to add up too. A name such as "Total Care" or a chance sum is not enough.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError
from bide._text import count, folded, quoted
from bide.tables.cells import hashed, is_missing, is_value
from bide.tables.months import MONTHS
from bide.tables.table import Table

MOST_ROWS = 100_000  # pivot tables are summaries, so a longer table is not searched

_TOTAL = (
    r"(grand |sub-? ?)?total(s|e|es|t)?|totaal|(ins)?gesamt(summe|ergebnis)?|razem|celkem|yhteensä"
    r"|toplam|i alt|итого|всего|合計|合计|总计|총계"
)
SURE_LABEL = rf"(?i)^\s*({_TOTAL})\s*(:.*)?$"
LABEL = (
    rf"(?i)^\s*(({_TOTAL}|all|overall)\b.*|gesamt.*|.* (sub)?total"
    r"|(sum|summ?[ae]|somm?[ae]|average|avg|mean):?|\(all\))\s*$"
)
TIME_WORD = re.compile(r"(?i)date|datum|time|datetime|timestamp|day|week|month|quarter|year|period")
_NONE = np.zeros(0, np.int64)
_WIDEST = 40  # columns that are searched, since a label or a sum shows early in a row
_HEAD = 50  # rows that show what a column holds
_LONG = 50_000  # rows. A longer table is searched only if a sample of it has a mark.
_ENDS, _SPREAD = 5, 1000  # that sample's rows: at each end, and in all
_LABELS = 5  # that are tried one by one, shortest first, since each try is a pass over the table
_LEAST_TOTAL, _DWARFS = 20, 3.0  # small counts add up by chance, and so does a series that doubles
_ROUNDING = 1e-3  # the share by which a sum of rounded figures may miss its total
_MONTH = "|".join(month[:3] for month in MONTHS)
_PERIODS = {  # from short to long
    "months": rf"(?i)^(\d{{4}}[- ]?(m\d\d?|({_MONTH})[a-z]*)|\d{{4}}-\d\d|({_MONTH})[a-z]*[- ]\d{{4}})$",
    "quarters": r"(?i)^(\d{4}[- ]?q[1-4]|q[1-4][- ]\d{4})$",
    "years": r"^\d{4}$",
}


# A pivot table in compact form, where a heading's subtotal stands in the same column as its rows.


def is_outline(labels: pl.Series, x: Floats) -> bool:
    """Whether the table is all headings, each the sum of the rows under it, and those rows' labels recur."""
    sums, headings = np.cumsum(np.abs(x)), [0]
    while (at := headings[-1]) < len(x):
        target = sums[at] + abs(x[at])
        end = int(np.searchsorted(sums, target * (1 + 1e-9), "right"))
        if end - at < 3 or not np.isclose(sums[end - 1], target, rtol=1e-9):
            return False
        headings.append(end)
    tops = labels.gather(headings[:-1])
    members = labels.filter(~labels.is_in(tops.implode()))
    return (
        len(tops) > 1
        and len(members) == len(x) - len(tops)
        and members.is_duplicated().sum() > len(members) / 2
    )


def without_totals(table: Table, keys: Sequence[str] = (), where: Sequence[str] = ()) -> Table:
    """The table less its totals, subtotals and averages, with a note of them.

    Args:
        table: Any table.
        keys: Columns that are known to tell rows apart, even if they hold numbers.
        where: The user's conditions. Rows that one of them asks for by label stay.
    """
    asked = {folded(word) for condition in where for word in re.split("[=,|]", condition)[1:]}
    columns = _columns(table, keys)
    for name in columns.times:
        table = _shortest_periods(table, name, asked)
    if len(table) > _LONG and not _marked(table, columns.keys):
        return table
    rows = _TotalRows(table, columns)
    found = np.zeros(len(table), bool)
    for name in columns.keys:
        found[rows.labelled(name, asked, found)] = True
    for name in columns.keys:
        found[rows.unlabelled(name, found)] = True
    found[rows.unmarked(found)] = True
    if columns.keys and columns.figures and len(table) < MOST_ROWS and not found.all():
        labels = rows.keys[columns.keys[0]]
        if labels.dtype == pl.String and is_outline(labels.filter(~found), rows.amounts[-1][~found]):
            raise DataError(
                f"{table.source} is a pivot table in compact form: {quoted(labels.filter(~found)[0])} is "
                "the sum of the rows under it. Show it in tabular form, with a column for each field."
            )
    if not found.any() or found.all():
        return table
    at = np.flatnonzero(found)
    places = ", ".join(table.line(int(row)) for row in at[:3])
    more = f" and {len(at) - 3:,} more" * (len(at) > 3)
    return table.only(pl.Series(~found), f"left out {count(len(at), 'row')} of totals ({places}{more})")


def _marked(table: Table, keys: list[str]) -> bool:
    """Totals are many, or else the first or the last of them is at an end of the table."""
    end = len(table)
    sample = table.at(pl.Series(np.r_[:_ENDS, end - _ENDS : end, : end : end // _SPREAD]))
    return any(
        _blank(cells[: 2 * _ENDS]).any()
        or (cells.dtype == pl.String and cells.unique().str.contains(LABEL).any())
        for cells in map(sample.cells, keys)
    )


def ends_in_sum(cells: pl.Series) -> bool:
    """Whether the last cell is the sum of three or more before it."""
    x = figures(cells)
    return bool(np.count_nonzero(x[:-1]) > 2 and _equal(x[-1:], x[:-1].sum())[0])


@dataclass(frozen=True)
class _Columns:
    """The `keys`, which include the `times`, say what a row is about, and the `figures` say how much."""

    keys: list[str]
    times: list[str]
    figures: list[str]


def _columns(table: Table, keys: Sequence[str]) -> _Columns:
    columns, given = _Columns([], [], []), set(map(folded, keys))
    for j, name in enumerate(table.names):
        if (j >= _WIDEST and folded(name) not in given) or table.names.count(name) > 1:
            continue
        head = table.head(name, _HEAD)
        if head.dtype.is_temporal() or head.dtype.is_numeric():
            numeric, timed = True, head.dtype.is_temporal() or bool(TIME_WORD.fullmatch(name))
        elif head.dtype == pl.String:
            cells = [cell.strip() for cell in head.drop_nulls() if not is_missing(cell)]
            values = list(filter(is_value, cells))
            numeric = 2 * len(values) > len(cells)
            dates = sum(bool(re.search(rf"(?i)\d[-/:]\d|\d ?[qwm]\d|q\d|{_MONTH}", cell)) for cell in values)
            timed = numeric and (2 * dates > len(values) or bool(TIME_WORD.fullmatch(name)))
        else:
            continue
        if timed:
            columns.times.append(name)
        if numeric and not timed and folded(name) not in given:
            columns.figures.append(name)
            if j or head.dtype != pl.String:  # a label can stand in the first column whatever that holds
                continue
        columns.keys.append(name)
    return columns


def _shortest_periods(table: Table, name: str, asked: set[str]) -> Table:
    """Years and quarters among months only repeat them."""
    cells = table.cells(name)
    if cells.dtype != pl.String or not cells.head(_HEAD).str.contains("|".join(_PERIODS.values())).any():
        return table
    kinds = {kind: cells.str.contains(pattern).fill_null(False) for kind, pattern in _PERIODS.items()}
    shortest, *longer = (kind for kind, rows in kinds.items() if rows.any())
    if not longer:
        return table
    repeats = pl.DataFrame({kind: kinds[kind] for kind in longer}).max_horizontal()
    years = cells.str.extract(r"(\d{4})")
    if (
        kinds[shortest].sum() <= repeats.sum() / 10  # a few slips, which are for the parser to name
        or not set(years.filter(repeats)) & set(years.filter(kinds[shortest]))
        or asked & set(map(folded, cells.filter(repeats).unique()))
    ):
        return table
    left_out = f"{count(int(repeats.sum()), 'row')} of {' and '.join(longer)}"
    return table.only(~repeats, f"kept the {shortest} and left out {left_out}")


@dataclass(frozen=True)
class _TotalRows:
    """Each search gives the numbers of the rows that are totals, given a mask of those `found` so far."""

    table: Table
    columns: _Columns

    @cached_property
    def keys(self) -> dict[str, pl.Series]:
        return {name: self.table.cells(name) for name in self.columns.keys}

    @cached_property
    def amounts(self) -> list[Floats]:
        return [figures(self.table.cells(name)) for name in self.columns.figures]

    def labelled(self, name: str, asked: set[str], found: np.ndarray) -> np.ndarray:
        cells = self.keys[name]
        if cells.dtype != pl.String:
            return _NONE
        distinct = cells.unique()
        labels = [
            label for label in distinct.filter(distinct.str.contains(LABEL)) if folded(label) not in asked
        ]
        if not labels:
            return _NONE
        at = np.flatnonzero(_mask(cells.is_in(labels)) & ~found)
        if name in self.columns.times or name in self.columns.figures:  # there, a word cannot be data
            return at
        # "North Total" and "South Total" stand or fall together, but a product must not hide a real total.
        if len(labels) > 1 and self._sums(at, name, found).all():
            return at
        totals = [_NONE]
        plain = [label for label in labels if re.match(SURE_LABEL, label)]
        others = found | _mask(cells.is_in(plain))
        for label in sorted(labels, key=lambda label: (label not in plain, len(label), label))[:_LABELS]:
            at = np.flatnonzero(_mask(cells == label) & ~found)
            if not len(at):
                continue
            sure = label in plain and self._in_margin(at, name)
            if sure or self._sums(at, name, others).all() or self._is_mean(at, label, others):
                totals.append(at)
        return np.concatenate(totals)

    def unlabelled(self, name: str, found: np.ndarray) -> np.ndarray:
        at = np.flatnonzero(_blank(self.keys[name]) & ~found)
        if not 0 < 2 * len(at) < len(found):
            return _NONE
        if name in self.columns.figures:  # a missing number is a weaker mark than a missing key
            return self._grand(at[at == len(found) - 1], found)
        if self._sums(at, name, found).all():
            return at
        return self._grand(np.intersect1d(at, [0, len(found) - 1]), found)

    def unmarked(self, found: np.ndarray) -> np.ndarray:
        """A first or last row whose only mark is to be the sum of the rest, and too large for chance."""
        ends = np.setdiff1d([0, len(found) - 1], np.flatnonzero(found))
        times = self.keys[self.columns.times[0]] if self.columns.times else None
        if times is not None and times.n_unique() == len(times) - 1:  # it has borrowed its neighbour's time
            return self._grand(ends[times.is_duplicated().to_numpy()[ends]], found)
        signs = np.zeros(len(ends))
        for x in self.amounts:
            fits = _sum_of_rest(x, ends, found) & (abs(x[ends]) >= _LEAST_TOTAL)
            if fits.any():
                signs += fits * (1 + (abs(x[ends]) > _DWARFS * np.sort(abs(x[~found]))[-2]))
        return ends[signs > 1]

    def _grand(self, at: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Those of the rows that are the sum of all the others."""
        fits = np.zeros(len(at), bool)
        for x in self.amounts if len(at) else ():
            fits |= _sum_of_rest(x, at, found) & (x[at] != 0)
        return at[fits]

    def _is_mean(self, at: np.ndarray, label: str, found: np.ndarray) -> bool:
        """Whether a lone row is labelled as the mean of the others, and is."""
        if len(at) > 1 or (~found).sum() < 4 or folded(label).strip(":") not in ("average", "mean"):
            return False
        return any(x[at[0]] and _equal(x[at], x[~found].mean())[0] for x in self.amounts)

    def _shared(self, at: np.ndarray, name: str) -> dict[str, pl.Series]:
        """The other keys, as far as these rows have them."""
        others = [key for key in self.columns.keys if key != name and key not in self.columns.figures]
        return {key: self.keys[key] for key in others if 2 * _blank(self.keys[key][at]).sum() < len(at)}

    def _in_margin(self, at: np.ndarray, name: str) -> bool:
        """Whether rows stand where totals do: at an end or beside a set of rows, at no time of their own."""
        if len(at) == 1 and at[0] in (0, len(self.table) - 1):
            times = (self.keys[time] for time in self.columns.times[:1])
            return not any(not _blank(t[at])[0] and t.eq_missing(t[at]).sum() == 1 for t in times)
        shared = self._shared(at, name)
        if self.columns.times and not set(shared) & set(self.columns.times):
            return True
        if not shared:
            return len(at) == 1
        peers = hashed(*shared.values())
        others = peers.filter(self.keys[name].ne_missing(self.keys[name][int(at[0])]))
        return peers[at].is_unique().all() and 2 * peers[at].is_in(others.implode()).sum() > len(at)

    def _sums(self, at: np.ndarray, name: str, found: np.ndarray) -> np.ndarray:
        """Which rows, in one column, add up all the data, the rows next to them, or those with their keys."""
        data = ~found
        data[at] = False
        shared = self._shared(at, name)
        best = np.zeros(len(at), bool)
        if not data.any() or not len(at):
            return best
        peers = hashed(*shared.values()).rank("dense").to_numpy() if shared else None
        for x in self.amounts:
            parts = np.where(data, x, 0.0)
            ways = zip(_around(parts, at, peers), _around(1.0 * (parts != 0), at, peers), strict=True)
            for sums, terms in ways:
                fits = _equal(x[at], sums) | _equal(x[at], parts.sum())
                # A row that only equals one other, or a sum of nothing, shows nothing by itself.
                shown = (fits & (x[at] != 0) & (terms > 1)).any()
                if shown and fits.sum() > best.sum():
                    best = fits
        return best


def _sum_of_rest(x: Floats, at: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether each of these rows is the sum of the others, of which three or more are not 0."""
    return _equal(x[at], x[~found].sum() - x[at]) & (np.count_nonzero(x[~found]) > 3)


def _around(x: Floats, at: np.ndarray, peers: np.ndarray | None) -> list[Floats]:
    """For each of `at`, the sums back to the last of them, on to the next, and over its peers."""
    runs = np.add.reduceat(x, np.r_[0, at])
    return [runs[:-1], runs[1:], *([] if peers is None else [np.bincount(peers, x)[peers[at]]])]


def _mask(rows: pl.Series) -> np.ndarray:
    return rows.fill_null(False).to_numpy()


def _blank(cells: pl.Series) -> np.ndarray:
    blank = cells.is_in(["", " ", "-", "--"]) if cells.dtype == pl.String else cells.is_null()
    return blank.fill_null(True).to_numpy()


def _equal(totals: Floats, sums: Floats | float) -> np.ndarray:
    """Whole numbers add up exactly, and others but for rounding."""
    whole = (totals % 1 == 0) & (np.asarray(sums) % 1 == 0)
    return np.asarray(np.abs(totals - sums) <= np.abs(totals) * np.where(whole, 0, _ROUNDING))


def figures(cells: pl.Series) -> Floats:
    """Numbers, with 0 for all else. This never refuses, as a column may be one that nobody asked for."""
    if cells.dtype == pl.String:
        text = cells.str.replace_all(r"[^-0-9.,]", "")
        comma = text.str.contains(r",(\d\d?|\d{4,})$|\..*[.,]").any()
        cells = text.str.replace_all(r"\." if comma else ",", "").str.replace(",", ".")
    return np.nan_to_num(cells.cast(pl.Float64, strict=False).to_numpy(), posinf=0, neginf=0)
