"""The `stop` job: a verdict for each group and each row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import BideError, Choice, DataError, ModelError, StateError
from bide._fields import Fields, assign, pick
from bide._words import count
from bide.engine.state.saved import Resumed, SavedState
from bide.jobs.again import from_rows, from_sums, keeps_sums
from bide.jobs.doubts import as_difference, choices_in
from bide.jobs.runner import Job, Outcome, Result, Wanted, beside
from bide.jobs.stop.bandit import fingerprint
from bide.jobs.stop.block import StopPlan, blank_state, part, plan_for, run_rows
from bide.jobs.stop.cumulative import check_cumulative
from bide.jobs.stop.facts import means_of
from bide.jobs.stop.guard_checks import check_guards
from bide.jobs.stop.loading import Experiment, load_experiment
from bide.jobs.stop.maturing import too_young
from bide.jobs.stop.reducing import FEWEST_ROWS, for_summaries, may_reduce, reduced
from bide.jobs.stop.rule import length
from bide.jobs.stop.spec import StopSpec
from bide.jobs.stop.stakes import COSTS, StreamSpec
from bide.jobs.stop.summary import summarise, verdict_frame, verdict_words
from bide.jobs.stop.timing import counted_on, on_clock
from bide.jobs.stop.variants import replayable, together
from bide.prepare.roles import ROW_COUNT
from bide.prepare.shape import wide_by_time
from bide.prepare.source import Rows, guessed, reading_of
from bide.tables import Table
from bide.tables.large import scan_csv
from bide.tables.stacking import ARM, read_arms


def _left_out(experiment: Experiment, spec: StopSpec) -> str:
    """A sentence on the rows that --matures leaves out, if there are any."""
    rows, source = experiment.rows, experiment.source
    if spec.matures is None:
        return ""
    if spec.events or not source.time_names:
        raise ModelError(
            "--matures needs rows dated by when their units entered the test. Name that column with --time."
        )
    young = too_young(rows, rows.times[rows.starts[1:] - 1], length(spec.matures, source.times))
    left = len(np.unique(source.groups.order[young]))
    return f" Left out {count(left, 'row')} of the last {spec.written['matures']}, as not yet final." * (
        left > 0
    )


@dataclass(frozen=True, eq=False)
class StopJob(Job):
    name = "stop"
    relearns = True
    spec: StopSpec
    experiment: Experiment
    summed: bool = False  # whether the state that it is given has counted every row, just as they are now

    @classmethod
    def open(cls, spec: StopSpec, paths: Sequence[str]) -> tuple[StopSpec, Table]:
        """Without columns that name the arms, each file or sheet is one."""
        if spec.joined:
            spec = spec.separated(read_arms(paths, reading_of(spec))[0].names)
        if len(paths) == 1 and (not spec.lift or spec.arm or len(spec.totals) > 1):
            scanned = scan_csv(paths[0], reading_of(spec)) if may_reduce(spec) else None
            return (spec, scanned) if scanned else super().open(spec, paths)
        table, arms = read_arms(paths, reading_of(spec))
        if arms:
            named = [arm for arm in arms if "control" in arm.lower()] or arms
            control = dict(zip(paths, arms, strict=False)).get(spec.control, spec.control or named[0])
            spec = spec.changed(arm=ARM, control=control)
        return spec, table

    @classmethod
    def settings(cls, spec: StopSpec) -> dict[str, Any]:
        stakes = {
            name: getattr(spec, name)
            for name in StreamSpec.options()
            if name not in ("worth", "tails", *COSTS)
        }
        if not spec.events:  # only an event log's sums depend on the split, so others may confirm it later
            stakes["split"] = None
        return stakes | {
            # Only an effect that may change is learnt with an eye on the margin.
            "guard": [guard if spec.may_change else guard.name for guard in spec.guard] or None,
            "model": fingerprint(spec.model),
            "since": None if spec.since is None else str(spec.since),
            "jumps": bool(spec.jumps) or None,
            "cumulative": bool(spec.cumulative),
            "measure": spec.measure.name,
            "keys": len(spec.by),
            "sum_per": spec.sum_per,
            "unit": spec.unit_column,
            "covariate": spec.covariate or None,
        }

    @classmethod
    def pinned(cls, spec: StopSpec, table: Table) -> StopSpec:
        if spec.events and table.partial and spec.until is None and spec.lift is None:
            raise ModelError("On a cluster, an event log needs --until, the time at which it ends.")
        if spec.sum_per and spec.successes and not spec.trials:
            spec = spec.changed(trials=ROW_COUNT)
        named = (*spec.totals, *spec.sizes, *spec.variance, *spec.about_units, *spec.guarded, spec.arm)
        named += (spec.jumps,)
        found = {} if spec.events else guessed(table, spec, named, not spec.totals)
        if found.get("value") == ROW_COUNT:
            found["counts"] = found.pop("value")
        return spec.changed(**found)

    @classmethod
    def load(cls, spec: StopSpec, table: Table, saved: SavedState | None) -> Self:
        experiment = load_experiment(table, spec, saved.keys if saved else [])
        check_cumulative(experiment, spec.cumulative, settled=bool(table.earlier))
        check_guards(experiment)
        read = experiment.read + _left_out(experiment, spec)
        return cls(spec, experiment.source, table.source, read, experiment)

    @classmethod
    def reduced(cls, spec: StopSpec, table: Table) -> Self | None:
        if not may_reduce(spec) or len(table) < FEWEST_ROWS or wide_by_time(spec, table):
            return None
        with suppress(BideError):  # the rows will say what is wrong, and where
            table = replace(table, learnt={})
            spec = cls.pinned(spec, table)
            if experiment := reduced(table, spec):
                check_guards(experiment)
                return cls(spec, experiment.source, table.source, experiment.read, experiment)
        return None

    @cached_property
    def plan(self) -> StopPlan:
        spec, times = self.spec, self.source.times
        least_period = float(self.experiment.scattered and times.unit == "day")
        plan = plan_for(spec, spec.measure, times, spec.sized)
        if self.experiment.counts is not None:
            plan = for_summaries(plan)
        elif plan.checks:
            # Single units on a clock with no days are all one period, however long they took to come.
            timeless = self.experiment.scattered and not (least_period or spec.events)
            dated = bool(self.source.time_names) and not timeless
            units = plan.checks.units or bool(spec.unit_column)
            plan = plan._replace(checks=plan.checks._replace(dated=dated, units=units))
        return plan._replace(least_period=least_period, per_time=spec.per_time)

    def rows(self, first: int, stop: int) -> Rows:
        data, at = part(self.experiment.rows, first, stop, np.zeros(stop - first, np.int64))
        columns = {"size": data.size, "total": data.total, "squares": data.squares}
        guards = {f"guard{i}": guard.total[at] for i, guard in enumerate(self.experiment.guards)}
        return Rows(data.starts, data.times, columns | guards)

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        if earlier is not None and self.spec.about_units and not self.summed:
            self._check_whole(first, earlier)
            earlier = None
        data, count = self.experiment.rows, stop - first
        experiments = (
            None if self.experiments is None else self.experiments[first:stop] - self.experiments[first]
        )
        state, seen = blank_state(self.plan, count), np.zeros(count, np.int64)
        if earlier is not None:
            if experiments is not None:
                earlier = together(earlier, experiments)
            seen = earlier.seen
            assign(state, earlier.rows > 0, pick(earlier.state, earlier.rows > 0), count)
        new, at = part(data, first, stop, seen)
        if not self.source.time_names:
            new = counted_on(new, state, self.experiment.scattered)
        hindsight = (
            None if self.experiment.hindsight is None or self.summed else self.experiment.hindsight[at]
        )
        guards = [
            part(guard, first, stop, seen)[0]._replace(times=new.times, periods=new.periods)
            for guard in self.experiment.guards
        ]
        verdicts = run_rows(self.plan, state, new, self._until, hindsight, guards, experiments)
        if self.experiment.unadjusted is not None and not self.summed:
            as_read = new._replace(total=self.experiment.unadjusted[at])
            verdicts.figures.update(means_of(as_read, state, self.plan.matures))
        detail: Fields = {}
        if wanted.detail:
            assign(detail, at - data.starts[first], verdicts.path, data.starts[stop] - data.starts[first])
            # The rows of earlier runs are replayed wherever the input holds the whole history.
            if earlier is not None and (whole := replayable(earlier, experiments)).any():
                again = np.repeat(whole, np.diff(data.starts[first : stop + 1]))
                assign(detail, again, pick(self.advance(first, stop, None, wanted).detail, again), len(again))
        return Outcome(verdicts.figures, detail, state if wanted.state or keeps_sums(self) else {})

    def again(self, spec: StopSpec, result: Result[Self]) -> Result[Self]:
        """The verdicts under other stakes."""
        # Only an effect or a type that may change is learnt with an eye on the prior.
        alike = not spec.may_change or (spec.lift, spec.prior) == (self.spec.lift, self.spec.prior)
        job = replace(self, spec=spec)
        return from_sums(replace(job, summed=True), result) if alike else from_rows(job, result)

    def _check_whole(self, first: int, earlier: Resumed) -> None:
        """Saved state holds sums, from which no unit's total and no fit can be carried on."""
        if (partial := earlier.seen < earlier.rows).any():
            name = self.source.groups.name(first + int(partial.argmax()))
            whose = f" of {name}" * bool(name)
            raise StateError(
                f"{self.source.table.source} lacks rows{whose} that earlier runs counted. "
                f"With {'--unit' if self.spec.unit_column else '--covariate'}, new rows change what old ones "
                "mean, so give the whole history each time."
            )

    @cached_property
    def experiments(self) -> Ints | None:
        """For each group that is a named variant, the number of its experiment."""
        keys = self.source.groups.keys
        if self.spec.lift is None or keys.width <= len(self.spec.by):
            return None
        if keys.width == 1:
            return np.zeros(keys.height, np.int64)
        return keys[:, :-1].to_struct().rle_id().to_numpy().astype(np.int64)

    def block_start(self, group: int) -> int:
        if self.experiments is None or group == len(self.experiments):
            return group
        return int(np.searchsorted(self.experiments, self.experiments[group]))

    def choices(self, figures: Fields) -> tuple[Choice, ...]:
        if np.any(figures.get("near_zero", 0) > 0):
            return (as_difference(self.spec.lift),)
        return choices_in([*figures.get("problem", ()), *figures.get("warning", ())])

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        rows = rows if self.experiment.counts is None else self.experiment.counts
        return summarise(self.plan.rule, figures, rows, self.spec.worth or 1.0, self.source.times)

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """In the table's order; with several variants, group by group."""
        groups, path = self.source.groups, result.outcome.detail
        owner = np.repeat(np.arange(len(groups)), np.diff(groups.starts))
        theirs = [*(key.gather(owner) for key in groups.keys), *self.source.stamps(groups.order)]
        frame = beside(
            pl.DataFrame(theirs), verdict_frame(path | {"verdict": verdict_words(path["verdict"])})
        )
        alike = len(groups.order) == len(self.source.table)
        return frame[np.argsort(groups.order)] if alike else frame, alike

    @cached_property
    def _until(self) -> float | None:
        """When an event log ends: by default, at its last event in any group."""
        times, given = self.source.times, self.spec.until
        if given is None:
            return float(times.values.max()) if self.spec.events and self.spec.lift is None else None
        until = on_clock("--until", given, times)
        if until < times.values.max():
            last = times.label(int(times.values.argmax()))
            raise DataError(f"--until {given} is before the last event, at {last}.")
        return until
