"""Any job on Dask.

With groups that are decided apart, each one's rows are brought together, and the job runs lazily on each
partition. Otherwise it runs here: on the sums that an experiment's partitions give where they lie, or on the
rows of series, which go back to the cluster block by block.

Columns are guessed from the first rows. Numeric times come back as floats, unless their column holds
integers.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide._errors import DataError, ModelError
from bide.prepare.groups import plain, untyped
from bide.prepare.shape import wide_by_time
from bide.prepare.source import reading_of
from bide.tables import Table, from_frame
from bide.tables.cells import hashed
from bide.tables.guess import names_a_time, time_columns
from bide.tables.parquet import Part, parts_of, scan, scanning, stacked
from bide.tables.table import Reading, Work
from bide.tables.where import NoRows, filtered_on
from bide.tables.writing import write_table

_ORDER = "__bide_row"
_GROUP = "__bide_group"
_PARTITION_ROWS = 4_000_000  # a few hundred MB, as Dask advises
_FIRST_ROWS = 100_000  # more than any question looks at


class ClusterResult(NamedTuple):
    """The summaries of a run on a cluster."""

    summary: pl.DataFrame
    read: str
    notices: list[str]


def on_dask(kind: Any, spec: Any, frame: Any, detail: bool) -> Any:
    """A lazy frame, whose rows come group by group. For a spec that does not need the table `whole`."""
    import dask
    import dask.dataframe as dd

    if frame.index.name is not None:
        frame = frame.reset_index()
    # The first rows settle what is guessed and the result's types, so that all partitions agree.
    sample = next((head for part in frame.partitions if len(head := part.head(5000))), None)
    if sample is None:
        raise DataError("The frame has no rows of data.")
    spec = spec.separated(sample.columns)
    table = _part(sample, spec)
    spec = spec if wide_by_time(spec, table) else kind.pinned(spec, table)  # a header leaves nothing to guess
    calendar = _calendar(frame, table, spec) if spec.sum_per else None
    read = partial(_part, spec=spec, instants=_has_instants(frame, sample, spec), calendar=calendar)
    try:
        meta = _answer(kind.run(spec, read(sample), None, detail), detail)[:0]
    except NoRows:  # the columns are needed even if --where leaves nothing of the sample
        meta = _answer(kind.run(spec.changed(where=()), read(sample[:2]), None, detail), detail)[:0]
    keys = list(map(table.find, spec.by))
    frame = frame.map_partitions(_numbered, keys, meta=_numbered(sample[:0], keys))
    # Unlike the peer-to-peer shuffle, one made of tasks survives the loss of a worker without starting over.
    together = frame.shuffle(_GROUP, ignore_index=True, shuffle_method="tasks").to_delayed()

    def prepared(part: Any) -> Any:
        with suppress(NoRows):
            rows = part.sort_values(_ORDER, kind="stable").drop(columns=[_ORDER, _GROUP])
            return kind.prepare(spec, read(rows), None) if len(rows) else None
        return None

    def decided(data: Any, found: Any) -> Any:
        if data is None:
            return meta
        return _answer(kind.decide(found[0], data, None, detail), detail).astype(meta.dtypes)

    def lazily(work: Callable[..., Any]) -> Any:
        """A partition with no rows gives None throughout."""
        return dask.delayed(lambda first, *rest: None if first is None else work(first, *rest), pure=False)

    found = list(map(lazily(prepared), together))
    parts = kind.share(spec, list(map(lazily(itemgetter(1)), found)), lazily)
    return dd.from_delayed(
        list(map(dask.delayed(decided, pure=False), parts, found)), meta, verify_meta=False
    )


def table_on_dask(kind: Any, spec: Any, frame: Any) -> Table:
    """For a spec that needs it `whole`."""
    import dask

    frame = frame if frame.index.name is None else frame.reset_index()
    if kind.in_parts:
        return in_partitions(frame, reading_of(spec))
    table = from_frame(frame.compute(), reading_of(spec))
    return replace(table, remote=lambda work: dask.delayed(work, pure=False, traverse=False)().compute())


def in_partitions(frame: Any, reading: Reading) -> Table:
    """Its first partitions are brought here, to settle how all of them are read."""
    import dask

    heights = frame.map_partitions(len).compute().to_numpy()
    here = int(np.searchsorted(heights.cumsum(), _FIRST_ROWS)) + 1
    first = from_frame(frame.partitions[:here].compute(), reading)
    later = [part for part, height in zip(frame.to_delayed()[here:], heights[here:], strict=True) if height]

    def rest(work: Work) -> Any:
        on_part = dask.delayed(lambda part: work(replace(from_frame(part, reading), source="a partition")))
        return dask.compute(*map(on_part, later))

    def whole() -> Table | None:
        return from_frame(frame.compute(), reading) if heights.sum() <= _PARTITION_ROWS else None

    return replace(first, rest=rest, whole=whole) if later else first


def as_dask(frame: pl.DataFrame) -> Any:
    import dask.dataframe as dd

    return dd.from_pandas(_as_result(frame), npartitions=1)


@contextmanager
def connected(folder: str, scheduler: str) -> Iterator[Any]:
    """A folder of Parquet files as a Dask frame, which is computed on a cluster."""
    try:
        import dask.dataframe as dd
        from distributed import Client
    except ImportError:
        raise ModelError('--scheduler needs Dask. Install bide with its "dask" extra.') from None
    files = parts_of(folder)
    with Client(scheduler, timeout=20):
        yield _from_parts(dd, Path(folder).name, files)


def on_cluster(kind: Any, spec: Any, folder: str, scheduler: str, out: str | None) -> ClusterResult:
    """For a spec that does not need the table `whole`."""
    if out is not None and Path(out).suffix == "" and Path(out).exists():
        raise DataError(f"--out {out} exists. Name a new folder, or a file.")
    with connected(folder, scheduler) as frame:
        summary = pl.from_pandas(on_dask(kind, spec, frame, False).compute())
        if summary.is_empty():
            raise DataError(f"No row of {folder} meets the --where conditions.")
        if out is not None and Path(out).suffix == "":
            on_dask(kind, spec, frame, True).to_parquet(os.path.abspath(out), write_index=False)
        elif out is not None:
            write_table(pl.from_pandas(on_dask(kind, spec, frame, True).compute()), out)
    summary = summary.sort(pl.nth(range(len(spec.by))), nulls_last=True, maintain_order=True)
    failed, files = summary["problem"].count(), len(parts_of(folder))
    notices = [f'No answer for {failed:,} of the groups: see "problem" in the full result.'] if failed else []
    read = f"Read {summary['rows'].sum():,} rows in {summary.height:,} groups from {files:,} Parquet files."
    return ClusterResult(summary, read, notices)


def _from_parts(dd: Any, source: str, parts: list[Part]) -> Any:
    """A Dask frame of just what a local run reads."""
    with scanning(source):
        frames = [scan(part) for part in parts]
        empty = stacked(frames).clear().collect()
        heights = [frame.select(pl.len()).collect().item() for frame in frames]
    pieces = [
        (part, first)
        for part, height in zip(parts, heights, strict=True)
        for first in range(0, max(height, 1), _PARTITION_ROWS)
    ]
    return dd.from_map(partial(_load, source, empty.schema), pieces, meta=_to_pandas(empty))


def _load(source: str, schema: pl.Schema, piece: tuple[Part, int]) -> Any:
    """One partition: a file's rows from some row on."""
    part, first = piece
    with scanning(source):
        rows = scan(part).slice(first, _PARTITION_ROWS)
        return _to_pandas(stacked([pl.LazyFrame(schema=schema), rows]).collect())


def _to_pandas(frame: pl.DataFrame) -> Any:
    return frame.to_pandas(use_pyarrow_extension_array=True)


def _part(frame: Any, spec: Any, instants: bool = True, calendar: Table | None = None) -> Table:
    table = from_frame(frame, reading_of(spec))
    return replace(table, partial=True, earlier={"instants": instants}, calendar=calendar)


def _calendar(frame: Any, sample: Table, spec: Any) -> Table:
    """The distinct times of all the lines, which show the periods that are complete."""
    timed = [name for name in filtered_on(sample, spec.where) if names_a_time(sample, name)]
    names = list(dict.fromkeys([*time_columns(sample, spec.time, ()), *timed]))
    if getattr(spec, "given", ()) and (value := spec.value) in sample.names:  # the others are only planned
        frame = frame[frame[value].notnull()]
    return _part(frame[names].drop_duplicates().compute(), spec) if names else sample


def _has_instants(frame: Any, sample: Any, spec: Any) -> bool:
    """Zoned times that all fall at one hour are read as days. Only the whole column can show that they do."""
    import dask

    if len(hours := _hours(sample, spec)) == 1:
        hours = hours.union(*dask.compute(*(dask.delayed(_hours)(part, spec) for part in frame.to_delayed())))
    return len(hours) > 1


def _hours(part: Any, spec: Any) -> set[Any]:
    """The times of day that a part's clocks show, if they have a zone."""
    with suppress(DataError):  # the run itself says what is wrong, unless --where leaves those rows out
        if spec.time and (local := _part(part, spec).times(spec.time).local) is not None:
            return set(local.dt.time().unique())
    return set()


def _answer(result: Any, detail: bool) -> Any:
    return _as_result(result.rows()[0] if detail else result.summary)


def _as_result(frame: pl.DataFrame) -> Any:
    """A partition whose times are all at midnight reads them as dates."""
    return _to_pandas(frame.cast({pl.Date: pl.Datetime("us")}))


def _numbered(part: Any, keys: list[str], partition_info: Any = None) -> Any:
    """A shuffle loses the rows' order, which matters for equal times and where there are none.

    Keys that look alike go to one partition, where they are checked.
    """
    order = ((partition_info or {}).get("number", 0) << 40) + np.arange(len(part))
    group = np.zeros(len(part), np.uint64)
    if len(part):
        table = from_frame(part)
        group = hashed(*(_hashed(table.text(name)) for name in keys)).to_numpy()
    return part.assign(**{_ORDER: order, _GROUP: group})


def _hashed(key: pl.Series) -> pl.Series:
    """Each spelling is made plain once, however many rows have it."""
    spellings = key.unique()
    return key.replace_strict(
        spellings, plain(untyped(spellings.cast(pl.String))).hash(), return_dtype=pl.UInt64
    )
