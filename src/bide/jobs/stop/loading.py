"""A table's columns as the rows of an experiment, however its arms are laid out."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import DataError, ModelError
from bide._text import nearest, quoted, some
from bide.filtering.series import ranges
from bide.jobs.blanks import lacking
from bide.jobs.groups import Groups
from bide.jobs.keys import check_spelling
from bide.jobs.roles import Roles
from bide.jobs.source import Source, arrange
from bide.jobs.stop.spec import StopSpec
from bide.stopping.experiment.rows import Rows
from bide.tables import Table
from bide.tables.where import equal

MOST_ARMS = 100
_CONTROL_NAME = re.compile(r"(control|ctrl|baseline|original|holdout)\b.*|a|c|0", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Experiment:
    """One group for each key and variant. A control's rows stand in each of its variants' groups.

    Attributes:
        scattered: Whether rows are single units at times that the arms do not share.
    """

    source: Source
    columns: StopSpec
    rows: Rows
    scattered: bool
    read: str


def load_experiment(table: Table, columns: StopSpec, earlier: list[Any]) -> Experiment:
    """`earlier` holds the keys of the groups in saved state."""
    controlled = columns.lift is not None
    if controlled != bool(columns.arm or len(columns.totals) > 1):
        raise ModelError(
            "--lift needs arms: --arm with --control, two columns such as --value old,new, or a sheet or "
            "file for each."
            if controlled
            else "Two types are for one arm. To test against a control, use --lift; to pick one arm, --where."
        )
    source = arrange(table, columns, columns.events or columns.time, _roles(columns))
    table, names, times, groups = source.table, source.time_names, source.times, source.groups
    arms = [_arm(source, columns, i) for i in range(max(len(columns.totals), 1))]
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
    read = source.describe(" and ".join(map(table.find, columns.totals)) or "events", missing)
    if columns.arm:
        groups, data = _long(table, columns, groups, arms[0], earlier)
    elif controlled:
        groups, data = _paired(list(map(table.find, columns.totals[1:])), groups, arms)
    else:
        data = [
            groups.take(column)[:, None] if column.strides[0] else column[:, None] for column in arms.pop()
        ]
    t = source.sorted_times(groups)
    if not names and columns.arm and columns.sizes:  # each arm's first summary goes with the other's first
        treated, owner = ~np.isnan(data[0][:, 1]), np.repeat(np.arange(len(groups)), np.diff(groups.starts))
        before = np.cumsum(treated) - treated
        before -= before[groups.starts[owner]]
        t = np.where(treated, before, t - before)
        order = np.lexsort((t, owner))
        t, data, groups = (
            t[order],
            [column[order] for column in data],
            replace(groups, order=groups.order[order]),
        )
    scattered = table.learnt.setdefault(
        "scattered", bool(columns.arm and not columns.sizes and _apart(t, data[0]))
    )
    periods = t if not scattered else np.floor(t) if times.unit == "day" or columns.events else 0 * t
    rows = Rows(t, periods, data[0], data[1], data[2], groups.starts)
    return Experiment(replace(source, groups=groups), columns, rows, scattered, read)


def _roles(columns: StopSpec) -> Roles:
    return Roles(
        amounts=() if columns.mean else columns.totals,
        sizes=columns.sizes,
        summaries=(*columns.mean, *columns.variance),
        arm=columns.arm,
        units=not columns.sizes,
        events=bool(columns.events),
    )


def _arm(source: Source, columns: StopSpec, i: int) -> list[Floats]:
    """One arm's size, total and squares, by the table's row. Constant columns take no memory."""
    table = source.table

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

    size, total = numbers(columns.sizes, 1.0), numbers(columns.totals, 1.0, columns.measure.lowest < 0)
    if columns.measure.check:
        columns.measure.check(total, size, table.place)
    if columns.totals:
        source.check_zeros(columns.totals[i], total, size if columns.sizes else None)
    if columns.mean:
        return [size, total * size, numbers(columns.variance, np.nan) * np.maximum(size - 1, 0)]
    return [size, total, total**2 if columns.measure.timed else numbers((), 0.0)]


def _long(
    table: Table, columns: StopSpec, groups: Groups, arm: list[Floats], earlier: list[Any]
) -> tuple[Groups, list[Floats]]:
    """A variant among the `earlier` runs' keys takes the control's rows, whether or not it has its own."""
    name = table.find(str(columns.arm))
    labels = table.text(name).cast(pl.String)
    if labels.null_count():
        raise DataError(f"{table.place(labels.is_null().arg_true()[0])} names no arm under {quoted(name)}.")
    known = labels.unique().sort().to_list()
    if name in groups.keys.columns:
        raise ModelError(
            f"{quoted(name)} names the arms, which are compared within each group. Leave it out of --by."
        )
    check_spelling(pl.Series(name, known))
    if len(known) > MOST_ARMS:
        raise DataError(
            f"{quoted(name)} has {len(known):,} values, and a test has up to {MOST_ARMS} arms. Check --arm."
        )
    given = table.learnt.get("control") if columns.control is None else columns.control
    guesses = [label for label in known if _CONTROL_NAME.fullmatch(label)] if given is None else [given]
    if len(guesses) != 1:
        raise DataError(f"Say with --control which of {some(known)} is the control.")
    control = equal(table, name, str(guesses[0])).to_numpy()
    if (before := table.learnt.setdefault("control", str(guesses[0]))) != str(guesses[0]):
        raise DataError(f"Earlier runs had the control {quoted(before)}. Keep it, or use a new --state file.")
    if not (control.any() or table.partial or earlier):
        raise DataError(
            f"No row has the control {quoted(guesses[0])} under {quoted(name)}. "
            f"{nearest(str(guesses[0]), known)}"
        )
    variants = sorted({*labels.filter(~control).unique(), *(key[-1] for key in earlier)})
    if not variants and table.partial:
        variants = known
    if not variants:
        raise DataError(f"Every row is the control's: {quoted(name)} has no other arm.")
    own = [groups.take((labels == variant).to_numpy() & ~control) for variant in variants]
    is_control = groups.take(control)
    present = np.array([np.add.reduceat(rows, groups.starts[:-1]) > 0 for rows in own])
    if stored := set(map(tuple, earlier)):
        keys = groups.texts()
        present |= [[(*key, variant) in stored for key in keys] for variant in variants]
    present[0] |= ~present.any(axis=0)  # a group with no variant still gets its line
    groups, _ = _by_variant(groups, name, variants, present, [rows | is_control for rows in own])
    data = np.full((3, len(groups.order), 2), np.nan)
    data[:, np.arange(len(groups.order)), 1 - control[groups.order]] = np.array(arm)[:, groups.order]
    return groups, list(data)


def _paired(variants: list[str], groups: Groups, arms: list[list[Floats]]) -> tuple[Groups, list[Floats]]:
    which: Any = 0
    if len(variants) > 1:
        everywhere = np.ones((len(variants), len(groups)), bool)
        groups, which = _by_variant(
            groups, "arm", variants, everywhere, [np.ones(len(groups.order), bool)] * len(variants)
        )
    treatment = np.array(arms[1:]).swapaxes(0, 1)[:, which, groups.order]
    return groups, list(np.stack([np.array(arms[0])[:, groups.order], treatment], axis=-1))


def _by_variant(
    groups: Groups, name: str, variants: list[str], present: Any, members: list[Any]
) -> tuple[Groups, Ints]:
    """A group for each variant that is `present` in each group, of its `members`; and each
    position's variant.
    """
    positions = [np.flatnonzero(rows) for rows in members]
    offsets = np.cumsum([0, *map(len, positions)])[:-1, None]
    bounds = offsets + [np.searchsorted(rows, groups.starts) for rows in positions]
    which, variant = np.nonzero(present.T)
    at, starts = ranges(bounds[variant, which], bounds[variant, which + 1])
    keys = [*(column.gather(which) for column in groups.keys), pl.Series(name, variants).gather(variant)]
    return Groups(pl.DataFrame(keys), starts, groups.order[np.concatenate(positions)[at]]), np.repeat(
        variant, np.diff(starts)
    )


def _apart(t: Floats, size: Floats) -> bool:
    """Whether most of the control's times are not the treatment's."""
    control, treatment = (t[:100_000][~np.isnan(size[:100_000, arm])] for arm in range(2))
    return (len(t) > 2 and (np.diff(t) > 0).mean() > 0.6) or (
        len(treatment) > 0 and np.isin(control, treatment).sum() < len(control) / 2
    )
