"""`track` under --at-most or --shared-cost: one review of all the series, after each one's proposal."""

from dataclasses import replace
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, record
from bide.engine.rule import Step, restore, stored
from bide.engine.run import Result
from bide.filtering.series import Series
from bide.jobs.track.plan import Plan
from bide.jobs.track.rule import TrackRule, TrackState
from bide.jobs.track.standing import HOLD, REVISE, figures_of, known
from bide.options.series import SeriesSpec
from bide.prepare.panel import Panel
from bide.revising.loop import Decisions
from bide.revising.run import prices_by_row
from bide.revising.together.replay import Catalogue, ReviewCalendar
from bide.revising.together.review import Joint
from bide.revising.together.stakes import CHARGED, OWN, moves_of, shares_of


def joint_of(spec: SeriesSpec, count: int) -> Joint | None:
    """What ties so many series together, if anything does."""
    joint = Joint(spec.at_most, spec.shared_cost or 0.0)
    return joint if joint.binds(count) else None


def moves_and_shares(spec: SeriesSpec, plan: Plan, panel: Panel) -> tuple[Floats | None, Floats | None]:
    """How much each series moves in its training rows, and so its share of any shared cost."""
    if not spec.shared_cost:
        return None, None
    series, earlier = panel.series, panel.earlier
    moves = moves_of(series, np.minimum(spec.train or series.lengths, series.lengths), plan.costs)
    moves = np.where((earlier.rows == 0) | np.isnan(earlier.moves), moves, earlier.moves)
    return moves, shares_of(spec.shared_cost, moves, plan.costs.at(series, series.starts[:-1]))


def settled(result: Result[Any, Panel], joint: Joint) -> Result[Any, Panel]:
    """With the joint rule's review in place of the proposals, and its replay in place of each series' own."""
    rule: TrackRule = result.rule
    panel, state = result.data, rule.start(result.data.groups)
    restore(state, result.state, np.ones(panel.groups, bool))
    state.learnt, last = {}, state.last
    figures, count = figures_of(result), panel.groups
    waiting, chosen, due = np.full(count, np.nan), np.zeros(count, bool), False
    if np.isfinite(state.told["read_at"] + state.clock["step"]).any():
        calendar, due = _calendar(state, panel.earlier.repeat)
        _replay(result, state, joint, calendar)
        catalogue = _proposals(figures, state, joint)
        at, review = catalogue.review(calendar, due)
        last["saving"] = np.nan
        last["saving"][at], waiting[at], chosen[at] = review.saving, review.waiting, review.chosen
        # A review that is taken again, perhaps among other series, takes back nothing that it has listed.
        listed = (result.earlier.state if result.earlier else {}).get("last.held", last["previous"])
        listed = (listed != last["previous"]) & (figures["basis"] == "state") & (figures["decision"] == HOLD)
        state.publish(last["estimate"], catalogue.decisions.revised | listed)
        waiting[listed] = np.nan
    figures |= {name: last[name] for name in ("held", "saving", "revisions", "rows_since_revision")}
    figures |= {"waiting_cost": waiting, "_chosen": chosen, "_due": np.full(count, due)}
    figures["decision"][last["revised"] == 1] = REVISE
    return replace(result, steps={0: Step(figures, [], {})}, state=result.state | stored(state))


def _runs(state: TrackState) -> Record:
    """The clocks and the costs alone, since the rest of a run's record is ten times their size."""
    runs = np.empty(len(state.clock), record(clock=state.clock.dtype, costs=state.costs.dtype))
    runs["clock"], runs["costs"] = state.clock, state.costs
    return runs


def _calendar(state: TrackState, repeat: bool) -> tuple[ReviewCalendar, bool]:
    """And whether a review is due, which is then noted. With none on record, this run is one."""
    together, calendar = state.together, ReviewCalendar.of(_runs(state))
    calendar = calendar._replace(origin=np.fmin.reduce(together["origin"], initial=calendar.origin))
    now, then, was_due = map(
        np.fmax.reduce, (state.told["read_at"], together["reviewed_at"], together["due"])
    )
    due = calendar._replace(reviewed_at=calendar.tick(then)).due(calendar.tick(now))
    due = bool(was_due) if repeat and was_due == was_due else due
    together["origin"], together["reviewed_at"], together["due"] = calendar.origin, now if due else then, due
    return calendar, due


def _replay(result: Result[Any, Panel], state: TrackState, joint: Joint, calendar: ReviewCalendar) -> None:
    """Through the new rows, from any published values. A series that has none takes its record from this."""
    plan, series = result.rule.plan.charged(result.data.series, result.rule.shares)
    unread = np.lib.stride_tricks.as_strided(np.zeros(1), series.times.shape, (0,))  # all its rows are one
    decisions = Decisions._make(result.path.get(name, unread) for name in Decisions._fields)
    runs, panel = _runs(state), result.data
    prices = prices_by_row(plan.costs, series, runs) if result.rule.plan.costs.in_columns else None
    catalogue = Catalogue(series, decisions, runs, joint, prices)
    if result.earlier and result.earlier.state:
        catalogue.held[:] = result.earlier.state["last.held"]
    first = np.isnan(catalogue.held)
    catalogue.run(calendar)
    rows = np.setdiff1d(
        np.append(-1, np.flatnonzero(decisions.revised)), panel.last_rows[known(panel.current)]
    )
    before, stop = (np.searchsorted(rows, ends) for ends in (series.starts[:-1], series.starts[1:]))
    state.last["revisions"][first] = (stop - before)[first]
    since = panel.last_rows - np.maximum(rows[stop - 1], series.starts[:-1] - 1)
    state.last["rows_since_revision"][first] = since[first]


def _proposals(figures: dict[str, Any], state: TrackState, joint: Joint) -> Catalogue:
    """One row for each series. Those with a value in force, and that have not ended, wait for a review."""
    last, count = state.last, len(state.last)
    rows = Series.from_columns(np.full((1, count), np.nan))._replace(times=readonly(state.told["read_at"]))
    if joint.shared_cost:
        rows = rows._replace(columns={OWN: figures["switch_cost"], CHARGED: state.costs["switch"]})
    decisions = Decisions._make(last[name].copy() for name in Decisions._fields)
    decisions = decisions._replace(revised=np.zeros(count, bool))
    catalogue = Catalogue(rows, decisions, _runs(state), joint, paces=state.together["pace"].copy())
    holds = figures["decision"] == HOLD
    catalogue.held[:], catalogue.pending[:] = last["previous"], np.where(holds, np.arange(count), -1)
    return catalogue
