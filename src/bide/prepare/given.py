"""--given: columns that are known ahead, such as a price, a holiday or the user's own forecast."""

import zlib

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide._fields import Fields
from bide._findings import noted
from bide._text import quoted
from bide.filtering.series import GIVEN, LABEL, rows_read
from bide.options.series import SeriesSpec
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.guess import holds_labels
from bide.tables.numeric import cleaned

_DISTINCT = 20  # readings; fewer can follow a column exactly by chance, or by design as in a tariff
_IN_STEP = 1 - 1e-9  # a correlation that only rounding keeps from 1
_TOO_GOOD = 0.999  # a correlation of moves that few forecasts reach
_SAMPLE = 200_000  # rows in which a leak is sought
_MOST_TEXTS = 1000  # of a column, that are remembered by name


def given_names(spec: SeriesSpec, table: Table) -> tuple[str, ...]:
    """The table's own names for the given columns."""
    names = tuple(map(table.find, spec.given))
    if len(set(names)) < len(names):
        raise ModelError(f"--given has {quoted(max(names, key=names.count))} twice. Name each column once.")
    return names


def read_given(spec: SeriesSpec, source: Source, what: str, readings: Floats) -> Fields:
    """Numbers under `GIVEN` and a code for each text under `LABEL`, with NaN for a blank."""
    table, columns = source.table, {}
    roles = {what: "the value to track"} | dict.fromkeys(source.groups.keys.columns, "a --by key")
    roles |= dict.fromkeys(source.time_names, "the time")
    for asked, name in zip(spec.given, given_names(spec, table), strict=True):
        if name in roles:
            raise ModelError(
                f"--given has {quoted(name)}, which is {roles[name]}. Give only other columns, whose entries "
                "are known before the readings."
            )
        if holds_labels(table, name):
            columns[LABEL + asked] = _label_codes(table, name)
        else:
            columns[GIVEN + asked] = table.numbers(name)
            _check_leak(source, name, columns[GIVEN + asked], what, readings)
    return columns


def rows_to_come(source: Source, readings: Floats) -> int:
    """How many follow a series' last reading. A note says which have none: a decision needs one most."""
    groups, notes = source.groups, source.table.notes
    to_come = np.diff(groups.starts) - rows_read(groups.take(readings), groups.starts)
    notes.extend(noted("looked ahead at {n} row{s} with no reading yet", to_come.sum()))
    if lacking := int((to_come == 0).sum()):
        whose = f" in {lacking:,} of the groups" * (len(groups) > 1)
        notes.append(
            f"no row follows the last reading{whose}, so the given columns are taken to drift back to their "
            "usual values (add rows with a blank reading to say what is planned)"
        )
    return int(to_come.sum())


def texts_of(table: Table) -> dict[float, str]:
    """The entry that each code stands for."""
    habits = table.learnt.get("habits", {}).values()
    return {_code(text): text for each in habits for text in each.get("texts", ())}


def _label_codes(table: Table, name: str) -> Floats:
    """A code for each word that is the same in any table."""
    habits, text = table.habits(name), cleaned(table.cells(name).cast(pl.String), table.reading.missing or ())
    codes = {word: _code(word) for word in text.drop_nulls().unique(maintain_order=True)}
    # Saved state keeps these, since a later run's rows may lack an entry that it has to name.
    habits["texts"] = list(dict.fromkeys([*habits.get("texts", ()), *codes]))[:_MOST_TEXTS]
    return text.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()


def _code(text: str) -> float:
    return float(zlib.crc32(text.encode()))


def _check_leak(source: Source, name: str, column: Floats, what: str, readings: Floats) -> None:
    """A column worked out from the reading looks perfect in the past, and is not there when needed."""
    rows = source.groups.order[:_SAMPLE]
    rows = rows[~np.isnan(column[rows] + readings[rows])]
    copied = np.array_equal(column[rows], readings[rows])  # which even small counts are not by chance
    varied = np.count_nonzero(np.diff(readings[rows])) if copied else len(np.unique(readings[rows]))
    if varied < _DISTINCT or np.ptp(column[rows]) == 0:
        return
    x, y = (each[rows] / np.abs(each[rows]).max() for each in (column, readings))
    if abs(np.corrcoef(x, y)[0, 1]) > _IN_STEP:
        raise DataError(
            f"--given has {quoted(name)}, which is {quoted(what)} again, in the same or other units. A given "
            "column must be known before the reading. Leave it out."
        )
    # Leave out the moves from one series to the next, which any column of the right size would match.
    within = np.diff(source.groups.put(source.groups.owners)[rows]) == 0
    moves = np.diff(x)[within], np.diff(y)[within]
    if (
        within.sum() >= _DISTINCT
        and min(map(np.ptp, moves)) > 0
        and abs(np.corrcoef(moves)[0, 1]) > _TOO_GOOD
    ):
        source.table.notes.append(
            f"{quoted(name)} moves almost exactly with {quoted(what)}: check that it is known beforehand"
        )
