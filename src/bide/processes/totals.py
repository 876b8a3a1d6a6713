"""The law of a process's total over one period: chances where it has atoms, and a density elsewhere.

The density of Brownian noise plus jumps whose sizes have densities, by FFT, with a bound on its error.

An FFT is accurate only near the peak of a law. Tilting by exp(theta x) moves the peak to where it is needed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._errors import DataError, ModelError
from bide.processes.jumps import Shaped, Spread, Tempered, gauss_nodes
from bide.processes.laws import Process
from bide.processes.pair import atoms, densities

_CELLS = 1 << 15
_NOISE = 1e-14  # of an FFT, as a share of its largest entry

_MOST_SUMS = 40_000_000
_MOST_VIEWS = 40
_BLOCK = 2_000_000  # numbers held at once
_WANTED, _TOLERATED = math.log(1e-5), math.log(1e-3)  # relative errors of a density


class LogDensity(NamedTuple):
    """The logs of a density and of its possible error."""

    density: Floats
    error: Floats


class _Window(NamedTuple):
    """A grid of `centre` plus or minus `reach`, tilted by `theta`, of the jumps from `least` to `most`."""

    centre: float
    reach: float
    theta: float = 0.0
    least: float = -math.inf
    most: float = math.inf


class Inversion:
    """Over a time t. If the law has an atom at zero, that is left out."""

    def __init__(self, sigma: float, parts: list[Spread | Tempered], t: float) -> None:
        self._t, self._sd = t, sigma * math.sqrt(t)
        self._spread = [part for part in parts if isinstance(part, Spread)]
        self._tempered = [part for part in parts if isinstance(part, Tempered)]
        self._edges = [part.edges() for part in self._spread]
        self._count = t * sum(part.rate for part in self._spread)
        self._finite = not (sigma or self._tempered)
        ends = [part.law.support() for part in self._spread]
        ends += [
            (-math.inf, math.inf) if part.stability >= 1 else sorted((0, part.side * math.inf))
            for part in self._tempered
        ]
        self._least, self._most = min(end[0] for end in ends), max(end[1] for end in ends)
        # How far the rest of the period can undo one jump. Larger jumps have no part in a total.
        self._undone = 10 * self._sd
        if self._least < 0 < self._most:
            h, mass = self._jumps(-math.inf, math.inf)
            self._undone += abs(self._moment(1, 0, h, mass)) + 10 * math.sqrt(self._moment(2, 0, h, mass))
            self._undone += sum(np.abs(part.law.ppf([1e-7, 1 - 1e-7])).max() for part in self._spread)
            self._undone += sum(16 / part.decay for part in self._tempered)

    def everywhere(self, x: Floats) -> LogDensity:
        """A first estimate, from one grid that spans all the points."""
        self._edges = [_reaching(part, self._cuts(np.abs(x).max())[1]) for part in self._spread]
        bulk = self._view(0.0, *self._cuts(np.abs(x).max()))
        return self._estimate(x, bulk._replace(reach=max(bulk.reach, np.abs(x - bulk.centre).max())))

    def near(self, x: Floats, target: float) -> LogDensity:
        """An estimate that is at its best at the target."""
        least, most = self._cuts(abs(target))
        h, mass = self._jumps(least, most)
        scale = abs(target) + self._sd + np.abs(h).max(initial=0) + 1e-300
        low, high = -1e6 / scale, 1e6 / scale
        for part in self._tempered:
            # Nearer its decay, the tilted tail would outgrow the grid.
            limit = part.decay - min(part.decay / 2, 2 / scale)
            low, high = (low, min(high, limit)) if part.side > 0 else (max(low, -limit), high)
        for _ in range(45):
            theta = (low + high) / 2
            low, high = (theta, high) if self._moment(1, theta, h, mass) < target else (low, theta)
        view = self._view(theta, least, most)
        return self._estimate(x, view._replace(reach=max(view.reach, 1.5 * abs(target - view.centre))))

    def _cuts(self, size: float) -> tuple[float, float]:
        """The least and the most jump that matter for totals up to this size."""
        cut = 1.5 * size + 1.2 * self._undone
        return -cut, cut

    def _jumps(self, least: float, most: float, step: float = 0.0) -> tuple[Floats, Floats]:
        """A quadrature's sizes and the expected count of each. No cell spans a multiple of the step."""
        sizes, masses = [np.empty(0)], [np.empty(0)]
        for part, edges in zip(self._spread, self._edges, strict=True):
            edges = np.clip(edges, least, most)
            grid: Any = step * np.arange(math.ceil(edges[0] / step), edges[-1] / step) if step else []
            h, weight = gauss_nodes(np.unique(np.r_[edges, grid]))
            sizes.append(h)
            masses.append(self._t * weight * np.nan_to_num(np.exp(part.log_density(h)), posinf=0))
        return np.concatenate(sizes), np.concatenate(masses)

    def _moment(self, power: int, theta: float, h: Floats, mass: Floats) -> float:
        """The tilted law's mean or variance."""
        tilted = _tilt(mass, theta * h)
        total = tilted @ h**power + self._sd**2 * (theta if power == 1 else 1)
        if self._finite and power == 1 and tilted.any():  # given that there is a jump
            total /= -math.expm1(-tilted.sum())
        for part in self._tempered:
            total += self._t * part._replace(decay=part.decay - part.side * theta).moment(power)
        return float(total)

    def _view(self, theta: float, least: float, most: float) -> _Window:
        h, mass = self._jumps(least, most)
        tilted = _tilt(mass, theta * h)
        felt = h[tilted > 1e-17 * min(tilted.sum(), 1)]
        tails = [32 / (part.decay - part.side * theta) for part in self._tempered]
        reach = 10 * math.sqrt(self._moment(2, theta, h, mass)) + max([np.abs(felt).max(initial=0), *tails])
        return _Window(self._moment(1, theta, h, mass), reach or 1.0, theta, least, most)

    def _estimate(self, x: Floats, view: _Window) -> LogDensity:
        """Two grids, which differ in both span and spacing, check each other."""
        valid = np.abs(x - view.centre) <= view.reach
        valid &= np.abs(x) + self._undone <= view.most
        # Jumps beyond the grid are too rare under the tilt to count.
        view = view._replace(least=max(view.least, -2 * view.reach), most=min(view.most, 2 * view.reach))
        fine, scale, noise = self._invert(x, view, 4 * view.reach / _CELLS, _CELLS)
        coarse, other_scale, _ = self._invert(x, view, 6 * view.reach / _CELLS, _CELLS // 2)
        error = np.abs(fine - coarse * math.exp(min(other_scale - scale, 50))) + noise
        untilt = scale - view.theta * x
        density = np.log(np.maximum(fine, noise)) + untilt
        error = np.where(valid, np.log(error) + untilt, np.inf)
        impossible = np.zeros(len(x), bool)
        if not self._sd:
            impossible |= (self._least >= 0) & (x <= 2 * self._least)
            impossible |= (self._most <= 0) & (x >= 2 * self._most)
        if self._finite and len(self._spread) == 1 and (self._least > 0 or self._most < 0):
            near, far = sorted(np.abs([self._least, self._most]))
            impossible |= np.floor(np.abs(x) / near) < np.maximum(np.abs(x) / far, 2)
        density[impossible] = error[impossible] = -np.inf
        if self._finite:  # a single jump keeps its density's corners, so it is added exactly
            for part in self._spread:
                density = np.logaddexp(density, math.log(self._t) - self._count + part.log_density(x))
        return LogDensity(density, error)

    def _invert(self, x: Floats, view: _Window, step: float, cells: int) -> tuple[Floats, float, float]:
        """The tilted density at x, the log of the factor taken out of it, and its rounding error."""
        h, mass = self._jumps(view.least, view.most, step)
        mass, cell = _tilt(mass, view.theta * h), np.floor(h / step).astype(int)
        share = h / step - cell
        lattice = np.bincount(cell % cells, mass * (1 - share), cells)
        lattice = lattice + np.bincount((cell + 1) % cells, mass * share, cells)
        turns = np.fft.rfftfreq(cells)
        jumps = np.fft.rfft(lattice) / np.sinc(turns) ** 2  # undoes the sharing between neighbours
        z = view.theta - 2j * math.pi * turns / step
        exponent: Any = jumps + (self._sd * z) ** 2 / 2
        for part in self._tempered:
            exponent = exponent + self._t * (z * part.moment(1) + part.curved(-z * part.side / part.decay))
        scale = float(exponent[0].real)
        transform = np.exp(exponent - scale)
        if self._finite and scale > 1:
            transform -= math.exp(-scale) * (1 + jumps)
        elif self._finite:
            transform = (np.expm1(jumps) - jumps) * math.exp(-scale)
        start = view.centre - step * cells / 2
        window = np.exp(-36 * (2 * turns) ** 8 + 2j * math.pi * turns * start / step)
        tilted = np.fft.irfft(transform * window, cells) / step
        noise = _NOISE * (1 + abs(scale)) * np.abs(tilted).max() + 1e-300
        return np.interp(x, start + step * np.arange(cells), tilted), scale - self._count, noise


def _reaching(part: Spread, size: float) -> Floats:
    """The part's edges, carried on into its tails: the likeliest way to a huge total may be one huge jump."""
    edges, middle = part.edges(), float(part.law.ppf(0.5))
    for end in edges[0], edges[-1]:
        if (ratio := (size + abs(middle)) / abs(end - middle)) > 1:
            edges = np.r_[edges, middle + (end - middle) * np.geomspace(1, ratio, 100)]
    return np.unique(np.clip(edges, *part.law.support()))


def _tilt(mass: Floats, exponent: Floats) -> Floats:
    return mass * np.exp(np.minimum(exponent, 300))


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
        return np.where(
            np.abs(self.points[at] - x) <= self.slack, self.log_chances[at] + self.log_still, -np.inf
        )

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
        if closed := _closed_form(self.process, self.t):
            return logsumexp(closed(rest.ravel()).reshape(rest.shape) + self.log_chances, axis=1)
        inversion, tried = Inversion(self.process.sigma, self.parts, self.t), np.zeros(len(x), bool)
        best = inversion.everywhere(rest.ravel())
        for views in range(_MOST_VIEWS + 1):
            terms, errors = (a.reshape(rest.shape) + self.log_chances for a in best)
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
            better = closer.error < best.error
            tried[row] = not better.reshape(rest.shape)[row, column]
            best = LogDensity(*(np.where(better, new, old) for new, old in zip(closer, best, strict=True)))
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
        counted = [
            (size, _poisson(rate * self.t, far / abs(size))) for size, rate in atoms(self.process).items()
        ]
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


def _closed_form(process: Process, t: float) -> Callable[[Floats], Floats] | None:
    """The log density of the part that has one, where there is a formula."""
    parts, variance = densities(process), process.sigma**2 * t
    if not parts:
        return lambda x: log_normal(x, variance)
    if not variance and is_variance_gamma(parts):
        return lambda x: log_variance_gamma(parts, t, x)
    part = parts[0]
    if len(parts) > 1 or isinstance(part, Shaped):
        return None
    if isinstance(part, Tempered):
        if variance or part.stability not in (0, 0.5):
            return None
        form = _log_inverse_gaussian if part.stability else _log_gamma
        return lambda x: form(part.side * x, part.intensity * t, part.decay)
    name, mean = part.law.dist.name, float(part.law.mean())
    if name == "norm":
        each = float(part.law.var())
        return lambda x: _over_counts(
            part, t, x, lambda n: log_normal(x - n * mean, variance + n * each), not variance
        )
    if name in ("expon", "gamma", "erlang") and not variance:
        least = float(part.law.support()[0])
        decay = (mean - least) / float(part.law.var())
        return lambda x: _over_counts(
            part, t, x, lambda n: _log_gamma(x - n * least, n * (mean - least) * decay, decay), True
        )
    return None


def _over_counts(
    part: Spread, t: float, x: Floats, given: Callable[[int], Floats], skip_none: bool
) -> Floats:
    """A Poisson mixture of the densities `given` each count of jumps."""
    mean = part.rate * t
    typical = math.hypot(part.law.mean(), math.sqrt(part.law.var()))
    far = 2 * np.abs(x - mean * part.law.mean()).max() / typical
    total = np.full(len(x), -np.inf)
    for n, chance in zip(*_poisson(mean, min(far, 1e5)), strict=True):
        if n or not skip_none:
            total = np.logaddexp(total, chance + given(int(n)))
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
