"""The steps that kernels may call, and all that a function's compiled code depends on."""

import hashlib
import re
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

STEPS: dict[Any, bool] = {}  # whether each is inlined


def step(function: F) -> F:
    """Let kernels call this function."""
    STEPS[function] = False
    return function


def inlined(function: F) -> F:
    """A `step` pasted into its caller: for hot steps whose calls would cost more than their work."""
    STEPS[function] = True
    return function


def is_step(value: object) -> bool:
    return isinstance(value, FunctionType) and value in STEPS


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code names, in its inner functions too."""
    return set(code.co_names).union(*(names_in(x) for x in code.co_consts if isinstance(x, CodeType)))


def copy_of(function: FunctionType) -> FunctionType:
    """The same function, with globals of its own that may be changed."""
    scope = dict(function.__globals__)
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


def _content(code: object) -> object:
    """What some code does, but not where it stands, so that a cache survives being moved with its package."""
    if isinstance(code, frozenset):  # whose order varies from run to run
        return sorted(map(repr, code))
    if not isinstance(code, CodeType):
        return code
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, code.co_names, arguments, [*map(_content, code.co_consts)]


class Uses:
    """The `steps` that a function reaches, itself first, and a `digest` of their code and constants."""

    def __init__(self, function: FunctionType) -> None:
        self.steps = [function]
        described = [self._function(each) for each in self.steps]  # the list grows as steps are met
        self.digest = hashlib.sha256(repr(described).encode()).hexdigest()[:16]

    def _function(self, function: FunctionType) -> object:
        names, scope = names_in(function.__code__), function.__globals__
        values = [scope[name] for name in sorted(names & scope.keys())]
        values += [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
        return _content(function.__code__), STEPS.get(function), self._value(tuple(values), names)

    def _value(self, value: Any, names: set[str]) -> object:
        """Compiled code freezes a value, and those of its attributes that are among the `names`."""
        if is_step(value):
            if value not in self.steps:
                self.steps.append(value)
            return "step", self.steps.index(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [self._value(item, names) for item in value]
        if isinstance(value, ModuleType | type):
            inside = vars(value)
            read = sorted((names | {"_fields", "_field_defaults"}) & inside.keys())
            return value.__name__, [(name, self._value(inside[name], names - {name})) for name in read]
        return re.sub(r" at 0x\w+", "", repr(value))


def swapped(kernel: FunctionType, swaps: dict[str, Any]) -> FunctionType:
    """A copy of a kernel in which, as in its steps, these names stand for other things."""
    if not swaps:
        return kernel

    def named(function: FunctionType) -> dict[str, Any]:
        return {name: function.__globals__.get(name) for name in names_in(function.__code__)}

    def to_swap(function: FunctionType) -> dict[str, Any]:
        # Another module may use one of the names for something else.
        meant = (
            name for name, value in named(function).items() if kernel.__globals__.get(name, value) is value
        )
        return {name: swaps[name] for name in meant if name in swaps}

    # Steps that are not affected stay shared, and so compile once.
    copies = {each: copy_of(each) for each in Uses(kernel).steps if any(map(to_swap, Uses(each).steps))}
    for original, copy in copies.items():
        STEPS[copy] = STEPS.get(original, False)
        calls = {name: copies.get(value, value) for name, value in named(original).items() if is_step(value)}
        copy.__globals__.update(calls | to_swap(original))
    return copies.get(kernel, kernel)
