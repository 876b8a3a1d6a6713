"""What is known about the arms of a test, when each is taken to lie near the test's own average.

An arm's mean is mu + N(0, lift^2), and nothing is assumed about mu. Given mu the arms are independent, and
each is shrunk toward it by B = 1 / (1 + lift^2 size / variance). An arm with no trials has B = 1.
"""

import math
from typing import NamedTuple

import numpy as np

from bide._checks import Floats, Ints, readonly
from bide._jit import kernel, step

_NODES, _WEIGHTS = (tuple(x.tolist()) for x in np.polynomial.legendre.leggauss(4))
# Gauss's rule for a standard normal. Three points do, since mu moves all the arms in nearly the same way.
_AVERAGES = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
_REACH = 4.5  # standard deviations, beyond which an arm's mean is taken never to lie
# How surprising the arms' scatter is, as a normal score, where the lift begins to give way and where it has.
_DOUBTED, _REFUTED = 3.0, 4.5
_ROUNDS = 30  # of the search for a spread, each of which takes it most of the remaining way


class Beliefs(NamedTuple):
    """An arm's mean is `mean` + `own` Z + `shared` W, with Z and W standard normal. A test has one W."""

    mean: Floats
    own: Floats
    shared: Floats

    @property
    def sd(self) -> Floats:
        return np.hypot(self.own, self.shared)


def shrink(test: Ints, size: Floats, total: Floats, variance: Floats, lift: Floats) -> Beliefs:
    """All by arm, with `test` the number of its test. In a test with no trials, the arms lie around zero."""
    B = variance / (variance + lift**2 * size)
    weight = B / variance  # of one trial, in the estimate of mu
    precision = np.bincount(test, weight * size)[test]
    mu_variance = np.divide(1, precision, out=np.zeros(len(test)), where=precision > 0)
    mu = np.bincount(test, weight * total)[test] * mu_variance
    return Beliefs(B * mu + lift**2 * weight * total, lift * np.sqrt(B), B * np.sqrt(mu_variance))


def widened(test: Ints, size: Floats, total: Floats, variance: Floats, lift: Floats) -> Floats:
    """Each test's `lift`, or where its arms lie far wider apart than that allows, the spread they show."""
    mean = total / np.maximum(size, 1e-300)
    df = np.maximum(np.bincount(test, size > 0) - 1, 1)

    def scatter(spread: Floats) -> Floats:
        """Cochran's Q over its degrees of freedom, which is about 1 if the spread is right."""
        weight = size / np.maximum(variance + spread[test] ** 2 * size, 1e-300)
        mu = np.bincount(test, weight * mean) / np.maximum(np.bincount(test, weight), 1e-300)
        return np.asarray(np.bincount(test, weight * (mean - mu[test]) ** 2) / df)

    surprise = (np.cbrt(scatter(lift)) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df)  # Wilson and Hilferty's score
    belief = np.clip((surprise - _DOUBTED) / (_REFUTED - _DOUBTED), 0, 1)
    shown = lift
    for _ in range(_ROUNDS if belief.any() else 0):
        shown = shown * np.sqrt(np.maximum(scatter(shown), 1))
    return np.asarray(lift * (shown / lift) ** belief)


def chances_of_best(starts: Ints, beliefs: Beliefs) -> Floats:
    """The chance that each arm has the highest mean in its test. Good to about 0.005."""
    best = np.zeros(len(beliefs.mean))
    _fill_chances(readonly(starts, np.int64), Beliefs._make(map(readonly, beliefs)), best)
    return best


@kernel
def _fill_chances(starts: Ints, beliefs: Beliefs, best: Floats) -> None:
    for test in range(len(starts) - 1):
        arms = slice(starts[test], starts[test + 1])
        if arms.stop > arms.start:
            centred = beliefs.mean[arms] - beliefs.mean[arms].max()
            for W, weight in _AVERAGES:
                _add_chances(centred + W * beliefs.shared[arms], beliefs.own[arms], weight, best[arms])
            best[arms] /= best[arms].sum()


@step
def _add_chances(mean: Floats, sd: Floats, weight: float, best: Floats) -> None:
    """For independent arms: integrate an arm's density at x times the chance that the rest are lower."""
    hazard = np.empty(len(mean))
    left = (mean - _REACH * sd).max()
    # The highest of many arms is known more sharply than any one of them.
    span = 4 / math.sqrt(1 + math.log(len(mean)))
    while True:
        # A panel is as narrow as the sharpest arm that still reaches it.
        width = math.inf
        for i in range(len(mean)):
            if mean[i] + _REACH * sd[i] > left and left + span * sd[i] > left:
                width = min(width, span * sd[i])
        if width == math.inf:
            return
        for k in range(len(_NODES)):
            x = left + width * (1 + _NODES[k]) / 2
            all_lower = 1.0
            for i in range(len(mean)):
                z = (x - mean[i]) / sd[i]
                hazard[i] = 0.0
                if z < _REACH:
                    lower = 0.5 * math.erfc(-z / math.sqrt(2))
                    hazard[i] = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * sd[i] * lower)
                    all_lower *= lower
            for i in range(len(mean)):
                best[i] += weight * _WEIGHTS[k] * width / 2 * all_lower * hazard[i]
        left += width
