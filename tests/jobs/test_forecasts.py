"""--forecast, --made and --cover. All the data are simulated."""

from datetime import date, timedelta

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few, seeds = settings(max_examples=3), st.integers(0, 10**6)
FIRST = date(2024, 1, 1)
COLUMNS = {"by": "unique_id", "time": "ds", "made": "cutoff", "forecast": "ETS", "value": "y"}
COSTS = {
    "squared": {"switch_cost": 3000},
    "percentage": {"switch_cost": 3000, "error_cost": "400@10%"},
    "lopsided": {"switch_cost": 100, "over": 1, "under": 4, "step": 5},
    "limits": {"switch_cost": 1000, "lead": "2d", "review": "2d", "max": 240},
    "budget": {"revisions": "1/w"},
    "cover": {"switch_cost": 9000, "cover": "3d"},
    "at most": {"switch_cost": 1000, "at_most": 1},
}


def cross_validation(seed, days=60, count=2, horizon=10, every=1):
    """As statsforecast lays it out. The forecaster knows of the weekends, and smooths the level."""
    rng, rows = np.random.default_rng(seed), []
    known = np.where(np.arange(days + horizon) % 7 < 5, 0, 45)
    for i in range(count):
        y, level = 200 + known + rng.normal(0, 1, len(known)).cumsum() + rng.normal(0, 5, len(known)), 200
        for t in range(days):
            level += 0.2 * (y[t] - known[t] - level)
            ahead = range(t + 1, t + 1 + horizon * (t % every == 0))
            rows += [
                (f"s{i}", FIRST + timedelta(u), FIRST + timedelta(t), y[u], level + known[u]) for u in ahead
            ]
    return pl.DataFrame(rows, ["unique_id", "ds", "cutoff", "y", "ETS"], orient="row")


def known_on(frame, day):
    """The table as it stood on that day."""
    now = FIRST + timedelta(day)
    return frame.filter(pl.col("cutoff") <= now).with_columns(y=pl.when(pl.col("ds") <= now).then("y"))


@pytest.mark.parametrize("name", COSTS)
@few
@given(seed=seeds, day=st.integers(25, 55), every=st.sampled_from([1, 3]))
def test_no_decision_sees_a_later_forecast_or_reading(name, seed, day, every):
    frame, options = cross_validation(seed, every=every), COLUMNS | COSTS[name] | {"train": 20}
    early, whole = (bide.track(rows, **options) for rows in (known_on(frame, day), frame))
    assert early.height == 2 * (day // every + 1)
    assert_frame_equal(early, whole.filter(pl.col("cutoff") <= FIRST + timedelta(day)), rel_tol=1e-9)


@pytest.mark.parametrize("name", COSTS)
def test_every_table_of_forecasts_gives_one_answer(name, tmp_path):
    frame, options = cross_validation(1), COLUMNS | COSTS[name]
    frame.write_csv(tmp_path / "cv.csv")
    wanted = bide.track(frame, **options, summary=True)
    for rows in (tmp_path / "cv.csv", frame.sample(fraction=1, shuffle=True, seed=1)):
        assert_frame_equal(bide.track(rows, **options, summary=True).sort("unique_id"), wanted, rel_tol=1e-9)
    with dask.config.set(scheduler="sync"):
        spread = bide.track(dd.from_pandas(frame.to_pandas(), 3), **options, summary=True).compute()
    assert spread.sort_values("unique_id")["held"].to_list() == pytest.approx(wanted["held"].to_list())


@pytest.mark.parametrize(("name", "whole"), [("squared", False), ("lopsided", True), ("cover", True)])
def test_nightly_runs_hold_what_a_replay_holds(name, whole, tmp_path):
    frame, options = cross_validation(2), COLUMNS | COSTS[name]
    options |= {} if whole else {"value": None}
    replay = bide.track(frame, **options)
    for day in range(whole, 14):
        rows = known_on(frame, day) if whole else frame.filter(cutoff=FIRST + timedelta(day))
        stated = {"current": "now"} if day == 1 else {}
        rows = rows.join(replay.filter(cutoff=FIRST).select("unique_id", now="held"), "unique_id")
        held = bide.track(rows, **options, **stated, state=tmp_path / "state", summary=True)["held"]
        assert held.to_list() == pytest.approx(replay.filter(cutoff=FIRST + timedelta(day))["held"].to_list())


@pytest.mark.parametrize("name", ["squared", "lopsided"])
def test_a_backtest_charges_what_the_replay_held(name):
    frame, options = cross_validation(3, count=1), COLUMNS | COSTS[name] | {"train": 20}
    rows = bide.track(frame, **options)
    y = frame.unique("ds").sort("ds")["y"].to_numpy()[20:]
    gap = np.pad(rows["held"].to_numpy()[20:], (0, len(y) - 40), "edge") - y
    errors = gap**2 if name == "squared" else np.maximum(gap, -4 * gap)
    total = bide.backtest(frame, **options).filter(rule="bide")["total"][0]
    assert total == pytest.approx(errors.sum() + options["switch_cost"] * rows["revised"][21:].sum())


def test_planning_along_a_path_beats_any_deadband_on_the_next_forecast():
    frame, cost = cross_validation(4, days=200, count=4, horizon=14), 4000
    rows, first = (
        bide.track(frame, cost, **COLUMNS),
        frame.group_by("unique_id", "cutoff", maintain_order=True),
    )
    held, revised = rows["held"].to_numpy(), rows["revised"].sum()
    forecasts, y = first.first()["ETS", "y"].to_numpy().T

    def deadband(width):
        total = 0.0
        for t, (forecast, reading) in enumerate(zip(forecasts, y, strict=True)):
            if t % 200 == 0:
                value = forecast
            if abs(forecast - value) > width:
                value, total = forecast, total + cost
            total += (value - reading) ** 2
        return total

    assert ((held - y) ** 2).sum() + cost * revised < 0.9 * min(map(deadband, range(100)))


def test_with_no_cost_to_revise_the_forecast_is_taken_as_it_is():
    frame = cross_validation(5, count=1, horizon=1).drop("cutoff", "unique_id")
    rows = bide.track(frame, 1e-9, forecast="ETS", value="y")
    assert rows["held"][:-1].to_list() == pytest.approx(frame["ETS"][1:].to_list(), abs=1e-3)


def test_prophets_table_is_read_as_it_is(run, answers):
    frame = cross_validation(6, count=1, every=5).drop("unique_id").rename({"ETS": "yhat"})
    frame = frame.with_columns(yhat_lower=pl.col("yhat") - 9, yhat_upper=pl.col("yhat") + 9)
    frame.to_pandas()[["ds", "yhat", "yhat_lower", "yhat_upper", "y", "cutoff"]].to_csv("cv.csv")
    flags = "cv.csv --forecast yhat --made cutoff --value y --switch-cost 500"
    wanted = bide.track(frame, 500, **COLUMNS | {"by": None, "forecast": "yhat"}, summary=True)
    assert answers(f"track {flags}")[0]["held"] == pytest.approx(wanted["held"][0])
    assert "The simple rules watch yhat" in run(f"backtest {flags} --report r.html").stdout


def test_several_forecasts_of_one_time_get_a_choice_that_works():
    frame, options = cross_validation(7), COLUMNS | {"made": None, "switch_cost": 500}
    with pytest.raises(bide.DataError, match="second forecast") as asked:
        bide.track(frame, **options)
    assert_frame_equal(
        bide.track(frame, **options | asked.value.choices[0].options), bide.track(frame, 500, **COLUMNS)
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y": pl.int_range(pl.len())}, {}, "another value"),
        ({}, {"time": "cutoff", "made": "ds"}, "another value|no forecast that was made before"),
        ({"cutoff": pl.col("cutoff").rank("dense")}, {}, "one clock"),
        ({}, {"value": None, "over": 1, "under": 2}, "name the column of what happened"),
    ],
)
def test_a_table_that_cannot_be_of_forecasts_is_refused(change, options, words):
    with pytest.raises(bide.BideError, match=words):
        bide.track(cross_validation(8).with_columns(**change), 500, **COLUMNS | options)


# --cover


@pytest.mark.parametrize("under", [4, 19])
@pytest.mark.parametrize("steps", [3, 7])
@pytest.mark.parametrize("kind", ["counts", "walk", "intermittent"])
def test_stock_outs_are_as_rare_as_the_costs_imply(kind, steps, under):
    rng, shape = np.random.default_rng(steps), (300, 200)
    y = {
        "counts": rng.poisson(20, shape),
        "walk": 500 + rng.normal(0, 3, shape).cumsum(axis=0) + rng.normal(0, 10, shape),
        "intermittent": rng.poisson(22, shape) * (rng.random(shape) < 0.25),
    }[kind]
    held = bide.track(y, 20, over=1, under=under, cover=steps, train=100).held
    short = [y[t + 1 : t + 1 + steps].sum(axis=0) > held[t] for t in range(100, 300 - steps)]
    assert np.mean(short) == pytest.approx(1 / (1 + under), abs=0.02)


@pytest.mark.parametrize(("cover", "total"), [("1d", 10), ("36h", 20), ("3d", 60), ("1w", 280), ("2w", 560)])
def test_a_cover_adds_up_the_forecasts_that_fall_in_it(cover, total):
    y = np.tile(np.arange(10.0, 71, 10), 20) + np.random.default_rng(0).normal(0, 0.1, 140)
    times = [FIRST + timedelta(day) for day in range(140)]
    assert bide.track(y, 1e-3, cover=cover, times=times).estimate[-1] == pytest.approx(total, rel=0.02)


def test_days_of_closing_add_nothing_to_a_cover():
    times = [day for day in (FIRST + timedelta(k) for k in range(140)) if day.weekday() < 5]
    y = np.random.default_rng(0).normal(20, 0.5, len(times))
    assert bide.track(y, 1, cover="2w", times=times).estimate[-1] == pytest.approx(200, rel=0.02)


@pytest.mark.parametrize("share", [0.1, 0.3])
@pytest.mark.parametrize("steps", [7, 28])
def test_gaps_in_the_readings_do_not_move_a_reorder_point(steps, share):
    rng = np.random.default_rng(steps)
    y = rng.poisson(20, (365, 30)) * 1.0
    gappy = np.where(rng.random(y.shape) < share, np.nan, y)
    best = 20 * steps + 1.645 * np.sqrt(20 * steps)
    assert bide.track(gappy, 5, over=1, under=19, cover=steps).estimate[-1] == pytest.approx(best, rel=0.12)


def test_lopsided_costs_get_no_answer_until_an_error_has_been_seen():
    frame, options = cross_validation(9, count=1), COLUMNS | {"over": 1, "under": 9, "summary": True}
    with pytest.raises(bide.DataError, match="no forecast has its outcome"):
        bide.track(known_on(frame, 0), 5, **options)
    assert bide.track(known_on(frame, 9), 5, **options)["decision"][0] == "publish"


@pytest.mark.parametrize(
    ("minutes", "weekdays", "hours", "days"),
    [
        (1440, [1, 3], [0], 28),
        (1440, [0, 2, 4], [0], 7),
        (60, range(5), range(9, 17), 14),
        (30, range(7), range(7, 21), 1),
    ],
)
def test_any_weekly_times_of_closing_add_nothing_to_a_reorder_point(minutes, weekdays, hours, days):
    times = pl.datetime_range(FIRST, FIRST + timedelta(210), f"{minutes}m", closed="left", eager=True)
    times = times.filter((times.dt.weekday() - 1).is_in(weekdays) & times.dt.hour().is_in(hours))
    frame = pl.DataFrame({"time": times, "y": np.random.default_rng(0).poisson(20, len(times))})
    found = bide.track(frame, 1, over=1, under=9, cover=f"{days}d", summary=True)
    always_open = bide.track(frame["y"].to_numpy(), 1, over=1, under=9, cover=len(times) * days // 210)
    assert found["estimate"][0] == pytest.approx(always_open.estimate[-1], rel=0.05)


@pytest.mark.parametrize("order", [1e3, 1e6])
def test_one_bulk_order_hardly_moves_a_reorder_point(order):
    y = np.random.default_rng(0).poisson(50, 400) + order * (np.arange(400) == 200)
    assert bide.track(y, 1, over=1, under=9, cover=28, train=150).held[200:] == pytest.approx(1448, rel=0.1)


@pytest.mark.parametrize("asked", [{"cover": "60d"}, {"lead": "60d"}])
def test_no_forecast_is_made_up_for_a_time_beyond_the_path(asked):
    with pytest.raises(bide.DataError, match="latest forecasts end before"):
        bide.track(cross_validation(9, count=1), 5, summary=True, **COLUMNS | asked)
