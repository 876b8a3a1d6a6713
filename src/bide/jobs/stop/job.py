"""The `stop` job: a table in, and out a verdict for each group and each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide._fields import Fields, assign, pick
from bide._threads import in_chunks
from bide.jobs.read_line import counted_before
from bide.jobs.results import BLOCK_ROWS, beside, failure_notices
from bide.jobs.state.saved import Resumed, SavedState
from bide.jobs.stop.block import StopPlan, blank_state, counted_on, part, run_rows
from bide.jobs.stop.cumulative import check_cumulative
from bide.jobs.stop.loading import Experiment, load_experiment, pinned
from bide.jobs.stop.spec import StopColumns, StopOptions
from bide.jobs.stop.summary import summarise, verdict_frame, verdict_words
from bide.stopping.experiment.noise import EVENTS
from bide.tables import Table
from bide.tables.where import moment


@dataclass(frozen=True, eq=False)
class StopResult:
    """What `stop` decided.

    Attributes:
        summary: One row a group: its keys, and the verdict at its last row.
        path: Each row's verdict and belief, in the groups' order; NaN where an earlier run counted the row.
    """

    summary: pl.DataFrame
    path: dict[str, Floats]
    experiment: Experiment
    options: StopOptions
    plan: StopPlan
    resumed: Resumed | None
    state: Fields
    notices: list[str]

    @property
    def read(self) -> str:
        rows = len(self.experiment.rows.times)
        return self.experiment.read + counted_before(
            rows, rows - (self.resumed.seen.sum() if self.resumed else 0)
        )

    @property
    def kept(self) -> Any:
        table = self.experiment.table
        if len(self.experiment.groups.order) != len(table):
            return None
        return slice(None) if table.kept is None else table.kept.to_numpy()

    def every_row(self) -> dict[str, Floats]:
        """`path`, with the rows of earlier runs replayed wherever the input holds the whole history."""
        resumed = self.resumed
        if resumed is None or not (whole := (resumed.seen == resumed.rows) & (resumed.rows > 0)).any():
            return self.path
        replay = decide(self.experiment, self.options, None, rows=True).path
        again = np.repeat(whole, np.diff(self.experiment.groups.starts))
        return {name: np.where(again, replay[name], column) for name, column in self.path.items()}

    def rows(self) -> pl.DataFrame:
        """One row for each input row, in the table's order. With several variants, group by group."""
        experiment, groups, path = self.experiment, self.experiment.groups, self.every_row()
        theirs = [
            key.gather(np.repeat(np.arange(len(groups)), np.diff(groups.starts))) for key in groups.keys
        ]
        if experiment.dated:
            theirs.append(
                experiment.times.stamps.gather(groups.order).alias(
                    "_".join(experiment.columns.events or experiment.columns.time)
                )
            )
        frame = beside(
            pl.DataFrame(theirs), verdict_frame(path | {"verdict": verdict_words(path["verdict"])})
        )
        return frame if self.kept is None else frame[np.argsort(groups.order)]


@dataclass(frozen=True)
class StopJob:
    """The `Job`. On a `partial` table, a part of a larger one, it is no error if every group fails."""

    columns: StopColumns
    options: StopOptions
    partial: bool = False
    name = "stop"

    @property
    def by(self) -> tuple[str, ...]:
        return self.columns.by

    def settings(self) -> dict[str, Any]:
        return self.options.settings(self.columns)

    def pinned(self, table: Table) -> "StopJob":
        if self.columns.events and self.options.until is None and self.options.lift is None:
            raise ModelError("On a cluster, an event log needs --until, the time at which it ends.")
        return replace(self, columns=pinned(table, self.columns), partial=True)

    def run(self, table: Table, saved: SavedState | None = None, rows: bool = False) -> StopResult:
        like, controlled = saved.reading if saved else None, self.options.lift is not None
        experiment = load_experiment(table, self.columns, controlled, saved, self.partial)
        check_cumulative(experiment, self.options.cumulative, settled=like is not None)
        data, resumed = experiment.rows, None
        if saved is not None:
            columns = [column for arms in (data.size, data.total, data.squares) for column in arms.T]
            resumed = saved.resume(experiment.groups, data.times if experiment.dated else None, columns)
        result = decide(experiment, self.options, resumed, rows)
        problems = result.summary["problem"]
        if saved is not None:
            saved.keep(
                result.state,
                experiment.table.record(experiment.times, like) | {"scattered": experiment.scattered},
            )
        elif not self.partial and not problems.null_count():
            raise DataError(
                f"No answer for {experiment.groups.name(0) or experiment.table.source}: {problems[0]}."
            )
        return result


def decide(experiment: Experiment, options: StopOptions, resumed: Resumed | None, rows: bool) -> StopResult:
    """Every group, block by block on all cores. `rows` keeps each row's verdict too."""
    data, groups, times, columns = experiment.rows, experiment.groups, experiment.times, experiment.columns
    rule = options.rule(columns.kind, times, bool(columns.sizes))
    plan = StopPlan(
        rule,
        options.length("review", times),
        float(experiment.scattered and times.unit == "day"),
        options.per_time,
    )
    seen, counted = (np.zeros(len(groups), np.int64),) * 2 if resumed is None else resumed[:2]
    until = _until(experiment, options)
    path: Fields = {}

    def work(first: int, stop: int) -> tuple[slice, Fields, Fields]:
        state, known = blank_state(plan, stop - first), np.flatnonzero(counted[first:stop])
        if resumed is not None and known.size:
            assign(state, known, pick(resumed.state, first + known), stop - first)
        new, at = part(data, first, stop, seen[first:stop])
        verdicts = run_rows(
            plan, state, new if experiment.dated else counted_on(new, state, experiment.scattered), until
        )
        for name, column in verdicts.path.items() if rows else ():
            if name not in path:
                path.setdefault(name, np.full(len(data.times), np.nan))
            path[name][at] = column
        return slice(first, stop), verdicts.figures, state if resumed else {}

    figures: Fields = {}
    state: Fields = {}
    for at, ours, kept in in_chunks(
        work, len(groups), BLOCK_ROWS * len(groups) // len(data.times), "Weighing"
    ):
        assign(figures, at, ours, len(groups))
        assign(state, at, kept, len(groups))
    summary = summarise(figures, counted - seen + np.diff(groups.starts), options, times, columns.kind)
    notices = failure_notices(groups, summary["problem"], experiment.table.source)
    for i in summary["warning"].is_not_null().arg_true()[:5]:
        notices.append(f"Warning{f' for {groups.name(i)}' * (len(groups) > 1)}: {summary['warning'][i]}.")
    if (more := summary["warning"].count() - 5) > 0:
        notices.append(f'There are warnings for {more:,} more: see "warning" in --json.')
    return StopResult(beside(groups.keys, summary), path, experiment, options, plan, resumed, state, notices)


def _until(experiment: Experiment, options: StopOptions) -> float | None:
    """When an event log ends: by default, at its last event in any group."""
    times = experiment.times
    if experiment.columns.kind != EVENTS:
        if options.until is not None:
            raise ModelError("--until is for an event log. To leave out later rows, use --where.")
        return None
    if options.until is None:
        return float(times.values.max()) if options.lift is None else None
    typed = moment("--until", str(options.until), times)
    until = float(typed.values[0])
    if typed.unit != times.unit:
        day = typed.stamps.cast(pl.Date)
        until = day.to_physical()[0] if times.unit == "day" else day[0].year * 12 + day[0].month
    if until < times.values.max():
        raise DataError(
            f"--until {options.until} is before the last event, at {times.label(int(times.values.argmax()))}."
        )
    return until
