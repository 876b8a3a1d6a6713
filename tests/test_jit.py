"""The cache is never stale, and trouble with it costs only time. Each run is a new process."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bide._jit import kernel, step

PARTS = """
from typing import NamedTuple
import numpy as np
from bide._jit import step

TABLE = np.zeros(5000)
TABLE[2500] = {table}
NESTED = (1.0, np.array([{nested}]))
NUMBER = np.float32({number})
WORD = "{word}"

class Pair(NamedTuple):
    {first}: float
    {second}: float

@step
def through_module(): return {module}
@step
def by_default(): return {default}
@step
def replacement(): return {using}

def make(x):
    @step
    def enclosed(): return x
    return enclosed

enclosed = make({closure})
"""
KERNELS = """
import parts
from parts import NESTED, TABLE, WORD, Pair, by_default, enclosed, replacement
from bide._jit import kernel, step

@step
def stand_in(): return 0.0
@step
def outer(): return stand_in()
@step
def defaulted(f=by_default): return f()

@kernel
def table(): return TABLE[2500]
@kernel
def nested(): return NESTED[1][0]
@kernel
def number(): return parts.NUMBER
@kernel
def word(): return 1.0 if WORD == "1.0" else 2.0
@kernel
def module(): return parts.through_module()
@kernel
def default(): return defaulted()
@kernel
def closure(): return enclosed()
@kernel
def loop(): return outer()
@kernel
def field(pair): return pair.a

answers = [k() for k in (table, nested, number, word, module, default, closure)]
answers += [loop.using(stand_in=replacement)(), field(Pair(1.0, 2.0))]
"""
TINY = """
from bide._jit import kernel

@kernel
def double(x): return 2 * x

answers = double(21.0)
"""
EDGES = """
import math
import numpy as np
from bide._jit import kernel, step

ZERO = 0.0

@step
def ratio(x, y): return x / y

@kernel
def edges(x, zero):
    total = 0.0
    return (x / zero, ratio(1.0, total), 1 / ZERO, 1 / math.sin(zero), math.log(zero), math.sqrt(-x),
            math.exp(x), x ** 400.0, (-x) ** 0.5, math.log1p(-x), math.lgamma(zero), np.log(zero), x > zero)

answers = repr(edges(1000.0, 0.0))
"""


@pytest.fixture
def fresh(tmp_path):
    """The `answers` of some code in a new process, and whether it had to compile."""

    def run(source, before="", **environment):
        (tmp_path / "kernels.py").write_text(source)
        script = f"import json, logging; logging.basicConfig(level='INFO')\n{before}\nimport kernels\n"
        done = subprocess.run(
            [sys.executable, "-B", "-W", "error", "-c", script + "print(json.dumps(kernels.answers))"],
            cwd=tmp_path,
            env=os.environ
            | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "0"}
            | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), "Compiling" in done.stderr

    return run


def test_no_edit_leaves_a_stale_cache(fresh, tmp_path):
    def write(value, first, second):
        edited = ("table", "nested", "number", "word", "module", "default", "closure", "using")
        text = PARTS.format(**dict.fromkeys(edited, value), first=first, second=second)
        (tmp_path / "parts.py").write_text(text)

    write(1.0, "a", "b")
    assert fresh(KERNELS) == ([1.0] * 9, True)
    assert fresh(KERNELS) == ([1.0] * 9, False)
    write(2.0, "b", "a")
    assert fresh(KERNELS) == ([2.0] * 9, True)


def test_a_damaged_cache_heals(fresh, tmp_path):
    def flipped(data, at):
        return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    fresh(TINY)
    (path,) = (tmp_path / "cache").glob("*/*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:500], b"\x80garbage\n" * 99, flipped(whole, 3), flipped(whole, 900)):
        path.write_bytes(damaged)
        assert fresh(TINY) == (42, True)
    assert fresh(TINY) == (42, False)


def test_a_cache_that_cannot_be_written_costs_only_time(fresh, tmp_path):
    for name in ("cache", "__pycache__"):  # a file in a folder's place stops even the superuser
        (tmp_path / name).touch()
    assert fresh(TINY, XDG_CACHE_HOME=str(tmp_path / "cache"), HOME=str(tmp_path / "cache"))[0] == 42


def test_a_full_disk_costs_only_time(fresh):
    pytest.importorskip("resource")
    assert fresh(TINY, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))") == (42, True)
    assert fresh(TINY) == (42, True)
    assert fresh(TINY) == (42, False)


def test_arithmetic_is_the_same_without_the_compiler(fresh):
    expected = "(inf, inf, inf, inf, -inf, nan, inf, inf, nan, nan, inf, -inf, True)"
    assert fresh(EDGES) == (expected, True)
    assert fresh(EDGES, NUMBA_DISABLE_JIT="1") == (expected, False)


@step
def blank(x):
    return np.zeros_like(x)


@step
def inner(x):
    return x + 1


@step
def outer(x):
    return 10 * inner(x)


@step
def twice(x):
    return inner(inner(x))


def test_a_kernel_may_make_arrays_unless_it_says_otherwise():
    def total(x):
        return (blank(x) + np.zeros_like(x) + 1).sum()

    assert kernel(total)(np.ones(3)) == 3
    with pytest.raises(TypeError, match="Pass the array in, or mark it @kernel"):
        kernel.without_allocation(total)(np.ones(3))


def test_using_reaches_into_steps_but_not_into_replacements():
    @kernel
    def both(x):
        return inner(x), outer(x)

    assert both.using(inner=twice)(0) == (2, 20)
    assert both(0) == (1, 10)


@pytest.mark.parametrize(
    "line",
    [
        "backtest us_macro.csv --value unemp --switch-cost 2 --error-cost 1@0.5",
        "track shop.csv --successes orders --trials visitors --switch-cost 2 --error-cost 1@0.01",
        "stop shop.csv --successes orders --trials visitors --good 12% --bad 8% --safe 10% --horizon 180d",
    ],
)
def test_commands_say_the_same_without_the_compiler(run, line):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "bide", *line.split()]
    plain = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert plain.stdout.decode().split() == run(line).stdout.split()
