"""A spec's options as a command's flags."""

from collections.abc import Callable
from typing import Any

import click

from bide.options.spec import Option, Spec, flag_of

_FILE = click.Path(dir_okay=False)
OUTPUTS = {
    "json": click.Option(
        ["--json", "as_json"], is_flag=True, help="Print one JSON object a line, one a group."
    ),
    "report": click.Option(["--report"], metavar="FILE.html", type=_FILE, help="Write a page to forward."),
    "out": click.Option(
        ["--out"], metavar="FILE", type=_FILE, help="Write the detail: .csv, .tsv, .parquet or .jsonl."
    ),
    "scheduler": click.Option(
        ["--scheduler"], metavar="ADDRESS", help="Run a folder of Parquet files on Dask."
    ),
}


class _Sectioned(click.Command):
    """A command whose --help lists its flags under headings."""

    sections: dict[str, list[click.Option]]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {**self.sections, "Help": list(filter(None, [self.get_help_option(ctx)]))}
        for title, flags in sections.items():
            with formatter.section(title):
                formatter.write_dl([row for flag in flags if (row := flag.get_help_record(ctx))])


def command(
    kind: type[Spec], short_help: str, *outputs: str
) -> Callable[[Callable[..., None]], click.Command]:
    """A command whose function takes the spec, and then its arguments and its `outputs` by name."""
    groups = {group: list(map(_flag, options)) for group, options in kind.grouped().items()}
    sections = {
        **{group.title: flags for group, flags in groups.items() if group.common},
        "Output": [OUTPUTS[name] for name in outputs],
        **{group.title: flags for group, flags in groups.items() if not group.common},
    }

    def decorate(function: Callable[..., None]) -> click.Command:
        params = [flag for flags in sections.values() for flag in flags]
        made = click.command(cls=_Sectioned, short_help=short_help, params=params)(function)
        made.sections = sections

        def callback(**given: Any) -> None:
            asked = {name: given.pop(name) for name in kind.options() if name in given}
            function(
                kind(**{name: value for name, value in asked.items() if value not in ((), None)}), **given
            )

        made.callback = callback
        return made

    return decorate


def _flag(option: Option[Any, Any]) -> click.Option:
    flag, kind = flag_of(option.name), option.kind
    if kind.form in ("switch", "either"):
        spelt = flag if kind.form == "switch" else f"{flag}/--no-{flag[2:]}"
        return click.Option([spelt], is_flag=True, default=option.default, help=option.help)
    return click.Option(
        [flag],
        metavar=kind.metavar,
        type=click.Choice(kind.choices) if kind.choices else None,
        multiple=kind.form == "many",
        callback=_split if kind.metavar.endswith(",...") else None,
        help=option.help + f"  [default: {option.default}]" * bool(option.default),
    )


def _split(_context: click.Context, _flag: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """Several may be separated by commas, or given a flag each."""
    return tuple(name.strip() for text in given for name in text.split(","))
