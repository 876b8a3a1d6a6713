"""One message for a file that a reader cannot get through."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import polars as pl

from bide._errors import DataError
from bide._text import printable

_ONE_AT_A_TIME = threading.RLock()  # standard error belongs to the whole process


def damaged(source: str, error: BaseException) -> DataError:
    cause = printable(str(error).partition("\n")[0][:200]).rstrip(".") or "it ends too soon"
    return DataError(f"{source} is damaged or cut short: {cause}. Save or download it again.")


@contextmanager
def guarded(source: str, *errors: type[Exception]) -> Iterator[None]:
    """For readers written in Rust. Some damage makes them panic, and print a trace of their own."""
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
                raise damaged(source, error) from None
            raise
