"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_DATES = ("day-first", "month-first", "short-year-first", "month-short-year", "month-day", "day-month")


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, listed in --help in this order."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def option(flag: str, metavar: str, help: str, **settings: Any) -> Callable[[F], F]:
    return click.option(flag, metavar=metavar, help=help, **settings)


def columns_option(flag: str, help: str) -> Callable[[F], F]:
    """Column names, separated by commas or given one flag each."""
    return option(flag, "COLUMN", help, multiple=True, callback=_names)


def _names(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for text in given for name in text.split(","))


row_options = together(
    columns_option("--time", "When each row was; may be several (year,month), or none."),
    columns_option("--by", "Decide each group on its own: sku,region."),
    option("--where", "CONDITION", "Use only some rows: city=Austin, year>=2000.", multiple=True),
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object a line, one a group."
)
report_option = option(
    "--report", "FILE.html", "Write a page to forward, with a plot.", type=click.Path(dir_okay=False)
)
state_option = option(
    "--state", "FILE", "Carry on from the last run, and save this one.", type=click.Path(dir_okay=False)
)
output_options = together(
    json_option,
    option(
        "--out", "FILE", "Write the detail: .csv, .tsv, .parquet or .jsonl.", type=click.Path(dir_okay=False)
    ),
    report_option,
    option("--scheduler", "ADDRESS", "Run a folder of Parquet files on a Dask cluster."),
)
reading_options = together(
    option("--sheet", "NAME", "Which sheet of a workbook."),
    option("--lines", "FIRST:LAST", "The header's line and the table's last, if they are not found."),
    option("--missing", "TEXT", "One more mark for a missing value, such as -200.", multiple=True),
    option("--decimal", "MARK", 'The decimal mark, "." or ",".', type=click.Choice([".", ","])),
    option(
        "--dates",
        "FORMAT",
        "How to read unclear times: day-first, month-first, spreadsheet or number.",
        type=click.Choice([*_DATES, "spreadsheet", "number"]),
    ),
    option("--delimiter", "CHAR", "What separates the fields, if it is not found."),
)
