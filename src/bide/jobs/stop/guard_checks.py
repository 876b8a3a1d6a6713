"""Refuse a guard that would hold whatever the variant did."""

import numpy as np

from bide._errors import DataError, ModelError
from bide._text import quoted
from bide.jobs.stop.loading import Experiment

_FAR = 10  # times the measure's own level; no one means to allow such a change


def check_guards(experiment: Experiment) -> None:
    spec, table = experiment.columns, experiment.source.table
    sizes = set(map(table.find, spec.sizes))
    for guard, names, rows in zip(spec.guard, spec.guard_columns, experiment.guards, strict=True):
        if sizes & set(map(table.find, names)):
            raise ModelError(
                f"--guard cannot be on {quoted(guard.name)}: guards are measured per unit of that column, so "
                "it would always hold. Guard another column. The split of traffic is checked anyway."
            )
        seen = (rows.size > 0) & ~np.isnan(rows.total)
        total = rows.total[seen]
        # The mean of gains and losses, or of something seen once, gives no scale.
        if not guard.absolute or (total < 0).any() or total.sum() == total.max(initial=0):
            continue
        level = total.sum() / rows.size[seen].sum()
        if abs(guard.margin) > _FAR * level:
            raise DataError(
                f"--guard {guard.name}:{guard.written} is a plain difference, "
                f"{abs(guard.margin) / level:,.0f} times that measure's average of {level:.3g}. "
                f"Did you mean {guard.written}%? If so wide a margin is meant, give it in percent."
            )
