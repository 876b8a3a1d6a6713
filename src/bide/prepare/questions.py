"""What a sample of an experiment's rows settles, or shows must be asked, whatever the table's size."""

import math
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide.options.experiment import ExperimentSpec
from bide.options.margins import kind_of
from bide.prepare.cells import Shape
from bide.prepare.covariates import Covariate
from bide.prepare.reducing import Layout
from bide.prepare.roles import ROW_COUNT, Roles
from bide.prepare.segments import find_segments
from bide.prepare.source import Source, guessed
from bide.tables import Table

_WHOLE = 30_000  # rows. A table that has no more is its own sample.
_EARLY = 3000  # rows from a longer one's start, or from each of its first times
_TIMES = 4  # enough to see series come back
_MINUTE = 1 / 1440  # in days. Times that lie closer are when each row came, and are not periods.
_EDGE = 128  # rows: saved state knows the last 64 of a control and its variant, among other arms' rows


def pinned(spec: ExperimentSpec, table: Table) -> dict[str, Any]:
    """The options for the columns that were left out, guessed."""
    counted = {"trials": ROW_COUNT} if spec.sum_per and spec.successes and not spec.trials else {}
    named = (
        *spec.totals,
        *spec.sizes,
        *spec.variance,
        *spec.about_units,
        *spec.guarded,
        spec.arm,
        spec.jumps,
    )
    found = {} if spec.events else guessed(table, spec, named, not spec.totals)
    if found.get("value") == ROW_COUNT:
        found["counts"] = found.pop("value")
    return found | counted


def roles_of(spec: ExperimentSpec) -> Roles:
    amounts = () if spec.mean else (*spec.totals, *spec.guarded)
    may_be_averages = (*spec.value, *spec.guarded) if spec.sizes else ()
    return Roles(
        amounts=amounts,
        sizes=spec.sizes,
        summaries=(*spec.mean, *spec.variance),
        arm=spec.arm,
        units=not spec.sizes or bool(spec.about_units),
        events=bool(spec.events),
        others=(*spec.about_units, *filter(None, [spec.jumps])),
        averages=tuple(name for name in may_be_averages if kind_of(name) == "average"),
    )


def share_drawn(height: int) -> float:
    """Of N rows, 30 root N show four or five pairs from one user, if one row in a hundred is a repeat."""
    return min(max(_WHOLE, 30 * math.sqrt(height)) / height, 1.0)


def drawn(count: int, share: float) -> Ints:
    """Rows at random, in order."""
    rows = np.random.default_rng(0).choice(count, math.ceil(share * count), replace=False, shuffle=False)
    return np.sort(rows)


def early(source: Source) -> Source:
    """The rows of the first few times. Where those are many, the first rows of each."""
    t = source.times.values
    if len(t) <= _WHOLE:
        return source
    some = np.sort(t[drawn(len(t), share_drawn(len(t)))])
    firsts = np.unique(some)[:_TIMES]
    rows = np.flatnonzero(t <= max(firsts[-1], some[len(some) * _EARLY // len(t)]))
    if len(rows) > 2 * _TIMES * _EARLY:
        times = t[rows]
        rows = np.sort(np.concatenate([rows[times == time][:_EARLY] for time in firsts]))
    return source.at(rows)


def layout_of(sample: Source, spec: ExperimentSpec, saving: bool, paired: bool) -> Layout:
    """From the `early` rows."""
    table, dated, t = sample.table, bool(sample.time_names), sample.times.values
    scattered = bool(spec.arm) and (not dated or table.learnt.setdefault("scattered", _apart(sample)))
    # One arm's rows are read in their order, as are running totals and undated rows that hold every arm.
    in_order = not spec.compared or spec.cumulative or not (dated or spec.arm)
    segments = []
    if paired and spec.sizes and not spec.about_units and (dated or not in_order):
        segments = find_segments(sample, np.floor(t) * (sample.times.unit == "day") if scattered else t)
    if segments and not dated:
        scattered = False
    # A state file of an earlier format knows each row by itself.
    pooled = table.learnt.setdefault("pooled", not (saving and table.earlier))
    single = bool(in_order or spec.mean or spec.events or segments or not (pooled or spec.about_units))
    edge = _EDGE * ((saving or len(table) <= 2 * _EDGE) and not spec.about_units)
    covariates = [Covariate.of(sample, name) for name in dict.fromkeys(map(table.find, spec.covariate))]
    shape = Shape(
        sample.times, spec.measure, spec.sized, not dated, scattered, bool(spec.unit_column), bool(covariates)
    )
    keys = [f"key {i}" for i in range(sample.groups.keys.width)]
    return Layout(spec, keys, shape, paired, single, edge, segments, covariates)


def _apart(sample: Source) -> bool:
    """Whether the arms seldom share a time. Rows with sizes may be periods, and a variant may start late."""
    groups, times = sample.groups, sample.times
    t, arm = groups.take(times.values), sample.table.text(str(sample.roles.arm)).gather(groups.order)
    gaps: Floats = np.diff(np.unique(t))
    if times.unit == "day" and len(gaps) and np.median(gaps) < 0.99 * _MINUTE:
        return True
    rows = pl.DataFrame({"group": groups.owners, "t": t, "arm": arm})
    shared = rows.select(pl.col("arm").n_unique().over("group", "t") > 1).to_series().mean()
    smallest = rows.group_by("group", "arm").len().group_by("group").agg(pl.col("len").min() * pl.len())
    if arm.n_unique() > 1 and shared < smallest["len"].sum() / len(t) / 2:  # type: ignore[operator]
        return True
    return not sample.roles.sizes and len(t) > 2 and bool((np.diff(t) > 0).mean() > 0.6)


def check_blanks(sample: Source) -> None:
    """Ask about blanks, and periods with no row, that may stand for zeros."""
    table = sample.table
    for place, name in enumerate(sample.roles.amounts):
        size = sample.roles.size_of(place)
        sample.check_zeros(name, table.numbers(name), table.numbers(size) if size else None)
