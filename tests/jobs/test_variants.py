"""Several variants are one decision. All data are simulated."""

import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import bide
from bide.stopping.experiment.control.variants import Contest
from bide.stopping.experiment.priors.prior import NormalPrior
from bide.stopping.experiment.priors.student import StudentPrior

ASKED = {"time": "day", "arm": "arm", "control": "A", "successes": "orders", "trials": "visitors"}
ASKED |= {"lift": "3%", "horizon": 200}


def simulated(lifts, days=20, seed=0, visitors=20_000):
    rng = np.random.default_rng(seed)
    rows = [
        (day, arm, visitors, int(rng.binomial(visitors, 0.1 * (1 + lift))))
        for day in range(days)
        for arm, lift in zip("ABCDE", (0, *lifts), strict=False)
    ]
    return pl.DataFrame(rows, ["day", "arm", "visitors", "orders"], orient="row")


@pytest.mark.parametrize("tails", [np.inf, 3.0, 1.0])
@pytest.mark.parametrize(
    ("observed", "own", "shared"),
    [
        ([1.0, 1.5, -0.5], [1.0, 1.0, 1.0], 1.0),
        ([2.0, 2.2], [0.1, 0.1], 2.0),
        ([0.3, 3.0, 0.1, 0.0], [0.05, 4.0, 0.05, 0.5], 0.05),
        ([20.0, 12.0, 5.0], [50.0, 50.0, 50.0], 50.0),
    ],
)
def test_the_chance_of_being_best_is_that_of_plain_monte_carlo(tails, observed, own, shared):
    law = stats.norm() if tails == np.inf else stats.t(tails)
    gains = law.rvs((400_000, len(own)), random_state=1) / law.ppf(stats.norm.cdf(1))
    weights = stats.multivariate_normal(observed, np.diag(own) + shared).pdf(gains)
    winner = np.c_[np.zeros(len(gains)), gains].argmax(axis=1)
    expected = np.bincount(winner, weights)[1:] / weights.sum()

    prior = NormalPrior(1.0) if tails == np.inf else StudentPrior(1.0, tails)
    variance = np.add(own, shared)
    standing = {"observed": np.array(observed), "variance": variance, "shared": shared / variance}
    standing |= {"reviews": np.ones(len(own)), "began": np.zeros(len(own)), "ended": np.ones(len(own))}
    contest = Contest.of(standing, np.zeros(len(own), int), prior)
    error = np.sqrt((weights**2).sum()) / weights.sum() / 2
    assert contest.best(prior) == pytest.approx(expected, abs=0.003 + 3 * error)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([-0.05, 0, 0.05, 0.06, 0.3]), min_size=2, max_size=4), st.integers(0, 99))
def test_at_most_one_is_adopted_whatever_the_order_and_the_names(lifts, seed):
    frame = simulated(lifts, seed=seed).sample(fraction=0.9, shuffle=True, seed=seed)
    summary, rows = bide.stop(frame, **ASKED), bide.stop(frame, **ASKED, summary=False)
    for column in ("decision", "crossed_to", "if_now"):
        assert (summary[column] == "adopt").sum() <= 1
    if "adopt" in summary["decision"]:
        assert "continue" not in summary["decision"]
    assert rows.filter(decision="adopt").group_by("day").agg(pl.col("arm").n_unique())["arm"].le(1).all()
    assert 0 <= summary["best"].sum() <= 1 + 1e-9

    renamed = frame.with_columns(pl.col("arm").replace({"B": "Z", "C": "Y", "D": "X", "E": "W"})).reverse()
    again = bide.stop(renamed, **ASKED).reverse()
    assert_frame_equal(summary.drop("arm"), again.drop("arm"))


def test_a_variant_that_would_pass_alone_is_stopped_for_a_better_one():
    frame = simulated([0.08, 0.2, -0.05])
    assert bide.stop(frame.filter(pl.col("arm") < "C"), **ASKED)["decision"][0] == "adopt"
    summary = bide.stop(frame, **ASKED)
    assert summary["decision"].to_list() == ["stop", "adopt", "stop"]
    assert summary["best"][1] > 0.99
    lowest = bide.stop(frame, **ASKED, lower_is_better=True)
    assert lowest["decision"].to_list() == ["stop", "stop", "adopt"]


def test_twins_continue_until_waiting_costs_more_than_it_tells():
    frame = simulated([0.1], days=120)
    twin = frame.filter(arm="B").with_columns(arm=pl.lit("C"), orders=pl.col("orders") + 1)
    frame = pl.concat([frame, twin])
    assert bide.stop(frame.filter(pl.col("day") < 4), **ASKED)["decision"].to_list() == ["continue"] * 2
    assert bide.stop(frame, **ASKED)["decision"].to_list() == ["stop", "adopt"]
    due = bide.stop(frame.filter(pl.col("day") < 4), **ASKED, deadline=4)
    assert due["decision"].to_list() == ["stop", "adopt"]


def test_a_leader_that_breaks_a_guard_stops_no_rival():
    frame = simulated([0.08, 0.2])
    refunds = np.random.default_rng(1).poisson(np.where(frame["arm"] == "C", 3000, 2000))
    summary = bide.stop(frame.with_columns(refunds=refunds), **ASKED, guard="refunds:+10%")
    assert summary["decision"].to_list() == ["adopt", "stop"]


def test_blocks_never_part_an_experiment(monkeypatch):
    frame = pl.concat(simulated([0.1, 0.12, 0.11], seed=k).with_columns(test=k) for k in range(5))
    whole = bide.stop(frame, **ASKED, by="test")
    monkeypatch.setattr("bide.engine.run.BLOCK_ROWS", 80)
    assert_frame_equal(bide.stop(frame, **ASKED, by="test"), whole)


def test_a_variant_that_is_absent_tonight_still_counts(tmp_path):
    frame = simulated([0.08, 0.2]).filter(
        (pl.col("day") < 15) | (pl.col("arm") == "B") | (pl.col("day") > 17)
    )
    frame = frame.filter((pl.col("day") < 15) | (pl.col("arm") != "C"))
    asked = ASKED | {"state": tmp_path / "state.json"}
    bide.stop(frame.filter(pl.col("day") < 15), **asked)
    assert (
        "adopt"
        not in bide.stop(frame.filter(pl.col("day").is_between(15, 17)), **asked, summary=False)["decision"]
    )
    resumed = bide.stop(frame.filter(pl.col("day") > 17), **asked)
    assert_frame_equal(resumed, bide.stop(frame, **ASKED))
    assert resumed["decision"].to_list() == ["stop", "adopt"]


def test_a_ship_cost_is_spread_over_every_arms_traffic():
    rng = np.random.default_rng(0)
    rows = [(day, arm, 1000, rng.binomial(1000, 0.1)) for day in range(20) for arm in "ABCDE"]
    frame = pl.DataFrame(rows, ["day", "arm", "n", "won"], orient="row")
    options = {"arm": "arm", "control": "A", "successes": "won", "trials": "n", "lift": 0.01, "horizon": 100}
    found = bide.stop(frame, absolute=True, ship_cost=500, **options)
    assert found["break_even"].to_list() == pytest.approx([500 / (5000 * 100)] * 4)


@pytest.mark.parametrize("start", [0, 10, 20, 25])
def test_variants_share_only_the_luck_of_the_days_that_they_share(start, tmp_path):
    """B runs on the first 20 days, and C on 20 days from `start`."""
    days = {"A": range(45), "B": range(20), "C": range(start, start + 20)}
    rows = [(day, arm, 10 + {"A": 0, "B": 0.5, "C": 0.8}[arm]) for arm in days for day in days[arm]]
    frame = pl.DataFrame(rows, ["day", "arm", "x"], orient="row")
    asked = {"time": "day", "arm": "arm", "control": "A", "value": "x", "sigma": 1, "horizon": 200}
    asked |= {"lift": 100, "absolute": True, "tails": "normal"}
    covariance = max(20 - start, 0) / 400
    gains = stats.multivariate_normal([0.5, 0.8], [[0.1, covariance], [covariance, 0.1]]).rvs(400_000, 1)
    expected = np.bincount(np.c_[np.zeros(len(gains)), gains].argmax(axis=1))[1:] / len(gains)
    whole = bide.stop(frame, **asked)
    assert whole["best"].to_numpy() == pytest.approx(expected, abs=0.005)
    for part in (frame.filter(pl.col("day") < 30), frame.filter(pl.col("day") >= 30)):
        nightly = bide.stop(part, state=tmp_path / "s.json", **asked)
    assert nightly["best"].to_numpy() == pytest.approx(whole["best"].to_numpy())


@pytest.mark.parametrize(("lift", "days"), [(-0.5, 1), (0.0, 1), (0.03, 3)])
def test_a_variant_that_was_withdrawn_behind_the_leader_holds_nothing_up(lift, days, tmp_path):
    frame = simulated([0.08, lift], days=40).filter((pl.col("arm") != "C") | (pl.col("day") < days))
    whole = bide.stop(frame, **ASKED)
    assert whole["decision", "ended_at"].rows() == [("adopt", None), ("stop", days - 1)]
    for part in frame.partition_by("day"):
        with warnings.catch_warnings(action="ignore"):
            nightly = bide.stop(part, state=tmp_path / "s.json", **ASKED)
    assert_frame_equal(nightly, whole)


def test_variants_are_priced_at_one_baseline_whenever_they_ran():
    """The baseline doubles between B's run and C's. Each adds a tenth to it."""
    rows = [(day, "A", 10**6, 40_000 * (1 + day // 15)) for day in range(30)]
    rows += [(day, "BC"[day // 15], 10**6, 44_000 * (1 + day // 15)) for day in range(30)]
    found = bide.stop(pl.DataFrame(rows, ["day", "arm", "visitors", "orders"], orient="row"), **ASKED)
    assert found["loss_if_stop"][0] == pytest.approx(found["loss_if_stop"][1], rel=0.01)


@pytest.mark.parametrize("options", [{"cumulative": True}, {"matures": 3, "review": 7, "deadline": 14}])
@pytest.mark.parametrize("last_day", [10, 13])
def test_a_variant_that_joins_late_is_judged_alike_night_by_night(tmp_path, options, last_day):
    frame = simulated([0.0, 0.02], last_day + 1).filter((pl.col("arm") != "C") | (pl.col("day") >= 10))
    if "cumulative" in options:
        frame = frame.with_columns(pl.col("visitors", "orders").cum_sum().over("arm"))
    for night in frame.partition_by("day")[1:]:
        rows = frame.filter(pl.col("day") <= 1) if night["day"][0] == 1 else night
        nightly = bide.stop(rows, state=tmp_path / "state.json", **ASKED | options)
    figures = ["decision", "belief", "effect", "treatment_size"]
    assert_frame_equal(nightly[figures], bide.stop(frame, **ASKED | options)[figures])
