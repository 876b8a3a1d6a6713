"""A picture of several arms side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from bide._checks import Floats
from bide.drawing.canvas import BLUE, GREEN, GREY, ORANGE, as_percent, finish

_LETTERS = 28  # of a name; a whole headline would leave no room for the plot


def arm_estimates(
    ax: Axes, names: Sequence[str], arms: Mapping[str, Floats], label: str, rates: bool, safe: float | None
) -> Axes:
    """Each arm's estimate with its 95% interval, its index and its share, the first arm on top."""
    y = -np.arange(len(names))
    for chosen, colour, meaning in (
        (arms["share"] > 0, BLUE, "runs"),
        (arms["share"] == 0, GREY, "gets none"),
    ):
        if chosen.any():
            reach = 1.96 * arms["standard_error"][chosen]
            ax.errorbar(arms["estimate"][chosen], y[chosen], xerr=reach, fmt="o", color=colour, label=meaning)
    ax.plot(arms["index"], y, "D", color=ORANGE, markersize=5, label="index", zorder=3)
    if safe is not None:
        ax.axvline(safe, color=GREEN, linestyle="--", label="safe")
    short = [name if len(name) <= _LETTERS else f"{name[: _LETTERS - 3]}..." for name in names]
    ax.set_yticks(y, short, parse_math=False)
    ax.set_ylim(y[-1] - 0.6, 0.6)
    shares = ax.secondary_yaxis("right")
    shares.set_yticks(y, ["" if np.isnan(share) else f"{share:.0%}" for share in arms["share"]])
    shares.set_ylabel("share")
    if rates:
        as_percent(ax.xaxis)
    return finish(ax, label, "")
