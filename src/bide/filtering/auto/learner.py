"""The automatic model: seasons and scale from the training rows, and all else learnt as the rows come."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bide._checks import Bools, Floats, Ints, finite, readonly
from bide._errors import ModelError
from bide._fields import Fields, fields_of, packed, unpacked
from bide._jit import Record, kernel
from bide.filtering.auto.family import NAMES, family, leading, to_scale
from bide.filtering.auto.outliers import take_out_shift, without_glitches
from bide.filtering.auto.search import find_seasons, seed_season
from bide.filtering.auto.seasons import SLOTS
from bide.filtering.auto.steps import STATE, context, forecast, learn_row, look_out, note_hold
from bide.filtering.learner import Known, Learner, Memory, Row, Steps, floored
from bide.filtering.series import Series, ranges

_MEMBER = "learner.members."
# Older state lacks these, and learns them from here on.
_ADDED = (
    "learner.skew",
    "learner.demand",
    "learner.calendar",
    "learner.track.signed",
    *(f"learner.filter.{name}" for name in ("repeated", "pairs", "sparseness", "lump")),
)
_QUANTITIES = {"m": "level", "b": "drift", "c": "passing", "d": "passing_lag"} | {
    name: name for name in ("seen", "score", "weight", "aim", "scatter")
}

_LOG_RANGE = 1.5  # within a smaller ratio, the two scales hardly differ
_LOG_MARGIN = 1.0  # in log likelihood


# The automatic model's memory as named fields, which outlive any layout and any one family of members.


def _members_mean(fields: Fields, name: str, chosen: Bools) -> Floats | float:
    """A file may hold several families, if some of its groups were absent from a later run."""
    if (quantity := name.rpartition(".")[2]) == "weight":
        return 0.0
    saved = [each.removesuffix("weight") for each in fields if each.startswith(_MEMBER) and "weight" in each]
    weights, values = (
        np.nan_to_num([fields[member + part][chosen] for member in saved]) for part in ("weight", quantity)
    )
    return np.average(values, 0, weights + 1e-300)


def _views(states: Record) -> Fields:
    views = fields_of(states["track"], "learner.track") | fields_of(states["filter"], "learner.filter")
    views |= fields_of(states["skew"], "learner.skew") | fields_of(states["demand"], "learner.demand")
    views |= fields_of(states["calendar"], "learner.calendar")
    for letter, word in _QUANTITIES.items():
        columns = views.pop(f"learner.filter.{letter}").T
        views |= {f"{_MEMBER}{name}.{word}": column for name, column in zip(NAMES, columns, strict=True)}
    for slot in range(SLOTS):
        views |= fields_of(states["seasons"][:, slot], f"learner.seasons.{slot}")
        del views[f"learner.seasons.{slot}.offset"]
    return views


def _knots(states: Record) -> Iterator[tuple[str, Ints, Record]]:
    """For each season's values and counts: its name, how many knots each series has, and their places."""
    for slot, season in enumerate(states["seasons"].T):
        knots = season["knots"].astype(np.int64)
        knot, _ = ranges(np.zeros_like(knots), knots)
        series = np.repeat(np.arange(len(knots)), knots)
        first = season["offset"].astype(np.int64)[series] + 2 * knot
        yield f"learner.seasons.{slot}.values", knots, (series, first)
        yield f"learner.seasons.{slot}.counts", knots, (series, first + 1)


@dataclass(frozen=True)
class Auto(Learner):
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

    dtype = STATE
    steps = Steps(learn_row, forecast, context, note_hold)
    rows_at_once = 25_000
    needs = 1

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
    def constants(self) -> Record:
        return family(self.trend, self.reversion)

    def start(self, series: Series, train: Ints) -> Memory:
        past, glitch = without_glitches(series.head(train))
        low, high = past.reduce(np.fmin, past.values), past.reduce(np.fmax, past.values)
        floor = past.reduce(np.fmin, np.where(past.values > 0, past.values, np.nan)) / 2
        if self.log:
            states = self._start(past, np.where(floor > 0, high, low), floor)
        else:
            states = self._start(past, low, np.nan)
        tried = np.flatnonzero((low > 0) & (high > _LOG_RANGE * low) & (self.log is None))
        if len(tried):
            part, plain = past.part(tried)[0], states[tried]
            logged = self._start(part, high[tried], floor[tried], plain["seasons"])
            better = self._misfit(logged, part) + _LOG_MARGIN < self._misfit(plain, part)
            states[tried[better]] = logged[better]
        states["track"]["glitch"] = glitch
        states["track"]["signed"] = low < 0
        states["calendar"]["days"] = np.nan_to_num(series.step_days).round(6)
        return _with_tables(states)

    def set_clock(self, memory: Memory, origin: Floats, step: Floats) -> None:
        calendar = memory.states["calendar"]
        calendar["origin"] = np.floor(origin / step * calendar["days"] + 1e-6)

    def _start(self, past: Series, origin: Floats, floor: Floats | float, seasons: Record = None) -> Record:
        """The states before the first row, on one scale. Seasons are searched for unless they are given."""
        states = np.zeros(len(origin), STATE)
        track = states["track"]
        track["origin"], track["floor"] = origin, floor
        track["time"] = track["glitch"] = np.nan
        scaled = np.empty(len(past.values))
        _to_scale(past.values, past.starts, states, scaled)
        past = past._replace(values=readonly(scaled))
        if seasons is None:
            seasons = find_seasons(past, self.seasons)
        states["seasons"] = seasons
        _seed(scaled, past.times, past.starts, states)
        return states

    def _misfit(self, states: Record, past: Series) -> Floats:
        """Minus the log likelihood of the one-step forecasts, on the plain scale where the costs are."""
        memory, squares = _with_tables(states.copy()), np.zeros(len(past.values))
        rows = past.values, past.times, past.starts
        past.each(lambda a, b: _misses(*rows, memory, self.constants, squares, a, b), "Fitting", 25_000)
        with np.errstate(divide="ignore"):
            return 0.5 * past.lengths * np.log(past.reduce(np.add, np.nan_to_num(squares)))

    def fitted(self, state: Record, step: float) -> "Auto":
        periods = _periods(state["seasons"])
        return replace(self, seasons=tuple(periods[periods > 0]), log=bool(state["track"]["floor"] > 0))

    def describe(self, memory: Memory) -> list[str]:
        states = memory.states
        texts, periods = leading(states["filter"]["weight"]), _periods(states["seasons"])
        for i in np.flatnonzero(periods.any(axis=1)):
            lengths = [f"{length:.4g}" for length in sorted(set(periods[i].tolist()) - {0.0})]
            kind = "a season" if len(lengths) == 1 else "seasons"
            texts[i] += f" with {kind} of {' and '.join(lengths)} steps"
        for i in np.flatnonzero(states["track"]["floor"] > 0):
            texts[i] += ", on the log scale"
        return texts

    def set_aside(self, states: Record) -> Bools:
        return (states["filter"]["pending"] != 0) & (states["outlook"]["jump"] == states["filter"]["pending"])

    def save(self, memory: Memory) -> Fields:
        fields = _views(memory.states)
        for name, knots, places in _knots(memory.states):
            fields[name] = packed(memory.tables[places], knots)
        return fields

    def restore(self, fields: Fields, count: int) -> Memory:
        """A member that the fields lack starts from the weighted mean of those that they have."""
        states = np.zeros(count, STATE)
        for name, view in _views(states).items():
            view[:] = given = fields.get(name, np.full(1, np.nan))
            if not (name.startswith((_MEMBER, *_ADDED)) and np.isnan(given).any()):
                continue
            lacking = np.isnan(view)
            view[lacking] = _members_mean(fields, name, lacking) if name.startswith(_MEMBER) else 0.0
        f = states["filter"]
        np.maximum(f["pairs"], f["lasted"], out=f["pairs"])
        weight = f["weight"]
        total = weight.sum(axis=1, keepdims=True)
        np.divide(weight, total, out=weight, where=(total > 0) & (total < 1 - 1e-9))  # some members have gone
        states["seasons"]["offset"][:, 1:] = 2 * states["seasons"]["knots"].cumsum(axis=1)[:, :-1]
        memory = _with_tables(states)
        for name, _, places in _knots(states):
            memory.tables[places] = unpacked(fields[name])
        _average(states, self.constants)
        return memory


def _periods(seasons: Record) -> Floats:
    """The length of each season that is in use, or else 0."""
    return np.where((seasons["weight"] > 0.25) | (seasons["doubt"] == 0), seasons["period"], 0.0)


def _with_tables(states: Record) -> Memory:
    knots = int(states["seasons"]["knots"].sum(axis=1).max(initial=0))
    return Memory(states, np.zeros((len(states), 2 * knots)))


@kernel.without_allocation
def _to_scale(y: Floats, starts: Ints, states: Record, out: Floats) -> None:
    for i in range(len(states)):
        track = states[i]["track"]
        for t in range(starts[i], starts[i + 1]):
            out[t] = to_scale(y[t], track["origin"], track["floor"]) if y[t] == y[t] else y[t]


@kernel.without_allocation
def _seed(y: Floats, times: Floats, starts: Ints, states: Record) -> None:
    for i in range(len(states)):
        rows, track, unsettled = slice(starts[i], starts[i + 1]), states[i]["track"], 0.0
        for season in states[i]["seasons"]:
            unsettled = max(unsettled, 2 * season["period"] * (season["bar"] == 0))
        track["shift"], track["shift_at"] = take_out_shift(y[rows], times[rows], unsettled)
        for slot in range(SLOTS):
            seed_season(states[i]["seasons"][slot], y[rows], times[rows])


@kernel.without_allocation
def _average(states: Record, members: Record) -> None:
    for i in range(len(states)):
        look_out(states[i], members[0])


@kernel.without_allocation
def _misses(
    y: Floats, times: Floats, starts: Ints, memory: Memory, members: Record, squares: Floats, a: int, b: int
) -> None:
    for i in range(a, b):
        known = Known(memory.states[i], memory.tables[i], members)
        for t in range(starts[i], starts[i + 1] - 1):
            belief = floored(learn_row(known, Row(y[t], times[t], 1.0)), -np.inf)
            stretch = forecast(known, belief, 0.0)
            squares[t + 1] = (y[t + 1] - (stretch.mean if stretch.steps else belief.level)) ** 2
            note_hold(known, 1.0)
