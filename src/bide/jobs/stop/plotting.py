"""`bide.plot_stop`: the belief of one group against its cut-off."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide._fields import pick
from bide._text import some
from bide.jobs.python import is_table, keywords_in_errors, table_of
from bide.jobs.stop.bandit import BanditRule
from bide.jobs.stop.job import STOP, StopResult
from bide.jobs.stop.spec import StopSpec
from bide.prepare.groups import name_of
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.tables import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 700  # between events; about one a pixel


def plot_stop(frame: Any, group: Any = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
    """Draw the belief against the cut-off, given what `bide.stop` takes for two types or a model.

    Args:
        group: With `by`, the key of the group to draw; a tuple for several keys.
    """
    from bide.drawing.stopping import belief_path

    with keywords_in_errors(StopSpec):
        spec = StopSpec(**options)
        if spec.lift or spec.state or not is_table(frame) or hasattr(frame, "dask"):
            raise ModelError(
                "plot_stop draws two types or a model, from a file or a frame in memory that holds the whole "
                "history. It takes neither --lift nor --state."
            )
        spec, table = table_of(STOP, spec, frame)
        result = STOP.run(spec, table, None, True)
        times, belief, cutoff = _path(result, _chosen(result, group))
    return belief_path(
        ax, _stamps(result.rule.shape.clock, times), belief, cutoff, " ".join(result.data.time_names) or "row"
    )


def _stamps(clock: Times, times: Floats) -> Any:
    """With the parts of a day or a month that the table's own dates would drop."""
    if clock.unit == "number":
        return clock.at(times).stamps.to_numpy()
    whole = clock.at(np.floor(times)).stamps.to_numpy().astype("datetime64[ms]")
    days = 1 if clock.unit == "day" else 28  # no month is shorter, so the times stay in order
    return whole + np.rint(times % 1 * days * 86_400e3).astype("timedelta64[ms]")


def _chosen(result: StopResult, group: Any) -> int:
    keys = [tuple(map(str, key)) for key in result.keys.rows()]
    wanted = tuple(map(str, group if isinstance(group, tuple | list) else [group]))
    if not (wanted in keys or (group is None and result.summary.height == 1)):
        if not keys:
            raise ModelError("group picks one of the groups of --by. Name their column with that.")
        raise DataError(f"Say with group= which one to draw: {some([', '.join(key) for key in keys])}.")
    at = 0 if group is None else keys.index(wanted)
    if problem := result.summary["problem"][at]:
        raise DataError(f"No answer for {name_of(result.keys, at)}: {problem}.")
    return at


def _path(result: StopResult, group: int) -> tuple[Floats, Floats, Floats]:
    """The times, beliefs and cut-offs. A model's belief moves between the events of a log, too."""
    spec, shape, at = result.spec, result.rule.shape, slice(*result.data.starts[group : group + 2])
    times, path = result.data.cells.entries["time"][at], pick(result.path, at)
    cutoff = path["cutoff"]
    if spec.model is None or not spec.events:
        return times, path["belief"], cutoff
    learner = BanditRule.of(spec, shape).learner
    known = np.r_[np.fmin(learner.since, times[0]), times]
    log_odds = np.r_[log_odds_of(spec.prior), path["log_odds"]]
    quiet = np.r_[times, np.linspace(known[0], shape.end, _POINTS)]
    last = np.maximum(np.searchsorted(known, quiet) - 1, 0)
    drifted = log_odds[last] + learner.fading * (quiet - known[last])
    order = np.argsort(every := np.r_[quiet, times], kind="stable")
    return every[order], belief_of(np.r_[drifted, log_odds[1:]][order]), np.full(len(every), cutoff[-1])
