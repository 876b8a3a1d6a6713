"""The model of Switching Cost Models, section 2, in any dimension.

    dX = F X dt + dW,  Var dW = Q dt;        y = A X + noise,  Var noise = R

or, with integrated observations as in the paper, dY = A X dt + dB with Var dB = R dt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads each of its parts on first use
from numpy.typing import ArrayLike

from bide._checks import Floats, covariance, finite, readonly, timestamps
from bide._errors import ModelError
from bide.filtering.level.model import LocalLevel
from bide.filtering.statespace.varying import integrate, mean_over, pieces

MOST_DIMENSIONS = 500
_SINGULAR = "Continuous observation needs an R that can be inverted."

_ROUNDING = 1e-12  # beside matrices scaled to a size of 1


class Riccati(NamedTuple):
    """The Kalman-Bucy filter's uncertainty (equations 1 and 3).

    Attributes:
        cov: P, of the state about its estimate.
        gain: K = P A'/R.
        variance: Sigma = K R K', the variance rate of the estimate, which sizes a `Band`.
    """

    cov: Floats
    gain: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A linear state in continuous time, read by several sensors.

    F, A, Q and R are matrices, or functions of time that return one. Q, R and cov may be singular, and a
    number or a vector stands for a diagonal. A burst in a function is caught if it outlasts 1/1,000 of the
    gap between two rows or 1/100 of a unit of time, whichever is less; in a gap of over 1,000 units,
    1/100,000 of the gap. For a shorter one, add a row of NaN at a time inside it.

    Attributes:
        F: The state's drift, states by states.
        A: What each sensor reads, sensors by states.
        Q: Covariance of the state's move in one unit of time.
        R: Covariance of one row of readings; for integrated observations, of one unit of time.
        mean: Of the state at the first row, before it is seen. Leave it out for a diffuse start.
        cov: Of the state at the first row; goes with `mean`.
    """

    F: Any
    A: Any
    Q: Any
    R: Any
    mean: Any = None
    cov: Any = None

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.cov is None):
            raise ModelError("mean and cov go together. Give both, or neither for a diffuse start.")
        if max(self.shape) > MOST_DIMENSIONS:
            raise ModelError(
                f"A has shape {self.shape}, and bide takes up to {MOST_DIMENSIONS} states or sensors."
            )
        for name in "FAQR":
            if not callable(getattr(self, name)):
                object.__setattr__(self, name, self._checked(name, getattr(self, name)))
        if self.cov is not None:
            n, mean = self.shape[1], finite("mean", self.mean)
            if np.size(mean) not in (1, n):
                raise ModelError(f"mean has shape {np.shape(mean)}, but the model has {n} states.")
            object.__setattr__(self, "mean", readonly(np.broadcast_to(np.ravel(mean), n)))
            object.__setattr__(self, "cov", covariance("cov", self.cov, n))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of sensors and of states."""
        A = np.atleast_2d(self.A(1.0) if callable(self.A) else finite("A", self.A))
        return A.shape[0], A.shape[1]

    def at(self, name: str, time: float) -> Floats:
        """One of "F", "A", "Q" and "R" at a time."""
        value = getattr(self, name)
        return self._checked(name, value(time)) if callable(value) else value

    def varies(self, names: str) -> bool:
        return any(callable(getattr(self, name)) for name in names)

    def functions(self, names: str) -> list[Callable[[float], Any]]:
        """Those of the named matrices that are functions of time, unchecked, for scanning quickly."""
        return [getattr(self, name) for name in names if self.varies(name)]

    def riccati(self, times: ArrayLike) -> Riccati:
        """The path under continuous observation, from `cov` at time 0. Time runs down axis 0.

        Bursts are caught as between rows, with the times taken as evenly spaced, and at most 100 of them.
        """
        if self.cov is None:
            raise ModelError("The Riccati path starts from cov, and this model has none.")
        t, n = timestamps(np.r_[0, times], np.size(times) + 1)[1:], self.shape[1]

        def slope(time: float, flat: Floats) -> Floats:
            P = flat.reshape(n, n)
            drift = self.at("F", time) @ P
            return (drift + drift.T + self.at("Q", time) - self._given(P, time).variance).ravel()

        parts = pieces(self.functions("FAQR"), 0.0, t[-1], gaps=len(t))
        noise = self.at("Q", t[-1]) + mean_over(lambda time: self.at("Q", time), parts)
        scale = np.diag(self.cov + noise * t[-1]) ** 0.5
        scale = np.where(scale > 0, scale, scale.max() or 1.0)
        path = integrate(
            slope, self.cov, parts, t, method="LSODA", atol=1e-17 * np.outer(scale, scale).ravel()
        )
        rows = [self._given(P.reshape(n, n), time) for time, P in zip(t, path, strict=True)]
        return Riccati._make(map(np.array, zip(*rows, strict=True)))

    @cached_property
    def steady_state(self) -> Riccati:
        """The limit of the Riccati path.

        Constants that are never seen keep what is left of their prior variance. From a diffuse start it is
        infinite, and their covariances are NaN.
        """
        if self.varies("FAQR"):
            raise ModelError("A model that varies in time has no steady state. Use riccati(times).")
        try:
            sensors = np.linalg.solve(np.linalg.cholesky(self.R), self.A).astype(float)
        except np.linalg.LinAlgError:
            raise ModelError(_SINGULAR) from None
        cov, visible = _steady_cov(self.F, sensors, self.Q, self.cov)
        return self._given(visible, 0)._replace(cov=cov)

    def _given(self, P: Floats, time: float) -> Riccati:
        P, R = (P + P.T) / 2, self.at("R", time)
        try:
            K: Any = np.linalg.solve(R, self.at("A", time) @ P).T
        except np.linalg.LinAlgError:
            raise ModelError(_SINGULAR) from None
        return Riccati(P, K, K @ R @ K.T)

    def _checked(self, name: str, value: Any) -> Floats:
        sensors, n = self.shape
        if name in "QR":
            return covariance(name, value, n if name == "Q" else sensors)
        X, wanted = np.asarray(finite(name, value)), (n if name == "F" else sensors, n)
        X = np.diag(X * np.ones(X.size if X.ndim else n)) if name == "F" and X.ndim < 2 else np.atleast_2d(X)
        if X.shape != wanted:
            raise ModelError(f"{name} has shape {X.shape}, but A has {sensors} sensors and {n} states.")
        return readonly(X)


def as_state_space(model: LocalLevel | StateSpace) -> StateSpace:
    if isinstance(model, StateSpace):
        return model
    if not isinstance(model, LocalLevel) or any(map(np.ndim, vars(model).values())):
        raise ModelError(f"This needs a StateSpace, or a LocalLevel for one series, not {model!r}.")
    start = () if model.mean is None else (model.mean, model.variance)
    return StateSpace(0, 1, model.process_var, model.noise_var, *start)


# The limit of the Riccati path. The algebraic equation gives it only where the prior is forgotten. What is
# never seen, and does not decay, remembers the prior for ever.


def _steady_cov(F: Floats, B: Floats, Q: Floats, prior: Floats | None) -> tuple[Floats, Floats]:
    """The limit of P, for sensors B with unit noise; and the part of it that the sensors can see.

    As in the filter, a state that stays unknown has an infinite variance and NaN covariances.
    """
    links = (F != 0) | (Q != 0) | (B.T @ B != 0) | (False if prior is None else prior != 0)
    count, labels = scipy.sparse.csgraph.connected_components(links, directed=False)
    cov, visible = np.zeros((2, *F.shape))
    for label in range(count):
        own = labels == label
        block = np.ix_(own, own)
        start = None if prior is None else prior[block]
        if F[block].any() or Q[block].any():
            cov[block] = visible[block] = _of_moving(F[block], B[:, own], Q[block], start)
        else:
            cov[block] = _of_constants(B[:, own], start)
    unknown = np.isinf(np.diag(cov))
    cov[unknown] = cov[:, unknown] = np.nan
    cov[unknown, unknown] = np.inf
    return cov, visible


def _of_constants(B: Floats, prior: Floats | None) -> Floats:
    """In the end BX is known exactly, and nothing else has been learned."""
    if prior is None:
        unseen = _null(_unit_rows(_unit_rows(B.T).T))
        return np.diag(np.where(np.linalg.norm(unseen, axis=1) > _ROUNDING, np.inf, 0.0))
    sd = np.sqrt(np.diag(prior))
    unit = np.where(sd > 0, sd, 1.0)
    sizes, axes = np.linalg.eigh(prior / unit / unit[:, None])
    root = (axes * np.sqrt(np.where(sizes > _ROUNDING, sizes, 0))) * sd[:, None]
    left = root @ _null(_unit_rows(B * sd) @ (root / unit[:, None]))
    return left @ left.T


def _of_moving(F: Floats, B: Floats, Q: Floats, prior: Floats | None) -> Floats:
    if not Q.any() and prior is not None and not prior.any():
        return np.zeros_like(Q)
    # A growing state that is known from the start stays known, which the algebraic equation overlooks.
    known_grows = prior is not None and _hidden_growth(F.T, np.vstack([Q, prior])) > _ROUNDING
    if _hidden_growth(F, B) < -_ROUNDING and not known_grows:
        rates = np.linalg.eigvals(F)
        if not Q.any() and rates.real.max() <= _ROUNDING * np.abs(rates).max():
            return np.zeros_like(Q)
        # The solver is accurate near 1, so time is measured in the filter's own.
        rate = abs(np.trace(B @ Q @ B.T)) ** 0.5 + np.abs(rates).max() or 1.0
        try:
            return scipy.linalg.solve_continuous_are(F.T / rate, B.T / rate**0.5, Q / rate, np.eye(len(B)))
        except np.linalg.LinAlgError:
            pass
    raise ModelError(
        "There is no stable steady state: some state neither decays nor is both moved by Q and seen "
        "through A. Use riccati(times)."
    )


def _hidden_growth(F: Floats, B: Floats) -> float:
    """The fastest rate of growth that B never sees, over F's size. Minus infinity if it sees everything."""
    # Each state is measured by how strongly it shows, directly or through others, so its units drop out.
    shows = np.linalg.norm(B, axis=0)
    rate = np.abs(np.linalg.eigvals(np.abs(F))).max() or 1.0
    for _ in F:
        shows = np.where(shows > 0, shows, shows @ np.abs(F) / rate)
    shows = np.where(shows > 0, shows, 1.0)
    F = F * shows[:, None] / shows
    F = F / (np.abs(scipy.linalg.matrix_balance(F)[0]).max() or 1.0)
    hidden = _null(_unit_rows(B / shows))
    while hidden.size:
        within = hidden.T @ F @ hidden
        stays = _null(F @ hidden - hidden @ within)
        if stays.shape[1] == hidden.shape[1]:
            return float(np.linalg.eigvals(within).real.max())
        hidden = hidden @ stays
    return -np.inf


def _unit_rows(X: Floats) -> Floats:
    size = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(size > 0, size, 1.0)


def _null(X: Floats) -> Floats:
    """Orthonormal columns that X sends to rounding error."""
    _, sizes, axes = np.linalg.svd(X)
    return axes[np.count_nonzero(sizes > _ROUNDING) :].T
