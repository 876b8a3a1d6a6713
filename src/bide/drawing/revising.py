"""Pictures of filters, bands, revisions and backtests."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bide._errors import ModelError
from bide._normal import Z_95
from bide._words import number
from bide.drawing.canvas import BLUE, GREY, ORANGE, RED, SKY, finish, thinned
from bide.filtering.filtered import Filtered
from bide.jobs.backtest.scoring import Backtest
from bide.jobs.track.arrays import Track
from bide.revising.bands.band import Band
from bide.revising.bands.programme import ExactBand
from bide.revising.bands.stepped import cost_of_width
from bide.revising.vector import VectorTrack

_MOST_MARKS = 300


def held_series(
    ax: Axes, times: Any, y: Any, decisions: Any, names: tuple[str, str], column: int = 0
) -> Axes:
    """The readings, the estimate, the value in force with its band, and the revisions."""
    y, estimate, width, held, revised = (
        _column(x, column)
        for x in (y, decisions.estimate, decisions.half_width, decisions.held, decisions.revised)
    )
    times = np.arange(len(held)) if times is None else np.asarray(times)
    at, marks = thinned(y, held), np.flatnonzero(revised)
    ax.plot(
        times[at],
        y[at],
        ".",
        color=GREY,
        markersize=4 if len(at) < 400 else 1.5,
        label="reading" if np.isfinite(y[at]).any() else None,
        rasterized=len(at) > 1000,
    )
    ax.fill_between(
        times[at],
        (held - width)[at],
        (held + width)[at],
        step="post",
        color=SKY,
        alpha=0.3,
        linewidth=0,
        label="band",
    )
    ax.plot(times[at], estimate[at], color=ORANGE, linewidth=1, label="estimate")
    ax.step(
        times[at],
        held[at],
        where="post",
        color=BLUE,
        linewidth=1.6 if len(marks) < _MOST_MARKS else 0.8,
        label="held",
    )
    if 0 < len(marks) < _MOST_MARKS:
        ax.plot(times[marks], held[marks], "D", color=RED, markersize=3.5, label="revision")
    return finish(ax, *names, times)


def track(result: Track, ax: Axes, column: int = 0) -> Axes:
    names = "row" if result.times is None else "time", str(getattr(result.held, "name", None) or "value")
    return held_series(ax, result.times, result.y, result, names, column)


def vector_track(result: VectorTrack, ax: Axes, column: int = 0) -> Axes:
    return held_series(
        ax, None, np.full(len(result.held), np.nan), result, ("row", f"state {column}"), column
    )


def filtered(result: Filtered, ax: Axes, column: int = 0) -> Axes:
    mean, cov = _column(result.mean, column), np.asarray(result.cov)
    reach = Z_95 * np.sqrt(cov[:, column, column] if cov.ndim == 3 else _column(cov, column))
    at, times = thinned(mean), np.asarray(getattr(result.mean, "index", np.arange(len(mean))))
    ax.fill_between(
        times[at],
        (mean - reach)[at],
        (mean + reach)[at],
        color=SKY,
        alpha=0.3,
        linewidth=0,
        label="95% interval",
    )
    ax.plot(times[at], mean[at], color=BLUE, label="estimate")
    return finish(ax, "time" if times.dtype.kind == "M" else "row", "state", times)


def band(model: Band, ax: Axes, columns: tuple[int, int] = (0, 1)) -> Axes:
    """In one dimension, cost against width; in more, the band's slice in two coordinates."""
    widths = np.atleast_1d(model.half_width)
    if len(widths) > 1:
        return _ellipse(model, ax, list(columns))
    if not 0 < widths[0] < math.inf:
        raise ModelError(f"A band of half-width {widths[0]:g} has no cost curve to draw.")
    tried = widths[0] * np.linspace(0.3, 2.5, 80)
    Sigma, Gamma = np.ravel(model.variance)[0], np.ravel(model.error_cost)[0]
    rate, error = cost_of_width(tried, Sigma, model.step)
    ax.plot(tried, model.switch_cost * rate + Gamma * error, color=BLUE, label="total")
    ax.plot(tried, model.switch_cost * rate, "--", color=ORANGE, label="revisions")
    ax.plot(tried, Gamma * error, ":", color=RED, label="error")
    ax.plot(widths, model.cost_rate, "o", color=BLUE, label="best")
    ax.set_ylim(0, 3 * model.cost_rate)
    return finish(ax, "half-width", "cost per unit of time")


def exact_band(solution: ExactBand, ax: Axes) -> Axes:
    lower, upper = (edge[:, len(solution.levels) // 2] for edge in (solution.lower, solution.upper))
    reach = 3 * np.median(upper[np.isfinite(upper)]) if np.isfinite(upper).any() else 1.0
    ax.fill_between(
        solution.times,
        np.maximum(lower, -2 * reach),
        np.minimum(upper, 2 * reach),
        color=SKY,
        alpha=0.4,
        label="hold",
    )
    ax.set_ylim(-reach, reach)
    return finish(ax, "time", "estimate less value held")


def backtest(result: Backtest, ax: Axes) -> Axes:
    paid, error = (np.nansum(x, axis=0) for x in (result.revision_cost, result.error_cost))
    ax.barh(result.rules, error, color=BLUE, label="error")
    ax.bar_label(
        ax.barh(result.rules, paid, left=error, color=ORANGE, label="revisions"),
        list(map(number, paid + error)),
        padding=3,
    )
    ax.invert_yaxis()
    ax.set_xlim(0, 1.15 * (paid + error).max() or 1)
    return finish(ax, "total cost after the training rows", "")


def _ellipse(model: Band, ax: Axes, columns: list[int]) -> Axes:
    angle = np.linspace(0, 2 * np.pi, 361)
    finite = np.where(np.isfinite(model.half_width), model.half_width, 1.0)[columns]
    rays = np.zeros((len(angle), len(model.half_width)))
    rays[:, columns] = np.column_stack([np.cos(angle), np.sin(angle)]) * finite
    edge = rays[:, columns] / np.maximum(model.shape.distance(rays), 0.1)[:, None]
    ax.fill(*edge.T, facecolor=SKY, edgecolor=BLUE, alpha=0.5, label="hold")
    ax.plot(0, 0, "+", color=RED, label="after a revision")
    return finish(ax, f"error in state {columns[0]}", f"error in state {columns[1]}")


def _column(x: Any, column: int) -> Any:
    x = np.asarray(x)
    return x if x.ndim == 1 else x[:, column]
