"""Each variant's chance of being the best arm, the control included.

Variant i shows x_i = gain_i + u + e_i, where u is the control's luck, which they all share. Given u the
gains are independent, so the chance is a double integral: over u, and over the best arm's gain t > 0.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel, step
from bide._threads import in_chunks
from bide.stopping.experiment.priors.mixture import lift_over_scale
from bide.stopping.experiment.priors.prior import Prior
from bide.stopping.experiment.priors.student import StudentPrior

_REACH = 4.5  # standard deviations, past which a normal curve adds nothing that shows
_FINENESS = 0.3  # a cell's width over that of the curves near it: chances are then good to about 0.003
_MOST_LUCKS = 200  # values of u; only a control with a thousandth of the traffic needs more
_CHUNK = 500  # experiments


class Gains(NamedTuple):
    """The variants of many experiments, end to end from `starts`.

    Attributes:
        own: The variance of e.
        shared: The variance of u, for each experiment.
        luck: Roughly what u was, for each experiment, and `mean` roughly each gain. They place the grids.
    """

    starts: Ints
    observed: Floats
    own: Floats
    mean: Floats
    shared: Floats
    luck: Floats


def chances_of_best(gains: Gains, prior: Prior) -> Floats:
    """What an experiment's chances lack of 1 is its control's."""
    tails = prior.tails if isinstance(prior, StudentPrior) else math.inf
    scale = prior.lift / lift_over_scale(tails) if tails < math.inf else prior.lift
    gains = Gains(readonly(gains.starts, np.int64), *map(readonly, gains[1:]))
    out = np.zeros(len(gains.observed))
    in_chunks(
        lambda first, stop: _integrate(gains, first, stop, float(scale), float(tails), out),
        len(gains.shared),
        _CHUNK,
        "Comparing",
    )
    return out


@kernel
def _integrate(gains: Gains, first: int, stop: int, scale: float, tails: float, out: Floats) -> None:
    for e in range(first, stop):
        a, b = gains.starts[e], gains.starts[e + 1]
        x, own, shared = gains.observed[a:b], gains.own[a:b], gains.shared[e]
        t, log_mass = _cells(x, gains.mean[a:b], own, shared, scale)
        if tails < math.inf:
            log_mass -= (tails + 1) / 2 * np.log1p((t / scale) ** 2 / tails)
        else:
            log_mass -= 0.5 * (t / scale) ** 2
        low = min(gains.luck[e], 0.0) - _REACH * math.sqrt(shared)
        high = max(gains.luck[e], 0.0) + _REACH * math.sqrt(shared)
        narrowest = 1 / math.sqrt(1 / shared + (1 / own).sum())  # that u's posterior can be
        lucks = np.linspace(low, high, int(min((high - low) / (1.2 * narrowest) + 2, _MOST_LUCKS)))
        log_weights = -0.5 * lucks**2 / shared
        chances, mass = np.zeros((len(lucks), b - a)), np.empty((b - a, len(t)))
        for k in range(len(lucks)):
            for i in range(b - a):
                log_weights[k] += _posterior(t, log_mass, x[i] - lucks[k], own[i], mass[i])
            _race(t, mass, chances[k])
        weights = np.exp(log_weights - log_weights.max())
        for i in range(b - a):
            out[a + i] = (weights * chances[:, i]).sum() / weights.sum()


@step
def _cells(x: Floats, mean: Floats, own: Floats, shared: float, scale: float) -> tuple[Floats, Floats]:
    """Cells of gain, narrow near zero and wherever a gain may lie: their middles and log widths."""
    sd, reach = np.sqrt(own), _REACH * np.sqrt(own + shared)
    bounds = [0.0]
    for way in (-1.0, 1.0):
        at, end = 0.0, (np.maximum(way * x, way * mean) + reach).max()
        while at == 0 or at < end:
            width = (scale + at) / 2
            for i in range(len(x)):
                away = min(abs(way * at - x[i]), abs(way * at - mean[i]))
                width = min(width, sd[i] + max(away - reach[i] / 2, 0.0) / 2)
            at += max(_FINENESS * width, 1e-14 * at)
            bounds.append(way * at)
    ends = np.array(bounds)
    below = (ends < 0).sum()
    ends = np.concatenate((ends[below::-1], ends[below + 1 :]))
    return (ends[1:] + ends[:-1]) / 2, np.log(ends[1:] - ends[:-1])


@step
def _posterior(t: Floats, log_mass: Floats, x: float, variance: float, mass: Floats) -> float:
    """Write each cell's chance after the estimate x, and return the log of how likely x was."""
    peak, total = -math.inf, 0.0
    for j in range(len(t)):
        mass[j] = log_mass[j] - (t[j] - x) ** 2 * (0.5 / variance)
        peak = max(peak, mass[j])
    for j in range(len(t)):
        mass[j] = math.exp(mass[j] - peak) if mass[j] > peak - 14 else 0.0
        total += mass[j]
    mass *= 1 / total
    return peak + math.log(total)


@step
def _race(t: Floats, mass: Floats, chances: Floats) -> None:
    """The chance that the largest gain is in a cell is shared out by how likely each is to be on top."""
    below, claims, before = np.zeros(len(mass)), np.zeros(len(mass)), 0.0
    for j in range(len(t)):
        after, claimed = 1.0, 1e-300
        for i in range(len(mass)):
            claims[i] = mass[i, j] / (below[i] + mass[i, j] / 2 + 1e-300)
            claimed += claims[i]
            below[i] += mass[i, j]
            after *= below[i]
        if t[j] > 0:
            for i in range(len(mass)):
                chances[i] += (after - before) / claimed * claims[i]
        before = after
