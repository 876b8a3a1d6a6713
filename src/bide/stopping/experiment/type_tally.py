"""The running sums of an arm of two types, and the log-odds of the good one after each row."""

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
    scatter_of,
    time_watched,
    unit_variance,
)

# `size`, `total` and `squares` run over all rows; `open` holds the size and total of the period under way.
_OWN = record(
    **dict.fromkeys(
        ("size", "total", "squares", "df", "first", "time", "period", "stamps", "log_odds", "at", "longest"),
        (),
    ),
    open=2,
)
TALLY = np.dtype([("own", _OWN), ("scatter", SCATTER)])
COLUMNS = ("log_odds", "noise", "pace", "mean", "size", "misfit", "df")
_WORST_FIT = 25.0  # the most of the better type's misfit that is put down to noise
_USUAL_SILENCE = 8.0  # expected gaps between events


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
    return math.copysign(
        (df + 1) / 2 * math.log1p(abs(bad - good) / (df + min(good, bad, _WORST_FIT))), bad - good
    )


@step
def _flipped(log_odds: float, hazard: float, time: float) -> float:
    """The log-odds after a time in which the type may have changed."""
    flip = -math.expm1(-2 * hazard * time) / 2
    if flip == 0:
        return log_odds
    small = math.exp(-abs(log_odds))
    return math.copysign(math.log((1 - flip + flip * small) / (flip + (1 - flip) * small)), log_odds)


@kernel
def tally(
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
            out[0, t], out[1, t], out[2, t], out[3, t] = prior, 1.0, 0.0, math.nan
            out[4, t] = out[5, t] = out[6, t] = 0.0
            if own["size"] > 0:
                trial[0] = states[i]  # the period may go on, so a copy is closed
                df = _close(trial[0], kind, good, bad, variance, hazard, out[:, t])
                ours = _misfit(kind, own["total"], own["size"], good) / out[1, t]
                theirs = _misfit(kind, own["total"], own["size"], bad) / out[1, t]
                out[0, t] = trial[0]["own"]["log_odds"] if hazard else prior + _evidence(ours, theirs, df)
                out[2, t] = own["size"] / time_watched(own["first"], own["time"], own["stamps"], period[i])
                out[3, t], out[4, t], out[6, t] = own["total"] / own["size"], own["size"], df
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
    amounts = own["squares"] / own["total"] if kind == EVENTS and own["total"] > 0 else 1.0
    pieces = 1
    if kind == EVENTS:
        # A silence like no earlier one is evidence of a low rate. As one period, it would pass for noise.
        pieces += int(min(n / max(3 * own["longest"], _USUAL_SILENCE * amounts / middle), 1000.0))
        own["longest"] = max(own["longest"], n)
    for piece in range(pieces):
        add_period(closed["scatter"], x * (piece == pieces - 1) - middle * n / pieces, n / pieces, n / pieces)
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


@kernel.without_allocation
def means_at(
    evidence: Floats, size: Floats, noise: Floats, df: Floats, kind: int, good: float, bad: float, out: Floats
) -> None:
    """The mean of the rows so far that would have given this evidence, or NaN if none would."""
    reach = 1e4 * abs(good - bad)
    least = bad - reach if kind == VALUES else 0.0
    most = 1.0 if kind == SUCCESSES else bad + reach
    for i in range(len(out)):
        low, high, n = least, most, size[i]
        for _ in range(40 if n > 0 else 0):
            mean = (low + high) / 2
            ours, theirs = _misfit(kind, n * mean, n, good), _misfit(kind, n * mean, n, bad)
            if (_evidence(ours / noise[i], theirs / noise[i], df[i]) > evidence[i]) == (good > bad):
                high = mean
            else:
                low = mean
        out[i] = low if least < low and high < most else math.nan
