"""`choose`, from frames and from the command. All the data are simulated."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide
from bide.cli import main
from bide.stopping.indices.batches import ArmTotals, SplitTerms, allocate

CLICKS = {"arm": "ad", "successes": "clicks", "trials": "views", "lift": "25%"}
ADS = pl.DataFrame({"ad": ["a", "b", "c"], "views": [4000, 4000, 4000], "clicks": [80, 79, 20]})


def daily(rates, views, seed=0, swing=0.0):
    """`rates` and `views` are by day and arm. An arm has no row on a day with no views."""
    rng, (days, arms) = np.random.default_rng(seed), np.shape(views)
    clicks = rng.binomial(views, np.multiply(rates, np.exp(swing * rng.normal(size=(days, 1)))))
    day = np.datetime64("2026-03-02") + np.arange(days).repeat(arms)
    columns = {
        "day": day,
        "ad": list("abcde"[:arms]) * days,
        "views": np.ravel(views),
        "clicks": clicks.ravel(),
    }
    return pl.DataFrame(columns).filter(pl.col("views") > 0)


def test_totals_give_the_allocators_answer():
    found = bide.choose(ADS, **CLICKS, horizon=1e5, review=2000)
    size, total = (ADS[name].to_numpy() * 1.0 for name in ("views", "clicks"))
    average = total.sum() / size.sum()
    midway = np.maximum((total / size + average) / 2, average)
    arms = ArmTotals(np.array([0, 3]), size, total, midway * (1 - midway))
    expected = allocate(arms, SplitTerms(0.25 * average, 2000, 1e5))
    for name in ("estimate", "best", "index", "share"):
        np.testing.assert_allclose(found[name], getattr(expected, name), rtol=0.01, atol=1e-6)
    assert found["decision"].to_list() == ["run", "run", "drop"]


def test_a_row_for_each_user_says_what_the_totals_do():
    users = pl.concat(
        pl.DataFrame({"ad": ad, "clicks": (np.arange(views) < clicks) * 1})
        for ad, views, clicks in ADS.rows()
    ).sample(fraction=1, shuffle=True, seed=1)
    found = bide.choose(users, **CLICKS | {"trials": None}, horizon=1e5)
    np.testing.assert_allclose(
        found["estimate"], bide.choose(ADS, **CLICKS, horizon=1e5)["estimate"], rtol=0.02
    )


def test_summaries_say_what_their_values_do():
    rng = np.random.default_rng(2)
    users = pl.DataFrame({"ad": list("abc") * 200, "x": rng.normal([10, 10.2, 9] * 200, 3)})
    summaries = users.group_by("ad").agg(m=pl.mean("x"), v=pl.var("x"), n=pl.len())
    stakes = {"arm": "ad", "lift": 1, "absolute": True, "horizon": 1e4}
    found = bide.choose(summaries, mean="m", variance="v", count="n", **stakes)
    assert_frame_equal(found.drop("rows"), bide.choose(users, value="x", **stakes).drop("rows"))
    mirrored = bide.choose(users.with_columns(-pl.col("x")), value="x", lower_is_better=True, **stakes)
    np.testing.assert_allclose(mirrored["share"], found["share"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_gaps_between_arms_are_those_of_least_squares_with_a_level_for_each_day(seed):
    rng = np.random.default_rng(seed)
    views = rng.integers(1, 9, (8, 4)) * 10**6 * (rng.random((8, 4)) < 0.7)
    views[3] = 10**6
    frame = daily(rng.uniform(0.1, 0.5, (8, 1)) + rng.uniform(0, 0.2, 4), views, seed)
    design = frame.select("ad", "day").to_dummies().to_numpy()
    root = frame["views"].sqrt().to_numpy()
    fit = np.linalg.lstsq(design * root[:, None], frame["clicks"].to_numpy() / root, rcond=None)[0][:4]
    found = bide.choose(frame, **CLICKS | {"lift": 100}, horizon="90d", may_change=0)["estimate"].to_numpy()
    np.testing.assert_allclose(np.diff(found), np.diff(fit), atol=1e-5)


def test_good_days_do_not_favour_the_arm_that_ran_on_them():
    good = (np.arange(20) % 2)[:, None]
    frame = daily(np.where(good, 0.06, 0.02) * [1, 1.2], np.where(good, [9000, 1000], [1000, 9000]))
    assert bide.choose(frame, **CLICKS, horizon="90d")["best"][1] > 0.99
    assert bide.choose(frame, **CLICKS, horizon=1e6, time="none")["best"][1] < 0.01


def test_arms_that_swing_apart_are_seldom_called_best():
    rng = np.random.default_rng(3)
    tests = pl.concat(
        daily(0.05 * np.exp(rng.normal(0, 0.2, (14, 3))), np.full((14, 3), 50_000), k).with_columns(test=k)
        for k in range(100)
    )
    found = bide.choose(tests, **CLICKS, by="test", horizon="90d")
    assert (found["best"] > 0.99).sum() <= 3


def test_an_arm_that_wore_out_loses_its_traffic_unless_arms_cannot_change():
    frame = daily(
        np.where(np.arange(60)[:, None] < 48, [0.03, 0.02], [0.012, 0.02]), np.full((60, 2), 20_000)
    )
    assert bide.choose(frame, **CLICKS, horizon="90d", may_change=0)["share"][0] == 1
    for may_change in (None, "10%/w"):
        assert bide.choose(frame, **CLICKS, horizon="90d", may_change=may_change)["share"][1] == 1


def test_the_safe_option_takes_what_the_arms_leave():
    assert bide.choose(ADS, **CLICKS, horizon=1e5, safe="5%")["decision"].to_list() == ["drop"] * 3
    assert bide.choose(ADS, **CLICKS, horizon=1e5, safe="1%")["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("extra", [{}, {"may_change": "5%/w"}, {"cumulative": True}])
@pytest.mark.parametrize("file", ["s.json", "s.parquet"])
def test_resumed_runs_equal_one_run_as_arms_come_and_go(tmp_path, file, extra):
    views = np.full((12, 3), 3000)
    views[:5, 0] = views[7:, 2] = 0
    frame = pl.concat(daily(0.03, views[:, : 2 + k], k, 0.2).with_columns(test=k) for k in range(2))
    if "cumulative" in extra:
        frame = frame.with_columns(pl.col("views", "clicks").cum_sum().over("test", "ad"))
    options = CLICKS | extra | {"by": "test", "horizon": "90d"}
    with pytest.warns(UserWarning, match="only one arm"):
        nights = [
            bide.choose(night, **options, state=tmp_path / file)
            for night in frame.sort("day").partition_by("day")
        ]
    assert_frame_equal(nights[-1], bide.choose(frame, **options), check_exact=False)
    assert nights[-1].height == 5


def test_running_totals_are_noticed_and_then_read_as_their_steps():
    frame = daily([0.02, 0.03], np.full((10, 2), 1000))
    running = frame.with_columns(pl.col("views", "clicks").cum_sum().over("ad"))
    with pytest.raises(bide.DataError, match="looks cumulative"):
        bide.choose(running, **CLICKS, horizon="90d")
    found = bide.choose(running, **CLICKS, horizon="90d", cumulative=True)
    assert_frame_equal(found, bide.choose(frame, **CLICKS, horizon="90d"))


def test_arms_that_never_met_are_not_compared():
    frame = daily([0.05, 0.02], [[9000, 0]] * 3 + [[0, 9000]] * 3)
    with pytest.warns(UserWarning, match="never ran in the same period"):
        assert "drop" not in bide.choose(frame, **CLICKS, horizon="90d")["decision"]


def test_a_units_rows_count_once():
    rng = np.random.default_rng(4)
    users = pl.DataFrame({"ad": list("ab") * 100, "user_id": range(200), "x": rng.normal(10, 2, 200)})
    halves = pl.concat([users.with_columns(pl.col("x") / 2)] * 2)
    stakes = {"arm": "ad", "value": "x", "lift": "5%", "horizon": 1e4}
    with pytest.raises(bide.DataError, match="was randomised"):
        bide.choose(halves, **stakes)
    found = bide.choose(halves, **stakes, unit="user_id")
    assert_frame_equal(found.drop("rows"), bide.choose(users, **stakes).drop("rows"))


def test_each_kind_of_frame_gives_the_same_answer():
    dd = pytest.importorskip("dask.dataframe")
    frame = pl.concat(ADS.with_columns(pl.col("clicks") + 9 * k, test=k) for k in range(4))
    options = CLICKS | {"by": "test", "horizon": 1e5}
    expected = bide.choose(frame, **options)
    found = bide.choose(frame.to_pandas(), **options)
    assert isinstance(found, pd.DataFrame)
    spread = bide.choose(dd.from_pandas(frame.to_pandas(), npartitions=3), **options).compute()
    for other in (found, spread.sort_values(["test", "ad"]), bide.choose(frame.to_arrow(), **options)):
        np.testing.assert_allclose(np.asarray(other["share"], float), expected["share"], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arm": None}, "Give arm"),
        ({"horizon": "90d"}, "count trials"),
        ({"review": 1e6}, "longer than"),
        ({"safe": 5}, "chances from 0 to 1"),
        ({"may_change": "1%"}, "how old each row is"),
        ({"successes": None, "value": "clicks"}, "how noisy"),
    ],
)
def test_what_cannot_be_answered_gets_one_message(change, message):
    with pytest.raises(bide.BideError, match=message):
        bide.choose(ADS, **CLICKS | {"horizon": 1e5} | change)


def test_the_command_leads_with_the_split_and_writes_its_files(tmp_path):
    ADS.write_csv(file := tmp_path / "ads.csv")
    command = ["choose", str(file), "--horizon=100000", *(f"--{k}={v}" for k, v in CLICKS.items())]
    outputs = ["--out", str(tmp_path / "out.csv"), "--report", str(tmp_path / "page.html")]
    first = CliRunner().invoke(main, command + outputs).stdout.splitlines()[0]
    assert first.startswith("For the next 1,000 trials, send ")
    assert "drop c: over 100,000 trials, " in first
    assert first.split(":")[0] in (tmp_path / "page.html").read_text()
    rows = list(map(json.loads, CliRunner().invoke(main, [*command, "--json"]).stdout.splitlines()))
    assert [row["share"] for row in rows] == pytest.approx(
        pl.read_csv(tmp_path / "out.csv")["share"].to_list()
    )


def test_two_spellings_of_an_arm_are_refused_only_within_a_test():
    frame = pl.concat([ADS.with_columns(test=0), ADS.with_columns(pl.col("ad").str.to_uppercase(), test=1)])
    assert bide.choose(frame, **CLICKS, by="test", horizon=1e5).height == 6
    with pytest.raises(bide.DataError, match="look like one"):
        bide.choose(frame.with_columns(ad=pl.Series(list("abcAaC"))), **CLICKS, by="test", horizon=1e5)


def test_the_chance_of_being_best_is_honest_when_days_swing_and_the_split_moves():
    rng, tests = np.random.default_rng(5), 600
    rates = 0.03 * (1 + 0.15 * rng.normal(size=(tests, 3)))
    frame = pl.concat(
        daily(rates[k], (1500 * rng.dirichlet(np.ones(3), 8)).astype(int), k, 0.3).with_columns(test=k)
        for k in range(tests)
    )
    found = bide.choose(frame, **CLICKS | {"lift": "15%"}, by="test", horizon="90d", cumulative=False)
    best = found["best"].to_numpy().reshape(tests, 3)
    right = best.argmax(axis=1) == rates.argmax(axis=1)
    assert abs(right.mean() - best.max(axis=1).mean()) < 0.06  # about three standard errors


def test_an_arm_that_ran_apart_keeps_its_own_evidence():
    frame = daily([0.02, 0.018, 0.004], [[3000, 3000, 0]] * 14 + [[0, 0, 3000]] * 14)
    with pytest.warns(UserWarning, match="never ran in the same period"):
        found = bide.choose(frame, **CLICKS, horizon="90d", safe="1.5%")
    assert found["share"][2] == 0
    assert found["estimate"][2] < 0.015  # below the safe option


def test_an_arm_that_fell_while_alone_is_estimated_where_it_now_runs():
    rates = np.where(np.arange(60)[:, None] < 30, [0.03, 0.02], [0.008, 0.02])
    frame = daily(rates, [[3000, 3000]] * 7 + [[3000, 0]] * 53)
    found = bide.choose(frame, **CLICKS, horizon="90d", may_change="5%/w", safe="0.5%")
    assert 0.007 < found["estimate"][0] < 0.011


def test_no_successes_yet_is_not_a_rate_of_zero():
    found = bide.choose(ADS.with_columns(views=50, clicks=0), **CLICKS, horizon=1e5, review=2000, safe="1%")
    np.testing.assert_allclose(found["estimate"], 1 / 152, rtol=0.01)
    assert found["decision"].to_list() == ["run"] * 3


@pytest.mark.parametrize("lift", ["5%", "25%"])
def test_arms_far_wider_apart_than_the_lift_are_believed(lift):
    frame = pl.DataFrame({"ad": list("abc"), "views": [10**5, 10**5, 1000], "clicks": [1000, 1050, 100]})
    assert 0.095 < bide.choose(frame, **CLICKS | {"lift": lift}, horizon=1e6)["estimate"][2] < 0.1


def test_a_huge_bare_length_on_dates_is_questioned():
    with pytest.raises(bide.ModelError, match="trials or days"):
        bide.choose(daily(0.02, np.full((5, 2), 1000)), **CLICKS, horizon=1e5, review=2000)


def test_shares_that_move_only_by_chance_show_no_falling_returns():
    rng, tests, days = np.random.default_rng(5), 300, 14
    test, day, arm = np.indices((tests, days, 4)).reshape(3, -1)
    visitors = rng.poisson(np.array([4000, 100, 100, 100])[arm])
    orders = rng.poisson(0.02 * visitors)
    revenue = np.bincount(np.arange(len(arm)).repeat(orders), rng.lognormal(3, 1.2, orders.sum()), len(arm))
    frame = pl.DataFrame({"test": test, "day": day, "arm": arm, "visitors": visitors, "revenue": revenue})
    asked = {"by": "test", "time": "day", "arm": "arm", "value": "revenue", "trials": "visitors"}
    assert (bide.choose(frame, lift="15%", horizon=90, **asked)["elasticity"] < 1).mean() < 0.01
