"""Hold or revise, one reading at a time."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import counts, finite, readings, readonly
from bide._errors import DataError, ModelError
from bide.filtering.learner import Belief, Learner, floored
from bide.filtering.level.model import LevelLearner, LocalLevel, observe, spread
from bide.filtering.rate import SuccessRate
from bide.filtering.series import Series
from bide.jobs.python import keywords_in_errors
from bide.jobs.track.plan import costs_of, is_test, rule_of
from bide.options.amounts import is_percentage, is_relative
from bide.options.series import SeriesSpec
from bide.revising.bands.stepped import band_table
from bide.revising.bands.ztest import ZTest, equivalent_test
from bide.revising.decider import settle
from bide.revising.loop import Decisions, Rule, State
from bide.revising.losses.limits import LIMITS
from bide.revising.losses.squared import Squared, band, worth
from bide.revising.run import begin, to_steps
from bide.revising.vector import VectorRun
from bide.tables.quantities import Duration

_INFINITY = math.inf
_TERMS = ("over", "under", "move_cost", "min", "max", "step", "lead", "review")


@dataclass(slots=True)
class Decision:
    """One row of `Decisions`, and the value that was in force before it."""

    estimate: Any
    standard_error: Any
    half_width: Any
    held: Any
    revised: Any
    keep_low: Any
    keep_high: Any
    saving: Any
    level: Any
    previous: Any
    _is_test: bool = field(default=True, repr=False)

    @property
    def test(self) -> ZTest:
        """The z-test that this decision amounts to."""
        return equivalent_test(self, self.previous, self._is_test)


class _Sized(NamedTuple):
    """What a level's decisions share until its variance or its floor changes."""

    standard_error: float
    band: float
    floor: float
    ratio: float
    error_cost: float


class _LevelDecision(Decision):
    """Works out the rest when it is read, since most updates never ask."""

    __slots__ = ("_sized",)
    __init__ = object.__init__  # a constructor in Python would take half as long as the rest of an update
    _sized: _Sized

    _is_test = True
    level = property(lambda self: self.estimate)
    standard_error = property(lambda self: self._sized.standard_error)
    keep_low = property(lambda self: max(self.estimate - self._sized.band, self._sized.floor))
    keep_high = property(lambda self: self.estimate + self._sized.band)

    @property
    def saving(self) -> float:  # type: ignore[override]
        sized, gap = self._sized, self.estimate - self.previous
        if self.previous < sized.floor:
            return math.nan
        return worth(gap * gap, sized.band, sized.ratio) * sized.error_cost

    def __reduce__(self) -> tuple[Any, ...]:
        return Decision, astuple(self)

    def __repr__(self) -> str:
        return repr(Decision(*astuple(self)))


class Tracker:
    """Decides each reading as it comes, exactly as `bide.track` would. Its memory never grows.

    To stream with a model that has to be fitted, run `bide.track` on the history and call its `.tracker()`.

    Args:
        model: A `LocalLevel`, a `StateSpace` or a `SuccessRate`.
        switch_cost: Of one revision.
        error_cost: Of a squared unit of error for one period, or as in "100@0.1" or "100@10%". For a
            `StateSpace`, it may be a matrix.
        period: The usual time between readings, in the model's unit of time. `track` finds that from the
            times, but a stream must be told.
        current: The value now in force. By default the first estimate is published free of charge.
        over: With `under`, in place of `error_cost`: of one unit above or below the reading for one period.
        move_cost: Of each unit moved, on top of `switch_cost`.
        min: With `max` and `step`, the values allowed: `min`, or else 0, plus whole steps.
        lead: How long a revision takes to come into force, in the model's unit of time.
        review: The time between decisions, in the same unit. A `StateSpace` takes none of these eight.
        integrated: For a `StateSpace`: each reading is the increment dY since the one before, and the first
            is one `period` long.
    """

    _clock: Callable[[Any], float] | None = None  # from a date to a number, if the history had dates

    def __new__(cls, model: Any = None, *costs: Any, **keywords: Any) -> "Tracker":
        if cls is not Tracker or hasattr(model, "riccati"):
            return object.__new__(_VectorTracker if cls is Tracker else cls)
        scalar = isinstance(model, LocalLevel) and not any(map(np.ndim, vars(model).values()))
        relative = any(map(is_percentage, (*costs, keywords.get("error_cost"))))
        plain = not relative and all(keywords.get(name) is None for name in _TERMS)
        return object.__new__(_LevelTracker if scalar and plain else _RuleTracker)

    def __init__(
        self,
        model: Any,
        switch_cost: ArrayLike,
        error_cost: ArrayLike = 1,
        *,
        period: float = 1,
        current: ArrayLike | None = None,
        over: ArrayLike | None = None,
        under: ArrayLike | None = None,
        move_cost: ArrayLike | None = None,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        step: ArrayLike | None = None,
        lead: float | None = None,
        review: float | None = None,
        integrated: bool = False,
    ) -> None:
        terms: dict[str, Any] = dict(
            zip(_TERMS, (over, under, move_cost, min, max, step, lead or None, review), strict=True)
        )
        terms |= {"switch_cost": switch_cost, "error_cost": error_cost}
        with keywords_in_errors(SeriesSpec):
            spec = SeriesSpec(model=model, period=period, integrated=integrated, **terms)
            spec.refuse_columns()
            self._start(spec, current)

    def _start(self, spec: SeriesSpec, current: Any) -> None:
        model, rates = spec.model, isinstance(spec.model, SuccessRate)
        if not isinstance(model, LocalLevel | Learner | Rule) or (rule := rule_of(spec, rates)).learner.needs:
            raise ModelError(
                f"A Tracker needs a model that is fully given, not {model!r}. To fit one, use "
                "bide.track(history, ...).tracker()."
            )
        count = np.broadcast(*vars(model).values()).size if isinstance(model, LocalLevel) else 1
        blank = Series.from_columns(np.full((1, count), np.nan))
        prices = costs_of(spec, _bare, is_relative(spec.percentages, rates, "a reading"))
        state = begin(rule, blank, blank.lengths, prices.part(np.arange(count), count))
        if current is not None:
            state.runs["last"]["held"] = finite("current", current)
        state.runs["clock"]["origin"] = math.nan
        self._adopt(rule, state, -1.0)

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> Any:
        """Take a reading (NaN if there is none) and decide. Without a `time`, one period has passed."""
        raise NotImplementedError

    @property
    def held(self) -> Any:
        """The value in force."""
        return self._last.held

    @property
    def revised(self) -> Any:
        """Whether the last reading changed it."""
        return self._last.revised

    @property
    def estimate(self) -> Any:
        """What a revision now would publish; for a `StateSpace`, the state as it is now."""
        return self._last.estimate

    @property
    def half_width(self) -> Any:
        """How far the estimate may stray from the value in force."""
        return self._last.half_width

    def __repr__(self) -> str:
        fields = {name: np.asarray(getattr(self, name)) for name in ("held", "estimate", "half_width")}
        known = [
            f"{name}={np.array2string(x, precision=6)}" for name, x in fields.items() if not np.isnan(x).all()
        ]
        return f"Tracker({', '.join(known) or 'no readings yet'})"

    def _adopt(self, rule: Rule, state: State, now: float) -> None:
        """Start from a rule's state, `now` steps after the first row."""
        clock, held = state.runs["clock"], state.runs["last"]["held"]
        self._origin, self._step, self._now = float(clock["origin"][0]), float(clock["step"][0]), now
        held = held.copy() if len(held) > 1 else held.item()
        self._last: Any = Decision(
            math.nan, math.nan, math.nan, held, False, math.nan, math.nan, math.nan, math.nan, math.nan
        )

    def _steps_to(self, time: Any) -> float:
        if self._clock and not isinstance(time, int | float):
            time = self._clock(time)
        if not isinstance(time, int | float | np.number) or not math.isfinite(time):
            raise DataError(f"time must be a finite number, but is {time!r}.")
        time = float(time)
        origin = self._origin if self._origin == self._origin else time - (self._now + 1) * self._step
        now = float(to_steps(time, origin, self._step))
        if now < self._now:
            raise DataError(f"time goes back from {origin + self._now * self._step:g} to {time:g}.")
        self._origin = origin
        return now


def tracker_after(
    rule: Rule, state: State, last_time: float, clock: Callable[[Any], float] | None, **last: Any
) -> Tracker:
    """Carry on from a batch run, whose `last` decision had these fields."""
    scalar = isinstance(rule.learner, LevelLearner) and rule.decider == Squared() and len(state.runs) == 1
    plain = all(np.isnan(state.runs["costs"][name]).all() for name in LIMITS)
    tracker: Tracker = object.__new__(_LevelTracker if scalar and plain else _RuleTracker)
    now = to_steps(last_time, *(np.nanmax(state.runs["clock"][name]) for name in ("origin", "step")))
    tracker._adopt(rule, state, float(now))
    tracker._clock, tracker._last = clock, replace(tracker._last, **last)
    return tracker


def _bare(duration: Duration) -> float:
    if duration.days is not None:
        raise ModelError("A stream's lengths are in the model's unit of time. Give a plain number.")
    return duration.amount


class _VectorTracker(VectorRun, Tracker):
    """A `StateSpace`."""

    __init__ = Tracker.__init__

    def _start(self, spec: SeriesSpec, current: Any) -> None:
        costs, period = (spec.switch_cost, spec.error_cost.gamma), _bare(spec.period or Duration(1.0))
        VectorRun.__init__(
            self, spec.model, *costs, period=period, current=current, integrated=spec.integrated
        )


class _LevelTracker(Tracker):
    """One local level in plain floats, which is quicker than any call into compiled code."""

    def _adopt(self, rule: Rule, state: State, now: float) -> None:
        super()._adopt(rule, state, now)
        level, run = state.memory.states[0], state.runs[0]
        self._q, self._R = float(level["process_var"]), float(level["noise_var"])
        self._misfit = float(level["misfit"])
        self._m, self._P = float(level["mean"]), float(level["variance"])
        self._prices = float(run["costs"]["ratio"]), float(run["costs"]["error"])
        self._ahead = self._P + (self._q if now >= 0 else 0)
        self._floor = math.nan
        self._note_least(float(run["last"]["least_reading"]))

    def _note_least(self, reading: float) -> None:
        self._least, floor = reading, floored(Belief(0.0, 0.0, 0.0), reading).floor
        if floor != self._floor:
            self._floor, self._sized_at = floor, math.nan

    def _note_unusual(self, y: float, time: float | None) -> None:
        """A gap, an infinity, or the least reading so far."""
        if math.isinf(y):
            raise DataError(f"A reading of {y} cannot be used. Use NaN for a value that was not observed.")
        if y == y:
            if time is not None:
                self._steps_to(time)  # a row that is refused leaves no trace
            self._note_least(y)

    def _size(self, P: float) -> None:
        self._sized_at = self._P = P
        self._ahead = P + self._q
        error, move = spread(P, self._q, self._R, self._misfit)
        self._width = band(_plain_table(), move, self._prices[0])
        self._sized = tuple.__new__(_Sized, (error, self._width, self._floor, *self._prices))

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> Decision:
        try:
            y = float(y)
        except (TypeError, ValueError):
            raise DataError(f"A reading must be a number, or NaN for a gap, but is {y!r}.") from None
        if not (y >= self._least and y < _INFINITY):
            self._note_unusual(y, time)
        if time is None:
            P = self._ahead
            self._now += 1.0
        else:
            then, self._now = self._now, self._steps_to(time)
            P = self._P + self._q * (self._now - then) if then >= 0 else self._P
        m, P = observe(self._m, P, y, self._R)
        if self._sized_at != P:
            self._size(P)
        self._m = m
        floor = self._floor
        last = _LevelDecision()
        last._sized = self._sized
        last.previous = held = self._last.held
        last.estimate = estimate = floor if m < floor else m
        last.half_width = width = 0.0 if held < floor else self._width
        last.held, last.revised = settle(held, estimate, width)
        self._last = last
        return last


class _RuleTracker(Tracker):
    """Any rule, on one series or a panel, by running it on one row at a time."""

    def _adopt(self, rule: Rule, state: State, now: float) -> None:
        super()._adopt(rule, state, now)
        self._rule, self._state = rule, state
        self._is_test = is_test(rule, state.runs["costs"])
        self._counted = isinstance(rule.learner, SuccessRate)
        self._run: Callable[[], Decisions] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy sets up a run on its own arrays."""
        return vars(self) | {"_run": None}

    def _ready(self) -> Callable[[], Decisions]:
        """A run on one row, which each update rewrites."""
        count = len(self._state.runs)
        self._values, self._times, self._trials = np.zeros((3, count))
        row = Series.from_columns(np.zeros((1, count)))._replace(
            values=readonly(self._values),
            times=readonly(self._times),
            trials=readonly(self._trials) if self._counted else None,
        )
        self._run = self._rule.ready(self._state, row)
        return self._run

    def update(self, y: Any, time: float | None = None, trials: Any = None) -> Decision:
        run, count = self._run or self._ready(), len(self._values)
        if count == 1 and isinstance(y, float | int) and not math.isinf(y):
            self._values[0] = y
        else:
            values = readings("y", np.atleast_1d(y))
            if values.shape != (count,):
                raise DataError(f"y has shape {np.shape(y)}, but this tracker follows {count} series.")
            self._values[:] = values
        if self._counted:
            self._trials[:] = readings("trials", np.full(count, 1.0 if trials is None else trials))
            counts(self._values, self._trials, lambda _: "This reading")
        self._now = self._now + 1 if time is None else self._steps_to(time)
        self._times.fill(self._now)
        keep: Any = np.ndarray.copy if count > 1 else np.ndarray.item
        self._last = Decision(*map(keep, run()), self._last.held, self._is_test)  # type: ignore[call-arg]
        return self._last


@cache
def _plain_table() -> Any:
    return band_table().tolist()
