"""What each switch cost buys on a history: fewer revisions, and more error."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide._text import number
from bide.filtering.series import Series, spacing
from bide.jobs.track.job import TRACK
from bide.jobs.track.plan import plan_for
from bide.options.series import TrackSpec
from bide.prepare.panel import Panel
from bide.revising.losses.limits import whole_steps

_MOST_POINTS = 30  # ten powers of ten
_MOST_ROWS = 40_000  # replayed for each point; a larger table is sampled
_CLOSEST = 7  # percent of the plot, within which one point would cover another


class Point(NamedTuple):
    """A replay at one switch cost. `revisions` are for one series, on average."""

    cost: float
    revisions: float
    error: float


class Curve:
    """From a cost that holds back few revisions up to one that holds back all. The spec's own has no part.

    Revisions go across, and error up. Points are kept as they are found, so `trace` may be cut short.
    """

    def __init__(self, spec: TrackSpec, panel: Panel) -> None:
        self._replay, self.points = _AtAnyCost(spec, _sample(spec, panel)), list[Point]()
        groups, sampled = panel.groups, self._replay.panel.groups
        self.whose = "this history" if sampled == groups else f"{sampled:,} of the {groups:,} series"
        self.x_label = "Revisions" if groups == 1 else "Revisions a series"
        self.y_label = (
            f"Typical error in {panel.what[0]}" if spec.over is None else "Cost of the average error"
        )

    def trace(self) -> None:
        points: list[Point] = []
        for cost in islice(_round_costs(self._replay.small_saving), _MOST_POINTS):
            point = self._replay.point(cost)
            if np.isfinite(point.error) and not (points and point[1:] == points[-1][1:]):
                points.append(point)
            if not (point.revisions and np.isfinite(point.error)):
                break
        self.points = points

    def described(self, point: Point) -> str:
        return (
            f"{self.x_label}: {number(point.revisions, 3)}. {self.y_label}: {number(point.error, 3)}. "
            f"That implies a revision costs {number(point.cost)}."
        )

    def placed(
        self,
    ) -> tuple[list[tuple[float, str]], list[tuple[float, str]], list[tuple[float, float, Point]]]:
        """The ticks across, those up, and the points that do not cover each other, in percent."""
        _, revisions, errors = zip(*self.points, strict=True)
        steps = (1, 2, 5) if max(revisions) <= 100 else (1, 3) if max(revisions) <= 3000 else (1,)
        across = [0.0, *(float(step * 10**power) for power in range(12) for step in steps)]
        across = across[: max(bisect_left(across, max(revisions)), 1) + 1]
        up = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(min(errors), max(errors))

        def x(count: float) -> float:  # by ratios, since the points with few revisions differ most
            return 100 * math.log1p(count) / math.log1p(across[-1])

        def y(error: float) -> float:
            return float(100 * (error - up[0]) / (up[-1] - up[0]))

        points: list[tuple[float, float, Point]] = []
        for point in reversed(self.points):
            place = x(point.revisions), y(point.error)
            if all(
                abs(place[0] - one) > _CLOSEST or abs(place[1] - other) > 2 * _CLOSEST
                for one, other, _ in points
            ):
                points.append((*place, point))
        return [(x(t), number(t)) for t in across], [(y(t), number(t)) for t in up], points


def _round_costs(least: float) -> Iterator[float]:
    """1, 2, 5, 10 and so on, from the power of ten at or below `least`."""
    return (float(f"{digit}e{power}") for power in count(int(np.floor(np.log10(least)))) for digit in "125")


def _sample(spec: TrackSpec, panel: Panel) -> Panel:
    """Series from across the table. Those that are decided together cannot be sampled."""
    every = 1 if spec.tied else -(-int(panel.starts[-1]) // _MOST_ROWS)
    return panel.part(np.arange(0, panel.groups, every)) if every > 1 else panel


class _AtAnyCost:
    """Some series, at any switch cost."""

    def __init__(self, spec: TrackSpec, panel: Panel) -> None:
        self.spec, self.panel, self.costs = spec, panel, plan_for(spec, panel).costs
        leads = np.nan_to_num(self.costs.at(panel.series, panel.last_rows).lead)
        step = spacing(panel.series.times, panel.starts, panel.series.lengths)
        leads = whole_steps(leads / step) * step
        self.deciders = _decided_at(panel.series, leads + panel.cover * (1 - 1e-6))
        self.point = cache(self._point)

    @cached_property
    def small_saving(self) -> float:
        """A cost that three in four free revisions would have been worth paying."""
        path = self._path(0.0)
        savings = path["saving"][path["revised"] & (path["saving"] > 0) & np.isfinite(path["saving"])]
        return float(np.quantile(savings, 0.25)) if len(savings) else 1.0

    def _point(self, cost: float) -> Point:
        path, rows, lopsided = self._path(cost), self.deciders, self.spec.over is not None
        above = np.where(rows < 0, np.nan, path["held"][rows] - self.panel.series.outcomes)
        costs = self.costs.at(self.panel.series, rows)
        loss = np.maximum(costs.over * above, -costs.under * above) if lopsided else above**2
        mean = float(met.mean()) if len(met := loss[~np.isnan(loss)]) else np.nan
        return Point(cost, int(path["revised"].sum()) / self.panel.groups, mean if lopsided else mean**0.5)

    def _path(self, cost: float) -> Fields:
        return TRACK.decide(self.spec.changed(switch_cost=cost, revisions=None), self.panel).path


def _decided_at(series: Series, leads: Any) -> Ints:
    """For each reading, the row whose decision it meets, as in a backtest; -1 for a series' first."""
    rows, leads = np.arange(len(series.times)), np.broadcast_to(leads, len(series.lengths))
    for i in np.flatnonzero(leads > 0):
        first, stop = series.starts[i : i + 2]
        times: Floats = series.times[first:stop]
        rows[first:stop] = first + np.maximum(np.searchsorted(times, times - leads[i] * (1 + 1e-9)), 1)
    rows[series.starts[:-1]] = 0
    return rows - 1
