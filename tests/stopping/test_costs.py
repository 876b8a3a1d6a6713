"""Costs and deadlines, against reference values and plain brute force. All data are simulated."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bide
from bide.stopping.experiment.priors.costly import BestRule, Charges, median_wait
from bide.stopping.experiment.priors.design import FatTailedTest
from bide.stopping.experiment.priors.prior import Estimate, NormalPrior
from bide.stopping.experiment.priors.student import StudentPrior

SHOP = {"successes": ["old", "new"], "trials": "visitors", "time": "day", "lift": "2%", "horizon": 365}
ROWS = SHOP | {"summary": False}
WIDTHS = [1.2117, 0.9971, 0.6553]


def shop(days, old=1000, new=1010):
    return pl.DataFrame({"day": range(days), "visitors": 10_000, "old": old, "new": new})


def prior_of(tails, lift):
    return NormalPrior(lift) if tails is None else StudentPrior(lift, tails)


def brute_force(tails, lift, horizon, w, c, k, end):
    """On a grid of the sum of the readings, whose noise is 1: each n's means and value of going on."""
    effects = np.sinh(np.linspace(-7, 7, 1401)) / 20
    law = stats.norm(0, lift) if tails is None else stats.t(tails, 0, lift / stats.t.ppf(0.841345, tails))
    prior, sums = law.pdf(effects) * np.gradient(effects), np.arange(-25, 25, 0.05)
    delta, found, value = math.exp(-1 / horizon), {}, None
    for n in range(end, 0, -1):
        fit = np.outer(sums, effects) - n * effects**2 / 2
        posterior = prior * np.exp(fit - fit.max(axis=1, keepdims=True))
        posterior /= posterior.sum(axis=1, keepdims=True)
        m, going = posterior @ effects, np.full(len(sums), -np.inf)
        if value is not None:
            moves = np.arange(-240, 241) * 0.05
            chances = posterior @ stats.norm.pdf(moves - effects[:, None]) * 0.05
            landed = np.clip(np.arange(len(sums))[:, None] + np.arange(-240, 241), 0, len(sums) - 1)
            going = (1 - delta) * (w * (m - c) - k) + delta * (chances * value[landed]).sum(axis=1)
        value = np.maximum(going, np.maximum(m - c, 0))
        found[n] = sums / n, m, going
    return found


def test_the_reference_values():
    test = bide.ABTest(1, 25, 180, ship_cost=0.1, run_cost=0.05)
    assert test.value == pytest.approx(0.23773, rel=1e-3)
    for lower, upper in (np.transpose([test.outlook(n)[:2] for n in (0, 7, 28)]), test.edges([0, 7, 28])):
        assert upper - 0.1 == pytest.approx(WIDTHS, rel=1e-3)
        assert 0.1 - lower == pytest.approx(WIDTHS, rel=1e-3)


def test_a_plan_meets_the_reference_in_money():
    asked = {"lift": 1, "tails": "normal", "absolute": True, "sigma": 25, "trials": 100, "horizon": 180}
    plan = bide.plan(**asked, worth=2, ship_cost=0.1 * 36_000, run_cost=0.05 * 200)
    assert (plan.worth, plan.upper_edge) == pytest.approx((0.23773 * 36_000, 1.3117), rel=1e-3)
    assert bide.plan(**asked, run_cost=1e4).decision == "skip"
    assert bide.plan(**asked | {"tails": 3}, run_cost=1e4).decision == "skip"


def test_the_blended_rule_meets_the_reference():
    n = np.array([7.0, 28.0])
    costs = Charges(np.full(2, 0.1), np.full(2, 0.05), np.full(2, np.inf))
    _, upper = BestRule(NormalPrior(1.0), 1 / 180, 0.5).edges(Estimate(0 * n, 25 / n, n), costs)
    assert upper - 0.1 == pytest.approx(WIDTHS[1:], rel=3e-3)


@pytest.mark.parametrize(("tails", "c", "k"), [(None, 0.2, 0.1), (1.5, 0.2, 0.1), (3, 0.6, 0), (1.5, 0, 0.3)])
def test_a_deadline_against_brute_force(tails, c, k):
    exact, policy = brute_force(tails, 0.45, 40, 0.4, c, k, 10), BestRule(prior_of(tails, 0.45), 1 / 40, 0.4)
    for n in (2, 5, 9):
        x, m, going = exact[n]
        gap = going - np.maximum(m - c, 0)
        i, j = np.flatnonzero(gap > 0)[[0, -1]]
        edges = np.interp(0, gap[[i - 1, i]], m[[i - 1, i]]), np.interp(0, gap[[j + 1, j]], m[[j + 1, j]])
        middle = gap.argmax()
        now = Estimate(x[[middle]], np.array([1 / n]), np.array([float(n)]))
        costs = Charges(np.array([c]), np.array([k]), np.array([10.0 - n]))
        assert policy.edges(now, costs).ravel() == pytest.approx(edges, abs=0.02 * (edges[1] - edges[0]))
        assert policy.value(now, costs)[0] == pytest.approx(going[middle], rel=0.02)
        if tails is None:
            test = bide.ABTest(0.45, 1, 40, 0.4, c, k, deadline=10)
            assert test.outlook(n, m[middle])[:3] == pytest.approx(
                (*edges, going[middle]), rel=3e-3, abs=3e-4
            )


def test_a_fat_tailed_plan_tends_to_the_normal_one():
    terms = (25, 180, 0.5, 0.1, 0.05, 30)
    fat, normal = FatTailedTest(StudentPrior(1.0, 200), *terms), bide.ABTest(1, *terms)
    assert fat.value == pytest.approx(normal.value, rel=0.03)
    assert fat.record().reviews == pytest.approx(normal.record().reviews, rel=0.05)


@pytest.mark.parametrize(("tails", "run"), [(None, 0.0), (1.5, 0.0), (1.5, 0.02)])
def test_half_of_tests_end_within_the_time_given(tails, run):
    rng, policy, count = np.random.default_rng(1), BestRule(prior_of(tails, 0.1), 1 / 300, 0.5), 1500
    scale = 0.1 / stats.t.ppf(0.841345, tails or 1e9)
    effects = scale * rng.standard_t(tails or 1e9, count)
    n = np.arange(5.0, 400)
    x = effects[:, None] + rng.normal(size=(count, 399)).cumsum(axis=1)[:, 4:] / n

    def costs(size):
        return Charges(np.full(size, run), np.full(size, run), np.full(size, np.inf))

    lower, upper = policy.observed_edges(Estimate(0 * n, 1 / n, n), costs(len(n)))
    ended = (x <= lower) | (x >= upper)
    going = ~ended[:, 0]
    now = Estimate(x[going, 0], np.full(going.sum(), 0.2), np.full(going.sum(), 5.0))
    within = np.arange(len(n)) <= median_wait(policy, now, costs(going.sum()))[:, None]
    assert (ended[going] & within).any(axis=1).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*one period")
@pytest.mark.parametrize("deadline", [1, 4])
def test_a_deadline_forces_the_verdict_that_today_would_get(deadline):
    for cost, verdict in ((0, "adopt"), (1e5, "stop")):
        free = bide.stop(shop(deadline), **SHOP, ship_cost=cost, summary=True).row(0, named=True)
        due = bide.stop(shop(deadline), **SHOP, ship_cost=cost, deadline=deadline)
        assert due["warning"][0] is None
        assert free["if_now"] == due["decision"][-1] == verdict
    rows = bide.stop(shop(6), **ROWS, deadline=deadline)
    assert rows["decision"].to_list() == ["continue"] * (deadline - 1) + ["adopt"] * (7 - deadline)


def test_losses_are_in_money_and_include_the_costs():
    asked = SHOP | {"worth": 3, "ship_cost": 9000, "run_cost": 5, "summary": True}
    row = bide.stop(shop(5), **asked).row(0, named=True)
    stake = 2010 * 365 * 3
    assert row["decision"] == "continue"
    assert row["break_even"] == pytest.approx(9000 / stake, rel=0.01)
    gain = row["effect"] / (1 + row["effect"] / 2)  # over the arms' average
    assert row["loss_if_stop"] - row["loss_if_adopt"] == pytest.approx(gain * stake - 9000, rel=0.03)
    assert row["worth_waiting"] == pytest.approx(row[f"loss_if_{row['if_now']}"] - row["loss_if_continue"])


def test_a_stopper_agrees_with_stop_and_state_lets_costs_change(tmp_path):
    costs = {"ship_cost": 2000, "run_cost": 20, "deadline": 5}
    stopper = bide.Stopper(lift="2%", horizon=365, **costs)
    steps = [stopper.update(successes=(1000, 1010), trials=10_000) for _ in range(6)]
    rows = bide.stop(shop(6), **ROWS, **costs)
    assert [step.decision for step in steps] == rows["decision"].to_list()
    assert [step.upper_edge for step in steps] == pytest.approx(rows["upper_edge"].to_list())
    bide.stop(shop(3), **SHOP, state=tmp_path / "s.json")
    resumed = bide.stop(shop(6)[3:], **ROWS, **costs, state=tmp_path / "s.json")
    assert resumed["decision"].to_list() == rows["decision"].to_list()[3:]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([0.5, 1.5, 30, "normal"]), st.integers(-6, 14), st.integers(-6, 12))
def test_any_costs_leave_break_even_between_the_edges(tails, ship, run):
    asked = SHOP | {"tails": tails, "ship_cost": 10.0**ship, "run_cost": 10.0**run, "absolute": True}
    row = bide.stop(shop(3), **asked, summary=True).row(0, named=True)
    slack = 1e-6 * (1 + row["break_even"])
    assert row["lower_edge"] - slack <= row["break_even"] <= row["upper_edge"] + slack
    assert row["worth_waiting"] >= 0


def test_costs_that_make_no_sense_are_refused():
    with pytest.raises(bide.ModelError, match="lift alone"):
        bide.Stopper(good=2, bad=0, safe=1, horizon=50, run_cost=1)
    for name in ("ship_cost", "run_cost", "deadline"):
        with pytest.raises(bide.ModelError, match=name):
            bide.Stopper(lift=0.1, horizon=50, **{name: -1})


def test_an_open_guard_keeps_the_control_today_and_at_the_deadline():
    table = pl.DataFrame({"day": [0, 0, 1, 1], "arm": list("ABAB"), "orders": [1000, 1300] * 2})
    table = table.with_columns(visitors=10_000, refunds=pl.Series([100, 130, 104, 122]))
    asked = SHOP | {"successes": "orders", "arm": "arm", "control": "A", "guard": "refunds:+1%"}
    assert bide.stop(table, **asked).select("decision", "if_now").row(0) == ("continue", "stop")
    assert bide.stop(table, **asked, deadline=2)["decision"][0] == "stop"


@pytest.mark.parametrize("tails", ["normal", 1.5])
def test_a_plan_ends_by_a_deadline_that_falls_between_reviews(tails):
    traffic = {"lift": "3%", "baseline": "10%", "trials": 400, "horizon": "1y", "tails": tails}
    found = bide.plan(review="4w", deadline="6w", **traffic)
    assert 28 <= found.expected_length <= 42
    assert 28 <= found.median_length <= 42
