"""--given: columns that are known ahead, such as a price, a holiday or the user's own forecast."""

import zlib
from dataclasses import replace

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import DataError, ModelError
from bide._fields import Fields, pick
from bide._text import folded, quoted
from bide.filtering.given.findings import CAPPED, UNFILLED, UNSEEN
from bide.filtering.given.learner import Given
from bide.filtering.learner import Memory
from bide.filtering.series import GIVEN, LABEL, Series, ranges, rows_read
from bide.jobs.runner import Rows
from bide.jobs.track.spec import SeriesSpec, TrackSpec
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.cells import TRUTHS
from bide.tables.numeric import cleaned

_DISTINCT = 20  # readings; fewer can follow a column exactly by chance, or by design as in a tariff
_IN_STEP = 1 - 1e-9  # a correlation that only rounding keeps from 1
_TOO_GOOD = 0.999  # a correlation of moves that few forecasts reach
_SAMPLE = 200_000  # rows in which a leak is sought
_MOST_TEXTS = 1000  # of a column, that are remembered by name
_DOUBTS = {
    CAPPED: "is far outside its past range, so its effect is capped",
    UNSEEN: "is an entry that has not been learnt from, so it gets no effect of its own",
    UNFILLED: "is blank, so its effect is a guess",
}
_REFUSED = {
    "exact": "--exact takes every reading at its word, so --given has no part. Leave one of them out.",
    "successes": "--successes tracks a constant rate, so --given has no part. Give the rate as --value.",
    "sum_per": "--given needs one row a period, and --sum-per cannot tell how to combine its columns. "
    "Add the rows up first.",
}


def given_names(spec: SeriesSpec, table: Table) -> tuple[str, ...]:
    """The table's own names for the given columns."""
    for option, why in _REFUSED.items():
        if spec.given and getattr(spec, option, None):
            raise ModelError(why)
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
        if (codes := _label_codes(table, name)) is not None:
            columns[LABEL + asked] = codes
        else:
            columns[GIVEN + asked] = table.numbers(name)
            _check_leak(source, name, columns[GIVEN + asked], what, readings)
    return columns


def _to_come(source: Source, readings: Floats) -> Ints:
    """How many rows each series has after its last reading."""
    groups = source.groups
    return np.diff(groups.starts) - rows_read(groups.take(readings), groups.starts)


def count_missing(spec: SeriesSpec, source: Source, readings: Floats) -> int:
    """The blank readings, but for those of rows that say what is planned."""
    planned = _to_come(source, readings).sum() if spec.given and isinstance(spec, TrackSpec) else 0
    return int(np.isnan(readings).sum() - planned)


def with_texts(learner: Given, table: Table) -> Given:
    """The learner, able to name the entries that it knows by their codes."""
    habits = table.learnt.get("habits", {}).values()
    return replace(learner, texts={_code(text): text for each in habits for text in each.get("texts", ())})


def given_figures(learner: Given, memory: Memory, source: Source, first: int, series: Series) -> Fields:
    """The "effects" and any "warning" of each series in a block, which starts at group `first`."""
    effects, warnings = (np.full(len(memory.states), None, object) for _ in range(2))
    for i, state in enumerate(memory.states):
        effects[i] = learner.effects(state)
    read = rows_read(series.values, series.starts)
    planned = series.known_after(read)
    doubts = learner.doubts(memory, planned)
    for i, column, doubt in np.argwhere(~np.isnan(doubts)):
        row, name = int(doubts[i, column, doubt]), learner.columns[column]
        ahead = row - planned.starts[i]
        when = f"in planned row {ahead + 1:,}"
        if source.time_names:
            at = source.groups.order[source.groups.starts[first + i] + read[i] + ahead]
            when = f"for {source.times.label(int(at))}"
        entry = ""
        if doubt == CAPPED:
            entry = f" ({planned.columns[GIVEN + name][row]:,g})"
        elif doubt == UNSEEN and (text := learner.texts.get(planned.columns[LABEL + name][row])):
            entry = f" ({quoted(text)})"
        warning = f"{name} {when}{entry} {_DOUBTS[doubt]}"
        warnings[i] = f"{warnings[i]}; {warning}" if warnings[i] else warning
    return {"effects": effects, "warning": warnings}


def note_horizon(source: Source, readings: Floats) -> None:
    """Say which series have no row after their last reading, since the next decision needs one most."""
    groups, to_come = source.groups, _to_come(source, readings)
    if count := int(to_come.sum()):
        source.table.notes.append(f"looked ahead at {count:,} row{'s' * (count != 1)} with no reading yet")
    if lacking := int((to_come == 0).sum()):
        whose = f" in {lacking:,} of the groups" * (len(groups) > 1)
        source.table.notes.append(
            f"no row follows the last reading{whose}, so the given columns are taken to drift back to their "
            "usual values (add rows with a blank reading to say what is planned)"
        )


def up_to_last_reading(source: Source, rows: Rows, columns: Fields) -> Rows:
    """What saved state counts of all the `rows`: no row still to come, since a later run will fill it in."""
    given = {name: source.groups.take(x) for name, x in columns.items() if name.startswith((GIVEN, LABEL))}
    if not given:
        return rows
    counts = rows_read(rows.columns["value"], rows.starts)
    if not counts.any():
        raise DataError(
            f"{source.table.source} has only rows to come. Put the row of the last reading before them."
        )
    at, starts = ranges(rows.starts[:-1], rows.starts[:-1] + counts)
    return Rows(starts, rows.times[at], pick(rows.columns | given, at))


def _label_codes(table: Table, name: str) -> Floats | None:
    """For words, a code for each that is the same in any table. None for numbers, or yes and no."""
    cells = table.cells(name)
    habits = table.learnt.setdefault("habits", {}).setdefault(folded(name), {})
    if not habits.get("labels") and cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    if not habits.get("labels") and cells.cast(pl.Float64, strict=False).count() == cells.count():
        return None
    text = cleaned(cells.cast(pl.String), table.reading.missing or ())
    # A stray word among numbers is a mistake, which reading them as numbers will point out.
    numeric = text.str.contains(r"^[^\p{L}]*\d|^\p{L}{3} \d") | text.is_in(list(TRUTHS))
    words = text.filter(~numeric)
    if not habits.setdefault("labels", False) and 2 * words.n_unique() < text.filter(numeric).n_unique():
        return None
    if not (habits["labels"] or len(words)):
        return None
    habits["labels"] = True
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
