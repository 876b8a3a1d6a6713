"""The `backtest` job: bide and the simple rules on rows that none of them was tuned on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._display import Plottable
from bide._errors import DataError
from bide._threads import in_chunks
from bide.filtering.level.fit import FEWEST_READINGS
from bide.filtering.series import Series
from bide.jobs.results import BLOCK_ROWS, beside, failure_notices
from bide.jobs.state.saved import SavedState
from bide.jobs.track.block import Plan, run_block
from bide.jobs.track.job import TrackJob, plan_for
from bide.jobs.track.loading import Loaded, load_series
from bide.jobs.track.spec import TrackOptions
from bide.revising.rivals import RULES, score_rules
from bide.revising.run import in_steps, readings_in
from bide.tables import Table

_FIELDS = ("setting", "revisions", "revision_cost", "error_cost", "total")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Plottable):
    """Each rule's record after the training rows. Axis 0 is the series, and axis 1 the `rules`.

    Attributes:
        setting: What was tuned: k, a deadband's half-width, or the critical value.
        problems: For each series, why it has no result, or None.
    """

    setting: Floats
    revisions: Floats
    revision_cost: Floats
    error_cost: Floats
    total: Floats
    train: Ints
    rows: Ints
    problems: list[str | None]
    rules: tuple[str, ...] = RULES

    @property
    def totals(self) -> dict[str, float]:
        """Each rule's total cost, over all the series."""
        return dict(zip(RULES, np.nansum(self.total, axis=0).tolist(), strict=True))

    def __repr__(self) -> str:
        sums = (np.nansum(x, axis=0) for x in (self.revisions, self.error_cost, self.total))
        lines = [
            f"{rule:<19}{n:>10,.0f}{error:>13.5g}{total:>13.5g}"
            for rule, n, error, total in zip(RULES, *sums, strict=True)
        ]
        return "\n".join([f"{'rule':<19}{'revisions':>10}{'error cost':>13}{'total':>13}", *lines])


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


def backtest_series(plan: Plan, raw: Series, train: int | None) -> Backtest:
    """By default the first third of each series is for training."""
    rows = raw.lengths // 3 if train is None else np.minimum(train, raw.lengths)
    before, after = (
        readings_in(raw, rows),
        readings_in(raw, raw.lengths) - readings_in(raw, np.minimum(rows + 1, raw.lengths)),
    )
    usable = (before >= FEWEST_READINGS) & (after > 0)
    problems = [
        None
        if ok
        else (
            f"a backtest needs {FEWEST_READINGS} readings to train on and 2 after them, and the training "
            f"rows have {before[i] or 'none'}"
        )
        for i, ok in enumerate(usable)
    ]
    figures, chosen = np.full((len(_FIELDS), len(rows), len(RULES)), np.nan), np.flatnonzero(usable)
    if chosen.size:
        part, _ = raw.part(chosen)
        block = run_block(
            plan._replace(costs=plan.costs.part(chosen, len(rows)), train_given=True), part, rows[chosen]
        )
        clock = {name.removeprefix("run_"): array for name, array in block.state.items()}
        scores = score_rules(in_steps(part, clock), rows[chosen], block.decisions, clock["cost_ratio"])
        setting, revisions, squares = np.moveaxis(scores, -1, 0)
        paid, error = revisions * clock["switch_cost"][:, None], squares * clock["error_cost"][:, None]
        figures[:, chosen] = setting, revisions, paid, error, paid + error
    return Backtest(*figures, rows, raw.lengths, problems)  # type: ignore[call-arg]


def backtest_loaded(loaded: Loaded, options: TrackOptions, partial: bool = False) -> BacktestResult:
    plan, groups = plan_for(loaded, options), loaded.groups
    parts = in_chunks(
        lambda a, b: backtest_series(plan, loaded.series(groups.between(a, b)), options.train),
        len(groups),
        BLOCK_ROWS * len(groups) // len(loaded.values),
        "Backtesting",
    )
    joined: Any = [
        np.concatenate([getattr(part, name) for part in parts]) for name in (*_FIELDS, "train", "rows")
    ]
    result = Backtest(*joined, [problem for part in parts for problem in part.problems])  # type: ignore[call-arg]
    if not partial and all(result.problems):
        raise DataError(f"Too little data for {groups.name(0) or loaded.value_name}: {result.problems[0]}.")
    problems = pl.Series("problem", result.problems, pl.String)
    rules = pl.DataFrame(
        {"rule": RULES * len(groups)} | {name: getattr(result, name).ravel() for name in _FIELDS},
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
