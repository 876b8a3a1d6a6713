"""The ways in which a table may hold its arms. Each gives a group for every key and variant, and that
group's size, total and squares, by row and arm.
"""

import re
from typing import Any

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import DataError, ModelError, one_of
from bide._text import nearest, quoted, some
from bide.filtering.series import ranges
from bide.jobs.stop.spec import StopSpec
from bide.prepare.groups import Groups
from bide.prepare.keys import check_spelling
from bide.tables import Table
from bide.tables.where import equal

MOST_ARMS = 100
_CONTROL_NAME = re.compile(r"(control|ctrl|baseline|original|holdout)\b.*|a|c|0", re.IGNORECASE)


def likely_controls(labels: list[str]) -> list[str]:
    return [label for label in labels if _CONTROL_NAME.fullmatch(label)]


def one_arm(groups: Groups, arm: list[Floats]) -> list[Floats]:
    """For two types. A constant column still takes no memory."""
    return [groups.take(column)[:, None] if column.strides[0] else column[:, None] for column in arm]


def from_labels(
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
    guesses = likely_controls(known) if given is None else [given]
    if len(guesses) != 1:
        raise DataError(
            f"Say with --control which of {some(known)} is the control.", one_of("control", known)
        )
    control = equal(table, name, str(guesses[0])).to_numpy()
    if (before := table.learnt.setdefault("control", str(guesses[0]))) != str(guesses[0]):
        raise DataError(f"Earlier runs had the control {quoted(before)}. Keep it, or use a new --state file.")
    if not (control.any() or table.partial or earlier):
        raise DataError(
            f"No row has the control {quoted(guesses[0])} under {quoted(name)}. "
            f"{nearest(str(guesses[0]), known)}",
            one_of("control", known),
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
    in_control = groups.take(control)
    sides = np.stack([in_control, ~in_control], axis=1)
    return groups, [np.where(sides, groups.take(column)[:, None], np.nan) for column in arm]


def from_columns(
    variants: list[str], groups: Groups, arms: list[list[Floats]]
) -> tuple[Groups, list[Floats]]:
    """Each row holds every arm, the control first."""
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
