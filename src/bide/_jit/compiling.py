"""Numba's part: compiling a kernel, and keeping the result on disk.

Numba's own cache runs damaged code, misses an edit in another file and ignores a read-only folder. So this
file uses private parts of Numba: a dispatcher's `_cache`, a result's `_reduce` and `_rebuild`, and the
`_SHORTCUTS`. Where one is missing, only time is lost.
"""

import hashlib
import logging
import pickle
import sys
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
from numba.core import serialize
from numba.extending import overload

from bide._jit.steps import STEPS, Uses, copy_of
from bide._jit.warmup import Store, interpreted

_SHORTCUTS = "_nrt", "no_cfunc_wrapper"  # to count no references, and to compile no wrapper for C


def compiled(function: FunctionType, allocates: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return interpreted(function)
    for callee in Uses(function).steps[1:]:
        _register(callee)
    options = _options(nogil=True, _nrt=allocates)
    jit = numba.njit(**options)(_named(function))
    with suppress(AttributeError):
        stored = _StoredCode(Store(function), options)
        jit._cache.load_overload, jit._cache.save_overload = stored.load, stored.save
    return jit


@cache
def machine() -> str:
    """A name for all that compiled code depends on, besides its source."""
    config, host = numba.config, llvmlite.binding
    processor = host.get_process_triple(), host.get_host_cpu_name(), host.get_host_cpu_features().flatten()
    settings = config.CPU_NAME, config.CPU_FEATURES, config.ENABLE_AVX, config.BOUNDSCHECK
    return _digest([numba.__version__, sys.implementation.cache_tag, processor, settings])


def _options(**wanted: bool) -> dict[str, Any]:
    """Without any shortcut that this Numba lacks."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, **wanted}
    known = getattr(getattr(numba.njit(lambda: None), "targetdescr", None), "options", None)
    return {name: value for name, value in options.items() if name not in _SHORTCUTS or hasattr(known, name)}


def _named(function: FunctionType) -> FunctionType:
    """A copy named for all that it uses, since cached code is linked by name."""
    copy = copy_of(function)
    copy.__qualname__ = f"{function.__name__}_{Uses(function).digest}"
    return copy


@cache
def _register(step: FunctionType) -> None:
    options = _options(forceinline=STEPS[step])
    overload(step, jit_options=options, strict=False)(lambda *args, **kwargs: _named(step))


@cache
def _say(once: str) -> None:
    logging.getLogger("bide").info(once)


class _StoredCode:
    """A file for each set of argument types. Whatever goes wrong with one, the kernel is compiled instead."""

    def __init__(self, store: Store, options: dict[str, Any]) -> None:
        self.store, self.options = store, options

    def load(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            if (code := self.store.read_code(self._key(signature))) is not None:
                context.refresh()
                kind, parts = pickle.loads(code)
                return kind._rebuild(context, *parts)
        _say("Compiling for this machine. Later runs reuse this.")
        return None

    def save(self, signature: Any, result: Any) -> None:
        try:
            if not result.library.has_dynamic_globals:  # addresses, which mean nothing to another process
                self.store.write_code(self._key(signature), serialize.dumps((type(result), result._reduce())))
        except OSError:
            _say("Compiled code cannot be kept: set NUMBA_CACHE_DIR to a folder that can be written.")
        except Exception:
            logging.getLogger("bide").debug("Compiled code cannot be kept", exc_info=True)

    def _key(self, signature: Any) -> str:
        return f"{machine()}.{_digest([self.options, *map(_layout, signature)])}"


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _layout(kind: Any) -> object:
    """An argument's type. Numba's name for a named tuple leaves out its module and its fields' order."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return repr(kind.instance_class), kind.fields, [*map(_layout, kind)]
    if isinstance(kind, numba.types.BaseTuple):
        return [*map(_layout, kind)]
    return "default" if isinstance(kind, numba.types.Omitted) else str(kind)
