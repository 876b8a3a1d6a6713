"""`bide.stop`, `bide.Stopper` and `bide.plot_stop`."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bide._checks import Floats, finite, readings
from bide._errors import DataError, ModelError
from bide._fields import pick
from bide._text import count, some
from bide.jobs.python import (
    Frame,
    is_table,
    keywords_in_errors,
    on_table,
    table_of,
    taking,
)
from bide.jobs.stop.bandit import BanditRule
from bide.jobs.stop.job import STOP, StopResult, rule_for
from bide.jobs.stop.spec import StopSpec, StreamSpec
from bide.jobs.stop.stream import StopDecision, Stream
from bide.options.experiment import kind_of
from bide.prepare.cells import Shape
from bide.prepare.cumulative import only_rises
from bide.prepare.groups import name_of
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.experiment.measures import COUNTS, RATIO, SUCCESSES, VALUES, Measure
from bide.tables import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_NUMBERS = (float, int, np.integer, np.floating)
_LISTS = (tuple, list)
_NOTICED = 7  # rows, by which running totals show

_POINTS = 700  # between events; about one a pixel


# `bide.stop` and `bide.Stopper`.


@taking(StopSpec)
def stop(frame: Frame | str, spec: StopSpec) -> Frame:
    """Continue, stop or adopt, for each group of a file or of a pandas, Polars, Arrow or Dask frame.

    Paired columns are lists, the control's first.
    """
    if not is_table(frame):
        raise ModelError(
            f"stop takes a frame, not a {type(frame).__name__}. For an array, use Bandit.posterior."
        )
    return on_table(STOP, spec, frame, not spec.summary)


class Stopper:
    """Decides each period as it comes, exactly as `bide.stop` would. Its memory never grows.

    It takes the stakes and the prior as `bide.stop` does. Lengths of time are plain numbers.
    A verdict's `decision`, `belief` and `cutoff` are quick to read. An update does more work with `matures`
    or `model`, with two types and `cumulative`, and when the spacing of the times changes.
    """

    @taking(StreamSpec)
    def __init__(self, spec: StreamSpec) -> None:
        self._options, self._rows, self._time = spec, 0, -1.0
        self._stream: Stream | None = None
        self._measure = ""
        self._arms = 2 if spec.lift else 1
        self._sizes: list[Any] = []  # the first few, to notice running totals

    def update(
        self,
        value: Any = None,
        *,
        successes: Any = None,
        trials: Any = None,
        counts: Any = None,
        exposure: Any = None,
        time: float | None = None,
        guards: Mapping[str, Any] | None = None,
    ) -> StopDecision:
        """Take one row, and return the fields of `--json`.

        Against a control, each is a pair: its own first. `guards` has such a pair for each guard by name,
        and for each of a ratio's two.
        """
        if value is not None:
            measure, total, alone = (
                VALUES if trials is None else RATIO,
                value,
                successes is None and counts is None,
            )
        elif successes is not None:
            measure, total, alone = SUCCESSES, successes, counts is None
        else:
            measure, total, alone = COUNTS, counts, counts is not None
        if not alone or (self._stream and self._measure != measure.name):
            raise DataError("Give one of value, successes and counts, and the same one each time.")
        size = trials if exposure is None else exposure
        now = self._time + 1 if time is None else finite("time", time)
        if self._rows and now < self._time:
            raise DataError(f"time goes back from {self._time:g} to {now:g}.")
        row = [now, *_cells(measure, total, size, self._arms)]
        if guards is not None or self._options.guard:
            row += self._guarded(guards or {}, row[1:3])
        if self._rows < _NOTICED and size is not None and self._options.cumulative is None:
            self._notice_totals(row[1 : 1 + self._arms])
        if self._stream is None:
            with keywords_in_errors(StreamSpec):
                self._stream = rule_for(
                    self._options, Shape(Times.rows(1), measure, size is not None)
                ).stream()
            self._measure = measure.name
        self._rows += 1
        self._time = now
        return self._stream.take(row, self._rows, time is not None)

    def __repr__(self) -> str:
        return (
            f"Stopper({'against a control' if self._arms > 1 else 'two types'}, {count(self._rows, 'row')})"
        )

    def _notice_totals(self, sizes: list[float]) -> None:
        if self._rows == _NOTICED - 1 and all(map(only_rises, np.transpose([*self._sizes, sizes]))):
            raise DataError(
                "These rows look like running totals. Make the Stopper with cumulative=True, or False "
                "if they are fresh."
            )
        self._sizes.append(sizes)

    def _guarded(self, totals: Mapping[str, Any], sizes: list[float]) -> list[float]:
        """Each guard's pair of sizes and pair of totals, end to end."""
        given = totals if isinstance(totals, Mapping) else {}
        parts = [guard.among(map(str, given)).parts(False)[0] for guard in self._options.guard]
        names = dict.fromkeys(name for part in parts for name in part if name)
        if given is not totals or set(totals) != set(names):
            wanted = ", ".join(f"{name!r}: (control, treatment)" for name in names)
            raise DataError(f"guards must match the Stopper's guard, as {{{wanted}}}, but is {totals!r}.")
        row = []
        for name, over in parts:
            own = _cells(VALUES, totals[name], totals[over] if over else sizes, 2)
            averaged = kind_of(name) == "average" and not over
            row += [*own[:2], *(np.multiply(own[2:], sizes) if averaged else own[2:])]
        return row


def _cells(measure: Measure, total: Any, size: Any, arms: int) -> list[float]:
    """Each arm's size, and then each arm's total. Only an unusual row pays for the checks on arrays."""
    size = 1.0 if size is None else size
    if arms == 1:
        if _usual(measure, total, size):
            return [float(size), float(total)]
    elif _is_pair(total):
        old, new = size if _is_pair(size) else (size, size)
        if _usual(measure, total[0], old) and _usual(measure, total[1], new):
            return [float(old), float(new), float(total[0]), float(total[1])]
    total = readings("The row", np.atleast_1d(total))[None]
    if total.shape != (1, arms) or np.size(size) not in (1, arms):
        raise DataError(
            f"A row needs {'one number' if arms == 1 else 'a pair, (control, treatment)'}, not {total[0]}."
        )
    size = readings("The row", np.broadcast_to(size, (1, arms)))
    if measure.check:
        measure.check(total, size, lambda _: "This row")
    elif (size < 0).any() or (total < measure.lowest).any():
        raise DataError(f"Counts and exposures cannot be negative, but are {total[0]} and {size[0]}.")
    return [*size[0].tolist(), *total[0].tolist()]


def _is_pair(given: Any) -> bool:
    return len(given) == 2 if isinstance(given, _LISTS) else type(given) is np.ndarray and given.shape == (2,)


def _usual(measure: Measure, total: Any, size: Any) -> bool:
    """Whether these are plain numbers, to which no check could object."""
    if not (isinstance(total, _NUMBERS) and isinstance(size, _NUMBERS)):
        return False
    total, size = float(total), float(size)
    possible = 0 < size < math.inf and measure.lowest <= total / size <= measure.highest
    return possible and math.isfinite(total) and not (measure.check and total % 1)


# `bide.plot_stop`: the belief of one group against its cut-off.


@taking(StopSpec)
def plot_stop(frame: Any, group: Any = None, ax: "Axes | None" = None, *, spec: StopSpec) -> "Axes":
    """Draw the belief against the cut-off, given what `bide.stop` takes for two types or a model.

    With `by`, `group` is the key of the group to draw, or a tuple for several keys.
    """
    from bide.drawing.stopping import belief_path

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
