"""The law of a process's total over one period: chances where it has atoms, and a density elsewhere."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide.processes.inversion import Inversion
from bide.processes.jumps import Shaped, Spread, Tempered
from bide.processes.laws import Process
from bide.processes.pair import atoms, densities

_MOST_SUMS = 40_000_000
_MOST_VIEWS = 40
_BLOCK = 2_000_000  # numbers held at once
_WANTED, _TOLERATED = math.log(1e-5), math.log(1e-3)  # relative errors of a density


class Total:
    """Over a time t: the drift, plus one of the `points`, plus a part that has a density or is zero.

    Attributes:
        points: What the drift, the trials and the jumps of fixed sizes can add up to, in order.
        log_chances: Of each point.
        log_still: The log of the chance that the remaining part is exactly zero.
        slack: How far rounding may have moved a total from its point.
    """

    def __init__(self, process: Process, t: float, seen: Floats | None = None) -> None:
        """The points reach as far as the totals `seen`, however unlikely those are."""
        self.process, self.t = process, t
        self.parts = [part for part in densities(process) if not isinstance(part, Shaped)]
        if len(self.parts) < len(densities(process)):
            raise ModelError(
                "The law of a total is not available for a density function with infinitely many jumps. Use "
                "the jumps themselves, or a sum of TemperedStable and Poisson processes."
            )
        sizes = [*map(abs, atoms(process)), *(1.0 for _ in process.trials)]
        self.slack = 1e-6 * min(sizes, default=0.1 * abs(process.drift) * t)
        self.points, self.log_chances = self._sums(seen)
        restless = process.sigma or any(isinstance(part, Tempered) for part in self.parts)
        self.log_still = -math.inf if restless else -t * sum(part[0] for part in self.parts)

    def log_chance(self, x: Floats) -> Floats:
        """Of exactly these totals."""
        at = np.minimum(np.searchsorted(self.points, x - self.slack), len(self.points) - 1)
        exact = np.abs(self.points[at] - x) <= self.slack
        return np.where(exact, self.log_chances[at] + self.log_still, -np.inf)

    def log_density(self, x: Floats, negligible: Any = -np.inf) -> Floats:
        """`negligible` is the log of an error in the density that does not matter."""
        if not (len(x) and (self.process.sigma or self.parts)):
            return np.full(len(x), -np.inf)
        pieces = math.ceil(len(x) * len(self.points) / _BLOCK)
        blocks = (np.array_split(a, min(pieces, len(x))) for a in np.broadcast_arrays(x, negligible))
        with np.errstate(all="ignore"):
            return np.concatenate([self._mixed(*block) for block in zip(*blocks, strict=True)])

    def _mixed(self, x: Floats, negligible: Floats) -> Floats:
        from scipy.special import logsumexp

        rest = x[:, None] - self.points
        if closed := _closed_form(self):
            return logsumexp(closed(rest.ravel()).reshape(rest.shape) + self.log_chances, axis=1)
        inversion, tried = Inversion(self.process.sigma, self.parts, self.t), np.zeros(len(x), bool)
        best = inversion.everywhere(rest.ravel())
        for views in range(_MOST_VIEWS + 1):
            terms, errors = best.reshape(2, *rest.shape) + self.log_chances
            density, error = logsumexp(terms, axis=1), logsumexp(errors, axis=1)
            excess = error - np.maximum(density + _WANTED, negligible)
            rough = np.flatnonzero((excess > 0) & ~tried)
            if not len(rough) or views == _MOST_VIEWS:
                break
            # In turn the farthest, whose grid takes in the most others, and the worst.
            need = excess if views % 2 else np.abs(x - self.points[0])
            row = rough[np.argmax(need[rough])]
            column = errors[row].argmax()
            closer = inversion.near(rest.ravel(), rest[row, column])
            better = closer[1] < best[1]
            tried[row] = not better.reshape(rest.shape)[row, column]
            best = np.where(better, closer, best)
        if (unsure := ~(error <= np.maximum(density + _TOLERATED, negligible + math.log(1000)))).any():
            raise ModelError(
                f"The density of a total of {x[unsure][0]:g} in a time of {self.t:g} cannot be found "
                f"accurately for {self.process}. Use the jumps themselves, or longer periods."
            )
        return density

    def _sums(self, seen: Floats | None) -> tuple[Floats, Floats]:
        points, logs, work = np.array([self.process.drift * self.t]), np.zeros(1), 0
        least = -42 if seen is None else -math.inf  # of the log of a chance that is kept
        far = 0.0 if seen is None else np.abs(seen - self.process.mean * self.t).max()
        limit = self._limit(seen)
        counted = [(h, _poisson(rate * self.t, far / abs(h))) for h, rate in atoms(self.process).items()]
        for size, (counts, chances) in counted + [(1.0, _binomial(self.t, p)) for p in self.process.trials]:
            kept = (chances > least) & (size * counts <= limit - points[0])
            kept[0] = True
            counts, chances = counts[kept], chances[kept]
            pairs = len(points) * len(counts)
            if (work := work + pairs) > _MOST_SUMS or pairs > 4 * _BLOCK:
                raise ModelError(
                    f"The jumps of {self.process} add up to too many different totals in a time of "
                    f"{self.t:g}. Use the jumps themselves, fewer sizes, or a continuous distribution."
                )
            points, logs = np.add.outer(size * counts, points).ravel(), np.add.outer(chances, logs).ravel()
            order = np.argsort(points, kind="stable")
            first = np.flatnonzero(np.diff(points[order], prepend=-np.inf) > self.slack)
            points, logs = points[order][first], np.logaddexp.reduceat(logs[order], first)
            kept = (logs > least) & (points <= max(limit, points[logs > least][0]))
            points, logs = points[kept], logs[kept]
        return points, logs

    def _limit(self, seen: Floats | None) -> float:
        """If nothing but noise can bring a total down, the points far above all those seen do not matter."""
        falls = any(isinstance(part, Tempered) or part.law.support()[0] < 0 for part in self.parts)
        if seen is None or falls or min(atoms(self.process), default=0) < 0:
            return math.inf
        return float(seen.max() + self.slack + 40 * self.process.sigma * math.sqrt(self.t))


def _poisson(mean: float, far: float) -> tuple[Floats, Floats]:
    """The counts that matter for totals up to `far` jumps from the mean, and the logs of their chances."""
    from scipy.special import gammaln

    reach = min(10 * math.sqrt(mean) + 20 + far, 4 * _BLOCK)
    counts = np.arange(max(math.floor(mean - reach), 0), mean + reach, dtype=float)
    return counts, counts * math.log(mean) - mean - gammaln(counts + 1)


def _binomial(t: float, p: float) -> tuple[Floats, Floats]:
    from scipy.special import gammaln, xlog1py, xlogy

    if abs(t - (n := round(t))) > 1e-9 * t:
        raise DataError(f"Trials come once a unit of time, so a period cannot last {t:g}.")
    k = np.arange(n + 1.0)
    return k, gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + xlogy(k, p) + xlog1py(n - k, -p)


def _closed_form(law: Total) -> Callable[[Floats], Floats] | None:
    """The log density of the part that has one, where there is a formula."""
    parts, t, variance = law.parts, law.t, law.process.sigma**2 * law.t
    if not parts:
        return lambda x: log_normal(x, variance)
    if not variance and is_variance_gamma(parts):
        return lambda x: log_variance_gamma(parts, t, x)
    part = parts[0]
    if len(parts) > 1:
        return None
    if isinstance(part, Tempered):
        if variance or part.stability not in (0, 0.5):
            return None
        form = _log_inverse_gaussian if part.stability else _log_gamma
        return lambda x: form(part.side * x, part.intensity * t, part.decay)
    if part.law.dist.name == "norm" or (part.law.dist.name in ("expon", "gamma", "erlang") and not variance):
        return partial(_over_counts, part, t, variance)
    return None


def _over_counts(part: Spread, t: float, noise: float, x: Floats) -> Floats:
    """For normal or gamma sizes, whose sums are of the same kind: a Poisson mixture over their count n."""
    mean, variance, least = float(part.law.mean()), float(part.law.var()), float(part.law.support()[0])
    far = 2 * np.abs(x - part.rate * t * mean).max() / math.hypot(mean, math.sqrt(variance))
    total, decay = np.full(len(x), -np.inf), (mean - least) / variance
    for n, chance in zip(*_poisson(part.rate * t, min(far, 1e5)), strict=True):
        if part.law.dist.name == "norm" and (n or noise):
            total = np.logaddexp(total, chance + log_normal(x - n * mean, noise + n * variance))
        elif n:
            total = np.logaddexp(total, chance + _log_gamma(x - n * least, n * (mean - least) * decay, decay))
    return total


def log_normal(x: Any, variance: Any) -> Any:
    return -(x * x / variance + np.log(2 * math.pi * variance)) / 2


def _log_gamma(x: Floats, shape: float, decay: float) -> Floats:
    log = shape * math.log(decay) - math.lgamma(shape) + (shape - 1) * np.log(x) - decay * x
    return np.where(x > 0, log, -np.inf)


def _log_inverse_gaussian(x: Floats, intensity: float, decay: float) -> Floats:
    gap = math.sqrt(decay) * x - math.sqrt(math.pi) * intensity
    log = math.log(intensity) - 1.5 * np.log(x) - gap**2 / x
    return np.where(x > 0, log, -np.inf)


def is_variance_gamma(jumps: Any) -> bool:
    parts = sorted((x.side, x.stability, x.intensity) for x in jumps if isinstance(x, Tempered))
    return len(jumps) == len(parts) == 2 and parts[0][:2] == (-1, 0) and parts[1] == (1, 0, parts[0][2])


def log_variance_gamma(jumps: Any, time: Any, x: Any) -> Any:
    from scipy.special import gammaln, kve

    (intensity, down, *_), (_, up, *_) = sorted(jumps, key=lambda part: part[-1])
    a, mean, size = intensity * time, (up + down) / 2, np.maximum(np.abs(x), 1e-200)
    order, z = np.abs(a - 0.5), mean * size
    # Where Bessel's K overflows, Debye's form takes over.
    s, exact = np.hypot(order, z), np.log(kve(order, z)) - z
    debye = order * np.log((order + s) / z) - s + np.log(np.pi / (2 * s)) / 2
    debye += (5 * (order / s) ** 2 - 3) / (24 * np.maximum(s, 1))
    bessel = np.where(np.isfinite(exact), exact, debye)
    constant = a * math.log(up * down) - gammaln(a) - math.log(math.pi) / 2
    return constant + (down - up) / 2 * x + (a - 0.5) * np.log(size / (2 * mean)) + bessel


def log_ratio_of_totals(good: Process, bad: Process, run: Floats, total: Floats) -> Floats:
    """For runs above 0. A total that one type makes with a chance above 0 outweighs any density."""
    ratio = np.empty(len(run))
    # Runs that are differences of times differ by rounding.
    order = np.argsort(run, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(np.log(run[order])) > 1e-11) + 1) if len(run) else ():
        x, back = np.unique(total[rows], return_inverse=True)
        laws = [Total(process, float(run[rows[0]]), x) for process in (good, bad)]
        logs = np.array([law.log_chance(x) for law in laws])
        between = np.isneginf(logs).all(axis=0)
        logs[:, between] = [law.log_density(x[between]) for law in laws]
        if (neither := np.isneginf(logs).all(axis=0)).any():
            raise DataError(f"Neither type can make a total of {x[neither][0]:g} in a time of {laws[0].t:g}.")
        ratio[rows] = (logs[0] - logs[1])[back]
    return ratio
