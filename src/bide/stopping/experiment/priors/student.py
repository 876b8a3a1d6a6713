"""A fat-tailed prior: most effects are tiny, and a few are large.

Neither its posterior nor its edges have a closed form. Each is solved at the nodes of a grid, when first
needed, and all the tests near a node share it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import heavy, kernel, step
from bide.stopping.experiment.priors.prior import EffectPosterior, Estimate, Mixture, student
from bide.stopping.experiment.priors.walk import WalkTerms, solve_mixture
from bide.stopping.grids import nodes_around
from bide.stopping.normal_walk import SAMPLES, Table

# Posteriors are tabled by z, most finely near zero, and by ln(lift / standard error): good to about 0.5%.
_Z_UNIT, _Z_STEP = 3.0, 0.015
_Z = readonly(_Z_UNIT * np.sinh(_Z_STEP * np.arange(400)))
_POSTERIOR_STEP = 0.1
_FLAT = 20.0  # ln(lift / standard error) beyond which either the prior or the data count for nothing
# Edges are solved this far apart in ln(lift / one review's noise), and in ln(discount rate).
_LIFT_STEP, _RATE_STEP = 0.35, 0.5
_MOST_PULL = 40.0  # standard errors; no prior here draws an estimate further toward zero
_MEAN, _HARM, _LOSS, _LOW, _HIGH = range(5)
_ROOT_2PI = math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class StudentPrior:
    """Student's t with `tails` degrees of freedom."""

    lift: float
    tails: float
    shifts = False

    def mixture(self, widest: float) -> Mixture:
        return student(self.tails, self.lift, widest)

    def observed_for(self, estimate: Estimate, mean: Floats) -> Floats:
        """By bisection, and then along a straight line."""
        low, width = mean, _MOST_PULL * self._error(estimate)
        for _ in range(9):
            width = width / 2
            low = low + width * (self.mean(estimate._replace(observed=low + width)) < mean)
        below, above = (self.mean(estimate._replace(observed=x)) for x in (low, low + width))
        return low + width * (mean - below) / np.where(above > below, above - below, np.inf)

    def mean(self, estimate: Estimate) -> Floats:
        return np.sign(estimate.observed) * self._error(estimate) * self._read(estimate, _MEAN)[0]

    def posterior(self, estimate: Estimate) -> EffectPosterior:
        mean, harm, low, high = self._read(estimate, _MEAN, _HARM, _LOW, _HIGH)
        error, up = self._error(estimate), estimate.observed >= 0
        return EffectPosterior(
            np.sign(estimate.observed) * mean * error,
            np.where(estimate.observed == 0, 0.5, np.where(up, 1 - harm, harm)),
            np.where(up, low, -high) * error,
            np.where(up, high, -low) * error,
        )

    def gain(self, estimate: Estimate) -> Floats:
        mean, loss = self._read(estimate, _MEAN, _LOSS)
        return (loss + mean * (estimate.observed > 0)) * self._error(estimate)

    def observed_edges(self, estimate: Estimate, rate: float, share: float) -> Floats:
        edges = np.zeros((2, len(estimate.reviews)))
        for rows, weight, table in self._tables(estimate, rate, share):
            edges[:, rows] += weight * table.edges(estimate.reviews[rows])
        return edges * self._move(estimate)

    def values(self, estimate: Estimate, rate: float, share: float) -> Floats:
        log_size, shape = (np.zeros((len(estimate.reviews), width)) for width in (1, SAMPLES))
        for rows, weight, table in self._tables(estimate, rate, share):
            value = table.values(estimate.reviews[rows])
            # From node to node the value's size follows a power law, and its shape barely changes.
            size = np.maximum(value[:, [SAMPLES // 2]], 1e-300)
            log_size[rows] += weight[:, None] * np.log(size)
            shape[rows] += weight[:, None] * value / size
        return shape * np.exp(log_size) * self._move(estimate)[:, None]

    def _error(self, estimate: Estimate) -> Floats:
        return np.clip(np.sqrt(estimate.variance), self.lift * 1e-100, self.lift * math.exp(_FLAT))

    def _move(self, estimate: Estimate) -> Floats:
        """How far the next review's noise moves the estimate."""
        return self._error(estimate) / np.sqrt(estimate.reviews + 1)

    def _read(self, estimate: Estimate, *figures: int) -> list[Floats]:
        """Figures of the posterior for the estimate's size, in standard errors."""
        error = self._error(estimate)
        if not len(error):
            return [error for _ in figures]
        z, place = np.abs(estimate.observed) / error, _place(self.lift / error, _POSTERIOR_STEP)
        node = np.floor(place).astype(int)
        first = node.min()
        table = np.zeros((5, node.max() - first + 2, len(_Z)))
        for k in np.flatnonzero(np.convolve(np.bincount(node - first), [1, 1])):
            table[:, k] = _posteriors(self.tails, int(first + k))
        j = np.minimum(np.arcsinh(z / _Z_UNIT) / _Z_STEP, len(_Z) - 2).astype(int)
        along = (z - _Z[j]) / (_Z[j + 1] - _Z[j])  # past the table's end, the figures are straight lines
        cell, across = (node - first) * len(_Z) + j, place - node
        found = []
        for figure in figures:
            flat = table[figure].ravel()
            near, far = (flat[i] + along * (flat[i + 1] - flat[i]) for i in (cell, cell + len(_Z)))
            found.append(near + across * (far - near))
        return found

    def _tables(self, estimate: Estimate, rate: float, share: float) -> Iterator[tuple[Ints, Floats, Table]]:
        """The solved tests that surround these: rows, their weights, and a solution."""
        lift = _place(self.lift / (self._error(estimate) * np.sqrt(estimate.reviews)), _LIFT_STEP)
        for rows, weight, (i, j) in nodes_around([lift, np.full(len(lift), math.log(rate) / _RATE_STEP)]):
            prior = StudentPrior(math.exp(i * _LIFT_STEP), self.tails)
            yield rows, weight, solve_mixture(prior, WalkTerms(math.exp(j * _RATE_STEP), share))


def _place(ratio: Floats, spacing: float) -> Floats:
    return np.clip(np.log(ratio), -_FLAT, _FLAT) / spacing


@lru_cache(2048)
def _posteriors(tails: float, node: int) -> Floats:
    """After each estimate in `_Z`, with unit noise: the posterior's mean, chance of a loss, expected loss,
    and 2.5% and 97.5% quantiles.
    """
    posterior = student(tails, math.exp(node * _POSTERIOR_STEP), _Z[-1]).given(_Z[:, None], 1.0)
    out = np.empty((5, len(_Z)))
    out[_MEAN] = (posterior.chances * posterior.means).sum(axis=1)
    _tails(*posterior, out)
    return out


@kernel.without_allocation
@heavy
def _tails(all_weights: Floats, all_means: Floats, sd: Floats, out: Floats) -> None:
    """The estimates rise, so each quantile's search starts at the last.

    Whole-array arithmetic is left to NumPy, since it would take seconds to compile.
    """
    low = high = 0.0
    for i in range(len(all_means)):
        weights, means = all_weights[i], all_means[i]
        low = _quantile(0.025, low, weights, means, sd)
        high = _quantile(0.975, high, weights, means, sd)
        harm = loss = 0.0
        for k in range(len(sd)):
            t = means[k] / sd[k]
            below = 0.5 * math.erfc(t / math.sqrt(2))
            harm += weights[k] * below
            loss += weights[k] * sd[k] * (math.exp(-0.5 * t * t) / _ROOT_2PI - t * below)
        out[_HARM, i] = harm
        out[_LOSS, i] = loss
        out[_LOW, i] = low
        out[_HIGH, i] = high


@step
def _quantile(chance: float, x: float, weights: Floats, means: Floats, sd: Floats) -> float:
    """Newton's method from x, kept inside a bracket because the posterior may have two peaks."""
    low, high = -3.0, means[-1] + 3.0
    for _ in range(200):
        below = density = 0.0
        for k in range(len(sd)):
            if weights[k] > 1e-9:
                t = (x - means[k]) / sd[k]
                below += weights[k] * 0.5 * math.erfc(-t / math.sqrt(2))
                density += weights[k] * math.exp(-0.5 * t * t) / (sd[k] * _ROOT_2PI)
        low, high = (x, high) if below < chance else (low, x)
        newton = x + (chance - below) / (density + 1e-300)
        x = newton if low <= newton <= high else (low + high) / 2
        if abs(chance - below) < 1e-5 and x == newton:
            break
    return x
