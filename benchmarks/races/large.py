"""Millions of users, and catalogues of many series."""

import shutil
from functools import cache, partial
from multiprocessing.util import Finalize
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.races import inputs
from benchmarks.races.inputs import LIFT, ORDERS, SERIES, flags
from benchmarks.timing import Command, CpuTime, Race, Row

TRACK = f"{flags(SERIES)} --json"


def experiment(size, covariate=None, layout=None, **options):
    frame = inputs.users(size).drop([] if covariate else "before")
    frame = frame.with_columns(**layout(np.random.default_rng(1), size)) if layout else frame

    def ours():
        Path("state.json").unlink(missing_ok=True)
        return bide.stop(frame, **LIFT | {"value": "spend", "covariate": covariate} | options)

    def theirs():
        import tea_tasting

        trials = options.get("trials")
        spend = tea_tasting.RatioOfMeans("spend", trials) if trials else tea_tasting.Mean("spend", covariate)
        rows = frame.filter(pl.col("country") != "de") if "where" in options else frame
        return tea_tasting.Experiment(spend=spend, variant="arm").analyze(rows)

    def by_unit():
        users = frame.group_by("user").agg(pl.col("arm").first(), pl.col("day").min(), pl.col("spend").sum())
        return users.group_by("arm", "day").agg(pl.len(), pl.col("spend").mean(), var=pl.col("spend").var())

    return (
        Race(ours, "two Polars group-bys", by_unit)
        if "unit" in options
        else Race(ours, "tea-tasting", theirs)
    )


def timestamps(rng, size):
    within = pl.Series(rng.integers(86_400 * 10**6, size=size)).cast(pl.Duration("us"))
    return {"day": pl.col("day").cast(pl.Datetime("us")) + within}


def numbered(rng, size):
    return {"day": (pl.col("day") - pl.col("day").min()).dt.total_days() + 1}


def more_columns(rng, size):
    country = pl.Series(["de", "fr", "uk", "us"]).gather(rng.integers(4, size=size))
    return {"user_id": pl.int_range(size), "country": country, "views": 1 + rng.poisson(3, size)}


def visits(rng, size):
    user = rng.integers(size // 3, size=size)
    return {"user": user, "arm": pl.Series(["A", "B"]).gather(user % 2)}


LAYOUTS = {
    "with timestamps": {"layout": timestamps},
    "with days numbered from 1": {"layout": numbered, "horizon": 365},
    "with three unused columns": {"layout": more_columns},
    "with those, and one as `trials`": {"layout": more_columns, "trials": "views"},
    "with those, and `where` on one": {"layout": more_columns, "where": "country!=de"},
    "with `matures`": {"matures": "3d"},
    "with `state`": {"state": "state.json"},
}


def two_tables(size):
    """Three events for every two users."""
    rng, users = np.random.default_rng(1), inputs.users(size).select("arm", "day", user=pl.int_range(size))
    buyers = users[rng.integers(size, size=size * 3 // 2)]
    orders = buyers.select("user", "day", spend=pl.Series(rng.exponential(10, buyers.height)))

    def by_unit():
        totals = users.join(orders.group_by("user").agg(pl.col("spend").sum()), "user", "left").fill_null(0)
        return totals.group_by("arm", "day").agg(pl.len(), pl.col("spend").mean(), var=pl.col("spend").var())

    ours = partial(bide.stop, users, outcomes=orders, unit="user", value="spend", **LIFT)
    return Race(ours, "two Polars group-bys and a join", by_unit)


@cache
def two_workers():
    from distributed import Client

    client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
    Finalize(None, client.shutdown, exitpriority=0)  # a row's process ends without running `atexit`
    return client


def on_workers(size):
    import dask.dataframe as dd

    client, path = two_workers(), Path(f"{size}.parquet").resolve()
    inputs.panel(size).write_parquet(path, compression="uncompressed", row_group_size=size * 25)
    track = partial(bide.track, switch_cost=5, summary=True, **SERIES)
    ours = CpuTime(lambda: track(dd.read_parquet(path, split_row_groups=True)).compute(), client)
    return Race(ours, "bide, in one process", CpuTime(lambda: track(path)))


def file_of_users(size, parts=20):
    # Each part repeats the first, since drawing them all would take longer than the work.
    pl.concat([inputs.users(size // parts).drop("before").lazy()] * parts).sink_parquet(
        "users.parquet", compression="uncompressed"
    )
    return Command(f"stop users.parquet --value spend {flags(LIFT)}")


def with_report(size):
    plain = file_of_users(size)
    reported = Command(f"stop users.parquet --value spend {flags(LIFT)} --report report.html")
    return Race(reported, "bide, without the report", plain)


def event_log(size):
    frame = inputs.events(size, max(size // 500, 2)).drop("amount")
    rates = {"good": "1.6/d", "bad": "1.1/d", "safe": "1.35/d", "horizon": "1y"}
    return lambda: bide.stop(frame, events="at", by="id", summary=True, **rates)


def catalogue(size, options=""):
    inputs.panel(size).write_parquet("panel.parquet", compression="uncompressed")
    return Command(f"track panel.parquet {TRACK} --switch-cost 5 {options.format(size // 100 + 1, size)}")


def beside_ets(y, ours, sample, season=1):
    sample = min(sample, y.shape[1])
    columns = y[:, :sample].T.copy()

    def theirs():
        from statsforecast.models import AutoETS

        return [AutoETS(season_length=season).forecast(column, h=1) for column in columns]

    name = f"statsforecast AutoETS on one core, scaled up from {sample} series"
    return Race(ours, name, theirs, sample=sample / y.shape[1])


def automatic(size):
    return beside_ets(inputs.walks(200, size), catalogue(size), 100)


def with_a_season(size):
    y = inputs.seasonal(200, size)
    return beside_ets(y, lambda: bide.track(y, switch_cost=5), 10, season=12)


def budget(size):
    track = partial(bide.track, inputs.panel(size), summary=True, **SERIES)
    return Race(lambda: track(revisions=0.05), "bide, with `switch_cost`", lambda: track(switch_cost=5))


def lopsided(size):
    track = partial(bide.track, inputs.panel(size), 5, summary=True, **SERIES)
    return Race(lambda: track(over=1, under=9), "bide, at squared costs", track)


def one_more_row(size):
    """The run over all the rows both makes the state and is the peer, so it is timed here."""
    frame = inputs.panel(size, 201)
    frame[:-size].write_parquet("history.parquet", compression="uncompressed")
    frame[-size:].write_parquet("today.parquet")
    whole = Command(f"track history.parquet {TRACK} --switch-cost 5 --state {size}.parquet")
    whole()
    shutil.move(f"{size}.parquet", "state.parquet")
    today = Command(f"track today.parquet {TRACK} --switch-cost 5 --state state.parquet")
    return Race(today, "bide, on all 200 rows and saving the state", whole.seconds)


def choices(size):
    frame = inputs.daily(size, arms=5, days=1).drop("day")
    return lambda: bide.choose(frame, arm="arm", horizon=10**6, lift="5%", **ORDERS)


ROWS = [
    Row("`stop`, a Polars frame of {} users over 28 days", experiment, 10**7),
    Row("`stop`, {} users with a covariate", partial(experiment, covariate="before"), 10**7),
    *(Row(f"`stop`, {{}} users {name}", partial(experiment, **how), 10**7) for name, how in LAYOUTS.items()),
    Row("`stop` with `unit`, {} visits", partial(experiment, layout=visits, unit="user"), 10**7),
    Row("`stop` with `outcomes`, {} users", two_tables, 10**7, least=2000),
    Row("`bide stop`, a Parquet file of {} users", file_of_users, 10**8, once=True, least=10**4),
    Row("`bide stop --report`, a Parquet file of {} users", with_report, 10**7, least=10**4),
    Row("`stop`, a log of {} events, 500 a group", event_log, 10**6, once=True, least=1000),
    Row("`choose`, {} tests of 5 arms", choices, 10**4, once=True),
    Row("`bide track --by`, {} series of 200, automatic and pooled", automatic, 10**5, once=True),
    Row(
        "`bide track --at-most`, {} series of 200",
        partial(catalogue, options="--at-most {0}"),
        10**5,
        once=True,
    ),
    Row(
        "`bide track --shared-cost`, {} series of 200",
        partial(catalogue, options="--shared-cost {1}"),
        10**5,
        once=True,
    ),
    Row("`bide track --state`, one more row for {} series", one_more_row, 10**5, once=True),
    Row(
        "`track` on two Dask workers, {} series of 200, in CPU time",
        on_workers,
        10**5,
        once=True,
        weighed=False,
    ),
    Row("`track`, {} series of 200 with a season", with_a_season, 10**4, once=True),
    Row("`track` at lopsided costs, {} series of 200", lopsided, 10**4, once=True),
    Row("`track` with `revisions`, {} series of 200", budget, 20_000, once=True),
]
