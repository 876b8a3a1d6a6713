"""Every interface, small and large: `python -m benchmarks.interfaces [command] [calls] [cluster]`."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.peers import duration
from benchmarks.timing import in_turns, least_seconds
from bide.tables import read

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TYPES = {"good": 1, "bad": -1, "safe": 0, "horizon": 50}
TWO = "--good 12% --bad 8% --safe 10% --horizon 180d"
# The peak of a child that is started from a large process would count the parent's pages.
MEASURED = (
    "import os, subprocess, sys; usage = os.wait4(subprocess.Popen(sys.argv[1:], "
    "stdout=(no := subprocess.DEVNULL), stderr=no).pid, 0); print(usage[2].ru_maxrss); sys.exit(usage[1] > 0)"
)


def walks(rows, count=1):
    rng = np.random.default_rng(0)
    return np.squeeze(50 + rng.normal(0, 0.3, (rows, count)).cumsum(axis=0) + rng.normal(size=(rows, count)))


def long_frame(groups, rows):
    rng = np.random.default_rng(0)
    columns = {
        "id": np.tile(np.arange(groups), rows),
        "day": (np.datetime64("1990-01-01") + np.arange(rows)).repeat(groups),
    }
    return pl.DataFrame(columns | {"x": walks(rows, groups).ravel(), "gain": rng.normal(0, 5, groups * rows)})


def run(line, runs=3, **environment):
    """The least seconds that a Python command takes, with bytecode compiled."""
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    } | environment
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, *line], check=True, capture_output=True, cwd=EXAMPLES, env=environment
        )
        times.append(time.perf_counter() - began)
    return min(times)


def peak_megabytes(line):
    return int(subprocess.check_output([sys.executable, "-c", MEASURED, sys.executable, *line])) / 1024


def command(folder):
    print("| Command | Warm | First run |\n|---|--:|--:|")
    print(f"| `import bide` | {duration(run(['-c', 'import bide'], 5))} | |")
    lines = {
        "`--help`": "--help",
        "`track`, 203 rows": "track us_macro.csv --value unemp --switch-cost 2",
        "`track --report`": f"track us_macro.csv --value unemp --switch-cost 2 --report {folder}/r.html",
        "`backtest`": "backtest us_macro.csv --value unemp --switch-cost 2",
        "`stop`, two types": f"stop shop.csv --successes orders --trials visitors {TWO}",
        "`stop --lift`": (
            "stop ab.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1y"
        ),
        "`plan`": "plan --lift 2% --baseline 10% --trials 4000 --horizon 1y",
    }
    for i, (name, line) in enumerate(lines.items()):
        first, warm = (
            run(["-m", "bide", *line.split()], runs, NUMBA_CACHE_DIR=f"{folder}/{i}") for runs in (1, 3)
        )
        print(f"| {name} | {duration(warm)} | {duration(first)} |", flush=True)
    print(
        "\n| Parquet file, 200 rows a series | Time | Peak memory | The data in memory |\n|---|--:|--:|--:|"
    )
    for groups, job in (
        (10**4, "track --model level"),
        (10**5, "track --model level"),
        (10**5, "track"),
        (10**5, "stop"),
    ):
        frame = long_frame(groups, 200).drop("x" if job == "stop" else "gain")
        frame.write_parquet(path := f"{folder}/panel.parquet")
        flags = "--good 1 --bad -1 --safe 0 --horizon 50" if job == "stop" else "--switch-cost 5"
        line = ["-m", "bide", *job.split(), path, "--by", "id", "--json", *flags.split()]
        memory = peak_megabytes(line)
        print(
            f"| `{job} --by`, {groups:,} series | {duration(run(line, 1))} | {memory:.0f} MB | "
            f"{frame.estimated_size('mb'):.0f} MB |",
            flush=True,
        )
    long_frame(1000, 1900).write_csv(path := f"{folder}/large.csv")

    def parse():
        table = read(path)
        return table.times(["day"]), table.text("id"), table.numbers("x"), table.numbers("gain")

    size = os.path.getsize(path) / 1e6
    print(
        f"\nA CSV file of {size:.0f} MB is read, and every column parsed, at "
        f"{size / least_seconds(parse):.0f} MB/s.\n"
    )


def stream(make, values):
    def work():
        update = make().update
        for x in values:
            update(x)

    return work


def cases(k):
    """Each piece of work at k times its small size."""
    y, level, rng = walks(10**5 * k), bide.LocalLevel(0.1, 1), np.random.default_rng(1)
    gappy, uneven = np.where(rng.random(len(y)) < 0.1, np.nan, y), rng.exponential(1, len(y)).cumsum()
    long = walks(10**6 * k)
    panel, tiny, huge = walks(500, 100 * k), long_frame(5000 * k, 10), long_frame(2, 50_000 * k)
    seasonal = panel * (1 + 0.3 * np.sin(np.arange(500) * np.pi / 6))[:, None]
    plane = bide.StateSpace(-0.1 * np.tri(4).T, np.eye(2, 4), 0.1, 1, mean=0, cov=1)
    pairs, pandas = np.c_[gappy, y][: 10**4 * k], tiny.to_pandas()
    tests = long_frame(500 * k, 30).with_columns(
        n=1000, a=(pl.col("gain") * 2 + 100).round(), b=(pl.col("gain").reverse() * 2 + 100).round()
    )
    bandit = bide.Bandit(
        bide.Brownian(2, 1) + bide.Poisson(0.5, -1), bide.Brownian(1.5, 1) + bide.Poisson(1.5, -1), 0.8, 0.1
    )
    history, grouped = bide.track(y[:500], switch_cost=5), {"by": "id", "value": "x", "switch_cost": 5}
    return {
        "`track`, given level, 10^6 rows": lambda: bide.track(long, switch_cost=5, model=level),
        "`track`, fitted level, gaps and uneven times, 10^5 rows": lambda: bide.track(
            gappy, times=uneven, switch_cost=5, model="level"
        ),
        "`track`, automatic, 10^5 rows": lambda: bide.track(y, switch_cost=5),
        "`track`, automatic, 100 series of 500": lambda: bide.track(panel, switch_cost=5),
        "`track`, automatic, the same with a season and the log scale tried": lambda: bide.track(
            seasonal, switch_cost=5
        ),
        "`track`, a budget, 100 series of 500": lambda: bide.track(panel, revisions=0.05),
        "`backtest`, 100 series of 500": lambda: bide.backtest(panel, switch_cost=5),
        "`track`, Polars, 5,000 groups of 10": lambda: bide.track(tiny, **grouped),
        "`track`, pandas, the same": lambda: bide.track(pandas, **grouped),
        "`track`, Polars, 2 groups of 50,000": lambda: bide.track(huge, **grouped),
        "`kalman`, 4 states, gaps and uneven times, 10^4 rows": lambda: bide.kalman(
            pairs, plane, uneven[: len(pairs)]
        ),
        "`smooth`, the same": lambda: bide.smooth(pairs, plane, uneven[: len(pairs)]),
        "`track`, 4 states, gaps, 10^4 rows": lambda: bide.track(pairs, switch_cost=5, model=plane),
        "`stop`, two types, 5,000 groups of 10": lambda: bide.stop(tiny, by="id", value="gain", **TYPES),
        "`stop`, two types, 2 groups of 50,000": lambda: bide.stop(huge, by="id", value="gain", **TYPES),
        "`stop`, 500 tests of 30 days": lambda: bide.stop(
            tests, by="id", successes=["a", "b"], trials="n", lift=0.02, horizon=365
        ),
        "`Bandit.simulate`, 10^5 paths": lambda: bandit.simulate(0.5, 10**5 * k, seed=0),
        "`Bandit` sweep, 100 cut-offs": lambda: (
            bide.Bandit(bandit.good, bandit.bad, 0.8, np.geomspace(0.01, 1, 100 * k)).cutoff
        ),
        "`gittins.beta`, 100 indices at 0.99": lambda: bide.gittins.beta(
            np.arange(1, 101), np.ones((k, 1)), 0.99
        ),
        "`Tracker`, given level, 10^4 updates": stream(
            lambda: bide.Tracker(level, 5), y[: 10**4 * k].tolist()
        ),
        "`Tracker`, automatic, 100 updates": stream(history.tracker, y[500 : 500 + 100 * k]),
        "`Tracker`, 4 states, 100 updates": stream(lambda: bide.Tracker(plane, 5), pairs[: 100 * k]),
        "`Stopper`, 100 updates": stream(lambda: bide.Stopper(sigma=5, **TYPES), rng.normal(size=100 * k)),
    }


def allocated(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def calls(_folder):
    print(
        "| Call | Time | At ten times the size | Its time over the first | Its memory over the first "
        "|\n|---|--:|--:|--:|--:|"
    )
    for (name, small), large in zip(cases(1).items(), cases(10).values(), strict=True):
        first, second = in_turns(small, large)
        print(
            f"| {name} | {duration(first)} | {duration(second)} | {second / first:.1f} | "
            f"{allocated(large) / allocated(small):.1f} |",
            flush=True,
        )


def cluster(folder, files=72, groups=10**5, rows=15, limit=1200):
    """Each file is a run of days, so that every group spans them all."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    Path(folder, "days").mkdir()
    frame = long_frame(groups, rows).drop("gain").cast({"day": pl.Datetime("us")})
    for i in range(files):
        frame.with_columns(pl.col("day") + pl.duration(days=i * rows)).write_parquet(
            f"{folder}/days/{i:03}.parquet"
        )
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": limit << 20,
    }
    with (
        dask.config.set(temporary_directory=folder),
        LocalCluster(**settings, silence_logs=40) as local,
        Client(local),
    ):
        began = time.perf_counter()
        out = bide.track(
            dd.read_parquet(f"{folder}/days"), by="id", switch_cost=5, model="level", summary=True
        ).compute()
        seconds = time.perf_counter() - began
    print(
        f"\nTwo workers limited to {limit} MB each track {len(out):,} series, {out['rows'].sum():,} rows "
        f"and {files * frame.estimated_size('mb'):,.0f} MB, in {duration(seconds)}."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or ["command", "calls", "cluster"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"command": command, "calls": calls, "cluster": cluster}[part](scratch)
