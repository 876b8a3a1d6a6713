"""The band of inaction in any dimension, for a stack of variances at once.

With s_i the eigenvalues of S = Gamma^(1/2) Sigma Gamma^(1/2), the corrected equation (9),
Gamma = 2 M Tr(Sigma M) + 4 M Sigma M, has M = Gamma^(1/2) N Gamma^(1/2), where N has S's eigenvectors and

    n_i = 1/(tau + sqrt(tau^2 + 4 s_i)),        tau = Sum s_i n_i.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from bide._checks import Floats, readonly
from bide._jit import inlined, kernel, step
from bide.filtering.statespace.system import add_product
from bide.revising.bands.stepped import band_table, half_width


class Ellipsoid(NamedTuple):
    """Hold while the sum of ((axes' e)_i / radii_i)^2 is at most 1. The cost of e is |axes' e|^2."""

    axes: Floats
    radii: Floats
    s: Floats
    tau: Floats

    @classmethod
    def empty(cls, count: int, n: int) -> Self:
        return cls(np.empty((count, n, n)), np.empty((count, n)), np.empty((count, n)), np.empty(count))

    def distance(self, error: Floats) -> Floats:
        """How far out an error is: 1 on the edge."""
        along = np.einsum("...ij,...i->...j", self.axes, error)
        with np.errstate(divide="ignore"):
            scaled = np.divide(along, self.radii, out=np.zeros_like(along), where=along != 0)
        return np.sqrt((scaled**2).sum(-1))

    @property
    def half_widths(self) -> Floats:
        """How far each coordinate may stray by itself."""
        n = self.axes.shape[-1]
        each = Ellipsoid(self.axes[..., None, :, :], self.radii[..., None, :], self.s, self.tau)
        with np.errstate(divide="ignore"):
            return 1 / each.distance(np.eye(n))


class Pricing(NamedTuple):
    """What sizes a band, besides the variance. `root` is Gamma's, and a `period` of 0 is continuous time."""

    root: Floats
    switch_cost: float
    period: float
    table: Floats

    @classmethod
    def of(cls, switch_cost: float, Gamma: Floats, period: float) -> Self:
        return cls(readonly(square_root(Gamma)), float(switch_cost), float(period), band_table())


def ellipsoid(variance: Floats, switch_cost: float, Gamma: Floats, step: float) -> Ellipsoid:
    """The band for one variance."""
    out, pricing = Ellipsoid.empty(1, len(Gamma)), Pricing.of(switch_cost, Gamma, step)
    _fill(readonly(variance), pricing, out, 0)
    return Ellipsoid._make(x[0, ...] for x in out)


@step
def transformed(A: Floats, X: Floats) -> Floats:
    """A X A'."""
    half, whole = np.zeros(X.shape), np.zeros(X.shape)
    add_product(A, X, half)
    add_product(half, A.T, whole)
    return whole


@step
def fill_ellipsoid(variance: Floats, pricing: Pricing, out: Ellipsoid, entry: int) -> None:
    """One entry of a stack."""
    values, vectors = np.linalg.eigh(transformed(pricing.root.T, variance))
    s, axes, total = out.s[entry], out.axes[entry], 0.0
    axes.fill(0.0)
    add_product(pricing.root, vectors, axes)
    for i in range(len(s)):
        s[i] = max(values[i], 0.0)
        total += s[i]
    tau = out.tau[entry] = _tau(s, total) if total > 0 else 0.0
    for i in range(len(s)):
        squared = math.sqrt(pricing.switch_cost) * (tau + math.sqrt(tau**2 + 4 * s[i]))
        if pricing.period > 0 and squared > 0:
            squared = _stepped(squared, s[i], pricing)
        out.radii[entry, i] = math.sqrt(squared)


_fill = kernel(fill_ellipsoid)


@inlined
def _tau(s: Floats, total: float) -> float:
    """Newton's method on a convex function, from the root for one dimension."""
    tau = 1 / math.sqrt(6.0)
    for _ in range(30):
        excess, slope = tau, 1.0
        for value in s:
            r = math.sqrt(tau**2 + 4 * value / total)
            pull = value / total / (tau + r)
            excess -= pull
            slope += pull / r
        tau -= excess / slope
        if abs(excess / slope) < 1e-15:
            break
    return tau * math.sqrt(total)


def square_root(X: Floats) -> Floats:
    """L with L L' = X, found from the correlations so that no variable's units matter."""
    scale = np.sqrt(np.diag(X))
    safe = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(X / safe / safe[:, None])
    return scale[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0.0))


@inlined
def _stepped(squared: float, s: float, pricing: Pricing) -> float:
    """A squared radius for one look a step.

    Each axis is taken as a one-dimensional band, with the switch cost that gives its continuous radius.
    That is right for short steps. The second term makes it right for long ones, where the rule is to
    revise if one step's error costs more than a switch. In one dimension it vanishes.
    """
    switch_cost, period = pricing.switch_cost, pricing.period
    s = max(s, 1e-12 * squared**2 / switch_cost)
    cost = squared**2 / (6 * s)
    b = half_width(pricing.table, s * period, cost / period)
    return 1 / (1 / (b * b) + period * (1 / switch_cost - 1 / cost))
