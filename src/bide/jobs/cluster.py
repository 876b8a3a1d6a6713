"""Any grouped job on Dask: bring each group's rows together, and run the job on each partition."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bide._errors import DataError, ModelError
from bide.jobs.results import Job
from bide.tables import Table, from_frame
from bide.tables.files import parquet_files
from bide.tables.where import NoRows
from bide.tables.writing import write_table

_ORDER = "__row"


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """The summaries of a run on a cluster."""

    summary: pl.DataFrame
    read: str
    notices: list[str]


def on_dask(job: Job, frame: Any, state: object, rows: bool) -> Any:
    """A lazy frame. Its rows come group by group, not in the input's order."""
    if state is not None or not job.by:
        raise ModelError("A Dask frame needs by=, to share out its groups, and cannot take state=.")
    if frame.index.name is not None:
        frame = frame.reset_index()
    # The first rows settle what is guessed and the result's types, so that all partitions agree.
    sample = next((head for part in frame.partitions if len(head := part.head(5000))), None)
    if sample is None:
        raise DataError("The frame has no rows of data.")
    table = from_frame(sample)
    job, keys = job.pinned(table), list(map(table.find, job.by))
    meta = _as_pandas(_example(job, table, rows).clear())
    frame = frame.map_partitions(_numbered, meta=sample[:0].assign(**{_ORDER: np.int64(0)}))
    # Unlike the peer-to-peer shuffle, one made of tasks survives the loss of a worker without starting over.
    together = frame.shuffle(keys, ignore_index=True, shuffle_method="tasks")
    return together.map_partitions(_run_part, job, rows, meta, meta=meta, enforce_metadata=False)


def on_cluster(job: Job, folder: str, scheduler: str, out: str | None) -> ClusterResult:
    try:
        import dask.dataframe as dd
        from distributed import Client
    except ImportError:
        raise ModelError('--scheduler needs Dask. Install bide with its "dask" extra.') from None

    files = [str(path.resolve()) for path in parquet_files(folder)]
    if out is not None and Path(out).suffix == "" and Path(out).exists():
        raise DataError(f"--out {out} exists. Name a new folder, or a file.")
    with Client(scheduler, timeout=20):
        frame = dd.read_parquet(os.path.abspath(folder) if len(files) > 1 else files[0])  # type: ignore[attr-defined]
        summary = pl.from_pandas(on_dask(job, frame, None, rows=False).compute())
        if summary.is_empty():
            raise DataError(f"No row of {folder} meets the --where conditions.")
        if out is not None and Path(out).suffix == "":
            on_dask(job, frame, None, rows=True).to_parquet(os.path.abspath(out), write_index=False)
        elif out is not None:
            write_table(pl.from_pandas(on_dask(job, frame, None, rows=True).compute()), out)
    summary = summary.sort(summary.columns[: len(job.by)], nulls_last=True, maintain_order=True)
    failed = summary["problem"].count()
    notices = [f'No answer for {failed:,} of the groups: see "problem" in --json.'] if failed else []
    read = (
        f"Read {summary['rows'].sum():,} rows in {summary.height:,} groups from {len(files):,} Parquet files."
    )
    return ClusterResult(summary, read, notices)


def _example(job: Job, table: Table, rows: bool) -> pl.DataFrame:
    """A result with the right columns, even if --where leaves nothing of the sample."""
    try:
        return _frame_of(job, table, rows)
    except NoRows:
        unfiltered = replace(job, columns=replace(job.columns, where=()))  # type: ignore[type-var,attr-defined]
        return _frame_of(unfiltered, table.only(pl.int_range(len(table), eager=True) < 2, ""), rows)


def _frame_of(job: Job, table: Table, rows: bool) -> pl.DataFrame:
    result = job.run(table, None, rows)
    frame = result.rows() if rows else result.summary
    # A partition whose times are all at midnight reads them as dates.
    return frame.with_columns(pl.col(pl.Date).cast(pl.Datetime("us")))


def _as_pandas(frame: pl.DataFrame) -> Any:
    return frame.to_pandas(use_pyarrow_extension_array=True)


def _numbered(part: Any, partition_info: Any = None) -> Any:
    """A shuffle loses the rows' order, which matters for equal times and where there are none."""
    return part.assign(**{_ORDER: ((partition_info or {}).get("number", 0) << 40) + np.arange(len(part))})


def _run_part(part: Any, job: Job, rows: bool, meta: Any) -> Any:
    if not len(part):
        return meta
    try:
        table = from_frame(part.sort_values(_ORDER).drop(columns=_ORDER))
        return _as_pandas(_frame_of(job, table, rows)).astype(meta.dtypes)
    except NoRows:
        return meta
