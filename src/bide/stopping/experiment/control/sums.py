"""The running sums of a treatment and its control, and the least noise that they show.

The arms are compared period by period, with Mantel and Haenszel's weights. So swings that they share cancel,
and a changing split misleads nobody. A period of weight U has the difference U (new - old), and the level
U (new + old) / 2.
"""

import math

from bide._jit import Record, record, step
from bide.stopping.experiment.change import CHANGE, Mark, Watching, find_change, note_episode, note_period
from bide.stopping.experiment.measures import VALUES
from bide.stopping.experiment.rows import ARM, CLOCK, add_row
from bide.stopping.experiment.scatter import PERIODS, UNITS, add_cell, add_period, between_units, close_units
from bide.stopping.experiment.weighing import Floor, least_of

# `spread` is what the arm's unit variance is multiplied by in the variance of the difference. `largest` is
# above 1 once any row is.
_ARM = record(*ARM, "spread", "largest", units=UNITS)
SUMS = record(
    *("weight", "difference", "level"),
    "paid",  # the level as it is for a relative effect
    *("gains", "losses"),  # rows above and below zero
    "reference",  # the unit variance that each period's own is measured against
    *("mean", "variance"),  # the posterior of an effect that may change
    control=_ARM,
    treatment=_ARM,
    clock=CLOCK,
    periods=PERIODS,
    change=CHANGE,
)
_WELL_MEASURED = 30.0  # degrees of freedom, at which a variance is good to about a quarter
# Each measure puts its own steps in place of these.
unit_variance, pooled_variance = VALUES.variance, VALUES.pooled_variance


@step
def take(arm: Record, given: Record, cell: Record) -> None:
    if given["timed"]:
        arm["squares"] += cell["squares"]
        add_row(arm, 0.0, cell["total"])
        return
    add_row(arm, cell["size"], cell["total"])
    largest = cell["weight"] / cell["size"] if cell["count"] > 1 and cell["size"] > 0 else cell["size"]
    arm["largest"] = max(arm["largest"], largest)
    add_cell(arm["units"], cell, given["free_noise"] > 0 and not given["opaque"])


@step
def close(sums: Record, given: Record, period: float) -> tuple[float, float]:
    """End the open period. Returns its difference and its weight."""
    control, treatment, clock = sums["control"], sums["treatment"], sums["clock"]
    if given["timed"] and clock["times"] > 0:  # each arm was exposed to its share of the time
        for arm, share in ((control, 1 - given["split"]), (treatment, given["split"])):
            exposed = (clock["latest"] - clock["first"] + period) * share
            arm["open_size"] = exposed - arm["size"]
            arm["size"] = exposed
    D = U = 0.0
    if control["open_size"] > 0 and treatment["open_size"] > 0:
        U = 1 / (1 / control["open_size"] + 1 / treatment["open_size"])
        old = control["open_total"] / control["open_size"]
        new = treatment["open_total"] / treatment["open_size"]
        D = U * (new - old)
        C = U if given["absolute"] else U * (new + old) / 2
        sums["weight"] += U
        sums["difference"] += D
        sums["level"] += C
        sums["paid"] += U * (new + old) / 2
        if (old == 0) != (new == 0):  # then D is twice C whatever the noise, so the usual level stands in
            C = U * sums["level"] / sums["weight"]
        add_period(sums["periods"], D, C, U * _own_noise(sums, given, U))
    for arm in (control, treatment):
        close_units(arm["units"], 0.0)  # a period that lacks an arm takes no part
        if arm["open_size"] > 0:  # a total over no size, such as a late conversion, waits for the next period
            arm["open_size"] = arm["open_total"] = 0.0
    return D, U


@step
def _own_noise(sums: Record, given: Record, U: float) -> float:
    """Close the arms' units. Returns how noisy a unit of this period is, against those of the first ones."""
    control, treatment = sums["control"], sums["treatment"]
    own = usual = known = 0.0
    for arm in (control, treatment):
        share = U / arm["open_size"]
        arm["spread"] += U * share
        variance, df = close_units(arm["units"], 4 * U * share)  # at an even split, that is its size
        own += share * _steadied(variance, df, between_units(arm["units"]))
        usual += share * between_units(arm["units"])
        known += arm["units"]["df"]
    if not (_units_show_noise(sums, given) and usual > 0):
        if given["free_noise"] or given["timed"]:
            return 1.0
        size = control["open_size"] + treatment["open_size"]
        total = control["open_total"] + treatment["open_total"]
        usual = _textbook_variance(sums)
        if not usual > 0:
            return 1.0
        # A textbook variance is known as well as the mean is: for counts, to one degree of freedom an event.
        own = _steadied(pooled_variance(size, total, 0.0), total * total / (size * usual), usual)
        known = (control["total"] + treatment["total"]) ** 2 / ((control["size"] + treatment["size"]) * usual)
    if known < _WELL_MEASURED or sums["reference"] == 0:
        sums["reference"] = usual
    return float(own / sums["reference"]) if own > 0 else 1.0


@step
def _steadied(own: float, df: float, usual: float) -> float:
    """A small period's variance is mostly luck, so it is drawn toward the usual one."""
    return (df * own + _WELL_MEASURED * usual) / (df + _WELL_MEASURED)


@step
def _units_show_noise(sums: Record, given: Record) -> bool:
    """Whether the scatter of a period's rows can say more than the measure's law. Single trials cannot."""
    single_trials = given["whole"] and max(sums["control"]["largest"], sums["treatment"]["largest"]) <= 1
    return not (single_trials or given["timed"])


@step
def _textbook_variance(sums: Record) -> float:
    """Of one unit, if the arms are alike."""
    a, b = sums["control"], sums["treatment"]
    return pooled_variance(a["size"] + b["size"], a["total"] + b["total"], a["squares"] + b["squares"])


@step
def floor_of(sums: Record, given: Record) -> Floor:
    """Of the variance of the summed differences."""
    if given["sigma"] > 0:
        return Floor(given["sigma"] ** 2 * sums["weight"], math.nan, 0.0, 1.0)
    textbook = math.nan if given["free_noise"] else _textbook_variance(sums) * sums["weight"]
    a, b = sums["control"]["units"], sums["treatment"]["units"]
    old = sums["control"]["spread"] * between_units(a)
    new = sums["treatment"]["spread"] * between_units(b)
    if not (_units_show_noise(sums, given) and old + new > 0):
        return Floor(textbook, math.nan, 0.0, 1.0)
    welch = 1 / ((old / (old + new)) ** 2 / a["df"] + (new / (old + new)) ** 2 / b["df"])
    return Floor(textbook, old + new, welch, (a["rows"] + b["rows"]) / (a["periods"] + b["periods"]))


@step
def by_arm(sums: Record, given: Record, floor: Floor) -> tuple[float, float]:
    """Each arm's own part of that variance, the control's first, over the floor; or zeros if unknown."""
    a, b = sums["control"], sums["treatment"]
    if floor.df >= _WELL_MEASURED:
        least = least_of(floor)[0]
        old, new = between_units(a["units"]) / least, between_units(b["units"]) / least
    elif given["free_noise"] or given["timed"]:
        old = new = 0.0
    else:
        old = unit_variance(a["total"] / a["size"]) / floor.textbook
        new = unit_variance(b["total"] / b["size"]) / floor.textbook
    return a["spread"] * old, b["spread"] * new


@step
def alike_over_own(sums: Record, given: Record) -> float:
    """The noise that arms which are alike would have, over what these show, if that is more than 1.

    Amounts that are never negative are noisier where there are more of them. So a small arm that has had
    none by luck shows no noise, though it has the most.
    """
    a, b = sums["control"], sums["treatment"]
    own = a["spread"] * a["total"] / a["size"] + b["spread"] * b["total"] / b["size"]
    if not (given["free_noise"] and sums["losses"] == 0 and own > 0) or given["sigma"] > 0:
        return 1.0
    return max((a["spread"] + b["spread"]) * (a["total"] + b["total"]) / (a["size"] + b["size"]) / own, 1.0)


@step
def sparse_variance(sums: Record, given: Record) -> float:
    """The least for the summed differences of totals that are mostly zero: that of counting the others."""
    if not (given["free_noise"] and sums["gains"] > 0 and sums["losses"] == 0):
        return 0.0
    return float(max(4 / sums["gains"] - 2 / sums["periods"]["count"], 0.0) * sums["paid"] ** 2)


@step
def watch(sums: Record, given: Record, now: float) -> None:
    """Look for a change in the periods that have ended."""
    change, count, V = sums["change"], sums["periods"]["count"], sums["periods"]["variance"]
    if given["in_order"] and V > 0:
        U, D, C = sums["weight"], sums["difference"], sums["level"]
        note_period(change, Mark(now, count, D, C, V, U, sums["paid"]))
        floor = least_of(floor_of(sums, given))[0] / V
        floor = floor if floor > 0 else 0.0
        if floor:
            note_episode(change, floor)
        timed, least = given["timed"] > 0, sparse_variance(sums, given) / V
        find_change(change, Watching(floor, False, timed, fading=True, shortest=0.0, least=least))
