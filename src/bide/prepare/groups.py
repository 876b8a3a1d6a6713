"""A table's rows, arranged by group and then by time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide._checks import Floats, Ints, readonly
from bide._errors import DataError
from bide._jit import kernel
from bide._text import quoted, some
from bide._threads import in_chunks
from bide.tables import Table, Times
from bide.tables.cells import hashed
from bide.tables.dates import ADD_NO_TIME, NO_TIME

Keys: TypeAlias = dict[str, pl.Series]  # a frame would take a name such as * for a pattern

# Capitals where no word has them, as in aB3x.
_ODD_CASE = r"[a-z]\d*[A-Z]|[A-Z]\d*[A-Z]\d*[a-z]"
_ODD_SHARE = 0.2  # random codes pass this from two characters on
_ONE_CASE = 36  # letters and digits: any more codes of one character must use both cases


# One rule for the names of groups and of arms: two spellings of one name are never two series.


def plain(names: pl.Series) -> pl.Series:
    """Without case, spaces or a full stop at either end."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "").str.strip_chars(".")


def untyped(names: pl.Series) -> pl.Series:
    """Without the zeros that only a column's type adds, as to 1.0 or to a time in nanoseconds."""
    zeros = r"^(-?\d+)\.0+$|(:\d\d)\.0+\b|(:\d\d\.\d*[1-9])0+\b"
    return names.str.replace(zeros, "$1$2$3").str.strip_suffix(" 00:00:00")


def as_before(names: pl.Series, earlier: pl.Series) -> pl.Series:
    """Names as `earlier` runs spelt them, where only the column's type has changed."""
    absent = earlier.filter(~earlier.is_in(names.implode())).drop_nulls().unique(maintain_order=True)
    first = untyped(absent).is_first_distinct()
    spelt = untyped(names).replace_strict(untyped(absent).filter(first), absent.filter(first), default=names)
    return names.zip_with(names.is_in(earlier.implode()).fill_null(True), spelt)


def check_spelling(key: pl.Series, earlier: pl.Series | None = None) -> None:
    """Refuse names that look like one, here or beside those of `earlier` runs."""
    if key.dtype != pl.String:
        return
    own = key.alias("").drop_nulls().unique()
    names = own if earlier is None else pl.concat([own, earlier.cast(pl.String).drop_nulls()]).unique()
    folds = plain(names)
    if folds.n_unique() == len(names) or _are_codes(names):
        return
    clashes = folds.filter(folds.is_duplicated() & names.is_in(own.implode()))
    if len(clashes):
        alike = names.filter(folds == clashes.min()).sort()
        when = "" if alike.is_in(own.implode()).all() else ", in this run and earlier ones"
        raise DataError(
            f"{quoted(key.name)} has {some(alike.to_list())}{when}, which look like one. Spell them alike, "
            "or if they are not one, make them differ by more than case and spaces."
        )


def _are_codes(names: pl.Series) -> bool:
    """Whether these are ids, as in base 62, in which case counts."""
    if not names.str.contains(r"^[A-Za-z0-9_+/=-]+$").all():
        return False
    lengths = names.str.len_bytes()
    if len(names) > _ONE_CASE and (lengths <= 2).all() and names.str.contains(r"\d").any():
        return True
    # Words such as iPad have odd capitals too, but seldom digits or all one length.
    unlike_words = names.str.contains(r"\d.*[A-Za-z]").any() or (len(names) > 2 and lengths.n_unique() == 1)
    return unlike_words and names.str.contains(_ODD_CASE).sum() >= _ODD_SHARE * len(names)


def places_among(keys: pl.DataFrame, known: pl.DataFrame) -> Ints:
    """Where each row of keys is among the `known` ones, or -1. Both are compared as text."""
    pairs = [(own.cast(pl.String), theirs.cast(pl.String)) for own, theirs in zip(keys, known, strict=False)]
    both = pl.DataFrame({str(i): pl.concat([b, as_before(a, b)]) for i, (a, b) in enumerate(pairs)})
    first = both.with_row_index().select(pl.col("index").min().over(both.columns))
    places = first["index"].to_numpy()[known.height :].astype(np.int64)
    return np.where(places < known.height, places, -1)


@dataclass(frozen=True, eq=False)
class Groups:
    """Where each group's rows are.

    Attributes:
        keys: One row a group, sorted. Without keys it has no columns.
        starts: Group i is positions `starts[i]` up to `starts[i + 1]`.
        order: The table's row at each position.
    """

    keys: pl.DataFrame
    starts: Ints
    order: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def owners(self) -> NDArray[np.uint32]:
        """The group at each position."""
        return np.repeat(np.arange(len(self), dtype=np.uint32), np.diff(self.starts))

    def take(self, column: NDArray[Any]) -> NDArray[Any]:
        """A column of the table, by position."""
        taken, order = np.empty_like(column, shape=len(self.order)), self.order
        in_chunks(
            lambda a, b: column.take(order[a:b], out=taken[a:b], mode="clip"), len(order), 2**20, "Sorting"
        )
        return readonly(taken, column.dtype)

    def put(self, column: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `take`."""
        rows = np.empty_like(column)
        rows[self.order] = column
        return rows

    def between(self, first: int, stop: int) -> "Groups":
        """Groups `first` up to `stop` alone."""
        starts = self.starts[first : stop + 1]
        order = self.order[starts[0] : starts[-1]]
        return Groups(self.keys[first:stop], readonly(starts - starts[0], np.int64), order)


def keys_at(keys: pl.DataFrame, groups: NDArray[Any] | pl.Series) -> pl.DataFrame:
    """A row of keys for each of the `groups`. Without keys, there are no rows to take."""
    return keys[groups] if keys.width else keys


def name_of(keys: pl.DataFrame, index: int) -> str:
    """A group as in "city=Austin", or "" if there are no keys."""
    key = keys.row(index, named=True) if keys.width else {}
    return ", ".join(f"{name}={'(blank)' if value is None else value}" for name, value in key.items())


def keys_of(table: Table, by: Sequence[str], times: Times, arm: str | None) -> Keys:
    """Each row's keys, by the names of their columns."""
    keys = {name: table.text(name) for name in map(table.find, by)}
    keys = filled_down(table, keys, times, arm) or keys
    for name, key in keys.items():
        if _stands_once(key):
            raise DataError(
                f"{table.place(key.is_null().arg_true()[0])} has nothing under {quoted(name)}, where each "
                "name stands only once. Repeat it on each of its rows."
            )
    return keys


def group(table: Table, by: Sequence[str], times: Times, arm: str | None = None) -> Groups:
    """Arrange the rows. Rows at one time keep the file's order, read backwards if the newest are first."""
    columns = keys_of(table, by, times, arm)
    keys, ids = _number(columns) if columns else (pl.DataFrame(), np.zeros(len(table), np.uint32))
    for column in keys:
        check_spelling(column)
    if times.turn:
        _check_turns(table, times, pl.DataFrame({"group": ids, "arm": table.text(arm) if arm else 0}))
    t = readonly(times.values)
    order, starts = np.empty(len(table), np.uint32), np.zeros(max(keys.height, 1) + 1, np.int64)
    if not _arrange(readonly(ids, np.uint32), t, readonly([], np.uint32), order, starts):
        by_time = pl.Series(t).arg_sort().to_numpy()
        _arrange(readonly(ids, np.uint32), t, readonly(by_time, np.uint32), order, starts)
    return Groups(keys, readonly(starts, np.int64), order)


def filled_down(table: Table, keys: Keys, times: Times, arm: str | None) -> Keys | None:
    """The keys with a pivot table's names on all their rows, if that alone leaves one row a date."""
    once = {name: key.forward_fill() for name, key in keys.items() if _stands_once(key)}
    if not once or times.unit != "day" or table.partial:
        return None
    rest = [pl.Series(times.values), *([table.text(arm)] if arm else [])]
    before, after = (hashed(*own.values(), *rest).is_unique().all() for own in (keys, keys | once))
    return keys | once if after and not before else None


def _stands_once(key: pl.Series) -> bool:
    """Whether each name stands only on the first of its rows, as in a pivot table."""
    pivoted = 1 < key.count() <= key.null_count() and key[0] is not None and key[-1] is None
    return pivoted and key.n_unique() == key.count() + 1


def _check_turns(table: Table, times: Times, series: pl.DataFrame) -> None:
    """Refuse times, such as week numbers, that are in order but for starting again."""
    moves = series.with_columns(t=times.values).select(pl.col("t").diff().over("group", "arm"))["t"]
    turns = moves.abs() >= times.turn
    ways = moves.sign() * (1 - 2 * turns.cast(int))
    if turns.any() and (~turns & (moves != 0)).any() and ways.filter(ways != 0).n_unique() == 1:
        row = turns.arg_true()[0]
        raise DataError(
            f"{table.place(row)} has the time {times.label(row)}, where the count seems to start again. Add "
            f"the year, as in --time year,week; or --by for several series. {ADD_NO_TIME}.",
            [NO_TIME],
        )


def _number(columns: Keys) -> tuple[pl.DataFrame, NDArray[Any]]:
    """The distinct keys in order, and each row's place among them."""
    keys = pl.DataFrame({str(i): key for i, key in enumerate(columns.values())})
    distinct = keys.lazy().unique().collect(engine="streaming").sort(pl.all(), nulls_last=True)
    numbered = distinct.lazy().with_row_index("place")
    joined = keys.lazy().join(numbered, on=keys.columns, how="left", nulls_equal=True, maintain_order="left")
    places = joined.select("place").collect(engine="streaming").to_series().to_numpy()
    return distinct.rename(dict(zip(keys.columns, columns, strict=True))), places


@kernel
def _arrange(
    ids: NDArray[np.uint32], t: Floats, visit: NDArray[np.uint32], order: NDArray[np.uint32], starts: Ints
) -> bool:
    """Counting sort by group, in the order of `visit` if given. False if a group is out of time order."""
    for g in range(len(starts)):
        starts[g] = 0
    for row in range(len(ids)):
        starts[ids[row] + 1] += 1
    for g in range(1, len(starts)):
        starts[g] += starts[g - 1]
    free = starts.copy()
    for k in range(len(ids)):
        row = int(visit[k]) if len(visit) else k
        order[free[ids[row]]] = row
        free[ids[row]] += 1
    for g in range(len(starts) - 1):
        rows, rises, falls = order[starts[g] : starts[g + 1]], False, False
        for k in range(1, len(rows)):
            rises, falls = rises | (t[rows[k]] > t[rows[k - 1]]), falls | (t[rows[k]] < t[rows[k - 1]])
        if rises and falls:
            return False
        for k in range(len(rows) // 2 if falls else 0):
            rows[k], rows[-1 - k] = rows[-1 - k], rows[k]
    return True
