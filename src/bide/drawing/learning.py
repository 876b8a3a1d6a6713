"""Past tests beside the prior that was fitted to them."""

import numpy as np
from matplotlib.axes import Axes

from bide._checks import Floats
from bide._normal import Z_95
from bide.drawing.canvas import BLUE, GREY, as_percent, finish, shade


def past_effects(ax: Axes, observed: Floats, error: Floats, lift: float, relative: bool) -> Axes:
    order = np.argsort(observed)
    x, y, reach = np.arange(1, len(order) + 1), observed[order], Z_95 * error[order]
    shade(ax, [0, len(x) + 1], -lift, lift, "two in three true effects")
    ax.vlines(x, y - reach, y + reach, color=GREY, linewidth=0.8, label="95% interval")
    ax.plot(x, y, ".", color=BLUE, label="estimate")
    ax.axhline(0, color="black", linewidth=0.5)
    if relative:
        as_percent(ax.yaxis)
    return finish(ax, "tests, by their estimates", "effect")
