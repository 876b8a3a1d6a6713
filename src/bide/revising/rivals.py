"""The simple rules that a backtest sets beside bide's, all scored alike.

Every rule publishes afresh at the last training row. After that it pays for each revision, and for the
squared gap between the value that it holds and the next reading. All but the raw deadband act on a local
level fitted to the training rows.
"""

import math

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel, step
from bide._normal import Z_95
from bide.filtering.series import Series
from bide.revising.level import LevelRule
from bide.revising.rule import Decisions

RULES = ("bide", "always revise", "every k rows", "raw deadband", "5% z-test", "hindsight deadband")
_WIDTHS = 160


def score_rules(series: Series, train: Ints, ours: Decisions, cost_ratio: Floats) -> Floats:
    """By series and rule: its tuned setting, its revisions and its sum of squared errors."""
    if series.trials is not None:
        shares = series.values / np.where(series.trials > 0, series.trials, np.nan)
        series = series._replace(values=readonly(shares), trials=None)
    rule, train, ratio = LevelRule(), readonly(train, np.int64), readonly(cost_ratio)
    level, scores = rule.run(rule.start(series, train), series, ratio), np.zeros((len(train), len(RULES), 3))
    y, held, estimate, error = map(readonly, (series.values, ours.held, level.estimate, level.standard_error))
    series.each(
        lambda a, b: _score(y, held, estimate, error, series.starts, train, ratio, scores, a, b),
        "Backtesting",
        rows=20_000,
    )
    return scores


@kernel
def _score(
    y: Floats,
    ours: Floats,
    level: Floats,
    error: Floats,
    starts: Ints,
    train: Ints,
    cost_ratio: Floats,
    scores: Floats,
    a: int,
    b: int,
) -> None:
    work, widths = np.empty((3, _WIDTHS)), np.empty(_WIDTHS)
    for i in range(a, b):
        n, out, ratio, first, end = train[i], scores[i], cost_ratio[i], starts[i], starts[i + 1] - starts[i]
        values, filtered = y[first : first + end], level[first : first + end]
        for rule in range(len(out)):
            signal = ours[first:] if rule == 0 else values if rule == 3 else filtered
            scale, tried, every = error[first : first + end * (rule == 4)], widths[:1], 1
            widths[0] = Z_95 if rule == 4 else 0.0
            if rule == 2:
                k, least = 1, math.inf
                while k <= n:
                    cost = _best(values, signal, scale, tried, k, 0, n, ratio, work, out[rule])
                    least, every, k = min(least, cost), k if cost < least else every, k + k // 8 + 1
            elif rule == 3:
                _grid(values[:n], widths)
                _best(values, signal, scale, widths, every, 0, n, ratio, work, out[rule])
                widths[0] = out[rule, 0]
            elif rule == 5:
                _grid(filtered, widths)
                tried = widths
            _best(values, signal, scale, tried, every, n, end, ratio, work, out[rule])
            if rule <= 2:
                out[rule, 0] = every if rule == 2 else math.nan


@step
def _grid(signal: Floats, widths: Floats) -> None:
    """Zero, then widths in equal ratios up to the signal's whole range."""
    low, high = math.inf, -math.inf
    for x in signal:
        if x == x:
            low, high = min(low, x), max(high, x)
    for j in range(len(widths)):
        widths[j] = max(high - low, 0.0) * 1.05 ** (j + 2.0 - len(widths)) if j else 0.0


@step
def _best(
    y: Floats,
    signal: Floats,
    scale: Floats,
    widths: Floats,
    every: int,
    first: int,
    stop: int,
    cost_ratio: float,
    work: Floats,
    out: Floats,
) -> float:
    """Run a deadband of each width on the signal, looking every so many rows, and keep the cheapest."""
    held, revisions, errors = work[0], work[1], work[2]
    for j in range(len(widths)):
        held[j], revisions[j], errors[j] = math.nan, 0.0, 0.0
    for t in range(max(first - 1, 0), stop):
        x, unit, counted = signal[t], scale[t] if len(scale) else 1.0, 1.0 if t >= first else 0.0
        if x == x and ((t - first + 1) % every == 0 or held[0] != held[0]):
            for j in range(len(widths)):
                move = abs(x - held[j]) > widths[j] * unit
                revisions[j] += counted if move else 0.0
                held[j] = x if move or held[j] != held[j] else held[j]
        if counted and t + 1 < stop and y[t + 1] == y[t + 1] and held[0] == held[0]:
            for j in range(len(widths)):
                errors[j] += (held[j] - y[t + 1]) ** 2
    least = math.inf
    for j in range(len(widths)):
        if cost_ratio * revisions[j] + errors[j] < least:
            least = cost_ratio * revisions[j] + errors[j]
            out[0], out[1], out[2] = widths[j], revisions[j], errors[j]
    return least
