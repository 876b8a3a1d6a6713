"""What `track` and `backtest` share: their tables become a panel, whose series learn from each other."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bide._errors import ModelError
from bide._fields import Fields, fields_of, fill
from bide._jit import Record
from bide._threads import in_chunks
from bide.engine import run
from bide.engine.run import Job, Result, Spec
from bide.engine.state.saved import SavedState
from bide.filtering.pool.evidence import (
    FEWEST_SERIES,
    PooledForecast,
    PoolSums,
    advise,
    blank_readers,
    gaps_of,
    gather,
    total,
)
from bide.filtering.series import Series
from bide.prepare.panel import Panel
from bide.prepare.series import from_array, pinned, prepare
from bide.tables import Table

R = TypeVar("R")
_BLOCK_SERIES = 2500  # a series' model takes some kilobytes, however few its rows


class SeriesJob(Job[Spec, Panel]):
    def pinned(self, spec: Spec, table: Table) -> Spec:
        return pinned(spec, table)  # type: ignore[return-value]

    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Panel]:
        found, panel = prepare(table, spec.separated(table.names))
        if spec.pool and not panel.aligned:
            raise ModelError("--pool needs a time column, to tell which rows came first. Leave it out.")
        return found, replace(panel, fits={} if panel.starts[-1] <= run.BLOCK_ROWS else None)  # type: ignore[return-value]

    def on_array(self, spec: Spec, y: Any) -> tuple[Result[Spec, Panel], Any]:
        """With the array's rows, oldest first."""
        panel, order = from_array(y, spec)
        return self.decide(spec, *self.share(spec, [panel])), order

    def share(
        self, spec: Spec, parts: list[Any], lazily: Callable[[Any], Any] = lambda work: work
    ) -> list[Any]:
        """One pass finds the table's end and its usual spacing, and a second adds up the pool's sums."""
        survey = lazily(_joined)([lazily(partial(_survey, pooling=spec.may_pool))(part) for part in parts])
        pool = lazily(_pool)([lazily(_evidence)(part, survey) for part in parts], survey)
        return [lazily(_told)(part, survey, pool) for part in parts]

    def block_groups(self, spec: Spec, data: Panel) -> int:
        """An array's costs and variances may be arrays too, so it is taken whole."""
        return min(super().block_groups(spec, data), _BLOCK_SERIES) if not data.array else data.groups


class _Extent(NamedTuple):
    """Of a table or a part: its last time, how many series may pool, and how many have each spacing."""

    end: float
    series: int
    gaps: Counter[float]

    @property
    def length(self) -> float:
        """Of the pool's period: the spacing that most series have, or NaN if too few share one."""
        shared = (gap for gap in sorted(self.gaps) if self.gaps[gap] >= FEWEST_SERIES)
        return max(shared, key=self.gaps.__getitem__, default=np.nan)


def _survey(panel: Panel, pooling: bool) -> _Extent:
    """Without a shared clock, no row is known to be earlier than another series'."""
    times = panel.series.times[panel.last_rows[panel.rows_read > 0]]
    end = float(times.max(initial=-np.inf)) if panel.aligned else -np.inf
    if not (pooling and panel.aligned):
        return _Extent(end, 0, Counter())
    if (length := panel.shared.get("pool.length", [np.nan])[0]) > 0:
        return _Extent(end, FEWEST_SERIES, Counter({length: FEWEST_SERIES}))
    gaps = Counter(np.concatenate(_each(panel, gaps_of)).tolist())
    return _Extent(end, max(panel.groups, FEWEST_SERIES * bool(panel.shared)), gaps)


def _joined(parts: list[_Extent | None]) -> _Extent:
    ends, series, gaps = zip(_Extent(-np.inf, 0, Counter()), *filter(None, parts), strict=True)
    return _Extent(max(ends), sum(series), sum(gaps, Counter()))


def _evidence(panel: Panel, survey: _Extent) -> PoolSums | None:
    """What earlier runs had gathered, and what the new rows add."""
    if survey.series < FEWEST_SERIES:
        return None
    earlier = PoolSums.blank(panel.shared.get("pool.periods", np.empty(0)))
    fill(earlier.sums, "pool", slice(None), panel.shared)
    return total([earlier, *_each(panel, partial(gather, length=survey.length))])


def _pool(parts: list[PoolSums | None], survey: _Extent) -> tuple[Fields, PooledForecast | None]:
    if survey.series < FEWEST_SERIES:
        return {}, None
    evidence = total(filter(None, parts))
    fields = {"pool.length": np.array([survey.length]), "pool.periods": evidence.periods}
    return fields | fields_of(evidence.sums, "pool"), advise(evidence, survey.length)


def _told(panel: Panel, survey: _Extent, pool: tuple[Fields, PooledForecast | None]) -> Panel:
    shared, advice = pool
    read = panel.read + " The series learnt from each other." * bool(advice and advice.given)
    readers = panel.readers if advice else None
    return replace(panel, end=survey.end, shared=shared, advice=advice, read=read, readers=readers)


def _each(panel: Panel, work: Callable[[Series, Record], R]) -> list[R]:
    """Block by block, with the readers that earlier runs left, or else new ones."""

    def on_block(first: int, stop: int) -> R:
        readers = blank_readers(stop - first) if panel.readers is None else panel.readers[first:stop]
        return work(panel.series.part(np.arange(first, stop))[0], readers)

    return in_chunks(
        on_block, panel.groups, run.BLOCK_ROWS * panel.groups // int(panel.starts[-1]), "Pooling"
    )
