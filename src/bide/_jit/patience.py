"""When a kernel is worth compiling: once running it as Python has cost as much as compiling would.

Arguments do not show how much work a solver will do, so a call is tried as Python against the clock. If it is
on course to overrun, what it wrote is undone and compiled code starts afresh.
"""

import atexit
import math
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, cycle
from time import thread_time  # not the wall clock, so that a busy machine chooses as an idle one does
from types import FunctionType
from typing import Any

import numpy as np

from bide._jit.interpreting import interpreted
from bide._jit.steps import Uses
from bide._jit.store import Store
from bide._threads import in_pool

_COMPILING_SECONDS_A_BYTE = 3e-4  # of bytecode, in a kernel and its steps
_LEAST_COMPILING_SECONDS = 0.1
_STARTING_SECONDS = 0.5  # for Numba itself, even with compiled code on disk
_FREE_SECONDS = 0.05  # always worth risking, in the hope of not starting it
_TELLING_SECONDS = 0.02  # a loop's pace says little before this
_MOST_BYTES = 2 << 20  # Python would take about a second merely to read more
_STRIDE = 32  # turns of a loop, or loops, between looks at the clock, which can take microseconds

_call = threading.local()
_due = cycle([True] + [False] * (_STRIDE - 1))


class WorthCompiling(Exception):
    """The call was not made, and its arguments are as they were."""


class Patience:
    """A kernel run as Python, with the seconds that this has taken here and in earlier processes."""

    def __init__(self, function: FunctionType) -> None:
        size = sum(len(step.__code__.co_code) for step in Uses(function).steps)
        self.function = function
        self.price = _LEAST_COMPILING_SECONDS + size * _COMPILING_SECONDS_A_BYTE
        self.store = Store(function)
        self.earlier = math.inf if self.store.has_code() else self.store.seconds()
        self.spent = 0.0
        atexit.register(self._leave)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """The kernel's result, unless it is `WorthCompiling`."""
        began = thread_time()
        allowed = self.price - self.earlier
        if "numba" not in sys.modules:
            allowed = max(allowed + _STARTING_SECONDS, _FREE_SECONDS)
        left = allowed - self.spent
        # Work on the pool is large, and its threads share arrays, so that one's writes cannot be undone.
        if left <= 0 or in_pool() or "NUMBA_DISABLE_JIT" in os.environ:
            raise WorthCompiling
        arrays = list(_arrays((*args, *kwargs.values())))
        if sum(array.nbytes for array in arrays) > _MOST_BYTES:
            raise WorthCompiling
        before = [(array, array.copy()) for array in arrays if array.flags.writeable]
        _call.deadline = began + left
        try:
            return interpreted(self.function, _paced_range)(*args, **kwargs)
        except Exception as error:  # compiled code also has the last word where Python raises, as on int(nan)
            for array, copy in before:
                array[...] = copy
            raise WorthCompiling from error
        finally:
            self.spent += thread_time() - began

    def renewed(self, machine: str) -> bool:
        """Whether it gave up for stored code that suits only other machines. It then ignores that code."""
        misled = self.earlier == math.inf and not self.store.has_code(machine)
        if misled:
            self.earlier = min(self.store.seconds(), self.price)
        return misled

    def _leave(self) -> None:
        if self.spent > _FREE_SECONDS:
            self.store.add_seconds(self.spent)


def _arrays(value: Any) -> Iterator[Any]:
    """All that a call could write to."""
    if isinstance(value, tuple):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, np.void):
        yield np.asarray(value)  # a view of the record
    elif not isinstance(value, int | float | complex | str | np.generic | None):
        raise WorthCompiling  # such as a random generator, whose seed must give the same draws every time


def _paced_range(*args: Any) -> Iterable[int]:
    """`range`, which gives up once the deadline has passed, or will before the loop ends."""
    if next(_due) and thread_time() > _call.deadline:
        raise TimeoutError
    turns = range(*args)
    return turns if len(turns) <= _STRIDE else chain.from_iterable(_strides(turns))


def _strides(turns: range) -> Iterator[range]:
    began = thread_time()
    done = 0
    while done < len(turns):
        now = thread_time()
        if (
            now - began > _TELLING_SECONDS
            and began + (now - began) * len(turns) / max(done, 1) > _call.deadline
        ):
            raise TimeoutError
        stride = min(done + 1, _STRIDE)  # short at first, in case each turn is long
        yield turns[done : done + stride]
        done += stride
