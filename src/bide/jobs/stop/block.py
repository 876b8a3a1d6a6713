"""Groups of rows through a stopping rule: their spacing, their verdicts, and when each first crossed."""

from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._fields import Fields
from bide.filtering.series import ranges
from bide.stopping.experiment.control import AgainstControl
from bide.stopping.experiment.noise import COUNTS, EVENTS, Rows
from bide.stopping.experiment.two_types import TwoTypes


class StopPlan(NamedTuple):
    """A rule on a clock.

    Attributes:
        review: NaN for one review a period.
        least_period: Rows closer together than this share a period.
        per_time: Whether a row of counts covers one period, rather than one unit of exposure.
    """

    rule: TwoTypes | AgainstControl
    review: float
    least_period: float = 0.0
    per_time: bool = False


class Verdicts(NamedTuple):
    """`path` has an entry for each row given, and `figures` for each group."""

    path: dict[str, Floats]
    figures: dict[str, Floats]


def blank_state(plan: StopPlan, count: int) -> Fields:
    """The period is the median of the last gaps between times, which keeps the state's size fixed."""
    gaps = 255 if plan.rule.kind == EVENTS else 31
    state = {
        "tally": np.zeros((count, plan.rule.state_type.itemsize // 8)),
        "gaps": np.full((count, gaps), np.nan),
    }
    return state | {name: np.full(count, np.nan) for name in ("time", "crossed_at", "crossed_to")}


def run_rows(plan: StopPlan, state: Fields, rows: Rows, until: float | None = None) -> Verdicts:
    """Move the state on. A group may have no rows. An event log is quiet from its last row `until` then."""
    lengths, count = np.diff(rows.starts), len(rows.starts) - 1
    # A crossing at the last time seen is taken back if more rows come at that time.
    reopened = np.flatnonzero(lengths > 0)
    reopened = reopened[rows.times[rows.starts[reopened]] == state["crossed_at"][reopened]]
    state["crossed_at"][reopened] = state["crossed_to"][reopened] = np.nan
    period = np.fmax(_note_gaps(state, rows), plan.least_period)
    period = np.where(period > 0, period, plan.review if plan.review > 0 else 1.0)
    if plan.per_time and plan.rule.kind == COUNTS:
        rows = rows._replace(size=readonly(rows.size * np.repeat(period, lengths)[:, None]))
    path = plan.rule.weigh(state["tally"], rows, period)
    # One more row, run on a copy, gives each group's verdict now, whether or not it had rows.
    now = state["time"] if until is None else np.fmax(state["time"], until)
    quiet = readonly(np.full((count, rows.size.shape[1]), np.nan if until is None else 0.0))
    closing = Rows(
        readonly(now),
        readonly(now),
        readonly(quiet + 1),
        quiet,
        quiet,
        readonly(np.arange(count + 1), np.int64),
    )
    end = plan.rule.weigh(state["tally"].copy(), closing, period)
    last = rows.starts[1:] + np.arange(count)
    path = {name: np.insert(column, rows.starts[1:], end[name]) for name, column in path.items()}
    review = period if np.isnan(plan.review) else np.full(count, plan.review)
    shown, figures = plan.rule.decide(path, np.repeat(review, lengths + 1), last)
    times = np.insert(rows.times, rows.starts[1:], now)
    same = (last - 1)[(lengths > 0) & (now == state["time"])]
    for column in shown.values():
        column[same] = column[same + 1]
    ends_time = np.r_[times[1:] != times[:-1], True]
    ends_time[last] = now == state["time"]
    _note_crossing(
        state, np.flatnonzero(ends_time & (np.abs(shown["verdict"]) == 1)), last, times, shown["verdict"]
    )
    late = np.isnan(state["crossed_at"]) & (np.abs(shown["verdict"][last]) == 1)
    figures |= {name: column[last] for name, column in shown.items()} | {"review": review, "time": now}
    figures["crossed_at"] = np.where(late, now, state["crossed_at"])
    figures["crossed_to"] = np.where(late, figures["verdict"], state["crossed_to"])
    return Verdicts({name: np.delete(column, last) for name, column in shown.items()}, figures)


def part(rows: Rows, first: int, stop: int, skip: Ints) -> tuple[Rows, Ints]:
    """Some groups less their first `skip` rows, and where those rows were."""
    at, starts = ranges(rows.starts[first:stop] + skip, rows.starts[first + 1 : stop + 1])
    return Rows(*(readonly(column[at]) for column in rows[:5]), starts), at  # type: ignore[call-arg]


def counted_on(rows: Rows, state: Fields, pooled: bool) -> Rows:
    """Rows without times, numbered on from those that the state has seen."""
    some, lengths = np.diff(rows.starts) > 0, np.diff(rows.starts)
    shift = np.nan_to_num(state["time"][some] + 1) - rows.times[rows.starts[:-1][some]]
    times = readonly(rows.times + np.repeat(shift, lengths[some]))
    return rows._replace(times=times, periods=rows.periods if pooled else times)


def _note_gaps(state: Fields, rows: Rows) -> Floats:
    """Keep the latest gaps between times, and return their median: of two middle ones, the smaller."""
    some, gaps = np.flatnonzero(np.diff(rows.starts)), np.diff(rows.times, prepend=np.nan)
    gaps[rows.starts[some]] = rows.times[rows.starts[some]] - state["time"][some]
    state["time"][some] = rows.times[rows.starts[some + 1] - 1]
    real, width = np.flatnonzero(gaps > 0), state["gaps"].shape[1]
    bounds = np.searchsorted(real, rows.starts)
    source = np.diff(bounds)[:, None] + np.arange(width)
    new = np.r_[gaps[real], np.nan][np.maximum(bounds[1:, None] - width + np.arange(width), 0)]
    state["gaps"][:] = np.where(
        source < width, np.take_along_axis(state["gaps"], np.minimum(source, width - 1), 1), new
    )
    middle = np.maximum(np.isfinite(state["gaps"]).sum(axis=1, keepdims=True) - 1, 0) // 2
    median = np.take_along_axis(np.sort(state["gaps"]), middle, 1)[:, 0]
    scale = 10.0 ** (6 - np.floor(np.log10(median)))  # even times have uneven last digits
    return np.rint(median * scale) / scale


def _note_crossing(state: Fields, crossings: Ints, last: Ints, times: Floats, verdict: Floats) -> None:
    owners, first = np.unique(np.searchsorted(last, crossings), return_index=True)
    new = np.isnan(state["crossed_at"][owners])
    state["crossed_at"][owners[new]], state["crossed_to"][owners[new]] = (
        x[crossings[first[new]]] for x in (times, verdict)
    )
