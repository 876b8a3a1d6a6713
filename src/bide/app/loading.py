"""A job kept loaded, so that a change of cost is only decided again, as a report's what-if runs are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bide.app.dropped import Dropped
from bide.app.form import SPECS, Options
from bide.jobs.backtest.job import BacktestJob
from bide.jobs.choose.job import ChooseJob
from bide.jobs.runner import BLOCK_ROWS, Job, Result, Wanted, check_answered, decide, loaded
from bide.jobs.stop.job import StopJob
from bide.jobs.track.amounts import is_percentage, names_a_column
from bide.jobs.track.job import TrackJob
from bide.prepare.source import reading_of
from bide.tables.files import sheets

JOBS: dict[str, type[Job]] = {job.name: job for job in (TrackJob, BacktestJob, StopJob, ChooseJob)}

# Loading asks whether these are given, and whether they name a column or a percentage, but not how large.
_COSTS = ("switch_cost", "error_cost", "over", "under", "move_cost", "shared_cost")
# Of these it asks only whether they are given.
_STAKES = ("revisions", "horizon", "lift", "prior", "worth", "ship_cost", "run_cost")


@dataclass(frozen=True, eq=False)
class Loaded:
    """What `runner.run` has before it decides. It serves for any options that `fit` it."""

    job: Job
    reshaped: bool
    options: Options

    @classmethod
    def of(cls, name: str, options: Options, file: Dropped) -> "Loaded":
        kind, spec = JOBS[name], SPECS[name](**options)
        if kind is StopJob and len(sheets(file.path, reading_of(spec))) > 1:  # each sheet may be an arm
            spec, table = kind.open(spec, [str(file.path)])
        else:
            table = file.table(reading_of(spec))
        job, reshaped = loaded(kind, spec.separated(table.names), table, None)
        job = job.with_shared(None, None, None)
        return cls(replace(job, fits={}) if isinstance(job, TrackJob) else job, reshaped, options)

    def fit(self, name: str, options: Options) -> bool:
        return name == self.job.name and _outline(options) == _outline(self.options)

    def at(self, options: Options) -> Job:
        """The job with these options' costs and stakes."""
        amounts = {name: options[name] for name in (*_COSTS, *_STAKES) if name in options}
        return replace(self.job, spec=self.job.spec.changed(**amounts))

    def decided(self, options: Options) -> Result[Any]:
        """The detail of a large table with groups is left until it is asked for."""
        job = self.at(options)
        groups = job.source.groups
        result = decide(job, None, len(groups) == 1 or groups.starts[-1] <= BLOCK_ROWS)
        check_answered(result)
        return replace(result, reshaped=self.reshaped)


def _outline(options: Options) -> dict[str, Any]:
    """The options, without the sizes of those whose size does not matter until it is time to decide."""
    outline = dict(options) | {name: True for name in _STAKES if name in options}
    for name in options.keys() & _COSTS:
        parts = options[name].split("@")
        if not any(map(names_a_column, parts)):
            outline[name] = is_percentage(parts[-1])
    return outline


def with_detail(result: Result[Any], group: int | None = None) -> Result[Any]:
    """The result with every row's detail; or only that of one group, and any that are decided with it."""
    job, groups = result.job, result.job.source.groups
    if result.outcome.detail or job.name not in ("track", "stop"):
        return result
    if group is None:
        return replace(result, outcome=decide(job, None, True).outcome)
    first, stop = job.block_start(group), group + 1
    while stop < len(groups) and job.block_start(stop) == first:
        stop += 1
    detail = {}
    for name, column in job.advance(first, stop, None, Wanted(True, False)).detail.items():
        detail[name] = np.zeros(groups.starts[-1], column.dtype)  # untouched pages take no memory
        detail[name][groups.starts[first] : groups.starts[stop]] = column
    return replace(result, outcome=result.outcome._replace(detail=detail))
