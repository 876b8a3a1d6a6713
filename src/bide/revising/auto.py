"""The automatic rule: seasons and scale from the training rows, and all else learnt as the rows come."""

import math
from dataclasses import dataclass

import numpy as np

from bide._checks import Floats, Ints, finite, readonly
from bide._errors import ModelError
from bide._jit import Record, kernel, record
from bide._threads import in_chunks
from bide.filtering.auto.glitches import without_glitches
from bide.filtering.auto.members import (
    FILTER,
    FIRST_READINGS,
    family,
    leading,
    learn,
    pass_time,
    rebase,
    variance,
)
from bide.filtering.auto.scale import to_scale
from bide.filtering.auto.search import find_seasons, seed_season
from bide.filtering.auto.seasons import SEASON, SLOTS, learn_season, weigh_seasons
from bide.filtering.series import Series
from bide.revising.bands.stepped import band_table
from bide.revising.lookahead import OUTLOOK, average, look_ahead
from bide.revising.rule import Decisions, State, decide

_TRACK = record(origin=(), floor=(), time=(), read_at=(), recent=(), glitch=())
_RECORDS = {"track": _TRACK, "filter": FILTER, "seasons": SEASON}

_HOLD_SHARE = 0.6  # a band revises sooner than the plan that it started from
_LONGEST_HOLD = 20.0
_MOST_PLANS = 500
_LOG_RANGE = 1.5  # within a smaller ratio, the two scales hardly differ
_LOG_MARGIN = 1.0  # in log likelihood


@dataclass(frozen=True)
class Auto:
    """The model that `bide.track` uses by default. None leaves a part to be chosen from the data.

    Attributes:
        trend: Whether the series has a damped trend.
        reversion: Whether it returns to a slowly moving mean.
        seasons: Up to three lengths in steps, such as `(48, 336)`; or `()` for none.
        log: Whether to model its logarithm. Costs are always on the plain scale.
    """

    trend: bool | None = None
    reversion: bool | None = None
    seasons: tuple[float, ...] | None = None
    log: bool | None = None

    def __post_init__(self) -> None:
        for name in ("trend", "reversion", "log"):
            if getattr(self, name) not in (None, True, False):
                raise ModelError(f"{name} must be True, False or None, but is {getattr(self, name)!r}.")
        if self.seasons is not None:
            lengths = np.unique(finite("A season's length", self.seasons))
            if len(lengths) > SLOTS or (lengths < 2).any():
                raise ModelError(
                    f"The seasons are {', '.join(f'{x:g}' for x in lengths)}. Give at most {SLOTS} lengths, "
                    "each of 2 steps or more."
                )
            object.__setattr__(self, "seasons", tuple(lengths.tolist()))

    @property
    def needs(self) -> int:
        return 1

    def start(self, series: Series, train: Ints) -> State:
        past, glitch = without_glitches(series.head(train))
        low, high = past.reduce(np.fmin, past.values), past.reduce(np.fmax, past.values)
        floor = past.reduce(np.fmin, np.where(past.values > 0, past.values, np.nan)) / 2
        state = (
            self._start(past, np.where(floor > 0, high, low), floor)
            if self.log
            else self._start(past, low, np.nan)
        )
        tried = np.flatnonzero((low > 0) & (high > _LOG_RANGE * low) & (self.log is None))
        if len(tried):
            part, plain = past.part(tried)[0], {name: array[tried] for name, array in state.items()}
            logged = self._start(part, high[tried], floor[tried], plain["seasons"].copy().view(SEASON))
            logged["table"] = plain["table"]
            better = self._misfit(logged, part) + _LOG_MARGIN < self._misfit(plain, part)
            for name in ("track", "seasons"):
                state[name][tried[better]] = logged[name][better]
        state["track"].view(_TRACK)["glitch"] = glitch[:, None]
        return state

    def _start(self, past: Series, origin: Floats, floor: Floats | float, seasons: Record = None) -> State:
        """The state before the first row, on one scale. Seasons are searched for unless they are given."""
        count = len(origin)
        track = np.zeros(count, _TRACK)
        track["origin"], track["floor"], track["time"], track["glitch"] = origin, floor, np.nan, np.nan
        scaled = np.empty(len(past.values))
        _to_scale(past.values, past.starts, track, scaled)
        past = past._replace(values=readonly(scaled))
        if seasons is None:
            seasons = find_seasons(past, readonly(past.lengths, np.int64), self.seasons)
        _seed(past.values, past.times, past.starts, seasons)
        sizes = 2 * seasons["knots"].sum(axis=1, keepdims=True)
        records = {"track": track, "filter": np.zeros(count, FILTER), "seasons": seasons}
        return {name: value.view(float).reshape(count, -1) for name, value in records.items()} | {
            "table": np.where(np.arange(sizes.max(initial=1)) < sizes, 0.0, np.nan),
            "held": np.full(count, np.nan),
        }

    def _misfit(self, state: State, past: Series) -> Floats:
        """Minus the log likelihood of the one-step forecasts, on the plain scale where the costs are."""
        forecast = self.run(
            {k: v.copy() for k, v in state.items()}, past, np.zeros(len(past.lengths))
        ).estimate
        squares = np.r_[np.nan, (past.values[1:] - forecast[:-1]) ** 2]
        squares[past.starts[:-1]] = np.nan
        with np.errstate(divide="ignore"):
            return 0.5 * past.lengths * np.log(past.reduce(np.add, np.nan_to_num(squares)))

    def run(self, state: State, series: Series, cost_ratio: Floats) -> Decisions:
        for name in (*_RECORDS, "table", "held"):
            state[name] = np.require(state[name], float, ["C", "W"])
        track, filters, seasons = (state[name].view(dtype) for name, dtype in _RECORDS.items())
        out = Decisions.empty(len(series.values))
        fixed = (
            series.values,
            series.times,
            series.starts,
            family(self.trend, self.reversion),
            band_table(),
            readonly(cost_ratio),
        )
        moving: tuple[Record, Record, Record, Floats, Floats] = (
            track,
            filters,
            seasons,
            state["table"],
            state["held"],
        )

        def work(a: int, b: int) -> None:
            scratch = np.empty(1, OUTLOOK), np.empty((_MOST_PLANS, 2))
            # A long series goes piece by piece, so that it shows progress and can be interrupted.
            longest = int(np.diff(series.starts[a : b + 1]).max(initial=0))
            in_chunks(
                lambda skip, stop: _run(*fixed, *moving, out, *scratch, a, b, skip, stop),
                longest,
                100_000,
                "Tracking",
                threads=1,
            )

        series.each(work, "Tracking", rows=25_000)
        return out

    def describe(self, state: State, index: int) -> str:
        track, f, seasons = (np.array(state[name][index]).view(dtype) for name, dtype in _RECORDS.items())
        text = leading(f["weight"][0])
        shown = (seasons["weight"] > 0.25) | (seasons["period"] > 0) & (seasons["doubt"] == 0)
        lengths = [f"{length:.4g}" for length in np.unique(seasons["period"][shown])]
        if lengths:
            text += f" with {'a season' if len(lengths) == 1 else 'seasons'} of {' and '.join(lengths)} steps"
        return text + (", on the log scale" if track["floor"][0] > 0 else "")


@kernel.without_allocation
def _to_scale(y: Floats, starts: Ints, tracks: Record, out: Floats) -> None:
    for i in range(len(tracks)):
        for t in range(starts[i], starts[i + 1]):
            out[t] = to_scale(y[t], tracks[i]["origin"], tracks[i]["floor"]) if y[t] == y[t] else y[t]


@kernel.without_allocation
def _seed(y: Floats, times: Floats, starts: Ints, seasons: Record) -> None:
    for i in range(len(seasons)):
        for slot in range(SLOTS):
            seed_season(seasons[i, slot], y[starts[i] : starts[i + 1]], times[starts[i] : starts[i + 1]])


@kernel.without_allocation
def _run(
    y: Floats,
    times: Floats,
    starts: Ints,
    families: Record,
    bands: Floats,
    cost_ratio: Floats,
    tracks: Record,
    filters: Record,
    all_seasons: Record,
    tables: Floats,
    held: Floats,
    out: Decisions,
    outlooks: Record,
    plans: Floats,
    a: int,
    b: int,
    skip: int,
    stop: int,
) -> None:
    estimates, errors, widths, helds, revised = out
    members, outlook = families[0], outlooks[0]
    for i in range(a, b):
        track, f, seasons, table = tracks[i, 0], filters[i, 0], all_seasons[i], tables[i]
        count = 0
        while count < SLOTS and seasons[count]["period"] > 0:
            count += 1
        average(f, members, outlook)
        for t in range(starts[i] + skip, min(starts[i] + stop, starts[i + 1])):
            now = times[t]
            if f["readings"] > 0:
                pass_time(f, members, np.rint(now) - np.rint(track["time"]))
            track["time"] = now
            # The filter cannot yet tell an outlier in its first rows, so there it takes training's word.
            if y[t] == y[t] and not (y[t] == track["glitch"] and f["readings"] <= FIRST_READINGS):
                track["origin"] = track["origin"] if track["origin"] == track["origin"] else y[t]
                z = to_scale(y[t], track["origin"], track["floor"])
                if f["readings"] == 0:
                    track["read_at"], track["recent"] = now, z
                season = 0.0
                for s in range(count):
                    learn_season(seasons[s], table, now, now - track["read_at"], z)
                # What the drift explains is no news, or a table that slopes would pass for a season.
                drift, moved = outlook["b"] * min(now - track["read_at"], 1.0), z - track["recent"]
                track["recent"] += min(max(drift, min(moved, 0.0)), max(moved, 0.0))
                news, gain = z - track["recent"], outlook["gain"]
                track["read_at"], track["recent"] = now, track["recent"] + gain * news
                for s in range(count):
                    season += seasons[s]["weight"] * seasons[s]["value"]
                taken = weigh_seasons(seasons, count, news, gain, variance(f))
                learn(f, members, z - season)
                rebase(f, taken)
            average(f, members, outlook)
            estimate = y[t]  # a first row that was a glitch is still all there is to publish
            width = error = 0.0 * y[t]
            if f["readings"] > 0:
                estimate, low, high = look_ahead(
                    outlook, members, seasons, count, table, track, f["readings"], bands, cost_ratio[i], plans
                )
                f["hold"] += max(0.05, 1 / f["readings"]) * (
                    min(outlook["steps"] * _HOLD_SHARE, _LONGEST_HOLD) - f["hold"]
                )
                width = estimate - low if held[i] < estimate else high - estimate
                slope = max(estimate, track["floor"]) if track["floor"] > 0 else 1.0
                error = slope * math.sqrt(outlook["gain"] * outlook["variance"])
            held[i], revised[t] = decide(held[i], estimate, width)
            estimates[t], errors[t], widths[t], helds[t] = estimate, error, width, held[i]
