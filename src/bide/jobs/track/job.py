"""The `track` job: a decision for each group and each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Floats, Ints, finite
from bide._errors import ModelError
from bide._fields import Fields
from bide.engine.run import beside
from bide.engine.state.saved import Resumed
from bide.filtering.given.learner import Given
from bide.filtering.series import Series
from bide.jobs.runner import Outcome, Result, Rows, Wanted
from bide.jobs.track.amounts import names_a_column
from bide.jobs.track.block import Plan, stored_runs
from bide.jobs.track.given import given_figures, up_to_last_reading, with_texts
from bide.jobs.track.loading import SeriesJob, ticks
from bide.jobs.track.nightly import Night
from bide.jobs.track.spec import TrackSpec
from bide.jobs.track.together import (
    Sitting,
    joint_of,
    moves_seen,
    on_table,
    refuse_on_dask,
    shares_for,
    with_shares,
)
from bide.revising.bands.ztest import equivalent_test
from bide.revising.run import Fit
from bide.tables.quantities import parse_number


@dataclass(frozen=True, eq=False)
class TrackJob(SeriesJob):
    name = "track"
    spec: TrackSpec
    moves: Floats | None = None  # of each series, and with them its share of a shared cost
    shares: Floats | None = None
    fits: dict[tuple[int, int], Fit] | None = None  # where to keep each block's, if only costs will change

    def __post_init__(self) -> None:
        refuse_on_dask(self.spec, self.source, "changes")

    def history(self) -> Rows:
        return up_to_last_reading(self.source, super().history(), self.costs.columns)

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        plan, raw = self._planned(first, stop, earlier)
        if self.fits is not None and earlier is None:
            plan = plan._replace(fit=self.fits.setdefault((first, stop), Fit()))
        current = np.full(stop - first, np.nan) if self._current is None else self._current[first:stop]
        night = Night(plan, raw, self.spec.train, earlier, current, self._end)
        block, figures, told = night.decide()
        learner = plan.rule.learner
        if isinstance(learner, Given):
            learner = with_texts(learner, self.source.table)
            figures |= given_figures(learner, block.state.memory, self.source, first, raw)
        models = np.array(learner.descriptions(block.state.memory.states), object)
        problems, failed = np.full(stop - first, None), list(block.problems)
        problems[failed] = list(block.problems.values())
        models[failed] = None
        figures |= {"model": models, "problem": problems}
        detail = night.every_row(block)._asdict() if wanted.detail else {}
        figures["set_aside"] = plan.rule.learner.set_aside(block.state.memory.states)
        if not wanted.state:
            return Outcome(figures, detail, {})
        # A series that is short of training rows is stored, and has its answer once they have come.
        figures["kept"] = ~figures["problem"].astype(bool) | (block.warming["warming.rows"] > 0)
        return Outcome(figures, detail, block.fields(plan.rule.learner) | told)

    @property
    def tied(self) -> bool:
        return joint_of(self.spec).binds(len(self.source.groups))

    def prepared(self, earlier: Resumed | None) -> Self:
        if not self.spec.shared_cost:
            return self
        plan, series = replace(self, shares=None)._planned(0, len(self.source.groups), earlier)
        moves = moves_seen(self.spec, plan, series, earlier)
        return replace(self, moves=moves, shares=shares_for(self.spec, plan, series, moves))

    def _planned(self, first: int, stop: int, earlier: Resumed | None) -> tuple[Plan, Series]:
        series = self.series(first, stop, earlier.rows - earlier.seen if earlier else None)
        if self.shares is None:
            return self.plan, series
        return with_shares(self.plan, series, self.shares[first:stop])

    def decide_together(self, whole: Outcome, earlier: Resumed | None) -> None:
        figures, count = whole.figures, len(self.source.groups)
        sitting = Sitting(
            joint_of(self.spec),
            *self._planned(0, count, earlier),
            runs=stored_runs(figures, count),
            read=figures["rows_read"],
            in_force=np.where(figures["basis"] == "replay", np.nan, figures["last.previous"]),
            ended=figures["ended"],
            earlier=earlier,
        )
        on_table(sitting, *whole)
        if earlier is not None and self.moves is not None:
            whole.state["together.moves"] = self.moves

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        last = {name.removeprefix("last."): column for name, column in figures.items()}
        test = equivalent_test(last["estimate"], last["previous"], last["standard_error"], last["half_width"])
        numbers = {"decision": np.where(figures["ended"], 2.0, last["revised"])}
        numbers |= {name: last[name] for name in ("held", "estimate", "half_width", "revisions")}
        numbers |= {
            "rows": rows,
            "previous": last["previous"],
            **{name: last[name] for name in ("keep_low", "keep_high", "saving", "standard_error")},
            "critical_value": test.critical_value,
            "test_size": test.size,
            "rows_since_revision": last["rows_since_revision"],
            "switch_cost": figures["costs.switch"],
            "training_rows": figures["clock.training_rows"],
            "set_aside": figures["set_aside"],
        }
        if "together.waiting" in figures:
            numbers["waiting_cost"] = figures["together.waiting"]
        texts = ("basis", "model", *["warning"] * ("warning" in figures), "problem")
        groups, read = self.source.groups, figures["rows_read"]
        stamps = self.source.stamps(groups.order[groups.starts[:-1] + np.maximum(read - 1, 0)])
        return pl.DataFrame(numbers, nan_to_null=True).with_columns(
            pl.col("decision").replace_strict(
                {0.0: "hold", 1.0: "revise", 2.0: "ended"}, return_dtype=pl.String
            ),
            pl.col("revisions", "rows_since_revision", "training_rows").cast(pl.Int64),
            *(pl.Series(name, figures[name].tolist(), pl.String) for name in texts),
            *(pl.when(pl.Series(read > 0)).then(column).alias("time") for column in stamps),
        )

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """Keys, time, value and the decision, in the table's order."""
        source = self.source
        theirs = [key.gather(source.groups.put(source.groups.owners)) for key in source.groups.keys]
        theirs += [*source.stamps(slice(None)), pl.Series(self.what, self.columns["value"], nan_to_null=True)]
        ours = {name: source.groups.put(column) for name, column in result.outcome.detail.items()}
        return beside(pl.DataFrame(theirs), pl.DataFrame(ours, nan_to_null=True)), True

    @cached_property
    def _end(self) -> float:
        """The time of the table's last reading. A part of a table does not show it."""
        source, read = self.source, ~np.isnan(self.columns["value"])
        if not source.time_names or source.table.partial:
            return np.nan
        return float(ticks(source.times, source.times.values.max(where=read, initial=-np.inf)))

    @cached_property
    def _current(self) -> Floats | None:
        """Each group's value in force: one number, or the last entry of a column."""
        groups, current = self.source.groups, self.spec.current
        if current is None:
            return None
        if names_a_column(current):
            column = groups.take(self.source.table.numbers(current))
            places = np.where(np.isnan(column), -1, np.arange(len(column)))
            filled = np.maximum.reduceat(places, groups.starts[:-1])
            return np.where(filled < 0, np.nan, column[filled])
        if len(groups) > 1:
            raise ModelError(
                f"--current {current} is one value, but there are {len(groups):,} groups. "
                "Name a column that holds each group's value instead."
            )
        return np.full(1, finite("--current", parse_number(current) if isinstance(current, str) else current))
