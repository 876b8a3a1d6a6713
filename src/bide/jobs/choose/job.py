"""The `choose` job: each arm's share of the traffic until the next review."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import Choice, ModelError
from bide._fields import Fields
from bide.engine.state.saved import Resumed, SavedState
from bide.jobs.again import from_rows, from_sums, keeps_sums
from bide.jobs.choose.block import learnt
from bide.jobs.choose.deciding import DECISIONS, NEAR_ZERO, PROBLEMS, WARNINGS, decided
from bide.jobs.choose.loading import Tests, load_tests
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.doubts import as_difference
from bide.jobs.runner import Job, Outcome, Result, Wanted
from bide.jobs.stop.job import StopJob
from bide.jobs.stop.rule import hazard_of
from bide.prepare.source import Rows
from bide.stopping.experiment.arms.sums import ArmLearner
from bide.tables import Table

_OF_ARMS = ("share", "estimate", "best", "index", "standard_error", "trials", "mean")
_IMPLAUSIBLE = 1000  # days. A bare number so large is more likely to be a count of trials.


@dataclass(frozen=True, eq=False)
class ChooseJob(Job):
    name = "choose"
    relearns = True
    spec: ChooseSpec
    tests: Tests

    @classmethod
    def settings(cls, spec: ChooseSpec) -> dict[str, Any]:
        """The stakes are applied after the sums, but for those that say how fast evidence fades."""
        fading = {name: getattr(spec, name) for name in ("may_change", "lift", "absolute") if spec.may_change}
        return fading | {
            "cumulative": bool(spec.cumulative),
            "measure": spec.columns.measure.name,
            "keys": len(spec.by),
            "sum_per": spec.sum_per,
        }

    @classmethod
    def pinned(cls, spec: ChooseSpec, table: Table) -> ChooseSpec:
        found = StopJob.pinned(spec.columns, table).written
        return spec.changed(**{name: found[name] for name in ("time", "value", "counts", "trials")})

    @classmethod
    def load(cls, spec: ChooseSpec, table: Table, saved: SavedState | None) -> Self:
        tests = load_tests(table, spec.columns)
        if not tests.source.time_names:
            if spec.may_change:
                raise ModelError(
                    "--may-change needs to know how old each row is. Name that column with --time."
                )
            if any(length and length.days for length in (spec.horizon, spec.review)):
                raise ModelError(
                    "With no time column, --horizon and --review count trials, as in --horizon 100000. For "
                    "lengths of time, name a column of dates with --time."
                )
        for name in ("horizon", "review"):
            given = getattr(spec, name)
            bare = given.amount if given and not given.days else 0
            if bare >= _IMPLAUSIBLE and bare * tests.source.times.days_per_unit >= _IMPLAUSIBLE:
                raise ModelError(
                    f"Is --{name} {bare:.0f} in trials or days? The table has dates, so give a "
                    "length with its unit, such as 90d. To count trials and ignore the dates, add "
                    "--time none.",
                    [
                        Choice(f"{bare:.0f} trials: ignore the dates", {"time": "none"}),
                        Choice(f"{bare:.0f} days", {name: f"{bare:.0f}d"}),
                    ],
                )
        return cls(spec, tests.source, table.source, tests.read, tests)

    @cached_property
    def learner(self) -> ArmLearner:
        columns = self.spec.columns
        hazard = hazard_of(columns, self.source.times)
        return ArmLearner(columns.measure, columns.lift or 0.0, columns.absolute, hazard)

    def rows(self, first: int, stop: int) -> Rows:
        rows, starts = self.tests.rows, self.tests.rows.starts[first : stop + 1]
        at = slice(starts[0], starts[-1])
        columns = {name: getattr(rows, name)[at] for name in ("size", "total", "squares")}
        times = self.source.sorted_times(self.source.groups)[at]
        return Rows(starts - starts[0], times, columns | {"arm": self.tests.codes[rows.arm[at]] * 1.0})

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        columns = self.spec.columns
        block = learnt(self.learner, self.tests, slice(first, stop), earlier, columns)
        times = self.source.times if self.source.time_names else None
        figures = decided(self.learner, block, self.spec, times)
        return Outcome(figures, {}, block.state(self.tests.codes) if wanted.state or keeps_sums(self) else {})

    def again(self, spec: ChooseSpec, result: Result[Self]) -> Result[Self]:
        """The split under other stakes."""
        alike = self.settings(spec) == self.settings(self.spec)
        return (from_sums if alike else from_rows)(replace(self, spec=spec), result)

    def lines(self, figures: Fields) -> Ints:
        return figures["arms"]

    def choices(self, figures: Fields) -> tuple[Choice, ...]:
        return (as_difference(self.spec.lift),) if np.any(figures["problem"] == NEAR_ZERO) else ()

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        """One row for each arm. A warning or a problem is that of its whole test."""
        test, slot = np.nonzero(~np.isnan(figures["name"]))

        def words(texts: tuple[str | None, ...], places: Any) -> pl.Series:
            return pl.Series(texts, dtype=pl.String).gather(places.astype(np.int64))

        columns = {
            "arm": self.tests.names.gather(figures["name"][test, slot].astype(np.int64)),
            "decision": words(DECISIONS, figures["decision"][test, slot]),
            **{name: figures[name][test, slot] for name in _OF_ARMS},
            "rows": figures["rows"][test, slot].astype(np.int64),
            "warning": words(WARNINGS, figures["warning"][test]),
            "problem": words(PROBLEMS, figures["problem"][test]),
        }
        # The arms' column keeps the user's name for it, unless one of ours has that.
        theirs = self.tests.names.name
        return pl.DataFrame(columns, nan_to_null=True).rename({} if theirs in columns else {"arm": theirs})

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        return result.summary, False
