"""From an arm's rows to the log-odds that it is the good type."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import Record, kernel, record, step
from bide.stopping.experiment.change import CHANGE, Mark, Watching, find_change, note_episode, note_period
from bide.stopping.experiment.measures import VALUES, Measure
from bide.stopping.experiment.rows import (
    ARM,
    CLOCK,
    Rows,
    add_row,
    settings_of,
    start,
    tick,
    time_watched,
)
from bide.stopping.experiment.scatter import (
    NOISE,
    PERIODS,
    add_period,
    add_row_of_units,
    between_periods,
    between_units,
    close_period,
)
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
from bide.stopping.experiment.weighing import unit_noise

# `noise` is the variance of a value between the types, or else its ratio to the textbook's.
# `pace` is the size that comes in one unit of time. `exact` says that the noise was not estimated.
# `misfit` is how many standard errors the mean is from the nearer type.
# `mean` and `size` are of all the rows. The belief rests on those since any change: the last `kept` of that
# size, whose mean is `since`. It is `unsold` if it rests on how long the arm has gone with no sale.
BELIEF = record(
    *("log_odds", "noise", "pace", "exact", "mean", "size", "misfit"),
    *("changed_at", "before", "since", "kept", "unsold"),
    spread=SPREAD,
)

_QUIET = 7.0  # periods that even a good arm may well go without a sale
_DEAREST = 10.0  # gaps between the types. Nobody weighs a margin so thin against costs that wait for a sale.
_BUSY_HOURS = 0.35  # of a day: how far out half a day's worth of events may be, as under office hours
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
        in_order: Whether periods follow each other in time, so that a change can be looked for.
        sale_gap: Until a sale is seen, the time that is taken to pass between a good arm's sales.
        cycle: The time within which a log's rate may rise and fall again, with nothing changed.
        day: Its length, if a log's times are on a calendar.
    """

    measure: Measure
    good: float
    bad: float
    prior: float = 0.0
    sigma: float = 0.0
    hazard: float = 0.0
    in_order: bool = True
    sale_gap: float = 0.0
    cycle: float = 0.0
    day: float = 0.0
    sums: ClassVar[np.dtype[np.void]] = record(
        "log_odds",
        "longest_gap",
        "widening",
        "widening_df",
        arm=record(*ARM),
        clock=CLOCK,
        bursts=BURSTS,
        payoffs=PAYOFFS,
        values=PERIODS,  # each row of values as a period of its own
        noise=NOISE,
        change=CHANGE,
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
            n, x, q = cell["size"], cell["total"], math.nan if given["opaque"] else cell["squares"]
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
                if rows.periods[t] != clock["period"]:
                    _watch(sums, given, clock["latest"] if given["timed"] else time, 0.0)
                tick(clock, time, rows.periods[t])
                add_row(arm, n, x)
                if q == q:
                    arm["squares"] += q
                    arm["df"] = arm["df"] + n - 1
                add_payoff(sums["payoffs"], given, n, x)
                if not given["timed"]:
                    add_row_of_units(sums["noise"]["units"], n, x, q if given["free_noise"] else math.nan)
            spare[0] = sums  # the period may go on, so the belief comes from closing a copy
            _believe(spare[0], given, period[i], out[t])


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
def _watch(sums: Record, given: Record, now: float, scatter: float) -> None:
    """End a period, and look for a change. A log's last silence counts too, at the `scatter` that it has."""
    size, total, change = sums["arm"]["size"], sums["arm"]["total"], sums["change"]
    if not (given["in_order"] and size > 0):
        return
    note_period(change, Mark(now, sums["clock"]["times"], total, size, size, size, size))
    if given["free_noise"]:
        floor = given["sigma"] ** 2 or between_units(sums["noise"]["units"])
    else:
        floor = _textbook(sums["arm"], given) * (scatter if given["timed"] else 1.0)
    floor, timed = floor if floor > 0 else 0.0, given["timed"] > 0
    if floor and not timed:  # with no floor, a large payoff cannot be told from an episode
        note_episode(change, floor)
    if scatter or not timed:
        steps = between_periods(sums["values"], 0.0, True)[0] / sums["values"]["variance"]
        least = steps if steps > 0 and not floor else 0.0
        counted, shortest = not given["free_noise"], given["cycle"] * timed
        find_change(change, Watching(floor, counted, timed, False, shortest, least))


@step
def _textbook(arm: Record, given: Record) -> float:
    """The variance of a count, for one unit of size."""
    return variance((arm["total"] + 0.5) / (arm["size"] + 1 / (given["good"] + given["bad"])))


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
    belief["mean"] = belief["changed_at"] = belief["before"] = belief["since"] = math.nan
    if size > 0:
        spread, watched = belief["spread"], time_watched(sums["clock"], period)
        _close(sums, given, spread)
        if given["timed"]:
            _watch(sums, given, sums["clock"]["latest"], spread["scatter"])
        belief["size"], belief["mean"], belief["pace"] = size, total / size, size / watched
        if sums["change"]["since"]:
            size, total = _since_change(sums, given, belief)
        belief["kept"], belief["since"], belief["noise"] = size, total / size, noise_between(spread, given)
        if given["hazard"]:
            belief["log_odds"] = sums["log_odds"]
        else:
            evidence, lost = weigh(spread, given, size, total)
            belief["log_odds"] += evidence
            belief["misfit"] = math.sqrt(max(2 * lost, 0.0))
            if given["free_noise"] and not given["sigma"]:
                _unsold(sums, given, watched / max(given["sale_gap"], _QUIET * period), belief)
    if given["timed"]:
        belief["pace"] = 1.0
    belief["exact"] = given["sigma"] > 0 if given["free_noise"] else belief["noise"] == 1


@step
def _since_change(sums: Record, given: Record, belief: Record) -> tuple[float, float]:
    """The size and the total since. Their noise is that about the change, and not about one mean."""
    arm, change, spread, k = sums["arm"], sums["change"], belief["spread"], int(sums["change"]["since"])
    belief["changed_at"], belief["before"] = change["time"][k], change["before"]
    if not (given["sigma"] or given["timed"]):
        if given["free_noise"]:
            noise = max(change["noise"], (given["good"] - given["bad"]) ** 2 / sums["clock"]["times"])
        else:
            noise = change["noise"] / _textbook(arm, given)
        spread["skew"]["dispersion"] *= noise / spread["scatter"]
        spread["scatter"], spread["df"] = noise, change["df"]
    return arm["size"] - change["size"][k], arm["total"] - change["total"][k]


@step
def _like_costs(mean: float, given: Record) -> bool:
    """Whether rows with this mean could be the costs of an arm that has yet to make a sale."""
    gap = given["good"] - given["bad"]
    return bool(mean * gap < 0 and 0 < (given["bad"] - mean) / gap < _DEAREST)


@step
def _unsold(sums: Record, given: Record, missed: float, belief: Record) -> None:
    """Rows that are all alike, or all costs below the bad type, may be waiting for a rare sale.

    Their small scatter then says nothing, and the evidence is the number of sales that were `missed`.
    """
    arm, payoffs, side = sums["arm"], sums["payoffs"], math.copysign(1.0, given["good"] - given["bad"])
    plain, df = _plain_noise(sums, given)
    short, best = side * (given["bad"] - belief["mean"]), payoffs["most"] if side > 0 else payoffs["least"]
    alike = payoffs["rows"] == best["ties"] and belief["spread"]["skew"]["weight"] > 0
    unsold = side * best["level"] < min(side * (given["good"] + given["bad"]) / 2, 0.0)
    costs = unsold and _like_costs(belief["mean"], given)
    if not (short > 0 and df > 0 and (alike or costs)):
        return
    clear = 1.0 if alike or plain == 0 else min(max(short * math.sqrt(arm["size"] / plain) - 2, 0.0), 1.0)
    evidence = belief["log_odds"] - given["prior"]
    if alike or (clear > 0 and evidence < -missed):
        doubt = (1 - clear) * math.exp(min(evidence + missed, 0.0))
        belief["log_odds"] = given["prior"] - missed + math.log(clear + doubt)
        belief["unsold"], belief["misfit"] = clear, 0.0
        # The variance at which a normal total would teach as fast, which sets the cut-off.
        slow = arm["size"] * (given["good"] - given["bad"]) ** 2 / (2 * missed)
        belief["noise"] += clear * (slow - belief["noise"])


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
            add_row_of_units(sums["noise"]["units"], n / pieces, x * (piece == pieces - 1), math.nan)
            close_period(sums["noise"])
    close_period(sums["noise"])
    textbook = _textbook(arm, given)
    # Chance gaps are far from normal and would pass for swings. Without bursts, compare only neighbours.
    by_steps = given["hazard"] > 0 or (given["timed"] > 0 and burst == 1)
    noise, df = unit_noise(sums["noise"], textbook * amounts, by_steps)
    noise /= textbook
    if given["timed"]:
        bursts = arm["total"] / (amounts * burst)
        if burst > 1:
            noise = max(noise, amounts * burst)
            df = min(df, bursts)
        noise = max(noise, _daily_noise(arm["size"], given))
        if not given["hazard"]:
            doubt_bursts(spread, given, arm, amounts, bursts)
    return noise, df


@step
def _daily_noise(span: float, given: Record) -> float:
    """Days have busy hours, so part of one may hold far more or fewer events than its length implies."""
    off = _BUSY_HOURS * given["day"] * math.sin(math.pi * span / given["day"]) if given["day"] > 0 else 0.0
    noise = 1 + (given["good"] + given["bad"]) / 2 * off * off / span if span > 0 else 1.0
    return noise if noise > _USUAL_WIDENING else 0.0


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
        n, spread = beliefs[i]["kept"], beliefs[i]["spread"]
        if not n > 0:
            continue
        near = beliefs[i]["since"]
        above = weigh(spread, given, n, n * near)[0] > evidence[i]
        far = end = least if above == (good > bad) else most
        for _ in range(50):
            mean = (near + far) / 2
            if (weigh(spread, given, n, n * mean)[0] > evidence[i]) == above:
                near = mean
            else:
                far = mean
        # Rows like costs would be judged by how long they had gone with no sale.
        if far != end and (given["sigma"] or not _like_costs(far, given)):
            means[i] = far
