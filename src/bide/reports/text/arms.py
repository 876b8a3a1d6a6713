"""The arms of a `stop` result: their names, sizes and rates."""

from dataclasses import dataclass
from typing import Any

from bide._text import printable
from bide._words import number
from bide.jobs.stop.job import StopResult
from bide.reports.text.stakes import mean_of, rough

ARMS = ("control", "treatment")
Row = dict[str, Any]


@dataclass(frozen=True)
class ArmWords:
    """Each method that takes a row of the summary describes that group's arms."""

    result: StopResult

    @property
    def control(self) -> str:
        named = self.result.rule.shape.control
        return _called(str(named)) if named else "the control"

    def treatment(self, row: Row) -> str:
        if self.result.keys.width <= len(self.result.spec.by):
            return "the treatment"
        return _called(str(list(row.values())[self.result.keys.width - 1]))

    @property
    def header(self) -> tuple[str, ...]:
        return ("control", "variant") if self.result.spec.lift else ("so far",)

    def cells(self, row: Row) -> list[str]:
        """As in "10.2% of 56,000", the control first."""
        if not self.result.spec.lift:
            return [self._cell(row["size"], row["mean"], None)]
        gap = (row["treatment_mean"] or 0) - (row["control_mean"] or 0)
        return [self._cell(row[f"{arm}_size"], row[f"{arm}_mean"], gap) for arm in ARMS]

    def sentence(self, row: Row) -> str:
        """As in "So far: A 10% of 500 visitors; B 11% of 480 visitors."."""
        names = [self.control, self.treatment(row)] if self.result.spec.lift else ["it"]
        sizes = [row[f"{arm}_size"] for arm in ARMS] if self.result.spec.lift else [row["size"]]
        parts = [
            f"{name} has {self._in_full(cell)}" if size else f"{name} has no outcomes"
            for name, cell, size in zip(names, self.cells(row), sizes, strict=True)
        ]
        return f"So far, {', and '.join(parts)}."

    def _cell(self, size: float | None, mean: float | None, gap: float | None) -> str:
        spec = self.result.spec
        if not size or mean is None:
            return ""
        if spec.events:
            return f"{number(round(size * mean, 6))} in all" if spec.value else number(round(size * mean))
        how_many = number(size) if size >= 1000 or size % 1 == 0 else rough(size)
        if spec.per_time:
            return f"{number(round(size * mean, 6))} in {self.result.rule.shape.clock.describe(size)}"
        return f"{mean_of(mean, bool(spec.successes), gap)} {'of' if spec.successes else 'over'} {how_many}"

    def _in_full(self, cell: str) -> str:
        spec = self.result.spec
        if spec.events or spec.per_time:
            return cell + " events" * bool(spec.events and not spec.value and not spec.per_time)
        if len(spec.totals) == len(spec.sizes) == 1 and not spec.sum_per:
            noun = printable(spec.sizes[0])
            noun = noun if noun.endswith("s") else f"({noun})"
        elif spec.sizes:
            noun = "trials" if spec.trials else "units"
        else:
            noun = (
                "units" if spec.unit_column and not spec.successes else "periods" if spec.sum_per else "rows"
            )
        return f"{'a rate' if spec.successes else 'an average'} of {cell} {noun}".replace("% of ", "% from ")


def _called(name: str) -> str:
    """An arm named by a number would read as an amount."""
    return printable(name if any(map(str.isalpha, name)) else f"arm {name}")
