"""What happened: each part of a table of events, added up by unit, and up to when it is complete."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError
from bide._findings import Finding, noted
from bide._text import folded, nearest, quoted, some
from bide.options.experiment import ExperimentSpec
from bide.prepare.assigned import Units, as_numbers, as_text, clock_of, on_one_clock
from bide.prepare.covariates import BEFORE
from bide.prepare.reducing import collected
from bide.tables import Table
from bide.tables.where import NoRows, column_of, where

EVENTS = "events"  # stands for their number, as does the name of their file
_STRAYS, _MANY = 3, 100  # times that may be mistyped, among so many events or more
# Events that fall silent for a third of a window, and for twenty of their usual gaps, were exported earlier.
_QUIET_SHARE, _QUIET_GAPS = 3, 20
ROUNDING = 1e-11  # of a day: more than the error in a time, and less than a microsecond


class Extent(NamedTuple):
    """How many `rows` one part of the events has, and the few `latest` of their times."""

    rows: int
    latest: Floats

    @classmethod
    def of(cls, times: Floats) -> "Extent":
        return cls(len(times), pl.Series(times).top_k(_STRAYS + 1).to_numpy())


class Tally(NamedTuple):
    """What one part of the events adds to each "place" among the units."""

    sums: pl.DataFrame
    extent: Extent
    notes: Sequence[Finding | str]


def end_of(extents: list[Extent], units: Units, window: float) -> tuple[float, list[Finding | str]]:
    """Up to when outcomes are known, with any note on that. As a rule, the last time in either table."""
    first, rows = float(units.keys["entry"].to_numpy().min()), sum(extent.rows for extent in extents)
    if not rows:
        raise DataError("No event's time meets the --where conditions.")
    latest = np.sort(np.concatenate([extent.latest for extent in extents]))[-_STRAYS - 1 :]
    # A mistyped date would close every window. It is known by a gap longer than all the test before it.
    leaps = np.flatnonzero(np.diff(latest) > np.maximum(np.maximum(latest[:-1], units.last) - first, window))
    strays = len(latest) - 1 - leaps[0] if len(leaps) and rows >= _MANY else 0
    notes = noted("took {n} far later time{s} for no sign of the data's end", strays)
    last = float(latest[-1 - strays])
    quiet = units.last - last
    if units.clock and quiet > max(window / _QUIET_SHARE, _QUIET_GAPS * (last - first) / rows, 1.0):
        return last, [*notes, f"the events end {units.clock.describe(quiet)} before the assignments do"]
    return max(last, units.last), [*notes]


def kind_column(events: Table, name: str) -> str | None:
    """For a name that is no column: the one in which it names a kind of event, or None for all events."""
    if folded(name) in map(folded, (EVENTS, PurePath(events.source).stem, events.source.partition(".")[0])):
        return None
    for column in dict.fromkeys(events.names):
        cells = events.cells(column)
        if cells.dtype == pl.String and name in cells:
            return column
    raise DataError(
        f"Neither table has a column {quoted(name)}, and no event is of that kind. "
        f"{nearest(name, events.names)} To count all the events, call them {quoted(EVENTS)}."
    )


@dataclass(frozen=True, eq=False)
class EventReader:
    """Adds up the `summed` columns of the events that meet the `conditions`. `when` names their times.

    Attributes:
        kinds: The `kind_column` of each name that counts events.
    """

    units: Units
    spec: ExperimentSpec
    when: list[str]
    summed: list[str]
    kinds: dict[str, str | None]
    conditions: list[str]

    def extent(self, part: Table, time: Floats | None = None) -> Extent:
        """A condition on the events' times ends the record, as cutting the file there would."""
        time = self._times(part)[1] if time is None else time
        timed = [text for text in self.conditions if part.find(column_of(text)) in self.when]
        try:
            kept = where(replace(part, partial=part.partial or bool(part.rest)), timed).kept
        except NoRows:
            return Extent(0, time[:0])
        return Extent.of(time if kept is None else time[kept])

    def tally(self, part: Table, window: float, end: float) -> Tally:
        """With no `window`, a unit is followed to the `end`."""
        (entry, time), keys = self._times(part), self.units.keys
        extent = self.extent(part, time)
        part = replace(part, notes=[*part.notes], partial=part.partial or bool(part.rest))
        try:
            part = where(part, self.conditions)
        except NoRows:
            left = noted(f"left out {{n}} rows that fail {some(self.conditions)}", len(part))
            return Tally(pl.DataFrame(), extent, left)
        ids = part.text(str(self.spec.unit_column))
        ids = as_numbers(ids) if keys["unit"].dtype.is_integer() else as_text(ids)
        on = {"unit": ids.str.to_lowercase() if self.units.caseless else ids}
        on |= {name: as_text(part.text(name[3:])) for name in keys.columns if name.startswith("by ")}
        amounts = {f"sum {name}": self._amounts(part, name) for name in self.summed}
        time = time if part.kept is None else time[part.kept]
        rows = pl.LazyFrame(on | amounts | {"time": time}, nan_to_null=True)
        lag = pl.col("time") - pl.col("entry") + ROUNDING
        reach = window if window < math.inf else end - pl.col("entry")
        after, before = (lag >= 0) & (lag < window), (lag < 0) & (lag >= -reach)
        sums = {"rows": pl.len(), "early": (lag < 0).sum(), "counted": after.sum()}
        for name in amounts:
            sums[name] = pl.when(after).then(name).sum()
        for name in filter(self._is_averaged, self.summed):
            sums[f"known {name}"] = pl.when(after).then(f"sum {name}").count()
        sums |= {"before": pl.when(before).then(f"sum {self.summed[0]}").sum()} if amounts else {}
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
        return Tally(found, extent, [*notes, *part.notes])

    def totals(self, tallies: list[Tally], events: Table) -> dict[str, Floats]:
        """By unit, under the names that the user gave."""
        spec, sums = self.spec, pl.concat([tally.sums for tally in tallies], how="diagonal_relaxed")
        if sums.is_empty():
            raise DataError(
                f"No row of {events.source}{' that meets --where' * bool(self.conditions)} is of an assigned "
                f"unit. Check that {quoted(spec.unit_column)} holds the same ids in both tables."
            )

        def total(name: str) -> Floats:
            return np.bincount(sums["place"], sums[name], len(self.units.rows)).astype(float)

        totals = {name: total(f"sum {name}") for name in self.summed}
        for name in filter(self._is_averaged, self.summed):
            known = total(f"known {name}")
            totals[name] /= np.where(known > 0, known, np.nan)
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

    def _is_averaged(self, name: str) -> bool:
        """Whether a unit has the mean of this column."""
        return self.spec.may_be_average(name) and name not in self.spec.sizes

    def _times(self, part: Table) -> tuple[Floats, Floats]:
        """Of the units' entries, and of the events. With none, all the events come after."""
        if self.units.clock is None or not self.when:
            entry = self.units.keys["entry"].to_numpy()
            return entry, np.full(len(part), entry.max())
        return on_one_clock(self.units.clock, clock_of(part, self.when))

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
