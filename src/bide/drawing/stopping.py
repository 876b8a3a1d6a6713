"""Pictures of values, beliefs and effects."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bide._checks import Floats
from bide.drawing.canvas import BLUE, GREEN, GREY, RED, as_percent, axes, finish, shade, thinned


def value_curve(ax: Axes | None, p: Floats, value: Floats, blind: Floats, cutoff: float) -> Axes:
    """The value at each belief p, above the `blind` value of deciding now."""
    ax = axes(ax)
    shade(ax, p, blind, value, "option to decide later", alpha=0.4)
    ax.plot(p, value, color=BLUE, label="value")
    ax.plot(p, blind, "--", color=GREY, label="deciding now")
    ax.axvline(cutoff, color=RED, linestyle=":", label="cut-off")
    as_percent(ax.xaxis)
    return finish(ax, "chance that it is the good type", "payoff per unit of time")


def belief_path(ax: Axes | None, times: Any, belief: Floats, cutoff: Floats, name: str) -> Axes:
    ax = axes(ax)
    at = thinned(belief)
    ax.fill_between(times[at], 0, cutoff[at], color=RED, alpha=0.15, linewidth=0)
    ax.plot(times[at], cutoff[at], "--", color=RED, label="stop at or below")
    ax.plot(times[at], belief[at], color=BLUE, label="belief")
    ax.plot(times[-1:], belief[-1:], "o", color=BLUE, clip_on=False)
    ax.set_ylim(0, 1.02)
    as_percent(ax.yaxis)
    return finish(ax, name, "chance that it is the good type", times)


def effect_path(
    ax: Axes, times: Any, path: dict[str, Floats], names: tuple[str, str], relative: bool, flipped: bool
) -> Axes:
    at = thinned(path["effect"])
    at = at[np.r_[times[at][1:] != times[at][:-1], True]]  # the last row at each time has both arms in
    shade(ax, times[at], path["low"][at], path["high"][at], "95% interval")
    ax.plot(times[at], path["effect"][at], color=BLUE, label="effect")
    ax.plot(times[-1:], path["effect"][-1:], "o", color=BLUE)
    edges(ax, times[at], path["lower_edge"][at], path["upper_edge"][at], relative, flipped)
    return finish(ax, *names, times)


def edges_ahead(
    ax: Axes | None, reviews: Floats, lower: Floats, upper: Floats, relative: bool, flipped: bool
) -> Axes:
    ax = axes(ax)
    lower, upper = (-upper, -lower) if flipped else (lower, upper)
    shade(ax, reviews, lower, upper, "continue")
    edges(ax, reviews, lower, upper, relative, flipped)
    return finish(ax, "reviews so far", "estimated effect")


def edges(ax: Axes, x: Any, lower: Floats, upper: Floats, relative: bool, flipped: bool) -> None:
    adopt, stop = (lower, upper) if flipped else (upper, lower)
    ax.plot(x, adopt, "-.", color=GREEN, label=f"adopt {'below' if flipped else 'above'}")
    ax.plot(x, stop, "--", color=RED, label=f"stop {'above' if flipped else 'below'}")
    ax.axhline(0, color=GREY, linewidth=0.6)
    if relative:
        as_percent(ax.yaxis)
