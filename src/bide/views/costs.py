"""The costs and limits of revising, given back as they were typed."""

from typing import Any

from bide._text import typed
from bide.options.series import SeriesSpec


def stated(spec: SeriesSpec, period: str | None = None) -> str:
    """In one line. An error's cost is for each `period`."""
    period = period or spec.written["period"] or "period"
    if spec.switch_cost is None:
        revision = f"The budget is {spec.written['revisions']} revisions for each series."
    else:
        revision = f"A revision costs {_amount(spec.switch_cost)}."
    if spec.over is not None:
        over, under = _amount(spec.over), _amount(spec.under)
        errors = f"For each {period}, a unit too high costs {over} and a unit too low {under}."
    else:
        cost, error, in_percent = spec.error_cost
        size = f"{typed(100 * error)}%" if in_percent else _amount(error)
        errors = f"Being off by {size} costs {_amount(cost)} for each {period}."
    return " ".join([revision, errors, *limits(spec)])


def limits(spec: SeriesSpec) -> list[str]:
    """A sentence for each of the terms of a revision that was asked for."""
    allowed = {"at least": spec.min, "at most": spec.max, "in steps of": spec.step}
    bounds = [f"{words} {_amount(amount)}" for words, amount in allowed.items() if amount is not None]
    lines = [f"The value is {', '.join(bounds)}."] if bounds else []
    if spec.move_cost is not None:
        lines.append(f"Each unit moved costs {_amount(spec.move_cost)}.")
    if spec.lead is not None:
        lead = f"the time in {spec.lead}" if isinstance(spec.lead, str) else spec.written["lead"]
        lines.append(f"A revision takes {lead} to come into force.")
    if spec.cover is not None:
        lines.append(f"The value is for the total over the next {spec.written['cover']}.")
    if spec.review is not None:
        lines.append(f"Decisions are {spec.written['review']} apart.")
    if spec.at_most is not None:
        lines.append(f"A review revises at most {spec.at_most:,} series.")
    if spec.shared_cost:
        lines.append(f"A review that revises anything costs {typed(spec.shared_cost)} more.")
    return lines


def assumed(spec: SeriesSpec) -> list[str]:
    squared = ["twice the error costs four times as much, either way"] * (spec.over is None)
    whose = (
        "the forecasts are right on average"
        if spec.forecast
        else "each series goes on behaving as it has lately"
    )
    return [*squared, whose]


def _amount(amount: Any) -> str:
    """A cost or a bound, which may name a column."""
    return f"the amount in {amount}" if isinstance(amount, str) else typed(amount)
