"""Numba's part: compiling a kernel, and keeping the result on disk."""

import hashlib
import logging
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps
from numba.extending import overload

from bide._jit.interpreting import interpreted
from bide._jit.steps import STEPS, Uses, copy_of

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: FunctionType, allocates: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return interpreted(function)
    for callee in Uses(function).steps[1:]:
        _register(callee)
    options = {"nogil": True, "_nrt": allocates, **_OPTIONS}
    jit = numba.njit(**options)(_named(function))
    try:
        jit._cache = _Cache(jit.py_func, options)
    except (RuntimeError, OSError):
        _say("No folder is writable: set NUMBA_CACHE_DIR to compile only once.")
    return jit


def _named(function: FunctionType) -> FunctionType:
    """A copy named for all that it uses, since cached code is found, and linked, by name."""
    copy = copy_of(function)
    copy.__qualname__ = f"{function.__name__}_{Uses(function).digest}"
    return copy


@cache
def _register(step: FunctionType) -> None:
    options = {"forceinline": STEPS[step], **_OPTIONS}
    overload(step, jit_options=options, strict=False)(lambda *args, **kwargs: _named(step))


@cache
def _say(once: str) -> None:
    logging.getLogger("bide").info(once)


class _Cache(NullCache):  # type: ignore[misc]
    """A file for each set of argument types, led by a checksum. Numba's own cache would run damaged code.

    A file that is damaged, or half written, is compiled and written again.
    """

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        self.format = CompileResultCacheImpl(function)
        self.settings = options, numba.__version__, numba.config.BOUNDSCHECK

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            checksum, _, code = path.read_bytes().partition(b"\n")
            if checksum == _checksum(path, code):
                return self.format.rebuild(context, pickle.loads(code))
        _say("Compiling for this machine. Later runs start at once.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self.format.check_cachable(result):
            path = self._path(signature, result.codegen)
            code = dumps(self.format.reduce(result))
            try:
                self.format.locator.ensure_cache_path()
                path.write_bytes(_checksum(path, code) + b"\n" + code)
            except OSError:
                _say(f"{path.parent} cannot be written: set NUMBA_CACHE_DIR to compile only once.")

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr([self.settings, codegen.magic_tuple(), *map(_layout, signature)])
        name = f"{self.format.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(self.format.locator.get_cache_path(), name)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).hexdigest().encode()


def _layout(kind: Any) -> object:
    """An argument's type. Numba's name for a named tuple leaves out its module and its fields' order."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return repr(kind.instance_class), kind.fields, [*map(_layout, kind)]
    if isinstance(kind, numba.types.BaseTuple):
        return [*map(_layout, kind)]
    return "default" if isinstance(kind, numba.types.Omitted) else str(kind)
