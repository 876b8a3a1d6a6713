"""Dated rows of users, reduced to each period's sums before any rule runs.

The sums give the summary that the rows would. Nothing is refused here: a table that is at all in doubt is
read row by row, which can name the line.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._text import folded
from bide.jobs.stop.block import StopPlan
from bide.jobs.stop.covariates import adjusted_sums, is_text
from bide.jobs.stop.layouts import from_labels
from bide.jobs.stop.loading import Experiment, arranged, numbers_of_arm
from bide.jobs.stop.moments import HEAD, Moments
from bide.jobs.stop.repeats import has_repeats
from bide.jobs.stop.spec import StopSpec
from bide.prepare.groups import group
from bide.prepare.source import Source
from bide.prepare.stacked import EXPERIMENT, is_amount
from bide.stopping.experiment.rows import Rows
from bide.tables import Table
from bide.tables.numeric import CODES
from bide.tables.scans import column
from bide.tables.totals import key_columns, marked

FEWEST_ROWS = 50_000  # fewer are as quick to learn one by one
_CROWD = 4  # rows a cell, on average; with fewer, they may be periods and not users
_OPENING = 200  # rows that are put to the usual questions, as a pivot table shows itself at once
_FIRST_TIMES = 4  # those in which stacked series are sought
# With any of these, a row is not one user, or is not read as it stands.
_BY_ROW = ("sizes", "unit_column", "without_units", "where", "matures")


class _InDoubt(Exception):
    """The sums might not give what the rows would."""


def _require(sure: object) -> None:
    if not sure:
        raise _InDoubt


def may_reduce(spec: StopSpec) -> bool:
    """Whether the options allow it, whatever the table."""
    return bool(spec.arm and spec.lift) and not any(getattr(spec, name) for name in _BY_ROW)


def reduced(table: Table, spec: StopSpec) -> Experiment | None:
    """For a pinned spec. None if the rows are needed."""
    with suppress(_InDoubt, pl.exceptions.PolarsError):
        _require(table.kept is None and not table.reading.missing)
        _require(len(set(table.names)) == len(table.names) and table.reading.decimal != ",")
        return _reduced(replace(table, notes=[*table.notes], learnt={}), spec)
    return None


def for_summaries(plan: StopPlan) -> StopPlan:
    """A plan for single users, changed to take their sums."""

    def summed(rule: Any) -> Any:
        return replace(rule, learner=replace(rule.learner, summaries=True))

    guards = tuple(guard._replace(rule=summed(guard.rule)) for guard in plan.guards)
    checks = plan.checks and plan.checks._replace(units=False)
    return plan._replace(rule=summed(plan.rule), guards=guards, checks=checks)


def _reduced(table: Table, spec: StopSpec) -> Experiment:
    head = pl.DataFrame([table.head(name, HEAD).alias(name) for name in table.names])
    first = arranged(_holding(table, head[:_OPENING], partial=True), spec)
    _require(len(first.time_names) == 1 and 2 * head[first.time_names[0]].n_unique() <= head.height)
    covariates = list(dict.fromkeys(map(table.find, spec.covariate)))
    names = [table.find(spec.totals[0]), *covariates, *map(table.find, spec.guarded)]
    keys = [*first.groups.keys.columns, table.find(str(spec.arm)), *first.time_names]
    _require(not any(is_text(head[name]) or head[name].dtype.is_temporal() for name in names))
    _require(table.reading.delimiter in (",", None) and not {*covariates} & {names[0], *keys})
    moments = Moments.of(table, keys, names, 1 + len(covariates))

    totals = {name: moments.total[:, i] for i, name in enumerate(names) if name not in keys}
    cells = _holding(table, moments.keys.hstack(pl.DataFrame(totals)), table.partial)
    times = cells.times(first.time_names)
    groups = group(cells, spec.by, times, spec.arm)
    source = Source(cells, first.time_names, times, groups, first.roles, len(table))
    _check_cells(source, moments)
    _check_numbers(source, spec, names, moments)
    _check_spare(table, source, spec, [name for name in table.names if name not in (*keys, *names)])
    return _experiment(source, spec, names, moments)


def _holding(table: Table, frame: pl.DataFrame, partial: bool) -> Table:
    """Other rows, read as the table's are."""
    own = Table(table.source, frame.columns, frame.height, frame.get_column, table.reading)
    return replace(own, notes=[*table.notes], partial=partial)


def _check_cells(source: Source, moments: Moments) -> None:
    """The cells must be periods full of users, at times whose meaning does not depend on the rows' order."""
    times, keys = source.times, moments.keys
    _require(moments.rows.mean() >= _CROWD and not any(marked(key).any() for key in keys))
    _require(times.format in ("year-first", "number") and not times.turn)
    *by, arm, time = map(column, keys.columns)
    rows = pl.col("\0rows")
    cells = keys.with_columns(pl.Series("\0rows", moments.rows))
    # An arm with one row at each time may be a running total.
    _require(cells.select(((rows.max() > 1) | (pl.len() < 3)).over(*by, arm).all()).item())
    if times.unit != "day" or (times.values % 1).any():  # arms that do not share these times are pooled
        _require(cells.select(((pl.len() == arm.n_unique()) & (rows > 1).all()).over(*by, time).all()).item())
        _require(cells.select(*by, time).n_unique() * keys[:, -2].n_unique() == cells.height)


def _check_numbers(source: Source, spec: StopSpec, names: list[str], moments: Moments) -> None:
    """If a column's extremes are in range, all of it is."""
    _require(moments.count.any(axis=0).all())
    low, high = np.nanmin(moments.low, axis=0), np.nanmax(moments.high, axis=0)
    ends = pl.DataFrame({name: [low[i], high[i]] for i, name in enumerate(names)})
    extremes = replace(source, table=_holding(source.table, ends, partial=True))
    numbers_of_arm(extremes, spec, 0)
    for name in names:
        extremes.table.numbers(name)
    _require(source.table.reading.missing is not None or not np.isin(low, CODES).any())
    # Blanks are simply unknown where the column shows that it can hold a 0.
    blank = (moments.count < moments.rows[:, None]).any(axis=0)
    _require(not blank.any() or (len(names) == 1 and spec.blank != "zero" and low[0] <= 0))


def _check_spare(table: Table, source: Source, spec: StopSpec, spare: list[str]) -> None:
    """The columns that nobody named may mark totals, users who come back, or stacked series."""
    labels = [name for name in key_columns(table) if name in spare]
    others = [name for name in spare if not is_amount(table.head(name, HEAD).alias(name))]
    distinct = {}
    if labels:
        marks = table.scanned(lambda rows: rows.select(marked(column(name)).any() for name in labels))
        _require(not marks.to_numpy().any())
    if others:
        counts = table.scanned(lambda rows: rows.select(column(name).approx_n_unique() for name in others))
        distinct = dict(zip(others, counts.to_numpy().sum(axis=0, dtype=float), strict=True))
    keys = source.groups.keys.columns
    _require(spec.unit or not has_repeats(table, keys, str(spec.arm), spare, distinct))
    if spec.pooled:
        return
    _require(not any(EXPERIMENT.fullmatch(folded(name)) and distinct.get(name) != 1 for name in spare))
    # Series are told apart by values that come back, and there must be enough of those for a cell's rows.
    kinds = np.prod([count for count in distinct.values() if count < 0.75 * len(table)])
    if kinds > 1 and 2 * kinds > len(table) / len(source.table):
        time = source.time_names[0]
        early = source.times.values <= np.unique(source.times.values)[:_FIRST_TIMES][-1]
        wanted = source.table.cells(time).filter(early).unique()
        rows = table.scanned(
            lambda rows: rows.filter(column(time).cast(wanted.dtype).is_in(wanted.implode()))
        )
        arranged(_holding(table, rows, partial=True), spec.changed(unit="none"))


def _experiment(cells: Source, spec: StopSpec, names: list[str], moments: Moments) -> Experiment:
    table, guarded = cells.table, range(len(names) - len(spec.guarded), len(names))
    groups, (present,) = from_labels(table, spec, cells.groups, [moments.rows], [])
    source, at, sides = replace(cells, groups=groups), groups.order, ~np.isnan(present)
    times = np.repeat(source.sorted_times(groups), 2)

    def rows(i: int, total: Floats, squares: Floats) -> Rows:
        first = groups.starts[:-1]
        signed = np.fmin.reduceat(moments.low[at, i], first) < 0
        signed &= np.fmax.reduceat(moments.high[at, i], first) > 0
        signed |= i == 0 and bool(spec.covariate)  # an adjusted total may be any number
        halves = _halves(moments.count[at, i], total, squares.clip(0), signed[groups.owners])
        columns = (np.where(np.repeat(sides, 2, axis=0), x[:, None], np.nan) for x in halves)
        return Rows(times, times, *columns, 2 * groups.starts)  # type: ignore[call-arg]

    main, *guards = (rows(i, moments.total[at, i], moments.products[at, i, i]) for i in (0, *guarded))
    unadjusted = main.total if spec.covariate else None
    if spec.covariate:
        main = rows(0, *adjusted_sums(source, moments, names[1 : guarded.start], sides[:, 1]))
    read = cells.describe(names[0], int((moments.rows - moments.count[:, 0]).sum()))
    counts = np.add.reduceat(moments.rows[at], groups.starts[:-1]).astype(np.int64)
    twice = replace(source, groups=replace(groups, starts=main.starts, order=np.repeat(at, 2)))
    return Experiment(twice, spec, main, False, read, None, tuple(guards), unadjusted, counts)


def _halves(size: Floats, total: Floats, squares: Floats, signed: Bools) -> list[Floats]:
    """Each cell as two rows, since a learner must see whether there are both gains and losses.

    Where there are, each row is half of the units, one standard deviation from their mean. Otherwise the
    first has them all.
    """
    size = np.where(size > 0, size, np.nan)
    apart = np.sqrt(squares * size)
    split = [(size / 2, size / 2), ((total - apart) / 2, (total + apart) / 2), (0 * size, 0 * size)]
    whole = [(x + 0 * size, np.nan * size) for x in (size, total, squares)]
    return [np.where(signed, a, b).T.ravel() for a, b in zip(split, whole, strict=True)]
