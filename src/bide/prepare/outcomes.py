"""--outcomes: from who was assigned, and a table of what happened, to one row for each unit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import Choice, DataError, ModelError
from bide._findings import Finding, noted, tallied
from bide._text import count, folded, listed, nearest, quoted, some
from bide.options.experiment import ExperimentSpec
from bide.prepare.cells import FollowUp
from bide.prepare.covariates import BEFORE
from bide.prepare.groups import untyped
from bide.prepare.reducing import collected, ids_of
from bide.tables import Table, Times
from bide.tables.clock import in_days
from bide.tables.guess import guess_time, guess_value, has_amounts, id_columns
from bide.tables.where import NoRows, where

EVENTS = "events"  # stands for their number, as does the name of their file
_ALREADY_DONE: dict[str, Any] = {
    "outcomes": None,
    "window": None,
    "unit": "none",
    "where": (),
    "cumulative": False,
}
_STRAYS, _MANY = 3, 100  # times that may be mistyped, among so many events or more
# Events that fall silent for a third of a window, and for twenty of their usual gaps, were exported earlier.
_QUIET_SHARE, _QUIET_GAPS = 3, 20
_ROUNDING = 1e-11  # of a day: more than the error in a time, and less than a microsecond
_MOST_CROSSED = 0.1  # of the units. With more in several arms, the ids are not what was randomised.


class Joined(NamedTuple):
    """A row for each unit, and the `spec` that reads it.

    Attributes:
        guessed: The user's options that were left out.
    """

    table: Table
    spec: ExperimentSpec
    guessed: dict[str, Any]
    follow_up: FollowUp


@dataclass(frozen=True, eq=False)
class _Units:
    """Each unit's first `rows` in the assignments, and its `keys`, with its "place" and its "entry" time."""

    rows: pl.Series
    keys: pl.DataFrame
    clock: Times | None
    last: float  # of all the assignments
    caseless: bool  # whether ids in text are told apart without their case, as UUIDs are
    notes: list[Finding]


class _Tally(NamedTuple):
    """What one part of the events adds to each "place" among the units."""

    sums: pl.DataFrame
    extent: "_Extent"
    notes: Sequence[Finding | str]


class _Extent(NamedTuple):
    """How many `rows` one part of the events has, and the few `latest` of their times."""

    rows: int
    latest: Floats

    @classmethod
    def of(cls, times: Floats) -> "_Extent":
        return cls(len(times), pl.Series(times).top_k(_STRAYS + 1).to_numpy())


def joined(assigned: Table, events: Table, spec: ExperimentSpec, adjusting: bool) -> Joined:
    """With `adjusting`, events before entry become a covariate, if there are any."""
    events = events.in_parts()
    events.find(unit := str(spec.unit_column))
    entry, when = _time_columns(assigned, events, spec)
    if spec.window and not (entry and when):
        raise ModelError(
            f"--window needs times in both tables, and {(events if entry else assigned).source} has none. "
            "If it has, name their column with --time."
        )
    guessed = {"time": entry if entry and spec.time != ("none",) else ["none"]} | _measure(events, spec, when)
    spec = spec.changed(**guessed)
    measures = dict.fromkeys([*spec.totals, *spec.sizes, *spec.guarded, *spec.guard_sizes])
    summed = [name for name in measures if _has(events, name) or not _has(assigned, name)]
    kept = [*filter(None, [spec.arm]), *spec.by, *entry, *spec.covariate, *(measures.keys() - summed)]
    own = [text for text in spec.where if _has(assigned, _column_of(text))]
    assigned = where(_whole(assigned, [unit, *kept, *map(_column_of, own)]), own)
    units = _units(assigned, events, spec, entry)

    kinds = {name: _kind_column(events, name) for name in summed if not _has(events, name)}
    reader = _Reader(units, spec, when * bool(entry), summed, kinds, [x for x in spec.where if x not in own])
    window = units.clock.span(spec.window) if spec.window and units.clock else 0.0
    end = math.nan if window else _end(_each(events, reader.extent), units, window)[0]
    tallies: list[_Tally] = _each(events, lambda part: reader.tally(part, window or math.inf, end))
    totals, entered = reader.totals(tallies, events), units.keys["entry"].to_numpy()
    end, on_end = _end([tally.extent for tally in tallies], units, window)
    if not (ripe := entered + window <= end + _ROUNDING).any():
        raise DataError("The events end before any unit's window has closed, so all of them wait.")
    notes = [
        *assigned.notes,
        *units.notes,
        *tallied(note for tally in tallies for note in tally.notes),
        *on_end,
    ]
    notes += ["counted events from any time, since not both tables have times"] * (not reader.when)
    notes += noted("{n} unit{s} wait{verb}, with a window still open", (~ripe).sum())
    notes += [f"took each unit's total of {listed(sums)}"] if (sums := reader.totalled) else []

    before = spec.totals[0] + BEFORE
    adjusted = [before] * bool(adjusting and before in totals and totals[before][ripe].any())
    columns = {name: pl.Series(totals[name][ripe]) for name in (*summed, *adjusted)}
    table = _table_of(assigned.at(units.rows.filter(ripe)), kept, columns, notes)
    table = replace(table, source=f"{assigned.source} joined to {events.source}")
    spec = spec.changed(**_ALREADY_DONE, covariate=(*spec.covariate, *adjusted), blank=spec.blank or "skip")
    at_once = np.ptp(entered) < 1  # a day, or one step of a clock of numbers
    return Joined(table, spec, guessed, FollowUp(end, window, (window or end - entered.min()) * at_once))


def _end(extents: list[_Extent], units: _Units, window: float) -> tuple[float, list[Finding | str]]:
    """Up to when outcomes are known, with any note on that. As a rule, the last time in either table."""
    first, rows = float(units.keys["entry"].to_numpy().min()), sum(extent.rows for extent in extents)
    latest = np.sort(np.concatenate([extent.latest for extent in extents]))[-_STRAYS - 1 :]
    # A mistyped date would close every window. It is known by a gap longer than all the test before it.
    leaps = np.flatnonzero(np.diff(latest) > np.maximum(np.maximum(latest[:-1], units.last) - first, window))
    strays = len(latest) - 1 - leaps[0] if len(leaps) and rows >= _MANY else 0
    last, notes = (
        float(latest[-1 - strays]),
        noted("took {n} far later time{s} for no sign of the data's end", strays),
    )
    if units.clock and units.last - last > max(
        window / _QUIET_SHARE, _QUIET_GAPS * (last - first) / rows, 1.0
    ):
        return last, [
            *notes,
            f"the events end {units.clock.describe(units.last - last)} before the assignments do",
        ]
    return max(last, units.last), [*notes]


def _kind_column(events: Table, name: str) -> str | None:
    """For a name that is no column: the one in which it names a kind of event, or None for all events."""
    if folded(name) in map(folded, (EVENTS, PurePath(events.source).stem, events.source.partition(".")[0])):
        return None
    for column in dict.fromkeys(events.names):
        cells = events.cells(column)
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum) and (cells.cast(pl.String) == name).any():
            return column
    raise DataError(
        f"Neither table has a column {quoted(name)}, and no event is of that kind. "
        f"{nearest(name, events.names)} To count all the events, call them {quoted(EVENTS)}."
    )


def _has(table: Table, name: str) -> bool:
    return folded(name) in map(folded, table.names)


def _column_of(condition: str) -> str:
    return condition.translate(str.maketrans("<>!", "===")).partition("=")[0].strip()


def _each(table: Table, work: Callable[[Table], Any]) -> list[Any]:
    """On each part of a table. The later ones are read as the first was."""
    first = work(table)
    learnt = table.learnt

    def on_part(part: Table) -> Any:
        return work(replace(part.recalling(learnt), source=table.source, partial=True))

    return [first, *(table.rest(on_part) if table.rest else ())]


def _whole(table: Table, names: Sequence[str]) -> Table:
    """These columns of all its parts."""
    if table.rest is None:
        return table
    names = list(dict.fromkeys(map(table.find, names)))
    parts = _each(table, lambda part: pl.DataFrame({name: part.cells(name) for name in names}))
    frame = pl.concat(parts, how="vertical_relaxed")
    return table.remade(names, frame.height, frame.get_column, table.places)


def _table_of(firsts: Table, kept: list[str], columns: dict[str, pl.Series], notes: list[Any]) -> Table:
    columns = {firsts.find(name): firsts.cells(name) for name in kept} | columns
    table = firsts.remade(
        list(columns), len(firsts), columns.__getitem__, lambda row: firsts.places(firsts.source_row(row))
    )
    reading = replace(table.reading, missing=table.reading.missing or ())  # a sum is no code for a blank
    return replace(table, notes=notes, reading=reading, reshaped=True, from_1904=firsts.from_1904)


def _time_columns(assigned: Table, events: Table, spec: ExperimentSpec) -> tuple[list[str], list[str]]:
    """Of each table. --time may name those of either."""
    named = [name for name in spec.time if name != "none"]
    for name in named:
        (events if _has(events, name) else assigned).find(name)
    others = [str(spec.unit_column), *spec.by, *spec.covariate]
    found: list[list[str]] = []
    for table in (assigned, events):
        own = [table.find(name) for name in named if _has(table, name)]
        try:
            found.append(own or guess_time(table, [table.find(name) for name in others if _has(table, name)]))
        except DataError as error:
            choices = [Choice(x.label, {"time": [*named, x.options["time"]]}) for x in error.choices]
            raise DataError(f"{error} It may name one of each table, as a,b.", choices) from None
    return found[0], found[1]


def _measure(events: Table, spec: ExperimentSpec, when: list[str]) -> dict[str, str]:
    """If none was named: the events' one column of amounts, or else their number."""
    if spec.totals:
        return {}
    named = (str(spec.unit_column), *spec.by, *spec.guarded, *spec.guard_sizes, *map(_column_of, spec.where))
    taken = [*when, *id_columns(events), *(events.find(name) for name in named if _has(events, name))]
    return {"value": guess_value(events, taken)} if has_amounts(events, taken) else {"counts": EVENTS}


# Ids and times, read so that those of the two tables can be compared.


def _as_numbers(ids: pl.Series) -> pl.Series:
    """Null for an id that is no whole number."""
    if ids.dtype.is_float():
        ids = ids.set(ids % 1 != 0, None)
    if ids.dtype.is_numeric():
        return ids.cast(pl.Int64, strict=False)
    numbers = (text := ids.cast(pl.String)).cast(pl.Int64, strict=False)
    return untyped(text).cast(pl.Int64, strict=False) if numbers.has_nulls() else numbers


def _as_text(ids: pl.Series) -> pl.Series:
    return (_as_numbers(ids) if ids.dtype.is_float() else ids).cast(pl.String)


def _clock(table: Table, names: list[str]) -> Times:
    """In days, and in UTC if they have a zone."""
    habits = table.habits(names[0])
    times = replace(table, earlier={"instants": True, "format": habits.get("format")}).times(names)
    habits["format"] = times.format
    if times.unit != "month":
        return times
    return replace(times, values=in_days(times.stamps.cast(pl.Datetime("us"))), unit="day", days_per_unit=1.0)


def _on_one_clock(entry: Times, event: Times) -> tuple[Floats, Floats]:
    """Where one table has only dates, those are the other's own, and an event on the day of entry counts."""
    if entry.unit != event.unit:
        raise DataError("One table's times are dates, and the other's are plain numbers. Give both alike.")
    if (entry.local is None) != (event.local is None):
        zoned, plain = (event, entry) if entry.local is None else (entry, event)
        assert zoned.local is not None
        wall = in_days(zoned.local.cast(pl.Datetime("us")))
        if plain.stamps.dtype != pl.Date and not np.array_equal(wall, zoned.values):
            raise DataError(
                "One table's times have a time zone, and the other's have none, so it is unclear which "
                "events came after entry. Give both a zone, or both in UTC."
            )
        entry, event = (replace(own, values=wall) if own is zoned else own for own in (entry, event))
    return (np.floor(entry.values) if event.stamps.dtype == pl.Date else entry.values), event.values


def _units(assigned: Table, events: Table, spec: ExperimentSpec, entry: list[str]) -> _Units:
    name = assigned.find(str(spec.unit_column))
    ids, clock = ids_of(assigned, name), _clock(assigned, entry) if entry else None
    numbers = _as_numbers(ids)
    alike = ids.dtype.is_integer() or numbers.n_unique() == ids.n_unique()  # unlike 7 and 007
    keys = {"unit": numbers if alike and not numbers.has_nulls() else _as_text(ids)}
    text = keys["unit"].dtype == pl.String
    if caseless := text and keys["unit"].str.to_lowercase().n_unique() == ids.n_unique():
        keys["unit"] = keys["unit"].str.to_lowercase()
    keys |= {f"by {by}": _as_text(assigned.text(by)) for by in spec.by}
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
    on = ["unit", *(f"by {by}" for by in spec.by if repeated and _has(events, by))]
    last, clock = float(clock.values.max()) if clock else 0.0, clock and clock.of(rows["row"].to_numpy())
    return _Units(
        rows["row"], rows.select(*on, "entry").with_row_index("place"), clock, last, caseless, notes
    )


@dataclass(frozen=True, eq=False)
class _Reader:
    """Adds up the `summed` columns of the events that meet the `conditions`. `when` names their times.

    Attributes:
        kinds: The `_kind_column` of each name that counts events.
    """

    units: _Units
    spec: ExperimentSpec
    when: list[str]
    summed: list[str]
    kinds: dict[str, str | None]
    conditions: list[str]

    def extent(self, part: Table) -> _Extent:
        return _Extent.of(self._times(part)[1])

    def tally(self, part: Table, window: float, end: float) -> _Tally:
        """With no `window`, a unit is followed to the `end`."""
        (entry, time), keys = self._times(part), self.units.keys
        extent = _Extent.of(time)
        part = replace(part, notes=[*part.notes], partial=part.partial or bool(part.rest))
        try:
            part = where(part, self.conditions)
        except NoRows:
            left = noted(f"left out {{n}} rows that fail {some(self.conditions)}", len(part))
            return _Tally(pl.DataFrame(), extent, left)
        ids = part.text(str(self.spec.unit_column))
        ids = _as_numbers(ids) if keys["unit"].dtype.is_integer() else _as_text(ids)
        on = {"unit": ids.str.to_lowercase() if self.units.caseless else ids}
        on |= {name: _as_text(part.text(name[3:])) for name in keys.columns if name.startswith("by ")}
        amounts = {f"x {i}": self._amounts(part, name) for i, name in enumerate(self.summed)}
        time = time if part.kept is None else time[part.kept]
        rows = pl.LazyFrame(on | amounts | {"time": time}, nan_to_null=True)
        lag = pl.col("time") - pl.col("entry") + _ROUNDING
        reach = window if window < math.inf else end - pl.col("entry")
        after, before = (lag >= 0) & (lag < window), (lag < 0) & (lag >= -reach)
        sums = {"rows": pl.len(), "early": (lag < 0).sum(), "counted": after.sum()}
        for name in amounts:
            sums[name] = pl.when(after).then(name).sum()
        for i in self._averaged:
            sums[f"known {i}"] = pl.when(after).then(f"x {i}").count()
        sums |= {"before": pl.when(before).then("x 0").sum()} if amounts else {}
        pairs = rows.join(keys.lazy().with_columns(entry=entry), list(on), how="left")
        found = collected(pairs.group_by("place").agg(**sums), len(part))
        strays, found = found.filter(pl.col("place").is_null()), found.drop_nulls("place")
        late = (found["rows"] - found["early"] - found["counted"]).sum()
        notes = [
            *noted("counted {n} event{s}", found["counted"].sum()),
            *noted("{n} event{s} came before entry", found["early"].sum()),
            *noted("left out {n} event{s} after the window", late),
            *noted("left out {n} event{s} of no assigned unit", strays["rows"].sum()),
        ]
        return _Tally(found, extent, [*notes, *part.notes])

    def totals(self, tallies: list[_Tally], events: Table) -> dict[str, Floats]:
        """By unit, under the names that the user gave."""
        spec, sums = self.spec, pl.concat([tally.sums for tally in tallies], how="diagonal_relaxed")
        if sums.is_empty():
            raise DataError(
                f"No row of {events.source}{' that meets --where' * bool(self.conditions)} is of an assigned "
                f"unit. Check that {quoted(spec.unit_column)} holds the same ids in both tables."
            )

        def total(name: str) -> Floats:
            return np.bincount(sums["place"].to_numpy(), sums[name].to_numpy(), len(self.units.rows)).astype(
                float
            )

        totals = {name: total(f"x {i}") for i, name in enumerate(self.summed)}
        for i in self._averaged:
            known = total(f"known {i}")
            totals[self.summed[i]] /= np.where(known > 0, known, np.nan)
        if (main := spec.totals[0]) in totals:
            totals[main + BEFORE] = total("before")
        for name in {main, main + BEFORE} & totals.keys() if spec.successes and not spec.trials else ():
            totals[name] = (totals[name] > 0).astype(float)  # a unit converts once
        return totals

    @property
    def totalled(self) -> list[str]:
        """The guards' columns that are added up, which a rating should not be."""
        plain = [guard.name for guard in self.spec.guard if not (guard.ratio or guard.name in self.kinds)]
        return [name for name in plain if name in self.summed and not self.spec.may_be_average(name)]

    @property
    def _averaged(self) -> list[int]:
        """The columns of which a unit has the mean."""
        spec = self.spec
        return [
            i for i, name in enumerate(self.summed) if spec.may_be_average(name) and name not in spec.sizes
        ]

    def _times(self, part: Table) -> tuple[Floats, Floats]:
        """Of the units' entries, and of the events. With none, all the events come after."""
        if self.units.clock is None or not self.when:
            entry = self.units.keys["entry"].to_numpy()
            return entry, np.full(len(part), entry.max())
        return _on_one_clock(self.units.clock, _clock(part, self.when))

    def _amounts(self, part: Table, name: str) -> Floats:
        if name in self.kinds:
            column = self.kinds[name]
            of_kind = part.text(column).cast(pl.String).eq_missing(name).to_numpy() if column else True
            return np.ones(len(part)) * of_kind
        x = part.numbers(name)
        part.notes.extend(
            noted(f"{{n}} event{{s}} with no {part.find(name)} add{{verb}} nothing", np.isnan(x).sum())
        )
        return x
