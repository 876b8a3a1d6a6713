"""The same job with one input halved and doubled, to show how much the verdict leans on it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bide._errors import BideError
from bide.jobs.backtest.job import BacktestResult, backtest_loaded
from bide.jobs.plan.job import PlanResult
from bide.jobs.stop.job import StopResult, decide
from bide.jobs.stop.spec import StopOptions
from bide.jobs.track.job import TrackResult, track_loaded
from bide.tables.quantities import parse_duration, parse_rate

_FACTORS = {"halved": 0.5, "doubled": 2.0}


def variations(result: TrackResult | BacktestResult | StopResult | PlanResult) -> Iterator[tuple[str, Any]]:
    """What was changed, and the result. A change that the job refuses is left out."""
    options: Any = result.job.options if isinstance(result, PlanResult) else result.options
    if isinstance(options, StopOptions):
        names = ["horizon", "prior" if options.lift is None else "lift"]
    else:
        names = ["revisions"] if options.switch_cost is None else ["switch_cost", "error_cost"]
    for name in names:
        for word, factor in _FACTORS.items():
            title = {"prior": "prior odds", "revisions": "budget"}.get(name, name.replace("_", " "))
            try:
                yield (
                    f"{title.capitalize()} {word}",
                    _rerun(result, replace(options, **{name: _scaled(options, name, factor)})),
                )
            except BideError:
                continue


def _scaled(options: Any, name: str, factor: float) -> Any:
    value = getattr(options, name)
    if name == "prior":
        p = options.number("prior", 0.5)
        return factor * p / (factor * p + 1 - p)
    if name == "horizon":
        amount, days = parse_duration(value)
        return factor * amount if days is None else f"{factor * amount * days}d"
    _, slash, per = str(value).partition("/")
    return f"{factor * parse_rate(value).amount}{slash}{per}"


def _rerun(result: Any, options: Any) -> Any:
    if isinstance(result, PlanResult):
        return replace(result.job, options=options).run()
    if isinstance(result, StopResult):
        return decide(result.experiment, options, result.resumed, rows=False)
    return (track_loaded if isinstance(result, TrackResult) else backtest_loaded)(result.loaded, options)
