"""What an observed stretch of the path adds to the log-odds (Lévy bandits, Lemma 3.2)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide.processes.jumps import Tempered
from bide.processes.laws import Process
from bide.processes.pair import atoms, densities, drift_gap, evidence_of, log_density, shows_at_once


class Likelihood:
    """The log-likelihood ratio of a stretch is `between(time, change)` plus `of_jumps(sizes)`.

    The change leaves out the jumps that are listed. Without a list, the ratio is `unlisted(time, change)`.
    That needs jumps with no Brownian part: of one size, one-sided and tempered, or variance gamma.
    """

    def __init__(self, good: Process, bad: Process) -> None:
        self._good, self._bad = good, bad
        self._atoms, self._densities = (atoms(good), atoms(bad)), (densities(good), densities(bad))
        self._sizes = set(self._atoms[0]) | set(self._atoms[1])
        self.between: Callable[[Any, Any], Any] = self._linear  # of numbers or of arrays
        self.slope, self.rate, self.needs_change = 0.0, 0.0, False
        self._choose_between()
        self.unlisted = self.between
        if self.between == self._listed_only and _is_variance_gamma(good) and _is_variance_gamma(bad):
            self.unlisted = self._increments
        elif good.sigma and (good.jumps or bad.jumps):
            self.unlisted = self._hidden

    def _choose_between(self) -> None:
        good, bad = self._good, self._bad
        if good.trials:
            if len(good.trials) > 1 or any(x.jumps or x.sigma or x.drift for x in (good, bad)):
                raise ModelError(
                    "A path does not show Bernoulli trials apart from other parts of the payoff."
                )
            (p1,), (p0,) = good.trials, bad.trials
            self._outcomes, self.needs_change = (_log_ratio(p1, p0), _log_ratio(1 - p1, 1 - p0)), True
            self.between = self._trials
            return
        if why := shows_at_once(good, bad):
            if good.sigma or bad.sigma or "drifts" not in why:
                raise ModelError(
                    f"There is no likelihood to add up, because {why}: the whole path would show the type."
                )
            self.between, self.needs_change = self._drifts, True
            return
        evidence = evidence_of(good, bad)
        if any(isinstance(part, Tempered) and part.stability >= 1 for part in good.jumps):
            raise ModelError("Jumps of stability 1 or more cannot all be listed, so they give no posterior.")
        self.rate = -evidence.rate_gap + sum(
            b.moment(1) * b.side * (a.decay - b.decay) - b.curved(a.decay / b.decay - 1)
            for a, b in evidence.tempered
        )
        if good.sigma:
            self.slope = drift_gap(good, bad) / good.sigma**2
            self.needs_change = self.slope != 0
        elif len(self._sizes) == 1 and not any(self._densities):
            self._size = self.only_size
            self._teaches = float(self.of_jumps(np.array([self._size]))[0])
            self.between = self._counted
        elif not self._sizes and len(evidence.tempered) == len(self._densities[0]) == 1:
            ((a, b),) = evidence.tempered
            self.slope = a.side * (b.decay - a.decay)
        else:
            self.between = self._listed_only
        self.drift = (good.drift + bad.drift) / 2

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
        good, bad = (np.abs(change - x.drift * time) for x in (self._good, self._bad))
        return np.where(time > 0, np.where(good < bad, np.inf, -np.inf), 0.0)

    def _listed_only(self, time: Any, change: Any) -> Any:
        # Of infinitely many jumps, the very smallest cannot be listed.
        slack = 0.01 if any(isinstance(part, Tempered) for part in self._good.jumps) else 1e-6
        moved, scale = np.abs(change - self.drift * time), math.sqrt(self._good.variance + self._bad.variance)
        if np.any(moved > 1e-6 * np.abs(change) + slack * scale):
            raise DataError(f"The path moves by {np.max(moved):g} more than its listed jumps. List them all.")
        return self.rate * time

    def _increments(self, time: Any, change: Any) -> Any:
        jumped = change - self.drift * time
        good, bad = (_log_variance_gamma(x, time, jumped) for x in (self._good, self._bad))
        return np.where(time > 0, good - bad, 0.0)

    def _hidden(self, time: Any, change: Any) -> Any:
        raise DataError(
            "Brownian noise hides the jumps in a path. List them too, with an empty list if there were none."
        )


def _is_variance_gamma(process: Process) -> bool:
    parts = sorted((x.side, x.stability, x.intensity) for x in process.jumps if isinstance(x, Tempered))
    return (
        len(process.jumps) == len(parts) == 2 and parts[0][:2] == (-1, 0) and parts[1] == (1, 0, parts[0][2])
    )


def _log_variance_gamma(process: Process, time: Any, x: Any) -> Any:
    """The log density of an increment, less the terms that do not depend on the two decays."""
    from scipy.special import kve

    (intensity, down, *_), (_, up, *_) = sorted(process.jumps, key=lambda part: part[-1])
    a, mean = intensity * time, (up + down) / 2
    order, z = np.abs(a - 0.5), mean * np.maximum(np.abs(x), 1e-200)
    # Where Bessel's K overflows, Debye's form takes over.
    s, exact = np.hypot(order, z), np.log(kve(order, z)) - z
    debye = order * np.log((order + s) / z) - s + np.log(np.pi / (2 * s)) / 2
    debye += (5 * (order / s) ** 2 - 3) / (24 * np.maximum(s, 1))
    bessel = np.where(np.isfinite(exact), exact, debye)
    return a * math.log(up * down) + (down - up) / 2 * x - (a - 0.5) * math.log(mean) + bessel


def _log_ratio(good: float, bad: float) -> float:
    return math.log(good / bad) if good and bad else math.inf if good else -math.inf if bad else math.nan
