"""Rows of one user are not independent. Find the column that shows that users come back.

Whoever was randomised repeats within an arm and never across arms. A date, a segment or a measure that
repeats turns up in every arm.
"""

import re
import shlex

import polars as pl

from bide._errors import Choice, DataError
from bide._text import folded, printable, quoted
from bide.options.experiment import ExperimentSpec
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.guess import id_columns, names_a_time

_COLUMNS = 30  # bounds the work

_REPEATS = 0.01  # of the rows; fewer add too little to the noise to matter
_CROSSING = 0.2  # of the ids that chance would put in two arms; real logs leak a few
_FEWEST = 3.5  # ids that chance would put in two arms: two shops in each arm are enough
_FEWEST_NUMBERS = 20  # the same for numbers that are not named as ids, which are more often a measure
_WHO = re.compile(r"user|uid|visitor|customer|client|account|player|member|device|cookie|store|shop")


def suspects(source: Source) -> list[str]:
    """The spare columns that could hold ids, or name an experiment."""
    table, named, found = source.table, _named(source.table), []
    spare = sorted(source.spare if source.roles.arm else [], key=lambda name: name not in named)
    for name in [] if source.summed else spare[:_COLUMNS]:
        head = table.head(name, 200).drop_nulls()
        plain = head.dtype == pl.String or head.dtype.is_numeric()
        if plain and not (names_a_time(table, name) or (head.cast(pl.Float64, strict=False) % 1 > 0).any()):
            found.append(name)
    return found


def check_repeats(source: Source, spec: ExperimentSpec, sample: pl.DataFrame, share: float) -> list[str]:
    """Ask for --unit where it seems to be needed. Returns the columns that `--unit none` has explained.

    The `sample` holds that `share` of the rows, with their keys, their arm and the `suspects`.
    """
    if not spec.arm or spec.unit_column or spec.mean or spec.events or spec.sum_per or spec.cumulative:
        return []
    table, named = source.table, _named(source.table)
    keys, arm = [*map(table.find, spec.by)], table.find(spec.arm)
    rows = pl.DataFrame({"arm": sample[arm], "group": sample[keys].hash_rows() if keys else 0})
    counts = {}
    for ids in (
        cells for cells in sample if cells.name not in (*keys, arm) and cells.n_unique() < len(cells)
    ):
        cells = rows.with_columns(id=ids).drop_nulls().group_by("group", "arm", "id").len()
        if _are_units(table, ids.name, cells, share):
            counts[ids.name] = cells.height
    if counts and spec.unit is None:
        # Sessions lie within users, so the column with the fewest ids is the one that was randomised.
        name = min(counts, key=lambda name: (name not in named, counts[name]))
        raise DataError(
            f"In {table.source}, the same {quoted(name)} is on several rows, all in one arm. If that is "
            f"who was randomised, add --unit {printable(shlex.quote(name))}. If the rows are independent, "
            "add --unit none.",
            [
                Choice(f"Each {name} was randomised", {"unit": name}),
                Choice("The rows are independent", {"unit": "none"}),
            ],
        )
    return list(counts)


def _named(table: Table) -> set[str]:
    return {*id_columns(table), *(name for name in table.names if _WHO.fullmatch(folded(name)))}


def _are_units(table: Table, name: str, cells: pl.DataFrame, share: float) -> bool:
    head = table.head(name, 200).drop_nulls()
    if head.dtype == pl.String:
        cells = cells.filter(pl.col("id") != "")
    bare_numbers = name not in _named(table) and 2 * head.cast(pl.Float64, strict=False).count() > len(head)
    if not _nested(cells, _FEWEST_NUMBERS if bare_numbers else _FEWEST, share):
        return False
    return not (bare_numbers and _differ_in_size(cells))


def _nested(cells: pl.DataFrame, fewest: float, share: float) -> bool:
    """`cells` counts the rows of each group, arm and id. A `share` of rows shows that share of repeats."""
    n = pl.col("len").cast(pl.Float64)
    # A column with one value in each arm is another name for the arm.
    cells = cells.filter((pl.len().over("group", "arm") > 1).all().over("group"))
    cells = cells.with_columns(share=n.sum().over("group", "arm") / n.sum().over("group"))
    # Had rows been randomised, an id's other rows would all have joined its first with this chance.
    stays = pl.col("share").first() ** (n.sum() - 1)
    ids = cells.group_by("group", "id").agg(rows=n.sum(), crosses=pl.len() > 1, chance=1 - stays)
    rows, expected = float(ids["rows"].sum()), float(ids["chance"].sum())
    repeats = rows - ids.height >= _REPEATS * share * rows
    return repeats and expected >= fewest and ids["crosses"].sum() <= _CROSSING * expected


def _differ_in_size(cells: pl.DataFrame) -> bool:
    """Whether an arm's numbers lie apart from the others', as its counts do under an uneven split."""
    x = pl.col("id").cast(pl.Float64, strict=False)
    ends = cells.group_by("group", "arm").agg(low=x.quantile(0.1), high=x.quantile(0.9))
    apart = ends.group_by("group").agg(apart=pl.col("low").max() > pl.col("high").min())
    return bool(apart["apart"].any())
