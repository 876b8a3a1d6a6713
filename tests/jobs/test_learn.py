import json
import math

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bide
from bide.cli import main
from bide.jobs.learn.job import mean_and_error
from bide.stopping.experiment.priors.fitting import fit_prior, log_likelihood

COLUMNS = {
    "by": "test",
    "time": "day",
    "arm": "arm",
    "control": "A",
    "successes": "orders",
    "trials": "visitors",
}
WITHIN = math.erf(1 / math.sqrt(2))


def law(lift, tails):
    if math.isinf(tails):
        return stats.norm(scale=lift)
    return stats.t(tails, scale=lift / stats.t(tails).ppf((1 + WITHIN) / 2))


def past(effects, days=12, visitors=20_000, seed=0):
    test, day, arm = (x.ravel() for x in np.indices((len(effects), days, 2)))
    rate = 0.1 * (1 + (arm - 0.5) * np.asarray(effects)[test])
    orders = np.random.default_rng(seed).binomial(visitors, rate)
    columns = {"test": test, "day": day, "arm": np.array(["A", "B"])[arm], "orders": orders}
    return pl.DataFrame(columns).with_columns(visitors=pl.lit(visitors))


EFFECTS = np.random.default_rng(1).normal(0, 0.03, 40)


@pytest.mark.parametrize("tails", [0.5, 1.5, 6])
@pytest.mark.parametrize("x", [0.0, 1.5, -40.0])
def test_the_likelihood_is_the_prior_blurred_by_the_noise(tails, x):
    prior = law(2.0, tails)
    plain = integrate.quad(lambda e: prior.pdf(e) * stats.norm.pdf(x, e, 0.7), x - 8, x + 8)[0]
    assert log_likelihood(np.array([x]), np.array([0.49]), 2.0, tails) == pytest.approx(
        math.log(plain), abs=1e-3
    )


@pytest.mark.parametrize(("tails", "near"), [(1.5, (1.25, 2)), (3, (2.5, 4)), (math.inf, (10, math.inf))])
def test_a_known_prior_is_recovered(tails, near):
    rng = np.random.default_rng(0)
    error = rng.uniform(0.003, 0.03, 2000)
    fit = fit_prior(law(0.02, tails).rvs(2000, random_state=rng) + rng.normal(0, error), error**2)
    assert fit.lift == pytest.approx(0.02, rel=0.1)
    assert fit.lift_low < fit.lift < fit.lift_high < 1.25 * fit.lift_low
    assert near[0] <= fit.tails <= near[1]


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.floats(1e-6, 1e6), st.sampled_from([-1, 1]))
def test_the_fit_knows_no_unit_and_no_direction(scale, sign):
    variance = np.full(40, 1e-4)
    plain, scaled = fit_prior(EFFECTS, variance), fit_prior(sign * scale * EFFECTS, scale**2 * variance)
    assert scaled.lift == pytest.approx(scale * plain.lift, rel=0.01)
    assert scaled.tails == plain.tails


def test_noise_is_taken_out_of_a_table_of_tests():
    effects = np.random.default_rng(2).normal(0, 0.012, 600)  # as large as each test's noise
    fit = bide.learn(past(effects, visitors=10_000), **COLUMNS).row(0, named=True)
    assert fit["lift"] == pytest.approx(0.012, rel=0.15)
    assert fit["tests"] == fit["replayed"] == 600


@pytest.mark.parametrize("sign", [1, -1])
def test_the_replay_is_plain_arithmetic(sign):
    frame, stakes = (
        past(EFFECTS),
        {"horizon": 100, "worth": 3, "ship_cost": 900, "run_cost": 20, "lower_is_better": sign < 0},
    )
    tests = bide.learn(frame, **COLUMNS, **stakes, summary=False)
    rules = {rule["rule"]: rule for rule in bide.learn(frame, **COLUMNS, **stakes)["rules"][0]}
    orders = frame["orders"].to_numpy().reshape(40, 12, 2)
    first, second = orders[:, :6].sum(axis=1), orders[:, 6:].sum(axis=1)
    daily = 3 * first.sum(axis=1) / 6 * sign * (second[:, 1] - second[:, 0]) / second.mean(axis=1)
    for rule, total in rules.items():
        left = np.exp(-tests[f"{rule}_time"].to_numpy() / 100)
        earned = (1 - left) * 100 * (daily / 2 - 20) + left * tests[f"{rule}_shipped"].to_numpy() * (
            100 * daily - 900
        )
        assert tests[f"{rule}_earned"].to_numpy() == pytest.approx(earned)
        assert total["earned"] == pytest.approx(earned.mean())
        ahead = earned - tests["bide_earned"].to_numpy()
        assert total["against_bide_error"] == pytest.approx(stats.sem(ahead), abs=1e-6)
    z = sign * (first[:, 1] - first[:, 0]) / np.sqrt(0.9 * first.sum(axis=1))
    shipped = tests["significant_shipped"].to_numpy()
    assert tests["positive_shipped"].to_list() == list(z > 0)
    assert shipped[z > 3.5].all()
    assert not shipped[z < 1.9].any()
    assert shipped.any()
    assert set(tests["significant_time"]) == {6}
    assert tests["peeking_time"].min() < 6


def test_no_rule_sees_what_it_is_scored_on():
    frame = past(EFFECTS)
    other = pl.concat(
        [frame.filter(pl.col("day") < 6), past(0.8 * EFFECTS, seed=5).filter(pl.col("day") >= 6)]
    )
    one, two = (bide.learn(x, **COLUMNS, summary=False) for x in (frame, other))
    choices = pl.col("^.*_(shipped|time)$")
    assert one.select(choices).equals(two.select(choices))
    assert (one["later"] != two["later"]).all()


def test_running_totals_replay_as_fresh_rows_do():
    frame = past(EFFECTS)
    totals = frame.with_columns(pl.col("orders", "visitors").cum_sum().over("test", "arm"))
    fresh = bide.learn(frame, **COLUMNS, summary=False)
    running = bide.learn(totals, **COLUMNS, cumulative=True, summary=False)
    assert running["bide_earned"].to_list() == pytest.approx(fresh["bide_earned"].to_list())


def test_variants_with_one_control_count_as_one_draw():
    x = np.array([1.0, 4.0, 2.0, 9.0])
    assert mean_and_error(x.repeat(3), np.arange(4).repeat(3)) == pytest.approx((4, stats.sem(x)))


def test_too_little_is_refused_or_doubted():
    with pytest.raises(bide.DataError, match="at least 5 tests"):
        bide.learn(past(EFFECTS[:4]), **COLUMNS)
    with pytest.raises(bide.DataError, match="cannot be told from zero"):
        bide.learn(past(np.zeros(40)), **COLUMNS)
    with pytest.warns(UserWarning, match="8 tests are few"):
        bide.learn(past(EFFECTS[:8]), **COLUMNS)


def run(frame, tmp_path, *more, **columns):
    frame.write_csv(tmp_path / "past.csv")
    flags = [f"--{name}={value}" for name, value in (COLUMNS | columns).items() if value]
    result = CliRunner().invoke(main, ["learn", str(tmp_path / "past.csv"), *flags, *more])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_undated_tests_are_fitted_but_not_replayed(tmp_path):
    frame = past(EFFECTS, days=1, visitors=200_000).drop("day")
    text = run(frame, tmp_path, f"--report={tmp_path / 'r.html'}", time=None)
    assert text.startswith("Use --lift ")
    assert "not replayed" in text
    assert json.loads(run(frame, tmp_path, "--json", time=None))["rules"] == []


def test_the_outputs_agree_and_go_into_stop(tmp_path):
    frame = past(EFFECTS)
    fit = json.loads(
        run(frame, tmp_path, "--json", f"--out={tmp_path / 'o.csv'}", f"--report={tmp_path / 'r.html'}")
    )
    assert fit["lift"] == pytest.approx(bide.learn(frame.to_pandas(), **COLUMNS)["lift"][0])
    assert pl.read_csv(tmp_path / "o.csv").height == fit["tests"] == 40
    assert "never ship" in (tmp_path / "r.html").read_text()
    assert bide.stop(frame, **COLUMNS, lift=fit["lift"], tails=fit["tails"], horizon=100).height == 40


def test_variants_that_share_a_control_are_one_test():
    rng = np.random.default_rng(0)
    rows = [(t, day, arm, 9000, rng.binomial(9000, 0.1)) for t in "xy" for day in range(8) for arm in "ABDE"]
    frame = pl.DataFrame(rows, ["test", "day", "arm", "n", "won"], orient="row")
    with pytest.raises(bide.DataError, match="has 2 that can be used"):
        bide.learn(frame, by="test", arm="arm", control="A", successes="won", trials="n")


def test_a_test_with_no_noise_is_left_out_and_moves_nothing():
    frame = past(EFFECTS).select("test", "day", "arm", spend=pl.col("orders") * 1.5)
    flat = frame.filter(test=0).with_columns(pl.col("test") + 99, spend=3000.0)
    columns = {"by": "test", "time": "day", "arm": "arm", "control": "A", "value": "spend"}
    with pytest.warns(UserWarning, match="too alike"):
        found = bide.learn(pl.concat([frame, flat]), **columns)
    assert found["left_out"][0] == 1
    assert found.drop("left_out").equals(bide.learn(frame, **columns).drop("left_out"))
