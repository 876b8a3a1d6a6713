"""Series through bide and its rivals, scored after the training rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bide._checks import Floats, Ints
from bide.filtering.level.fit import FEWEST_READINGS
from bide.filtering.series import Series
from bide.jobs.track.block import Plan, run_block
from bide.revising.rivals import RULES, score_rivals
from bide.revising.run import in_steps, readings_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURES = ("setting", "revisions", "revision_cost", "error_cost", "total")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Each rule's record after the training rows. Axis 0 is the series, and axis 1 the `rules`.

    Attributes:
        setting: What was tuned: k, a deadband's half-width, or the critical value.
        problems: For each series, why it has no result, or None.
    """

    setting: Floats
    revisions: Floats
    revision_cost: Floats
    error_cost: Floats
    total: Floats
    train: Ints
    rows: Ints
    problems: list[str | None]
    rules: tuple[str, ...] = RULES

    @property
    def totals(self) -> dict[str, float]:
        """Each rule's total cost, over all the series."""
        return dict(zip(RULES, np.nansum(self.total, axis=0).tolist(), strict=True))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each rule's costs, over all the series."""
        from bide.drawing.revising import cost_bars

        return cost_bars(ax, self.rules, self.revision_cost, self.error_cost)

    def __repr__(self) -> str:
        sums = (np.nansum(x, axis=0) for x in (self.revisions, self.error_cost, self.total))
        lines = [
            f"{rule:<19}{n:>10,.0f}{error:>13.5g}{total:>13.5g}"
            for rule, n, error, total in zip(RULES, *sums, strict=True)
        ]
        return "\n".join([f"{'rule':<19}{'revisions':>10}{'error cost':>13}{'total':>13}", *lines])


def backtest_series(plan: Plan, raw: Series, train: int | None) -> Backtest:
    """By default the first third of each series is for training."""
    rows = raw.lengths // 3 if train is None else np.minimum(train, raw.lengths)
    before, after = (
        readings_in(raw, rows),
        readings_in(raw, raw.lengths) - readings_in(raw, np.minimum(rows + 1, raw.lengths)),
    )
    usable = (before >= FEWEST_READINGS) & (after > 0)
    problems = [
        None
        if ok
        else (
            f"a backtest needs {FEWEST_READINGS} readings to train on and 2 after them, and the training "
            f"rows have {before[i] or 'none'}"
        )
        for i, ok in enumerate(usable)
    ]
    figures, chosen = np.full((len(FIGURES), len(rows), len(RULES)), np.nan), np.flatnonzero(usable)
    if chosen.size:
        part, _ = raw.part(chosen)
        block = run_block(
            plan._replace(costs=plan.costs.part(chosen, len(rows)), train_given=True), part, rows[chosen]
        )
        runs = block.state.runs
        scores = score_rivals(in_steps(part, runs["clock"]), rows[chosen], runs, block.decisions.held)
        paid = scores["revisions"] * runs["costs"]["switch"][:, None]
        error = scores["squares"] * runs["costs"]["error"][:, None]
        figures[:, chosen] = scores["setting"], scores["revisions"], paid, error, paid + error
    return Backtest(*figures, rows, raw.lengths, problems)  # type: ignore[call-arg]
