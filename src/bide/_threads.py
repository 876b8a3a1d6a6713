"""Work shared between cores, with progress and a prompt Ctrl-C.

Numba's own `prange` aborts after a fork and under other libraries' threads. Kernels release the GIL
instead, and run on a pool that lives for one call.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import TypeVar

R = TypeVar("R")

_QUIET_SECONDS = 1.0
_worker = threading.local()


def _result(future: Future[R]) -> R:
    # Once Polars is loaded, Ctrl-C no longer wakes a wait that has no time limit.
    while _going_on() and not wait([future], 0.1).done:
        pass
    return future.result()


def _going_on() -> bool:
    if (cancelled := getattr(_worker, "cancelled", None)) and cancelled.is_set():
        raise CancelledError
    return True


def _enlist(cancelled: threading.Event) -> None:
    _worker.cancelled, _worker.pooled = cancelled, True


def in_pool() -> bool:
    """Whether this thread is one of those that share some work."""
    return hasattr(_worker, "pooled")


def unless(cancelled: threading.Event, work: Callable[[], R]) -> R:
    """Work that raises `CancelledError` at its next chunk, once it is `cancelled`."""
    _worker.cancelled = cancelled
    try:
        return work()
    finally:
        del _worker.cancelled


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
    if _going_on() and total <= chunk:
        return [work(0, total)]
    watched = sys.stderr is not None and sys.stderr.isatty() and not hasattr(_worker, "cancelled")
    if in_pool() or (threads == 1 and not watched):  # in a pool, the cores are already busy
        return [work(start, min(start + chunk, total)) for start in range(0, total, chunk) if _going_on()]
    cancelled = threading.Event()
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(threads or cores(), initializer=_enlist, initargs=(cancelled,))
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(cancelled.set)
        futures = [pool.submit(work, start, min(start + chunk, total)) for start in range(0, total, chunk)]
        if watched and wait(futures, _QUIET_SECONDS, FIRST_EXCEPTION).not_done:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            return [_result(future) for future in bar.track(futures, description=label)]
        return [_result(future) for future in futures]
