"""The costs and limits of revising, given back as they were typed."""

from typing import Any

from bide._words import typed
from bide.jobs.track.job import TrackResult
from bide.options.series import SeriesSpec
from bide.prepare.panel import ticks


def premises(options: SeriesSpec) -> list[str]:
    """All that a verdict takes for granted."""
    if options.written.get("current") is not None:
        in_force = f"The value in force is given by --current {options.written['current']}."
    elif options.written.get("state") is not None:
        in_force = "The value in force is the one that the last run published."
    else:
        in_force = "No value is known to be in force."
    errors = _errors(options, options.written["period"] or "period")
    if options.over is None:
        errors += " Twice the error costs four times as much, in either direction."
    steady = "The series goes on behaving as it has lately."
    return [_revision(options), errors, *_limits(options), steady, in_force]


def stated(options: SeriesSpec, period: str | None = None) -> str:
    """The costs and limits in one line."""
    errors = _errors(options, period or options.written["period"] or "period")
    return " ".join([_revision(options), errors, *_limits(options)])


def period_of(result: TrackResult) -> str | None:
    """What an error's cost is for, such as "day", if that has a name and all the series share it."""
    times, period = result.data.clock, result.spec.period
    steps = result.state["clock.step"]
    lengths = {times.span(period)} if period else set((steps[steps > 0] / ticks(times, 1.0)).tolist())
    if len(lengths) != 1:
        return None
    words = times.describe(lengths.pop())
    return words.removeprefix("1 ") if " " in words else None


def _revision(options: SeriesSpec) -> str:
    if options.switch_cost is None:
        return f"The budget is {options.written['revisions']} revisions for each series."
    return f"A revision costs {_amount(options.switch_cost)}."


def _errors(options: SeriesSpec, period: str) -> str:
    if options.over is not None:
        over, under = _amount(options.over), _amount(options.under)
        return f"For each {period}, a unit too high costs {over} and a unit too low {under}."
    cost, error, in_percent = options.error_cost
    size = f"{typed(100 * error)}%" if in_percent else _amount(error)
    return f"Being off by {size} costs {_amount(cost)} for each {period}."


def _limits(options: SeriesSpec) -> list[str]:
    """A sentence for each of the terms of a revision that was asked for."""
    allowed = {"at least": options.min, "at most": options.max, "in steps of": options.step}
    bounds = [f"{words} {_amount(amount)}" for words, amount in allowed.items() if amount is not None]
    lines = [f"The value is {', '.join(bounds)}."] if bounds else []
    if options.move_cost is not None:
        lines.append(f"Each unit moved costs {_amount(options.move_cost)}.")
    if options.lead is not None:
        lead = f"the time in {options.lead}" if isinstance(options.lead, str) else options.written["lead"]
        lines.append(f"A revision takes {lead} to come into force.")
    if options.review is not None:
        lines.append(f"Decisions are {options.written['review']} apart.")
    if options.at_most is not None:
        lines.append(f"A review revises at most {options.at_most:,} series.")
    if options.shared_cost:
        lines.append(f"A review that revises anything costs {typed(options.shared_cost)} more.")
    return lines


def _amount(amount: Any) -> str:
    """A cost or a bound, which may name a column."""
    return f"the amount in {amount}" if isinstance(amount, str) else typed(amount)
