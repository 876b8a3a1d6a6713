"""The names of the months, in English and in the other languages that a column may be written in."""

import re
import unicodedata
from collections import Counter
from functools import cache

import polars as pl

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
ENGLISH = {spelt: n for n, name in enumerate(MONTHS, 1) for spelt in (name, name[:3], name[:4])}
# Each takes 4 ms to load, so they are loaded only for a word that stands where a month would.
_LANGUAGES = "de fr es pt it nl sv da nb fi is pl cs sk sl hr hu ro bg ru uk el tr et lv lt ca id ms"
_WORD = r"[^\W\d_]{3,}"
# As in "lundi 4 mars 2024", "4 de marzo de 2024", "Mär 24" and "2024. márc.".
_BEFORE = r"(?:[^\W\d][^\d ]* )?\d\d?\.?[ /-](?:de )?|\d{4}\.?[ /-]"
_DATE = re.compile(rf"(?:{_BEFORE})?({_WORD})\.?(?:[ /-](?:de )?'?\d\d?(?:\d\d)?\b.*)?")
# A weekday, and the small words and full stops that some languages put in a date.
_FILLERS = {r"^\p{L}[\p{L}-]*\.?,? (\d\d?\.? \p{L})": "$1", r" del? ": " ", r"(?: [\u0433r])?\.$": ""}


def _bare(word: str) -> str:
    """In lower case, with no accents and no full stop."""
    return re.sub(r"[\u0300-\u036f.]", "", unicodedata.normalize("NFKD", word.lower()))


@cache
def _languages() -> list[dict[str, int]]:
    """For each, its words for the months. Spreadsheets cut names short in their own ways."""
    from babel import Locale

    languages = []
    for code in _LANGUAGES.split():
        forms = (
            widths[width] for widths in Locale(code).months.values() for width in ("wide", "abbreviated")
        )
        names = {(_bare(name).split()[-1], n) for form in forms for n, name in form.items()}
        names |= {(name[:length], n) for name, n in names for length in (3, 4)}
        meanings = Counter(name for name, _ in names)
        languages.append({name: n for name, n in names if meanings[name] == 1})
    languages[0] |= {"mrz": 3, "maerz": 3, "jan": 1, "janner": 1}
    return languages


def is_foreign_date(cell: str) -> bool:
    match = _DATE.fullmatch(cell)
    return bool(match and re.search(r"\d", cell) and any(_bare(match[1]) in own for own in _languages()))


def in_english(text: pl.Series) -> pl.Series:
    """Text in lower case, with its months translated from the one language that has most of them."""
    if not any(map(_DATE.fullmatch, text.head(40).drop_nulls())):
        return text
    words = set(text.str.extract_all(r"\p{L}{3,}").explode().drop_nulls())
    if words <= ENGLISH.keys():
        return text
    readings = [{word: own[_bare(word)] for word in words if _bare(word) in own} for own in _languages()]
    english = {word: ENGLISH[word] for word in words & ENGLISH.keys()}
    *others, best = sorted([english, *readings], key=len)
    # One word alone is as likely a name, as in "Set 12". And listopad is not the same month everywhere.
    lone = len(best) < 2 and not text.str.contains(r"\d{4}").all()
    if (
        lone
        or best.keys() <= ENGLISH.keys()
        or any(own != best for own in others if own.keys() == best.keys())
    ):
        return text
    for pattern, plain in _FILLERS.items():
        text = text.str.replace_all(pattern, plain)
    for word, number in best.items():
        text = text.str.replace(rf"\b{word}\b", MONTHS[number - 1])
    return text
