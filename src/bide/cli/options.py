"""Flags that several commands share, and how a result is printed."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, listed in --help in this order."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def names(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """Column names, separated by commas or given one flag each."""
    return tuple(name.strip() for text in given for name in text.split(","))


file_argument = click.argument("file", type=click.Path(allow_dash=True))
time_option = click.option(
    "--time",
    metavar="COLUMN",
    multiple=True,
    callback=names,
    help="When each row was; may be two: year,month.",
)
by_option = click.option(
    "--by", metavar="COLUMN", multiple=True, callback=names, help="Decide each group on its own: sku,region."
)
where_option = click.option(
    "--where", metavar="CONDITION", multiple=True, help="Use only some rows: city=Austin, year>=2000."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object a line, one a group."
)
out_option = click.option(
    "--out", type=click.Path(dir_okay=False), help="Write a row for each input row (.csv, .parquet, .jsonl)."
)
state_option = click.option(
    "--state",
    type=click.Path(dir_okay=False),
    help="Carry on from the last run, and save this one, in a file.",
)


def emit(result: Any, as_json: bool, sentences: Callable[[Any], str]) -> None:
    """Print a job's result: its `summary` as JSON or its sentences, with `read` and `notices` beside them."""
    from bide.tables.text import printable

    for notice in result.notices:
        click.echo(printable(notice), err=True)
    if as_json:
        click.echo(result.summary.write_ndjson(), nl=False)
    else:
        click.echo("\n".join(map(printable, sentences(result).split("\n"))))
    click.echo(printable(result.read), err=as_json)
