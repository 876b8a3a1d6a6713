"""Rows of one user are not independent. Find the column that shows that users come back.

Whoever was randomised repeats within an arm and never across arms. A date, a segment or a measure that
repeats turns up in every arm.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

import polars as pl

from bide._errors import Choice, DataError
from bide._text import folded, printable, quoted
from bide.jobs.stop.spec import StopSpec
from bide.prepare.source import Source
from bide.tables import Table
from bide.tables.guess import id_columns, names_a_time
from bide.tables.scans import column

# These bound the work, whatever the table's size.
_COLUMNS = 30
_IDS = 50_000

_REPEATS = 0.01  # of the rows; fewer add too little to the noise to matter
_CROSSING = 0.2  # of the ids that chance would put in two arms; real logs leak a few
_FEWEST = 3.5  # ids that chance would put in two arms: two shops in each arm are enough
_FEWEST_NUMBERS = 20  # the same for numbers that are not named as ids, which are more often a measure
_WHO = re.compile(r"user|uid|visitor|customer|client|account|player|member|device|cookie|store|shop")


def check_repeats(source: Source, columns: StopSpec) -> list[str]:
    """Ask for --unit where it seems to be needed. Returns the columns that `--unit none` has explained."""
    if not columns.arm or columns.unit_column or columns.without_units:
        return []
    table = source.table
    used = {*source.groups.keys.columns, *source.time_names, *map(table.find, source.roles.named)}
    spare = [name for name, count in Counter(table.names).items() if count == 1 and name not in used]
    named = _named(table)
    counts = {name: count for name in _suspects(table, spare) if (count := _ids_in(source, name))}
    if counts and columns.unit is None:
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


def has_repeats(table: Table, by: list[str], arm: str, spare: list[str], distinct: dict[str, float]) -> bool:
    """The same of a table that is only scanned. `distinct` has about how many values each column holds."""
    group = pl.struct(*map(column, by)).hash() if by else pl.lit(0)

    def cells(name: str, one_in: int) -> pl.DataFrame:
        named = {"id": column(name), "group": group, "arm": column(table.find(arm))}
        parts = table.scanned(lambda rows: _sampled(rows.select(**named), one_in))
        return parts.group_by("group", "arm", "id").agg(pl.col("len").sum())

    shares = {name: int(distinct.get(name, 0)) // _IDS + 1 for name in _suspects(table, spare)}
    return any(_are_units(table, name, cells(name, one_in)) for name, one_in in shares.items())


def _named(table: Table) -> set[str]:
    return {*id_columns(table), *(name for name in table.names if _WHO.fullmatch(folded(name)))}


def _suspects(table: Table, spare: list[str]) -> Iterator[str]:
    """Those that could hold ids."""
    named = _named(table)
    for name in sorted(spare, key=lambda name: name not in named)[:_COLUMNS]:
        head = table.head(name, 200).drop_nulls()
        plain = head.dtype == pl.String or head.dtype.is_numeric()
        if (
            plain
            and not names_a_time(table, name)
            and not (head.cast(pl.Float64, strict=False) % 1 > 0).any()
        ):
            yield name


def _ids_in(source: Source, name: str) -> int:
    """About how many ids a column has, if they repeat within arms but not across them. Otherwise 0."""
    table, groups = source.table, source.groups
    ids = table.cells(name)
    rows = pl.LazyFrame(
        {"id": ids, "group": groups.put(groups.owners), "arm": table.cells(str(source.roles.arm))}
    )
    one_in = int(ids.hash().approx_n_unique()) // _IDS + 1  # type: ignore[arg-type]
    cells = _sampled(rows, one_in).collect()
    return cells.height * one_in * _are_units(table, name, cells)


def _sampled(rows: pl.LazyFrame, one_in: int) -> pl.LazyFrame:
    """A sample of ids keeps all the rows of each, where a sample of rows would lose the repeats."""
    return rows.filter(pl.col("id").hash() % one_in == 0).drop_nulls().group_by("group", "arm", "id").len()


def _are_units(table: Table, name: str, cells: pl.DataFrame) -> bool:
    head = table.head(name, 200).drop_nulls()
    if head.dtype == pl.String:
        cells = cells.filter(pl.col("id") != "")
    bare_numbers = name not in _named(table) and 2 * head.cast(pl.Float64, strict=False).count() > len(head)
    if not _nested(cells, _FEWEST_NUMBERS if bare_numbers else _FEWEST):
        return False
    return not (bare_numbers and _differ_in_size(cells))


def _nested(cells: pl.DataFrame, fewest: float) -> bool:
    """`cells` counts the rows of each group, arm and id."""
    n = pl.col("len").cast(pl.Float64)
    # A column with one value in each arm is another name for the arm.
    cells = cells.filter((pl.len().over("group", "arm") > 1).all().over("group"))
    cells = cells.with_columns(share=n.sum().over("group", "arm") / n.sum().over("group"))
    # Had rows been randomised, an id's other rows would all have joined its first with this chance.
    stays = pl.col("share").first() ** (n.sum() - 1)
    ids = cells.group_by("group", "id").agg(rows=n.sum(), crosses=pl.len() > 1, chance=1 - stays)
    rows, expected = float(ids["rows"].sum()), float(ids["chance"].sum())
    repeats = rows - ids.height >= _REPEATS * rows
    return repeats and expected >= fewest and ids["crosses"].sum() <= _CROSSING * expected


def _differ_in_size(cells: pl.DataFrame) -> bool:
    """Whether an arm's numbers lie apart from the others', as its counts do under an uneven split."""
    x = pl.col("id").cast(pl.Float64, strict=False)
    ends = cells.group_by("group", "arm").agg(low=x.quantile(0.1), high=x.quantile(0.9))
    apart = ends.group_by("group").agg(apart=pl.col("low").max() > pl.col("high").min())
    return bool(apart["apart"].any())
