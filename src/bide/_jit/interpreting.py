"""Kernels under NUMBA_DISABLE_JIT=1.

Compiled code gives inf or NaN where Python raises, as for 1/0.0 and math.log(0). So a kernel runs as a copy
in which every float is NumPy's, and the math module answers as NumPy would.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bide._jit.steps import copy_of, is_step, names_in

_copies: dict[FunctionType, FunctionType] = {}


def interpreted(function: FunctionType) -> Callable[..., Any]:
    copy = _lenient_copy(function)

    def run(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return _plain(copy(*_lenient(args), **{name: _lenient(x) for name, x in kwargs.items()}))

    return run


def _lenient_copy(function: FunctionType) -> FunctionType:
    if function not in _copies:
        _copies[function] = copy = copy_of(function)
        code, scope = copy.__code__, copy.__globals__
        copy.__code__ = code.replace(co_consts=_lenient(code.co_consts))
        copy.__defaults__ = _lenient(copy.__defaults__)
        scope.update(
            {name: _lenient(scope[name]) for name in names_in(code) & scope.keys()}, float=np.float64
        )
    return _copies[function]


def _plain(result: Any) -> Any:
    """With Python's numbers, as compiled code returns."""
    if isinstance(result, tuple):
        return tuple.__new__(type(result), map(_plain, result))
    return result.item() if isinstance(result, np.number | np.bool_) else result


def _lenient(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_lenient, value))
    if isinstance(value, float):
        return np.float64(value)
    if isinstance(value, ModuleType):
        return _Module(value)
    if isinstance(value, BuiltinFunctionType) and value.__module__ == "math":
        return partial(_math, value)
    return _lenient_copy(value) if is_step(value) else value


def _math(function: Callable[..., Any], *args: Any) -> Any:
    try:
        result = function(*args)
    except (ValueError, OverflowError):  # the gamma functions, which NumPy lacks, are then infinite
        return getattr(np, function.__name__, lambda _: np.float64(math.inf))(*args)
    return np.float64(result) if isinstance(result, float) else result


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    @cache  # noqa: B019 - it lives as long as its kernel
    def __getattr__(self, name: str) -> Any:
        return _lenient(getattr(self._module, name))
