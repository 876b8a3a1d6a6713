"""A verdict as HTML: the parts that the page shares, and the report, which needs no other file."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from bide import __version__
from bide._text import printable
from bide.drawing.canvas import SIZE, draw
from bide.drawing.chart import SKY, Axis, Chart
from bide.options.mentions import spelt
from bide.views.verdict import Picture, Verdict

# Plots look the same whatever the user's matplotlibrc says. A style cannot set the clock.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "bide", "legend.fontsize": 9, "axes.edgecolor": "#8d97a5"}
_CLOCK: Any = {"timezone": "UTC", "date.epoch": "1970-01-01T00:00:00"}
_DRAWING = threading.Lock()  # Matplotlib's settings are the whole process's
_NARROW = (4.4, 3.2)  # inches: a phone's width, or half a desktop's
_STRIP = 0.9  # inches of height for the whole history
_STRIP_BINS = 150
_MOST_ROWS = 500  # of a table in a report

TEMPLATES = Environment(
    loader=PackageLoader("bide.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=lambda x: x if isinstance(x, Markup) else printable(str(x)),
)


def report(verdict: Verdict, command: str) -> str:
    assert verdict.picture
    pictures = list(map(verdict.picture, verdict.drawn))
    # Several stand two abreast, so a wide one is only for a picture that is alone.
    images = [
        (one, _image(one, *_NARROW), _image(one, *SIZE) if len(pictures) == 1 else "") for one in pictures
    ]
    return TEMPLATES.get_template("report.html").render(
        verdict=verdict,
        title=spelt(verdict.headline, "words"),
        images=images,
        most=_MOST_ROWS,
        command=command,
        version=__version__,
    )


@contextmanager
def styled() -> Iterator[None]:
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), matplotlib.rc_context(_CLOCK):
        warnings.filterwarnings("ignore", "Glyph")  # text is set in the reader's fonts
        yield


def source_of(figure: Figure) -> str:
    """SVG as the source of an image, where no script could run."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=180, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


@styled()
def _image(picture: Picture, width: float, height: float) -> str:
    heights = [height, _STRIP] if picture.whole else [height]
    figure = Figure((width, sum(heights)), layout="constrained")
    axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    draw(picture.chart.cropped(), axes[0])
    if picture.whole and picture.chart.x.view:
        draw(_outline(picture.whole), axes[1], legend=False)
        axes[1].axvspan(*picture.chart.x.view, color=SKY, alpha=0.5)
        axes[1].set_yticks([])
        axes[1].spines["left"].set_visible(False)
        axes[1].tick_params(labelsize=8)
        axes[1].xaxis.label.set_size(8)
    return source_of(figure)


def _outline(whole: Chart) -> Chart:
    """The readings and the value held are all that can be made out in a strip."""
    layers = [
        replace(layer, kind="line" if layer.kind == "points" else layer.kind, size=0.6)
        for layer in whole.layers
        if layer.name in ("reading", "held")
    ]
    return Chart(layers, Axis("the whole history; the part above is shaded"), Axis("")).thinned(_STRIP_BINS)
