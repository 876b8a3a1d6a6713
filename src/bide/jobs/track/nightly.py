"""One run of `track` on a table: what is in force, what has changed since the last run, and what to do now.

A run decides as of each series' last reading. It answers to the value that the last run published, however
many rows have come since, and whatever has happened to the costs, the history or the model.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._fields import Fields, fields_of
from bide._jit import Record
from bide.engine.state.saved import Resumed
from bide.filtering.series import Series, ranges, rows_read
from bide.jobs.track.block import Block, Handover, Plan, every_row, run_block, stored_runs
from bide.revising.loop import Decisions, State, steps_to_review
from bide.revising.run import in_steps, prices_by_row, set_prices

_REGROWN = 1.25  # a history is fitted again once it is this much longer, so all the fits cost five of one
_SILENT_STEPS = 5  # more than a long weekend in daily rows
_SILENT_GAPS = 2  # times a series' longest gap so far, so that one that is read seldom has not ended


class Verdict(NamedTuple):
    """A run's block, with `figures` for its summary and what the next run needs to be `told` besides."""

    block: Block
    figures: Fields
    told: Fields


@dataclass(frozen=True, eq=False)
class Night:
    """One block of series in one run.

    Attributes:
        given: The rows of the input, trailing blanks and all.
        current: The value that the user says is in force, or NaN.
        table_end: The time of the whole table's last reading, or NaN if its series share no clock.
    """

    plan: Plan
    given: Series
    train: int | None
    earlier: Resumed | None
    current: Floats
    table_end: float

    def decide(self) -> Verdict:
        block = run_block(self.plan, self._series, self.train, self._resumed(), self._handover())
        runs, published = block.state.runs, self._before["last"]["held"]
        last, stated = runs["last"], ~np.isnan(self.current)
        previous = np.where(stated, self.current, published)

        # A first value is published now, so it cannot be one left over from a replay's last review.
        # With --train the runs are to equal one long run, and so that value stands.
        if self.earlier is not None and self.train is None:
            first = np.isnan(previous) & np.isinf(last["half_width"])
            last["reviewed_at"][first] = np.nan
            last[first] = self._decided_again(block.state, first, last["held"])

        # Without a new reading the last decision stands, unless it was taken on other terms.
        idle = (self._new == 0) & ~np.isnan(published)
        last[idle] = self._before["last"][idle]
        replanned = self._plans != np.nan_to_num(self._told("plans"))
        reopened = idle & (self._repriced | replanned | stated & (self.current != last["previous"]))
        last[reopened] = self._decided_again(block.state, reopened, previous)
        if self.earlier is not None and self.earlier.repeat:
            previous = np.where(idle & ~reopened & ~stated, self._told("previous"), previous)

        longest_gap = self._longest_gap()
        patience = np.maximum(_SILENT_STEPS * runs["clock"]["step"], _SILENT_GAPS * longest_gap)
        ended = self.table_end - self._read_at > patience
        known = ~np.isnan(previous + last["held"])
        last["held"][ended & known] = previous[ended & known]

        figures = {name: column.copy() for name, column in block.report().items()}
        moved = known & ~ended & (last["previous"] != previous)
        figures["last.saving"][moved] = self._decided_again(block.state, moved, previous)["saving"]
        figures["last.saving"][ended] = np.nan
        figures["last.previous"][known] = previous[known]
        figures["last.revised"][known] = (last["held"] != previous)[known]
        figures["basis"] = np.select([known & stated, known], ["current", "state"], "replay").astype(object)
        figures |= {"ended": ended, "rows_read": self._rows_read}
        now = (self._read_at - runs["clock"]["origin"]) / runs["clock"]["step"]
        figures["steps_to_review"] = steps_to_review(now, runs["costs"]["review"])
        told = {"previous": previous, "read_at": self._read_at, "longest_gap": longest_gap}
        told |= {"plans": self._plans} if self.given.given else {}
        return Verdict(block, figures, {f"told.{name}": column for name, column in told.items()})

    def every_row(self, block: Block) -> Decisions:
        """One for each row of the input. A trailing blank repeats the last decision, and revises nothing."""
        series, given = self._series, self.given
        decisions = every_row(self.plan, series, block, self._counted)
        if series is given:
            return decisions
        rows, _ = ranges(series.starts[:-1], series.starts[:-1] + given.lengths)
        final = np.repeat(series.starts[1:] - 1, given.lengths)
        padded = Decisions._make(column[np.minimum(rows, final)] for column in decisions)
        padded.revised[rows > final] = False
        return padded

    @cached_property
    def _rows_read(self) -> Ints:
        return rows_read(self.given.values, self.given.starts)

    @cached_property
    def _series(self) -> Series:
        """Without trailing blanks. A series that is all blank keeps one row, to carry its answer."""
        series = self.given.head(np.maximum(self._rows_read, 1))
        return series._replace(later=self.given.known_after(self._rows_read)) if series.given else series

    @cached_property
    def _plans(self) -> Floats:
        """A digest of the given columns after each series' last reading; 0 if there are no such rows."""
        if (later := self._series.later) is None:
            return np.zeros(len(self.current))
        rows = np.nan_to_num(np.column_stack(list(later.given.values())), nan=np.inf)
        return np.array([zlib.crc32(part.tobytes()) for part in np.split(rows, later.starts[1:-1])], float)

    @cached_property
    def _counted(self) -> Resumed | None:
        """What earlier runs had counted of `_series`."""
        if (earlier := self.earlier) is None:
            return None
        seen = np.minimum(earlier.seen, self._series.lengths)
        rows = earlier.rows - (earlier.seen - seen)
        return earlier._replace(seen=np.where((self._rows_read == 0) & (rows > 0), 1, seen), rows=rows)

    @cached_property
    def _new(self) -> Ints:
        """How many rows of `_series` are new. A corrected history counts as at least one."""
        series, counted = self._series, self._counted
        if counted is None:
            return series.lengths
        if not counted.relearnt.any():
            return series.lengths - counted.seen
        later = series.reduce(np.add, series.times > np.repeat(self._told("read_at"), series.lengths))
        return np.where(counted.relearnt, np.maximum(later, 1), series.lengths - counted.seen).astype(
            np.int64
        )

    def _told(self, name: str) -> Floats:
        """NaN for a new series, or from a file that did not keep it."""
        fields = self.earlier.state if self.earlier else {}
        return fields.get(f"told.{name}", np.full(len(self.current), np.nan))

    @cached_property
    def _before(self) -> Record:
        return stored_runs(self.earlier.state if self.earlier else {}, len(self.current))

    @cached_property
    def _prices(self) -> Record:
        """This run's costs, on the clocks of the last."""
        prices = self._before["costs"].copy()
        costs = self.plan.costs.at(self._series, self._series.starts[1:] - 1)
        set_prices(prices, costs, self._before["clock"]["step"])
        return prices

    @cached_property
    def _repriced(self) -> Bools:
        old, new = self._before["costs"], self._prices
        differs = {
            name: ~np.isclose(old[name], new[name], rtol=1e-12, atol=0, equal_nan=True)
            for name in old.dtype.names
            if name != "ratio"
        }
        differs["error"] &= np.isnan(new["relative"])  # a relative one follows the level by itself
        return np.logical_and(np.any(list(differs.values()), axis=0), self._before["clock"]["step"] > 0)

    @cached_property
    def _refitted(self) -> Bools:
        """The series whose whole history is here, and has been corrected or has outgrown its fit."""
        if (counted := self._counted) is None:
            return np.zeros(len(self.current), bool)
        if self.train is not None or not self.plan.rule.learner.needs:
            return counted.relearnt
        whole = (counted.seen == counted.rows) & (self._new > 0)
        grown = self._series.lengths >= _REGROWN * self._before["clock"]["training_rows"]
        return np.logical_or(counted.relearnt, whole & grown)

    def _resumed(self) -> Resumed | None:
        """What to carry on from: at this run's costs, and with nothing for a series that starts again."""
        if (counted := self._counted) is None or self.earlier is None or not counted.state:
            return counted
        prices = np.where(self._repriced, self._prices, self._before["costs"])
        stays = ~self._refitted
        waiting = np.where(stays & (self.earlier.rows > 0), counted.state["warming.rows"], 0.0)
        state = counted.state | fields_of(prices, "costs") | {"warming.rows": waiting}
        return counted._replace(seen=counted.seen * stays, rows=counted.rows * stays, state=state)

    def _handover(self) -> Handover:
        """A replay's value was never in force. The published one takes its place, or else the user's."""
        before, replayed = self._before["last"], self._refitted
        if self._counted is not None and self._counted.state:
            waiting = self._counted.state["warming.rows"]
            # Once --train rows have come, the replay is the one long run that the nightly runs are to equal.
            replayed = replayed | (waiting > 0) & (waiting + self._new < (self.train or np.inf))
        replayed = replayed & ~np.isnan(before["held"])
        stated = ~np.isnan(self.current)
        rows = np.where(stated, np.minimum(self._new, 1), self._new * replayed)
        return Handover(rows, np.where(stated, self.current, before["held"]), replayed, before)

    def _decided_again(self, state: State, chosen: Bools, held: Floats) -> Record:
        """The chosen series' last decisions, with `held` in force. No time passes, and nothing is learnt."""
        at = np.flatnonzero(chosen)
        trial = state.part(at)
        if len(at):
            last = trial.runs["last"]
            last["held"] = held[at]
            last["rows_since_revision"] -= 1  # the blank row below is not the user's
            last["reviewed_at"][np.isfinite(last["half_width"])] = np.nan  # a review is opened again
            row, _ = self._series.part(at, self._series.lengths[at] - 1)
            times = np.where(np.isnan(self._read_at[at]), row.times, self._read_at[at])
            row = row._replace(values=readonly(np.full(len(at), np.nan)), times=readonly(times))
            prices = prices_by_row(self.plan.costs, row, trial.runs)
            self.plan.rule.run(trial, in_steps(row, trial.runs["clock"]), prices=prices)
        return trial.runs["last"]

    @cached_property
    def _read_at(self) -> Floats:
        """The time of each series' last reading, in any run."""
        latest = np.where(self._rows_read > 0, self._series.times[self._series.starts[1:] - 1], np.nan)
        told = self._told("read_at")
        if self.earlier is not None:
            told = np.where(self.earlier.relearnt, np.nan, told)
        return np.fmax(latest, told)

    def _longest_gap(self) -> Floats:
        """Between each series' readings, in any run."""
        series = self._series
        read = ~np.isnan(series.values)
        times, starts = series.times[read], np.searchsorted(np.flatnonzero(read), series.starts)
        some, gaps = np.diff(starts) > 0, np.diff(times, prepend=np.nan)
        first = starts[:-1][some]
        gaps[first] = times[first] - self._told("read_at")[some]
        longest = np.nan_to_num(self._told("longest_gap"))
        longest[some] = np.fmax(longest[some], np.fmax.reduceat(gaps, first))
        return longest
