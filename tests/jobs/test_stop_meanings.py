"""What an experiment's rows mean: blanks, notes, averages, splits and lengths. All the data are simulated."""

from datetime import datetime
from itertools import product

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bide

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
AB = {"arm": "arm", "control": "A", "lift": "5%", "horizon": 365, "time": "day"}
ORDERS = {"successes": "orders", "trials": "visitors"}


def stop(frame, **options):
    return bide.stop(frame, **AB | options).row(0, named=True)


def daily(shares, rates, days=14, seed=0, visitors=30_000):
    rng = np.random.default_rng(seed)
    n = rng.multinomial(visitors, shares, days)
    day, arm = np.indices(n.shape).reshape(2, -1)
    columns = {"day": day + 1, "arm": np.array([*"ABC"])[arm], "visitors": n.ravel()}
    return pl.DataFrame(columns | {"orders": rng.binomial(n, rates).ravel()})


@given(st.sampled_from([1.0, 30.0, 1e6]), st.sampled_from([0.0, -1.0, 1.0]))
def test_mostly_blank_amounts_are_a_question_whatever_their_size(level, first):
    rng = np.random.default_rng(0)
    revenue = np.where(rng.random(400) < 0.2, level * rng.uniform(0.9, 1.1, 400), np.nan)
    frame = pl.DataFrame(
        {"day": np.arange(400) // 50, "arm": [*"AB"] * 200, "revenue": np.r_[first, revenue[1:]]}
    )
    with pytest.raises(bide.DataError, match='blank="zero"'):
        stop(frame, value="revenue")
    assert stop(frame, value="revenue", blank="zero", absolute=True)["size"] == 400


@pytest.mark.parametrize("days", [12, 14])
def test_a_total_over_no_exposure_counts_in_stop_and_choose(days):
    """B is paused at weekends, and a third of its conversions come then."""
    rows = [(day, "A", 200.0, 20) for day in range(days)]
    rows += [(day, "B", 0.0, 25) if day % 7 > 4 else (day, "B", 200.0, 20) for day in range(days)]
    frame = pl.DataFrame(rows, ["day", "arm", "spend", "sales"], orient="row")
    rate = frame.filter(arm="B").select(pl.col("sales").sum() / pl.col("spend").sum()).item()
    options = {"counts": "sales", "exposure": "spend"}
    found = stop(frame, **options)
    assert (found["treatment_mean"], found["observed"]) == pytest.approx((rate, rate / 0.1 - 1))
    arms = bide.choose(frame, arm="arm", time="day", lift="25%", horizon=90, **options)
    assert arms["mean"].to_list() == pytest.approx([0.1, rate])
    assert arms["estimate"][1] > arms["estimate"][0]


@pytest.mark.parametrize("name", ["avg_wait", "Wait (mean)", "p95 wait", "errorRate", "wait per visit"])
@pytest.mark.parametrize("options", [{}, {"sum_per": 2}], ids=str)
def test_an_average_is_no_total(name, options):
    frame = daily([0.1, 0.9], [0.05, 0.06])
    wait = np.where(frame["arm"] == "A", 300, 450) + np.random.default_rng(0).normal(0, 3, frame.height)
    frame = frame.with_columns(pl.Series(name, wait))
    found = stop(frame, **ORDERS, split="90%", guard=f"{name}:+5%", **options)
    assert (found["decision"], found["guards"][0]["effect"]) == ("stop", pytest.approx(0.5, abs=0.02))
    as_value = stop(frame, value=name, trials="visitors", split="90%", **options)
    assert as_value["observed"] == pytest.approx(found["guards"][0]["effect"])
    with pytest.raises(bide.DataError, match="looks like an average"):
        stop(frame.rename({name: "wait"}), **ORDERS, split="90%", guard="wait:+5%", **options)


def test_a_stream_takes_an_average_as_a_table_does():
    stopper = bide.Stopper(lift=0.05, horizon=365, split=0.9, guard="avg_wait:+5%")
    for day in range(6):
        waits = {"avg_wait": (300 + day % 2, 450 - day % 3)}
        verdict = stopper.update(successes=(50, 540), trials=(1000, 9000), guards=waits)
    assert verdict.guards[0]["effect"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("share", [0.4, 0.25, 0.1])
def test_a_stated_split_binds_however_round_the_real_one(share):
    frame = daily([1 - share, share], [0.05, 0.07])
    assert stop(frame, **ORDERS)["decision"] == "adopt"
    for stated in ("50%", "A=50%,B=50%"):
        assert "too far from 50%" in stop(frame, **ORDERS, split=stated)["problem"]


def test_the_split_is_of_the_whole_experiment():
    frame = daily([0.5, 0.3, 0.2], [0.05, 0.056, 0.05])
    guessed = bide.stop(frame, **AB | ORDERS)
    assert guessed["decision"].to_list() == ["adopt", "stop"]
    assert guessed["warning"][0].endswith('split="A=50%,B=30%,C=20%"')
    stated = bide.stop(frame, **AB | ORDERS, split="A=50%,B=30%,C=20%")
    assert stated.drop("warning").equals(guessed.drop("warning"))
    assert not stated["warning"].count()
    assert bide.stop(frame, **AB | ORDERS, split="A=50%,B=20%,C=30%")["problem"].count() == 2
    for split, message in (("A=50%,B=50%", 'no share for the arm "C"'), ("A=50%,B=30%,C=30%", "110%")):
        with pytest.raises(bide.ModelError, match=message):
            bide.stop(frame, **AB | ORDERS, split=split)


def test_the_split_that_a_problem_names_confirms_every_arm():
    frame = daily([0.35, 0.35, 0.3], [0.05, 0.056, 0.05])
    problem = bide.stop(frame, **AB | ORDERS)["problem"][1]
    assert not bide.stop(frame, **AB | ORDERS, split=problem.split('"')[-2])["problem"].count()


@pytest.mark.parametrize("job", [bide.stop, bide.choose])
def test_a_few_units_in_several_arms_are_left_out_and_many_are_refused(job):
    rng = np.random.default_rng(0)
    user = rng.integers(1000, size=3000)
    frame = pl.DataFrame({"user": user, "arm": np.array([*"AB"])[user % 2], "won": rng.random(3000) < 0.2})
    options = {"arm": "arm", "successes": "won", "unit": "user", "lift": "10%", "horizon": 10**5}

    def crossing(count):
        other = frame.filter(pl.col("user") < count).with_columns(pl.col("arm").replace({"A": "B", "B": "A"}))
        return pl.concat([frame, other])

    figure = "observed" if job is bide.stop else "mean"
    clean = job(frame.filter(pl.col("user") >= 4), **options)
    assert job(crossing(4), **options)[figure].to_list() == pytest.approx(clean[figure].to_list())
    with pytest.raises(bide.DataError, match="A unit stays in one arm"):
        job(crossing(50), **options)


def test_numbers_that_are_codes_adjust_as_text_does():
    rng = np.random.default_rng(0)
    region = rng.integers(8, size=3000)
    spend = rng.permutation(8)[region] * 10 + rng.normal(20, 3, 3000)
    frame = pl.DataFrame({"arm": [*"AB"] * 1500, "region": region, "spend": spend})
    options = {"value": "spend", "covariate": "region", "time": "none", "horizon": 10**5}
    as_text = stop(frame.with_columns(region=pl.format("r{}", "region")), **options)
    assert stop(frame, **options) == pytest.approx(as_text)


@pytest.mark.parametrize(("last", "arms"), [("Source: Ads Manager", 2), ("Exported 2026", 2), ("new", 3)])
def test_a_closing_note_is_no_arm(answers, tmp_path, last, arms):
    (tmp_path / "t.csv").write_text(f"ad,views,clicks\nlist,3000,55\nplain,3000,40\n{last}\n")
    line = "choose t.csv --arm ad --successes clicks --trials views --horizon 100000 --lift 25%"
    assert len(answers(line)) == arms


def test_a_verdict_on_immature_rows_is_not_kept(tmp_path):
    frame, options = daily([0.5, 0.5], [0.1, 0.1], visitors=8000), ORDERS | {"matures": 3, "deadline": 10}
    late = (pl.col("arm") == "B") & (pl.col("day") > 7)
    frame = frame.with_columns(pl.col("orders") + 150 * late - 30 * (pl.col("arm") == "B"))
    assert stop(frame[:20], **options, state=tmp_path / "s.json")["crossed_to"] == "stop"
    whole = stop(frame, **options)
    assert (stop(frame, **options, state=tmp_path / "s.json"), whole["crossed_to"]) == (whole, "adopt")


def test_without_dates_the_horizon_counts_trials_in_any_layout(run, tmp_path):
    totals = pl.DataFrame({"arm": [*"AB"], "visitors": 5000, "orders": [500, 530]})
    users = pl.DataFrame(
        {"arm": [*"AB"] * 5000, "orders": np.arange(10_000) // 2 < np.tile([500, 530], 5000)}
    )
    paired = pl.DataFrame({"n": 5000, "old": 500, "new": 530})
    options = {"time": "none", "horizon": 500_000, "cumulative": False}
    found = [
        stop(totals, **ORDERS, **options),
        stop(users, successes="orders", **options),
        stop(paired, arm=None, control=None, successes="old,new", trials="n", **options),
    ]
    for name in ("loss_if_stop", "worth_waiting", "upper_edge"):
        assert [row[name] for row in found] == pytest.approx([found[0][name]] * 3)
    totals.write_csv(tmp_path / "t.csv")
    line = "stop t.csv --arm arm --successes orders --trials visitors --lift 5% --horizon "
    assert "a horizon of 500,000 visitors" in run(line + "500000").stdout
    assert "a horizon of 30 rows" in run(line + "30").stdout


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pl.lit(1), pl.lit(1.0)),
        (pl.lit("1.0"), pl.lit("1")),
        [pl.lit(datetime(2026, 3, 1, 9)).cast(pl.Datetime(unit)) for unit in ("ns", "us")],
        (pl.date(2026, 3, 1), pl.datetime(2026, 3, 1)),
    ],
)
def test_a_key_is_the_same_whatever_its_type(tmp_path, one, other):
    frame, state = daily([0.5, 0.5], [0.1, 0.11]), tmp_path / "s.json"
    nights = frame[:14].with_columns(key=one), frame[14:].with_columns(key=other)
    for night in nights:
        found = stop(night, **ORDERS, by="key", state=state)
    assert (found["rows"], found["belief"]) == (28, stop(frame, **ORDERS)["belief"])
    if nights[0]["key"].dtype.is_numeric():
        parts = dd.from_map(pl.DataFrame.to_pandas, nights, enforce_metadata=False)
        assert bide.stop(parts, **AB | ORDERS, by="key").compute()["rows"].tolist() == [28]


def test_a_few_users_may_overlap_and_a_day_may_be_split_between_runs(tmp_path):
    rng = np.random.default_rng(0)
    stamps = np.datetime64("2026-03-02", "ms") + np.sort(rng.choice(10**9, 4000, replace=False))
    frame = pl.DataFrame({"day": stamps, "arm": rng.choice([*"AB"], 4000), "spend": rng.gamma(2, 3, 4000)})
    options = {"value": "spend", "horizon": "1y"}
    for first, last in ((0, 1500), (1490, 2700), (0, 3300), (3300, 4000)):
        found = stop(frame[first:last], **options, state=tmp_path / "s.json")
        whole = stop(frame[:last], **options)
        assert found == {name: pytest.approx(x) if isinstance(x, float) else x for name, x in whole.items()}


@pytest.mark.parametrize(("visits", "wait", "holds"), [(4, 5.75, False), (6, 5.0, True)])
def test_an_average_is_not_added_up_over_a_units_rows(visits, wait, holds):
    rng, user = np.random.default_rng(0), np.repeat(np.arange(2000), np.tile([5, visits], 1000))
    frame = pl.DataFrame(
        {"user": user, "arm": np.array(["A", "B"])[user % 2], "spend": rng.gamma(2, 3, len(user))}
    )
    frame = frame.with_columns(avg_wait=np.where(user % 2, wait, 5.0) + rng.normal(0, 0.5, len(user)))
    options = {"arm": "arm", "control": "A", "unit": "user", "lift": "3%", "horizon": 10**5}
    (guard,) = bide.stop(frame, value="spend", guard="avg_wait:+3%", **options)["guards"][0]
    assert (guard["holds"] > 0.5) == holds
    assert bide.stop(frame, value="avg_wait", **options)["observed"][0] == pytest.approx(
        wait / 5 - 1, abs=0.01
    )


@pytest.mark.parametrize("job", [bide.stop, bide.choose])
def test_running_totals_of_pooled_segments_are_never_taken_for_one(job):
    rng, keys = (
        np.random.default_rng(0),
        {"day": range(1, 15), "country": ["de", "fr", "uk"], "arm": ["A", "B"]},
    )
    frame = pl.DataFrame(list(product(*keys.values())), list(keys), orient="row")
    frame = frame.with_columns(n=rng.poisson(500, 84), won=rng.poisson(50, 84))
    totals = frame.with_columns(pl.col("n", "won").cum_sum().over("country", "arm"))
    options = {"arm": "arm", "successes": "won", "trials": "n", "lift": "5%", "horizon": 365, "time": "day"}
    assert job(frame, by="none", **options).height
    with pytest.raises(bide.DataError, match="looks cumulative"):
        job(totals, by="none", **options)
    with pytest.raises(bide.DataError, match="second running total"):
        job(totals, by="none", cumulative=True, **options)


def test_a_stream_of_values_over_trials_is_a_table_of_them():
    rng, stopper = np.random.default_rng(0), bide.Stopper(lift=0.03, horizon=365)
    n = rng.poisson(1400, (14, 2))
    spend = rng.gamma(2 * n, 20)
    for day in range(14):
        last = stopper.update(value=spend[day], trials=n[day])
    frame = pl.DataFrame(
        {"day": np.arange(14).repeat(2), "arm": ["A", "B"] * 14, "spend": spend.ravel(), "n": n.ravel()}
    )
    whole = bide.stop(frame, arm="arm", value="spend", trials="n", lift=0.03, horizon=365).row(0, named=True)
    assert (last.belief, last.standard_error) == pytest.approx((whole["belief"], whole["standard_error"]))


def test_a_control_is_counted_once_and_is_not_best_for_want_of_rows(run):
    rows = list(product(range(1, 9), "ABC", [100], [10]))
    frame = pl.DataFrame(rows, ["day", "arm", "n", "won"], orient="row")
    line = (
        "stop t.csv --arm arm --control A --successes won --trials n --lift 5% --horizon 365 "
        "--matures 30 --state s.json"
    )
    for count in (18, 24):
        frame[:count].write_csv("t.csv")
        text = run(line).stdout
    assert "Earlier runs had counted 18 of these rows; 6 are new." in text
    assert "control is best" not in text
