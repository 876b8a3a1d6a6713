"""A run's rows through the loop. They only teach: what the loop holds on the way is a replay.

A series is warming up or running. One that is warming up is trained afresh on all its rows, which are
stored for the next run. One that is running carries on from its saved state.
"""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Ints, readonly
from bide._fields import Fields, pick
from bide._jit import Record
from bide.filtering.learner import Learner, Memory
from bide.filtering.series import Series, ranges
from bide.jobs.track.plan import Plan
from bide.prepare.panel import Batch
from bide.revising.loop import Decisions, State, blank_runs
from bide.revising.run import begin, readings_in

WARM_UP = 128
"""Without `train`, a series warms up until it has this many rows: two years of weeks, and more."""

_COLUMNS = ("values", "times", "trials")


class Learnt(NamedTuple):
    """The `state` after some `series`, which are each one's stored rows and then its new ones.

    Attributes:
        short: How many readings a series that has too few for its model has to train on; otherwise -1.
        warming: Whether a series is still warming up.
    """

    state: State
    series: Series
    decisions: Decisions
    short: Ints
    warming: Bools

    def fields(self, learner: Learner) -> Fields:
        """The learner's memory, and the rows of the series that are warming up."""
        rows = self.series.lengths * self.warming
        used, head = np.arange(rows.max()) < rows[:, None], self.series.head(rows)
        fields = {"warming.rows": rows.astype(float)}
        for name, column in _columns(head).items():
            fields[f"warming.{name}"] = np.full(used.shape, np.nan)
            fields[f"warming.{name}"][used] = column
        return fields | learner.save(self.state.memory)


def learn(plan: Plan, batch: Batch, new: Series, runs: Record, saved: Fields, train: int | None) -> Learnt:
    """`runs` and `saved` are what earlier runs left."""
    learner, count = plan.rule.learner, len(runs)
    going_on = batch.counted > 0
    stored = (np.nan_to_num(saved.get("warming.rows", 0.0)) * going_on).astype(np.int64)
    running = going_on & (stored == 0) & (runs["clock"]["step"] > 0)
    series = _after_stored(new, batch, stored, saved) if stored.any() else new
    rows = np.minimum(train or series.lengths, series.lengths)
    readings = readings_in(series, rows)
    short = ~running & ((readings < learner.needs) | (rows == 0))
    parts = []
    if running.any():
        memory = learner.restore(saved if running.all() else pick(saved, running), running.sum())
        parts.append((running, State(runs[running], memory)))
    if (trained := ~running & ~short).any():
        at, fits = np.flatnonzero(trained), batch.panel.fits
        fit = None if fits is None else fits.setdefault((at.tobytes(), rows.tobytes()), [])
        costs = plan.costs.part(at, count)
        parts.append((trained, begin(plan.rule, series.part(at)[0], rows[at], costs, plan.lone_step, fit)))
    state = _joined(learner, parts, count)
    decisions, _ = plan.replay(state, series, rows * (trained & (rows == train)))
    early = (series.lengths < WARM_UP) | short if train is None else series.lengths <= train
    return Learnt(state, series, decisions, np.where(short, readings, -1), early & ~running)


def _joined(learner: Learner, parts: list[tuple[Bools, State]], count: int) -> State:
    """One state from those of some of the series. The rest have no model."""
    if parts and parts[0][0].all():
        return parts[0][1]
    width = max((part.memory.tables.shape[1] for _, part in parts), default=0)
    runs, memory = blank_runs(count), Memory(np.zeros(count, learner.dtype), np.zeros((count, width)))
    for chosen, part in parts:
        runs[chosen], memory.states[chosen] = part.runs, part.memory.states
        memory.tables[chosen, : part.memory.tables.shape[1]] = part.memory.tables
    return State(runs, memory)


def _columns(series: Series) -> Fields:
    return {name: x for name in _COLUMNS if (x := getattr(series, name)) is not None} | dict(series.columns)


def _after_stored(new: Series, batch: Batch, stored: Ints, saved: Fields) -> Series:
    """A cost that was not stored is taken from the last row, and a given column is blank."""
    count, width = saved["warming.values"].shape
    places = len(new.values) + width * np.arange(count)
    first, stop = (
        np.column_stack([places, new.starts[:-1]]),
        np.column_stack([places + stored, new.starts[1:]]),
    )
    rows, starts = ranges(first.ravel(), stop.ravel())
    last, columns = batch.last, {}
    for name, column in _columns(new).items():
        earlier = saved.get(f"warming.{name}", np.full((count, width), np.nan))
        if name in last.columns and name not in last.given:
            earlier = np.where(np.isnan(earlier), last.columns[name][:, None], earlier)
        columns[name] = readonly(np.append(column, earlier)[rows])
    own = {name: columns.pop(name) for name in _COLUMNS if name in columns}
    return new._replace(starts=readonly(starts[::2], np.int64), columns=columns, **own)  # type: ignore[arg-type]
