"""What each series stands to lose at a review, in money, so that series can be compared and added up.

The loop gives a target and the edges of the values worth keeping. What it costs to hold some other value,
and how fast that cost builds up, follow from the series' costs and from how its target has been moving.

A value that is published under a shared cost has to last until that cost is next paid. Charged its share, a
series aims at the mean of its forecasts over about that long, and its band shows how much of its movement
lasts. The shares go by what each series' moves cost, so that all plan for much the same time.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record, kernel, record
from bide.filtering.series import Series
from bide.revising.bands.stepped import stepped_width
from bide.revising.run import Costs

_WIDEST = 0.95  # of the switch cost. An edge nearer to it says only that the drift is large.
_CELLS = 4096  # so that few hold the end of a line

PACE = record("time", "target", "count", "move", "loss")
"""A series' last row, and running means of its target's squared move a step and of its lopsided loss."""

_MEMORY = 50.0  # rows in those means, which gives a variance to a fifth and still follows a change
_LEAST_DRIFT = 1e-6  # of the regret, so that a target that has never moved still has a finite rank

OWN = "own switch cost"
CHARGED = "switch cost with share"


# The stepped band for many series at once. Of a switch cost, a drift and an edge, any two give the third.


def edge_at(cost: Floats) -> Floats:
    """The squared half-width at a switch cost, both in units of the drift."""
    return cost * _curves().edge_share.at(cost + 1e-300)


def cost_at(edge: Floats) -> Floats:
    """The inverse of `edge_at`."""
    return edge * _curves().cost_multiple.at(edge + 1e-300)


def drift_for(edge: Floats, cost: Floats) -> Floats:
    """That of the random walk whose band has this edge at this cost, or NaN if they do not show it."""
    known = (edge > 0) & (edge < _WIDEST * cost)
    ratio = np.divide(cost, edge, out=np.full(len(edge), np.nan), where=known)
    return cost / _curves().cost.at(ratio)


class _LogLine(NamedTuple):
    """Straight lines between points, on log scales, and level beyond the ends.

    `np.interp` would spend most of a review on its searches. Here `first` has the line in force at the start
    of each of many even cells.
    """

    x: Floats
    y: Floats
    slope: Floats
    first: Ints

    @classmethod
    def through(cls, x: Floats, y: Floats) -> "_LogLine":
        cells = np.linspace(x[0], x[-1], _CELLS + 1)
        return cls(x, y, np.diff(y) / np.diff(x), np.searchsorted(x[1:-1], cells))

    def at(self, points: Floats) -> Floats:
        logs = np.log(np.atleast_1d(points))
        _interpolate(self, logs)
        return np.exp(logs).reshape(np.shape(points))


@kernel.without_allocation
def _interpolate(curve: _LogLine, points: Floats) -> None:
    x, density = curve.x, _CELLS / (curve.x[-1] - curve.x[0])
    for i in range(len(points)):
        if points[i] == points[i]:
            point = min(max(points[i], x[0]), x[-1])
            line = curve.first[int((point - x[0]) * density)]
            while point > x[line + 1]:
                line += 1
            points[i] = curve.y[line] + curve.slope[line] * (point - x[line])


class _Curves(NamedTuple):
    edge_share: _LogLine  # edge over cost, by cost
    cost_multiple: _LogLine  # cost over edge, by edge
    cost: _LogLine  # by cost over edge


@cache
def _curves() -> _Curves:
    """Below the first switch cost, it and its edge are all but equal."""
    costs = np.arange(-5.0, 60.0, 0.25)
    edges = np.r_[costs[0], 2 * np.log(stepped_width(np.exp(costs[1:])))]
    return _Curves(
        _LogLine.through(costs, edges - costs),
        _LogLine.through(edges, costs - edges),
        _LogLine.through(costs - edges, costs),
    )


class Stakes(NamedTuple):
    """One entry for each series at a review. Costs of error are for the time until the next review.

    Attributes:
        regret: What the value in force costs, above what the target would.
        edge: The regret at which the series, on its own, is worth revising.
        drift: The regret that is expected to build up between two reviews.
        switch: The series' own cost of a revision.
        due: Whether the series, on its own, would be revised.
        barred: Whether the value in force is not allowed.
    """

    regret: Floats
    edge: Floats
    drift: Floats
    switch: Floats
    due: Bools
    barred: Bools


class Loss(NamedTuple):
    """The cost of being off target until the next review: squared, or lopsided where `over` is a number.

    Attributes:
        mean_loss: The target's own lopsided loss a step, over the sum of the two costs.
    """

    error: Floats
    over: Floats
    under: Floats
    mean_loss: Floats

    def at(self, offset: Floats) -> Floats:
        """For a value so far above the target. Lopsided costs take the readings' errors as logistic."""
        if np.isnan(self.over).all():
            return self.error * offset**2
        both = self.over + self.under
        p = np.clip(self.under / both, 1e-12, 1 - 1e-12)
        entropy = -p * np.log(p) - (1 - p) * np.log1p(-p)
        scale = np.fmax(self.mean_loss / entropy, 1e-9 * abs(offset) + 1e-300)
        smoothed = scale * np.logaddexp(np.log1p(-p), np.log(p) + offset / scale)
        return np.maximum(both * (smoothed - p * offset), 0.0)


class Position(NamedTuple):
    """Where each value in force stands, in the data's units.

    Attributes:
        offset: How far it is above the target.
        below: With `above`, how far the loop's edges are from the target.
        move: The variance of the target's move between two reviews.
    """

    offset: Floats
    below: Floats
    above: Floats
    move: Floats
    barred: Bools

    def stakes(self, loss: Loss, switch: Floats, charged: Floats | None) -> Stakes:
        """`charged` is the switch cost that the loop planned for, if that was more than each series' own."""
        offset, below, above, move, barred = self
        regret, step = loss.at(offset), np.sqrt(move)
        low, high = loss.at(-np.minimum(below, 1e100)), loss.at(np.minimum(above, 1e100))
        edge = np.where(offset < 0, low, high)
        drift = np.fmax((loss.at(step) + loss.at(-step)) / 2, _LEAST_DRIFT * regret + 1e-100)
        # The model knows which moves will last, and the width of its band shows that.
        lasting = drift_for((np.sqrt(low) + np.sqrt(high)) ** 2 / 4, switch if charged is None else charged)
        drift = np.where(lasting > 0, lasting, drift)
        if charged is None:
            return Stakes(regret, edge, drift, switch, (offset < -below) | (offset > above), barred)
        edge = drift * edge_at(switch / drift)
        return Stakes(regret, edge, drift, switch, regret > edge, barred)


def blank_paces(count: int) -> Record:
    return np.full(count, np.nan, PACE)


def learn_paces(paces: Record, series: Series, targets: Floats, runs: Record, stops: Ints) -> None:
    """Move `paces` on in place, over each series' rows before its stop that are later than those seen."""
    rows = readonly(series.times), readonly(series.outcomes), readonly(targets)
    _learn(paces, series.starts, readonly(stops, np.int64), rows, runs)


@kernel.without_allocation
def _learn(paces: Record, starts: Ints, stops: Ints, rows: tuple[Floats, ...], runs: Record) -> None:
    times, readings, targets = rows
    for i in range(len(paces)):
        pace, costs, first = paces[i], runs[i]["costs"], stops[i]
        while first > starts[i] and not times[first - 1] <= pace["time"]:
            first -= 1
        for t in range(first, stops[i]):
            if math.isnan(pace["count"]) and targets[t] == targets[t]:
                pace["count"] = pace["move"] = pace["loss"] = 0.0
                pace["time"], pace["target"] = times[t], targets[t]
            elif times[t] > pace["time"] and targets[t] == targets[t]:
                pace["count"] = min(pace["count"] + 1, _MEMORY)
                move = (
                    (targets[t] - pace["target"]) ** 2 * runs[i]["clock"]["step"] / (times[t] - pace["time"])
                )
                pace["move"] += (move - pace["move"]) / pace["count"]
                short = readings[t] - pace["target"]
                loss = short * (costs["under"] / (costs["over"] + costs["under"]) - (short < 0))
                if loss == loss:
                    pace["loss"] += (loss - pace["loss"]) / pace["count"]
                pace["time"], pace["target"] = times[t], targets[t]


def moves_of(series: Series, rows: Ints, costs: Costs) -> Floats:
    """The mean squared change between readings in each series' first `rows`, or NaN if there is none.

    Under relative costs, that is over the mean squared reading.
    """
    moves = np.empty(len(rows))
    _mean_moves(readonly(series.shares), series.starts, readonly(rows, np.int64), bool(costs.relative), moves)
    return moves


@kernel.without_allocation
def _mean_moves(values: Floats, starts: Ints, rows: Ints, relative: bool, moves: Floats) -> None:
    for i in range(len(rows)):
        squares = sizes = 0.0
        last = math.nan
        for value in values[starts[i] : starts[i] + rows[i]]:
            if value == value:
                if last == last:
                    squares += (value - last) ** 2
                    sizes += (value**2 + last**2) / 2 if relative else 1.0
                last = value
        moves[i] = squares / sizes if sizes > 0 else math.nan


def shares_of(shared_cost: float, moves: Floats, costs: Costs) -> Floats:
    """`costs` has a number or an array for each. A series with no move yet has the median share."""
    lopsided = costs.over * costs.under / (costs.over + costs.under) * np.sqrt(moves)
    weights = np.where(np.isnan(costs.over), costs.error_cost * moves, lopsided)
    if not (weights > 0).any():
        return np.full(len(moves), shared_cost / len(moves))
    weights = np.where(np.isnan(weights), np.nanmedian(weights), weights)
    return shared_cost * weights / weights.sum()


def charged(series: Series, costs: Costs, shares: Floats) -> tuple[Series, Costs]:
    """The series and the costs to run the loop on: each switch cost has its series' share added."""
    own = costs.switch_cost
    if isinstance(own, str):
        by_row, cost = series.columns[own], CHARGED
    else:  # the loop is quicker with one cost a series
        by_row = np.repeat(own, series.lengths) if np.ndim(own) else np.broadcast_to(own, len(series.times))
        cost = own + shares
    columns = {**series.columns, OWN: by_row, CHARGED: by_row + np.repeat(shares, series.lengths)}
    return series._replace(columns=columns), replace(costs, switch_cost=cost)
