"""From an arm's rows to the log-odds of the good type, by a pair of processes' exact likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bide._checks import Floats, Ints
from bide._errors import DataError
from bide._jit import Record, record
from bide.processes.jumps import Endless
from bide.processes.laws import Process
from bide.processes.likelihood import Likelihood
from bide.stopping.experiment.along import Along
from bide.stopping.experiment.levy.stretches import MARK, of_events, of_path, of_periods, of_sizes
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import Rows

# Sums over stretches of the squared error, in variances, and of its square.
SCATTER = record("squares", "fourths")
_FEW = 10  # the sum of fewer jumps is too skewed to judge by its standard error

# `size` is the bandit's time so far, in `looks` stretches. `change` is all but the `jumps`, worth `jumped`.
_TOTALS = ("evidence", "size", "looks", "change", "jumps", "jumped", "uneven")
# `pace` is the bandit's time in one unit of the table's. `respaced` says that the `period` has changed.
# In an event log, watched from `first` on, the log-odds were `opening` when the `quiet` up to `time` began.
BELIEF = record(
    "log_odds", "pace", "period", "misfit", "respaced", *_TOTALS, "first", "opening", "quiet", "time"
)


# Whether a type could have made the rows at all. A belief only says which of two is nearer.


def moments(process: Process, listed: bool) -> tuple[float, float]:
    """The mean and variance of a unit of time, less any jumps that are `listed`."""
    return (process.drift, process.sigma**2) if listed else (process.mean, process.variance)


def squared_errors(process: Process, listed: bool, run: Floats, change: Floats) -> Floats:
    mean, variance = moments(process, listed)
    with np.errstate(all="ignore"):
        return np.nan_to_num((change - mean * run) ** 2 / (variance * run), nan=0.0, posinf=0.0)


def misfit(process: Process, listed: bool, sums: Record, scatter: Record, moves: bool) -> Floats:
    """In standard errors: the worst of the mean, the noise, and the number and sizes of listed jumps."""
    mean, variance = moments(process, listed)
    time, looks = sums["size"], sums["looks"]
    with np.errstate(all="ignore"):
        found = []
        if variance > 0 and moves:  # an event log does not show the moves between its jumps
            error = np.abs(sums["change"] - mean * time) / np.sqrt(variance * time)
            if listed or not (process.jumps or process.trials):
                # Wilson and Hilferty's cube root makes a chi-square nearly normal. It needs a few looks.
                noise = (np.cbrt(scatter["squares"] / looks) - 1 + 2 / (9 * looks)) * np.sqrt(4.5 * looks)
                found += [error, np.abs(noise)]
            else:
                # Jumps give a long tail, so the rows' own scatter widens the errors, and calm proves nothing.
                found.append(error / np.sqrt(np.maximum(scatter["squares"] / looks, 1)))
                found.append((scatter["squares"] - looks) / np.sqrt(scatter["fourths"]))
        if listed and not any(isinstance(part, Endless) for part in process.jumps):
            found += _of_jumps(process, sums)
        return np.fmax.reduce([np.zeros(len(sums)), *found])


def jump_rate(process: Process) -> float:
    return sum(math.inf if isinstance(part, Endless) else part.rate for part in process.jumps)


def _of_jumps(process: Process, sums: Record) -> list[Floats]:
    rate, count = jump_rate(process), sums["jumps"]
    expected = rate * sums["size"]
    deviance = 2 * (np.where(count > 0, count * np.log(count / expected), 0.0) + expected - count)
    if not rate:
        return [np.sqrt(deviance)]
    mean, square = (sum(part.moment(power) for part in process.jumps) / rate for power in (1, 2))
    spread = math.sqrt(max(square - mean**2, 1e-12 * square))
    sizes = np.abs(sums["jumped"] - mean * count) / (spread * np.sqrt(count))
    return [np.sqrt(deviance), np.where(count >= _FEW, sizes, 0.0)]


@dataclass(frozen=True, eq=False)
class LevyLearner:
    """An event's total is 1, and its amount is its `jump`.

    Attributes:
        prior: The log-odds of the good type before any data.
        unit: The processes' unit of time, on the table's clock.
        since: When watching started. NaN for each group's first row.
        listed: Whether the rows list every jump.
        cumulative: Whether they are a path, rather than its changes.
        sized: Whether a row's size is the time that it covers.
        days: The unit in days, where the clock counts months and each has its own length. Otherwise 0.
        month_ends: Whether such rows are dated at the end of their months.
    """

    measure: Measure
    good: Process
    bad: Process
    likelihood: Likelihood
    prior: float = 0.0
    unit: float = 1.0
    since: float = math.nan
    listed: bool = False
    cumulative: bool = False
    sized: bool = False
    days: float = 0.0
    month_ends: bool = False
    sums: ClassVar[np.dtype[np.void]] = record(
        *_TOTALS, "period", "respaced", "times", "latest", mark=MARK, good=SCATTER, bad=SCATTER
    )

    @property
    def fading(self) -> float:
        """What a unit of the table's time without an event adds to the log-odds."""
        return self.likelihood.rate / self.unit

    def learn(self, sums: Record, rows: Rows, period: Floats) -> Record:
        along, beliefs = Along(rows), np.zeros(len(rows.times), BELIEF)
        if self.measure.timed:
            stretches = of_events(sums["mark"], rows, along, self.since)
        elif self.cumulative:
            stretches = of_path(sums["mark"], rows, along, self.since, self.sized)
        elif self.sized:
            stretches = of_sizes(rows)
        else:
            self._respace(sums, period)
            stretches = of_periods(sums["mark"], rows, along, period, self.listed)
        run, change, jump, uneven = stretches
        beliefs["first"], beliefs["time"] = sums["mark"]["first"][along.owner], rows.times
        beliefs["quiet"] = run
        run, before = self._own_time(run, rows.times), sums["evidence"].copy()
        if self.measure.timed:
            change = self.good.drift * run
        ended, jumped = ~np.isnan(run), ~np.isnan(jump)
        evidence = np.zeros(len(run))
        evidence[ended] = _where_possible(self._between, along.owner[ended], run[ended], change[ended])
        with np.errstate(invalid="ignore"):
            evidence[jumped] += _where_possible(self.likelihood.of_jumps, along.owner[jumped], jump[jumped])
        run, change = np.where(ended, run, 0.0), np.where(ended, change, 0.0)
        added = (evidence, run, run > 0, change, jumped, np.nan_to_num(jump), uneven)
        for name, column in zip(_TOTALS, added, strict=True):
            beliefs[name] = along.carry(column, sums[name])
        beliefs["misfit"] = np.inf
        for name, process in (("good", self.good), ("bad", self.bad)):
            scatter, squares = np.zeros(len(run), SCATTER), squared_errors(process, self.listed, run, change)
            scatter["squares"] = along.carry(squares, sums[name]["squares"])
            scatter["fourths"] = along.carry(squares**2, sums[name]["fourths"])
            unlike = misfit(process, self.listed, beliefs, scatter, not self.measure.timed)
            beliefs["misfit"] = np.minimum(beliefs["misfit"], unlike)
        with np.errstate(invalid="ignore"):
            beliefs["log_odds"] = self.prior + beliefs["evidence"]
            beliefs["opening"] = self.prior + along.earlier(beliefs["evidence"], before)
        beliefs["period"], beliefs["respaced"] = period[along.owner], sums["respaced"][along.owner]
        beliefs["pace"] = self._pace(sums, rows, along, beliefs) if self.sized else 1 / self.unit
        return beliefs

    def _own_time(self, run: Floats, times: Floats) -> Floats:
        """Stretches in the processes' time. A total dated at a month's start covers what follows."""
        if not self.days:
            return run / self.unit
        first = times + self.month_ends - run if self.month_ends or self.cumulative else times
        return (_day(first + run) - _day(first)) / self.days

    def _respace(self, sums: Record, period: Floats) -> None:
        """A lone row does not show how long a period is, so it is weighed again once later ones do."""
        changed = ~np.isclose(sums["period"], period, rtol=1e-5, atol=0)
        sums["respaced"][changed & (sums["looks"] > 1)] = 1.0
        sums["period"] = period
        lone = np.flatnonzero(changed & (sums["looks"] == 1))
        run, change = self._own_time(period[lone], sums["mark"]["time"][lone]), sums["change"][lone]
        weighed = _where_possible(self._between, lone, run, change)
        if self.listed:  # the jumps' part stands
            before = _where_possible(self._between, lone, sums["size"][lone], change)
            weighed += sums["evidence"][lone] - before
        sums["evidence"][lone], sums["size"][lone] = weighed, run
        for name, process in (("good", self.good), ("bad", self.bad)):
            squares = squared_errors(process, self.listed, run, change)
            sums[name]["squares"][lone], sums[name]["fourths"][lone] = squares, squares**2

    def _between(self, run: Floats, change: Floats) -> Floats:
        """An arm that moves in no time rules out both types."""
        found, going = np.where((run == 0) & (change == 0), 0.0, np.nan), run > 0
        if going.any():
            weigh = self.likelihood.between if self.listed else self.likelihood.of_totals
            found[going] = weigh(run[going], change[going])
        return found

    def _pace(self, sums: Record, rows: Rows, along: Along, beliefs: Record) -> Floats:
        """The size that comes in a unit of the table's time, over the periods that have rows."""
        seen = ~np.isnan(rows.total[:, 0] + rows.size[:, 0])
        sums["latest"][sums["times"] == 0] = np.nan
        times = along.carry(seen & (along.step(rows.times, seen, sums["latest"]) != 0), sums["times"])
        return beliefs["size"] / np.maximum(times, 1) / beliefs["period"]


def _where_possible(weigh: Callable[..., Floats], owner: Ints, *columns: Floats) -> Floats:
    """The evidence of each row, or NaN from a group's first row that neither type could have made."""
    found, todo = np.full(len(owner), np.nan), [(0, len(owner))]
    failed = -1
    while todo:
        first, stop = todo.pop()
        if first == stop or owner[stop - 1] == failed:
            continue
        try:
            found[first:stop] = weigh(*(column[first:stop] for column in columns))
        except DataError:
            if stop - first == 1:
                failed = owner[first]
            else:
                todo += [((first + stop) // 2, stop), (first, (first + stop) // 2)]
    return found


_JANUARY_1970 = 1970 * 12 + 1  # on a table's clock of months


def _day(month: Floats) -> Floats:
    """From a time in months to one in days. NaN stays NaN."""
    whole = (np.floor(np.nan_to_num(month)).astype(np.int64) - _JANUARY_1970).astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(float) for edge in (whole, whole + 1))
    return start + month % 1 * (end - start)
