"""From the sums of a table's rows to its groups' cells, in time order."""

from dataclasses import replace

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._findings import tallied
from bide._jit import Record
from bide.prepare.arms import Arms, arms_of
from bide.prepare.cells import Cells, Experiments, entry_type
from bide.prepare.covariates import adjust
from bide.prepare.numbers import MISSING, Moments, amounts
from bide.prepare.reducing import ROW, Layout
from bide.prepare.source import Source
from bide.stopping.experiment.rows import CELL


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
    for name in ("squares", "jump"):  # only single rows have these
        if (given := sums.select(pl.selectors.starts_with(f"{name} "))).width:
            cells[name][:, 0] = given.to_numpy()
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
