"""Pictures of filters, bands, revisions and backtests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._normal import Z_95
from bide._text import number
from bide.drawing.canvas import axes, draw, finish
from bide.drawing.chart import BLUE, GREEN, GREY, ORANGE, RED, SKY, Axis, Chart, Layer, band, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKS = 300
_STRETCHES = (300, 150, 75, 40)  # rows; more blur together, and fewer show no pattern
_THINNEST = 1 / 12  # of the plot's height, for a band that can be seen


class Bounds(NamedTuple):
    """With a value that the user says is `in_force`. Each is a number or one a row, and NaN for none."""

    lowest: Any = np.nan
    highest: Any = np.nan
    in_force: float = np.nan


_UNBOUNDED = Bounds()


def draw_held(chart: Chart, ax: "Axes | None") -> "Axes":
    """Draw a `held_chart`. Its axis says so if only part is in view."""
    if chart.x.view:
        chart = replace(chart, x=replace(chart.x, label=f"{chart.x.label} ({stretch_of(chart)})"))
    return draw(chart, ax)


def held_chart(
    times: Any,
    y: Any,
    decisions: Any,
    names: tuple[str, str],
    column: int = 0,
    bounds: Bounds = _UNBOUNDED,
    whole: bool = False,
) -> Chart:
    """The readings, the estimate, the value in force with the range worth keeping, and the revisions.

    The layers hold every row. Unless it is to be seen `whole`, a long series has its recent stretch in view.
    """
    y, estimate, held, revised, low, high = (
        _column(x, column)
        for x in (y, decisions.estimate, decisions.held, decisions.revised, *_keep_range(decisions))
    )
    times = np.arange(len(held)) if times is None else np.asarray(times)
    lowest, highest, in_force = (np.broadcast_to(bound, held.shape) for bound in bounds)
    low, high = np.maximum(low, np.fmax(lowest, -np.inf)), np.minimum(high, np.fmin(highest, np.inf))
    values, edges = np.array([y, estimate, held, in_force]), np.array([low, high])
    first = 0 if whole else _first_shown(times, values, edges)
    view = span(values[:, first:], _cut_short(edges[:, first:], values[:, first:]))
    marks, crowded = np.flatnonzero(revised), len(held) - first > _STRETCHES[0]
    layers = [
        Layer("points", "reading" * bool(np.isfinite(y).any()), GREY, times, y, size=1.5 if crowded else 3),
        Layer("line", "estimate", ORANGE, times, estimate, size=1),
        Layer("steps", "held", BLUE, times, held, size=1 if crowded else 1.6),
    ]
    if np.isfinite(bounds.in_force):
        layers.append(Layer("steps", "in force", "black", times, in_force, dash="dashed", size=1))
    if len(marks) > _MOST_MARKS:
        marks = marks[marks >= first]
    if 0 < len(marks) <= _MOST_MARKS:
        layers.append(Layer("marks", "revision", RED, times[marks], held[marks], size=3.5))
    low, high = _cut_short(edges, values)
    layers.append(band("worth keeping", times, low, high, "stepped band"))
    # A bound that is far from the data stays out of sight, so that it does not flatten the picture.
    for bound, name in ((lowest, "min"), (highest, "max")):
        if view and ((view[0] <= bound[first:]) & (bound[first:] <= view[1])).any():
            layers.append(
                Layer(
                    "steps", name, GREEN, times, bound, dash="dotted" if name == "min" else "dashed", size=1
                )
            )
    recent = (times[first], times[-1]) if first else None
    return Chart(layers, Axis(names[0], view=recent), Axis(names[1], view=view))


def stretch_of(chart: Chart) -> str:
    """How much of a held series is in view, in words."""
    readings = chart.layers[0]
    shown = len(readings.within(chart.x.view) if chart.x.view else readings.x)
    return f"the last {shown:,} of {len(readings.x):,} rows"


def _first_shown(times: Any, values: Floats, edges: Floats) -> int:
    """Where the longest recent stretch starts in which the band can be seen."""
    for rows in _STRETCHES:
        first = max(len(times) - rows, 0)
        with np.errstate(invalid="ignore"):
            widths = edges[1, first:] - edges[0, first:]
        widths, view = widths[~np.isnan(widths)], span(values[:, first:])
        if not len(widths) or view is None or np.median(widths) >= _THINNEST * (view[1] - view[0]):
            break
    # Hiding only a few rows gains nothing.
    return first if first > rows / 4 and times[first] != times[-1] else 0


def _keep_range(decisions: Any) -> tuple[Any, Any]:
    """A joint band has no edges for one state, so its half-width stands in."""
    if hasattr(decisions, "keep_low"):
        return decisions.keep_low, decisions.keep_high
    return decisions.centre - decisions.half_width, decisions.centre + decisions.half_width


def _cut_short(edges: Floats, values: Floats) -> Floats:
    """An edge that is infinite, or far beyond all that is drawn, is brought closer."""
    bottom, top = span(values) or (0.0, 1.0)
    margin = (top - bottom) / 2
    return np.clip(edges, bottom - margin, top + margin)


def state_path(ax: "Axes | None", means: Any, errors: Any, column: int) -> "Axes":
    mean, reach = _column(means, column), Z_95 * _column(errors, column)
    times = np.asarray(getattr(means, "index", np.arange(len(mean))))
    layers = [
        band("95% interval", times, mean - reach, mean + reach),
        Layer("line", "estimate", BLUE, times, mean),
    ]
    return draw(Chart(layers, Axis("time" if times.dtype.kind == "M" else "row"), Axis("state")), ax)


def cost_curve(
    ax: "Axes | None", widths: Floats, paid: Floats, error: Floats, best: tuple[float, float]
) -> "Axes":
    """What each half-width costs in revisions and in error. `best` is a half-width and its cost."""
    ax = axes(ax)
    ax.plot(widths, paid + error, color=BLUE, label="total")
    ax.plot(widths, paid, "--", color=ORANGE, label="revisions")
    ax.plot(widths, error, ":", color=RED, label="error")
    ax.plot(*best, "o", color=BLUE, label="best")
    ax.set_ylim(0, 3 * best[1])
    return finish(ax, Axis("half-width"), Axis("cost per unit of time"))


def band_slice(
    ax: "Axes | None", widths: Floats, distance: Callable[[Floats], Floats], columns: list[int]
) -> "Axes":
    """The errors in two coordinates that lie within a `distance` of 1."""
    ax = axes(ax)
    angle = np.linspace(0, 2 * np.pi, 361)
    finite = np.where(np.isfinite(widths), widths, 1.0)[columns]
    rays = np.zeros((len(angle), len(widths)))
    rays[:, columns] = np.column_stack([np.cos(angle), np.sin(angle)]) * finite
    edge = rays[:, columns] / np.maximum(distance(rays), 0.1)[:, None]
    ax.fill(*edge.T, facecolor=SKY, edgecolor=BLUE, alpha=0.5, label="hold")
    ax.plot(0, 0, "+", color=RED, label="after a revision")
    return finish(ax, Axis(f"error in state {columns[0]}"), Axis(f"error in state {columns[1]}"))


def band_over_time(ax: "Axes | None", times: Floats, lower: Floats, upper: Floats) -> "Axes":
    ax = axes(ax)
    reach = 3 * np.median(upper[np.isfinite(upper)]) if np.isfinite(upper).any() else 1.0
    lower, upper = np.maximum(lower, -2 * reach), np.minimum(upper, 2 * reach)
    ax.fill_between(times, lower, upper, color=SKY, alpha=0.4, label="hold")
    ax.set_ylim(-reach, reach)
    return finish(ax, Axis("time"), Axis("estimate less value held"))


def cost_chart(rules: Sequence[str], revision_cost: Floats, error_cost: Floats) -> Chart:
    """The costs have a row for each series and a column for each rule."""
    error = np.nansum(error_cost, axis=0)
    total, y = error + np.nansum(revision_cost, axis=0), -np.arange(len(rules))
    layers = [
        Layer("bars", "error", BLUE, np.zeros(len(y)), y, x2=error),
        Layer("bars", "revisions", ORANGE, error, y, x2=total, texts=tuple(map(number, total))),
    ]
    view = 0.0, 1.3 * float(total.max()) or 1.0  # with room for the totals
    return Chart(layers, Axis("total cost after the training rows", view=view), Axis("", names=tuple(rules)))


def cost_bars(ax: "Axes | None", rules: Sequence[str], revision_cost: Floats, error_cost: Floats) -> "Axes":
    return draw(cost_chart(rules, revision_cost, error_cost), ax)


def _column(x: Any, column: int) -> Any:
    x = np.asarray(x)
    return x if x.ndim == 1 else x[:, column]
