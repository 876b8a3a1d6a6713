"""A run decides once, at each series' last reading, from the value that is really in force.

A run's rows go through the loop only to teach: what the loop holds on the way is a replay.

A series is warming up or running. One that is warming up is trained afresh on all its rows, which are
stored for the next run. One that is running carries on from its saved state.

A changed cost or --given plan reopens the last decision. A run with --no-pool discards what was pooled. A
late row, a correction or a series that joins counts in the pool only from that run on, unless the run has
every whole history.
"""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._errors import Choice
from bide._fields import Fields, pick
from bide._findings import found
from bide._jit import Record, record
from bide._text import quoted
from bide.engine.rule import Step
from bide.engine.state.history import digest
from bide.filtering.cover import Covered
from bide.filtering.forecasts import Forecasts
from bide.filtering.given.learner import CAPPED, NEW_RANGE, UNFILLED, UNSEEN, Given
from bide.filtering.learner import Learner, Memory
from bide.filtering.pool.evidence import READER
from bide.filtering.series import AHEAD, GIVEN, LABEL, Series, ranges, readings_in, spliced
from bide.jobs.track.plan import Plan, is_test
from bide.jobs.track.standing import TOLD, Standing, summary_of
from bide.prepare.panel import Batch, Panel
from bide.revising.bands.ztest import equivalent_test
from bide.revising.loop import Decisions, State, blank_runs, steps_to_review
from bide.revising.losses.limits import whole_steps
from bide.revising.losses.squared import Squared
from bide.revising.run import begin, in_steps, set_prices
from bide.revising.together.stakes import OWN, PACE, blank_paces, learn_paces

WARM_UP = 128
"""Without `train`, a series warms up until it has this many rows: two years of weeks, and more."""

_COLUMNS = ("values", "times", "trials")

# A joint rule's calendar and whether its last run was a review, and how the series moves.
TOGETHER = record("origin", "reviewed_at", "due", "moves", pace=PACE)
_READER = [name for name in READER.names or () if name != "counted_to"]  # that one follows from the rest
_STOCK_OUT = (
    "its last {:.0f} readings are exactly 0, and it seldom comes near 0. If that is a stock-out or an "
    "outage, add --missing 0, or leave those rows out with --where. If the zeros are real, add --blank zero"
)
_NO_ERRORS = (
    "the headroom follows from past errors, and no forecast has its outcome yet. Give earlier forecasts too, "
    "each with what happened"
)
_TOO_NEAR = (
    "its latest forecasts end before the time that --lead and --cover ask about. Give forecasts that reach "
    "that far"
)
_ZEROS = (
    Choice("A 0 is a stock-out, and says nothing of demand", {"missing": "0"}),
    Choice("The zeros are real", {"blank": "zero"}),
)
_DOUBTS = {
    CAPPED: "is far outside its past range, so its effect is capped",
    NEW_RANGE: "was never seen: it is far outside a past range that showed no clear effect, so it gets none. "
    "To take a forecast as it is, use --forecast",
    UNSEEN: "is an entry that has not been learnt from, so it gets no effect of its own",
    UNFILLED: "is blank, so its effect is a guess",
}


class Trained(NamedTuple):
    """The `state` after some `series`, which are each one's stored rows and then its new ones.

    Attributes:
        short: How many readings a series that has too few for its model has to train on; otherwise -1.
        warming: Whether a series is still warming up.
    """

    state: State
    series: Series
    decisions: Decisions
    short: Ints
    warming: Bools

    def fields(self, learner: Learner) -> Fields:
        """The learner's memory, and the rows of the series that are warming up."""
        rows = self.series.lengths * self.warming
        used, head = np.arange(rows.max()) < rows[:, None], self.series.head(rows)
        fields = {"warming.rows": rows.astype(float)}
        for name, column in _columns(head).items():
            fields[f"warming.{name}"] = np.full(used.shape, np.nan)
            fields[f"warming.{name}"][used] = column
        return fields | learner.save(self.state.memory)


def learn(plan: Plan, batch: Batch, new: Series, runs: Record, saved: Fields, train: int | None) -> Trained:
    """`runs` and `saved` are what earlier runs left."""
    learner, count = plan.rule.learner, len(runs)
    going_on = batch.counted > 0
    stored = (np.nan_to_num(saved.get("warming.rows", 0.0)) * going_on).astype(np.int64)
    running = going_on & (stored == 0) & (runs["clock"]["step"] > 0)
    series = _after_stored(new, batch, stored, saved) if stored.any() else new
    rows = np.minimum(train or series.lengths, series.lengths)
    readings = readings_in(series, rows)
    short = ~running & ((readings < learner.needs) | (rows == 0))
    parts = []
    if running.any():
        memory = learner.restore(saved if running.all() else pick(saved, running), running.sum())
        parts.append((running, State(runs[running], memory)))
    if (trained := ~running & ~short).any():
        at, fits = np.flatnonzero(trained), batch.panel.fits
        fit = None if fits is None else fits.setdefault((at.tobytes(), rows.tobytes()), [])
        costs = plan.costs.part(at, count)
        parts.append((trained, begin(plan.rule, series.part(at)[0], rows[at], costs, plan.lone_step, fit)))
    state = _joined(learner, parts, count)
    decisions, _ = plan.replay(state, series, rows * (trained & (rows == train)))
    early = (series.lengths < WARM_UP) | short if train is None else series.lengths <= train
    return Trained(state, series, decisions, np.where(short, readings, -1), early & ~running)


def _joined(learner: Learner, parts: list[tuple[Bools, State]], count: int) -> State:
    """One state from those of some of the series. The rest have no model."""
    if parts and parts[0][0].all():
        return parts[0][1]
    width = max((part.memory.tables.shape[1] for _, part in parts), default=0)
    runs, memory = blank_runs(count), Memory(np.zeros(count, learner.dtype), np.zeros((count, width)))
    for chosen, part in parts:
        runs[chosen], memory.states[chosen] = part.runs, part.memory.states
        memory.tables[chosen, : part.memory.tables.shape[1]] = part.memory.tables
    return State(runs, memory)


def _columns(series: Series) -> Fields:
    return {name: x for name in _COLUMNS if (x := getattr(series, name)) is not None} | dict(series.columns)


def _after_stored(new: Series, batch: Batch, stored: Ints, saved: Fields) -> Series:
    """A cost that was not stored is taken from the last row, and a given column is blank."""
    count, width = saved["warming.values"].shape
    places = len(new.values) + width * np.arange(count)
    rows, starts = spliced([(places, places + stored), (new.starts[:-1], new.starts[1:])])
    last, columns = batch.last, {}
    for name, column in _columns(new).items():
        earlier = saved.get(f"warming.{name}", np.full((count, width), np.nan))
        if name in last.columns and not name.startswith((GIVEN, LABEL, AHEAD)):
            earlier = np.where(np.isnan(earlier), last.columns[name][:, None], earlier)
        columns[name] = readonly(np.append(column, earlier)[rows])
    own = {name: columns.pop(name) for name in _COLUMNS if name in columns}
    return new._replace(starts=starts, columns=columns, **own)  # type: ignore[arg-type]


@dataclass
class TrackState(Standing):
    """With the other parts of each series' `RUN`. A part that the rule has no use for is None.

    Attributes:
        pool: Where each series' reading into a pool has got to.
        learnt: The learner's memory, and any rows that wait for a model.
    """

    clock: Record
    costs: Record
    errors: Record
    together: Record
    pool: Record = None
    learnt: Fields = field(default_factory=dict)

    @property
    def runs(self) -> Record:
        runs = blank_runs(len(self.last))
        runs["clock"], runs["costs"], runs["last"] = self.clock, self.costs, self.last
        if self.errors is not None:
            runs["errors"] = self.errors
        return runs


@dataclass(frozen=True, eq=False)
class TrackRule:
    """Each series by itself. Where they are `tied`, it only proposes, and a joint review has the last word.

    Attributes:
        keeps: Whether the learner's memory will be wanted again.
        asks: Whether a fall to exactly 0 is a question.
        moves: Of each series, from which follow their `shares` of any shared cost.
    """

    plan: Plan
    train: int | None
    keeps: bool
    tied: bool
    at_most: int | None
    asks: bool
    moves: Floats | None = None
    shares: Floats | None = None

    def start(self, groups: int) -> TrackState:
        blank = blank_runs(1)
        # Only one decider learns its errors, and they would swell the file.
        errors = None if self.plan.rule.decider == Squared() else blank["errors"].repeat(groups)
        together = np.full(groups, np.nan, TOGETHER) if self.tied else None
        last, clock, costs = (blank[part].repeat(groups) for part in ("last", "clock", "costs"))
        return TrackState(last, np.full(groups, np.nan, TOLD), clock, costs, errors, together)

    def step(self, state: TrackState, batch: Batch) -> Step:
        panel, runs = batch.panel, state.runs
        shares = None if self.shares is None else self.shares[batch.groups]
        (plan, new), (_, last) = (self.plan.charged(rows, shares) for rows in (batch.new, batch.last))
        _reprice(runs, plan, last, panel)
        learnt = learn(plan, batch, new, runs, state.learnt, self.train)
        (runs, memory), figures = learnt.state, self._described(learnt, panel)
        kept = learnt.fields(plan.rule.learner) if self.keeps else {}
        state.learnt = {name: x.copy() for name, x in kept.items()}
        state.pool = None if panel.readers is None else panel.readers[_READER]
        if state.together is not None:
            self._note_moves(state.together, learnt, batch)

        _reprice(runs, plan, last, panel)
        costs = runs["costs"]
        terms = [
            _plans(last) + (self.at_most or 0),
            *(costs[name] for name in costs.dtype.names if name != "level"),
        ]
        state.take_stock(batch, new, runs["last"], digest(terms))
        state.clock, state.costs = runs["clock"].copy(), costs.copy()
        state.errors = None if state.errors is None else runs["errors"].copy()
        figures["_replay_reviewed_at"] = runs["last"]["reviewed_at"].copy()
        times = np.where(np.isnan(state.told["read_at"]), last.times, state.told["read_at"])
        row = in_steps(last._replace(times=readonly(times)), state.clock)
        state.propose(decided := _decided(plan, State(runs, memory), row, state.last))
        ended = state.ended(panel, state.clock["step"])
        acts = ((decided["revised"] == 1) & (not self.tied)) | np.isnan(state.last["previous"])
        doubtful = state.stocked_out & self.asks & ~ended & ~panel.earlier.refused
        withheld = doubtful | np.isin(figures["problem"], [_NO_ERRORS, _TOO_NEAR])
        left = ended | withheld | panel.earlier.refused
        state.publish(decided["estimate"], acts & ~left)
        state.last["saving"][left] = np.nan
        figures["problem"][doubtful] = [_STOCK_OUT.format(n) for n in state.told["zeros"][doubtful]]

        figures = _shown(state, last, is_test(plan.rule, costs) and self.shares is None) | figures
        figures["_steps_to_review"] = steps_to_review(row.times, costs["review"])
        ends = learnt.series.starts[1:]
        fresh = slice(None) if learnt.series is new else ranges(ends - new.lengths, ends)[0]
        figures, findings = (
            state.figures(panel, ended, figures),
            found("problem", "stock-out", doubtful, *_ZEROS),
        )
        figures["decision"][withheld] = np.nan
        return Step(figures, findings, pick(learnt.decisions._asdict(), fresh))

    def summarise(self, step: Step) -> pl.DataFrame:
        return summary_of(step.figures)

    def _described(self, learnt: Trained, panel: Panel) -> dict[str, Any]:
        """Each series' model in words, or why it has none."""
        learner, memory, short = self.plan.rule.learner, learnt.state.memory, learnt.short >= 0
        if isinstance(learner, Covered):
            memory, learner = learner.within(memory), learner.inner
        figures: dict[str, Any] = {"set_aside": learner.set_aside(memory.states)}
        if isinstance(learner, Given):
            learner = Given(learner.inner, learner.columns, panel.texts)
            figures["warning"] = _doubts(learner, memory, panel)
            figures["_effects"] = np.fromiter(learner.effects(memory), object)
        problems, needs = np.full(len(short), None), max(learner.needs, 1)
        problems[short] = [
            f"the model needs {needs} reading{'s' * (needs > 1)}, and the training rows have {n or 'none'}"
            for n in learnt.short[short]
        ]
        models = np.where(short, None, np.array(learner.describe(memory), object))  # type: ignore[call-overload]
        if isinstance(learner, Forecasts):  # which knows nothing of its errors until it has seen some
            runs = learnt.state.runs
            problems[(runs["costs"]["over"] > 0) & ~(runs["errors"]["count"] > 0)] = _NO_ERRORS
            step = runs["clock"]["step"]
            needed = whole_steps(np.nan_to_num(runs["costs"]["lead"])) + (panel.cover or step) / step
            problems[needed > np.maximum(memory.states["learnt"]["length"], 1) + 1e-6] = _TOO_NEAR
        # A series that is short of training rows is stored, and has its answer once they have come.
        return figures | {"model": models, "problem": problems, "_kept": ~short | learnt.warming}

    def _note_moves(self, together: Record, learnt: Trained, batch: Batch) -> None:
        paces = together["pace"].copy()
        paces[batch.counted == 0] = blank_paces(1)
        learn_paces(
            paces, learnt.series, learnt.decisions.estimate, learnt.state.runs, learnt.series.starts[1:]
        )
        together["pace"] = paces
        together["moves"] = np.nan if self.moves is None else self.moves[batch.groups]


def _shown(state: TrackState, row: Series, is_test: bool) -> Fields:
    """The summary's numbers. A share of a cost that all pay is no part of a series' own."""
    last, clock = state.last, state.clock
    test = equivalent_test(last.view(np.recarray), last["previous"], is_test)
    names = "held", "estimate", "half_width", "previous", "keep_low", "keep_high", "saving", "standard_error"
    return {name: last[name] for name in names} | {
        "critical_value": test.critical_value,
        "test_size": test.size,
        "_is_test": np.full(len(last), is_test),
        "switch_cost": np.where(clock["step"] > 0, row.columns.get(OWN, state.costs["switch"]), np.nan),
        "training_rows": clock["training_rows"].astype(np.int64),
    }


def _reprice(runs: Record, plan: Plan, last: Series, panel: Panel) -> None:
    """Put this run's costs in place. A series with no reading may have left its columns of them blank."""
    prices = runs["costs"].copy()
    costs = plan.costs.part(np.arange(len(runs)), len(runs)).at(last, slice(None))
    set_prices(prices, costs, runs["clock"]["step"])
    known = (panel.rows_read > 0) | (not plan.costs.in_columns)
    runs["costs"][known] = prices[known]


def _decided(plan: Plan, state: State, row: Series, before: Record) -> Record:
    """What to do at one more row, in which no time passes and nothing is read.

    With no review on record, this run is one. Else a weekly job on the wrong day would never revise.
    """
    last = state.runs["last"]
    last["held"] = before["previous"]
    last["reviewed_at"] = np.where(before["reviewed_at"] == row.times, np.nan, before["reviewed_at"])
    plan.rule.run(state, row)
    return last


def _plans(last: Series) -> Floats:
    """A digest of the given columns after each series' last reading, or of its last path of forecasts."""
    later = last.later or last
    if not (columns := [x for name, x in later.columns.items() if name.startswith((GIVEN, LABEL, AHEAD))]):
        return np.zeros(len(last.lengths))
    rows = np.nan_to_num(np.column_stack(columns), nan=np.inf)
    return np.array([zlib.crc32(part.tobytes()) for part in np.split(rows, later.starts[1:-1])], float)


def _doubts(learner: Given, memory: Memory, panel: Panel) -> Any:
    """For each series, a warning on any planned entries that its past says too little about."""
    planned, warnings = panel.series.known_after(panel.rows_read), np.full(panel.groups, None)
    doubts = learner.doubts(memory, planned)
    for i, column, doubt in np.argwhere(~np.isnan(doubts)):
        row, name = int(doubts[i, column, doubt]), learner.columns[column]
        ahead, entry = row - planned.starts[i], ""
        when = f"in planned row {ahead + 1:,}"
        if panel.time_names:
            when = f"for {panel.clock.label(int(panel.starts[i] + panel.rows_read[i] + ahead))}"
        if doubt in (CAPPED, NEW_RANGE):
            entry = f" ({planned.columns[GIVEN + name][row]:,g})"
        elif doubt == UNSEEN and (text := learner.texts.get(planned.columns[LABEL + name][row])):
            entry = f" ({quoted(text)})"
        warnings[i] = "; ".join(filter(None, [warnings[i], f"{name} {when}{entry} {_DOUBTS[doubt]}"]))
    return warnings
