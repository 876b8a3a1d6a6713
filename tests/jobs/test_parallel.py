import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, LocalCluster

import bide

JOBS = {
    "track": (bide.track, {"value": "x", "switch_cost": 3}, ["id", "day"]),
    "backtest": (bide.backtest, {"value": "x", "switch_cost": 3, "where": "id!=g3"}, ["id", "rule"]),
    "stop": (bide.stop, {"value": "x", "good": 1, "bad": -1, "safe": 0, "sigma": 2, "horizon": 50}, ["id"]),
}


def panel(groups=40, rows=30):
    """Day by day, so that every group spans every partition."""
    days, names = pd.date_range("2024-01-01", periods=rows), [f"g{i}" for i in range(groups)]
    x = np.random.default_rng(0).normal(size=groups * rows)
    return pd.DataFrame({"day": days.repeat(groups), "id": names * rows, "x": x})


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, scheduler_port=0
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same(ours, theirs, keys):
    ours, theirs = (frame.sort_values(keys) for frame in (ours, theirs))
    assert list(ours) == list(theirs)
    for name in theirs:
        assert ours[name].isna().tolist() == theirs[name].isna().tolist(), name
        assert ours[name].dropna().tolist() == theirs[name].dropna().tolist(), name


@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_gives_the_local_result(client, job):
    call, options, keys = JOBS[job]
    lazy = call(dd.from_pandas(panel(), 5), by="id", **options)
    assert isinstance(lazy, dd.DataFrame)
    assert_same(lazy.compute(), call(panel(), by="id", **options), keys)


def test_rows_without_times_keep_their_order(client):
    frame, options = panel().drop(columns="day"), {"by": "id", "switch_cost": 3, "summary": True}
    assert_same(
        bide.track(dd.from_pandas(frame, 5), **options).compute(), bide.track(frame, **options), ["id"]
    )


def test_the_command_takes_a_folder_and_a_scheduler(client, run):
    dd.from_pandas(panel(), 3).to_parquet(os.path.abspath("folder"))
    line = "track folder --by id --switch-cost 3 --json"
    there, here = (
        run(f"{line} {more}").stdout for more in (f"--scheduler {client.scheduler.address} --out rows", "")
    )
    assert [json.loads(row)["held"] for row in there.splitlines()] == [
        json.loads(row)["held"] for row in here.splitlines()
    ]
    assert len(pd.read_parquet("rows")) == 1200


def test_a_worker_killed_mid_run_changes_nothing(client):
    frame = panel(400, 100)
    lazy, reached, killed = (
        bide.track(dd.from_pandas(frame, 24), by="id", switch_cost=3),
        Event("reached"),
        Event("killed"),
    )

    def gate(part):
        """Holds the run part-way, with some groups done and the rest still in the shuffle."""
        Event("reached").set()
        Event("killed").wait(120)
        return part

    running = client.persist(lazy.map_partitions(gate, meta=lazy._meta))
    assert reached.wait(120)
    held_keys = client.has_what()
    worker = max(held_keys, key=lambda address: len(held_keys[address]))
    os.kill(client.run(os.getpid, workers=[worker])[worker], 9)
    killed.set()
    assert_same(running.compute(), bide.track(frame, by="id", switch_cost=3), ["id", "day"])


def held(seed):
    y = np.random.default_rng(seed).normal(size=(300, 400))
    return bide.track(y, switch_cost=3, model="level").held.sum()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_are_safe():
    wanted = [held(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(held, range(3))) == wanted
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(held, range(3)).get(60) == wanted


HOURS = pd.date_range("2024-01-01", periods=30, freq="h", tz="Europe/Paris")


@pytest.mark.parametrize(
    "times",
    [
        [*range(29), 28.5],
        HOURS,
        HOURS.astype(str),
        pd.date_range("2024-03-15", periods=30, tz="Europe/Paris"),
    ],
)
def test_late_rows_have_a_say_in_the_results_types(times):
    frame = panel(20).assign(day=pd.Index(times).repeat(20))
    options = {"by": "id", "time": "day", "switch_cost": 3, "summary": True}
    ours = bide.track(dd.from_pandas(frame, 30), **options).compute(scheduler="sync")
    assert_same(ours, bide.track(frame, **options), ["id"])
