"""The simple deciders that a backtest sets beside bide's, all scored alike.

Every rule publishes afresh at the last training row. After that it pays for each revision, and for the
squared gap between the value that it holds and the next reading.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, inlined, kernel, record
from bide._normal import Z_95
from bide.filtering.learner import Belief, Steps
from bide.filtering.level.learner import LevelLearner
from bide.filtering.series import Series
from bide.revising.decider import Decide, Decider, Decision, Terms, around, reach, settle
from bide.revising.loop import Rule, State

SCORE = record(setting=(), revisions=(), squares=())
# Zero, then shares of a signal's whole range in equal ratios, from about 1/2000 to just over 1.
_SHARES = [0.0, *(1.05**power for power in range(-157, 2))]


class Grid(NamedTuple):
    """The settings to try. For series i they are `scale[i]` times the first `tried[i]` of `values`."""

    values: Floats
    scale: Floats
    tried: Ints

    @classmethod
    def of(cls, values: Any, scale: Floats, tried: Any = None) -> "Grid":
        tried = np.full(len(scale), len(values) if tried is None else tried)
        return cls(readonly(values), readonly(scale), readonly(tried, np.int64))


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


class _Trial(NamedTuple):
    """Rows `first[i]` up to `stop[i]` of series i, which starts at `starts[i]`."""

    readings: Floats
    signal: Floats
    error: Floats
    cost_ratio: Floats
    starts: Ints
    first: Ints
    stop: Ints


def score_rivals(series: Series, train: Ints, runs: Record, ours: Floats) -> Record:
    """A `SCORE` for each series and rival. `runs` and `ours` are bide's, and the values that it held."""
    series = series._replace(values=readonly(series.shares), trials=None)
    rule = Rule(LevelLearner(), RIVALS[1])
    level = rule.run(State(runs.copy(), rule.learner.start(series, train)), series)
    signals = {"level": readonly(level.estimate), "readings": series.values, "bide": readonly(ours)}
    error, ratio = readonly(level.standard_error), readonly(runs["costs"]["ratio"])
    starts, live = series.starts[:-1], readonly(series.starts[:-1] + train, np.int64)
    scores = np.zeros((len(RIVALS), len(train)), SCORE)
    for rival, score in zip(RIVALS, scores, strict=True):
        signal = series._replace(values=signals[rival.watches])
        trial = _Trial(series.values, signal.values, error, ratio, starts, live, series.starts[1:])
        grid = Grid.of([1.0], np.full(len(train), rival.setting))
        if rival.grid and rival.hindsight:
            grid = rival.grid(signal)
        elif rival.grid:
            _score(
                rival, series, trial._replace(first=starts, stop=live), rival.grid(signal.head(train)), score
            )
            grid = Grid.of([1.0], score["setting"].copy())
        _score(rival, series, trial, grid, score)
        if not (rival.grid or rival.setting):
            score["setting"] = np.nan
    return scores.T


def _score(rival: Rival, series: Series, trial: _Trial, grid: Grid, score: Record) -> None:
    cheapest, lanes = _cheapest.using(decide=rival.decide), len(grid.values)
    series.each(
        lambda a, b: cheapest(trial, grid, np.empty((4, lanes)), score, a, b),
        "Backtesting",
        8_000_000 // (lanes + 15),
    )


decide: Any = None  # `_score` puts a rival's step here


@kernel.without_allocation
def _cheapest(trial: _Trial, grid: Grid, work: Floats, score: Record, a: int, b: int) -> None:
    """Run every setting side by side, in vector lanes, and keep the cheapest."""
    settings, held, revisions, squares = work[0], work[1], work[2], work[3]
    for i in range(a, b):
        first, stop, lanes, ratio = trial.first[i], trial.stop[i], grid.tried[i], trial.cost_ratio[i]
        for j in range(lanes):
            settings[j], held[j] = grid.scale[i] * grid.values[j], math.nan
            revisions[j] = squares[j] = 0.0
        for t in range(max(first - 1, trial.starts[i]), stop):
            belief = Belief(trial.signal[t], trial.error[t], math.nan)
            for j in range(lanes):
                decision = decide(
                    belief,
                    Terms(ratio, held[j], t - first + 1.0, settings[j], work, None, math.nan),
                    None,
                    None,
                )
                held[j], revised = settle(held[j], decision.target, reach(decision, held[j]))
                revisions[j] += 1.0 if revised else 0.0
            y = trial.readings[t + 1] if first <= t < stop - 1 else math.nan
            if y == y and held[0] == held[0]:
                for j in range(lanes):
                    squares[j] += (held[j] - y) ** 2
        best = 0
        for j in range(lanes):
            if ratio * revisions[j] + squares[j] < ratio * revisions[best] + squares[best]:
                best = j
        score[i]["setting"], score[i]["revisions"], score[i]["squares"] = (
            settings[best],
            revisions[best],
            squares[best],
        )
