"""The `track` job: one decision for each series, and a replay for each row."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, readonly
from bide._errors import DataError, ModelError, StateError
from bide._fields import Fields, fields_of, fill, pick
from bide._jit import Record
from bide._threads import in_chunks
from bide.engine import run
from bide.engine.rule import Step, restore, stored
from bide.engine.run import Job, Result, Spec, beside
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.filtering.pool.evidence import (
    FEWEST_SERIES,
    PooledForecast,
    PoolSums,
    advise,
    blank_readers,
    gaps_of,
    gather,
    total,
)
from bide.filtering.series import MADE, Series, ranges
from bide.jobs.track.plan import Plan, plan_for, rule_of
from bide.jobs.track.rule import TrackRule, TrackState
from bide.jobs.track.standing import HOLD, PUBLISH, REVISE, figures_of
from bide.jobs.track.states import StatesRule, by_state
from bide.options.series import SeriesSpec, TrackSpec
from bide.prepare.groups import Groups, keys_at
from bide.prepare.panel import Earlier, Panel
from bide.prepare.series import from_array, pinned, prepare
from bide.revising.loop import Decisions
from bide.revising.run import prices_by_row
from bide.revising.together.replay import Catalogue, ReviewCalendar
from bide.revising.together.review import Joint
from bide.revising.together.stakes import CHARGED, OWN, moves_of, shares_of
from bide.tables import Table

R = TypeVar("R")
_BLOCK_SERIES = 2500  # a series' model takes some kilobytes, however few its rows

TrackResult: TypeAlias = Result[TrackSpec, Panel]
_REGROWN = 1.25  # a history is fitted again once it is this much longer, so all the fits cost five of one


# What `track` and `backtest` share: their tables become a panel, whose series learn from each other.


class SeriesJob(Job[Spec, Panel]):
    def pinned(self, spec: Spec, table: Table) -> Spec:
        return pinned(spec, table)  # type: ignore[return-value]

    def prepare(self, spec: Spec, table: Table, saved: SavedState | None) -> tuple[Spec, Panel]:
        found, panel = prepare(table, spec.separated(table.names))
        if spec.pool and not panel.aligned:
            raise ModelError("--pool needs a time column, to tell which rows came first. Leave it out.")
        return found, replace(panel, fits={} if panel.starts[-1] <= run.BLOCK_ROWS else None)  # type: ignore[return-value]

    def on_array(self, spec: Spec, y: Any) -> tuple[Result[Spec, Panel], Any]:
        """With the array's rows, oldest first."""
        panel, order = from_array(y, spec)
        return self.decide(spec, *self.share(spec, [panel])), order

    def share(
        self, spec: Spec, parts: list[Any], lazily: Callable[[Any], Any] = lambda work: work
    ) -> list[Any]:
        """One pass finds the table's end and its usual spacing, and a second adds up the pool's sums."""
        survey = lazily(_joined)([lazily(partial(_survey, pooling=spec.may_pool))(part) for part in parts])
        pool = lazily(_pool)([lazily(_evidence)(part, survey) for part in parts], survey)
        return [lazily(_told)(part, survey, pool) for part in parts]

    def block_groups(self, spec: Spec, data: Panel) -> int:
        """An array's costs and variances may be arrays too, so it is taken whole."""
        return min(super().block_groups(spec, data), _BLOCK_SERIES) if not data.array else data.groups


class _Extent(NamedTuple):
    """Of a table or a part: its last time, how many series may pool, and how many have each spacing."""

    end: float
    series: int
    gaps: Counter[float]

    @property
    def length(self) -> float:
        """Of the pool's period: the spacing that most series have, or NaN if too few share one."""
        shared = (gap for gap in sorted(self.gaps) if self.gaps[gap] >= FEWEST_SERIES)
        return max(shared, key=self.gaps.__getitem__, default=np.nan)


def _survey(panel: Panel, pooling: bool) -> _Extent:
    """Without a shared clock, no row is known to be earlier than another series'."""
    times = panel.series.times[panel.last_rows[panel.rows_read > 0]]
    end = float(times.max(initial=-np.inf)) if panel.aligned else -np.inf
    if not (pooling and panel.aligned):
        return _Extent(end, 0, Counter())
    if (length := panel.shared.get("pool.length", [np.nan])[0]) > 0:
        return _Extent(end, FEWEST_SERIES, Counter({length: FEWEST_SERIES}))
    gaps = Counter(np.concatenate(_each(panel, gaps_of)).tolist())
    return _Extent(end, max(panel.groups, FEWEST_SERIES * bool(panel.shared)), gaps)


def _joined(parts: list[_Extent | None]) -> _Extent:
    ends, series, gaps = zip(_Extent(-np.inf, 0, Counter()), *filter(None, parts), strict=True)
    return _Extent(max(ends), sum(series), sum(gaps, Counter()))


def _evidence(panel: Panel, survey: _Extent) -> PoolSums | None:
    """What earlier runs had gathered, and what the new rows add."""
    if survey.series < FEWEST_SERIES:
        return None
    earlier = PoolSums.blank(panel.shared.get("pool.periods", np.empty(0)))
    fill(earlier.sums, "pool", slice(None), panel.shared)
    return total([earlier, *_each(panel, partial(gather, length=survey.length))])


def _pool(parts: list[PoolSums | None], survey: _Extent) -> tuple[Fields, PooledForecast | None]:
    if survey.series < FEWEST_SERIES:
        return {}, None
    evidence = total(filter(None, parts))
    fields = {"pool.length": np.array([survey.length]), "pool.periods": evidence.periods}
    return fields | fields_of(evidence.sums, "pool"), advise(evidence, survey.length)


def _told(panel: Panel, survey: _Extent, pool: tuple[Fields, PooledForecast | None]) -> Panel:
    shared, advice = pool
    read = panel.read + " The series learnt from each other." * bool(advice and advice.given)
    readers = panel.readers if advice else None
    return replace(panel, end=survey.end, shared=shared, advice=advice, read=read, readers=readers)


def _each(panel: Panel, work: Callable[[Series, Record], R]) -> list[R]:
    """Block by block, with the readers that earlier runs left, or else new ones."""

    def on_block(first: int, stop: int) -> R:
        readers = blank_readers(stop - first) if panel.readers is None else panel.readers[first:stop]
        return work(panel.series.part(np.arange(first, stop))[0], readers)

    return in_chunks(
        on_block, panel.groups, run.BLOCK_ROWS * panel.groups // int(panel.starts[-1]), "Pooling"
    )


# `track` under --at-most or --shared-cost: one review of all the series, after each one's proposal.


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


def _calendar(state: TrackState, repeat: bool) -> tuple[ReviewCalendar, bool]:
    """And whether a review is due, which is then noted. With none on record, this run is one."""
    together, calendar = state.together, ReviewCalendar.of(state.runs)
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
    runs, decisions, panel = state.runs, Decisions(**result.path), result.data
    prices = prices_by_row(plan.costs, series, runs) if result.rule.plan.costs.in_columns else None
    catalogue = Catalogue(series, decisions, runs, joint, prices)
    if result.earlier and result.earlier.state:
        catalogue.held[:] = result.earlier.state["last.held"]
    first = np.isnan(catalogue.held)
    catalogue.run(calendar)
    revised = decisions.revised.copy()
    revised[panel.last_rows[~np.isnan(panel.current)]] = False
    rows = np.append(-1, np.flatnonzero(revised))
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
    catalogue = Catalogue(rows, decisions, state.runs, joint, paces=state.together["pace"].copy())
    holds = figures["decision"] == HOLD
    catalogue.held[:], catalogue.pending[:] = last["previous"], np.where(holds, np.arange(count), -1)
    return catalogue


class TrackJob(SeriesJob[TrackSpec]):
    name = "track"

    def settings(self, spec: TrackSpec) -> dict[str, Any]:
        settings = {
            name: getattr(spec, name) for name in ("period", "revisions", "train", "sum_per", "cover")
        }
        model = spec.model if spec.has_states else rule_of(spec, spec.successes is not None).learner
        return settings | {
            "model": _stated(model),
            "keys": len(spec.by),
            "integrated": spec.integrated or None,
            "cumulative": spec.cumulative or None,
        }

    def resume(self, spec: TrackSpec, data: Panel, saved: SavedState) -> tuple[Panel, Resumed]:
        earlier, series = saved.resume(data.keys, _history(data), apart=True), data.series
        before, blank = earlier.rows - earlier.seen, np.full(data.groups, np.nan)
        if not data.aligned:
            series = series._replace(times=readonly(series.times + np.repeat(before, series.lengths)))
        if earlier.refused.any():
            unread = np.repeat(earlier.refused, series.lengths)
            series = series._replace(values=readonly(np.where(unread, np.nan, series.values)))
        # Only a run that has every series' whole history can take a correction out of the pool.
        pool = {} if earlier.relearnt.any() and saved.is_whole(earlier) else saved.content.shared
        data = replace(
            data,
            series=series,
            earlier=Earlier(
                before, earlier.refused, earlier.state.get("together.moves", blank), saved.repeat
            ),
            shared=pool,
            readers=_readers(earlier, earlier.state if pool else {}),
        )
        if spec.train or spec.has_states or not rule_of(spec, spec.successes is not None).learner.needs:
            return data, earlier
        grown = data.rows_read >= _REGROWN * earlier.state.get("clock.training_rows", blank)
        return data, earlier.only(~(grown & (before == 0) & (data.rows_read > earlier.seen)))

    def rule(self, spec: TrackSpec, data: Panel) -> TrackRule | StatesRule:
        if spec.has_states:
            return StatesRule.of(spec, data)
        plan, tied = plan_for(spec, data), joint_of(spec, data.groups) is not None
        keeps = spec.state is not None or data.array  # an array's result can give a `Tracker`
        # Only the readings of a table can be marked as missing, and only a fitted model would follow zeros.
        stated = (
            spec.asked("exact", "forecast", "successes", "sum_per") or data.reading.get("blank") == "zero"
        )
        asks = not (data.array or stated)
        return TrackRule(
            plan, spec.train, keeps, tied, spec.at_most, asks, *moves_and_shares(spec, plan, data)
        )

    def decide(
        self,
        spec: TrackSpec,
        data: Panel,
        earlier: Resumed | None = None,
        detail: bool = True,
        remote: Any = None,
    ) -> TrackResult:
        joint = joint_of(spec, data.groups)
        result = super().decide(spec, data, earlier, detail or bool(joint), remote)
        return settled(result, joint) if joint else result

    def again(self, result: TrackResult, spec: TrackSpec) -> TrackResult:
        if result.earlier and spec.revisions != result.spec.revisions:
            raise StateError("Saved state holds its budget.")
        return super().again(result, spec)

    def only(self, result: TrackResult, groups: Ints) -> TrackResult:
        if not joint_of(result.spec, result.data.groups):
            return super().only(result, groups)
        rows, _ = ranges(result.data.starts[groups], result.data.starts[groups + 1])
        return replace(result.among(groups, pick(figures_of(result), groups)), path=pick(result.path, rows))

    def rows(self, result: TrackResult) -> tuple[pl.DataFrame, Ints | None]:
        """Keys, time, readings and the decision, in the table's order."""
        panel, ours = result.data, every_row(result)
        groups, readings = Groups(panel.keys, panel.starts, panel.order), [panel.series.values]
        if result.spec.has_states:
            ours = by_state(ours) | {"revised": ours["revised"]}
            readings = list(panel.sensors_of(panel.series).T)
        ours = {name: column for name, column in ours.items() if name != "level"}
        theirs = panel.keys[groups.put(groups.owners)].get_columns() if panel.keys.width else []
        if panel.time_names:
            theirs.append(
                panel.clock.shown[groups.put(np.arange(len(panel.order)))].alias("_".join(panel.time_names))
            )
        theirs += [
            pl.Series(name, groups.put(x), nan_to_null=True)
            for name, x in zip(panel.what, readings, strict=True)
            if result.spec.value is not None or not result.spec.forecast
        ]
        frame = pl.DataFrame({name: groups.put(column) for name, column in ours.items()}, nan_to_null=True)
        frame = beside(pl.DataFrame(theirs), frame)
        if result.spec.made:
            return frame.filter(panel.series.columns[MADE] > 0), None
        return frame, None if panel.numbers is None else np.asarray(panel.numbers)

    def changes(self, result: TrackResult) -> pl.DataFrame:
        """Revisions that a bound forces, the others by their worth, and then any first values."""
        worth = "distance" if result.spec.has_states else "saving"
        rows = result.figures.filter(pl.col("decision").is_in(["revise", "publish"]))
        rows = rows.sort(
            pl.col("decision") == "publish", -pl.col(worth).fill_null(float("inf")), maintain_order=True
        )
        ours = rows.select(
            *["time"] * bool(result.data.time_names),
            pl.col("^previous.*$").name.map(lambda name: name.replace("previous", "from")),
            pl.col("^held.*$").name.map(lambda name: name.replace("held", "to")),
            worth,
        )
        return beside(keys_at(result.keys, rows["_group"]), ours)


TRACK = TrackJob()


def every_row(result: TrackResult) -> Fields:
    """The replay, which ends in the run's own decision if that starts from a value in force, or is saved.

    A row after a series' last reading repeats its decision, and revises nothing.
    """
    panel, path, last = result.data, result.path, result.data.last_rows
    figures = figures_of(result)
    live = bool(result.earlier) or result.spec.current is not None
    acted = (figures["basis"] != "replay") | ((figures["decision"] == PUBLISH) & live)
    blanks, _ = ranges(last + 1, panel.starts[1:])
    for name, column in path.items():
        column[last[acted]] = result.state[f"last.{name}"][acted]
        column[blanks] = (
            False if name == "revised" else np.repeat(column[last], panel.starts[1:] - last - 1, axis=0)
        )
    return path


def _history(panel: Panel) -> Entries:
    """What saved state counts. A later run may fill in the blanks after a series' last reading."""
    series = panel.series
    if series.given and not panel.rows_read.any():
        raise DataError(f"{panel.source} has only rows to come. Put the row of the last reading before them.")
    columns = [series.values, *([] if series.trials is None else [series.trials]), *series.given.values()]
    columns += list(panel.sensors_of(series).T)
    final = panel.rows_read if panel.aligned or series.given else None  # with no times, a blank keeps time
    return Entries(series.starts, series.times if panel.aligned else None, columns, final=final)


def _readers(earlier: Resumed, stored: Fields) -> Record:
    """Where earlier runs left each series' reading into the pool.

    One whose history was corrected reads it again, but adds only the rows that the pool has not counted.
    """
    readers = blank_readers(len(earlier.rows))
    time = stored.get("pool.time", np.full(len(readers), np.nan))
    kept = ~np.isnan(time) & ~earlier.relearnt
    fill(
        readers, "pool", kept, pick({name: x for name, x in stored.items() if name.startswith("pool.")}, kept)
    )
    readers["counted_to"] = np.fmax(readers["counted_to"], time)
    joins = ~kept & (earlier.seen < earlier.rows)
    readers["now"]["joined"][joins] = readers["late"]["joined"][joins] = 1
    return readers


def _stated(model: Any) -> Any:
    """A model's kind and the fields that are set, so that adding a field leaves saved state valid."""
    if not is_dataclass(model):
        return "a function" if callable(model) else model
    given = (part.name for part in fields(model) if np.any(getattr(model, part.name) != part.default))
    return {"kind": getattr(model, "saved_as", type(model).__name__)} | {
        name: _stated(getattr(model, name)) for name in given
    }
