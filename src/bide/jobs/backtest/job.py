"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Ints
from bide._errors import DataError
from bide._fields import Fields
from bide.engine.rule import Step
from bide.engine.run import Result, beside
from bide.filtering.series import Series
from bide.jobs.backtest.scoring import (
    FIGURES,
    LOPSIDED_FIGURES,
    Backtest,
    backtest_series,
    backtest_states,
    tuned_lineup,
)
from bide.jobs.python import Frame, on_table, taking
from bide.jobs.track.api import by_columns, unstacked
from bide.jobs.track.job import SeriesJob, joint_of
from bide.jobs.track.plan import plan_for
from bide.jobs.track.states import StatesRule
from bide.options.series import BacktestSpec
from bide.prepare.groups import keys_at
from bide.prepare.panel import Batch, Panel
from bide.revising.rivals import IN_HINDSIGHT

BacktestResult: TypeAlias = Result[BacktestSpec, Panel]
_SHARED = ("rules", "smoother")  # the same for every group


@dataclass
class BacktestState:
    """The fields of a `Backtest`."""

    scores: Fields = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class BacktestRule:
    score: Callable[[Series], Backtest]
    lopsided: bool

    def start(self, groups: int) -> BacktestState:
        return BacktestState()

    def step(self, state: BacktestState, batch: Batch) -> Step:
        test = self.score(batch.panel.series)
        state.scores = vars(test) | {"problems": np.array(test.problems, object)}
        state.scores |= {
            name: np.fromiter(repeat(getattr(test, name)), object, len(test.rows)) for name in _SHARED
        }
        return Step(vars(test), [], {})

    def summarise(self, step: Step) -> pl.DataFrame:
        test = Backtest(**step.figures)
        names, problems, count = test.rules, pl.Series(test.problems, dtype=pl.String), len(test.rows)
        shown = (*FIGURES, *LOPSIDED_FIGURES * self.lopsided)
        columns = {"rule": names * count} | {name: getattr(test, name).ravel() for name in shown}
        rules = pl.DataFrame(columns, nan_to_null=True).cast({"revisions": pl.Int64})
        # A rule that is tuned in hindsight is a yardstick: nobody could have run it.
        totals = np.where(np.isin(names, IN_HINDSIGHT), np.inf, np.nan_to_num(test.total))
        return (
            rules[:: len(names)]
            .drop("rule", "setting", "headroom", "window", strict=False)
            .with_columns(
                rows=test.rows,
                training_rows=test.train,
                best_rule=pl.when(problems.is_null()).then(pl.Series(names).gather(totals.argmin(axis=1))),
                rules=rules.to_struct().reshape((count, len(names))).arr.to_list(),
                problem=problems,
                _group=np.arange(count),
            )
        )


class BacktestJob(SeriesJob[BacktestSpec]):
    name = "backtest"

    def block_groups(self, spec: BacktestSpec, data: Panel) -> int:
        return data.groups if joint_of(spec, data.groups) else super().block_groups(spec, data)

    def rule(self, spec: BacktestSpec, data: Panel) -> BacktestRule:
        if spec.has_states:
            return BacktestRule(partial(backtest_states, StatesRule.of(spec, data)), False)
        plan, several = plan_for(spec, data), self.block_groups(spec, data) < data.groups
        lineup = tuned_lineup(plan, data.series, spec) if several else None
        return BacktestRule(partial(backtest_series, plan, spec=spec, lineup=lineup), spec.over is not None)

    def only(self, result: BacktestResult, groups: Ints) -> BacktestResult:
        """Some rivals are tuned on all the series."""
        return result.among(groups, vars(scores(result.among(groups, {}))))

    def rows(self, result: BacktestResult) -> tuple[pl.DataFrame, Ints | None]:
        """A row for each group and rule."""
        rules = result.figures.select("_group", "rules", "problem").explode("rules").unnest("rules")
        return beside(keys_at(result.keys, rules["_group"]), rules.drop("_group")), None


BACKTEST = BacktestJob()


def scores(result: BacktestResult) -> Backtest:
    state: dict[str, Any] = result.state | {name: result.state[name][0] for name in _SHARED}
    state["problems"] = list(state["problems"])
    return Backtest(**state)


# `bide.backtest`.


@taking(BacktestSpec)
def backtest(y: Frame | Sequence[Any] | NDArray[Any] | str, spec: BacktestSpec) -> Frame | Backtest:
    """What bide and simple rules would have cost after the first `train` rows (by default a third).

    An array gives a `Backtest`, and a frame a row for each group and rule.
    """
    y = unstacked(y)
    if by_columns(y, spec):
        return on_table(BACKTEST, spec, y, True)  # type: ignore[no-any-return]
    result = scores(BACKTEST.on_array(spec, y)[0])
    if all(result.problems):
        raise DataError(f"Too little data: {result.problems[0]}.")
    if failed := [i for i, problem in enumerate(result.problems) if problem]:
        warnings.warn(f"Columns {failed} get NaN: {result.problems[failed[0]]}.", stacklevel=3)
    return result
