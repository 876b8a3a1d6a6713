"""How noisy an experiment's rows really are.

Real counts swing far more than binomial or Poisson laws allow. So the textbook variance is checked against
the scatter between periods, which takes over as it proves larger, and its own uncertainty is counted.
"""

import math

from bide._jit import Record, step
from bide.stopping.experiment.rows import floats
from bide.stopping.experiment.scatter import PERIODS, UNITS, add_row_of_units, between_units, close_units
from bide.stopping.experiment.scatter import add_period as add_closed_period
from bide.stopping.experiment.weighing import Floor, least_of, weigh

NOISE = floats("size", "total", units=UNITS, periods=PERIODS)
_SWINGS_IGNORED = 0.7  # clean periods seldom make swings likelier than this
_SWINGS_BELIEVED = 0.95


@step
def add_unit(noise: Record, size: float, total: float, squares: float) -> None:
    """Add a row to the open period. `squares` is NaN unless the row sums up `size` values."""
    add_row_of_units(noise["units"], size, total, squares)


@step
def close_period(noise: Record) -> None:
    size, total = noise["units"]["size"], noise["units"]["total"]
    if size > 0:
        close_units(noise["units"], size)
        add_closed_period(noise["periods"], total, size, size)
        noise["size"] += size
        noise["total"] += total


@step
def unit_noise(noise: Record, textbook: float, changing: bool) -> tuple[float, float]:
    """The variance for a size of 1 over the closed periods, and its degrees of freedom; or NaN and 0.

    It is exactly the `textbook` one, which may be NaN, while the rows show no more than that.
    """
    units, size = noise["units"], noise["size"]
    if not size > 0:
        return textbook, math.inf if textbook > 0 else 0.0
    shown = between_units(units)
    if textbook > 0 and not (shown / textbook - 1) * math.sqrt(units["df"] / 2) > 2:
        shown = math.nan  # within two standard errors of the textbook
    floor = Floor(
        textbook * size, shown * size, units["df"], max(units["rows"], 1.0) / max(units["periods"], 1.0)
    )
    least, least_df = least_of(floor)
    found = weigh(noise["periods"], noise["total"] / size, floor, changing)
    if not least > 0 or found.variance < least:
        return found.variance / size, found.df if found.variance == found.variance else 0.0
    belief = min((found.swings - _SWINGS_IGNORED) / (_SWINGS_BELIEVED - _SWINGS_IGNORED), 1.0)
    if belief <= 0:
        return textbook if least == floor.textbook else shown, least_df
    return (least + belief * (found.variance - least)) / size, 1 / (
        belief / found.df + (1 - belief) / least_df
    )


# What follows is the older account. Use the one above.


# Sums over periods. A period has a total D, a level C that D is in proportion to, and a size U.
SCATTER = floats(
    *("total", "level", "size", "periods"),
    *("total_squared", "total_by_level", "level_squared", "size_squared"),
    *("last_total", "last_size", "step_squares", "step_weight"),  # for the steps from one period to the next
)


@step
def add_period(s: Record, D: float, C: float, U: float) -> None:
    s["total"] += D
    s["level"] += C
    s["size"] += U
    s["total_squared"] += D * D
    s["total_by_level"] += D * C
    s["level_squared"] += C * C
    s["size_squared"] += U * U
    if U > 0:
        both = U + s["last_size"]
        s["step_squares"] += ((D * s["last_size"] - s["last_total"] * U) / both) ** 2
        s["step_weight"] += U * s["last_size"] / both
        s["last_total"], s["last_size"] = D, U
        s["periods"] += 1


@step
def scatter_of(s: Record, changing: bool) -> tuple[float, float]:
    """The variance of one unit that the periods' scatter implies, and its degrees of freedom; or NaN and 0.

    Where the level may change, only the steps from one period to the next count as noise.
    """
    squares, expected, df = s["step_squares"], s["step_weight"], (s["periods"] - 1) * 2 / 3
    if not changing and s["size"] > 0:
        b = s["total"] / s["level"] if s["level"] else 0.0
        squares = max(s["total_squared"] - 2 * b * s["total_by_level"] + b * b * s["level_squared"], 0.0)
        expected = s["size"] - s["size_squared"] / s["size"]
        df = s["size"] ** 2 / s["size_squared"] - 1
    return (squares / expected, df) if s["periods"] > 1 and df > 0 and expected > 0 else (math.nan, 0.0)


@step
def unit_variance(seen: float, df: float, textbook: float, textbook_df: float) -> tuple[float, float]:
    """One estimate of the unit variance, and its degrees of freedom. It is the textbook's if that will do."""
    if not df:
        return textbook, textbook_df if textbook == textbook else 0.0
    if not textbook > 0:
        return seen, df
    ratio = seen / textbook
    # Wilson and Hilferty's z for the scatter: ignored below 1, and believed from 2.
    z = (ratio ** (1 / 3) - 1 + 2 / (9 * max(df, 1.0))) * math.sqrt(4.5 * max(df, 1.0))
    belief = min(max(z - 1, 0.0), 1.0)
    if belief == 0:
        return textbook, textbook_df
    return textbook * (1 + belief * (ratio - 1)), max(1 / (belief / df + 1 / textbook_df), 1.0)
