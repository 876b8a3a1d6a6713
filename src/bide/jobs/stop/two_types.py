"""The rule for an arm of two types."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide.engine.rule import Step
from bide.jobs.stop.rule import WORDS, State, StopRule
from bide.jobs.stop.stream import Row, Stream, Verdict
from bide.jobs.stop.timing import first_crossing
from bide.prepare.cells import Cells
from bide.stopping.bandit.odds import log_odds_of
from bide.stopping.experiment.effect import check_horizon
from bide.stopping.experiment.rows import CELL, Rows
from bide.stopping.experiment.two_types.decider import TypeDecider, latest_amount
from bide.stopping.experiment.two_types.learner import BELIEF
from bide.stopping.experiment.two_types.rule import TwoTypes

_MOST_EXPONENT = 709.78  # beyond which exp overflows
_LOG_ODDS, _NOISE, _PACE, _EXACT, _SIZE = map(
    (BELIEF.names or ()).index, ("log_odds", "noise", "pace", "exact", "size")
)


class TwoTypesRule(StopRule[TwoTypes]):
    def step(self, state: State, cells: Cells) -> Step:
        looks = self.advance(state, cells, self.shape.end if self.shape.measure.timed else math.nan)
        beliefs = self.learn(self.model.learner, state, looks).beliefs
        shown, figures = self.judge(beliefs, looks)
        figures |= first_crossing(state, looks, shown["verdict"])
        return self.concluded(
            state, looks, shown, figures, self.model.findings(beliefs[looks.now], looks.review)
        )

    def stream(self) -> Stream:
        return (Stream if self.spec.cumulative or self.spec.matures else _Stepped)(self)


class _Stepped(Stream):
    """The learner's own loop on one row, in arrays that are kept, and a cut-off from a cache."""

    def __init__(self, rule: TwoTypesRule) -> None:
        super().__init__(rule)
        self.model, self.review = rule.model, rule.review
        self.sums = np.zeros(1, self.model.learner.sums)
        self.crossed_at = self.as_of = math.nan

    def take(self, row: Row, count: int, dated: bool) -> Verdict:
        now, size, total = row
        self.spacing.note(now)
        period = self.spacing.period
        review = self.review if self.review > 0 else period
        numbers, out, learn, cutoff_for = self._workspace
        numbers[0], numbers[1], numbers[2], numbers[3] = now, period, size, total
        out.fill(0.0)
        learn()
        belief = out.tolist()
        log_odds = belief[_LOG_ODDS]
        cutoff, limit = cutoff_for(
            latest_amount(belief[_PACE] * review, belief[_NOISE], belief[_EXACT] > 0), review
        )
        stops = log_odds <= limit
        if not self.crossed_at < now:  # of the rows at one time, only the last counts
            self.crossed_at = now if stops else math.nan
        if size == size and total == total:
            self.as_of = now
        verdict = Verdict()
        if belief[_SIZE] > 0 and log_odds == log_odds:  # otherwise the rule may have a problem to report
            verdict.decision = WORDS[0 if stops else 1]
            verdict.belief = 1 / (1 + math.exp(-log_odds)) if log_odds > -_MOST_EXPONENT else 0.0
            verdict.cutoff = cutoff
        verdict._rest = partial(
            self._fields, belief, (review, now, self.crossed_at, self.as_of), count, dated
        )
        return verdict

    def _fields(self, belief: list[float], clock: Row, count: int, dated: bool) -> dict[str, Any]:
        beliefs = np.array(belief).view(BELIEF)
        review, now, crossed_at, as_of = np.array(clock)[:, None]
        figures = {"review": review} | self.model.by_group(beliefs, review)
        figures |= {"crossed_at": crossed_at, "crossed_to": 0 * crossed_at - 1, "time": now}
        figures |= {"as_of": np.where(np.isnan(as_of), now, as_of), "rows": np.array([count])}
        return self.fields(Step(figures, self.model.findings(beliefs, review), {}), dated)

    @cached_property
    def _workspace(self) -> tuple[Any, Floats, Callable[[], None], Callable[..., tuple[float, float]]]:
        """Where to write a row and read its belief, what learns it, and the cut-offs found so far.

        The numbers are the time, the period, and a cell, which starts with its size and its total.
        """
        numbers, beliefs = np.zeros(2 + len(CELL.descr)), np.zeros(1, BELIEF)
        time, period = readonly(numbers[:2, None])
        rows = Rows(time, time, readonly(numbers[2:].view(CELL)[None], CELL), readonly([0, 1], np.int64))
        learn = self.model.learner.bound(self.sums, rows, period, beliefs)
        return numbers.data, beliefs.view(float), learn, lru_cache(4096)(partial(_cutoff, self.model.decider))

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own workspace, since copied views would no longer share their numbers."""
        return {name: value for name, value in vars(self).items() if name != "_workspace"}


def _cutoff(decider: TypeDecider, amount: float, review: float) -> tuple[float, float]:
    """As a belief, and as log-odds."""
    check_horizon(decider.horizon / review)
    cutoff = decider.cutoff(amount, review)
    return cutoff, float(log_odds_of(cutoff))
