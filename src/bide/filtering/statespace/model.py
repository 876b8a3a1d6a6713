"""The model of Switching Cost Models, section 2, in any dimension.

    dX = F X dt + dW,  Var dW = Q dt;        y = A X + noise,  Var noise = R

or, with integrated observations as in the paper, dY = A X dt + dB with Var dB = R dt.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, covariance, finite, readonly, timestamps
from bide._errors import ModelError
from bide.filtering.level.model import LocalLevel
from bide.filtering.statespace.discretise import integrate

MOST_DIMENSIONS = 500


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
    number or a vector stands for a diagonal. A function is sampled at least twice in each unit of time,
    up to 2,000 times in one gap.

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

    def riccati(self, times: ArrayLike) -> Riccati:
        """The path under continuous observation, from `cov` at time 0. Time runs down axis 0."""
        if self.cov is None:
            raise ModelError("The Riccati path starts from cov, and this model has none.")
        t, n = timestamps(np.r_[0, times], np.size(times) + 1)[1:], self.shape[1]

        def slope(time: float, flat: Floats) -> Floats:
            P = flat.reshape(n, n)
            drift = self.at("F", time) @ P
            return (drift + drift.T + self.at("Q", time) - self._given(P, time).variance).ravel()

        scale = np.diag(self.cov + self.at("Q", t[-1]) * t[-1]) ** 0.5
        scale = np.where(scale > 0, scale, scale.max() or 1.0)
        options = {"method": "LSODA", "dense_output": True, "atol": 1e-17 * np.outer(scale, scale).ravel()}
        path = integrate(slope, (0, t[-1] or 1), self.cov, self.varies("FAQR"), **options)
        if not path.success:
            raise ModelError(f"The Riccati equation could not be solved: {path.message}")
        rows = [self._given(P.reshape(n, n), time) for time, P in zip(t, path.sol(t).T, strict=True)]
        return Riccati._make(map(np.array, zip(*rows, strict=True)))

    @cached_property
    def steady_state(self) -> Riccati:
        """The limit of the Riccati path."""
        from scipy.linalg import solve_continuous_are

        if self.varies("FAQR"):
            raise ModelError("A model that varies in time has no steady state. Use riccati(times).")
        still = self._given(np.zeros_like(self.Q), 0)
        if not self.Q.any() and np.linalg.eigvals(self.F).real.max() <= 0:
            return still
        try:
            # The solver is accurate near 1: measure each sensor in its own noise, and time in the filter's.
            sd = np.sqrt(np.diag(self.R))
            B, R = self.A.T / sd, self.R / sd / sd[:, None]
            rate = abs(np.trace(B.T @ self.Q @ B)) ** 0.5 + np.abs(np.linalg.eigvals(self.F)).max() or 1.0
            return self._given(solve_continuous_are(self.F.T / rate, B / rate**0.5, self.Q / rate, R), 0)
        except np.linalg.LinAlgError:
            raise ModelError(
                "There is no stable steady state: some state neither decays nor is both moved by Q and seen "
                "through A. Use riccati(times)."
            ) from None

    def _given(self, P: Floats, time: float) -> Riccati:
        P, R = (P + P.T) / 2, self.at("R", time)
        try:
            K: Any = np.linalg.solve(R, self.at("A", time) @ P).T
        except np.linalg.LinAlgError:
            raise ModelError("Continuous observation needs an R that can be inverted.") from None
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
