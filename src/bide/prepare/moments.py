"""One measure's sums as arrays, and the cells that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._jit import Record
from bide.prepare.numbers import Amount
from bide.stopping.experiment.rows import CELL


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
        known = ~np.isnan(self.total[:, 0] + self.total[:, 1])
        columns = self.count, self.negative, *self.total.T[:2], *self.products[:, [0, 0, 1], [0, 1, 1]].T
        count, negative, x, n, xx, xn, nn = np.where(known, columns, 0.0)
        k = np.maximum(count, 1)

        def over(a: Floats, b: Floats) -> Floats:
            return np.asarray(np.divide(a, b, out=np.zeros(len(a)), where=b > 0))

        def added(column: Floats) -> Floats:
            return np.add.reduceat(column, starts)

        # The residuals about the ratio of the sums add up to zero, so only centred products come into them.
        ratio, weight = over(x, n), nn + n * n / k
        tilt = over(xn - ratio * nn, weight)
        squares = xx - 2 * ratio * xn + ratio**2 * nn - weight * tilt**2 + (n == 0) * x * x / k
        cells = np.zeros(len(starts), CELL)
        cells["count"], cells["weight"], cells["negative"] = map(added, (count, weight, negative))
        cells["slope"] = over(added(weight * (ratio + tilt)), cells["weight"])
        apart = ratio + tilt - np.repeat(cells["slope"], np.diff(starts, append=len(k)))
        cells["squares"] = np.where(cells["count"] > 1, added(squares.clip(0) + weight * apart**2), 0.0)
        # A cell with nothing known keeps what its first row has.
        sums = np.where(cells["count"] > 0, [added(x), added(n)], self.total[starts, :2].T)
        cells["total"], cells["size"] = sums
        return cells
