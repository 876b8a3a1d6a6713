"""Any rule on any clock: from the caller's times and costs to steps and a cost ratio."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bide._checks import Floats, Ints, non_negative, positive, readonly
from bide._errors import ModelError
from bide._jit import kernel, step
from bide.filtering.series import Series, ranges, spacing
from bide.revising.budget import cost_for_budget
from bide.revising.rule import Decisions, Rule, State


@dataclass(frozen=True)
class Costs:
    """What revising and being wrong cost. Lengths of time are on the series' own clock.

    Attributes:
        switch_cost: Of one revision; or None to find the cost that `revisions` implies.
        error_cost: Of a squared unit of error for one period.
        period: By default, each series' step.
        revisions: A budget of so many in each `revisions_per`, which is a period by default.
    """

    switch_cost: Any
    error_cost: float | Floats = 1.0
    period: float | None = None
    revisions: float | None = None
    revisions_per: float | None = None

    def __post_init__(self) -> None:
        if (self.switch_cost is None) == (self.revisions is None):
            raise ModelError(
                "Give either the cost of a revision (switch cost) or a budget of revisions, such as 12/y."
            )
        if self.switch_cost is not None:
            object.__setattr__(self, "switch_cost", non_negative("The switch cost", self.switch_cost))
        object.__setattr__(self, "error_cost", positive("The error cost", self.error_cost))
        for name, value in (("The period", self.period), ("The budget of revisions", self.revisions)):
            if value is not None:
                positive(name, value)

    def part(self, chosen: Ints, count: int) -> "Costs":
        """The costs of some of `count` series."""
        arrays = {name: value for name, value in vars(self).items() if np.ndim(value)}
        for name, value in arrays.items():
            if value.shape != (count,):
                raise ModelError(
                    f"{name} has shape {value.shape}. Give one number, or {count}: one a series."
                )
        return replace(self, **{name: value[chosen] for name, value in arrays.items()})


def begin(rule: Rule, raw: Series, train: Ints, costs: Costs, lone_step: float = 1.0) -> State:
    """Train on series whose times are on the caller's clock, and whose `step_days` are for one of its units.

    The step, like the model, comes from the training rows alone. A series with one time has `lone_step`.
    """
    train = readonly(train, np.int64)
    step = spacing(raw.times, raw.starts, train)
    step[np.isnan(step)] = costs.period or lone_step
    period = step if costs.period is None else costs.period
    # A caller's model is per unit of numeric times, and per period on a calendar.
    model_step = np.where(np.isnan(raw.step_days), step, step / period)
    clock = {"origin": raw.times[raw.starts[:-1]], "step": step, "model_step": model_step}
    series = in_steps(raw, clock)
    state = rule.start(series, train)
    error_cost = costs.error_cost * step / period
    if costs.revisions is None:
        ratio = costs.switch_cost / error_cost
    else:
        ratio = cost_for_budget(
            rule, state, series, train, costs.revisions * step / (costs.revisions_per or period)
        )
    ours = clock | {
        "cost_ratio": ratio,
        "switch_cost": ratio * error_cost if costs.switch_cost is None else costs.switch_cost + 0 * step,
    }
    ours |= {"error_cost": error_cost, "train": train.astype(float)}
    return state | {f"run_{name}": value for name, value in ours.items()}


def advance(rule: Rule, state: State, raw: Series) -> Decisions:
    """Decide further rows, and move the state on in place."""
    clock = {name: state[f"run_{name}"] for name in ("origin", "step", "model_step")}
    return rule.run(state, in_steps(raw, clock), readonly(state["run_cost_ratio"]))


def advance_going_live(rule: Rule, state: State, raw: Series, train: Ints) -> Decisions:
    """`advance` from the first row, publishing afresh at the last training row; 0 means at none.

    That row is the first at which anyone could have used the fitted model. What a replay happens to hold
    by then was never in force, and would otherwise be carried into the rows that count.
    """
    rows, _ = ranges(raw.starts[:-1], raw.starts[:-1] + train)
    past, last = advance(rule, state, raw.head(train)), np.cumsum(train) - 1
    live = (train > 0) & ~np.isnan(past.estimate[last])
    at = last[live]
    before = np.where(train[live] > 1, past.held[at - 1], np.nan)
    past.half_width[at], past.revised[at] = 0.0, np.abs(past.estimate[at] - before) > 0
    past.held[at] = state["held"][live] = past.estimate[at]
    rest, later = raw.part(np.arange(len(train)), train)
    out = Decisions.empty(len(raw.values))
    for whole, first, second in zip(out, past, advance(rule, state, rest), strict=True):
        whole[rows], whole[later] = first, second
    return out


def in_steps(raw: Series, clock: State) -> Series:
    times = np.empty(len(raw.times))
    _to_steps(raw.times, raw.starts, readonly(clock["origin"]), readonly(clock["step"]), times)
    step_days, model_step = readonly(raw.step_days * clock["step"]), readonly(clock["model_step"])
    return raw._replace(times=readonly(times), step_days=step_days, step=model_step)


def readings_in(series: Series, rows: Ints) -> Ints:
    """How many of each series' first `rows` were observed."""
    missing = np.flatnonzero(np.isnan(series.values))
    first = series.starts[:-1]
    return rows - (np.searchsorted(missing, first + rows) - np.searchsorted(missing, first))


def too_short(rule: Rule, readings: int) -> str:
    return (
        f"the model needs {rule.needs} reading{'s' * (rule.needs > 1)}, and the training rows have "
        f"{readings or 'none'}"
    )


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
        for t in range(len(source)):
            target[t] = to_steps(source[t], origin[i], step[i])
