"""Summary rows that are segments, such as countries. Their own differences are neither noise nor effect."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import Choice, DataError
from bide._text import some
from bide.prepare.groups import Groups
from bide.prepare.source import Source
from bide.prepare.stacked import is_label, typed

_COLUMNS = 30  # bounds the work
_SUMMARY = 20  # rows of a smaller mean size are more likely single users and their views
_PAIRED_BY_LABEL = 0.5  # of the rows; a segment may lack an arm
_PAIRED_BY_NUMBER = 0.9  # a number is more often a measure, which pairs some rows by chance
_FALSE_ALARMS = 1e-3  # of sound tables
_MOST_CLUMPED = 20.0  # views come in clumps, but a share that swings more than this was moved on purpose
_LEAST_VARIANCE = 5.0  # of a count, for the normal law to describe it

_CELL = ("group", "period", "segment")


class Segments(NamedTuple):
    """The columns that name them, and for each position its group, period, segment and arms' sizes."""

    names: list[str]
    rows: pl.DataFrame

    def numbered(self) -> Floats:
        """Each position's segment, counted from 0 as they first appear in its group."""
        first = pl.col("place").min().over("group", "segment")
        places = self.rows.with_row_index("place").select("group", first)
        return places.select(pl.col("place").rank("dense").over("group") - 1.0).to_series().to_numpy()

    def check_shares(self, source: Source) -> None:
        """Refuse to pool segments that were split differently, which is Simpson's paradox."""
        n, new = pl.col("old") + pl.col("new"), pl.col("new")
        excess, variance = pl.col("excess"), pl.col("variance")
        whole = n.sum().over("group", "period")
        share = new.sum().over("group", "period") / whole
        cells = self.rows.group_by(_CELL).agg(pl.col("old", "new").sum())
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
        limit = (
            2 * math.log(max(found.height, 1) / _FALSE_ALARMS) * swing.over("group").clip(1, _MOST_CLUMPED)
        )
        uneven = found.filter(pl.col("lasting") > limit, variance >= _LEAST_VARIANCE)
        if uneven.height:
            shares = found.filter(pl.col("group") == uneven["group"].min())["share"].to_numpy()
            keys = [*source.groups.keys.columns, *self.names]
            raise DataError(
                f"In {source.table.source}, the treatment's share of the traffic differs by "
                f"{some(self.names)}, from {shares.min():.1%} to {shares.max():.1%}. Pooled, the segments' "
                "own differences would pass for an effect. Decide each on its own with --by "
                f"{typed(keys)}.",
                [Choice(f"Decide each {' and '.join(self.names)} on its own", {"by": keys})],
            )


def find_segments(source: Source, groups: Groups, periods: Floats, size: Floats) -> Segments | None:
    """The columns that leave each arm one row a period, and that pair the arms' rows."""
    table, present = source.table, ~np.isnan(size)
    if np.nansum(size) < _SUMMARY * present.sum():
        return None
    rows = pl.DataFrame(
        {"group": groups.owners, "period": periods, "old": size[:, 0], "new": size[:, 1]}, nan_to_null=True
    ).with_columns(segment=pl.lit(0, pl.UInt64))
    repeats, _ = _fit(rows)
    if not repeats:
        return None
    used = {*groups.keys.columns, *source.time_names, *map(table.find, source.roles.named)}
    spare = [name for name, count in Counter(table.names).items() if count == 1 and name not in used]
    labelled = {name: is_label(table, name) for name in spare[:_COLUMNS]}
    names = []
    for name in sorted(labelled, key=lambda name: not labelled[name]):
        cells = table.cells(name)
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            continue
        key = pl.DataFrame([rows["segment"], cells.gather(groups.order).alias("cell")])
        finer = rows.with_columns(segment=key.hash_rows())
        left, paired = _fit(finer)
        if left < repeats and paired >= (_PAIRED_BY_LABEL if labelled[name] else _PAIRED_BY_NUMBER):
            rows, repeats = finer, left
            names.append(name)
        if not repeats:
            return Segments(names, rows)
    return None


def _fit(rows: pl.DataFrame) -> tuple[int, float]:
    """How many rows repeat an arm's segment in a period, and the share whose segment has both arms."""
    old, new = rows.group_by(_CELL).agg(pl.col("old", "new").count()).select("old", "new").to_numpy().T
    both = old + new
    repeats = both.sum() - np.count_nonzero(old) - np.count_nonzero(new)
    return int(repeats), float(both[(old > 0) & (new > 0)].sum() / max(both.sum(), 1))
