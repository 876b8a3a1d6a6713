"""`bide stop` and `bide plan`."""

from typing import Any

import click

from bide.cli.options import (
    columns_option,
    json_option,
    option,
    output_options,
    reading_options,
    report_option,
    row_options,
    state_option,
    together,
)

_stakes = together(
    option(
        "--horizon",
        "LENGTH",
        "How long the decision is expected to matter: 180d, 2y, or a number in the time column's unit or "
        "in rows.",
    ),
    option("--good", "MEAN", "Two types: what it pays if it is good, such as 12% or 1/y."),
    option("--bad", "MEAN", "What it pays if it is bad. Above --good, it counts losses."),
    option("--safe", "MEAN", "What the fallback pays."),
    option("--prior", "CHANCE", "That it is good, before any data.  [default: 0.5]"),
    option("--lift", "SIZE", "Against a control: how big effects usually are, as a standard deviation: 2%."),
    click.option(
        "--lower-is-better", is_flag=True, help="With --lift: the measure is a loss, such as churn."
    ),
    click.option("--absolute", is_flag=True, help="--lift is a plain difference, not a relative one."),
    option("--split", "SHARE", "The treatment's planned share of the traffic.  [default: 50%]"),
    option("--sigma", "NOISE", "The standard deviation of one value. With data, it is otherwise estimated."),
    option("--review", "LENGTH", "The time between decisions.  [default: one period]"),
    option("--worth", "MONEY", "What one success or unit is worth, to put the stakes in money."),
)


@click.command(short_help="Keep going, fall back, or adopt?")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@_stakes
@option("--may-change", "RATE", "The chance that the type or effect changes, such as 1%/y.")
@columns_option("--value", "Each row's payoff; with --events, its amount.")
@columns_option("--successes", "Conversions, or 0 and 1 for one row a user.")
@columns_option("--trials", "How many tries those were out of.")
@columns_option("--counts", "Counts of events in each row.")
@columns_option("--exposure", "What those were counted over.")
@columns_option("--events", "The times of an event log, one row an event.")
@option("--until", "TIME", "When that log ends.  [default: its last event]")
@columns_option("--mean", "A summary's mean, with --count and --variance.")
@columns_option("--count", "How many units that mean is over.")
@columns_option("--variance", "Of one unit.")
@click.option("--cumulative/--no-cumulative", default=None, help="Whether rows are running totals.")
@option("--arm", "COLUMN", "Which arm each row is in.")
@option("--control", "NAME", "The control's name in that column, or its sheet or file.")
@row_options
@state_option
@output_options
@reading_options
def stop(files: tuple[str, ...], **flags: Any) -> None:
    """Keep going with a campaign, variant or strategy, or fall back?

    \b
      bide stop pnl.csv --value pnl --good 1 --bad -1 --safe 0 --horizon 50
      bide stop ab.csv --arm group --control A --successes orders --trials visitors --lift 2% --horizon 1y

    The first asks whether a strategy is the good type or the bad one. The second tests a variant against a
    control. Arms may also be paired columns, the control's first (--value old,new), or a sheet or file each.
    """
    from bide.cli.running import run, taking
    from bide.jobs.stop.job import StopJob
    from bide.jobs.stop.spec import StopColumns, StopOptions
    from bide.reports.text.stop import sentences
    from bide.tables import Reading
    from bide.tables.stacking import ARM, read_arms

    options, columns, table = taking(StopOptions, flags), taking(StopColumns, flags), None
    if len(files) > 1 or (
        options.lift and not (columns.arm or len(columns.totals) > 1 or flags["scheduler"])
    ):
        table, arms = read_arms(files, taking(Reading, flags))
        if arms:
            named = [arm for arm in arms if "control" in arm.lower()] or arms
            control = (
                arms[files.index(columns.control)]
                if columns.control in files
                else columns.control or named[0]
            )
            columns = taking(StopColumns, flags, arm=ARM, control=control)
    run(StopJob(columns, options), list(files), flags, sentences, table)


@click.command(short_help="Before an experiment: its worth, length and error rates.")
@_stakes
@option("--trials", "NUMBER", "Visitors or units a period, over both arms.")
@option("--exposure", "NUMBER", "For counts: the exposure a period.")
@option("--baseline", "MEAN", "With --lift: the control's usual rate or mean.")
@option("--period", "LENGTH", "How long a period is.  [default: 1d]")
@json_option
@report_option
def plan(as_json: bool, report: str | None, **flags: Any) -> None:
    """Is an experiment worth running, how long will it take, and how often will it be wrong?

    \b
      bide plan --lift 2% --baseline 10% --trials 4000 --horizon 1y --worth 30
      bide plan --good 12% --bad 8% --safe 10% --trials 200 --horizon 180d
    """
    from bide.cli.running import page_for, show, taking, write_page
    from bide.jobs.plan.job import PlanJob
    from bide.jobs.stop.spec import StopOptions
    from bide.reports.text.plan import sentences
    from bide.tables.writing import check_outputs

    check_outputs([], {"--report": report})
    result = taking(PlanJob, flags, options=taking(StopOptions, flags)).run()
    if report:
        write_page(page_for(result), report)
    show(result, as_json, sentences)
