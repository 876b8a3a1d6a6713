"""The rule for an arm of two types."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np

from bide._checks import Floats, readonly
from bide._errors import ModelError
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.engine.rule import Step
from bide.jobs.stop.clock import first_crossing
from bide.jobs.stop.rule import WORDS, StopRule, StopState, watches
from bide.jobs.stop.spec import StakeSpec, StreamSpec
from bide.jobs.stop.stream import Row, StopDecision, Stream
from bide.prepare.cells import Cells, Shape
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.experiment.effect import check_horizon
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import CELL, Actions, Rows
from bide.stopping.experiment.two_types.decider import TypeDecider, latest_amount
from bide.stopping.experiment.two_types.learner import BELIEF, TypeLearner
from bide.tables import Times

_NO_FIT = "neither type fits the data, so the belief only says which is nearer. Try other types, or --lift"
_SALES = 25  # in a horizon: the fewest that a good arm is taken to make, until one is seen
_MOST_EXPONENT = 709.78  # beyond which exp overflows
_LOG_ODDS, _NOISE, _PACE, _EXACT, _SIZE = map(
    (BELIEF.names or ()).index, ("log_odds", "noise", "pace", "exact", "size")
)


class TwoTypesRule(StopRule[TypeLearner, TypeDecider]):
    @classmethod
    def of(cls, spec: StreamSpec, shape: Shape) -> Self:
        measure, hazard, horizon = shape.measure, spec.hazard(shape.clock), shape.clock.length(spec.horizon)
        sigma, (good, bad, safe) = spec.noise(measure), _types(spec, measure, shape.clock, shape.sized)
        prior, in_order = float(log_odds_of(spec.prior)), watches(spec, shape)
        # A week holds every cycle that matters, unless the horizon is shorter. Its length may be unknown.
        week = 7 / shape.clock.days_per_unit
        cycle = min(week, horizon / 4) if week > 0 else horizon / _SALES
        timing = horizon / _SALES, cycle, float(shape.clock.unit == "day")
        learner = TypeLearner(measure, good, bad, prior, sigma, hazard, in_order, *timing)
        tabled = measure.timed and spec.review is None  # each log then has a review of its own
        return cls(spec, shape, learner, TypeDecider(measure, good, bad, safe, horizon, hazard, tabled))

    def step(self, state: StopState, cells: Cells) -> Step:
        looks = self.advance(state, cells, self.shape.end if self.shape.measure.timed else math.nan)
        beliefs = self.learn(self.learner, state, looks).beliefs
        shown, figures = self.judge(self, beliefs, looks)
        figures |= first_crossing(state, looks, shown["verdict"])
        return self.concluded(state, looks, shown, figures, self.findings(beliefs[looks.now]))

    def stream(self) -> Stream:
        return (Stream if self.spec.cumulative or self.spec.matures else _Stepped)(self)

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return _shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, worth = self.decider.appraise(beliefs, review)
        evidence = {
            name: beliefs[name] for name in ("log_odds", "noise", "mean", "size", "changed_at", "before")
        }
        evidence["since"] = np.where(np.isnan(beliefs["changed_at"]), np.nan, beliefs["since"])
        evidence["_unsold"] = beliefs["unsold"] > 0
        spread = beliefs["spread"]
        unseen = (spread["df"] == 0) | ((spread["skew"]["weight"] > 0) & (spread["skew"]["df"] == 0))
        evidence["noise"] = np.where(unseen, np.nan, spread["scatter"])  # as the rows show it
        flip = self.learner.mean_for(log_odds_of(decisions.lower), beliefs)
        flip[unseen | evidence["_unsold"]] = np.nan
        shown = _shown(beliefs, decisions)
        stopping = self._worth_stopping(beliefs, shown["belief"]) * (decisions.action == -1)
        return evidence | worth | {"mean_to_flip": flip, "worth_stopping": stopping} | shown

    def findings(self, beliefs: Record) -> list[Finding]:
        return [
            *found("problem", "the rows rule out both types", np.isnan(beliefs["log_odds"])),
            *found("problem", "it has no readings", (beliefs["size"] == 0) & self.learner.measure.free_noise),
            *found("warning", _NO_FIT, beliefs["misfit"] > 3),
        ]

    def _worth_stopping(self, beliefs: Record, belief: Floats) -> Floats:
        """What the fallback gains over keeping the arm for good."""
        decider = self.decider
        # A type that may flip drifts back toward even odds, and this is its discounted average.
        chance = 0.5 + (belief - 0.5) / (1 + 2 * decider.hazard * decider.horizon)
        gap = decider.good - decider.bad
        gain = np.sign(gap) * (decider.safe - decider.bad - chance * gap) * beliefs["pace"] * decider.horizon
        return np.fmax(gain, 0.0)


def _shown(beliefs: Record, decisions: Actions) -> Fields:
    return {"verdict": decisions.action, "belief": belief_of(beliefs["log_odds"]), "cutoff": decisions.lower}


def _types(spec: StakeSpec, measure: Measure, times: Times, sized: bool) -> tuple[float, float, float]:
    """The good, bad and safe payoffs, for one unit of size."""
    rates, typed = [rate for rate in (spec.good, spec.bad, spec.safe) if rate], spec.written
    if any((rate.per is not None) != spec.per_time for rate in rates) or (
        spec.per_time and (sized or not measure.rate)
    ):
        raise ModelError(
            "Rates such as 2/y go on all of --good, --bad and --safe, with --events or with --counts "
            "and no --exposure. Otherwise give plain numbers, for one row, trial or unit of exposure."
        )
    good, bad, safe = (rate.amount / (times.span(rate.per) if rate.per else 1) for rate in rates)
    if min(good, bad) < measure.lowest or max(good, bad) > measure.highest:
        raise ModelError(f"--good {typed['good']} and --bad {typed['bad']} must be {measure.means}.")
    if not min(good, bad) < safe < max(good, bad):
        wins = "stopping" if (safe - good) * (good - bad or 1) >= 0 else "continuing"
        raise ModelError(
            f"--safe {typed['safe']} is not between --bad {typed['bad']} and --good {typed['good']}, so "
            f"{wins} always wins. Check that all three are in the same units."
        )
    return good, bad, safe


class _Stepped(Stream):
    """The learner's own loop on one row, in arrays that are kept, and a cut-off from a cache."""

    rule: TwoTypesRule

    def __init__(self, rule: TwoTypesRule) -> None:
        super().__init__(rule)
        self.review = rule.review
        self.sums = np.zeros(1, self.rule.learner.sums)
        self.crossed_at = self.as_of = math.nan

    def take(self, row: Row, count: int, dated: bool) -> StopDecision:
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
        verdict = StopDecision()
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
        figures = {"review": review} | self.rule.by_group(beliefs, review)
        figures |= {"crossed_at": crossed_at, "crossed_to": 0 * crossed_at - 1, "time": now}
        figures |= {"as_of": np.where(np.isnan(as_of), now, as_of), "rows": np.array([count])}
        return self.fields(Step(figures, self.rule.findings(beliefs), {}), dated)

    @cached_property
    def _workspace(self) -> tuple[Any, Floats, Callable[[], None], Callable[..., tuple[float, float]]]:
        """Where to write a row and read its belief, what learns it, and the cut-offs found so far.

        The numbers are the time, the period, and a cell, which starts with its size and its total.
        """
        numbers, beliefs = np.zeros(2 + len(CELL.descr)), np.zeros(1, BELIEF)
        time, period = readonly(numbers[:2, None])
        rows = Rows(time, time, readonly(numbers[2:].view(CELL)[None], CELL), readonly([0, 1], np.int64))
        learn = self.rule.learner.bound(self.sums, rows, period, beliefs)
        return numbers.data, beliefs.view(float), learn, lru_cache(4096)(partial(_cutoff, self.rule.decider))

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own workspace, since copied views would no longer share their numbers."""
        return {name: value for name, value in vars(self).items() if name != "_workspace"}


def _cutoff(decider: TypeDecider, amount: float, review: float) -> tuple[float, float]:
    """As a belief, and as log-odds."""
    check_horizon(decider.horizon / review)
    cutoff = decider.cutoff(amount, review)
    return cutoff, float(log_odds_of(cutoff))
