"""One rule for the names of groups and of arms: two spellings of one name are never two series."""

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError
from bide._text import quoted, some

# Capitals where no word has them, as in aB3x.
_ODD_CASE = r"[a-z]\d*[A-Z]|[A-Z]\d*[A-Z]\d*[a-z]"
_ODD_SHARE = 0.2  # random codes pass this from two characters on
_ONE_CASE = 36  # letters and digits: any more codes of one character must use both cases


def plain(names: pl.Series) -> pl.Series:
    """Without case, spaces or a full stop at either end."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "").str.strip_chars(".")


def untyped(names: pl.Series) -> pl.Series:
    """Without the zeros that only a column's type adds, as to 1.0 or to a time in nanoseconds."""
    return names.str.replace(r"^(-?\d+)\.0+$|(:\d\d)\.0+\b|(:\d\d\.\d*[1-9])0+\b", "$1$2$3").str.strip_suffix(
        " 00:00:00"
    )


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
    own = key.drop_nulls().unique()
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
