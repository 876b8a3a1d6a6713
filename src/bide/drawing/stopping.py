"""Pictures of arms, beliefs and effects."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bide._checks import Bools, Floats
from bide._normal import Z_95
from bide._text import percent, printable
from bide.drawing.canvas import axes, draw, finish
from bide.drawing.chart import BLUE, GREEN, GREY, ORANGE, RED, Axis, Chart, Kind, Layer, band, span, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes


CHANCE = Axis("chance that it is the good type", percent=True, view=(0, 1.02))

_LETTERS = 26  # of a name; a whole headline would leave no room for the plot

_MOST_LINES = 200  # more would hide each other


# Pictures of values, beliefs and effects.


def value_chart(bandit: Any) -> Chart:
    """A bandit's value at each belief, above that of deciding now."""
    p = np.linspace(0, 1, 201)
    value = bandit.value(p)
    blind = np.maximum(p * bandit.rates[0] + (1 - p) * bandit.rates[1], bandit.safe)
    layers = [
        band("option to decide later", p, blind, value),
        Layer("line", "value", BLUE, p, value),
        Layer("line", "deciding now", GREY, p, blind, dash="dashed"),
        Layer("rule", "cut-off", RED, x=np.array([bandit.cutoff]), dash="dotted"),
    ]
    return Chart(layers, Axis(CHANCE.label, percent=True), Axis("payoff per unit of time"))


def value_curve(ax: "Axes | None", bandit: Any) -> "Axes":
    return draw(value_chart(bandit), ax)


def belief_chart(times: Any, belief: Floats, cutoff: Floats, name: str) -> Chart:
    layers = [
        Layer("band", "", RED, times, np.zeros(len(times)), y2=cutoff, opacity=0.15),
        Layer("line", "stop at or below", RED, times, cutoff, dash="dashed"),
        Layer("line", "belief", BLUE, times, belief),
        Layer("points", "", BLUE, times[-1:], belief[-1:], size=7),
    ]
    return Chart(layers, Axis(name), CHANCE)


def with_change(chart: Chart, at: Any) -> Chart:
    """`at` is an array of one time, or of none."""
    rule = Layer("rule", "changed", ORANGE, x=at, dash="dotted")
    return Chart([*chart.layers, rule], chart.x, chart.y) if len(at) else chart


def belief_path(ax: "Axes | None", times: Any, belief: Floats, cutoff: Floats, name: str) -> "Axes":
    return draw(belief_chart(times, belief, cutoff, name), ax)


def effect_chart(
    times: Any, path: dict[str, Floats], names: tuple[str, str], relative: bool, flipped: bool
) -> Chart:
    at = np.flatnonzero(np.r_[times[1:] != times[:-1], True])  # the last row at each time has both arms in
    x = times[at]
    effect, low, high, lower, upper = (
        path[name][at] for name in ("effect", "low", "high", "lower_edge", "upper_edge")
    )
    layers = [band("95% interval", x, low, high), Layer("line", "effect", BLUE, x, effect)]
    if len(x) == 1:  # a band or a line through one time has no width
        layers = [Layer("ranges", "95% interval", BLUE, x, low, y2=high)]
    layers.append(Layer("points", "effect" * (len(x) == 1), BLUE, x[-1:], effect[-1:], size=7))
    # The first few rows swing so widely that they would flatten the rest.
    view = span(0.0, *(column[len(x) // 10 :] for column in (effect, low, high, lower, upper)))
    return Chart([*layers, *_edges(x, lower, upper, flipped)], Axis(names[0]), Axis(names[1], relative, view))


def edges_chart(test: Any, relative: bool, flipped: bool) -> Chart:
    """A test's edges at each review up to its horizon."""
    reviews = np.linspace(0, test.horizon, 200)
    lower, upper = test.edges(reviews)
    lower, upper = (-upper, -lower) if flipped else (lower, upper)
    layers = [band("continue", reviews, lower, upper), *_edges(reviews, lower, upper, flipped)]
    return Chart(layers, Axis("reviews so far"), Axis("estimated effect", relative))


def edges_ahead(ax: "Axes | None", test: Any, relative: bool, flipped: bool) -> "Axes":
    return draw(edges_chart(test, relative, flipped), ax)


def _edges(x: Any, lower: Floats, upper: Floats, flipped: bool) -> list[Layer]:
    adopt, stop = (lower, upper) if flipped else (upper, lower)
    kind: Kind = "line" if len(x) > 1 else "rule"
    along = x if len(x) > 1 else None
    return [
        Layer(kind, f"adopt {'below' if flipped else 'above'}", GREEN, along, adopt, dash="dashdot"),
        Layer(kind, f"stop {'above' if flipped else 'below'}", RED, along, stop, dash="dashed"),
        Layer("rule", "", GREY, y=np.zeros(1), size=0.6),
    ]


# A picture of several arms side by side.


def arms_chart(names: Sequence[str], arms: Mapping[str, Floats], axis: Axis, safe: float | None) -> Chart:
    """Each arm's estimate with its 95% interval, its index and its share, the first arm on top."""
    y, layers = -np.arange(len(names)), []
    for chosen, colour, meaning in (
        (arms["share"] > 0, BLUE, "runs"),
        (arms["share"] == 0, GREY, "gets none"),
    ):
        if chosen.any():
            x, reach = arms["estimate"][chosen], Z_95 * arms["standard_error"][chosen]
            layers.append(Layer("ranges", "", colour, x - reach, y[chosen], x2=x + reach))
            layers.append(Layer("points", meaning, colour, x, y[chosen], size=7))
    layers.append(Layer("marks", "index", ORANGE, arms["index"], y, size=5))
    if safe is not None:
        layers.append(Layer("rule", "safe", GREEN, x=np.array([safe]), dash="dashed"))
    labels = tuple(map(_label, names, arms["share"]))
    return Chart(layers, axis, Axis("", view=(0.4 - len(names), 0.6), names=labels))


def _label(name: str, share: float) -> str:
    """Long names often start alike, so their middles are left out."""
    short = name if len(name) <= _LETTERS else f"{name[: _LETTERS // 2]}…{name[-_LETTERS // 2 + 1 :]}"
    return printable(short) + f" ({percent(share)})" * bool(share > 0)


# Past tests beside the prior that was fitted to them.


def past_effects(observed: Floats, error: Floats, lift: float, relative: bool) -> Chart:
    order = np.argsort(observed)
    x, y, reach = np.arange(1, len(order) + 1), observed[order], Z_95 * error[order]
    layers = [
        band("two in three true effects", np.array([0, len(x) + 1]), np.full(2, -lift), np.full(2, lift)),
        Layer("ranges", "95% interval", GREY, x, y - reach, y2=y + reach, size=0.8),
        Layer("points", "estimate", BLUE, x, y, size=4),
        Layer("rule", "", GREY, y=np.zeros(1), size=0.6),
    ]
    return Chart(layers, Axis("tests, by their estimates"), Axis("effect", relative))


# A picture of simulated arms.


def arms_over_time(
    ax: "Axes | None", times: Floats, values: Floats, good: Bools, stops: Floats, beliefs: bool
) -> "Axes":
    ax, named = axes(ax), set()
    for arm in range(min(len(good), _MOST_LINES)):
        shown = values[times <= stops[arm], arm] if beliefs else values[:, arm]
        at, name = thinned(shown), "good arm" if good[arm] else "bad arm"
        label = None if name in named else name
        ax.plot(
            times[at], shown[at], color=BLUE if good[arm] else ORANGE, linewidth=0.9, alpha=0.7, label=label
        )
        named.add(name)
    if len(stopped := np.flatnonzero(np.isfinite(stops[:_MOST_LINES]))):
        last = values[np.searchsorted(times, stops[stopped]), stopped]
        ax.plot(stops[stopped], last, "x", color=RED, label="stopped", clip_on=False)
    if beliefs:
        ax.set_ylim(0, 1.02)
    return finish(ax, Axis("time"), CHANCE if beliefs else Axis("total payoff"))
