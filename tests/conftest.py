import gc
import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bide.cli import main

EXAMPLES = Path(__file__).parent.parent / "examples"

# Kernels compile at their first call. Otherwise the machine's pace would choose which code a test runs.
# An empty setting asks for the users' way.
if not os.environ.setdefault("NUMBA_DISABLE_JIT", "0"):
    del os.environ["NUMBA_DISABLE_JIT"]

# As in the command: importing and compiling make many objects and little garbage.
gc.set_threshold(1_000_000)

# No deadline, because the first example compiles.
settings.register_profile(
    "bide",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("bide")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in a scratch folder that holds the example files."""
    for path in EXAMPLES.glob("*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def answers(run):
    """A command's JSON objects."""
    return lambda line: [json.loads(row) for row in run(f"{line} --json").stdout.splitlines()]


@pytest.fixture
def refusal(run):
    """The one message with which a command refuses."""

    def message(line):
        result = run(line, status=2)
        assert not result.stdout
        return result.stderr

    return message


@pytest.fixture
def unprivileged():
    """What to put before a command so that it is bound by files' modes, as the superuser is not."""
    if not hasattr(os, "geteuid") or (os.geteuid() == 0 and not shutil.which("setpriv")):
        pytest.skip("needs file modes that bind")
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
