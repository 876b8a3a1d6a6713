"""The one loop over series and rows, for any learner and any decider."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, kernel, record, step
from bide._threads import in_chunks
from bide.filtering.learner import Known, Learner, Memory, Row, floored
from bide.filtering.series import Series
from bide.revising.decider import Decider, Terms, reach, settle
from bide.revising.losses.errors import ERRORS
from bide.revising.losses.limits import is_barred
from bide.revising.losses.relative import follow_level

_CLOCK = record("origin", "step", "model_step", "training_rows")
# Costs of error are for one step, and lengths are in steps. NaN marks a term that was not asked for.
_COSTS = record(
    *("switch", "error", "ratio", "over", "under", "move"),
    "relative",  # of an error as large as the level; "error" and "ratio" then follow the next forecast
    "level",  # the size of this row's level, under relative costs
    *("lowest", "highest", "rung", "lead", "review"),
)
_LAST = record(
    *("estimate", "standard_error", "half_width", "held", "revised", "previous", "rows_since_revision"),
    *("revisions", "level", "least_level", "keep_low", "keep_high", "saving", "reviewed_at"),
    "least_reading",
)
RUN = record(clock=_CLOCK, costs=_COSTS, last=_LAST, errors=ERRORS)
_NONE = readonly([])
EARLY = 0.499  # of a step, so that a row that comes a little before a review still counts


def blank_runs(count: int) -> Record:
    """For series with no model yet, which the loop passes over."""
    runs = np.full((count, RUN.itemsize // 8), np.nan).view(RUN)[:, 0]
    runs["clock"]["training_rows"] = runs["last"]["revisions"] = 0
    return runs


class State(NamedTuple):
    """All that is remembered: for each series a record of `RUN`, and the learner's memory."""

    runs: Record
    memory: Memory

    def copy(self) -> "State":
        return State(self.runs.copy(), self.memory.copy())

    def part(self, chosen: Ints) -> "State":
        """A copy of the chosen series' state."""
        return State(self.runs[chosen], Memory._make(array[chosen] for array in self.memory))


class Decisions(NamedTuple):
    """One entry a row. The numbers are NaN until a series has had a reading.

    Attributes:
        estimate: The value that a revision at this row would publish.
        standard_error: Of the estimated `level` at this row, for the equivalent z-test.
        half_width: The rule revises when the value in force is further than this from the estimate.
            Between reviews it is infinite.
        held: The value in force from this row until the next.
        revised: Whether this row changed it. Publishing the first value is not a revision.
        keep_low: With `keep_high`, the least and the greatest value in force that is worth keeping.
        saving: What revising at this row is expected to save, net of its cost. NaN if the value in force
            is not allowed, since keeping it is then no choice.
    """

    estimate: Floats
    standard_error: Floats
    half_width: Floats
    held: Floats
    revised: Bools
    keep_low: Floats
    keep_high: Floats
    saving: Floats
    level: Floats

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls._make(np.empty(rows, bool if name == "revised" else float) for name in cls._fields)


class Rule(NamedTuple):
    """How to learn and how to decide."""

    learner: Learner
    decider: Decider

    def run(
        self, state: State, series: Series, goes_live: Floats = _NONE, prices: Record | None = None
    ) -> Decisions:
        """Decide each row from it and earlier rows, and move `state` on in place. Times are in steps.

        Running the rows in several pieces gives exactly the result of running them in one. Series i
        publishes afresh at its row number `goes_live[i]`, counted from 1. With `prices`, each row has its
        own "costs"; relative ones are written back as the level made them.
        """
        return self.ready(state, series, goes_live, prices)()

    def ready(
        self, state: State, series: Series, goes_live: Floats = _NONE, prices: Record | None = None
    ) -> Callable[[], Decisions]:
        """`run`, set up once. A stream rewrites its row and calls again, which overwrites the decisions."""
        learner = self.learner
        decider = self.decider.under(state.runs["costs"] if prices is None else prices)
        out = Decisions.empty(len(series.values))
        loop = _loop.using(**learner.steps._asdict(), decide=decider.step_for(learner.steps))
        trials = _NONE if series.trials is None else series.trials
        prices = np.empty(0, _COSTS) if prices is None else prices
        rows = _LoopRows(series.values, series.times, trials, series.starts, goes_live, prices)
        constants = learner.constants_for(series, state.memory)

        def work(a: int, b: int) -> Any:
            tools = _Tools(constants, decider.constants, np.zeros(decider.scratch))
            most, arguments = 4 * learner.rows_at_once, (rows, state.runs, state.memory, tools, out, (a, b))
            if len(series.values) <= most:
                return loop(*arguments, (0, most))
            # A long series goes piece by piece, so that it shows progress and can be interrupted.
            longest = int(np.diff(series.starts[a : b + 1]).max())
            in_chunks(lambda *piece: loop(*arguments, piece), longest, most, "Tracking", threads=1)

        def run() -> Decisions:
            series.each(work, "Tracking", learner.rows_at_once)
            return out

        return run


class _LoopRows(NamedTuple):
    values: Floats
    times: Floats
    trials: Floats
    starts: Ints
    goes_live: Floats
    prices: Record


class _Tools(NamedTuple):
    learner: Any
    decider: Any
    scratch: Floats


# `Rule.run` puts a learner's steps and a decider's in place of these.
learn: Any = None
forecast: Any = None
context: Any = None
note_hold: Any = None
decide: Any = None


@step
def review_due(time: Any, reviewed_at: Any, review: Any) -> Any:
    """Reviews fall every `review` steps from a series' first row. One with no row falls to the next row."""
    return np.logical_not(np.floor((time + EARLY) / review) <= np.floor((reviewed_at + EARLY) / review))


def steps_to_review(time: Floats, review: Floats) -> Floats:
    """How many whole steps after `time` the next review falls."""
    return np.ceil(review - (time + EARLY) % review)


@kernel.without_allocation
def _loop(
    rows: _LoopRows,
    runs: Record,
    memory: Memory,
    tools: _Tools,
    out: Decisions,
    series: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    for i in range(*series):
        known, last = Known(memory.states[i], memory.tables[i], tools.learner), runs[i]["last"]
        first, costs = rows.starts[i], runs[i]["costs"]
        start, stop = first + piece[0], min(first + piece[1], rows.starts[i + 1])
        if math.isnan(runs[i]["clock"]["step"]):
            for t in range(start, stop):
                out.estimate[t] = out.standard_error[t] = out.half_width[t] = out.held[t] = math.nan
                out.keep_low[t] = out.keep_high[t] = out.saving[t] = out.level[t] = math.nan
                out.revised[t] = False
            continue
        live = rows.goes_live[i] if len(rows.goes_live) else 0.0
        held = previous = last["held"]
        since, revisions = last["rows_since_revision"], last["revisions"]
        review = runs[i]["costs"]["review"]
        # Unsigned, so that no index is checked for being negative.
        for t in range(np.uint64(start), np.uint64(max(start, stop))):
            row = Row(rows.values[t], rows.times[t], rows.trials[t] if len(rows.trials) else 1.0)
            if row.value < last["least_reading"] or math.isnan(last["least_reading"]):
                last["least_reading"] = row.value
            belief, told = floored(learn(known, row), last["least_reading"]), context(known, row)
            if len(rows.prices):
                runs[i]["costs"] = rows.prices[t]
            if costs["relative"] == costs["relative"]:
                follow_level(runs[i], belief.level, forecast(known, belief, 0.0).mean, told.outcome)
                if len(rows.prices):
                    rows.prices[t] = costs
            terms = Terms(
                costs["ratio"], held, tools.decider, tools.scratch, runs[i], told, len(rows.trials) > 0
            )
            decision = decide(belief, terms, forecast, known)
            note_hold(known, decision.steps)
            target, previous = decision.target, held
            afresh = np.int64(t) - first + 1 == live and target == target
            # No value below the floor is worth keeping, unless the caller's own bounds allow it.
            floor = belief.floor if math.isnan(costs["lowest"]) and target >= belief.floor else -math.inf
            lowest = floor if math.isnan(costs["lowest"]) else costs["lowest"]
            width = 0.0 if afresh or held < floor else reach(decision, held)
            if (review > 0 or told.pause == 0) and target == target:
                due = told.pause > 0 and review_due(rows.times[t], last["reviewed_at"], review)
                if afresh or held != held or due:
                    last["reviewed_at"] = rows.times[t]
                elif not (held < lowest or held > costs["highest"]):  # a bound cannot wait
                    width = math.inf
            held, revised = settle(held, target, width)
            since = 0.0 if revised else since + 1
            revisions += revised
            out.estimate[t], out.level[t], out.standard_error[t] = target, belief.level, belief.standard_error
            out.half_width[t], out.held[t], out.revised[t] = width, held, revised
            out.keep_low[t], out.keep_high[t] = max(target - decision.below, floor), target + decision.above
            barred = is_barred(previous, lowest, costs["highest"], costs["rung"])
            out.saving[t] = math.nan if barred else decision.value * costs["error"]
        if stop > start:
            last["keep_low"], last["keep_high"] = out.keep_low[stop - 1], out.keep_high[stop - 1]
            last["saving"], last["level"] = out.saving[stop - 1], out.level[stop - 1]
            last["estimate"], last["standard_error"] = out.estimate[stop - 1], out.standard_error[stop - 1]
            last["half_width"], last["revised"] = out.half_width[stop - 1], out.revised[stop - 1]
            last["held"], last["previous"] = held, previous
            last["rows_since_revision"], last["revisions"] = since, revisions
