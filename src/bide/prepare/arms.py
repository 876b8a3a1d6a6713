"""An experiment's arms: their names, and each variant beside its control."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError, ModelError, one_of
from bide._text import nearest, quoted, some
from bide.filtering.series import ranges
from bide.options.experiment import ExperimentSpec
from bide.prepare.groups import Groups
from bide.prepare.keys import as_before, check_spelling, plain
from bide.tables import Table
from bide.tables.where import equal

MOST_ARMS = 100
_CONTROL_NAME = re.compile(r"(control|ctrl|baseline|original|holdout)\b.*|a|c|0", re.IGNORECASE)
_NOTE_ROWS = 5  # at a table's end, where a note on its source may stand
_WORDS = 3  # from which a label reads as a sentence


class Variants(NamedTuple):
    """A group for each key and variant, in which the control's rows stand too.

    Attributes:
        experiment: For each such group, the number of its key, and `variant` its place among the arms.
    """

    groups: Groups
    experiment: Ints
    variant: Ints


def likely_controls(labels: list[str]) -> list[str]:
    return [label for label in labels if _CONTROL_NAME.fullmatch(label)]


def without_notes(table: Table, spec: ExperimentSpec) -> Table:
    """Less any last rows that have only words where the arms are named, such as "Source: Ads Manager"."""
    if not spec.arm or not spec.totals or spec.sum_per:
        return table
    last = table.at(pl.int_range(max(len(table) - _NOTE_ROWS, 0), len(table), eager=True))
    cells = [
        last.cells(name).cast(pl.String).fill_null("").str.strip_chars()
        for name in (*spec.totals, *spec.sizes)
    ]
    if not (bare := np.logical_and.accumulate(np.all([x == "" for x in cells], axis=0)[::-1]).sum()):
        return table
    labels = table.text(spec.arm).cast(pl.String)
    arms, words = labels[:-bare], labels[-bare:].str.count_matches(r"\S+")
    # A new arm may have no figures yet, but it is named as the others are.
    odd = (words >= _WORDS) | (words > (arms.unique().str.count_matches(r"\S+").max() or 0))
    notes = (odd | labels[-bare:].str.contains(":")) & ~labels[-bare:].is_in(arms.unique().implode())
    if not notes.any() or bare == len(table):
        return table
    kept = pl.concat([pl.repeat(True, len(arms), eager=True), ~notes.fill_null(False)])
    return table.only(
        kept, f"left out {{n}} row{{s}} with no figures, such as {quoted(labels.filter(~kept)[0])}"
    )


def named(table: Table, name: str, groups: Groups, earlier: list[str]) -> tuple[list[str], Ints]:
    """The arms' names in order, with those of `earlier` runs, and each row's place among them."""
    if name in groups.keys.columns:
        raise ModelError(
            f"{quoted(name)} names the arms, which are compared within each group. Leave it out of --by."
        )
    before = pl.Series(earlier, dtype=pl.String)
    labels = as_before(table.text(name).cast(pl.String), before).alias(name)
    if labels.null_count():
        raise DataError(f"{table.place(labels.is_null().arg_true()[0])} names no arm under {quoted(name)}.")
    arms = pl.DataFrame({"group": groups.put(groups.owners), "name": labels}).unique()
    if (most := arms["group"].value_counts()["count"].to_numpy().max()) > MOST_ARMS:
        raise DataError(
            f"{quoted(name)} has {most:,} values, and a test has up to {MOST_ARMS} arms. Check --arm, or name "
            "the tests with --by."
        )
    names = pl.concat([before, labels.unique()]).unique().sort()
    if plain(names).is_duplicated().any():  # two tests may well spell a name differently
        clashes = arms.filter(arms.with_columns(plain(arms["name"])).is_duplicated() | (len(groups) == 1))
        for test in clashes.sort("group").partition_by("group"):
            check_spelling(test["name"].alias(name), before if len(groups) == 1 else None)
    return names.to_list(), labels.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def control_of(table: Table, spec: ExperimentSpec, names: list[str]) -> int:
    """The control's place among the `names`, or -1 if its rows are elsewhere."""
    name = table.find(str(spec.arm))
    check_spelling(pl.Series(name, names))
    given = table.learnt.get("control") if spec.control is None else spec.control
    guesses = likely_controls(names) if given is None else [str(given)]
    if len(guesses) != 1:
        raise DataError(
            f"Say with --control which of {some(names)} is the control.", one_of("control", names)
        )
    before = table.learnt.setdefault("control", guesses[0])
    if as_before(pl.Series(guesses), pl.Series([before]))[0] != before:
        raise DataError(f"Earlier runs had the control {quoted(before)}. Keep it, or use a new --state file.")
    places = equal(
        Table(table.source, [name], len(names), lambda _: pl.Series(names)), name, before
    ).arg_true()
    if not (len(places) or table.partial or table.earlier):
        raise DataError(
            f"No row has the control {quoted(before)} under {quoted(name)}. {nearest(before, names)}",
            one_of("control", names),
        )
    if len(places) == len(names) and not table.partial:
        raise DataError(f"Every row is the control's: {quoted(name)} has no other arm.")
    return int(places[0]) if len(places) else -1


def by_variant(groups: Groups, arm: Ints, control: int, names: pl.Series, stored: Ints) -> Variants:
    """`arm` is each row's place among the `names`, or the control's in rows that hold every arm.

    A variant takes part if it has rows, or if its group and place are a row of `stored`.
    """
    owner, arm, width = groups.owners.astype(np.int64), groups.take(arm), len(names)
    own, shared = np.flatnonzero(arm != control), np.flatnonzero(arm == control)
    pairs = np.union1d(owner[own] * width + arm[own], stored[:, 0] * width + stored[:, 1])
    alone = np.setdiff1d(
        np.arange(len(groups)), pairs // width
    )  # a group with no variant still gets its line
    pairs = np.union1d(pairs, alone * width + (control == 0 and width > 1))
    experiment, variant = np.divmod(pairs, width)
    bounds = np.searchsorted(shared, groups.starts)
    at, starts = ranges(bounds[experiment], bounds[experiment + 1])
    positions = np.r_[own, shared[at]]
    whose = np.r_[
        np.searchsorted(pairs, owner[own] * width + arm[own]),
        np.repeat(np.arange(len(pairs)), np.diff(starts)),
    ]
    order = np.lexsort((positions, whose))
    keys = pl.DataFrame([*(key.gather(experiment) for key in groups.keys), names.gather(variant)])
    starts = np.searchsorted(whose[order], np.arange(len(pairs) + 1))
    return Variants(Groups(keys, starts, groups.order[positions[order]]), experiment, variant)
