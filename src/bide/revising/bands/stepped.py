"""The best band for an estimate that is looked at once a step.

Measure the error x in standard deviations of one step, and let c be the switch cost over the cost of
a unit error for one step. Holding while |x| <= b costs C a step, and the relative value u solves

    u(x) = x^2 - C + Int_{-b}^{b} phi(y - x) u(y) dy,        u(b) = 0,  u(0) = -c.

That is linear in u and C, so each b gives its c and C without a search. One interpolant over
w = 1/(1 + c^(1/4)), which runs from 0 to 1, then serves every cost and every series.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from bide._checks import Floats, readonly
from bide._jit import inlined

_CELLS = 2048
_WIDEST = 32.0  # the quadrature below resolves a step's density up to this half-width


def stepped_width(c: Floats) -> Floats:
    """The best half-width b, at c = lambda/(Gamma Sigma D^2)."""
    w = 1 / (1 + c**0.25)
    return _interpolants()[0](w) * w * np.sqrt(c)


def stepped_cost(c: Floats) -> Floats:
    """Its cost a step, C."""
    w = 1 / (1 + c**0.25)
    return _interpolants()[1](w) * w * w * c


@cache
def band_table() -> Floats:
    """The interpolant on an even grid, for `half_width`."""
    return readonly(_interpolants()[0](np.arange(-1, _CELLS + 2) / _CELLS))


@inlined
def half_width(table: Floats, step_variance: float, cost_ratio: float) -> float:
    """The half-width in the data's units, given the variance of the estimate's next move."""
    if not (step_variance > 0 and cost_ratio > 0):
        return 0.0
    w = 1 / (1 + math.sqrt(math.sqrt(cost_ratio / step_variance)))
    i = int(w * _CELLS + 0.5)
    d = w * _CELLS - i
    left, middle, right = table[i], table[i + 1], table[i + 2]
    return (middle + 0.5 * d * (right - left + d * (right - 2 * middle + left))) * w * math.sqrt(cost_ratio)


@cache
def _interpolants() -> tuple[Chebyshev, Chebyshev]:
    """b/(w sqrt(c)) and C/(w^2 c), which are smooth and near 1, as polynomials in w."""
    s = (1 - np.cos(np.linspace(0, np.pi, 65)[1:-1])) / 2
    b = s**2 * (1 + 0.565 * s) / (1 - s)  # puts w near Chebyshev's points
    beyond, b = 1 - s[b > _WIDEST], b[b <= _WIDEST]
    c, C = _renewal(b)
    w = 1 / (1 + c**0.25)

    def fit(values: Floats, continuous: float) -> Chebyshev:
        # Wider bands lie on a short, smooth arc between the widest solved and the continuous-time limit.
        arc = Chebyshev.fit(np.r_[w[-6:], 0], np.r_[values[-6:], continuous], 6)
        return Chebyshev.fit(np.r_[1, w, beyond, 0], np.r_[1, values, arc(beyond), continuous], 56, [0, 1])

    return fit(b / (w * np.sqrt(c)), 6**0.25), fit(C / (w * w * c), math.sqrt(2 / 3))


def cost_of_width(widths: Floats, variance: float, step: float) -> tuple[Floats, Floats]:
    """For any half-widths, the revisions a unit of time and the mean squared error."""
    sd = math.sqrt(variance * step)
    if widths.max() > _WIDEST * sd:
        wider = widths + 0.5826 * sd  # by the mean overshoot
        return variance / wider**2, wider**2 / 6 - sd * sd / 3
    error, time = _until_switch(widths / sd)
    return 1 / (time[:, 0] * step), sd * sd * error[:, 0] / time[:, 0]


def _renewal(b: Floats) -> tuple[Floats, Floats]:
    """The c and C at which each half-width is best."""
    error, time = _until_switch(b)
    C = error[:, 1] / time[:, 1]
    return C * time[:, 0] - error[:, 0], C


def _until_switch(b: Floats) -> tuple[Floats, Floats]:
    """The squared error and the steps to come, from 0 and from b: Nystrom's method on half the band."""
    nodes, weights = np.polynomial.legendre.leggauss(128)
    x = b[:, None] * np.r_[0, 1, nodes[64:]]
    y = x[:, None, 2:]
    phi = np.exp(-0.5 * (x[..., None] - y) ** 2) + np.exp(-0.5 * (x[..., None] + y) ** 2)
    K = phi * (b[:, None, None] * weights[64:] / math.sqrt(2 * math.pi))
    running = np.stack([x**2, np.ones_like(x)], axis=-1)
    inside = np.linalg.solve(np.eye(64) - K[:, 2:], running[:, 2:])
    error, time = np.moveaxis(running[:, :2] + K[:, :2] @ inside, -1, 0)
    return error, time


# Exponential utility, which every band's value is measured in.


def utility(wealth: Any, risk_aversion: Any) -> Any:
    """U(z) = (1 - exp(-k z))/k, which is z at k = 0."""
    with np.errstate(over="ignore"):
        return -np.expm1(-risk_aversion * wealth) / risk_aversion if risk_aversion else wealth
