"""One rule for the names of groups and of arms: two spellings of one name are never two series."""

import polars as pl

from bide._errors import DataError
from bide._text import quoted, some

# Capitals where no word has them, as in aB3x.
_ODD_CASE = r"[a-z]\d*[A-Z]|[A-Z]\d*[A-Z]\d*[a-z]"
_ODD_SHARE = 0.2  # random codes pass this from two characters on
_ONE_CASE = 36  # letters and digits: any more codes of one character must use both cases


def plain(names: pl.Series) -> pl.Series:
    """Without case, spaces or a full stop at either end."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "").str.strip_chars(".")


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
