"""A table's columns as the rows of an experiment: independent units, or summaries of them, in periods."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError, ModelError
from bide._text import quoted
from bide.jobs.stop.bandit import only_size
from bide.jobs.stop.covariates import adjusted
from bide.jobs.stop.layouts import from_columns, from_labels, one_arm
from bide.jobs.stop.repeats import check_repeats
from bide.jobs.stop.segments import find_segments
from bide.jobs.stop.spec import StopSpec
from bide.jobs.stop.timing import on_clock
from bide.jobs.stop.units import Units
from bide.prepare.blanks import lacking
from bide.prepare.groups import Groups
from bide.prepare.roles import Roles
from bide.prepare.source import Source, arrange
from bide.prepare.stacked import check_stacked
from bide.stopping.experiment.rows import Rows
from bide.tables import Table


@dataclass(frozen=True, eq=False)
class Experiment:
    """One group for each key and variant. A control's rows stand in each of its variants' groups.

    Attributes:
        scattered: Whether the arms do not share their rows' times, so that a period is a day or all the rows.
        hindsight: With --unit, the rows by which some unit has been credited with what it did later.
        guards: The same rows, with each guard's totals.
        unadjusted: With --covariate, the rows' totals as they were read.
        counts: Where the rows are sums of users, how many of the table's rows each group had.
    """

    source: Source
    columns: StopSpec
    rows: Rows
    scattered: bool
    read: str
    hindsight: Bools | None = None
    guards: tuple[Rows, ...] = ()
    unadjusted: Floats | None = None
    counts: Ints | None = None


def load_experiment(table: Table, columns: StopSpec, earlier: list[Any]) -> Experiment:
    """`earlier` holds the keys of the groups in saved state."""
    source = arranged(table, columns)
    groups, data, missing = _laid_out(source, columns, earlier)
    t = source.sorted_times(groups)
    scattered, periods = _periods(source, columns, t, data[0])
    summaries = columns.lift and columns.sizes and not columns.about_units
    segments = find_segments(source, groups, periods, data[0]) if summaries else None
    if segments and source.time_names:
        segments.check_shares(source)
    elif segments and not columns.cumulative:
        # Each segment stands as a period, so the arms are compared within it.
        t, groups, data = _in_order(segments.numbered(), groups, data)
        scattered, periods = False, t
        source.table.notes.append(f"compared the arms within each {' and '.join(segments.names)}")
    elif columns.arm and columns.sizes and not source.time_names:
        t, groups, data = _in_order(_own_counts(groups, data[0]), groups, data)
    size, total, squares, *guarded = data
    rows = Rows(t, periods, size, total, squares, groups.starts)
    guards = tuple(rows._replace(total=own) for own in guarded)
    as_read, source = source, replace(source, groups=groups)
    units = Units.of(source, columns) if columns.unit_column else None
    if units:
        rows = units.added_up(rows)
        guards = tuple(map(units.added_up, guards))
        source.table.notes.append(units.describe(columns))
    check_sizes(source, columns, rows)
    unadjusted = rows.total if columns.covariate else None
    if columns.covariate:
        rows = adjusted(rows, source, columns.covariate, units)
    read = as_read.describe(" and ".join(map(source.table.find, columns.totals)) or "events", missing)
    hindsight = units.hindsight() if units else None
    return Experiment(source, columns, rows, scattered, read, hindsight, guards, unadjusted)


def arranged(table: Table, columns: StopSpec) -> Source:
    controlled = columns.lift is not None
    if controlled != bool(columns.arm or len(columns.totals) > 1):
        raise ModelError(
            "--lift needs arms: --arm with --control, two columns such as --value old,new, or a sheet or "
            "file for each."
            if controlled
            else "Two types are for one arm. To test against a control, use --lift; to pick one arm, --where."
        )
    roles = Roles(
        amounts=() if columns.mean else (*columns.totals, *columns.guarded),
        sizes=columns.sizes,
        summaries=(*columns.mean, *columns.variance),
        arm=columns.arm,
        units=not columns.sizes or bool(columns.about_units),
        events=bool(columns.events),
        others=(*columns.about_units, *filter(None, [columns.jumps])),
    )
    # Users who come back look like stacked series, so the question of units is asked before that one.
    source = arrange(table, columns.changed(by=(*columns.by, "none")), columns.events or columns.time, roles)
    if not source.summed:
        roles = roles._replace(others=(*roles.others, *check_repeats(source, columns)))
        if not columns.pooled:
            check_stacked(source.table, source.groups, source.times, source.time_names, roles)
    return source


def _laid_out(source: Source, columns: StopSpec, earlier: list[Any]) -> tuple[Groups, list[Floats], int]:
    """The groups; their size, total, squares and guards' totals; and how many rows lack a size or total."""
    table = source.table
    arms = [numbers_of_arm(source, columns, i) for i in range(max(len(columns.totals), 1))]
    absent = np.any([np.isnan(column) for arm in arms for column in arm[:2]], axis=0)
    missing = int(absent.sum())
    if columns.sizes:
        table.notes.extend(
            lacking(np.sum([arm[0] for arm in arms], axis=0), "trials" if columns.trials else "a size")
        )
    if columns.variance:
        variances = np.where(absent, 0.0, np.sum([arm[2] for arm in arms], axis=0))
        table.notes.extend(lacking(variances, "a variance"))
        missing += int(np.isnan(variances).sum())
    for names in columns.guard_columns:
        for arm, name in zip(arms, names, strict=True):
            arm.append(table.numbers(name))
            source.check_zeros(name, arm[-1], arm[0] if columns.sizes else None)
            table.notes.extend(lacking(np.where(absent, 0.0, arm[-1]), quoted(table.find(name))))
    if columns.arm:
        return *from_labels(table, columns, source.groups, arms[0], earlier), missing
    if len(arms) > 1:
        return *from_columns(list(map(table.find, columns.totals[1:])), source.groups, arms), missing
    return source.groups, one_arm(source.groups, arms[0]), missing


def numbers_of_arm(source: Source, columns: StopSpec, i: int) -> list[Floats]:
    """One arm's size, total and squares, by the table's row. Constant columns take no memory."""
    table, measure = source.table, columns.measures[0]

    def numbers(names: tuple[str, ...], default: float, signed: bool = False) -> Floats:
        if not names:
            return np.broadcast_to(default, len(table))
        x = table.numbers(name := names[min(i, len(names) - 1)])
        if not signed and (x < 0).any():
            row = int((x < 0).argmax())
            raise DataError(
                f"{table.place(row)} has {x[row]:g} under {quoted(name)}, which cannot be negative."
            )
        return x

    signed = measure.lowest < 0 or (measure.timed and columns.model is not None)
    size, total = numbers(columns.sizes, 1.0), numbers(columns.totals, 1.0, signed)
    if measure.check:
        measure.check(total, size, table.place)
    if columns.totals:
        source.check_zeros(columns.totals[i], total, size if columns.sizes else None)
    if columns.model is not None:
        return [size, *_with_jumps(source, columns, total)]
    if columns.mean:
        return [size, total * size, numbers(columns.variance, np.nan) * np.maximum(size - 1, 0)]
    return [size, total, total**2 if measure.timed else numbers((), 0.0)]


def _with_jumps(source: Source, columns: StopSpec, total: Floats) -> list[Floats]:
    """For a given bandit: each row's total, which for an event is 1, and its jump, or 0."""
    table, times = source.table, source.times
    if columns.since is not None:
        if not source.time_names:
            raise ModelError("--since is a time, so the rows need theirs. Name that column with --time.")
        if on_clock("--since", columns.since, times) > times.values.min():
            first = times.label(int(times.values.argmin()))
            raise DataError(
                f"--since {columns.since} is after the first row, at {first}. To leave rows out, use --where."
            )
    if columns.events:
        jumps = total if columns.value else np.broadcast_to(only_size(columns.model), len(table))
        unknown, total = np.isnan(jumps), np.broadcast_to(1.0, len(table))
    else:
        jumps = np.nan_to_num(table.numbers(columns.jumps)) if columns.jumps else np.zeros(len(table))
        unknown = np.isnan(total) & (jumps != 0) & (not columns.cumulative)
    if unknown.any():
        raise DataError(
            f"{table.place(int(unknown.argmax()))} has a jump, but nothing under {quoted(columns.value[0])}. "
            "Fill in its amount: leaving it out would count as a time without one."
        )
    return [total, jumps]


def _own_counts(groups: Groups, size: Floats) -> Floats:
    """A clock for undated summaries, on which each arm counts its own rows.

    It only gives --horizon and --review their unit: all the rows are still one period.
    """
    treated = ~np.isnan(size[:, 1])
    owner = np.repeat(np.arange(len(groups)), np.diff(groups.starts))
    first = groups.starts[owner]
    before = np.cumsum(treated) - treated
    before -= before[first]
    return np.where(treated, before, np.arange(len(owner)) - first - before).astype(float)


def _in_order(t: Floats, groups: Groups, data: list[Floats]) -> tuple[Floats, Groups, list[Floats]]:
    """Each group's rows, sorted by a new clock."""
    order = np.lexsort((t, groups.owners))
    return t[order], replace(groups, order=groups.order[order]), [column[order] for column in data]


def _periods(source: Source, columns: StopSpec, t: Floats, size: Floats) -> tuple[bool, Floats]:
    """Whether the rows are scattered, and each one's period."""
    if columns.arm and not source.time_names:
        return True, np.zeros_like(t)
    apart = bool(columns.arm) and _apart(t, size, bool(columns.sizes))
    if not source.table.learnt.setdefault("scattered", apart):
        return False, t
    return True, np.floor(t) if source.times.unit == "day" or columns.events else np.zeros_like(t)


def _apart(t: Floats, size: Floats, sized: bool) -> bool:
    """Whether the arms seldom share a time. Rows with sizes may be periods, and a variant may start late."""
    control, treatment = (t[:100_000][~np.isnan(size[:100_000, arm])] for arm in range(2))
    shared = np.isin(control, treatment).sum()
    if sized:
        return bool(shared < min(len(control), len(treatment)) / 2)
    seldom_tied = len(t) > 2 and (np.diff(t) > 0).mean() > 0.6
    return bool(seldom_tied or (len(treatment) > 0 and shared < len(control) / 2))


def check_sizes(source: Source, columns: StopSpec, rows: Rows) -> None:
    """A learner passes over a row of no size, which must not lose a value."""
    if columns.value and columns.trials and (lost := (rows.size == 0) & (np.abs(rows.total) > 0)).any():
        at = int(lost.any(axis=1).argmax())
        raise DataError(
            f"{source.table.place(int(source.groups.order[at]))} has a value of {rows.total[lost][0]:g} over "
            "no trials. Count it with the row that has its trials, or leave it out with --where."
        )
