"""One block of series through a rule.

A series is warming up or running. One that is warming up is trained afresh on all its rows, which are
stored for the next run. One that is running carries on from its saved state.
"""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._fields import Fields, fields_of, fill, pick
from bide._jit import Record
from bide.engine.state.saved import Resumed
from bide.filtering.learner import Learner, Memory
from bide.filtering.series import Series, ranges
from bide.revising.loop import RUN, Decisions, Rule, State, blank_runs
from bide.revising.run import Costs, Fit, begin, in_steps, prices_by_row, readings_in

WARM_UP = 128
"""Without `train`, a series warms up until it has this many rows: two years of weeks, and more."""

_COLUMNS = ("values", "times", "trials")


class Plan(NamedTuple):
    """What every block of a job shares."""

    rule: Rule
    costs: Costs
    lone_step: float
    train_given: bool = False
    fit: Fit | None = None  # of this block alone, if it is to be decided again at other costs


class Handover(NamedTuple):
    """Where a value that is really in force takes the place of the rule's own, for each series.

    Attributes:
        rows: How many of its last rows are decided from `held` on; 0 leaves the series alone.
        replayed: Whether the rows before them are a replay, whose revisions nobody was told to make.
        record: The "last" of the earlier run, whose count of revisions then goes on.
    """

    rows: Ints
    held: Floats
    replayed: Bools
    record: Record


class Block(NamedTuple):
    """A block's outcome.

    Attributes:
        decisions: One a row of the input; blank for rows seen before and for series that failed.
        problems: For each series that has no model, why.
        warming: The rows of the series that are still warming up, if state is being kept.
        prices: The costs of each row that was decided, if they can differ within a series.
    """

    state: State
    decisions: Decisions
    problems: dict[int, str]
    warming: Fields
    prices: Record | None = None

    def report(self) -> Fields:
        """Each series' clock, costs and last decision."""
        runs = self.state.runs
        parts = (part for part in RUN.names or () if part != "errors")
        return {name: x for part in parts for name, x in fields_of(runs[part], part).items()}

    def fields(self, learner: Learner) -> Fields:
        """All that a later run needs."""
        errors = self.state.runs["errors"]  # only one decider learns these, and they would swell the file
        learnt = {} if np.isnan(errors["count"]).all() else fields_of(errors, "errors")
        return self.report() | learnt | learner.save(self.state.memory) | self.warming


def run_block(
    plan: Plan,
    raw: Series,
    train: Ints | int | None,
    resumed: Resumed | None = None,
    handover: Handover | None = None,
) -> Block:
    count, learner = len(raw.step_days), plan.rule.learner
    series, running, parts = raw, np.zeros(count, bool), []
    if resumed is not None and resumed.rows.any():
        series, running = _after_stored(raw, resumed), resumed.state["warming.rows"] == 0
        running &= resumed.rows > 0
        if running.any():
            fields = resumed.state if running.all() else pick(resumed.state, running)
            parts.append((running, _restored(learner, fields, running.sum())))
    rows = series.lengths if train is None else np.minimum(train, series.lengths)
    readings = readings_in(series, rows)
    too_short = ~running & (readings < learner.needs)
    if (trained := ~running & ~too_short).any():
        at = np.flatnonzero(trained)
        costs = plan.costs.part(at, count)
        parts.append(
            (trained, begin(plan.rule, series.part(at)[0], rows[at], costs, plan.lone_step, plan.fit))
        )
    state = _joined(learner, parts, count)

    # Nobody could have used a fitted model before its last training row, so what a replay holds by then
    # was never in force. That row publishes afresh.
    goes_live = rows * (trained & (rows == train) & plan.train_given & (learner.needs > 0))
    prices = prices_by_row(plan.costs, series, state.runs)
    decisions = _run(plan.rule, state, in_steps(series, state.runs["clock"]), goes_live, prices, handover)
    warming: Fields = {}
    if resumed is not None:
        early = (series.lengths < WARM_UP) | too_short if train is None else series.lengths <= train
        warming = _stored(series, series.lengths * (early & ~running))
        if series is not raw:
            decisions = _at_new_rows(decisions, series, raw, resumed.seen)
    need = f"the model needs {learner.needs} reading{'s' * (learner.needs > 1)}"
    problems = {
        int(i): f"{need}, and the training rows have {readings[i] or 'none'}"
        for i in np.flatnonzero(too_short)
    }
    return Block(state, decisions, problems, warming, prices)


def _run(
    rule: Rule,
    state: State,
    series: Series,
    goes_live: Ints,
    prices: Record | None,
    handover: Handover | None,
) -> Decisions:
    """The rule on every row, with a stop for any handover."""
    if handover is None or not handover.rows.any():
        return rule.run(state, series, readonly(goes_live), prices)
    out, before = Decisions.empty(len(series.values)), series.lengths - handover.rows

    def piece(part: Series, rows: Ints | slice, live: Ints) -> None:
        decisions = rule.run(state, part, readonly(live), None if prices is None else prices[rows])
        for whole, column in zip(out, decisions, strict=True):
            whole[rows] = column

    piece(series.head(before), ranges(series.starts[:-1], series.starts[:-1] + before)[0], goes_live)
    last, taken = state.runs["last"], (handover.rows > 0) & (state.runs["clock"]["step"] > 0)
    last["held"][taken] = handover.held[taken]
    # With no review on record, this run is one. Else a weekly job on the wrong day would never revise.
    last["reviewed_at"][taken & np.isnan(handover.record["reviewed_at"])] = np.nan
    for name in ("revisions", "rows_since_revision"):
        last[name][taken & handover.replayed] = handover.record[name][taken & handover.replayed]
    piece(*series.part(np.arange(len(before)), before), goes_live - before)
    return out


def every_row(plan: Plan, raw: Series, block: Block, resumed: Resumed | None) -> Decisions:
    """The block's decisions, with those of earlier runs replayed wherever the input has the whole history."""
    decisions, runs = block.decisions, block.state.runs
    if resumed is not None and (whole := (resumed.seen == resumed.rows) & (resumed.rows > 0)).any():
        replay = run_block(plan, raw, np.where(whole, runs["clock"]["training_rows"], 1).astype(np.int64))
        seen, _ = ranges(raw.starts[:-1], raw.starts[:-1] + resumed.seen * whole)
        for ours, replayed in zip(decisions, replay.decisions, strict=True):
            ours[seen] = replayed[seen]
    for name, column in decisions._asdict().items():
        column[raw.starts[1:] - 1] = runs["last"][name] == 1 if name == "revised" else runs["last"][name]
    return decisions


def stated(current: Floats) -> Handover:
    """The user's word on what is in force at the last row, or NaN."""
    count = len(current)
    return Handover(1 * ~np.isnan(current), current, np.zeros(count, bool), blank_runs(count)["last"])


def stored_runs(fields: Fields, count: int) -> Record:
    """Records of `RUN` from saved fields. One that a file lacks stays blank."""
    runs = blank_runs(count)
    for part in RUN.names or ():
        fill(runs[part], part, slice(None), fields)
    return runs


def _restored(learner: Learner, fields: Fields, count: int) -> State:
    return State(stored_runs(fields, count), learner.restore(fields, count))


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


def _stored(series: Series, rows: Ints) -> Fields:
    """The first `rows[i]` of each series, as fields."""
    used, head = np.arange(rows.max()) < rows[:, None], series.head(rows)
    fields = {"warming.rows": rows.astype(float)}
    for name, column in ({name: getattr(head, name) for name in _COLUMNS} | head.given).items():
        if column is not None:
            fields[f"warming.{name}"] = np.full(used.shape, np.nan)
            fields[f"warming.{name}"][used] = column
    return fields


def _after_stored(raw: Series, resumed: Resumed) -> Series:
    """Each series' stored rows, and then its new ones."""
    count, width = resumed.state["warming.values"].shape
    stored = len(raw.values) + width * np.arange(count)
    lengths = np.nan_to_num(resumed.state["warming.rows"]).astype(np.int64)
    first = np.column_stack([stored, raw.starts[:-1] + resumed.seen])
    rows, starts = ranges(first.ravel(), np.column_stack([stored + lengths, raw.starts[1:]]).ravel())
    joined = {
        name: readonly(np.concatenate([getattr(raw, name), resumed.state[f"warming.{name}"].ravel()])[rows])
        for name in _COLUMNS
        if getattr(raw, name) is not None
    }
    # Costs are not stored. A stored row has those of its row in the input, or else of the input's first.
    whole = np.diff(starts[::2])
    nearest = np.maximum(ranges(raw.starts[1:] - whole, raw.starts[1:])[0], np.repeat(raw.starts[:-1], whole))
    columns = {name: column[nearest] for name, column in raw.columns.items()}
    for name, column in raw.given.items():  # a column of texts is new if it has been all blank until now
        earlier = resumed.state.get(f"warming.{name}", np.full((count, width), np.nan))
        columns[name] = np.append(column, earlier)[rows]
    return raw._replace(starts=readonly(starts[::2], np.int64), columns=columns, **joined)  # type: ignore[arg-type]


def _at_new_rows(decisions: Decisions, series: Series, raw: Series, seen: Ints) -> Decisions:
    """Decisions on `_after_stored` rows, moved to the input's rows. Those seen before are blank."""
    new, _ = ranges(raw.starts[:-1] + seen, raw.starts[1:])
    source, _ = ranges(series.starts[1:] - (raw.lengths - seen), series.starts[1:])
    moved = Decisions.empty(len(raw.values))
    for whole, part in zip(moved, decisions, strict=True):
        whole[:] = np.nan if whole.dtype.kind == "f" else False
        whole[new] = part[source]
    return moved
