"""One series' costs and allowed values, in the form that the general decider works with."""

import math
from typing import NamedTuple

from bide._jit import Record, inlined, step
from bide.revising.losses.errors import shortfall
from bide.revising.losses.limits import limits_of


class Prices(NamedTuple):
    """Costs are in units of the series' error cost, and lengths are in whole steps.

    Attributes:
        over: With `under`, NaN if the loss is squared.
        base: The value from which rungs are counted.
        rung: 0 if there is no ladder.
    """

    switch: float
    move: float
    over: float
    under: float
    lowest: float
    highest: float
    base: float
    rung: float
    lead: float
    review: float


@step
def prices_of(costs: Record, cost_ratio: float, floor: float, is_rate: bool) -> Prices:
    """Fill in each term that was not asked for with the value that changes nothing."""
    scale, rung, base = costs["error"], _given(costs["rung"], 0.0), _given(costs["lowest"], 0.0)
    limits = limits_of(costs)
    highest = min(limits.highest, max(1.0, limits.lowest)) if is_rate else limits.highest
    lowest = _given(costs["lowest"], floor if highest >= floor else -math.inf)
    if rung > 0 and highest < math.inf:
        highest = min(base + rung * math.floor((highest - base) / rung + 1e-9), highest)
    return Prices(
        switch=cost_ratio,
        move=_given(costs["move"], 0.0) / scale,
        over=costs["over"] / scale,
        under=costs["under"] / scale,
        lowest=lowest,
        highest=highest,
        base=base,
        rung=rung,
        lead=limits.lead,
        review=float(round(limits.review)),
    )


@inlined
def _given(value: float, otherwise: float) -> float:
    return value if value == value else otherwise


@inlined
def is_squared(prices: Prices) -> bool:
    return math.isnan(prices.over)


@step
def allowed(prices: Prices, value: float) -> float:
    """The nearest value that may be published."""
    if prices.rung > 0:
        rungs = (value - prices.base) / prices.rung + 0.5
        value = prices.base + prices.rung * (rungs - rungs % 1)
    return min(max(value, prices.lowest), prices.highest)


@inlined
def loss(prices: Prices, errors: Record, surplus: float, size: float, knot: int) -> tuple[float, int]:
    """A step's expected cost, up to a constant, at `surplus` above the forecast. See `shortfall`."""
    if is_squared(prices):
        return surplus * surplus, knot
    short, knot = shortfall(errors, surplus, size, knot)
    return prices.over * surplus + (prices.over + prices.under) * short, knot
