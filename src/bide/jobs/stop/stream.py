"""One group's rows as they come. Figures are worked out when they are read."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from bide._frames import Figures
from bide.engine.rule import Step
from bide.jobs.python import with_keywords
from bide.jobs.stop.clock import Spacing
from bide.jobs.stop.rule import StopRule
from bide.prepare.cells import Cells, entry_type
from bide.stopping.experiment.rows import single_rows

Row: TypeAlias = Sequence[float]
"""The time, each arm's size, each arm's total, and then the same for each guard."""


class StopDecision(Figures):
    """The fields of `--json` after one row. Later rows do not change them, whenever they are read."""

    decision: str
    belief: float
    rows: int
    warning: str | None
    problem: str | None

    __slots__ = ("_glance", "_rest")
    _rest: Callable[[], dict[str, Any]] | None
    _glance: Callable[[], dict[str, Any]]  # quicker ways to the decision and the belief, if any

    def __getattr__(self, name: str) -> Any:
        if name in ("decision", "belief") and hasattr(self, "_glance"):
            ways = self._glance()
            self._glance = ways.copy
            if ways:
                return super().__dict__.setdefault(name, ways[name]())
        if name.startswith("_") or name not in vars(self):
            raise AttributeError(f"A verdict has no {name!r}.")
        return vars(self)[name]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        known = super().__dict__
        if getattr(self, "_rest", None):
            fields = self._rest() | known  # type: ignore[misc]
            known.clear()  # so that the fields come in their usual order
            known.update(fields)
            self._rest = None
        return known

    def __repr__(self) -> str:
        shown = (name for name in ("decision", "belief", "cutoff", "effect", "rows") if name in vars(self))
        return f"StopDecision({', '.join(f'{name}={vars(self)[name]!r}' for name in shown)}, ...)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StopDecision) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(StopDecision, **vars(self)), ()


class Stream:
    """Any rule, a step at a time."""

    def __init__(self, rule: StopRule[Any, Any]) -> None:
        self.rule, self.state, self.spacing = rule, rule.start(1), Spacing(rule.lone_period)

    def take(self, row: Row, count: int, dated: bool) -> StopDecision:
        """`count` includes this row, and `dated` says that the user gave its time."""
        state, verdict = deepcopy(self.state), StopDecision()
        verdict._rest = partial(self.fields, self.rule.step(state, self.cells([row])), dated)
        self.state = state
        return verdict

    def cells(self, rows: list[Row]) -> Cells:
        table, sides = np.array(rows), self.rule.sides
        columns = table[:, 1:].reshape(len(rows), -1, 2, sides)
        entries = np.zeros(len(rows), entry_type(columns.shape[1], sides))
        entries["time"] = entries["period"] = table[:, 0]
        entries["rows"], entries["sums"] = 1, single_rows(columns[:, :, 0], columns[:, :, 1])
        return Cells.apart(entries, np.array([0, len(rows)]))

    def fields(self, step: Step, dated: bool) -> dict[str, Any]:
        rule = self.rule
        if dated:
            rule = replace(rule, shape=replace(rule.shape, clock=replace(rule.shape.clock, format="number")))
        row = with_keywords(rule.summarise(step), rule.spec).row(0, named=True)
        return {name: x for name, x in row.items() if not name.startswith("_")}
