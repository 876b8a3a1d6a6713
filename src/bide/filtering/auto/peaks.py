"""Peaks that return at one place in the calendar: a week of the year, a date, or a day of the month.

A season's table cannot learn these, since it takes a lone peak for a glitch and a month has no fixed length.
So each outlier is noted with when it would be due again. One that returns more often than this series'
outliers would by chance is a peak: it is taken out of the readings, and put into the forecasts.
"""

import math

import numpy as np

from bide._checks import readonly
from bide._jit import Record, record, step

PEAKS = 10  # a few holidays, and room for some outliers that are still on trial

# "origin" is the day of step 0, from 1970, and "days" the length of a step: 0 without a calendar.
# Each peak is "due" at a time in steps. It has a "day" of the month, or 0 if it is yearly, and has been
# "seen" so many times running: 0 marks an empty place. Its "rivals" are the other readings that were as
# large. "next" is when the first of them could come.
CALENDAR = record(
    *("origin", "days", "next", "readings", "outliers"),
    **dict.fromkeys(("due", "day", "size", "seen", "rivals"), PEAKS),
)

_YEAR = 365.2425
_FIRSTS = readonly(np.arange("1900-01", "2300-01", dtype="M8[M]").astype("M8[D]").astype(float))
_USUAL_PEAKS = 0.15  # that a series has in a year, or in a month, before anything is known of it
_SURE = 3.0  # odds
_LEAST_GAIN = 0.3  # of a peak's size and place, which may drift
_LATE = 3.5  # days by which a reading may follow a date, as after a weekend


@step
def _is_peak(calendar: Record, j: int) -> bool:
    """Whether it has returned too often for chance. The more outliers there are, the fewer can be peaks."""
    if calendar["seen"][j] < 2:
        return False
    steps = (_YEAR / 12 if calendar["day"][j] else _YEAR) / calendar["days"]
    like_it = (calendar["rivals"][j] / calendar["seen"][j] + 1) / steps
    rate = max(calendar["outliers"] / calendar["readings"], like_it)
    return _SURE * steps * rate ** calendar["seen"][j] < _USUAL_PEAKS


@step
def count_peaks(calendar: Record) -> float:
    count = 0.0
    for j in range(PEAKS if calendar["outliers"] > 0 else 0):
        count += _is_peak(calendar, j)
    return count


@step
def peaks_in(calendar: Record, end: float, steps: float) -> float:
    """The sum of those that fall in so many steps, of which the last is at `end`."""
    total = 0.0
    for j in range(PEAKS):
        if end - steps < calendar["due"][j] - 0.5 <= end and _is_peak(calendar, j):
            total += calendar["size"][j]
    return total


@step
def _month_of(day: float) -> int:
    month = min(max(int((day - _FIRSTS[0]) * 12 / _YEAR) - 1, 0), len(_FIRSTS) - 16)
    return month + (day >= _FIRSTS[month + 1]) + (day >= _FIRSTS[month + 2])


@step
def _put_off(calendar: Record, j: int) -> None:
    """To its next turn. A month that is too short has it on its last day."""
    if calendar["days"] != 1:
        calendar["due"][j] += _YEAR / calendar["days"]
        return
    date = calendar["origin"] + calendar["due"][j]
    month = _month_of(date)
    day, later = date - _FIRSTS[month] + 1, month + (1 if calendar["day"][j] else 12)
    again = min(_FIRSTS[later] + (calendar["day"][j] or day), _FIRSTS[later + 1]) - 1
    calendar["due"][j] += max(again - date, 1.0)


@step
def _reach(calendar: Record) -> float:
    """In steps, how far a reading may be from a due time. A date falls in one of two weeks."""
    return 1.0 if 1 < calendar["days"] < 28 else 0.5


@step
def take_peak(calendar: Record, time: float, error: float) -> float:
    """Judge those that are due by a reading's error, and return the part of it that is a peak."""
    taken, reach, calendar["next"] = 0.0, _reach(calendar), math.inf
    for j in range(PEAKS):
        while calendar["seen"][j] > 0 and time - calendar["due"][j] > max(reach, _LATE / calendar["days"]):
            _put_off(calendar, j)  # it had no reading
        late, size = time - calendar["due"][j], calendar["size"][j]
        if calendar["seen"][j] > 0 and late > -reach:
            if (error - taken) / size > 0.5 and (late > -0.5 or not _nearer(calendar, time)):
                calendar["seen"][j] += 1
                gain = max(1 / calendar["seen"][j], _LEAST_GAIN)
                calendar["size"][j] += gain * (error - taken - size)
                calendar["due"][j] += gain * late * (reach == 1)
                if _is_peak(calendar, j):
                    taken = error
                _put_off(calendar, j)
            elif late + 1 >= reach:
                # One miss, as in a lockdown, leaves a peak of long standing on trial.
                calendar["seen"][j] //= 3
                _put_off(calendar, j)
        if calendar["seen"][j] > 0:
            calendar["next"] = min(calendar["next"], calendar["due"][j] - reach)
    return taken


@step
def _nearer(calendar: Record, time: float) -> bool:
    """Whether a reading is at the very time of some peak, or has just been taken for one."""
    nearer = False
    for j in range(PEAKS):
        for turns in range(2):
            due = calendar["due"][j] - turns * _YEAR / calendar["days"]
            nearer |= calendar["seen"][j] > 0 and abs(time - due) <= 0.5
    return nearer


@step
def note_outlier(calendar: Record, time: float, error: float, size: float) -> None:
    """Count a reading. Unless `size` is 0, it is an outlier, and takes a place that is free or least used."""
    calendar["readings"] += 1
    for j in range(PEAKS if calendar["outliers"] > 0 else 0):
        calendar["rivals"][j] += 2 * error * calendar["size"][j] > calendar["size"][j] ** 2
    if size == 0 or not 1 <= calendar["days"] < _YEAR / 2:
        return
    calendar["outliers"] += 1
    date = calendar["origin"] + time
    day = math.floor(date - _FIRSTS[_month_of(date)]) + 1.0
    seen, due = calendar["seen"], calendar["due"]
    for monthly in range(1 + (calendar["days"] == 1)):
        place = 0
        for j in range(PEAKS):
            if (seen[j], -due[j]) < (seen[place], -due[place]):
                place = j
        if seen[place] < 2:
            due[place], calendar["day"][place] = time, monthly * day
            calendar["size"][place], seen[place], calendar["rivals"][place] = size, 1.0, 0.0
            _put_off(calendar, place)
            _drop_if_known(calendar, place)
    calendar["next"] = time


@step
def _drop_if_known(calendar: Record, new: int) -> None:
    """An outlier that has returned, but not yet often enough, already has its place."""
    seen, due, day = calendar["seen"], calendar["due"], calendar["day"]
    for j in range(PEAKS):
        if seen[j] > 1 and (day[j] > 0) == (day[new] > 0) and abs(due[j] - due[new]) <= 0.5:
            seen[new] = 0.0
