"""`bide.learn`."""

import os
import warnings

from bide._errors import ModelError
from bide.jobs.learn.job import learn_from
from bide.jobs.learn.spec import LearnSpec
from bide.jobs.python import Frame, as_keywords, is_table, table_call
from bide.prepare.source import reading_of
from bide.tables import from_frame, like, read


@table_call(LearnSpec, type(None))
def learn(frame: Frame | str, spec: LearnSpec) -> Frame:
    """Fit `lift` and `tails` to past tests, and replay them under bide and the usual rules.

    It takes a file or a pandas, Polars or Arrow frame, and gives one row.
    """
    if not is_table(frame) or hasattr(frame, "dask"):
        raise ModelError(
            f"learn takes a file, or a pandas, Polars or Arrow frame, not {type(frame).__module__}'s "
            f"{type(frame).__name__}."
        )
    is_file = isinstance(frame, str | os.PathLike)
    reading = reading_of(spec)
    learnt = learn_from(spec, read(os.fspath(frame), reading) if is_file else from_frame(frame, reading))  # type: ignore[arg-type]
    for notice in learnt.notices:
        warnings.warn(as_keywords(notice, LearnSpec), stacklevel=3)
    result = learnt.summary if spec.summary else learnt.tests
    return result if is_file else like(frame, result, None)  # type: ignore[return-value]
