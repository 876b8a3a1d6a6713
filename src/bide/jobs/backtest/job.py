"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Ints
from bide._errors import DataError
from bide.engine.rule import Step
from bide.engine.run import Result, beside
from bide.filtering.series import Series
from bide.jobs.backtest.scoring import (
    FIGURES,
    LOPSIDED_FIGURES,
    Backtest,
    backtest_series,
    backtest_states,
    lineup_of,
    sampled_costs,
)
from bide.jobs.python import Frame, on_table, taking
from bide.jobs.series import SeriesJob
from bide.jobs.track.api import by_columns, unstacked
from bide.jobs.track.plan import plan_for
from bide.jobs.track.states import StatesRule
from bide.jobs.track.together import joint_of
from bide.options.series import BacktestSpec
from bide.prepare.groups import keys_at
from bide.prepare.panel import Batch, Panel
from bide.revising.rivals import IN_HINDSIGHT
from bide.revising.smoother import best_smoother

BacktestResult: TypeAlias = Result[BacktestSpec, Panel]
_SMOOTHER = "smoother.costs"
_BY_SERIES = (*FIGURES, *LOPSIDED_FIGURES, "train", "rows", "problems")


@dataclass(frozen=True, eq=False)
class BacktestRule:
    score: Callable[[Series], Backtest]
    lopsided: bool

    def start(self, groups: int) -> None:
        """A backtest never goes on from an earlier one."""

    def step(self, state: None, batch: Batch) -> Step:
        return Step(vars(self.score(batch.panel.series)), [], {})

    def summarise(self, step: Step) -> pl.DataFrame:
        test = Backtest(**step.figures)
        names, problems, count = test.rules, pl.Series(list(test.problems), dtype=pl.String), len(test.rows)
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
    name, most_kept = "backtest", 0

    def share(self, spec: BacktestSpec, parts: list[Any], lazily: Any = lambda work: work) -> list[Any]:
        """The smoother has one setting for all the parts."""
        parts = super().share(spec, parts, lazily)
        if len(parts) == 1 or spec.has_states:
            return parts
        own = map(lazily(lambda part: sampled_costs(plan_for(spec, part), part.series, spec)), parts)
        total = lazily(lambda costs: np.asarray(sum(x for x in costs if x is not None)))(list(own))
        return [
            lazily(lambda part, costs: replace(part, shared={_SMOOTHER: costs}))(part, total)
            for part in parts
        ]

    def block_groups(self, spec: BacktestSpec, data: Panel) -> int:
        return data.groups if joint_of(spec, data.groups) else super().block_groups(spec, data)

    def rule(self, spec: BacktestSpec, data: Panel) -> BacktestRule:
        if spec.has_states:
            return BacktestRule(partial(backtest_states, StatesRule.of(spec, data)), False)
        plan, costs = plan_for(spec, data), data.shared.get(_SMOOTHER)
        if costs is None and self.block_groups(spec, data) < data.groups:
            costs = np.asarray(sampled_costs(plan, data.series, spec))
        lineup, smoother = lineup_of(data.series, spec), None if costs is None else best_smoother(costs)
        return BacktestRule(partial(backtest_series, plan, spec, lineup, smoother), lineup.lopsided)

    def only(self, result: BacktestResult, groups: Ints) -> BacktestResult:
        """Some rivals are tuned on all the series."""
        figures = vars(scores(result))
        return result.among(
            groups, figures | {name: np.take(figures[name], groups, 0) for name in _BY_SERIES}
        )

    def rows(self, result: BacktestResult) -> tuple[pl.DataFrame, Ints | None]:
        """A row for each group and rule."""
        rules = result.figures.select("_group", "rules", "problem").explode("rules").unnest("rules")
        return beside(keys_at(result.keys, rules["_group"]), rules.drop("_group")), None


BACKTEST = BacktestJob()


def scores(result: BacktestResult) -> Backtest:
    blocks = [step.figures for step in result.steps.values()]
    joined: dict[str, Any] = {name: np.concatenate([block[name] for block in blocks]) for name in _BY_SERIES}
    return Backtest(**blocks[0] | joined | {"problems": joined["problems"].tolist()})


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
