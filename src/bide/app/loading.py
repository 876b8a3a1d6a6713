"""A job kept loaded, so that a change of cost is only decided again, as a report's what-if runs are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bide.app.dropped import Dropped
from bide.app.form import SPECS, Options
from bide.engine.run import BLOCK_ROWS
from bide.jobs.backtest.job import BACKTEST
from bide.jobs.choose.job import CHOOSE
from bide.jobs.stop.job import STOP
from bide.jobs.track.job import TRACK
from bide.options.amounts import is_percentage, names_a_column
from bide.prepare.source import reading_of
from bide.tables.files import sheets

JOBS: dict[str, Any] = {job.name: job for job in (TRACK, BACKTEST, STOP, CHOOSE)}

# Loading asks whether these are given, and whether they name a column or a percentage, but not how large.
_COSTS = ("switch_cost", "error_cost", "over", "under", "move_cost", "shared_cost")
# Of these it asks only whether they are given.
_STAKES = ("revisions", "horizon", "lift", "prior", "worth", "ship_cost", "run_cost")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A job's pinned `spec` and prepared `data`. They serve for any options that `fit` them."""

    name: str
    spec: Any
    data: Any
    options: Options

    @classmethod
    def of(cls, name: str, options: Options, file: Dropped) -> "Loaded":
        kind, spec = JOBS[name], SPECS[name](**options)
        if kind is STOP and len(sheets(file.path, reading_of(spec))) > 1:  # each sheet may be an arm
            spec, table = kind.open(spec, [str(file.path)])
        else:
            table = file.table(reading_of(spec))
        spec, data = kind.prepare(spec, table, None)
        (data,) = kind.share(spec, [data])
        return cls(name, spec, replace(data, fits={}) if kind is TRACK else data, options)

    def fit(self, name: str, options: Options) -> bool:
        return name == self.name and _outline(options) == _outline(self.options)

    def decided(self, options: Options) -> Any:
        """The detail of a large table of series is left until it is asked for."""
        detail = self.name != "track" or self.data.groups == 1 or self.data.starts[-1] <= BLOCK_ROWS
        return JOBS[self.name].decide(self.at(options), self.data, None, detail).answered()

    def at(self, options: Options) -> Any:
        """The spec, with these options' costs."""
        return self.spec.changed(**{name: options[name] for name in (*_COSTS, *_STAKES) if name in options})


def _outline(options: Options) -> dict[str, Any]:
    """The options, without the sizes of those whose size does not matter until it is time to decide."""
    outline = dict(options) | {name: True for name in _STAKES if name in options}
    for name in options.keys() & _COSTS:
        parts = options[name].split("@")
        if not any(map(names_a_column, parts)):
            outline[name] = is_percentage(parts[-1])
    return outline


def with_detail(result: Any, group: int | None = None) -> Any:
    """A track's result with every row's detail, or only that of one group."""
    if result.name != "track" or result.path:
        return result
    if group is None:
        return TRACK.decide(result.spec, result.data)
    path, at = {}, slice(*result.data.starts[group : group + 2])
    for name, column in TRACK.decide(result.spec, result.data.part(np.array([group]))).path.items():
        path[name] = np.zeros(result.data.starts[-1], column.dtype)  # untouched pages take no memory
        path[name][at] = column
    return replace(result, path=path)
