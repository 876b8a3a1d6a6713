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
from bide.prepare.groups import Groups, as_before, check_spelling, keys_at, places_among, plain
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.where import equal

MOST_ARMS = 100
_CONTROL_NAME = re.compile(r"(control|ctrl|baseline|original|holdout)\b.*|a|c|0", re.IGNORECASE)
_NOTE_ROWS = 5  # at a table's end, where a note on its source may stand
_WORDS = 3  # from which a label reads as a sentence


class Arms(NamedTuple):
    """The arms' `names`, and the place among them `of_row`.

    Attributes:
        groups: One for each key; or for each key and variant, in which the control's rows stand too.
        experiment: For each group, the number of its key, and `variant` its place among the arms.
        control: Its name, if a column gives that. Its place is `control_at`, or -1 if its rows are elsewhere.
    """

    names: list[str]
    of_row: Ints
    groups: Groups
    experiment: Ints
    variant: Ints
    control: str | None = None
    control_at: int = 0


def arms_of(source: Source, spec: ExperimentSpec, paired: bool, stored: pl.DataFrame | None) -> Arms:
    """With `paired`, a variant among the `stored` keys takes part whether or not it has rows."""
    table, groups = source.table, source.groups
    apart = groups, np.arange(len(groups)), np.ones(len(groups), np.int64)
    if not spec.arm:
        arms = Arms(list(map(table.find, spec.totals)), np.zeros(len(table), np.int64), *apart)
        everywhere = np.arange(len(groups) * len(arms.names)).reshape(len(groups), -1)[:, 1:].ravel()
        return _by_variant(arms, "arm", everywhere) if len(arms.names) > 2 else arms
    name, by = table.find(spec.arm), groups.keys
    if not paired:
        names, of_row = _named(table, name, groups, known := table.learnt.get("arms", []))
        table.learnt["arms"] = list(dict.fromkeys([*known, *names]))
        return Arms(names, of_row, *apart)
    stored = stored if stored is not None and stored.width == by.width + 1 else pl.DataFrame({"": []})
    earlier = stored[:, -1].cast(pl.String)
    names, of_row = _named(table, name, groups, earlier.unique().sort().to_list())
    group = places_among(stored[:, :-1], by) if stored.width > 1 else np.zeros(stored.height, np.int64)
    pairs = group * len(names) + earlier.cast(pl.Enum(names)).to_physical().to_numpy()
    at = _control(table, spec, names)
    arms = Arms(names, of_row, *apart, names[at] if at >= 0 else table.learnt["control"], at)
    return _by_variant(arms, name, pairs[group >= 0])


def likely_controls(labels: list[str]) -> list[str]:
    return [label for label in labels if _CONTROL_NAME.fullmatch(label)]


def without_notes(table: Table, spec: ExperimentSpec) -> Table:
    """Less any last rows that have only words where the arms are named, such as "Source: Ads Manager"."""
    if not (spec.arm and spec.totals) or spec.sum_per:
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


def _named(table: Table, name: str, groups: Groups, earlier: list[str]) -> tuple[list[str], Ints]:
    """The arms' names in order, with those of `earlier` runs, and each row's place among them."""
    if name in groups.keys.columns:
        raise ModelError(
            f"{quoted(name)} names the arms, which are compared within each group. Leave it out of --by."
        )
    before = pl.Series(earlier, dtype=pl.String)
    labels = as_before(table.text(name).cast(pl.String), before)
    if labels.null_count():
        raise DataError(f"{table.place(labels.is_null().arg_true()[0])} names no arm under {quoted(name)}.")
    arms = pl.DataFrame({"group": groups.put(groups.owners), "name": labels}).unique()
    if (most := arms["group"].value_counts()["count"].to_numpy().max()) > MOST_ARMS:
        raise DataError(
            f"{quoted(name)} has {most:,} values, and a test has up to {MOST_ARMS} arms. Check --arm, or "
            "name the tests with --by."
        )
    names = pl.concat([before, labels.unique()]).unique().sort()
    if plain(names).is_duplicated().any():  # two tests may well spell a name differently
        clashes = arms.filter(arms.with_columns(plain(arms["name"])).is_duplicated() | (len(groups) == 1))
        for test in clashes.sort("group").partition_by("group"):
            check_spelling(test["name"].alias(name), before if len(groups) == 1 else None)
    return names.to_list(), labels.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def _control(table: Table, spec: ExperimentSpec, names: list[str]) -> int:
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
    places = equal(pl.Series(names, dtype=pl.String), before).arg_true()
    if not (len(places) or table.partial or table.earlier):
        raise DataError(
            f"No row has the control {quoted(before)} under {quoted(name)}. {nearest(before, names)}",
            one_of("control", names),
        )
    if len(places) == len(names) and not table.partial:
        raise DataError(f"Every row is the control's: {quoted(name)} has no other arm.")
    return int(places[0]) if len(places) else -1


def _by_variant(arms: Arms, name: str, pairs: Ints) -> Arms:
    """A group for each variant that has rows, and for more `pairs`: a group x the arms + a variant."""
    groups, width, control = arms.groups, len(arms.names), arms.control_at
    arm = groups.take(arms.of_row)
    own, shared = np.flatnonzero(arm != control), np.flatnonzero(arm == control)
    own_pairs = groups.owners[own].astype(np.int64) * width + arm[own]
    pairs = np.union1d(own_pairs, pairs)
    alone = np.setdiff1d(arms.experiment, pairs // width)  # a group with no variant still gets its line
    pairs = np.union1d(pairs, alone * width + (control == 0 and width > 1))
    experiment, variant = np.divmod(pairs, width)
    bounds = np.searchsorted(shared, groups.starts)
    at, starts = ranges(bounds[experiment], bounds[experiment + 1])
    positions = np.r_[own, shared[at]]
    whose = np.r_[np.searchsorted(pairs, own_pairs), np.repeat(np.arange(len(pairs)), np.diff(starts))]
    order = np.lexsort((positions, whose))
    keys = [
        *keys_at(groups.keys, experiment),
        pl.Series(arms.names).gather(variant).alias(name),
    ]
    starts = np.searchsorted(whose[order], np.arange(len(pairs) + 1))
    groups = Groups(pl.DataFrame(keys), starts, groups.order[positions[order]])
    return arms._replace(groups=groups, experiment=experiment, variant=variant)
