"""--outcomes: from who was assigned, and a table of what happened, to one row for each unit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._errors import Choice, DataError, ModelError
from bide._findings import noted, tallied
from bide._text import listed
from bide.options.experiment import ExperimentSpec
from bide.prepare.assigned import units_of
from bide.prepare.cells import FollowUp
from bide.prepare.covariates import BEFORE
from bide.prepare.events import EVENTS, ROUNDING, EventReader, Tally, end_of, kind_column
from bide.tables import Table
from bide.tables.guess import guess_time, guess_value, has_amounts, id_columns
from bide.tables.where import column_of, where


class Joined(NamedTuple):
    """A row for each unit, and the `spec` that reads it.

    Attributes:
        guessed: The user's options that were left out.
    """

    table: Table
    spec: ExperimentSpec
    guessed: dict[str, Any]
    follow_up: FollowUp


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
    summed = [name for name in measures if events.has(name) or not assigned.has(name)]
    kept = [*filter(None, [spec.arm]), *spec.by, *entry, *spec.covariate, *(measures.keys() - summed)]
    own = [text for text in spec.where if assigned.has(column_of(text))]
    assigned = where(_whole(assigned, [unit, *kept, *map(column_of, own)]), own)
    units = units_of(assigned, events, spec, entry)

    kinds = {name: kind_column(events, name) for name in summed if not events.has(name)}
    on_events = [text for text in spec.where if text not in own]
    reader = EventReader(units, spec, when * bool(entry), summed, kinds, on_events)
    window = units.clock.span(spec.window) if spec.window and units.clock else 0.0
    end = math.nan if window else end_of(_each(events, reader.extent), units, window)[0]
    tallies: list[Tally] = _each(events, lambda part: reader.tally(part, window or math.inf, end))
    totals, entered = reader.totals(tallies, events), units.keys["entry"].to_numpy()
    end, on_end = end_of([tally.extent for tally in tallies], units, window)
    if not (ripe := entered + window <= end + ROUNDING).any():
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
    firsts = assigned.at(units.rows.filter(ripe))
    columns = {firsts.find(name): firsts.cells(name) for name in kept}
    columns |= {name: pl.Series(totals[name][ripe]) for name in (*summed, *adjusted)}
    table = firsts.remade(list(columns), len(firsts), columns.__getitem__, firsts.line).without_codes()
    source = f"{assigned.source} joined to {events.source}"
    table = replace(table, source=source, notes=notes, reshaped=True, from_1904=firsts.from_1904)
    spec = spec.changed(outcomes=None, window=None, unit="none", where=(), cumulative=False)  # all done here
    spec = spec.changed(covariate=(*spec.covariate, *adjusted), blank=spec.blank or "skip")
    at_once = np.ptp(entered) < 1  # a day, or one step of a clock of numbers
    return Joined(table, spec, guessed, FollowUp(end, window, (window or end - entered.min()) * at_once))


def _each(table: Table, work: Callable[[Table], Any]) -> list[Any]:
    """On each part of a table. The later ones are read as the first was."""
    return [work(table), *table.later(lambda part: work(replace(part, source=table.source)), table.learnt)]


def _whole(table: Table, names: Sequence[str]) -> Table:
    """These columns of all its parts."""
    if table.rest is None:
        return table
    names = list(dict.fromkeys(map(table.find, names)))
    parts = _each(table, lambda part: pl.DataFrame({name: part.cells(name) for name in names}))
    frame = pl.concat(parts, how="vertical_relaxed")
    return table.remade(names, frame.height, frame.get_column, table.places)


def _time_columns(assigned: Table, events: Table, spec: ExperimentSpec) -> tuple[list[str], list[str]]:
    """Of each table. --time may name those of either."""
    named = [name for name in spec.time if name != "none"]
    for name in named:
        (events if events.has(name) else assigned).find(name)
    others = [str(spec.unit_column), *spec.by, *spec.covariate]
    found: list[list[str]] = []
    for table in (assigned, events):
        own = [table.find(name) for name in named if table.has(name)]
        try:
            found.append(own or guess_time(table, [table.find(name) for name in others if table.has(name)]))
        except DataError as error:
            choices = [Choice(x.label, {"time": [*named, x.options["time"]]}) for x in error.choices]
            raise DataError(f"{error} It may name one of each table, as a,b.", choices) from None
    return found[0], found[1]


def _measure(events: Table, spec: ExperimentSpec, when: list[str]) -> dict[str, str]:
    """If none was named: the events' one column of amounts, or else their number."""
    if spec.totals:
        return {}
    named = (str(spec.unit_column), *spec.by, *spec.guarded, *spec.guard_sizes, *map(column_of, spec.where))
    taken = [*when, *id_columns(events), *(events.find(name) for name in named if events.has(name))]
    return {"value": guess_value(events, taken)} if has_amounts(events, taken) else {"counts": EVENTS}
