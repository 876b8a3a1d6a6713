"""The compiled loop that holds or revises a vector.

Without drift, a value is kept within the stepped ellipsoid about the estimate. With drift, the look-ahead
finds the best hold and its cost g a step, and a value is kept if some hold can keep it for no more than g.
Each hold's region is that ellipsoid about its mean forecast, resized by what g leaves to spare.
A value is also kept while it suits the next step better than the target does: waiting then costs nothing.

The forecast k steps on is Phi_k m. Over a hold, their mean is linear in m, their spread is quadratic in m,
and the variance that they gather is linear in that of m's next move. So the matrices are made once, and the
look-ahead of `losses/squared.py` sees one series whose scatter and variance are what the whole vector's cost.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import inlined, kernel, step
from bide.filtering.learner import Belief, Context, Stretch, stretch_after
from bide.filtering.statespace.factored import condition, factor_each, propagate
from bide.filtering.statespace.model import StateSpace
from bide.filtering.statespace.system import Sensors, Transitions, sensors_at, steps_over
from bide.revising.bands.ellipsoid import Ellipsoid, Pricing, fill_ellipsoid, transformed
from bide.revising.decider import Terms
from bide.revising.losses.squared import PLAN, band, look_ahead

_FIRST_PLANS = 16  # holds of up to about 30 steps; more are made when a row asks for them
_LONGEST = 1e6  # steps: a hold this long is as good as for ever
_LARGEST = 1e60  # an unstable state is followed no further, so that squares stay finite

# A state that reverts could be held for ever, and then any offset would repay a revision. So no hold lasts
# more than this many times a walk's. An offset that is left costs about 1% of what that walk costs.
_REACH = 50.0

# The one series that the look-ahead sees.
_CENTRED, _NO_JUMP = Belief(0.0, 0.0, 0.0), Context(math.nan, math.nan, 1.0, 0.0, 0.0, 1.0)


class Hold(NamedTuple):
    """Over so many steps: the last Phi, the mean one, and the sum of their costs about that mean."""

    steps: float
    last: Floats
    mean: Floats
    spread: Floats

    def then(self, later: "Hold", Gamma: Floats) -> "Hold":
        """The two end to end, merged as variances are, so that a large level loses no digits."""
        steps, gap = self.steps + later.steps, later.mean @ self.last - self.mean
        between = self.steps * later.steps / steps * gap.T @ Gamma @ gap
        spread = self.spread + self.last.T @ later.spread @ self.last + between
        return Hold(steps, later.last @ self.last, self.mean + gap * (later.steps / steps), spread)


class Plans(NamedTuple):
    """Ever longer holds, each a stretch longer than the one before.

    Attributes:
        steps: Of that stretch.
        mean: Takes the estimate to the mean forecast of the whole hold.
        scatter: The quadratic form for what each step of the stretch adds to the hold's spread.
        move: The mean of Phi' Gamma Phi over the stretch.
        complete: Whether there are no longer ones to make.
    """

    steps: Floats
    mean: Floats
    scatter: Floats
    move: Floats
    complete: bool


class NextMove(NamedTuple):
    """One row's estimate and the covariance of its next move.

    `asked` counts the stretches asked for. None starts beyond `reach` steps.
    """

    plans: Plans
    estimate: Floats
    variance: Floats
    asked: Ints
    reach: float


class Horizon:
    """The plans from one time on, given the first step T. Unless F varies, they serve every time."""

    def __init__(self, model: StateSpace, T: Floats, Gamma: Floats, time: float, period: float) -> None:
        self._model = model
        self._Gamma = Gamma
        self._time = time
        self._period = period
        self._first = Hold(1.0, T, T, np.zeros_like(T))
        self.plans = self._first_plans(_FIRST_PLANS)

    def decide(
        self, estimate: Floats, row: int, stop: int, bands: "Bands", work: "Working", out: "Decided"
    ) -> None:
        """Decide a range of rows, and make twice as many plans whenever one asks for more."""
        while (row := _decide(estimate, row, stop, bands, self.plans, work, out)) < stop:
            self.plans = self._first_plans(2 * len(self.plans.steps))

    def _first_plans(self, count: int) -> Plans:
        steps, mean, scatter, move = map(readonly, zip(*islice(self._plans(), count), strict=True))
        return Plans(steps, mean, scatter, move, complete=len(steps) < count)

    def _plans(self) -> Iterator[tuple[float, Floats, Floats, Floats]]:
        Gamma, hold, stretch = self._Gamma, self._first, self._first
        yield 1.0, hold.mean, hold.spread, hold.mean.T @ Gamma @ hold.mean
        while hold.steps < _LONGEST:
            steps = 2.0 ** math.floor(math.log2(stretch_after(hold.steps)))
            if self._model.varies("F"):
                try:
                    stretch = self._step_at(hold.steps + steps / 2)
                except (LookupError, ValueError):  # F comes from a table, which ends here
                    return
            while stretch.steps < steps:
                stretch = stretch.then(stretch, Gamma)
            if not max(np.abs(stretch.last).max(), np.abs(hold.last).max()) < _LARGEST:
                return
            longer = hold.then(stretch, Gamma)
            move = hold.last.T @ (stretch.spread / steps + stretch.mean.T @ Gamma @ stretch.mean) @ hold.last
            yield steps, longer.mean, (longer.spread - hold.spread) / steps, move
            hold = longer

    def _step_at(self, steps: float) -> Hold:
        """One step, with F as it is so many steps on."""
        from scipy.linalg import expm

        T = expm(self._model.at("F", self._time + steps * self._period) * self._period)
        return Hold(1.0, T, T, np.zeros_like(T))


@inlined
def forecast(outlook: NextMove, belief: Belief, covered: float) -> Stretch:
    """The next stretch. All of the drift is in its scatter."""
    plans, m, i = outlook.plans, outlook.estimate, outlook.asked[0]
    outlook.asked[0] += 1
    steps = scatter = move = 0.0
    if i < len(plans.steps) and covered < outlook.reach:
        steps = plans.steps[i]
        for j in range(len(m)):
            for k in range(len(m)):
                scatter += m[j] * plans.scatter[i, j, k] * m[k]
                move += plans.move[i, j, k] * outlook.variance[j, k]
    return Stretch(steps, 0.0, max(scatter, 0.0), max(move, 0.0), 0.0, 0.0, 0.0)


@step
def mean_forecast(plans: Plans, plan: int, estimate: Floats, out: Floats) -> None:
    """Over one of the holds."""
    for i in range(len(out)):
        total = 0.0
        for j in range(len(out)):
            total += plans.mean[plan, i, j] * estimate[j]
        out[i] = total


class Bands(NamedTuple):
    """The ellipsoids for no drift, with the covariance of the estimate's next move. Rows share entries."""

    still: Ellipsoid
    variance: Floats
    entry: Ints


class Decided(NamedTuple):
    """What the loop fills in, one row a reading. `VectorTrack` explains the fields."""

    forecast: Floats
    target: Floats
    centre: Floats
    radii: Floats
    half_width: Floats
    previous: Floats
    held: Floats
    distance: Floats


class Working(NamedTuple):
    """What lasts from row to row: the costs, the value in force, and room to work in."""

    switch_cost: float
    drifts: bool
    table: Floats
    held: Floats
    scratch: Floats
    spare: Floats
    asked: Ints


@step
def decide_rows(
    estimate: Floats, first: int, stop: int, bands: Bands, plans: Plans, work: Working, out: Decided
) -> int:
    """Decide a range of rows. Stops early, and says where, at one that needs longer plans."""
    held, n = work.held, len(work.held)
    for t in range(first, stop):
        entry = bands.entry[t]
        m, axes, radii, variance = estimate[t], bands.still.axes[entry], out.radii[t], bands.variance[entry]
        for i in range(n):
            radii[i] = bands.still.radii[entry, i]
            out.forecast[t, i] = out.target[t, i] = out.centre[t, i] = m[i]
        if work.drifts and m[0] == m[0]:
            _lead(NextMove(plans, m, variance, work.asked, _reach(variance, axes, work)), axes, work, out, t)
            if work.asked[0] > len(plans.steps) and not plans.complete:
                return t
        total = _squared_distance(out.centre[t], held, axes, radii)
        out.distance[t] = math.sqrt(total)
        publish = total > 1 or held[0] != held[0]
        for i in range(n):
            out.previous[t, i] = held[i]
            out.held[t, i] = held[i] = out.target[t, i] if publish else held[i]
            alone = 0.0
            for j in range(n):
                alone += (axes[i, j] / radii[j]) ** 2 if axes[i, j] != 0 else 0.0
            out.half_width[t, i] = 1 / math.sqrt(alone) if m[0] == m[0] else math.nan
    return stop


_decide = kernel.without_allocation(decide_rows)


@step
def _lead(outlook: NextMove, axes: Floats, work: Working, out: Decided, t: int) -> None:
    """Set the target, and the centre and radii of the hold that suits the value in force best."""
    plans, m, radii, priced = outlook.plans, outlook.estimate, out.radii[t], work.scratch
    work.asked[0] = 0
    still = band(work.table, forecast(outlook, _CENTRED, 0.0).move, work.switch_cost) ** 2
    work.asked[0] = 0
    terms = Terms(work.switch_cost, 0.0, work.table, priced, None, _NO_JUMP, False)
    best = look_ahead(_CENTRED, terms, forecast, outlook)  # type: ignore[arg-type]
    g = best.above**2
    # What drift adds to g is the same in every direction, so a strong drift leaves a ball.
    for i in range(len(m)):
        radii[i] = math.sqrt(radii[i] ** 2 + g - still if g >= still else radii[i] ** 2 * g / still)
    chosen = nearest = 0
    least, room = math.inf, 1.0
    for plan in range(work.asked[0] - 1):  # the look-ahead leaves each one's length, mean and running cost
        chosen = plan if priced[PLAN * plan] <= best.steps else chosen
        if priced[PLAN * plan + 2] < g:
            left = 1 - priced[PLAN * plan + 2] / g
            mean_forecast(plans, plan, m, work.spare)
            distance = _squared_distance(work.spare, work.held, axes, radii) / left
            if distance < least:
                least, nearest, room = distance, plan, left
    mean_forecast(plans, 0, m, out.forecast[t])
    mean_forecast(plans, chosen, m, out.target[t])
    mean_forecast(plans, nearest, m, out.centre[t])
    for i in range(len(m)):
        radii[i] *= math.sqrt(room)
    if least > 1:
        ahead = out.forecast[t]
        revising = _error_cost(ahead, out.target[t], axes)
        if _error_cost(ahead, work.held, axes) < revising:
            for i in range(len(m)):
                out.centre[t, i] = ahead[i]
                radii[i] = math.sqrt(revising)


@inlined
def _reach(variance: Floats, axes: Floats, work: Working) -> float:
    """The most steps in which a revision must repay its cost, from a walk that moves as the estimate does."""
    move = 0.0
    for j in range(len(axes)):
        for i in range(len(axes)):
            for k in range(len(axes)):
                move += axes[i, j] * variance[i, k] * axes[k, j]
    cost_a_step = band(work.table, move, work.switch_cost) ** 2
    return _REACH * 2 * work.switch_cost / cost_a_step if cost_a_step > 0 else math.inf


@step
def _error_cost(state: Floats, held: Floats, axes: Floats) -> float:
    total = 0.0
    for j in range(len(held)):
        total += _along(state, held, axes, j) ** 2
    return total


@inlined
def _along(centre: Floats, held: Floats, axes: Floats, axis: int) -> float:
    total = 0.0
    for i in range(len(held)):
        total += axes[i, axis] * (centre[i] - held[i])
    return total


@step
def _squared_distance(centre: Floats, held: Floats, axes: Floats, radii: Floats) -> float:
    total = 0.0
    for j in range(len(held)):
        along = _along(centre, held, axes, j)
        total += (along / radii[j]) ** 2 if along != 0 else 0.0
    return total


# From a filter's covariance to the band for no drift, by way of the estimate's next move.


class Ahead(NamedTuple):
    """One period on from each of some times, and a full reading then."""

    steps: Transitions
    sensors: Sensors

    @classmethod
    def of(cls, model: StateSpace, times: Floats, period: float, integrated: bool) -> Self:
        starts = times if model.varies("FAQR" if integrated else "FQ") else np.zeros(len(times))
        steps = steps_over(model, starts, starts + period, integrated)
        missing = np.zeros((len(times), model.shape[0]), np.bool_)
        return cls(steps, sensors_at(model, times + period, missing, integrated))


@kernel
def size_bands(P: Floats, steps: Transitions, sensors: Sensors, pricing: Pricing, out: Bands) -> None:
    """An entry for each covariance. A lone table of steps or of sensors serves them all."""
    Ts, Gs, qs, step_of = steps
    _, Zs, hs, sensors_of = sensors
    n, size = P.shape[1], Ts.shape[1]
    U, d = np.zeros((1, size, size)), np.zeros((1, size))
    scratch, K = np.empty((size + 2, 2 * size)), np.empty(size)
    for entry in range(len(P)):
        s, o, move = step_of[entry % len(step_of)], sensors_of[entry % len(sensors_of)], out.variance[entry]
        U.fill(0.0)
        d.fill(0.0)
        for i in range(size):
            U[0, i, i] = 1.0
        factor_each(P[entry : entry + 1], U, d)
        propagate(U[0], d[0], Ts[s], Gs[s], qs[s], scratch)
        move.fill(0.0)
        for k in range(hs.shape[1]):
            F = condition(U[0], d[0], Zs[o, k], hs[o, k], K)
            for i in range(n):
                for j in range(n):
                    move[i, j] += K[i] * K[j] * F
        fill_ellipsoid(transformed(Ts[s, :n, :n], move), pricing, out.still, entry)
