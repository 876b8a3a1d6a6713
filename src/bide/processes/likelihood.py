"""What an observed stretch of the path adds to the log-odds (Lévy bandits, Lemma 3.2)."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide.processes.jumps import Endless
from bide.processes.laws import Process
from bide.processes.pair import atoms, densities, drift_gap, evidence_of, log_density, shows_at_once
from bide.processes.totals import is_variance_gamma, log_normal, log_ratio_of_totals, log_variance_gamma

Weigh = Callable[[Any, Any], Any]  # from a time and a change, as numbers or arrays, to a log-likelihood ratio


class Likelihood:
    """The log-likelihood ratio of a stretch is `between(time, change)` plus `of_jumps(sizes)`.

    The change leaves out the jumps that are listed. Without a list, the ratio is `of_totals(time, total)`.
    """

    def __init__(self, good: Process, bad: Process) -> None:
        self._good, self._bad = good, bad
        self._atoms, self._densities = (atoms(good), atoms(bad)), (densities(good), densities(bad))
        self._sizes = set(self._atoms[0]) | set(self._atoms[1])
        self.drift = (good.drift + bad.drift) / 2
        self.slope, self.rate, self.needs_change = 0.0, 0.0, False
        self.between, self.of_totals = self._choose()

    def _choose(self) -> tuple[Weigh, Weigh]:
        """`between` and `of_totals`. They are one where a total shows all that there is to see."""
        good, bad = self._good, self._bad
        if good.trials or bad.trials:
            if any(len(x.trials) != 1 or x.jumps or x.sigma or x.drift for x in (good, bad)):
                return self._totals_only(
                    "A path does not show Bernoulli trials apart from other parts of the payoff."
                )
            (p1,), (p0,) = good.trials, bad.trials
            self._outcomes, self.needs_change = (_log_ratio(p1, p0), _log_ratio(1 - p1, 1 - p0)), True
            return self._trials, self._trials
        jumps = Process(jumps=good.jumps), Process(jumps=bad.jumps)
        if why := shows_at_once(*jumps):
            return self._totals_only(
                f"There is no likelihood to add up, because {why}: a list of them would show the type."
            )
        if any(isinstance(part, Endless) and part.stability >= 1 for part in good.jumps):
            return self._totals_only(
                "Jumps of stability 1 or more cannot all be listed, so they give no posterior."
            )
        evidence = evidence_of(*jumps)
        self.rate = -evidence.rate_gap + sum(
            b.moment(1) * b.side * (a.decay - b.decay) - b.curved(a.decay / b.decay - 1)
            for a, b in evidence.tempered
        )
        if shows_at_once(good, bad):
            self.needs_change = True
            if not (good.sigma and bad.sigma):
                return self._drifts, self._any_totals
            return self._normal, self._any_totals if good.jumps or bad.jumps else self._normal
        if good.sigma:
            self.slope = drift_gap(good, bad) / good.sigma**2
            self.needs_change = self.slope != 0
            return self._linear, self._any_totals if good.jumps or bad.jumps else self._linear
        if len(self._sizes) == 1 and not any(self._densities):
            self._size = self.only_size
            self._teaches = float(self.of_jumps(np.array([self._size]))[0])
            return self._counted, self._counted
        if not self._sizes and len(evidence.tempered) == len(self._densities[0]) == 1:
            ((a, b),) = evidence.tempered
            self.slope = a.side * (b.decay - a.decay)
            return self._linear, self._linear
        closed = is_variance_gamma(good.jumps) and is_variance_gamma(bad.jumps)
        return self._listed_only, self._increments if closed else self._any_totals

    def _totals_only(self, why: str) -> tuple[Weigh, Weigh]:
        """For types whose totals have a likelihood, though their listed jumps do not."""
        return partial(_refuse, why), self._any_totals

    def _normal(self, time: Any, change: Any) -> Any:
        some = np.where(time > 0, time, 1.0)
        good, bad = (log_normal(change - x.drift * some, x.sigma**2 * some) for x in (self._good, self._bad))
        return np.where(time > 0, self.rate * time + good - bad, 0.0)

    def _linear(self, time: Any, change: Any) -> Any:
        return self.rate * time + self.slope * (change - self.drift * time)

    def _counted(self, time: Any, change: Any) -> Any:
        count = (change - self.drift * time) / self._size
        jumps = np.rint(count)
        if np.any(wrong := (jumps < 0) | (np.abs(count - jumps) > 1e-6)):
            raise DataError(
                f"The path moves by {np.extract(wrong, count)[0]:g} jumps. It must be the running total of "
                "whole ones."
            )
        return self.rate * time + np.where(jumps > 0, self._teaches, 0.0) * jumps

    def of_jumps(self, sizes: Floats) -> Floats:
        j = np.full(len(sizes), np.nan)
        if any(self._densities):
            with np.errstate(invalid="ignore"):
                j = log_density(self._densities[0], sizes) - log_density(self._densities[1], sizes)
        for size in self._sizes:
            good, bad = (rates.get(size, 0.0) for rates in self._atoms)
            j[np.abs(sizes - size) <= 1e-9 * abs(size)] = _log_ratio(good, bad)
        if np.isnan(j).any():
            raise DataError(f"Neither type makes a jump of size {sizes[np.isnan(j)][0]:g}.")
        return j

    @property
    def only_size(self) -> float:
        """For an event log without sizes."""
        if len(self._sizes) != 1 or any(self._densities):
            raise DataError("These types make jumps of more than one size, or none. Give each event's size.")
        return min(self._sizes)

    def _trials(self, time: Any, change: Any) -> Any:
        win, loss = self._outcomes
        if type(change) is float and 0 <= change <= time:
            return (win * change if change else 0.0) + (loss * (time - change) if time > change else 0.0)
        if np.any((change < 0) | (change > time)):
            raise DataError("The successes in a stretch must be from 0 to its number of trials.")
        with np.errstate(invalid="ignore"):
            losses = np.where(time > change, loss * (time - change), 0.0)
            return np.where(change > 0, win * change, 0.0) + losses

    def _drifts(self, time: Any, change: Any) -> Any:
        """A type without noise moves by its drift exactly."""
        misses = [np.abs(change - x.drift * time) for x in (self._good, self._bad)]
        if self._good.sigma or self._bad.sigma:
            quiet = int(not self._bad.sigma)
            exact = misses[quiet] <= 1e-9 * (np.abs(change) + self._scale)
            return np.where(time > 0, np.where(exact != quiet, np.inf, -np.inf), 0.0)
        self._check_listed(np.minimum(*misses), change)
        return np.where(time > 0, np.where(misses[0] < misses[1], np.inf, -np.inf), 0.0)

    def _listed_only(self, time: Any, change: Any) -> Any:
        self._check_listed(np.abs(change - self.drift * time), change)
        return self.rate * time

    @cached_property
    def _scale(self) -> float:
        return math.sqrt(self._good.variance + self._bad.variance)

    def _check_listed(self, moved: Any, change: Any) -> None:
        # Of infinitely many jumps, the very smallest cannot be listed.
        slack = 0.01 if any(isinstance(part, Endless) for part in self._good.jumps) else 1e-6
        if np.any(moved > 1e-6 * np.abs(change) + slack * self._scale):
            raise DataError(f"The path moves by {np.max(moved):g} more than its listed jumps. List them all.")

    def _increments(self, time: Any, change: Any) -> Any:
        jumped = change - self.drift * time
        good, bad = (log_variance_gamma(x.jumps, time, jumped) for x in (self._good, self._bad))
        return np.where(time > 0, good - bad, 0.0)

    def _any_totals(self, time: Any, change: Any) -> Any:
        run, total = np.broadcast_arrays(np.asarray(time, float), np.asarray(change, float))
        ratio, ran = np.zeros(run.shape), run > 0
        ratio[ran] = log_ratio_of_totals(self._good, self._bad, run[ran], total[ran])
        return ratio[()]


def _refuse(why: str, time: Any, change: Any) -> Any:
    raise ModelError(f"{why} Give the totals alone.")


def _log_ratio(good: float, bad: float) -> float:
    return math.log(good / bad) if good and bad else math.inf if good else -math.inf if bad else math.nan
