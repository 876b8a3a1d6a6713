"""`model=`: from a `Bandit` and the table's columns to its rule, and what saved state knows it by.

`since=0` reads a path as `Bandit.posterior` does. A review that is longer than a period gets the cut-off for
one total a review, which is too high where the separate totals say more.
"""

import hashlib
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide._fields import Fields
from bide._findings import Finding, found
from bide._jit import Record
from bide._text import quoted
from bide.engine.rule import Step
from bide.jobs.stop.clock import Looks, first_crossing, on_clock
from bide.jobs.stop.rule import StopRule, StopState
from bide.jobs.stop.spec import StopSpec, StreamSpec
from bide.jobs.stop.stream import Stream
from bide.prepare.cells import Cells, Experiments, Shape
from bide.processes.jumps import Spread
from bide.processes.laws import Poisson, Process
from bide.processes.likelihood import Likelihood
from bide.processes.pair import shows_at_once
from bide.stopping.bandit.model import Bandit
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.experiment.levy.decider import LevyDecider
from bide.stopping.experiment.levy.learner import LevyLearner, jump_rate
from bide.stopping.experiment.measures import COUNTS, SUCCESSES
from bide.stopping.experiment.rows import Actions
from bide.tables import Times
from bide.tables.quantities import MONTH, Duration

_FAR = 4.0  # standard errors; there are up to four checks, of sums that may be skewed
_NO_FIT = (
    "neither type fits the data, so the belief only says which is nearer. Check the model's rates, sizes and "
    "noise, and that --period is its unit of time"
)
_IMPOSSIBLE = (
    "the rows rule out both types: neither makes such a jump or total, or there is conclusive news both ways"
)
_UNEVEN = (
    "its rows are not whole periods apart, so the time that each total covers is unknown. Give that with "
    "--exposure, add the rows up with --sum-per, or give running totals with --cumulative"
)
_RESPACED = (
    "the usual time between rows has changed since earlier runs weighed theirs. If those were as long as "
    "today's, run the whole history with a new --state file"
)
_MONTH_END = 24  # holidays may bring the end of February forward by 4 days


class BanditRule(StopRule[LevyLearner, LevyDecider]):
    running_totals = False  # a bandit reads a path for itself

    @classmethod
    def of(cls, spec: StreamSpec, shape: Shape) -> Self:
        measure, times = shape.measure, shape.clock
        bandit = _counted(spec.model) if measure is COUNTS else spec.model
        table = spec if isinstance(spec, StopSpec) else None
        since = table.since if table else None
        if measure is SUCCESSES and not bandit.good.trials:
            raise ModelError(
                "--successes needs a model of Bernoulli trials. Give other payoffs with --value."
            )
        sized = shape.sized or measure is SUCCESSES
        if sized and (spec.period or since is not None):
            raise ModelError(
                "With --successes, --trials or --exposure, the model's unit of time is one trial or one "
                "unit of exposure. Leave out --period and --since."
            )
        listed = measure.timed or bool(table and table.jumps)
        likelihood = Likelihood(bandit.good, bandit.bad)
        if listed and bandit.good.trials:
            raise ModelError("Bernoulli trials have no jumps to list. Give their --successes.")
        if measure.timed and likelihood.needs_change:
            raise ModelError(
                "These types differ between jumps too, which an event log does not show. Give the payoff "
                "itself with --value, and its jumps with --jumps."
            )
        learner = LevyLearner(
            measure,
            bandit.good,
            bandit.bad,
            likelihood,
            prior=float(log_odds_of(spec.prior)),
            unit=1.0 if sized else unit_of(spec, times),
            since=math.nan if since is None else on_clock("--since", since, times),
            listed=listed,
            cumulative=bool(spec.cumulative),
            sized=sized,
            days=0.0 if sized or measure.timed else _unit_in_days(spec, times),
            month_ends=times.unit == "month" and bool((times.stamps.dt.day() >= _MONTH_END).all()),
        )
        # Types that a whole path would tell apart at once are told apart by rows only a period at a time.
        periodic = not listed or bool(shows_at_once(bandit.good, bandit.bad))
        decider = LevyDecider(bandit, not listed, periodic, spec.review is None, sized)
        return cls(spec, shape, learner, decider)

    def step(self, state: StopState, cells: Cells) -> Step:
        timed = self.shape.measure.timed
        lone = np.where(np.isnan(state.gaps[:, -1]), state.time, np.nan)
        looks = self.advance(state, cells, self.shape.end if timed else math.nan)
        if not timed:
            self._judge_again(state, looks, lone)
        beliefs = self.learn(self.learner, state, looks).beliefs
        shown, figures = self.judge(self, beliefs, looks)
        if timed:
            figures |= self._first_stop(state, looks, beliefs, shown)
        else:
            figures |= first_crossing(state, looks, shown["verdict"])
        return self.concluded(state, looks, shown, figures, self.findings(beliefs[looks.now]))

    def stream(self) -> Stream:
        return Stream(self)

    @cached_property
    def lone_period(self) -> float:
        """A review, or else a unit of time."""
        times, unit = self.shape.clock, unit_of(self.spec, self.shape.clock)
        review = (
            self.review if self.review > 0 else 0.0 if self.shape.sized else self.spec.model.review * unit
        )
        if times.unit == "month":
            return float(max(round(review or unit), 3 if "quarter" in times.format else 1))
        return float(review or unit)

    def by_row(self, beliefs: Record, review: Floats) -> Fields:
        return self._shown(beliefs, self.decider.decide(beliefs, review))

    def by_group(self, beliefs: Record, review: Floats) -> Fields:
        decisions, worth = self.decider.appraise(beliefs, review)
        size, total = beliefs["size"], beliefs["change"] + beliefs["jumped"]
        mean = np.divide(total, size, out=np.full(len(size), np.nan), where=size > 0)
        return {"mean": mean, "size": size} | worth | self._shown(beliefs, decisions)

    def findings(self, beliefs: Record) -> list[Finding]:
        impossible = np.isnan(beliefs["log_odds"]) | (beliefs["uneven"] > 0)
        # A log or a path may only have started its clock, and then the prior stands.
        blank = (beliefs["size"] == 0) & (not (self.learner.measure.timed or self.learner.cumulative))
        return [
            *found("problem", _UNEVEN, beliefs["uneven"] > 0),
            *found("problem", _IMPOSSIBLE, impossible),
            *found("problem", "it has no readings", blank),
            *found("warning", _RESPACED, beliefs["respaced"] > 0),
            *found("warning", _NO_FIT, (beliefs["misfit"] > _FAR) & ~impossible),
        ]

    def _shown(self, beliefs: Record, decisions: Actions) -> Fields:
        known = beliefs["uneven"] == 0
        log_odds = np.where(known, beliefs["log_odds"], np.nan)
        return {
            "verdict": np.where(known, decisions.action, np.nan),
            "belief": belief_of(log_odds),
            "cutoff": decisions.lower,
            "log_odds": log_odds,
        }

    def _stopped_at(self, beliefs: Record, review: Floats, cutoff: Floats) -> Floats:
        """The first review in the quiet before each row that would have said to stop, if there is one."""
        fading, opening = self.learner.fading, beliefs["opening"]
        began, first = beliefs["time"] - beliefs["quiet"], beliefs["first"]
        every = self.decider.lengths(beliefs, review) / beliefs["pace"]
        with np.errstate(all="ignore"):
            falls = (cutoff - opening) / fading if fading < 0 else np.inf
            at = began + np.where(opening <= cutoff, 0.0, falls)
            at = np.where(every > 0, first + every * np.ceil((at - first) / every - 1e-9), at)
            still = opening + fading * (at - began) <= cutoff if fading >= 0 else True
            return np.where(still & (at < beliefs["time"]), at, np.nan)

    def _last_outcome(self, state: StopState, looks: Looks) -> Floats:
        return looks.time

    def _judge_again(self, state: StopState, looks: Looks, lone: Floats) -> None:
        """An earlier run could only guess how long a `lone` row was, so its verdict does not stand."""
        if (again := state.time > lone).any():
            beliefs = self.learner.learn(
                state.sums.copy(), replace(looks, time=lone).closing(1), looks.period
            )
            stopped = self.by_group(beliefs[again], looks.review[again])["verdict"] == -1
            state.crossed_at[again] = np.where(stopped, lone[again], np.nan)
            state.crossed_to[again] = np.where(stopped, -1.0, np.nan)

    def _first_stop(self, state: StopState, looks: Looks, beliefs: Record, shown: Fields) -> Fields:
        """In an event log, the first review that would have stopped may fall between events."""
        stops = self._stopped_at(beliefs, looks.review[looks.owner], log_odds_of(shown["cutoff"]))
        np.fmin.at(state.crossed_at, looks.cells.owners, stops[looks.past])
        # One after the last row is not kept: a later run may bring an event that came before it.
        now = np.where(shown["verdict"][looks.now] == -1, looks.time, np.nan)
        found = np.fmin.reduce([state.crossed_at, stops[looks.now], now])
        return {"crossed_at": found, "crossed_to": 0 * found - 1}


def with_jumps(data: Experiments, spec: StopSpec) -> Experiments:
    """An event's total is 1, and its amount is its jump."""
    entries, clock = data.cells.entries, data.shape.clock
    if spec.since is not None:
        if not data.time_names:
            raise ModelError("--since is a time, so the rows need theirs. Name that column with --time.")
        if on_clock("--since", spec.since, clock) > (first := entries["time"].min(keepdims=True)):
            raise DataError(
                f"--since {spec.since} is after the first row, at {clock.at(first).label(0)}. "
                "To leave rows out, use --where."
            )
    sums = entries["sums"][:, 0, 0]
    unknown = np.isnan(sums["total"]) & (bool(spec.events) | (sums["jump"] != 0) & (not spec.cumulative))
    if unknown.any():
        raise DataError(
            f"{data.place(int(entries['first'][unknown].min()))} has a jump, but nothing under "
            f"{quoted(spec.value[0])}. Fill in its amount: leaving it out would count as a time without one."
        )
    if spec.events:
        sums["jump"] = sums["total"] if spec.value else only_size(spec.model)
        sums["total"], sums["squares"] = 1.0, 0.0
    return data


def unit_of(spec: StreamSpec, times: Times) -> float:
    """The model's unit of time on the table's clock."""
    if spec.period:
        return times.span(spec.period)
    return 1.0 if times.unit == "number" else times.span(Duration(1.0, 1.0))


def _unit_in_days(spec: StreamSpec, times: Times) -> float:
    """On a clock of months. 0 on any other, and for a model in months or years, whose months are equal."""
    period = spec.period or Duration(1.0, 1.0)
    if times.unit != "month" or period.days is None or period.days >= MONTH:
        return 0.0
    return period.amount * period.days


def only_size(bandit: Bandit) -> float:
    """For events that come without amounts."""
    try:
        return Likelihood(bandit.good, bandit.bad).only_size
    except DataError:
        raise ModelError(
            "The model's jumps are not all of one size, so their number is not enough. Give the amounts with "
            "--value."
        ) from None


def _counted(bandit: Bandit) -> Bandit:
    """The same stakes, for one who sees only how many jumps there are."""
    only_size(bandit)
    good, bad = (Poisson(jump_rate(process)) for process in (bandit.good, bandit.bad))
    return Bandit(good, bad, bandit.safe, bandit.discount, bandit.review, bandit.rates)


def fingerprint(bandit: Bandit | None) -> str | None:
    """Equal for equal models, on any machine. A model's `repr` leaves out its sizes' parameters."""
    if bandit is None:
        return None
    terms = [bandit.safe, bandit.discount, bandit.review, *bandit.rates]
    parts = [_numbers(bandit.good), _numbers(bandit.bad), [terms]]
    text = repr([sorted([f"{x:.9g}" for x in numbers] for numbers in part) for part in parts])
    return f"Bandit {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _numbers(process: Process) -> list[Any]:
    jumps = [
        [part.rate, *part.law.ppf(np.linspace(0.01, 0.99, 9))] if isinstance(part, Spread) else list(part)
        for part in process.jumps
    ]
    return [[math.inf, process.drift, process.sigma, *process.trials], *jumps]
