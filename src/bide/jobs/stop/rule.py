"""What `stop`'s rules have in common: a clock, late outcomes, running totals, and the summary."""

import math
import re
from collections import deque
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from statistics import median_low
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._fields import Fields
from bide._findings import Finding
from bide._jit import Record
from bide.engine.rule import Step, in_words
from bide.jobs.stop.spec import StreamSpec
from bide.prepare.cells import Cells, Shape, entry_type
from bide.stopping.experiment.rows import CELL, Rows, single_rows
from bide.stopping.experiment.running import RUNNING, part_totals
from bide.tables import Times
from bide.tables.where import moment

# The period is the median of the latest gaps between times, which keeps the state's size fixed.
GAPS = 31
EVENT_GAPS = 255  # these are random, so it takes more of them
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)

Figures: TypeAlias = dict[str, Any]
WORDS = ("stop", "continue", "adopt")
_MONEY = ("worth", "worth_stopping", "worth_waiting", "loss_if_stop", "loss_if_continue", "loss_if_adopt")
_ENDS = ("crossed_at", "time", "as_of")
_TIMES = (*_ENDS, "changed_at", "ended_at", "_unripe_at")
_VERDICTS = ("verdict", "crossed_to", "if_now")
_ANSWERS = (*_VERDICTS, "belief", "crossed_at")  # which a group with a problem does not have
_LAST_SECOND = 1 - 1 / 86_400  # of a day


# The times of a test: how far apart its rows are, and when the rule first said to act.


@dataclass
class Clock:
    """The times of each group's rows so far.

    Attributes:
        time: That of its last cell, whose last row came at `latest`.
        crossed_at: When the rule first said to act, and `crossed_to` what it said.
        gaps: The latest between its times.
        waiting: The cells whose outcomes are not yet final, padded with NaN.
    """

    time: Floats
    latest: Floats
    crossed_at: Floats
    crossed_to: Floats
    rows: Floats
    gaps: Floats
    waiting: Record | None


@dataclass(frozen=True, eq=False)
class Looks:
    """The moments at which groups are judged: after each cell, which are `past`, and then each group `now`.

    Attributes:
        cells: Those that had waited, and the `new` ones. Any that are not yet final are blank.
        immature: For each group, the rows in those. It is now at `time`, and has a `period` and a `review`.
        quiet: Whether nothing has happened since each group's last cell, as against nothing being known.
    """

    cells: Cells
    new: Bools
    immature: Floats
    time: Floats
    period: Floats
    review: Floats
    quiet: bool = False

    @property
    def past(self) -> slice:
        return slice(len(self.new))

    @property
    def now(self) -> slice:
        return slice(len(self.new), None)

    @cached_property
    def owner(self) -> Ints:
        return np.r_[self.cells.owners, : self.cells.groups]

    @cached_property
    def times(self) -> Floats:
        return np.r_[self.cells.entries["time"], self.time]

    @cached_property
    def current(self) -> Bools:
        """The groups whose last cell is as of now."""
        return (np.diff(self.cells.starts) > 0) & (self.times[self.cells.starts[1:] - 1] == self.time)

    def closing(self, sides: int) -> Rows:
        """A row for each group now."""
        total, times = np.full((len(self.time), sides), 0.0 if self.quiet else np.nan), readonly(self.time)
        return Rows(
            times, times, single_rows(total + 1, total), readonly(np.arange(len(times) + 1), np.int64)
        )

    def unless_waiting(self, findings: list[Finding]) -> list[Finding]:
        """Without the problems of groups whose immature rows may bring all that is lacking."""
        return [
            replace(x, groups=x.groups[(self.immature[x.groups] == 0) | (x.kind == "warning")])
            for x in findings
        ]


def on_clock(flag: str, given: object, times: Times) -> float:
    """A time that the user wrote, on the table's clock. Without a zone of its own, it is in the table's."""
    typed = moment(flag, str(given), times)
    if times.unit == "day" and (times.zone or times.local is not None):
        wall = typed.stamps.cast(pl.Datetime("us"))[0]
        zone = _zone(times, wall)
        instant = wall.replace(tzinfo=_written_zone(str(given)) or zone)
        shown = instant.astimezone(UTC if getattr(times.stamps.dtype, "time_zone", None) else zone)
        return float((shown.replace(tzinfo=None) - _EPOCH) / _DAY)
    if typed.unit == times.unit:
        return float(typed.values[0])
    day = typed.stamps.cast(pl.Date)
    return float(day.to_physical()[0] if times.unit == "day" else day[0].year * 12 + day[0].month)


def _written_zone(text: str) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text)).tzinfo
    return None


def _zone(times: Times, wall: datetime) -> tzinfo:
    """Text gives only each row's offset, so that of the nearest row stands for its zone."""
    if times.local is None or times.zone:
        return ZoneInfo(times.zone or "UTC")
    local = times.local.dt.epoch("us").to_numpy() / 86_400e6
    nearest = np.abs(local - (wall - _EPOCH) / _DAY).argmin()
    return timezone(timedelta(minutes=round((local[nearest] - times.values[nearest]) * 24 * 60)))


def counted_on(clock: Clock, cells: Cells, pooled: bool) -> None:
    """Number rows without times on from those that the clock has seen."""
    entries, first = cells.entries, cells.starts[:-1][cells.owners]
    entries["time"] += np.nan_to_num(clock.time + 1)[cells.owners] - (entries["time"] + 1 - entries["rows"])[
        first
    ].clip(0)
    if not pooled:
        entries["period"] = entries["time"]


def too_young(cells: Cells, now: Floats, matures: float) -> Bools:
    """`now` is each group's latest time. The margin is for times whose last digits are rounded."""
    return now[cells.owners] - cells.entries["time"] < matures * (1 - 1e-9)


def ripen(clock: Clock, cells: Cells, matures: float) -> tuple[Cells, Bools, Floats]:
    """The cells that waited and then these; which are new; and each group's rows that must go on waiting."""
    if clock.waiting is None:
        return cells, np.ones(len(cells.entries), bool), np.zeros(cells.groups)
    waited = np.isfinite(clock.waiting["time"])
    owner = np.r_[np.nonzero(waited)[0], cells.owners]
    order = np.argsort(owner, kind="stable")
    entries = np.concatenate([clock.waiting[waited], cells.entries])[order]
    cells = cells._replace(entries=entries, starts=np.searchsorted(owner[order], np.arange(cells.groups + 1)))
    young = too_young(cells, clock.time, matures)
    whose = cells.owners[young]
    place = np.arange(len(whose)) - np.searchsorted(whose, whose)
    clock.waiting = np.full((cells.groups, place.max(initial=-1) + 1), np.nan, entries.dtype)
    clock.waiting[whose, place] = entries[young]
    entries["sums"]["size"][young] = entries["sums"]["total"][young] = np.nan
    return cells, order >= waited.sum(), cells.by_group(entries["rows"] * young)


def distinct(cells: Cells, name: str, since: Floats) -> Floats:
    """How many different times, or periods, each group has had since its own."""
    fresh = (np.diff(cells.entries[name], prepend=np.nan) != 0) | (np.diff(cells.owners, prepend=-1) != 0)
    return cells.by_group(fresh & (cells.entries["time"] >= since[cells.owners]))


def run_on(clock: Record, cells: Cells) -> None:
    """Move a learner's clock on over the cells whose rows were added to earlier units.

    A test whose users all came on its first day has still run for weeks, and learnt only at that pace.
    """
    clock["latest"] = cells.entries["time"][cells.starts[1:] - 1]
    clock["times"] = np.where(clock["times"] > 0, distinct(cells, "time", clock["first"]), 0.0)


def note_gaps(clock: Clock, cells: Cells) -> Floats:
    """Keep the latest gaps between times, and return their median: of two middle ones, the smaller."""
    times, starts = cells.entries["time"], cells.starts
    some, gaps = np.flatnonzero(np.diff(starts)), np.diff(times, prepend=np.nan)
    gaps[starts[some]] = times[starts[some]] - clock.time[some]
    clock.time[some] = times[starts[some + 1] - 1]
    clock.latest[some] = np.fmax(
        clock.latest[some], np.maximum.reduceat(cells.entries["latest"], starts[some])
    )
    real, width = np.flatnonzero(gaps > 0), clock.gaps.shape[1]
    bounds = np.searchsorted(real, starts)
    source = np.diff(bounds)[:, None] + np.arange(width)
    new = np.r_[gaps[real], np.nan][np.maximum(bounds[1:, None] - width + np.arange(width), 0)]
    clock.gaps[:] = np.where(
        source < width, np.take_along_axis(clock.gaps, np.minimum(source, width - 1), 1), new
    )
    middle = np.maximum(np.isfinite(clock.gaps).sum(axis=1, keepdims=True) - 1, 0) // 2
    return _tidy(np.take_along_axis(np.sort(clock.gaps), middle, 1)[:, 0])  # type: ignore[no-any-return]


def _tidy(gap: Any) -> Any:
    scale = 10.0 ** (6 - np.floor(np.log10(gap)))  # even times have uneven last digits
    return np.rint(gap * scale) / scale


class Spacing:
    """The same `period`, for one group whose times come one by one."""

    def __init__(self, lone_period: float) -> None:
        self.period = lone_period
        self._gaps: deque[float] = deque(maxlen=GAPS)
        self._time = self._median = math.nan

    def note(self, time: float) -> bool:
        """Take a row's time, and say whether the period has changed."""
        gap, before = time - self._time, self.period
        self._time = time
        if gap > 0:
            self._gaps.append(gap)
            # One more gap at the median cannot move it.
            if gap != self._median and (median := median_low(self._gaps)) != self._median:
                self._median = median
                self.period = float(_tidy(median))
        return self.period != before


def first_crossing(clock: Clock, looks: Looks, verdicts: Floats, in_order: bool = True) -> Fields:
    """When the rule first said to act, and what it said. Of the cells at one time, only the last counts.

    Rows that are not `in_order` tell no story, so only the verdict now counts.
    """
    at, to, times, owner = clock.crossed_at, clock.crossed_to, looks.times, looks.owner
    # A time is judged again if more rows have come at it, or if its outcomes were not yet final.
    again = (np.diff(looks.cells.starts) > 0) & (times[looks.cells.starts[:-1]] <= at) | (not in_order)
    at[again] = to[again] = np.nan
    counts = ((np.diff(times, append=np.nan) != 0) | (np.diff(owner, append=-1) != 0)) & in_order
    counts[looks.now] = True
    acts = np.flatnonzero(counts & (np.abs(verdicts) == 1) & np.isnan(at[owner]))
    acts = acts[np.unique(owner[acts], return_index=True)[1]]
    at[owner[acts]], to[owner[acts]] = times[acts], verdicts[acts]
    found = {"crossed_at": at.copy(), "crossed_to": to.copy()}
    later = at > clock.time  # one in the quiet after the last row may yet be taken back
    at[later] = to[later] = np.nan
    return found


@dataclass
class MeasureSums:
    """What is known of one measure: the learner's `sums`, and the last checkpoint of any `running` totals."""

    sums: Record
    running: Record | None


@dataclass
class StopState(MeasureSums, Clock):
    """That of the main measure, on the clock of all of them."""


class Believed(NamedTuple):
    """For each cell, what it added. For each look, the belief, and what running totals have shown.

    Attributes:
        growing: Whether earlier units' outcomes are still growing, and if that is `unfair` to one arm.
    """

    fresh: Rows
    beliefs: Record
    growing: Bools
    unfair: Bools


def watches(spec: StreamSpec, shape: Shape) -> bool:
    """Whether to look for a change. Undated rows are in order, unless they are users or name their arms."""
    users = shape.measure.whole and not shape.sized
    return spec.may_change is None and not (
        shape.numbered and (users or shape.scattered or shape.control is not None)
    )


Learner = TypeVar("Learner", bound=Any)
Decider = TypeVar("Decider")


@dataclass(frozen=True, eq=False)
class StopRule(Generic[Learner, Decider]):
    """A learner and a decider, on cells of some shape."""

    spec: StreamSpec
    shape: Shape
    learner: Learner
    decider: Decider

    sides = 1
    leading = "cutoff"  # the figure that comes after the decision and the belief

    def step(self, state: Any, cells: Cells) -> Step:
        raise NotImplementedError

    def start(self, groups: int) -> StopState:
        return StopState(**vars(self._clock(groups, 1)), **vars(self._learnt(groups)))

    @cached_property
    def review(self) -> float:
        """NaN for one review a period."""
        return self.shape.clock.length(self.spec.review)

    @cached_property
    def lone_period(self) -> float:
        """What a row covers until a second one shows it."""
        return self.review if self.review > 0 else 1.0

    @property
    def running_totals(self) -> bool:
        """Whether they must be turned into fresh rows for the learner."""
        return bool(self.spec.cumulative)

    def advance(self, state: StopState, cells: Cells, until: float = math.nan) -> Looks:
        """Move the clock on. An event log is quiet from its last row `until` then."""
        shape = self.shape
        if shape.numbered:
            counted_on(state, cells, shape.scattered)
        state.rows += cells.by_group(cells.entries["rows"])
        period = np.fmax(note_gaps(state, cells), float(shape.by_day))
        period = np.where(period > 0, period, self.lone_period)
        if shape.numbered and shape.scattered:  # lengths count rows, however many a cell has
            period[:] = 1.0
        matures = shape.clock.span(self.spec.matures) if self.spec.matures else 0.0
        review = np.full(len(period), self.review) if self.review > 0 else period
        return Looks(
            *ripen(state, cells, matures), np.fmax(state.time, until), period, review, math.isfinite(until)
        )

    def learn(
        self, learner: Any, learnt: MeasureSums, looks: Looks, measure: int = 0, **given: Any
    ) -> Believed:
        """Learn a measure's cells. One more row, with nothing in it, gives each group's belief now."""
        cells = self._learn(learner, learnt, looks.cells.rows(measure), looks.period, given)
        if self.shape.by_unit and looks.new.any():
            run_on(learnt.sums["clock"], looks.cells)
        now = self._learn(learner, deepcopy(learnt), looks.closing(self.sides), looks.period, given)
        return Believed(cells.fresh, *(np.concatenate(both) for both in zip(cells[1:], now[1:], strict=True)))

    def judge(self, model: Any, beliefs: Record, looks: Looks) -> tuple[Fields, dict[str, Any]]:
        """The figures that a `model` shows for each look, and all its figures for each group now."""
        review, entries = looks.review[looks.owner], looks.cells.entries
        figures = model.by_group(beliefs[looks.now], looks.review)
        path = model.by_row(beliefs[looks.past], review[looks.past])
        last = looks.cells.starts[1:][looks.current] - 1
        for name, column in path.items():
            column[entries["pending"] > 0] = np.nan
            column[last] = figures[name][looks.current]  # which are more exact
            path[name] = np.r_[column, figures[name]]
        return path, figures

    def concluded(
        self, state: StopState, looks: Looks, shown: Fields, figures: Figures, findings: Any
    ) -> Step:
        """With the figures that every rule has. Those that are `shown` for each look have the last word."""
        figures = (
            {"review": looks.review, "changed_at": looks.review * np.nan}
            | figures
            | {name: x[looks.now] for name, x in shown.items()}
        )
        figures |= {
            "time": looks.time,
            "as_of": self._last_outcome(state, looks),
            "rows": state.rows.astype(int),
        }
        if self.shape.by_day and not self.shape.measure.timed:  # a day's cells are known only at its end
            end = np.fmax(state.time, state.latest)
            figures |= {name: np.minimum(figures[name] + _LAST_SECOND, end) for name in _ENDS}
        if (follow_up := self.shape.follow_up) and not self.shape.numbered:  # cells stand at their entry
            figures["crossed_at"] = np.minimum(figures["crossed_at"] + follow_up.window, follow_up.end)
            figures["as_of"] = np.full(len(looks.time), follow_up.end)
        if self.spec.matures:
            figures["immature"] = looks.immature.astype(np.int64)
        return Step(figures, findings, {name: x[looks.past][looks.new] for name, x in shown.items()})

    def summarise(self, step: Step) -> pl.DataFrame:
        figures, count = dict(step.figures), len(step.figures["verdict"])
        doubted = step.doubts(count)
        for name, x in step.figures.items():
            x = np.where(doubted["problem"].is_null(), x, np.nan) if name in _ANSWERS else x
            x = x * (self.spec.worth or 1.0) if name in _MONEY else x
            x = self.shape.clock.at(x).shown if name in _TIMES else x
            figures[name] = in_words(x, WORDS, -1) if name in _VERDICTS else x
        figures |= {"decision": figures.pop("verdict"), "_group": np.arange(count)}
        first = {name: figures[name] for name in ("decision", "belief", self.leading, "rows")}
        return pl.DataFrame(first | figures, nan_to_null=True).hstack(doubted)

    def _clock(self, groups: int, measures: int) -> Clock:
        time, latest, crossed_at, crossed_to = np.full((4, groups), np.nan)
        gaps = np.full((groups, EVENT_GAPS if self.shape.measure.timed else GAPS), np.nan)
        waiting = np.zeros((groups, 0), entry_type(measures, self.sides)) if self.spec.matures else None
        return Clock(time, latest, crossed_at, crossed_to, np.zeros(groups), gaps, waiting)

    def _learnt(self, groups: int) -> MeasureSums:
        running = np.zeros(groups, RUNNING) if self.running_totals else None
        return MeasureSums(np.zeros(groups, self.learner.sums), running)

    def _learn(
        self, learner: Any, learnt: MeasureSums, rows: Rows, period: Floats, given: dict[str, Any]
    ) -> Believed:
        each = np.repeat(period, np.diff(rows.starts))
        growing = unfair = grew = np.zeros(len(rows.times), bool)
        if learnt.running is not None:
            rows, whole, grew, growing, unfair = part_totals(
                learnt.running, rows, learner.measure, self.shape.sized
            )
        if self.spec.per_time and not learner.measure.timed:  # a row of counts covers one period
            rows = rows._replace(cells=single_rows(rows.size * each[:, None], rows.total))
        known = (
            np.where(grew[:, None], single_rows(np.nan, [np.nan]), rows.cells) if grew.any() else rows.cells
        )
        beliefs = learner.learn(learnt.sums, rows._replace(cells=readonly(known, CELL)), period, **given)
        if growing.any():
            # Each such checkpoint is learnt by itself, as one period that began with the test.
            span = rows.times - np.repeat(learnt.sums["clock"]["first"], np.diff(rows.starts)) + each
            alone = whole.at(growing, np.arange(growing.sum() + 1))
            beliefs[growing] = learner.learn(np.zeros(growing.sum(), learner.sums), alone, span[growing])
        return Believed(rows, beliefs, growing, unfair)

    def _last_outcome(self, state: StopState, looks: Looks) -> Floats:
        """The time of the last row whose outcome counts. An event log's silence is an outcome too."""
        clock = state.sums["clock"]
        latest = np.where((clock["times"] > 0) & (not self.shape.measure.timed), clock["latest"], np.nan)
        for side in ("control", "treatment"):
            if state.running is not None:  # a checkpoint may add nothing to the sums
                arm = state.running[side]
                latest = np.fmax(latest, np.where(arm["started"] > 0, arm["heard"], np.nan))
        return np.where(np.isnan(latest), looks.time, latest)
