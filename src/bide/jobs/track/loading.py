"""A table's columns as series for a hold-or-revise rule."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Ints, counts, readonly
from bide._errors import ModelError
from bide._fields import Fields
from bide._jit import Record
from bide.engine.state.saved import Resumed, SavedState
from bide.filtering.auto.learner import Auto
from bide.filtering.pool.advice import FEWEST_SERIES
from bide.filtering.pool.evidence import blank_readers
from bide.filtering.pool.learner import Pooled
from bide.filtering.series import Series
from bide.jobs.runner import Job, Rows
from bide.jobs.track.amounts import CHECKS
from bide.jobs.track.asked import costs_of, rule_of
from bide.jobs.track.block import Plan
from bide.jobs.track.columns import CostColumns, own_names, read_costs
from bide.jobs.track.given import count_missing
from bide.jobs.track.pooling import Pool, Reading, pool_on_dask, reader_fields, resumed_readers
from bide.jobs.track.spec import BacktestSpec, SeriesSpec, TrackSpec
from bide.prepare.blanks import lacking
from bide.prepare.roles import ROW_COUNT, Roles
from bide.prepare.shape import by_series, series_columns
from bide.prepare.source import arrange, guessed
from bide.tables import Table, Times, from_frame

_TICKS_A_DAY = 86_400e6  # whole microseconds, so that even stamps are exactly even


def ticks(times: Times, length: Any) -> Any:
    """A time, or a length of time, on the clock that rules run on."""
    return np.rint(length * _TICKS_A_DAY) if times.unit == "day" else length


def tick_days(times: Times) -> float:
    return times.days_per_unit / ticks(times, 1.0)


def plan_on(times: Times, spec: SeriesSpec, rates: bool, relative: bool) -> Plan:
    """The rule, and the costs on this clock."""
    costs = costs_of(spec, lambda duration: ticks(times, times.span(duration)), relative)
    return Plan(rule_of(spec, rates), costs, ticks(times, 1.0), spec.train is not None)


def calendar_of(stamps: Any) -> Times:
    """Dates from an array, a list or an index."""
    if hasattr(stamps, "to_frame") and not isinstance(stamps, pl.Series):
        return from_frame(stamps.to_frame(name="time").reset_index(drop=True)).times(["time"])
    if isinstance(stamps, np.ndarray) and stamps.dtype.kind == "M":
        stamps = stamps.astype("datetime64[us]")
    return from_frame(pl.DataFrame({"time": stamps})).times(["time"])


@dataclass(frozen=True, eq=False)
class SeriesJob(Job):
    """What `track` and `backtest` share. `columns` are in the table's order: "value", and any "trials".

    Attributes:
        pool: What the series have taught each other, with the `readers` that a later run carries on from.
    """

    failure = "Too little data"
    block_groups = 2500  # a series' model takes some kilobytes, however few its rows
    spec: TrackSpec | BacktestSpec
    columns: Fields
    costs: CostColumns
    pool: Pool | None = field(default=None, kw_only=True)
    readers: Record = field(default=None, kw_only=True)

    @classmethod
    def settings(cls, spec: TrackSpec) -> dict[str, Any]:
        settings = {name: getattr(spec, name) for name in ("period", "revisions", "train", "sum_per")}
        model = _stated(rule_of(spec, spec.successes is not None).learner)
        return settings | {"model": model, "keys": len(spec.by)}

    @classmethod
    def pinned(cls, spec: TrackSpec, table: Table) -> TrackSpec:
        value = spec.successes or spec.value
        if spec.sum_per and spec.successes and not spec.trials:
            spec = spec.changed(trials=ROW_COUNT)
        named = series_columns(spec.value, table) or (str(value),) * (value is not None)
        return spec.changed(
            **guessed(table, spec, (*named, spec.trials, *own_names(spec, table)), value is None)
        )

    @classmethod
    def lengthened(cls, spec: TrackSpec, table: Table) -> tuple[TrackSpec, Table]:
        return by_series(*super().lengthened(spec, table))

    @classmethod
    def load(cls, spec: TrackSpec, table: Table, saved: SavedState | None) -> Self:
        variances = vars(spec.model).values() if hasattr(spec.model, "noise_var") else ()
        amounts = [getattr(spec, option) for option in CHECKS]
        if any(map(np.ndim, (*amounts, spec.error_cost.gamma, *variances))):
            raise ModelError(
                "With a table, each cost and variance is one number, though a cost may name a column. For an "
                "array with one a series, pass the readings as a 2-D array."
            )
        roles = Roles(
            (str(spec.successes or spec.value),),
            (spec.trials,) if spec.trials else (),
            others=own_names(spec, table),
        )
        source = arrange(table, spec, spec.time, roles)
        table = source.table
        name = table.find(str(spec.successes or spec.value))
        columns = {"value": table.numbers(name)}
        if not spec.trials:
            source.check_zeros(name, columns["value"], None)
        if spec.successes:
            trials = np.ones(len(table)) if spec.trials is None else table.numbers(spec.trials)
            counts(columns["value"], trials, table.place)
            if spec.trials:
                source.check_zeros(name, columns["value"], trials)
                table.notes.extend(lacking(trials, "trials"))
            columns = {"value": np.where(np.isnan(trials), np.nan, columns["value"]), "trials": trials}
        costs = read_costs(spec, source, name, columns["value"])
        return cls(
            spec,
            source,
            name,
            source.describe(name, count_missing(spec, source, columns["value"])),
            columns,
            costs,
        )

    @property
    def plan(self) -> Plan:
        plan = plan_on(self.source.times, self.spec, "trials" in self.columns, self.costs.relative)
        if self.pool is None or not isinstance(own := plan.rule.learner, Auto):
            return plan
        return plan._replace(rule=plan.rule._replace(learner=Pooled(own, self.pool.advice)))

    @classmethod
    def may_pool(cls, spec: TrackSpec | BacktestSpec) -> bool:
        """Only the automatic model with nothing fixed, since a pool would overrule what was."""
        automatic = rule_of(spec, spec.successes is not None).learner == Auto()
        return automatic and spec.pool is not False

    def reading(self, readers: Record = None) -> Reading | None:
        """The series as a pool reads them. Without times, no row is known to be earlier than another's."""
        if not (self.may_pool(self.spec) and self.source.time_names):
            return None
        groups = self.source.groups
        readers = blank_readers(len(groups)) if readers is None else readers
        return Reading(self.series, int(groups.starts[-1]), readers)

    def with_shared(self, shared: Fields | None, resumed: Resumed | None, saved: SavedState | None) -> Self:
        if (reading := self.reading()) is None:
            if self.spec.pool:
                raise ModelError(
                    "--pool needs a time column and the automatic model, with no part of it fixed and no "
                    "--given. Leave it out."
                )
            return self
        if shared is not None or self.source.table.partial:
            return self._in_pool(Pool.of(shared or {}), None)
        earlier = saved.content.shared if saved else {}
        if not earlier and len(reading.readers) < FEWEST_SERIES:
            return self
        if saved is None or resumed is None:
            return self._in_pool(reading.added_to(Pool.of({})), None)
        if resumed.relearnt.any() and saved.is_whole(resumed):
            earlier = {}
        reading = reading._replace(readers=resumed_readers(resumed, resumed.state if earlier else {}))
        return self._in_pool(reading.added_to(Pool.of(earlier)), reading.readers)

    def _in_pool(self, pool: Pool, readers: Record) -> Self:
        """A pool that has no advice yet matters only to a later run."""
        if not pool.advice.given:
            return self if readers is None else replace(self, pool=pool, readers=readers)
        read = f"{self.read} The series learnt from each other."
        return replace(self, pool=pool, readers=readers, read=read)

    @classmethod
    def shared_on_dask(cls, spec: TrackSpec, frame: Any, load: Callable[[Any], Any]) -> Any:
        def read(part: Any) -> Reading | None:
            job: SeriesJob | None = load(part)
            return None if job is None else job.reading()

        return pool_on_dask(frame.to_delayed(), read) if cls.may_pool(spec) else None

    def shared_state(self) -> tuple[Fields, Fields]:
        return ({}, {}) if self.pool is None else (self.pool.fields(), reader_fields(self.readers))

    def rows(self, first: int, stop: int) -> Rows:
        """With times in `ticks`."""
        groups = self.source.groups.between(first, stop)
        times = ticks(self.source.times, self.source.sorted_times(groups))
        return Rows(
            groups.starts, times, {name: groups.take(column) for name, column in self.columns.items()}
        )

    def series(self, first: int, stop: int, counted: Ints | None = None) -> Series:
        """Without a time column, rows are numbered on from those `counted` before."""
        starts, times, columns = self.rows(first, stop)
        if counted is not None and not self.source.time_names:
            times = times + np.repeat(counted, np.diff(starts))
        days = readonly(np.full(stop - first, tick_days(self.source.times)))
        groups = self.source.groups.between(first, stop)
        costs = {name: groups.take(column) for name, column in self.costs.columns.items()}
        return Series(columns["value"], readonly(times), starts, days, columns.get("trials"), columns=costs)


def _stated(model: Any) -> Any:
    """A model's kind and the fields that are set, so that adding a field leaves saved state valid."""
    if not is_dataclass(model):
        return model
    given = (part.name for part in fields(model) if getattr(model, part.name) != part.default)
    return {"kind": getattr(model, "saved_as", type(model).__name__)} | {
        name: _stated(getattr(model, name)) for name in given
    }
