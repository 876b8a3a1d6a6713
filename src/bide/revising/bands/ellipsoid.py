"""The band of inaction in any dimension, for a stack of variances at once.

With s_i the eigenvalues of S = Gamma^(1/2) Sigma Gamma^(1/2), the corrected equation (9),
Gamma = 2 M Tr(Sigma M) + 4 M Sigma M, has M = Gamma^(1/2) N Gamma^(1/2), where N has S's eigenvectors and

    n_i = 1/(tau + sqrt(tau^2 + 4 s_i)),        tau = Sum s_i n_i.
"""

from typing import NamedTuple

import numpy as np

from bide._checks import Floats
from bide.revising.bands.stepped import stepped_width


class Ellipsoid(NamedTuple):
    """Hold while the sum of ((axes' e)_i / radii_i)^2 is at most 1. The cost of e is |axes' e|^2."""

    axes: Floats
    radii: Floats
    s: Floats
    tau: Floats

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


def ellipsoid(variance: Floats, switch_cost: float, Gamma: Floats, step: float) -> Ellipsoid:
    root = square_root(Gamma)
    s, vectors = np.linalg.eigh(root.T @ variance @ root)
    s = np.maximum(s, 0)
    moving = s[..., -1:] > 0
    total = np.where(moving, s.sum(axis=-1, keepdims=True), 1.0)
    shares = np.where(moving, s / total, 1.0)
    # Newton's method on a convex function, from the root for one dimension.
    tau = np.full(total.shape, 6**-0.5)
    for _ in range(30):
        r = np.sqrt(tau**2 + 4 * shares)
        pull = shares / (tau + r)
        tau -= (change := (tau - pull.sum(-1, keepdims=True)) / (1 + (pull / r).sum(-1, keepdims=True)))
        if np.abs(change).max() < 1e-15:
            break
    tau = tau * np.sqrt(total) * moving
    squared = np.sqrt(switch_cost) * (tau + np.sqrt(tau**2 + 4 * s))
    if step and switch_cost:
        squared = _stepped(np.where(moving, squared, 1.0), s, switch_cost, step) * moving
    return Ellipsoid(root @ vectors, np.sqrt(squared), s, tau[..., 0])


def square_root(X: Floats) -> Floats:
    """L with L L' = X, found from the correlations so that no variable's units matter."""
    scale = np.sqrt(np.diag(X))
    safe = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(X / safe / safe[:, None])
    return scale[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0.0))


def _stepped(squared: Floats, s: Floats, switch_cost: float, step: float) -> Floats:
    """Squared radii for one look a step.

    Each axis is taken as a one-dimensional band, with the switch cost that gives its continuous radius.
    That is right for short steps. The second term makes it right for long ones, where the rule is to
    revise if one step's error costs more than a switch. In one dimension it vanishes.
    """
    s = np.maximum(s, 1e-12 * squared**2 / switch_cost)
    cost = squared**2 / (6 * s)
    b = stepped_width(cost / (s * step**2))
    return 1 / (1 / (b * b * s * step) + step * (1 / switch_cost - 1 / cost))
