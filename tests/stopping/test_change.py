"""A world that changes, and one that does not. All the data are simulated."""

import math
import re
from base64 import b64decode
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import optimize

import bide
from benchmarks import change

START = date(2026, 3, 2)
TYPES = {"successes": "won", "trials": "n", "good": "5%", "bad": "2%", "safe": "4%", "horizon": "180d"}
AB = {"successes": ["a", "b"], "trials": "n", "lift": "5%", "horizon": "1y"}
SPEND = {"arm": "arm", "value": "revenue", "trials": "spend", "lift": "40%", "horizon": "90d"}
quick = settings(max_examples=15, deadline=None, derandomize=True)
pytestmark = pytest.mark.filterwarnings("ignore:.*neither type fits")


def dated(**columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(day=pl.date_range(START, START + timedelta(frame.height - 1), eager=True))


def campaign(rates, seed=0, n=5000):
    return dated(won=np.random.default_rng(seed).binomial(n, rates), n=n)


def variant(effects, seed=0, n=200_000):
    rng = np.random.default_rng(seed)
    return dated(a=rng.binomial(n, 0.05 + 0 * effects), b=rng.binomial(n, 0.05 * (1 + effects)), n=n)


@quick
@given(st.integers(0, 1000), st.integers(5, 300), st.integers(5, 14))
def test_after_a_break_the_figures_are_those_of_the_rows_on_either_side(seed, good, bad):
    frame = campaign(np.r_[[0.05] * good, [0.02] * bad], seed)
    found = bide.stop(frame, **TYPES).row(0, named=True)
    assert found["decision"] == "stop"
    assert abs((found["changed_at"] - START).days - good) <= 5
    for name, rows in frame.group_by(pl.col("day") >= found["changed_at"]):
        assert found["since" if name[0] else "before"] == pytest.approx(rows["won"].sum() / rows["n"].sum())


@quick
@given(st.integers(0, 1000), st.sampled_from([0.02, 0.05]), st.integers(2, 100))
def test_rows_of_one_type_keep_the_exact_belief(seed, rate, days):
    frame = campaign([rate] * days, seed, 300)
    watched, fixed = (bide.stop(frame, **TYPES, may_change=x).row(0, named=True) for x in (None, 0))
    assert watched == fixed
    won, lost = frame["won"].sum(), (frame["n"] - frame["won"]).sum()
    if watched["noise"] == 1:
        assert watched["log_odds"] == pytest.approx(won * math.log(5 / 2) + lost * math.log(95 / 98))


@quick
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e6]), st.sampled_from([0, 1e3]))
def test_units_do_not_move_a_change(seed, scale, offset):
    y = np.random.default_rng(seed).normal(np.r_[[1] * 40, [-1] * 15], 0.4)
    plain = bide.stop(dated(y=y), value="y", good=1, bad=-1, safe=0, horizon="180d")
    good, bad, safe = (scale * (x + offset) for x in (1, -1, 0))
    other = bide.stop(dated(y=scale * (y + offset)), value="y", good=good, bad=bad, safe=safe, horizon="180d")
    assert other["changed_at"][0] == plain["changed_at"][0] is not None


@pytest.mark.parametrize(
    ("frame", "options"),
    [(campaign(np.r_[[0.05] * 50, [0.02] * 10]), TYPES), (variant(0.3 * 0.8 ** np.arange(45) - 0.03), AB)],
)
def test_a_batch_a_stream_and_saved_state_find_the_same_change(tmp_path, frame, options):
    whole = bide.stop(frame, **options)
    assert whole["decision"][0] == "stop"
    assert whole["changed_at"][0] is not None
    for rows in frame.iter_slices(17):
        resumed = bide.stop(rows, **options, state=tmp_path / "s.json")
    assert_frame_equal(resumed, whole, check_exact=False)
    stakes = {name: x for name, x in options.items() if name not in ("successes", "trials")}
    stopper = bide.Stopper(**stakes | {"horizon": 180})
    for day, row in enumerate(frame.rows(named=True)):
        won, n = ((row["a"], row["b"]), (row["n"],) * 2) if "a" in row else (row["won"], row["n"])
        verdict = stopper.update(successes=won, trials=n, time=day)
    assert verdict.since == pytest.approx(whole["since"][0])
    assert START + timedelta(verdict.changed_at) == whole["changed_at"][0]


@pytest.mark.parametrize(("noise", "at"), [(1000, 10), (200, 120), (1, 30)])
def test_an_arm_that_dies_is_stopped_within_twenty_periods(noise, at):
    assert change.dies(noise, at, 300) >= 0.95


def test_a_novelty_is_not_adopted_and_a_slow_starter_is():
    assert (change.ending(0.3, -0.03, 4, 60_000, runs=200) == "adopt").mean() <= 0.1
    assert (change.ending(-0.3, 0.03, 4, 60_000, runs=200) == "stop").mean() <= 0.2


@pytest.mark.parametrize("wobble", [0, 0.05])
def test_steady_tests_are_seldom_said_to_change(wobble):
    frame = change.conversions(np.full((500, 35), 0.02), 60_000, wobble)
    assert bide.stop(frame, **change.AB)["changed_at"].is_not_null().mean() <= 0.02


def test_a_good_campaign_on_rare_sales_outlives_its_first_week():
    assert (change.net_of_cost(60, 1150, 28, 300) < 7).mean() <= 0.1


def test_the_verdict_says_when_it_changed_and_the_plot_marks_it(run):
    campaign(np.r_[[0.05] * 20, [0.02] * 10]).write_csv("t.csv")
    line = "stop t.csv --successes won --trials n --good 5% --bad 2% --safe 4% --horizon 180d --report r.html"
    assert "It changed at about 2026-03-22" in run(line).stdout
    assert b">changed<" in b64decode(re.search(r"svg\+xml;base64,([^\"]+)", Path("r.html").read_text())[1])


def test_young_cohorts_are_named_and_do_not_hide_an_effect(run, answers):
    rng, ripe = np.random.default_rng(0), np.r_[[1.0] * 18, 0.5, 0.2, [0.0] * 8]
    dated(a=rng.binomial(3000, 0.02 * ripe), b=rng.binomial(3000, 0.045 * ripe), n=3000).write_csv("t.csv")
    line = "stop t.csv --successes a,b --trials n --lower-is-better --lift 3% --horizon 1y"
    assert answers(line)[0]["belief"] < 1e-3
    assert "From 2026-03-20 on" in (said := run(line).stdout)
    assert "--matures" in said


def spending(a, b, shares, seed=0, noise=0.02):
    """`shares` are by day and arm."""
    day, arm = np.indices(shares.shape).reshape(2, -1)
    revenue = a * (1000 * shares) ** b * np.random.default_rng(seed).lognormal(0, noise, shares.shape)
    days = np.datetime64(START) + day
    return pl.DataFrame({"day": days, "arm": arm, "spend": 1000 * shares.ravel(), "revenue": revenue.ravel()})


@quick
@given(st.integers(0, 1000), st.floats(0.3, 0.8))
def test_the_split_of_a_budget_earns_what_a_search_finds(seed, b):
    rng = np.random.default_rng(seed)
    a = 20 * rng.uniform(1, 1.3, 3)
    found = bide.choose(spending(a, b, rng.dirichlet([12] * 3, 60), seed), **SPEND)
    best = optimize.minimize(lambda x: -a @ (np.exp(x) / np.exp(x).sum()) ** b, np.zeros(3)).fun
    assert found["elasticity"][0] == pytest.approx(b, abs=0.03)
    assert a @ found["share"].to_numpy() ** b > -0.997 * best


@quick
@given(st.integers(0, 1000), st.floats(0.3, 1), st.integers(4, 30), st.sampled_from([None, 1e-3]))
def test_no_arm_is_sent_more_than_twice_what_it_has_had(seed, b, days, safe):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(rng.uniform(1, 40, 4), days)
    found = bide.choose(spending(rng.uniform(1, 30, 4), b, shares, seed), **SPEND, safe=safe)["share"]
    assert (found.to_numpy() <= 2 * shares.max(axis=0) + 1e-9).all()
    assert found.sum() == pytest.approx(1)


def test_constant_returns_send_all_to_the_best_arm():
    shares = np.random.default_rng(0).dirichlet([8] * 3, 40)
    found = bide.choose(spending(np.array([2, 3, 2]), 1, shares), **SPEND)
    assert found["elasticity"].to_list() == [1] * 3
    assert found["share"].to_list() == pytest.approx([0, 1, 0])


def test_a_loss_that_grows_with_size_is_spread():
    shares = np.random.default_rng(0).dirichlet([8] * 2, 40)
    found = bide.choose(spending(np.array([2, 3]), 1.5, shares), **SPEND, lower_is_better=True)
    assert found["share"].to_list() == pytest.approx([9 / 13, 4 / 13], abs=0.03)


def test_shares_that_never_moved_move_halfway_and_say_so(run):
    spending(np.array([2, 3]), 0.6, np.full((20, 2), 0.5)).write_csv("t.csv")
    said = run("choose t.csv --arm arm --value revenue --trials spend --lift 40% --horizon 90d").stdout
    assert "75% to arm 1 and 25% to arm 0" in said
    assert "halfway" in said


def test_choose_says_which_arm_changed_and_does_not_blame_falling_returns():
    shares = np.repeat([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5], [0.4, 0.4, 0.2]] * 4, 5, axis=0)
    a = np.where(np.arange(60)[:, None] < 50, [9, 9, 9], [9, 4, 9])
    found = bide.choose(spending(a, 0.6, shares, noise=0.05), **SPEND)
    assert found["changed_at"].to_list() == [None, START + timedelta(50), None]


def test_choose_beats_forgetting_when_the_best_arm_wears_out():
    start = 0.02 * np.exp(0.25 * np.random.default_rng(0).standard_normal((100, 4)))
    worn = (start == start.max(axis=1, keepdims=True)) & (np.arange(45)[:, None, None] >= 20)
    rules = change.Nightly(successes="x", lift="25%", horizon="90d"), change.Thompson(0.9)
    ours, theirs = (change.clicks_lost(rule, start / (1 + worn), 20_000, None) for rule in rules)
    assert ours <= 0.6 * theirs


@quick
@given(st.integers(0, 1000), st.integers(1, 7), st.sampled_from([0, 0.12]), st.integers(2, 60))
def test_a_sale_or_an_outage_that_has_passed_is_no_change_and_hides_none(seed, days, rate, since):
    rates = np.r_[[0.05] * 30, [rate] * days, [0.05] * since]
    assert bide.stop(campaign(rates, seed), **TYPES)["changed_at"][0] is None
    assert bide.stop(campaign(np.r_[rates, [0.025] * 15], seed), **TYPES)["decision"][0] == "stop"


@pytest.mark.parametrize("daily", [30, 1000])
def test_a_log_with_quiet_nights_and_weekends_has_not_changed_until_it_dies(daily):
    rng, hours = np.random.default_rng(0), np.arange(24 * 42)
    rate = (
        daily
        / 12
        * (hours % 24 > 11)
        * np.where(hours // 24 % 7 > 4, 0.6, 1.16)
        * np.where(hours < 672, 1, 0.4)
    )
    times = np.sort(np.repeat(hours, rng.poisson(rate)) * 3600.0)
    seconds = np.sort(times + rng.uniform(0, 3600, len(times)))
    log = pl.DataFrame({"t": np.datetime64(START, "ms") + (1000 * seconds).astype("timedelta64[ms]")})
    types = {"good": f"{daily}/d", "bad": f"{daily / 2}/d", "safe": f"{daily * 0.7}/d", "horizon": "180d"}
    for monday in (7, 14, 28):
        until = f"{START + timedelta(monday)} 11:00"
        found = bide.stop(
            log[: int(np.searchsorted(seconds, monday * 86_400))], events="t", until=until, **types
        )
        assert (found["decision"][0], found["changed_at"][0]) == ("continue", None)
    assert bide.stop(log, events="t", **types)["decision"][0] == "stop"
