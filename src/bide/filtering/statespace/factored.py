"""The steps of a Kalman filter that keeps its covariance as P = U diag(d) U', U unit upper triangular.

Bierman's and Thornton's updates never make d negative, so P stays positive semi-definite however long the
run. A diffuse start is the columns of B: directions in which nothing is yet known.

Exact zeros matter, since a state that is known exactly must not be divided by rounding error. So a sum
that cancels to rounding error is set to zero: a test of a sum against its own terms, which has no units.
"""

import math

from bide._checks import Floats
from bide._jit import inlined, kernel, step

_ROUNDING = 1e-13


@step
def net(total: float, size: float) -> float:
    """A sum, or zero if it is rounding error beside the `size` of its terms."""
    return total if abs(total) > _ROUNDING * size else 0.0


@inlined
def net_product(a: Floats, b: Floats, terms: int, slack: float) -> float:
    """The `net` sum of the first so many products. Terms with errors of their own need a `slack` above 1."""
    total = size = 0.0
    for k in range(terms):
        total, size = total + a[k] * b[k], size + abs(a[k] * b[k])
    return net(total, slack * size)


@step
def factor_each(P: Floats, U: Floats, d: Floats) -> None:
    """U and d of each matrix in a stack."""
    n = P.shape[1]
    for s in range(len(P)):
        for j in range(n - 1, -1, -1):
            for i in range(j, -1, -1):
                total = P[s, i, j]
                for k in range(j + 1, n):
                    total -= U[s, i, k] * d[s, k] * U[s, j, k]
                if i == j:
                    d[s, j], U[s, j, j] = max(net(total, P[s, j, j]), 0.0), 1.0
                else:
                    U[s, i, j], U[s, j, i] = total / d[s, j] if d[s, j] > 0 else 0.0, 0.0


factor = kernel.without_allocation(factor_each)


@inlined
def propagate(U: Floats, d: Floats, T: Floats, G: Floats, q: Floats, rows: Floats) -> None:
    """P becomes T P T' + G diag(q) G'. `rows` is scratch space, n + 2 by 2n."""
    n = len(d)
    for i in range(n):
        rows[n, i], rows[n, n + i] = d[i], q[i]
        for j in range(n):
            rows[i, j], rows[i, n + j] = net_product(T[i], U[:, j], j + 1, 1.0), G[i, j]
    for j in range(n - 1, -1, -1):
        total = 0.0
        for k in range(2 * n):
            rows[n + 1, k] = rows[n, k] * rows[j, k]
            total += rows[n + 1, k] * rows[j, k]
        d[j], inverse = total, 1 / total if total > 0 else 0.0
        for i in range(j):
            total = 0.0
            for k in range(2 * n):
                total += rows[i, k] * rows[n + 1, k]
            U[i, j] = share = total * inverse
            for k in range(2 * n):
                rows[i, k] = net(rows[i, k] - share * rows[j, k], abs(rows[i, k]))


@inlined
def condition(U: Floats, d: Floats, z: Floats, h: float, K: Floats) -> float:
    """Take in a reading of z'X with noise variance h. Fills in its gain K, and returns its variance."""
    n, F = len(d), h
    for j in range(n):
        f = net_product(z, U[:, j], j + 1, 1.0)
        g, before = d[j] * f, F
        F += g * f
        pull = f / before if before > 0 else 0.0
        for i in range(j):
            U[i, j], K[i] = U[i, j] - pull * K[i], K[i] + U[i, j] * g
        K[j] = g
        if F > 0:
            d[j] *= before / F
    inverse = 1 / F if F > 0 else 0.0
    for j in range(n):
        K[j] *= inverse
    return F


@step
def discover(U: Floats, d: Floats, B: Floats, z: Floats, h: float, K: Floats, scratch: Floats) -> float:
    """`condition` for a reading that sees a diffuse direction. Returns its diffuse variance, or else 0."""
    n, F = len(d), 0.0
    T, G, g, q = scratch[n + 2 : 2 * n + 2], scratch[2 * n + 2 : 3 * n + 2], scratch[-2], scratch[-1]
    for j in range(n):
        g[j] = net_product(z, B[:, j], n, 1e3)
        F += g[j] ** 2
    if F == 0:
        return 0.0
    for i in range(n):
        K[i] = 0.0
        for j in range(n):
            K[i] += B[i, j] * g[j] / F
        for j in range(n):
            T[i, j], G[i, j] = net((i == j) - K[i] * z[j], i == j), K[i] * (j == 0)
        q[i] = h * (i == 0)
    propagate(U, d, T, G, q, scratch)
    # Rotate the direction that was seen into one column, and drop that column.
    kept = 0
    for j in range(1, n):
        if g[j] != 0:
            r = math.hypot(g[kept], g[j])
            c, s = g[kept] / r, g[j] / r
            for i in range(n):
                a, b = B[i, kept], B[i, j]
                B[i, kept], B[i, j] = c * a + s * b, net(c * b - s * a, 1e3 * abs(c * b))
            g[kept] = r
    B[:, kept] = 0.0
    return F


@inlined
def expand(U: Floats, d: Floats, P: Floats) -> None:
    """As much of U diag(d) U' as fits in P."""
    for i in range(len(P)):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, len(d)):
                total += U[i, k] * d[k] * U[j, k]
            P[i, j] = P[j, i] = total
