"""Plain brute force that shares no code with bide."""

import itertools

import numpy as np
from scipy import linalg, sparse, stats
from scipy.sparse.linalg import spsolve


def van_loan(F, Q, dt):
    n = len(F)
    both = linalg.expm(np.block([[-F, Q], [np.zeros((n, n)), F.T]]) * dt)
    return both[n:, n:].T, both[n:, n:].T @ both[:n, n:]


def dense_posterior(F, A, Q, R, mean, cov, times, y):
    """Every row's state given all the readings, and the log-likelihood, by one Gaussian solve."""
    n, rows = len(F), len(times)
    means, C = [np.asarray(mean, float)], np.zeros((rows, n, rows, n))
    C[0, :, 0] = cov
    for t in range(1, rows):
        T, W = van_loan(F, Q, times[t] - times[t - 1])
        means.append(T @ means[-1])
        for s in range(t):
            C[t, :, s] = T @ C[t - 1, :, s]
            C[s, :, t] = C[t, :, s].T
        C[t, :, t] = T @ C[t - 1, :, t - 1] @ T.T + W
    C, m, seen = C.reshape(rows * n, -1), np.concatenate(means), ~np.isnan(y.ravel())
    H = np.kron(np.eye(rows), A)[seen]
    S = H @ C @ H.T + np.kron(np.eye(rows), R)[np.ix_(seen, seen)]
    K = np.linalg.solve(S, H @ C).T
    after = (C - K @ H @ C).reshape(rows, n, rows, n)
    loglik = stats.multivariate_normal(H @ m, S).logpdf(y.ravel()[seen])
    return (
        (m + K @ (y.ravel()[seen] - H @ m)).reshape(rows, n),
        np.array([after[t, :, t] for t in range(rows)]),
        loglik,
    )


def _interpolation(p, after):
    """Rows that read a function of the belief, known on the grid p, at other beliefs."""
    at = np.interp(after, p, np.arange(len(p)))
    cell, rows = np.minimum(at.astype(int), len(p) - 2), np.arange(len(p))
    return sparse.csr_array(
        (np.r_[cell + 1 - at, at - cell], (np.r_[rows, rows], np.r_[cell, cell + 1])), (len(p),) * 2
    )


def _retire(p, G, flow):
    """Policy iteration for max(flow + G V, -V) = 0, down from a myopic start. Returns the cut-off and V."""
    going = flow > 0
    while True:
        keep = sparse.diags_array(going * 1.0)
        V = spsolve((keep @ G - sparse.diags_array(1.0 - going)).tocsc(), -flow * going)
        better = going | (flow + G @ V > 0)
        if (better == going).all():
            return p[going.argmax()], V
        going = better


def _beliefs(points):
    return np.r_[0, 1 / (1 + np.exp(-np.linspace(-7, 9, points))), 1]


def bellman_continuous(s, jumps, myopic, r, points=800):
    """Payoff p - myopic. `jumps` are (good rate, bad rate) for each size, and s the signal-to-noise ratio."""
    p = _beliefs(points)
    left, right = np.diff(p, prepend=-1), np.diff(p, append=2)
    drift, spread = -sum(a - b for a, b in jumps) * p * (1 - p), (s * p * (1 - p)) ** 2
    spread = np.maximum(spread, np.maximum(drift * right, -drift * left))
    down, up = (
        (spread - drift * right) / (left * (left + right)),
        (spread + drift * left) / (right * (left + right)),
    )
    G = sparse.diags_array([down[1:], -down - up - r, up[:-1]], offsets=[-1, 0, 1])
    for good, bad in jumps:
        rate = p * good + (1 - p) * bad
        G = G + sparse.diags_array(rate) @ (
            _interpolation(p, p * good / np.maximum(rate, 1e-300)) - sparse.eye_array(len(p))
        )
    return p, *_retire(p, G, r * (p - myopic))


def bellman_reviewed(good, bad, myopic, delta, points=800, flip=0.0):
    """The same, where each review shows an outcome with these chances under the two types."""
    p = _beliefs(points)
    G = -sparse.eye_array(len(p))
    for a, b in zip(good, bad, strict=True):
        chance = p * a + (1 - p) * b
        after = flip + (1 - 2 * flip) * p * a / np.maximum(chance, 1e-300)
        G = G + delta * sparse.diags_array(chance) @ _interpolation(p, after)
    return p, *_retire(p, G, (1 - delta) * (p - myopic))


def two_risky_arms(arms, safe, delta, depth, choose=None):
    """The value of two Bernoulli arms, each (good, bad, prior), and a safe one: at best, or by `choose`."""
    later = {}
    for used in range(depth, -1, -1):
        now = {}
        for a, b, c in itertools.product(range(used + 1), repeat=3):
            if (d := used - a - b - c) < 0:
                continue
            beliefs, options = [], []
            for i, ((good, bad, prior), won, lost) in enumerate(zip(arms, (a, c), (b, d), strict=True)):
                odds = prior / (1 - prior) * (good / bad) ** won * ((1 - good) / (1 - bad)) ** lost
                beliefs.append(odds / (1 + odds))
                mean = bad + (good - bad) * beliefs[-1]
                win, loss = (
                    ((a + 1, b, c, d), (a, b + 1, c, d)) if i == 0 else ((a, b, c + 1, d), (a, b, c, d + 1))
                )
                onward = mean * later[win] + (1 - mean) * later[loss] if later else mean
                options.append((1 - delta) * mean + delta * onward)
            arm = choose and choose(beliefs)
            now[a, b, c, d] = max(*options, safe) if choose is None else safe if arm is None else options[arm]
        later = now
    return later[0, 0, 0, 0]


def gamma_poisson_index(shape, rate, delta, depth=70, most=450):
    """Bisection on the retirement payoff, with backward induction over every total count."""
    k = np.arange(most)
    moves = [
        stats.nbinom.pmf(k - k[:, None], shape + k[:, None], (rate + n) / (rate + n + 1))
        for n in range(depth)
    ]
    low, high = shape / rate, 10 * shape / rate + 10
    for _ in range(35):
        trial = (low + high) / 2
        V = np.maximum((shape + k) / (rate + depth), trial)
        for n in range(depth - 1, -1, -1):
            mean = (shape + k) / (rate + n)
            beyond = mean - moves[n] @ ((shape + k) / (rate + n + 1))  # counts off the grid are never retired
            pull = (1 - delta) * mean + delta * (moves[n] @ V + beyond)
            V = np.maximum(pull, trial)
        low, high = (trial, high) if pull[0] > trial else (low, trial)
    return low


def band_cost(outside, root, Gamma, switch_cost, dt, steps=4000, paths=300, seed=0):
    """A band's cost a unit of time, by stepping many paths. The first quarter is for settling in."""
    rng, e, total = np.random.default_rng(seed), np.zeros((paths, len(root))), 0.0
    for t in range(steps):
        e += rng.standard_normal(e.shape) @ root.T * np.sqrt(dt)
        e[out := outside(e)] = 0
        total += (t >= steps // 4) * (switch_cost * out.sum() + ((e @ Gamma) * e).sum() * dt)
    return total / (paths * (steps - steps // 4) * dt), e
