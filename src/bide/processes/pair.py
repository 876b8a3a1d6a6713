"""From a good and a bad process to the `Evidence` that tells them apart.

Their log-likelihood ratio L = ln(dP1/dP0) is itself a Lévy process, and its law is all that learning depends
on. Under the bad type, E0[exp(u L(t))] = exp(t psi(u)), with

    psi(u) = -u(1-u) s^2/2 + Int (nu1^u nu0^(1-u) - u nu1 - (1-u) nu0).
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide._jit import kernel
from bide.processes.jumps import LEAST_CELL, Atom, Endless, Shaped, Spread, Tempered, gauss_nodes, mean_error
from bide.processes.laws import Process

Densities = list[Spread | Endless]

_CONCLUSIVE = 60.0  # a jump that moves the log-odds by more settles the matter


class Period(NamedTuple):
    """What one period's total adds to L, once in each `length` of time.

    In `outcomes`, the rates are chances: L moves by j with chance nu0 under the bad type and nu0 exp(j) under
    the good one, by an infinite step with chance `only_good` or `only_bad`, and otherwise not at all.
    """

    length: float
    outcomes: "Evidence"


@dataclass(frozen=True, eq=False)
class Evidence:
    """What watching the process teaches.

    Attributes:
        s2: The squared signal-to-noise ratio of the Brownian part.
        j: What each kind of jump adds to L. Sizes with a density are a quadrature's points.
        nu0: Each kind's rate under the bad type. Under the good one it is nu0 exp(j).
        only_good: With `only_bad`, the rate of jumps that the other type never makes.
        trials: The good and bad chances of each Bernoulli trial.
        tempered: Pairs of a good and a bad part that have a closed form, and so are not among the `j`.
        instant: Why the type shows at once, if it does.
        dense: Whether there are infinitely many jumps.
        period: What a total teaches at each review, independently of all the above.
    """

    s2: float = 0.0
    j: Floats = field(default_factory=lambda: np.empty(0))
    nu0: Floats = field(default_factory=lambda: np.empty(0))
    only_good: float = 0.0
    only_bad: float = 0.0
    trials: tuple[tuple[float, float], ...] = ()
    tempered: tuple[tuple[Tempered, Tempered], ...] = ()
    instant: str = ""
    dense: bool = False
    period: Period | None = None

    @property
    def kinds(self) -> int:
        """How many moves are listed, which sets the work in psi."""
        return len(self.j) + (self.period.outcomes.kinds if self.period else 0)

    @property
    def good_news(self) -> bool:
        """Whether any jump raises the belief."""
        return bool(self.only_good or (self.j > 0).any() or any(a.decay < b.decay for a, b in self.tempered))

    @property
    def bad_news(self) -> bool:
        return bool(self.only_bad or (self.j < 0).any() or any(a.decay > b.decay for a, b in self.tempered))

    @property
    def silent(self) -> bool:
        """Whether nothing is ever learnt."""
        return not (self.instant or self.s2 or self.trials or self.period or self.good_news or self.bad_news)

    @property
    def conclusive(self) -> bool:
        """Whether the first look shows the type."""
        return bool(self.instant) or any({*pair} == {0, 1} for pair in self.trials)

    @property
    def only_trials(self) -> bool:
        return len(self.trials) == 1 and replace(self, trials=()).silent

    @property
    def rate_gap(self) -> float:
        """The good type's total rate of the listed jumps, less the bad type's."""
        return float(self.nu0 @ np.expm1(self.j)) + self.only_good - self.only_bad

    def swapped(self) -> "Evidence":
        """With the types' roles exchanged."""
        return replace(
            self,
            j=-self.j,
            nu0=self.nu0 * np.exp(self.j),
            only_good=self.only_bad,
            only_bad=self.only_good,
            trials=tuple(pair[::-1] for pair in self.trials),
            tempered=tuple(pair[::-1] for pair in self.tempered),
            period=self.period and self.period._replace(outcomes=self.period.outcomes.swapped()),
        )

    def folded(self, least: float) -> "Evidence":
        """With jumps of L smaller than `least` taken as Brownian noise of the same variance."""
        small = np.abs(self.j) < least
        s2 = self.s2 + float(self.nu0[small] @ (2 * np.expm1(self.j[small] / 2)) ** 2)
        return replace(self, s2=s2, j=self.j[~small], nu0=self.nu0[~small])

    def psi(self, u: Any) -> Any:
        """At real u, to full precision however alike the types are. Infinite outside its domain."""
        u = np.asarray(u, dtype=float)
        with np.errstate(all="ignore"):
            total = self.psi_unlisted(u)
            if len(self.j):
                listed = _bend(np.multiply.outer(u, self.j)) - np.multiply.outer(u, _bend(self.j))
                total = total + listed @ self.nu0
            for length, outcomes in self._periods:
                total = total + np.log1p(outcomes.psi(u)) / length
            return np.where(np.isnan(total), np.inf, total)[()]

    def psi_unlisted(self, u: Any) -> Any:
        """The terms of psi other than the listed jumps and the trials, at real or complex u."""
        total = (u - 1) * (u * (self.s2 / 2) + self.only_bad) - u * self.only_good
        for good, bad in self.tempered:
            x = (good.decay - bad.decay) / bad.decay
            total = total + bad.curved(u * x) - u * bad.curved(x)
        return total

    def psi_line(self, first: float, spacing: float, count: int) -> Any:
        """psi(1/2 + iy) at evenly spaced y."""
        y = first + spacing * np.arange(count)
        total = self.psi_unlisted(0.5 + 1j * y)
        if len(self.j):
            m = self.nu0 * np.exp(self.j / 2)
            total += _waves(self.j, m, first, spacing, count)
            total.real -= m @ (2 * np.sinh(self.j / 4) ** 2)
            total.imag -= y * (2 * m @ np.sinh(self.j / 2))
        for length, outcomes in self._periods:
            total += _log1p(outcomes.psi_line(first, spacing, count)) / length
        return total

    @cached_property
    def _periods(self) -> list[Period]:
        """The `period`, and each trial as a period with two outcomes."""
        return [Period(1.0, _trial(*pair)) for pair in self.trials] + ([self.period] if self.period else [])


def _trial(good: float, bad: float) -> Evidence:
    p1, p0, gap = np.array([[good, 1 - good], [bad, 1 - bad], [good - bad, bad - good]])
    both = (p1 > 0) & (p0 > 0)
    j = np.log1p(gap[both] / p0[both])
    return Evidence(j=j, nu0=p0[both], only_good=p1[~both].sum(), only_bad=p0[~both].sum())


def _bend(z: Any) -> Any:
    """exp(z) - 1 - z."""
    z = np.asarray(z)
    series = z * z / 2 * (1 + z / 3 * (1 + z / 4 * (1 + z / 5 * (1 + z / 6 * (1 + z / 7)))))
    return np.where(np.abs(z) < 0.01, series, np.expm1(z) - z)


def _log1p(z: Any) -> Any:
    """NumPy's loses the digits of a small complex number."""
    modulus = 0.5 * np.log1p(np.maximum(z.real * (2 + z.real) + z.imag**2, 1e-16 - 1))
    return modulus + 1j * np.arctan2(z.imag, 1 + z.real)


def _waves(j: Floats, m: Floats, first: float, spacing: float, count: int) -> Any:
    """Sum m (exp(iyj) - 1) at evenly spaced y.

    Each y is the start of a block plus a step within it, so the sums are a product of two small tables.
    """
    size = math.isqrt(count - 1) + 1
    steps = _turns(j, 0.0, spacing, size)
    starts = _turns(j, first, spacing * size, math.ceil(count / size))
    starts *= m
    at_starts = starts.sum(axis=1, keepdims=True)
    starts += m
    real, imag = np.zeros((2, len(starts), size))
    _add_product(starts, steps.real.T.copy(), steps.imag.T.copy(), real, imag)
    return (real + 1j * imag + at_starts).ravel()[:count]


@kernel.without_allocation
def _add_product(left: Any, c: Floats, s: Floats, real: Floats, imag: Floats) -> None:
    """left @ (c + is). BLAS would share so small a product among threads, which stall on a busy machine."""
    last = len(c) - 1
    for k in range(0, len(c), 2):  # two terms at a time halves the writes
        n = min(k + 1, last)
        for row in range(len(left)):
            a, b = left[row, k], left[row, n] * (n - k)
            for i in range(c.shape[1]):
                real[row, i] += a.real * c[k, i] - a.imag * s[k, i] + (b.real * c[n, i] - b.imag * s[n, i])
                imag[row, i] += a.real * s[k, i] + a.imag * c[k, i] + (b.real * s[n, i] + b.imag * c[n, i])


def _turns(j: Floats, first: float, spacing: float, count: int) -> Any:
    """exp(iyj) - 1, a row for each y. Turning the rows so far doubles them, and loses no digits."""
    table = np.empty((count, len(j)), complex)
    table[0] = np.expm1(1j * first * j) if first else 0
    turn, done = np.expm1(1j * spacing * j), 1
    while done < count:
        new = table[done : 2 * done]
        np.multiply(table[: len(new)], 1 + turn, out=new)
        new += turn
        turn, done = turn * (2 + turn), 2 * done
    return table


def evidence_of(good: Process, bad: Process) -> Evidence:
    if len(good.trials) != len(bad.trials):
        raise ModelError("Both types need the same number of Bernoulli trials. Use Bernoulli(0) for none.")
    trials = tuple((p1, p0) for p1, p0 in zip(good.trials, bad.trials, strict=True) if p1 != p0)
    if why := shows_at_once(good, bad):
        return Evidence(instant=why)
    s2 = (drift_gap(good, bad) / good.sigma) ** 2 if good.sigma else 0.0
    if not good.jumps and not bad.jumps:
        return Evidence(s2, trials=trials)
    rates1, rates0 = atoms(good), atoms(bad)
    nu1, nu0 = (np.array([rates.get(size, 0.0) for size in rates1 | rates0]) for rates in (rates1, rates0))
    with np.errstate(divide="ignore"):
        j = np.log1p((nu1 - nu0) / nu0)
    evidence, parts = with_kinds(Evidence(s2, trials=trials), j, nu1, nu0), (densities(good), densities(bad))
    # Tempered parts have a closed form, if they are all there is and each type has at most one on a side.
    ours, theirs = ({part.side: part for part in x if isinstance(part, Tempered)} for x in parts)
    if not len(ours) == len(theirs) == len(parts[0]) == len(parts[1]):
        return _with_densities(evidence, *parts)
    closed = tuple((ours[k], theirs[k]) for k in sorted(ours) if ours[k].decay != theirs[k].decay)
    return replace(evidence, tempered=closed, dense=bool(closed))


def all_listed(evidence: Evidence) -> Evidence:
    """With the tempered parts among the listed jumps."""
    for good, bad in evidence.tempered:
        evidence = _with_densities(evidence, [good], [bad])
    return replace(evidence, tempered=())


def atoms(process: Process) -> dict[float, float]:
    """The rate of each size. Sizes that differ by rounding error are one."""
    rates: dict[float, float] = defaultdict(float)
    for part in process.jumps:
        if isinstance(part, Atom) and part.rate and part.size:
            rates[float(f"{part.size:.13g}")] += part.rate
    return dict(rates)


def densities(process: Process) -> Densities:
    return [part for part in process.jumps if not isinstance(part, Atom) and part[0]]


def log_density(parts: Densities, h: Floats) -> Floats:
    return np.logaddexp.reduce([np.full(len(h), -np.inf), *(part.log_density(h) for part in parts)])


def drift_gap(good: Process, bad: Process) -> float:
    """Between jumps. A gap that is rounding error, as from two triplets, is none."""
    gap = good.drift - bad.drift
    error = sum(mean_error(part) for part in good.jumps + bad.jumps if gap and not good.sigma)
    return gap if abs(gap) > 1e-14 * abs(good.drift) + error else 0.0


def shows_at_once(good: Process, bad: Process) -> str:
    """Why any stretch of the path, however short, gives the type away; or "" if it does not."""
    if not math.isclose(good.sigma, bad.sigma, rel_tol=1e-12):
        return "the types' volatilities differ"
    for side in (1, -1):
        differing, present = small_jump_gap(good, bad, side)
        if 2 * differing >= present >= 0:  # the Hellinger distance between the Lévy measures is infinite
            return "the types make their smallest jumps at different rates"
    return "the drifts differ and no noise hides that" if not good.sigma and drift_gap(good, bad) else ""


def small_jump_gap(good: Process, bad: Process, side: int) -> tuple[float, float]:
    """The highest stability at which the types' intensities differ, and the highest present; -1 for none."""
    totals: dict[float, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for which, process in enumerate((good, bad)):
        for part in process.jumps:
            if isinstance(part, Endless) and part.side == side:
                totals[part.stability][which] += part.intensity
    differing = [a for a, (ours, theirs) in totals.items() if not math.isclose(ours, theirs, rel_tol=1e-12)]
    if totals and any(isinstance(part, Shaped) for part in good.jumps + bad.jumps):
        # A function may hold milder powers too. They show in how fast the densities' ratio nears 1.
        parts = [part for part in good.jumps + bad.jumps if isinstance(part, Endless) and part.side == side]
        h = side * min(np.abs(part.edges()).min() for part in parts) * np.array([1e-4, 1e-2])
        near, far = np.abs(log_density(densities(good), h) - log_density(densities(bad), h))
        if 1e-10 < near < math.inf and far and (order := math.log(far / near, 100)) < 0.99:
            differing.append(round(max(totals) - max(order, 0), 2))
    return max(differing, default=-1), max(totals, default=-1)


def _with_densities(evidence: Evidence, parts1: Densities, parts0: Densities) -> Evidence:
    edges = np.unique(np.concatenate([part.edges() for part in parts1 + parts0]))
    dense = [part for part in parts1 + parts0 if isinstance(part, Endless)]
    spread = [part for part in parts1 + parts0 if isinstance(part, Spread)]
    for _ in range(12):
        h, weight = gauss_nodes(edges)
        # Halve the cells in which a density has a corner or a gap, unless points would round onto an edge.
        middles, wide = (edges[1:] + edges[:-1]) / 2, np.diff(edges) > LEAST_CELL * np.abs(edges[1:])
        fine, fine_weight = gauss_nodes(np.sort(np.r_[edges, middles]))
        errors = sum(np.abs(_masses(x, h, weight, 8) - _masses(x, fine, fine_weight, 16)) for x in spread)
        if not np.any(rough := (errors > 1e-9) & wide):
            break
        edges = np.sort(np.r_[edges, middles[rough]])
    for part in spread:
        if not abs(part.law.pdf(h) @ weight - 1) < 1e-6:
            raise ModelError(
                f"The density of {part.law.dist.name} is too rough to integrate. Use a table of sizes."
            )
    s2 = evidence.s2
    for side in {part.side for part in dense}:
        # Jumps below the last cut add up to Brownian noise.
        same = [part for part in dense if part.side == side]
        cut = np.array([side * min(np.abs(part.edges()).min() for part in same)])
        weight = np.where((h * side > 0) & (np.abs(h) < abs(cut[0])), 0.0, weight)
        log1, log0 = log_density(parts1, cut)[0], log_density(parts0, cut)[0]
        s2 += (log1 - log0) ** 2 * math.exp(log0) * abs(cut[0]) / (2 - max(part.stability for part in same))
    log1, log0 = log_density(parts1, h), log_density(parts0, h)
    nu1, nu0 = np.exp(log1) * weight, np.exp(log0) * weight
    some, evidence = nu1 + nu0 > 0, replace(evidence, s2=s2, dense=bool(dense))
    return with_kinds(evidence, log1[some] - log0[some], nu1[some], nu0[some])


def _masses(part: Spread, h: Floats, weight: Floats, points: int) -> Floats:
    """The chance of each cell, by a rule with so many points in it."""
    return (part.law.pdf(h) * weight).reshape(-1, points).sum(1)


def with_kinds(evidence: Evidence, j: Floats, nu1: Floats, nu0: Floats) -> Evidence:
    """With more kinds of jump. Those that teach the same are one kind."""
    only_good = evidence.only_good + float(nu1[j > _CONCLUSIVE].sum())
    only_bad = evidence.only_bad + float(nu0[j < -_CONCLUSIVE].sum())
    telling = (np.abs(j) <= _CONCLUSIVE) & (np.abs(j) > 1e-14)
    j, nu0 = np.concatenate([evidence.j, j[telling]]), np.concatenate([evidence.nu0, nu0[telling]])
    if len(j) > 1:
        j, nu0 = j[order := np.argsort(j)], nu0[order]
        first = np.flatnonzero(np.r_[True, np.diff(j) > 1e-11 * np.abs(j[1:])])
        j, nu0 = j[first], np.add.reduceat(nu0, first)
    return replace(evidence, j=j, nu0=nu0, only_good=only_good, only_bad=only_bad)
