"""What each rule would have earned on past tests.

Every rule sees only the first half of a test, and must act by the end of that half. The second half then
measures the effect afresh. No rule has seen it, so none is paid for the luck that made it ship.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._jit import Record
from bide._normal import Z_95
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.rule import Believed
from bide.prepare.cells import Cells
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


def believed(rule: ControlRule, cells: Cells) -> Believed:
    """The learner alone, on whole histories. Each test's latest belief follows those after all the cells."""
    state = rule.start(cells.groups)
    return rule.believed(state, rule.advance(state, cells))


def last_beliefs(rule: ControlRule, cells: Cells) -> Record:
    return believed(rule, cells).beliefs[-cells.groups :]


def standard_error(beliefs: Record) -> Floats:
    """Without the learner's doubt, which grows with the estimate and so would make effects seem smaller."""
    return np.sqrt(beliefs["observed_variance"])


@dataclass(frozen=True)
class Halves:
    """Tests cut at the middle of their time. `first` marks the rows up to there."""

    cells: Cells
    first: Bools

    @classmethod
    def of(cls, cells: Cells) -> "Halves":
        """A control's rows from before its variant began, or after it ended, are not part of the test."""
        rows = cells.rows()
        treated = np.where(rows.size[:, 1] > 0, rows.periods, np.nan)
        middle = (
            np.fmin.reduceat(treated, rows.starts[:-1]) + np.fmax.reduceat(treated, rows.starts[:-1])
        ) / 2
        return cls(cells, rows.periods <= middle[cells.owners])

    @property
    def cut(self) -> Bools:
        """The tests that have rows in both halves."""
        return (self.cells.by_group(self.first) > 0) & (self.cells.by_group(~self.first) > 0)

    def among(self, tests: Bools) -> "Halves":
        kept = tests[self.cells.owners]
        return Halves(self.cells.only(kept), self.first[kept])

    @property
    def seen(self) -> Cells:
        return self.cells.only(self.first)

    def later(self, rule: ControlRule) -> Floats:
        """The effect in the second half alone. Running totals give what was added to them."""
        learnt, ends = believed(rule, self.cells), slice(-self.cells.groups, None)
        fresh = self.cells.only(~self.first)
        fresh.entries["sums"][:, 0] = learnt.fresh.cells[~self.first]
        added = last_beliefs(replace(rule, spec=rule.spec.changed(cumulative=False)), fresh)["observed"]
        # Where earlier units' outcomes grow, what was added is not over the new units alone. So the whole
        # test's difference is taken, less the part that the first half had shown.
        whole, half = learnt.beliefs[ends], last_beliefs(rule, self.seen)
        total, early = (_size(beliefs) * beliefs["unit"] for beliefs in (whole, half))
        with np.errstate(divide="ignore", invalid="ignore"):
            rest = (total * whole["observed"] - early * half["observed"]) / (total - early)
        return np.where(learnt.growing[ends], np.where(total > early, rest, np.nan), added)


def _size(beliefs: Record) -> Floats:
    return beliefs["control_size"] + beliefs["treatment_size"]


def replay(rule: ControlRule, halves: Halves) -> Replay:
    spec, seen = rule.spec, halves.seen
    beliefs, ends = believed(rule, seen).beliefs[: -seen.groups], seen.starts[1:] - 1
    sign, horizon = rule.decider.sign, rule.decider.horizon
    z, watched = sign * beliefs["observed"] / standard_error(beliefs), beliefs["watched"]
    ours, whole = (rule.step(rule.start(seen.groups), cells) for cells in (seen, halves.cells))
    acted, early = _first(seen, np.abs(ours.path["verdict"]) == 1)
    adopted = np.where(early, ours.path["verdict"][acted], ours.figures["if_now"]) == 1
    peeked, _ = _first(seen, np.abs(z) > Z_95)
    choices = {
        "bide": Choice(adopted, watched[acted]),
        "significant": Choice(z[ends] > Z_95, watched[ends]),
        "peeking": Choice(z[peeked] > Z_95, watched[peeked]),
        "positive": Choice(z[ends] > 0, watched[ends]),
        "never": Choice(np.zeros(len(ends), bool), np.zeros(len(ends))),
    }

    last, later = beliefs[ends], halves.later(rule)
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

    _, verdict = _first(halves.cells, np.abs(whole.path["verdict"]) == 1)
    return Replay(choices, earned, later, stake, early, verdict | early)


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
