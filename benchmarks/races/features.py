"""Each feature at a small size and at ten times it, through arrays, frames and the page."""

from contextlib import closing
from functools import partial

import numpy as np
import polars as pl
from scipy import stats

import bide
from benchmarks.races import inputs
from benchmarks.races.inputs import LIFT, ORDERS, SERIES, TYPES, daily, panel, users, walks
from benchmarks.timing import Row

TRACK = SERIES | {"switch_cost": 5}
LOPSIDED = {"over": 1, "under": 9}


def call(work, job, data, size, least=2, **options):
    """A row that times `bide.<job>(data(size), **options)`."""
    return Row(work, lambda n: partial(getattr(bide, job), data(n), **options), size, grows=True, least=least)


def uneven(job, size):
    rng = np.random.default_rng(1)
    y = np.where(rng.random((size, 2)) < 0.1, np.nan, walks(size, 2))
    return partial(getattr(bide, job), y, inputs.plane(), rng.exponential(1, size).cumsum())


def sensors(size):
    frame = pl.DataFrame(walks(size, 2) - 50, schema=["north", "south"], orient="row")
    return partial(bide.track, frame, value=["north", "south"], model=inputs.plane(), switch_cost=5)


def sales(size):
    good, bad = (bide.Poisson(1, stats.expon(scale=scale)) for scale in (60, 50))
    model = bide.Bandit(good, bad, safe=55, horizon=365)
    log = inputs.events(364 * size, size)
    return partial(bide.stop, log, model=model, events="at", value="amount", by="id")


def visits(size):
    user = pl.int_range(size) // 3
    return users(size).with_columns(user=user, arm=pl.col("arm").gather(user))


def on_dask(size):
    import dask.dataframe as dd

    frame = dd.from_pandas(users(size).to_pandas(), npartitions=8)
    return lambda: bide.stop(frame, value="spend", summary=True, **LIFT).compute()


def paths(size):
    good, bad = bide.Brownian(2, 1) + bide.Poisson(0.5, -1), bide.Brownian(1.5, 1) + bide.Poisson(1.5, -1)
    return partial(bide.Bandit(good, bad, 0.8, 0.1).simulate, 0.5, size, seed=0)


def page(job, data, options, size):
    from bide.app.answering import Answerer
    from bide.app.dropped import Dropped
    from bide.app.tab import Tab

    content = data(size).write_csv(float_precision=3).encode()

    def work():
        with closing(Dropped("table.csv", content)) as file:
            if problem := Answerer().answer(Tab(file).edit({"job": job, "options": options})).problem:
                raise RuntimeError(problem)

    return work


def columns(size):
    return walks(200, size)


ROWS = [
    call("`track`, an array of {} rows, automatic", "track", walks, 20_000, 200, switch_cost=5),
    call(
        "`track`, an array of {} series of 200, lopsided costs",
        "track",
        columns,
        50,
        switch_cost=5,
        **LOPSIDED,
    ),
    call("`backtest`, an array of {} series of 200", "backtest", columns, 100, switch_cost=5),
    Row("`kalman`, 4 states, gaps and uneven times, {} rows", partial(uneven, "kalman"), 10**4, grows=True),
    Row("`smooth`, 4 states, gaps and uneven times, {} rows", partial(uneven, "smooth"), 10**4, grows=True),
    Row("`Bandit.simulate`, {} paths", paths, 10**5, grows=True),
    call("`track`, pandas, {} series of 20", "track", lambda n: panel(n, 20).to_pandas(), 1000, **TRACK),
    call(
        "`track`, {} series of 200, a ladder and a lead",
        "track",
        panel,
        100,
        min=0,
        step=1,
        lead="2d",
        **TRACK,
    ),
    call("`track` with `given`, {} series of 200", "track", inputs.promoted, 100, given="deal", **TRACK),
    call(
        "`track` with `sum_per`, {} orders, 500 a series",
        "track",
        lambda n: inputs.events(n, n // 500),
        10**5,
        1000,
        by="id",
        value="amount",
        time="at",
        sum_per="1w",
        switch_cost=5000,
    ),
    Row("`track`, a `StateSpace` on a frame of {} rows", sensors, 10**4, grows=True),
    call(
        "`stop`, two types, {} groups of 20",
        "stop",
        lambda n: panel(n, 20).with_columns(pl.col("x") - 50),
        2000,
        **SERIES,
        **TYPES,
    ),
    call(
        "`stop`, {} tests of 28 days with a guard", "stop", daily, 200, guard="refunds:+5%", **LIFT, **ORDERS
    ),
    call("`stop`, {} tests of 3 variants", "stop", partial(daily, arms=4), 100, **LIFT, **ORDERS),
    call(
        "`stop` with `covariate`, {} users",
        "stop",
        users,
        200_000,
        2000,
        value="spend",
        covariate="before",
        **LIFT,
    ),
    call(
        "`stop` with `unit`, {} rows, 3 a user",
        "stop",
        visits,
        100_000,
        2000,
        value="spend",
        unit="user",
        **LIFT,
    ),
    Row("`stop`, a Dask frame of {} users", on_dask, 100_000, grows=True, least=2000),
    Row("`stop`, a `Bandit` on a frame, {} logs of a year's sales", sales, 50, grows=True),
    call(
        "`choose`, {} tests of 5 arms and 28 days",
        "choose",
        partial(daily, arms=5),
        100,
        arm="arm",
        horizon="90d",
        lift="5%",
        **ORDERS,
    ),
    call("`learn`, {} past tests", "learn", daily, 50, 20, arm="arm", control="A", time="day", **ORDERS),
    Row(
        "The page, from a CSV of {} series of 200 to `track`'s answer",
        partial(page, "track", panel, TRACK),
        100,
        grows=True,
    ),
    Row(
        "The page, from a CSV of {} users to `stop`'s answer",
        partial(page, "stop", users, LIFT | {"value": "spend"}),
        50_000,
        grows=True,
        least=2000,
    ),
]
