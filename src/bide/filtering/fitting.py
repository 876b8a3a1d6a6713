"""Maximum likelihood for a model that the caller parameterises."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, finite
from bide._errors import ModelError
from bide.filtering.kalman import Model, kalman


class Fit(NamedTuple):
    """The most likely model.

    Attributes:
        standard_errors: From the likelihood's curvature. NaN where it is flat, as for a variance of zero.
    """

    model: Model
    parameters: dict[str, float]
    standard_errors: dict[str, float]
    loglik: float


def fit(
    build: Callable[..., Model],
    y: ArrayLike,
    start: Mapping[str, float],
    times: ArrayLike | None = None,
    *,
    positive: Collection[str] = (),
    integrated: bool = False,
) -> Fit:
    """Fit the model `build(**parameters)`.

    Args:
        start: A first guess at each parameter, which also sets its scale.
        positive: The parameters that must stay above zero, such as variances.
    """
    from scipy.optimize import minimize

    names, first = list(start), finite("start", list(start.values()))
    logged = np.array([name in positive for name in names])
    if not names or set(positive) - set(names) or (first[logged] <= 0).any():
        raise ModelError(
            f"start={dict(start)} must give every parameter, and one above 0 for {list(positive)}."
        )
    scale = np.where(first == 0, 1.0, np.abs(first))

    def values(x: Floats) -> Floats:
        return np.where(logged, scale * np.exp(np.clip(x, -100, 100)), first + scale * x)

    def named(numbers: Floats) -> dict[str, float]:
        return dict(zip(names, numbers.tolist(), strict=True))

    def loglik(x: Floats) -> float:
        return float(np.sum(kalman(y, build(**named(values(x))), times, integrated=integrated).loglik))

    def misfit(x: Floats) -> float:
        try:
            return -total if math.isfinite(total := loglik(x)) else 1e300
        except ModelError:
            return 1e300

    x = np.zeros(len(names))
    loglik(x)  # a fault at the start is the caller's to see
    options = {"xatol": 1e-6, "fatol": 1e-8, "maxfev": 2000 * len(x), "adaptive": len(x) > 2}
    # The simplex survives a poor start and impossible models; a restart guards against its stalling.
    for size in (1.0, 0.1):
        simplex = np.vstack([x, x + size * np.diag(np.where(logged, 1.0, 0.5))])
        found = minimize(misfit, x, method="Nelder-Mead", options=options | {"initial_simplex": simplex})
        x = found.x
    if found.fun == 1e300 or (not found.success and found.final_simplex[1].std() > 1e-6):
        raise ModelError(f"The fit did not settle; it reached {named(values(x))}. Try another start.")
    errors = _standard_errors(misfit, x, np.where(logged, 1.0, np.inf)) * np.where(logged, values(x), scale)
    return Fit(build(**named(values(x))), named(values(x)), named(errors), -found.fun)


def hessian(f: Callable[[Floats], float], x: Floats, h: Floats) -> Floats:
    """By central differences with steps h."""
    e = np.diag(h)
    H = [[f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b) for a in e] for b in e]
    return np.array(H) / np.outer(2 * h, 2 * h)


def _standard_errors(misfit: Callable[[Floats], float], x: Floats, longest: Floats) -> Floats:
    h = np.array([_telling_step(misfit, x, e, most) for e, most in zip(np.eye(len(x)), longest, strict=True)])
    errors, curved = np.full(len(x), np.nan), h > 0
    if curved.any():
        along = np.diag(h)[:, curved]
        with np.errstate(over="ignore"):
            H = hessian(lambda z: misfit(x + along @ z), np.zeros(curved.sum()), np.ones(curved.sum()))
        if np.abs(H).max() < 1e100 and np.linalg.eigvalsh(H)[0] > 0:
            errors[curved] = h[curved] * np.sqrt(np.diag(np.linalg.inv(H)))
    return errors


def _telling_step(misfit: Callable[[Floats], float], x: Floats, e: Floats, longest: float) -> float:
    """A few hundredths of a standard error along e, whatever the units; 0 where the likelihood is flat."""
    h, least = 1e-3, misfit(x)
    for _ in range(40):
        rise = misfit(x + h * e) + misfit(x - h * e) - 2 * least
        if 1e-4 < rise < 2e-3:
            return h
        if (h := h * 4 if rise < 1e-3 else h / 4) > longest:
            break
    return 0.0
