"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bide._errors import DataError
from bide._threads import in_chunks
from bide.jobs.backtest.scoring import FIGURES, Backtest, backtest_series
from bide.jobs.results import BLOCK_ROWS, beside, failure_notices
from bide.jobs.state.saved import SavedState
from bide.jobs.track.job import TrackJob, plan_for
from bide.jobs.track.loading import Loaded, load_series
from bide.jobs.track.spec import TrackOptions
from bide.revising.rivals import RULES
from bide.tables import Table


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """A table's backtest. `summary` has one row a group, and `rules` one for each group and rule."""

    backtest: Backtest
    summary: pl.DataFrame
    rules: pl.DataFrame
    loaded: Loaded
    options: TrackOptions
    notices: list[str]

    kept = None

    @property
    def read(self) -> str:
        return self.loaded.read()

    def rows(self) -> pl.DataFrame:
        return self.rules


class BacktestJob(TrackJob):
    """The same columns and options as `track`."""

    name = "backtest"

    def run(self, table: Table, saved: SavedState | None = None, rows: bool = False) -> BacktestResult:
        return backtest_loaded(
            load_series(table, self.columns, partial=self.partial), self.options, self.partial
        )


def backtest_loaded(loaded: Loaded, options: TrackOptions, partial: bool = False) -> BacktestResult:
    plan, groups = plan_for(loaded, options), loaded.groups
    parts = in_chunks(
        lambda a, b: backtest_series(plan, loaded.series(groups.between(a, b)), options.train),
        len(groups),
        BLOCK_ROWS * len(groups) // len(loaded.values),
        "Backtesting",
    )
    joined: Any = [
        np.concatenate([getattr(part, name) for part in parts]) for name in (*FIGURES, "train", "rows")
    ]
    result = Backtest(*joined, [problem for part in parts for problem in part.problems])  # type: ignore[call-arg]
    if not partial and all(result.problems):
        raise DataError(f"Too little data for {groups.name(0) or loaded.value_name}: {result.problems[0]}.")
    problems = pl.Series("problem", result.problems, pl.String)
    rules = pl.DataFrame(
        {"rule": RULES * len(groups)} | {name: getattr(result, name).ravel() for name in FIGURES},
        nan_to_null=True,
    ).cast({"revisions": pl.Int64})
    # The hindsight deadband is a yardstick: nobody could have run it.
    best = pl.Series(RULES).gather(np.nan_to_num(result.total[:, :-1]).argmin(axis=1))
    summary = rules[:: len(RULES), 2:].with_columns(
        rows=result.rows,
        training_rows=result.train,
        best_rule=pl.when(problems.is_null()).then(best),
        rules=rules.to_struct().reshape((len(groups), len(RULES))).arr.to_list(),
        problem=problems,
    )
    each = np.repeat(np.arange(len(groups)), len(RULES))
    rules = beside(
        groups.keys[each] if groups.keys.width else groups.keys, rules.with_columns(problems[each])
    )
    notices = failure_notices(groups, problems, loaded.value_name)
    return BacktestResult(result, beside(groups.keys, summary), rules, loaded, options, notices)
