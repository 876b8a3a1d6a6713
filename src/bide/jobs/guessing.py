"""A place to start on an unfamiliar table: the likeliest job, its columns, and round stakes to scale.

A suggestion answers none of the reader's questions. Those are still asked when the job runs.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from bide._errors import BideError
from bide.jobs.choose.job import ChooseJob
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.runner import Job, loaded
from bide.jobs.stop.job import StopJob
from bide.jobs.stop.spec import StopSpec
from bide.jobs.survey import AMOUNT, Survey
from bide.jobs.track.job import TrackJob
from bide.jobs.track.spec import TrackSpec
from bide.options.spec import TableSpec
from bide.prepare.shape import wide_by_time
from bide.prepare.source import reading_of
from bide.tables import Table

Options: TypeAlias = dict[str, Any]
J = TypeVar("J", bound=Job)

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
    job, keys = _tried(TrackJob, TrackSpec, table, columns | stakes)
    columns |= keys
    if job is not None and _are_lines(job):
        columns["sum_per"] = "1d"
        job, _ = _tried(TrackJob, TrackSpec, table, columns | stakes)
    return columns, stakes | ({} if job is None else {"error_cost": f"10@{_usual_error(job)}"})


def _are_lines(job: TrackJob) -> bool:
    source = job.source
    if source.times.unit != "day" or not AMOUNT.search(job.what.lower()):
        return False
    t = source.sorted_times(source.groups)
    return len(t) >= _LINES * (int(np.count_nonzero(np.diff(t))) + 1)


def _usual_error(job: TrackJob) -> str:
    """A series' standard deviation; as a percentage of its level, where series differ much in size."""
    groups, x = job.source.groups, job.columns["value"]
    rows = pl.DataFrame({"group": groups.owners, "x": groups.take(x)}, nan_to_null=True)
    series = rows.group_by("group").agg(spread=pl.col("x").std(), level=pl.col("x").mean())
    spread, level = series.filter(pl.col("spread") > 0).select("spread", "level").to_numpy().T
    if not len(spread):
        return "1"
    low, high = np.quantile(spread, [0.1, 0.9])
    if high > _UNEQUAL * low and not (x <= 0).any():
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
    if name == "choose":
        choice, keys = _tried(ChooseJob, ChooseSpec, table, columns | stakes)
        job: ChooseJob | StopJob | None = choice
        rows: Any = choice and choice.tests.rows
    else:
        test, keys = _tried(StopJob, StopSpec, table, columns | stakes)
        job, rows = test, test and test.experiment.rows
    columns |= keys
    if name == "stop" and survey.control is not None:
        columns["control"] = survey.control
    if job is None:
        return columns, stakes
    stakes["horizon"] = _horizon(job, rows)
    seen = (rows.size > 0) & np.isfinite(rows.total)
    if not seen.any():
        return columns, stakes
    means = rows.total[seen] / rows.size[seen]
    mean, spread = float(np.average(means, weights=rows.size[seen])), float(means.std())
    if not compared:
        safe = float(_round(abs(mean))) * np.sign(mean)
        gap = float(_round(0.1 * (abs(safe) if means.min() >= 0 else spread)))
        safe = min(safe, 0.9) if "successes" in columns else safe
        gap = min(gap, 0.05) if "successes" in columns else gap
        stakes |= {"good": f"{safe + gap:g}", "bad": f"{safe - gap:g}", "safe": f"{safe:g}"}
    elif means.min() < 0 and abs(mean) < spread:  # a percentage of such a mean says little
        columns["absolute"] = True
        stakes["lift"] = _round(_LIFTS[name] * spread)
    return columns, stakes


def _horizon(job: ChooseJob | StopJob, rows: Any) -> str:
    source = job.source
    if source.time_names and source.times.unit != "number":
        return "1y" if job.name == "stop" else "90d"
    if source.time_names:
        return _round(_AHEAD * (np.ptp(source.times.values) + 1))
    if job.name == "choose":
        return _round(_AHEAD * np.nansum(rows.size) / (len(rows.starts) - 1))
    return _round(_AHEAD * max(np.median(np.diff(rows.starts)), _AHEAD))


def _tried(kind: type[J], spec_of: Any, table: Table, options: Options) -> tuple[J | None, Options]:
    """The job, loaded with the first answer to each question, and any keys that were found on the way.

    The other answers only serve to see how large the numbers are.
    """
    keys: Options = {}
    options = {name: getattr(table.reading, name) for name in vars(table.reading)} | options
    for _ in range(_QUESTIONS):
        try:
            spec = spec_of(**options)
            return loaded(kind, spec, _copy(table, spec), None)[0], keys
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
