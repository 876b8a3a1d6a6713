"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

from typing import Any

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._fields import Fields
from bide.jobs.backtest.scoring import FIGURES, backtest_series
from bide.jobs.runner import Outcome, Result, Wanted, beside
from bide.jobs.state.saved import Resumed
from bide.jobs.track.loading import SeriesJob
from bide.revising.rivals import RULES


class BacktestJob(SeriesJob):
    """Its figures are the fields of a `Backtest`."""

    name = "backtest"

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        test = backtest_series(self.plan, self.series(first, stop), self.spec.train)
        figures = {name: getattr(test, name) for name in (*FIGURES, "train", "rows")}
        return Outcome(figures | {"problems": np.array(test.problems, object)}, {}, {})

    def summarise(self, figures: Fields, rows: Ints) -> pl.DataFrame:
        problems = pl.Series(figures["problems"].tolist(), dtype=pl.String)
        columns = {"rule": RULES * len(rows)} | {name: figures[name].ravel() for name in FIGURES}
        rules = pl.DataFrame(columns, nan_to_null=True).cast({"revisions": pl.Int64})
        # The hindsight deadband is a yardstick: nobody could have run it.
        best = pl.Series(RULES).gather(np.nan_to_num(figures["total"][:, :-1]).argmin(axis=1))
        return rules[:: len(RULES), 2:].with_columns(
            rows=rows,
            training_rows=figures["train"],
            best_rule=pl.when(problems.is_null()).then(best),
            rules=rules.to_struct().reshape((len(rows), len(RULES))).arr.to_list(),
            problem=problems,
        )

    def detail(self, result: Result[Any]) -> tuple[pl.DataFrame, bool]:
        """A row for each group and rule."""
        keys, each = self.source.groups.keys, np.repeat(np.arange(result.summary.height), len(RULES))
        rules = result.summary.select("rules", "problem").explode("rules").unnest("rules")
        return beside(keys[each] if keys.width else keys, rules), False
