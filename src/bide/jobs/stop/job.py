"""The `stop` job: a verdict for each group and each row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Ints
from bide._errors import DataError, ModelError
from bide._fields import pick
from bide._text import count, quoted
from bide.engine.rule import in_words
from bide.engine.run import beside
from bide.engine.state.saved import SavedState
from bide.jobs.experiments import Decided, ExperimentJob
from bide.jobs.stop.bandit import BanditRule, fingerprint, with_jumps
from bide.jobs.stop.clock import on_clock, too_young
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.rule import WORDS
from bide.jobs.stop.spec import COSTS, StopSpec, StreamSpec
from bide.jobs.stop.two_types import TwoTypesRule
from bide.prepare.cells import Experiments, Shape
from bide.prepare.groups import keys_at
from bide.prepare.source import reading_of
from bide.tables import Table
from bide.tables.files import ARM, TWO_TABLES, read_arms
from bide.tables.guess import has_amounts, id_columns

StopResult: TypeAlias = Decided[StopSpec]
_FEWEST_TRIALS = 1000  # a smaller horizon was meant as a number of rows, such as days that have no dates
_NO_ARMS = (
    "--lift needs arms: --arm with --control, two columns such as --value old,new, or a sheet or file "
    "for each."
)
_ARMS = "Two types are for one arm. To test against a control, use --lift; to pick one arm, --where."
_UNDATED = "--matures needs rows dated by when their units entered the test. Name that column with --time."


def rule_for(spec: StreamSpec, shape: Shape) -> ControlRule | TwoTypesRule | BanditRule:
    rule = BanditRule if spec.model is not None else ControlRule if spec.lift else TwoTypesRule
    return rule.of(spec, shape)


class StopJob(ExperimentJob[StopSpec]):
    name, paired = "stop", True

    def open(self, spec: StopSpec, paths: Sequence[str]) -> tuple[StopSpec, Table]:
        """Without columns that name the arms, each file or sheet is one."""
        if spec.joined and not spec.arm:
            spec = spec.separated(read_arms(paths, reading_of(spec))[0].names)
        if len(paths) == 1 and (not spec.lift or spec.compared):
            return super().open(spec, paths)
        table, arms = read_arms(paths, reading_of(spec))
        if arms and spec.outcomes is None:
            _check_arms(table, spec)
        if arms:
            named = [arm for arm in arms if "control" in arm.lower()] or arms
            control = dict(zip(paths, arms, strict=False)).get(spec.control, spec.control or named[0])
            spec = spec.changed(arm=ARM, control=control)
        return spec, table

    def settings(self, spec: StopSpec) -> dict[str, Any]:
        names = StreamSpec.options().keys() - {"worth", "tails", *COSTS}
        return {name: getattr(spec, name) for name in sorted(names)} | {
            # Only an event log's sums depend on the split, so others may confirm it later.
            "split": (spec.split or 0.5) if spec.events else None,
            # Only an effect that may change is learnt with an eye on the margin.
            "guard": [guard[:4] if spec.may_change and guard.written else guard.name for guard in spec.guard]
            or None,
            "model": fingerprint(spec.model),
            "since": None if spec.since is None else str(spec.since),
            "jumps": bool(spec.jumps) or None,
            "cumulative": bool(spec.cumulative),
            "measure": spec.measure.name,
            "keys": len(spec.by),
            "sum_per": spec.sum_per,
            "unit": spec.unit_column,
            "window": spec.window or spec.outcomes is not None or None,
            "covariate": spec.covariate or None,
        }

    def pinned(self, spec: StopSpec, table: Table) -> StopSpec:
        if spec.events and table.partial and spec.until is None and spec.lift is None:
            raise ModelError("On a cluster, an event log needs --until, the time at which it ends.")
        if bool(spec.lift) != spec.compared:
            raise ModelError(_NO_ARMS if spec.lift else _ARMS)
        return super().pinned(spec, table)

    def prepare(self, spec: StopSpec, table: Table, saved: SavedState | None) -> tuple[StopSpec, Experiments]:
        spec, data = super().prepare(spec, table, saved)
        data = with_jumps(data, spec) if spec.model is not None else data
        return spec, _with_immature(data, spec) if spec.matures else data

    def rule(self, spec: StopSpec, data: Experiments) -> ControlRule | TwoTypesRule | BanditRule:
        shape, clock, cells = data.shape, replace(data.shape.clock, counted="row"), data.cells
        end = shape.end if spec.until is None else on_clock("--until", spec.until, clock)
        if end < shape.end:
            last = clock.at(np.array([shape.end])).label(0)
            raise DataError(f"--until {spec.until} is before the last event, at {last}.")
        # Undated rows that name their arms, or a test's one row, are no periods. Lengths then count trials.
        totals = spec.arm or (spec.compared and not spec.state and len(cells.entries) == cells.groups)
        if shape.numbered and spec.sizes and totals and clock.length(spec.horizon) >= _FEWEST_TRIALS:
            own = spec.arm and spec.sizes[0].endswith("s") and spec.sizes[0] != "rows"
            clock = replace(clock, counted=spec.sizes[0][:-1] if own else "trial")
        return rule_for(spec, replace(shape, clock=clock, end=end))

    def learns_alike(self, spec: StopSpec, other: StopSpec) -> bool:
        """Only an effect or a type that may change is learnt with an eye on the prior."""
        return not spec.may_change or (spec.lift, spec.prior) == (other.lift, other.prior)

    def rows(self, result: StopResult) -> tuple[pl.DataFrame, Ints | None]:
        """In the table's order; with several variants, group by group."""
        cells, rows, spec = result.data.cells, result.data.placed().sort("row"), result.spec
        entries = pl.DataFrame({name: cells.entries[name] for name in ("time", "rows", "first")})
        entries = entries.with_columns(pl.col("first").cast(rows["first"].dtype), owner=cells.owners)
        # Users of one period have no order, so each gets the verdict at its end.
        users, entry = (pl.col("rows").sum() > 2) & bool(spec.lift and not spec.events), pl.col("index")
        look = pl.when(users).then(entry.max()).otherwise(entry).over("owner", "time")
        joined = rows.join(entries.with_row_index().with_columns(look=look), "first", maintain_order="left")
        alike = joined.height == rows.height
        joined = joined if alike else joined.sort("index", "row")
        stamps = [joined["stamp"].alias("_".join(result.data.time_names))] * bool(result.data.time_names)
        path = pick(result.path, joined["look"].to_numpy())
        ours = pl.DataFrame({"decision": in_words(path.pop("verdict"), WORDS, -1)} | path, nan_to_null=True)
        frame = beside(pl.DataFrame([*keys_at(result.keys, joined["owner"]), *stamps]), ours)
        return frame, rows["row"].to_numpy() if alike and result.data.as_given else None


def _check_arms(table: Table, spec: StopSpec) -> None:
    """Files or sheets that share no measure are more likely who was assigned and what happened."""
    ids = id_columns(table)
    lacking = [name for name in spec.separated(table.names).totals if not table.has(name)]
    if lacking or not (spec.totals or spec.events or has_amounts(table, [*ids, *filter(None, [spec.unit])])):
        what = f"a column {quoted(lacking[0])}" if lacking else "a column of values"
        raise DataError(f"{table.source} are taken as arms, but do not each have {what}. {TWO_TABLES}")


def _with_immature(data: Experiments, spec: StopSpec) -> Experiments:
    """With a note on the rows that --matures leaves out."""
    if spec.events or not data.time_names:
        raise ModelError(_UNDATED)
    cells, entries, matures = data.cells, data.cells.entries, data.shape.clock.length(spec.matures)
    young = entries[too_young(cells, entries["time"][cells.starts[1:] - 1], matures)]
    rows = young["rows"][np.unique(young["first"], return_index=True)[1]].sum()
    note = f" Left out {count(rows, 'row')} of the last {spec.written['matures']}, as not yet final."
    return replace(data, read=data.read + note * bool(rows))


STOP = StopJob()
