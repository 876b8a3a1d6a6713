"""One block of series through a rule: train the new ones, resume the known ones, note each last row."""

from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._fields import assign, pick
from bide.filtering.series import Series, ranges
from bide.jobs.state.saved import Resumed
from bide.revising.rule import Decisions, Rule, State
from bide.revising.run import Costs, advance, advance_going_live, begin, readings_in, too_short

WARM_UP = 24
"""Unless `train` says otherwise, a series shorter than this is stored whole, to be fitted anew next run."""

_LAST = ("estimate", "standard_error", "half_width", "previous", "revised", "rows_since_revision")
REPORTED = ("held", "revisions", "run_train", "run_switch_cost", *(f"last_{name}" for name in _LAST))
_WAITING = {"waiting_values": "values", "waiting_times": "times", "waiting_trials": "trials"}


class Plan(NamedTuple):
    """What every block of a job shares."""

    rule: Rule
    costs: Costs
    lone_step: float
    train_given: bool = False


class Block(NamedTuple):
    """A block's outcome.

    Attributes:
        state: The rule's state and the job's, for each series.
        decisions: One a row of the input; blank for rows seen before and for series that failed.
        problems: For each series that has no model, why.
    """

    state: State
    decisions: Decisions
    problems: dict[int, str]


def run_block(plan: Plan, raw: Series, train: Ints | int | None, resumed: Resumed | None = None) -> Block:
    count = len(raw.step_days)
    state: State = {name: np.full(count, np.nan) for name in REPORTED}
    state |= {name: np.zeros(count) for name in ("revisions", "waiting", "run_train")}
    work, settled, seen = raw, np.zeros(count, bool), np.zeros(count, np.int64)
    if resumed is not None and resumed.rows.any():
        seen, known = resumed.seen, resumed.rows > 0
        assign(state, known, pick(resumed.state, known), count)
        settled, work = known & (state["waiting"] == 0), _after_waiting(raw, seen, state)

    rows = work.lengths if train is None else np.minimum(train, work.lengths)
    readings = readings_in(work, rows)
    fresh = np.flatnonzero(~settled & (readings >= plan.rule.needs))
    if fresh.size:
        trained = begin(
            plan.rule, work.part(fresh)[0], rows[fresh], plan.costs.part(fresh, count), plan.lone_step
        )
        assign(state, fresh, trained, count)
        state["revisions"][fresh], state["last_rows_since_revision"][fresh] = 0, np.nan
    live = settled.copy()
    live[fresh] = True

    moving = np.flatnonzero(live & (work.lengths > 0))
    series, at = work.part(moving)
    decisions = Decisions.empty(0)
    if moving.size:
        moved = pick(state, moving)
        before = moved["held"].copy()
        goes_live = np.where(~settled & (rows == train), rows, 0)[moving]
        if plan.train_given and plan.rule.needs and goes_live.any():
            decisions = advance_going_live(plan.rule, moved, series, goes_live)
        else:
            decisions = advance(plan.rule, moved, series)
        _note_last_rows(moved, decisions, series.starts, before)
        assign(state, moving, moved, count)
    decisions = _spread(decisions, at, len(work.values))
    if resumed is not None:
        waits = (work.lengths < WARM_UP) | ~live if train is None else work.lengths <= train
        _keep_waiting(state, work, np.where(waits & ~settled, work.lengths, 0))
    if work is not raw:
        new, _ = ranges(raw.starts[:-1] + seen, raw.starts[1:])
        source, _ = ranges(work.starts[1:] - (raw.lengths - seen), work.starts[1:])
        decisions = _spread(Decisions._make(column[source] for column in decisions), new, len(raw.values))
    problems = {int(i): too_short(plan.rule, readings[i]) for i in np.flatnonzero(~live)}
    return Block(state, decisions, problems)


def every_row(plan: Plan, raw: Series, block: Block, resumed: Resumed | None) -> Decisions:
    """The block's decisions, with those of earlier runs replayed wherever the input holds the whole
    history.
    """
    decisions, state = block.decisions, block.state
    if resumed is not None and (whole := (resumed.seen == resumed.rows) & (resumed.rows > 0)).any():
        replay = run_block(plan, raw, np.where(whole, np.nan_to_num(state["run_train"]), 1).astype(np.int64))
        seen, _ = ranges(raw.starts[:-1], raw.starts[:-1] + resumed.seen * whole)
        for ours, replayed in zip(decisions, replay.decisions, strict=True):
            ours[seen] = replayed[seen]
    for name, column in decisions._asdict().items():
        last = state["held" if name == "held" else f"last_{name}"]
        column[raw.starts[1:] - 1] = last == 1 if name == "revised" else last
    return decisions


def apply_current(state: State, current: Floats) -> None:
    """Take the last decision again, where the user says what value was really in force."""
    given = ~np.isnan(current + state["last_estimate"])
    revised = np.abs(state["last_estimate"] - current) > state["last_half_width"]
    state["revisions"] += np.where(given, revised - state["last_revised"], 0)
    since = np.where(
        revised, 0, np.where(state["last_revised"] == 1, np.nan, state["last_rows_since_revision"])
    )
    changes = {"last_previous": current, "last_revised": revised, "last_rows_since_revision": since}
    for name, value in (changes | {"held": np.where(revised, state["last_estimate"], current)}).items():
        state[name][given] = value[given]


def _note_last_rows(state: State, decisions: Decisions, starts: Ints, before: Floats) -> None:
    last, lengths = starts[1:] - 1, np.diff(starts)
    for name in ("estimate", "standard_error", "half_width", "revised"):
        state[f"last_{name}"][:] = getattr(decisions, name)[last]
    state["last_previous"][:] = np.where(lengths > 1, decisions.held[last - 1], before)
    revisions = np.concatenate([[-1], np.flatnonzero(decisions.revised)])
    upto = np.searchsorted(revisions, starts)
    state["revisions"] += np.diff(upto)
    since = state["last_rows_since_revision"]
    since[:] = np.where(np.diff(upto) > 0, last - revisions[upto[1:] - 1], since + lengths)


def _spread(decisions: Decisions, at: Ints | slice, rows: int) -> Decisions:
    """These decisions at their places among blank ones."""
    if isinstance(at, slice):
        return decisions
    spread = Decisions.empty(rows)
    for whole, part in zip(spread, decisions, strict=True):
        whole[:] = np.nan if whole.dtype.kind == "f" else False
        whole[at] = part
    return spread


def _after_waiting(raw: Series, seen: Ints, state: State) -> Series:
    """Each series' rows that were waiting to be trained on, and then its new ones."""
    count, width = state["waiting_values"].shape
    stored = len(raw.values) + width * np.arange(count)
    first = np.column_stack([stored, raw.starts[:-1] + seen])
    stop = np.column_stack([stored + np.nan_to_num(state["waiting"]).astype(np.int64), raw.starts[1:]])
    rows, starts = ranges(first.ravel(), stop.ravel())
    joined = {
        field: readonly(np.concatenate([getattr(raw, field), state[name].ravel()])[rows])
        for name, field in _WAITING.items()
        if getattr(raw, field) is not None
    }
    return raw._replace(starts=readonly(starts[::2], np.int64), **joined)  # type: ignore[arg-type]


def _keep_waiting(state: State, work: Series, waiting: Ints) -> None:
    state["waiting"] = waiting.astype(float)
    used = np.arange(waiting.max()) < waiting[:, None]
    rows, _ = ranges(work.starts[:-1], work.starts[:-1] + waiting)
    for name, field in _WAITING.items():
        if getattr(work, field) is not None:
            state[name] = np.full(used.shape, np.nan)
            state[name][used] = getattr(work, field)[rows]
