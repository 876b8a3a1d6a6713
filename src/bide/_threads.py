"""Work shared between cores, with progress and a prompt Ctrl-C.

Numba's own `prange` aborts after a fork and under other libraries' threads. Kernels release the GIL
instead, and run on a pool that lives for one call.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

R = TypeVar("R")

_QUIET_SECONDS = 1.0
_WORKER = "bide-worker"


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_chunks(
    work: Callable[[int, int], R], total: int, chunk: int, label: str, threads: int | None = None
) -> list[R]:
    """`work(start, stop)` over `range(total)`, with the results in order.

    The chunks do not depend on the number of threads, so neither do the results. Size them at 1 to 100 ms:
    an interrupt waits for those under way.
    """
    chunk = max(chunk, 1)
    if total <= chunk:
        return [work(0, total)]
    if threading.current_thread().name.startswith(_WORKER):  # the cores are already busy
        return [work(start, min(start + chunk, total)) for start in range(0, total, chunk)]
    results, began, bar = [], time.monotonic(), None
    watched = sys.stderr is not None and sys.stderr.isatty()
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(threads or cores(), _WORKER)
        stack.callback(pool.shutdown, cancel_futures=True)
        for result in pool.map(lambda start: work(start, min(start + chunk, total)), range(0, total, chunk)):
            results.append(result)
            if bar is None and time.monotonic() - began > _QUIET_SECONDS and watched:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task(label, total=total)
            if bar is not None:
                bar.update(task, completed=len(results) * chunk)
    return results
