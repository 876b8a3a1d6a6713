"""The running sums of a test against a control, and the posterior on its effect after each row."""

import math

import numpy as np

from bide._checks import Floats
from bide._jit import Record, kernel, record, step
from bide.stopping.experiment.noise import (
    EVENTS,
    SCATTER,
    SUCCESSES,
    VALUES,
    Rows,
    add_period,
    doubted,
    observe_unsure,
    scatter_of,
    time_watched,
)

# By arm: `size`, `total`, `squares` and `df` over all rows, and the size and total of the period under way.
# `spread` is what the arm's unit variance is multiplied by in the variance of the difference.
_OWN = record(
    **dict.fromkeys(("size", "total", "squares", "df", "open_size", "open_total", "spread"), 2),
    **dict.fromkeys(("first", "time", "period", "stamps", "m", "P", "at"), ()),
)
TALLY = np.dtype([("own", _OWN), ("scatter", SCATTER)])
COLUMNS = (
    "m",
    "P",
    "watched",
    "R",
    "noise",
    "level",
    "control_size",
    "treatment_size",
    "observed",
    "positive",
)
_CROWD = 40  # single units of one arm that make a period without the other
SETTINGS = record(
    **dict.fromkeys(("kind", "lift", "sigma", "absolute", "units", "split", "hazard", "cumulative"), ())
)


@kernel
def tally(rows: Rows, period: Floats, states: Record, settings: Record, out: Floats) -> None:
    times, periods, sizes, totals, squares, starts = rows
    trial, blank, rule = states[:1].copy(), np.zeros_like(states[:1]), settings[0]
    for i in range(len(states)):
        own = states[i]["own"]
        for t in range(starts[i], starts[i + 1]):
            for arm in range(2):
                n, x = sizes[t, arm], totals[t, arm]
                if not (n > 0 and x == x):
                    continue
                alone = own["size"][1] == 0 and rule["kind"] != EVENTS and not rule["cumulative"]
                if alone and periods[t] != own["period"]:  # the test starts when the treatment does
                    states[i] = blank[0]
                if own["stamps"] == 0:
                    own["first"], own["time"], own["at"], own["period"] = (
                        times[t],
                        times[t],
                        times[t],
                        periods[t],
                    )
                    own["stamps"], own["P"] = 1.0, rule["lift"] ** 2
                paired = own["open_size"][0] * own["open_size"][1] > 0
                if periods[t] != own["period"] and (
                    paired or not rule["units"] or own["open_size"][0] + own["open_size"][1] >= _CROWD
                ):
                    _close(states[i], rule, period[i], out[:, t])
                own["stamps"] += times[t] > own["time"]
                own["time"], own["period"] = times[t], periods[t]
                _take(own, rule, arm, n, x, squares[t, arm])
            trial[0] = states[i]  # the period may go on, so a copy is closed
            _close(trial[0], rule, period[i], out[:, t])


@step
def _take(own: Record, rule: Record, arm: int, n: float, x: float, q: float) -> None:
    """Add a row to its arm."""
    if rule["cumulative"]:
        n = own["size"][arm] + 1 if rule["units"] else n
        if q == q and not rule["units"]:
            own["squares"][arm], own["df"][arm] = q, n - 1
        own["size"][arm], own["total"][arm], own["open_size"][arm] = n, x, 1.0
        return
    before = own["open_size"][arm]
    if rule["kind"] == EVENTS:
        own["squares"][arm], n = own["squares"][arm] + q, 0.0
    elif q == q:
        own["squares"][arm], own["df"][arm] = own["squares"][arm] + q, own["df"][arm] + n - (before == 0)
        if before > 0:
            own["squares"][arm] += (x / n - own["open_total"][arm] / before) ** 2 * n * before / (n + before)
    own["size"][arm], own["total"][arm] = own["size"][arm] + n, own["total"][arm] + x
    own["open_size"][arm], own["open_total"][arm] = before + n, own["open_total"][arm] + x


@step
def _close(state: Record, rule: Record, period: float, out: Floats) -> None:
    """End the open period, and write the posterior."""
    own, s = state["own"], state["scatter"]
    watched = time_watched(own["first"], own["time"], own["stamps"], period)
    if rule["kind"] == EVENTS and own["stamps"] > 0:  # each arm was exposed to its share of the time
        for arm in range(2):
            exposed = (own["time"] - own["first"] + period) * (rule["split"] if arm else 1 - rule["split"])
            own["open_size"][arm], own["size"][arm] = exposed - own["size"][arm], exposed
    sizes, totals = (
        (own["size"], own["total"]) if rule["cumulative"] else (own["open_size"], own["open_total"])
    )
    D = U = 0.0
    if sizes[0] > 0 and sizes[1] > 0:
        U, control, treatment = 1 / (1 / sizes[0] + 1 / sizes[1]), totals[0] / sizes[0], totals[1] / sizes[1]
        D, C, kept = (
            U * (treatment - control),
            U if rule["absolute"] else U * (treatment + control) / 2,
            1 - rule["cumulative"],
        )
        for arm in range(2):
            own["spread"][arm] = kept * own["spread"][arm] + U * U / sizes[arm]
        if rule["cumulative"]:  # the totals stay the estimate; only their changes are periods
            D, C, U = D - s["D"], C - s["C"], U - s["U"]
        add_period(s, D, C, U)
    for arm in range(2):
        own["open_size"][arm] = own["open_total"][arm] = 0.0
    m, P, positive, R, x, noise, level = 0.0, rule["lift"] ** 2, 0.5, math.inf, math.nan, math.nan, math.nan
    if s["U"] > 0 and s["C"] != 0:
        level, x, scale = s["C"] / s["U"], s["D"] / abs(s["C"]), s["U"] / s["C"] ** 2
        reading, spread = x, scale
        if rule["hazard"] > 0:  # then the periods come in one at a time
            stays = math.exp(-rule["hazard"] * (own["time"] - own["at"]))
            m, P, reading, spread = (
                stays * own["m"],
                P + stays * stays * (own["P"] - P),
                D / (U * abs(level)),
                1 / (U * level**2),
            )
        textbook, textbook_df = _textbook(own, rule, s["U"])
        seen, df = (math.nan, 0.0) if rule["sigma"] > 0 else scatter_of(s, rule["hazard"] > 0)
        if textbook > 0 or df >= 1:
            v = seen if seen > 0 else textbook
            if 0 < spread < math.inf:
                least = doubted(reading - m, spread * textbook, textbook_df) / spread
                m, P, positive, v = observe_unsure(m, P, reading, spread, least, seen, df)
            else:
                positive = math.erfc(-m / math.sqrt(2 * P)) / 2
            R, noise = v * scale, v / textbook if textbook > 0 else math.nan
        own["m"], own["P"], own["at"] = m, P, own["time"]
    out[0], out[1], out[2], out[3], out[4], out[5] = m, P, watched, R, noise, level
    out[6], out[7], out[8], out[9] = own["size"][0], own["size"][1], x, positive


@step
def _textbook(own: Record, rule: Record, U: float) -> tuple[float, float]:
    """The variance of one unit that the kind of data implies, or NaN; and its degrees of freedom."""
    if rule["sigma"] > 0:
        return rule["sigma"] ** 2, math.inf
    size, total = own["size"][0] + own["size"][1], own["total"][0] + own["total"][1]
    if rule["kind"] == SUCCESSES:
        return (total + 0.5) * (size - total + 0.5) / (size + 1) ** 2, math.inf
    if rule["kind"] != VALUES:
        return (own["squares"][0] + own["squares"][1] if rule["kind"] == EVENTS else total) / size, math.inf
    if not min(own["df"][0], own["df"][1]) > 0:
        return math.nan, 0.0
    a, b = (
        own["spread"][0] * own["squares"][0] / own["df"][0],
        own["spread"][1] * own["squares"][1] / own["df"][1],
    )
    return (a + b) / U, (a + b) ** 2 / (a * a / own["df"][0] + b * b / own["df"][1]) if a + b > 0 else own[
        "df"
    ][0]
