"""The level from which skewed payoffs are measured: what a row pays when nothing is bought.

That is zero for revenue, minus the cost for revenue net of a cost, and a ceiling where rare losses eat into
a steady income.
"""

import math
from typing import NamedTuple

from bide._jit import Record, step
from bide.stopping.experiment.rows import floats

_EDGE = floats("level", "ties")  # the most extreme value so far, and the rows that had it
# `empty` counts the rows that paid nothing, and `refunds` sums those of the opposite sign to the types.
PAYOFFS = floats("rows", "empty", "refunds", least=_EDGE, most=_EDGE)

_SIGNED = 0.25  # payoffs are signed once refunds come to this share of the types' mean
_NEAR_BASE = 0.05  # a type below this share of the other is too near the base for variance to follow the mean
_SPARSE = 0.1  # this share of empty rows shows that the noise comes from how many purchases there are
_ROOMY = 0.57  # three or fewer values never have their mean within so many standard deviations of an edge
_CROWDED = 0.45  # and only very skewed ones have it within so many
_ROUNDING = 1e-9  # values tie within this share of the gap between the types


class Base(NamedTuple):
    """Payoffs lie above `level` if `side` is 1, and below it if -1. `weight` is how clearly, up to 1."""

    level: float
    side: float
    weight: float
    empty: float
    refunds: float


@step
def add_payoff(payoffs: Record, given: Record, size: float, total: float) -> None:
    payoffs["rows"] += 1
    paid = total * math.copysign(1, given["good"])
    payoffs["empty"] += paid <= 0
    payoffs["refunds"] += max(-paid, 0.0)
    if size > 0:
        rounding = _ROUNDING * abs(given["good"] - given["bad"])
        _push(payoffs["least"], total / size, 1.0, rounding)
        _push(payoffs["most"], total / size, -1.0, rounding)


@step
def _push(edge: Record, value: float, side: float, rounding: float) -> None:
    inside = side * (value - edge["level"])
    if edge["ties"] == 0 or inside < -rounding:
        edge["level"] = value
        edge["ties"] = 1.0
    elif inside <= rounding:
        edge["ties"] += 1


@step
def reading_size(payoffs: Record, given: Record, arm: Record) -> float:
    """The size of one reading. A total that hides its parts is one reading, however many it adds up."""
    return float(arm["size"] / payoffs["rows"]) if given["opaque"] and arm["size"] > 0 else 1.0


@step
def sparseness(empty: float, rows: float) -> float:
    return min(empty / max(rows, 1.0) / _SPARSE, 1.0)


@step
def base_of(payoffs: Record, given: Record, arm: Record, deviation: float) -> Base:
    """The edge at which the rows crowd, or else zero. `deviation` is the standard deviation of a reading."""
    zero, rows = _zero(payoffs, given, arm), payoffs["rows"]
    if not given["opaque"] and rows != arm["size"]:
        return zero  # summaries do not show the edges of their values
    least, most = payoffs["least"], payoffs["most"]
    mean, middle = arm["total"] / arm["size"], (given["good"] + given["bad"]) / 2
    # The long tail is on the far side of the mean. If all rows are alike, it is where the types are.
    side = 1.0 if least["level"] < middle else -1.0
    if least["ties"] < rows:
        side = 1.0 if mean - least["level"] <= most["level"] - mean else -1.0
    edge = least if side > 0 else most
    clear = sparseness(edge["ties"] - 1, rows - 1)
    if deviation > 0:
        crowded = min((_ROOMY - abs(mean - edge["level"]) / deviation) / (_ROOMY - _CROWDED), 1.0)
        # Where many rows are zero, an edge just past it is only a refund.
        clear = max(clear, crowded * (1 - (zero.weight > 0) * sparseness(zero.empty, rows) * zero.weight))
    weight = clear * _clear_of(given, edge["level"], side)
    if weight > 0 and weight >= zero.weight:
        return Base(edge["level"], side, weight, edge["ties"], 0.0)
    return zero


@step
def _zero(payoffs: Record, given: Record, arm: Record) -> Base:
    side = math.copysign(1, given["good"])
    refunds = max(payoffs["refunds"], -side * arm["total"])  # saved state may not have kept them
    weight = _clear_of(given, 0.0, side)
    if weight > 0:
        weight *= max(1 - refunds / (_SIGNED * arm["size"] * abs(given["good"] + given["bad"]) / 2), 0.0)
    return Base(0.0, side, weight, payoffs["empty"], refunds)


@step
def _clear_of(given: Record, level: float, side: float) -> float:
    """1 if both types are well to this side of the level, and 0 if either is not on it."""
    good, bad = side * (given["good"] - level), side * (given["bad"] - level)
    return float(min(min(good, bad) / max(good, bad) / _NEAR_BASE, 1.0)) if min(good, bad) > 0 else 0.0
