"""Summary rows that are segments, such as countries. Their own differences are neither noise nor effect."""

import math

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import Choice, DataError
from bide._text import some
from bide.prepare.cells import Experiments
from bide.prepare.source import Source
from bide.prepare.stacked import is_label, typed

_COLUMNS = 30  # bounds the work
SUMMARY = 20  # rows of a smaller mean size are more likely single users and their views
_PAIRED_BY_LABEL = 0.5  # of the rows; a segment may lack an arm
_PAIRED_BY_NUMBER = 0.9  # a number is more often a measure, which pairs some rows by chance
_FALSE_ALARMS = 1e-3  # of sound tables
_MOST_CLUMPED = 20.0  # views come in clumps, but a share that swings more than this was moved on purpose
_LEAST_VARIANCE = 5.0  # of a count, for the normal law to describe it

_CELL = ("group", "period", "segment")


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
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            continue
        finer = rows.with_columns(segment=pl.DataFrame([rows["segment"], cells.alias("cell")]).hash_rows())
        left, paired = _fit(finer)
        if left < repeats and paired >= (_PAIRED_BY_LABEL if labelled[name] else _PAIRED_BY_NUMBER):
            rows, repeats = finer, left
            names.append(name)
        if not repeats:
            return names
    return []


def _fit(rows: pl.DataFrame) -> tuple[int, float]:
    """How many rows repeat an arm's segment in a period, and the share whose segment has several arms."""
    count, arms = (
        rows.group_by(_CELL).agg(pl.len(), pl.col("arm").n_unique()).select("len", "arm").to_numpy().T
    )
    paired = (arms > 1) | rows["arm"].is_null().all()  # a row with no label holds every arm
    return int(count.sum() - arms.sum()), float(count[paired].sum() / count.sum())
