"""Users' text in a terminal or a message."""

import difflib
import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters spelt out, so that a cell cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(value: object) -> str:
    text = printable(str(value).strip())
    return f'"{text[:57]}..."' if len(text) > 60 else f'"{text}"'


def some(names: Sequence[object], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def folded(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name.casefold())


def nearest(wanted: str, names: Sequence[str]) -> str:
    """A sentence that offers the closest names, or else all of them."""
    by_fold = {folded(name): name for name in names[:10_000]}
    close = difflib.get_close_matches(folded(wanted), by_fold, cutoff=0.55)
    if close:
        return f"Did you mean {' or '.join(quoted(by_fold[name]) for name in close)}?"
    return f"It has {some(names)}."
