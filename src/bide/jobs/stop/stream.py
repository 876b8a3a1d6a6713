"""One group's rows as they come. Figures are worked out when they are read."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from bide.engine.rule import Step
from bide.jobs.python import with_keywords
from bide.jobs.stop.rule import StopRule
from bide.jobs.stop.timing import Spacing
from bide.jobs.stop.verdict import Verdict
from bide.prepare.cells import Cells, entry_type
from bide.stopping.experiment.rows import single_rows

Row: TypeAlias = Sequence[float]
"""The time, each arm's size, each arm's total, and then the same totals for each guard."""


class Stream:
    """Any rule, a step at a time."""

    def __init__(self, rule: StopRule[Any]) -> None:
        self.rule, self.state, self.spacing = rule, rule.start(1), Spacing(rule.lone_period)

    def take(self, row: Row, count: int, dated: bool) -> Verdict:
        """`count` includes this row, and `dated` says that the user gave its time."""
        state, verdict = deepcopy(self.state), Verdict()
        verdict._rest = partial(self.fields, self.rule.step(state, self.cells([row])), dated)
        self.state = state
        return verdict

    def cells(self, rows: list[Row]) -> Cells:
        table, sides = np.array(rows), self.rule.sides
        columns = table[:, 1:].reshape(len(rows), -1, sides)
        entries = np.zeros(len(rows), entry_type(columns.shape[1] - 1, sides))
        entries["time"] = entries["period"] = table[:, 0]
        entries["rows"], entries["sums"] = 1, single_rows(columns[:, :1], columns[:, 1:])
        return Cells.apart(entries, np.array([0, len(rows)]))

    def fields(self, step: Step, dated: bool) -> dict[str, Any]:
        rule = self.rule
        if dated:
            rule = replace(rule, shape=replace(rule.shape, clock=replace(rule.shape.clock, format="number")))
        row = with_keywords(rule.summarise(step), rule.spec).row(0, named=True)
        return {name: x for name, x in row.items() if not name.startswith("_")}
