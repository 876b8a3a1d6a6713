"""The `learn` job. It reads past tests as `stop` would, and gives one answer for them all.

In the replay, every rule sees only the first half of a test, and must act by its end. The second half then
measures the effect afresh. No rule has seen it, so none is paid for the luck that made it ship.

Each variant is replayed alone against its control. A rule earns the variant's share of the effect while it
tests, and all of it once it ships.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._checks import Bools, Floats, Ints
from bide._errors import DataError
from bide._jit import Record
from bide._normal import Z_95
from bide._text import count, effect
from bide.engine.run import beside
from bide.jobs.experiments import ExperimentJob
from bide.jobs.learn.spec import STAND_IN, LearnSpec
from bide.jobs.python import Frame, on_table, taking
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.job import STOP
from bide.jobs.stop.rule import Believed
from bide.jobs.stop.spec import StopSpec
from bide.prepare.cells import Cells, Experiments
from bide.prepare.groups import name_of
from bide.stopping.experiment.priors.fitting import FittedPrior, fit_prior
from bide.tables import Table, Times
from bide.tables.quantities import Rate

FEWEST = 5  # tests. Fewer say next to nothing about two numbers, or about a standard error
_FEW = 20  # below this, the intervals' large-sample theory is rough
_HARMLESS = 3.0  # a lift that is wrong by this factor costs little
_SHORT = "its rows are too few, or too alike, to measure its noise"
_PERIODS = 365  # the horizon, on a clock that has no years


class Shipping(NamedTuple):
    """For each test: whether a rule shipped, and how long it had tested."""

    shipped: Bools
    time: Floats


class Earnings(NamedTuple):
    """Each array has an entry for each test.

    Attributes:
        later: The effect in the second half alone.
        stake: What an effect of 1 earns over the horizon.
        early_verdict: Whether bide gave a verdict within the first half, before it had to act.
        verdict: Whether it gave one within the whole test.
    """

    choices: dict[str, Shipping]
    earned: dict[str, Floats]
    later: Floats
    stake: Floats
    early_verdict: Bools
    verdict: Bools


def believed(rule: ControlRule, cells: Cells) -> Believed:
    """The learner alone, on whole histories. Each test's latest belief follows those after all the cells."""
    state = rule.start(cells.groups)
    return rule.believed(state, rule.advance(state, cells))


def standard_error(beliefs: Record) -> Floats:
    """Without the learner's doubt, which grows with the estimate and so would make effects seem smaller.

    NaN if the rows show no noise. Taken as exact, one such test would outweigh all the rest.
    """
    error = np.sqrt(beliefs["observed_variance"])
    return np.where((error > STAND_IN) & np.isfinite(error), error, np.nan)


class Halves(NamedTuple):
    """Tests cut at the middle of their time.

    Attributes:
        seen: The first halves of the `whole` tests, and `path` the belief after each of their cells.
        halfway: Each test's belief at the cut, and `later` its effect in the second half alone.
    """

    whole: Cells
    seen: Cells
    path: Record
    halfway: Record
    later: Floats

    def among(self, tests: Bools) -> "Halves":
        whole, kept = self.whole.only(tests[self.whole.owners]), tests[self.seen.owners]
        return Halves(whole, self.seen.only(kept), self.path[kept], self.halfway[tests], self.later[tests])


def _in_first_half(cells: Cells) -> Bools:
    """A control's rows from before its variant began, or after it ended, are not part of the test."""
    rows = cells.rows()
    treated, starts = np.where(rows.size[:, 1] > 0, rows.periods, np.nan), rows.starts[:-1]
    middle = (np.fmin.reduceat(treated, starts) + np.fmax.reduceat(treated, starts)) / 2
    return np.less_equal(rows.periods, middle[cells.owners])


def _cut(rule: ControlRule, cells: Cells, learnt: Believed, first: Bools, tests: Bools) -> Halves:
    """Some of the `tests` that were `learnt` whole. Running totals give what their second half added."""
    kept, ends = tests[cells.owners], len(first) + np.flatnonzero(tests)
    seen, fresh = cells.only(kept & first), cells.only(kept & ~first)
    fresh.entries["sums"][:, 0] = learnt.fresh.cells[kept & ~first]
    added = believed(replace(rule, spec=rule.spec.changed(cumulative=False)), fresh).beliefs[-len(ends) :]
    path, half = np.split(believed(rule, seen).beliefs, [-len(ends)])
    # Where earlier units' outcomes grow, what was added is not over the new units alone. So the whole
    # test's difference is taken, less the part that the first half had shown.
    whole = learnt.beliefs[ends]
    total, early = (_size(beliefs) * beliefs["unit"] for beliefs in (whole, half))
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = (total * whole["observed"] - early * half["observed"]) / (total - early)
    later = np.where(learnt.growing[ends], np.where(total > early, rest, np.nan), added["observed"])
    return Halves(cells.only(kept), seen, path, half, later)


def _size(beliefs: Record) -> Floats:
    return beliefs["control_size"] + beliefs["treatment_size"]


def replay(rule: ControlRule, halves: Halves) -> Earnings:
    spec, seen, beliefs, ends = rule.spec, halves.seen, halves.path, halves.seen.starts[1:] - 1
    sign, horizon = rule.decider.sign, rule.decider.horizon
    z, watched = sign * beliefs["observed"] / standard_error(beliefs), beliefs["watched"]
    ours, whole = (rule.step(rule.start(seen.groups), cells) for cells in (seen, halves.whole))
    acted, early = _first(seen, np.abs(ours.path["verdict"]) == 1)
    adopted = np.where(early, ours.path["verdict"][acted], ours.figures["if_now"]) == 1
    peeked, _ = _first(seen, np.abs(z) > Z_95)
    choices = {
        "bide": Shipping(adopted, watched[acted]),
        "significant": Shipping(z[ends] > Z_95, watched[ends]),
        "peeking": Shipping(z[peeked] > Z_95, watched[peeked]),
        "positive": Shipping(z[ends] > 0, watched[ends]),
        "never": Shipping(np.zeros(len(ends), bool), np.zeros(len(ends))),
    }

    last, later = beliefs[ends], halves.later
    size = _size(last)
    stake = size / last["watched"] * horizon * last["unit"] * (spec.worth or 1.0)
    gain = sign * later * stake
    run = spec.run_cost or Rate(0.0, None)
    per = rule.shape.clock.span(run.per) if run.per else ours.figures["review"]
    testing = last["treatment_size"] / size * gain - run.amount / per * horizon
    earned = {}
    for name, choice in choices.items():
        left = np.exp(-choice.time / horizon)
        earned[name] = (1 - left) * testing + left * choice.shipped * (gain - (spec.ship_cost or 0.0))

    _, verdict = _first(halves.whole, np.abs(whole.path["verdict"]) == 1)
    return Earnings(choices, earned, later, stake, early, verdict | early)


def _first(rows: Cells, met: Bools) -> tuple[Ints, Bools]:
    """Each test's first row that ends a period and meets a condition, or its last; and whether any did."""
    ends = rows.starts[1:] - 1
    closes = np.r_[np.diff(rows.entries["period"]) != 0, True]
    closes[ends] = True
    at = np.minimum.reduceat(np.where(met & closes, np.arange(len(met)), len(met)), rows.starts[:-1])
    return np.minimum(at, ends), at <= ends


def mean_and_error(x: Floats, families: Ints) -> tuple[float, float]:
    """Variants that share a control share its luck, so each family of them counts as one draw."""
    sums = np.bincount(np.unique(families, return_inverse=True)[1], x - x.mean())
    variance = sums @ sums * len(sums) / (len(sums) - 1) if len(sums) > 1 else np.nan
    return float(x.mean()), float(np.sqrt(variance) / len(x))


@dataclass(frozen=True, eq=False)
class LearnResult:
    """`summary` has one row, and `tests` one for each test. `stakes` are as `stop` would have them."""

    spec: LearnSpec
    stakes: StopSpec
    clock: Times
    prior: FittedPrior
    summary: pl.DataFrame
    tests: pl.DataFrame
    notices: list[str]
    read: str
    name = "learn"

    def rows(self) -> tuple[pl.DataFrame, None]:
        return self.tests, None


class LearnJob:
    """All the tests give one answer, so there are no groups to share out, and no state."""

    name, in_parts = "learn", True

    def open(self, spec: LearnSpec, paths: Sequence[str]) -> tuple[LearnSpec, Table]:
        return ExperimentJob.open(STOP, spec, paths)  # type: ignore[arg-type, return-value]

    def run(self, spec: LearnSpec, table: Table, saved: None, detail: bool) -> LearnResult:
        return learn_from(spec, table)


LEARN = LearnJob()


@taking(LearnSpec)
def learn(frame: Frame | str, spec: LearnSpec) -> Frame:
    """Fit `lift` and `tails` to past tests, and replay them under bide and the usual rules.

    It takes a file or a pandas, Polars, Arrow or Dask frame, and gives one row.
    """
    return on_table(LEARN, spec, frame, not spec.summary)  # type: ignore[no-any-return]


def learn_from(spec: LearnSpec, table: Table) -> LearnResult:
    stakes, data = STOP.prepare(spec.for_stop(), table, None)
    stakes, families = stakes.changed(horizon=_horizon(spec, data)), data.cells.experiment
    rule = ControlRule.of(stakes, data.shape)
    beliefs = (learnt := believed(rule, data.cells)).beliefs[-data.groups :]
    error, problems = standard_error(beliefs), STOP.decide(stakes, data).figures["problem"]
    problems = problems.scatter(np.flatnonzero(problems.is_null().to_numpy() & ~np.isfinite(error)), _SHORT)
    fitted = problems.is_null().to_numpy()
    notices = [
        f"Left out {count((~fitted).sum(), 'test')}, such as {name_of(data.keys, i) or data.source}: "
        f"{problems[i].rstrip('.')}."
        for i in problems.is_not_null().arg_true()[:1]
    ]
    separate = len(np.unique(families[fitted]))  # variants that share a control are one test
    if separate < FEWEST:
        raise DataError(
            f"Learning takes at least {FEWEST} tests, and {data.source} has {separate} that can be used. "
            + (notices[0] if notices else "If the table holds more, name their column with --by.")
        )
    prior = fit_prior(beliefs["observed"][fitted], error[fitted] ** 2)
    warning = _doubt(prior, separate, spec.absolute)

    halves, replayed = _halves(rule, data, learnt, fitted)
    played = replay(_knowing(stakes, data, halves), halves) if halves else None
    tests = pl.DataFrame(
        {"observed": beliefs["observed"], "standard_error": error, "replayed": replayed}
        | (_by_test(played, replayed) if played else {})
        | {"problem": problems},
        nan_to_null=True,
    )
    summary = {
        **{name: "normal" if math.isinf(x) else x for name, x in prior._asdict().items()},
        "tests": int(fitted.sum()),
        "left_out": int((~fitted).sum()),
        "replayed": int(replayed.sum()),
        "verdicts": int(played.verdict.sum()) if played else None,
        "early_verdicts": int(played.early_verdict.sum()) if played else None,
        "rules": _by_rule(played, families[replayed]) if played else [],
        "warning": warning,
    }
    notices += [f"Warning: {warning}."] * bool(warning)
    return LearnResult(
        spec,
        stakes,
        data.shape.clock,
        prior,
        pl.DataFrame([summary]),
        beside(data.keys, tests),
        notices,
        data.read,
    )


def _horizon(spec: LearnSpec, data: Experiments) -> Any:
    if spec.horizon is not None or data.shape.clock.unit in ("day", "month"):
        return spec.written["horizon"] or "1y"
    gaps = np.diff(data.cells.entries["time"])
    gaps = gaps[(gaps > 0) & (np.diff(data.cells.owners) == 0)]
    return _PERIODS * (float(np.median(gaps)) if len(gaps) else 1.0)


def _doubt(prior: FittedPrior, tests: int, absolute: bool) -> str | None:
    """A warning if the fit is rough. No fit is given that noise alone could have made."""
    if prior.lift_low == 0:
        raise DataError(
            f"The effects in these {tests:,} tests cannot be told from zero: noise alone explains them. Two "
            f"in three are probably within {effect(prior.lift_high, absolute)[1:]}, so use a --lift no "
            "larger than that, and learn again with more or longer tests."
        )
    if tests < _FEW:
        return f"{tests} tests are few, so the fit and its intervals are rough"
    if max(prior.lift_high / prior.lift, prior.lift / prior.lift_low) > _HARMLESS:
        return "few of these effects stand out from their noise, so the fit is rough"
    return None


def _halves(
    rule: ControlRule, data: Experiments, learnt: Believed, fitted: Bools
) -> tuple[Halves | None, Bools]:
    """The tests that can be replayed, if there are enough, and which they are."""
    cells, first = data.cells, _in_first_half(data.cells)
    able = fitted & bool(data.time_names) & (cells.by_group(first) > 0) & (cells.by_group(~first) > 0)
    # A unit that came back would let the first half see into the second.
    able &= cells.by_group(cells.entries["pending"]) == 0
    if able.any():
        halves = _cut(rule, cells, learnt, first, able)
        able[able] = measured = np.isfinite(standard_error(halves.halfway) + halves.later)
        if measured.sum() >= FEWEST:
            return halves.among(measured), able
    return None, np.zeros_like(able)


def _knowing(stakes: StopSpec, data: Experiments, halves: Halves) -> ControlRule:
    """bide's prior comes from the first halves too, or it would have seen what it is scored on."""
    prior = fit_prior(halves.halfway["observed"], halves.halfway["observed_variance"])
    lift = prior.lift if prior.lift_low > 0 else prior.lift_high
    tails = "normal" if math.isinf(prior.tails) else prior.tails
    return ControlRule.of(stakes.changed(lift=lift, tails=tails), data.shape)


def _by_rule(played: Earnings, families: Ints) -> list[dict[str, Any]]:
    rules = []
    for rule, choice in played.choices.items():
        earned, error = mean_and_error(played.earned[rule], families)
        ahead, ahead_error = mean_and_error(played.earned[rule] - played.earned["bide"], families)
        rules.append(
            {
                "rule": rule,
                "shipped": int(choice.shipped.sum()),
                "time": float(choice.time.mean()),
                "earned": earned,
                "standard_error": error,
                "against_bide": ahead,
                "against_bide_error": ahead_error,
            }
        )
    return rules


def _by_test(played: Earnings, replayed: Bools) -> dict[str, pl.Series]:
    columns: dict[str, Any] = {"later": played.later, "stake": played.stake, "verdict": played.verdict}
    for rule, choice in played.choices.items():
        columns[f"{rule}_shipped"] = choice.shipped
        columns[f"{rule}_time"] = choice.time
        columns[f"{rule}_earned"] = played.earned[rule]
    at = pl.Series(np.where(replayed, np.cumsum(replayed) - 1, np.nan), nan_to_null=True).cast(pl.Int64)
    return {name: pl.Series(column).gather(at) for name, column in columns.items()}
