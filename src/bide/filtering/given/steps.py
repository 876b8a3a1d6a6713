"""Another learner's steps, with the given columns' effects taken out of readings and put into forecasts."""

import math
from functools import cache
from typing import Any, NamedTuple

from bide._jit import Record, inlined, record, step
from bide.filtering.given.regression import learn, solve
from bide.filtering.given.terms import FIT, GivenRows, effect_of, moved, note_entries, width_of
from bide.filtering.learner import Belief, Context, Known, Row, Steps, Stretch

# How the effect has behaved, for steps that have no row: its mean, its variance, and that of its moves.
_HABIT = record("rows", "effect", "usual", "spread", "moves")
# Where this run has got to among the cells, and what the inner learner last believed. It is not saved.
_NOW = record("row", "stop", "time", "effect", "level", "standard_error", "move")
# How far the forecasts have got, and what is left of the inner learner's stretch. Nor is this.
_CURSOR = record(
    "row", "time", "effect", "known_at", "covered", "left", "mean", "scatter", "move", "jumps", "jump_rate"
)
GIVEN_STATE = record("trained_to", fit=FIT, habit=_HABIT, now=_NOW, cursor=_CURSOR)
_HABIT_ROWS = 25.0  # enough to hold several promotions
_CAUTION = 1.5  # from a normal estimate of e with variance v, exp(estimate - 1.5 v) errs least from exp(e)
_MOST_SINGLE = 200.0  # steps that are forecast one by one; a decider weighs only so many plans


class GivenConstants(NamedTuple):
    """`cells` has each series' rows in this run, and then all its later ones."""

    inner: Any
    cells: GivenRows


@cache
def steps_around(steps: Steps) -> Steps:
    """The steps of a learner that wraps one with these."""
    inner_learn, inner_forecast, inner_context, inner_note_hold = steps

    @inlined
    def learn_row(known: Known, row: Row) -> Belief:
        own = known.state["given"]
        fit, now = own["fit"], own["now"]
        _take_row(own, known.table, known.constants.cells, row.value)
        rest = moved(fit, row.value, -now["effect"])[0]
        inner = Known(known.state["inner"], known.table[_theirs(known)], known.constants.inner)
        belief = inner_learn(inner, Row(rest, row.time, row.trials))
        now["level"], now["standard_error"], now["move"] = belief.level, belief.standard_error, belief.move
        level, slope = moved(fit, belief.level, now["effect"])
        return Belief(level, slope * belief.standard_error, slope**2 * belief.move)

    @inlined
    def forecast(known: Known, belief: Belief, covered: float) -> Stretch:
        own = known.state["given"]
        now, cursor = own["now"], own["cursor"]
        if covered == 0:
            cursor["row"], cursor["effect"] = now["row"], now["effect"]
            cursor["time"] = cursor["known_at"] = now["time"]
            cursor["covered"] = cursor["left"] = 0.0
        closed = 0.0
        if cursor["left"] <= 0:
            floor = belief.floor if _is_idle(own) else -math.inf
            level = max(now["level"], floor)
            inside = Belief(level, now["standard_error"], now["move"], floor, belief.singles)
            inner = Known(known.state["inner"], known.table[_theirs(known)], known.constants.inner)
            stretch = inner_forecast(inner, inside, cursor["covered"])
            if stretch.steps == 0:
                return stretch
            _start_stretch(cursor, stretch)
            closed = stretch.closed
        return _next_stretch(own, known.table, known.constants.cells, covered, closed, belief.floor)

    @inlined
    def context(known: Known, row: Row) -> Context:
        fit, now = known.state["given"]["fit"], known.state["given"]["now"]
        inner = Known(known.state["inner"], known.table[_theirs(known)], known.constants.inner)
        own, slope = inner_context(inner, row), moved(fit, now["level"], now["effect"])[1]
        return Context(own.outcome, own.foretold, own.overlap, slope * own.jump, own.chance, own.pause)

    @inlined
    def note_hold(known: Known, steps: float) -> None:
        inner = Known(known.state["inner"], known.table[_theirs(known)], known.constants.inner)
        inner_note_hold(inner, steps)

    return Steps(learn_row, forecast, context, note_hold)


@inlined
def _theirs(known: Known) -> slice:
    """The inner learner's part of the table. Compiled code cannot return the whole of its `Known`."""
    return slice(width_of(known.state["given"]["fit"]), len(known.table))


@inlined
def _is_idle(own: Record) -> bool:
    """Whether every effect is 0, so that the inner learner's forecasts stand as they are."""
    return own["fit"]["in_use"] == 0 and own["fit"]["offset"] == 0


@step
def _take_row(own: Record, table: Any, cells: GivenRows, reading: float) -> None:
    """Learn from the next row, unless training did, and find its effect."""
    fit, now, row = own["fit"], own["now"], int(own["now"]["row"])
    note_entries(fit, table, cells, row)
    if reading == reading and cells.times[row] > own["trained_to"]:
        learn(fit, table, cells, row, reading)
        solve(fit, table)
    now["row"], now["time"], now["effect"] = row + 1, cells.times[row], effect_of(fit, table, cells, row)[0]
    if reading == reading:
        _learn_habit(own["habit"], now["effect"])


@inlined
def _learn_habit(habit: Record, effect: float) -> None:
    habit["rows"] = min(habit["rows"] + 1, _HABIT_ROWS)
    if habit["rows"] > 1:
        habit["spread"] += ((effect - habit["usual"]) ** 2 - habit["spread"]) / habit["rows"]
        habit["moves"] += ((effect - habit["effect"]) ** 2 - habit["moves"]) / habit["rows"]
    habit["usual"] += (effect - habit["usual"]) / habit["rows"]
    habit["effect"] = effect


@inlined
def _start_stretch(cursor: Record, stretch: Stretch) -> None:
    cursor["covered"] += stretch.steps
    cursor["time"] += stretch.closed
    cursor["left"], cursor["mean"], cursor["scatter"] = stretch.steps, stretch.mean, stretch.scatter
    cursor["move"], cursor["jumps"], cursor["jump_rate"] = stretch.move, stretch.jumps, stretch.jump_rate


@step
def _next_stretch(
    own: Record, table: Any, cells: GivenRows, covered: float, closed: float, floor: float
) -> Stretch:
    """One step of the inner learner's stretch while rows lie ahead, and else the rest of it."""
    fit, cursor, stop = own["fit"], own["cursor"], int(own["now"]["stop"])
    single = fit["in_use"] > 0 and cursor["row"] < stop and covered < _MOST_SINGLE
    steps = min(cursor["left"], 1.0) if single else cursor["left"]
    cursor["left"] -= steps
    cursor["time"] += steps
    rows = total = 0.0
    while single and cursor["row"] < stop and cells.times[int(cursor["row"])] <= cursor["time"] + 0.5:
        if cells.times[int(cursor["row"])] > cursor["time"] - 0.5:
            rows += 1
            effect, doubt = effect_of(fit, table, cells, int(cursor["row"]))
            total += effect - _CAUTION * doubt if fit["floor"] > 0 else effect
        cursor["row"] += 1
    if rows > 0:
        cursor["effect"], cursor["known_at"] = total / rows, cursor["time"]
    effect, news = cursor["effect"], 0.0
    if rows == 0 and fit["in_use"] > 0:
        unknown = cursor["time"] - (steps - 1) / 2 - cursor["known_at"]
        effect, news = _expected(own["habit"], effect, unknown, fit["floor"] > 0)
    mean, slope = moved(fit, cursor["mean"], effect)
    news *= max(mean, fit["floor"]) ** 2 if fit["floor"] > 0 else 1.0
    scatter, move, jumps = cursor["scatter"] * slope**2, cursor["move"] * slope**2, cursor["jumps"] * slope**2
    return Stretch(steps, max(mean, floor), scatter, move + news, jumps, cursor["jump_rate"], closed)


@inlined
def _expected(habit: Record, effect: float, steps: float, logged: bool) -> tuple[float, float]:
    """The effect so many steps after the last that is known, and the variance that each step's news adds.

    It is taken to revert to its mean, as a first-order autoregression with the variances that it has shown.
    """
    if not habit["spread"] > 0:
        return effect, 0.0
    kept = max(1 - habit["moves"] / (2 * habit["spread"]), 0.0)
    left = kept**steps
    lift = habit["spread"] * (1 - left**2) / 2 if logged else 0.0  # from the median to the mean
    return habit["usual"] + left * (effect - habit["usual"]) + lift, habit["spread"] * (1 - kept**2) * left**2
