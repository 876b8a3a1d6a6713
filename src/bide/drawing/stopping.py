"""Pictures of values, beliefs and effects."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bide._checks import Floats
from bide.drawing.canvas import BLUE, GREEN, GREY, RED, SKY, as_percent, finish, thinned
from bide.stopping.bandit.learning import Posterior
from bide.stopping.bandit.model import Bandit
from bide.stopping.experiment.effect import ABTest


def bandit(model: Bandit, ax: Axes) -> Axes:
    """The value, and what it adds to the better of stopping now and never stopping."""
    model.evidence  # noqa: B018 - refuses a sweep
    p, (g1, g0) = np.linspace(0, 1, 201), model.rates
    value, blind = model.value(p), np.maximum(p * g1 + (1 - p) * g0, model.safe)
    ax.fill_between(p, blind, value, color=SKY, alpha=0.4, linewidth=0, label="option to decide later")
    ax.plot(p, value, color=BLUE, label="value")
    ax.plot(p, blind, "--", color=GREY, label="deciding now")
    ax.axvline(model.cutoff, color=RED, linestyle=":", label="cut-off")
    as_percent(ax.xaxis)
    return finish(ax, "chance that it is the good type", "payoff per unit of time")


def belief_path(ax: Axes, times: Any, belief: Floats, cutoff: Floats, name: str) -> Axes:
    at = thinned(belief)
    ax.fill_between(times[at], 0, cutoff[at], color=RED, alpha=0.15, linewidth=0)
    ax.plot(times[at], cutoff[at], "--", color=RED, label="stop at or below")
    ax.plot(times[at], belief[at], color=BLUE, label="belief")
    ax.plot(times[-1:], belief[-1:], "o", color=BLUE, clip_on=False)
    ax.set_ylim(0, 1.02)
    as_percent(ax.yaxis)
    return finish(ax, name, "chance that it is the good type", times)


def posterior(result: Posterior, ax: Axes) -> Axes:
    return belief_path(ax, result.times, result.belief, np.full(len(result.times), result.cutoff), "time")


def effect_path(
    ax: Axes, times: Any, path: dict[str, Floats], names: tuple[str, str], relative: bool, flipped: bool
) -> Axes:
    at = thinned(path["effect"])
    at = at[np.r_[times[at][1:] != times[at][:-1], True]]  # the last row at each time has both arms in
    ax.fill_between(
        times[at], path["low"][at], path["high"][at], color=SKY, alpha=0.3, linewidth=0, label="95% interval"
    )
    ax.plot(times[at], path["effect"][at], color=BLUE, label="effect")
    ax.plot(times[-1:], path["effect"][-1:], "o", color=BLUE)
    edges(ax, times[at], path["lower_edge"][at], path["upper_edge"][at], relative, flipped)
    return finish(ax, *names, times)


def ab_test(model: ABTest, ax: Axes, relative: bool = False, flipped: bool = False) -> Axes:
    reviews = np.linspace(0, model.horizon, 200)
    lower, upper = model.edges(reviews)
    lower, upper = (-upper, -lower) if flipped else (lower, upper)
    ax.fill_between(reviews, lower, upper, color=SKY, alpha=0.3, linewidth=0, label="continue")
    edges(ax, reviews, lower, upper, relative, flipped)
    return finish(ax, "reviews so far", "estimated effect")


def edges(ax: Axes, x: Any, lower: Floats, upper: Floats, relative: bool, flipped: bool) -> None:
    adopt, stop = (lower, upper) if flipped else (upper, lower)
    ax.plot(x, adopt, "-.", color=GREEN, label=f"adopt {'below' if flipped else 'above'}")
    ax.plot(x, stop, "--", color=RED, label=f"stop {'above' if flipped else 'below'}")
    ax.axhline(0, color=GREY, linewidth=0.6)
    if relative:
        as_percent(ax.yaxis)
