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
