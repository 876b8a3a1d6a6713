"""kappa = E0[exp(I)], where I is the least that the log-likelihood ratio falls to before an Exp(r) time.

It fixes the cut-off for any pair of types, by Wiener-Hopf factorisation. With u = 1/2 + iy,

    ln kappa = -(1/pi) Int_0^inf Re g(u) / (1/4 + y^2) dy,

where g = ln(1 - psi/r), or ln((1 - delta exp(D psi))/(1 - delta)) with a review every D.

Counts put L on a lattice, which makes that integral oscillate for ever. So where the evidence is in one or
two counts, kappa comes from the series Sum delta^n (1 - TV(nD))/n, which settles far sooner. 1 - TV(t) is
how much the types' laws overlap after a time t.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bide._checks import Floats
from bide._errors import ModelError
from bide._jit import kernel, step
from bide.processes.pair import Evidence

_MOST_TRIALS = 200_000_000
_MOST_REVIEWS = 500_000
_MOST_CHANCES = 1e8  # of two counts, over all reviews: beyond it the integral is no slower
_LEFT_OUT = 2e-10  # of two counts: terms and chances that weigh less are not added up

_WANTED, _TOLERATED = 2e-9, 1e-6  # errors in ln kappa
_MOST_POINTS = 1 << 22
_BELL_CENTRE, _BELL_WIDTH = 0.55, 0.095  # as shares of the points, so that the bell is nil at both ends
_BLOCK = 1 << 14  # points that are worked on together, few enough to stay in the cache


class _Count(NamedTuple):
    """A count N that adds drift t + step N to L, under the law midway between the types', sqrt(P1 P0).

    N + 1 is (rate t - odds N)/(N + 1) times as likely as N. For a Poisson count, `odds` is 0.
    """

    drift: float
    step: float
    rate: float
    odds: float

    def sd(self, t: float) -> float:
        return math.sqrt(self.rate * t) / (1 + self.odds)


def overlap_series(evidence: Evidence, r: float, D: float) -> float | None:
    """None unless the evidence is of that kind, and the sum takes few enough terms."""
    if evidence.only_trials:
        return _of_trials(evidence, r, D)
    if not replace(evidence, j=evidence.j[:0], trials=()).silent:
        return None
    counts = len(evidence.j) + len(evidence.trials)
    return _of_jumps(evidence, r, D) if counts == 1 else _of_two(evidence, r, D) if counts == 2 else None


def _of_trials(evidence: Evidence, r: float, D: float) -> float | None:
    p0, p1 = sorted(evidence.trials[0])
    if p0 == 0 or p1 == 1:  # one outcome is conclusive, so the laws overlap on one sequence
        return -math.log(-math.expm1(D * (math.log(1 - p1 + p0) - r)))
    hellinger = ((p1**0.5 - p0**0.5) ** 2 + ((1 - p1) ** 0.5 - (1 - p0) ** 0.5) ** 2) / 2
    reviews = math.ceil(32 / (D * (r + hellinger)))
    return _binomial_overlaps(p1, p0, r, int(D), reviews) if reviews * D <= _MOST_TRIALS else None


def _of_jumps(evidence: Evidence, r: float, D: float) -> float | None:
    from scipy.special import pdtr, pdtrc

    low, high = sorted((evidence.nu0[0], evidence.nu0[0] * math.exp(evidence.j[0])))
    if (reviews := math.ceil(32 / (D * (r - evidence.psi(0.5))))) > _MOST_REVIEWS:
        return None
    n = np.arange(1.0, reviews + 1)
    k = np.floor(n * D * evidence.rate_gap / evidence.j[0])
    return float((pdtr(k, high * D * n) + pdtrc(k, low * D * n)) @ (np.exp(-r * D * n) / n))


def _of_two(evidence: Evidence, r: float, D: float) -> float | None:
    counts = [
        _Count(-nu0 * math.expm1(j), j, nu0 * math.exp(j / 2), 0.0)
        for j, nu0 in zip(evidence.j.tolist(), evidence.nu0.tolist(), strict=True)
    ]
    for p1, p0 in evidence.trials:
        if min(p1, p0, 1 - p1, 1 - p0) < 1e-12:  # as good as conclusive, which is no step on a lattice
            return None
        win, loss = math.log1p((p1 - p0) / p0), math.log1p((p0 - p1) / (1 - p0))
        odds = math.sqrt(p1 * p0 / ((1 - p1) * (1 - p0)))
        counts.append(_Count(loss, win - loss, odds, odds))
    fading = float(D * (r - evidence.psi(0.5)))
    reviews = int(-math.log(2 * _LEFT_OUT) / fading)
    sd = sum(count.sd(reviews * D) for count in counts)
    if reviews * (5 * sd + 20) > _MOST_CHANCES:
        return None
    return _paired_overlaps(counts[0], counts[1], float(D), fading, reviews, np.empty((3, int(16 * sd) + 64)))


@kernel.without_allocation
def _paired_overlaps(x: _Count, y: _Count, D: float, fading: float, reviews: int, room: Floats) -> float:
    """The overlap at a time t is exp(t psi(1/2)) times the midway law's mean of exp(-|L|/2).

    With L = u - v, that is exp(-u/2) exp(v/2) where v is below u and the inverse where it is above. So
    running sums over y's count, from each end, leave one pass over x's.
    """
    p, below, above = room[0], room[1], room[2]
    sign = -math.copysign(1.0, y.step)  # of L, which is free, so that v rises with the count
    du, dv = sign * x.step, abs(y.step)
    total = 0.0
    for n in range(1, reviews + 1):
        t, weight = n * D, math.exp(-fading * n)
        least = _LEFT_OUT / weight
        first, size, mass = _chances(y, t, least, p)
        v = -sign * (y.drift * t + y.step * first)
        rising, falling, growth = math.exp(v / 2), math.exp(-(v + dv * (size - 1)) / 2), math.exp(dv / 2)
        low = high = below[0] = above[size] = 0.0
        for k in range(size):
            low += p[k] * rising
            high += p[size - 1 - k] * falling
            below[k + 1], above[size - 1 - k] = low, high
            rising, falling = rising * growth, falling * growth
        first, count, other_mass = _chances(x, t, least, p)
        u = sign * (x.drift * t + x.step * first)
        up, down, growth, decay = math.exp(u / 2), math.exp(-u / 2), math.exp(du / 2), math.exp(-du / 2)
        start, slope, mean = (u - v) / dv + 1, du / dv, 0.0
        for k in range(count):
            passed = int(min(max(start + slope * k, 0.0), size))
            mean += p[k] * (down * below[passed] + up * above[passed])
            up, down = up * growth, down * decay
        total += weight * mean / (mass * other_mass * n)
        if weight / n < 2 * _LEFT_OUT * fading:  # the later terms come to less than weight / (n fading)
            break
    return total


@step
def _chances(count: _Count, t: float, least: float, out: Floats) -> tuple[int, int, float]:
    """The chances down to `least` of the likeliest, as shares of it: the first count, how many, their sum."""
    rate, odds = count.rate * t, count.odds
    mode = first = int((rate + odds) / (1 + odds))
    size, chance, mass = 0, 1.0, 0.0
    while chance >= least and size <= mode:
        first = mode - size
        out[size] = chance
        mass += chance
        size += 1
        chance *= first / (rate - odds * (first - 1))
    for k in range(size // 2):
        out[k], out[size - 1 - k] = out[size - 1 - k], out[k]
    chance = (rate - odds * mode) / (mode + 1)
    while chance >= least and size < len(out) - 1:
        out[size] = chance
        mass += chance
        chance *= (rate - odds * (first + size)) / (first + size + 1)
        size += 1
    return first, size, mass


@kernel.without_allocation
def _binomial_overlaps(p1: float, p0: float, r: float, every: int, reviews: int) -> float:
    """Carries P1(count <= k) + P0(count > k) from trial to trial, at the k where the likelihoods cross."""
    slope = math.log1p((p1 - p0) / (1 - p1))
    slope /= slope + math.log1p((p1 - p0) / p0)
    n = k = total = 0.0
    overlap = at1 = at0 = weight = 1.0
    delta = math.exp(-r * every)
    for review in range(1, reviews + 1):
        for _ in range(every):
            overlap, n = overlap + p0 * at0 - p1 * at1, n + 1
            # The two types' chances of exactly k in n trials follow from those for n - 1.
            if k + 1 <= n * slope:
                k += 1
                at1, at0 = at1 * (p1 * n / k), at0 * (p0 * n / k)
                overlap = overlap + at1 - at0
            else:
                at1, at0 = at1 * ((1 - p1) * n / (n - k)), at0 * ((1 - p0) * n / (n - k))
        weight *= delta
        total += weight * overlap / review
    return total


class Kappa(NamedTuple):
    value: float
    method: str


def solve_kappa(evidence: Evidence, r: float, D: float) -> Kappa:
    if evidence.silent:
        return Kappa(1.0, "nothing is learnt")
    if evidence.conclusive:
        return Kappa(-math.expm1(-r * D), "the type shows at once")
    if not D and not (evidence.good_news and evidence.bad_news):
        a = alpha_root(evidence.swapped() if evidence.bad_news else evidence, r)
        return Kappa(a / (1 + a), "root of equation 6.1" + ", types swapped" * evidence.bad_news)
    if D and (overlap := overlap_series(evidence, r, D)) is not None:
        return Kappa(min(-math.expm1(-r * D) * math.exp(overlap), 1.0), "total variation series")
    return Kappa(min(math.exp(-_integral(evidence, r, D)), 1.0), "Wiener-Hopf integral")


def alpha_root(evidence: Evidence, r: float) -> float:
    """The alpha above 0 with psi(-alpha) = r, when every jump is good news."""
    if not len(evidence.j) and not evidence.tempered:
        return quadratic_root(evidence.s2 / 2, evidence.s2 / 2 + evidence.only_good, r)
    # On log scales the function is close to a line of slope 1 to 2, so the secant method suits it.
    a, b = 0.0, 1.0
    fa, fb = (math.log(evidence.psi(-math.exp(x)) / r) for x in (a, b))
    for _ in range(100):
        slope = (fb - fa) / (b - a)
        a, fa, b = b, fb, b - fb / min(max(slope, 1.0), 2.0)
        if abs(b - a) < 1e-13:
            return math.exp(b)
        fb = math.log(evidence.psi(-math.exp(b)) / r)
    raise ModelError(f"The root of equation 6.1 was not found at discount={r:g}.")


def quadratic_root(a: float, b: float, c: float) -> float:
    """The x above 0 with a x^2 + b x = c; infinite if there is none."""
    root = math.hypot(b, 2 * math.sqrt(a * c))
    return 2 * c / (root + b) if b > 0 else (root - b) / (2 * a) if a else math.inf


def strip(evidence: Evidence, r: float) -> float:
    """About how far from Re u = 1/2 the function g stays analytic. Tilted laws decay at this rate."""
    for reach in 0.5 * 1.5 ** np.arange(1, 71).reshape(-1, 5):  # a few at a time, since it is seldom far
        within = (evidence.psi([0.5 - reach, 0.5 + reach]) < r).all(axis=0)
        if not within.all():
            break
    return float(reach[np.argmin(np.r_[within[:-1], False])] / 1.5)


def g_of(psi: Any, r: float, D: float) -> Any:
    return np.log(np.expm1(D * (psi - r)) / math.expm1(-r * D)) if D else np.log(1 - psi / r)


def _real_g(psi: Any, r: float, D: float) -> Any:
    """Re g, from moduli alone: complex logarithms take ten times as long."""
    if not D:
        return np.log(np.abs(r - psi) / r)
    gap = np.expm1(D * (psi.real - r))
    return np.log((gap**2 + 4 * (1 + gap) * np.sin(D / 2 * psi.imag) ** 2) / math.expm1(-r * D) ** 2) / 2


def psi_quiet(evidence: Evidence, u: Any) -> Any:
    """psi over paths that make none of the listed jumps."""
    return evidence.psi_unlisted(u) - evidence.nu0.sum() - u * (evidence.nu0 @ np.expm1(evidence.j))


def _integral(evidence: Evidence, r: float, D: float) -> float:
    """The part without listed jumps is smooth, and is integrated apart from the rest, which oscillates."""
    if D and not (evidence.good_news or evidence.bad_news or evidence.trials or evidence.period):
        return _smooth_part(lambda u: g_of(evidence.psi_unlisted(u).real, r, D))
    if evidence.dense and len(evidence.j) > 100:
        evidence = evidence.folded(1e-4 / strip(evidence, r))

    def quiet(u: Any) -> Any:
        return 0.0 if D else _real_g(psi_quiet(evidence, u), r, D)

    smooth = 0.0 if D else _smooth_part(quiet)
    if not D and not len(evidence.j):
        return smooth
    ends = np.array([0.0, 1.0])
    poles = float(np.mean(g_of(evidence.psi(ends), r, D) - quiet(ends)))
    h = strip(evidence, r) / 3.5

    def block(first: int, count: int) -> Any:
        y = (np.arange(first, first + count) + 0.5) * h
        return _real_g(evidence.psi_line(y[0], h, count), r, D) - quiet(0.5 + 1j * y) - poles

    # The points double until the last three estimates agree.
    rest = block(0, 1024)
    estimates = [_windowed(rest[:count], h) for count in (256, 512, 1024)]
    while True:
        error = max(abs(estimates[-1] - estimates[-2]), abs(estimates[-2] - estimates[-3]) / 16)
        spent = len(rest) * max(evidence.kinds / 200, 1) >= _MOST_POINTS
        # A quadrature's points are themselves good to about 1e-7.
        if error < (50 if evidence.kinds > 100 else 1) * _WANTED or (spent and error < _TOLERATED):
            return smooth + poles + estimates[-1]
        if spent:
            raise ModelError(
                f"kappa settles only to {error:.0e} for these types. They are so alike, or "
                "reviewed so often, that Brownian types with the same means and variance will do."
            )
        count = min(len(rest), _BLOCK)
        rest = np.concatenate([rest, *(block(k, count) for k in range(len(rest), 2 * len(rest), count))])
        estimates.append(_windowed(rest, h))


def _smooth_part(g: Any) -> float:
    """The trapezoid rule in t, with y = sinh(t)/2."""
    t = np.arange(0.05, 45, 0.1)
    return float(g(0.5 + 0.5j * np.sinh(t)) @ (0.2 / math.pi / np.cosh(t)))


@kernel.without_allocation
def _windowed(rest: Floats, h: float) -> float:
    """The integral, with the oscillation faded smoothly into its own mean, which then goes on for ever."""
    # The fade is the running sum of a bell, exp(-z^2), in which the ratios of neighbours fall geometrically.
    dz = 1 / (_BELL_WIDTH * len(rest))
    z = dz / 2 - _BELL_CENTRE / _BELL_WIDTH
    bell, ratio, fall = math.exp(-z * z), math.exp(-dz * (2 * z + dz)), math.exp(-2 * dz * dz)
    fade = mean = whole = faded = faded_weight = 0.0
    for k in range(len(rest)):
        weight = h / (0.25 + ((k + 0.5) * h) ** 2)
        fade += bell
        mean += bell * rest[k]
        whole += weight * rest[k]
        faded += fade * weight * rest[k]
        faded_weight += fade * weight
        bell, ratio = bell * ratio, ratio * fall
    mean, end = mean / fade, len(rest) * h
    inside = whole + (mean * faded_weight - faded) / fade
    return (inside + mean * (2 * math.atan(0.5 / end) - h * h / (12 * end**3))) / math.pi
