"""What a job decided."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import Choice
from bide._fields import Fields
from bide._findings import Finding
from bide.prepare.cells import Shape
from bide.prepare.groups import name_of

Spec = TypeVar("Spec")
_NAMED = 5  # groups whose problems or warnings are spelt out
_MOST_CHOICES = 3  # groups may each want an answer of their own, and an option takes one
_NOTICES = {
    "problem": ("No answer", "No answer for {:,} more groups"),
    "warning": ("Warning", "There are warnings for {:,} more"),
}


@dataclass(frozen=True, eq=False)
class Result(Generic[Spec]):
    """A view needs nothing else.

    Attributes:
        name: The job's.
        keys: One row a group.
        figures: The summary without its keys. Each row has its "_group", and perhaps more for views alone.
        read: One line on what was read from the `source`.
        path: The "time" of each cell, and its figures. Group i has those from `starts[i]` to `starts[i + 1]`.
        rows: Gives what --out writes, and if that answers the table's rows one for one, their numbers.
        again: Decides the same cells under another spec. It is `quick` if it need not learn them again.
    """

    name: str
    spec: Spec
    keys: pl.DataFrame
    figures: pl.DataFrame
    findings: list[Finding]
    source: str
    read: str
    shape: Shape
    time_names: list[str]
    path: Fields
    starts: Ints
    rows: Callable[[], tuple[pl.DataFrame, Ints | None]]
    again: Callable[[Spec], "Result[Spec]"]
    quick: bool

    @cached_property
    def summary(self) -> pl.DataFrame:
        keys = self.keys[self.figures["_group"]] if self.keys.width else pl.DataFrame()
        return beside(keys, self.figures.drop(pl.selectors.starts_with("_")))

    @property
    def withheld(self) -> bool:
        return any(finding.kind == "withheld" for finding in self.findings)

    @property
    def choices(self) -> tuple[Choice, ...]:
        """The first few different answers to the questions that the groups' findings ask."""
        found = {choice.label: choice for finding in self.findings for choice in finding.choices}
        return tuple(found.values())[:_MOST_CHOICES]

    @property
    def notices(self) -> list[str]:
        return notices_of(self.keys, self.figures.filter(pl.col("_group").is_last_distinct()), self.source)


def notices_of(keys: pl.DataFrame, summary: pl.DataFrame, what: str) -> list[str]:
    """The first few problems and warnings, of a summary with one row a group."""
    notices = []
    for field, (lead, others) in _NOTICES.items():
        texts = summary.get_column(field, default=pl.Series())
        for i in texts.is_not_null().arg_true()[:_NAMED]:
            whose = f" for {name_of(keys, i) or what}" * (field == "problem" or summary.height > 1)
            notices.append(f"{lead}{whose}: {texts[i].rstrip('.')}.")
        if (more := texts.count() - _NAMED) > 0:
            notices.append(f'{others.format(more)}: see "{field}" in --json.')
    return notices


def beside(theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then ours. Ours keep their names; one of theirs that clashes gets "input_"."""
    renamed = theirs.rename({name: f"input_{name}" for name in theirs.columns if name in ours.columns})
    return pl.DataFrame([*renamed, *ours])


def in_words(codes: Any, words: tuple[str, ...], first: int = 0) -> pl.Series:
    """Numbers from `first` on as words, and NaN as null."""
    return pl.Series([*words, None]).gather(np.nan_to_num(codes - first, nan=len(words)).astype(np.uint32))


def doubts(findings: list[Finding], groups: int) -> pl.DataFrame:
    """Each group's first "warning", and its first "problem"."""
    texts = np.full((2, groups), None)
    for finding in reversed(findings):
        texts[int(finding.kind != "warning"), finding.groups] = finding.text
    return pl.DataFrame(dict(zip(("warning", "problem"), texts.tolist(), strict=True))).cast(pl.String)
