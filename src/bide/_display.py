"""The `.plot()` method of models and results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plottable:
    """Something that `bide.reports.plots` knows how to draw."""

    __slots__ = ()

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw on a matplotlib axes, or on a new one, and return it."""
        # Looked up by name at the call, so that the mathematics never depends on the drawing.
        return import_module("bide.reports.plots").plot(self, ax, **options)
