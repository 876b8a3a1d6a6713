"""What every plot shares: colours that the colour-blind can tell apart, thinning, and safe labels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from bide._checks import Floats, Ints
from bide._text import printable

# Okabe and Ito's palette.
BLUE, SKY, ORANGE, RED, GREEN, GREY = "#0072B2", "#56B4E9", "#E69F00", "#D55E00", "#009E73", "#8A8A8A"
SIZE = (8.0, 3.8)
_BINS = 700


def axes(ax: Axes | None) -> Axes:
    """The axes given, or new ones. Only new ones need pyplot, which picks a window system."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=SIZE, layout="constrained")[1]


def shade(ax: Axes, x: Any, lower: Any, upper: Any, label: str, alpha: float = 0.3, **style: Any) -> None:
    ax.fill_between(x, lower, upper, color=SKY, alpha=alpha, linewidth=0, label=label, **style)


def thinned(*columns: Floats) -> Ints:
    """Rows that draw the same picture as all would: the ends, and each column's extremes in each sliver."""
    rows = len(columns[0])
    if rows <= 4 * _BINS:
        return np.arange(rows)
    width = -(-rows // _BINS)
    keep = [np.array([0, rows - 1])]
    for column in columns:
        bins = np.pad(np.asarray(column, float), (0, -rows % width), "edge").reshape(-1, width)
        for pick, blank in ((np.argmin, np.inf), (np.argmax, -np.inf)):
            keep.append(pick(np.where(np.isnan(bins), blank, bins), axis=1) + width * np.arange(len(bins)))
    return np.unique(np.minimum(np.concatenate(keep), rows - 1))


def finish(ax: Axes, x: str, y: str, times: Any = None, legend: bool = True) -> Axes:
    """Users' names go in as plain text: matplotlib would read $...$ as mathematics."""
    ax.set_xlabel(printable(x)[:80], parse_math=False, usetex=False)
    ax.set_ylabel(printable(y)[:50], parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    if times is not None and np.asarray(times).dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if legend:
        wide = ax.figure.bbox.width / ax.figure.dpi > 6
        ax.legend(
            frameon=False,
            ncols=5 if wide else 2,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0.2,
            columnspacing=1.2,
        )
    return ax


def as_percent(axis: Any) -> None:
    axis.set_major_formatter(PercentFormatter(1))
