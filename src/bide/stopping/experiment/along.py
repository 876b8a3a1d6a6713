"""Running figures over the rows of many groups at once."""

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide.stopping.experiment.rows import Rows


class Along:
    """Running figures within each group, which carry on from those `before` its rows."""

    def __init__(self, rows: Rows) -> None:
        self.starts, self.lengths = rows.starts, np.diff(rows.starts)
        self.owner = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self._some = self.lengths > 0
        self._last = rows.starts[1:][self._some] - 1

    def sum(self, x: Floats, before: Floats) -> Floats:
        """Each group is added up by itself, so that an infinity in one does not reach the next."""
        x = np.array(x, float)
        with np.errstate(invalid="ignore"):
            x[self.starts[:-1][self._some]] += before[self._some]
        if len(x) == self._some.sum():
            return x
        frame = pl.DataFrame({"x": x, "owner": self.owner})
        return frame.select(pl.col("x").cum_sum().over("owner")).to_series().to_numpy()

    def carry(self, x: Floats, kept: Floats) -> Floats:
        """The running sum. `kept` is moved on."""
        total = self.sum(x, kept)
        self.keep(total, kept)
        return total

    def latest(self, x: Floats, seen: Bools, before: Floats) -> Floats:
        """At the latest row so far that was seen."""
        at = np.maximum.accumulate(np.where(seen, np.arange(len(x)), -1))
        return np.where(at >= self.starts[self.owner], x[at], before[self.owner])

    def step(self, x: Floats, seen: Bools, kept: Floats) -> Floats:
        """How far x has moved since the last row seen before this one. `kept` is moved on."""
        latest = self.latest(x, seen, kept)
        earlier = self.earlier(latest, kept)
        self.keep(latest, kept)
        return x - earlier

    def earlier(self, x: Floats, before: Floats) -> Floats:
        """At the row before each."""
        earlier = np.roll(x, 1)
        earlier[self.starts[:-1][self._some]] = before[self._some]
        return earlier

    def keep(self, x: Floats, kept: Floats) -> None:
        kept[self._some] = x[self._last]
