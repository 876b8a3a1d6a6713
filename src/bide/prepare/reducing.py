"""The one query that adds a table's rows up, and the `Layout` that it follows in each part of the table.

It gives sums, each of rows that agree in their keys, arm and period, in which of their numbers are blank, and
in the levels of their covariates. Products are taken about each sum's own means, so no offset costs digits.

With --unit, all the rows of whoever was randomised are added into one, which stands at the first of them. So
units are compared with others who came at the same time and have been watched as long. The other rows stay in
their own periods, empty, and show how long the test has run.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl

from bide._errors import DataError
from bide._findings import noted
from bide._text import quoted
from bide.options.experiment import ExperimentSpec
from bide.prepare.cells import Shape
from bide.prepare.covariates import Covariate
from bide.prepare.groups import keys_of
from bide.prepare.numbers import amounts, numbers_of
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.cells import hashed

_BLOCKS = 200  # into which a group's undated rows are cut: enough to draw how the evidence came in
_STREAMED = 100_000  # rows, from which streaming is quicker. It does not add them up in a fixed order.
ROW = pl.col("row")

# Of the units. Real logs leak a few into two arms, and leaving so few out cannot move an effect far.
_MOST_CROSSED = 0.01


@dataclass(frozen=True, eq=False)
class Layout:
    """What a table's first rows have settled, so that all its parts are reduced alike.

    Attributes:
        single: Whether each row must stay a cell of its own.
        edge: How many rows at each end of a group do, so that saved state can recognise an overlap.
        paired: Whether each variant is to be set beside its control.
        segments: The columns that tell a period's summary rows apart.
    """

    spec: ExperimentSpec
    keys: list[str]
    shape: Shape
    paired: bool
    single: bool
    edge: int
    segments: list[str]
    covariates: list[Covariate]

    @property
    def dated(self) -> bool:
        return not self.shape.numbered

    @property
    def by_day(self) -> bool:
        """Whether a row's period is its day. An event keeps its own time."""
        return self.shape.by_day and not self.spec.events

    @property
    def cell(self) -> list[str]:
        """The columns in which all the rows of a cell agree."""
        spec = self.spec
        optional = {"arm": spec.arm, "segment": self.segments, "own": self.single or self.edge}
        return [*self.keys, "period", *(name for name, used in optional.items() if used)]

    @property
    def lines(self) -> list[str]:
        """The covariates that are numbers."""
        return [covariate.line for covariate in self.covariates if covariate.numeric]

    @property
    def levels(self) -> list[str]:
        return [covariate.level for covariate in self.covariates if covariate.coded]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The columns whose products are needed."""
        every = amounts(self.spec)
        related = [[*amount] for measure in every for amount in measure] + [[*every[0][0], *self.lines]]
        pairs = (combinations_with_replacement(sorted(filter(None, names)), 2) for names in related)
        return [] if self.single else sorted({pair for some in pairs for pair in some})


def keyed(source: Source, layout: Layout) -> pl.LazyFrame:
    """Each row's number, its "time", and the columns that say which cell it is in."""
    table, spec, times = source.table, layout.spec, source.times
    keys = keys_of(table, spec.by, times, spec.arm)
    columns = dict(zip(layout.keys, keys.values(), strict=True)) | {"time": pl.Series(times.values)}
    if spec.arm:
        columns["arm"] = table.cells(spec.arm)
    if layout.segments:
        columns["segment"] = hashed(*(table.cells(name).cast(pl.String) for name in layout.segments))
    place, count = (x.over(layout.keys) if layout.keys else x for x in (pl.int_range(pl.len()), pl.len()))
    rows = pl.LazyFrame(columns).with_row_index("row")
    if table.kept is not None:
        rows = rows.with_columns(row=table.kept)
    if layout.dated:
        period = pl.col("time").floor() if layout.by_day else pl.col("time")
    else:
        period = (place // ((count - 1) // _BLOCKS + 1)).cast(pl.Float64)
    if layout.single or layout.edge:
        at_edge = (place < layout.edge) | (count - place <= layout.edge)
        rows = rows.with_columns(own=ROW if layout.single else pl.when(at_edge).then(ROW))
    return rows.with_columns(period=period)


def with_numbers(source: Source, layout: Layout) -> tuple[pl.LazyFrame, dict[str, float]]:
    """The `keyed` rows with their numbers and covariates, and each number's least, or NaN if any is blank."""
    numbers = numbers_of(source, layout.spec)
    levels: dict[str, Any] = {}
    for covariate in layout.covariates:
        values = covariate.read(source.table)
        numbers |= {covariate.line: values.to_numpy()} if covariate.numeric else {}
        levels |= {covariate.level: values} if covariate.coded else {}
    columns = pl.LazyFrame(numbers | levels)
    least = {name: float(x.min()) for name, x in numbers.items()}
    return pl.concat([keyed(source, layout), columns], how="horizontal"), least


def summed(rows: pl.LazyFrame, layout: Layout, least: dict[str, float], height: int) -> pl.DataFrame:
    """The sums of the numbers whose `least` is given. That of blanks is NaN."""
    columns = rows.collect_schema().names()
    strata = [pl.col(name).is_nan().alias(f"blank {name}") for name, x in least.items() if np.isnan(x)]
    time = pl.col("time")
    sums = {"count": pl.len().cast(pl.Float64), "row": ROW.min()}
    sums |= {name: pl.col(name).sum() for name in least}
    if layout.by_day:
        sums |= {"earliest": time.min(), "latest": time.max()}
    if "until" in columns:
        sums["until"] = pl.col("until").max()
    for a, b in layout.pairs if least else ():
        sums[f"{a} x {b}"] = pl.len() * (pl.col(a).var(0) if a == b else pl.cov(a, b, ddof=0))
    for name in least:
        if name in layout.lines:
            sums |= {f"low {name}": pl.col(name).min(), f"high {name}": pl.col(name).max()}
        elif name.startswith("total"):
            sums[f"negative {name}"] = (
                pl.lit(0.0) if least[name] >= 0 else pl.col(name).clip(upper_bound=0).sum()
            )
    query = rows.group_by(*layout.cell, *(name for name in layout.levels if name in columns), *strata)
    return collected(query.agg(**sums).drop(pl.selectors.starts_with("blank ")), height)


def collected(query: pl.LazyFrame, height: int) -> pl.DataFrame:
    return query.collect(engine="streaming" if height >= _STREAMED else "in-memory")


def ids_of(table: Table, name: str) -> pl.Series:
    ids = table.text(name)
    if ids.null_count():
        raise DataError(
            f"{table.place(ids.is_null().arg_true()[0])} names no unit under {quoted(name)}. Fill it in, "
            "or leave such rows out with --where."
        )
    return ids


def summed_units(rows: pl.DataFrame, layout: Layout, table: Table) -> pl.DataFrame:
    """The sums of the units, and then those of the `rows`, which only count them."""
    spec, name = layout.spec, table.find(str(layout.spec.unit_column))
    units = _added_up(rows, layout)

    def refuse(faulty: pl.DataFrame, why: str) -> None:
        if faulty.height:
            row, unit = faulty.sort("row").select("row", "unit").row(0)
            raise DataError(f"{table.place(row)} has {quoted(unit)} under {quoted(name)}, which {why}.")

    for i, covariate in enumerate(layout.covariates):
        refuse(
            units.filter(f"varies {i}"),
            f"differs under {quoted(covariate.name)} from row to row. A covariate is known before the test, "
            "so it has one value for each unit. Give that value, or leave it out of --covariate",
        )
    crossed = pl.col("crossed")
    if (left := units.filter(crossed)).height:
        share = crossed.mean().over(layout.keys) if layout.keys else crossed.mean()
        refuse(
            units.filter(crossed & (share > _MOST_CROSSED)),
            f"is in several arms, as are {left.height - 1:,} others. A unit stays in one arm. Check that "
            "--unit names what was randomised; if each arm numbers its own, make the ids differ",
        )
        units = units.filter(~crossed)
    over = " and ".join(map(table.find, spec.sizes)) or "rows"
    each = "an average for each" if _is_average(spec, spec.totals[0]) else "a total for each"
    how = f"a ratio to their {over}" if spec.sized else each
    table.notes.extend(noted(f"added up into {{n}} unit{{s}} by {name}, as {how}", units.height))
    table.notes.extend(noted("left out {n} unit{s} found in several arms", left.height))
    names = [name for measure in amounts(spec) for name in measure[0] if name] + layout.lines
    least = {name: units[name].to_numpy().min() for name in names}
    sums = summed(units.lazy(), layout, least, units.height).drop("row").with_columns(rows=0.0)
    counts = summed(rows.lazy().drop(layout.levels), layout, {}, rows.height)
    return pl.concat([sums, counts.rename({"count": "rows"})], how="diagonal")


def _is_average(spec: ExperimentSpec, column: str) -> bool:
    """Whether a unit's figure is the mean of its rows. With sizes, an average is weighted by them instead."""
    return not (spec.sized or column in spec.counts) and spec.may_be_average(column)


def _added_up(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """A row with a blank adds nothing, and a unit with only such rows is missing."""
    spec, period = layout.spec, pl.col("period")
    sums = {"row": ROW.min(), "time": pl.col("time").min(), "period": period.min(), "until": period.max()}
    sums |= {"own": ROW.get(period.arg_min())} if layout.single else {}
    sums["crossed"] = pl.lit(False)
    if spec.arm:
        arm = pl.col("arm").to_physical()
        sums |= {"arm": pl.col("arm").first(), "crossed": arm.min() != arm.max()}
    for (amount,), column in zip(amounts(spec), (*spec.totals, *spec.guarded), strict=True):
        names = list(filter(None, amount))
        known = pl.all_horizontal(pl.col(names).is_not_nan())
        blanks = any(rows[name].is_nan().any() for name in names)
        for name in names:
            x = pl.when(known).then(name) if blanks else pl.col(name)
            total = x.mean() if _is_average(spec, column) else x.sum()
            sums[name] = pl.when(known.any()).then(total).otherwise(np.nan) if blanks else total
    for i, covariate in enumerate(layout.covariates):
        x = pl.col(covariate.line if covariate.numeric else covariate.level)
        sums[f"varies {i}"] = (x.min() < x.max()).fill_null(False)
        sums |= {name: x.min() for name in (covariate.line, covariate.level) if name in rows.columns}
    return collected(rows.lazy().group_by(*layout.keys, "unit").agg(**sums), rows.height).sort("row")
