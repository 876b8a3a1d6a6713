"""`bide track`, `bide backtest` and `bide band`."""

from typing import Any

import click

from bide._errors import ModelError
from bide.cli.options import (
    json_option,
    option,
    output_options,
    reading_options,
    row_options,
    state_option,
    together,
)

_ERROR_COST = option(
    "--error-cost",
    "COST@ERROR",
    "What an error costs a period: 100@0.10 means that being off by 0.10 costs "
    "100. The cost grows as the square. A bare number is the cost of being off by 1.  [default: 1]",
)
_shared = together(
    click.argument("file", type=click.Path(allow_dash=True)),
    option("--switch-cost", "COST", "What one revision costs."),
    _ERROR_COST,
    option("--revisions", "BUDGET", "In place of --switch-cost: how many you can afford, such as 12/y."),
    option("--period", "LENGTH", "What --error-cost is per, such as 1d.  [default: the usual spacing]"),
    option("--value", "COLUMN", "The readings."),
    option("--successes", "COLUMN", "With --trials, track a constant success rate."),
    option("--trials", "COLUMN", "How many tries each row counts.  [default: 1]"),
    row_options,
    option("--train", "ROWS", "Fit on so many first rows.  [default: all; in a backtest, a third]", type=int),
    click.option(
        "--model",
        type=click.Choice(["auto", "level"]),
        help="level is a plain local level, fitted by maximum likelihood.  [default: auto]",
    ),
    click.option("--trend/--no-trend", default=None, help="Fix whether the series has a trend."),
    click.option("--reversion/--no-reversion", default=None, help="Fix whether it returns to a mean."),
    click.option("--log/--no-log", default=None, help="Fix whether it moves in percentages."),
    option("--season", "ROWS", "Fix a season's length, such as 7 or 48,336; or none.", multiple=True),
    option("--noise-var", "VARIANCE", "With --process-var, use this local level as it is."),
    option("--process-var", "VARIANCE", "Of the level's move in one unit of time."),
)


@click.command(short_help="Hold the published number, or revise it?")
@_shared
@option("--current", "VALUE", "The value now in force; with --by, a column that holds it.")
@state_option
@output_options
@reading_options
def track(file: str, **flags: Any) -> None:
    """Hold a price, forecast or capacity, or revise it?

    \b
      bide track gas.csv --switch-cost 500 --error-cost 100@0.10
      bide track sales.parquet --value units --by sku --revisions 12/y --out plan.csv

    The first says that a revision costs 500, and being off by 0.10 costs 100 a period. FILE may be CSV,
    Parquet, JSON Lines or a workbook, or - for standard input.
    """
    from bide.cli.running import run
    from bide.jobs.track.job import TrackJob
    from bide.reports.text.track import sentences

    run(TrackJob(*_recipe(flags)), [file], flags, sentences)


@click.command(short_help="What bide and simple rules would have cost.")
@_shared
@output_options
@reading_options
def backtest(file: str, **flags: Any) -> None:
    """What would bide have cost on this history, beside five simple rules?

    \b
      bide backtest cpu.csv --switch-cost 50 --report cpu.html

    Every rule is tuned on the first third of the rows, and scored on the rest.
    """
    from bide.cli.running import run
    from bide.jobs.backtest.job import BacktestJob
    from bide.reports.text.backtest import sentences

    run(BacktestJob(*_recipe(flags)), [file], flags, sentences)


@click.command(short_help="From costs to a band and a test size, and back.")
@option("--switch-cost", "COST", "What one revision costs.")
@option("--size", "CHANCE", "In place of --switch-cost: the test size that you use, such as 5%.")
@_ERROR_COST
@option("--variance", "VARIANCE", "Of a moving estimate's change in one period.")
@option("--step", "PERIODS", "With --variance, the time between looks; 0 for continuous.  [default: 1]")
@option("--noise-var", "VARIANCE", "For a constant: the variance of one period's reading.  [default: 1]")
@json_option
def band(as_json: bool, **flags: Any) -> None:
    """Which test do your costs call for, and which cost does your test imply?

    \b
      bide band --switch-cost 3
      bide band --size 5%
      bide band --switch-cost 10 --variance 1

    The first two are for estimating an unknown constant. The third is for an estimate that keeps moving.
    """
    import json

    from bide.jobs.band.job import band_figures
    from bide.reports.text.band import sentences

    figures = band_figures(**flags)
    click.echo(json.dumps(figures) if as_json else sentences(figures))


def _recipe(flags: dict[str, Any]) -> tuple[Any, Any]:
    from bide.cli.running import taking
    from bide.filtering.level.model import LocalLevel
    from bide.jobs.track.spec import Columns, TrackOptions
    from bide.revising.auto import Auto
    from bide.tables.quantities import parse_number

    model, variances = flags["model"], (flags["process_var"], flags["noise_var"])
    lengths = [length for text in flags["season"] for length in text.split(",")]
    seasons = tuple(parse_number(length) for length in lengths if length != "none") if lengths else None
    auto = Auto(flags["trend"], flags["reversion"], seasons, flags["log"])
    if variances != (None, None):
        if None in variances or model == "auto":
            raise ModelError("--process-var and --noise-var go together, and not with --model auto.")
        model = LocalLevel(*map(parse_number, variances))
    if auto != Auto():
        if model not in (None, "auto"):
            raise ModelError("--trend, --reversion, --log and --season are for the automatic model alone.")
        model = auto
    if flags["switch_cost"] is None and flags["revisions"] is None:
        raise ModelError("Say what a revision costs with --switch-cost, or give a budget: --revisions 12/y.")
    return taking(Columns, flags), taking(TrackOptions, flags, model=model)
