"""The picture of an answer, and zooming along it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num, num2date
from matplotlib.figure import Figure

from bide.drawing.canvas import draw
from bide.drawing.chart import ALONG_X, Chart, span
from bide.views.html import source_of, styled
from bide.views.verdict import Picture

_PIXELS = 90  # to an inch, which makes the plot's text as large as the page's small print
_NARROWEST = 1e-4  # of all the history: a few rows of a long series


class Plot(NamedTuple):
    """An image, in which the x axis runs between its `limits`, over the `axes`' share of its width.

    Attributes:
        moves: What dragging does, for a keyboard or a thumb: the stretch that each button goes to, if any.
    """

    source: str
    title: str
    caption: str
    axes: list[float]
    limits: list[float]
    moves: dict[str, Any]


@styled()
def plot(shown: Picture, stretch: Any, width: float) -> Plot:
    width, ends = min(max(width, 330), 1400), _ends(shown.chart)  # a legend needs this much
    figure = Figure((width / _PIXELS, (340 if width > 500 else 290) / _PIXELS))
    ax = draw(_zoomed(shown, stretch and ends and _within(stretch, *ends)), figure.add_subplot())
    _make_room(figure, ax, shown.chart)
    source, (first, last), moves = source_of(figure), map(float, ax.get_xlim()), {}
    if ends:  # zooming keeps the latest row in sight
        size, last = min(last, ends[1]) - max(first, ends[0]), min(last, ends[1])
        moves = {
            "Zoom in": size > _NARROWEST * (ends[1] - ends[0]) and [last - size / 2, last],
            "Earlier": first > ends[0] and [last - 1.5 * size, last - size / 2],
            "Later": last < ends[1] and [last - size / 2, last + size / 2],
            "Show all": "all",
        }
    # A long history's caption says which rows are in view, and zooming changes that.
    caption = "Double-click to go back to the latest rows." if shown.whole and stretch else shown.caption
    return Plot(source, shown.title, caption, list(ax.get_position().intervalx), list(ax.get_xlim()), moves)


def _ends(chart: Chart) -> tuple[float, float] | None:
    """Of the rows along x, as the axis counts. A picture without such rows cannot be zoomed."""
    along = [layer.x for layer in chart.layers if layer.kind in ALONG_X and not chart.y.names]
    ends = [float(date2num(x[end]) if chart.dated else x[end]) for x in along if len(x) for end in (0, -1)]
    return (min(ends), max(ends)) if len(set(ends)) > 1 else None


def _within(stretch: Any, start: float, end: float) -> Any:
    """The same length of the axis, moved so that it does not leave the rows."""
    if stretch == "all":
        return stretch
    size = min(stretch[1] - stretch[0], end - start)
    first = min(max(stretch[0], start), end - size)
    return first, first + size


def _make_room(figure: Figure, ax: Axes, chart: Chart) -> None:
    """Matplotlib's own layout takes two fifths of a drawing's time, so it is kept for rows with names."""
    if chart.y.names:
        return figure.set_layout_engine("constrained")
    width, height = figure.get_size_inches()
    digits = max(map(len, ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks()))), default=0)
    legend = ax.get_legend()
    above = legend.get_window_extent().height / figure.dpi if legend else 0
    # In inches: the axis's label and its widest tick; half a tick; the legend; two lines of date and a label.
    figure.subplots_adjust(
        left=min((0.4 + 0.09 * digits) / width, 0.5),
        right=1 - 0.25 / width,
        top=1 - (above + 0.1) / height,
        bottom=0.65 / height,
    )


def _zoomed(shown: Picture, stretch: Any) -> Chart:
    if not stretch:
        return shown.chart.cropped()
    if stretch == "all":
        return shown.whole or shown.chart
    chart, (first, last) = shown.chart, stretch
    ends: Any = (first, last)
    if chart.dated:
        ends = tuple(np.datetime64(num2date(end, "UTC").replace(tzinfo=None), "ms") for end in ends)
    chart = replace(chart, x=replace(chart.x, view=ends))
    seen = [edge for layer in chart.cropped().layers if layer.kind in ALONG_X for edge in (layer.y, layer.y2)]
    seen = [edge for edge in seen if edge is not None]
    # Only a long history's height follows the zoom. Other pictures need their edges to stay in sight.
    if shown.whole and seen:
        chart = replace(chart, y=replace(chart.y, view=span(*seen)))
    return chart
