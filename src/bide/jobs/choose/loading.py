"""A table's columns as the rows of tests with many arms."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, readonly
from bide._errors import DataError, ModelError
from bide._text import quoted
from bide.jobs.stop.cumulative import check_cumulative
from bide.jobs.stop.layouts import MOST_ARMS
from bide.jobs.stop.loading import Experiment, arranged, check_sizes, numbers_of_arm
from bide.jobs.stop.spec import StopSpec
from bide.prepare.groups import Groups
from bide.prepare.keys import check_spelling, plain
from bide.prepare.source import Source
from bide.stopping.experiment.arms.sums import ArmRows
from bide.stopping.experiment.rows import Rows
from bide.tables import Table


@dataclass(frozen=True, eq=False)
class Tests:
    """One group for each test.

    Attributes:
        names: Of all the arms, sorted. `rows.arm` holds places among them.
        codes: For each name, a number that stays the same from run to run.
    """

    source: Source
    rows: ArmRows
    names: pl.Series
    codes: Ints
    read: str


def load_tests(table: Table, columns: StopSpec) -> Tests:
    source = arranged(table, columns)
    groups = source.groups
    names, codes, arm = _named(source, str(columns.arm))
    size, total, squares = map(groups.take, numbers_of_arm(source, columns, 0))
    if columns.measure.opaque or not columns.measure.free_noise:
        squares = np.full(len(size), np.nan)  # such a row hides the spread of what it adds up
    times, periods = _clock(source, arm, bool(columns.sizes))
    rows = ArmRows(groups.starts, times, periods, arm, size, total, squares)
    _check_by_arm(source, columns, rows)
    missing = int(np.isnan(size + total).sum())
    if columns.unit_column:
        rows = _by_unit(source, columns, rows)
    what = source.table.find(columns.totals[0])
    return Tests(source, rows, names, codes, source.describe(what, missing))


def _named(source: Source, column: str) -> tuple[pl.Series, Ints, Ints]:
    """The arms' names, in this run and earlier ones; their codes; and each position's place among them."""
    table = source.table
    name = table.find(column)
    labels = table.text(name).cast(pl.String).alias(name)
    if labels.null_count():
        raise DataError(f"{table.place(labels.is_null().arg_true()[0])} names no arm under {quoted(name)}.")
    if name in source.groups.keys.columns:
        raise ModelError(f"{quoted(name)} names the arms, which are compared. Leave it out of --by.")
    earlier = pl.Series(name, table.earlier.get("arms", []), pl.String)
    known = pl.concat([earlier, labels.unique().sort()]).unique(maintain_order=True)
    table.learnt["arms"] = known.to_list()
    names = known.sort()
    arm = source.groups.take(labels.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64))
    if plain(names).is_duplicated().any():
        _check_spellings(source.groups, labels, earlier)
    return names, known.arg_sort().to_numpy().astype(np.int64), arm


def _check_spellings(groups: Groups, labels: pl.Series, earlier: pl.Series) -> None:
    """Test by test, since two tests may well spell a name differently."""
    if len(groups) == 1:
        check_spelling(labels, earlier)
    arms = pl.DataFrame({"test": groups.owners, "name": labels.gather(groups.order)}).unique()
    clashes = arms.with_columns(plain(arms["name"])).is_duplicated()
    for test in arms.filter(clashes).sort("test").partition_by("test"):
        check_spelling(test["name"].alias(labels.name))


def _clock(source: Source, arm: Ints, sized: bool) -> tuple[Floats, Floats]:
    """Each row's time and period. Where arms seldom share a time, a period is a day, or all the rows."""
    if not source.time_names:
        return readonly(np.zeros(len(arm))), readonly(np.zeros(len(arm)))
    t, daily = source.sorted_times(source.groups), source.times.unit == "day"
    tied, turns = np.diff(t) == 0, (np.diff(arm) != 0) & (np.diff(source.groups.owners) == 0)
    # Arms that run side by side take turns within a time at least as often as between two, less a margin.
    apart = bool(2 * (turns & tied).sum() < (turns & ~tied).sum() and (daily or not sized))
    if not source.table.learnt.setdefault("scattered", apart or (daily and not sized)):
        return t, t
    return (readonly(np.floor(t)),) * 2 if daily else (t, readonly(np.zeros_like(t)))


def _check_by_arm(source: Source, columns: StopSpec, rows: ArmRows) -> None:
    """Put each arm's rows to `stop`'s checks, as a series of its own."""
    groups = source.groups
    series = groups.owners.astype(np.int64) * (rows.arm.max() + 1) + rows.arm
    order = np.argsort(series, kind="stable")
    firsts = np.flatnonzero(np.diff(series[order], prepend=-1))
    if (counts := np.bincount(groups.owners[order[firsts]])).max() > MOST_ARMS:
        raise DataError(
            f"{quoted(columns.arm)} has {counts.max():,} values, and a test has up to {MOST_ARMS} "
            "arms. Check --arm, or name the tests with --by."
        )
    starts, times = np.append(firsts, len(order)), source.sorted_times(groups)[order]
    apart = Rows(
        times, times, rows.size[order, None], rows.total[order, None], rows.squares[order, None], starts
    )
    source = replace(source, groups=Groups(pl.DataFrame(), starts, groups.order[order]))
    check_sizes(source, columns, apart)
    check_cumulative(
        Experiment(source, columns, apart, False, ""), columns.cumulative, bool(source.table.earlier)
    )


def _by_unit(source: Source, columns: StopSpec, rows: ArmRows) -> ArmRows:
    """Each unit's rows in an arm, added up at the first of them."""
    table, groups = source.table, source.groups
    ids = table.text(str(columns.unit_column))
    if ids.null_count():
        raise DataError(f"{table.place(ids.is_null().arg_true()[0])} names no unit. Fill it in, or drop it.")
    frame = pl.DataFrame({"test": groups.owners, "arm": rows.arm, "id": ids.gather(groups.order)})
    first = frame.with_row_index().select(pl.col("index").min().over(frame.columns)).to_series().to_numpy()
    whole = ~np.isnan(rows.size + rows.total)
    size, total = (
        np.bincount(first[whole], x[whole], len(first)).astype(float) for x in (rows.size, rows.total)
    )
    return rows._replace(size=size if columns.sized else np.sign(size), total=total)
