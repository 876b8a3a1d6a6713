"""What each switch cost buys on a history: fewer revisions, and more error."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from bide._checks import Floats, Ints
from bide._fields import Fields
from bide.filtering.series import Series
from bide.jobs.track.job import TRACK
from bide.jobs.track.plan import plan_for
from bide.options.series import TrackSpec
from bide.prepare.panel import Panel

_MOST_POINTS = 30  # ten powers of ten
_MOST_ROWS = 40_000  # replayed for each point; a larger table is sampled


@dataclass(frozen=True)
class Point:
    """A replay at one switch cost. `revisions` are for one series, on average."""

    cost: float
    revisions: float
    error: float

    @property
    def options(self) -> dict[str, Any]:
        """What picking it changes."""
        return {"switch_cost": f"{self.cost:.12g}", "revisions": None}


@dataclass(frozen=True)
class Curve:
    """`points` are in order of cost. Revisions go across, and error up."""

    points: list[Point]
    x_label: str
    y_label: str
    caption: str


def curve_of(spec: TrackSpec, panel: Panel) -> Curve:
    """From a cost that holds back few revisions up to one that holds back all. The spec's own has no part."""
    replay = _Replay(spec, _sample(spec, panel))
    points: list[Point] = []
    for cost in islice(_round_costs(replay.small_saving()), _MOST_POINTS):
        point = replay.point(cost)
        if not np.isfinite(point.error):
            break
        if points and (point.revisions, point.error) == (points[-1].revisions, points[-1].error):
            continue
        points.append(point)
        if not point.revisions:
            break
    groups, sampled = panel.groups, replay.panel.groups
    whose = "this history" if sampled == groups else f"{sampled:,} of the {groups:,} series"
    return Curve(
        points,
        "Revisions" if groups == 1 else "Revisions a series",
        f"Typical error in {panel.what[0]}" if spec.over is None else "Cost of the average error",
        f"Each point replays {whose} at one cost of a revision. An error is the gap between a reading and "
        "the value in force when it came.",
    )


def _round_costs(least: float) -> Iterator[float]:
    """1, 2, 5, 10 and so on, from the power of ten at or below `least`."""
    return (float(f"{digit}e{power}") for power in count(int(np.floor(np.log10(least)))) for digit in "125")


def _sample(spec: TrackSpec, panel: Panel) -> Panel:
    """Series from across the table. Those that are decided together cannot be sampled."""
    every = 1 if spec.tied else -(-int(panel.starts[-1]) // _MOST_ROWS)
    return panel.part(np.arange(0, panel.groups, every)) if every > 1 else panel


class _Replay:
    """Some series, at any switch cost."""

    def __init__(self, spec: TrackSpec, panel: Panel) -> None:
        self.spec, self.panel, self.costs = spec, panel, plan_for(spec, panel).costs
        self.deciders = _decided_at(panel.series, self.costs.at(panel.series, panel.last_rows).lead)

    def small_saving(self) -> float:
        """A cost that three in four free revisions would have been worth paying."""
        path = self._path(0.0)
        savings = path["saving"][path["revised"] & (path["saving"] > 0) & np.isfinite(path["saving"])]
        return float(np.quantile(savings, 0.25)) if len(savings) else 1.0

    def point(self, cost: float) -> Point:
        path, rows, lopsided = self._path(cost), self.deciders, self.spec.over is not None
        above = np.where(rows < 0, np.nan, path["held"][rows] - self.panel.series.shares)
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
