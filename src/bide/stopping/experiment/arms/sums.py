"""Running sums for tests of many arms, which compare the arms only within a period.

An arm's mean in a period is that period's level plus the arm's own effect. The sums are the normal equations
of that model with the levels taken out, so a swing that all arms share favours none of them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints
from bide._jit import Record, kernel, step
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.noise import NOISE, close_period, unit_noise
from bide.stopping.experiment.rows import counts, floats, settings_of
from bide.stopping.experiment.scatter import add_cell, add_period, close_units

# `seen` is the arm's whole size. `size` and `total` fade if arms may change. `lead` is its total beyond its
# periods' levels, over the `shared` size that it had in company, last at the period numbered `met`.
# The noise is that of its `own` periods, and that of its lead when `compared` with the other arms.
# The `recent` sums are a lead, its size and its variance in units, in which old periods count for less.
_RECENT = ("recent_lead", "recent_size", "recent_noise")
_KEPT = 0.85  # of the recent sums at each period, so that they mostly tell of the last two weeks of days
ARM = floats(
    "rows",
    "seen",
    "seen_total",
    "size",
    "total",
    "lead",
    "shared",
    "met",
    *_RECENT,
    own=NOISE,
    compared=NOISE,
)
# `gap` is the shortest between two times, and `opened` is when the latest of the `periods` began.
CLOCK = floats("first", "latest", "gap", "period", "periods", "opened")


class Sums(NamedTuple):
    """Test i has the clock `clocks[i]`, and the arms `starts[i]` up to `starts[i + 1]`.

    Attributes:
        links: For each arm, its row of the information matrix of its test's effects.
    """

    starts: Ints
    clocks: Record
    arms: Record
    links: Floats


class ArmRows(NamedTuple):
    """Tests' rows end to end, in time order. `arm` is a place in `Sums.arms`; see `Rows` for the rest."""

    starts: Ints
    times: Floats
    periods: Floats
    arm: Ints
    cells: Record


@dataclass(frozen=True)
class ArmLearner:
    """`lift` is how far apart arms usually are, and `hazard` the rate at which one becomes as if new."""

    measure: Measure
    lift: float
    absolute: bool = False
    hazard: float = 0.0

    def learn(self, sums: Sums, rows: ArmRows) -> None:
        """Move the sums on. The last period stays open, since a later run may add to it."""
        _learn.using(textbook=self.measure.pooled_variance)(settings_of(self, self.measure), sums, rows)

    def closed(self, sums: Sums) -> Sums:
        """A copy with the last period counted."""
        sums = sums._replace(arms=sums.arms.copy(), links=sums.links.copy())
        _close_all(sums)
        arms, late = sums.arms, sums.arms["own"]["units"]["total"]  # what no period has taken up
        spread = np.divide(late, arms["seen"], out=np.zeros(len(late)), where=arms["seen"] > 0)
        for total, size in (("seen_total", "seen"), ("total", "size")):
            arms[total] += spread * arms[size]
        arms["lead"] += np.einsum("ab,ab->a", sums.links, _by_test(spread, sums))
        return sums


def _by_test(x: Floats, sums: Sums) -> Floats:
    """For each arm, the entries of its test's arms, laid out as its links are."""
    first = np.repeat(sums.starts[:-1], np.diff(sums.starts))
    return x.take(first[:, None] + np.arange(sums.links.shape[1]), mode="clip")


@step
def textbook(size: float, total: float, squares: float) -> float:
    """Stands for a measure's `pooled_variance`."""
    return math.nan


@kernel
def _learn(settings: Record, sums: Sums, rows: ArmRows) -> None:
    given = settings[0]
    for i in range(len(sums.clocks)):
        clock, first, stop = sums.clocks[i], sums.starts[i], sums.starts[i + 1]
        for t in range(rows.starts[i], rows.starts[i + 1]):
            now, cell = rows.times[t], rows.cells[t]
            if not counts(cell):
                continue
            if clock["periods"] == 0:
                clock["first"] = clock["latest"] = clock["opened"] = now
                clock["gap"] = math.inf
                clock["period"] = rows.periods[t]
                clock["periods"] = 1.0
            elif rows.periods[t] != clock["period"]:
                _close(sums.arms[first:stop], sums.links[first:stop], clock["periods"])
                if given["hazard"] > 0:
                    _fade(sums.arms[first:stop], sums.links[first:stop], given, now - clock["opened"])
                clock["opened"] = now
                clock["period"] = rows.periods[t]
                clock["periods"] += 1
            if now > clock["latest"]:
                clock["gap"] = min(clock["gap"], now - clock["latest"])
                clock["latest"] = now
            arm = sums.arms[rows.arm[t]]
            arm["rows"] += cell["count"]
            summary = given["free_noise"] > 0 and not given["opaque"]
            add_cell(arm["own"]["units"], cell, summary)
            add_cell(arm["compared"]["units"], cell, summary)


@kernel
def _close_all(sums: Sums) -> None:
    for i in range(len(sums.clocks)):
        first, stop = sums.starts[i], sums.starts[i + 1]
        _close(sums.arms[first:stop], sums.links[first:stop], sums.clocks[i]["periods"])


@step
def _close(arms: Record, links: Floats, number: float) -> None:
    """End one test's open period."""
    N = X = 0.0
    for a in range(len(arms)):
        N += arms[a]["own"]["units"]["size"]
        # A total over no size, such as a late conversion, waits for the arm's next period.
        X += arms[a]["own"]["units"]["total"] * (arms[a]["own"]["units"]["size"] > 0)
    for a in range(len(arms)):
        arm = arms[a]
        n, x = arm["own"]["units"]["size"], arm["own"]["units"]["total"]
        if n == 0:
            continue
        arm["seen"] += n
        arm["seen_total"] += x
        arm["size"] += n
        arm["total"] += x
        noise = arm["compared"]
        close_units(noise["units"], n)
        if n < N:
            D, U = x - n * X / N, n * (N - n) / N
            arm["lead"] += D
            arm["shared"] += n
            arm["met"] = number
            arm["recent_lead"] = _KEPT * arm["recent_lead"] + D
            arm["recent_size"] = _KEPT * arm["recent_size"] + n
            arm["recent_noise"] = _KEPT**2 * arm["recent_noise"] + n
            for b in range(len(arms)):
                links[a, b] += U if a == b else -n * arms[b]["own"]["units"]["size"] / N
            add_period(noise["periods"], D, U, U)
            noise["size"] += U
            noise["total"] += D
    for a in range(len(arms)):
        close_period(arms[a]["own"])


@step
def noise_of(arm: Record, usual: float, changing: bool) -> tuple[float, float]:
    """The variance of one unit and its degrees of freedom, less shared swings if the arm has had company."""
    return unit_noise(arm["compared"] if arm["shared"] > 0 else arm["own"], usual, changing)


@step
def _fade(arms: Record, links: Floats, given: Record, elapsed: float) -> None:
    """Let each arm's effect drift: the Kalman filter's step in time, written for information."""
    size = total = 0.0
    for a in range(len(arms)):
        size += arms[a]["size"]
        total += arms[a]["total"]
    usual = math.nan if given["free_noise"] else textbook(size, total, 0.0)
    spread = given["lift"] * (1.0 if given["absolute"] else total / size)
    changed = -math.expm1(-given["hazard"] * elapsed)
    for a in range(len(arms)):
        arm = arms[a]
        if arm["size"] == 0:
            continue
        noise = noise_of(arm, usual, True)[0]
        # Until the noise is known, the evidence fades only by the chance of a change.
        drift = 2 * changed * spread**2 / noise if noise > 0 else changed / arm["size"]
        kept = 1 / (1 + drift * arm["size"])
        arm["size"] *= kept
        arm["total"] *= kept
        arm["shared"] *= kept
        gain, lead, row = drift / (1 + drift * links[a, a]), arm["lead"], links[a].copy()
        for b in range(len(arms)):
            arms[b]["lead"] -= gain * row[b] * lead
            for c in range(len(arms)):
                links[b, c] -= gain * row[b] * row[c]
