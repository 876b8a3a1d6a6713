"""The `track` job: one decision for each series, and a replay for each row."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Ints, readonly
from bide._errors import DataError, StateError
from bide._fields import Fields, fill, pick
from bide._jit import Record
from bide.engine.run import Result, beside
from bide.engine.state.history import Entries
from bide.engine.state.saved import Resumed, SavedState
from bide.filtering.pool.evidence import blank_readers
from bide.filtering.series import MADE, ranges
from bide.jobs.series import SeriesJob
from bide.jobs.track.plan import plan_for, rule_of
from bide.jobs.track.rule import TrackRule
from bide.jobs.track.standing import PUBLISH, figures_of
from bide.jobs.track.states import StatesRule, by_state
from bide.jobs.track.together import joint_of, moves_and_shares, settled
from bide.options.series import TrackSpec
from bide.prepare.groups import Groups, keys_at
from bide.prepare.panel import Earlier, Panel

TrackResult: TypeAlias = Result[TrackSpec, Panel]
_REGROWN = 1.25  # a history is fitted again once it is this much longer, so all the fits cost five of one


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

    def settles_on(self, spec: TrackSpec, data: Panel) -> tuple[str, ...]:
        return ("estimate", "keep_low", "keep_high", "revised") if joint_of(spec, data.groups) else ()

    def settle(self, result: TrackResult) -> TrackResult:
        return settled(result, joint) if (joint := joint_of(result.spec, result.data.groups)) else result

    def again(self, result: TrackResult, spec: TrackSpec) -> TrackResult:
        if result.earlier and spec.revisions != result.spec.revisions:
            raise StateError("Saved state holds its budget.")
        if result.data.earlier.repeat and not spec.has_states:  # whose own decision is not yet in force
            result = replace(result, data=replace(result.data, current=figures_of(result)["previous"]))
        return super().again(result, spec)

    def only(self, result: TrackResult, groups: Ints) -> TrackResult:
        if not joint_of(result.spec, result.data.groups):
            return super().only(result, groups)
        rows, _ = ranges(result.data.starts[groups], result.data.starts[groups + 1])
        path = result.path or self.decide(result.spec, result.data, result.earlier).path
        return replace(result.among(groups, pick(figures_of(result), groups)), path=pick(path, rows))

    def rows(self, result: TrackResult) -> tuple[pl.DataFrame, Ints | None]:
        """Keys, time, readings and the decision, in the table's order."""
        panel, ours = result.data, every_row(result)
        groups, readings = Groups(panel.keys, panel.starts, panel.order), [panel.series.values]
        if result.spec.has_states:
            ours = by_state(ours) | {"revised": ours["revised"]}
            readings = list(panel.sensors_of(panel.series).T)
        ours = {name: column for name, column in ours.items() if name != "level"}
        theirs = keys_at(panel.keys, groups.put(groups.owners)).get_columns()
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
