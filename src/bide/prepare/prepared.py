"""What a table becomes before any rule sees it: groups, each with its entries in time order."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._fields import Fields


@dataclass(frozen=True, eq=False, kw_only=True)
class Prepared(ABC):
    """An experiment's entries are cells, and a series' are rows.

    Attributes:
        keys: One row a group.
        source: What the table is called.
        read: One line on what was read, and `reading` is how, for saved state.
        shared: What the groups have taught each other.
    """

    keys: pl.DataFrame
    time_names: list[str]
    source: str
    read: str
    reading: dict[str, Any]
    shared: Fields = field(default_factory=dict)

    @property
    @abstractmethod
    def starts(self) -> Ints:
        """Group i is entries `starts[i]` up to `starts[i + 1]`."""

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    @property
    def bounds(self) -> Ints:
        """For each group, and for the end, the last group at or before it at which a block may start."""
        return np.arange(len(self.starts))

    @abstractmethod
    def part(self, chosen: Ints) -> Self:
        """Some groups that are next to each other."""

    @abstractmethod
    def block(self, groups: slice, skip: Ints | int) -> tuple[Any, Ints | slice]:
        """Some groups less their first `skip` entries, as a rule takes them; and where those entries are."""
