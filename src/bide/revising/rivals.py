"""The simple deciders that a backtest sets beside bide's, all scored alike.

All of them keep to the user's bounds, ladder, lead and reviews, and pay the user's costs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, inlined
from bide._normal import Z_95
from bide.filtering.learner import Belief, Steps
from bide.filtering.level.learner import LevelLearner
from bide.filtering.series import Series
from bide.revising.autoscaler import score_autoscaler
from bide.revising.decider import Decide, Decider, Decision, Terms, around
from bide.revising.loop import Rule, State, blank_runs, review_due
from bide.revising.trial import Grid, Trial, as_it_is, nearest_allowed

# Zero, then shares of a signal's whole range in equal ratios, from about 1/2000 to just over 1.
_SHARES = [0.0, *(1.05**power for power in range(-157, 2))]


def widths(signal: Series) -> Grid:
    span = signal.reduce(np.fmax, signal.values) - signal.reduce(np.fmin, signal.values)
    return Grid.of(_SHARES, span)


def intervals(signal: Series) -> Grid:
    """Every whole number up to 8, then about an eighth more each time, up to each series' length."""
    ks, lengths = [1], signal.lengths
    while ks[-1] < lengths.max():
        ks.append(ks[-1] + ks[-1] // 8 + 1)
    return Grid.of(ks, np.ones(len(lengths)), np.searchsorted(ks, lengths, "right"))


@inlined
def deadband(belief: Belief, terms: Terms, forecast: Any, known: Any) -> Decision:
    return around(belief.level, terms.constants)


@inlined
def calendar(belief: Belief, terms: Terms, forecast: Any, known: Any) -> Decision:
    turns = terms.rows / terms.constants
    return around(belief.level, 0.0 if turns == np.floor(turns) else math.inf)


@inlined
def z_test(belief: Belief, terms: Terms, forecast: Any, known: Any) -> Decision:
    return around(belief.level, terms.constants * belief.standard_error)


@dataclass(frozen=True)
class Rival(Decider):
    """A decider with one setting.

    Attributes:
        watches: A local level fitted to the training rows, the readings themselves, or what bide held.
        grid: The settings to try in place of `setting`, given the rows that it is tuned on.
        hindsight: Whether it is tuned on the very rows that it is scored on.
    """

    name: str
    decide: Decide
    watches: Literal["level", "readings", "bide"] = "level"
    setting: float = 0.0
    grid: Callable[[Series], Grid] | None = None
    hindsight: bool = False

    @property
    def constants(self) -> float:
        return self.setting

    def step_for(self, learner: Steps) -> Decide:
        return self.decide


RIVALS = (
    Rival("bide", deadband, watches="bide"),
    Rival("always revise", deadband),
    Rival("every k rows", calendar, grid=intervals),
    Rival("raw deadband", deadband, watches="readings", grid=widths),
    Rival("5% z-test", z_test, setting=Z_95),
    Rival("hindsight deadband", deadband, grid=widths, hindsight=True),
)
RULES = tuple(rival.name for rival in RIVALS)


AUTOSCALER = "hindsight autoscaler"
IN_HINDSIGHT = (*(rival.name for rival in RIVALS if rival.hindsight), AUTOSCALER)


def rules_for(lopsided: bool) -> tuple[str, ...]:
    return (*RULES, AUTOSCALER) if lopsided else RULES


def score_rivals(
    series: Series, train: Ints, runs: Record, ours: Floats, prices: Record | None = None
) -> Record:
    """A `SCORE` for each series and rule. `runs`, `ours` and `prices` are from bide's run.

    `ours` are the values that it held. With `prices`, each row has its own costs.
    """
    series = series._replace(values=readonly(series.shares), trials=None)
    rule, free = Rule(LevelLearner(), RIVALS[1]), blank_runs(len(runs))
    free["clock"] = runs["clock"]  # with no costs, so that no bound or review bends the level
    level = rule.run(State(free, rule.learner.start(series, train)), series)
    costs, starts = runs["costs"].copy(), series.starts[:-1]
    lopsided = np.isfinite(costs["over"]).any()
    signals = {"level": level.estimate, "readings": series.values}
    if lopsided:
        known = costs if prices is None else prices[starts + train - 1]
        signals = {name: x + _safety_margin(series, x, train, known) for name, x in signals.items()}
    scored = Trial(
        readings=series.values,
        times=series.times,
        signal=readonly(ours),
        error=readonly(level.standard_error),
        due=_reviews(series, costs["review"]),
        costs=costs if prices is None else prices,
        starts=starts,
        first=readonly(starts + train, np.int64),
        stop=series.starts[1:],
    )
    # bide is charged for exactly what it held.
    as_held = scored._replace(due=readonly(np.ones(len(ours)), np.bool_))
    scores = [_score(RIVALS[0], series, as_held)]
    scores += [
        _score(rival, series, scored._replace(signal=readonly(signals[rival.watches])))
        for rival in RIVALS[1:]
    ]
    if lopsided:
        scores.append(score_autoscaler(series, scored))
    return np.stack(scores, axis=1)


def _score(rival: Rival, series: Series, trial: Trial) -> Record:
    limited = any(np.isfinite(trial.costs[name]).any() for name in ("lowest", "highest", "rung"))
    allowed = nearest_allowed if limited and rival.watches != "bide" else as_it_is
    signal = series._replace(values=trial.signal)
    grid = Grid.of([1.0], np.full(len(trial.first), rival.setting))
    if rival.grid and rival.hindsight:
        grid = rival.grid(signal)
    elif rival.grid:
        training = trial._replace(first=trial.starts, stop=trial.first)
        choices = rival.grid(signal.head(trial.first - trial.starts))
        grid = Grid.of([1.0], training.cheapest(rival.decide, allowed, choices, series)["setting"].copy())
    score = trial.cheapest(rival.decide, allowed, grid, series)
    score["headroom"] = np.nan
    if not (rival.grid or rival.setting):
        score["setting"] = np.nan
    return score


def _reviews(series: Series, review: Floats) -> Bools:
    """Whether each row is the first of its interval between reviews."""
    due = np.ones(len(series.times), bool)
    if (review > 0).any():
        due[1:] = review_due(series.times[1:], series.times[:-1], np.repeat(review, series.lengths)[1:])
    return readonly(due, np.bool_)


def _safety_margin(series: Series, signal: Floats, train: Ints, costs: Record) -> Floats:
    """For each row, what a planner would add to the signal: the newsvendor's quantile of its training errors.

    Without it a rival would aim at the middle, and be too easy to beat.
    """
    margins = np.zeros(len(train))
    for i, (start, terms) in enumerate(zip(series.starts[:-1], costs, strict=True)):
        rows, ahead = slice(start, start + train[i]), 1 + int(np.nan_to_num(terms["lead"]))
        errors = series.values[rows][ahead:] - signal[rows][:-ahead]
        errors, share = errors[~np.isnan(errors)], terms["under"] / (terms["over"] + terms["under"])
        if errors.size and share == share:
            margins[i] = np.quantile(errors, share, method="inverted_cdf")
    return np.repeat(margins, series.lengths)
