"""The numbers in an experiment's rows: checked, named for the query, and as the moments that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, readonly
from bide._errors import DataError
from bide._findings import noted
from bide._jit import Record, kernel
from bide._text import quoted, words_of
from bide.options.experiment import ExperimentSpec, kind_of
from bide.prepare.blanks import lacking
from bide.prepare.source import Source
from bide.stopping.experiment.rows import CELL
from bide.tables import Table

MISSING = "{n} missing"


class Amount(NamedTuple):
    """The names of a total and of its size. Without a size, each row counts as 1."""

    total: str
    size: str | None


def amounts(spec: ExperimentSpec) -> list[list[Amount]]:
    """By measure, and then by arm if each has its own columns."""

    def size(measure: int, arm: int) -> str | None:
        # A row that is blank in one measure still adds to a unit's size in the others.
        own = measure > 0 and spec.guard[measure - 1].ratio
        return f"size {measure * bool(own or spec.unit_column)} {arm}" if own or spec.sized else None

    arms = range(max(len(spec.totals), 1))
    return [[Amount(f"total {m} {arm}", size(m, arm)) for arm in arms] for m in range(1 + len(spec.guard))]


def numbers_of(source: Source, spec: ExperimentSpec) -> dict[str, Floats]:
    """Each of the `amounts`, and any "squares" or "jump" of each arm. What is blank is noted on the table."""
    table, measure = source.table, spec.measures[0]
    found: dict[str, Floats] = {}
    ones, absent = np.broadcast_to(1.0, len(table)), np.zeros(len(table), bool)
    for arm, of_arm in enumerate(zip(*amounts(spec), strict=True)):
        size = _column(table, spec.sizes, arm) if spec.sizes else ones
        total = _column(table, spec.totals, arm, spec.signed) if spec.totals else ones
        if measure.check:
            measure.check(total, size, table.place)
        absent |= np.isnan(total) | np.isnan(size) if spec.sizes else np.isnan(total)
        main, *guards = of_arm
        averaged = spec.mean or (spec.totals and spec.totals[arm] in source.roles.averages)
        found |= {main.total: total * size if averaged else total} | ({main.size: size} if main.size else {})
        if spec.mean:
            variance = _column(table, spec.variance, arm) if spec.variance else np.nan
            found[f"squares 0 {arm}"] = variance * np.maximum(size - 1, 0)
        for m, (amount, parts) in enumerate(zip(guards, spec.guard_parts, strict=True), 1):
            name, over = parts[arm]
            found[amount.total] = table.numbers(name) * (size if name in source.roles.averages else 1.0)
            found |= {amount.size: _column(table, (over,), 0) if over else size} if amount.size else {}
            if spec.mean:
                own = None if over else _variance_of(table, spec, arm, name)
                variance = _column(table, (own,), 0) if own else np.nan
                found[f"squares {m} {arm}"] = variance * np.maximum(size - 1, 0)
    if spec.jumps:
        found["jump 0 0"] = np.nan_to_num(table.numbers(spec.jumps))
    table.notes.extend(noted(MISSING, np.count_nonzero(absent)))
    _note_blanks(table, spec, found, absent)
    return found


def _variance_of(table: Table, spec: ExperimentSpec, arm: int, guard: str) -> str | None:
    """A summary guard's variance is named as the main measure's is: wait_var for wait_mean, say."""
    if not spec.variance:
        return None
    mean, variance = _words(spec.mean[arm]), _words(spec.variance[min(arm, len(spec.variance) - 1)])
    wanted = _words(guard) - (mean - variance) | (variance - mean)
    found = [name for name in table.names if _words(name) == wanted]
    return found[0] if len(found) == 1 and kind_of(guard) == "average" else None


def _words(name: str) -> set[str]:
    return set(words_of(name).split())


def _column(table: Table, names: tuple[str, ...], arm: int, signed: bool = False) -> Floats:
    x = table.numbers(name := names[min(arm, len(names) - 1)])
    if not signed and (x < 0).any():
        row = int((x < 0).argmax())
        raise DataError(f"{table.place(row)} has {x[row]:g} under {quoted(name)}, which cannot be negative.")
    return x


def _note_blanks(table: Table, spec: ExperimentSpec, found: dict[str, Floats], absent: np.ndarray) -> None:
    """Besides those of the main measure, which are `absent`."""
    main, *guards = amounts(spec)
    if spec.sizes and absent.any():
        sizes = np.sum([found[str(amount.size)] for amount in main], axis=0)
        table.notes.extend(lacking(sizes, "trials" if spec.trials else "a size"))
    if spec.variance:
        unknown = np.sum([found[f"squares 0 {arm}"] for arm in range(len(main))], axis=0)[~absent]
        table.notes.extend([*lacking(unknown, "a variance"), *noted(MISSING, np.isnan(unknown).sum())])
    for own, names in zip(guards, spec.guard_columns, strict=True):
        for amount, name in zip(own, names, strict=True):
            table.notes.extend(lacking(found[amount.total][~absent], quoted(table.find(name))))


@dataclass(frozen=True)
class Moments:
    """By sum, and then by column: the total, the size, and any covariates that are numbers.

    Attributes:
        count: Of rows, or of units.
        products: Of each two columns about their means, summed.
    """

    count: Floats
    total: Floats
    products: Floats
    negative: Floats

    @classmethod
    def of(cls, sums: pl.DataFrame, amount: Amount, lines: Sequence[str] = ()) -> Self:
        def column(name: str, blank: float = 0.0) -> Floats:
            return sums[name].fill_null(blank).to_numpy() if name in sums.columns else np.zeros(sums.height)

        names = [amount.total, amount.size or "count", *lines]
        products = [[column(" x ".join(sorted([a, b]))) for b in names] for a in names]
        total = np.column_stack([column(name, np.nan) for name in names])
        return cls(
            column("count"), total, np.transpose(products, (2, 0, 1)), column(f"negative {amount.total}")
        )

    def cells(self, starts: Ints) -> Record:
        """A cell for each run of sums from one of the `starts`. Its line is that of least squares."""
        cells = np.zeros(len(starts), CELL)
        bounds, products = readonly(np.r_[starts, len(self.count)], np.int64), readonly(self.products)
        _pool(readonly(self.count), readonly(self.negative), readonly(self.total), products, bounds, cells)
        return cells


@kernel
def _pool(
    count: Floats, negative: Floats, total: Floats, products: Floats, starts: Ints, cells: Record
) -> None:
    for i in range(len(cells)):
        cell = cells[i]
        for j in range(starts[i], starts[i + 1]):
            x, n, k = total[j, 0], total[j, 1], count[j]
            xx, xn, nn = products[j, 0, 0], products[j, 0, 1], products[j, 1, 1]
            if math.isnan(x + n):
                continue
            # The residuals about the ratio of the sums add up to zero, so only centred products count.
            ratio, weight = x / n if n > 0 else 0.0, nn + n * n / k
            tilt = (xn - ratio * nn) / weight if weight > 0 else 0.0
            squares = xx - 2 * ratio * xn + ratio**2 * nn - weight * tilt**2
            apart = ratio + tilt - cell["slope"]
            share = weight / (cell["weight"] + weight) if weight > 0 else 0.0
            cell["squares"] += max(squares + (n == 0) * x * x / k, 0.0) + cell["weight"] * share * apart**2
            cell["slope"] += share * apart
            cell["weight"] += weight
            cell["count"] += k
            cell["negative"] += negative[j]
            cell["total"] += x
            cell["size"] += n
        if cell["count"] <= 1:
            cell["squares"] = 0.0
        if cell["count"] == 0:  # a cell with nothing known keeps what its first row has
            cell["total"], cell["size"] = total[starts[i], 0], total[starts[i], 1]
