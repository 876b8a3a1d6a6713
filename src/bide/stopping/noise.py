"""The rows of an experiment, and how noisy they really are.

Real counts swing far more than binomial or Poisson laws allow. So the textbook variance is checked against
the scatter between periods, which takes over as it proves larger, with Student's t for its uncertainty.
"""

import math
from typing import NamedTuple

from bide._checks import Floats, Ints
from bide._jit import Record, record, step

VALUES, SUCCESSES, COUNTS, EVENTS = range(4)

# Sums over periods. A period has a total D, a level C that D is in proportion to, and a size U.
SCATTER = record(**dict.fromkeys(("D", "C", "U", "DD", "DC", "CC", "UU", "periods"), ()), last=2, steps=2)


class Rows(NamedTuple):
    """Groups' rows end to end, in time order. Group i is rows `starts[i]` up to `starts[i + 1]`.

    Attributes:
        periods: Rows with the same entry are pooled before their scatter is measured.
        size: By row and arm, the control first: trials, units or exposure. NaN where there is nothing.
        total: Successes, counts, or the sum of the values.
        squares: For values, their sum of squares about their mean; for events, that of the amounts about zero.
    """

    times: Floats
    periods: Floats
    size: Floats
    total: Floats
    squares: Floats
    starts: Ints


@step
def add_period(s: Record, D: float, C: float, U: float) -> None:
    s["D"], s["C"], s["U"] = s["D"] + D, s["C"] + C, s["U"] + U
    s["DD"], s["DC"], s["CC"], s["UU"] = s["DD"] + D * D, s["DC"] + D * C, s["CC"] + C * C, s["UU"] + U * U
    if U > 0:
        both = U + s["last"][1]
        s["steps"][0] += ((D * s["last"][1] - s["last"][0] * U) / both) ** 2
        s["steps"][1] += U * s["last"][1] / both
        s["last"][0], s["last"][1], s["periods"] = D, U, s["periods"] + 1


@step
def unit_variance(
    s: Record, textbook: float, textbook_df: float, changing: bool, worth: float
) -> tuple[float, float]:
    """The variance of one unit, and its degrees of freedom. `textbook` is NaN if there is none.

    Where the level may change, only the steps from one period to the next count as noise. A period is
    `worth` less than one degree of freedom if it is far from normal.
    """
    squares, expected, df = s["steps"][0], s["steps"][1], (s["periods"] - 1) * 2 / 3
    if not changing and s["U"] > 0:
        slope = s["D"] / s["C"] if s["C"] else 0.0
        squares = max(s["DD"] - 2 * slope * s["DC"] + slope * slope * s["CC"], 0.0)
        expected, df = s["U"] - s["UU"] / s["U"], s["U"] ** 2 / s["UU"] - 1
    df *= worth
    if not (s["periods"] > 1 and df > 0 and expected > 0):
        return textbook, textbook_df if textbook == textbook else 0.0
    if not textbook > 0:
        return squares / expected, df
    ratio = squares / expected / textbook
    # Wilson and Hilferty's z for the scatter: ignored below 1, and believed from 2.
    z = (ratio ** (1 / 3) - 1 + 2 / (9 * max(df, 1.0))) * math.sqrt(4.5 * max(df, 1.0))
    belief = min(max(z - 1, 0.0), 1.0)
    if belief == 0:
        return textbook, textbook_df
    return textbook * (1 + belief * (ratio - 1)), max(1 / (belief / df + 1 / textbook_df), 1.0)


@step
def time_watched(first: float, last: float, stamps: float, period: float) -> float:
    """The time that the rows cover. Weekends off count, but the odd missing period does not."""
    span = last - first + period
    return stamps * period if 0.9 * span < stamps * period < 1.000001 * span else span
