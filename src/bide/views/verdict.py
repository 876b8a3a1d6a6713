"""All that bide has to say about a result, as data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from bide._text import number
from bide.drawing.chart import Chart
from bide.options.mentions import Mention, Sentence

Row: TypeAlias = dict[str, Any]
SHOWN = 20  # rows of a table in a terminal, or arms in a plot
_DRAWN = 6  # groups whose pictures stand in a report


def plain(value: Any) -> str:
    return number(value) if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


class Column(NamedTuple):
    """It is sorted by its `values`, and shows each in its `form`. A null is left blank."""

    title: str
    values: pl.Series
    form: Callable[[Any], str] = plain

    @property
    def is_text(self) -> bool:
        return self.form is str or self.values.dtype == pl.String


class Listing(NamedTuple):
    """A table. Its first so many columns have the rows' `names`.

    Attributes:
        order: The rows as they are first shown, if not as they stand.
        groups: The group that each row is of, if the table is of several.
    """

    columns: list[Column]
    title: str = ""
    names: int = 1
    order: pl.Series | None = None
    groups: pl.Series | None = None

    @property
    def rows(self) -> pl.Series:
        return pl.int_range(len(self.columns[0].values), eager=True) if self.order is None else self.order

    def cells(self, rows: Iterable[int]) -> list[list[str]]:
        return [
            ["" if (x := values[i]) is None else form(x) for _, values, form in self.columns] for i in rows
        ]


class Interval(NamedTuple):
    """An effect, the ends of its interval, and any margin that it must keep within."""

    effect: float
    low: float
    high: float
    margin: float | None

    def place(self, x: float) -> float:
        """In percent of a picture's width. Each has its own scale, with no effect in the middle."""
        reach = max(abs(self.low), abs(self.high), abs(self.margin or 0.0)) or 1.0
        return round(50 + 46 * x / reach, 1)


class Scorecard(NamedTuple):
    """Every measure of an experiment, with the interval of each row for a view that can draw it."""

    listing: Listing
    intervals: list[Interval | None]


def named(keys: pl.DataFrame) -> list[Column]:
    return [Column(key.name, key, str) for key in keys]


def first_groups(order: pl.Series) -> list[int | None]:
    return order[:_DRAWN].to_list()


class Picture(NamedTuple):
    """A chart and its words.

    Attributes:
        title: The group's name and its decision, or "" if there are no groups.
        whole: All the history, if `chart` has only its recent stretch in view.
    """

    chart: Chart
    caption: str
    title: str = ""
    whole: Chart | None = None


@dataclass(frozen=True, eq=False)
class Verdict:
    """What to do, and why. What takes time to work out is left until it is called.

    Attributes:
        action: With its `worth`, if it has one, the first sentence. Neither has a full stop.
        cause: Names what decided it, and any input on which it leans.
        assumptions: Phrases, such as "a horizon of 1y".
        guesses: The inputs that are bide's and not the user's, with their values.
        subject: The group that it is about, if that is one of many.
        drawn: The groups whose `picture` matters most. None is the result as a whole.
        what_if: The verdict under other inputs.
    """

    action: Sentence
    worth: str = ""
    cause: str = ""
    listings: Sequence[Listing] = ()
    reasons: Sequence[Sentence] = ()
    assumptions: Sequence[str] = ()
    notices: Sequence[Sentence] = ()
    guesses: Sequence[Mention] = ()
    subject: str = ""
    read: Sentence = ""
    drawn: Sequence[int | None] = (None,)
    picture: Callable[[int | None], Picture] | None = None
    what_if: Callable[[], list[tuple[str, str]]] = list
    scorecard: Scorecard | None = None

    @property
    def headline(self) -> Sentence:
        action = [self.action] if isinstance(self.action, str) else self.action
        return [*action, f": {self.worth}." if self.worth else "."]
