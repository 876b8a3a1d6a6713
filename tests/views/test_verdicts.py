"""What the verdicts of stop, plan and choose say, against sums and reruns that are worked out here."""

import json
import re

import numpy as np
import polars as pl
import pytest

import bide
from bide.jobs.choose.job import CHOOSE
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.stop.job import STOP
from bide.jobs.stop.spec import StopSpec
from bide.views.what_if import alternatives

AB = "stop ab.csv --arm group --control A --successes orders --trials visitors --lift 2% --horizon 1y"
STAKES = {"arm": "arm", "control": "A", "lift": "5%", "horizon": 200}
ORDERS = STAKES | {"time": "day", "successes": "orders", "trials": "visitors"}


def daily(arms="AB", days=12):
    rng = np.random.default_rng(3)
    visitors = rng.integers(1980, 2020, days * len(arms))
    rate = np.tile(0.1 + 0.006 * np.arange(len(arms)), days)
    orders = rng.binomial(visitors, rate)
    columns = {"day": np.repeat(np.arange(days), len(arms)), "arm": [*arms] * days, "visitors": visitors}
    return pl.DataFrame(columns | {"orders": orders, "sales": orders * rng.uniform(20, 22, len(orders))})


def users():
    rng = np.random.default_rng(4)
    before, ids = rng.normal(10, 3, 400), np.arange(400)
    spend = before + rng.normal(0.4 * (ids % 2), 1)
    return pl.DataFrame(
        {"day": ids // 100, "id": ids, "arm": [*"AB"] * 200, "before": before, "spend": spend}
    )


def rows_of(outcome):
    return [json.loads(line) for line in outcome.stdout.splitlines()]


@pytest.mark.parametrize(
    ("frame", "options", "total", "size"),
    [
        (daily("ABC"), ORDERS, "orders", pl.col("visitors").sum()),
        (
            daily(),
            STAKES | {"time": "day", "value": "sales", "trials": "visitors"},
            "sales",
            pl.col("visitors").sum(),
        ),
        (users(), STAKES | {"time": "day", "value": "spend", "covariate": "before"}, "spend", pl.len()),
    ],
)
def test_each_arm_has_its_plain_size_and_mean(frame, options, total, size):
    plain = {
        arm: rest for arm, *rest in frame.group_by("arm").agg(n=size, mean=pl.col(total).sum() / size).rows()
    }
    for row in bide.stop(frame, **options).rows(named=True):
        assert [row["control_size"], row["control_mean"]] == pytest.approx(plain["A"])
        assert [row["treatment_size"], row["treatment_mean"]] == pytest.approx(plain[row["arm"]])


def test_the_arms_are_the_same_in_pairs_in_running_totals_and_over_two_nights(tmp_path):
    frame, fields = daily(), ["control_size", "control_mean", "treatment_size", "treatment_mean", "as_of"]
    paired = frame.pivot("arm", index="day", values=["orders", "visitors"])
    pairs = {
        "arm": None,
        "control": None,
        "successes": ["orders_A", "orders_B"],
        "trials": ["visitors_A", "visitors_B"],
    }
    running = frame.with_columns(pl.col("orders", "visitors").cum_sum().over("arm"))
    bide.stop(frame[:10], **ORDERS, state=tmp_path / "state")
    for other in (
        bide.stop(paired, **ORDERS | pairs),
        bide.stop(running, **ORDERS, cumulative=True),
        bide.stop(frame[10:], **ORDERS, state=tmp_path / "state"),
    ):
        assert other[fields].row(0) == pytest.approx(bide.stop(frame, **ORDERS)[fields].row(0))


def test_as_of_is_the_last_row_with_an_outcome(run, tmp_path):
    daily().with_columns(orders=pl.when(pl.col("day") < 9).then("orders")).write_csv(
        file := tmp_path / "late.csv"
    )
    line = f"stop {file} --time day --arm arm --successes orders --trials visitors --lift 5% --horizon 200"
    assert " as of 8:" in run(line).stdout.splitlines()[0]
    (row,) = rows_of(run(f"{line} --json"))
    assert (row["as_of"], row["time"]) == (8, 11)


@pytest.mark.parametrize(
    ("kind", "frame", "options"),
    [
        (STOP, daily("ABC"), ORDERS | {"ship_cost": 300, "run_cost": 1, "matures": 2}),
        (STOP, daily(), ORDERS | {"may_change": "1%", "guard": "sales:-5%"}),
        (STOP, users(), STAKES | {"time": "day", "value": "spend", "covariate": "before", "unit": "id"}),
        (
            STOP,
            daily("A"),
            ORDERS | {"arm": None, "lift": None, "good": "11%", "bad": "9%", "safe": "10%"},
        ),
        (CHOOSE, daily("ABC"), {name: x for name, x in ORDERS.items() if name != "control"}),
    ],
)
def test_deciding_again_from_the_sums_is_running_again_on_the_rows(tmp_path, kind, frame, options):
    frame.write_csv(file := tmp_path / "rows.csv")
    spec = (StopSpec if kind is STOP else ChooseSpec)(**options)
    result = kind.run(*kind.open(spec, [str(file)]), None, False)
    others = alternatives(result)
    assert len(others) >= 4
    for other in others.values():
        afresh = kind.run(*kind.open(other.spec, [str(file)]), None, False).summary
        assert other.summary["decision"].to_list() == afresh["decision"].to_list()
        for name in {"belief", "cutoff", "upper_edge", "loss_if_adopt", "share", "index"} & {*afresh.columns}:
            assert other.summary[name].to_list() == pytest.approx(afresh[name].to_list())


def test_the_headline_has_the_action_its_worth_and_just_the_changes_that_flip_it(run):
    (row,) = rows_of(run(f"{AB} --worth 30 --json"))
    first = run(f"{AB} --worth 30").stdout.splitlines()[0]
    stated = re.match(r"Adopt B as of \S+ over 1y, that is worth about ([\d,]+) more than keeping A", first)
    assert int(stated[1].replace(",", "")) == pytest.approx(row["loss_if_stop"] - row["loss_if_adopt"], 5e-3)
    for phrase, flag in {
        "halving the horizon": "--horizon 6mo",
        "doubling the horizon": "--horizon 2y",
        "halving the usual difference": "--lift 1%",
        "doubling the usual difference": "--lift 4%",
    }.items():
        assert (phrase in first) == (rows_of(run(f"{AB} {flag} --json"))[0]["decision"] != "adopt")
    assert "close call" in first


def test_json_decides_once_and_text_leaves_the_same_state(run, tmp_path, monkeypatch):
    run(f"{AB} --state {tmp_path / 'text'}")
    monkeypatch.setattr("bide.jobs.experiments.ExperimentJob.again", lambda *_: pytest.fail("decided again"))
    monkeypatch.setattr("bide.jobs.track.job.TrackJob.again", None)
    run(f"{AB} --state {tmp_path / 'json'} --json")
    assert (
        run(f"{AB} --state {tmp_path / 'text'} --json").stdout
        == run(f"{AB} --state {tmp_path / 'json'} --json").stdout
    )


def test_stopping_is_worth_the_gap_to_the_fallback_over_the_horizon():
    frame = pl.DataFrame({"day": range(10), "orders": [5] * 10, "visitors": [100] * 10})
    types = {"good": "20%", "bad": "5%", "safe": "10%", "horizon": 50, "worth": 3}
    row = bide.stop(frame, time="day", successes="orders", trials="visitors", **types).row(0, named=True)
    expected = 0.20 * row["belief"] + 0.05 * (1 - row["belief"])
    assert row["worth_stopping"] == pytest.approx((0.10 - expected) * 100 * 50 * 3)


def test_a_plan_leads_with_the_action_and_gives_its_inputs_back(run):
    text = run("plan --lift 2% --baseline 10% --trials 4,000 --horizon 52w --worth 30").stdout
    assert text.startswith(
        "Run the experiment, and expect a verdict in 77 days on average: over 52w, it is worth"
    )
    assert "a baseline of 10%; 4,000 trials a period" in text
