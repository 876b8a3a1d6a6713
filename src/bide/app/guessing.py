"""A place to start on an unfamiliar table: the likeliest job, its columns, and round stakes to scale.

Guesses follow what the user has typed, and give way to it. They answer none of the reader's questions.
"""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bide._errors import BideError
from bide.app.form import MEASURES, SPECS, Options, offered, shapes_data, written
from bide.app.survey import AMOUNT, Survey
from bide.jobs import job_named
from bide.prepare.cells import Experiments
from bide.prepare.panel import Panel
from bide.prepare.shape import wide_by_time
from bide.prepare.source import reading_of
from bide.tables import Reading, Table

JOBS = {name: job_named(name) for name in SPECS if name != "plan"}
_PLAN = {"lift": "5%", "baseline": "10%", "trials": "1000", "horizon": "1y"}
# If any of the first is typed, none of the second is guessed.
_RIVALS = [
    (("revisions",), ("switch_cost",)),
    (("over", "under"), ("error_cost",)),
    ((*MEASURES, "events"), (*MEASURES, "count", "variance")),
    (("counts", "mean", "events", "exposure"), ("trials",)),
    (("good", "bad"), ("lift", "absolute", "baseline", "arm")),
]
_QUESTIONS = 6  # that one table may raise in turn
_AHEAD = 10  # times as long as a test has run, for a horizon where there is no calendar
_LIFTS = {"stop": 0.05, "choose": 0.25}  # arms that have no control are made to differ
_LINES = 2  # rows a time, from which they are orders or the like
_UNEQUAL = 3  # with one series' spread this many times another's, no one size of error suits both


def likeliest(survey: Survey) -> str:
    if survey.paired:
        return "stop"
    if survey.arm is None or wide_by_time(None, survey.table):
        return "track"
    return "stop" if survey.controlled else "choose"


def bearing(job: str, typed: Options) -> Options:
    """All that guesses depend on: the columns that were typed, and only whether anything else was."""
    return {name: x if shapes_data(offered(job)[name]) else bool(x) for name, x in typed.items()}


def guesses(survey: Survey | None, job: str, typed: Options) -> Options:
    """From the `bearing` of what was typed. Whatever cannot be guessed is left for the job to ask."""
    barred = {name for ours, theirs in _RIVALS if any(map(typed.get, ours)) for name in theirs}
    if survey is None or job == "plan":
        found = _PLAN
    else:
        said = {name: x for name, x in typed.items() if shapes_data(SPECS[job].options()[name])}
        revises = job in ("track", "backtest")
        columns = survey.tracked if revises else survey.tested
        columns = survey.joined(outcomes.table(Reading())) if (outcomes := typed.get("outcomes")) else columns
        columns = {name: x for name, x in columns.items() if name not in barred} | said
        found = _tracking(survey.table, columns) if revises else _testing(survey.table, columns, job, typed)
    return {name: x for name, x in found.items() if name not in barred and name in SPECS[job].options()}


def _tracking(table: Table, columns: Options) -> Options:
    """Ten periods of being off by about a standard deviation cost as much as one revision."""
    stakes = {"switch_cost": "100", "error_cost": "10"}
    panel, keys = _tried("track", table, columns | stakes)
    if panel is not None and "sum_per" not in columns and _are_lines(panel):
        keys["sum_per"] = "1d"
        panel, _ = _tried("track", table, columns | keys | stakes)
    return columns | keys | stakes | ({} if panel is None else {"error_cost": f"10@{_usual_error(panel)}"})


def _are_lines(panel: Panel) -> bool:
    if panel.clock.unit != "day" or not AMOUNT.search(panel.what[0].lower()):
        return False
    t = panel.series.times
    return len(t) >= _LINES * (int(np.count_nonzero(np.diff(t))) + 1)


def _usual_error(panel: Panel) -> str:
    """A series' standard deviation; as a percentage of its level, where series differ much in size."""
    owners = np.repeat(np.arange(panel.groups), panel.series.lengths)
    rows = pl.DataFrame({"group": owners, "x": panel.series.outcomes}, nan_to_null=True)
    series = rows.group_by("group").agg(spread=pl.col("x").std(), level=pl.col("x").mean())
    spread, level = series.filter(pl.col("spread") > 0).select("spread", "level").to_numpy().T
    if not len(spread):
        return "1"
    low, high = np.quantile(spread, [0.1, 0.9])
    if high > _UNEQUAL * low and not (panel.series.values <= 0).any():
        return f"{_round(100 * np.median(spread / level))}%"
    return _round(np.median(spread))


def _testing(table: Table, columns: Options, name: str, typed: Options) -> Options:
    paired = any(len(columns[measure]) > 1 for measure in MEASURES if isinstance(columns.get(measure), list))
    compared = bool(paired or columns.get("arm") or typed.get("lift")) or name == "choose"
    stakes: Options = (
        {"lift": f"{_LIFTS[name]:.0%}"} if compared else {"good": "0.6", "bad": "0.4", "safe": "0.5"}
    )
    stakes["horizon"] = "100"  # a bare number suits any clock, until the job shows which it has
    data, _ = _tried(name, table, columns | stakes)  # whether segments are decided apart is the user's to say
    if data is None:
        return columns | stakes
    stakes["horizon"] = _horizon(data, name)
    sums = data.cells.rows().cells
    sums = sums[(sums["size"] > 0) & np.isfinite(sums["total"])]
    if not len(sums):
        return columns | stakes
    means, signed = sums["total"] / sums["size"], sums["negative"].any()
    mean = float(np.average(means, weights=sums["size"]))
    within = (sums["squares"] * (sums["count"] > 1)).sum() / np.maximum(sums["weight"], sums["count"]).sum()
    spread = math.sqrt(means.var() + within)
    if not compared:
        safe = float(_round(abs(mean))) * np.sign(mean)
        gap = float(_round(0.1 * (spread if signed else abs(safe))))
        safe = min(safe, 0.9) if columns.get("successes") else safe
        gap = min(gap, 0.05) if columns.get("successes") else gap
        stakes |= {"good": f"{safe + gap:g}", "bad": f"{safe - gap:g}", "safe": f"{safe:g}"}
    elif typed.get("absolute", signed and abs(mean) < spread):  # a percentage of such a mean says little
        stakes |= {"absolute": True, "lift": _round(_LIFTS[name] * spread)}
    return columns | stakes


def _horizon(data: Experiments, name: str) -> str:
    cells, shape = data.cells, data.shape
    if shape.clock.unit != "number":
        return "1y" if name == "stop" else "90d"
    if data.time_names:
        return _round(_AHEAD * (np.ptp(cells.entries["time"]) + 1))
    if name == "choose" or (shape.sized and shape.control):
        return _round(_AHEAD * np.nansum(cells.rows().size) / cells.groups)
    return _round(_AHEAD * max(np.median(cells.by_group(cells.entries["rows"])), _AHEAD))


def _tried(job: str, table: Table, options: Options) -> tuple[Any, Options]:
    """The table, prepared with the first answer to each question, and any keys that were found on the way.

    The other answers only serve to see how large the numbers are.
    """
    keys: Options = {}
    options = written(job, {name: x for name, x in options.items() if name in SPECS[job].options()}, {})
    for _ in range(_QUESTIONS):
        try:
            spec = SPECS[job](**options)
            return JOBS[job].prepare(spec, replace(fresh(table), reading=reading_of(spec)), None)[1], keys
        except BideError as error:
            if not error.choices:
                break
            answer = error.choices[0].options
            options |= answer
            keys |= {"by": answer["by"]} if "by" in answer else {}
    return None, keys


def fresh(table: Table) -> Table:
    """So that one use leaves no notes for the next."""
    return replace(table, notes=list(table.notes), learnt=deepcopy(table.learnt))


def _round(size: Any) -> str:
    """The nearest of 1, 2 and 5 times a power of ten."""
    if not 0 < size < math.inf:
        return "1"
    power = math.floor(math.log10(size))
    digit = min((1, 2, 5, 10), key=lambda digit: abs(math.log10(size / digit) - power))
    return np.format_float_positional(float(f"{digit}e{power}"), trim="-")
