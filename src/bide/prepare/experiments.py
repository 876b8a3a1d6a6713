"""From any table of an experiment to its cells: settle its layout, add up each part, ask, and arrange."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from bide._errors import DataError
from bide.options.experiment import ExperimentSpec
from bide.prepare.arms import without_notes
from bide.prepare.arranging import arranged
from bide.prepare.cells import Experiments
from bide.prepare.cumulative import ask_if_cumulative, check_cumulative
from bide.prepare.guards import check_guards
from bide.prepare.questions import check_blanks, drawn, early, layout_of, roles_of, share_drawn
from bide.prepare.reducing import ROW, Layout, collected, keyed, summed, with_numbers
from bide.prepare.repeats import check_repeats, suspects
from bide.prepare.segments import check_shares
from bide.prepare.source import Source, select
from bide.prepare.stacked import check_experiments, check_stacked
from bide.prepare.units import ids_of, summed_units
from bide.tables import Reading, Table
from bide.tables.totals import without_totals
from bide.tables.where import NoRows

R = TypeVar("R")
# These mean the same in any part of a table. Whether 03/04 is in March takes the whole column to tell.
_PLAIN_TIMES = ("year-first", "number", "unix", "digits", "rows")
_PARTS = 5  # that a table of several is taken to have, in sizing its sample


def prepare(table: Table, spec: ExperimentSpec, stored: pl.DataFrame | None, paired: bool) -> Experiments:
    """`stored` has the keys of the groups in saved state, if there is any to be kept.

    With `paired`, there is a group for each variant and its control. Otherwise each holds all its arms.
    """
    table = table.in_parts()
    try:
        return _prepared(table, spec, stored, paired)
    except DataError as error:
        # A part may lack what the whole has: the rows that a total sums up, or what shows how to read it.
        asked = {name for choice in error.choices for name in choice.options} - vars(Reading()).keys()
        if asked or not (whole := table.whole and table.whole()):
            raise
    return _prepared(whole.recalling(table.earlier), spec, stored, paired)


def _prepared(table: Table, spec: ExperimentSpec, stored: pl.DataFrame | None, paired: bool) -> Experiments:
    first = _selected(table, spec, table.rest is None)
    opening, share = early(first), share_drawn(len(table) * (_PARTS if table.rest else 1))
    layout = layout_of(opening, spec, stored is not None, paired)
    sums, extras = _each(first, layout, partial(_reduced, suspects(first), share))
    # Users show what they are in a few of their rows. Periods may each be of another series.
    asked = opening if spec.unit_column or sums["count"].to_numpy().max() > 1 else first
    _ask(asked, spec, pl.concat([sample for sample, _ in extras], how="vertical_relaxed"), share)
    # From here on, rows go by their numbers in the whole table.
    table = replace(first.table, kept=None, notes=[note for _, notes in extras for note in notes])
    sums = summed_units(sums, layout, table) if spec.unit_column else sums.with_columns(rows="count")
    data = arranged(sums, layout, replace(first, table=table), stored)
    if layout.segments and layout.dated:
        check_shares(data, layout.segments, list(map(table.find, spec.by)))
    if spec.cumulative:
        check_cumulative(data, spec.pooled and layout.dated)
    check_guards(table, spec, data.cells)
    return replace(data, placed=lambda: _each(first, layout, _placed)[0].join(data.placed(), "sum"))


def _selected(table: Table, spec: ExperimentSpec, whole: bool) -> Source:
    """A part of a table refuses whatever takes the `whole` of it."""
    data = table if table.reshaped else without_totals(table, (*spec.by, *spec.time), spec.where)
    if whole or (data is table and not spec.sum_per):
        source = select(without_notes(data, spec), spec, spec.events or spec.time, roles_of(spec))
        if whole or source.times.format in _PLAIN_TIMES:
            return source
    raise DataError(
        f"{table.source} cannot be added up part by part under --sum-per, with rows of totals, or with "
        "dates that do not start with the year. Run it without Dask."
    )


def _each(first: Source, layout: Layout, work: Callable[..., tuple[pl.DataFrame, R]]) -> tuple[Any, list[R]]:
    """Work on each part, read as the `first` was. Gives its frames as one, and what else it gave."""
    table, spec = first.table, layout.spec
    record = table.record(first.times) | {"instants": first.times.local is not None}
    record.pop("lone", None)

    def on_part(part: Table) -> tuple[int, Any]:
        try:
            source = _selected(replace(part.recalling(record), partial=True), spec, False)
        except NoRows:
            return part.height, None
        return part.height, work(layout, source)

    parts = [(table.height, work(layout, first)), *(table.rest(on_part) if table.rest else ())]
    offsets = np.cumsum([0, *(height for height, _ in parts)]).tolist()
    done = [(offset, *own) for offset, (_, own) in zip(offsets, parts, strict=False) if own]
    numbers = pl.selectors.by_name("row", "sum", "own", *["period"] * (not layout.dated), require_all=False)
    frames = [frame.with_columns(numbers.as_expr() + offset) for offset, frame, _ in done]
    return pl.concat(frames, how="vertical_relaxed"), [extra for *_, extra in done]


def _reduced(spare: list[str], share: float, layout: Layout, source: Source) -> tuple[pl.DataFrame, Any]:
    """A part's sums, or its rows if they are yet to be added up by unit; with a sample, and its notes."""
    spec, table = layout.spec, source.table
    rows, least = with_numbers(source, layout)
    sample = source.at(drawn(len(table), share))
    if np.isnan([*least.values()]).any():
        check_blanks(sample)
    names = dict.fromkeys([*map(table.find, (*spec.by, *filter(None, [spec.arm]))), *spare])
    extra = pl.DataFrame([sample.table.cells(name).alias(name) for name in names]), table.notes
    if not spec.unit_column:
        return summed(rows, layout, least, len(table)), extra
    arm = {"arm": table.text(spec.arm).cast(pl.String).cast(pl.Categorical)} if spec.arm else {}
    return collected(rows.with_columns(unit=ids_of(table, spec.unit_column), **arm), len(table)), extra


def _ask(source: Source, spec: ExperimentSpec, sample: pl.DataFrame, share: float) -> None:
    """Users who come back look like stacked series, so the question of units is asked before that one."""
    table, explained = source.table, check_repeats(source, spec, sample, share)
    if not (spec.pooled or source.summed):
        spare = [name for name in source.spare if name not in explained]
        check_stacked(table, source.groups, source.times, source.roles, spare)
        check_experiments(table, source.groups.keys.columns, sample.drop(explained), spare)
    check_blanks(source)
    if spec.cumulative is None and not (table.earlier or spec.unit_column or spec.events):
        ask_if_cumulative(source, spec)


def _placed(layout: Layout, source: Source) -> tuple[pl.DataFrame, None]:
    """Each row, with the first of those that its "sum" holds."""
    rows = keyed(source, layout).select("row", sum=ROW.min().over(layout.cell), stamp=source.times.stamps)
    return rows.collect(), None
