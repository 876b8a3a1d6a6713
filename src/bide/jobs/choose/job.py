"""The `choose` job: each arm's share of the traffic until the next review."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints, readonly
from bide._errors import Choice, ModelError
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide.engine.rule import Step, in_words
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.experiments import Decided, ExperimentJob
from bide.jobs.python import Frame, on_table, taking
from bide.jobs.stop.job import STOP
from bide.prepare.cells import Cells, Experiments, Shape
from bide.stopping.experiment.arms.returns import fall_of, is_known
from bide.stopping.experiment.arms.sums import ARM, CLOCK, ArmLearner, ArmRows, Sums, changes_of, evidence_of
from bide.stopping.experiment.control.decider import as_difference
from bide.stopping.experiment.rows import CELL, Rows
from bide.stopping.experiment.running import RUNNING, part_totals
from bide.stopping.indices.batches import ArmTotals, SplitTerms, allocate, widened
from bide.tables import Table, Times

ChooseResult: TypeAlias = Decided[ChooseSpec]
_IMPLAUSIBLE = 1000  # days. A bare number so large is more likely to be a count of trials.
# By default an arm changes at the faster of these rates. Slower ones lose less where nothing changes, and
# more where an arm wears out.
_WEEKLY_HAZARD, _HORIZONS_HAZARD = 0.01, 0.1


# The rule that splits a test's traffic among its arms.


@dataclass
class ChooseState:
    """By test and then by arm, padded with NaN. An arm is known by its `code`, which never changes."""

    clock: Record
    code: Record
    arm: Record
    links: Record
    running: Record


class _AllArms(NamedTuple):
    """All the tests' arms end to end: their `sums`, their places among the `names`, and any checkpoints."""

    sums: Sums
    names: Ints
    running: Record

    @property
    def present(self) -> Bools:
        """By test and slot, whether there is an arm."""
        counts = np.diff(self.sums.starts)
        return np.arange(counts.max()) < counts[:, None]

    def padded(self, column: Record) -> Record:
        padded = np.full((*self.present.shape, *column.shape[1:]), np.nan, column.dtype)
        padded[self.present] = column
        return padded


@dataclass(frozen=True, eq=False)
class ChooseRule:
    """`names` has the arms of the `shape`, under their column's name, and `codes` each one's code."""

    spec: ChooseSpec
    shape: Shape
    learner: ArmLearner
    names: pl.Series
    codes: Ints

    def start(self, groups: int) -> ChooseState:
        code, arm, running = (np.zeros((groups, 0), kind) for kind in (float, ARM, RUNNING))
        return ChooseState(np.zeros(groups, CLOCK), code, arm, np.zeros((groups, 0, 0)), running)

    def step(self, state: ChooseState, cells: Cells) -> Step:
        """An arm of earlier runs takes part, whether or not it has cells now."""
        arms, arm = self._arms(state, cells)
        rows = cells.rows()
        if self.spec.cumulative:
            rows = self._fresh(rows, arm, arms.running)
        # Without dates, nothing says that one period came after another.
        times = readonly(rows.times * (not self.shape.numbered))
        periods = readonly(rows.periods)
        self.learner.learn(
            arms.sums, ArmRows(rows.starts, times, periods, arm, readonly(rows.cells[:, 0], CELL))
        )
        state.code, state.arm = arms.padded(self.codes[arms.names] * 1.0), arms.padded(arms.sums.arms)
        state.links = arms.padded(arms.sums.links)
        state.running = arms.padded(arms.running) if self.spec.cumulative else state.running
        clock = None if self.shape.numbered else self.shape.clock
        figures, findings = decided(self.learner, arms.sums, arms.running["grew"] > 0, self.spec, clock)
        return Step({"arm": arms.names} | figures, findings, {})

    def summarise(self, step: Step) -> pl.DataFrame:
        """One row for each arm. A warning or a problem is that of its whole test."""
        figures, test = step.figures, step.figures["_group"]
        words = {
            "arm": self.names.alias("").gather(figures["arm"]),
            "decision": in_words(figures["decision"], DECISIONS),
            "changed_at": self.shape.clock.at(figures["changed_at"]).shown,
        }
        frame = pl.DataFrame(figures | words, nan_to_null=True).hstack(step.doubts(test[-1] + 1)[test])
        # The arms' column keeps the user's name for it, unless one of ours has that.
        theirs = self.names.name
        return frame if theirs in frame.columns or theirs.startswith("_") else frame.rename({"arm": theirs})

    def _arms(self, state: ChooseState, cells: Cells) -> tuple[_AllArms, Ints]:
        """The arms that are in the state or in the cells, and each cell's place among them."""
        width = len(self.names)
        # A key numbers an arm of a test, so that sorted keys run test by test and then by name.
        keys = cells.owners * width + cells.entries["arm"].astype(np.int64)
        test, slot = saved = np.nonzero(~np.isnan(state.code))
        old = test * width + np.argsort(self.codes)[state.code[saved].astype(np.int64)]
        known = np.union1d(keys, old)
        starts, place = (
            np.searchsorted(known, np.arange(cells.groups + 1) * width),
            np.searchsorted(known, old),
        )
        sums = Sums(
            starts, state.clock, np.zeros(len(known), ARM), np.zeros((len(known), np.diff(starts).max()))
        )
        arms = _AllArms(sums, known % width, np.zeros(len(known), RUNNING))
        sums.arms[place] = state.arm[saved]
        np.nan_to_num(sums.arms.view(float), copy=False)  # sums that an earlier version did not keep
        if state.running.size:
            arms.running[place] = state.running[saved]
        moved = np.full(state.code.shape, -1)
        moved[saved] = place - starts[test]
        one, other = np.nonzero(moved[test] >= 0)
        sums.links[place[one], moved[test[one], other]] = state.links[test[one], slot[one], other]
        return arms, np.searchsorted(known, keys)

    def _fresh(self, rows: Rows, arm: Ints, running: Record) -> Rows:
        """What each running total adds to its arm's last."""
        order = np.argsort(arm, kind="stable")
        apart = rows.at(order, np.searchsorted(arm[order], np.arange(len(running) + 1)))
        fresh = part_totals(running, apart, self.learner.measure, self.shape.sized).fresh
        return rows._replace(cells=fresh.cells[np.argsort(order)])


DECISIONS = ("run", "pause", "drop")
_GROWING = (
    "earlier units' outcomes are still growing, so the running totals have no independent parts. Give "
    "only the latest row for each arm"
)
_UNTRIED = "no arm has any trials yet. Start with an even split"
_NO_NOISE = (
    "the rows do not yet show how noisy the outcomes are. Keep an even split until each arm has more rows"
)
_NEAR_ZERO = (
    "the arms' average is too near zero for a relative --lift. Give a plain difference, with --absolute"
)
_APART = (
    "some arms never ran in the same period as the others, so the comparison is rough. "
    "If all periods are alike, add --time none"
)
_ALONE = "there is only one arm, so nothing to choose between. Check --arm, or give a fallback with --safe"
_REACH = 2.0  # times its largest size: as far as what an arm has paid is trusted to hold
_REVIEWS = 100  # in a horizon, where neither the user nor a time column says how many


def decided(
    learner: ArmLearner, sums: Sums, grew: Bools, spec: ChooseSpec, times: Times | None
) -> tuple[Fields, list[Finding]]:
    """Each arm's figures. It `grew` if earlier units' outcomes do. With no `times`, lengths count trials."""
    sums, starts, counts = learner.closed(sums), sums.starts, np.diff(sums.starts)
    seen = sums.arms["seen"]
    size, total, variance, apart = evidence_of(learner, sums, spec.safe is not None)
    test = np.repeat(np.arange(len(counts)), counts)

    def by_test(column: Floats | Bools) -> Floats:
        return np.add.reduceat(column, starts[:-1], dtype=float)

    sign, saturates = -1.0 if spec.lower_is_better else 1.0, spec.saturates
    fall = fall_of(sums.clocks["returns"], sign) * (saturates and times is not None)
    history = sums.arms["history"]
    as_if_even = np.exp(fall[test] * (history["log_share"] + np.log(counts[test])) * (history["size"] > 0))
    total, variance = total * as_if_even, variance * as_if_even**2
    trials, known = by_test(seen), np.maximum(by_test(size), 1e-100)
    if not learner.measure.free_noise:
        shift, least = _off_the_bounds(known, by_test(total), learner.measure.highest)
        total = np.clip(total + size * shift[test], 0, None)
        variance = np.maximum(variance, least[test])
    average, error = np.abs(by_test(total)) / known, np.sqrt(by_test(size * variance)) / known
    unscaled = (average <= error) & learner.measure.free_noise & (not spec.absolute)
    faults = by_test(grew) > 0, trials == 0, ~(by_test(variance) > 0), unscaled
    # A test with no answer goes through as an untried one, and its figures are then left out.
    answered = ~np.any(faults, axis=0)
    sound = answered[test]
    period, review, horizon = _lengths(sums, np.maximum(trials, 1e-100), spec, times, learner.hazard)
    most = _most(sums, test, None if times else review) if saturates else np.ones(len(test))
    arms = ArmTotals(starts, size * sound, total * sound, np.where(sound, variance, 1.0), most)
    lift = np.where(answered, learner.lift * (1.0 if spec.absolute else average), 1.0)
    lift = widened(test, arms.size, arms.total, arms.variance, lift)
    split = allocate(arms, SplitTerms(lift, review, horizon, spec.safe, spec.lower_is_better, fall))._asdict()
    held_back = (most < 1) & (split["share"] >= most * (1 - 1e-6))
    # An arm that is given less may well pay more. Until that is known, the split moves only halfway.
    untested = ~is_known(sums.clocks["returns"]) & (fall == 0) & (counts > 1)
    halfway = untested[test] & (saturates and times is not None and spec.safe is None)
    usual = np.exp(history["log_share"]) * (history["size"] > 0)
    usual /= np.maximum(by_test(usual), 1e-300)[test]
    split["share"] = np.where(halfway, (split["share"] + usual) / 2, split["share"])
    findings = [
        *found("problem", _GROWING, faults[0]),
        *found("problem", _UNTRIED, faults[1]),
        *found("problem", _NO_NOISE, faults[2]),
        *found("problem", _NEAR_ZERO, unscaled & ~np.any(faults[:3], axis=0), as_difference(learner.lift)),
        *found("warning", _APART, answered & (by_test(apart) > 0)),
        *found("warning", _ALONE, answered & (counts == 1) & (spec.safe is None)),
    ]
    split["decision"] = np.select([split["share"] > 0, split["drop"]], [0, 2], 1)
    shown = ("decision", "share", "estimate", "best", "index", "standard_error")
    figures = {name: np.where(sound, split[name], np.nan) for name in shown}
    figures |= {"trials": seen, "mean": sums.arms["seen_total"] / np.where(seen > 0, seen, np.nan)}
    figures |= {"rows": sums.arms["rows"].astype(np.int64)} | changes_of(learner, sums, fall[test])._asdict()
    figures |= {"elasticity": 1 - fall[test]} if saturates else {}
    figures |= {"_group": test, "_held_back": held_back & ~halfway, "_halfway": halfway}
    return figures | {"_period": period[test], "_review": review[test], "_horizon": horizon[test]}, findings


def _most(sums: Sums, test: Ints, review: Floats | None) -> Floats:
    """Each arm's largest share of a `review`, or else of a period like the last. A new arm's is even."""
    clocks, arms = sums.clocks, sums.arms
    # State from before `largest` was kept has only the average.
    had = np.maximum(arms["largest"], arms["seen"] / np.maximum(clocks["periods"], 1)[test])
    # The last period may not be over.
    batch = np.maximum(clocks["latest_size"], clocks["earlier_size"]) if review is None else review
    batch = np.minimum(batch, np.bincount(test, had))[test]
    return np.divide(_REACH * had, batch, out=1 / np.diff(sums.starts)[test], where=had > 0).clip(0, 1)


def _off_the_bounds(size: Floats, total: Floats, highest: float) -> tuple[Floats, Floats]:
    """By test, what to add to the arms' means, and the least variance of a trial.

    No successes yet does not mean a rate of zero. As in Laplace's rule, such a test is lent one success, and
    the loan fades as real ones come in. Failures are treated alike.
    """
    successes, failures = 1 / (1 + total), 1 / (1 + np.maximum(highest * size - total, 0))
    mean = (total + successes) / (size + (successes + failures) * np.isfinite(highest))
    return mean - total / size, np.maximum(successes, failures) * mean * (1 - mean / highest)


def _lengths(
    sums: Sums, trials: Floats, spec: ChooseSpec, times: Times | None, hazard: float
) -> tuple[Floats, Floats, Floats]:
    """Each test's period; and its review and horizon in trials, at the pace that its rows have kept."""
    clock, clocks = times or Times.rows(1), sums.clocks
    review, horizon = clock.length(spec.review), clock.length(spec.horizon)
    if review > horizon:
        raise ModelError(
            f"--review {spec.written['review']} is longer than --horizon {spec.written['horizon']}, so "
            "nothing learnt could be used. Check that they are not swapped."
        )
    if times is None:
        ones = np.ones(len(trials))
        return ones, ones * (review if review > 0 else horizon / _REVIEWS), ones * horizon
    # One time alone does not show how long a period is.
    period = np.where(
        (clocks["gap"] > 0) & np.isfinite(clocks["gap"]), clocks["gap"], review if review > 0 else 1
    )
    pace = trials / (clocks["latest"] - clocks["first"] + period)
    # What is learnt stops paying when the horizon ends or the arm changes, whichever comes first.
    return period, pace * (review if review > 0 else period), pace / (1 / horizon + hazard)


class ChooseJob(ExperimentJob[ChooseSpec]):
    name, paired = "choose", False

    def settings(self, spec: ChooseSpec) -> dict[str, Any]:
        """The stakes are applied after the sums, but for those that say how fast evidence fades."""
        fading = {name: getattr(spec, name) for name in ("may_change", "lift", "absolute") if spec.may_change}
        shared = STOP.settings(spec.columns)
        return fading | {
            name: shared[name] for name in ("cumulative", "measure", "keys", "sum_per", "unit", "window")
        }

    def learns_alike(self, spec: ChooseSpec, other: ChooseSpec) -> bool:
        """By default, how fast evidence fades depends on both."""
        return (spec.lift, spec.horizon) == (other.lift, other.horizon)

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
        learner = ArmLearner(shape.measure, spec.lift or 0.0, spec.absolute, _hazard(spec, shape))
        return ChooseRule(spec, shape, learner, pl.Series(spec.arm, shape.arms), _codes(data))

    def fingerprints(self, data: Experiments) -> list[Floats]:
        (size, total, squares), measure = data.cells.fingerprints, data.shape.measure
        hidden = measure.opaque or not measure.free_noise
        arm = _codes(data)[data.cells.entries["arm"].astype(np.int64)]
        return [size, total, squares + (np.nan if hidden else 0.0), arm * 1.0]


def _hazard(spec: ChooseSpec, shape: Shape) -> float:
    clock = shape.clock
    if spec.may_change or shape.numbered:
        return spec.columns.hazard(clock)
    weekly = _WEEKLY_HAZARD / 7 * clock.days_per_unit  # NaN where times are plain numbers
    return float(np.fmax(weekly, _HORIZONS_HAZARD / clock.length(spec.horizon)))


def _codes(data: Experiments) -> Ints:
    """For each arm, its place in the order in which runs have met them."""
    return pl.Series(data.reading["arms"]).arg_sort().to_numpy().astype(np.int64)


CHOOSE = ChooseJob()


@taking(ChooseSpec)
def choose(frame: Frame | str, spec: ChooseSpec) -> Frame:
    """Each arm's share of the traffic until the next review, from a file or a pandas, Polars, Arrow or Dask
    frame.
    """
    return on_table(CHOOSE, spec, frame, False)  # type: ignore[no-any-return]
