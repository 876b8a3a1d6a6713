"""How an arm's returns fall as it gets more money or exposure.

An arm's total is a * size^b, with one elasticity b for its test. So its mean for a unit of size is in
proportion to size^-fall, where fall = 1 - b. Each period's mean is set against the arm's own earlier mean,
and the gap is regressed on how far its share of the period is from its usual one. Shares are used, and not
sizes, because a busy day often pays differently for reasons of its own.
"""

import math

import numpy as np

from bide._checks import Bools, Floats
from bide._jit import Record, record, step
from bide.stopping.experiment.scatter import LINE, extend

# An arm's earlier periods, which fade as its other evidence does. `log_share` is their mean, by size.
HISTORY = record("size", "total", "log_share")
# A test's `line` has a point for each of the `periods` in which the shares moved.
RETURNS = record("periods", line=record(*LINE))

_UNMOVED = 1e-6  # of a log share: a smaller move is rounding
_PROOF = 4.0  # a squared score. Below it, returns are taken to be constant.
_KNOWN = 0.15  # the standard error below which a fall that matters would show
_TELLING = 0.25  # and that above which no possible fall could be told from none
_STEEPEST = 0.9  # a fall of 1 would mean that size buys nothing


@step
def compare_sizes(returns: Record, arms: Record, whole: float) -> None:
    """Take the open period, whose arms' sizes add up to `whole`."""
    score = information = 0.0
    fall = min(max(returns["line"]["slope"], 0.0), _STEEPEST)
    for arm in arms:
        past, n, x = arm["history"], arm["own"]["units"]["size"], arm["own"]["units"]["total"]
        if n == 0:
            continue
        move, size, total = math.log(n / whole) - past["log_share"], past["size"] + n, past["total"] + x
        if past["size"] > 0 and total > 0 and abs(move) > _UNMOVED:
            # One step of Newton's method from the fall so far, on this period's part of the arm's total.
            part = 1 / (1 + past["size"] / n * math.exp(fall * move))
            weight = move * move * total * part * (1 - part)
            score += fall * weight - move * (x - part * total)
            information += weight
        past["size"], past["total"] = size, total
        past["log_share"] += move * n / size
    if information > 0:
        returns["periods"] += 1
        extend(returns["line"], math.sqrt(information), score / math.sqrt(information))


def fall_of(returns: Record, sign: float) -> Floats:
    """Each test's fall, drawn toward none. Where the `sign` is -1 the totals are losses, which may rise."""
    line, df = returns["line"], np.maximum(returns["periods"] - 1, 0)
    explained = line["slope"] ** 2 * line["weight"]
    # Student's t, as the square of the normal score that is as surprising.
    score = df * np.log1p(explained / np.maximum(line["squares"], 1e-12 * explained + 1e-300))
    shrunk = line["slope"] * np.maximum(1 - (_PROOF / np.maximum(score, 1e-9)) ** 2, 0)
    # Shares that move only by chance give wild slopes, which heavy tails often make look significant.
    variance = line["squares"] / np.maximum(line["weight"] * df, 1e-300)
    return sign * np.clip(sign * shrunk, 0, _STEEPEST) * (variance < _TELLING**2)


def is_known(returns: Record) -> Bools:
    """Whether each test's shares have moved enough to show any fall."""
    line, df = returns["line"], returns["periods"] - 1
    return (df > 1) & (line["squares"] <= _KNOWN**2 * line["weight"] * (df - 1))
