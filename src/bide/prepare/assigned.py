"""Who was assigned: each unit's first entry, with ids and times that a table of events can be set against."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError
from bide._findings import Finding, noted
from bide._text import count
from bide.options.experiment import ExperimentSpec
from bide.prepare.groups import untyped
from bide.prepare.reducing import ids_of
from bide.tables import Table, Times
from bide.tables.clock import in_days

_MOST_CROSSED = 0.1  # of the units. With more in several arms, the ids are not what was randomised.


@dataclass(frozen=True, eq=False)
class Units:
    """Each unit's first `rows` in the assignments, and its `keys`, with its "place" and its "entry" time."""

    rows: pl.Series
    keys: pl.DataFrame
    clock: Times | None
    last: float  # of all the assignments
    caseless: bool  # whether ids in text are told apart without their case, as UUIDs are
    notes: list[Finding]


def as_numbers(ids: pl.Series) -> pl.Series:
    """Null for an id that is no whole number."""
    if ids.dtype.is_float():
        ids = ids.set(ids % 1 != 0, None)
    if ids.dtype.is_numeric():
        return ids.cast(pl.Int64, strict=False)
    numbers = (text := ids.cast(pl.String)).cast(pl.Int64, strict=False)
    return untyped(text).cast(pl.Int64, strict=False) if numbers.has_nulls() else numbers


def as_text(ids: pl.Series) -> pl.Series:
    return (as_numbers(ids) if ids.dtype.is_float() else ids).cast(pl.String)


def clock_of(table: Table, names: list[str]) -> Times:
    """In days, and in UTC if they have a zone."""
    habits = table.habits(names[0])
    times = replace(table, earlier={"instants": True, "format": habits.get("format")}).times(names)
    habits["format"] = times.format
    if times.unit != "month":
        return times
    return replace(times, values=times.instants, unit="day", days_per_unit=1.0)


def on_one_clock(entry: Times, event: Times) -> tuple[Floats, Floats]:
    """Where one table has only dates, those are the other's own, and an event on the day of entry counts."""
    if entry.unit != event.unit:
        raise DataError("One table's times are dates, and the other's are plain numbers. Give both alike.")
    if (entry.local is None) != (event.local is None):
        zoned, plain = (event, entry) if entry.local is None else (entry, event)
        assert zoned.local is not None
        wall = in_days(zoned.local)
        if plain.stamps.dtype != pl.Date and not np.array_equal(wall, zoned.values):
            raise DataError(
                "One table's times have a time zone, and the other's have none, so it is unclear which "
                "events came after entry. Give both a zone, or both in UTC."
            )
        entry, event = (replace(own, values=wall) if own is zoned else own for own in (entry, event))
    return (np.floor(entry.values) if event.stamps.dtype == pl.Date else entry.values), event.values


def units_of(assigned: Table, events: Table, spec: ExperimentSpec, entry: list[str]) -> Units:
    name = assigned.find(str(spec.unit_column))
    ids, clock = ids_of(assigned, name), clock_of(assigned, entry) if entry else None
    numbers = as_numbers(ids)
    alike = ids.dtype.is_integer() or numbers.n_unique() == ids.n_unique()  # unlike 7 and 007
    keys = {"unit": numbers if alike and not numbers.has_nulls() else as_text(ids)}
    text = keys["unit"].dtype == pl.String
    if caseless := text and keys["unit"].str.to_lowercase().n_unique() == ids.n_unique():
        keys["unit"] = keys["unit"].str.to_lowercase()
    keys |= {f"by {by}": as_text(assigned.text(by)) for by in spec.by}
    rows = pl.DataFrame(keys | {"entry": clock.values if clock else 0.0}).with_row_index("row")
    notes = []
    if rows["unit"].n_unique() < rows.height:
        arm = assigned.text(spec.arm).cast(pl.String).cast(pl.Categorical).to_physical() if spec.arm else 0
        first, arms = pl.col("row").get(pl.col("entry").arg_min()), pl.col("arm")
        each = rows.with_columns(arm=arm).group_by(*keys).agg(first, crossed=arms.min() != arms.max())
        if (crossed := int(each["crossed"].sum())) > _MOST_CROSSED * each.height:
            raise DataError(
                f"{count(crossed, 'unit')} of {assigned.source} are in several arms. Check that --unit names "
                "what was randomised. If the table holds several tests, name their column with --by. If "
                "units crossed over, give only each one's first row."
            )
        notes += noted("passed over {n} repeated assignment{s}", rows.height - each.height)
        notes += noted("kept {n} unit{s} in the first of several arms", crossed)
        rows = rows[each["row"].sort()]
    # Where tests number their own units, an event's test is part of its id.
    repeated = bool(spec.by) and rows["unit"].n_unique() < rows.height
    on = ["unit", *(f"by {by}" for by in spec.by if repeated and events.has(by))]
    last, clock = float(clock.values.max()) if clock else 0.0, clock and clock.of(rows["row"].to_numpy())
    return Units(rows["row"], rows.select(*on, "entry").with_row_index("place"), clock, last, caseless, notes)
