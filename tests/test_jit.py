"""The cache is never stale, and trouble with it costs only time. Each run is a new process."""

import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bide._jit import kernel, record, step, warmup
from bide._jit.warmup import interpreted
from bide._threads import in_chunks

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
            math.exp(x), x ** 400.0, (-x) ** 0.5, math.log1p(-x), math.lgamma(zero), np.log(zero), x > zero,
            max(math.nan, x), max(x, math.nan), min(math.nan, x), min(x, math.nan))

answers = repr(edges(1000.0, 0.0))
"""


@pytest.fixture
def fresh(tmp_path):
    """The `answers` of some code in a new process, and whether it had to compile."""

    usual = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "0"}

    def run(source, before="", start=(), **environment):
        (tmp_path / "kernels.py").write_text(source)
        script = f"import json, logging; logging.basicConfig(level='INFO')\n{before}\nimport kernels\n"
        done = subprocess.run(
            [
                *start,
                sys.executable,
                "-B",
                "-W",
                "error",
                "-c",
                script + "print(json.dumps(kernels.answers))",
            ],
            cwd=tmp_path,
            env={name: value for name, value in (usual | environment).items() if value},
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
    (path,) = (tmp_path / "cache").glob("*.nbc")
    whole = path.read_bytes()
    for damaged in (b"", whole[:500], b"\x80garbage\n" * 99, flipped(whole, 3), flipped(whole, 900)):
        path.write_bytes(damaged)
        assert fresh(TINY) == (42, True)
    assert fresh(TINY) == (42, False)


def test_a_generator_is_compiled_once_too(fresh):
    source = """
from bide._jit.resuming import resumable
def counting(first):
    yield first
    yield first + 1
resume = resumable(counting, 5)
answers = [resume(), resume()]
"""
    assert [fresh(source), fresh(source)] == [([5, 6], True), ([5, 6], False)]


def test_a_cache_that_cannot_be_written_costs_only_time(fresh, tmp_path):
    for name in ("cache", "__pycache__"):  # a file in a folder's place stops even the superuser
        (tmp_path / name).touch()
    assert fresh(TINY, XDG_CACHE_HOME=str(tmp_path / "cache"), HOME=str(tmp_path / "cache"))[0] == 42


def test_a_read_only_install_starts_warm_and_never_compiles_for_nothing(fresh, tmp_path, unprivileged):
    beside = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "__pycache__" / "home")}
    assert fresh(TINY, **beside) == (42, True)
    (code,) = (tmp_path / "__pycache__").glob("*.nbc")
    code.parent.chmod(0o555)
    assert fresh(TINY, start=unprivileged, **beside) == (42, False)
    # Another processor cannot use that code, so a small call runs as Python there.
    slow = "import bide._jit.warmup as p, numba; p._FREE_SECONDS = 0"
    elsewhere = beside | {"NUMBA_DISABLE_JIT": "", "NUMBA_CPU_NAME": "generic"}
    assert fresh(TINY, slow, start=unprivileged, **elsewhere) == (42, False)


@pytest.mark.parametrize(
    "part",
    [
        "compiler.CompileResult._reduce",
        "compiler.CompileResult._rebuild",
        "cpu.CPUTargetOptions._nrt",
        "cpu.CPUTargetOptions.no_cfunc_wrapper",
    ],
)
def test_a_numba_that_lacks_a_private_part_costs_only_time(fresh, part):
    owner, name = part.rsplit(".", 1)
    remove = (
        f"import numba; [delattr(k, '{name}') for k in numba.core.{owner}.__mro__ if '{name}' in vars(k)]"
    )
    source = TINY.replace("@kernel", "@kernel.without_allocation")
    if name == "_rebuild":
        fresh(source)
    assert fresh(source, remove) == (42, True)


def test_code_with_slices_and_sets_has_one_name_in_every_process(fresh):
    source = TINY.replace("2 * x", "2.0 * len('abc'[1:]) + ('a' in {'a', 'b', 'c'}) * x").replace(
        "double(21.0)", "double._warmup.store.name"
    )
    assert fresh(source, PYTHONHASHSEED="1") == fresh(source, PYTHONHASHSEED="2")


def test_a_full_disk_costs_only_time(fresh):
    pytest.importorskip("resource")
    assert fresh(TINY, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))") == (42, True)
    assert fresh(TINY) == (42, True)
    assert fresh(TINY) == (42, False)


def test_arithmetic_is_the_same_without_the_compiler(fresh):
    expected = (
        "(inf, inf, inf, inf, -inf, nan, inf, inf, nan, nan, inf, -inf, True, nan, 1000.0, nan, 1000.0)"
    )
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


def test_a_small_call_loads_no_compiler(fresh):
    assert fresh(TINY + "import sys; answers = [answers, 'numba' in sys.modules]", NUMBA_DISABLE_JIT="") == (
        [42, False],
        False,
    )


@pytest.fixture
def patient(monkeypatch, tmp_path):
    """Makes a function's `WarmUp` as a new process would, on a clock that moves 1 ms at each look."""
    monkeypatch.delenv("NUMBA_DISABLE_JIT", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(warmup, "thread_time", itertools.count(0, 0.001).__next__)
    monkeypatch.setattr(warmup, "_FREE_SECONDS", 0.0)
    return warmup.WarmUp


def count_up(turns, arrays, state):
    for _ in range(turns):
        arrays[0][0] += 1
        state["x"] += 1
    return int(arrays[0][1])


def counters(second=0.0):
    return (np.array([0.0, second]),), np.zeros(2, record(x=()))[1]


@pytest.mark.parametrize(("turns", "second"), [(10**12, 0.0), (3, math.nan)])
def test_a_call_that_is_given_up_leaves_no_trace(patient, turns, second):
    arrays, state = counters(second)
    waiting = patient(count_up)
    with pytest.raises(warmup.WorthCompiling):
        waiting.run(turns, arrays, state)
    assert arrays[0][0] == state["x"] == 0
    assert waiting.spent < waiting.price / 2


@pytest.mark.parametrize("turns", [0, 1, 32, 33, 1000])
def test_a_paced_loop_takes_every_turn(patient, turns):
    def backward(n):
        return [*range(2 * n, 0, -2)]

    assert patient(backward).run(turns) == backward(turns)


def test_small_calls_add_up_within_a_process_only(patient):
    def calls(waiting, most):
        for done in range(most):
            try:
                waiting.run(1, *counters())
            except warmup.WorthCompiling:
                return done
        return most

    alone = calls(patient(count_up), 10_000)
    assert 40 < alone < 10_000
    first = patient(count_up)
    calls(first, 20)
    second = patient(count_up)
    assert calls(second, 10_000) == pytest.approx(alone, abs=3)
    second.store.write_code("machine.types", b"code")
    assert calls(patient(count_up), 1) == 0


def test_generators_large_arrays_and_the_pool_go_to_compiled_code(patient):
    def refused(value):
        with pytest.raises(warmup.WorthCompiling):
            patient(inner).run(value)

    assert patient(inner).run(1) == 2
    refused(np.random.default_rng(0))
    refused(np.zeros(10**6))
    in_chunks(lambda start, _: refused(start), 2, 1, "")


def test_compiled_code_finishes_what_python_gave_up(patient):
    arrays, state = counters()
    kernel(count_up)(10**6, arrays, state)
    assert arrays[0][0] == state["x"] == 10**6


@pytest.fixture
def said(answers, monkeypatch):
    """A command's answers, with every kernel compiled or with all but the solvers run as Python."""

    def ask(line, compiling):
        def as_python(self):
            if self.__name__ == "_backward":
                return self._run
            return interpreted(self._warmup.function)

        for name in [name for name in sys.modules if name.startswith("bide.stopping")]:
            for value in vars(sys.modules[name]).values():
                if hasattr(value, "cache_clear"):  # or the second way would repeat the first's answers
                    value.cache_clear()
        with monkeypatch.context() as patch:
            if not compiling:
                patch.setattr(kernel, "__call__", property(as_python))
            return answers(line)

    return ask


def assert_alike(one, other):
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        one, other = [*one.values()], [*other.values()]
    if isinstance(one, list):
        for pair in zip(one, other, strict=True):
            assert_alike(*pair)
    else:
        assert one == (pytest.approx(other, rel=1e-9) if isinstance(other, float) else other)


TRACK = "track shop.csv --successes orders --trials visitors --switch-cost 2 --error-cost 1@0.01"
TYPES = "--good 12% --bad 8% --safe 10% --horizon 180d"
STOP = f"stop shop.csv --successes orders --trials visitors {TYPES}"


@pytest.mark.parametrize(
    "line",
    [
        "backtest short.csv --value unemp --switch-cost 2 --error-cost 1@0.5",
        TRACK,
        STOP,
        "stop ab.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1y",
        "choose ads.csv --arm headline --successes clicks --trials impressions --horizon 100000 "
        "--review 2000 --lift 25%",
        f"plan {TYPES} --trials 200",
    ],
)
def test_commands_say_the_same_without_the_compiler(said, line):
    Path("short.csv").write_text("\n".join(Path("us_macro.csv").read_text().splitlines()[:31]))
    assert_alike(said(line, compiling=False), said(line, compiling=True))


@pytest.mark.parametrize("line", [TRACK, STOP])
def test_state_that_is_saved_one_way_resumes_the_other(said, line):
    Path("early.csv").write_text("\n".join(Path("shop.csv").read_text().splitlines()[:-3]))
    ends = []
    for first, then in ((True, True), (True, False), (False, True)):
        Path("state").unlink(missing_ok=True)
        said(line.replace("shop", "early") + " --state state", first)
        ends.append(said(line + " --state state", then))
    assert_alike(ends[1:], [ends[0]] * 2)
