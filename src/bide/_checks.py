"""Checks made once, at the edge, on what callers pass in."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bide._errors import DataError, ModelError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def readonly(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """A contiguous read-only view. Kernels take their inputs so, and therefore compile once."""
    view = np.asarray(values, dtype=dtype, order="C").view()
    view.flags.writeable = False
    return view


def finite(name: str, value: ArrayLike) -> Any:
    """A finite parameter: a float, or a read-only copy if it is an array."""
    return _parameter(name, value, "a finite number", np.isfinite)


def positive(name: str, value: ArrayLike) -> Any:
    """A finite parameter above zero."""
    return _parameter(name, value, "a finite number above 0", lambda x: np.isfinite(x) & (x > 0))


def non_negative(name: str, value: ArrayLike) -> Any:
    """A finite parameter of zero or more."""
    return _parameter(name, value, "a finite number, 0 or more", lambda x: np.isfinite(x) & (x >= 0))


def probability(name: str, value: ArrayLike) -> Any:
    """A parameter from 0 to 1."""
    return _parameter(name, value, "between 0 and 1", lambda x: (x >= 0) & (x <= 1))


def _parameter(name: str, value: ArrayLike, wanted: str, allowed: Any) -> Any:
    if isinstance(value, float | int) and abs(value) < 1e300 and allowed(float(value)):
        return float(value)
    try:
        x = np.array(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{name} must be {wanted}, but is {value!r}.") from None
    ok = allowed(x)
    if not ok.all():
        raise ModelError(f"{name} must be {wanted}, but is {value if value is None else f'{x[~ok][0]:g}'}.")
    return readonly(x) if x.ndim else float(x)


def readings(name: str, values: ArrayLike) -> Floats:
    """Observations with time down axis 0. NaN means not observed; infinity is refused."""
    if getattr(getattr(values, "dtype", None), "kind", "") in ("M", "c"):
        raise DataError(f"{name} must hold real numbers, not {values.dtype}.")  # type: ignore[union-attr]
    try:
        if hasattr(values, "iloc"):  # its own mark for a gap is not a number
            values = values.astype(float)  # type: ignore[union-attr]
        y = readonly(np.ma.filled(np.ma.asarray(values, float), np.nan) if _is_masked(values) else values)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers, with NaN for a gap: {error}.") from None
    if y.ndim == 0 or y.size == 0:
        raise DataError(f"{name} needs at least one row, but has shape {y.shape}.")
    if np.isinf(y).any():
        at = tuple(np.argwhere(np.isinf(y))[0])
        raise DataError(f"{name} is {y[at]} at row {at[0]}. Use NaN for a value that was not observed.")
    return y


def timestamps(times: ArrayLike, rows: int) -> Floats:
    """Numeric times in order, one a row. Equal times are several readings at once."""
    if np.asarray(times).dtype.kind in "MmO":
        raise DataError("times must be numbers in the model's unit of time, such as days since the start.")
    t = readings("times", times)
    if t.shape != (rows,):
        raise DataError(f"times has shape {t.shape}, but the data has {rows} rows. Give one time a row.")
    if np.isnan(t).any():
        raise DataError(f"times is missing at row {np.isnan(t).argmax()}. Every row needs a time.")
    if (back := t[1:] < t[:-1]).any():
        row = back.argmax() + 1
        raise DataError(f"times goes back from {t[row - 1]:g} to {t[row]:g} at row {row}. Sort by time.")
    return t


def dates_of(y: Any) -> Any:
    """The index of a pandas object if it holds dates, and otherwise None."""
    if not hasattr(y, "iloc"):
        return None
    import pandas as pd

    index = pd.Index(y.index.tolist()) if y.index.dtype == "category" else y.index
    if index.dtype == object and index.inferred_type in ("date", "datetime"):
        return pd.to_datetime(index, utc=index.inferred_type == "datetime")
    return index if hasattr(index, "asi8") else None


def time_labels(index: Any) -> Any:
    """A pandas index as text, if it may spell times: text with digits, years, or dates such as 20240131."""
    if not len(index) or index.nlevels > 1 or getattr(index, "step", None) == 1:  # a range of row numbers
        return None
    if index.dtype == "category":
        index = index.astype(object)
    if index.inferred_type == "string":
        return index if re.search(r"\d", str(index[0])) else None
    if index.inferred_type in ("integer", "floating") and not index.hasnans:
        spans = ((1600 * scale, 2200 * scale) for scale in (1, 100, 10_000))
        if any(low <= index.min() <= index.max() < high for low, high in spans) and not (index % 1).any():
            return index.astype(int).astype(str)
    return None


def _spelt_dates(y: Any) -> Any:
    """The dates that an index spells, by pandas' reading, since the filters do without the table reader."""
    if not hasattr(y, "iloc") or (labels := time_labels(y.index)) is None:
        return None
    if not re.search(r"(?:1[6-9]|2[01])\d\d|\d\W\w+\W\d\d", str(labels[0])):  # no year
        return None
    import pandas as pd

    read = partial(pd.to_datetime, errors="coerce", utc=True)
    with warnings.catch_warnings(action="ignore"):  # that the format is a guess
        found = [read(labels, format="%Y%m"), read(labels), read(labels, dayfirst=True)]
    found.append(read(labels + "-1", format="%G-W%V-%u"))
    found = [dates for dates in found if not dates.hasnans]
    if not found and labels.str.match(r"(?:FY ?)?(?:19|20)\d\d").all() and labels.str.len().nunique() == 1:
        # Codes such as 2024M01 sort as their times do, which gives the order if not the gaps.
        found = [pd.to_datetime(labels.factorize(sort=True)[0], unit="D")]
    ordered = (dates for dates in found if dates.is_monotonic_increasing or dates.is_monotonic_decreasing)
    return next(ordered, found[0] if found else None)


def times_of(y: Any, times: Any) -> Any:
    """The times given; or else those of a pandas index of dates, in units of its usual gap."""
    if times is not None:
        return times
    if (dates := dates_of(y)) is None and (dates := _spelt_dates(y)) is None:
        return None
    gaps = np.diff(dates.asi8)
    if (gaps < 0).any():
        raise DataError(f"The index goes back in time at {y.index[(gaps < 0).argmax() + 1]}. Sort it.")
    gaps = gaps / np.quantile(gaps[gaps > 0], 0.5, method="lower") if gaps.any() else gaps
    even = (np.abs(gaps - np.rint(gaps)) <= 0.11 * np.rint(gaps)).all()  # as months are
    return np.r_[0.0, (np.rint(gaps) if even else gaps).cumsum()]


def single(name: str, value: Any) -> float:
    """A checked parameter that may not be an array."""
    if np.ndim(value):
        raise ModelError(f"{name} must be one number, but has shape {np.shape(value)}.")
    return float(value)


def one(check: Callable[[str, Any], Any], name: str, value: Any) -> float:
    """A parameter that passes the check, and is not an array."""
    return single(name, check(name, value))


def _is_masked(values: object) -> bool:
    return isinstance(values, np.ndarray) and hasattr(values, "mask")  # without importing numpy.ma


def counts(successes: Floats, trials: Floats, place: Callable[[int], str] = "Row {}".format) -> None:
    """Refuse successes that cannot have come from their trials."""
    if (wrong := (successes < 0) | (trials < 0) | (successes > trials)).any():
        at = tuple(np.argwhere(wrong)[0])
        raise DataError(
            f"{place(int(at[0]))} has {successes[at]:g} successes in {trials[at]:g} trials. "
            "Successes run from 0 to the number of trials: check which is which."
        )
    if np.nanmax(trials, initial=0) > 1 and 0 < np.nanmax(successes, initial=0) < 1:
        at = tuple(np.argwhere(successes > 0)[0])
        raise DataError(
            f"{place(int(at[0]))} has {successes[at]:g} successes, which looks like a rate. Give the count."
        )


def covariance(name: str, value: ArrayLike, size: int | None = None) -> Floats:
    """A symmetric positive semi-definite matrix. A number is so much on the diagonal, as is a vector."""
    X = np.asarray(finite(name, value))
    X = X if X.ndim > 1 else np.diag(X) if X.ndim else X * np.eye(size or 1)
    if X.shape != (size or len(X),) * 2:
        raise ModelError(f"{name} has shape {X.shape}, but must be {size or len(X)} by {size or len(X)}.")
    # Judged as correlations, so that no variable's units matter.
    scale = np.sqrt(np.abs(np.diag(X)))
    scale = np.where(scale > 0, scale, max(scale.max() * 1e-8, 1e-150))
    C = X / scale / scale[:, None]
    if np.abs(C - C.T).max() > 1e-8 or np.linalg.eigvalsh(C)[0] < -1e-8:
        raise ModelError(f"{name} must be symmetric with no negative eigenvalue, but is {X.tolist()}.")
    return readonly((X + X.T) / 2)


def indexed(given: Any, result: NDArray[Any], columns: bool = True) -> Any:
    """A result on the index of what was given, if that came from pandas."""
    if not hasattr(given, "iloc"):
        return result
    import pandas as pd

    if result.ndim == 1:
        return pd.Series(result, given.index, copy=False)
    return pd.DataFrame(result, given.index, given.columns if columns else None, copy=False)


def whole(name: str, value: Any, least: int = 1) -> int:
    """A count. 1e6 is one too."""
    if not (isinstance(value, Real) and value >= least and float(value).is_integer()):  # type: ignore[operator]
        raise ModelError(f"{name} must be a whole number, {least} or more, but is {value!r}.")
    return int(value)  # type: ignore[call-overload]


def common_shape(*values: Any) -> tuple[int, ...]:
    """Of arrays that are broadcast together."""
    shapes = [getattr(value, "shape", ()) for value in values]
    try:
        return np.broadcast_shapes(*shapes) if any(shapes) else ()
    except ValueError:
        arrays = [shape for shape in shapes if shape]
        raise ModelError(f"Arrays of shapes {arrays} cannot be broadcast together.") from None
