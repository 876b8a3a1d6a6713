"""Refuse a guard that would hold whatever the variant did, and tell averages from totals."""

import numpy as np

from bide._errors import DataError, ModelError
from bide._jit import Record
from bide._text import quoted
from bide.options.experiment import ExperimentSpec
from bide.options.margins import Guard, kind_of
from bide.prepare.cells import Cells
from bide.prepare.segments import SUMMARY
from bide.tables import Table

_FAR = 10  # times the measure's own level; no one means to allow such a change
_UNEVEN = 1.5  # the largest size over the smallest; with less, an average and a total tell much the same


def check_guards(table: Table, spec: ExperimentSpec, cells: Cells) -> None:
    sizes = set(map(table.find, spec.sizes))
    for i, (guard, names) in enumerate(zip(spec.guard, spec.guard_columns, strict=True), 1):
        if sizes & set(map(table.find, names)):
            raise ModelError(
                f"--guard cannot be on {quoted(guard.name)}: guards are measured per unit of that column, so "
                "it would always hold. Guard another column. The split of traffic is checked anyway."
            )
        sums = cells.entries["sums"][:, i]
        seen = (sums["size"] > 0) & ~np.isnan(sums["total"])
        _check_margin(guard, sums[seen])
        if sizes and kind_of(guard.name) is None and not spec.cumulative:
            _check_total(guard, sums[: cells.starts[1]][seen[: cells.starts[1]]])


def _check_margin(guard: Guard, sums: Record) -> None:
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
