"""What the engine asks of a rule, and how a rule's state is stored."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from bide._checks import Bools
from bide._fields import Fields, fields_of, fill, pick
from bide._findings import Finding

State = TypeVar("State")
Block = TypeVar("Block", contravariant=True)


class Step(NamedTuple):
    """What a rule made of a block: the summary's `figures` in its own units, and each entry's."""

    figures: dict[str, Any]
    findings: list[Finding]
    path: Fields

    def doubts(self, groups: int) -> pl.DataFrame:
        """Each group's first "warning", and its first "problem"."""
        texts = np.full((2, groups), None)
        for finding in reversed(self.findings):
            texts[int(finding.kind != "warning"), finding.groups] = finding.text
        return pl.DataFrame(texts.tolist(), {"warning": pl.String, "problem": pl.String}, orient="col")


class JobRule(Protocol[State, Block]):
    """A batch is one step, a stream is many, and a scheduled run is one step from a state that was saved.

    A state is a dataclass of arrays with one entry a group, or of other such states. A dictionary
    in it holds arrays that bring their own names.
    """

    def start(self, groups: int) -> State:
        """The state of groups that have seen nothing."""

    def step(self, state: State, block: Block) -> Step:
        """Move the state on, in place, and decide. A group may have no entries."""

    def summarise(self, step: Step) -> pl.DataFrame:
        """In words, in money and on the calendar, with each row's "_group". Only views see such columns."""


def in_words(codes: Any, words: tuple[str, ...], first: int = 0) -> pl.Series:
    """Numbers from `first` on as words, and NaN as null."""
    return pl.Series([*words, None]).gather(np.nan_to_num(codes - first, nan=len(words)).astype(np.uint32))


def stored(state: Any) -> Fields:
    """Under names such as "guard0.sums.weight"."""
    parts = ((getattr(owner, field), name) for owner, field, name in _arrays(state))
    named = (part if isinstance(part, dict) else fields_of(part, name) for part, name in parts)
    return {name: array for some in named for name, array in some.items()}


def restore(state: Any, saved: Fields, known: Bools) -> None:
    """Fill the `known` groups of a new state. An array with no width takes that which was saved."""
    for owner, field, name in _arrays(state):
        if isinstance(array := getattr(owner, field), dict):
            array.update(saved)
            continue
        own = {path: saved[path] for path in fields_of(array, name) if path in saved}
        if own and not array.size:
            array = np.full(next(iter(own.values())).shape[: array.ndim], np.nan, array.dtype)
            setattr(owner, field, array)
        fill(array, name, known, pick(own, known))


def _arrays(state: Any, prefix: str = "") -> Iterator[tuple[Any, str, str]]:
    for field in fields(state):
        value, name = getattr(state, field.name), prefix + field.name
        if isinstance(value, list):
            for i, each in enumerate(value):
                yield from _arrays(each, f"{name}{i}.")
        elif is_dataclass(value):
            yield from _arrays(value, f"{name}.")
        elif value is not None:
            yield state, field.name, name
