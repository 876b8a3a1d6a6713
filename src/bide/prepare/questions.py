"""What a sample of an experiment's rows settles, or shows must be asked, whatever the table's size."""

import math
import re
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import Choice, DataError, ModelError
from bide._jit import Record
from bide._text import folded, quoted, some
from bide.options.experiment import ExperimentSpec, Guard, kind_of
from bide.prepare.cells import Cells, Experiments, Shape
from bide.prepare.covariates import Covariate
from bide.prepare.groups import Keys
from bide.prepare.reducing import Layout
from bide.prepare.selecting import guessed
from bide.prepare.source import Roles, Source
from bide.prepare.stacked import is_label, typed
from bide.tables import Table
from bide.tables.cells import hashed, is_flat
from bide.tables.guess import ROW_COUNT, id_columns, names_a_time

_COLUMNS = 30  # bounds the work


def pinned(spec: ExperimentSpec, table: Table) -> dict[str, Any]:
    """The options for the columns that were left out, guessed."""
    counted = {"trials": ROW_COUNT} if spec.sum_per and spec.successes and not spec.trials else {}
    named = (*spec.totals, *spec.sizes, *spec.variance, *spec.about_units, *spec.guarded, *spec.guard_sizes)
    found = {} if spec.events else guessed(table, spec, (*named, spec.arm, spec.jumps), not spec.totals)
    if ROW_COUNT in (found.get("value"), *spec.value):
        found |= {"value": None, "counts": ROW_COUNT}
    return found | counted


def roles_of(spec: ExperimentSpec) -> Roles:
    measures = (*spec.totals, *spec.guarded, *spec.guard_sizes)
    may_be_averages = (*spec.value, *spec.guarded) if spec.sizes else ()
    return Roles(
        amounts=() if spec.mean else measures,
        sizes=spec.sizes,
        arm=spec.arm,
        units=not spec.sizes or bool(spec.about_units),
        events=bool(spec.events),
        others=(*measures, *spec.variance, *spec.about_units, *filter(None, [spec.jumps])),
        averages=tuple(name for name in may_be_averages if spec.may_be_average(name)),
    )


# The samples, and the layout that the first rows settle.

_WHOLE = 30_000  # rows. A table that has no more is its own sample.
_EARLY = 3000  # rows from a longer one's start, or from each of its first times
_TIMES = 4  # enough to see series come back
_MINUTE = 1 / 1440  # in days. Times that lie closer are when each row came, and are not periods.
_EDGE = 128  # rows: saved state knows the last 64 of a control and its variant, among other arms' rows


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


# Summary rows that are segments, such as countries. Their own differences are neither noise nor effect.

SUMMARY = 20  # rows of a smaller mean size are more likely single users and their views
_PAIRED_BY_LABEL = 0.5  # of the rows; a segment may lack an arm
_PAIRED_BY_NUMBER = 0.9  # a number is more often a measure, which pairs some rows by chance
_FALSE_ALARMS = 1e-3  # of sound tables
_MOST_CLUMPED = 20.0  # views come in clumps, but a share that swings more than this was moved on purpose
_LEAST_VARIANCE = 5.0  # of a count, for the normal law to describe it

_CELL = ("group", "period", "segment")


def find_segments(source: Source, periods: Floats) -> list[str]:
    """The columns that leave each arm one row a period, and that pair the arms' rows."""
    table, groups, roles = source.table, source.groups, source.roles
    if not np.nanmean(np.r_[table.numbers(roles.sizes[0]), SUMMARY]) > SUMMARY:
        return []
    arm = table.text(roles.arm) if roles.arm else None
    rows = pl.DataFrame({"group": groups.put(groups.owners), "period": periods, "arm": arm})
    rows = rows.with_columns(segment=pl.lit(0, pl.UInt64))
    repeats, _ = _fit(rows)
    labelled = {name: is_label(table, name) for name in source.spare[: _COLUMNS * bool(repeats)]}
    names = []
    for name in sorted(labelled, key=lambda name: not labelled[name]):
        cells = table.cells(name)
        if not is_flat(cells):
            continue
        finer = rows.with_columns(segment=hashed(rows["segment"], cells))
        left, paired = _fit(finer)
        if left < repeats and paired >= (_PAIRED_BY_LABEL if labelled[name] else _PAIRED_BY_NUMBER):
            rows, repeats = finer, left
            names.append(name)
        if not repeats:
            return names
    return []


def _fit(rows: pl.DataFrame) -> tuple[int, float]:
    """How many rows repeat an arm's segment in a period, and the share whose segment has several arms."""
    cells = rows.group_by(_CELL).agg(pl.len(), pl.col("arm").n_unique())
    count, arms = cells["len"].to_numpy(), cells["arm"].to_numpy()
    paired = (arms > 1) | rows["arm"].is_null().all()  # a row with no label holds every arm
    return int(count.sum() - arms.sum()), float(count[paired].sum() / count.sum())


def check_shares(data: Experiments, names: list[str], by: list[str]) -> None:
    """Refuse to pool segments that were split differently, which is Simpson's paradox."""
    entries = data.cells.entries
    sizes = entries["sums"]["size"][:, 0].T
    cell = {"group": data.cells.owners, "period": entries["period"], "segment": entries["segment"]}
    rows = pl.DataFrame(cell | {"old": sizes[0], "new": sizes[1]}, nan_to_null=True)
    n, new = pl.col("old") + pl.col("new"), pl.col("new")
    excess, variance = pl.col("excess"), pl.col("variance")
    whole = n.sum().over("group", "period")
    share = new.sum().over("group", "period") / whole
    cells = rows.group_by(_CELL).agg(pl.col("old", "new").sum())
    cells = cells.with_columns(
        excess=new - n * share, variance=n * share * (1 - share) * (1 - n / whole)
    ).filter(variance > 0)
    found = cells.group_by("group", "segment").agg(
        variance.sum(),
        lasting=excess.sum() ** 2 / variance.sum(),
        squares=(excess**2 / variance).sum(),
        df=pl.len() - 1,
        share=new.sum() / n.sum(),
    )
    swing = (pl.col("squares") - pl.col("lasting")).sum() / pl.col("df").sum().clip(1)
    limit = 2 * math.log(max(found.height, 1) / _FALSE_ALARMS) * swing.over("group").clip(1, _MOST_CLUMPED)
    uneven = found.filter(pl.col("lasting") > limit, variance >= _LEAST_VARIANCE)
    if uneven.height:
        shares = found.filter(pl.col("group") == uneven["group"].min())["share"].to_numpy()
        keys = [*by, *names]
        raise DataError(
            f"In {data.source}, the treatment's share of the traffic differs by "
            f"{some(names)}, from {shares.min():.1%} to {shares.max():.1%}. Pooled, the segments' "
            "own differences would pass for an effect. Decide each on its own with --by "
            f"{typed(keys)}.",
            [Choice(f"Decide each {' and '.join(names)} on its own", {"by": keys})],
        )


# Rows of one user are not independent, so ask whether users come back. Whoever was randomised repeats within
# an arm and never across arms. A date, a segment or a measure that repeats is in every arm.

_REPEATS = 0.01  # of the rows; fewer add too little to the noise to matter
_CROSSING = 0.2  # of the ids that chance would put in two arms; real logs leak a few
_FEWEST = 3.5  # ids that chance would put in two arms: two shops in each arm are enough
_FEWEST_NUMBERS = 20  # the same for numbers that are not named as ids, which are more often a measure
_WHO = re.compile(r"user|uid|visitor|customer|client|account|player|member|device|cookie|store|shop")


def suspects(source: Source) -> list[str]:
    """The spare columns that could hold ids, or name an experiment."""
    table, named, found = source.table, _named(source.table), []
    spare = sorted(source.spare if source.roles.arm else [], key=lambda name: name not in named)
    for name in [] if source.summed else spare[:_COLUMNS]:
        head = table.head(name, 200).drop_nulls()
        plain = head.dtype == pl.String or head.dtype.is_numeric()
        if plain and not (names_a_time(table, name) or (head.cast(pl.Float64, strict=False) % 1 > 0).any()):
            found.append(name)
    return found


def check_repeats(source: Source, spec: ExperimentSpec, sample: Keys, share: float) -> list[str]:
    """Ask for --unit where it seems to be needed. Returns the columns that `--unit none` has explained.

    The `sample` holds that `share` of the rows, with their keys, their arm and the `suspects`.
    """
    if not spec.arm or spec.unit_column or spec.mean or spec.events or spec.sum_per or spec.cumulative:
        return []
    table, named = source.table, _named(source.table)
    keys, arm = [*map(table.find, spec.by)], table.find(spec.arm)
    rows = pl.DataFrame({"arm": sample[arm], "group": hashed(*(sample[key] for key in keys)) if keys else 0})
    counts = {}
    for name, ids in sample.items():
        if name not in (*keys, arm) and ids.n_unique() < len(ids):
            cells = rows.with_columns(id=ids).drop_nulls().group_by("group", "arm", "id").len()
            if _are_units(table, name, cells, share):
                counts[name] = cells.height
    if counts and spec.unit is None:
        # Sessions lie within users, so the column with the fewest ids is the one that was randomised.
        name = min(counts, key=lambda name: (name not in named, counts[name]))
        raise DataError(
            f"In {table.source}, the same {quoted(name)} is on several rows, all in one arm. If that is "
            f"who was randomised, add --unit {typed([name])}. If the rows are independent, "
            "add --unit none.",
            [
                Choice(f"Each {name} was randomised", {"unit": name}),
                Choice("The rows are independent", {"unit": "none"}),
            ],
        )
    return list(counts)


def _named(table: Table) -> set[str]:
    return {*id_columns(table), *(name for name in table.names if _WHO.fullmatch(folded(name)))}


def _are_units(table: Table, name: str, cells: pl.DataFrame, share: float) -> bool:
    head = table.head(name, 200).drop_nulls()
    if head.dtype == pl.String:
        cells = cells.filter(pl.col("id") != "")
    bare_numbers = name not in _named(table) and 2 * head.cast(pl.Float64, strict=False).count() > len(head)
    if not _nested(cells, _FEWEST_NUMBERS if bare_numbers else _FEWEST, share):
        return False
    return not (bare_numbers and _differ_in_size(cells))


def _nested(cells: pl.DataFrame, fewest: float, share: float) -> bool:
    """`cells` counts the rows of each group, arm and id. A `share` of rows shows that share of repeats."""
    n = pl.col("len").cast(pl.Float64)
    # A column with one value in each arm is another name for the arm.
    cells = cells.filter((pl.len().over("group", "arm") > 1).all().over("group"))
    cells = cells.with_columns(share=n.sum().over("group", "arm") / n.sum().over("group"))
    # Had rows been randomised, an id's other rows would all have joined its first with this chance.
    stays = pl.col("share").first() ** (n.sum() - 1)
    ids = cells.group_by("group", "id").agg(rows=n.sum(), crosses=pl.len() > 1, chance=1 - stays)
    rows, expected = float(ids["rows"].sum()), float(ids["chance"].sum())
    repeats = rows - ids.height >= _REPEATS * share * rows
    return repeats and expected >= fewest and ids["crosses"].sum() <= _CROSSING * expected


def _differ_in_size(cells: pl.DataFrame) -> bool:
    """Whether an arm's numbers lie apart from the others', as its counts do under an uneven split."""
    x = pl.col("id").cast(pl.Float64, strict=False)
    ends = cells.group_by("group", "arm").agg(low=x.quantile(0.1), high=x.quantile(0.9))
    apart = ends.group_by("group").agg(apart=pl.col("low").max() > pl.col("high").min())
    return bool(apart["apart"].any())


# Refuse a guard that would hold whatever the variant did, and tell averages from totals.


_FAR = 10  # times the measure's own level; no one means to allow such a change
_UNEVEN = 1.5  # the largest size over the smallest; with less, an average and a total tell much the same


def check_guards(table: Table, spec: ExperimentSpec, cells: Cells) -> None:
    sizes = set(map(table.find, spec.sizes))
    for i, (guard, names) in enumerate(zip(spec.guard, spec.guard_columns, strict=True), 1):
        if sizes & set(map(table.find, names)) and not guard.ratio:
            raise ModelError(
                f"--guard cannot be on {quoted(guard.name)}: guards are measured per unit of that column, so "
                "it would always hold. Guard another column. The split of traffic is checked anyway."
            )
        sums = cells.entries["sums"][:, i]
        seen = (sums["size"] > 0) & ~np.isnan(sums["total"])
        _check_margin(guard, sums[seen])
        if sizes and kind_of(guard.name) is None and not (spec.cumulative or guard.ratio):
            _check_total(guard, sums[: cells.starts[1]][seen[: cells.starts[1]]])


def _check_margin(guard: Guard, sums: Record) -> None:
    never_positive = sums["negative"].any() and (sums["total"] <= sums["negative"] * (1 - 1e-9)).all()
    if never_positive and guard.margin > 0 and not guard.absolute:
        raise DataError(
            f"{quoted(guard.name)} is never above zero, so a rise takes it toward zero. If it may not grow "
            f"more negative, write {guard.name}:-{str(guard.written)[1:]}. If a rise is meant, give a margin "
            "with no %."
        )
    # The mean of gains and losses, or of something seen once, gives no scale.
    if not guard.absolute or sums["negative"].any() or sums["count"][sums["total"] > 0].sum() <= 1:
        return
    level = sums["total"].sum() / sums["size"].sum()
    if abs(guard.margin) > _FAR * level:
        raise DataError(
            f"--guard {guard.name}:{guard.written} is a plain difference, "
            f"{abs(guard.margin) / level:,.0f} times that measure's average of {level:.3g}. "
            f"Did you mean {guard.written}%? If so wide a margin is meant, give it in percent."
        )


def _check_total(guard: Guard, sums: Record) -> None:
    """A total grows in proportion to its size, so its logarithm has a slope of 1. An average's has 0."""
    sums = sums[(sums["count"] == 1) & (sums["total"] > 0) & (sums["size"] >= SUMMARY)]
    size, total = sums["size"], sums["total"]
    if len(sums) < 4 or size.max() < _UNEVEN * size.min() or not (total % 1).any():
        return
    (slope, _), covariance = np.polyfit(np.log(size), np.log(total), 1, cov=True)
    if slope + 3 * np.sqrt(covariance[0, 0]) < 0.5:
        raise DataError(
            f"The guard on {quoted(guard.name)} does not grow with the size of its rows, so it looks like an "
            'average or a rate. If it is one, start its name with "avg". '
            'If it is a total, start it with "total".'
        )
