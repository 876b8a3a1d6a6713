"""`.plot()`: which picture goes with which object."""

from typing import Any

from matplotlib.axes import Axes

from bide.drawing import revising as revising_plots
from bide.drawing import stopping as stopping_plots
from bide.drawing.canvas import SIZE

_PICTURES: dict[str, Any] = {
    "ABTest": stopping_plots.ab_test,
    "Backtest": revising_plots.backtest,
    "Band": revising_plots.band,
    "Bandit": stopping_plots.bandit,
    "ExactBand": revising_plots.exact_band,
    "Filtered": revising_plots.filtered,
    "Posterior": stopping_plots.posterior,
    "Track": revising_plots.track,
    "VectorTrack": revising_plots.vector_track,
}


def plot(thing: object, ax: Axes | None, **options: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    draw = next(_PICTURES[kind.__name__] for kind in type(thing).__mro__ if kind.__name__ in _PICTURES)
    return draw(thing, ax, **options)
