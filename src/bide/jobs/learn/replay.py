"""What each rule would have earned on past tests.

Every rule sees only the first half of a test, and must act by the end of that half. The second half then
measures the effect afresh. No rule has seen it, so none is paid for the luck that made it ship.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints, readonly
from bide._jit import Record
from bide._normal import Z_95
from bide.jobs.stop.block import StopPlan, blank_state, learn_afresh, run_rows
from bide.jobs.stop.job import StopJob
from bide.jobs.stop.rule import length
from bide.stopping.experiment.rows import Rows
from bide.tables.quantities import Rate


class Choice(NamedTuple):
    """For each test: whether a rule shipped, and how long it had tested."""

    shipped: Bools
    time: Floats


class Replay(NamedTuple):
    """Each array has an entry for each test.

    Attributes:
        later: The effect in the second half alone.
        stake: What an effect of 1 earns over the horizon.
        early_verdict: Whether bide gave a verdict within the first half, before it had to act.
        verdict: Whether it gave one within the whole test.
    """

    choices: dict[str, Choice]
    earned: dict[str, Floats]
    later: Floats
    stake: Floats
    early_verdict: Bools
    verdict: Bools


def owners(rows: Rows) -> Ints:
    return np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))


def only(rows: Rows, kept: Bools) -> Rows:
    """Some rows. A test that has none left is dropped."""
    starts = np.unique(np.r_[0, np.cumsum(kept)][rows.starts])
    return Rows._make([*(readonly(column[kept]) for column in rows[:-1]), starts])


def last_beliefs(plan: StopPlan, rows: Rows) -> Record:
    return learn_afresh(plan, rows).beliefs[rows.starts[1:] - 1]


def standard_error(beliefs: Record) -> Floats:
    """Without the learner's doubt, which grows with the estimate and so would make effects seem smaller."""
    return np.sqrt(beliefs["observed_variance"])


@dataclass(frozen=True)
class Halves:
    """Tests cut at the middle of their time. `first` marks the rows up to there."""

    rows: Rows
    first: Bools

    @classmethod
    def of(cls, rows: Rows) -> "Halves":
        """A control's rows from before its variant began, or after it ended, are not part of the test."""
        treated = np.where(rows.size[:, 1] > 0, rows.periods, np.nan)
        middle = (
            np.fmin.reduceat(treated, rows.starts[:-1]) + np.fmax.reduceat(treated, rows.starts[:-1])
        ) / 2
        return cls(rows, rows.periods <= middle[owners(rows)])

    @property
    def cut(self) -> Bools:
        """The tests that have rows in both halves."""
        firsts = np.add.reduceat(self.first.astype(int), self.rows.starts[:-1])
        return (firsts > 0) & (firsts < np.diff(self.rows.starts))

    def among(self, tests: Bools) -> "Halves":
        kept = tests[owners(self.rows)]
        return Halves(only(self.rows, kept), self.first[kept])

    @property
    def seen(self) -> Rows:
        return only(self.rows, self.first)

    def later(self, plan: StopPlan) -> Floats:
        """The effect in the second half alone. Running totals give what was added to them."""
        learnt, ends = learn_afresh(plan, self.rows), self.rows.starts[1:] - 1
        added = last_beliefs(plan._replace(cumulative=False), only(learnt.fresh, ~self.first))["observed"]
        # Where earlier units' outcomes grow, what was added is not over the new units alone. So the whole
        # test's difference is taken, less the part that the first half had shown.
        whole, half = learnt.beliefs[ends], last_beliefs(plan, self.seen)
        total, early = (_size(beliefs) * beliefs["unit"] for beliefs in (whole, half))
        with np.errstate(divide="ignore", invalid="ignore"):
            rest = (total * whole["observed"] - early * half["observed"]) / (total - early)
        return np.where(learnt.growing[ends], np.where(total > early, rest, np.nan), added)


def _size(beliefs: Record) -> Floats:
    return beliefs["control_size"] + beliefs["treatment_size"]


def replay(job: StopJob, halves: Halves) -> Replay:
    spec, plan, seen = job.spec, job.plan, halves.seen
    beliefs, ends = learn_afresh(plan, seen).beliefs, seen.starts[1:] - 1
    sign, horizon = -1.0 if spec.lower_is_better else 1.0, length(spec.horizon, job.source.times)
    z, watched = sign * beliefs["observed"] / standard_error(beliefs), beliefs["watched"]
    ours = run_rows(plan, blank_state(plan, len(ends)), seen)
    acted, early = _first(seen, np.abs(ours.path["verdict"]) == 1)
    adopted = np.where(early, ours.path["verdict"][acted] == 1, ours.figures["if_now"] == "adopt")
    peeked, _ = _first(seen, np.abs(z) > Z_95)
    choices = {
        "bide": Choice(adopted, watched[acted]),
        "significant": Choice(z[ends] > Z_95, watched[ends]),
        "peeking": Choice(z[peeked] > Z_95, watched[peeked]),
        "positive": Choice(z[ends] > 0, watched[ends]),
        "never": Choice(np.zeros(len(ends), bool), np.zeros(len(ends))),
    }

    last, later = beliefs[ends], halves.later(plan)
    size = _size(last)
    stake = size / last["watched"] * horizon * last["unit"] * (spec.worth or 1.0)
    gain = sign * later * stake
    run = spec.run_cost or Rate(0.0, None)
    per = job.source.times.span(run.per) if run.per else ours.figures["review"]
    testing = last["treatment_size"] / size * gain - run.amount / per * horizon
    earned = {}
    for rule, choice in choices.items():
        left = np.exp(-choice.time / horizon)
        earned[rule] = (1 - left) * testing + left * choice.shipped * (gain - (spec.ship_cost or 0.0))

    whole = run_rows(plan, blank_state(plan, len(ends)), halves.rows)
    _, verdict = _first(halves.rows, np.abs(whole.path["verdict"]) == 1)
    return Replay(choices, earned, later, stake, early, verdict | early)


def _first(rows: Rows, met: Bools) -> tuple[Ints, Bools]:
    """Each test's first row that ends a period and meets a condition, or its last; and whether any did."""
    ends = rows.starts[1:] - 1
    closes = np.r_[np.diff(rows.periods) != 0, True]
    closes[ends] = True
    at = np.minimum.reduceat(np.where(met & closes, np.arange(len(met)), len(met)), rows.starts[:-1])
    return np.minimum(at, ends), at <= ends


def mean_and_error(x: Floats, families: Ints) -> tuple[float, float]:
    """Variants that share a control share its luck, so each family of them counts as one draw."""
    sums = np.bincount(np.unique(families, return_inverse=True)[1], x - x.mean())
    variance = sums @ sums * len(sums) / (len(sums) - 1) if len(sums) > 1 else np.nan
    return float(x.mean()), float(np.sqrt(variance) / len(x))
