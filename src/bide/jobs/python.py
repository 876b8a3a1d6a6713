"""Jobs as Python calls: a spec's options as keywords, and frames in and out."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar, get_args

from bide._errors import BideError, ModelError
from bide.options.mentions import mentions, spelt


class HasColumns(Protocol):
    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=HasColumns)


def taking(kind: Any) -> Callable[[Callable[..., Any]], Any]:
    """Gives a function the options of a kind of spec, in place of its last argument, `spec`."""
    return partial(_taking, kind)


def _taking(kind: Any, function: Callable[..., Any]) -> Any:
    own, options = inspect.signature(function), kind.options()
    leading = list(own.parameters.values())[:-1]

    def call(*args: Any, **given: Any) -> Any:
        try:
            signature.bind(*args, **given)
        except TypeError as error:
            raise TypeError(f"{function.__qualname__}() {error}") from None
        named = {p.name: given.pop(p.name) for p in leading if p.name in given}
        with keywords_in_errors(kind):
            return function(*args[: len(leading)], **named, spec=kind(*args[len(leading) :], **given))

    keywords = inspect.signature(kind).parameters.values()
    signature = own.replace(
        parameters=[*leading, *(p.replace(annotation=get_args(p.annotation)[0]) for p in keywords)]
    )
    described = "".join(f"\n    {name}: {as_keywords(option.help, kind)}" for name, option in options.items())
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__doc__ = f"{inspect.getdoc(function) or ''}\n\nArgs:{described}"
    for name in ("__module__", "__name__", "__qualname__"):
        setattr(call, name, getattr(function, name))
    call.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
    call.__annotations__["return"] = own.return_annotation
    return call


def as_keywords(message: str, kind: Any) -> str:
    return spelt(mentions(message, kind), "keyword")


def with_keywords(summary: Any, spec: Any) -> Any:
    """A Polars or pandas summary, with the flags in its messages respelt."""
    for name in {"warning", "problem"}.intersection(summary.columns).difference(getattr(spec, "by", ())):
        messages = [text for text in summary[name].unique() if isinstance(text, str)]
        if texts := {text: as_keywords(text, type(spec)) for text in messages}:
            column = {name: summary[name].replace(texts)}
            summary = summary.assign(**column) if hasattr(summary, "iloc") else summary.with_columns(**column)
    return summary


@contextmanager
def keywords_in_errors(kind: Any) -> Iterator[None]:
    try:
        yield
    except BideError as error:
        error.args = (as_keywords(str(error), kind),)
        raise


def is_table(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or hasattr(data, "collect") or hasattr(data, "columns")


def has_times_across(frame: Any) -> bool:
    """Whether a pandas frame's column labels are times. Integers only number a panel's series."""
    from bide.tables.wide import times_in

    return bool(frame.columns.inferred_type != "integer" and times_in(list(map(str, frame.columns))))


def _labelled(data: Any) -> Any:
    """Where times run across a pandas frame, an index of text or of years labels the rows, named or not."""
    from bide.tables.wide import times_in

    if not hasattr(data, "iloc") or data.index.name is not None or not has_times_across(data):
        return data
    if data.index.inferred_type == "string":
        return data.rename_axis("series")
    # Beside columns of text, integers are more likely what is left of the rows' numbers.
    bare = data.index.inferred_type == "integer" and all(kind.kind in "fiu" for kind in data.dtypes)
    years = bare and "year" not in data.columns and times_in(list(map(str, data.index)))
    return data.rename_axis("year") if years else data


def table_of(job: Any, spec: Any, data: Any) -> tuple[Any, Any]:
    """The spec with whatever the table's layout settles, and the table in a file or a frame."""
    from bide.engine.cluster import table_on_dask
    from bide.prepare.source import reading_of
    from bide.tables import from_frame

    if isinstance(data, str | os.PathLike):
        spec, table = job.open(spec, [os.fspath(data)])
    elif hasattr(data, "dask"):
        table = table_on_dask(job, spec, data)
    else:
        table = from_frame(_labelled(data), reading_of(spec))
    return spec.separated(table.names), table


def on_table(job: Any, spec: Any, data: Any, detail: bool) -> Any:
    """The job's detail or its summary, as the kind of frame that was given."""
    from bide.engine.cluster import as_dask, on_dask
    from bide.engine.state.saved import delivering, saved_state
    from bide.tables import like
    from bide.tables.writing import check_outputs, write_table

    if not is_table(data):
        raise ModelError(f"{job.name} takes a frame or a file, not a {type(data).__name__}.")
    if hasattr(data, "dask") and not spec.whole:
        lazy = on_dask(job, spec, data, detail)
        return lazy if detail else lazy.map_partitions(with_keywords, spec, meta=lazy._meta)
    if (changes := spec.written.get("changes")) is not None:
        files = [os.fspath(data)] if isinstance(data, str | os.PathLike) else []
        check_outputs(files, {"--state": spec.state, "--changes": changes})
    spec, table = table_of(job, spec, data)
    with saved_state(job, spec) as saved:
        result = job.run(spec, table, saved, detail)
        frame, rows = result.rows() if detail else (with_keywords(result.summary, spec), None)
        if hasattr(data, "dask"):
            frame = as_dask(frame)
        elif not isinstance(data, str | os.PathLike):
            index = None if rows is None else getattr(data, "index", None)
            frame = like(data, frame, index if index is None or len(index) == frame.height else index[rows])
        with delivering(saved):
            for notice in result.notices:  # which a filter may turn into errors
                warnings.warn(as_keywords(notice, type(spec)), stacklevel=4)
            if changes is not None:
                write_table(result.job.changes(result), changes)
    return frame
