"""Two types are as sure as the data allows, on simulated payoffs."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special

import bide
from benchmarks import skewed
from bide.stopping.experiment.measures import EVENTS
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.stopping.experiment.two_types.learner import BELIEF

pytestmark = pytest.mark.filterwarnings("ignore:.*neither type fits")


def last(values, good=3.6, bad=2.4, horizon=5000, **options):
    frame = pl.DataFrame({"x": np.asarray(values, float)})
    found = bide.stop(frame, value="x", good=good, bad=bad, safe=(good + bad) / 2, horizon=horizon, **options)
    return found.row(0, named=True)


def purchases(seed, rows=200):
    rng = np.random.default_rng(seed)
    return (rng.random(rows) < 0.2) * rng.lognormal(2, 1, rows)


@pytest.mark.parametrize(
    "case",
    [
        lambda: skewed.tiny(3, 2),
        lambda: skewed.tiny(10, 2),
        lambda: skewed.purchases(1.0),
        lambda: skewed.bursty(5, 0.01, arms=1000),
    ],
)
def test_a_stated_chance_is_right_as_often_as_it_says(case):
    count, stated, right = skewed.calibration(*case(), least=0.8)
    assert count > 50
    assert right > stated - 3 * math.sqrt(stated * (1 - stated) / count)


def test_few_good_arms_are_stopped_and_bad_ones_still_are():
    good, bad = (skewed.stopped(kind, 1.0, daily=True, known=False) for kind in ("good", "bad"))
    assert good < 0.05
    assert bad > 3 * good > 0


@pytest.mark.parametrize("skew", [1.0, 1.5])
def test_a_good_arm_that_has_missed_its_large_sales_is_seldom_ruled_out(skew):
    stated, wrong = skewed.ruled_out(skew)
    assert stated > 20
    assert wrong < stated + 3 * math.sqrt(stated)


@pytest.mark.parametrize("cost", [0, 100])
def test_a_week_with_no_sale_says_little_and_a_long_run_says_stop(cost):
    week, month, quarter = (last(np.zeros(days) - cost, 60, 10 - cost, 180) for days in (7, 30, 90))
    assert last([-cost], 60, 10 - cost, 180)["belief"] == 0.5
    assert 0.5 > week["belief"] > 0.25 > month["belief"] > quarter["belief"]
    assert (week["decision"], quarter["decision"]) == ("continue", "stop")


@pytest.mark.parametrize("level", [-100, 0.5])
def test_steady_payoffs_far_below_the_bad_type_are_stopped(level):
    assert last(level + 0.01 * np.sin(np.arange(20)))["decision"] == "stop"


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 0.03, 1e7, -1.0]))
def test_the_belief_does_not_depend_on_units(seed, unit):
    values = purchases(seed)
    plain, scaled = last(values), last(values * unit, 3.6 * unit, 2.4 * unit)
    assert scaled["log_odds"] == pytest.approx(plain["log_odds"], rel=1e-6)
    assert scaled["cutoff"] == pytest.approx(plain["cutoff"], rel=0.01)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_a_small_refund_is_no_cliff(seed):
    values = purchases(seed)
    before, after = (last(np.r_[values, refund])["log_odds"] for refund in (0.0, -0.01))
    assert after == pytest.approx(before, rel=0.02, abs=0.02)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_a_month_that_may_have_missed_the_large_payoffs_is_not_sure(seed):
    values = np.random.default_rng(seed).gamma(2.5, 1, 30)
    assert 0.01 < last(70 * values / values.mean(), 120, 80)["belief"] < 0.5


@pytest.mark.parametrize("length", [0.01, 0.2])
def test_logs_in_large_bursts_are_seldom_sure_and_wrong(length):
    belief, good = skewed.bursty(25, length)
    assert np.mean(np.where(good, belief, 1 - belief) < 0.01) < 0.002


def test_one_burst_is_little_evidence():
    log = pl.DataFrame({"t": np.r_[0, 0.2 + np.arange(40) / 5000]})
    found = bide.stop(log, events="t", good=6, bad=4, safe=5, horizon=365)
    assert 0.3 < found["belief"][0] < 0.8


def test_the_doubt_about_signed_noise_is_an_average_over_it():
    """The prior on the noise is flat, fading out below the gap between the types."""
    values = np.array([0.3, -2.0, 4.1])

    def likelihood(mean):
        squares = ((values - mean) ** 2).sum() + 2**2
        return integrate.quad(lambda sigma: sigma**-3 * math.exp(-squares / 2 / sigma**2), 0, np.inf)[0]

    assert last(values, 1, -1)["belief"] == pytest.approx(
        special.expit(math.log(likelihood(1) / likelihood(-1)))
    )


def test_empty_days_do_not_move_the_cutoff_much():
    day = np.arange(196)
    deals = pl.DataFrame({"day": day, "deals": 1 * (day % 5 == 0), "won": 1 * (day % 15 == 0)})
    options = {"successes": "won", "trials": "deals", "good": 0.6, "bad": 0.4, "safe": 0.5, "horizon": 1000}
    every, some = (
        bide.stop(rows, time="day", **options) for rows in (deals, deals.filter(pl.col("deals") > 0))
    )
    assert every["cutoff"][0] == pytest.approx(some["cutoff"][0], rel=0.03)


def sure_and_wrong_on_correlated_days():
    """The share of arms over 99% sure of the wrong type: ours, and that of a t for independent days."""
    rng, good = np.random.default_rng(4), np.arange(1000) % 2 == 0
    noise = rng.normal(0, 4, (1000, 28, 1))
    for day in range(1, 28):
        noise[:, day] = 0.8 * noise[:, day - 1] + 0.6 * noise[:, day]
    truth = np.where(good, 1, -1)[:, None, None]
    belief = skewed.final_chance(noise + truth, 1.0, -1.0)
    right, wrong = (((noise + shift) ** 2).sum(axis=(1, 2)) + 4 for shift in (0, 2 * truth))
    independent = special.expit(27 / 2 * np.log(wrong / right))
    return np.mean(np.where(good, belief, 1 - belief) < 0.01), np.mean(independent < 0.01)


def test_correlated_days_are_not_taken_as_independent():
    ours, independent = sure_and_wrong_on_correlated_days()
    assert ours < independent / 3


def test_correlated_days_are_seldom_sure_and_wrong():
    assert sure_and_wrong_on_correlated_days()[0] < 0.01


def test_counts_that_differ_between_users_are_noisier_than_poisson():
    counts = np.random.default_rng(5).negative_binomial(0.2, 0.2 / 3.2, 2000)
    frame = pl.DataFrame({"day": 1, "x": counts})
    found = bide.stop(frame, time="day", counts="x", good=3.3, bad=2.7, safe=3, horizon=365)
    assert found["noise"][0] == pytest.approx(counts.var() / counts.mean(), rel=0.05)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1, 3, 28]), st.sampled_from([2, 50]))
def test_totals_over_trials_say_what_the_totals_say(seed, days, visitors):
    totals = purchases(seed, days * 10).reshape(days, 10).sum(axis=1)
    frame = pl.DataFrame({"x": totals, "n": visitors})
    types = {"good": 30 / visitors, "bad": 20 / visitors, "safe": 25 / visitors}
    over = bide.stop(frame, value="x", trials="n", horizon=5000, **types).row(0, named=True)
    plain = last(totals, 30, 20)
    assert over["log_odds"] == pytest.approx(plain["log_odds"], rel=1e-6, abs=1e-9)
    assert over["decision"] == plain["decision"]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([-100, -3, -0.05, 0.7, 100]), st.sampled_from([1, -1]))
def test_a_fixed_cost_or_income_changes_nothing(seed, shift, sign):
    values = sign * purchases(seed)
    plain = last(values, sign * 3.6, sign * 2.4)
    shifted = last(values + shift, sign * 3.6 + shift, sign * 2.4 + shift)
    assert shifted["log_odds"] == pytest.approx(plain["log_odds"], rel=1e-6)
    assert shifted["cutoff"] == pytest.approx(plain["cutoff"], rel=0.01)


def test_few_good_arms_are_stopped_on_a_log_of_uneven_orders():
    values = skewed.spend(np.random.default_rng(6), 400, skewed.BUYING["good"], 1.0)
    arm, day, _ = np.nonzero(values)
    log = pl.DataFrame({"shop": arm, "day": day, "x": values[values > 0]})
    found = bide.stop(log, events="day", value="x", by="shop", good=180, bad=120, safe=150, horizon=180)
    assert (found["crossed_to"] == "stop").sum() < 0.08 * 400


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 5))
def test_a_few_small_orders_among_zeros_stop_the_arm(seed, orders):
    rng, values = np.random.default_rng(seed), np.zeros(28)
    values[rng.choice(28, orders, replace=False)] = rng.uniform(10, 25, orders)
    assert last(values, 90, 60, horizon=180)["decision"] == "stop"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([10, 30, 300]), st.sampled_from([0.02, 0.3, 1, 3]))
def test_the_mean_that_would_flip_the_verdict_lies_the_right_way(seed, rows, scale):
    found = last(scale * purchases(seed, rows))
    flip = found["mean_to_flip"]
    assert flip is None or (flip < found["mean"]) == (found["decision"] == "continue")


def test_zeros_show_no_noise():
    found = last(np.zeros(28))
    assert (found["noise"], found["mean_to_flip"]) == (None, None)


@pytest.mark.parametrize("safe", [1.8, 1.887])
def test_an_arm_that_is_never_stopped_is_worth_its_average_payoff(safe):
    """It may flip back, so its cut-off is 0. At the higher `safe`, that of some logs near it is not."""
    beliefs, horizon, hazard = np.zeros(8, BELIEF), 200.0, 0.02
    beliefs["noise"], beliefs["pace"], beliefs["log_odds"] = np.geomspace(0.3, 1.4, 8), 1, -2
    decider = TypeDecider(EVENTS, 3.0, 1.0, safe, horizon, hazard, tabled=True)
    decisions, figures = decider.appraise(beliefs, np.ones(8))
    never, chance = decisions.lower == 0, 0.5 + (special.expit(-2) - 0.5) / (1 + 2 * hazard * horizon)
    assert never.any()
    assert figures["worth"][never] == pytest.approx((1 + 2 * chance - safe) * horizon, abs=0.5)
    alone = TypeDecider(EVENTS, 3.0, 1.0, safe, horizon, hazard, tabled=False).appraise(beliefs, np.ones(8))
    assert figures["worth"] == pytest.approx(alone[1]["worth"], rel=0.1)


@given(st.integers(0, 1000), st.floats(0.02, 0.15), st.sampled_from([1, -1]))
def test_rare_sales_are_never_taken_for_a_running_total_that_starts_again(seed, chance, sign):
    rng = np.random.default_rng(seed)
    assert last(sign * (rng.random(300) < chance) * rng.lognormal(2, 1, 300))["rows"] == 300


def test_skewed_profits_are_seldom_sure_and_wrong():
    rng, good = np.random.default_rng(7), np.arange(2000) % 2 == 0
    orders = rng.poisson(np.where(good, 3.6, 2.4)[:, None, None], (2000, 30, 1))
    amounts = rng.lognormal(-0.72, 1.2, (2000, 30, orders.max())) * (np.arange(orders.max()) < orders)
    beliefs = skewed.daily_beliefs(amounts.sum(axis=2, keepdims=True) - 3, 0.6, -0.6)["log_odds"][:, [13, 29]]
    assert np.mean(special.expit(beliefs[good]) < 0.01) < 0.01


@pytest.mark.parametrize(("rate", "start", "days"), [(240, 0, 0.35), (240, 0, 0.5), (160, 0.375, 1.4)])
def test_the_hours_of_the_day_are_not_taken_for_a_type(rate, start, days):
    rng = np.random.default_rng(0)
    t = start + days * rng.random(round(50 * rate * days * 5 / 3))
    t = t[5 / 3 * rng.random(len(t)) < 1 - 2 / 3 * np.cos(2 * np.pi * (t - 1 / 8))]
    at = np.datetime64("2026-03-02", "ms") + (t * 86_400e3).astype("m8[ms]")
    log = pl.DataFrame({"shop": rng.integers(50, size=len(t)), "at": at})
    found = bide.stop(log, by="shop", events="at", good="240/d", bad="160/d", safe="200/d", horizon="180d")
    assert (found["belief"] if rate == 240 else 1 - found["belief"]).min() > 0.01
