"""Running totals must never be read as fresh evidence."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Bools, Floats
from bide._errors import Choice, DataError, StateError
from bide._findings import noted
from bide._text import quoted
from bide.options.experiment import ExperimentSpec
from bide.prepare.cells import Experiments
from bide.prepare.numbers import amounts, numbers_of
from bide.prepare.source import Source
from bide.tables.clock import on_open_clock

_GROUPS = 50  # that are looked at
_MANY_USERS = 100  # undated rows in one arm; few tests run for so many periods
_MANY_EVENTS = 30  # a count that starts lower may double in a few rows by chance
_RISES = 8  # that a series needs, and for each reset
# A total that falls below this share of itself has started again. A smaller fall is a correction.
_RESET = 0.5
_FIRST_STEPS = 3.0  # a total starts within so many usual rises of 0
_EVEN = 0.9  # with this share of its steps alike, a column is a schedule and no count
_COUNTER = re.compile(r"(?i)_total$|cum|running|ytd|to.?date|counter|meter")
_RUNNING = Choice("The rows are running totals", {"cumulative": True})
_FRESH = Choice("Each row is fresh", {"cumulative": False})


def ask_if_cumulative(source: Source, spec: ExperimentSpec) -> None:
    """Refuse rows that look like running totals."""
    unordered, (main, *guards) = bool(spec.arm) and not source.time_names, _series(source, spec)
    votes = [
        only_rises(size) and (spec.measure.lowest < 0 or only_rises(total))
        if spec.sizes
        else _wanders(total, spec) and not (unordered and _sorted_users(total))
        for size, total in main
    ]
    if 2 * sum(votes) > len(votes):
        sign = (
            f"{quoted(spec.sizes[0])} only ever rises"
            if spec.sizes
            else f"each {quoted(spec.totals[0])} builds on the one before"
        )
        raise DataError(
            f"{source.table.source} looks cumulative: {sign}. If its rows are running totals, add "
            "--cumulative. If each row is fresh, add --no-cumulative.",
            [_RUNNING, _FRESH],
        )
    for guard, own in zip(spec.guard, guards, strict=True):
        votes = [_piles_up(n, x) and not (unordered and _sorted_users(x)) for n, x in own]
        if 2 * sum(votes) > len(votes):
            raise DataError(
                f"The guard on {quoted(guard.name)} looks cumulative: it only ever rises, though the other "
                "columns look fresh. Give each row's own amount. If each row is fresh, add --no-cumulative.",
                [_FRESH],
            )


def check_cumulative(data: Experiments, pooled: bool) -> None:
    """Refuse running totals whose sizes fall, or of several segments that are `pooled`."""
    entries, series = data.cells.entries, data.cells.owners + 1j * data.cells.entries["arm"]
    order = np.argsort(series, kind="stable")
    if pooled and (again := (np.diff(series[order]) == 0) & (np.diff(entries["time"][order]) == 0)).any():
        raise DataError(
            f"{data.place(int(entries['first'][order[again.argmax() + 1]]))} is a second running total for "
            "its arm at that time. Add up the segments' totals at each time, or name their column with --by."
        )
    for size in entries["sums"]["size"][:, 0].T * data.shape.sized:
        seen = order[size[order] > 0]
        if (falls := (size[seen[1:]] < 0.9 * size[seen[:-1]]) & (np.diff(series[seen]) == 0)).any():
            before, at = seen[falls.argmax()], seen[falls.argmax() + 1]
            raise DataError(
                f"{data.place(int(entries['first'][at]))} falls from {size[before]:g} to {size[at]:g}, "
                "so it is not cumulative. If it starts another series, name the keys with --by. If the count "
                "was reset, add the totals before that to the rows after it.",
                [_FRESH],
            )


def _series(source: Source, spec: ExperimentSpec) -> Iterator[list[tuple[Floats, Floats]]]:
    """For each measure, the sizes and totals of the first groups' arms, where they run through time."""
    groups, t = source.groups.between(0, _GROUPS), source.times.values
    numbers = numbers_of(replace(source, table=replace(source.table, notes=[])), spec)
    arm = source.table.text(spec.arm).gather(groups.order) if spec.arm else 0
    rows = pl.DataFrame({"group": groups.owners, "arm": arm, "row": groups.order})
    arms = [own.to_numpy() for own in rows.group_by("group", "arm").agg("row")["row"]]
    for measure in amounts(spec):
        found: list[Any] = []
        for (total, size), own in product(measure, arms):
            x, n = numbers[total][own], numbers[size][own] if size else np.ones(len(own))
            seen = ~np.isnan(x + n)
            times, at = np.unique(t[own][seen], return_inverse=True)
            # Segments that are pooled may each be a running total, and then so is their sum.
            if len(times) >= 3 and (len(times) == len(at) or (spec.pooled and np.ptp(np.bincount(at)) == 0)):
                found.append((np.bincount(at, n[seen]), np.bincount(at, x[seen])))
        yield found


def _piles_up(size: Floats, total: Floats) -> bool:
    """Whether a guard's total only rises, by more than growing traffic explains."""
    enough = (np.diff(total) != 0).sum() >= 4 or total[0] >= _MANY_EVENTS
    outgrows = total[-1] * size[0] > 1.6 * total[0] * size[-1]
    return bool(enough and outgrows and only_rises(total))


def only_rises(x: Floats) -> bool:
    """But for a few resets. Rare sales also fall back to 0, but spend no time above it."""
    rises, resets = np.diff(x), _resets(x)
    rises = rises[~resets] if _RISES * resets.sum() < np.count_nonzero(x) else rises
    return bool((rises >= 0).all() and (x[-1] > 1.6 * x[0] or (rises > 0).sum() >= 6))


def _sorted_users(x: Floats) -> bool:
    """Sorted values rise too, but by ties and leaps, where a running total takes steps of like size."""
    steps = np.diff(x)
    return len(x) >= _MANY_USERS and bool(steps.std() > abs(steps.mean()))


def _wanders(x: Floats, spec: ExperimentSpec) -> bool:
    """A running total of gains and losses does not rise, but its steps are small beside its range."""
    if spec.measure.highest < np.inf:
        return False
    if (np.diff(x) != 0).sum() >= 4 and (only_rises(x) or (only_rises(-x) and x[0] < 0)):
        return True
    steady = len(x) >= 20 and np.diff(x).var() < min(0.6, 25 / len(x) + 0.02) * x.var()
    return spec.measure.lowest < 0 and not spec.arm and bool(steady) and not _one_break(x)


def _one_break(x: Floats) -> bool:
    """Whether the values are plain noise about one level and then another, as when a campaign dies."""
    n, k = len(x), np.arange(1, len(x))
    split = np.argmax(np.cumsum(x - x.mean())[:-1] ** 2 / (k * (n - k))) + 1
    misses = np.concatenate([part - part.mean() for part in np.split(x, [split])])
    # The ratio is 2 for noise. A running total's is far less, but a short one's can be high by luck.
    return bool(np.diff(misses).var() > (1 + 14 / n) * misses.var())


# A series that is a running total, such as a meter or a server's counter.


def ask_if_running_total(source: Source, name: str, x: Floats) -> None:
    """A level such as a population only climbs too, but it does not start again, and is read seldom."""
    groups = source.groups.between(0, _GROUPS)
    seldom = not np.ptp(source.times.values) * source.times.days_per_unit < 28 * len(x) / len(source.groups)
    votes = []
    for own in np.split(groups.take(x), groups.starts[1:-1]):
        own = own[~np.isnan(own)]
        steps = np.diff(own)
        rises, resets = steps[steps > 0], _resets(own)
        if len(rises) >= _RISES:
            climbs = ((steps >= 0) | resets).all() and _RISES * resets.sum() <= len(rises)
            # Without times, rows that start near 0 are as likely to be sorted.
            starts = bool(source.time_names) and 0 <= own[0] <= _FIRST_STEPS * rises.mean()
            busy = not seldom and 2 * len(rises) > len(steps)
            even = np.isclose(steps, np.median(rises)).mean() > _EVEN
            counts_up = starts or busy or resets.any() or _COUNTER.search(name)
            votes.append(bool(climbs and counts_up and not even))
    if 2 * sum(votes) > len(votes):
        raise DataError(
            f"{quoted(name)} in {source.table.source} only climbs, but for any resets, so it looks like a "
            "running total. To follow what it adds each period, add --cumulative. To follow it as it stands, "
            "add --no-cumulative.",
            [_RUNNING, _FRESH],
        )


def _resets(x: Floats) -> Bools:
    return (x[1:] >= 0) & (x[1:] < _RESET * x[:-1])


def increments(source: Source, name: str, per_step: bool) -> Source:
    """What a running total adds at each row, or `per_step` since the one before. A series' first row goes."""
    table, groups, times = source.table, source.groups, source.times
    x, name = table.numbers(name), table.find(name)
    # A large total that falls, and is back at the next reading, was not read.
    before, own, after = (np.roll(groups.take(x), shift) for shift in (1, 0, -1))
    dips = (own < _RESET * before) & (before <= after) & (after < before / _RESET)
    read = ~np.isnan(own) & ~(dips & (np.roll(groups.owners, 1) == np.roll(groups.owners, -1)))
    rows, owners = groups.order[read], groups.owners[read]
    later, total, t = np.diff(owners) == 0, x[rows], times.values[rows]
    if table.earlier.get("total_at", np.inf) < t.min():
        raise StateError(f"With --cumulative, {table.source} must start with the last row of the run before.")
    table.learnt["total_at"] = float(t.max())
    added, gaps = np.where(_resets(total), total[1:], np.diff(total)), np.diff(t)
    if times.stamps.dtype == pl.Date and times.unit == "day":  # days that never have a row add nothing
        gaps = np.diff(on_open_clock(t, t, 7))
    if per_step and (later & (gaps > 0)).any():
        added /= np.maximum(np.rint(gaps / np.median(gaps[later & (gaps > 0)])), 1)
    x = np.full(len(x), np.nan)
    x[rows[1:][later]] = added[later]
    kept = np.setdiff1d(np.arange(len(x)), rows[np.r_[True, ~later]])
    if not later.any():
        raise DataError(f"--cumulative needs two readings of a series, and {table.source} has only one.")
    column = np.full(table.height, np.nan)
    column[slice(None) if table.kept is None else table.kept.to_numpy()] = x
    table = replace(table.with_columns({name: pl.Series(column)}), peek=None)
    table.notes.append(f"took what {quoted(name)} adds from each series' second row on")
    table.notes.extend(noted("met {n} fall{s} in that total", (later & (np.diff(total) < 0)).sum()))
    table = replace(table.at(pl.Series(kept)), reading=replace(table.reading, missing=()))
    return replace(source, table=table, times=times.of(kept))
