"""The learner behind --given."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._errors import ModelError
from bide._fields import Fields, fields_of, fill
from bide._jit import Record, kernel
from bide._text import quoted
from bide.filtering.given import terms
from bide.filtering.given.regression import fitted
from bide.filtering.given.steps import GIVEN_STATE, GivenConstants, steps_around
from bide.filtering.given.terms import GivenRows, capped, code_of, has_term, term_at, value_of
from bide.filtering.learner import Learner, Memory, Steps, Wrapper
from bide.filtering.series import GIVEN, LABEL, Series

DOUBTS = CAPPED, UNSEEN, UNFILLED, NEW_RANGE = range(4)

_SAVED = ("fit", "trained_to", "habit")
_TERMS = "given.terms"


class ClearEffect(NamedTuple):
    """An effect, as in "-2.5% for each 1% more". Sizes with the same `wording`, a format, can be compared."""

    size: float
    wording: str
    entries: str = ""

    def __str__(self) -> str:
        return self.wording.format(self.size) + self.entries


def findings(own: list[list[float]], logged: bool, texts: Mapping[float, str]) -> list[ClearEffect]:
    """A column's clear effects, from its terms, the number's first. `texts` has the entry for each code."""

    def sized(effect: float, entries: str) -> ClearEffect:
        if logged:
            return ClearEffect(100 * math.expm1(min(effect, 700)), "{:+,.0f}% ", entries)
        return ClearEffect(effect, "{:+.3g} ", entries)

    if number := own[0][terms.COEFFICIENT]:
        if own[0][terms.FLOOR] > 0:
            return [ClearEffect(number, "{:+.2g}% ", "for each 1% more")]
        if logged:
            return [
                sized(number * (own[0][terms.HIGH] - own[0][terms.LOW]), "from its least to its greatest")
            ]
        return [sized(number, "for each 1 more")]
    effects = {term[terms.CODE]: term[terms.COEFFICIENT] for term in own[1:]}
    blank = effects.pop(terms.BLANK, None)
    if not effects:
        return [sized(-blank, "when not blank")] if blank else []
    codes = {
        "greatest": max(effects, key=effects.__getitem__),
        "least": min(effects, key=effects.__getitem__),
    }
    entry = {
        code: quoted(texts[code]) if code in texts else f"its {end} entry" for end, code in codes.items()
    }
    high, low = codes.values()
    if blank is not None:
        return [
            sized(effects[code] - blank, f"for {entry[code]}") for code in entry if effects[code] != blank
        ]
    return [sized(effects[high] - effects[low], f"from {entry[low]} to {entry[high]}")] * (high != low)


@kernel.without_allocation
def find_doubts(memory: Memory, cells: GivenRows, starts: Ints, first: Floats) -> None:
    """Put in `first[series, column, doubt]` the earliest of the planned rows that raises that doubt."""
    for i in range(len(memory.states)):
        fit, table = memory.states[i]["given"]["fit"], memory.tables[i]
        for row in range(starts[i + 1] - 1, starts[i] - 1, -1):
            for column in range(int(fit["columns"])):
                term, code = table[term_at(fit, column)], code_of(cells, row, column)
                if code == terms.NUMBER:
                    value = value_of(term, cells, row)
                    if capped(fit, term, value) != value:
                        first[i, column, CAPPED if term[terms.COEFFICIENT] else NEW_RANGE] = row
                elif code == terms.BLANK:
                    # In a column of texts, or one that is mostly blank, a blank is an ordinary entry.
                    usually_filled = term[terms.FILL_GAIN] > 0 and not math.isnan(term[terms.FILL])
                    if usually_filled or not has_term(fit, table, column, code):
                        first[i, column, UNFILLED] = row
                elif not has_term(fit, table, column, code):
                    first[i, column, UNSEEN] = row


@dataclass(frozen=True)
class Given(Wrapper):
    """Any learner, run on what is left of the readings once the effects of these `columns` are taken out.

    A column with no clear effect has a coefficient of exactly 0, and so changes nothing.
    `texts` has the entry that each code stands for, and serves only to describe.
    """

    inner: Learner
    columns: tuple[str, ...]
    texts: Mapping[float, str] = field(default_factory=dict, compare=False, repr=False)

    parts: ClassVar = {"given": GIVEN_STATE}

    def __post_init__(self) -> None:
        if len(self.columns) > terms.MOST_COLUMNS:
            raise ModelError(
                f"--given has {len(self.columns)} columns, and takes at most {terms.MOST_COLUMNS}. Put those "
                "that never come together, such as holidays, in one column of names."
            )

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        return steps_around(self.inner.steps)

    @property
    def needs(self) -> int:
        return max(self.inner.needs, 1)

    def start(self, series: Series, train: Ints) -> Memory:
        past = series.head(train)
        fits, rest = fitted(past, self._cells(past))
        own = np.zeros(len(train), GIVEN_STATE)
        own["fit"], own["trained_to"] = fits.states, past.reduce(np.fmax, past.times)
        inner = self.inner.start(past._replace(values=rest), past.lengths)
        return self._joined(Memory(own, fits.tables), inner)

    def within(self, memory: Memory) -> Memory:
        """The inner learner's records, and a copy of its tables."""
        widths, whole = _widths(memory.states["given"]), memory.tables.shape[1]
        tables = np.zeros((len(widths), whole - widths.min()))
        for width in np.unique(widths):
            tables[widths == width, : whole - width] = memory.tables[widths == width, width:]
        return Memory(memory.states["inner"], tables)

    def constants_for(self, series: Series, memory: Memory) -> Any:
        whole, now = series.known_after(0), memory.states["given"]["now"]
        now["row"], now["stop"] = whole.starts[:-1], whole.starts[1:]
        return GivenConstants(self.inner.constants_for(series, self.within(memory)), self._cells(whole))

    def fitted(self, state: Record, step: float) -> "Given":
        return self

    def describe(self, memory: Memory) -> list[str]:
        def given(effects: list[list[ClearEffect]]) -> str:
            words = (", ".join(map(str, each)) or "no clear effect" for each in effects)
            return ", ".join(map("{} ({})".format, self.columns, words))

        return list(map("{}, given {}".format, super().describe(memory), map(given, self.effects(memory))))

    def effects(self, memory: Memory) -> Iterator[list[list[ClearEffect]]]:
        """For each series, the clear effects of each column. One that has no model has none."""
        for fit, table in zip(memory.states["given"]["fit"], memory.tables, strict=True):
            every = [table[term_at(fit, place)].tolist() for place in range(int(fit["terms"]))]
            columns = ([x for x in every if x[terms.COLUMN] == column] for column in range(len(self.columns)))
            yield [findings(own, fit["floor"] > 0, self.texts) if own else [] for own in columns]

    def doubts(self, memory: Memory, planned: Series) -> Floats:
        """By series, column and kind of doubt: the first of the `planned` rows to raise it, or NaN."""
        first = np.full((len(memory.states), len(self.columns), len(DOUBTS)), np.nan)
        find_doubts(memory, self._cells(planned), planned.starts, first)
        return first

    def save(self, memory: Memory) -> Fields:
        own, fields = memory.states["given"], self.inner.save(self.within(memory))
        for part in _SAVED:
            fields |= fields_of(own[part], f"given.{part}")
        return fields | {_TERMS: memory.tables[:, : _widths(own).max()]}

    def restore(self, fields: Fields, count: int) -> Memory:
        own = np.zeros(count, GIVEN_STATE)
        for part in _SAVED:
            fill(own[part], f"given.{part}", slice(None), fields)
        return self._joined(Memory(own, fields[_TERMS]), self.inner.restore(fields, count))

    def _cells(self, series: Series) -> GivenRows:
        blank = np.full(len(series.times), np.nan)

        def under(prefix: str) -> Floats:
            return readonly(np.column_stack([series.columns.get(prefix + x, blank) for x in self.columns]))

        return GivenRows(series.times, under(GIVEN), under(LABEL))

    def _joined(self, own: Memory, inner: Memory) -> Memory:
        """Each series' table holds its terms, and then the inner learner's table."""
        widths = _widths(own.states)
        tables = np.zeros((len(widths), widths.max() + inner.tables.shape[1]))
        for width in np.unique(widths):
            alike = widths == width
            tables[alike, :width] = own.tables[alike, :width]
            tables[alike, width : width + inner.tables.shape[1]] = inner.tables[alike]
        return self.around(Memory(inner.states, tables), given=own.states)


def _widths(own: Record) -> Ints:
    room = own["fit"]["room"].astype(np.int64)
    return room * (terms.PRODUCTS + room)
