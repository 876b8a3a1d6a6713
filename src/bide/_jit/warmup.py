"""When a kernel stops running as Python, and is compiled.

Compiled code gives inf or NaN where Python raises, as for 1/0.0 and math.log(0). So a kernel runs as a copy
in which every float is NumPy's, and the math module answers as NumPy would.

When a kernel is worth compiling: once running it as Python has cost as much as compiling would.

Arguments do not show how much work a solver will do, so a call is tried as Python against the clock. If it is
on course to overrun, what it wrote is undone and compiled code starts afresh.
"""

import hashlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, cycle
from pathlib import Path
from time import thread_time  # not the wall clock, so that a busy machine chooses as an idle one does
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from bide._jit.steps import Uses, copy_of, is_step, names_in
from bide._threads import in_pool

Range: TypeAlias = Callable[..., Iterable[int]]

_COMPILING_SECONDS_A_BYTE = 3e-4  # of bytecode, in a kernel and its steps
_LEAST_COMPILING_SECONDS = 0.1
_MOST_SECONDS = 2.0  # as Python. Past this, one wait for the compiler is better than the same wait every run
_STARTING_SECONDS = 0.5  # for Numba itself, even with compiled code on disk
_FREE_SECONDS = 0.05  # always worth risking, in the hope of not starting it
_TELLING_SECONDS = 0.02  # a loop's pace says little before this
_MOST_BYTES = 2 << 20  # Python would take about a second merely to read more
_STRIDE = 32  # turns of a loop, or loops, between looks at the clock, which can take microseconds

_call = threading.local()
_due = cycle([True] + [False] * (_STRIDE - 1))


@cache
def interpreted(function: FunctionType, turns: Range = range) -> Callable[..., Any]:
    """The function, with `turns` in place of `range` in it and in its steps."""
    copy = _lenient_copy(function, turns, {})

    def run(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return _plain(copy(*_lenient(args), **{name: _lenient(x) for name, x in kwargs.items()}))

    return run


def _lenient_copy(function: FunctionType, turns: Range, copies: dict[Any, FunctionType]) -> FunctionType:
    if function not in copies:
        copies[function] = copy = copy_of(function)
        code, scope = copy.__code__, copy.__globals__
        lenient = partial(_lenient, of_step=partial(_lenient_copy, turns=turns, copies=copies))
        copy.__code__ = code.replace(co_consts=lenient(code.co_consts))
        copy.__defaults__ = lenient(copy.__defaults__)
        scope.update({name: lenient(scope[name]) for name in names_in(code) & scope.keys()})
        scope.update(float=np.float64, range=turns)
    return copies[function]


def _plain(result: Any) -> Any:
    """With Python's numbers, as compiled code returns."""
    if isinstance(result, tuple):
        return tuple.__new__(type(result), map(_plain, result))
    return result.item() if isinstance(result, np.number | np.bool_) else result


def _lenient(value: Any, of_step: Callable[[Any], Any] = lambda step: step) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_lenient(item, of_step) for item in value])
    if isinstance(value, float):
        return np.float64(value)
    if isinstance(value, ModuleType):
        return _Module(value, of_step)
    if isinstance(value, BuiltinFunctionType) and value.__module__ == "math":
        return partial(_math, value)
    return of_step(value) if is_step(value) else value


def _math(function: Callable[..., Any], *args: Any) -> Any:
    try:
        result = function(*args)
    except (ValueError, OverflowError):  # the gamma functions, which NumPy lacks, are then infinite
        return getattr(np, function.__name__, lambda _: np.float64(math.inf))(*args)
    return np.float64(result) if isinstance(result, float) else result


class _Module:
    def __init__(self, module: ModuleType, of_step: Callable[[Any], Any]) -> None:
        self._module = module
        self._of_step = of_step

    def __getattr__(self, name: str) -> Any:
        value = _lenient(getattr(self._module, name), self._of_step)
        setattr(self, name, value)  # so that it is looked up once
        return value


# The compiled code that is kept on disk for a kernel.


class Store:
    """Code is read from any of the folders, so a read-only install that was warmed starts warm."""

    def __init__(self, function: FunctionType) -> None:
        self.name = f"{function.__name__}_{Uses(function).digest}"
        beside = Path(function.__code__.co_filename).parent / "__pycache__"
        own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "bide")
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        self.folders = [Path(chosen)] if chosen else [beside, own]

    def has_code(self, machine: str = "*") -> bool:
        return any(any(folder.glob(f"{self.name}.{machine}.*.nbc")) for folder in self._readable())

    def read_code(self, key: str) -> bytes | None:
        """None if it is missing, damaged or half written."""
        for folder in self.folders:
            with suppress(OSError):
                checksum, _, code = (folder / f"{self.name}.{key}.nbc").read_bytes().partition(b"\n")
                if checksum == self._checksum(key, code):
                    return code
        return None

    def write_code(self, key: str, code: bytes) -> None:
        self._writable(f"{key}.nbc").write_bytes(self._checksum(key, code) + b"\n" + code)

    def _readable(self) -> list[Path]:
        return [folder for folder in self.folders if os.access(folder, os.R_OK | os.X_OK)]

    def _writable(self, ending: str) -> Path:
        for folder in self.folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder / f"{self.name}.{ending}"
        raise PermissionError(f"{self.folders[-1]} cannot be written")

    def _checksum(self, key: str, code: bytes) -> bytes:
        return hashlib.sha256(f"{self.name}.{key}".encode() + code).hexdigest().encode()


class WorthCompiling(Exception):
    """The call was not made, and its arguments are as they were."""


class WarmUp:
    """A kernel run as Python, with the seconds that this has taken. Only this process counts, so that a
    later run of a job is never the one to wait for the compiler.
    """

    def __init__(self, function: FunctionType) -> None:
        size = sum(len(step.__code__.co_code) for step in Uses(function).steps)
        self.function = function
        self.price = min(_LEAST_COMPILING_SECONDS + size * _COMPILING_SECONDS_A_BYTE, _MOST_SECONDS)
        self.store = Store(function)
        self.stored = self.store.has_code()
        self.spent = 0.0

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """The kernel's result, unless it is `WorthCompiling`."""
        began = thread_time()
        allowed = -math.inf if self.stored else self.price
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
        misled = self.stored and not self.store.has_code(machine)
        self.stored &= not misled
        return misled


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
