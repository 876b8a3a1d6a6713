"""The `stop` job: a verdict for each group and each row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError, ModelError
from bide._findings import noted
from bide.engine.result import Result, beside, in_words
from bide.engine.run import Job
from bide.engine.state.saved import SavedState
from bide.jobs.stop.bandit import BanditRule, bandit_model, fingerprint, with_jumps
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.models import against_control, length, two_types
from bide.jobs.stop.rule import WORDS
from bide.jobs.stop.spec import StopSpec
from bide.jobs.stop.stakes import COSTS, StreamSpec
from bide.jobs.stop.timing import on_clock, too_young
from bide.jobs.stop.two_types import TwoTypesRule
from bide.prepare.cells import Experiments, Shape
from bide.prepare.experiments import prepare
from bide.prepare.questions import pinned
from bide.prepare.shape import by_time
from bide.prepare.source import reading_of
from bide.tables import Table, read
from bide.tables.large import scan_csv
from bide.tables.stacking import ARM, read_arms

StopResult: TypeAlias = Result[StopSpec]
_FEWEST_TRIALS = 1000  # a smaller horizon was meant as a number of rows, such as days that have no dates


def rule_for(spec: StreamSpec, shape: Shape) -> ControlRule | TwoTypesRule | BanditRule:
    about = spec, shape.measure, shape.clock, shape.sized
    if spec.model is not None:
        return BanditRule(spec, shape, bandit_model(*about))
    return (
        ControlRule(spec, shape, against_control(*about))
        if spec.lift
        else TwoTypesRule(spec, shape, two_types(*about))
    )


class StopJob(Job[StopSpec]):
    name = "stop"

    def open(self, spec: StopSpec, paths: Sequence[str]) -> tuple[StopSpec, Table]:
        """Without columns that name the arms, each file or sheet is one."""
        reading = reading_of(spec)
        if len(paths) == 1 and spec.arm:
            return spec, scan_csv(paths[0], reading) or read(paths[0], reading)
        if spec.joined:
            spec = spec.separated(read_arms(paths, reading)[0].names)
        if len(paths) == 1 and (not spec.lift or spec.compared):
            return spec, read(paths[0], reading)
        table, arms = read_arms(paths, reading)
        if arms:
            named = [arm for arm in arms if "control" in arm.lower()] or arms
            control = dict(zip(paths, arms, strict=False)).get(spec.control, spec.control or named[0])
            spec = spec.changed(arm=ARM, control=control)
        return spec, table

    def settings(self, spec: StopSpec) -> dict[str, Any]:
        stakes = {
            name: getattr(spec, name)
            for name in StreamSpec.options()
            if name not in ("worth", "tails", *COSTS)
        }
        return stakes | {
            # Only an event log's sums depend on the split, so others may confirm it later.
            "split": (spec.split or 0.5) if spec.events else None,
            # Only an effect that may change is learnt with an eye on the margin.
            "guard": [guard if spec.may_change else guard.name for guard in spec.guard] or None,
            "model": fingerprint(spec.model),
            "since": None if spec.since is None else str(spec.since),
            "jumps": bool(spec.jumps) or None,
            "cumulative": bool(spec.cumulative),
            "measure": spec.measure.name,
            "keys": len(spec.by),
            "sum_per": spec.sum_per,
            "unit": spec.unit_column,
            "covariate": spec.covariate or None,
        }

    def pinned(self, spec: StopSpec, table: Table) -> StopSpec:
        if spec.events and table.partial and spec.until is None and spec.lift is None:
            raise ModelError("On a cluster, an event log needs --until, the time at which it ends.")
        return spec.changed(**pinned(spec, table))

    def prepare(self, spec: StopSpec, table: Table, saved: SavedState | None) -> tuple[StopSpec, Experiments]:
        spec, table = by_time(spec.separated(table.names), table, tidied=True)
        spec = self.pinned(spec, table)
        if bool(spec.lift) != spec.compared:
            raise ModelError(
                "--lift needs arms: --arm with --control, two columns such as --value old,new, or a sheet or "
                "file for each."
                if spec.lift
                else "Two types are for one arm. To test against a control, use --lift; to pick one arm, --where."
            )
        data = prepare(table, spec, saved.content.keys if saved else None, spec.compared)
        data = with_jumps(data, spec) if spec.model is not None else data
        return spec, _with_immature(data, spec) if spec.matures else data

    def rule(self, spec: StopSpec, data: Experiments) -> ControlRule | TwoTypesRule | BanditRule:
        shape, clock = data.shape, data.shape.clock
        if spec.until is not None:
            if (until := on_clock("--until", spec.until, clock)) < shape.end:
                last = clock.at(np.array([shape.end])).label(0)
                raise DataError(f"--until {spec.until} is before the last event, at {last}.")
            shape = replace(shape, end=until)
        # Undated rows that name their arms, or a test's one row, are no periods. Lengths then count trials.
        totals = spec.arm or (
            spec.compared and not spec.state and len(data.cells.entries) == data.cells.groups
        )
        if shape.numbered and spec.sizes and totals and length(spec.horizon, clock) >= _FEWEST_TRIALS:
            name = (
                spec.sizes[0]
                if spec.arm and spec.sizes[0].endswith("s")
                else "trials"
                if spec.trials
                else "units"
            )
            shape = replace(shape, clock=replace(clock, counted=name[:-1].replace("row", "trial")))
        return rule_for(spec, shape)

    def learns_alike(self, spec: StopSpec, other: StopSpec) -> bool:
        """Only an effect or a type that may change is learnt with an eye on the prior."""
        return not spec.may_change or (spec.lift, spec.prior) == (other.lift, other.prior)

    def rows(self, result: StopResult, data: Experiments) -> tuple[pl.DataFrame, Ints | None]:
        """In the table's order; with several variants, group by group."""
        cells, rows = data.cells, data.rows()
        entries = pl.DataFrame(
            {"owner": cells.owners} | {name: cells.entries[name] for name in ("time", "rows", "first")}
        )
        # Users of one period have no order, so each gets the verdict at its end.
        many, entry = pl.col("rows").sum() > 2, pl.col("index")
        look = (
            pl.when(many & bool(result.spec.lift) & (not result.spec.events))
            .then(entry.max())
            .otherwise(entry)
        )
        entries = entries.with_row_index().select(
            "owner", "index", pl.col("first").cast(pl.Int64), look=look.over("owner", "time")
        )
        joined = rows.cast({"first": pl.Int64}).join(entries, "first", maintain_order="left")
        alike = joined.height == rows.height
        joined = joined if alike else joined.sort("index", "row")
        stamps = [joined["stamp"].alias("_".join(data.time_names))] * bool(data.time_names)
        path = {name: x[joined["look"].to_numpy()] for name, x in result.path.items() if name != "time"}
        ours = pl.DataFrame({"decision": in_words(path.pop("verdict"), WORDS, -1)} | path, nan_to_null=True)
        frame = beside(pl.DataFrame([*(key.gather(joined["owner"]) for key in data.keys), *stamps]), ours)
        return frame, rows["row"].to_numpy() if alike and data.as_given else None


def _with_immature(data: Experiments, spec: StopSpec) -> Experiments:
    """With a note on the rows that --matures leaves out."""
    if spec.events or not data.time_names:
        raise ModelError(
            "--matures needs rows dated by when their units entered the test. Name that column with --time."
        )
    cells, entries = data.cells, data.cells.entries
    young = entries[
        too_young(cells, entries["time"][cells.starts[1:] - 1], length(spec.matures, data.shape.clock))
    ]
    rows = young["rows"][np.unique(young["first"], return_index=True)[1]].sum()
    notes = noted(f" Left out {{n}} row{{s}} of the last {spec.written['matures']}, as not yet final.", rows)
    return replace(data, read=data.read + "".join(map(str, notes)))


STOP = StopJob()
