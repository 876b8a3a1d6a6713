"""From an arm's rows to the log-odds that it is the good type."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, kernel, step
from bide.stopping.experiment.measures import VALUES, Measure
from bide.stopping.experiment.rows import (
    ARM,
    CLOCK,
    Rows,
    add_row,
    floats,
    settings_of,
    start,
    tick,
    time_watched,
)
from bide.stopping.experiment.scatter import PERIODS, add_period, between_periods
from bide.stopping.experiment.two_types.likelihood import (
    BURSTS,
    PAYOFFS,
    SPREAD,
    add_gap,
    add_payoff,
    doubt_bursts,
    estimate,
    estimate_orders,
    noise_between,
    reading_size,
    weigh,
)
from bide.stopping.experiment.weighing import NOISE, add_unit, close_period, unit_noise

# `noise` is the variance of a value between the types, or else its ratio to the textbook's.
# `pace` is the size that comes in one unit of time. `exact` says that the noise was not estimated.
# `misfit` is how many standard errors the mean is from the nearer type.
BELIEF = floats("log_odds", "noise", "pace", "exact", "mean", "size", "misfit", spread=SPREAD)
_USUAL_SILENCE = 8.0  # expected gaps between events
_USUAL_WIDENING = 1.2  # doubt about correlation alone often widens the noise of independent values this much
_CLEAR_WIDENING = 1.5  # and seldom this much
variance = VALUES.variance  # each measure puts its own step in its place


@dataclass(frozen=True)
class TypeLearner:
    """`good` and `bad` are the types' means for one unit of size.

    Attributes:
        prior: The log-odds of the good type before any data.
        sigma: Of one value; 0 to estimate it.
        hazard: The rate at which the type flips.
    """

    measure: Measure
    good: float
    bad: float
    prior: float = 0.0
    sigma: float = 0.0
    hazard: float = 0.0
    sums: ClassVar[np.dtype[np.void]] = floats(
        "log_odds",
        "longest_gap",
        "widening",
        "widening_df",
        arm=floats(*ARM),
        clock=CLOCK,
        bursts=BURSTS,
        payoffs=PAYOFFS,
        values=PERIODS,  # each row of values as a period of its own
        noise=NOISE,
    )

    @cached_property
    def _settings(self) -> Record:
        return settings_of(self, self.measure)

    def learn(self, sums: Record, rows: Rows, period: Floats) -> Record:
        beliefs = np.zeros(len(rows.times), BELIEF)
        self.bound(sums, rows, readonly(period), beliefs)()
        return beliefs

    def bound(self, sums: Record, rows: Rows, period: Floats, beliefs: Record) -> Callable[[], None]:
        """A call that learns whatever these arrays then hold. The `beliefs` must be zeros each time."""
        run = _learn.using(misfit=self.measure.misfit, variance=self.measure.variance)
        return partial(run, self._settings, sums, np.empty(1, self.sums), rows, period, beliefs)

    def mean_for(self, log_odds: Floats, beliefs: Record) -> Floats:
        """The mean of the rows so far that would have given these log-odds, or NaN if none would."""
        means = np.full(len(beliefs), np.nan)
        if not self.hazard:
            _solve.using(misfit=self.measure.misfit)(self._settings, beliefs, log_odds - self.prior, means)
        return means


@kernel.without_allocation
def _learn(settings: Record, states: Record, spare: Record, rows: Rows, period: Floats, out: Record) -> None:
    given = settings[0]
    for i in range(len(states)):
        sums = states[i]
        arm, clock = sums["arm"], sums["clock"]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            time, cell = rows.times[t], rows.cells[t, 0]
            n, x, q = cell["size"], cell["total"], cell["squares"]
            if given["opaque"]:
                q = math.nan
            seen = n == n and x == x
            if seen and clock["times"] == 0:
                start(clock, time, rows.periods[t])
                sums["log_odds"] = given["prior"]
            if seen and given["timed"]:
                n = time - clock["latest"]
                seen = time > clock["first"]  # the first event only starts the clock
            if seen:
                if (rows.periods[t] != clock["period"] or given["free_noise"]) and arm["open_size"] > 0:
                    _close(sums, given, out[t]["spread"])
                if rows.periods[t] != clock["period"] and not given["timed"]:
                    _compare_periods(sums, given)
                tick(clock, time, rows.periods[t])
                _take(arm, given, n, x, q)
                add_payoff(sums["payoffs"], given, n, x)
                if not given["timed"]:
                    add_unit(sums["noise"], n, x, q if given["free_noise"] else math.nan)
            spare[0] = sums  # the period may go on, so the belief comes from closing a copy
            _believe(spare[0], given, period[i], out[t])


@step
def _take(arm: Record, given: Record, n: float, x: float, q: float) -> None:
    add_row(arm, n, x)
    if q == q:
        arm["squares"] += q
        arm["df"] = arm["df"] + n - 1


@step
def _compare_periods(sums: Record, given: Record) -> None:
    """End a period, and note how far its swings and their correlation widen the plain noise of values."""
    close_period(sums["noise"])
    if given["free_noise"] and not given["sigma"]:
        plain, df = _plain_noise(sums, given)
        wide, sums["widening_df"] = unit_noise(sums["noise"], math.nan, given["hazard"] > 0)
        # Noise far below the gap between the types is of no account, however it is correlated.
        least = (given["good"] - given["bad"]) ** 2 / max(df, 1.0)
        least *= reading_size(sums["payoffs"], given, sums["arm"])
        sums["widening"] = (wide + least) / (plain + least) if plain > 0 and wide > 0 else 0.0


@step
def _plain_noise(sums: Record, given: Record) -> tuple[float, float]:
    """The variance of values taken as independent, and its degrees of freedom."""
    arm, values = sums["arm"], sums["values"]
    seen, df = between_periods(values, arm["total"] / arm["size"], given["hazard"] > 0)
    squares = arm["squares"] + (df * seen / values["variance"] if df > 0 else 0.0)
    df += arm["df"]  # rows that are summaries show the scatter within them too
    return squares / df if df > 0 else math.nan, df


@step
def _believe(sums: Record, given: Record, period: float, belief: Record) -> None:
    size, total = sums["arm"]["size"], sums["arm"]["total"]
    belief["log_odds"] = given["prior"]
    belief["noise"] = belief["spread"]["scatter"] = 1.0
    belief["mean"] = math.nan
    if size > 0:
        spread = belief["spread"]
        _close(sums, given, spread)
        belief["noise"] = noise_between(spread, given)
        belief["size"], belief["mean"] = size, total / size
        belief["pace"] = size / time_watched(sums["clock"], period)
        if given["hazard"]:
            belief["log_odds"] = sums["log_odds"]
        else:
            evidence, lost = weigh(spread, given, size, total)
            belief["log_odds"] += evidence
            belief["misfit"] = math.sqrt(max(2 * lost, 0.0))
    if given["timed"]:
        belief["pace"] = 1.0
    belief["exact"] = given["sigma"] > 0 if given["free_noise"] else belief["noise"] == 1


@step
def _close(sums: Record, given: Record, spread: Record) -> None:
    """End the open period, and fill in the `spread`."""
    arm, clock = sums["arm"], sums["clock"]
    n, x = arm["open_size"], arm["open_total"]
    arm["open_size"] = arm["open_total"] = 0.0
    spread["hidden"] = 0.0
    if given["free_noise"] and n > 0:
        add_period(sums["values"], x, n, n)
    if not given["free_noise"]:
        noise, df = _count_noise(sums, given, spread, n, x)
    elif given["sigma"] > 0:
        noise, df = given["sigma"] ** 2, math.inf
    else:
        noise, df = _plain_noise(sums, given)
        belief = min((sums["widening"] - _USUAL_WIDENING) / (_CLEAR_WIDENING - _USUAL_WIDENING), 1.0)
        if belief > 0 and df > 0:
            noise *= 1 + belief * (sums["widening"] - 1)
            df = 1 / ((1 - belief) / df + belief / min(sums["widening_df"], df))
    spread["scatter"] = noise
    spread["df"] = df
    spread["skew"]["weight"] = 0.0
    if given["free_noise"] and not given["sigma"]:
        estimate(spread, given, arm, sums["payoffs"])
    elif given["timed"]:
        estimate_orders(spread, given, arm, sums["payoffs"])
    if given["hazard"] and n > 0:
        x = min(max(x, n * given["lowest"]), n * given["highest"])
        news = weigh(spread, given, n, x)[0]
        before = _flipped(sums["log_odds"], given["hazard"], clock["latest"] - clock["learnt_at"])
        sums["log_odds"] = before + news
        clock["learnt_at"] = clock["latest"]


@step
def _count_noise(sums: Record, given: Record, spread: Record, n: float, x: float) -> tuple[float, float]:
    """End a period of counts. Returns their variance over the textbook's, and its degrees of freedom."""
    arm, middle = sums["arm"], (given["good"] + given["bad"]) / 2
    amounts = arm["squares"] / arm["total"] if given["timed"] and arm["total"] > 0 else 1.0
    burst = 1.0
    if given["timed"]:
        burst = add_gap(sums["bursts"], arm, max(given["good"], given["bad"]), n, x)
        # A silence like no earlier one is evidence of a low rate. As one period, it would pass for noise.
        usual = max(3 * sums["longest_gap"], _USUAL_SILENCE * amounts * burst / middle)
        pieces = 1 + int(min(n / usual, 1000.0))
        sums["longest_gap"] = max(sums["longest_gap"], n)
        for piece in range(pieces):
            add_unit(sums["noise"], n / pieces, x * (piece == pieces - 1), math.nan)
            close_period(sums["noise"])
    close_period(sums["noise"])
    textbook = variance((arm["total"] + 0.5) / (arm["size"] + 0.5 / middle))
    # Chance gaps are far from normal and would pass for swings. Without bursts, compare only neighbours.
    by_steps = given["hazard"] > 0 or (given["timed"] > 0 and burst == 1)
    noise, df = unit_noise(sums["noise"], textbook * amounts, by_steps)
    noise /= textbook
    if given["timed"]:
        bursts = arm["total"] / (amounts * burst)
        if burst > 1:
            noise = max(noise, amounts * burst)
            df = min(df, bursts)
        if not given["hazard"]:
            doubt_bursts(spread, given, arm, amounts, bursts)
    return noise, df


@step
def _flipped(log_odds: float, hazard: float, time: float) -> float:
    """The log-odds after a time in which the type may have changed."""
    flip = -math.expm1(-2 * hazard * time) / 2
    if flip == 0:
        return log_odds
    small = math.exp(-abs(log_odds))
    return math.copysign(math.log((1 - flip + flip * small) / (flip + (1 - flip) * small)), log_odds)


@kernel.without_allocation
def _solve(settings: Record, beliefs: Record, evidence: Floats, means: Floats) -> None:
    """Bisect for the means that give this evidence, on the side of the mean seen where they should be."""
    given = settings[0]
    good, bad = given["good"], given["bad"]
    reach = 1e4 * abs(good - bad)
    least = given["lowest"] if given["lowest"] > -math.inf else bad - reach
    most = given["highest"] if given["highest"] < math.inf else bad + reach
    for i in range(len(means)):
        n, spread = beliefs[i]["size"], beliefs[i]["spread"]
        if not n > 0:
            continue
        near = beliefs[i]["mean"]
        above = weigh(spread, given, n, n * near)[0] > evidence[i]
        far = end = least if above == (good > bad) else most
        for _ in range(50):
            mean = (near + far) / 2
            if (weigh(spread, given, n, n * mean)[0] > evidence[i]) == above:
                near = mean
            else:
                far = mean
        if far != end:
            means[i] = far
