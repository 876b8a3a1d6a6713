"""`backtest` with a `StateSpace`, on an array or a table."""

from collections.abc import Iterable

import numpy as np

from bide._fields import Fields
from bide.engine.state.saved import Resumed
from bide.jobs.backtest.job import Scored, figures_of
from bide.jobs.backtest.scoring import FIGURES, LOPSIDED_FIGURES, Backtest, training_rows
from bide.jobs.runner import Outcome, Wanted
from bide.jobs.track.sensors import SensorJob
from bide.jobs.track.spec import SeriesSpec
from bide.jobs.track.states import Sensed, run_for
from bide.revising.vector_rivals import RULES, score_rules


def backtest_vectors(groups: Iterable[Sensed], spec: SeriesSpec) -> Backtest:
    """Each group is one series of the result."""
    groups = list(groups)
    lengths = np.array([len(rows.y) for rows in groups])
    training = training_rows(lengths, spec)
    figures: Fields = {
        name: np.full((len(groups), len(RULES)), np.nan) for name in (*FIGURES, *LOPSIDED_FIGURES)
    }
    problems: list[str | None] = [None] * len(groups)
    for i, (rows, train) in enumerate(zip(groups, training, strict=True)):
        run, read = run_for(rows, spec, train), np.isfinite(rows.y).sum(axis=1) > 0
        out = run.run(rows.y, rows.times)
        if (read & ~np.isnan(out.estimate[:, 0]))[:train].sum() < 2:
            problems[i] = (
                f"a backtest needs 2 readings to train on once every state has been seen, and the {train:,} "
                "training rows have fewer. Give more rows, or a larger --train"
            )
        elif not read[train + 1 :].any():
            problems[i] = (
                f"no reading is left to score after the {train:,} training rows. Give more rows, or a "
                "smaller --train"
            )
        else:
            scores = score_rules(out, read, train, run.error_cost, run.switch_cost)
            for name in FIGURES:
                figures[name][i] = [getattr(score, name) for score in scores]
    return Backtest(**figures, train=training, rows=lengths, problems=problems, rules=RULES, smoother=None)


class VectorBacktestJob(Scored, SensorJob):
    """A row for each group and rule."""

    def advance(self, first: int, stop: int, earlier: Resumed | None, wanted: Wanted) -> Outcome:
        return Outcome(figures_of(backtest_vectors(map(self.sensed, range(first, stop)), self.spec)), {}, {})
