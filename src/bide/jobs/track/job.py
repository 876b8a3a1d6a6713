"""The `track` job: a table in, and out a decision for each group and each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, finite
from bide._errors import DataError, ModelError
from bide._fields import assign
from bide._threads import in_chunks
from bide.filtering.level.model import LocalLevel
from bide.jobs.read_line import counted_before
from bide.jobs.results import BLOCK_ROWS, Result, beside, failure_notices
from bide.jobs.state.saved import Resumed, SavedState
from bide.jobs.track.block import REPORTED, Plan, apply_current, every_row, run_block
from bide.jobs.track.loading import Loaded, load_series, pinned, plan_on
from bide.jobs.track.spec import Columns, TrackOptions
from bide.revising.bands.ztest import equivalent_test
from bide.revising.rule import Decisions, State
from bide.tables import Table
from bide.tables.quantities import parse_number


@dataclass(frozen=True, eq=False)
class TrackResult:
    """What `track` decided.

    Attributes:
        summary: One row a group: its keys, and the decision at its last row.
        decisions: One a row, in the groups' order, if they were asked for.
        new_rows: How many rows no earlier run had counted.
    """

    summary: pl.DataFrame
    decisions: Decisions | None
    loaded: Loaded
    options: TrackOptions
    new_rows: int
    notices: list[str]

    @property
    def read(self) -> str:
        return self.loaded.read() + counted_before(len(self.loaded.values), self.new_rows)

    @property
    def kept(self) -> Any:
        return slice(None) if self.loaded.table.kept is None else self.loaded.table.kept.to_numpy()

    def rows(self) -> pl.DataFrame:
        """One row for each input row, in the table's order: keys, time, value and the decision."""
        assert self.decisions is not None
        loaded = self.loaded
        theirs = [loaded.table.text(name).alias(name) for name in loaded.groups.keys.columns]
        if loaded.time_names:
            theirs.append(loaded.times.stamps.alias("_".join(loaded.time_names)))
        theirs.append(pl.Series(loaded.value_name, loaded.values, nan_to_null=True))
        ours = {name: loaded.groups.put(column) for name, column in self.decisions._asdict().items()}
        return beside(pl.DataFrame(theirs), pl.DataFrame(ours, nan_to_null=True))


@dataclass(frozen=True)
class TrackJob:
    """The `Job`. On a `partial` table, a part of a larger one, it is no error if every group fails."""

    columns: Columns
    options: TrackOptions
    partial: bool = False
    name = "track"

    @property
    def by(self) -> tuple[str, ...]:
        return self.columns.by

    def settings(self) -> dict[str, Any]:
        return self.options.settings(self.columns)

    def run(self, table: Table, saved: SavedState | None = None, rows: bool = False) -> Result:
        loaded = load_series(table, self.columns, saved.reading if saved else None, self.partial)
        return track_loaded(loaded, self.options, saved, rows, self.partial)

    def pinned(self, table: Table) -> "TrackJob":
        return replace(self, columns=pinned(table, self.columns), partial=True)


def plan_for(loaded: Loaded, options: TrackOptions) -> Plan:
    """The rule, and the costs on this table's clock."""
    model = options.model
    parameters = vars(model).values() if isinstance(model, LocalLevel) else ()
    if any(map(np.ndim, (options.switch_cost, options.error_cost, *parameters))):
        raise ModelError(
            "With a table, each cost and variance is one number. For one a series, pass a 2-D array."
        )
    if (
        options.error_in_percent
        and loaded.trials is None
        and np.nanmin(np.abs(loaded.values), initial=np.inf) > 1
    ):
        raise ModelError(
            f"In --error-cost, 5% means 0.05, and {loaded.value_name} is not a share. Give the error in its "
            "own units."
        )
    return plan_on(loaded.times, options, loaded.trials is not None)


def track_loaded(
    loaded: Loaded,
    options: TrackOptions,
    saved: SavedState | None = None,
    rows: bool = False,
    partial: bool = False,
) -> TrackResult:
    """Decide every group, block by block on all cores. `rows` keeps each row's decision too."""
    plan, groups = plan_for(loaded, options), loaded.groups
    resumed = None if saved is None else _resume(loaded, saved)
    counted = np.zeros(len(groups), np.int64) if resumed is None else resumed.rows - resumed.seen
    current = _current(loaded, options.current)
    decisions = Decisions.empty(len(loaded.values)) if rows else None
    models, problems = np.full((2, len(groups)), None)

    def work(first: int, stop: int) -> tuple[slice, State]:
        raw = loaded.series(groups.between(first, stop), counted[first:stop])
        earlier = None if resumed is None else resumed.between(first, stop)
        block = run_block(plan, raw, options.train, earlier)
        if current is not None:
            apply_current(block.state, current[first:stop])
        if decisions is not None:
            for whole, part in zip(decisions, every_row(plan, raw, block, earlier), strict=True):
                whole[groups.starts[first] : groups.starts[stop]] = part
        for i in range(stop - first):
            if i in block.problems:
                problems[first + i] = block.problems[i]
            else:
                models[first + i] = plan.rule.describe(block.state, i)
        return slice(first, stop), block.state if saved else {name: block.state[name] for name in REPORTED}

    state: State = {}
    for at, part in in_chunks(work, len(groups), BLOCK_ROWS * len(groups) // len(loaded.values), "Tracking"):
        assign(state, at, part, len(groups))
    summary = _summary(loaded, state, counted + np.diff(groups.starts), models, problems)
    new_rows = len(loaded.values)
    if saved is not None and resumed is not None:
        # A series that is short of training rows is stored, and has its answer once they have come.
        accepted = summary["problem"].is_null().to_numpy() | (state["waiting"] > 0)
        saved.keep(state, loaded.table.record(loaded.times, saved.reading), accepted)
        new_rows -= int(resumed.seen.sum())
    elif not partial and summary["problem"].null_count() == 0:
        raise DataError(f"Too little data for {groups.name(0) or loaded.value_name}: {problems[0]}.")
    notices = failure_notices(groups, summary["problem"], loaded.value_name)
    return TrackResult(summary, decisions, loaded, options, new_rows, notices)


def _resume(loaded: Loaded, saved: SavedState) -> Resumed:
    raw = loaded.series(loaded.groups)
    columns = [raw.values] if raw.trials is None else [raw.values, raw.trials]
    return saved.resume(loaded.groups, raw.times if loaded.time_names else None, columns)


def _current(loaded: Loaded, current: Any) -> Floats | None:
    """Each group's value in force: one number, or the last entry of a column."""
    groups = loaded.groups
    if current is None:
        return None
    if isinstance(current, str) and any(map(str.isalpha, current.lower().replace("e", ""))):
        column = groups.take(loaded.table.numbers(current))
        filled = np.maximum.reduceat(
            np.where(np.isnan(column), -1, np.arange(len(column))), groups.starts[:-1]
        )
        return np.where(filled < 0, np.nan, column[filled])
    if len(groups) > 1:
        raise ModelError(
            f"--current {current} is one value, but there are {len(groups):,} groups. "
            "Name a column that holds each group's value instead."
        )
    return np.full(1, finite("current", parse_number(current) if isinstance(current, str) else current))


def _summary(loaded: Loaded, state: State, rows: Ints, models: Any, problems: Any) -> pl.DataFrame:
    groups = loaded.groups
    test = equivalent_test(
        state["last_estimate"], state["last_previous"], state["last_standard_error"], state["last_half_width"]
    )
    numbers = {
        "decision": state["last_revised"],
        "held": state["held"],
        "estimate": state["last_estimate"],
        "half_width": state["last_half_width"],
        "revisions": state["revisions"],
        "rows": rows,
        "previous": state["last_previous"],
        "standard_error": state["last_standard_error"],
        "critical_value": test.critical_value,
        "test_size": test.size,
        "rows_since_revision": state["last_rows_since_revision"],
        "switch_cost": state["run_switch_cost"],
        "training_rows": state["run_train"],
    }
    ours = pl.DataFrame(numbers, nan_to_null=True).with_columns(
        pl.col("decision").replace_strict({0.0: "hold", 1.0: "revise"}, return_dtype=pl.String),
        pl.col("revisions", "rows_since_revision", "training_rows").cast(pl.Int64),
        pl.Series("model", models.tolist(), pl.String),
        pl.Series("problem", problems.tolist(), pl.String),
    )
    if loaded.time_names:
        ours = ours.with_columns(time=loaded.times.stamps.gather(groups.order[groups.starts[1:] - 1]))
    return beside(groups.keys, ours)
