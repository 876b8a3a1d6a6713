"""One mistyped time can decide the answer: it may be the latest, or add a run of empty periods."""

import numpy as np

from bide._checks import Floats
from bide._errors import Choice, DataError
from bide.options.spec import TableSpec
from bide.prepare.source import Source
from bide.prepare.stacked import typed
from bide.tables.where import filtered_on

_FEWEST = 8  # distinct times, to show what gaps are ordinary
_FEW = 0.02  # of the rows, or else one row. More than that are a later spell of the series
_APART = 5.0  # times the longest other gap
_LONG = 100.0  # days: longer than any holiday, and shorter than a slip in the year
_YEAR = 330.0, 367.0  # days by which a row with the wrong year falls behind the one before
_MOST_ROWS = 1_000_000  # a longer table was not typed


def check_strays(source: Source, spec: TableSpec) -> None:
    """A bound on the time, in --where, shows that the user has seen that end of the table."""
    times, table, name = source.times, source.table, source.time_names[0]
    if len(table) > _MOST_ROWS or table.partial or table.rest:
        return
    # A stray early row only teaches a little, unless it opens a run of empty periods.
    for side, sign in ((1, "<"), (-1, ">"))[: 1 + bool(spec.sum_per)]:
        if name in filtered_on(table, [text for text in spec.where if sign in text]):
            continue
        t = side * times.values
        least = 2 * times.span(spec.sum_per) if spec.sum_per else np.inf
        if not len(rows := _beyond_a_gap(t, np.fmin(least, _LONG / times.days_per_unit))):
            continue
        row, cells = int(rows[t[rows].argmin()]), table.cells(name)
        last, near = int(t.argmax()), int(np.where(t < t[row], t, -np.inf).argmax())
        if cells[near] == cells[row]:  # as when the year is right, and the month in another column is not
            continue
        without, within = f"{name}{sign}{cells[row]}", f"{name}{sign}={cells[last]}"
        raise DataError(
            f"{table.place(row)} has the time {times.label(row)}, far from the others, which "
            f"{'end' if side > 0 else 'start'} at {times.label(near)}. If it is a slip, correct it, or add "
            f"--where {typed([without])}. If it is right, add --where {typed([within])}.",
            [
                Choice(f"Leave {times.label(row)} out", {"where": [*spec.where, without]}),
                Choice(f"{times.label(row)} is right", {"where": [*spec.where, within]}),
            ],
        )
    if name not in filtered_on(table, spec.where):
        _check_years(source)


def _beyond_a_gap(t: Floats, long: float) -> np.ndarray:
    """The few rows, if any, that follow a gap far longer than any before it."""
    few = max(int(_FEW * len(t)), 1)
    distinct = np.unique(t)
    gaps = np.diff(distinct)
    if len(gaps) < _FEWEST:
        return np.zeros(0, int)
    apart = gaps[_FEWEST - 1 :] > np.maximum(
        _APART * np.maximum.accumulate(gaps)[_FEWEST - 2 : -1],
        np.fmin(long, (distinct[_FEWEST - 1 : -1] - distinct[0]) / 4),
    )
    ends = distinct[_FEWEST - 1 : -1][apart]
    ends = ends[len(t) - np.searchsorted(np.sort(t), ends, "right") <= few] if len(ends) else ends
    return np.flatnonzero(t > ends.min(initial=np.inf))


def _check_years(source: Source) -> None:
    """Refuse rows that are in order but for a few that fall a year behind, as week 1 may in December."""
    if source.times.unit == "number":
        return
    days, groups = source.times.values * source.times.days_per_unit, source.groups
    rows = np.sort(groups.order[groups.starts[-2] :])
    rows = rows if 2 * (np.diff(days[rows]) < 0).sum() < len(rows) / 2 else rows[::-1]
    behind = np.maximum.accumulate(days[rows]) - days[rows]
    late = behind > 0
    if (
        0 < late.sum() <= max(len(rows) / 20, 1) < len(rows) / _FEWEST
        and ((behind[late] > _YEAR[0]) & (behind[late] < _YEAR[1])).all()
    ):
        at = int(late.nonzero()[0][-1])
        row, before = int(rows[at]), int(rows[days[rows[:at]].argmax()])
        raise DataError(
            f"{source.table.place(row)} has the time {source.times.label(row)}, a year behind its "
            f"neighbour's {source.times.label(before)}. Correct its year: the last days of December may be "
            "in week 1 of the next. If it is right, sort the rows by time."
        )
