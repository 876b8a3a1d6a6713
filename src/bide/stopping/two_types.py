"""Is this arm the good type or the bad one? From rows of real data to a belief and a cut-off."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, kernel, record, step
from bide.filtering.system import distinct
from bide.processes.laws import Bernoulli, Brownian, Poisson, Process
from bide.stopping.bandit import Bandit
from bide.stopping.changing import changing_type
from bide.stopping.effect import check_horizon
from bide.stopping.noise import (
    EVENTS,
    SCATTER,
    SUCCESSES,
    VALUES,
    Rows,
    add_period,
    scatter_of,
    time_watched,
    unit_variance,
)
from bide.stopping.odds import belief_of, log_odds_of
from bide.stopping.passage import passage_of

# `size`, `total` and `squares` run over all rows; `open` holds the size and total of the period under way.
_OWN = record(
    **dict.fromkeys(
        ("size", "total", "squares", "df", "first", "time", "period", "stamps", "log_odds", "at"), ()
    ),
    open=2,
)
TALLY = np.dtype([("own", _OWN), ("scatter", SCATTER)])
COLUMNS = ("log_odds", "noise", "pace", "mean", "size", "misfit")
_CELLS = 1 << 13


@dataclass(frozen=True)
class TwoTypes:
    """Payoffs are for one unit of size. If `good` is below `bad`, what is counted is a loss.

    Attributes:
        sigma: Of one value; 0 to estimate it.
        hazard: The rate at which the type flips.
    """

    kind: int
    good: float
    bad: float
    safe: float
    horizon: float
    sigma: float = 0.0
    prior: float = 0.5
    hazard: float = 0.0
    cumulative: bool = False
    state_type = TALLY

    def weigh(self, state: Floats, rows: Rows, period: Floats) -> dict[str, Floats]:
        """Move each group's state on. By row: the log-odds, and the evidence so far.

        "noise" is the variance of a value, or for counts its ratio to the textbook's. "pace" is the size that
        comes in one unit of time. "misfit" is how many standard errors the mean is from the nearer type.
        """
        out = np.empty((len(COLUMNS), len(rows.times)))
        numbers = (self.good, self.bad, self.sigma**2, float(log_odds_of(self.prior)), self.hazard)
        _weigh(rows, readonly(period), state.view(TALLY)[:, 0], self.kind, self.cumulative, *numbers, out)
        return dict(zip(COLUMNS, out, strict=True))

    def decide(
        self, path: dict[str, Floats], review: Floats, last: Any
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each row's verdict (-1 to stop), and the figures for each group's `last` row.

        Cut-offs are solved for each distinct amount of evidence a review. An estimated amount is rounded: to
        within 0.3% at the last row, and 2% before it.
        """
        check_horizon(self.horizon / review)
        amount = np.nan_to_num(path["pace"] * review / path["noise"], posinf=1e300)
        amount = np.where(amount > 0, amount, 1.0)
        known = self.sigma > 0 if self.kind == VALUES else path["noise"][last] == 1
        known &= self.kind == EVENTS or np.round(path["pace"][last] * review[last], 6) % 1 == 0
        final = np.stack([np.where(known, amount[last], _rounded(amount[last], 128)), review[last]], 1)
        coarse = _rounded(amount, 16)
        first, index = distinct(coarse + 1j * review)
        cutoff = np.array(
            [self.cutoff(*key) for key in zip(coarse[first].tolist(), review[first].tolist(), strict=True)]
        )[index]
        belief, gain = belief_of(path["log_odds"]), np.empty(len(last))
        keys, index = np.unique(final, axis=0, return_inverse=True)
        for key, chosen in zip(
            keys.tolist(), np.split(np.argsort(index), np.cumsum(np.bincount(index))[:-1]), strict=True
        ):
            cutoff[last[chosen]] = self.cutoff(*key)
            gain[chosen] = self.gain(key[0], key[1], np.nan_to_num(path["log_odds"][last[chosen]]))
        verdict = np.where(np.isnan(belief), np.nan, -1.0 * (path["log_odds"] <= log_odds_of(cutoff)))
        figures = {name: path[name][last] for name in COLUMNS if name != "pace"}
        figures["worth"] = np.where(verdict[last] == 0, gain, 0.0) * path["pace"][last] * self.horizon
        figures["mean_to_flip"] = self._mean_to_flip(figures, cutoff[last])
        return {"verdict": verdict, "belief": belief, "cutoff": cutoff}, figures

    @lru_cache(4096)  # noqa: B019 - the rule is small and immutable
    def bandit(self, amount: float, review: float) -> Bandit:
        """In units of size with textbook noise, given that `amount` of them come in each `review`."""
        sign = math.copysign(1, self.good - self.bad)
        law: Any = Bernoulli if self.kind == SUCCESSES else Brownian if self.kind == VALUES else Poisson
        size = max(round(amount), 1) if self.kind == SUCCESSES else amount
        types: list[Process] = [law(self.good), law(self.bad)]
        return Bandit(
            *types, sign * self.safe, review / self.horizon / size, size, (sign * self.good, sign * self.bad)
        )  # type: ignore[arg-type,call-arg]

    def cutoff(self, amount: float, review: float) -> float:
        bandit = self.bandit(amount, review)
        if not self.hazard:
            return bandit.cutoff
        # The exact cut-off, moved by as much as change would move that of a Brownian arm as informative.
        fixed, changing = (self._changing(bandit, review, hazard)[0] for hazard in (0.0, self.hazard))
        return float(belief_of(log_odds_of(bandit.cutoff) + changing - fixed))

    def gain(self, amount: float, review: float, log_odds: Floats) -> Floats:
        """The value less the safe payoff, for one unit of size."""
        bandit = self.bandit(amount, review)
        if self.hazard:
            return abs(self.good - self.bad) * np.interp(
                log_odds, *self._changing(bandit, review, self.hazard)[1:]
            )
        x, p = np.clip(log_odds - log_odds_of(bandit.cutoff), 1e-9, 1e3), belief_of(log_odds)
        good, bad_left = self._passage(amount, review)(x)
        return np.maximum(
            p * abs(self.good - self.safe) * (1 - good) - (1 - p) * abs(self.safe - self.bad) * bad_left, 0
        )

    @lru_cache(1024)  # noqa: B019
    def _passage(self, amount: float, review: float) -> Any:
        bandit = self.bandit(amount, review)
        return passage_of(bandit.evidence, bandit.discount, bandit.review, _CELLS)

    def _changing(self, bandit: Bandit, review: float, hazard: float) -> tuple[float, Floats, Floats]:
        s2 = 2 ** (round(4 * math.log2(min(-8 * bandit.evidence.psi(0.5) * bandit.review, 1e3) + 1e-30)) / 4)
        return changing_type(s2, review / self.horizon, hazard * review, bandit.myopic_cutoff)

    def _mean_to_flip(self, figures: dict[str, Floats], cutoff: Floats) -> Floats:
        """The mean of the rows so far at which the belief would stand at the cut-off."""
        with np.errstate(all="ignore"):
            g, b = np.array([self.good, self.bad])
            slope = (
                g - b
                if self.kind == VALUES
                else log_odds_of(g) - log_odds_of(b)
                if self.kind == SUCCESSES
                else np.log(g / b)
            )
            even = (
                (g + b) / 2
                if self.kind == VALUES
                else (np.log1p(-b) - np.log1p(-g) if self.kind == SUCCESSES else g - b) / slope
            )
            mean = even + (log_odds_of(cutoff) - log_odds_of(self.prior)) * figures["noise"] / (
                slope * figures["size"]
            )
        return np.where(np.isfinite(mean) & np.isfinite(slope) & (self.hazard == 0), mean, np.nan)


def _rounded(x: Floats, steps: int) -> Floats:
    """To one of so many steps in each doubling."""
    return np.exp2(np.rint(steps * np.log2(x)) / steps)


@step
def _misfit(kind: int, total: float, size: float, rate: float) -> float:
    """Twice the log-likelihood that a rate loses against the best one, under textbook noise."""
    if kind == VALUES:
        return (total - size * rate) ** 2 / size
    lost = total * math.log(total / (size * rate)) if total > 0 else 0.0
    if kind != SUCCESSES:
        return 2 * (lost + size * rate - total)
    return 2 * (
        lost + ((size - total) * math.log((size - total) / (size - size * rate)) if size > total else 0.0)
    )


@step
def _evidence(good: float, bad: float, df: float) -> float:
    """The log-likelihood ratio from the two misfits, softened by doubt about the noise."""
    if df == math.inf or math.inf in (good, bad):
        return (bad - good) / 2
    return (df + 1) / 2 * math.log((df + bad) / (df + good))


@step
def _flipped(log_odds: float, hazard: float, time: float) -> float:
    """The log-odds after a time in which the type may have changed."""
    flip = -math.expm1(-2 * hazard * time) / 2
    if flip == 0:
        return log_odds
    small = math.exp(-abs(log_odds))
    return math.copysign(math.log((1 - flip + flip * small) / (flip + (1 - flip) * small)), log_odds)


@kernel
def _weigh(
    rows: Rows,
    period: Floats,
    states: Record,
    kind: int,
    cumulative: bool,
    good: float,
    bad: float,
    variance: float,
    prior: float,
    hazard: float,
    out: Floats,
) -> None:
    times, periods, sizes, totals, squares, starts = rows
    trial = states[:1].copy()
    for i in range(len(states)):
        own = states[i]["own"]
        for t in range(starts[i], starts[i + 1]):
            n, x, q = sizes[t, 0], totals[t, 0], squares[t, 0]
            seen = n == n and x == x
            if seen and own["stamps"] == 0:
                own["first"], own["time"], own["at"], own["stamps"], own["log_odds"] = (
                    times[t],
                    times[t],
                    times[t],
                    1.0,
                    prior,
                )
            if seen and kind == EVENTS:
                n, seen = (
                    times[t] - own["time"],
                    times[t] > own["first"],
                )  # the first event only starts the clock
            if seen and (periods[t] != own["period"] or kind == VALUES) and own["open"][0] > 0:
                _close(states[i], kind, good, bad, variance, hazard, out[:, t])
            if seen:
                if cumulative:
                    n, x, q = (
                        (1.0 if kind == VALUES and n == 1 else n - own["size"]),
                        x - own["total"],
                        math.nan,
                    )
                own["stamps"] += times[t] > own["time"]
                own["time"], own["period"] = times[t], periods[t]
                own["size"], own["total"] = own["size"] + n, own["total"] + x
                own["open"][0], own["open"][1] = own["open"][0] + n, own["open"][1] + x
                if q == q:
                    own["squares"], own["df"] = own["squares"] + q, own["df"] + n - 1
            out[0, t], out[1, t], out[2, t], out[3, t], out[4, t], out[5, t] = (
                prior,
                1.0,
                0.0,
                math.nan,
                0.0,
                0.0,
            )
            if own["size"] > 0:
                trial[0] = states[i]  # the period may go on, so a copy is closed
                df = _close(trial[0], kind, good, bad, variance, hazard, out[:, t])
                ours = _misfit(kind, own["total"], own["size"], good) / out[1, t]
                theirs = _misfit(kind, own["total"], own["size"], bad) / out[1, t]
                out[0, t] = trial[0]["own"]["log_odds"] if hazard else prior + _evidence(ours, theirs, df)
                out[2, t] = own["size"] / time_watched(own["first"], own["time"], own["stamps"], period[i])
                out[3, t], out[4, t] = own["total"] / own["size"], own["size"]
                out[5, t] = 0.0 if hazard else math.sqrt(max(-2 * _evidence(min(ours, theirs), 0.0, df), 0.0))
            if kind == EVENTS:
                out[2, t] = 1.0


@step
def _close(
    closed: Record, kind: int, good: float, bad: float, variance: float, hazard: float, out: Floats
) -> float:
    """End the open period. Notes the noise, and returns its degrees of freedom."""
    own, middle = closed["own"], (good + bad) / 2
    n, x = own["open"][0], own["open"][1]
    add_period(closed["scatter"], x - middle * n, n, n)
    seen, df = scatter_of(closed["scatter"], hazard > 0)
    if kind == VALUES:
        within = own["squares"] / own["df"] if own["df"] > 0 else math.nan
        noise, df = unit_variance(seen, df, within, own["df"])
        # One imagined reading, as far out as the types are apart, keeps the first few finite.
        noise, df = ((df * noise if df > 0 else 0.0) + (good - bad) ** 2) / (df + 1), df + 1
        if variance > 0:
            noise, df = variance, math.inf
    else:
        rate = (own["total"] + 0.5) / (own["size"] + 0.5 / middle)
        textbook = rate * (1 - rate) if kind == SUCCESSES else rate
        amounts = own["squares"] / own["total"] if kind == EVENTS and own["total"] > 0 else 1.0
        # The gaps between events are far from normal, so their scatter says less.
        noise, df = unit_variance(seen, df / 3 if kind == EVENTS else df, textbook * amounts, math.inf)
        noise /= textbook
    if hazard and n > 0:
        x = x if kind == VALUES else min(max(x, 0.0), n if kind == SUCCESSES else math.inf)
        news = _evidence(_misfit(kind, x, n, good) / noise, _misfit(kind, x, n, bad) / noise, df)
        own["log_odds"], own["at"] = (
            _flipped(own["log_odds"], hazard, own["time"] - own["at"]) + news,
            own["time"],
        )
    own["open"][0] = own["open"][1] = 0.0
    out[1] = noise
    return df
