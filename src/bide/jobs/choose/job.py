"""The `choose` job: each arm's share of the traffic until the next review."""

from typing import Any, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Floats, Ints
from bide._errors import Choice, ModelError
from bide.jobs.choose.rule import ChooseRule
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.experiments import Decided, ExperimentJob
from bide.jobs.python import Frame, on_table, table_call
from bide.jobs.stop.job import STOP
from bide.prepare.cells import Experiments
from bide.stopping.experiment.arms.sums import ArmLearner
from bide.tables import Table

ChooseResult: TypeAlias = Decided[ChooseSpec]
_IMPLAUSIBLE = 1000  # days. A bare number so large is more likely to be a count of trials.


class ChooseJob(ExperimentJob[ChooseSpec]):
    name, paired = "choose", False

    def settings(self, spec: ChooseSpec) -> dict[str, Any]:
        """The stakes are applied after the sums, but for those that say how fast evidence fades."""
        fading = {name: getattr(spec, name) for name in ("may_change", "lift", "absolute") if spec.may_change}
        shared = STOP.settings(spec.columns)
        return fading | {name: shared[name] for name in ("cumulative", "measure", "keys", "sum_per", "unit")}

    def pinned(self, spec: ChooseSpec, table: Table) -> ChooseSpec:
        return super().pinned(spec.changed(arm=table.find(str(spec.arm))), table)

    def rule(self, spec: ChooseSpec, data: Experiments) -> ChooseRule:
        shape = data.shape
        if shape.numbered and spec.may_change:
            raise ModelError("--may-change needs to know how old each row is. Name that column with --time.")
        for name, given in (("horizon", spec.horizon), ("review", spec.review)):
            if shape.numbered and given and given.days:
                raise ModelError(
                    "With no time column, --horizon and --review count trials, as in --horizon 100000. For "
                    "lengths of time, name a column of dates with --time."
                )
            bare = given.amount if given and not given.days else 0
            if bare >= _IMPLAUSIBLE and bare * shape.clock.days_per_unit >= _IMPLAUSIBLE:
                raise ModelError(
                    f"Is --{name} {bare:.0f} in trials or days? The table has dates, so give a "
                    "length with its unit, such as 90d. To count trials and ignore the dates, add "
                    "--time none.",
                    [
                        Choice(f"{bare:.0f} trials: ignore the dates", {"time": "none"}),
                        Choice(f"{bare:.0f} days", {name: f"{bare:.0f}d"}),
                    ],
                )
        learner = ArmLearner(shape.measure, spec.lift or 0.0, spec.absolute, spec.columns.hazard(shape.clock))
        return ChooseRule(spec, shape, learner, pl.Series(spec.arm, shape.arms), _codes(data))

    def fingerprints(self, data: Experiments) -> list[Floats]:
        (size, total, squares), measure = data.cells.fingerprints, data.shape.measure
        hidden = measure.opaque or not measure.free_noise
        arm = _codes(data)[data.cells.entries["arm"].astype(np.int64)]
        return [size, total, squares + (np.nan if hidden else 0.0), arm * 1.0]


def _codes(data: Experiments) -> Ints:
    """For each arm, its place in the order in which runs have met them."""
    return pl.Series(data.reading["arms"]).arg_sort().to_numpy().astype(np.int64)


CHOOSE = ChooseJob()


@table_call(ChooseSpec, type(None))
def choose(frame: Frame | str, spec: ChooseSpec) -> Frame:
    """Each arm's share of the traffic until the next review, from a file or a pandas, Polars, Arrow or Dask
    frame.
    """
    return on_table(CHOOSE, spec, frame, False)  # type: ignore[no-any-return]
