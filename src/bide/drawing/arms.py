"""A picture of several arms side by side."""

from collections.abc import Mapping, Sequence

import numpy as np

from bide._checks import Floats
from bide._normal import Z_95
from bide._text import printable
from bide._words import percent
from bide.drawing.chart import BLUE, GREEN, GREY, ORANGE, Axis, Chart, Layer

_LETTERS = 26  # of a name; a whole headline would leave no room for the plot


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
