import math
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import bide
from benchmarks.honesty import daily_values, simulated_tests

PNL = "stop pnl.csv --good 1 --bad -1 --safe 0 --horizon 50"
SHOP = "--good 12% --bad 8% --safe 10% --horizon 180d"
AB = "--lift 2% --horizon 1y"
LONG = f"--arm group --control A --successes orders --trials visitors {AB}"


def test_gaussian_payoffs_are_the_bandits(run, answers):
    pnl, (last,) = pd.read_csv("pnl.csv").pnl, answers(f"{PNL} --sigma 2 --prior 0.6 --review 3")
    bandit = bide.Bandit(bide.Brownian(1, 2), bide.Brownian(-1, 2), 0, 1 / 50, review=3)
    path = bandit.posterior(np.arange(1, 16), pnl.cumsum(), prior=0.6)
    assert (last["belief"], last["cutoff"]) == pytest.approx((path.belief[-1], bandit.cutoff), rel=1e-9)
    crossed = path.times[np.argmax(path.belief <= bandit.cutoff)]
    assert (last["decision"], last["crossed_at"], last["rows"]) == ("stop", crossed, 15)
    assert path.stop_time == 3 * np.ceil(crossed / 3)
    assert f"first said stop at row {crossed:.0f}" in run(f"{PNL} --sigma 2 --prior 0.6 --review 3").stdout


def test_unknown_noise_is_integrated_out(answers):
    pnl = pd.read_csv("pnl.csv").pnl
    squares = [((pnl - mean) ** 2).sum() + 4 for mean in (1, -1)]
    assert answers(PNL)[0]["log_odds"] == pytest.approx(7 * math.log(squares[1] / squares[0]))


def test_conversions_are_the_bandits(run, answers):
    pd.DataFrame({"day": pd.date_range("2026-01-01", periods=5), "n": 50, "k": [5, 6, 4, 7, 5]}).to_csv(
        "c.csv", index=False
    )
    (last,) = answers(f"stop c.csv --successes k --trials n {SHOP} --worth 30")
    bandit = bide.Bandit(bide.Bernoulli(0.12), bide.Bernoulli(0.08), 0.1, 1 / 180 / 50, review=50)
    assert last["belief"] == pytest.approx(
        special.expit(stats.binom.logpmf(27, 250, 0.12) - stats.binom.logpmf(27, 250, 0.08))
    )
    assert last["cutoff"] == pytest.approx(bandit.cutoff)
    assert last["worth"] == pytest.approx((bandit.value(last["belief"]) - 0.1) * 50 * 180 * 30, rel=1e-4)


def test_events_that_are_bad_and_a_type_that_changes(run, answers):
    years = np.r_[1850 + np.arange(120) / 3, 1890 + np.arange(31)]
    pd.DataFrame({"date": years}).to_csv("log.csv", index=False)
    line = "stop log.csv --events date --good 1/y --bad 3/y --safe 2/y --horizon 20y"
    (fixed,), (watched,) = answers(f"{line} --may-change 0"), answers(line)
    assert fixed["log_odds"] == pytest.approx(2 * 70 - 150 * math.log(3))
    assert (fixed["decision"], watched["decision"]) == ("stop", "continue")
    assert 1886 <= watched["changed_at"] <= 1894
    assert answers(f"{line} --may-change 0 --until 1950")[0]["decision"] == "continue"
    run(f"{line} --may-change 1%/y --out out.csv")
    assert 1892 <= pd.read_csv("out.csv").query("date > 1860 and belief > 0.5").date.min() <= 1897


def test_counts_with_exposure_and_orders_with_amounts(run, answers):
    Path("c.csv").write_text("hours,faults\n100,2\n50,1\n200,3\n")
    (last,) = answers(
        "stop c.csv --counts faults --exposure hours --good 0.01 --bad 0.03 --safe 0.02 --horizon 50"
    )
    assert last["log_odds"] == pytest.approx(0.02 * 350 - 6 * math.log(3))
    Path("o.csv").write_text("day,amount\n" + "".join(f"{day},20\n" for day in range(11)))
    (last,) = answers(
        "stop o.csv --events day --value amount --good 30/d --bad 15/d --safe 20/d --horizon 1y"
    )
    assert last["log_odds"] == pytest.approx(10 * math.log(2) - 10 * 0.75)


@pytest.mark.parametrize("days", [range(5), range(20), [*range(5), 300]])
def test_a_stream_that_dies_is_stopped(answers, days):
    pd.DataFrame({"day": days}).to_csv("log.csv", index=False)
    line = "stop log.csv --events day --good 1/d --bad 0.5/d --safe 0.7/d --horizon 1y --until 365"
    assert answers(line)[0]["belief"] < 0.001


@pytest.mark.parametrize("review", [0.02, 0.1])
def test_frequent_reviews_of_rare_events(answers, review):
    pd.DataFrame({"t": range(9)}).to_csv("log.csv", index=False)
    (last,) = answers(f"stop log.csv --events t --good 1 --bad 0.5 --safe 0.7 --horizon 50 --review {review}")
    exact = bide.Bandit(bide.Poisson(1), bide.Poisson(0.5), 0.7, 1 / 50, review)
    assert last["cutoff"] == pytest.approx(exact.cutoff, rel=1e-3)
    assert last["worth"] == pytest.approx((exact.value(last["belief"]) - 0.7) * 50, rel=1e-3)


def test_steady_losses_far_beyond_the_bad_type_are_not_noise(answers):
    Path("pnl.csv").write_text("pnl\n-100\n-101\n-99\n-100\n")
    assert answers(PNL)[0]["decision"] == "stop"


@pytest.mark.parametrize("rows", [4, 15])
def test_the_mean_to_flip_puts_the_belief_at_the_cutoff(answers, rows):
    pnl = pd.read_csv("pnl.csv").pnl[:rows]
    pnl.to_csv("pnl.csv", index=False)
    (pnl - pnl.mean() + answers(PNL)[0]["mean_to_flip"]).to_csv("pnl.csv", index=False)
    (last,) = answers(PNL)
    assert last["belief"] == pytest.approx(last["cutoff"], rel=1e-4)


def test_it_says_when_neither_type_fits(run):
    assert "neither type fits" in run("stop pnl.csv --good 9 --bad 5 --safe 7 --horizon 50").stderr


def test_a_test_against_a_control_is_the_three_action_rule(run, answers):
    pd.DataFrame({"old": np.zeros(7), "new": [0.9, 1.2, 0.1, 0.4, 2, 1, 0.7]}).to_csv("t.csv", index=False)
    (last,) = answers(
        f"stop t.csv --value old,new --absolute --lift 1 --tails normal --sigma {12.5**0.5} --horizon 180"
    )
    m, sd = 6.3 / 32, (25 / 32) ** 0.5
    assert (last["effect"], last["belief"]) == pytest.approx((m, stats.norm.cdf(m / sd)))
    assert (last["decision"], last["upper_edge"]) == ("continue", pytest.approx(1.0456, rel=2e-3))
    assert last["loss_if_stop"] == pytest.approx(2 * 180 * stats.norm(m, sd).expect(lb=0))
    assert last["loss_if_continue"] < last["loss_if_adopt"] < last["loss_if_stop"]


def test_every_layout_gives_the_same_verdict(run, answers, refusal):
    ab, (long,) = pd.read_csv("ab.csv"), answers(f"stop ab.csv {LONG}")
    wide = ab.pivot(index="day", columns="group")
    wide.set_axis([f"{a}_{b}" for a, b in wide], axis=1).to_csv("wide.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        for name, rows in ab.groupby("group"):
            rows.drop(columns="group").to_excel(book, sheet_name=name, index=False)
            rows.drop(columns="group").to_csv(f"{name}.csv", index=False)
    users = ab.loc[ab.index.repeat(ab.visitors)]
    users.assign(won=users.groupby(level=0).cumcount() < users.orders)[["day", "group", "won"]].to_csv(
        "users.csv", index=False
    )
    ab.assign(**ab.groupby("group")[["visitors", "orders"]].cumsum()).to_csv("sums.csv", index=False)
    for line, within in {
        f"wide.csv --successes orders_A,orders_B --trials visitors_A,visitors_B {AB}": 1e-12,
        f"book.xlsx --successes orders --trials visitors {AB}": 1e-12,
        f"B.csv A.csv --control A --successes orders --trials visitors {AB}": 1e-12,
        f"users.csv --arm group --successes won {AB}": 1e-12,
        f"users.csv --arm group --value won {AB}": 2e-3,
        f"sums.csv {LONG} --cumulative": 1e-2,
    }.items():
        (other,) = answers(f"stop {line}")
        assert other["belief"] == pytest.approx(long["belief"], abs=within), line
    assert "--cumulative" in refusal(f"stop sums.csv {LONG}")
    assert answers(f"stop ab.csv {LONG} --lower-is-better")[0]["belief"] == pytest.approx(1 - long["belief"])


def test_a_running_total_of_payoffs_is_not_read_as_fresh(run, answers, refusal):
    pnl = pd.DataFrame({"pnl": np.random.default_rng(0).normal(0, 2, 60)})
    pnl.to_csv("pnl.csv", index=False)
    (fresh,) = answers(PNL)
    pnl.cumsum().to_csv("pnl.csv", index=False)
    assert "--cumulative" in refusal(PNL)
    assert answers(f"{PNL} --cumulative")[0]["belief"] == pytest.approx(fresh["belief"])


def test_several_variants_and_a_split_that_is_off(run, answers):
    ab = pd.read_csv("ab.csv")
    third = ab[ab.group == "B"].assign(
        group="C", visitors=lambda x: x.visitors // 2, orders=lambda x: x.orders // 3
    )
    pd.concat([ab, third]).to_csv("abc.csv", index=False)
    b, c = answers(f"stop abc.csv {LONG}")
    (alone,) = answers(f"stop ab.csv {LONG}")
    stakes = {name: pytest.approx(1.25 * x, rel=0.01) for name, x in alone.items() if name.startswith("loss")}
    assert b == alone | stakes | {"best": b["best"]}  # a winner would get C's traffic too
    assert (c["group"], c["decision"]) == ("C", "stop")
    assert "33.22% of the traffic" in c["warning"]


@pytest.mark.parametrize("rows", ["A,0,0\nB,0,0\nA,1,0\nB,1,0", "A,1,0\nB,1,1", "A,1,1\nB,1,1"])
def test_an_empty_arm_leaves_about_the_prior(answers, rows):
    Path("e.csv").write_text(f"group,visitors,orders\n{rows}\n")
    (last,) = answers("stop e.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1000")
    assert (last["decision"], last["belief"]) == ("continue", pytest.approx(0.5, abs=0.02))


@pytest.mark.parametrize("days", [1, 2, 3, 20])
def test_a_broken_variant_is_stopped_however_small_the_lift(answers, days):
    a, b = np.random.default_rng(0).binomial(10_000, [[0.1], [0.05]], (2, days))
    pd.DataFrame({"n": 10_000, "a": a, "b": b}).to_csv("t.csv", index=False)
    line = "stop t.csv --successes a,b --trials n --lift 2% --horizon 365"
    (fat,), (last,) = answers(line), answers(f"{line} --tails normal")
    assert fat["decision"] == last["decision"]
    assert fat["low"] < -0.5 < fat["high"]
    assert last["decision"] == "stop"
    assert "larger --lift" in last["warning"]


def test_an_effect_that_changes_is_followed(answers):
    pd.DataFrame({"n": 5000, "a": 500, "b": np.r_[np.full(60, 530), np.full(30, 470)]}).to_csv(
        "t.csv", index=False
    )
    line = "stop t.csv --successes a,b --trials n --lift 5% --horizon 200"
    steady, changing = (answers(f"{line} {more}")[0] for more in ("--may-change 0", "--may-change 2%"))
    assert (steady["decision"], changing["decision"]) == ("adopt", "stop")
    assert steady["effect"] > 0 > changing["effect"]


@pytest.mark.parametrize("days", [3, 28])
def test_a_a_tests_are_seldom_sure(days):
    frame, _ = simulated_tests(2000, days, effect_sd=0, overdispersion=0.05)
    beliefs = bide.stop(
        frame, by="test", successes=["a", "b"], trials="n", lift="10%", horizon=365, cumulative=False
    )["belief"]
    assert ((beliefs - 0.5).abs() > 0.49).mean() <= 0.04


def overstatements(frame, effects, **columns):
    """By tenth of the stated chance, how far it is above the share that came true."""
    beliefs = bide.stop(frame, by="test", tails="normal", horizon=365, **columns)["belief"].to_numpy()
    sure, right = np.maximum(beliefs, 1 - beliefs), (beliefs > 0.5) == (effects > 0)
    return np.array(
        [(sure - right)[(sure >= low) & (sure < low + 0.1)].mean() for low in np.arange(5, 10) / 10]
    )


def test_beliefs_are_calibrated_when_some_tests_drift():
    """Two weeks cannot show which tests have correlated days, so calibration is over a mix of them."""
    parts = [daily_values(n, 14, 0.03, rho, seed) for seed, (n, rho) in enumerate([(16_000, 0), (4000, 0.6)])]
    frame = pl.concat([parts[0][0], parts[1][0].with_columns(pl.col("test") + 16_000)])
    effects = np.concatenate([effects for _, effects in parts])
    assert abs(overstatements(frame, effects, value=["a", "b"], cumulative=False, lift="3%")).max() < 0.03


def test_beliefs_are_calibrated():
    frame, effects = simulated_tests(60_000, 14, effect_sd=0.03, overdispersion=0.05)
    assert abs(overstatements(frame, effects, successes=["a", "b"], trials="n", lift="3%")).max() < 0.03


def test_an_effect_that_changes_size_is_not_noise():
    a, b = np.random.default_rng(0).binomial(40_000, [np.full(28, 0.1), np.repeat([0.1, 0.08], [7, 21])])
    frame = pl.DataFrame({"n": 40_000, "a": a, "b": b})
    assert bide.stop(frame, successes=["a", "b"], trials="n", lift="2%", horizon=365)["decision"][0] == "stop"


def test_streaming_is_the_batch(run):
    wide = pd.read_csv("ab.csv").pivot(index="day", columns="group")
    frame = pd.DataFrame(np.c_[wide.orders, wide.visitors], columns=["a", "b", "m", "n"])
    rows = bide.stop(frame, successes=["a", "b"], trials=["m", "n"], lift="2%", horizon=365, summary=False)
    stopper = bide.Stopper(lift="2%", horizon=365)
    steps = [stopper.update(successes=row[:2], trials=row[2:]) for row in frame.to_numpy()]
    assert [(step.decision, step.belief) for step in steps] == list(
        zip(rows.decision, rows.belief, strict=True)
    )


def test_a_stream_of_running_totals_is_noticed():
    stopper = bide.Stopper(good=0.12, bad=0.08, safe=0.1, horizon=100)
    assert stopper.update(successes=0, trials=0).belief == 0.5
    with pytest.raises(bide.DataError, match="running totals"):
        [stopper.update(successes=k, trials=10 * k) for k in range(1, 9)]


def test_plans_are_the_models(answers):
    (ab,) = answers("plan --lift 1 --tails normal --absolute --sigma 2.5 --horizon 180")
    assert (ab["worth"], ab["upper_edge"]) == pytest.approx((0.29540 * 180, 1.2589), rel=1e-4)
    assert 0.1 < ab["adopts_harm"] < 0.2
    two = bide.plan(good=0.6, bad=0.4, safe=0.5, trials=1, horizon=-1 / math.log(0.95))
    assert (two.cutoff, two.drops_good, two.time_to_drop_bad) == pytest.approx((0.271367147, 8 / 27, 15))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stop pnl.csv --good 1 --bad -1 --safe 2 --horizon 5", "stopping always wins"),
        ("stop pnl.csv --good 1 --bad -1 --safe 0", "--horizon"),
        ("stop pnl.csv --good 1 --horizon 5", "--safe"),
        ("stop pnl.csv --lift 1% --horizon 5", "needs arms"),
        (f"{PNL} --prior 2", "--prior"),
        (
            "stop shop.csv --successes orders --trials visitors --good 12 --bad 8 --safe 10 --horizon 5",
            "such as 12%",
        ),
        (f"stop ab.csv {LONG.replace('control A', 'control Z')}", 'control "Z"'),
        (f"stop ab.csv {LONG} --by group", "Leave it out of --by"),
        ("plan --lift 2% --trials 100 --horizon 50", "--baseline"),
    ],
)
def test_bad_requests_are_named(refusal, line, message):
    assert message in refusal(line)
