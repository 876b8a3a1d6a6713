"""A chart drawn by matplotlib, which is slow to import and so is imported only then."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bide._text import printable
from bide.drawing.chart import Axis, Chart, Layer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (8.0, 3.8)
# Users' names go in as plain text: matplotlib would read $...$ as mathematics.
_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_DOTS = 1000  # more are smaller as pixels than as shapes


def axes(ax: "Axes | None") -> "Axes":
    """The axes given, or new ones. Only new ones need pyplot, which picks a window system."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=SIZE, layout="constrained")[1]


def draw(chart: Chart, ax: "Axes | None" = None, legend: bool = True) -> "Axes":
    ax = axes(ax)
    for layer in chart.thinned().layers:
        _add(ax, layer)
    if chart.x.view:
        # The last row is the one that matters, so it must not sit on the frame.
        first, last = chart.x.view
        first, last = ax.xaxis.convert_units(first), ax.xaxis.convert_units(last)
        ax.set_xlim(first, last + 0.015 * (last - first))
    if chart.y.view:
        ax.set_ylim(*chart.y.view)
    return finish(ax, chart.x, chart.y, legend)


def _add(ax: "Axes", layer: Layer) -> None:
    x, y = layer.x, layer.y
    style: dict[str, Any] = {"color": layer.colour, "alpha": layer.opacity, "label": layer.name or None}
    line: dict[str, Any] = style | {"linestyle": layer.dash, "linewidth": layer.size}
    match layer.kind:
        case "points":
            ax.plot(x, y, "o", markersize=layer.size, mew=0, rasterized=len(x) > _MOST_DOTS, **style)
        case "marks":
            ax.plot(x, y, "D", markersize=layer.size, zorder=3, **style)
        case "line":
            ax.plot(x, y, **line)
        case "steps":
            ax.step(x, y, where="post", **line)
        case "band":
            ax.fill_between(x, y, layer.y2, linewidth=0, **style)
        case "stepped band":
            ax.fill_between(x, y, layer.y2, step="post", linewidth=0, **style)
        case "bars":
            bars = ax.barh(y, layer.x2 - x, left=x, **style)
            if layer.texts:
                ax.bar_label(bars, layer.texts, padding=3, **_AS_TYPED)
        case "ranges" if layer.x2 is not None:
            ax.hlines(y, x, layer.x2, **line)
        case "ranges":
            ax.vlines(x, y, layer.y2, **line)
        case "rule" if x is not None:
            ax.axvline(x[0], **line)
        case "rule":
            ax.axhline(y[0], **line)


def finish(ax: "Axes", x: Axis, y: Axis, legend: bool = True) -> "Axes":
    """The labels, the ticks and the legend."""
    inches = ax.figure.bbox.width / ax.figure.dpi
    ax.set_xlabel(printable(x.label)[: int(10 * inches)], **_AS_TYPED)
    ax.set_ylabel(printable(y.label)[:40], **_AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    _mark(ax.xaxis, x, max(int(inches), 3))
    _mark(ax.yaxis, y, "auto")
    if legend and ax.get_legend_handles_labels()[1]:
        ax.legend(
            frameon=False,
            ncols=6 if inches > 6 else 3,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            borderaxespad=0.2,
            columnspacing=1.0,
            handletextpad=0.5,
        )
    return ax


def _mark(drawn: Any, axis: Axis, ticks: Any) -> None:
    from matplotlib.dates import AutoDateLocator
    from matplotlib.ticker import AutoLocator

    from bide.drawing.ticks import Dates, Plain

    locator = drawn.get_major_locator()
    if axis.names:
        drawn.set_ticks(-np.arange(len(axis.names)), list(map(printable, axis.names)), **_AS_TYPED)
    elif isinstance(locator, AutoDateLocator):
        locator = AutoDateLocator(locator.tz, minticks=3, maxticks=max(ticks + 2, 7))
        drawn.set_major_locator(locator)
        drawn.set_major_formatter(Dates(locator))
    elif isinstance(locator, AutoLocator):
        locator.set_params(nbins=ticks)
        drawn.set_major_formatter(Plain(axis.percent))
