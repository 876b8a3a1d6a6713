"""From any table of an experiment to its cells: settle its layout, add up each part, ask, and arrange."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError
from bide._findings import tallied
from bide._jit import Record
from bide.options.experiment import ExperimentSpec
from bide.prepare.arms import Arms, arms_of, without_notes
from bide.prepare.blanks import check_blanks
from bide.prepare.cells import Cells, Experiments, entry_type
from bide.prepare.covariates import adjust
from bide.prepare.cumulative import ask_if_cumulative, check_cumulative
from bide.prepare.numbers import MISSING, Moments, amounts
from bide.prepare.questions import (
    check_guards,
    check_repeats,
    check_shares,
    drawn,
    early,
    layout_of,
    roles_of,
    share_drawn,
    suspects,
)
from bide.prepare.reducing import ROW, Layout, collected, ids_of, keyed, summed, summed_units, with_numbers
from bide.prepare.selecting import select
from bide.prepare.source import Source
from bide.prepare.stacked import check_experiments, check_stacked
from bide.stopping.experiment.rows import CELL
from bide.tables import Reading, Table
from bide.tables.cells import hashed, plain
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
            source = _selected(part, spec, False)
        except NoRows:
            return part.height, None
        return part.height, work(layout, source)

    parts = [(table.height, work(layout, first)), *table.later(on_part, record)]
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
    names = [*spec.by, *filter(None, [spec.arm]), *spare]
    extra = pl.DataFrame({table.find(name): sample.table.cells(name) for name in names}), table.notes
    if not spec.unit_column:
        return summed(rows, layout, least, len(table)), extra
    arm = {"arm": table.text(spec.arm).cast(pl.String).cast(pl.Categorical)} if spec.arm else {}
    return collected(rows.with_columns(unit=ids_of(table, spec.unit_column), **arm), len(table)), extra


def _ask(source: Source, spec: ExperimentSpec, sample: pl.DataFrame, share: float) -> None:
    """Users who come back look like stacked series, so the question of units is asked before that one."""
    table, columns = source.table, {cells.name: plain(cells) for cells in sample}
    explained = check_repeats(source, spec, columns, share)
    if not (spec.pooled or source.summed):
        spare = [name for name in source.spare if name not in explained]
        check_stacked(source, spare)
        if suspected := {name: cells for name, cells in columns.items() if name in spare}:
            series = hashed(*(columns[table.find(name)] for name in (*spec.by, str(spec.arm))))
            check_experiments(source, series, suspected)
    check_blanks(source)
    if spec.cumulative is None and not (table.earlier or spec.unit_column or spec.events):
        ask_if_cumulative(source, spec)


def _placed(layout: Layout, source: Source) -> tuple[pl.DataFrame, None]:
    """Each row, with the first of those that its "sum" holds."""
    rows = keyed(source, layout).select("row", sum=ROW.min().over(layout.cell), stamp=source.times.shown)
    return rows.collect(), None


# From the sums of a table's rows to its groups' cells, in time order.


def arranged(sums: pl.DataFrame, layout: Layout, first: Source, stored: pl.DataFrame | None) -> Experiments:
    """`first` is the table's first part, which has its names, its clock and its notes."""
    spec, table, clock, sums = layout.spec, first.table, first.times, _in_cells(sums, layout)
    # The sums' keys are grouped as any table's are.
    names = dict(zip(dict.fromkeys(map(table.find, spec.by)), layout.keys, strict=True))
    keys = replace(table, height=sums.height, fetch=lambda name: sums[names.get(name, "arm")])
    keys = replace(keys, places=lambda row: table.places(sums["first"][row]))
    source = replace(first, table=keys, times=clock.at(sums["earliest"].to_numpy()))
    arms = arms_of(source, spec, layout.paired, stored)
    cells = _cells(sums.with_columns(arm=arms.of_row)[arms.groups.order], arms, layout, first)
    if layout.segments and not layout.dated:
        table.notes.append(f"compared the arms within each {' and '.join(layout.segments)}")
    findings = tallied(table.notes)
    missing = sum(note.rows for note in findings if note.text == MISSING)
    keys.notes[:] = [note for note in findings if note.text != MISSING]
    span = clock.at(np.r_[cells.entries["earliest"].min(), cells.entries["latest"].max()])
    periods = clock.at(sums["period"].to_numpy()) if layout.dated else source.times
    source = replace(source, times=periods, summed=first.summed or int(sums["rows"].sum()))
    flag = "--unit" if spec.unit_column else "--covariate"
    return Experiments(
        keys=arms.groups.keys,
        cells=cells,
        shape=replace(layout.shape, arms=tuple(arms.names), control=arms.control, end=span.values[1]),
        time_names=first.time_names,
        source=table.source,
        place=table.place,
        findings=findings,
        read=source.describe(" and ".join(map(table.find, spec.totals)) or "events", missing, span),
        reading=table.record(clock),
        whole_history=f"With {flag}, new rows change what old ones mean" * bool(spec.about_units),
        as_given=not (first.summed or table.reshaped),
        placed=lambda: sums.select("first", sum="row").drop_nulls(),
    )


def _in_cells(sums: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """With the sums of one cell together, under the number of its "first" row and its "earliest" time."""
    cell = [pl.col(name).cast(pl.String).str.strip_chars() if name == "arm" else name for name in layout.cell]
    # Each undated segment stands as a period, so that the arms are compared within it.
    place = ROW.min().over(*layout.keys, "segment") if layout.segments else ROW
    time = (pl.col("period") if layout.dated else place).cast(pl.Float64)
    sums = sums if layout.by_day else sums.with_columns(earliest=time, latest=time)
    if layout.single and not layout.spec.unit_column:  # windows of one row each would only cost memory
        return sums.with_columns(first=ROW).sort("first")
    sums = sums.with_columns(first=ROW.min().over(cell), earliest=pl.col("earliest").min().over(cell))
    return sums.sort("first", "row", *layout.levels)


def _cells(sums: pl.DataFrame, arms: Arms, layout: Layout, first: Source) -> Cells:
    """`sums` are by position in the arms' groups."""
    spec, groups, shape = layout.spec, arms.groups, layout.shape
    sums = sums.with_columns(owner=groups.owners, treated=pl.col("arm") != arms.control_at)
    runs = np.flatnonzero(np.diff(sums.select("owner", "first").to_numpy(), axis=0, prepend=-1).any(axis=1))
    moments = [[Moments.of(sums, amount) for amount in measure] for measure in amounts(spec)]
    if layout.covariates:  # the totals as they were read then follow the guards'
        moments = [[Moments.of(sums, amounts(spec)[0][0], layout.lines)], *moments[1:], moments[0]]
        compared = sums.with_columns(pl.col("period") * (layout.by_day or not shape.scattered))
        first.table.notes.append(adjust(moments[0][0], compared, layout.covariates, groups.starts))
    entries = np.zeros(len(runs), entry_type(len(moments), 2 if layout.paired else len(moments[0])))
    _describe(entries, sums, runs, layout)
    cells = np.stack([np.stack([own.cells(runs) for own in measure], axis=-1) for measure in moments], axis=1)
    for name, measure in product(("squares", "jump"), range(len(moments))):  # only single rows have these
        if (given := sums.select(pl.selectors.starts_with(f"{name} {measure} "))).width:
            cells[name][:, measure] = given.to_numpy()
    if spec.measure.timed:
        cells["squares"] = cells["total"] ** 2
    if layout.paired:
        cells = _sides(cells, sums.select("owner", "treated")[runs], None if spec.arm else arms.variant)
    entries["sums"] = cells
    return Cells(entries, np.searchsorted(runs, groups.starts), arms.experiment, arms.variant)


def _describe(entries: Record, sums: pl.DataFrame, runs: Ints, layout: Layout) -> None:
    """Fill in all but the sums. Without dates, a group counts rows, or each arm summaries."""
    spec, shape, time = layout.spec, layout.shape, pl.col("period")
    if not layout.dated:
        counted = pl.col("rows").cum_sum().over("owner", *["arm"] * bool(spec.sizes))
        sums = sums.with_columns(
            counted=pl.col("earliest").rank("dense").over("owner") if layout.segments else counted
        )
        time = pl.col("counted").cum_max().over("owner") - 1.0
    sums = sums.with_columns(time=time)
    if spec.unit_column:
        until = pl.col("until").fill_null(pl.col("period")).cum_max().over("owner")
        sums = sums.with_columns(pending=until > pl.col("period"))
    for name in {*sums.columns} & {"time", "earliest", "latest", "first", "arm", "segment", "pending"}:
        entries[name] = np.maximum.reduceat(sums[name].to_numpy(), runs)
    entries["rows"] = np.add.reduceat(sums["rows"].to_numpy(), runs)
    scattered = shape.scattered and not layout.by_day
    entries["period"] = np.floor(entries["time"]) * bool(spec.events) if scattered else entries["time"]


def _sides(cells: Record, about: pl.DataFrame, variant: np.ndarray | None) -> Record:
    """Cells by measure and arm, as the control's and the variant's. Each has one arm, or else all."""
    if variant is not None:
        return np.stack([cells[:, :, 0], cells[np.arange(len(cells)), :, variant[about["owner"]]]], axis=-1)
    sides = np.full((*cells.shape[:2], 2), np.nan, CELL)
    sides[np.arange(len(cells)), :, about["treated"].cast(pl.Int8)] = cells[:, :, 0]
    return sides
