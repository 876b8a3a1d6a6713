"""A table whose named columns are the sensors of a `StateSpace`, and `track` on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import ModelError
from bide._fields import Fields
from bide.engine.run import beside
from bide.engine.state.saved import Resumed, SavedState
from bide.jobs.runner import Job, Outcome, Result, Rows, Wanted
from bide.jobs.track.amounts import names_a_column
from bide.jobs.track.loading import ticks
from bide.jobs.track.states import Sensed, check_options, on_calendar, run_for
from bide.options.spec import flag_of, several
from bide.prepare.roles import Roles
from bide.prepare.shape import series_columns
from bide.prepare.source import arrange, guessed
from bide.tables import Table

_BY_STATE = ("estimate", "standard_error", "target", "centre", "half_width", "held")
_UNSEEN = "the readings never show every state. Give more rows, or give the model a mean and a cov"


@dataclass(frozen=True, eq=False)
class SensorJob(Job):
    """What `track` and `backtest` share. `columns` are the sensors, in the table's order of rows."""

    failure = "Too little data"
    columns: Fields

    @classmethod
    def settings(cls, spec: Any) -> dict[str, Any]:
        for name in ("state", "changes"):
            if spec.written.get(name) is not None:
                raise ModelError(
                    f"A StateSpace cannot take {flag_of(name)}. Run the whole history with summary=True, and "
                    "give the values in force as --current; or keep a Tracker."
                )
        return {}

    @classmethod
    def lengthened(cls, spec: Any, table: Table) -> tuple[Any, Table]:
        return spec, table

    @classmethod
    def pinned(cls, spec: Any, table: Table) -> Any:
        if table.partial:
            raise ModelError("A StateSpace does not run on Dask. Give a pandas or Polars frame, or a file.")
        sensors = spec.model.shape[0]
        names = series_columns(spec.value, table) or (several("", spec.value) if spec.value else ())
        found = guessed(table, spec, (*names, *_current_columns(spec)), not names and sensors == 1)
        names = (found["value"],) if "value" in found else tuple(map(table.find, names))
        if len(set(names)) != sensors or len(names) != sensors:
            raise ModelError(
                f"The model has {sensors} sensor{'s' * (sensors > 1)}, and --value names "
                f"{', '.join(names) or 'no column'}. Name a different column for each row of A, in order."
            )
        return spec.changed(**found | {"value": names})

    @classmethod
    def load(cls, spec: Any, table: Table, saved: SavedState | None) -> Self:
        source = arrange(table, spec, spec.time, Roles(spec.value, others=_current_columns(spec)))
        columns = {name: source.table.numbers(name) for name in spec.value}
        y = np.column_stack(list(columns.values()))
        check_options(spec, y)
        for name, column in columns.items():
            source.check_zeros(name, column, None)
        what = ", ".join(columns)
        return cls(spec, source, what, source.describe(what, int(np.isnan(y).sum())), columns)

    def rows(self, first: int, stop: int) -> Rows:
        """With times in `ticks`."""
        groups = self.source.groups.between(first, stop)
        times = ticks(self.source.times, self.source.sorted_times(groups))
        return Rows(groups.starts, times, {name: groups.take(x) for name, x in self.columns.items()})

    def sensed(self, group: int) -> Sensed:
        rows, times, period = self.rows(group, group + 1), self.source.times, self.spec.period
        y = np.column_stack(list(rows.columns.values()))
        length = period and ticks(times, times.span(period))
        return (Sensed if times.unit == "number" else on_calendar)(y, rows.times, length)


def _current_columns(spec: Any) -> tuple[str, ...]:
    current = spec.written.get("current")
    names = current if isinstance(current, list | tuple) else [current]
    return tuple(names) if all(map(names_a_column, names)) else ()


class VectorTrackJob(SensorJob):
    """Each figure of a state has a column, numbered as the states are: held_0, held_1 and so on."""

    name = "track"

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        lasts, details = [], []
        for group in range(first, stop):
            rows = self._decided(group)
            last = {name: column[-1:].copy() for name, column in rows.items()}
            lasts.append(last | {"revisions": rows["revised"].sum(keepdims=True)})
            details.append(rows if wanted.detail else {})
        return Outcome(_joined(lasts), _joined(details), {})

    def _decided(self, group: int) -> Fields:
        rows = self.sensed(group)
        out = run_for(rows, self.spec, self.spec.train).run(rows.y, rows.times, self._current(group))
        columns = {
            f"{name}_{state}": column
            for name in (*_BY_STATE, "previous")
            for state, column in enumerate(getattr(out, name).T)
        }
        return columns | {"distance": out.distance, "revised": out.revised}

    def _current(self, group: int) -> Any:
        """A group's values in force: as given, or the last entry of a column for each state."""
        groups = self.source.groups
        if not self._in_force:
            if self.spec.current is not None and len(groups) > 1:
                raise ModelError(
                    f"--current has one set of values, but there are {len(groups):,} groups. Name a column "
                    "for each state instead."
                )
            return self.spec.current
        filled = [x[~np.isnan(x)] for x in map(groups.between(group, group + 1).take, self._in_force)]
        if 0 < sum(map(bool, map(len, filled))) < len(filled):
            raise ModelError(
                f"--current has values for only some states of {groups.name(group) or self.what}. Fill in "
                "all of its columns, or none."
            )
        return [x[-1] for x in filled] if len(filled[0]) else None

    @cached_property
    def _in_force(self) -> list[Floats]:
        names, states = _current_columns(self.spec), self.spec.model.shape[1]
        if len(names) not in (0, states):
            raise ModelError(
                f"--current needs a column for each of the {states} states, and has {len(names)}."
            )
        return [self.source.table.numbers(name) for name in names]

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        groups, known = self.source.groups, pl.col("estimate_0").is_not_null()
        decision = pl.when("revised").then(pl.lit("revise")).when(known).then(pl.lit("hold"))
        return pl.DataFrame(figures | {"rows": rows}, nan_to_null=True).select(
            decision.alias("decision"),
            pl.exclude("revised"),
            pl.when(~known).then(pl.lit(_UNSEEN)).alias("problem"),
            *(stamp.alias("time") for stamp in self.source.stamps(groups.order[groups.starts[1:] - 1])),
        )

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """Keys, time, sensors and the decision, in the table's order."""
        source, groups = self.source, self.source.groups
        theirs = [key.gather(groups.put(groups.owners)) for key in groups.keys] + source.stamps(slice(None))
        theirs += [pl.Series(name, column, nan_to_null=True) for name, column in self.columns.items()]
        ours = {name: groups.put(column) for name, column in result.outcome.detail.items()}
        return beside(pl.DataFrame(theirs), pl.DataFrame(ours, nan_to_null=True)), True


def _joined(parts: list[Fields]) -> Fields:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
