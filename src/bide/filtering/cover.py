"""The learner behind --cover: another's forecasts, added up over the length that a value has to cover.

A length that ends within a step takes that share of its reading. A time of the week at which no reading ever
comes, such as a Sunday, adds nothing. Any other step without one counts as the mean of the rest.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._errors import ModelError
from bide._fields import Fields, fields_of, fill, trimmed
from bide._jit import Record, inlined, kernel, record, step
from bide.filtering.learner import (
    SINGLE_STEPS,
    Belief,
    Context,
    Known,
    Learner,
    Memory,
    Row,
    Steps,
    Stretch,
    Wrapper,
    floored,
    stretch_after,
)
from bide.filtering.series import STEP, TOTAL, Series, spacing

_LONGEST = 366  # steps that can be covered
_AHEAD = 640  # steps that are forecast, which leaves a long hold after the longest cover
_WEEK = 2016  # the most steps in a week whose closed times are learnt: those of five minutes
_LEAST_KNOWN = 1 / 3  # of a total's readings
_CLOSED_WEEKS = 3.0  # without a reading. A holiday or a stock-out is shorter

# The readings of the last "steps", and the total that was foretold at each, are kept in rings. "seen" has the
# time of the last reading at each step of the "week".
_RECENT = record(
    *("steps", "week", "first", "time", "least", "skips"),
    **dict.fromkeys(("readings", "foretold"), _LONGEST),
    seen=_WEEK,
)
# "sums" are of the forecasts of the first so many steps, up to "reach". None of this is saved.
_OUTLOOK = record(
    "outcome", "foretold", "reach", "singles", "open", "move", "jumps", "jump_rate", sums=_AHEAD + 1
)


@inlined
def _is_closed(recent: Record, time: float) -> bool:
    week = recent["week"]
    if not (recent["skips"] > 0 and recent["time"] - recent["first"] >= 2 * week > 0):
        return False
    return not recent["time"] - recent["seen"][int(time % week)] <= _CLOSED_WEEKS * week


@step
def _take(recent: Record, row: Row) -> tuple[float, float, float]:
    """The total that this row's reading ends, what was foretold of it, and the share of it that was read."""
    n, now, before = math.ceil(recent["steps"]), np.rint(row.time), recent["time"]
    recent["time"], foretold = now, recent["foretold"][int(now % n)]
    for back in range(int(min(now - before, n)) if before == before else 0):
        time = now - back
        recent["skips"] = 1.0 if back or math.isnan(row.value) else recent["skips"]
        recent["readings"][int(time % n)] = 0.0 if _is_closed(recent, time) else math.nan
        recent["foretold"][int(time % n)] = math.nan
    if math.isnan(row.value):
        return math.nan, math.nan, 0.0
    recent["first"] = recent["first"] if recent["first"] <= now else now
    recent["least"] = recent["least"] if recent["least"] <= row.value else row.value
    recent["readings"][int(now % n)] = row.value
    if recent["week"] > 0:
        recent["seen"][int(now % recent["week"])] = now
    total = read = 0.0
    for reading in recent["readings"][:n]:
        if reading == reading:
            total, read = total + reading, read + 1
    unsure = 2 * recent["week"] if recent["skips"] > 0 else 0.0  # until then, closed times passed for gaps
    whole = read >= _LEAST_KNOWN * n and now - recent["first"] >= n - 1 + unsure
    total = total * n / read + (recent["steps"] - n) * row.value if whole else math.nan
    return total, foretold if 0 < now - before <= n else math.nan, read / n


@step
def _add_up(recent: Record, outlook: Record, stretch: Stretch) -> None:
    k, sums = int(outlook["reach"]), outlook["sums"]
    if k <= recent["steps"]:  # the step that enters next says how later totals move
        outlook["move"], outlook["jumps"] = stretch.move, stretch.jumps
        outlook["jump_rate"] = stretch.jump_rate
    for j in range(int(min(stretch.closed + stretch.steps, _AHEAD - k))):
        k += 1
        opened = j >= stretch.closed and not _is_closed(recent, recent["time"] + k)
        sums[k] = sums[k - 1] + (stretch.mean if opened else 0.0)
        outlook["open"] += opened * min(max(recent["steps"] - k + 1, 0.0), 1.0)
    outlook["reach"] = k
    outlook["singles"] = k if stretch.steps == 1 else outlook["singles"]


@inlined
def _total_after(recent: Record, outlook: Record, skipped: float) -> float:
    n, first, sums = math.ceil(recent["steps"]), int(skipped), outlook["sums"]
    last = sums[first + n] - sums[first + n - 1]
    return sums[first + n] - sums[first] + (recent["steps"] - n) * last


@inlined
def _forecast(known: Known, belief: Belief, covered: float) -> Stretch:
    recent, outlook = known.state["recent"], known.state["outlook"]
    n = math.ceil(recent["steps"])
    steps = 1.0 if covered < max(outlook["singles"] - n, SINGLE_STEPS) else stretch_after(covered)
    steps, square = max(min(steps, outlook["reach"] - n - covered + 1), 0.0), outlook["open"] ** 2
    mean = _total_after(recent, outlook, covered + (steps - 1) / 2) if steps else math.nan
    return Stretch(
        steps, mean, 0.0, square * outlook["move"], square * outlook["jumps"], outlook["jump_rate"], 0.0
    )


@cache
def _steps_around(steps: Steps) -> Steps:
    inner_learn, inner_forecast, inner_context, inner_note_hold = steps

    @inlined
    def learn(known: Known, row: Row) -> Belief:
        recent, outlook = known.state["recent"], known.state["outlook"]
        total, foretold, read = _take(recent, row)
        # Scaling up a total with gaps has widened its error.
        outlook["outcome"], outlook["foretold"] = foretold + (total - foretold) * math.sqrt(read), foretold
        inner, n = Known(known.state["inner"], known.table, known.constants), math.ceil(recent["steps"])
        own = floored(inner_learn(inner, row), recent["least"])
        own = Belief(own.level, own.standard_error, own.move, own.floor, float(n))
        mean, covered = own.level, 0.0
        outlook["reach"] = outlook["open"] = outlook["singles"] = outlook["sums"][0] = 0.0
        while outlook["reach"] < _AHEAD:
            stretch = inner_forecast(inner, own, covered)
            if stretch.steps == 0:
                break
            _add_up(recent, outlook, stretch)
            mean, covered = stretch.mean, covered + stretch.steps
        if outlook["reach"] < n:  # it cannot see so far, and its furthest forecast must do
            _add_up(recent, outlook, Stretch(n - outlook["reach"], mean, 0.0, own.move, 0.0, 0.0, 0.0))
        total = recent["foretold"][int(recent["time"] % n)] = _total_after(recent, outlook, 0.0)
        return Belief(total, outlook["open"] * own.standard_error, outlook["open"] ** 2 * own.move)

    @inlined
    def context(known: Known, row: Row) -> Context:
        own = inner_context(Known(known.state["inner"], known.table, known.constants), row)
        outlook = known.state["outlook"]
        overlap, jump = max(outlook["open"], 1.0), outlook["open"] * own.jump
        return Context(outlook["outcome"], outlook["foretold"], overlap, jump, own.chance, own.pause)

    @inlined
    def note_hold(known: Known, steps: float) -> None:
        inner = Known(known.state["inner"], known.table, known.constants)
        inner_note_hold(inner, steps + known.state["recent"]["steps"])

    return Steps(learn, _forecast, context, note_hold)


@dataclass(frozen=True)
class Covered(Wrapper):
    """The `length` is on the caller's clock."""

    inner: Learner
    length: float

    parts: ClassVar = {"recent": _RECENT, "outlook": _OUTLOOK}

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        return _steps_around(self.inner.steps)

    def constants_for(self, series: Series, memory: Memory) -> Any:
        return self.inner.constants_for(series, self.within(memory))

    def start(self, series: Series, train: Ints) -> Memory:
        return self.around(self.inner.start(series, train), recent=_blank(series.step_days))

    def set_clock(self, memory: Memory, origin: Floats, step: Floats) -> None:
        memory.states["recent"]["steps"] = steps_in(self.length, step)
        super().set_clock(memory, origin, step)

    def save(self, memory: Memory) -> Fields:
        return self.inner.save(self.within(memory)) | trimmed(fields_of(memory.states["recent"], "cover"))

    def restore(self, fields: Fields, count: int) -> Memory:
        recent = np.full(count, np.nan, _RECENT)
        fill(recent, "cover", slice(None), fields)
        return self.around(self.inner.restore(fields, count), recent=recent)


def steps_in(length: float, step: Floats) -> Floats:
    steps = np.round(length / step, 6).clip(1e-6)
    if (steps > _LONGEST).any():
        raise ModelError(
            f"--cover spans {steps.max():,.0f} rows, and can span at most {_LONGEST}. Add them up into "
            "longer periods with --sum-per."
        )
    return steps


def _blank(step_days: Floats) -> Record:
    recent, week = np.full(len(step_days), np.nan, _RECENT), np.round(7 / step_days, 6)
    recent["week"] = np.where((week % 1 == 0) & (week > 1) & (week <= _WEEK), week, 0.0)
    return recent


def with_totals(raw: Series, length: float) -> Series:
    """With the `TOTAL` that each reading ends, or NaN. Times are on the caller's clock.

    Readings on some days of the week, such as Tuesdays and Thursdays, have a step of one day.
    """
    step, totals = spacing(raw.times, raw.starts, raw.lengths), np.full(len(raw.times), np.nan)
    step[np.isnan(step)] = length
    days, columns = np.round(step * raw.step_days, 6), {**raw.columns, TOTAL: readonly(totals)}
    if (daily := np.isin(days, range(2, 7))).any() and STEP not in columns:
        gaps = np.diff(raw.times, append=np.nan) / step.repeat(raw.lengths)
        gaps[raw.starts[1:] - 1] = 0.0
        daily &= raw.reduce(np.fmax, abs(gaps - np.rint(gaps))) > 1e-6
        step = np.where(daily, step / days, step)
        columns |= {STEP: step.repeat(raw.lengths)} if daily.any() else {}

    def add_up(a: int, b: int) -> None:
        recent = _blank(raw.step_days[a:b] * step[a:b])
        recent["steps"] = steps_in(length, step[a:b])
        _totals(raw.values, raw.times, raw.starts[a : b + 1], readonly(step[a:b]), recent, totals)

    raw.each(add_up, "Adding up", 25_000)
    return raw._replace(columns=columns)


@kernel.without_allocation
def _totals(
    values: Floats, times: Floats, starts: Ints, step: Floats, recent: Record, totals: Floats
) -> None:
    for i in range(len(step)):
        for t in range(starts[i], starts[i + 1]):
            totals[t] = _take(recent[i], Row(values[t], (times[t] - times[starts[i]]) / step[i], 1.0))[0]
