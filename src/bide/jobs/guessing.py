"""A place to start on an unfamiliar table: the likeliest job, its columns, and round stakes to scale.

A suggestion answers none of the reader's questions. Those are still asked when the job runs.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from bide._errors import BideError
from bide.jobs.choose.job import CHOOSE
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.stop.job import STOP
from bide.jobs.stop.spec import StopSpec
from bide.jobs.survey import AMOUNT, Survey
from bide.jobs.track.job import TRACK
from bide.options.series import TrackSpec
from bide.options.spec import TableSpec
from bide.prepare.cells import Experiments
from bide.prepare.panel import Panel
from bide.prepare.shape import wide_by_time
from bide.prepare.source import reading_of
from bide.tables import Table

Options: TypeAlias = dict[str, Any]
J = TypeVar("J")

_QUESTIONS = 6  # that one table may raise in turn
_AHEAD = 10  # times as long as a test has run, for a horizon where there is no calendar
_LIFTS = {"stop": 0.05, "choose": 0.25}  # arms that have no control are made to differ
_LINES = 2  # rows a time, from which they are orders or the like
_UNEQUAL = 3  # with one series' spread this many times another's, no one size of error suits both


class Suggestion(NamedTuple):
    """`options` are as a user would write them."""

    job: str
    options: Options


def suggest(table: Table, job: str | None = None) -> Suggestion:
    """For the likeliest job, or for the one given. Whatever cannot be guessed is left for the job to ask."""
    survey = Survey(_copy(table))
    job = job or _likeliest(survey)
    if job == "plan":
        columns: Options = {}
        stakes = {"lift": "5%", "baseline": "10%", "trials": "1000", "horizon": "1y"}
    elif job in ("track", "backtest"):
        columns, stakes = _tracking(table, survey)
    else:
        columns, stakes = _testing(table, survey, job)
    return Suggestion(job, columns | stakes)


def _likeliest(survey: Survey) -> str:
    if survey.paired:
        return "stop"
    if survey.arm is None or wide_by_time(None, survey.table):
        return "track"
    return "stop" if survey.controlled else "choose"


def _tracking(table: Table, survey: Survey) -> tuple[Options, Options]:
    """Ten periods of being off by about a standard deviation cost as much as one revision."""
    columns: Options = {}
    if not wide_by_time(None, table):
        columns = survey.timing | survey.reading
    stakes = {"switch_cost": "100", "error_cost": "10"}
    job, keys = _tried(_loaded, TrackSpec, table, columns | stakes)
    columns |= keys
    if job is not None and _are_lines(job):
        columns["sum_per"] = "1d"
        job, _ = _tried(_loaded, TrackSpec, table, columns | stakes)
    return columns, stakes | ({} if job is None else {"error_cost": f"10@{_usual_error(job)}"})


def _loaded(spec: TrackSpec, table: Table) -> Panel:
    return TRACK.prepare(spec, table, None)[1]


def _are_lines(panel: Panel) -> bool:
    if panel.clock.unit != "day" or not AMOUNT.search(panel.what[0].lower()):
        return False
    t = panel.series.times
    return len(t) >= _LINES * (int(np.count_nonzero(np.diff(t))) + 1)


def _usual_error(panel: Panel) -> str:
    """A series' standard deviation; as a percentage of its level, where series differ much in size."""
    owners = np.repeat(np.arange(panel.groups), panel.series.lengths)
    rows = pl.DataFrame({"group": owners, "x": panel.series.values}, nan_to_null=True)
    series = rows.group_by("group").agg(spread=pl.col("x").std(), level=pl.col("x").mean())
    spread, level = series.filter(pl.col("spread") > 0).select("spread", "level").to_numpy().T
    if not len(spread):
        return "1"
    low, high = np.quantile(spread, [0.1, 0.9])
    if high > _UNEQUAL * low and not (panel.series.values <= 0).any():
        return f"{_round(100 * np.median(spread / level))}%"
    return _round(np.median(spread))


def _testing(table: Table, survey: Survey, name: str) -> tuple[Options, Options]:
    columns = survey.timing | (survey.paired or survey.outcome)
    if not survey.paired and survey.arm:
        columns["arm"] = survey.arm
    if survey.tests:
        columns["by"] = survey.tests
    compared = bool(survey.paired or survey.arm) or name == "choose"
    stakes = {"lift": f"{_LIFTS[name]:.0%}"} if compared else {"good": "0.6", "bad": "0.4", "safe": "0.5"}
    stakes["horizon"] = "100"  # a bare number suits any clock, until the job shows which it has
    job: Any = CHOOSE if name == "choose" else STOP
    spec_of = ChooseSpec if name == "choose" else StopSpec
    data, keys = _tried(lambda spec, own: job.prepare(spec, own, None)[1], spec_of, table, columns | stakes)
    columns |= keys
    if name == "stop" and survey.control is not None:
        columns["control"] = survey.control
    if data is None:
        return columns, stakes
    stakes["horizon"] = _horizon(data, name)
    sums = data.cells.rows().cells
    sums = sums[(sums["size"] > 0) & np.isfinite(sums["total"])]
    if not len(sums):
        return columns, stakes
    means, signed = sums["total"] / sums["size"], sums["negative"].any()
    mean = float(np.average(means, weights=sums["size"]))
    within = (sums["squares"] * (sums["count"] > 1)).sum() / np.maximum(sums["weight"], sums["count"]).sum()
    spread = math.sqrt(means.var() + within)
    if not compared:
        safe = float(_round(abs(mean))) * np.sign(mean)
        gap = float(_round(0.1 * (spread if signed else abs(safe))))
        safe = min(safe, 0.9) if "successes" in columns else safe
        gap = min(gap, 0.05) if "successes" in columns else gap
        stakes |= {"good": f"{safe + gap:g}", "bad": f"{safe - gap:g}", "safe": f"{safe:g}"}
    elif signed and abs(mean) < spread:  # a percentage of such a mean says little
        columns["absolute"] = True
        stakes["lift"] = _round(_LIFTS[name] * spread)
    return columns, stakes


def _horizon(data: Experiments, name: str) -> str:
    cells, shape = data.cells, data.shape
    if shape.clock.unit != "number":
        return "1y" if name == "stop" else "90d"
    if data.time_names:
        return _round(_AHEAD * (np.ptp(cells.entries["time"]) + 1))
    if name == "choose" or (shape.sized and shape.control):
        return _round(_AHEAD * np.nansum(cells.rows().size) / cells.groups)
    return _round(_AHEAD * max(np.median(cells.by_group(cells.entries["rows"])), _AHEAD))


def _tried(
    load: Callable[[Any, Table], J], spec_of: Any, table: Table, options: Options
) -> tuple[J | None, Options]:
    """The job, loaded with the first answer to each question, and any keys that were found on the way.

    The other answers only serve to see how large the numbers are.
    """
    keys: Options = {}
    options = {name: getattr(table.reading, name) for name in vars(table.reading)} | options
    for _ in range(_QUESTIONS):
        try:
            spec = spec_of(**options)
            return load(spec, _copy(table, spec)), keys
        except BideError as error:
            if not error.choices:
                break
            answer = error.choices[0].options
            options |= answer
            keys |= {"by": answer["by"]} if "by" in answer else {}
    return None, keys


def _copy(table: Table, spec: TableSpec | None = None) -> Table:
    """So that a trial leaves no notes on the user's table."""
    return replace(table, notes=[], learnt={}, reading=reading_of(spec) if spec else table.reading)


def _round(size: Any) -> str:
    """The nearest of 1, 2 and 5 times a power of ten."""
    if not 0 < size < math.inf:
        return "1"
    power = math.floor(math.log10(size))
    digit = min((1, 2, 5, 10), key=lambda digit: abs(math.log10(size / digit) - power))
    return np.format_float_positional(float(f"{digit}e{power}"), trim="-")
