"""Filtering, smoothing and forecasts: one call each, for every model."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, finite, indexed, readings, times_of, timestamps
from bide._errors import DataError, ModelError
from bide._frames import frame_of
from bide.filtering.filtered import Filtered
from bide.filtering.level.filter import filter_level
from bide.filtering.level.model import LocalLevel
from bide.filtering.statespace.filter import Run, StateBelief, run_filter, run_smoother
from bide.filtering.statespace.model import StateSpace, as_state_space
from bide.filtering.statespace.system import checked_rows, first_start

if TYPE_CHECKING:
    import polars as pl

Model = LocalLevel | StateSpace


class Innovations(NamedTuple):
    """What each row held that earlier rows did not foresee. NaN where it is missing or nothing was known.

    Attributes:
        value: The reading less its forecast: the paper's dV.
        standardised: Independent standard normals if the model is right, for checking it.
    """

    value: Floats
    standardised: Floats

    def to_frame(self) -> "pl.DataFrame":
        """With a column for each sensor."""
        return frame_of(self, "value", "standardised")


def kalman(
    y: ArrayLike, model: Model, times: ArrayLike | None = None, *, integrated: bool = False
) -> Filtered:
    """Filter readings taken at any times.

    Args:
        y: Time runs down axis 0, and NaN means not observed. The columns are series for a `LocalLevel`,
            and sensors for a `StateSpace`. A pandas index is kept.
        model: Used as it is.
        times: One a row, in the model's unit of time. By default the rows are 1 apart, and on a pandas
            index of dates, the usual gap is.
        integrated: Take each row as the increment dY since the row before. The first increment is as long
            as the second, and the prior holds at its start.
    """
    if integrated and _is_panel(y, model):
        return _by_column(kalman, y, model, times, integrated=True)
    if integrated or not isinstance(model, LocalLevel):
        return _shaped(_run(y, model, times, integrated).filtered, model, y)
    values, times = readings("y", y), times_of(y, times)
    if values.ndim > 2:
        raise DataError(f"y has shape {values.shape}. Give a series, or a panel with one series a column.")
    out = filter_level(values, model, None if times is None else timestamps(times, len(values)))
    return Filtered(indexed(y, out.mean), indexed(y, out.cov), out.loglik)


def smooth(
    y: ArrayLike, model: Model, times: ArrayLike | None = None, *, integrated: bool = False
) -> Filtered:
    """The state at each row given all the rows, later ones too. The arguments are `kalman`'s."""
    if _is_panel(y, model):
        return _by_column(smooth, y, model, times, integrated=integrated)
    run = _run(y, model, times, integrated, keep_steps=True, keep_beliefs=True)
    return _shaped(run_smoother(run), model, y)


def forecast(
    y: ArrayLike, model: Model, ahead: ArrayLike, times: ArrayLike | None = None, *, integrated: bool = False
) -> Filtered:
    """The state at lengths of time `ahead` of the last row; a whole number n means 1 to n."""
    if _is_panel(y, model):
        columns = readings("y", y)  # the result is not on y's index
        return _by_column(forecast, columns, model, times_of(y, times), ahead=ahead, integrated=integrated)
    rows, t = checked_rows(y, as_state_space(model), times)
    later: Any = np.arange(1, ahead + 1) if isinstance(ahead, int | np.integer) else np.atleast_1d(ahead)
    if not len(later) or not (np.diff(finite("ahead", later), prepend=0) >= 0).all():
        raise ModelError(
            f"ahead is {ahead!r}. Give a number of steps above 0, or lengths of time in rising order."
        )
    padded = np.vstack([rows, np.full((len(later), rows.shape[1]), np.nan)])
    out = _run(padded, model, np.r_[t, t[-1] + later], integrated).filtered
    return _shaped(Filtered(out.mean[len(t) :], out.cov[len(t) :], out.loglik), model, None)


def innovations(
    y: ArrayLike, model: Model, times: ArrayLike | None = None, *, integrated: bool = False
) -> Innovations:
    """The filter's one-step errors. The arguments are `kalman`'s."""
    if _is_panel(y, model):
        return _by_column(innovations, y, model, times, integrated=integrated)
    space = as_state_space(model)
    (rows, t), n = checked_rows(y, space, times), space.shape[1]
    run = _run(rows, space, t, integrated, keep_steps=True)
    before = np.vstack([np.full(n, np.nan) if space.mean is None else space.mean, run.filtered.mean[:-1]])
    ahead = np.concatenate([steps.T[steps.index, :, :n] for steps in run.steps]) @ before[..., None]
    if not integrated:
        ahead = (np.array([space.at("A", time) for time in t]) if space.varies("A") else space.A) @ ahead
    value = rows - ahead[:, -rows.shape[1] :, 0]
    return Innovations(value.reshape(np.shape(y)), run.residuals.reshape(np.shape(y)))


def _is_panel(y: Any, model: Model) -> bool:
    return isinstance(model, LocalLevel) and np.ndim(y) == 2


def _by_column(call: Callable[..., Any], y: Any, model: Any, times: Any, **options: Any) -> Any:
    """The results for each series of a panel, side by side. One without a model gets NaN."""
    times = times_of(y, times)
    values, results = readings("y", y), []
    q, R, m, P = model.parameters(values.shape[1])
    unknown = np.isnan(q + R)
    for j, column in enumerate(values.T):
        start = () if model.mean is None else (m[j], P[j])
        own = LocalLevel(1, 1) if unknown[j] else LocalLevel(q[j], R[j], *start)
        results.append(call(column, own, times=times, **options))
    kind = type(results[0])
    stacked = (np.stack([getattr(one, name) for one in results], axis=-1) for name in kind.__match_args__)
    fields = (np.where(unknown, np.nan, field) for field in stacked)
    return kind(*(indexed(y, field) if field.ndim == 2 else field for field in fields))


def _run(y: ArrayLike, model: Model, times: ArrayLike | None, integrated: bool, **keep: bool) -> Run:
    model = as_state_space(model)
    rows, t = checked_rows(y, model, times)
    prior = StateBelief.prior(model, integrated)
    return run_filter(model, prior, rows, first_start(t, integrated), t, integrated, **keep)


def _shaped(out: Filtered, model: Model, y: Any) -> Filtered:
    if isinstance(model, LocalLevel):
        return Filtered(indexed(y, out.mean[:, 0]), indexed(y, out.cov[:, 0, 0]), out.loglik)
    return Filtered(indexed(y, out.mean, columns=False), out.cov, out.loglik)


# Maximum likelihood for a model that the caller parameterises.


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
