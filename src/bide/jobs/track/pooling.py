"""The pool of one table: a quick pass over all its series, before any of them is decided."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bide._fields import Fields, fields_of, fill
from bide._jit import Record
from bide._threads import in_chunks
from bide.engine.run import BLOCK_ROWS
from bide.engine.state.saved import Resumed
from bide.filtering.pool.advice import FEWEST_SERIES, Advice, advise
from bide.filtering.pool.evidence import SUMS, Evidence, blank_readers, gaps_of, gather, total
from bide.filtering.series import Series

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Pool:
    """What the series have taught so far. A period has this `length`, which is NaN until they show it."""

    length: float
    evidence: Evidence

    @cached_property
    def advice(self) -> Advice:
        return advise(self.evidence, self.length)

    def fields(self) -> Fields:
        sums = fields_of(self.evidence.sums, "pool")
        return {"pool.length": np.array([self.length]), "pool.periods": self.evidence.periods, **sums}

    @classmethod
    def of(cls, fields: Fields) -> "Pool":
        """The reverse of `fields`. Without any, a pool that knows nothing."""
        periods = fields.get("pool.periods", np.empty(0))
        sums = np.zeros(len(periods), SUMS)
        fill(sums, "pool", slice(None), fields)
        return cls(float(fields.get("pool.length", [np.nan])[0]), Evidence(periods, sums))


class Reading(NamedTuple):
    """A table, or a part of one, on its way into a pool.

    Attributes:
        series: Gives those from `first` up to `stop`.
        readers: A record a series, which `evidence` moves on.
    """

    series: Callable[[int, int], Series]
    rows: int
    readers: Record

    def gaps(self) -> Counter[float]:
        """How many series have each spacing."""
        return Counter(np.concatenate(self._each(gaps_of)).tolist())

    def evidence(self, length: float) -> Evidence:
        return total(self._each(lambda series, readers: gather(series, readers, length)))

    def added_to(self, pool: Pool) -> Pool:
        length = pool.length if pool.length > 0 else usual_gap([self.gaps()])
        return Pool(length, total([pool.evidence, self.evidence(length)]))

    def _each(self, work: Callable[[Series, Record], R]) -> list[R]:
        count = len(self.readers)
        return in_chunks(
            lambda first, stop: work(self.series(first, stop), self.readers[first:stop]),
            count,
            BLOCK_ROWS * count // self.rows,
            "Pooling",
        )


def usual_gap(parts: Iterable[Counter[float]]) -> float:
    """The spacing that most series have, or NaN if too few share one."""
    counts: Counter[float] = sum(parts, Counter())
    shared = (gap for gap in sorted(counts) if counts[gap] >= FEWEST_SERIES)
    return max(shared, key=counts.__getitem__, default=np.nan)


def pool_on_dask(parts: list[Any], read: Callable[[Any], Reading | None]) -> Any:
    """The fields of a pool, lazily. One pass over the parts finds its period, and a second adds its sums."""
    from dask import delayed

    def gaps(part: Any) -> Counter[float]:
        reading = read(part)
        return Counter() if reading is None else reading.gaps()

    def evidence(part: Any, length: float) -> Evidence:
        reading = read(part) if length > 0 else None
        return total([]) if reading is None else reading.evidence(length)

    def added(sums: list[Evidence], length: float) -> Fields:
        return Pool(length, total(sums)).fields()

    length = delayed(usual_gap)([delayed(gaps)(part) for part in parts])
    return delayed(added)([delayed(evidence)(part, length) for part in parts], length)


def resumed_readers(resumed: Resumed, stored: Fields) -> Record:
    """The readers where earlier runs left them, given the fields `stored` for each series.

    One whose history was corrected reads it again, but adds only the rows that the pool has not counted.
    """
    readers = blank_readers(len(resumed.rows))
    time = stored.get("pool.time", np.full(len(readers), np.nan))
    kept = ~np.isnan(time) & ~resumed.relearnt
    fill(readers, "pool", kept, {name: x[kept] for name, x in stored.items() if name.startswith("pool.")})
    readers["counted_to"] = np.fmax(readers["counted_to"], time)
    joins = ~kept & (resumed.seen < resumed.rows)
    readers["now"]["joined"][joins] = readers["late"]["joined"][joins] = 1
    return readers


def reader_fields(readers: Record) -> Fields:
    return {name: x for name, x in fields_of(readers, "pool").items() if name != "pool.counted_to"}
