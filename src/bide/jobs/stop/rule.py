"""What `stop`'s rules have in common: their state, running totals, and the summary."""

import math
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, readonly
from bide._fields import Fields
from bide._jit import Record
from bide.engine.rule import Step, in_words
from bide.jobs.stop.clock import (
    EVENT_GAPS,
    GAPS,
    Clock,
    Looks,
    counted_on,
    note_gaps,
    ripen,
    run_on,
)
from bide.jobs.stop.spec import StreamSpec
from bide.prepare.cells import Cells, Shape, entry_type
from bide.stopping.experiment.rows import CELL, Rows, single_rows
from bide.stopping.experiment.running import RUNNING, part_totals

Figures: TypeAlias = dict[str, Any]
WORDS = ("stop", "continue", "adopt")
_MONEY = ("worth", "worth_stopping", "worth_waiting", "loss_if_stop", "loss_if_continue", "loss_if_adopt")
_ENDS = ("crossed_at", "time", "as_of")
_TIMES = (*_ENDS, "changed_at", "ended_at", "_unripe_at")
_VERDICTS = ("verdict", "crossed_to", "if_now")
_ANSWERS = (*_VERDICTS, "belief", "crossed_at")  # which a group with a problem does not have
_LAST_SECOND = 1 - 1 / 86_400  # of a day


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
