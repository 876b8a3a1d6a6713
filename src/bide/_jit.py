"""Compilation on first use, so that importing bide never loads Numba.

A `step` is a plain function of numbers and arrays. Python calls it as it is, and so can a `kernel`, the
compiled loop around it. Streaming, batch and simulation thereby share one piece of logic.
"""

import hashlib
import logging
import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

Record: TypeAlias = Any
P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_steps: dict[Any, bool] = {}  # whether each is inlined
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_lock = threading.RLock()


def record(**shapes: int | tuple[int, ...]) -> np.dtype[np.void]:
    """A record of floats, with the shape of each field. Kernels read its fields by name."""
    return np.dtype([(name, float, shape) for name, shape in shapes.items()])


def step(function: F) -> F:
    """Let kernels call this function. Import it by name, so that their cache can follow it."""
    _steps[function] = False
    return function


def inlined(function: F) -> F:
    """A `step` pasted into its caller: for hot steps whose calls would cost more than their work."""
    _steps[function] = True
    return function


class kernel(Generic[P, R]):
    """A function that is compiled, or loaded from disk, when first called. It releases the GIL."""

    def __init__(self, function: Callable[P, R], allocates: bool = True) -> None:
        self.python: Any = function
        self.allocates = allocates
        self.compiled: Any = None
        update_wrapper(self, function)

    @classmethod
    def without_allocation(cls, function: Callable[P, R]) -> "kernel[P, R]":
        """A kernel that makes no arrays, nor do its steps. Counting references can take most of a tight
        loop's time, and this one need not.
        """
        return cls(function, allocates=False)

    @cache  # noqa: B019 - kernels live as long as their module
    def using(self, **steps: Callable[..., Any]) -> "kernel[P, R]":
        """This kernel with other steps in place of those that it names, so one loop serves many models."""
        return kernel(FunctionType(self.python.__code__, self.python.__globals__ | steps), self.allocates)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.compiled is None:
            with _lock:
                self.compiled = self.compiled or _compile(self.python, self.allocates)
        return self.compiled(*args, **kwargs)


def _compile(function: Any, allocates: bool) -> Any:
    import numba

    _announce_compiles()
    used = _reachable(function, {})
    for callee in used.values():
        if isinstance(callee, FunctionType):
            _register(callee)
    # Numba's cache notices an edit to the kernel's own file only. Its entries are named for the function,
    # so a name that carries a digest of everything used can never find stale code.
    digest = hashlib.sha256(b"".join(map(_fingerprint, [_compile, function, *used.values()]))).hexdigest()[
        :12
    ]
    function.__qualname__ = f"{function.__name__}_{digest}"
    jit = numba.njit(nogil=True, _nrt=allocates, **_OPTIONS)(function)
    try:
        jit.enable_caching()
    except RuntimeError:
        logging.getLogger("bide").info("No folder is writable: set NUMBA_CACHE_DIR to compile only once.")
    return jit


def _reachable(function: Any, found: dict[tuple[str, str], Any]) -> dict[tuple[str, str], Any]:
    """The steps and constants that a function names, directly or through other steps."""
    for name in function.__code__.co_names:
        value, key = function.__globals__.get(name), (function.__module__, name)
        if key in found:
            continue
        if isinstance(value, int | float | complex | tuple):
            found[key] = value
        elif isinstance(value, FunctionType) and value in _steps:
            found[key] = value
            _reachable(value, found)
    return found


def _fingerprint(value: Any) -> bytes:
    if isinstance(value, FunctionType):
        return value.__qualname__.encode() + Path(value.__code__.co_filename).read_bytes()
    return repr(value).encode()


@cache
def _register(function: FunctionType) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=_steps[function], **_OPTIONS)(function)


@cache
def _announce_compiles() -> None:
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                logging.getLogger("bide").info("Compiling for this machine. Later runs start at once.")

        def on_end(self, _: object) -> None: ...

    event.register("numba:compile", Announcer())
