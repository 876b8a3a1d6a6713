"""--outcomes on simulated tables: `python -m benchmarks.outcomes [agreement|speed]`.

The other side is a join in DuckDB fed to tea-tasting. Exits with 1 if any case is outside its margin.
"""

import sys
import time

import duckdb
import numpy as np
import polars as pl
import tea_tasting as tt

import bide

MARGIN = 0.01  # in standard errors, and of a standard error
STAKES = {"arm": "arm", "control": "A", "unit": "user", "window": "7d", "lift": "50%"}
JOIN = """
with entered as (select user, arg_min(arm, "at") arm, min("at") entry from assigned group by user),
last as (select greatest((select max("at") from assigned), (select max(placed) from orders)) as moment)
select arm,
    count(placed) filter (placed >= entry) orders,
    coalesce(sum(amount) filter (placed >= entry), 0) amount,
    coalesce(sum(refunds) filter (placed >= entry), 0)::double refunds,
    coalesce(sum(amount) filter (placed < entry), 0) earlier
from entered left join orders
    on buyer::bigint = user and placed >= entry - interval 168 hour and placed < entry + interval 168 hour
where entry + interval 168 hour <= (select moment from last)
group by user, arm
"""


def tables(users, events, seed=0, zones=("UTC", "UTC"), early=True):
    """Six weeks of entries, with repeats; and orders: some refunded, some late, some by nobody assigned."""
    rng = np.random.default_rng(seed)

    def stamps(days, zone):
        utc = pl.Series(np.datetime64("2026-03-02", "us") + (days * 86_400e6).astype("timedelta64[us]"))
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)

    entry, arm = rng.uniform(0, 42, users), rng.integers(0, 2, users)
    rows = np.r_[:users, rng.integers(0, users, users // 20)]
    days = np.minimum(entry[rows] + rng.exponential(2, len(rows)) * (np.arange(len(rows)) >= users), 42)
    assigned = {"user": rows, "arm": pl.Series(["A", "B"])[arm[rows]], "at": stamps(days, zones[0])}
    appetite = rng.gamma(1, 1, users)
    buyer = rng.choice(users, events, p=appetite / appetite.sum())
    lag = rng.uniform(-10 * early, 12, events)
    orders = {
        "user": buyer + users * (rng.random(events) < 0.02),
        "placed": stamps(entry[buyer] + lag, zones[1]),
        "amount": rng.lognormal(3, 0.8, events) * (1 + 0.05 * arm[buyer] * (lag > 0)),
        "refunds": rng.binomial(1, 0.08, events),
    }
    return pl.DataFrame(assigned), pl.DataFrame(orders).filter(entry[buyer] + lag < 42)


def agreement():
    print("| Zones | Early events | Measure | Effect | tea-tasting | Standard error | tea-tasting | By day |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    agreed = []
    zones = [("UTC", "UTC"), ("America/New_York", "Asia/Kolkata"), ("Europe/Berlin", "UTC")]
    for seed, (pair, early) in enumerate((pair, early) for pair in zones for early in (True, False)):
        assigned, orders = tables(40_000, 100_000, seed, pair, early)
        orders = orders.with_columns(pl.col("user").cast(pl.String))
        database = duckdb.connect()
        database.register("assigned", assigned.to_arrow())
        database.register("orders", orders.rename({"user": "buyer"}).to_arrow())
        users = database.sql(JOIN).pl()
        for name, options, metric in (
            ("amount", {"value": "amount"}, tt.Mean("amount", "earlier" if early else None)),
            (
                "refunds/orders",
                {"value": "refunds", "trials": "events"},
                tt.RatioOfMeans("refunds", "orders"),
            ),
        )[: 2 - early]:
            peer = metric.analyze(users, "A", "B", "arm")
            error = peer.effect_size / peer.statistic
            given = STAKES | options | {"outcomes": orders, "absolute": True, "lift": 10 * error}
            window = {"time": "none", "horizon": 1e6}  # tea-tasting pools the days
            ours, daily = (
                bide.stop(assigned, **given, **x).row(0, named=True) for x in (window, {"horizon": "1y"})
            )
            gaps = ours["observed"] - peer.effect_size, ours["standard_error"] - error
            agreed.append(max(map(abs, gaps)) <= MARGIN * error)
            figures = ours["observed"], peer.effect_size, ours["standard_error"], error, daily["observed"]
            print(f"| {' and '.join(pair)} | {early} | {name} | {' | '.join(f'{x:.5g}' for x in figures)} |")
    print(f"\n{sum(agreed)} of {len(agreed)} agree.")
    return not all(agreed)


def two_group_bys(assigned, orders):
    """The least that makes the sums: each user's total, and then each arm's moments. It joins nothing."""
    totals = orders.group_by("user").agg(pl.col("amount").sum())
    return totals.group_by(pl.col("user") % 2).agg(pl.len(), mean=pl.mean("amount"), var=pl.var("amount"))


def speed():
    for users in (1_000_000, 100_000):
        assigned, orders = tables(users, 11_000_000)
        times = []
        for work in (
            lambda: bide.stop(assigned, outcomes=orders, value="amount", horizon="1y", **STAKES),  # noqa: B023
            lambda: two_group_bys(assigned, orders),  # noqa: B023
        ):
            laps = []
            for _ in range(5):
                start = time.perf_counter()
                work()
                laps.append(time.perf_counter() - start)
            times.append(min(laps))
        print(f"{orders.height:,} events, {users:,} users: {times[0]:.2f} s, {times[0] / times[1]:.1f} times")


if __name__ == "__main__":
    sys.exit(sum(bool(globals()[name]()) for name in sys.argv[1:] or ("agreement", "speed")))
