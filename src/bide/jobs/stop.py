"""The `stop` job: a table in, and out a verdict for each group and each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide._normal import normal_cdf
from bide._threads import in_chunks
from bide.jobs.read_line import counted_before
from bide.jobs.results import BLOCK_ROWS, beside, failure_notices
from bide.jobs.state import Arrays, Resumed, SavedState, assign, pick
from bide.jobs.stop_block import StopPlan, blank_state, counted_on, part, run_rows
from bide.jobs.stop_input import Experiment, load_experiment, looks_cumulative, pinned
from bide.jobs.stop_options import StopColumns, StopOptions
from bide.stopping.noise import EVENTS, VALUES
from bide.tables import Table, Times
from bide.tables.where import moment

_VERDICTS = pl.Series(["stop", "continue", "adopt", None])
_MONEY = ("worth", "loss_if_stop", "loss_if_continue", "loss_if_adopt")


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
    state: Arrays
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
        frame = beside(pl.DataFrame(theirs), _frame(path | {"verdict": _words(path["verdict"])}))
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
        experiment = load_experiment(table, self.columns, controlled, like, self.partial)
        _check_cumulative(experiment, self.options.cumulative, settled=like is not None)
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
    path: Arrays = {}

    def work(first: int, stop: int) -> tuple[slice, Arrays, Arrays]:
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

    figures: Arrays = {}
    state: Arrays = {}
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


def summarise(figures: Arrays, rows: Any, options: StopOptions, times: Times, kind: int) -> pl.DataFrame:
    """The figures as the user sees them: in words, in money and on the calendar."""
    figures = figures | {
        name: figures[name] * options.number("worth", 1.0) for name in _MONEY if name in figures
    }
    if options.lift is None:
        problem = np.select(
            [np.isnan(figures["belief"]), (figures["size"] == 0) & (kind == VALUES)],
            ["the rows rule out both types", "it has no readings"],
            "",
        )
        warning = np.where(
            figures.pop("misfit") > 3,
            "neither type fits the data, so the belief only says which is nearer. Try other types, "
            "--may-change or --lift",
            "",
        )
    else:
        share, planned = figures["share"], options.number("split", 0.5)
        problem = np.where((share > 0) & (share < 1), "", "it needs rows for both the control and a variant")
        z = (share - planned) * np.sqrt(figures["size"] / (planned * (1 - planned)))
        off = (normal_cdf(-np.abs(z)) < 5e-4) & (kind != EVENTS) & (problem == "")
        warning = np.full(len(share), "", object)
        warning[off] = [
            f"the treatment has {x:.2%} of the traffic, too far from {100 * planned:g}% to be chance. Check "
            "how it is assigned, or give the planned share with --split"
            for x in share[off]
        ]
    first = ["verdict", "belief", "cutoff" if options.lift is None else "effect"]
    columns: dict[str, Any] = dict.fromkeys(first) | {"rows": rows} | figures
    columns |= {name: np.where(problem == "", figures[name], np.nan) for name in first[:2]}
    columns |= {name: _words(columns[name]) for name in ("verdict", "crossed_to")}
    columns |= {name: times.at(figures[name]).stamps for name in ("crossed_at", "time")}
    for name, texts in (("warning", warning), ("problem", problem)):
        columns[name] = pl.Series([text or None for text in texts.tolist()], dtype=pl.String)
    return _frame(columns)


def _words(verdicts: Floats) -> pl.Series:
    return _VERDICTS.gather(np.nan_to_num(verdicts + 1, nan=3).astype(np.uint32))


def _frame(columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(
        {"decision" if name == "verdict" else name: x for name, x in columns.items()}, nan_to_null=True
    )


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


def _check_cumulative(experiment: Experiment, cumulative: bool | None, settled: bool) -> None:
    if cumulative is None and not settled and (sign := looks_cumulative(experiment)):
        raise DataError(
            f"{experiment.table.source} looks cumulative: {sign}. If its rows are running totals, add "
            "--cumulative. If each row is fresh, add --no-cumulative."
        )
    rows = experiment.rows
    for size in rows.size.T if cumulative and experiment.columns.sizes else ():
        seen = np.flatnonzero(size > 0)
        same_group = np.diff(np.searchsorted(rows.starts, seen, "right")) == 0
        if (falls := (size[seen[1:]] < 0.9 * size[seen[:-1]]) & same_group).any():
            before, at = seen[falls.argmax()], seen[falls.argmax() + 1]
            raise DataError(
                f"{experiment.table.place(int(experiment.groups.order[at]))} falls from {size[before]:g} to "
                f"{size[at]:g}, so it is not cumulative. If it starts another series, name the keys with "
                "--by."
            )
