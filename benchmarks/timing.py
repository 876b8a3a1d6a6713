"""How one row of the speed table is measured."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 120  # seconds for one row
# For commands. An installed package has its bytecode.
_USERS_ENVIRONMENT = {name: x for name, x in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
# A child of a large process would count the parent's pages in its peak, so a small process starts it.
_LAUNCHER = f"""
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, timeout={PATIENCE})
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Race:
    """One piece of work by bide, and what it is set beside.

    Attributes:
        peer: Other work, or its recorded time in seconds where it cannot be rerun.
        agree: Takes both results, and raises unless they are the same answer.
        calls: Both times are divided by this.
        sample: The share of the work that the peer is given. Its time is scaled up.
    """

    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | float | None = None
    agree: Callable[[object, object], None] | None = None
    calls: int = 1
    sample: float = 1.0


@dataclass(frozen=True)
class Row:
    """A row of the table.

    Attributes:
        work: Its name, with {} for the size.
        make: Builds the input of a given size, and returns a `Race` or only bide's work.
        grows: Whether to time it at ten times the size too.
        once: It takes seconds, so it is warmed up at a twentieth of its size and timed once.
        weighed: False where `make` loads a peer's library, which would count as bide's memory.
        least: The smallest size that makes sense, for trial runs.
    """

    work: str
    make: Callable[[int], object]
    size: int = 1
    grows: bool = False
    once: bool = False
    weighed: bool = True
    least: int = 2

    def scaled(self, scale):
        return max(round(self.size * scale), min(self.least, self.size))

    def race(self, size):
        made = self.make(size)
        return made if isinstance(made, Race) else Race(made)


@dataclass
class Figures:
    seconds: float | None = None
    megabytes: float | None = None
    peer_name: str = ""
    peer_seconds: float | None = None
    tenfold_seconds: float | None = None
    tenfold_megabytes: float | None = None
    problem: str = ""


class Command:
    """A run of `bide`, which measures itself. If `cold`, nothing has been compiled before."""

    def __init__(self, line, cold=False):
        self.line = [sys.executable, "-m", "bide", *line.split()]
        self.cold = cold

    def __call__(self):
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=Path.cwd())} if self.cold else {}
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *self.line],
            capture_output=True,
            text=True,
            env=_USERS_ENVIRONMENT | cache,
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
        self.seconds, kilobytes = map(float, done.stdout.split())
        self.megabytes = kilobytes * 1024 / 1e6


class CpuTime:
    """Work whose time is the CPU's: in this process, and on the workers of any Dask `client`."""

    def __init__(self, work, client=None):
        self.work, self.client = work, client

    def __call__(self):
        began = self._used()
        self.work()
        self.seconds = self._used() - began

    def _used(self):
        return time.process_time() + (sum(self.client.run(time.process_time).values()) if self.client else 0)


def _resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def _seconds(work):
    began = time.perf_counter()
    work()
    return getattr(work, "seconds", time.perf_counter() - began)


def _first_run(work, idle):
    """Its seconds, and its peak memory above `idle`."""
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of making the input
    seconds = _seconds(work)
    return seconds, work.megabytes if isinstance(work, Command) else _resident("VmHWM") - idle


def _least_seconds(work, budget=0.15):
    times = [_seconds(work)]
    while sum(times) < budget:
        times.append(_seconds(work))
    return min(times)


def _in_turns(*works, budget=1.0):
    """Each one's least time, taken in turns because a machine's speed drifts."""
    rounds, began = [], time.perf_counter()
    while not rounds or time.perf_counter() - began < budget:
        rounds.append([_least_seconds(work) for work in works])
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(row, scale, figures):
    """Fills in `figures` as it goes, so that a failure keeps what came before it."""
    os.environ["NUMBA_DISABLE_JIT"] = "0"  # calls are timed as in a long-lived process: compiled at once
    idle = _resident("VmRSS")
    if row.once:
        small = row.race(row.scaled(scale / 20))
        for work in filter(callable, (small.ours, small.peer)):
            work()
    race = row.race(row.scaled(scale))
    ours, megabytes = _first_run(race.ours, idle)
    figures.megabytes = megabytes if row.weighed else None
    if row.grows:
        # The larger input goes first, since a command may not compile for the smaller.
        large = row.race(10 * row.scaled(scale))
        seconds, figures.tenfold_megabytes = _first_run(large.ours, idle)
        figures.tenfold_seconds = min(seconds, _least_seconds(large.ours)) / large.calls
        race = row.race(row.scaled(scale))  # the larger input may have replaced its files
    figures.seconds = (ours if row.once else min(ours, _least_seconds(race.ours))) / race.calls
    peer = race.peer
    if race.agree:
        race.agree(race.ours(), peer() if callable(peer) else None)
    if callable(peer) and row.once:
        peer = _seconds(peer)
    elif callable(peer):
        _seconds(peer)
        ours, peer = _in_turns(race.ours, peer)
        figures.seconds = ours / race.calls
    if peer:
        figures.peer_name = race.peer_name
        figures.peer_seconds = peer / race.calls / race.sample
