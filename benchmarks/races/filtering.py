"""Filtering, fitting and streaming."""

import jax
import kalman
import numpy as np
import ssfortran
from kalman_py.backends.jax_backend import kalman_filter
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from statsmodels.tsa.statespace import kalman_filter as statsmodels

import bide
from benchmarks.timing import Race

jax.config.update("jax_enable_x64", True)
Q, R, P0 = 0.1, 1.0, 10.0
LEVEL = bide.LocalLevel(Q, R, mean=0, variance=P0)


def walks(*shape):
    rng = np.random.default_rng(0)
    return rng.normal(0, Q**0.5, shape).cumsum(axis=0) + rng.normal(size=shape)


def same_moments(ours, theirs):
    assert_allclose(ours.mean.ravel(), np.ravel(theirs[0]), atol=1e-8)
    assert_allclose(ours.cov.ravel(), np.ravel(theirs[1]), atol=1e-8)


def jax_level(y, q, r):
    one = jax.numpy.ones((1, 1))
    out = kalman_filter(one, one, q * one, r * one, 0 * one[0], (P0 - q) * one, y[:, None])
    return out.means, out.covs


def fortran_level(y):
    peer = ssfortran.Representation(y, k_states=1)
    peer["design"] = peer["transition"] = peer["obs_cov"] = [[1.0]]
    peer["state_cov"] = [[Q]]
    return peer


def long_series():
    y, peer = walks(10**6), jax.jit(jax_level)
    there = jax.device_put(y)
    return Race(
        "Filter 10^6 rows",
        lambda: bide.kalman(y, LEVEL),
        "kalman-py, JAX",
        lambda: jax.block_until_ready(peer(there, Q, R)),
        same_moments,
        3,
        8,
        bytes_moved=3 * y.nbytes,
    )


def with_gaps():
    y = np.where(np.random.default_rng(1).random(10**6) < 0.1, np.nan, walks(10**6))
    peer = fortran_level(y)
    peer.initialize_known([0.0], [[P0]])

    def agree(ours, theirs):
        same_moments(ours, (theirs.filtered_state, theirs.filtered_state_cov))

    return Race(
        "The same, 10% missing",
        lambda: bide.kalman(y, LEVEL),
        "ssfortran",
        peer.filter,
        agree,
        30,
        80,
        bytes_moved=3 * y.nbytes,
    )


def four_states():
    rng = np.random.default_rng(2)
    F, A = rng.normal(0, 0.15, (4, 4)) - 0.3 * np.eye(4), rng.normal(size=(2, 4))
    model = bide.StateSpace(F, A, Q, R, 0, P0)
    y, both = bide.simulate(model, 10**5, 0).readings, expm(np.block([[-F, Q * np.eye(4)], [0 * F, F.T]]))
    T = both[4:, 4:].T
    peer = statsmodels.KalmanFilter(
        2, 4, design=A, obs_cov=np.eye(2), transition=T, selection=np.eye(4), state_cov=T @ both[:4, 4:]
    )
    peer.bind(y)
    peer.initialize_known(np.zeros(4), P0 * np.eye(4))
    peer.filter_univariate = True
    peer.set_conserve_memory(statsmodels.MEMORY_CONSERVE & ~statsmodels.MEMORY_NO_FILTERED)

    def agree(ours, theirs):
        same_moments(ours, (theirs.filtered_state.T, theirs.filtered_state_cov.T))

    return Race(
        "4 states, 2 sensors, 10^5 rows",
        lambda: bide.kalman(y, model),
        "statsmodels",
        peer.filter,
        agree,
        4,
        10,
        bytes_moved=11 * y.nbytes,
    )


def panel():
    y, (q, r) = walks(10**3, 10**4), np.random.default_rng(3).uniform(0.1, 2, (2, 10**4))
    peer, there = jax.jit(jax.vmap(jax_level, (1, 0, 0), 1)), jax.device_put((y, q, r))
    model = bide.LocalLevel(q, r, 0, P0)
    return Race(
        "Panel, 10^4 by 10^3",
        lambda: bide.kalman(y, model),
        "kalman-py, vmap",
        lambda: jax.block_until_ready(peer(*there)),
        same_moments,
        4,
        8,
        bytes_moved=3 * y.nbytes,
    )


def fits():
    y = walks(500, 200)

    def fit(column):
        peer = fortran_level(np.ascontiguousarray(column))
        peer.initialize_diffuse()

        def misfit(log_ratio):
            peer["state_cov"] = [[np.exp(log_ratio)]]
            return -peer.loglike_concentrated()[0]

        return np.exp(minimize_scalar(misfit, (-3, 0), tol=1e-5).x)

    def agree(ours, theirs):
        assert_allclose(ours.process_var / ours.noise_var, theirs, rtol=1e-3)

    return Race(
        "Fit 200 series of 500",
        lambda: bide.LocalLevel.fit(y),
        "ssfortran, Brent",
        lambda: list(map(fit, y.T)),
        agree,
        10,
        40,
    )


def streaming():
    y = walks(10**4).tolist()
    rows = [[x] for x in y]

    def ours():
        update = bide.Tracker(LEVEL, 10).update
        for x in y:
            last = update(x)
        return last.estimate

    def theirs():
        peer = kalman.LinearKalmanFilter(1, 1)
        peer.x, peer.P, peer.F, peer.Q, peer.H, peer.R = [0.0], [P0 - Q], [1.0], [Q], [1.0], [R]
        update = peer.update
        for row in rows:
            update(row)
        return peer.x[0]

    return Race("One streaming update", ours, "fast-kalman", theirs, assert_allclose, 1, 2, calls=len(y))


def races():
    return (race() for race in (long_series, with_gaps, four_states, panel, fits, streaming))
