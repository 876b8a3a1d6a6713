"""A `StateSpace` as a rule: each series' sensors are filtered, and all its states are revised together."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._fields import Fields
from bide._jit import Record, record
from bide.engine.rule import Step
from bide.filtering.series import spacing
from bide.filtering.statespace.filter import StateBelief
from bide.jobs.track.standing import TOLD, Standing, known, summary_of
from bide.options.series import SeriesSpec
from bide.prepare.panel import Batch, Panel, ticks
from bide.revising.vector import VectorRun
from bide.revising.vector_track import VectorTrack, row_type

_BY_STATE = ("estimate", "standard_error", "target", "centre", "half_width", "held", "previous")
_UNSEEN = "the readings never show every state. Give more rows, or give the model a mean and a cov"


@dataclass
class VectorState(Standing):
    """With the filter's `belief` at the last row, and a `clock`: the first time and the usual gap."""

    belief: Record
    clock: Record


@dataclass(frozen=True, eq=False)
class StatesRule:
    """Times are in ticks, and so is the `period` that the error cost is for, if there is one.

    Numbers are in the model's unit of time. On a `calendar`, that unit is the period, or else each series'
    own usual gap, and time 0 is its first date. So no other series has a say.
    """

    spec: SeriesSpec
    period: float | None
    calendar: bool

    @classmethod
    def of(cls, spec: SeriesSpec, panel: Panel) -> "StatesRule":
        period = spec.period and ticks(panel.clock, panel.clock.span(spec.period))
        return cls(spec, period, panel.clock.unit != "number")

    def start(self, groups: int) -> VectorState:
        counts = record("revised", "revisions", "rows_since_revision")
        last = np.full(groups, np.nan, row_type(self.spec.model.shape[1]).descr + counts.descr)
        prior = StateBelief.prior(self.spec.model, self.spec.integrated)
        belief = np.full(groups, np.nan, record(**{name: x.shape for name, x in prior._asdict().items()}))
        return VectorState(
            last, np.full(groups, np.nan, TOLD), belief, np.full(groups, np.nan, record("origin", "gap"))
        )

    def run_on(self, clock: Record, times: Floats, train: int | None) -> tuple[VectorRun, Floats]:
        """A run for one series, and its times in the model's unit. What its `clock` lacks comes from them."""
        spec = self.spec
        if math.isnan(clock["gap"]):
            rows = np.array([min(train or len(times), len(times))])
            clock["origin"], clock["gap"] = times[0], spacing(times, np.array([0, len(times)]), rows)[0]
        gap = float(clock["gap"]) if clock["gap"] > 0 else self.period or 1.0
        origin, unit = (clock["origin"], self.period or gap) if self.calendar else (0.0, 1.0)
        error_cost = spec.error_cost.gamma * gap / (self.period or gap)
        run = VectorRun(
            spec.model, spec.switch_cost, error_cost, period=gap / unit, integrated=spec.integrated
        )
        return run, (times - origin) / unit

    def step(self, state: VectorState, batch: Batch) -> Step:
        panel, new, replayed, decided = batch.panel, batch.new, state.last.copy(), state.last.copy()
        sensors, paths, runs = Panel.sensors_of(new), [], []
        for i, counted in enumerate(batch.counted):
            rows, before = slice(*new.starts[i : i + 2]), state.told["read_at"][i : i + 1]
            if not (going_on := bool(counted and before == before)):
                state.clock[i] = np.nan
            run, times = self.run_on(
                state.clock[i], np.r_[before[:going_on], new.times[rows]], self.spec.train
            )
            if going_on:
                belief = StateBelief._make(state.belief[i][name] for name in StateBelief._fields)
                run.resume(belief, times[0], state.last["held"][i])
            if rows.stop > rows.start:
                paths.append(run.run(sensors[rows], times[going_on:]).fields())
                revised = np.flatnonzero(paths[-1]["revised"])
                replayed[i]["revised"], replayed[i]["revisions"] = paths[-1]["revised"][-1], len(revised)
                replayed[i]["rows_since_revision"] = rows.stop - rows.start - 1 - np.r_[-1, revised][-1]
            state.belief[i] = run.belief
            runs.append(run)
        terms = zlib.crc32(
            np.append(self.spec.switch_cost, self.spec.error_cost.gamma).astype(float).tobytes()
        )
        state.take_stock(batch, new, replayed, np.full(panel.groups, terms))
        for i, run in enumerate(runs):
            for name, column in run.decided_from(state.last["previous"][i]).fields().items():
                decided[name][i] = column[0]
        state.propose(decided)
        ended = state.ended(panel, state.clock["gap"])
        acts = (decided["revised"] == 1) | ~known(decided["previous"])
        state.publish(decided["target"], acts & ~ended & ~panel.earlier.refused)
        own: dict[str, Any] = by_state({name: state.last[name] for name in decided.dtype.names})
        own["problem"] = np.where(known(decided["estimate"]), None, _UNSEEN)  # type: ignore[call-overload]
        path = {name: np.concatenate([part[name] for part in paths]) for name in (paths[0] if paths else ())}
        return Step(state.figures(panel, ended, own), [], path)

    def summarise(self, step: Step) -> pl.DataFrame:
        return summary_of(step.figures)


def by_state(fields: Fields) -> Fields:
    """Each figure of a state in a column, numbered as the states are: held_0, held_1 and so on."""
    track = VectorTrack.of(fields)
    columns = {f"{name}_{i}": x for name in _BY_STATE for i, x in enumerate(getattr(track, name).T)}
    return columns | {"distance": track.distance}
