"""From the sums of a table's rows to its groups' cells, in time order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._jit import Record
from bide.prepare.arms import Variants, by_variant, control_of, named
from bide.prepare.cells import Cells, entry_type
from bide.prepare.covariates import adjust
from bide.prepare.groups import Groups
from bide.prepare.keys import places_among
from bide.prepare.moments import Moments
from bide.prepare.numbers import amounts
from bide.prepare.reducing import ROW, Layout
from bide.prepare.source import Source
from bide.stopping.experiment.rows import CELL


class Arranged(NamedTuple):
    """The `cells` of each of the `keys`.

    Attributes:
        source: The sums, as a table.
        firsts: The first "row" of each sum, and the "first" of its cell.
    """

    keys: pl.DataFrame
    cells: Cells
    arms: list[str]
    control: str | None
    source: Source
    firsts: pl.DataFrame
    notes: list[str]


def arranged(
    sums: pl.DataFrame, layout: Layout, first: Source, stored: pl.DataFrame | None, paired: bool
) -> Arranged:
    """`first` is the table's first part, which has its names and its clock."""
    spec, sums = layout.spec, _in_cells(sums, layout)
    source = _as_source(sums, layout, first)
    groups, table = source.groups, source.table
    found = Variants(groups, np.arange(len(groups)), np.ones(len(groups), np.int64))
    arms, arm, control = list(map(first.table.find, spec.totals)), np.zeros(sums.height, np.int64), 0
    earlier = (
        stored[:, -1].unique().sort().to_list()
        if paired and spec.arm and stored is not None and stored.height
        else []
    )
    if spec.arm:
        name = first.table.find(spec.arm)
        known = earlier if paired else table.learnt.get("arms", [])
        arms, arm = named(table, name, groups, known)
        if paired:
            control = control_of(table, spec, arms)
            found = by_variant(groups, arm, control, pl.Series(name, arms), _stored(groups, arms, stored))
        else:
            table.learnt["arms"] = list(dict.fromkeys([*known, *arms]))
    elif len(arms) > 2:
        everywhere = np.indices((len(groups), len(arms) - 1)).reshape(2, -1).T + np.array([0, 1])
        found = by_variant(groups, arm, control, pl.Series("arm", arms), everywhere)
    taken = sums.with_columns(arm=arm, treated=arm != control)[found.groups.order]
    cells, notes = _cells(taken, found, layout, paired)
    called = str(table.learnt["control"]) if paired and spec.arm else None
    called = arms[control] if called and control >= 0 else called
    source = replace(source, times=first.times.at(sums["period"].to_numpy())) if layout.by_day else source
    return Arranged(
        found.groups.keys, cells, arms, called, source, sums.select("row", "first").drop_nulls(), notes
    )


def _in_cells(sums: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """With the sums of one cell together, under the number of its "first" row and its "earliest" time."""
    cell = [pl.col(name).cast(pl.String).str.strip_chars() if name == "arm" else name for name in layout.cell]
    time = ROW if not layout.dated else pl.col("period")
    if (
        layout.segments and not layout.dated
    ):  # each segment stands as a period, so arms are compared within it
        time = ROW.min().over(*layout.keys, "segment")
    sums = sums.with_columns(first=ROW.min().over(cell))
    if not layout.by_day:
        sums = sums.with_columns(earliest=time.cast(pl.Float64), latest=time.cast(pl.Float64))
    return sums.with_columns(pl.col("earliest").min().over("first")).sort("first", "row", *layout.levels)


def _as_source(sums: pl.DataFrame, layout: Layout, first: Source) -> Source:
    """The sums' keys as a table, which can be grouped as any other."""
    table, spec = first.table, layout.spec
    names = dict(zip(dict.fromkeys(map(table.find, spec.by)), layout.keys, strict=True))
    names |= {table.find(spec.arm): "arm"} if spec.arm else {}
    own = replace(
        table,
        height=sums.height,
        fetch=lambda name: sums[names[name]],
        places=lambda row: table.places(sums["first"][row]),
        notes=[],
    )
    return replace(first, table=own, times=first.times.at(sums["earliest"].to_numpy()))


def _stored(groups: Groups, arms: list[str], stored: pl.DataFrame | None) -> Ints:
    """The group and the place among the arms of each variant that saved state has for these groups."""
    if stored is None or stored.width != groups.keys.width + 1:
        return np.zeros((0, 2), np.int64)
    group = (
        places_among(stored[:, :-1], groups.keys) if groups.keys.width else np.zeros(stored.height, np.int64)
    )
    return np.c_[group, stored[:, -1].cast(pl.Enum(arms)).to_physical().to_numpy()][group >= 0]


def _cells(sums: pl.DataFrame, found: Variants, layout: Layout, paired: bool) -> tuple[Cells, list[str]]:
    """`sums` are by position in the groups that were `found`."""
    spec, groups, every = layout.spec, found.groups, amounts(layout.spec)
    runs = np.flatnonzero(
        (np.diff(sums["first"].to_numpy().astype(np.int64), prepend=-1) != 0)
        | (np.diff(groups.owners, prepend=-1) != 0)
    )
    by_arm = [[Moments.of(sums, amount) for amount in measure] for measure in every]
    notes = []
    if layout.covariates:  # the totals as they were read follow the guards'
        by_arm = [[Moments.of(sums, every[0][0], layout.lines)], *by_arm[1:], by_arm[0]]
        compared = sums.with_columns(period=pl.col("period") * (layout.by_day or not layout.scattered))
        notes.append(adjust(by_arm[0][0], compared, layout.covariates, groups.starts))
    cells = np.stack([np.stack([own.cells(runs) for own in measure], axis=-1) for measure in by_arm], axis=1)
    for arm in range(cells.shape[2]):
        for name in ("squares", "jump"):
            if f"{name} {arm}" in sums.columns:
                cells[name][:, 0, arm] = sums[f"{name} {arm}"].to_numpy()
    if spec.measure.timed:
        cells["squares"] = cells["total"] ** 2
    starts, heads = np.searchsorted(runs, groups.starts), sums[runs]
    if paired:
        cells = _sides(
            cells, heads["treated"].to_numpy(), np.repeat(found.variant, np.diff(starts)), bool(spec.arm)
        )
    entries = np.zeros(len(runs), entry_type(*cells.shape[1:]))
    entries["sums"], entries["rows"] = cells, np.add.reduceat(sums["rows"].to_numpy(), runs)
    entries["latest"] = np.maximum.reduceat(sums["latest"].to_numpy(), runs)
    for name in {"first", "earliest", "period", "arm", "segment"}.intersection(heads.columns):
        entries[name] = heads[name].to_numpy()
    whole = Cells(entries, starts, found.experiment, found.variant)
    if spec.unit_column:
        until = pl.Series(np.fmax.reduceat(sums["until"].to_numpy(), runs), nan_to_null=True)
        rows = pl.DataFrame({"owner": whole.owners, "until": until.fill_null(-np.inf)})
        entries["pending"] = (
            rows.select(pl.col("until").cum_max().over("owner")).to_series().to_numpy() > entries["period"]
        )
    entries["time"], entries["period"] = _clock(whole, layout)
    return whole, notes


def _sides(cells: Record, treated: np.ndarray, variant: Ints, labelled: bool) -> Record:
    """Cells by measure and arm, as those of the control and the variant."""
    if not labelled:
        return np.stack([cells[:, :, 0], cells[np.arange(len(cells)), :, variant]], axis=-1)
    sides = np.full((*cells.shape[:2], 2), np.nan, CELL)
    sides[np.arange(len(cells)), :, treated.astype(int)] = cells[:, :, 0]
    return sides


def _clock(cells: Cells, layout: Layout) -> tuple[Floats, Floats]:
    """Each entry's time and period. Without dates, a group counts its rows, or each arm its own summaries."""
    entries, spec = cells.entries, layout.spec
    if layout.dated:
        t = entries["period"].copy()
        return t, t if layout.by_day or not layout.scattered else np.floor(t) if spec.events else 0 * t
    rows = pl.DataFrame(
        {"owner": cells.owners} | {name: entries[name] for name in ("arm", "rows", "earliest")}
    )
    count = pl.col("rows").cum_sum()
    if layout.segments:
        count = pl.col("earliest").rank("dense")
    elif spec.arm and spec.sizes:
        rows = rows.with_columns(rows=count.over("owner", "arm"))
        count = pl.col("rows").cum_max()
    t = rows.select(count.over("owner") - 1.0).to_series().to_numpy()
    return t, 0 * t if layout.scattered else t
