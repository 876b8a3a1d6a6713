"""Any rule on any clock: from the caller's times and costs to steps and a cost ratio."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._errors import ModelError
from bide._jit import Record, kernel, step
from bide.filtering.learner import Memory
from bide.filtering.series import AHEAD, STEP, Series, spacing
from bide.revising.budget import ratio_for, walk_ratio
from bide.revising.loop import Rule, State, blank_runs


@dataclass(frozen=True)
class Costs:
    """What revising and being wrong cost. Lengths of time are on the series' own clock.

    A cost or a bound is a number, an array with one a series, or the name of one of the series' `columns`.

    Attributes:
        switch_cost: Of one revision; or None to find the cost that `revisions` implies.
        error_cost: Of a squared unit of error for one period.
        period: By default, each series' step.
        revisions: A budget of so many in each `revisions_per`, which is a period by default.
        over: With `under`, of one unit above or below the reading for one period, in place of `error_cost`.
        move: Of each unit by which a revision moves the value.
        lowest: With `highest` and `rung`, the values allowed: the lowest, or else 0, plus whole rungs.
        lead: How long a revision takes to come into force.
        review: The time between decisions.
        relative: Whether `error_cost` is for an error as large as the level, and not for one unit.
    """

    switch_cost: Any
    error_cost: Any = 1.0
    period: float | None = None
    revisions: float | None = None
    revisions_per: float | None = None
    over: Any = math.nan
    under: Any = math.nan
    move: Any = math.nan
    lowest: Any = math.nan
    highest: Any = math.nan
    rung: Any = math.nan
    lead: Any = math.nan
    review: float = math.nan
    relative: bool = False

    @property
    def in_columns(self) -> bool:
        return any(isinstance(cost, str) for cost in vars(self).values())

    def part(self, chosen: Ints, count: int) -> "Costs":
        """The costs of some of `count` series."""
        arrays = {name: value for name, value in vars(self).items() if np.ndim(value)}
        for name, value in arrays.items():
            if value.shape != (count,):
                raise ModelError(
                    f"{name} has shape {value.shape}. Give one number, or {count}: one a series."
                )
        return replace(self, **{name: value[chosen] for name, value in arrays.items()})

    def at(self, series: Series, rows: Ints | slice) -> "Costs":
        """With each cost that names a column read at these rows."""
        named = {name: column for name, column in vars(self).items() if isinstance(column, str)}
        read: dict[str, Any] = {name: series.columns[column][rows] for name, column in named.items()}
        return replace(self, **read)


def set_prices(prices: Record, costs: Costs, step: Floats) -> None:
    """Put the costs in terms of each `step`. Under a budget, the switch cost that it implied is kept."""
    period = step if costs.period is None else costs.period
    prices["error"] = costs.error_cost * step / period
    prices["relative"] = prices["error"] if costs.relative else math.nan
    prices["over"], prices["under"] = costs.over * step / period, costs.under * step / period
    prices["lead"], prices["review"] = costs.lead / step, costs.review / step
    for name in ("move", "lowest", "highest", "rung"):
        prices[name] = getattr(costs, name)
    if costs.switch_cost is not None:
        prices["switch"] = costs.switch_cost
    prices["ratio"] = prices["switch"] / prices["error"]


def prices_by_row(costs: Costs, series: Series, runs: Record) -> Record | None:
    """The "costs" of each row, for `Rule.run`; or None if they cannot differ within a series."""
    if not (costs.relative or costs.in_columns):
        return None
    owner = np.repeat(np.arange(len(runs)), series.lengths)
    prices = runs["costs"][owner]
    set_prices(prices, costs.part(owner, len(runs)).at(series, slice(None)), runs["clock"]["step"][owner])
    return prices


def begin(
    rule: Rule,
    raw: Series,
    train: Ints,
    costs: Costs,
    lone_step: float = 1.0,
    fit: list[Memory] | None = None,
) -> State:
    """Train on series whose times are on the caller's clock, and whose `step_days` are for one of its units.

    The step, like the model, comes from the training rows alone. A series with one time has `lone_step`.
    What the learner makes of them knows no costs, so it can be kept in `fit` for another time.
    """
    train, runs = readonly(train, np.int64), blank_runs(len(train))
    # Blanks before a series' first reading, as before a product's launch, are no part of its history.
    read = np.append(np.flatnonzero(~np.isnan(raw.values)), len(raw.values))
    blanks = read[np.searchsorted(read, raw.starts[:-1])] - raw.starts[:-1]
    if (blanks := blanks * (blanks < train)).any():
        raw, train = raw.part(np.arange(len(train)), blanks)[0], readonly(train - blanks, np.int64)
    firsts = raw.starts[:-1]
    step = raw.columns[STEP][firsts] if STEP in raw.columns else spacing(raw.times, raw.starts, train)
    step[np.isnan(step)] = costs.period or lone_step
    period = step if costs.period is None else costs.period
    clock, prices = runs["clock"], runs["costs"]
    clock["origin"], clock["step"], clock["training_rows"] = raw.times[firsts], step, train + blanks
    # A caller's model is per unit of numeric times, and per period on a calendar.
    clock["model_step"] = np.where(np.isnan(raw.step_days), step, step / period)
    series = in_steps(raw, clock)
    state = State(runs, fit[0] if fit else rule.learner.start(series, train))
    if fit is not None:
        fit[:], state = [state.memory], State(runs, state.memory.copy())
    rule.learner.set_clock(state.memory, clock["origin"], step)
    set_prices(prices, costs.at(raw, firsts + train - 1), step)
    if costs.revisions is not None:
        budget = costs.revisions * step / (costs.revisions_per or period)
        prices["ratio"] = _ratio_for_budget(rule, state, series.head(train), costs, budget)
        prices["switch"] = prices["ratio"] * prices["error"]
    return state


def _ratio_for_budget(rule: Rule, state: State, past: Series, costs: Costs, per_step: Floats) -> Floats:
    """The cost ratio at which a replay of each series just keeps to `per_step` revisions a step."""

    def revisions_at(chosen: Ints, ratio: Floats) -> Floats:
        replay, part = state.part(chosen), past.part(chosen)[0]
        prices = replay.runs["costs"]
        prices["ratio"], prices["switch"] = ratio, ratio * prices["error"]
        rule.run(replay, part, prices=prices_by_row(costs.part(chosen, len(per_step)), part, replay.runs))
        return replay.runs["last"]["revisions"]

    span = past.reduce(np.fmax, past.times) - past.reduce(np.fmin, past.times)
    values = np.where(np.isnan(past.outcomes), past.columns.get(f"{AHEAD}1", np.nan), past.outcomes)
    reach = past.reduce(np.fmax, values) - past.reduce(np.fmin, values)
    in_units = past.trials is None and not costs.relative  # a rate, or a share of the level, spans about 1
    reach = np.where(in_units & (reach > 0), reach, 1.0)
    # Being off by the whole range for the whole span costs less than one revision at the top.
    top = reach**2 * np.maximum(span + 1, 1 / per_step)
    guess = walk_ratio(reach, span, per_step, state.runs["costs"])
    return ratio_for(revisions_at, np.floor(per_step * span + 0.5), guess, top)


def in_steps(raw: Series, clock: Record) -> Series:
    """The series with times in steps from each one's origin."""
    times = np.empty(len(raw.times))
    _to_steps(raw.times, raw.starts, readonly(clock["origin"]), readonly(clock["step"]), times)
    step_days, model_step = readonly(raw.step_days * clock["step"]), readonly(clock["model_step"])
    later = None if raw.later is None else in_steps(raw.later, clock)
    return raw._replace(times=readonly(times), step_days=step_days, step=model_step, later=later)


@step
def to_steps(time: float, origin: float, step: float) -> float:
    """Times such as 0.1, 0.2, 0.3 are meant to be even, so rounding error is taken out."""
    steps = (time - origin) / step
    whole = round(steps)
    return whole if abs(steps - whole) < 1e-6 else steps


@kernel.without_allocation
def _to_steps(times: Floats, starts: Ints, origin: Floats, step: Floats, out: Floats) -> None:
    for i in range(len(origin)):
        source, target = times[starts[i] : starts[i + 1]], out[starts[i] : starts[i + 1]]
        for t in range(len(source) if step[i] > 0 else 0):  # a series without a model has no clock
            target[t] = to_steps(source[t], origin[i], step[i])
