"""The commands. Each imports its job when it runs, to keep --help quick."""

import importlib
import json
from collections.abc import Callable
from typing import Any

import click

from bide._errors import BideError
from bide.jobs import job_named
from bide.jobs.band.spec import BandSpec
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.learn.spec import LearnSpec
from bide.jobs.stop.spec import PlanSpec, StopSpec
from bide.options.series import BacktestSpec, TrackSpec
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

_INPUT = click.Path(allow_dash=True)


# A spec's options as a command's flags.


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


def _run(job: str, spec: Spec, files: list[str], outputs: dict[str, Any]) -> None:
    from bide.cli.running import Outputs

    Outputs(**outputs).run(job_named(job), spec, files)


@click.command(short_help="Open a page: drop in a file, drag the costs, see the decision.")
@click.argument("file", required=False, type=click.Path(dir_okay=False))
@click.option(
    "--port", metavar="N", type=click.IntRange(1, 65535), help="The port. By default, any that is free."
)
@click.option("--no-browser", is_flag=True, help="Print the page's address, and do not open it.")
def app(file: str | None, port: int | None, no_browser: bool) -> None:
    """Open a page where you drop in a file, drag the costs and see the decision.

    \b
      bide app
      bide app sales.xlsx

    Only this computer can reach the page, and nothing is sent anywhere. Ctrl+C ends it.
    """
    try:
        importlib.import_module("bide.app").serve(file, port, not no_browser)
    except ModuleNotFoundError as error:
        raise BideError(
            f"The page needs {error.name}, which is missing. In bide's folder, run: pip install '.[app]'"
        ) from None


@command(TrackSpec, "Hold the published number, or revise it?", *OUTPUTS)
@click.argument("file", type=_INPUT)
def track(spec: TrackSpec, file: str, **outputs: Any) -> None:
    """Hold a price, forecast or capacity, or revise it?

    \b
      bide track gas.csv --switch-cost 500 --error-cost 100@0.10
      bide track sales.parquet --value units --by sku --switch-cost 20 --at-most 50 --changes todo.csv

    The first says that a revision costs 500, and being off by 0.10 costs 100 a period. FILE may be CSV,
    Parquet, JSON Lines or a workbook, or - for standard input.
    """
    _run("track", spec, [file], outputs)


@command(BacktestSpec, "What bide and simple rules would have cost.", *OUTPUTS)
@click.argument("file", type=_INPUT)
def backtest(spec: BacktestSpec, file: str, **outputs: Any) -> None:
    """What would bide have cost on this history, beside simple rules?

    \b
      bide backtest cpu.csv --switch-cost 50 --report cpu.html

    Every rule is tuned on the first third of the rows, and scored on the rest.
    """
    _run("backtest", spec, [file], outputs)


@command(StopSpec, "Keep going, fall back, or adopt?", *OUTPUTS)
@click.argument("files", nargs=-1, required=True, type=_INPUT)
def stop(spec: StopSpec, files: tuple[str, ...], **outputs: Any) -> None:
    """Keep going with a campaign, variant or strategy, or fall back?

    \b
      bide stop pnl.csv --value pnl --good 1 --bad -1 --safe 0 --horizon 50
      bide stop ab.csv --arm group --control A --successes orders --trials visitors --lift 2% --horizon 1y

    The first asks whether a strategy is the good type or the bad one. The second tests a variant against a
    control. Arms may also be paired columns, the control's first (--value old,new), or a sheet or file each.
    """
    _run("stop", spec, list(files), outputs)


@command(ChooseSpec, "How to split the traffic among many arms.", *OUTPUTS)
@click.argument("file", type=_INPUT)
def choose(spec: ChooseSpec, file: str, **outputs: Any) -> None:
    """How should the traffic be split among many arms until the next review, and which can be dropped?

    \b
      bide choose ads.csv --arm headline --successes clicks --trials impressions --horizon 100000 --lift 25%

    No control is needed. With no time column, --horizon and --review count trials.
    """
    _run("choose", spec, [file], outputs)


@command(PlanSpec, "Before an experiment: its worth, length and error rates.", "json", "report")
def plan(spec: PlanSpec, **outputs: Any) -> None:
    """Is an experiment worth running, how long will it take, and how often will it be wrong?

    \b
      bide plan --lift 2% --baseline 10% --trials 4000 --horizon 1y --worth 30
      bide plan --good 12% --bad 8% --safe 10% --trials 200 --horizon 180d
    """
    from bide.cli.running import Outputs

    Outputs(**outputs).plan(spec)


@command(LearnSpec, "From past tests: --lift, --tails and what each rule earned.", "json", "report", "out")
@click.argument("file", type=_INPUT)
def learn(spec: LearnSpec, file: str, **outputs: Any) -> None:
    """How big are your effects, and what would bide and the usual rules have earned on your past tests?

    \b
      bide learn past.csv --by test --time day --arm arm --control A --successes orders --trials visitors

    Give every test, the failures too. Each rule decides on a test's first half, and is scored on its second.
    """
    _run("learn", spec, [file], outputs)


@command(BandSpec, "From costs to a band and a test size, and back.", "json")
def band(spec: BandSpec, as_json: bool) -> None:
    """Which test do your costs call for, and which cost does your test imply?

    \b
      bide band --switch-cost 3
      bide band --size 5%
      bide band --switch-cost 10 --variance 1
      bide band --switch-cost 10 --variance 1 --over 1 --under 9

    The first two are for estimating an unknown constant. The rest are for one that keeps moving.
    """
    from bide.jobs.band.job import band_figures
    from bide.views.band import sentences

    figures = band_figures(spec)
    click.echo(json.dumps(figures) if as_json else sentences(figures))
