"""A result as one HTML file that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bide._text import printable
from bide.drawing.canvas import SIZE
from bide.drawing.revising import held_series
from bide.drawing.stopping import belief_path, effect_path
from bide.jobs.backtest.job import BacktestResult
from bide.jobs.plan.job import PlanResult
from bide.jobs.stop.job import StopResult
from bide.jobs.track.job import TrackResult
from bide.jobs.what_if import variations
from bide.reports.text import backtest as backtest_text
from bide.reports.text import plan as plan_text
from bide.reports.text import stop as stop_text
from bide.reports.text import track as track_text
from bide.revising.rule import Decisions

MOST_GROUPS = 500


@dataclass(frozen=True)
class _Parts:
    """What differs from job to job."""

    text: Any
    draw: Callable[[Axes], Any]
    caption: str
    assumptions: list[str]
    table: tuple[list[str], list[list[Any]]] | None = None
    groups: int = 1


def page(result: Any, command: str) -> str:
    builders: dict[type, Any] = {
        TrackResult: _track,
        BacktestResult: _backtest,
        StopResult: _stop,
        PlanResult: _plan,
    }
    parts: _Parts = builders[type(result)](result)
    environment = Environment(
        loader=PackageLoader("bide.reports", "."),
        autoescape=True,
        finalize=lambda x: printable("" if x is None else str(x)),
    )
    return environment.get_template("page.html").render(
        headline=parts.text.headline(result),
        reasons=parts.text.reasons(result) if parts.groups == 1 else [],
        notices=result.notices,
        wide=_picture(parts.draw, SIZE),
        narrow=_picture(parts.draw, (4.6, 3.6)),
        parts=parts,
        more=max(parts.groups - MOST_GROUPS, 0),
        what_if=[
            (change, parts.text.brief(other)) for change, other in [("As given", result), *variations(result)]
        ],
        read=result.read,
        command=command,
        version=version("bide"),
    )


def _picture(draw: Callable[[Axes], Any], size: tuple[float, float]) -> str:
    """SVG as the source of an image, where no script could run and text is set in the reader's fonts."""
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bide", "legend.fontsize": 9}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        draw(figure.add_subplot())
        figure.savefig(
            file, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return base64.b64encode(file.getvalue()).decode()


def _track(result: TrackResult) -> _Parts:
    loaded, groups, first = result.loaded, result.loaded.groups, int(track_text.by_urgency(result)[0])
    at = slice(groups.starts[first], groups.starts[first + 1])
    rows, y = (
        groups.order[at],
        loaded.values if loaded.trials is None else loaded.values / np.maximum(loaded.trials, 1e-300),
    )
    decisions = Decisions._make(column[at] for column in result.decisions or ())
    names = " ".join(loaded.time_names) or "row", loaded.value_name
    return _Parts(
        track_text,
        lambda ax: held_series(ax, loaded.times.stamps.gather(rows).to_numpy(), y[rows], decisions, names),
        f"{groups.name(first) or loaded.value_name}: the value is revised when the estimate leaves the band.",
        track_text.assumptions(result.options),
        track_text.group_rows(result, MOST_GROUPS) if len(groups) > 1 else None,
        len(groups),
    )


def _backtest(result: BacktestResult) -> _Parts:
    caption = "What each rule would have cost. Shorter is better."
    return _Parts(
        backtest_text,
        result.backtest.plot,
        caption,
        track_text.assumptions(result.options),
        backtest_text.rule_rows(result),
    )


def _stop(result: StopResult) -> _Parts:
    experiment, options, first = result.experiment, result.options, int(stop_text.by_urgency(result)[0])
    groups, columns = experiment.groups, experiment.columns
    at = slice(groups.starts[first], groups.starts[first + 1])
    times = (
        experiment.times.stamps.gather(groups.order[at]).to_numpy()
        if experiment.dated
        else experiment.rows.times[at] + 1
    )
    path, name = (
        {key: column[at] for key, column in result.every_row().items()},
        " ".join(columns.events or columns.time) or "row",
    )

    def draw(ax: Axes) -> Axes:
        if options.lift is None:
            return belief_path(ax, times, path["belief"], path["cutoff"], name)
        label = f"effect on {columns.totals[-1] if columns.totals else 'events'}"
        return effect_path(ax, times, path, (name, label), not options.absolute, options.lower_is_better)

    caption = (
        f"{groups.name(first) or 'The experiment'}: the evidence as it came in, and where the rule acts."
    )
    table = stop_text.group_rows(result, MOST_GROUPS) if len(groups) > 1 else None
    return _Parts(stop_text, draw, caption, stop_text.premises(options), table, len(groups))


def _plan(result: PlanResult) -> _Parts:
    options = result.job.options
    if options.lift is None:
        caption, style = "What the arm is worth at each belief, for one unit.", {}
    else:
        caption, style = (
            "Where to go on testing.",
            {"relative": not options.absolute, "flipped": options.lower_is_better},
        )
    return _Parts(plan_text, lambda ax: result.model.plot(ax, **style), caption, stop_text.premises(options))
