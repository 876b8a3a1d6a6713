# Written by `make stubs` from the options' declarations. Do not edit.
# mypy: disable-error-code="overload-overlap"
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, SupportsFloat, overload

import polars as pl
from matplotlib.axes import Axes

from .jobs.backtest.scoring import Backtest
from .jobs.plan.job import ExperimentPlan
from .jobs.python import Frame
from .jobs.stop import api
from .jobs.track.api import Track

@overload
def backtest(
    y: str | os.PathLike[str],
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
) -> pl.DataFrame:
    """What bide and simple rules would have cost after the first `train` rows (by default a third).

    An array gives a `Backtest`, and a frame a row for each group and rule.

    Args:
        step: Allow only min, or 0, plus whole steps.
        lead: How long a revision takes to come into force; or a column of that.
        review: The time between decisions. By default, every row.
        cover: The value stands for the total of the readings over this coming length, as a reorder point does.
        revisions: In place of switch_cost: how many each series can afford, such as 12/y. For one budget for all, see at_most.
        at_most: The most series to revise at one review: those that save most.
        shared_cost: Paid once by any review that revises anything, such as a reprint.
        period: What error_cost is per, such as 1d. By default, the usual spacing.
        value: The readings; or a column for each series: north,south.
        forecast: Your own forecast of each row's time, taken as it is. value is then what happened.
        made: With forecast: when each was made, such as a cutoff. bide decides at each such time.
        successes: With trials, track a constant success rate.
        trials: How many tries each row counts, if not 1.
        times: For an array: numbers or dates, one a row.
        train: Fit on so many first rows. By default all, or in a backtest a third.
        model: level is a plain local level, fitted exactly.
        exact: Take every reading at its word: no noise, and no outliers.
        given: What is known ahead: a price, a promotion or a holiday. Rows to come supply it.
        cumulative: Whether the readings are a running total, such as a meter's. If so, follow what it adds.
        pool: Whether the series of a table learn from each other, as they do by default.
        trend: Fix whether the series has a trend.
        reversion: Fix whether it returns to a mean.
        log: Fix whether it moves in percentages.
        season: Fix a season's length, such as 7 or 48,336; or none.
        noise_var: With process_var, a local level.
        process_var: Of its move in one unit of time.
        integrated: For a StateSpace: each row is the increment dY since the row before.
        switch_cost: What one revision costs. With a table, any cost or bound may name a column.
        error_cost: What an error costs a period: 100@0.10 means that being off by 0.10 costs 100. The cost grows as the square. Of a series, 100@10% is for a tenth of its level. A bare number is for an error of 1.
        over: In place of error_cost: what a unit above the next reading costs a period.
        under: With over: what a unit below it costs.
        move_cost: What a revision costs for each unit moved, on top of switch_cost.
        min: The least value allowed.
        max: The greatest value allowed.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
    """

@overload
def backtest(
    y: Frame,
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
) -> Frame:
    ...

@overload
def backtest(
    y: object,
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
) -> Backtest:
    ...

@overload
def choose(
    frame: str | os.PathLike[str],
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    state: str | os.PathLike[str] | None = None,
    arm: str | None = None,
    horizon: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    lift: SupportsFloat | str | None = None,
    safe: SupportsFloat | str | None = None,
    lower_is_better: bool = False,
    absolute: bool = False,
    worth: SupportsFloat | str | None = None,
    may_change: float | str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    cumulative: bool | None = None,
) -> pl.DataFrame:
    """Each arm's share of the traffic until the next review, from a file or a pandas, Polars, Arrow or Dask
    frame.

    Args:
        arm: Which arm each row is in.
        horizon: How long the choice matters: 90d, or trials if there is no time column.
        review: The time, or trials, until the next split. By default, a period or 1% of the horizon.
        lift: How far apart arms usually are: 25%.
        safe: What a fallback is known to pay for one trial, if there is one.
        lower_is_better: The measure is a loss, such as churn.
        absolute: lift is a plain difference, not a relative one.
        worth: What one success or unit is worth, in money.
        may_change: The chance that an arm changes or wears out, such as 5%/w, or 0. With times, about 1%/w by default.
        value: Each row's payoff.
        successes: Conversions, or 0 and 1 for one row a user.
        trials: How many tries those were out of, or visitors a value is over.
        counts: Counts of events in each row.
        exposure: What those were counted over.
        mean: A summary's mean, with count and variance.
        count: How many units that mean is over.
        variance: Of one unit.
        unit: Who was randomised, when one has several rows. Or none, if no one has.
        outcomes: A second table with a row for each event, joined on unit. A unit with none has zero.
        window: With outcomes: only events within this long of a unit's entry count.
        cumulative: Whether rows are running totals.
        state: Carry on from the last run, and save this one: .json or .parquet.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
    """

@overload
def choose(
    frame: Frame,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    state: str | os.PathLike[str] | None = None,
    arm: str | None = None,
    horizon: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    lift: SupportsFloat | str | None = None,
    safe: SupportsFloat | str | None = None,
    lower_is_better: bool = False,
    absolute: bool = False,
    worth: SupportsFloat | str | None = None,
    may_change: float | str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    cumulative: bool | None = None,
) -> Frame:
    ...

@overload
def learn(
    frame: str | os.PathLike[str],
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    events: str | Sequence[str] | None = (),
    until: Any = None,
    since: Any = None,
    jumps: str | None = None,
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    arm: str | None = None,
    control: Any = None,
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    covariate: str | Sequence[str] | None = (),
    summary: bool = True,
    horizon: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    cumulative: bool | None = None,
) -> pl.DataFrame:
    """Fit `lift` and `tails` to past tests, and replay them under bide and the usual rules.

    It takes a file or a pandas, Polars, Arrow or Dask frame, and gives one row.

    Args:
        horizon: How long a decision matters. By default 1y, or 365 periods.
        worth: What one success or unit is worth, in money.
        ship_cost: With --lift: of adopting, once. In money, with worth.
        run_cost: Of testing: 150 each period, or 1000/w.
        lower_is_better: The measure is a loss, such as churn.
        absolute: Effects are plain differences, not relative ones.
        split: A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.
        cumulative: Whether rows are running totals.
        summary: Return each group's last verdict, not every row's.
        value: Each row's payoff; with events, its amount.
        successes: Conversions, or 0 and 1 for one row a user.
        trials: How many tries those were out of, or visitors a value is over.
        counts: Counts of events in each row.
        exposure: What those were counted over.
        events: The times of an event log, one row an event.
        until: When that log ends. By default, at its last event.
        since: With --model: when a log or a path starts. By default, at its first row.
        jumps: With --model: the jump within each row's value, if any.
        mean: A summary's mean, with count and variance.
        count: How many units that mean is over.
        variance: Of one unit.
        arm: Which arm each row is in.
        control: The control's name in that column, or its sheet or file.
        unit: Who was randomised, when one has several rows. Or none, if no one has.
        outcomes: A second table with a row for each event, joined on unit. A unit with none has zero.
        window: With outcomes: only events within this long of a unit's entry count.
        covariate: Columns known before the test, to take noise out.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
    """

@overload
def learn(
    frame: Frame,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    events: str | Sequence[str] | None = (),
    until: Any = None,
    since: Any = None,
    jumps: str | None = None,
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    arm: str | None = None,
    control: Any = None,
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    covariate: str | Sequence[str] | None = (),
    summary: bool = True,
    horizon: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    cumulative: bool | None = None,
) -> Frame:
    ...

def plan(
    *,
    trials: SupportsFloat | str | None = None,
    exposure: SupportsFloat | str | None = None,
    baseline: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    horizon: float | str | timedelta | None = None,
    good: float | str | None = None,
    bad: float | str | None = None,
    safe: float | str | None = None,
    prior: SupportsFloat | str | None = 0.5,
    lift: SupportsFloat | str | None = None,
    tails: SupportsFloat | str | None = 1.5,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    sigma: SupportsFloat | str | None = None,
    review: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    deadline: float | str | timedelta | None = None,
) -> ExperimentPlan:
    """Before any data: the threshold, worth, length and error rates.

    Args:
        horizon: How long the decision is expected to matter: 180d, 2y, or a number of the time column's units.
        good: Two types: what it pays if it is good, such as 12% or 1/y.
        bad: What it pays if it is bad. Above good, it counts losses.
        safe: What the fallback pays.
        prior: That it is good, before any data.
        lift: Against a control: how big effects usually are: 2%.
        tails: With lift: the prior's degrees of freedom, from 0.5 to 30. Fewer make large effects commoner.
        lower_is_better: With lift: the measure is a loss, such as churn.
        absolute: lift is a plain difference, not a relative one.
        split: A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.
        sigma: The standard deviation of one value, if known.
        review: The time between decisions. By default, one period.
        worth: What one success or unit is worth, in money.
        ship_cost: With lift: of adopting, once. In money, with worth.
        run_cost: Of testing: 150 each period, or 1000/w.
        deadline: How long after the test's start a verdict is due, such as 6w.
        trials: Visitors or units a period, over both arms.
        exposure: For counts: the exposure a period.
        baseline: With lift: the control's usual rate or mean.
        period: How long a period is. By default, a day.
    """

def plot_stop(
    frame: Any,
    group: Any = None,
    ax: Axes | None = None,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    events: str | Sequence[str] | None = (),
    until: Any = None,
    since: Any = None,
    jumps: str | None = None,
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    arm: str | None = None,
    control: Any = None,
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    covariate: str | Sequence[str] | None = (),
    summary: bool = True,
    cumulative: bool | None = None,
    guard: str | Sequence[str] | None = (),
    state: str | os.PathLike[str] | None = None,
    horizon: float | str | timedelta | None = None,
    good: float | str | None = None,
    bad: float | str | None = None,
    safe: float | str | None = None,
    prior: SupportsFloat | str | None = 0.5,
    lift: SupportsFloat | str | None = None,
    tails: SupportsFloat | str | None = 1.5,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    sigma: SupportsFloat | str | None = None,
    review: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    deadline: float | str | timedelta | None = None,
    may_change: float | str | None = None,
    matures: float | str | timedelta | None = None,
    model: Any = None,
    period: float | str | timedelta | None = None,
) -> Axes:
    """Draw the belief against the cut-off, given what `bide.stop` takes for two types or a model.

    With `by`, `group` is the key of the group to draw, or a tuple for several keys.

    Args:
        may_change: The chance of a change, such as 1%/y. By default bide looks for one in the rows; 0 turns that off.
        matures: How long an outcome takes to be final. Younger rows are left out.
        model: A Bandit, in place of the types and the horizon.
        period: That model's unit of time. By default a day, or 1 where times are numbers.
        horizon: How long the decision is expected to matter: 180d, 2y, or a number of the time column's units.
        good: Two types: what it pays if it is good, such as 12% or 1/y.
        bad: What it pays if it is bad. Above good, it counts losses.
        safe: What the fallback pays.
        prior: That it is good, before any data.
        lift: Against a control: how big effects usually are: 2%.
        tails: With lift: the prior's degrees of freedom, from 0.5 to 30. Fewer make large effects commoner.
        lower_is_better: With lift: the measure is a loss, such as churn.
        absolute: lift is a plain difference, not a relative one.
        split: A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.
        sigma: The standard deviation of one value, if known.
        review: The time between decisions. By default, one period.
        worth: What one success or unit is worth, in money.
        ship_cost: With lift: of adopting, once. In money, with worth.
        run_cost: Of testing: 150 each period, or 1000/w.
        deadline: How long after the test's start a verdict is due, such as 6w.
        state: Carry on from the last run, and save this one: .json or .parquet.
        cumulative: Whether rows are running totals.
        guard: Another measure, and how far it may move: refunds/orders:+5%. With no margin, it is only shown.
        value: Each row's payoff; with events, its amount.
        successes: Conversions, or 0 and 1 for one row a user.
        trials: How many tries those were out of, or visitors a value is over.
        counts: Counts of events in each row.
        exposure: What those were counted over.
        events: The times of an event log, one row an event.
        until: When that log ends. By default, at its last event.
        since: With model: when a log or a path starts. By default, at its first row.
        jumps: With model: the jump within each row's value, if any.
        mean: A summary's mean, with count and variance.
        count: How many units that mean is over.
        variance: Of one unit.
        arm: Which arm each row is in.
        control: The control's name in that column, or its sheet or file.
        unit: Who was randomised, when one has several rows. Or none, if no one has.
        outcomes: A second table with a row for each event, joined on unit. A unit with none has zero.
        window: With outcomes: only events within this long of a unit's entry count.
        covariate: Columns known before the test, to take noise out.
        summary: Return each group's last verdict, not every row's.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
    """

@overload
def stop(
    frame: str | os.PathLike[str],
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    events: str | Sequence[str] | None = (),
    until: Any = None,
    since: Any = None,
    jumps: str | None = None,
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    arm: str | None = None,
    control: Any = None,
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    covariate: str | Sequence[str] | None = (),
    summary: bool = True,
    cumulative: bool | None = None,
    guard: str | Sequence[str] | None = (),
    state: str | os.PathLike[str] | None = None,
    horizon: float | str | timedelta | None = None,
    good: float | str | None = None,
    bad: float | str | None = None,
    safe: float | str | None = None,
    prior: SupportsFloat | str | None = 0.5,
    lift: SupportsFloat | str | None = None,
    tails: SupportsFloat | str | None = 1.5,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    sigma: SupportsFloat | str | None = None,
    review: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    deadline: float | str | timedelta | None = None,
    may_change: float | str | None = None,
    matures: float | str | timedelta | None = None,
    model: Any = None,
    period: float | str | timedelta | None = None,
) -> pl.DataFrame:
    """Continue, stop or adopt, for each group of a file or of a pandas, Polars, Arrow or Dask frame.

    Paired columns are lists, the control's first.

    Args:
        may_change: The chance of a change, such as 1%/y. By default bide looks for one in the rows; 0 turns that off.
        matures: How long an outcome takes to be final. Younger rows are left out.
        model: A Bandit, in place of the types and the horizon.
        period: That model's unit of time. By default a day, or 1 where times are numbers.
        horizon: How long the decision is expected to matter: 180d, 2y, or a number of the time column's units.
        good: Two types: what it pays if it is good, such as 12% or 1/y.
        bad: What it pays if it is bad. Above good, it counts losses.
        safe: What the fallback pays.
        prior: That it is good, before any data.
        lift: Against a control: how big effects usually are: 2%.
        tails: With lift: the prior's degrees of freedom, from 0.5 to 30. Fewer make large effects commoner.
        lower_is_better: With lift: the measure is a loss, such as churn.
        absolute: lift is a plain difference, not a relative one.
        split: A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.
        sigma: The standard deviation of one value, if known.
        review: The time between decisions. By default, one period.
        worth: What one success or unit is worth, in money.
        ship_cost: With lift: of adopting, once. In money, with worth.
        run_cost: Of testing: 150 each period, or 1000/w.
        deadline: How long after the test's start a verdict is due, such as 6w.
        state: Carry on from the last run, and save this one: .json or .parquet.
        cumulative: Whether rows are running totals.
        guard: Another measure, and how far it may move: refunds/orders:+5%. With no margin, it is only shown.
        value: Each row's payoff; with events, its amount.
        successes: Conversions, or 0 and 1 for one row a user.
        trials: How many tries those were out of, or visitors a value is over.
        counts: Counts of events in each row.
        exposure: What those were counted over.
        events: The times of an event log, one row an event.
        until: When that log ends. By default, at its last event.
        since: With model: when a log or a path starts. By default, at its first row.
        jumps: With model: the jump within each row's value, if any.
        mean: A summary's mean, with count and variance.
        count: How many units that mean is over.
        variance: Of one unit.
        arm: Which arm each row is in.
        control: The control's name in that column, or its sheet or file.
        unit: Who was randomised, when one has several rows. Or none, if no one has.
        outcomes: A second table with a row for each event, joined on unit. A unit with none has zero.
        window: With outcomes: only events within this long of a unit's entry count.
        covariate: Columns known before the test, to take noise out.
        summary: Return each group's last verdict, not every row's.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
    """

@overload
def stop(
    frame: Frame,
    *,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    value: str | Sequence[str] | None = (),
    successes: str | Sequence[str] | None = (),
    trials: str | Sequence[str] | None = (),
    counts: str | Sequence[str] | None = (),
    exposure: str | Sequence[str] | None = (),
    events: str | Sequence[str] | None = (),
    until: Any = None,
    since: Any = None,
    jumps: str | None = None,
    mean: str | Sequence[str] | None = (),
    count: str | Sequence[str] | None = (),
    variance: str | Sequence[str] | None = (),
    arm: str | None = None,
    control: Any = None,
    unit: str | None = None,
    outcomes: Any = None,
    window: float | str | timedelta | None = None,
    covariate: str | Sequence[str] | None = (),
    summary: bool = True,
    cumulative: bool | None = None,
    guard: str | Sequence[str] | None = (),
    state: str | os.PathLike[str] | None = None,
    horizon: float | str | timedelta | None = None,
    good: float | str | None = None,
    bad: float | str | None = None,
    safe: float | str | None = None,
    prior: SupportsFloat | str | None = 0.5,
    lift: SupportsFloat | str | None = None,
    tails: SupportsFloat | str | None = 1.5,
    lower_is_better: bool = False,
    absolute: bool = False,
    split: Any = None,
    sigma: SupportsFloat | str | None = None,
    review: float | str | timedelta | None = None,
    worth: SupportsFloat | str | None = None,
    ship_cost: SupportsFloat | str | None = None,
    run_cost: float | str | None = None,
    deadline: float | str | timedelta | None = None,
    may_change: float | str | None = None,
    matures: float | str | timedelta | None = None,
    model: Any = None,
    period: float | str | timedelta | None = None,
) -> Frame:
    ...

@overload
def track(
    y: str | os.PathLike[str],
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    state: str | os.PathLike[str] | None = None,
    current: Any = None,
    summary: bool = False,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
    changes: str | os.PathLike[str] | None = None,
) -> pl.DataFrame:
    """Hold or revise, at each row of a series, a panel with one series a column, a file or a frame.

    An array gives a `Track`. A frame gives a frame of the same kind with a row for each input row. So does
    a pandas frame, but only if a column is named or is not numeric, or if its columns are dates;
    otherwise it is a panel. A pandas series or frame indexed by keys and dates is read as a flat frame.
    A wide frame's result has a row for each cell, and no index. An array's last rows let time pass even if
    they are blank, as in a stream.

    `model` may also be an `Auto`, which fixes parts of the choice, or a `LocalLevel`, `StateSpace` or
    `SuccessRate`, which is used as it is. For an array of successes, `trials` is an array too.
    With a `StateSpace`, `value` names a column for each sensor, and all the states are revised together.
    `current` is then a number or a column for each state.

    Args:
        changes: Write only the revisions to make now, the largest saving first, in any format of --out.
        step: Allow only min, or 0, plus whole steps.
        lead: How long a revision takes to come into force; or a column of that.
        review: The time between decisions. By default, every row.
        cover: The value stands for the total of the readings over this coming length, as a reorder point does.
        revisions: In place of switch_cost: how many each series can afford, such as 12/y. For one budget for all, see at_most.
        at_most: The most series to revise at one review: those that save most.
        shared_cost: Paid once by any review that revises anything, such as a reprint.
        period: What error_cost is per, such as 1d. By default, the usual spacing.
        value: The readings; or a column for each series: north,south.
        forecast: Your own forecast of each row's time, taken as it is. value is then what happened.
        made: With forecast: when each was made, such as a cutoff. bide decides at each such time.
        successes: With trials, track a constant success rate.
        trials: How many tries each row counts, if not 1.
        times: For an array: numbers or dates, one a row.
        train: Fit on so many first rows. By default all, or in a backtest a third.
        model: level is a plain local level, fitted exactly.
        exact: Take every reading at its word: no noise, and no outliers.
        given: What is known ahead: a price, a promotion or a holiday. Rows to come supply it.
        cumulative: Whether the readings are a running total, such as a meter's. If so, follow what it adds.
        pool: Whether the series of a table learn from each other, as they do by default.
        trend: Fix whether the series has a trend.
        reversion: Fix whether it returns to a mean.
        log: Fix whether it moves in percentages.
        season: Fix a season's length, such as 7 or 48,336; or none.
        noise_var: With process_var, a local level.
        process_var: Of its move in one unit of time.
        integrated: For a StateSpace: each row is the increment dY since the row before.
        switch_cost: What one revision costs. With a table, any cost or bound may name a column.
        error_cost: What an error costs a period: 100@0.10 means that being off by 0.10 costs 100. The cost grows as the square. Of a series, 100@10% is for a tenth of its level. A bare number is for an error of 1.
        over: In place of error_cost: what a unit above the next reading costs a period.
        under: With over: what a unit below it costs.
        move_cost: What a revision costs for each unit moved, on top of switch_cost.
        min: The least value allowed.
        max: The greatest value allowed.
        time: When each row was; may be several (year,month), or none.
        by: Decide each group on its own: sku,region. Or none, if it is all one; sku,none pools the rest.
        sum_per: Add rows up into periods, such as 1w. One with no rows is zero.
        blank: What an empty cell means, where that is in doubt.
        where: Use only some rows: city=Austin.
        sheet: Which sheet of a workbook, or file of a zip.
        lines: The header's line and the table's last, if they are not found. 2: is from line 2 on.
        missing: One more mark for a missing value, such as -200.
        decimal: The decimal mark.
        dates: How to read unclear times; number is for no dates.
        delimiter: What separates the fields, if it is not found.
        current: The value now in force; with by, a column of them.
        summary: Return each group's last decision, not every row's.
        state: Carry on from the last run, and save this one: .json or .parquet.
    """

@overload
def track(
    y: Frame,
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    state: str | os.PathLike[str] | None = None,
    current: Any = None,
    summary: bool = False,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
    changes: str | os.PathLike[str] | None = None,
) -> Frame:
    ...

@overload
def track(
    y: object,
    switch_cost: SupportsFloat | str | Sequence[float] | None = None,
    error_cost: SupportsFloat | str | Sequence[Any] = 1,
    *,
    state: str | os.PathLike[str] | None = None,
    current: Any = None,
    summary: bool = False,
    time: str | Sequence[str] | None = (),
    by: str | Sequence[str] | None = (),
    sum_per: float | str | timedelta | None = None,
    blank: str | None = None,
    where: str | Sequence[str] | None = (),
    sheet: str | None = None,
    lines: str | None = None,
    missing: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    over: SupportsFloat | str | Sequence[float] | None = None,
    under: SupportsFloat | str | Sequence[float] | None = None,
    move_cost: SupportsFloat | str | Sequence[float] | None = None,
    min: SupportsFloat | str | Sequence[float] | None = None,
    max: SupportsFloat | str | Sequence[float] | None = None,
    step: SupportsFloat | str | Sequence[float] | None = None,
    lead: float | str | timedelta | None = None,
    review: float | str | timedelta | None = None,
    cover: float | str | timedelta | None = None,
    revisions: float | str | None = None,
    at_most: int | None = None,
    shared_cost: SupportsFloat | str | None = None,
    period: float | str | timedelta | None = None,
    value: str | Sequence[str] | None = None,
    forecast: str | None = None,
    made: str | None = None,
    successes: str | None = None,
    trials: Any = None,
    times: Any = None,
    train: int | None = None,
    model: Any = None,
    exact: bool = False,
    given: str | Sequence[str] | None = (),
    cumulative: bool | None = None,
    pool: bool | None = None,
    trend: bool | None = None,
    reversion: bool | None = None,
    log: bool | None = None,
    season: float | str | Sequence[float] | None = None,
    noise_var: SupportsFloat | str | None = None,
    process_var: SupportsFloat | str | None = None,
    integrated: bool = False,
    changes: str | os.PathLike[str] | None = None,
) -> Track:
    ...

class Stopper(api.Stopper):
    def __init__(
        self,
        *,
        cumulative: bool | None = None,
        guard: str | Sequence[str] | None = (),
        horizon: float | str | timedelta | None = None,
        good: float | str | None = None,
        bad: float | str | None = None,
        safe: float | str | None = None,
        prior: SupportsFloat | str | None = 0.5,
        lift: SupportsFloat | str | None = None,
        tails: SupportsFloat | str | None = 1.5,
        lower_is_better: bool = False,
        absolute: bool = False,
        split: Any = None,
        sigma: SupportsFloat | str | None = None,
        review: float | str | timedelta | None = None,
        worth: SupportsFloat | str | None = None,
        ship_cost: SupportsFloat | str | None = None,
        run_cost: float | str | None = None,
        deadline: float | str | timedelta | None = None,
        may_change: float | str | None = None,
        matures: float | str | timedelta | None = None,
        model: Any = None,
        period: float | str | timedelta | None = None,
    ) -> None:
        """Args:
            may_change: The chance of a change, such as 1%/y. By default bide looks for one in the rows; 0 turns that off.
            matures: How long an outcome takes to be final. Younger rows are left out.
            model: A Bandit, in place of the types and the horizon.
            period: That model's unit of time. By default a day, or 1 where times are numbers.
            horizon: How long the decision is expected to matter: 180d, 2y, or a number of the time column's units.
            good: Two types: what it pays if it is good, such as 12% or 1/y.
            bad: What it pays if it is bad. Above good, it counts losses.
            safe: What the fallback pays.
            prior: That it is good, before any data.
            lift: Against a control: how big effects usually are: 2%.
            tails: With lift: the prior's degrees of freedom, from 0.5 to 30. Fewer make large effects commoner.
            lower_is_better: With lift: the measure is a loss, such as churn.
            absolute: lift is a plain difference, not a relative one.
            split: A variant's planned share beside its control, or each arm's: A=50%,B=30%,C=20%. By default, even.
            sigma: The standard deviation of one value, if known.
            review: The time between decisions. By default, one period.
            worth: What one success or unit is worth, in money.
            ship_cost: With lift: of adopting, once. In money, with worth.
            run_cost: Of testing: 150 each period, or 1000/w.
            deadline: How long after the test's start a verdict is due, such as 6w.
            cumulative: Whether rows are running totals.
            guard: Another measure, and how far it may move: refunds/orders:+5%. With no margin, it is only shown.
        """
