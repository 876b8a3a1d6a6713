"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._fields import Fields
from bide.engine import run
from bide.engine.run import beside
from bide.engine.state.saved import Resumed
from bide.jobs.backtest.scoring import FIGURES, LOPSIDED_FIGURES, Backtest, backtest_series, tuned_lineup
from bide.jobs.runner import Job, Outcome, Result, Wanted
from bide.jobs.track.loading import SeriesJob
from bide.jobs.track.together import joint_of, refuse_on_dask
from bide.revising.rivals import IN_HINDSIGHT, Lineup

SHARED = ("rules", "smoother")  # the same for every group


def figures_of(test: Backtest) -> Fields:
    figures = {name: getattr(test, name) for name in (*FIGURES, *LOPSIDED_FIGURES, "train", "rows")}
    figures["problems"] = np.array(test.problems, object)
    for name in SHARED:
        figures[name] = np.fromiter(repeat(getattr(test, name)), object, len(test.rows))
    return figures


class Scored(Job):
    """A job whose figures are the fields of a `Backtest`."""

    name = "backtest"

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        names, problems = figures["rules"][0], pl.Series(figures["problems"].tolist(), dtype=pl.String)
        shown = FIGURES if self.spec.over is None else (*FIGURES, *LOPSIDED_FIGURES)
        columns = {"rule": names * len(rows)} | {name: figures[name].ravel() for name in shown}
        rules = pl.DataFrame(columns, nan_to_null=True).cast({"revisions": pl.Int64})
        # A rule that is tuned in hindsight is a yardstick: nobody could have run it.
        totals = np.where(np.isin(names, IN_HINDSIGHT), np.inf, np.nan_to_num(figures["total"]))
        best = pl.Series(names).gather(totals.argmin(axis=1))
        return (
            rules[:: len(names)]
            .drop("rule", "setting", "headroom", "window", strict=False)
            .with_columns(
                rows=rows,
                training_rows=figures["train"],
                best_rule=pl.when(problems.is_null()).then(best),
                rules=rules.to_struct().reshape((len(rows), len(names))).arr.to_list(),
                problem=problems,
            )
        )

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """A row for each group and rule."""
        keys = self.source.groups.keys
        each = np.repeat(np.arange(result.summary.height), result.outcome.figures["total"].shape[1])
        rules = result.summary.select("rules", "problem").explode("rules").unnest("rules")
        return beside(keys[each] if keys.width else keys, rules), False


@dataclass(frozen=True, eq=False)
class BacktestJob(Scored, SeriesJob):
    """On series, each by itself or tied by a limit that they share."""

    lineup: Lineup | None = None  # settled ahead, if there are several blocks to share it

    def __post_init__(self) -> None:
        refuse_on_dask(self.spec, self.source)

    @property
    def tied(self) -> bool:
        return joint_of(self.spec).binds(len(self.source.groups))

    def prepared(self, earlier: Resumed | None) -> Self:
        groups = self.source.groups
        if self.tied or len(groups) == 1 or groups.starts[-1] <= run.BLOCK_ROWS:
            return self
        return replace(self, lineup=tuned_lineup(self.plan, self.series(0, len(groups)), self.spec))

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        return Outcome({} if self.tied else self._figures(first, stop), {}, {})

    def decide_together(self, whole: Outcome, earlier: Resumed | None) -> None:
        whole.figures.update(self._figures(0, len(self.source.groups)))

    def _figures(self, first: int, stop: int) -> Fields:
        test = backtest_series(self.plan, self.series(first, stop), self.spec, self.lineup)
        return figures_of(test)


def scores(result: Result[BacktestJob]) -> Backtest:
    figures: dict[str, Any] = result.outcome.figures
    return Backtest(**figures | {name: figures[name][0] for name in SHARED})
