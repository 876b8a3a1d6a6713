"""What preparing a table or deciding on it has noticed. A question that must come first is a `BideError`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, SupportsInt, TypeAlias

import numpy as np

from bide._checks import Bools, Ints
from bide._errors import Choice

# A group with a problem has no answer. One whose verdict is withheld still has figures to show.
Kind: TypeAlias = Literal["note", "warning", "withheld", "problem"]


@dataclass(frozen=True, eq=False)
class Finding:
    """A finding about some `groups`, or a note about so many `rows` of the table.

    Attributes:
        text: In a note, "{n}" stands for the number of rows, "{s}" for a plural and "{verb}" for a verb's s.
        choices: The answers that would settle it.
    """

    kind: Kind
    text: str
    rows: int = 0
    groups: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    choices: tuple[Choice, ...] = ()

    def __str__(self) -> str:
        plural, verb = ("", "s") if self.rows == 1 else ("s", "")
        return self.text.replace("{n}", f"{self.rows:,}").replace("{s}", plural).replace("{verb}", verb)


def found(kind: Kind, text: str, groups: Bools, *choices: Choice) -> list[Finding]:
    """A finding, if it holds of any group."""
    return [Finding(kind, text, groups=np.flatnonzero(groups), choices=choices)] * bool(groups.any())


def noted(text: str, rows: SupportsInt) -> list[Finding]:
    """A note, if it holds of any row."""
    return [Finding("note", text, int(rows))] * bool(rows)


def tallied(notes: Iterable[Finding | str]) -> list[Finding]:
    """The notes on the parts of a table, as those on the whole."""
    whole: dict[str, Finding] = {}
    for note in notes:
        own = Finding("note", note) if isinstance(note, str) else note
        whole[own.text] = replace(own, rows=own.rows + whole[own.text].rows) if own.text in whole else own
    return list(whole.values())
