"""Outliers. An error is taken to be normal with flat tails: past some size, all are equally likely.

A reading in a tail is held apart from the members, and the next readings judge it. If they come back it was
a blip, and if two more stay with it, it was a shift. Until then its chance of lasting follows from how often
this series' earlier ones did.
"""

import math

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import Record, kernel, step
from bide.filtering.series import Series

# These are fields of a filter.
OUTLIERS = {
    "pending": (),  # what is held apart
    "repeated": (),  # 1 if a second reading has stayed with it
    "outlier": (),  # the square of the last one, fading
    "outliers": (),  # how many there were lately, how many had a second reading, and how many a third
    "pairs": (),
    "lasted": (),
    "shifts": (),  # the mean square, a reading, of the shifts that outliers proved to be
    "shift_rate": (),  # how many there are, a reading
}

_KEEP = 0.9  # the last ten or so outliers count
# Before a series has shown its ways, the chances that an outlier is still there at the next reading.
_FIRST_LASTS, _SECOND_LASTS = 0.1, 0.45
_DWARFS = 10.0  # times the usual shift, or the least outlier

_MARGIN = 3.0  # times the range of the other readings
_FEWEST = 16  # readings, to know that range


@step
def usually_lasts(f: Record, members: Record) -> float:
    """The chance that an outlier proves to be a shift, at its first reading."""
    doubt = members["outlier_doubt"]
    return (f["lasted"] + doubt * _FIRST_LASTS) / (f["outliers"] + doubt)


@step
def chance_lasts(f: Record, members: Record) -> float:
    """Of the outlier that is pending. A lone one that dwarfs all that went before is most likely a slip."""
    if f["repeated"]:
        doubt = members["outlier_doubt"]
        return (f["lasted"] + doubt * _SECOND_LASTS) / (f["pairs"] + doubt)
    usual = f["shifts"] / f["shift_rate"] if f["shift_rate"] > 0 else 0.0
    known = _DWARFS**2 * max(usual, members["tail"] ** 2 * f["slow"])
    return usually_lasts(f, members) * min(known / f["pending"] ** 2, 1.0) ** 2


@step
def judge(f: Record, error: float) -> tuple[float, float]:
    """Judge what is pending by the next error. Returns the shift that it proves to be, or the blip's sum."""
    shift = passed = 0.0
    f["outlier"] *= _KEEP
    if f["pending"] != 0:
        share = min(max(error / f["pending"], 0.0), 1.0)
        if share > 0.5 and not f["repeated"]:
            f["pending"] *= share
            f["repeated"] = 1.0
        else:
            if share > 0.5:
                shift = share * f["pending"]
            else:
                passed = f["pending"] * (1 + f["repeated"])
            f["outliers"] = _KEEP * f["outliers"] + 1
            f["pairs"] = _KEEP * f["pairs"] + f["repeated"]
            f["lasted"] = _KEEP * f["lasted"] + share * f["repeated"]
            f["pending"] = f["repeated"] = 0.0
    rate = max(0.01, 1 / (f["readings"] + 1))
    f["shifts"] += rate * (shift * shift - f["shifts"])
    f["shift_rate"] += rate * ((shift != 0) - f["shift_rate"])
    return shift, passed


# Lone readings far outside the range of the rest, such as a slipped decimal point.


def without_glitches(series: Series) -> tuple[Series, Floats]:
    """The series with a gap for each glitch, and the value of the first in each, or NaN."""
    y, first = series.values.copy(), np.full(len(series.lengths), np.nan)
    _blank(y, series.starts, first)
    return series._replace(values=readonly(y)), first


@kernel.without_allocation
def _blank(y: Floats, starts: Ints, first: Floats) -> None:
    for i in range(len(first)):
        top = high = -math.inf  # the two greatest readings, and the two least
        bottom = low = math.inf
        n = 0
        for t in range(starts[i], starts[i + 1]):
            if y[t] == y[t]:
                top, high = max(top, y[t]), max(high, min(top, y[t]))
                bottom, low = min(bottom, y[t]), min(low, max(bottom, y[t]))
                n += 1
        if n >= _FEWEST and high > low:
            for t in range(starts[i + 1] - 1, starts[i] - 1, -1):
                if max(y[t] - high, low - y[t]) > _MARGIN * (high - low):
                    first[i], y[t] = y[t], math.nan


@step
def take_out_shift(y: Floats, times: Floats, until: float) -> tuple[float, float]:
    """Undo a change that dwarfs all the others, if it comes by then and lasts. Gives its size and time.

    A season's table takes its first two cycles at their word, and would echo such a shift for many more.
    """
    largest = second = 0.0
    at, last = 0, math.nan
    for t in range(len(y)):
        change, last = y[t] - last, y[t] if y[t] == y[t] else last
        if abs(change) > abs(largest):
            largest, second, at = change, abs(largest), t
        elif abs(change) > second:
            second = abs(change)
    if not (abs(largest) > _MARGIN * second and at + 2 < len(y) and times[at] <= until):
        return 0.0, math.nan
    for t in range(at, len(y)):
        y[t] -= largest
    return largest, times[at]
