"""A forked process inherits Polars' pool but none of its threads, and would wait for them for ever."""

import multiprocessing
import os
import threading
from functools import cache

import polars as pl

from bide._errors import BideError

_IMPORTED_BY = os.getpid()
_PATIENCE = 3.0  # seconds, for work that takes milliseconds


def check_fork() -> None:
    """Refuse to go on in a forked process where Polars does not answer."""
    worker = multiprocessing.parent_process() is not None and multiprocessing.get_start_method() != "spawn"
    if (worker or os.getpid() != _IMPORTED_BY) and _trial(os.getpid()).is_alive():
        raise BideError(
            "This process was forked from one that had used Polars, so it cannot read frames, files or "
            'dates. Start the workers with "spawn", as in multiprocessing.get_context("spawn").'
        )


@cache
def _trial(_process: int) -> threading.Thread:
    """Only trying can tell, since the parent may have used Polars before bide was imported."""
    query = pl.LazyFrame({"x": [2, 1]}).sort("x").group_by("x").len()
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    return thread
