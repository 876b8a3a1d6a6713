"""From any table of an experiment to its cells: settle its layout, add up each part, ask, and arrange."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from bide._errors import DataError
from bide._findings import Finding, tallied
from bide.options.experiment import ExperimentSpec
from bide.prepare.arms import without_notes
from bide.prepare.arranging import arranged
from bide.prepare.cells import Experiments, Shape
from bide.prepare.cumulative import ask_if_cumulative, check_cumulative
from bide.prepare.guards import check_guards
from bide.prepare.numbers import MISSING
from bide.prepare.questions import check_blanks, drawn, early, layout_of, roles_of, share_drawn
from bide.prepare.reducing import ROW, Layout, collected, keyed, moved, summed, with_numbers
from bide.prepare.repeats import check_repeats, suspects
from bide.prepare.segments import check_shares
from bide.prepare.source import Source, select
from bide.prepare.stacked import check_experiments, check_stacked
from bide.prepare.units import ids_of, summed_units
from bide.tables import Table
from bide.tables.totals import without_totals
from bide.tables.where import NoRows

R = TypeVar("R")
# These mean the same in any part of a table. Whether 03/04 is in March takes the whole column to tell.
_PLAIN_TIMES = ("year-first", "number", "unix", "digits", "rows")
_PARTS = 10  # that a table of several is taken to have, in sizing its sample


class _Reduced(NamedTuple):
    """A part's `sums`, or its rows if they are yet to be added up by unit, and a random `sample` of them."""

    sums: pl.DataFrame
    sample: pl.DataFrame
    notes: list[Finding | str]


class _Added(NamedTuple):
    """All the parts, reduced. Questions are `asked` of some first rows, and of a `share` of them all."""

    first: Source
    layout: Layout
    reduced: _Reduced
    asked: Source
    share: float


def prepare(table: Table, spec: ExperimentSpec, stored: pl.DataFrame | None, paired: bool) -> Experiments:
    """`stored` has the keys of the groups in saved state, if there is any to be kept.

    With `paired`, there is a group for each variant and its control. Otherwise each holds all its arms.
    """
    table, saving = table.in_parts(), stored is not None
    if table.whole is None:
        return _prepared(_added_up(table, spec, saving, paired), stored, paired)
    try:
        added = _added_up(table, spec, saving, paired)
    except (NoRows, DataError) as error:
        # A part may lack what the whole has: the rows that a total sums up, or what shows a file's layout.
        if (whole := table.whole()) is None:
            raise DataError(
                f"{str(error) or 'Its first rows all fail --where.'} Run it without Dask.",
                getattr(error, "choices", ()),
            ) from None
        added = _added_up(whole.recalling(table.earlier), spec, saving, paired)
    return _prepared(added, stored, paired)


def _added_up(table: Table, spec: ExperimentSpec, saving: bool, paired: bool) -> _Added:
    alone = table.rest is None
    if not alone and spec.sum_per:
        raise DataError("--sum-per needs all the table's rows at once.")
    first = _selected(replace(table, partial=table.partial or not alone), spec, alone)
    first = replace(first, table=replace(first.table, partial=table.partial))
    if not (alone or first.times.format in _PLAIN_TIMES):
        raise DataError("Dates that do not start with the year can only be read all at once.")
    opening, share = early(first), share_drawn(len(table) * (1 if alone else _PARTS))
    layout = layout_of(opening, spec, saving, paired)
    parts = _each(first, spec, partial(_reduced, layout, suspects(first), share))
    sums = pl.concat([moved(part.sums, layout, offset) for offset, part in parts], how="vertical_relaxed")
    sample = pl.concat([part.sample for _, part in parts], how="vertical_relaxed")
    # Users show what they are in a few of their rows. Periods may each be of another series.
    asked = opening if spec.unit_column or sums["count"].to_numpy().max() > 1 else first
    return _Added(
        first,
        layout,
        _Reduced(sums, sample, [note for _, part in parts for note in part.notes]),
        asked,
        share,
    )


def _each(first: Source, spec: ExperimentSpec, work: Callable[[Source], R]) -> list[tuple[int, R]]:
    """The results on the parts that have rows, each with the number of its first. All are read as the `first`."""
    table, times = first.table, first.times
    record = table.record(times) | {"instants": times.local is not None}
    record.pop("lone", None)
    found = [
        (table.height, work(first)),
        *(table.rest(partial(_on_part, spec, record, work)) if table.rest else ()),
    ]
    offsets = np.cumsum([0, *(height for height, _ in found)]).tolist()
    return [(offset, own) for offset, (_, own) in zip(offsets, found, strict=False) if own is not None]


def _selected(table: Table, spec: ExperimentSpec, whole: bool) -> Source:
    if not table.reshaped:
        data = without_totals(table, (*spec.by, *spec.time), spec.where)
        if not (whole or data is table):
            raise DataError(f"{table.source} has totals, and it takes all its rows to find them.")
        table = without_notes(data, spec)
    source = select(table, spec, spec.events or spec.time, roles_of(spec))
    return replace(source, roles=source.roles._replace(averages=())) if source.summed else source


def _on_part(spec: ExperimentSpec, record: dict[str, Any], work: Callable[[Source], R], part: Table) -> Any:
    try:
        return part.height, work(_selected(replace(part.recalling(record), partial=True), spec, False))
    except NoRows:
        return part.height, None


def _reduced(layout: Layout, spare: list[str], share: float, source: Source) -> _Reduced:
    spec, table = layout.spec, source.table
    rows, least = with_numbers(source, layout)
    sample = source.at(drawn(len(table), share))
    if np.isnan([*least.values()]).any():
        check_blanks(sample, spec)
    names = dict.fromkeys([*map(table.find, (*spec.by, *filter(None, [spec.arm]))), *spare])
    cells = pl.DataFrame([sample.table.cells(name).alias(name) for name in names])
    if not spec.unit_column:
        return _Reduced(summed(rows, layout, least, len(table)), cells, table.notes)
    arm = {"arm": table.text(spec.arm).cast(pl.String).cast(pl.Categorical)} if spec.arm else {}
    rows = rows.with_columns(unit=ids_of(table, spec.unit_column), **arm)
    return _Reduced(collected(rows, len(table)), cells, table.notes)


def _prepared(added: _Added, stored: pl.DataFrame | None, paired: bool) -> Experiments:
    first, layout, (sums, sample, notes), asked, share = added
    spec, table = layout.spec, first.table
    place = replace(table, kept=None).place
    if not first.summed:
        _ask(asked, spec, sample, share)
    check_blanks(asked, spec)
    if spec.cumulative is None and not (table.earlier or spec.unit_column or spec.events):
        ask_if_cumulative(asked, spec)
    if spec.unit_column:
        sums, on_units = summed_units(sums, layout, table, place)
        notes += on_units
    else:
        sums = sums.with_columns(rows="count")
    if layout.segments and not layout.dated:
        notes.append(f"compared the arms within each {' and '.join(layout.segments)}")
    found = arranged(sums, layout, replace(first, table=replace(table, kept=None)), stored, paired)
    findings = tallied([*notes, *found.notes])
    missing = sum(note.rows for note in findings if note.text == MISSING)
    findings = [note for note in findings if note.text != MISSING]
    what = " and ".join(map(table.find, spec.totals)) or "events"
    source = replace(found.source, summed=first.summed or int(sums["rows"].sum()))
    source.table.notes[:] = findings
    span = first.times.at(np.r_[found.cells.entries["earliest"].min(), found.cells.entries["latest"].max()])
    shape = Shape(
        first.times,
        spec.measure,
        spec.sized,
        numbered=not layout.dated,
        scattered=layout.scattered,
        by_unit=bool(spec.unit_column),
        adjusted=bool(spec.covariate),
        arms=tuple(found.arms),
        control=found.control,
        end=span.values[1],
    )
    flag = "--unit" if spec.unit_column else "--covariate"
    data = Experiments(
        found.keys,
        found.cells,
        shape,
        first.time_names,
        table.source,
        place,
        findings,
        source.describe(what, missing, span),
        table.record(first.times),
        f"With {flag}, new rows change what old ones mean" * bool(spec.about_units),
        not (first.summed or table.reshaped),
        partial(_rows, first, layout, found.firsts),
    )
    if layout.segments and layout.dated and paired:
        check_shares(data, layout.segments, found.source.groups.keys.columns)
    if spec.cumulative and spec.sizes:
        check_cumulative(data)
    check_guards(table, spec, found.cells)
    return data


def _ask(source: Source, spec: ExperimentSpec, sample: pl.DataFrame, share: float) -> None:
    """Users who come back look like stacked series, so the question of units is asked before that one."""
    explained = check_repeats(source, spec, sample, share)
    if not spec.pooled:
        spare = [name for name in source.spare if name not in explained]
        check_stacked(source.table, source.groups, source.times, source.roles, spare)
        check_experiments(source.table, source.groups.keys.columns, sample.drop(explained), spare)


def _rows(first: Source, layout: Layout, firsts: pl.DataFrame) -> pl.DataFrame:
    """`firsts` has the first "row" of each sum, and the "first" of its cell."""
    parts = [
        moved(rows, layout, offset) for offset, rows in _each(first, layout.spec, partial(_placed, layout))
    ]
    rows = pl.concat(parts, how="vertical_relaxed")
    return rows.with_columns(pl.col("first").replace_strict(firsts["row"], firsts["first"]))


def _placed(layout: Layout, source: Source) -> pl.DataFrame:
    """Each row, with the first of those that its sum holds."""
    rows = keyed(source, layout)
    return rows.select("row", first=ROW.min().over(layout.cell), stamp=source.times.stamps).collect()
