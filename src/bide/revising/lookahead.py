"""What to publish and when, given forecasts that are not flat.

Holding h for the next T steps costs the sum of (h - f_k)^2 + v_k, where f_k is the forecast k steps on
and v_k the variance that it gathers until then. The best plan minimises

    g = (lambda + the spread of f_1 ... f_T + the sum of v_k) / T

and publishes the mean of those forecasts. A value in force is kept while, for some T, it costs no more
than g a step. A plan cannot react to news and a band can, so v_k is scaled by the one factor that makes
this rule the exact stepped band for a random walk.
"""

import math

from bide._checks import Floats
from bide._jit import Record, inlined, record, step
from bide.filtering.auto.members import KINDS, MEMBERS, REACH, lasting_share, variance
from bide.filtering.auto.scale import from_scale
from bide.filtering.auto.seasons import seasonal
from bide.revising.bands.stepped import half_width

# The members' weighted mean: its state, and what it does with an error.
OUTLOOK = record(
    **dict.fromkeys(("m", "b", "to_m", "to_b", "gain", "variance", "steps"), ()),
    **dict.fromkeys(("shifts", "shift_rate", "unsettled"), ()),
    **dict.fromkeys(("c", "d", "to_c"), KINDS),
)

_DWARFS = 10.0  # times the usual shift
_SINGLE_STEPS = 8.0
_LONGEST_CYCLE = 400.0
_HISTORIES = 4.0  # no plan is more than so many times as long as the history


@step
def average(f: Record, members: Record, outlook: Record) -> None:
    """Fill in the outlook from the filter."""
    m = b = to_m = to_b = gain = 0.0
    for kind in range(KINDS):
        outlook["c"][kind] = outlook["d"][kind] = outlook["to_c"][kind] = 0.0
    for j in range(MEMBERS):
        w, kind, least = f["weight"][j], int(members["kind"][j]), 1 / (f["seen"][j] + 1)
        share, lasting = max(members["gain"][j], least), max(members["lasting"][j], least)
        m, b = m + w * f["m"][j], b + w * f["b"][j]
        to_m, gain = to_m + w * lasting, gain + w * share
        to_b += w * lasting * max(members["drift"][j], 0.0)
        outlook["c"][kind] += w * f["c"][j]
        outlook["d"][kind] += w * f["d"][j]
        outlook["to_c"][kind] += w * (share - lasting)
    share = lasting_share(f)
    # That small outliers lasted says nothing of one that dwarfs them.
    size, known = f["pending"] ** 2 * f["shift_rate"], _DWARFS**2 * f["shifts"]
    if size >= known:
        share *= (known / size) ** 2 if size > 0 else 0.0
    outlook["m"], outlook["b"] = m + share * f["pending"], b
    # Shifts move the estimate too, and the next reading will show whether an outlier was one.
    outlook["shifts"], outlook["shift_rate"] = f["shifts"], f["shift_rate"]
    outlook["unsettled"] = share * (1 - share) * f["pending"] ** 2
    outlook["to_m"], outlook["to_b"], outlook["gain"], outlook["variance"] = to_m, to_b, gain, variance(f)


@step
def _forecast(outlook: Record, members: Record, k: float) -> tuple[float, float]:
    """The forecast k steps on, and how far a unit error now would move it."""
    value, response = (
        outlook["m"] + outlook["b"] * k,
        outlook["to_m"] + outlook["to_b"] * k,
    )
    at = int(min(k, REACH))
    for kind in range(KINDS):
        left = members["response"][at, kind]
        value += outlook["c"][kind] * left + outlook["d"][kind] * members["response"][at - 1, kind]
        response += outlook["to_c"][kind] * left
    return value, response


@step
def _most_shifts(rate: float, step_variance: float, cost_ratio: float) -> float:
    """The most variance that shifts can add. However large, each costs no more than one revision."""
    return rate * (rate * cost_ratio + 2 * math.sqrt(6 * cost_ratio * step_variance)) / 6


@inlined
def _reaction(bands: Floats, step_variance: float, cost_ratio: float) -> float:
    """The factor on v_k at which a random walk's g is the square of its stepped half-width."""
    g = half_width(bands, step_variance, cost_ratio) ** 2
    if not g > 0:
        return 1.0
    T = max(math.floor((1 + math.sqrt(max(1 - g / cost_ratio, 0.0))) * min(cost_ratio / g, 1e15)), 2.0)
    return 2 * max((g - cost_ratio / T) / (T - 1), (g - cost_ratio / (T + 1)) / T) / step_variance


@inlined
def look_ahead(
    outlook: Record,
    members: Record,
    seasons: Record,
    count: int,
    table: Floats,
    track: Record,
    readings: float,
    bands: Floats,
    cost_ratio: float,
    plans: Floats,
) -> tuple[float, float, float]:
    """The value to publish, and the least and the greatest value worth keeping."""
    origin, floor, now = track["origin"], track["floor"], track["time"]
    cycle = 0.0
    for s in range(count):
        if seasons[s]["weight"] > 0:
            cycle = max(cycle, min(seasons[s]["period"], _LONGEST_CYCLE))
    skew = min(outlook["variance"], 1.0) / 2 if floor == floor else 0.0  # a lognormal's mean over its median
    T = ahead = first = total = squares = gathered = v = factor = season_sum = season_squares = single = 0.0
    g, target, shifts, made = math.inf, 0.0, 0.0, 0
    while made < len(plans) and _HISTORIES * readings + 20 > T:
        # Step by step through one cycle; after that in growing blocks, over which the seasons average out.
        season = scatter = 0.0
        if ahead < max(cycle, _SINGLE_STEPS):
            size, ahead, closed = 1.0, ahead + 1, False
            for s in range(count):
                if seasons[s]["period"] == 7 or seasons[s]["weight"] > 0:
                    value, seen = seasonal(seasons[s], table, now + ahead)
                    season += seasons[s]["weight"] * value
                    closed |= seen == 0 and seasons[s]["readings"] > 3 * seasons[s]["period"]
            if closed and (T > 0 or ahead < cycle):  # such as a weekend in business-day data
                continue
            if ahead <= cycle + 0.5:
                single, season_sum, season_squares = (
                    single + 1,
                    season_sum + season,
                    season_squares + season**2,
                )
        else:
            size = math.floor(T / 4) + 1.0
            ahead += size
            if single > 0:
                season = season_sum / single
                scatter = max(season_squares / single - season**2, 0.0)
        z, response = _forecast(outlook, members, ahead - (size - 1) / 2)
        forecast, slope = from_scale(z + season + skew, origin, floor)
        move = (outlook["variance"] * response**2 + outlook["unsettled"]) * slope**2
        if T == 0:
            shifts = min(outlook["shifts"] * slope**2, _most_shifts(outlook["shift_rate"], move, cost_ratio))
            first, factor = forecast, _reaction(bands, move + shifts, cost_ratio)
        move += shifts
        forecast -= first
        T, total = T + size, total + size * forecast
        squares += size * (forecast**2 + scatter * slope**2)
        gathered += size * (v + factor * move * (size - 1) / 2)
        v += factor * move * size
        mean = total / T
        running = (squares + gathered) / T - mean**2
        if running + cost_ratio / T < g:
            g, target, outlook["steps"] = running + cost_ratio / T, mean, T
        if running >= g:  # no longer plan can be better
            break
        plans[made, 0], plans[made, 1] = mean, running
        made += 1
    low = high = target
    for plan in range(made):
        slack = math.sqrt(max(g - plans[plan, 1], 0.0))
        if slack > 0:
            low, high = min(low, plans[plan, 0] - slack), max(high, plans[plan, 0] + slack)
    return first + target, first + low, first + high
