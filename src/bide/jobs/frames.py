"""Any job on a frame."""

import os
import warnings
from typing import Any

from bide.jobs.results import Job
from bide.jobs.state.saved import saved_state
from bide.tables import from_frame, like


def on_frame(job: Job, native: Any, state: str | os.PathLike[str] | None, rows: bool) -> Any:
    """The job's `rows` or its summary, as the kind of frame that was given."""
    if hasattr(native, "dask"):
        from bide.jobs.cluster import on_dask

        return on_dask(job, native, state, rows)
    table = from_frame(native)
    with saved_state(state, job.name, job.settings()) as saved:
        result = job.run(table, saved, rows)
        frame, kept = (result.rows(), result.kept) if rows else (result.summary, None)
        index = None if kept is None or not hasattr(native, "iloc") else native.index[kept]
        frame = like(native, frame, index)
    for notice in result.notices:
        warnings.warn(notice, stacklevel=3)
    return frame
