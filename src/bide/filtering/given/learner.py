"""The learner behind --given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._errors import ModelError
from bide._fields import Fields, fields_of, fill
from bide._jit import Record, kernel
from bide._text import quoted
from bide.filtering.given import terms
from bide.filtering.given.regression import fitted, report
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


def findings(found: Record, logged: bool, texts: Mapping[float, str]) -> list[ClearEffect]:
    """One column's clear effects. `texts` has the entry that each code stands for."""

    def sized(effect: float, entries: str) -> ClearEffect:
        if logged:
            return ClearEffect(100 * math.expm1(min(effect, 700)), "{:+,.0f}% ", entries)
        return ClearEffect(float(effect), "{:+.3g} ", entries)

    def entry(end: str) -> str:
        text = texts.get(found[f"{end}_code"])
        return f"its {end} entry" if text is None else quoted(text)

    if number := found["number"]:
        if found["logged"]:
            return [ClearEffect(float(number), "{:+.2g}% ", "for each 1% more")]
        if logged:
            return [sized(number * found["range"], "from its least to its greatest")]
        return [sized(number, "for each 1 more")]
    if found["least"] > found["greatest"]:  # it has no texts
        return [sized(-found["blank"], "when not blank")] if found["blank"] else []
    spread = found["greatest"] - found["least"]
    if not found["has_blank"]:
        return [sized(spread, f"from {entry('least')} to {entry('greatest')}")] if spread else []
    ends = ("greatest", "least") if spread else ("greatest",)
    effects = {end: found[end] - found["blank"] for end in ends}
    return [sized(effect, f"for {entry(end)}") for end, effect in effects.items() if effect]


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

    parts = (("given", GIVEN_STATE),)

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

    def describe(self, state: Record) -> str:
        effects = (", ".join(map(str, each)) or "no clear effect" for each in self.effects(state))
        found = (f"{name} ({words})" for name, words in zip(self.columns, effects, strict=True))
        return f"{super().describe(state)}, given {', '.join(found)}"

    def effects(self, state: Record) -> list[list[ClearEffect]]:
        """The clear effects of each column."""
        fit = state["given"]["fit"]
        return [findings(found, fit["floor"] > 0, self.texts) for found in fit["found"][: len(self.columns)]]

    def doubts(self, memory: Memory, planned: Series) -> Floats:
        """By series, column and kind of doubt: the first of the `planned` rows to raise it, or NaN."""
        first = np.full((len(memory.states), len(self.columns), len(DOUBTS)), np.nan)
        find_doubts(memory, self._cells(planned), planned.starts, first)
        return first

    def save(self, memory: Memory) -> Fields:
        own, fields = memory.states["given"], self.inner.save(self.within(memory))
        for part in _SAVED:
            fields |= fields_of(own[part], f"given.{part}")
        # What was found follows from the terms, and is mostly empty.
        fields = {name: x for name, x in fields.items() if not name.startswith("given.fit.found.")}
        return fields | {_TERMS: memory.tables[:, : _widths(own).max()]}

    def restore(self, fields: Fields, count: int) -> Memory:
        own = np.zeros(count, GIVEN_STATE)
        for part in _SAVED:
            fill(own[part], f"given.{part}", slice(None), fields)
        memory = self._joined(Memory(own, fields[_TERMS]), self.inner.restore(fields, count))
        _report(memory)
        return memory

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


@kernel.without_allocation
def _report(memory: Memory) -> None:
    for i in range(len(memory.states)):
        report(memory.states[i]["given"]["fit"], memory.tables[i])


def _widths(own: Record) -> Ints:
    room = own["fit"]["room"].astype(np.int64)
    return room * (terms.PRODUCTS + room)
