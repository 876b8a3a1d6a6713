"""From a job and the shared flags to printed results and written files."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from bide._errors import ModelError
from bide._text import printable
from bide.jobs.results import Job
from bide.jobs.state.saved import saved_state
from bide.reports.listing import summary_listing
from bide.tables import Reading, Table, read
from bide.tables.writing import atomic, check_outputs, write_table

T = TypeVar("T")


def taking(kind: type[T], flags: dict[str, Any], **given: Any) -> T:
    """A dataclass made from the flags that are named as its fields."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if flags.get(name) not in (None, ())} | given)


def run(
    job: Job,
    files: list[str],
    flags: dict[str, Any],
    sentences: Callable[[Any], str],
    table: Table | None = None,
) -> None:
    out, report, state = flags["out"], flags["report"], flags.get("state")
    check_outputs(files, {"--out": out, "--report": report, "--state": state})
    if flags["scheduler"] is not None:
        if state or report or len(files) > 1:
            raise ModelError("--scheduler takes one folder, and neither --state nor --report.")
        from bide.jobs.cluster import on_cluster

        show(
            on_cluster(job, files[0], flags["scheduler"], out),
            flags["as_json"],
            lambda result: summary_listing(result.summary),
        )
        return
    table = table or read(files[0], taking(Reading, flags))
    # Outputs go first: a run that dies before its state is saved can simply be repeated.
    with saved_state(state, job.name, job.settings()) as saved:
        result = job.run(table, saved, rows=bool(out or report))
        page = report and page_for(result)
        if out and not (saved and saved.nothing_new and Path(out).exists()):
            write_table(result.rows(), out)
        if page:
            write_page(page, report)
    show(result, flags["as_json"], sentences)


def page_for(result: Any) -> str:
    from bide.reports.page import page

    return page(result, shlex.join(["bide", *sys.argv[1:]]))


def write_page(page: str, path: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def show(result: Any, as_json: bool, sentences: Callable[[Any], str]) -> None:
    """The `summary` as JSON or in sentences, with `read` and `notices` beside them."""
    for notice in result.notices:
        click.echo(printable(notice), err=True)
    if as_json:
        click.echo(result.summary.write_ndjson(), nl=False)
    else:
        click.echo("\n".join(map(printable, sentences(result).split("\n"))))
    if result.read:
        click.echo(printable(result.read), err=as_json)
