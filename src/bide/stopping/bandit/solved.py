"""The cut-off, value and error rates of a Lévy bandit, or of a sweep of them.

Let tau be when the log-likelihood ratio first falls by x. A `Passage` has E[exp(-r tau)] under each type.
That is the chance that its infimum I, up to an Exp(r) time, is -x or less. The value of any cut-off, and
the rule's error rates, follow from these two functions of x.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, common_shape, finite, non_negative, positive, probability
from bide._errors import ModelError
from bide._jit import kernel
from bide.processes.laws import Process
from bide.processes.pair import Evidence, all_listed
from bide.processes.reviews import SEES, evidence_at_reviews
from bide.stopping.bandit.kappa import Kappa, alpha_root, g_of, psi_quiet, quadratic_root, solve_kappa, strip
from bide.stopping.bandit.odds import belief_of, log_odds_of
from bide.stopping.grids import alike

CELLS = 1 << 18
_MOST_STATES = 30_000_000


class Passage(NamedTuple):
    """`good` is E1[exp(-r tau)]. `bad_left` is 1 - E0[exp(-r tau)], which keeps its digits as r vanishes."""

    good: Any
    bad_left: Any


def passage_of(evidence: Evidence, r: float, D: float, cells: int = CELLS) -> Callable[[Floats], Passage]:
    """As a function of finite x above 0."""
    if evidence.silent:
        return lambda x: Passage(0 * x, 1 + 0 * x)
    if evidence.conclusive:
        return lambda x: Passage(0 * x, -math.expm1(-r * D) + 0 * x)
    if not D and not evidence.bad_news:
        a = alpha_root(evidence, r)
        return lambda x: Passage(np.exp(-(1 + a) * x), -np.expm1(-a * x))
    if evidence.only_trials and D == 1:
        (p1, p0), fading = evidence.trials[0], -float(evidence.psi(0.5))
        trials = 30 / (r + fading)
        if trials * (1 + 8 * math.sqrt(trials * max(p1 * (1 - p1), p0 * (1 - p0)))) < _MOST_STATES:
            exact = np.vectorize(lambda x: _push(p1, p0, r, x, math.ceil(4 * trials)), otypes=[float, float])
            return np.errstate(divide="ignore")(lambda x: Passage(*exact(x)))
    return _on_lattice(evidence, r, D, cells)


def _on_lattice(evidence: Evidence, r: float, D: float, cells: int) -> Callable[[Floats], Passage]:
    """Wiener-Hopf factorisation by FFT, of the law tilted by exp(L/2), which decays on both sides."""
    decay = strip(evidence, r)
    cells = min(cells, 1 << 16) if evidence.kinds > 100 or evidence.tempered else cells
    h = 2 * math.pi * decay / 52
    spacing, y = 52 / decay / cells, h * np.arange(cells // 2 + 1)
    u, share = 0.5 + 1j * y, y / y[-1]
    window = np.exp(-36 * share**12)  # flat at first, so that it blurs no moment
    quiet: Any
    if D:
        rest, quiet, quiet_mass = g_of(evidence.psi_line(0, h, len(y)), r, D), 1.0, 0.0
    else:
        # Between jumps, L is a Brownian motion with drift, whose factors are exponential laws.
        listed = all_listed(evidence).folded(spacing)
        rest = g_of(listed.psi_line(0, h, len(y)), r, D) - g_of(psi_quiet(listed, u), r, D)
        killing = r - psi_quiet(listed, 0.0)
        down = quadratic_root(listed.s2 / 2, listed.s2 / 2 + listed.rate_gap, killing)
        quiet, quiet_mass = 1 / (1 + u / down), math.log(killing / r * (1 + 1 / down))
    # The constant is an atom at zero, which moves neither factor. The window would smear it.
    bell = np.exp(-(((share - 0.7) / 0.07) ** 2))
    constant = rest.real @ bell / bell.sum()
    mu = np.fft.irfft((constant - rest) * window, cells)  # entry k is at x = -k spacing
    depth = spacing * np.arange(cells // 2)
    falls, rises = mu[: cells // 2].copy(), np.r_[mu[0], mu[: cells // 2 : -1]]
    kappa = solve_kappa(evidence, r, D).value
    miss = math.log(kappa) + constant + quiet_mass - (falls + rises) @ np.exp(-depth / 2) + mu[0]
    if not abs(miss) < 10 * spacing + 1e-4:
        raise ModelError(
            f"The value could not be found accurately for these types: its check misses by {miss:.0e}."
        )
    transform = np.exp(np.fft.rfft(falls, cells)) * quiet
    atom = transform.real @ bell / bell.sum()
    tilted = np.fft.irfft((transform - atom) * window, cells)
    tilted[0] += atom
    # Start a little above zero, to take in the window's blur.
    depth = spacing * np.arange(-64, cells // 2)
    good = np.roll(tilted, 64)[: len(depth)] * np.exp(-depth / 2)
    good /= good.sum()
    edges, left = depth + spacing / 2, kappa * np.cumsum(good * np.exp(depth))
    beyond = np.r_[np.cumsum(good[:0:-1])[::-1], 0.0]
    return lambda x: Passage._make(np.clip(np.interp(x, edges, y), 0, 1) for y in (beyond, left))


@kernel
def _push(p1: float, p0: float, r: float, x: float, most: int) -> tuple[float, float]:
    """Push the chance of each count of successes forward, trial by trial, and take out what crosses."""
    if p1 < p0:
        p1, p0 = 1 - p1, 1 - p0
    win, loss = min(math.log(p1 / p0), 1e9), max(math.log((1 - p1) / (1 - p0)), -1e9)
    good, bad = np.zeros(most + 2), np.zeros(most + 2)
    good[0] = bad[0] = weight = 1.0
    low, high, crossed, left, delta = 0, 0, 0.0, 0.0, math.exp(-r)
    for n in range(1, most + 1):
        alive = 0.0
        for k in range(high, low - 1, -1):
            alive += bad[k]
            good[k + 1], bad[k + 1] = good[k + 1] + p1 * good[k], bad[k + 1] + p0 * bad[k]
            good[k], bad[k] = (1 - p1) * good[k], (1 - p0) * bad[k]
        left, weight, high = left + weight * alive, weight * delta, high + 1
        while low <= high and low * win + (n - low) * loss <= 1e-12 - x:
            crossed, low = crossed + weight * good[low], low + 1
        # What the bad type hardly reaches, the good type hardly comes back from.
        while low <= high and bad[high] * weight < 1e-18:
            good[high], bad[high], high = 0.0, 0.0, high - 1
        if high < low:
            break
    return crossed, -math.expm1(-r) * left


class ErrorRates(NamedTuple):
    """The rule as a sequential test.

    Attributes:
        drops_good: The chance of ever stopping an arm that is good.
        time_to_drop_bad: The expected time until a bad one is stopped.
    """

    drops_good: Any
    time_to_drop_bad: Any


@dataclass(frozen=True, eq=False, repr=False)
class Solved:
    """The terms of a `Bandit` and its solution: all that its analyses, beliefs and simulations need."""

    good: Process
    bad: Process
    safe: Any
    discount: Any = None
    review: Any = None
    payoffs: Any = None
    _: KW_ONLY
    sees: str = "jumps"
    horizon: InitVar[Any] = None
    _passages: dict[Any, Any] = field(default_factory=dict, init=False)

    def __post_init__(self, horizon: Any) -> None:
        if (self.discount is None) == (horizon is None):
            raise ModelError(
                "Give exactly one of horizon, the time for which the decision is expected to matter, and "
                "discount, which is 1/horizon."
            )
        discount = self.discount if horizon is None else 1 / positive("horizon", horizon)
        if not isinstance(self.sees, str) or self.sees not in SEES:
            raise ModelError(f'sees must be "jumps", "totals" or "path", not {self.sees!r}.')
        if not (isinstance(self.good, Process) and isinstance(self.bad, Process)):
            raise ModelError(
                f"good and bad must be processes such as Brownian(1, 2), not {self.good!r} and {self.bad!r}."
            )
        if self.payoffs is not None and not (hasattr(self.payoffs, "__len__") and len(self.payoffs) == 2):
            raise ModelError(f"payoffs must be a pair, (good, bad), but is {self.payoffs!r}.")
        review = non_negative("review", float(bool(self.good.trials)) if self.review is None else self.review)
        if self.good.trials and np.any((review < 1) | (review % 1 != 0)):
            raise ModelError(
                f"Trials come once a unit of time, so review must be a whole number above 0, not {review}."
            )
        if self.sees == "totals" and not np.all(review):
            raise ModelError('sees="totals" needs review, the length of the period that each total covers.')
        checked = {"safe": finite("safe", self.safe), "discount": positive("discount", discount)}
        if self.payoffs is not None:
            checked["payoffs"] = tuple(finite("payoffs", payoff) for payoff in self.payoffs)
        for name, value in (checked | {"review": review}).items():
            object.__setattr__(self, name, value)
        common_shape(self.good, self.bad, self.safe, self.discount, review, *self.rates)
        check_payoffs(*self.rates, self.safe)

    @cached_property
    def rates(self) -> tuple[Any, Any]:
        """g1 and g0: what the good and the bad type pay in one unit of time."""
        return self.payoffs or (self.good.mean, self.bad.mean)

    @cached_property
    def kappa(self) -> Any:
        """The cut-off's odds over the myopic one's: 0 if the type shows at once, 1 if nothing is learnt."""
        return self._swept([solution.value for solution in self._solutions], float)

    @property
    def method(self) -> Any:
        """How kappa was found."""
        return self._swept([solution.method for solution in self._solutions], object)

    @property
    def alpha(self) -> Any:
        """The paper's alpha, kappa/(1 - kappa): the root of equation 6.1 when every jump is good news."""
        with np.errstate(divide="ignore"):
            return np.divide(self.kappa, 1 - self.kappa)

    @cached_property
    def cutoff(self) -> Any:
        """Belief in the good type at or below which stopping is best (Theorem 6.1)."""
        loss, gain = self.safe - self.rates[1], self.rates[0] - self.safe
        return self.kappa * loss / (self.kappa * loss + gain)

    @property
    def myopic_cutoff(self) -> Any:
        """The cut-off of one who ignores what there is to learn."""
        return (self.safe - self.rates[1]) / (self.rates[0] - self.rates[1])

    def strategy(self, belief: ArrayLike) -> Any:
        """The best share of time for the risky arm: 1 or 0 (equation 6.2)."""
        return 1.0 * (probability("belief", belief) > self.cutoff)

    def index(self, belief: ArrayLike) -> Any:
        """The Gittins index: the safe payoff at which this belief would be the cut-off."""
        p = probability("belief", belief)
        weight = p + self.kappa * (1 - p)
        return self.rates[1] + (self.rates[0] - self.rates[1]) * p / (weight + (weight == 0))

    def value(self, belief: ArrayLike, cutoff: ArrayLike | None = None) -> Any:
        """The expected payoff, as a steady rate, of the best rule or of stopping at another `cutoff`."""
        p, (g1, g0) = probability("belief", belief), self.rates
        good, bad_left = self._passage(p, cutoff, [r for _, r, _ in self._cells])
        worth = p * (g1 - self.safe) * (1 - good) - (1 - p) * (self.safe - g0) * bad_left
        return (self.safe + (np.maximum(worth, 0) if cutoff is None else worth))[()]

    def option_value(self, belief: ArrayLike) -> Any:
        """What being able to stop adds to never stopping."""
        p = probability("belief", belief)
        return self.value(p) - (p * self.rates[0] + (1 - p) * self.rates[1])

    def wrong_prior_cost(self, belief: ArrayLike, assumed: ArrayLike) -> Any:
        """The value lost by one who starts from the `assumed` belief when the truth is `belief`."""
        true, taken = probability("belief", belief), probability("assumed", assumed)
        with np.errstate(invalid="ignore"):
            shift = np.nan_to_num(log_odds_of(true) - log_odds_of(taken))
        return self.value(belief) - self.value(belief, belief_of(log_odds_of(self.cutoff) + shift))

    def error_rates(self, belief: ArrayLike, cutoff: ArrayLike | None = None) -> ErrorRates:
        """Starting from a belief. They are the limits of the discounted quantities as the rate vanishes."""

        def slow(evidence: Evidence, r: float, D: float) -> float:
            fading = -float(evidence.psi(0.5))
            return 1e-10 * min(fading if 0 < fading < math.inf else r, 1 / D if D else math.inf)

        rates = [slow(*cell) for cell in self._cells]
        good, bad_left = self._passage(probability("belief", belief), cutoff, rates)
        time = np.where(bad_left < 0.5, bad_left / np.reshape(rates, self._shape), np.inf)
        return ErrorRates(good[()], time[()])

    @property
    def evidence(self) -> Evidence:
        """The law of the log-likelihood ratio."""
        if shape := common_shape(self.good, self.bad, self.safe, self.discount, self.review, *self.rates):
            raise ModelError(f"This needs one bandit, not a sweep of shape {shape}.")
        return self._cells[0][0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passages": {}}

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return common_shape(self.good, self.bad, self.discount, self.review)

    @cached_property
    def _cells(self) -> list[tuple[Evidence, float, float]]:
        """The evidence, discount and review of each bandit in the sweep."""
        if not self._shape:
            evidence = evidence_at_reviews(self.good, self.bad, self.review, self.sees)
            return [(evidence, self.discount, self.review)]
        pairs = np.empty(shape := common_shape(self.good, self.bad, self.review), object)
        for at in np.ndindex(shape):
            review = float(np.broadcast_to(self.review, shape)[at])
            good, bad = self.good.at(at, shape), self.bad.at(at, shape)
            pairs[at] = evidence_at_reviews(good, bad, review, self.sees)
        return list(np.broadcast(pairs, self.discount, self.review))

    @cached_property
    def _solutions(self) -> list[Kappa]:
        return [solve_kappa(*cell) for cell in self._cells]

    def _swept(self, values: list[Any], kind: type) -> Any:
        return np.array(values, kind).reshape(self._shape) if self._shape else values[0]

    def _passage(self, p: Any, cutoff: ArrayLike | None, rates: list[float]) -> Passage:
        """From beliefs p down to the cut-off, at a discount rate for each bandit in the sweep."""
        limit = self.cutoff if cutoff is None else probability("cutoff", cutoff)
        shape = common_shape(p, limit, self.cutoff)
        p, limit = np.broadcast_to(p, shape), np.broadcast_to(limit, shape)
        going = p > limit
        which = np.broadcast_to(np.arange(len(rates)).reshape(self._shape), shape)[going]
        x = np.minimum(log_odds_of(p[going]) - log_odds_of(limit[going]), 1e3)
        found = np.empty((2, len(x)))
        for rows in alike(which):
            (evidence, _, D), r = self._cells[which[rows[0]]], rates[which[rows[0]]]
            passage = self._passages.get(r) or passage_of(evidence, r, D)
            found[:, rows] = passage(x[rows])
            if not self._shape:  # a sweep's tables would fill the memory
                self._passages[r] = passage
            # A belief of 1 never falls, and a cut-off of 0 is reached only by conclusive news.
            never = rows[x[rows] == 1e3]
            if len(never) and not evidence.instant:
                ending = -float(evidence.psi(0.0)) * (p[going][never] < 1)
                found[0, never] = 0
                found[1, never] = math.expm1(-r * D) / np.expm1(-(r + ending) * D) if D else r / (r + ending)
        good, bad_left = np.ones(shape), np.zeros(shape)
        good[going], bad_left[going] = found
        return Passage(good, bad_left)


def check_payoffs(good: Any, bad: Any, safe: Any) -> None:
    """Assumption A5, without which there is nothing to decide."""
    wrong = (bad >= safe) | (safe >= good)
    if not np.any(wrong):
        return
    g1, g0, s = (x[wrong][0] for x in np.broadcast_arrays(good, bad, safe))
    if s >= max(g1, g0) or s <= min(g1, g0):
        verdict, winner = ("at least", "stopping") if s >= max(g1, g0) else ("no more than", "continuing")
        raise ModelError(
            f"safe={s:g} is {verdict} what either type pays, so {winner} always wins (good pays {g1:g}, "
            f"bad {g0:g}). Check that all three are per the same unit of time."
        )
    raise ModelError(
        f"The good type pays {g1:g}, less than the bad type's {g0:g}. Swap them, or give payoffs=(good, bad)."
    )
