"""Compilation once it pays, so that neither importing bide nor a small input waits for Numba.

A `step` is a plain function of numbers and arrays. Python calls it as it is, and so can a `kernel`, the
compiled loop around it. Streaming, batch and simulation thereby share one piece of logic.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

from bide._jit.steps import inlined, step, swapped
from bide._jit.warmup import WarmUp, WorthCompiling

__all__ = ["Record", "heavy", "inlined", "kernel", "record", "step"]

Record: TypeAlias = Any
P = ParamSpec("P")
R = TypeVar("R")

_lock = threading.RLock()
# Numba's words for an array that is made, or returned, without reference counting.
_ALLOCATED = ("NRT required but not enabled", "Only accept returning of array passed into the function")


def record(*numbers: str, **others: Any) -> np.dtype[np.void]:
    """A record of floats, whose fields kernels read by name.

    Each of the `others` is a shape of floats, another record, or a pair of a record and its shape.
    """
    kinds = ((name, (float, kind) if _is_shape(kind) else kind) for name, kind in others.items())
    return np.dtype([*((name, float) for name in numbers), *kinds])


def _is_shape(kind: Any) -> bool:
    return isinstance(kind, int) or (isinstance(kind, tuple) and all(map(_is_shape, kind)))


def heavy(function: Callable[P, R]) -> Callable[P, R]:
    """For a kernel whose usual work is too much for Python, so that it is compiled at its first call."""
    function.is_heavy = True  # type: ignore[attr-defined]
    return function


class kernel(Generic[P, R]):
    """A function that runs as Python until it is worth compiling, or loading. Then it releases the GIL."""

    def __init__(self, function: Callable[P, R], allocates: bool = True, **swaps: Any) -> None:
        update_wrapper(self, function)
        self.python: Any = function
        self.allocates = allocates
        self.swaps = swaps
        self._run: Callable[..., R] = self._compile if hasattr(function, "is_heavy") else self._as_python
        self._first = self._run

    @classmethod
    def without_allocation(cls, function: Callable[P, R]) -> "kernel[P, R]":
        """A kernel that makes no arrays, nor do its steps. Counting references can take most of a tight
        loop's time, and this one need not.
        """
        return cls(function, allocates=False)

    @cache  # noqa: B019 - kernels live as long as their module
    def using(self, **steps: Callable[..., Any]) -> "kernel[P, R]":
        """This kernel with other steps in place of those named, so that one loop serves many models.

        They are replaced in the steps that it calls too, but not within the replacements.
        """
        return kernel(self.python, self.allocates, **self.swaps | steps)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    else:
        __call__ = property(attrgetter("_run"))  # no Python runs between a caller and compiled code

    @cached_property
    def _warmup(self) -> WarmUp:
        return WarmUp(swapped(self.python, self.swaps))

    def _as_python(self, *args: Any, **kwargs: Any) -> R:
        with suppress(WorthCompiling):
            return self._warmup.run(*args, **kwargs)
        return self._compile(*args, **kwargs)

    def _compile(self, *args: Any, **kwargs: Any) -> R:
        from bide._jit.compiling import compiled, machine

        if self._warmup.renewed(machine()):
            return self._as_python(*args, **kwargs)
        with _lock:
            if self._run == self._first:
                self._run = compiled(self._warmup.function, self.allocates)
        try:
            return self._run(*args, **kwargs)
        except Exception as error:
            if any(words in str(error) for words in _ALLOCATED):
                raise TypeError(
                    f"{self.python.__name__} or one of its steps makes an array, but it is marked "
                    "@kernel.without_allocation. Pass the array in, or mark it @kernel."
                ) from error
            raise
