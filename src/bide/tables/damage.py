"""One message for a file that a reader cannot get through."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import polars as pl

from bide._errors import BideError, DataError
from bide._text import printable

_ONE_AT_A_TIME = threading.RLock()  # standard error belongs to the whole process

_IMPORTED_BY = os.getpid()
_PATIENCE = 3.0  # seconds, for work that takes milliseconds


@contextmanager
def guarded(source: str, *errors: type[Exception]) -> Iterator[None]:
    """Any of the `errors` means damage. Some makes a reader in Rust panic, and print a trace of its own."""
    with _ONE_AT_A_TIME, ExitStack() as undo, open(os.devnull, "wb") as nowhere:
        with suppress(OSError):  # there may be no standard error
            kept = os.dup(2)
            undo.callback(os.close, kept)
            undo.callback(os.dup2, kept, 2)
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        except DataError:
            raise
        except BaseException as error:
            # Each Rust library has its own class for a panic, and none is an Exception.
            panic = type(error).__name__ == "PanicException"
            if panic or isinstance(error, (pl.exceptions.PolarsError, *errors)):
                cause = printable(str(error).partition("\n")[0][:200]).rstrip(".") or "it ends too soon"
                message = f"{source} is damaged or cut short: {cause}. Save or download it again."
                raise DataError(message) from None
            raise


# A forked process inherits Polars' pool but none of its threads, and would wait for them for ever.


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
