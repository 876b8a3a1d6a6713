"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

from typing import Any

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._fields import Fields
from bide.jobs.backtest.scoring import FIGURES, LOPSIDED_FIGURES, backtest_series
from bide.jobs.runner import Outcome, Result, Wanted, beside
from bide.jobs.state.saved import Resumed
from bide.jobs.track.loading import SeriesJob
from bide.revising.rivals import IN_HINDSIGHT, rules_for


class BacktestJob(SeriesJob):
    """Its figures are the fields of a `Backtest`."""

    name = "backtest"

    @property
    def rules(self) -> tuple[str, ...]:
        return rules_for(self.spec.over is not None)

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        test = backtest_series(self.plan, self.series(first, stop), self.spec)
        figures = {name: getattr(test, name) for name in (*FIGURES, *LOPSIDED_FIGURES, "train", "rows")}
        return Outcome(figures | {"problems": np.array(test.problems, object)}, {}, {})

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        problems = pl.Series(figures["problems"].tolist(), dtype=pl.String)
        shown = FIGURES if self.spec.over is None else (*FIGURES, *LOPSIDED_FIGURES)
        columns = {"rule": self.rules * len(rows)} | {name: figures[name].ravel() for name in shown}
        rules = pl.DataFrame(columns, nan_to_null=True).cast({"revisions": pl.Int64})
        # A rule that is tuned in hindsight is a yardstick: nobody could have run it.
        totals = np.where(np.isin(self.rules, IN_HINDSIGHT), np.inf, np.nan_to_num(figures["total"]))
        best = pl.Series(self.rules).gather(totals.argmin(axis=1))
        return (
            rules[:: len(self.rules)]
            .drop("rule", "setting", "headroom", "window", strict=False)
            .with_columns(
                rows=rows,
                training_rows=figures["train"],
                best_rule=pl.when(problems.is_null()).then(best),
                rules=rules.to_struct().reshape((len(rows), len(self.rules))).arr.to_list(),
                problem=problems,
            )
        )

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """A row for each group and rule."""
        keys, each = self.source.groups.keys, np.repeat(np.arange(result.summary.height), len(self.rules))
        rules = result.summary.select("rules", "problem").explode("rules").unnest("rules")
        return beside(keys[each] if keys.width else keys, rules), False
