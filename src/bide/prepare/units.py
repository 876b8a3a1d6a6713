"""--unit: all the rows of whoever was randomised, added into one.

The sum stands at the unit's first row, so units are compared with others who came at the same time and have
been watched as long. The other rows stay in their own periods, empty, and show how long the test has run.
"""

import numpy as np
import polars as pl

from bide._errors import DataError
from bide._findings import noted
from bide._text import quoted
from bide.options.experiment import ExperimentSpec
from bide.options.margins import kind_of
from bide.prepare.numbers import amounts
from bide.prepare.reducing import ROW, Layout, collected, summed
from bide.tables import Table

# Of the units. Real logs leak a few into two arms, and leaving so few out cannot move an effect far.
_MOST_CROSSED = 0.01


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
    return not (spec.sized or column in spec.counts) and kind_of(column) == "average"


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
